"""Creates top-k collectors for this CPU. Unpickling does too, as hosts' CPUs can differ."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from spm._native.dispatch import load_vectorized

if TYPE_CHECKING:
    from spm._native.search.top_k_collector import TopKCollector

type Path = tuple[int, ...]  # a pattern, as extensions
type Candidate = tuple[float, int, Path, int]  # -score, length, path, count: sorts best first
type Cutoff = tuple[float, int]  # the score and length of a class's k-th best pattern


def create_top_k_collector(
    k: int,
    class_sizes: Sequence[int],
    min_counts: Sequence[int],
    cutoffs: Sequence[Cutoff] | None = None,
) -> TopKCollector:
    collector: TopKCollector = load_vectorized("search.top_k_collector").TopKCollector(
        k, class_sizes, min_counts
    )
    if cutoffs is not None:
        collector.raise_cutoffs(cutoffs)
    return collector
