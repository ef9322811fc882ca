"""Estimates from unlabelled samples how another platform shifts and scales a signature's scores.

The scores are modelled as `shift + scale * (class mean + noise)`. The mean of the reference
samples confounds the shift with their unknown class mix, so several hypotheses are fitted by
variational Bayes: a mix near that of the training data, and a mix dominated by each class in turn.
The estimate is their average, weighted by posterior probability.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.special import digamma, entr, gammaln, softmax

from spm.classify._signatures.discriminant import Discriminant
from spm.classify._signatures.margins import MarginModel, compute_normal_scores
from spm.classify._signatures.selection import PLATFORM_STD
from spm.classify._signatures.training import Signature, impute_means

# The prior probability that one class dominates the reference, and the Dirichlet parameters then.
_DOMINATED_PROBABILITY = 0.2
_DOMINANT_CONCENTRATION = 10.0
_MINOR_CONCENTRATION = 0.5
# The mean Dirichlet parameter of a mix near that of the training data.
_TYPICAL_CONCENTRATION = 5.0
# Standard deviations relative to the spread of the class means.
_MODULE_SHIFT_STD = 0.4  # of the shift that co-expressed genes share
_MIN_NOISE_STD = 0.1
# The scale differs from its prior estimate by a log-normal factor, evaluated on this grid.
_LOG_SCALE_STD = 0.2
_SCALE_Z_VALUES = (-2.0, -1.0, 0.0, 1.0, 2.0)
_ITERATION_COUNT = 30


class ScoreTransform(NamedTuple):
    """On the target platform, scores are `shift + scale * scores on the training platform`."""

    shift: NDArray[np.float64]
    scale: float


def adapt_to_reference(
    signature: Signature,
    held_out_scores: NDArray[np.float64],
    class_indices: NDArray[np.intp],
    reference_values: NDArray[Any],
) -> MarginModel:
    """Return the signature's model with the target platform's shift and scale removed.

    `held_out_scores` and `class_indices` describe the training samples. `reference_values` is
    samples x the signature's columns.
    """
    model = signature.discriminant.model
    # The genes' variance, with that in training counted as one more sample.
    normal_scores = impute_means(compute_normal_scores(reference_values))
    variance_ratio = normal_scores.var(axis=0).mean() / max(signature.gene_variance, 1e-6)
    prior_scale = np.clip(np.sqrt(variance_ratio + 1 / len(normal_scores)), 0.1, 10)
    reference_scores = model.compute_scores(reference_values)
    return model.rescale(
        *estimate_score_transform(
            signature.discriminant, held_out_scores, class_indices, reference_scores, prior_scale
        )
    )


def estimate_score_transform(
    discriminant: Discriminant,
    held_out_scores: NDArray[np.float64],
    class_indices: NDArray[np.intp],
    reference_scores: NDArray[np.float64],
    prior_scale: float,
) -> ScoreTransform:
    """Compare `reference_scores` with the out-of-fold scores of the training samples."""
    class_count = len(discriminant.class_means)
    center = discriminant.class_means.mean(axis=0)
    _, spreads, directions = np.linalg.svd(discriminant.class_means - center)
    is_informative = spreads > max(1e-3 * spreads[0], 1e-9)
    if not is_informative.any():
        return ScoreTransform(np.zeros(class_count), 1.0)
    directions, spreads = directions[is_informative].T, spreads[is_informative]
    between_covariance = np.diag(spreads**2 / class_count)

    points = (held_out_scores - center) @ directions
    class_means = np.array([points[class_indices == i].mean(axis=0) for i in range(class_count)])
    residuals = points - class_means[class_indices]
    noise_covariance = residuals.T @ residuals / len(residuals)
    noise_covariance += _MIN_NOISE_STD**2 * between_covariance
    shift_covariance = PLATFORM_STD**2 * directions.T @ discriminant.offset_covariance @ directions
    shift_covariance += _MODULE_SHIFT_STD**2 * between_covariance

    # In this basis the noise is standard normal, and the shift's components are independent.
    shift_variances, basis = eigh(shift_covariance, noise_covariance)
    mixture = _Mixture(
        (reference_scores - center) @ directions @ basis,
        class_means @ basis,
        shift_variances,
        np.bincount(class_indices) / len(class_indices),
    )
    z_values = np.array(_SCALE_Z_VALUES)
    scales = prior_scale * np.exp(_LOG_SCALE_STD * z_values)
    shifts, log_posteriors = map(np.array, zip(*map(mixture.fit_shifts, scales), strict=True))
    posteriors = softmax(log_posteriors - z_values[:, None] ** 2 / 2)
    scale = float(posteriors.sum(axis=1) @ scales)
    shift = directions @ np.linalg.solve(basis.T, np.tensordot(posteriors, shifts))
    return ScoreTransform(shift + (1 - scale) * center, scale)


class _Mixture:
    """Reference points from a mixture of unit Gaussians, under each hypothesis about the mix."""

    def __init__(
        self,
        points: NDArray[np.float64],
        class_means: NDArray[np.float64],
        shift_variances: NDArray[np.float64],
        training_mix: NDArray[np.float64],
    ) -> None:
        self._points = points
        self._class_means = class_means
        self._shift_variances = shift_variances
        class_count = len(class_means)
        typical = _TYPICAL_CONCENTRATION * (class_count * training_mix + 1) / 2
        dominated = np.full((class_count, class_count), _MINOR_CONCENTRATION / (class_count - 1))
        np.fill_diagonal(dominated, _DOMINANT_CONCENTRATION)
        # The typical mix is fitted from two starting points.
        self._concentrations = np.vstack([typical, typical, dominated])
        self._log_priors = np.log(
            [(1 - _DOMINATED_PROBABILITY) / 2] * 2
            + [_DOMINATED_PROBABILITY / class_count] * class_count
        )

    def fit_shifts(self, scale: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return each hypothesis's shift, and its log posterior up to a constant."""
        points, means, priors = self._points / scale, self._class_means, self._concentrations
        point_count, total = len(points), points.sum(axis=0)
        prior_precisions = scale**2 / self._shift_variances
        precisions = point_count + prior_precisions
        base_logits = points @ means.T - (means**2).sum(axis=1) / 2

        counts = point_count * priors / priors.sum(axis=1, keepdims=True)
        shifts = (total - counts @ means) / precisions
        shifts[0] = 0
        for _ in range(_ITERATION_COUNT):
            log_mixes = digamma(priors + counts)
            logits = base_logits - (shifts @ means.T)[:, None]
            memberships = softmax(logits + log_mixes[:, None], axis=2)
            counts = memberships.sum(axis=1)
            shifts = (total - counts @ means) / precisions

        # The evidence lower bound, with the mix and the shift integrated out.
        bounds = (memberships * base_logits + entr(memberships)).sum(axis=(1, 2))
        bounds += (gammaln(priors + counts) - gammaln(priors)).sum(axis=1)
        bounds -= gammaln(priors.sum(axis=1) + point_count) - gammaln(priors.sum(axis=1))
        bounds += (shifts**2 @ precisions - (points**2).sum()) / 2
        bounds += np.log(prior_precisions / precisions).sum() / 2 - points.size * np.log(scale)
        return shifts * scale, bounds + self._log_priors
