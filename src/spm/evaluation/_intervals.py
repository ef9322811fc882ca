"""95% confidence intervals for proportions, their means, AUCs and C-indices.

Each interval inverts a score test, so it has a positive width at an estimate of 0 or 1. The test's
variance is that of independent samples times a design effect, which is estimated from the
influence of each prediction on the estimate. The predictions of one sample in several rounds, or
of one patient, are summed first, so they never count as independent observations.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

type Floats = NDArray[np.float64]

NORMAL_QUANTILE = float(special.ndtri(0.975))
INTERVAL_COLUMNS = ["estimate", "lower", "upper"]

# In cross-validation, each sample also trains the models that predict the others. One run cannot
# estimate the variance that this adds. These are its typical sizes in simulations, relative to the
# variance of one prediction per sample; benchmarks/evaluation/coverage.py measures the coverage.
ACCURACY_TRAINING_VARIANCE = 0.6
RECALL_TRAINING_VARIANCE = 0.25
_CONCORDANCE_TRAINING_VARIANCE = 0.85
# Added to both sides of a design effect, in misclassified samples, so that it is 1 without errors.
_PRIOR_ERROR_COUNT = 0.5


class Interval(NamedTuple):
    estimate: float = np.nan
    lower: float = np.nan
    upper: float = np.nan


class Sampling(NamedTuple):
    """The dependence between predictions. Each array has one entry per prediction."""

    rows: NDArray[np.intp]  # the sample
    groups: NDArray[np.intp]  # the independent unit: the patient, or the sample itself
    round_indices: NDArray[np.intp] | None = None  # None if one model made all predictions

    def compute_variance(self, influences: Floats) -> float:
        """Return the cluster-robust variance of an estimate."""
        return float(np.square(np.bincount(self.groups, influences)).sum())

    def compute_effective_size(self, mask: NDArray[np.bool_]) -> float:
        """Return Kish's effective number of samples among the predictions in `mask`."""
        return float(mask.sum() ** 2 / np.square(np.bincount(self.rows[mask])).sum())

    def compute_design_effect(
        self, influences: Floats, model_variance: float, error_size: float, training_variance: float
    ) -> float:
        """Return the factor on `model_variance`. One error changes the estimate by `error_size`."""
        prior = _PRIOR_ERROR_COUNT * error_size**2
        variance = self.compute_variance(influences)
        if self.round_indices is not None:
            variance += training_variance * self._compute_training_scale(influences, variance)
        effect = (variance + prior) / (model_variance + prior)
        # The variance between few groups is itself uncertain, as in a t-test.
        counts = np.array([np.count_nonzero(np.bincount(x)) for x in (self.groups, self.rows)])
        degrees = np.maximum(counts - 1, 1)
        group_factor, row_factor = special.stdtrit(degrees, 0.975) ** 2 * (degrees + 1) / degrees
        return float(effect * group_factor / row_factor)

    def _compute_training_scale(self, influences: Floats, variance: float) -> float:
        """Return the variance of one prediction per sample, scaled by the model's instability.

        The part of that variance which averaging over rounds removes is due to the training
        samples. With one prediction per sample it is not observed, and a typical value applies.
        """
        assert self.round_indices is not None
        n_repeats = np.bincount(self.rows)[self.rows]
        keys = self.round_indices * (self.groups.max() + 1) + self.groups
        cells = np.unique(keys, return_inverse=True)[1]
        single_variance = np.square(np.bincount(cells, influences * np.sqrt(n_repeats))).sum()
        typical_fraction = (1 + 2 * np.mean(1 / n_repeats)) / 3
        return single_variance * typical_fraction + max(0, single_variance - variance)


class Concordance(NamedTuple):
    """An AUC or C-index, and the influence of each prediction on it."""

    estimate: float
    influences: Floats
    sizes: tuple[float, float]  # the effective numbers of samples on the two sides of a pair


def estimate_proportion(
    is_correct: NDArray[np.bool_],
    masks: Sequence[NDArray[np.bool_]],
    sampling: Sampling,
    training_variance: float = ACCURACY_TRAINING_VARIANCE,
    strata: NDArray[np.intp] | None = None,
) -> Interval:
    """Estimate the mean, over disjoint `masks`, of the fraction of correct predictions.

    For one mask and independent samples, this is Wilson's interval. With `strata`, the interval is
    conditional on their sizes.
    """
    masks = [mask for mask in masks if mask.any()]
    if not masks:
        return Interval()
    proportions = np.array([is_correct[mask].mean() for mask in masks])
    sizes = np.array([sampling.compute_effective_size(mask) for mask in masks])
    influences = np.zeros(len(is_correct))
    for mask, proportion in zip(masks, proportions, strict=True):
        influences[mask] = (is_correct[mask] - proportion) / (mask.sum() * len(masks))
    if strata is not None:
        influences -= (np.bincount(strata, influences) / np.maximum(np.bincount(strata), 1))[strata]
    binomial_variance = (proportions * (1 - proportions) / sizes).sum() / len(masks) ** 2
    error_size = np.mean(1 / sizes) / len(masks)
    sizes /= sampling.compute_design_effect(
        influences, binomial_variance, error_size, training_variance
    )
    return Interval(
        float(proportions.mean()),
        _compute_lower_bound(proportions, sizes),
        1 - _compute_lower_bound(1 - proportions, sizes),
    )


def _compute_lower_bound(proportions: Floats, sizes: Floats) -> float:
    """The lower score bound of a mean of independent binomial proportions."""
    if not proportions.any():
        return 0.0

    def fit_proportions(multiplier: float) -> Floats:
        """The maximum-likelihood proportions under a Lagrange multiplier on their sum."""
        total = multiplier + sizes
        root = np.sqrt(np.maximum(total**2 - 4 * multiplier * sizes * proportions, 0))
        return 2 * sizes * proportions / (total + root)

    def compute_excess(multiplier: float) -> float:
        statistic = multiplier * (proportions - fit_proportions(multiplier)).sum()
        return statistic - NORMAL_QUANTILE**2

    max_multiplier = 2 * (NORMAL_QUANTILE**2 + sizes.sum()) / proportions.sum()
    bound = fit_proportions(optimize.brentq(compute_excess, 0, max_multiplier)).mean()
    if proportions @ sizes < 1.001:
        # For a count of one the score bound is too high, and coverage falls to 84%. Use Poisson's.
        bound = min(bound, -np.log(0.95) * proportions.mean())
    return float(bound)


def compute_auc(
    is_member: NDArray[np.bool_], scores: Floats, sampling: Sampling
) -> Concordance | None:
    """Return the AUC with DeLong's influences, or None if a side has no finite score."""
    is_scored = np.isfinite(scores)
    members, others = is_member & is_scored, ~is_member & is_scored
    if not members.any() or not others.any():
        return None
    member_placements = _compute_placements(scores[members], scores[others])
    other_placements = 1 - _compute_placements(scores[others], scores[members])
    estimate = float(member_placements.mean())
    influences = np.zeros(len(scores))
    influences[members] = (member_placements - estimate) / members.sum()
    influences[others] = (other_placements - estimate) / others.sum()
    sizes = sampling.compute_effective_size(members), sampling.compute_effective_size(others)
    return Concordance(estimate, influences, sizes)


def _compute_placements(scores: Floats, reference: Floats) -> Floats:
    """The fraction of `reference` below each score; equal values count half."""
    reference = np.sort(reference)
    counts = np.searchsorted(reference, scores) + np.searchsorted(reference, scores, "right")
    return counts / (2 * len(reference))


def estimate_concordance(parts: Sequence[Concordance | None], sampling: Sampling) -> Interval:
    """Estimate the mean of AUCs, one per class, or a single AUC or C-index."""
    concordances = [part for part in parts if part is not None]
    if not concordances:
        return Interval()
    estimate = float(np.mean([part.estimate for part in concordances]))
    influences = np.mean([part.influences for part in concordances], axis=0)
    sizes = np.array([part.sizes for part in concordances])
    # Each pair of samples is in the AUCs of two classes.
    scale = np.mean(1 / sizes.prod(axis=1)) * min(1, 2 / len(concordances))
    mean_size = sizes.mean()

    def compute_variance(auc: float) -> float:
        """Hanley and McNeil's variance, in Newcombe's symmetric form."""
        shape = (1 - auc) / (2 - auc) + auc / (1 + auc)
        return scale * auc * (1 - auc) * (1 + (mean_size - 1) * shape)

    min_size = max(2, sizes.min(axis=1).mean())
    influences *= np.sqrt((min_size + 1) / (min_size - 1))  # for the variance's bias and its noise
    error_size = 0.25 / min_size / max(1, len(concordances) / 2)
    effect = sampling.compute_design_effect(
        influences, compute_variance(estimate), error_size, _CONCORDANCE_TRAINING_VARIANCE
    )
    return _invert_score_test(estimate, lambda auc: effect * compute_variance(auc))


def _invert_score_test(estimate: float, compute_variance: Callable[[float], Any]) -> Interval:
    def compute_excess(value: float) -> float:
        return (value - estimate) ** 2 - NORMAL_QUANTILE**2 * compute_variance(value)

    start = min(max(estimate, 1e-12), 1 - 1e-12)  # the variance is 0 at both ends
    lower = optimize.brentq(compute_excess, 0, start) if estimate > 0 else 0.0
    upper = optimize.brentq(compute_excess, start, 1) if estimate < 1 else 1.0
    return Interval(estimate, lower, upper)
