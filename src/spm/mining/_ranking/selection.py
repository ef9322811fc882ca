"""Chooses among the searches for the top k, and removes near duplicates from their results."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from spm._native.ranking.overlap_filter import OverlapFilter
from spm._native.search.top_k import Candidate
from spm._runtime.cluster import active_cluster
from spm.mining._arguments import UNBOUNDED
from spm.mining._limits import LimitError
from spm.mining._ranking.beam import search_beam
from spm.mining._ranking.chain_graph import JoinTooLarge
from spm.mining._ranking.class_view import get_rank_matrix
from spm.mining._ranking.join import can_join, search_join, search_join_on_cluster
from spm.mining._top_k import RankedPatterns, TopKProblem, TopKResult, search_top_k

_TRIAL_WORK = 100_000_000  # of the depth-first search in one group; about the join's fixed cost
_MIN_JOIN_NODES = 300_000  # per group; from here a join with known cutoffs is the faster search
_SEED_BEAM_WIDTH = 600
_MIN_PAGE_SIZE = 1 << 10
_MAX_PAGE_SIZE = 1 << 16
_FILL_LENGTHS = (2, 3, 4, 6, UNBOUNDED)  # of the depth-first searches after a beam search
_FILL_WORK = 1_000_000_000  # for each of those searches


def search_patterns(problem: TopKProblem, uses_beam: bool) -> TopKResult:
    """Return the top k of each class. `uses_beam` requires `get_rank_matrix(problem)`."""
    data = get_rank_matrix(problem)
    if data and uses_beam:
        return search_beam(data, problem)
    if not (data and can_join(data, problem) and problem.query.work_limit > _TRIAL_WORK):
        return search_top_k(problem)
    with suppress(LimitError):
        return search_top_k(problem._replace(query=replace(problem.query, work_limit=_TRIAL_WORK)))
    # k patterns reach the beam's cutoffs, so the exact top k reaches them too.
    cutoffs = search_beam(data, problem, _SEED_BEAM_WIDTH).collector.get_cutoffs()
    problem = problem._replace(cutoffs=cutoffs)
    with suppress(JoinTooLarge):
        if cluster := active_cluster.get():
            return search_join_on_cluster(cluster, data, problem)
        return search_join(data, problem)
    return search_top_k(problem)


def search_above_cutoffs(problem: TopKProblem, n_expected_nodes: int) -> TopKResult:
    """An exact search with good `problem.cutoffs` and a known cost, which needs no trial."""
    data = get_rank_matrix(problem)
    n_groups = -(-problem.data.n_items // problem.data.group_size)
    if data and can_join(data, problem) and n_expected_nodes >= _MIN_JOIN_NODES * n_groups:
        with suppress(JoinTooLarge):
            return search_join(data, problem)
    return search_top_k(problem)


def search_distinct_patterns(
    problem: TopKProblem, uses_beam: bool, max_overlap: float
) -> TopKResult:
    """Select patterns greedily in ranking order, skipping those that overlap a selected one."""
    page_size = min(max(_MIN_PAGE_SIZE, 4 * problem.k), UNBOUNDED)
    if not (uses_beam and (data := get_rank_matrix(problem))):
        selection = _DistinctSelection(problem, max_overlap)
        first_page = search_patterns(problem._replace(k=page_size), uses_beam=False)
        selection.select_from_page(first_page, page_size)
        selection.search_pages(problem, page_size)
        return selection.result

    # The beam visits only high scores. If those have too few distinct patterns, depth-first
    # searches add the rest, up to the greatest length that a fixed work budget allows.
    query = problem.query
    beam_result = search_beam(data, problem, keeps_all=True)
    selection = _DistinctSelection(problem, max_overlap)
    selection.select_from_page(beam_result)
    result = selection.result
    if not selection.is_complete:
        with suppress(LimitError):
            for length in sorted({min(length, query.max_length) for length in _FILL_LENGTHS}):
                fill_query = replace(
                    query, max_length=length, work_limit=min(query.work_limit, _FILL_WORK)
                )
                extended = selection.copy()
                # On one thread, whether a search exceeds its budget is deterministic.
                extended.search_pages(problem._replace(query=fill_query, n_threads=1), page_size)
                result = extended.result
    return result


class _DistinctSelection:
    """The patterns that the greedy selection has accepted so far."""

    def __init__(self, problem: TopKProblem, max_overlap: float) -> None:
        self._problem, self._max_overlap = problem, max_overlap
        class_indices = problem.class_indices or ()
        labelled_data = problem.data.take_samples(np.concatenate(class_indices))
        create_projection = labelled_data.create_containment_factory(problem.query)
        self._filter = OverlapFilter(create_projection, len(class_indices), max_overlap)
        self._min_counts = list(problem.query.min_counts)  # UNBOUNDED once a class is complete
        self.result = TopKResult(problem.create_collector(), 0)

    @property
    def is_complete(self) -> bool:
        return min(self._min_counts) == UNBOUNDED

    def copy(self) -> _DistinctSelection:
        page = self._problem.create_collector()
        page.merge_collector(self.result.collector)
        selection = _DistinctSelection(self._problem, self._max_overlap)
        selection.select_from_page(TopKResult(page, self.result.n_visited))
        return selection

    def select_from_page(self, page: TopKResult, page_size: int = 0) -> None:
        """Consume `page`. A class with fewer than `page_size` patterns in it has no others."""
        selected, k = self.result.collector, self._problem.k
        for class_index in range(len(self._min_counts)):
            patterns = RankedPatterns.from_collector(page.collector, class_index)
            indices = self._filter.select_distinct(class_index, *patterns.paths, k)
            selected.push_candidates(class_index, _list_candidates(patterns, indices))
            if len(patterns.counts) < page_size or selected.get_sizes(class_index)[0] == k:
                self._min_counts[class_index] = UNBOUNDED
        self.result = TopKResult(selected, self.result.n_visited + page.n_visited)

    def search_pages(self, problem: TopKProblem, page_size: int) -> None:
        """Select from growing pages of the best patterns that overlap no selected pattern."""
        while not self.is_complete:
            page_size = max(page_size, min(8 * page_size, _MAX_PAGE_SIZE))
            query = replace(problem.query, min_counts=tuple(self._min_counts))
            page = search_top_k(problem._replace(query=query, k=page_size), self._filter)
            self.select_from_page(page, page_size)


def _list_candidates(patterns: RankedPatterns, indices: list[int]) -> list[Candidate]:
    extensions, offsets = patterns.paths
    candidates = []
    for index in indices:
        path = tuple(extensions[offsets[index] : offsets[index + 1]].tolist())
        candidates.append((-patterns.scores[index], len(path), path, patterns.counts[index]))
    return candidates
