"""Expression data from the point of view of one class, for the beam search and the exact join."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spm.mining._encoding.ranks import RANK_PLANE, RankMatrix
from spm.mining._top_k import TopKProblem

MAX_GROUP_SIZE = 2**16 - 2  # ranks are 16-bit, and the highest value is a sentinel
_MAX_CLOSE_DISTANCE_RATIO = 1.5  # to the distance of the closest class


def get_rank_matrix(problem: TopKProblem) -> RankMatrix | None:
    """The problem's data if a `ClassView` can represent it and its constraints, or None."""
    data, query = problem.data, problem.query
    if not isinstance(data, RankMatrix) or query.max_gap or query.has_item_constraints:
        return None
    return data if data.group_size <= MAX_GROUP_SIZE else None


class ClassView(NamedTuple):
    """The samples ordered by class, with the own class as class 0.

    The other classes follow in ascending order of distance from it. The close ones nearly always
    decide a pattern's score, so a search can test them first. This affects only speed.
    """

    planes: NDArray[np.uint16]  # [plane][gene][lane]; each class starts a block of 64 lanes
    class_starts: NDArray[np.uint32]  # in lanes
    class_sizes: NDArray[np.uint32]
    n_close_classes: int  # including class 0
    group_size: int
    min_count: int  # in class 0
    is_allowed: NDArray[np.bool_]  # per gene: whether it is not excluded

    @classmethod
    def from_problem(cls, data: RankMatrix, problem: TopKProblem, class_index: int) -> ClassView:
        planes, class_bounds = data.gather_classes(problem.class_indices or (), np.uint16)
        class_sizes = np.array(problem.class_sizes, np.uint32)
        rank_sums = np.add.reduceat(planes[RANK_PLANE], class_bounds[:-1], axis=1, dtype=float)
        mean_ranks = rank_sums / class_sizes
        distances = np.linalg.norm(mean_ranks - mean_ranks[:, class_index, None], axis=0)
        distances[class_index] = -1
        order = np.argsort(distances, kind="stable")
        class_planes = [planes[..., class_bounds[i] : class_bounds[i + 1]] for i in order]
        class_lanes = np.diff(class_bounds)[order]
        is_allowed = np.ones(data.n_items, bool)
        is_allowed[list(problem.query.excluded_items)] = False
        return cls(
            np.concatenate(class_planes, axis=2),
            (class_lanes.cumsum() - class_lanes).astype(np.uint32),
            class_sizes[order],
            int(np.count_nonzero(distances <= _MAX_CLOSE_DISTANCE_RATIO * distances[order[1]])),
            data.group_size,
            problem.query.min_counts[class_index],
            is_allowed,
        )

    @property
    def own_ranks(self) -> NDArray[np.uint16]:
        """The ranks in class 0, as [gene][sample]."""
        return self.planes[RANK_PLANE, :, : self.class_sizes[0]]
