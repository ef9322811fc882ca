"""Weights the rules by linear discriminant analysis, with a change of platform as extra noise.

Another platform adds an unknown offset to every gene's normal score, and rescales the differences
in level between genes. Both enter the noise covariance, so the weights avoid relying on them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

from spm.classify._signatures.effects import GeneEffects
from spm.classify._signatures.margins import MAX_WEIGHT, MarginModel, MarginOperator

# Variances, relative to that of a gene's platform offset.
_SAMPLE_VARIANCE = 0.15  # the covariance within classes; it is noisy, and transfers only in part
_LEVEL_SLOPE_VARIANCE = 0.25  # the factor on the differences in level between genes
_RULE_VARIANCE = 0.3  # independent for each rule; spreads a gene's weight over its rules
# The fraction of the offset variance that is proportional to the gene's own variance.
_PROPORTIONAL_FRACTION = 0.75
# Candidate thresholds between two class means at -0.5 and 0.5, and the smoothing of their accuracy.
_THRESHOLDS = np.linspace(-0.4, 0.4, 81)
_BANDWIDTH_FACTOR = 1.3
_THRESHOLD_PENALTY = 0.05


class Discriminant(NamedTuple):
    model: MarginModel
    class_means: NDArray[np.float64]  # classes x outputs: the scores of the shrunken centroids
    offset_covariance: NDArray[np.float64]  # outputs x outputs, for gene offsets of variance 1


def fit_discriminant(
    operator: MarginOperator,
    genes: GeneEffects,
    effects: NDArray[np.float64],
    residuals: NDArray[np.float64] | None,
) -> Discriminant:
    """Fit one score for each class. All arguments cover only the genes of the rules.

    Without `residuals`, samples x genes, the correlation between genes is ignored.
    """
    variances = genes.residual_std**2 + 1e-6
    offset_variances = 1 + _PROPORTIONAL_FRACTION * (variances / variances.mean() - 1)
    gene_covariance = _LEVEL_SLOPE_VARIANCE * np.outer(genes.levels, genes.levels)
    if residuals is not None:
        factor = _SAMPLE_VARIANCE / (len(residuals) * variances.mean())
        gene_covariance += factor * (residuals.T @ residuals)
    gene_covariance[np.diag_indices_from(gene_covariance)] += offset_variances
    covariance = operator.apply(operator.apply(gene_covariance).T)
    covariance[np.diag_indices_from(covariance)] += _RULE_VARIANCE

    rule_effects = operator.apply(effects).T
    weights = cho_solve(cho_factor(covariance, overwrite_a=True), rule_effects)
    # The scale is arbitrary. This one gives each centroid a mean score of 0.5 for its own class.
    separations = weights * rule_effects
    scale = 1 / max(float(separations.mean()), 1e-12)
    scale = min(scale, MAX_WEIGHT / max(float(np.abs(weights).max()), 1e-12))
    weights *= scale
    intercepts = -weights * (operator.apply(genes.levels[None]).T + rule_effects / 2)
    intercepts -= intercepts.mean(axis=1, keepdims=True)

    rule_count = len(weights)
    class_means = operator.apply(genes.levels + effects) @ weights + intercepts.sum(axis=0)
    gene_weights = operator.apply(np.eye(len(variances))) @ weights / rule_count
    return Discriminant(
        MarginModel.from_coefficients(operator, weights, intercepts),
        class_means / rule_count,
        gene_weights.T @ gene_weights,
    )


def adjust_threshold(
    discriminant: Discriminant, normal_scores: NDArray[np.float64], class_indices: NDArray[np.intp]
) -> Discriminant:
    """Move the threshold between two classes to the best smoothed balanced accuracy in training.

    A mislabelled sample displaces a class mean, but counts here as one error at most. With few
    samples the smoothing is wide, and the threshold stays near the midpoint.
    """
    model = discriminant.model
    scores = model.operator.apply(normal_scores) @ model.weights[:, 1] / len(model.weights)
    class_sizes = np.bincount(class_indices)
    means = np.bincount(class_indices, scores) / class_sizes
    if (separation := means[1] - means[0]) <= 0:
        return discriminant
    positions = (scores - means.mean()) / separation
    bandwidth = _BANDWIDTH_FACTOR * ((1 / class_sizes).sum() / 4) ** (1 / 3)
    signed_weights = (2 * class_indices - 1) / class_sizes[class_indices]
    accuracies = expit((positions - _THRESHOLDS[:, None]) / bandwidth) @ signed_weights
    threshold = _THRESHOLDS[(accuracies - _THRESHOLD_PENALTY * _THRESHOLDS**2).argmax()]
    shift = threshold * separation * np.array([-1, 1])
    return discriminant._replace(
        model=model.rescale(shift, 1), class_means=discriminant.class_means - shift
    )
