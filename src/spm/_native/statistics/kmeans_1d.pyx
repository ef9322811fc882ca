"""Optimal k-means in one dimension, by dynamic programming in O(k n log n).

Minimizing the within-cluster sum of squares is equivalent to maximizing the *objective*: the sum
over clusters of (weighted sum of values)^2 / (sum of weights).
"""

from libc.math cimport INFINITY

import numpy as np

ctypedef struct TableRow:
    const double* cumulative_weights  # [i]: the sum over the first i values
    const double* cumulative_sums  # the same for weight x value
    const double* previous_objectives  # [i]: the optimum for i values with one cluster fewer
    double* objectives  # [i]: the optimum for the first i values
    Py_ssize_t* last_starts  # [i]: the start of the last cluster in that optimum


def find_cluster_starts(const double[::1] values, const double[::1] weights, Py_ssize_t k):
    """Return the start of each of the `k` optimal clusters of at least `k` ascending `values`."""
    cdef Py_ssize_t n_clusters, min_end, max_start, n = values.shape[0]
    cdef const double[::1] cumulative_weights = np.append(0, np.cumsum(weights))
    cdef const double[::1] cumulative_sums = np.append(0, np.cumsum(np.multiply(weights, values)))
    cdef double[:, ::1] objectives = np.full((k + 1, n + 1), -INFINITY)
    cdef Py_ssize_t[:, ::1] last_starts = np.zeros((k + 1, n + 1), np.intp)
    cdef TableRow row
    objectives[0, 0] = 0
    with nogil:
        for n_clusters in range(1, k + 1):
            row = TableRow(
                &cumulative_weights[0], &cumulative_sums[0], &objectives[n_clusters - 1, 0],
                &objectives[n_clusters, 0], &last_starts[n_clusters, 0],
            )
            min_end = n if n_clusters == k else n_clusters
            max_start = n if n_clusters > 1 else 0
            fill_row(&row, min_end, n, n_clusters - 1, max_start)
    starts = []
    for n_clusters in range(k, 0, -1):
        n = last_starts[n_clusters, n]
        starts.insert(0, n)
    return starts


cdef void fill_row(
    const TableRow* row, Py_ssize_t min_end, Py_ssize_t max_end,
    Py_ssize_t min_start, Py_ssize_t max_start,
) noexcept nogil:
    """Divide and conquer: the optimal start of the last cluster is monotonic in its end."""
    cdef Py_ssize_t start, best_start = min_start, end = (min_end + max_end) // 2
    cdef double total, weight, objective, best_objective = -INFINITY
    if min_end > max_end:
        return
    for start in range(min_start, min(max_start, end - 1) + 1):
        total = row.cumulative_sums[end] - row.cumulative_sums[start]
        weight = row.cumulative_weights[end] - row.cumulative_weights[start]
        objective = row.previous_objectives[start] + total * total / weight
        if objective > best_objective:
            best_objective, best_start = objective, start
    row.objectives[end] = best_objective
    row.last_starts[end] = best_start
    fill_row(row, min_end, end - 1, min_start, best_start)
    fill_row(row, end + 1, max_end, best_start, max_start)
