"""The exact join: a meet-in-the-middle search for the top k of each class.

Each pattern is split at one edge of the itemset graph into a prefix and a suffix. The prefixes that
end at a vertex, and the suffixes that start at one, are each clustered into a box tree. For every
edge, a simultaneous descent of the two trees bounds the scores of many patterns with one test.
"""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spm._native.dispatch import load_vectorized
from spm._native.search.top_k import Candidate, Cutoff, create_top_k_collector
from spm._runtime.progress import Progress
from spm._runtime.threads import raise_if_cancelled, run_threads
from spm.mining._arguments import UNBOUNDED
from spm.mining._encoding.ranks import RankMatrix, allocate_aligned
from spm.mining._limits import check_work
from spm.mining._ranking.chain_graph import MAX_ORDER_MASK_BYTES, ChainGraph, JoinTooLarge
from spm.mining._ranking.class_view import ClassView
from spm.mining._top_k import TopKProblem, TopKResult

if TYPE_CHECKING:
    from spm._native.common.buffer import Buffer
    from spm._native.ranking.box_tree import BoxTreeBuilder
    from spm._native.ranking.chain_join import ChainJoiner
    from spm._runtime.dask_backend import DaskCluster

_MAX_CLASS_SIZE = 2**15 - 1  # so that a product of two counts fits a 32-bit lane
_MAX_CHAINS = 1 << 23  # on each side of a split
_MAX_PREFIX_MASK_BYTES = 1 << 29  # the prefix trees take about three times as much
# A join with fewer prefixes takes milliseconds. It uses coarse trees and the caller's thread.
_MIN_LARGE_JOIN_CHAINS = 10_000
_MIN_CHAINS_PER_CALL = 20_000
_SYNCHRONIZATION_WORK = 100_000  # between two exchanges of cutoffs; under a millisecond
_MAX_IMBALANCE = 1.25  # of the two sides of a split, at which the bisection ends
_MAX_SPLIT_LENGTH = 8  # up to this max_length, a split by position can have fewer chains


class ChainFamily(NamedTuple):
    """The chains that start at one of `first_vertices` and continue with `vertices`."""

    first_vertices: Sequence[int]
    vertices: range
    max_length: int
    max_parent_length: int  # a longer chain is not extended
    is_collected: bool  # whether the chains are results that no pair of chains repeats


class ChainCounts(NamedTuple):
    n_prefixes: int
    suffix_counts: list[int]  # per first vertex

    @property
    def n_suffixes(self) -> int:
        return sum(self.suffix_counts)

    @property
    def max_side(self) -> int:
        return max(self.n_prefixes, self.n_suffixes)


class Split(NamedTuple):
    """Each pattern is either one collected chain, or one pair of a prefix and a suffix."""

    prefixes: ChainFamily
    suffixes: ChainFamily
    min_prefix_length: int = 1

    @classmethod
    def by_rank(cls, vertices: range, n_low_vertices: int, max_length: int) -> Split:
        """The prefix is the longest one among the low vertices, which come first."""
        low, high = vertices[:n_low_vertices], vertices[n_low_vertices:]
        return cls(
            ChainFamily(low, low, max_length, UNBOUNDED, is_collected=True),
            ChainFamily(high, vertices, max_length, UNBOUNDED, is_collected=True),
        )

    @classmethod
    def by_position(cls, vertices: range, max_length: int) -> Split:
        """The prefix is the shortest one with at least half of `max_length` genes."""
        half = max_length // 2
        return cls(
            ChainFamily(vertices, vertices, max_length, half - 1, is_collected=True),
            ChainFamily(vertices, vertices, max_length - half, UNBOUNDED, is_collected=False),
            min_prefix_length=half,
        )

    def count_chains(self, joiner: ChainJoiner, limit: int, min_count: int = 0) -> ChainCounts:
        """Count the chains. Each side stops after exceeding `limit`."""
        return ChainCounts(
            sum(joiner.enumerate_chains(self.prefixes, limit, min_count=min_count)),
            joiner.enumerate_chains(self.suffixes, limit, min_count=min_count),
        )


class Chains(NamedTuple):
    """The output of an enumeration. `chain_join.pyx` describes the arrays."""

    masks: NDArray[np.uint64]
    parents: NDArray[np.uint32]
    vertices: NDArray[np.uint32]
    lengths: NDArray[np.uint32]


class Worker(NamedTuple):
    joiner: ChainJoiner
    builder: BoxTreeBuilder

    @property
    def work(self) -> int:
        return self.joiner.work + self.builder.work


def can_join(data: RankMatrix, problem: TopKProblem) -> bool:
    """Whether the sizes of the input allow a join. It can still raise `JoinTooLarge`."""
    mask_bytes = sum(-(-size // 64) * 8 for size in problem.class_sizes)
    return (
        max(problem.class_sizes) <= _MAX_CLASS_SIZE
        and data.group_size**2 * mask_bytes <= MAX_ORDER_MASK_BYTES
    )


def search_join(data: RankMatrix, problem: TopKProblem) -> TopKResult:
    """Return the exact top k. The search is fast if `problem.cutoffs` are nearly the final ones."""
    collector = problem.create_collector()
    work_by_group = [0] * -(-data.n_items // data.group_size)
    n_visited = 0
    with Progress("Ranking", unit=" patterns") as progress:
        for class_index, class_size in enumerate(problem.class_sizes):
            if problem.query.min_counts[class_index] > class_size:
                continue
            view = ClassView.from_problem(data, problem, class_index)
            for group, previous_work in enumerate(work_by_group):
                cutoff = collector.get_cutoffs()[class_index]
                join = _GroupJoin(view, group, problem, cutoff, previous_work)
                join.report_progress = lambda count, start=n_visited: progress.show(start + count)
                collector.push_candidates(class_index, join.find_candidates())
                work_by_group[group] = join.work
                n_visited += join.n_visited
    return TopKResult(collector, n_visited)


def search_join_on_cluster(
    cluster: DaskCluster, data: RankMatrix, problem: TopKProblem
) -> TopKResult:
    """`search_join` with one task for each class and group."""
    collector = problem.create_collector()
    work_by_group = [0] * -(-data.n_items // data.group_size)
    tasks = list(product(range(len(problem.class_sizes)), range(len(work_by_group))))
    shared_problem = problem._replace(n_threads=1, cutoffs=collector.get_cutoffs())
    n_visited = 0
    results: Any = cluster.map_tasks(_run_remote_join, (data, shared_problem), tasks)
    with closing(results):
        for (class_index, group), (candidates, work, count) in zip(tasks, results, strict=True):
            collector.push_candidates(class_index, candidates)
            work_by_group[group] += work
            n_visited += count
            check_work(work_by_group[group], problem.query.work_limit, n_visited)
    return TopKResult(collector, n_visited)


def _run_remote_join(shared: Any, task: tuple[int, int]) -> tuple[list[Candidate], int, int]:
    (data, problem), (class_index, group) = shared, task
    view = ClassView.from_problem(data, problem, class_index)
    join = _GroupJoin(view, group, problem, problem.cutoffs[class_index], previous_work=0)
    return join.find_candidates(), join.work, join.n_visited


def _find_min_numerators(score: float, denominator: int) -> tuple[int, int]:
    """The lowest positive integers whose quotients reach, and exceed, `score`."""
    numerator = max(1, int(score * denominator) - 1)  # the product can be rounded up
    while numerator / denominator < score:
        numerator += 1
    return numerator, numerator + (numerator / denominator == score)


class _GroupJoin:
    """The join for one class and one gene group."""

    def __init__(
        self, view: ClassView, group: int, problem: TopKProblem, cutoff: Cutoff, previous_work: int
    ) -> None:
        self.report_progress: Callable[..., object] = lambda _: None
        self._query, self._previous_work = problem.query, previous_work
        self._class_sizes, self._min_count = view.class_sizes.tolist(), view.min_count
        min_count = max(view.min_count, _find_min_numerators(cutoff[0], self._class_sizes[0])[0])
        self._graph_min_count = min_count
        view = view._replace(min_count=min_count)
        self._graph = ChainGraph.from_view(view, group, self._query.max_length)
        self._cutoff = cutoff
        self._worker_cutoffs: dict[Worker, Cutoff] = {}
        self._lock = threading.Lock()  # guards `_cutoff`
        self._is_stopped = False
        self._is_large = False
        self._workers = [self._create_worker(problem.k) for _ in range(problem.n_threads)]

    @property
    def work(self) -> int:
        return self._previous_work + sum(worker.work for worker in self._workers)

    @property
    def n_visited(self) -> int:
        return sum(worker.joiner.n_visited for worker in self._workers)

    def find_candidates(self) -> list[Candidate]:
        """Return the patterns that reach the cutoff: at most k for each thread."""
        split, (n_prefixes, suffix_counts) = self._choose_split()
        self._is_large = n_prefixes >= _MIN_LARGE_JOIN_CHAINS
        prefixes = self._allocate_chains(n_prefixes)
        prefix_trees = self._build_prefix_trees(split, prefixes)
        worker_suffixes = {
            w: self._allocate_chains(max(suffix_counts, default=0)) for w in self._workers
        }
        for worker, suffixes in worker_suffixes.items():
            worker.joiner.load_chains(prefixes, suffixes)

        def join_suffixes(worker: Worker, vertex: int) -> None:
            family, suffixes = (
                split.suffixes._replace(first_vertices=[vertex]),
                worker_suffixes[worker],
            )
            (n_chains,) = worker.joiner.enumerate_chains(family, len(suffixes.lengths), suffixes)
            if not (n_chains and prefix_trees):
                return
            suffix_tree = self._build_tree(worker, suffixes, np.arange(n_chains, dtype=np.uint32))
            # Small trees are joined in one call, as synchronization would take longer.
            step = 1 + _MIN_CHAINS_PER_CALL // n_chains
            for start in range(0, len(prefix_trees), step):
                if start:
                    self._synchronize_worker(worker)
                work_budget = int(min(self._query.work_limit - self.work, 2**62))
                worker.joiner.join_trees(
                    prefix_trees[start:][:step], suffix_tree, vertex, work_budget
                )

        self._run_tasks(join_suffixes, split.suffixes.first_vertices)
        return [c for worker in self._workers for c in worker.joiner.collector.list_candidates(0)]

    def _create_worker(self, k: int) -> Worker:
        min_counts = [self._min_count] + [UNBOUNDED] * (len(self._class_sizes) - 1)
        collector = create_top_k_collector(k, self._class_sizes, min_counts)
        graph = self._graph
        return Worker(
            load_vectorized("ranking.chain_join").ChainJoiner(
                graph, collector, self._query.max_length
            ),
            load_vectorized("ranking.box_tree").BoxTreeBuilder(graph),
        )

    def _synchronize_worker(self, worker: Worker) -> None:
        """Check the work limit, and exchange the worker's cutoff with the other workers."""
        raise_if_cancelled()
        check_work(self.work, self._query.work_limit, self.n_visited)
        collector = worker.joiner.collector
        with self._lock:
            collector.raise_cutoffs([self._cutoff] * len(self._class_sizes))
            score, length = self._cutoff = collector.get_cutoffs()[0]
        if self._worker_cutoffs.get(worker) == (score, length):
            return
        self._worker_cutoffs[worker] = score, length
        own_size, *other_sizes = self._class_sizes
        count_to_reach, count_to_exceed = _find_min_numerators(score, own_size)
        worker.joiner.set_cutoff(
            (max(count_to_reach, self._min_count), max(count_to_exceed, self._min_count)),
            [_find_min_numerators(score, own_size * size) for size in other_sizes],
            length,
        )

    def _run_tasks(self, function: Callable[[Worker, int], None], vertices: Iterable[int]) -> None:
        """Call `function` for each vertex on the workers' threads, while this one takes Ctrl-C."""
        pending_vertices = iter(vertices)

        def run_worker(thread: int) -> None:
            worker = self._workers[thread]
            synchronized_work = -_SYNCHRONIZATION_WORK
            for vertex in pending_vertices:
                if self._is_stopped:
                    return
                if worker.work >= synchronized_work + _SYNCHRONIZATION_WORK:
                    synchronized_work = worker.work
                    self._synchronize_worker(worker)
                function(worker, vertex)

        def stop_workers() -> None:
            self._is_stopped = True
            for worker in self._workers:
                worker.joiner.cancel()

        def report_progress() -> None:
            self.report_progress(self.n_visited)

        if self._is_large:
            run_threads(run_worker, len(self._workers), stop_workers, report_progress)
        else:
            run_worker(0)
        # A join that ran out of work has returned early.
        check_work(self.work, self._query.work_limit, self.n_visited)

    def _choose_split(self) -> tuple[Split, ChainCounts]:
        """Return the split with the fewest chains on its larger side, and its counts."""
        worker, max_length = self._workers[0], self._query.max_length
        vertices = range(1, len(self._graph.rows))
        mask_bytes = self._graph.order_masks[0, 0].nbytes
        max_chains = min(_MAX_CHAINS, _MAX_PREFIX_MASK_BYTES // mask_bytes)
        self._synchronize_worker(worker)
        best_split: tuple[Split, ChainCounts] | None = None

        def try_split(split: Split) -> None:
            nonlocal best_split, max_chains
            counts = split.count_chains(worker.joiner, max_chains)
            if counts.max_side <= max_chains:
                best_split, max_chains = (split, counts), counts.max_side

        if 2 <= max_length <= _MAX_SPLIT_LENGTH:
            try_split(Split.by_position(vertices, max_length))
        try_split(self._balance_rank_split(worker.joiner, max_chains))
        if best_split is None:
            raise JoinTooLarge
        return best_split

    def _balance_rank_split(self, joiner: ChainJoiner, max_chains: int) -> Split:
        """Bisect the number of low vertices. A higher threshold makes the counts cheap."""
        vertices = range(1, len(self._graph.rows))
        min_count = self._graph_min_count + (self._class_sizes[0] - self._graph_min_count) // 2
        start, end = 0, len(vertices) + 1
        best_split = None
        while start < end:
            n_low_vertices = (start + end) // 2
            split = Split.by_rank(vertices, n_low_vertices, self._query.max_length)
            counts = split.count_chains(joiner, max_chains, min_count)
            if counts.max_side <= max_chains:
                best_split, max_chains = split, counts.max_side
                if max_chains <= _MAX_IMBALANCE * min(counts.n_prefixes, counts.n_suffixes):
                    break
            elif counts.n_prefixes == counts.n_suffixes:  # both exceed max_chains
                break
            if counts.n_prefixes < counts.n_suffixes:
                start = n_low_vertices + 1
            else:
                end = n_low_vertices
        return best_split or split

    def _allocate_chains(self, capacity: int) -> Chains:
        """The cutoff only increases, so an earlier count is a sufficient `capacity`."""
        masks = allocate_aligned((capacity, int(self._graph.class_ends[-1])), np.uint64)
        return Chains(masks, *(np.empty(capacity, np.uint32) for _ in range(3)))

    def _build_prefix_trees(self, split: Split, chains: Chains) -> list[tuple[int, Buffer]]:
        """Enumerate the prefixes into `chains`, and return each last vertex with its tree."""
        joiner = self._workers[0].joiner
        n_chains = sum(joiner.enumerate_chains(split.prefixes, len(chains.lengths), chains))
        indices = np.flatnonzero(chains.lengths[:n_chains] >= split.min_prefix_length)
        last_vertices = chains.vertices[indices].astype(np.uint16)
        sorted_indices = indices[last_vertices.argsort(kind="stable")].astype(np.uint32)
        counts = np.bincount(last_vertices)
        offsets = [0, *counts.cumsum().tolist()]
        trees: dict[int, Buffer] = {}

        def build_tree(worker: Worker, vertex: int) -> None:
            vertex_indices = sorted_indices[offsets[vertex] : offsets[vertex + 1]]
            trees[vertex] = self._build_tree(worker, chains, vertex_indices)

        vertices = np.flatnonzero(counts)[::-1].tolist()  # the largest trees are near the split
        self._run_tasks(build_tree, vertices)
        return [(vertex, trees[vertex]) for vertex in vertices]

    def _build_tree(self, worker: Worker, chains: Chains, indices: NDArray[np.uint32]) -> Buffer:
        return worker.builder.build_tree(
            chains.masks, chains.lengths, indices, is_coarse=not self._is_large
        )
