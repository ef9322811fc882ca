"""Mann-Whitney p-values from U statistics, and false discovery rates."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr
from scipy.stats import false_discovery_control

_MAX_EXACT_CLASS_SIZE = 8


def compute_fdr(p_values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return Benjamini and Hochberg's adjusted p-values. NaN does not count as a test."""
    fdr, is_tested = p_values.copy(), ~np.isnan(p_values)
    fdr[is_tested] = false_discovery_control(p_values[is_tested])
    return fdr


def compute_mann_whitney_p_values(
    u_statistics: NDArray[np.float64],
    tie_terms: NDArray[np.float64],
    first_sizes: NDArray[np.float64],
    second_sizes: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return the two-sided p-values of `scipy.stats.mannwhitneyu`, or NaN if a class is empty.

    That function would rank a dense copy of the matrix, which the BMI has already sorted.
    `tie_terms` is the sum of t^3 - t over ties of size t.

    The p-value is exact for a gene without ties if a class has at most eight samples. Otherwise it
    is from the normal approximation, with tie and continuity corrections.
    """
    pair_counts, total_sizes = first_sizes * second_sizes, first_sizes + second_sizes
    lower_u = np.minimum(u_statistics, pair_counts - u_statistics)
    with np.errstate(divide="ignore", invalid="ignore"):
        tie_corrections = tie_terms / (total_sizes * (total_sizes - 1))
        variances = pair_counts / 12 * np.maximum(total_sizes + 1 - tie_corrections, 0)
        lower_tails = ndtr((lower_u + 0.5 - pair_counts / 2) / np.sqrt(variances))

    small_sizes = np.minimum(first_sizes, second_sizes)
    is_exact = (tie_terms == 0) & (small_sizes > 0) & (small_sizes <= _MAX_EXACT_CLASS_SIZE)
    exact_sizes = np.column_stack([small_sizes, total_sizes])[is_exact].astype(int)
    for small_size, total_size in set(map(tuple, exact_sizes.tolist())):
        genes = is_exact & (small_sizes == small_size) & (total_sizes == total_size)
        distribution = _compute_u_distribution(small_size, total_size - small_size)
        lower_tails[genes] = distribution[lower_u[genes].astype(np.intp)]
    return np.where(pair_counts > 0, np.minimum(2 * lower_tails, 1), np.nan)


def _compute_u_distribution(small_size: int, large_size: int) -> NDArray[np.float64]:
    """Return P(U <= u) up to the median, from the Gaussian binomial coefficient.

    The generating function is the product of (1 - q^(large_size + i)) / (1 - q^i).
    """
    counts = np.zeros(small_size * large_size // 2 + 1, object)  # Python integers do not overflow
    counts[0] = 1
    for index in range(1, small_size + 1):
        shift = large_size + index
        counts[shift:] = counts[shift:] - counts[:-shift]
        for start in range(index):
            counts[start::index] = counts[start::index].cumsum()
    return (counts.cumsum() / math.comb(small_size + large_size, small_size)).astype(np.float64)
