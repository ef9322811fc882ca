"""Estimates each gene's level and class effects within cohorts, and shrinks the effects."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from spm.classify._signatures.moments import Moments

# A shrunken effect keeps this fraction of its estimate, so that weak genes can still be ranked.
_MIN_EFFECT_FRACTION = 0.05
_MIN_SIGNAL_FRACTION = 0.1  # likewise for a contrast between classes
# A cohort with this much class information has half the maximum weight in the gene levels.
_HALF_WEIGHT_INFORMATION = 10


class GeneEffects(NamedTuple):
    """A linear model of normal scores: level + class effect + cohort offset + residual."""

    levels: NDArray[np.float64]  # the mean over classes, averaged over cohorts
    effects: NDArray[np.float64]  # classes x genes; each column sums to 0
    residual_std: NDArray[np.float64]
    coefficients: NDArray[np.float64]  # terms x genes; design @ coefficients are the fitted values


class Design:
    """The regressors of some samples: their class memberships, then their cohort indicators."""

    def __init__(self, matrix: NDArray[np.float64], class_count: int) -> None:
        self.matrix = matrix
        self.class_count = class_count
        gram = matrix.T @ matrix
        self._inverse_gram = np.linalg.pinv(gram, rcond=1e-10, hermitian=True)
        self._residual_freedom = max(1, len(matrix) - round(np.trace(self._inverse_gram @ gram)))
        self.memberships = matrix[:, :class_count]
        self.class_sizes = self.memberships.sum(axis=0)

        # A cohort's level is known only as well as its class mix can be subtracted from its mean.
        cohort_classes = np.maximum(gram[class_count:, :class_count], 0)
        cohort_sizes = cohort_classes.sum(axis=1)
        information = cohort_sizes - (cohort_classes**2).sum(axis=1) / np.maximum(cohort_sizes, 1)
        weights = information / (information + _HALF_WEIGHT_INFORMATION) + 1e-9 * cohort_sizes
        self._cohort_weights = weights / weights.sum()

    def take_rows(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> Design:
        return Design(self.matrix[rows], self.class_count)

    def estimate_effects(self, moments: Moments) -> GeneEffects:
        """Fit all genes by least squares."""
        coefficients = self._inverse_gram @ moments.sums
        residual_squares = moments.squares - np.einsum("ij,ij->j", coefficients, moments.sums)
        class_means, cohort_offsets = np.split(coefficients, [self.class_count])
        midpoints = class_means.mean(axis=0)
        return GeneEffects(
            midpoints + self._cohort_weights @ cohort_offsets,
            class_means - midpoints,
            np.sqrt(np.maximum(residual_squares, 0) / self._residual_freedom),
            coefficients,
        )


def compute_moderated_std(residual_std: NDArray[np.float64]) -> NDArray[np.float64]:
    """Add the median, so that a gene with a tiny variance does not appear reliable."""
    return residual_std + np.median(residual_std) + 1e-3


class EffectShrinker:
    """Removes the part of the class effects that sampling noise explains.

    Each effect is soft-thresholded at one standard error, as in nearest shrunken centroids. With
    more than two classes, the contrasts between classes are also shrunk by their signal-to-noise
    ratio over all genes. Ordered classes such as grades thereby come to lie on one line.
    """

    def __init__(self, genes: GeneEffects, class_sizes: NDArray[np.float64]) -> None:
        self._class_fractions = class_sizes / class_sizes.sum()
        self._error_factors = np.sqrt(1 / class_sizes - 1 / class_sizes.sum())[:, None]
        # The largest z statistic that is expected by chance.
        self._universal_threshold = np.sqrt(2 * np.log(genes.effects.size))
        self._contrast_filter = None
        if len(class_sizes) > 2:
            scale = compute_moderated_std(genes.residual_std)
            standardized = genes.effects / scale
            variances, directions = np.linalg.eigh(standardized @ standardized.T)
            noise = ((genes.residual_std / scale) ** 2).sum() * (1 / class_sizes) @ directions**2
            factors = np.maximum(1 - noise / np.maximum(variances, 1e-12), _MIN_SIGNAL_FRACTION)
            factors /= factors.max()
            self._contrast_filter = (directions * factors) @ directions.T

    def shrink(self, genes: GeneEffects) -> NDArray[np.float64]:
        """Return the shrunken effects, classes x genes."""
        deviations, standard_errors = self._compute_deviations(genes)
        magnitudes = np.abs(deviations)
        magnitudes = np.maximum(magnitudes - standard_errors, _MIN_EFFECT_FRACTION * magnitudes)
        effects = np.copysign(magnitudes, deviations)
        effects -= effects.mean(axis=0)
        if self._contrast_filter is None:
            return effects
        # A contrast may rest on a few genes, and be weak overall. Significant genes keep it.
        removed = effects - self._contrast_filter @ effects
        z_statistics = np.abs(removed / standard_errors).max(axis=0)
        return effects - removed * np.minimum(1, self._universal_threshold / (z_statistics + 1e-12))

    def estimate_true_discovery_rates(
        self, genes: GeneEffects, selected: NDArray[np.intp]
    ) -> NDArray[np.float64]:
        """Return 1 - the false discovery rate at each selected gene, in its strongest class.

        If few genes differ between the classes, this removes the others from the signature.
        """
        deviations, standard_errors = self._compute_deviations(genes)
        rates = np.full(len(selected), _MIN_EFFECT_FRACTION)
        for z_statistics in np.abs(deviations / standard_errors):
            gene_count, thresholds = len(z_statistics), z_statistics[selected]
            discovery_counts = gene_count - np.searchsorted(np.sort(z_statistics), thresholds)
            rates = np.maximum(rates, 1 - 2 * ndtr(-thresholds) * gene_count / discovery_counts)
        return rates

    def _compute_deviations(
        self, genes: GeneEffects
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return each class's deviation from the mean of all samples, and its standard error."""
        deviations = genes.effects - self._class_fractions @ genes.effects
        return deviations, self._error_factors * genes.residual_std + 1e-12
