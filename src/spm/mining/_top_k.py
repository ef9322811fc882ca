"""The depth-first search for the k best patterns of each class, for ranking and for `top_k`."""

import threading
from collections.abc import Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spm._native.ranking.overlap_filter import OverlapFilter
from spm._native.search.top_k import Cutoff, create_top_k_collector
from spm._runtime.cluster import active_cluster
from spm.mining._distributed import DistributedSearch
from spm.mining._encoding.protocol import EncodedDatabase
from spm.mining._limits import check_pattern_count
from spm.mining._query import Query
from spm.mining._scheduler import Scheduler, create_searches
from spm.mining._tree import Paths, PrefixTree
from spm.mining.patterns import PatternSet

if TYPE_CHECKING:
    from spm._native.search.top_k_collector import TopKCollector

# Iterative deepening: short patterns are few, and their scores prune the longer ones.
_PASS_MAX_LENGTHS = (2, 4)


class TopKProblem(NamedTuple):
    """The inputs of a top-k search. Without `class_indices`, all samples are one class."""

    data: EncodedDatabase
    query: Query
    k: int
    class_indices: Sequence[NDArray[np.intp]] | None = None
    n_threads: int = 1
    cutoffs: Sequence[Cutoff] | None = None  # per class; worse patterns are not needed

    @property
    def class_sizes(self) -> list[int]:
        if self.class_indices is None:
            return [self.data.n_samples]
        return [len(indices) for indices in self.class_indices]

    def create_collector(self) -> TopKCollector:
        return create_top_k_collector(self.k, self.class_sizes, self.query.min_counts, self.cutoffs)


class RankedPatterns(NamedTuple):
    """The patterns of one class, best first."""

    paths: Paths
    counts: NDArray[np.uint32]
    scores: NDArray[np.float64]

    @classmethod
    def from_collector(cls, collector: TopKCollector, class_index: int) -> RankedPatterns:
        """Move the patterns of one class out of `collector`."""
        n_patterns, total_length = collector.get_sizes(class_index)
        paths = Paths(np.empty(total_length, np.uint32), np.empty(n_patterns + 1, np.int64))
        counts, scores = np.empty(n_patterns, np.uint32), np.empty(n_patterns)
        collector.move_patterns(class_index, *paths, counts, scores)
        return cls(paths, counts, scores)

    def to_pattern_set(
        self, items: tuple[Hashable, ...], n_samples: int, query: Query
    ) -> PatternSet:
        tree, nodes = PrefixTree.from_paths(self.paths)
        constraints = query.embedding_constraints
        return PatternSet(tree, nodes, self.counts, items, n_samples, self.scores, constraints)


class TopKResult(NamedTuple):
    collector: TopKCollector
    n_visited: int  # the patterns that were scored


def search_top_k(problem: TopKProblem, overlap_filter: OverlapFilter | None = None) -> TopKResult:
    """Search on the active cluster or on threads. `overlap_filter` rejects near duplicates."""
    cluster = active_cluster.get()
    if cluster and overlap_filter is None:
        search = DistributedSearch(cluster, problem.data, problem.query, problem.class_indices)
        return _search_on_cluster(problem, search)
    return _search_on_threads(problem, overlap_filter)


def _list_length_ranges(query: Query) -> list[tuple[int, int]]:
    """The inclusive range of lengths that each pass collects."""
    ends = [end for end in _PASS_MAX_LENGTHS if query.min_length <= end < query.max_length]
    starts = [query.min_length, *(end + 1 for end in ends)]
    return list(zip(starts, [*ends, query.max_length], strict=True))


def _search_on_threads(problem: TopKProblem, overlap_filter: OverlapFilter | None) -> TopKResult:
    query = problem.query
    searches = create_searches(problem.data, query, problem.n_threads, problem.class_indices)
    collectors = [problem.create_collector() for _ in searches]
    if overlap_filter is not None:
        for search, collector in zip(searches, collectors, strict=True):
            collector.overlap_filter = overlap_filter.copy_for_search(search.projection)
    shared_cutoffs = collectors[0].get_cutoffs()
    lock = threading.Lock()

    def exchange_cutoffs(thread: int) -> None:
        check_pattern_count(collectors[thread].n_collected, query.pattern_limit)
        with lock:
            collectors[thread].raise_cutoffs(shared_cutoffs)
            shared_cutoffs[:] = collectors[thread].get_cutoffs()

    for length_range in _list_length_ranges(query):
        for search in searches:
            search.min_length, search.max_length = length_range
        scheduler = Scheduler(
            searches, lambda thread, _: collectors[thread], exchange_cutoffs, query.work_limit
        )
        scheduler.run_tasks("Ranking")
    for collector in collectors[1:]:
        collectors[0].merge_collector(collector)
    check_pattern_count(collectors[0].n_collected, query.pattern_limit)
    return TopKResult(collectors[0], scheduler.n_visited)


def _search_on_cluster(problem: TopKProblem, search: DistributedSearch) -> TopKResult:
    query, merged = problem.query, problem.create_collector()

    def get_collector_factory() -> partial[TopKCollector]:
        arguments = problem.k, problem.class_sizes, query.min_counts, merged.get_cutoffs()
        return partial(create_top_k_collector, *arguments)

    def merge_collector(_task: object, collector: TopKCollector) -> None:
        merged.merge_collector(collector)
        check_pattern_count(merged.n_collected, query.pattern_limit)

    for length_range in _list_length_ranges(query):
        search.run_tasks("Ranking", get_collector_factory, merge_collector, length_range)
    return TopKResult(merged, search.n_visited)
