"""A summary of the training data, against which new samples are read and checked."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from spm._validation.errors import InputError, Parameter
from spm._validation.matrix import to_dense
from spm._validation.messages import format_values
from spm.classify._centring import (
    GeneLevels,
    find_centred_samples,
    learn_centred_level_fraction,
    learn_gene_levels,
    require_centred_cohort,
)
from spm.classify._genes import AlignedInput, select_evenly

PANEL_SIZE = 200

_MAX_SAMPLE_COUNT = 1000
_BLOCK_VALUE_COUNT = 1 << 23
# With fewer genes, equal values can be an ordinary tie, and a sample's spread is imprecise.
_MIN_GENE_COUNT = 10
# Zeros are placeholders if this many, and this fraction, of the always-expressed genes are zero.
_MIN_PLACEHOLDER_COUNT = 2
_MIN_PLACEHOLDER_FRACTION = 0.05
# If no gene has a mean rank below this, half of the training values may have been tied zeros.
_MAX_LOWEST_LEVEL = 0.25
_MIN_COHORT_SIZE = 10
_MIN_FILLED_COLUMN_COUNT = 3  # real count matrices have an occasional gene that no read maps to
_MAX_SCATTERED_FRACTION = 0.2  # for a minimum other than 0, which is usually a detection limit
_MAX_SPREAD_RATIO = 3.0
_MAX_SPREAD_RATIO_OF_FEW_GENES = 20.0
_NEGLIGIBLE_RELATIVE_GAP = 0.002


class CheckedInput(NamedTuple):
    """The values that rules are evaluated on."""

    values: NDArray[Any]  # samples x required genes; NaN where a gene is not measured
    coverage: NDArray[np.float64]  # the fraction of the required genes that is measured
    reasons: dict[int, str]  # by row: why a sample must get no prediction


@dataclass(frozen=True, eq=False)
class TrainingProfile:
    """Gene levels and the scale of values in the training data."""

    levels: GeneLevels
    spread: float | None  # the median within-sample interquartile range of the required genes
    allows_constant_samples: bool  # True if there are few genes, and training had such samples
    centred_level_fraction: float | None  # None unless the training data was centred per gene

    @classmethod
    def learn(
        cls,
        values: Any,
        class_indices: NDArray[np.intp],
        candidate_columns: NDArray[np.intp],
        rule_columns: NDArray[np.intp],
        required_columns: NDArray[np.intp],
    ) -> Self:
        """Summarize `Matrix.values`. Samples with a class index of -1 are ignored."""
        rows = np.flatnonzero(class_indices >= 0)
        rows = select_evenly(rows[class_indices[rows].argsort(kind="stable")], _MAX_SAMPLE_COUNT)
        panel_columns = np.union1d(
            select_evenly(candidate_columns, PANEL_SIZE), select_evenly(rule_columns, PANEL_SIZE)
        )
        panel_values = to_dense(values[:, panel_columns][rows])
        levels = learn_gene_levels(panel_values, panel_columns, class_indices[rows])
        spread = _compute_spread(to_dense(values[:, required_columns][rows]))
        has_few_genes = values.shape[1] < _MIN_GENE_COUNT
        allows_constant_samples = has_few_genes and bool(_is_constant(to_dense(values)).any())
        centred_level_fraction = None
        if not len(levels.columns):
            even_values = to_dense(values[:, _select_even_columns(values.shape[1])][rows])
            centred_level_fraction = learn_centred_level_fraction(even_values, class_indices[rows])
        return cls(levels, spread, allows_constant_samples, centred_level_fraction)

    def check_input(
        self,
        aligned: AlignedInput,
        required_columns: NDArray[np.intp],
        *,
        gap: float,
        min_coverage: float,
        check_centring: bool,
    ) -> CheckedInput:
        """Read the required genes, and find the samples that carry no usable information."""
        gene_count = len(required_columns)
        all_values = aligned.get_values(np.concatenate([required_columns, self.levels.columns]))
        values, panel_values = all_values[:, :gene_count], all_values[:, gene_count:]
        constant_rows = np.empty(0, np.intp)
        if not self.allows_constant_samples:
            constant_rows = _find_constant_samples(aligned, all_values)
        has_placeholders = self._find_placeholder_zeros(panel_values)
        has_placeholders[constant_rows] = False
        all_values[has_placeholders[:, None] & (all_values == 0)] = np.nan

        reasons = {}
        if check_centring:
            if self.centred_level_fraction is not None:
                even_values = aligned.get_values(
                    _select_even_columns(len(aligned.genes.names)),
                    select_evenly(np.arange(len(values)), _MAX_SAMPLE_COUNT),
                )
                require_centred_cohort(self.centred_level_fraction, even_values)
            self._check_no_filled_columns(aligned, np.delete(panel_values, constant_rows, axis=0))
            centred_rows = find_centred_samples(self.levels, panel_values)
            reasons = dict.fromkeys(centred_rows.tolist(), "the values are centred per gene")
            if gap:
                values = self._convert_to_training_scale(values, gap)
        measured_counts = gene_count - np.isnan(values).sum(axis=1)
        coverage = measured_counts / gene_count if gene_count else np.ones(len(values))
        for row in np.flatnonzero(coverage < min_coverage).tolist():
            reasons[row] = (
                f"only {measured_counts[row]} of the model's {gene_count} genes are measured "
                f"(min_coverage is {min_coverage:g})"
            )
            if has_placeholders[row]:
                reasons[row] += "; its zeros are placeholders for absent genes"
        reasons |= dict.fromkeys(constant_rows.tolist(), "all genes have the same value")
        return CheckedInput(values, coverage, reasons)

    def _find_placeholder_zeros(self, panel_values: NDArray[Any]) -> NDArray[np.bool_]:
        """Mark the samples in which absent genes were filled with 0.

        True zeros occur in genes that are low, or that are expressed in only some samples.
        Placeholders also occur in genes that were in the upper half of every training sample.
        """
        levels = self.levels
        if levels.means.min(initial=1) > _MAX_LOWEST_LEVEL:
            return np.zeros(len(panel_values), bool)
        high_values = panel_values[:, levels.means - 2 * np.sqrt(levels.variances) > 0.5]
        min_counts = _MIN_PLACEHOLDER_FRACTION * (~np.isnan(high_values)).sum(axis=1)
        return (high_values == 0).sum(axis=1) >= np.maximum(min_counts, _MIN_PLACEHOLDER_COUNT)

    def _check_no_filled_columns(self, aligned: AlignedInput, panel_values: NDArray[Any]) -> None:
        """Raise for placeholders that do not show in a single sample: a few zeros, or a minimum.

        A detection limit is scattered over many genes; placeholders fill whole columns only.
        """
        levels = self.levels
        if len(panel_values) < _MIN_COHORT_SIZE or levels.means.min(initial=1) > _MAX_LOWEST_LEVEL:
            return
        was_expressed = levels.means - 2 * np.sqrt(levels.variances) > _MAX_LOWEST_LEVEL / 2
        for value in dict.fromkeys([0, np.fmin.reduce(panel_values, axis=None, initial=np.inf)]):
            is_equal = panel_values == value
            is_filled = is_equal.any(axis=0) & (is_equal | np.isnan(panel_values)).all(axis=0)
            max_scattered_count = is_filled.sum() * (_MAX_SCATTERED_FRACTION if value else 1)
            is_scattered = is_equal[:, ~is_filled].any(axis=0).sum() > max_scattered_count
            if (is_filled & was_expressed).sum() >= _MIN_FILLED_COLUMN_COUNT and not is_scattered:
                genes = aligned.genes.names[levels.columns[is_filled & was_expressed]]
                raise InputError(
                    t"Genes {format_values(genes)} were expressed in training and are {value:g} in "
                    t"every sample of X, as if absent genes had been filled with {value:g}. Drop "
                    t"these columns or use NaN, or set {Parameter('check_centring', False)} if the "
                    t"values were measured."
                )

    def _convert_to_training_scale(self, values: NDArray[Any], gap: float) -> NDArray[Any]:
        """`gap` is in the units of the training values, so new values must be in those too."""
        spread = _compute_spread(values)
        if self.spread is None or spread is None or self._has_training_spread(values):
            return values
        if gap < _NEGLIGIBLE_RELATIVE_GAP * min(spread, self.spread):
            return values
        if spread > self.spread and not (values <= 0).any():
            log_values = np.log2(values)
            if self._has_training_spread(log_values):
                message = "X is linear and the training data was not, so log2(X) is used."
                warnings.warn(message, stacklevel=5)
                return log_values
        raise InputError(
            t"X is not on the scale of the training data: the interquartile range within a sample "
            t"is {spread:.3g}, and was {self.spread:.3g}. {Parameter('gap', gap)} is in the units "
            t"of the training data. Transform X to that scale, or train with {Parameter('gap', 0)}."
        )

    def _has_training_spread(self, values: NDArray[Any]) -> bool:
        has_few_genes = values.shape[1] < _MIN_GENE_COUNT
        max_ratio = _MAX_SPREAD_RATIO_OF_FEW_GENES if has_few_genes else _MAX_SPREAD_RATIO
        assert self.spread is not None
        return 1 / max_ratio <= (_compute_spread(values) or 0) / self.spread <= max_ratio


def _select_even_columns(column_count: int) -> NDArray[np.intp]:
    """A panel that does not depend on the rules, whose genes differ in level within a class."""
    return select_evenly(np.arange(column_count), PANEL_SIZE)


def _compute_spread(values: NDArray[Any]) -> float | None:
    """Return the median interquartile range of the samples that are not constant, or None."""
    values = values[select_evenly(np.flatnonzero(~_is_constant(values)), _MAX_SAMPLE_COUNT)]
    if not len(values):
        return None
    sorted_values, rows = np.sort(values, axis=1), np.arange(len(values))  # NaN sorts last
    last_indices = (~np.isnan(values)).sum(axis=1) - 1
    lower_quartiles = sorted_values[rows, last_indices // 4]
    upper_quartiles = sorted_values[rows, last_indices - last_indices // 4]
    with np.errstate(over="ignore"):
        spread = float(np.median(upper_quartiles - lower_quartiles))
    return spread if 0 < spread < np.inf else None


def _is_constant(values: NDArray[Any]) -> NDArray[np.bool_]:
    maxima = np.fmax.reduce(values, axis=1, initial=-np.inf)
    return maxima <= np.fmin.reduce(values, axis=1, initial=np.inf)


def _find_constant_samples(aligned: AlignedInput, values: NDArray[Any]) -> NDArray[np.intp]:
    """Return the rows in which all training genes are equal; `values` has some of those genes."""
    candidate_rows = np.flatnonzero(_is_constant(values) & ~np.isnan(values).all(axis=1))
    all_columns = np.arange(len(aligned.genes.names))
    block_size = max(1, _BLOCK_VALUE_COUNT // len(all_columns))
    constant_rows = [candidate_rows[:0]]
    for start in range(0, len(candidate_rows), block_size):
        rows = candidate_rows[start : start + block_size]
        block = aligned.get_values(all_columns, rows)
        has_several_genes = (~np.isnan(block)).sum(axis=1) > 1
        constant_rows.append(rows[_is_constant(block) & has_several_genes])
    return np.concatenate(constant_rows)
