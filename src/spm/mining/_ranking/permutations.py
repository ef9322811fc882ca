"""Family-wise p-values of ranked patterns, by Westfall and Young's max statistic."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from spm._runtime.progress import Progress
from spm._runtime.threads import raise_if_cancelled
from spm.mining._arguments import UNBOUNDED
from spm.mining._ranking.selection import search_above_cutoffs, search_patterns
from spm.mining._top_k import TopKProblem


def compute_p_values(
    problem: TopKProblem,
    uses_beam: bool,
    scores: Sequence[NDArray[np.float64]],
    n_permutations: int,
    rng: np.random.Generator,
    n_expected_nodes: int,
) -> list[NDArray[np.float64]]:
    """Return the p-values of each class's descending `scores`.

    A permutation needs only each class's best score, and only if it reaches a score whose p-value
    is still below 1. The lowest such score prunes the search. `n_expected_nodes` is the size of the
    search on the true labels.
    """
    class_indices = problem.class_indices or ()
    samples = np.sort(np.concatenate(class_indices))
    class_ends = np.cumsum(problem.class_sizes)
    exceedances = [np.zeros(len(class_scores), np.int64) for class_scores in scores]

    def get_p_values(counts: NDArray[np.int64]) -> NDArray[np.float64]:
        return np.minimum(1, len(class_indices) * (1 + counts) / (1 + n_permutations))

    with Progress("Permuting labels", n_permutations, " permutations") as progress:
        for index in range(n_permutations):
            raise_if_cancelled()
            open_scores = [s[get_p_values(c) < 1] for s, c in zip(scores, exceedances, strict=True)]
            if not any(map(len, open_scores)):
                break
            min_counts = tuple(
                min_count if len(class_scores) else UNBOUNDED
                for min_count, class_scores in zip(
                    problem.query.min_counts, open_scores, strict=True
                )
            )
            permuted_problem = problem._replace(
                query=replace(problem.query, min_counts=min_counts),
                k=problem.k if uses_beam else 1,  # k steers the beam's local search
                class_indices=np.split(rng.permutation(samples), class_ends[:-1]),
                cutoffs=[(s.min(initial=1), UNBOUNDED) for s in open_scores],
            )
            if uses_beam:
                collector, _ = search_patterns(permuted_problem, uses_beam)
            else:
                collector, _ = search_above_cutoffs(permuted_problem, n_expected_nodes)
            for class_index, class_scores in enumerate(scores):
                if candidates := collector.list_candidates(class_index):
                    exceedances[class_index] += class_scores <= -min(candidates)[0]
            progress.show(index + 1)
    return [get_p_values(counts) for counts in exceedances]
