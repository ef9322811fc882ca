"""The beam search: an approximate top k whose time is linear in the number of genes.

For each class, it grows the best patterns of each length by inserting one gene at any position,
and then improves the best ones by local search. Every score is exact.
"""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spm._native.dispatch import load_vectorized
from spm._native.search.top_k import Candidate, Path
from spm._runtime.progress import Progress
from spm._runtime.threads import run_blocks
from spm.mining._encoding.ranks import (
    FIRST_WINDOW_PLANE,
    LAST_WINDOW_PLANE,
    MAX_NEIGHBOR_PLANE,
    MIN_NEIGHBOR_PLANE,
    RANK_PLANE,
    RankMatrix,
    allocate_aligned,
)
from spm.mining._limits import check_work
from spm.mining._ranking.class_view import ClassView
from spm.mining._top_k import TopKProblem, TopKResult

if TYPE_CHECKING:
    from spm._native.ranking.insertions import InsertionFinder
    from spm._native.ranking.path_scorer import PathScorer

DEFAULT_WIDTH = 2000
_MAX_PAIR_USES = 120  # of one pair of adjacent genes in a beam
_MIN_INSERTIONS = 8  # kept per pattern; more while there are few patterns
_CANDIDATES_PER_BEAM_ENTRY = 8
_WIDTH_PER_POOL_ENTRY = 4
_EXTRA_BEST_PATTERNS = 200  # beyond k; the local search reaches the top k through them
_MIN_POSITIVE_SCORE = math.ulp(0.0)
_TILE_SIZE = 32  # genes; see interval_kernels.h
_BLOCK_VALUES = 1 << 24  # the patterns of one block scan about this many ranks
_MIN_THREADED_VALUES = 1 << 17  # on a smaller group, a native call is too short to share the GIL


class BeamTables(NamedTuple):
    """The shared arrays of a class's search. `insertions.pyx` gives their layouts."""

    view: ClassView
    tiles: NDArray[np.uint16]
    tile_genes: NDArray[np.uint32]
    tile_ranges: NDArray[np.uint32]
    window_ranks: NDArray[np.uint16] | None

    @classmethod
    def from_view(cls, view: ClassView) -> BeamTables:
        n_planes, n_genes, n_lanes = view.planes.shape
        # In order of mean rank, the genes that fit between two others are in few tiles.
        groups = np.arange(n_genes) // view.group_size
        genes = np.lexsort((view.own_ranks.sum(axis=1), groups))
        n_tiles = -(-n_genes // _TILE_SIZE)
        tile_genes = np.zeros(n_tiles * _TILE_SIZE, np.uint32)
        tile_genes[:n_genes] = genes
        ranks = np.zeros((len(tile_genes), n_lanes), np.uint16)
        ranks[:n_genes] = view.planes[RANK_PLANE, genes] * view.is_allowed[genes, None]
        tiles = allocate_aligned((n_tiles, n_lanes, _TILE_SIZE), np.uint16)
        tiles[...] = ranks.reshape(n_tiles, _TILE_SIZE, n_lanes).transpose(0, 2, 1)
        return cls(
            view,
            tiles,
            tile_genes,
            tile_ranges=np.zeros((n_genes, 3, 2), np.uint32),
            window_ranks=_compute_window_ranks(view, groups) if n_planes > 1 else None,
        )


def _compute_window_ranks(view: ClassView, groups: NDArray[np.intp]) -> NDArray[np.uint16]:
    """The first and last rank of each window. Past the last window, both are the maximum."""
    n_lanes = view.planes.shape[2]
    table = np.full((n_lanes, groups[-1] + 1, view.group_size + 2, 2), 2**16 - 1, np.uint16)
    # A window is the first of its highest gene, and the last of its lowest gene.
    bounds = [(FIRST_WINDOW_PLANE, MIN_NEIGHBOR_PLANE), (LAST_WINDOW_PLANE, MAX_NEIGHBOR_PLANE)]
    for column, (window_plane, rank_plane) in enumerate(bounds):
        windows = view.planes[window_plane]
        table[np.arange(n_lanes), groups[:, None], windows, column] = view.planes[rank_plane]
    return table


def search_beam(
    data: RankMatrix, problem: TopKProblem, width: int = DEFAULT_WIDTH, keeps_all: bool = False
) -> TopKResult:
    """Return the best k patterns found for each class; with `keeps_all`, every pattern found."""
    collector = problem._replace(k=2**31 - 1 if keeps_all else problem.k).create_collector()
    n_visited = 0
    with Progress("Beam search", len(problem.class_sizes), " classes") as progress:
        for class_index, class_size in enumerate(problem.class_sizes):
            if problem.query.min_counts[class_index] > class_size:
                continue
            search = _ClassBeam(ClassView.from_problem(data, problem, class_index), problem, width)
            search.refine_patterns(search.grow_patterns())
            candidates = search.candidates if keeps_all else search.best_candidates
            collector.push_candidates(class_index, candidates)
            n_visited += len(search.candidates)
            progress.show(class_index + 1)
    return TopKResult(collector, n_visited)


class _Frontier:
    """Remembers which patterns the local search has expanded."""

    def __init__(self, scorer: PathScorer) -> None:
        self._scorer = scorer
        self._visited_paths: set[Path] = set()
        self._parent_paths: set[Path] = set()

    def list_new_parents(self, candidates: list[Candidate]) -> list[Path]:
        """The candidates' paths and their deletions, except those returned before."""
        paths = {path for _, _, path, _ in candidates} - self._visited_paths
        self._visited_paths |= paths
        parents = paths.union(*map(self._scorer.list_deletions, paths)) - self._parent_paths
        self._parent_paths |= parents
        return list(parents)


class _ClassBeam:
    """The search for the patterns of one class."""

    def __init__(self, view: ClassView, problem: TopKProblem, width: int) -> None:
        self.candidates: set[Candidate] = set()  # all that were found
        self.best_candidates: list[Candidate] = []  # the best of them, sorted
        self._n_best = problem.k + _EXTRA_BEST_PATTERNS
        self._problem, self._width = problem, width
        self._genes = np.flatnonzero(view.is_allowed).tolist()
        self._min_count = view.min_count
        self._tables = BeamTables.from_view(view)
        self._thread_state = threading.local()
        self._scorer: PathScorer = load_vectorized("ranking.path_scorer").PathScorer(view)
        n_values = view.group_size * view.planes.shape[2]
        self._block_size = 1 + _BLOCK_VALUES // max(n_values, _BLOCK_VALUES // 256)
        self._n_threads = problem.n_threads if n_values >= _MIN_THREADED_VALUES else 1

    def grow_patterns(self) -> list[Candidate]:
        """Search each length in turn, and return the patterns of all beams."""
        self._map_blocks(lambda finder, g: finder.compute_tile_ranges(g), self._genes)
        single_genes = [self._scorer.score_path((gene,)) for gene in self._genes]
        beam = [single for single in single_genes if single[3] >= self._min_count]
        all_beams = self._record_candidates(single for single in beam if single[0] < 0)
        while beam and beam[0][1] < self._problem.query.max_length:
            n_insertions = _CANDIDATES_PER_BEAM_ENTRY * self._width // len(beam)
            n_insertions = min(max(n_insertions, _MIN_INSERTIONS), _MAX_PAIR_USES)
            # A child must score higher than its parent.
            parents = [(path, math.nextafter(-key, 2)) for key, _, path, _ in beam]
            children = self._find_insertions(parents, n_insertions)
            beam = self._scorer.select_beam(children, self._width, _MAX_PAIR_USES)
            all_beams += beam
        return all_beams

    def refine_patterns(self, pool: list[Candidate]) -> None:
        """Try every insertion, deletion and replacement in the best patterns, to a fixed point.

        The top k also contains redundant patterns, which are insertions into its other patterns.
        """
        pool_size = 1 + self._width // _WIDTH_PER_POOL_ENTRY
        pool_frontier, best_frontier = _Frontier(self._scorer), _Frontier(self._scorer)
        while True:
            pool = self._scorer.select_beam(sorted(pool), pool_size, _MAX_PAIR_USES)
            min_score = -pool[-1][0] if len(pool) == pool_size else _MIN_POSITIVE_SCORE
            pool_paths = pool_frontier.list_new_parents(pool)
            best_paths = best_frontier.list_new_parents(self.best_candidates)
            if not (pool_paths or best_paths):
                return
            min_deletion_score = max(min(min_score, self._get_entry_score(())), _MIN_POSITIVE_SCORE)
            pool += self._record_candidates(
                deletion
                for deletion in map(self._scorer.score_path, pool_paths + best_paths)
                if -deletion[0] >= min_deletion_score and deletion[3] >= self._min_count
            )
            pool += self._find_insertions([(p, min_score) for p in pool_paths], _MIN_INSERTIONS)
            pool += self._find_insertions([(p, self._get_entry_score(p)) for p in best_paths], 0)

    def _get_entry_score(self, parent: Path) -> float:
        """The lowest score with which an insertion into `parent` can enter `best_candidates`."""
        if len(self.best_candidates) < self._n_best:
            return 0
        key, length, _, _ = self.best_candidates[-1]
        return -key if len(parent) < length else math.nextafter(-key, 2)

    def _find_insertions(
        self, parents: list[tuple[Path, float]], max_insertions: int
    ) -> list[Candidate]:
        """Record and return the new insertions into paths, each path with its minimum score."""

        def find_children(finder: InsertionFinder, parent: tuple[Path, float]) -> list[Candidate]:
            path, min_score = parent
            min_score = max(min_score, _MIN_POSITIVE_SCORE)
            return finder.find_insertions(path, min_score, max_insertions)

        max_length = self._problem.query.max_length
        parents = [parent for parent in parents if len(parent[0]) < max_length]
        children = self._map_blocks(find_children, parents)
        return self._record_candidates(chain.from_iterable(children))

    def _record_candidates(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Record the candidates, and return the new ones in ranking order."""
        new_candidates = set(candidates) - self.candidates
        self.candidates |= new_candidates
        ordered, k = sorted(new_candidates), self._n_best
        self.best_candidates = sorted(self.best_candidates + ordered[:k])[:k]
        return ordered

    def _map_blocks[T, R](
        self, function: Callable[[InsertionFinder, T], R], arguments: Sequence[T]
    ) -> list[R]:
        """Call `function` for each argument, in any order. `work_limit` applies to the whole."""
        results: list[R] = []
        block_work: list[int] = []

        def map_block(start: int, end: int) -> None:
            finder = self._get_finder()
            previous_work = finder.work
            results.extend([function(finder, argument) for argument in arguments[start:end]])
            block_work.append(finder.work - previous_work)
            check_work(sum(block_work), self._problem.query.work_limit, len(self.candidates))

        run_blocks(map_block, len(arguments), self._block_size, self._n_threads)
        return results

    def _get_finder(self) -> InsertionFinder:
        if not hasattr(self._thread_state, "finder"):
            module = load_vectorized("ranking.insertions")
            self._thread_state.finder = module.InsertionFinder(self._tables)
        finder: InsertionFinder = self._thread_state.finder
        return finder
