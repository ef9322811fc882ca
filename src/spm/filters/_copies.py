"""Finds samples that occur twice, which a significance test would count as new evidence."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from spm._validation.matrix import Matrix, iterate_row_blocks, to_dense

_MAX_COMPARED_GENE_COUNT = 200
_MIN_DISTINCT_VALUE_COUNT = 20  # samples with fewer can be equal by chance


def find_copied_rows(matrix: Matrix, class_indices: NDArray[np.intp]) -> list[int]:
    """Return the labelled rows whose class and values equal those of an earlier row.

    Equal rows that make up most of a class are its signal, and not copies.
    """
    class_sizes = np.bincount(class_indices[class_indices >= 0])
    column_step = max(1, matrix.shape[1] // _MAX_COMPARED_GENE_COUNT)
    clusters: dict[tuple[int, int], list[int]] = defaultdict(list)
    for rows, block in iterate_row_blocks(matrix.values[:, ::column_step]):
        distinct_counts = 1 + (np.diff(np.sort(block, axis=1), axis=1) > 0).sum(axis=1)
        is_candidate = (distinct_counts >= _MIN_DISTINCT_VALUE_COUNT) & (class_indices[rows] >= 0)
        for index in np.flatnonzero(is_candidate).tolist():
            row = rows.start + index
            clusters[class_indices[row], hash(block[index].tobytes())].append(row)

    copied_rows = []
    for (class_index, _), (first_row, *other_rows) in clusters.items():
        if other_rows and 2 * (1 + len(other_rows)) <= class_sizes[class_index]:
            for row in other_rows:
                first_values, values = to_dense(matrix.values[[first_row, row]])
                if np.array_equal(first_values, values, equal_nan=True):
                    copied_rows.append(row)
    return sorted(copied_rows)
