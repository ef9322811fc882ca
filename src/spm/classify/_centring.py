"""Detects data that was centred or scaled per gene, which destroys the order of genes."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spm._validation.errors import InputError, Parameter
from spm.classify._genes import select_evenly
from spm.classify._ranks import compute_sample_ranks

_MAX_SAMPLE_COUNT = 1000
_MIN_CLASS_SIZE = 5

# The level fraction is the fraction of the variance of ranks that lies between genes. It is 0.5 to
# 0.9 in measured cohorts, and about 0 in centred ones.
_MIN_LEVEL_FRACTION = 0.1
_MIN_EVIDENCE = 2.0  # genes x level fraction, below which a small cohort can be flat by chance
_MIN_COHORT_SIZE = 10  # enough to measure a level fraction of 0 with few genes
_MIN_UNSIGNED_COHORT_SIZE = 5
# Similar samples from a centred cohort, such as one class, share gene levels of their own.
_MAX_RELATIVE_LEVEL_FRACTION = 0.8
_MAX_UNSIGNED_LEVEL_FRACTION = 0.25
# The slope of new gene levels on the training levels is 0.44 to 1 between platforms.
_MAX_SLOPE = 0.25
_MAX_FLAT_SIGNED_SLOPE = 0.4
_MIN_NEGATIVE_FRACTION = 0.25
_MIN_FLOOR_FRACTION = 0.1
# Min-max scaling gives every gene that is not constant the same maximum.
_MIN_SHARED_MAXIMUM_FRACTION = 0.8
_MIN_SCALED_GENE_COUNT = 10
_MIN_REPRODUCED_CORRELATION = 0.9
# In a subset of such a cohort only some genes reach 1. Unlike after scaling each sample to a
# maximum of 1, they include genes that had a low mean rank in training.
_MAX_LOW_LEVEL = 0.3
_MIN_LOW_GENE_COUNT = 3
_MIN_LOW_GENE_FRACTION = 0.15
# For a model of centred data: the excess level fraction of a cohort that is not centred.
_MIN_LEVEL_FRACTION_EXCESS = 0.3
_MIN_COMPARISON_COUNT = 400  # genes x sample pairs, for a standard error of 0.05
_MIN_UNCENTRED_GENE_COUNT = 20


class CentredCohortError(InputError):
    """Either a cohort or the training data was centred per gene, and the other was not."""


class GeneLevels(NamedTuple):
    """The training mean and variance of each gene's rank within a panel of genes."""

    columns: NDArray[np.intp]
    means: NDArray[np.float64]
    variances: NDArray[np.float64]


def learn_gene_levels(
    panel_values: NDArray[Any], columns: NDArray[np.intp], class_indices: NDArray[np.intp]
) -> GeneLevels:
    """The result is empty, which disables the check, if some class is already centred."""
    is_measured = _is_mostly_measured(panel_values)
    ranks = compute_sample_ranks(panel_values[:, is_measured])
    if min(_compute_class_level_fractions(ranks, class_indices)) < _MIN_LEVEL_FRACTION:
        return GeneLevels(columns[:0], np.empty(0), np.empty(0))
    return GeneLevels(columns[is_measured], *_compute_moments(ranks)[:2])


def learn_centred_level_fraction(
    panel_values: NDArray[Any], class_indices: NDArray[np.intp]
) -> float | None:
    """Return the highest level fraction of any class if the cohort is centred, and else None."""
    if not _has_centred_range(panel_values):  # floored and single-cell values lack levels too
        return None
    fractions = _compute_class_level_fractions(compute_sample_ranks(panel_values), class_indices)
    return max(fractions) if fractions[0] < _MIN_LEVEL_FRACTION else None


def require_centred_cohort(training_level_fraction: float, panel_values: NDArray[Any]) -> None:
    """Raise if the genes differ in level, which they did not in the training data."""
    if _has_centred_range(panel_values):
        return
    values = panel_values[:, _is_mostly_measured(panel_values)]
    sample_count, gene_count = values.shape
    comparison_count = gene_count * math.comb(sample_count, 2)
    if gene_count < _MIN_UNCENTRED_GENE_COUNT or comparison_count < _MIN_COMPARISON_COUNT:
        return
    level_fraction = _compute_level_fraction(compute_sample_ranks(values))
    if level_fraction > training_level_fraction + _MIN_LEVEL_FRACTION_EXCESS:
        raise CentredCohortError(
            t"The model was trained on values that were centred per gene, such as z-scores or log "
            t"ratios, and in X the genes differ in level. Those levels would decide every "
            t"prediction. Train on the values from before centring, or centre X in the same way. "
            t"{Parameter('check_centring', False)} disables this check."
        )


def find_centred_samples(levels: GeneLevels, panel_values: NDArray[Any]) -> NDArray[np.intp]:
    """Raise if the cohort is centred. Return the rows of a centred part of a merged cohort."""
    maxima = np.fmax.reduce(panel_values, axis=1, initial=-np.inf)
    rows = np.flatnonzero(maxima > _get_minima(panel_values))
    if _is_centred(levels, panel_values, rows):
        raise CentredCohortError(
            t"The samples appear to be centred or scaled per gene, as z-scores are: the "
            t"differences in level between genes in the training data are absent. Gene order does "
            t"not survive per-gene scaling, so predictions would be meaningless. Use the values "
            t"from before that step (intensities, TPM or their logs), or set "
            t"{Parameter('check_centring', False)} if the samples were not centred."
        )
    negative_counts = (panel_values < 0).sum(axis=1)
    is_signed = negative_counts >= _MIN_NEGATIVE_FRACTION * (~np.isnan(panel_values)).sum(axis=1)
    signed_rows = rows[is_signed[rows]]
    if len(signed_rows) < len(rows) and _is_centred(levels, panel_values, signed_rows):
        return signed_rows
    return rows[:0]


def _is_centred(levels: GeneLevels, panel_values: NDArray[Any], rows: NDArray[np.intp]) -> bool:
    """Whether the training levels are absent in `rows`, and the values or ranks show why.

    Absent levels alone are not enough, because unrelated platforms can disagree on them too.
    """
    values = panel_values[select_evenly(rows, _MAX_SAMPLE_COUNT)]
    if not len(values) or not (is_measured := _is_mostly_measured(values)).any():
        return False
    values, training_levels = values[:, is_measured], levels.means[is_measured]
    level_variance = training_levels.var()
    residual_variance = levels.variances[is_measured].mean()
    expected_fraction = float(level_variance / (level_variance + residual_variance + 1e-12))
    if expected_fraction < _MIN_LEVEL_FRACTION:
        return False

    ranks = compute_sample_ranks(values)
    deviations = training_levels - training_levels.mean()
    new_levels = _compute_moments(ranks)[0]
    slope = np.mean(deviations * new_levels) / level_variance
    if _has_shared_maximum(panel_values[rows][:, is_measured], training_levels):
        # The training data may have been scaled in the same way; then its levels are reproduced.
        min_slope = _MIN_REPRODUCED_CORRELATION * np.sqrt(new_levels.var() / level_variance)
        if slope <= min_slope:
            return True
    # Centring on medians levels the ranks; centring skewed values on means levels only the values.
    level_fraction = 0.0
    if len(values) > 1:
        level_fraction = min(_compute_level_fraction(ranks), _compute_level_fraction(values))
    measured_values = values[~np.isnan(values)]
    is_signed = _is_signed(values)
    is_unit_range = measured_values.min() >= 0 and measured_values.max() <= 1
    if is_unit_range and (_get_minima(values.T) == 0).all() and (values == 1).any(axis=0).all():
        return bool(level_fraction < _MAX_RELATIVE_LEVEL_FRACTION * expected_fraction)  # min-max
    # A detection limit that many genes share survives no per-gene scaling but min-max.
    floor_counts = (values == _get_minima(values)[:, None]).sum(axis=1) - 1
    may_be_min_max = is_unit_range and measured_values.min() == 0
    if floor_counts.sum() >= _MIN_FLOOR_FRACTION * len(measured_values) and not may_be_min_max:
        return False

    max_level_fraction = _MAX_RELATIVE_LEVEL_FRACTION * expected_fraction
    if len(training_levels) * expected_fraction < _MIN_EVIDENCE:
        is_flat = len(values) >= _MIN_COHORT_SIZE and level_fraction < _MIN_LEVEL_FRACTION / 2
        return bool(is_signed and is_flat and slope < _MAX_FLAT_SIGNED_SLOPE)
    if is_signed:
        is_flat = level_fraction < max_level_fraction
        return bool(slope < (_MAX_FLAT_SIGNED_SLOPE if is_flat else _MAX_SLOPE))
    if len(values) < _MIN_UNSIGNED_COHORT_SIZE:
        return False
    if not is_unit_range:
        max_level_fraction = min(max_level_fraction, _MAX_UNSIGNED_LEVEL_FRACTION)
    return bool(slope < _MAX_SLOPE and level_fraction < max_level_fraction)


def _has_shared_maximum(values: NDArray[Any], training_levels: NDArray[np.float64]) -> bool:
    """Whether unrelated genes reach one maximum, in one sample each rather than by saturation."""
    if values.shape[1] < _MIN_SCALED_GENE_COUNT:
        return False
    maximum = np.nanmax(values)
    match_counts = np.isclose(values, maximum, rtol=1e-6, atol=0).sum(axis=0)
    is_reached = match_counts > 0
    if np.median(match_counts[is_reached]) > 1:
        return False
    if is_reached.mean() >= _MIN_SHARED_MAXIMUM_FRACTION:
        return True
    is_low = training_levels[is_reached] < _MAX_LOW_LEVEL
    has_low_genes = is_low.sum() >= max(_MIN_LOW_GENE_COUNT, _MIN_LOW_GENE_FRACTION * len(is_low))
    return bool(has_low_genes and np.isclose(maximum, 1, rtol=1e-6))


def _is_signed(values: NDArray[Any]) -> bool:
    return bool((values < 0).sum() >= _MIN_NEGATIVE_FRACTION * (~np.isnan(values)).sum())


def _has_centred_range(values: NDArray[Any]) -> bool:
    """Whether the values lie on both sides of 0, or are at most 1, as after min-max scaling."""
    return _is_signed(values) or not (values > 1).any()


def _get_minima(values: NDArray[Any]) -> NDArray[Any]:
    return np.fmin.reduce(values, axis=1, initial=np.inf)


def _is_mostly_measured(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.isnan(values).mean(axis=0) <= 0.5


def _compute_moments(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return each column's mean, variance and number of values, ignoring NaN."""
    is_measured = ~np.isnan(values)
    counts = is_measured.sum(axis=0)
    means = np.where(is_measured, values, 0).sum(axis=0, dtype=np.float64) / np.maximum(counts, 1)
    squares = (np.where(is_measured, values - means, 0) ** 2).sum(axis=0)
    return means, squares / np.maximum(counts - 1, 1), counts


def _compute_class_level_fractions(
    ranks: NDArray[Any], class_indices: NDArray[np.intp]
) -> list[float]:
    """Return the level fraction of all samples, and then that of each class that is not tiny."""
    large_classes = np.flatnonzero(np.bincount(class_indices) >= _MIN_CLASS_SIZE)
    subsets = [ranks, *(ranks[class_indices == index] for index in large_classes)]
    return [_compute_level_fraction(subset) for subset in subsets]


def _compute_level_fraction(values: NDArray[Any]) -> float:
    """Return the fraction of variance between columns, corrected for sampling error."""
    with np.errstate(over="ignore", invalid="ignore"):
        means, variances, counts = _compute_moments(values)
        means, variances, counts = means[counts > 0], variances[counts > 0], counts[counts > 0]
        if not len(counts):
            return 0.0
        between_variance = max(means.var() - np.mean(variances / counts), 0.0)
        if not between_variance:
            return 0.0
        return float(between_variance / (between_variance + variances.mean()))
