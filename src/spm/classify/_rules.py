"""A model's rules, as orderings of training columns, and their evaluation in samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spm._validation.matrix import iterate_row_blocks
from spm.mining.containment import contains
from spm.mining.database import SequenceDatabase
from spm.mining.patterns import PatternSet

type Ordering = tuple[tuple[int, ...], ...]  # itemsets of column indices, lowest values first

# The state of a rule in a sample. The codes index `STATES`.
HOLDS, FAILS, REVERSED, TIED, MISSING = range(5)
STATES = ("holds", "fails", "reversed", "tied", "missing")

_NORMAL_QUANTILE_975 = 1.96
_BLOCK_VALUE_COUNT = 1 << 20


def get_rule_columns(orderings: Sequence[Ordering]) -> NDArray[np.intp]:
    """Return the sorted distinct columns of `orderings`."""
    columns = {column for ordering in orderings for itemset in ordering for column in itemset}
    return np.array(sorted(columns), np.intp)


def compute_drift(
    states: NDArray[np.int8], training_rates: NDArray[np.float64], group_rates: NDArray[np.float64]
) -> dict[str, NDArray[Any]]:
    """Return the columns of `drift`. `group_rates` is training classes or risk groups x rules."""
    measured_counts = (states != MISSING).sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        rates = (states == HOLDS).sum(axis=0) / measured_counts
        nearest_rates = np.clip(rates, np.fmin.reduce(group_rates), np.fmax.reduce(group_rates))
        # The score test, whose acceptance region is Wilson's interval.
        standard_errors = np.sqrt(nearest_rates * (1 - nearest_rates) / measured_counts)
    return {
        "training_rate": training_rates,
        "cohort_rate": rates,
        "change": rates - training_rates,
        "n_measured": measured_counts,
        "outside": np.abs(rates - nearest_rates) > _NORMAL_QUANTILE_975 * standard_errors,
    }


def sum_rule_weights(states: NDArray[np.int8], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return samples x classes: the sum over rules of `weights[state, rule, class]`."""
    totals = np.zeros((len(states), weights.shape[2]))
    block_size = max(1, (1 << 22) // max(1, states.shape[1]))
    for state in np.flatnonzero(weights.any(axis=(1, 2))).tolist():
        for start in range(0, len(states), block_size):
            rows = slice(start, start + block_size)
            totals[rows] += (states[rows] == state) @ weights[state]
    return totals


class RuleMatcher:
    """Evaluates `orderings` in a matrix that contains only the training `columns`.

    `columns` defaults to those of the orderings. With `detect_reversals`, a rule that does not
    hold is REVERSED if the opposite order holds, and a pair with neither order is TIED.
    """

    def __init__(
        self,
        orderings: Sequence[Ordering],
        columns: NDArray[np.intp] | None = None,
        *,
        gap: float = 0.0,
        group_size: int | None = None,
        detect_reversals: bool = False,
    ) -> None:
        self.orderings = list(orderings)
        self.columns = get_rule_columns(orderings) if columns is None else columns
        self.gap = gap
        self.group_size = group_size
        self._detect_reversals = detect_reversals
        local_index = {column: index for index, column in enumerate(self.columns.tolist())}
        local_orderings = [
            [tuple(local_index[column] for column in itemset) for itemset in ordering]
            for ordering in orderings
        ]
        self._lengths = np.array([sum(map(len, ordering)) for ordering in orderings], np.intp)
        self._flat_columns = [
            column for ordering in local_orderings for itemset in ordering for column in itemset
        ]
        if detect_reversals:
            local_orderings += [ordering[::-1] for ordering in local_orderings]
        self._patterns = PatternSet.from_itemsets(
            local_orderings, np.zeros(len(local_orderings)), 1
        )

    def compute_states(self, values: NDArray[Any], n_jobs: int | None = None) -> NDArray[np.int8]:
        """Return samples x rules, as indices into `STATES`."""
        rule_count = len(self.orderings)
        states = np.full((len(values), rule_count), FAILS, np.int8)
        if not states.size:
            return states
        database = SequenceDatabase.from_expression(
            values, self.gap, self.group_size if self.gap else None
        )
        is_supported = contains(database, self._patterns, n_jobs=n_jobs)
        if self._detect_reversals:
            states[:, self._lengths == 2] = TIED
            states[is_supported[:, rule_count:]] = REVERSED
        states[is_supported[:, :rule_count]] = HOLDS
        is_missing = np.isnan(values)
        if is_missing.any():
            starts = np.cumsum(self._lengths) - self._lengths
            lacks_gene = np.logical_or.reduceat(is_missing[:, self._flat_columns], starts, axis=1)
            states[lacks_gene] = MISSING
        return states

    def count_states(
        self, values: Any, class_indices: NDArray[np.intp], n_jobs: int | None
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return classes x rules: the samples in which each rule holds, and is measured.

        `values` is dense or sparse, and has all training columns.
        """
        indicators = np.eye(class_indices.max() + 1, dtype=np.float32)
        counts = np.zeros((2, len(indicators), len(self.orderings)))
        for rows, block in iterate_row_blocks(values[:, self.columns], _BLOCK_VALUE_COUNT):
            states = self.compute_states(block, n_jobs)
            masks = np.array([states == HOLDS, states != MISSING])
            counts += indicators[class_indices[rows]].T @ masks
        holding_counts, measured_counts = counts.astype(np.intp)
        return holding_counts, measured_counts
