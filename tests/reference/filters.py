"""Direct implementations of the filters' definitions, to verify the native code."""

from itertools import combinations, pairwise
from math import comb, log2

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit


def compute_entropy(counts):
    return -sum(n / sum(counts) * log2(n / sum(counts)) for n in counts if n)


def find_cuts(x, y):
    def count_labels(labels):
        return np.unique(labels, return_counts=True)[1]

    def compute_split_entropy(low):
        return sum(
            side.mean() * compute_entropy(count_labels(y[side])) for side in (x <= low, x > low)
        )

    lows = np.unique(x)[:-1]  # "at most this value" is the cut midway to the next
    if len(lows) == 0:
        return []
    entropies = np.array([compute_split_entropy(low) for low in lows])
    low = lows[np.argmax(entropies < entropies.min() + 1e-12)]
    left, right = x <= low, x > low
    (k, h), (k1, h1), (k2, h2) = (
        (len(set(part)), compute_entropy(count_labels(part))) for part in (y, y[left], y[right])
    )
    if h - compute_split_entropy(low) <= (
        log2(len(lows)) + log2(3**k - 2) - (k * h - k1 * h1 - k2 * h2)
    ) / len(x):
        return []
    return [*find_cuts(x[left], y[left]), low, *find_cuts(x[right], y[right])]


def information_gain(x, y):
    is_measured = ~np.isnan(x)
    edges = find_cuts(x[is_measured], y[is_measured])
    if not edges:
        return 0.0
    bins = np.searchsorted(edges, x)
    table = np.array(
        [
            [np.sum(is_measured & (bins == b) & (y == c)) for c in set(y)]
            for b in range(len(edges) + 1)
        ]
    )
    missing = [np.sum(~is_measured & (y == c)) for c in set(y)]
    table = table + np.outer(table.sum(axis=1) / is_measured.sum(), missing)
    return compute_entropy(table.sum(axis=0)) - sum(
        row.sum() / len(x) * compute_entropy(row) for row in table
    )


def compute_true_positive_rates(reference, comparison, balanced):
    """Solves the two likelihood equations by nested find_root finding."""
    x = np.concatenate([reference, comparison])
    y = np.arange(len(x)) >= len(reference)
    weight = np.where(y, 1 / len(comparison), 1 / len(reference)) if balanced else np.ones(len(x))
    low = max(min(reference), min(comparison))
    high = min(max(reference), max(comparison))
    if low > high:
        return 1.0, 1.0
    if max(reference) == min(comparison) or max(comparison) == min(reference):
        net_weight = (weight * (2 * y - 1))[x == low].sum()
        is_predicted = np.where(x == low, net_weight > 1e-12, y)
        return 1 - is_predicted[~y].mean(), is_predicted[y].mean()
    x = x - np.clip(np.median(x), low, high)

    def compute_residuals(a, b):
        return weight * np.where(y, expit(-(a + b * x)), -expit(a + b * x))

    def find_root(decreasing_function):
        bound = 1 / np.abs(x).max()
        while decreasing_function(-bound) < 0 or decreasing_function(bound) > 0:
            bound *= 8
        return brentq(decreasing_function, -bound, bound, xtol=1e-14 * bound, maxiter=500)

    def fit_intercept(b):
        return find_root(lambda a: compute_residuals(a, b).sum())

    slope = find_root(lambda b: compute_residuals(fit_intercept(b), b) @ x)
    is_predicted = fit_intercept(slope) + slope * x > 1e-8
    return 1 - is_predicted[~y].mean(), is_predicted[y].mean()


def bmi(reference, comparison, balanced=True):
    reference, comparison = (x[~np.isnan(x)] for x in (reference, comparison))
    if any(len(set(x)) < 2 or x.mean() <= 0 for x in (reference, comparison)):
        return np.nan
    ratio = comparison.mean() / reference.mean()
    d = ratio if ratio >= 1 else -1 / ratio
    cv_reference, cv_comparison = (x.std(ddof=1) / x.mean() for x in (reference, comparison))
    tp2 = np.prod(compute_true_positive_rates(reference, comparison, balanced))
    return 100 * tp2 * np.sign(d) * np.sqrt(abs(d) * cv_reference / cv_comparison)


def sum_within_squares(groups):
    return sum(((group - group.mean()) ** 2).sum() for group in groups)


def find_min_within_squares(values, k):
    values = np.sort(values)
    return min(
        sum_within_squares(values[start:end] for start, end in pairwise((0, *edges, None)))
        for edges in combinations(range(1, len(values)), k - 1)
    )


def compute_upper_tail(overlap, set_size, query_size, background_size):
    combination_count = sum(
        comb(set_size, n) * comb(background_size - set_size, query_size - n)
        for n in range(overlap, min(set_size, query_size) + 1)
    )
    return combination_count / comb(background_size, query_size)
