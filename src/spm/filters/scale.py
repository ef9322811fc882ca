"""Infers the scale of expression values, and converts them to linear values."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spm._validation.errors import InputError, Parameter
from spm._validation.matrix import Matrix, check_matrix, iterate_row_blocks, to_dense
from spm._validation.parameters import check_choice


class LogScale(NamedTuple):
    """A value is log(linear value + pseudocount) in `base`."""

    base: float
    pseudocount: int


LOG_SCALES = {
    "log2": LogScale(2, 0),
    "ln": LogScale(math.e, 0),
    "log10": LogScale(10, 0),
    "log2p1": LogScale(2, 1),
    "log1p": LogScale(math.e, 1),
    "log10p1": LogScale(10, 1),
    "log2_counts": LogScale(2, 1),
    "ln_counts": LogScale(math.e, 1),
    "log10_counts": LogScale(10, 1),
}
# Each count scale, and the scale that reads the same values without normalizing them.
COUNT_SCALES = {
    "counts": "linear",
    "log2_counts": "log2p1",
    "ln_counts": "log1p",
    "log10_counts": "log10p1",
}
SCALES = ("auto", "linear", "counts", *LOG_SCALES)

MAX_LOG2_VALUE = 30
MIN_LINEAR_MAXIMUM = 100

_MAX_SAFE_LOG2_VALUE = 500  # above this, the square of the linear value overflows
_MAX_INSPECTED_ROWS = 200
_MAX_INSPECTED_COLUMNS = 300
_MAX_INSPECTED_SPARSE_COLUMNS = 5000
_MIN_LIBRARY_GENE_COUNT = 50  # the total of fewer genes does not measure sequencing depth
_MIN_COUNT_MAXIMUM = 5  # lower integers are indicators or categories
_MIN_DEPTH_VARIANCE_RATIO = 3
_MIN_TREND_GENE_COUNT = 30
_LOG_COUNT_SCALES = ("log2_counts", "ln_counts", "log10_counts")
# Counts below this remain recognizable after their logarithms are rounded to three decimals.
_MAX_RECOGNIZABLE_COUNT = 64
_COUNT_TOLERANCE = 0.08
_MIN_PSEUDOCOUNT, _MAX_PSEUDOCOUNT = 0.001, 5
_MIN_DISTINCT_COUNTS = 5
# Fractional counts are recognized by their totals, which requires most of a transcriptome.
_MIN_TRANSCRIPTOME_GENE_COUNT = 1000
_MIN_ZERO_FRACTION = 0.01
_MIN_LOG_DEPTH_SPREAD = 0.15
_MIN_DEPTH_CORRELATION = 0.85
_MAX_SUMMED_ROWS = 50
_NORMALIZED_TOTALS = (1e4, 1e5, 1e6)


def expression_scale(X: Any, *, layer: str | None = None) -> str:
    """The scale that `scale="auto"` infers for `X`. Raises `ValueError` if it is ambiguous.

    The result is the log scale that an AnnData or `.h5ad` file declares; "counts",
    "log2_counts", "ln_counts" or "log10_counts" for read counts whose depth varies between samples;
    "log1p" or "log10p1" if inverting that logarithm gives counts, CPM or TPM; "linear" if the
    maximum is at least 100; or "log2" if it is at most 30 and the values are distributed as log2
    intensities.

    Parameters
    ----------
    X : array, data frame, sparse matrix or AnnData
        Samples x genes.
    layer : str or None
        The layer to read if `X` is an AnnData.
    """
    return resolve_scale(check_matrix(X, layer=layer, accept_sparse=True), "auto")


def resolve_scale(matrix: Matrix, scale: str, *, check_distribution: bool = True) -> str:
    """Validate `scale` against the values, and replace "auto" by the inferred scale."""
    if check_choice("scale", scale, SCALES) in ("linear", "counts"):
        return scale
    maximum = compute_maximum(matrix)
    if scale != "auto":
        if maximum * math.log2(LOG_SCALES[scale].base) > _MAX_SAFE_LOG2_VALUE:
            raise InputError(
                t"{Parameter('scale', scale)} is invalid: X reaches {maximum:g}, which is too high "
                t"for a {scale} value. Use {Parameter('scale', 'linear')}."
            )
        return scale

    if (count_scale := detect_count_scale(matrix)) is not None:
        return count_scale
    values = _sample_values(matrix)
    # pandas keeps attrs through arithmetic, and scanpy keeps uns through scaling to z-scores.
    if matrix.scale in LOG_SCALES and maximum <= MAX_LOG2_VALUE:
        assert matrix.scale is not None
        if not LOG_SCALES[matrix.scale].pseudocount or not (values < 0).any():
            return matrix.scale
    measured_values = values[~np.isnan(values)]
    if maximum >= MIN_LINEAR_MAXIMUM or _are_low_counts(measured_values, matrix.shape[1]):
        return "linear"
    if maximum > MAX_LOG2_VALUE:
        problem = f"its maximum, {maximum:g}, is high for log2 values and low for linear ones"
    elif (log_scale := _detect_log_base(matrix, values)) is not None:
        return log_scale
    elif not check_distribution or not (problem := _describe_log2_mismatch(values, maximum)):
        return "log2"
    raise InputError(
        t"Cannot infer the scale of X: {problem}. Pass {Parameter('scale', 'log2')} or "
        t"{Parameter('scale', 'linear')}, 'counts' for read counts, or 'ln', 'log1p' or 'log10' "
        t"for other logarithms. Z-scores have no fold changes: use the values from before scaling."
    )


def detect_count_scale(matrix: Matrix) -> str | None:
    """Return one of `COUNT_SCALES` if the values are counts of unequal depth, or None."""
    if matrix.shape[1] < _MIN_LIBRARY_GENE_COUNT or matrix.shape[0] < 2:
        return None
    values = _sample_values(matrix)
    measured_values = values[~np.isnan(values)]
    if not measured_values.size:
        return None
    minimum = measured_values.min()
    if _are_counts(measured_values):
        if np.mean(measured_values == 0) > 0.5:  # few of the sampled genes have any reads
            values = _sample_values(matrix, _MAX_INSPECTED_SPARSE_COLUMNS)
        return "counts" if _has_unequal_depths(np.log1p(values)) else None
    if measured_values.max() > MAX_LOG2_VALUE:
        return "counts" if _are_fractional_counts(matrix, values, "counts") else None
    for scale in _LOG_COUNT_SCALES:
        base = LOG_SCALES[scale].base
        if minimum >= 0 and _are_log_counts(measured_values, base, 1):
            return scale if _has_unequal_depths(values) else None
        pseudocount = base**minimum
        if not _MIN_PSEUDOCOUNT <= pseudocount <= _MAX_PSEUDOCOUNT:
            continue
        if _are_log_counts(measured_values, base, pseudocount) and _has_unequal_depths(values):
            raise InputError(
                t"X contains logarithms of read counts plus {pseudocount:.2g}, and the depth "
                t"varies between samples, which would make every gene a marker. Pass the counts, "
                t"or set {Parameter('scale')} to the logarithm's scale to use X unnormalized."
            )
    is_log2 = matrix.scale in (None, "log2p1")
    if is_log2 and _are_fractional_counts(matrix, values, "log2_counts"):
        return "log2_counts"
    return None


def convert_to_linear(values: NDArray[np.float64], scale: str) -> None:
    """Invert the logarithm of a log scale, in place."""
    if scale not in LOG_SCALES:
        return
    base, pseudocount = LOG_SCALES[scale]
    if pseudocount:
        np.expm1(np.multiply(values, math.log(base), out=values), out=values)
    else:
        np.exp2(values if base == 2 else values * math.log2(base), out=values)


def compute_maximum(matrix: Matrix) -> float:
    if matrix.is_sparse:
        return float(np.fmax.reduce(matrix.values.data, initial=0))
    return float(np.fmax.reduce(matrix.values, axis=None, initial=-np.inf))


def _get_row_step(matrix: Matrix) -> int:
    return max(1, matrix.shape[0] // _MAX_INSPECTED_ROWS)


def _sample_values(
    matrix: Matrix, column_count: int = _MAX_INSPECTED_COLUMNS
) -> NDArray[np.float64]:
    """Return evenly spaced rows and columns as a dense array."""
    row_step = _get_row_step(matrix)
    column_step = max(1, matrix.shape[1] // column_count)
    return to_dense(matrix.values[::row_step, ::column_step]).astype(np.float64)


def _are_counts(values: NDArray[np.float64]) -> bool:
    """Estimated counts, as from RSEM, qualify too: at least half of them are integers."""
    if not values.size or values.min() < 0 or values.max() < _MIN_COUNT_MAXIMUM:
        return False
    # Microarray intensities may be integers too, clipped at a detection limit above 1.
    is_clipped = values.min() > 1 and np.mean(values == values.min()) > 0.05
    positive_values = values[values > 0]
    return bool(not is_clipped and np.mean(positive_values == positive_values.round()) >= 0.5)


def _are_low_counts(values: NDArray[np.float64], gene_count: int) -> bool:
    """Whether values that are as low as logarithms are counts, which include zeros."""
    if not _are_counts(values):
        return False
    has_many_integers = gene_count >= _MIN_LIBRARY_GENE_COUNT and not (values % 1).any()
    return bool(np.mean(values == 0) > (_MIN_ZERO_FRACTION if has_many_integers else 0.5))


def _are_log_counts(values: NDArray[np.float64], base: float, pseudocount: float) -> bool:
    """Whether most low `values` are the logarithms of integers plus `pseudocount`."""
    if base ** values.min() > pseudocount + 1.5 and np.mean(values == values.min()) > 0.05:
        return False  # integer intensities, clipped at a detection limit
    bounds = np.log(np.array([1.5, _MAX_RECOGNIZABLE_COUNT]) + pseudocount) / math.log(base)
    low_values = values[(values > bounds[0]) & (values < bounds[1])]
    if len(low_values) < _MIN_LIBRARY_GENE_COUNT or not (low_values % 1).any():
        return False
    counts = base**low_values - pseudocount
    is_integer = np.abs(counts - counts.round()) < _COUNT_TOLERANCE
    # Rounding or a narrow range can concentrate values near one or two integers.
    counts_by_integer = np.bincount(counts[is_integer].round().astype(np.intp), minlength=1)
    if np.count_nonzero(counts_by_integer) < _MIN_DISTINCT_COUNTS:
        return False
    mode_count = counts_by_integer.max()
    return bool(is_integer.sum() - mode_count > 0.5 * (len(counts) - mode_count))


def _are_fractional_counts(matrix: Matrix, values: NDArray[np.float64], scale: str) -> bool:
    """Whether the typical gene follows the sample's total, as for Salmon's estimated counts.

    CPM and TPM have equal totals, and normalization by size factors equalizes the typical gene.
    """
    if matrix.shape[1] < _MIN_TRANSCRIPTOME_GENE_COUNT or np.mean(values == 0) < _MIN_ZERO_FRACTION:
        return False
    expressed_values = values[:, (values > 0).all(axis=0)]
    if expressed_values.shape[1] < _MIN_TREND_GENE_COUNT or (values < 0).any():
        return False
    convert_to_linear(expressed_values, scale)
    log_values = np.log(expressed_values)
    log_depths = np.median(log_values - log_values.mean(axis=0), axis=1)
    if log_depths.std() < _MIN_LOG_DEPTH_SPREAD:
        return False
    log_totals = np.log(_compute_totals(matrix.values[:: _get_row_step(matrix)], scale))
    if log_totals.std() < _MIN_LOG_DEPTH_SPREAD:
        return False
    return bool(np.corrcoef(log_depths, log_totals)[0, 1] > _MIN_DEPTH_CORRELATION)


def _detect_log_base(matrix: Matrix, values: NDArray[np.float64]) -> str | None:
    """Return "log1p" or "log10p1" if its inverse gives counts, or normalized totals."""
    measured_values = values[~np.isnan(values)]
    if not measured_values.size or measured_values.min() != 0:
        return None
    for scale in ("log1p", "log10p1"):
        totals = _compute_totals(matrix.values[:_MAX_SUMMED_ROWS], scale)
        is_normalized = any(np.allclose(totals, total, rtol=0.01) for total in _NORMALIZED_TOTALS)
        if is_normalized or _are_log_counts(measured_values, LOG_SCALES[scale].base, 1):
            return scale
    return None


def _compute_totals(values: Any, scale: str) -> NDArray[np.float64]:
    """Return the sum of each row's linear values."""
    totals = np.empty(values.shape[0])
    for rows, block in iterate_row_blocks(values):
        linear_values = block.astype(np.float64)
        convert_to_linear(linear_values, scale)
        totals[rows] = np.nansum(linear_values, axis=1)
    return totals


def _has_unequal_depths(log_values: NDArray[np.float64]) -> bool:
    """Whether the samples' totals vary more than independent genes would make them."""
    is_measured = ~np.isnan(log_values)
    means = np.nansum(log_values, axis=0) / np.maximum(is_measured.sum(axis=0), 1)
    deviations = np.where(is_measured, log_values - means, 0)
    total_square_sum = np.square(deviations.sum(axis=1)).sum()
    return bool(total_square_sum > _MIN_DEPTH_VARIANCE_RATIO * np.square(deviations).sum())


def _describe_log2_mismatch(values: NDArray[np.float64], maximum: float) -> str:
    """Return why values of at most 30 do not look like log2 intensities, or "" if they do."""
    measured_values = values[~np.isnan(values)]
    if not measured_values.size or np.ptp(measured_values) == 0:
        return ""  # no score depends on the scale
    low, high = np.quantile(measured_values[measured_values != 0], [0.05, 0.95])
    if high < 4:
        return f"95% of its values are at most {high:.3g}, as for ratios, fractions or z-scores"
    if np.mean(measured_values < 0) > 0.4 and np.mean(np.abs(measured_values) < 1) > 0.3:
        return "its values are centred on 0"
    if high > 20 and low < 10:
        return f"its values range from {low:.3g} to {high:.3g}, which is too wide for log2 values"
    if np.mean(measured_values == 0) > 0.5 and maximum < 10:
        return "most of its values are 0 and the others are low, as for single-cell logarithms"
    if _is_spread_proportional_to_mean(values):
        return "the standard deviation of a gene is proportional to its mean, as for linear values"
    return ""


def _is_spread_proportional_to_mean(values: NDArray[np.float64]) -> bool:
    """On a log scale, the spread of well-expressed genes does not increase with their mean."""
    values = values[:, (values > 0).all(axis=0)]
    if values.shape[1] < _MIN_TREND_GENE_COUNT:
        return False
    means, spreads = values.mean(axis=0), values.std(axis=0)
    terciles = np.array_split(means.argsort(), 3)
    tercile_means = np.array([np.median(means[genes]) for genes in terciles])
    tercile_cvs = np.array([np.median(spreads[genes] / means[genes]) for genes in terciles])
    has_wide_range = (tercile_means[1:] > 1.4 * tercile_means[:-1]).all()
    return bool(has_wide_range and tercile_cvs.max() < 1.25 * tercile_cvs.min())
