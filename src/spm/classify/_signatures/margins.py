"""Rule margins, and the linear function that turns them into scores.

The margin of `(A)(B)` in a sample is the normal score of B minus that of A, with ranks taken among
the model's measured genes. For a longer rule it is the mean margin of all its gene pairs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import ndtri

from spm.classify._document import require
from spm.classify._ranks import compute_sample_ranks
from spm.classify._rules import Ordering

# Margins and weights are multiples of these units. Their products and sums are then exact in
# float64, so a sample's score does not depend on the batch or on the order of summation.
MARGIN_UNIT = 2.0**-12
WEIGHT_UNIT = 2.0**-18
SCORE_UNIT = MARGIN_UNIT * WEIGHT_UNIT
MAX_WEIGHT = 128.0

Coefficient = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]  # in a model file


def round_to_unit(values: NDArray[Any], unit: float) -> NDArray[np.float64]:
    return np.rint(values / unit) * unit


def compute_normal_scores(values: NDArray[Any]) -> NDArray[np.float64]:
    """Return the normal quantile of each value's rank within its row. NaN stays NaN."""
    return round_to_unit(ndtri(compute_sample_ranks(values), dtype=np.float64), MARGIN_UNIT)


class MarginOperator:
    """The linear map from the normal scores of the sorted `columns` to the rules' margins."""

    def __init__(self, orderings: Sequence[Ordering], columns: NDArray[np.intp]) -> None:
        require(
            all(
                len(itemset) == 1 < len(ordering) for ordering in orderings for itemset in ordering
            ),
            '"itemsets" of a signature must be two or more single genes',
        )
        entries = [
            (rule_index, column, 2 * position + 1 - len(ordering))
            for rule_index, ordering in enumerate(orderings)
            for position, (column,) in enumerate(ordering)
        ]
        rule_indices, rule_columns, coefficients = np.array(entries, np.intp).reshape(-1, 3).T
        # Stored zeros, the middle genes of odd rules, propagate NaN like the other genes.
        self._coefficients = csr_array(
            (coefficients.astype(float), (rule_indices, np.searchsorted(columns, rule_columns))),
            shape=(len(orderings), len(columns)),
        )
        lengths = np.array([len(ordering) for ordering in orderings], np.intp)
        self._pair_counts = lengths * (lengths - 1) // 2

    def apply(self, scores: NDArray[Any]) -> NDArray[np.float64]:
        """Map rows x genes to rows x rules."""
        return (self._coefficients @ scores.T).T / self._pair_counts

    def compute_margins(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Return samples x rules from expression values; NaN where a rule lacks a gene."""
        return round_to_unit(self.apply(compute_normal_scores(values)), MARGIN_UNIT)


@dataclass(frozen=True, eq=False)
class MarginModel:
    """A score is the mean of intercept + weight * margin over the rules that lack no gene."""

    operator: MarginOperator
    weights: NDArray[np.float64]  # rules x outputs
    intercepts: NDArray[np.float64]  # rules x outputs

    @classmethod
    def from_coefficients(
        cls, operator: MarginOperator, weights: NDArray[Any], intercepts: NDArray[Any]
    ) -> Self:
        return cls(
            operator, round_to_unit(weights, WEIGHT_UNIT), round_to_unit(intercepts, SCORE_UNIT)
        )

    def rescale(self, shift: NDArray[np.float64] | float, scale: float) -> Self:
        """Return the model whose scores are `(scores - shift) / scale`."""
        return self.from_coefficients(
            self.operator, self.weights / scale, (self.intercepts - shift) / scale
        )

    def compute_scores(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Return samples x outputs; 0 for a sample in which every rule lacks a gene."""
        scores = np.empty((len(values), self.weights.shape[1]))
        block_size = max(1, (1 << 20) // max(1, len(self.weights)))
        for start in range(0, len(values), block_size):
            rows = slice(start, start + block_size)
            margins = self.operator.compute_margins(values[rows])
            is_measured = ~np.isnan(margins)
            totals = np.where(is_measured, margins, 0) @ self.weights
            totals += is_measured @ self.intercepts
            scores[rows] = totals / np.maximum(is_measured.sum(axis=1, keepdims=True), 1)
        return scores

    def compute_contributions(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Return outputs x samples x rules, whose sum over the rules is the score."""
        margins = np.ascontiguousarray(self.operator.compute_margins(values))
        is_measured = ~np.isnan(margins)
        margins[~is_measured] = 0
        factors = is_measured / np.maximum(is_measured.sum(axis=1, keepdims=True), 1)
        contributions = np.empty((self.weights.shape[1], *margins.shape))
        for output, table in enumerate(contributions):
            np.multiply(margins, self.weights[:, output].copy(), out=table)
            table += self.intercepts[:, output].copy()
            table *= factors
        return contributions
