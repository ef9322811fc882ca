"""Direct implementations of the definitions behind signatures."""

from itertools import combinations

import numpy as np
from scipy.stats import norm, rankdata


def compute_normal_scores(values):
    """Samples x genes; ranks are taken among each sample's measured genes."""
    measured_counts = np.maximum((~np.isnan(values)).sum(axis=1, keepdims=True), 1)
    return norm.ppf((rankdata(values, axis=1, nan_policy="omit") - 0.5) / measured_counts)


def compute_moments(values, design, fold_indices):
    """Return each fold's `design.T @ scores` and sums of squares, with NaN replaced by the mean."""
    scores = compute_normal_scores(values)
    scores = np.where(np.isnan(scores), np.nanmean(scores, axis=0), scores)
    folds = [fold_indices == fold for fold in range(fold_indices.max() + 1)]
    sums = [design[rows].T @ scores[rows] for rows in folds]
    return np.array(sums), np.array([(scores[rows] ** 2).sum(axis=0) for rows in folds])


def compute_scores(rules, sample, weight_key="weights", intercept_key="intercepts"):
    """Score a Series of expression values with the `rules` of a model file."""
    genes = sorted({gene for rule in rules for (gene,) in rule["itemsets"]})
    values = sample[genes].to_numpy()[None]
    normal_scores = dict(zip(genes, compute_normal_scores(values)[0], strict=True))
    terms = []
    for rule in rules:
        pairs = combinations([normal_scores[gene] for (gene,) in rule["itemsets"]], 2)
        margin = np.mean([high - low for low, high in pairs])
        if not np.isnan(margin):
            terms.append(np.add(rule[intercept_key], np.multiply(rule[weight_key], margin)))
    return np.mean(terms, axis=0)
