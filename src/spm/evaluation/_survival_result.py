"""The tables that summarize the cross-validated risk scores of a survival model."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spm._validation.survival import SurvivalOutcome
from spm.classify._concordance import count_concordant_pairs
from spm.evaluation._intervals import (
    INTERVAL_COLUMNS,
    Concordance,
    Interval,
    Sampling,
    estimate_concordance,
)
from spm.evaluation._result_base import Protocol, ValidationResult
from spm.evaluation._text import format_table


class SurvivalRound(NamedTuple):
    """The risk scores of one round's validation rows; NaN is no prediction."""

    rows: NDArray[np.intp]
    risks: NDArray[np.float64]
    n_train: int


def estimate_c_index(
    concordant_counts: NDArray[np.float64],
    pair_counts: NDArray[np.float64],
    events: NDArray[np.bool_],
    sampling: Sampling,
) -> Interval:
    """Estimate the C-index from the per-sample counts of `count_concordant_pairs`."""
    if not pair_counts.any():
        return Interval()
    estimate = float(concordant_counts.sum() / pair_counts.sum())
    # Each pair is counted for both of its samples.
    influences = 2 * (concordant_counts - estimate * pair_counts) / pair_counts.sum()
    is_compared = pair_counts > 0
    n_events = sampling.compute_effective_size(events & is_compared)
    sizes = n_events, sampling.compute_effective_size(is_compared)
    return estimate_concordance([Concordance(estimate, influences, sizes)], sampling)


class SurvivalEvaluation(ValidationResult):
    """The result of `evaluate` for a survival model. Print it for a summary.

    Risk scores are compared only within a round, and within a cohort, because the scores of
    different models or platforms have different scales.

    Attributes
    ----------
    data : str
        Always "validation".
    label_name : str
        The name of the event column.
    """

    _SCORE_TITLE = "C-index"
    _TABLE_NAMES = ("summary", "rounds", "predictions")

    def __init__(
        self,
        outcome: SurvivalOutcome,
        ids: list[Any] | None,
        rounds: list[SurvivalRound],
        protocol: Protocol,
    ) -> None:
        super().__init__(ids, rounds, protocol)
        self._times, self._events = outcome.times[self._rows], outcome.events[self._rows]
        self._n_dropped = int((~outcome.is_known).sum())
        self._risks = np.concatenate([round_.risks for round_ in rounds])
        strata = pd.DataFrame({"round": self._round_indices} | self._get_cohort_column(self._rows))
        self._concordant_counts, self._pair_counts = np.zeros((2, len(self._rows)))
        for rows in strata.groupby(list(strata)).indices.values():
            self._concordant_counts[rows], self._pair_counts[rows] = count_concordant_pairs(
                self._times[rows], self._events[rows], self._risks[rows]
            )

    @property
    def c_index(self) -> float:
        """Harrell's C-index over the comparable pairs of all rounds; NaN if there are none."""
        n_pairs = self._pair_counts.sum()
        return float(self._concordant_counts.sum() / n_pairs) if n_pairs else np.nan

    @property
    def _score(self) -> float:
        return self.c_index

    @property
    def chance_level(self) -> float:
        """The C-index of random risk scores, 0.5."""
        return 0.5

    @cached_property
    def confidence_intervals(self) -> pd.DataFrame:
        """The `estimate` and the 95% bounds `lower` and `upper` of `c_index`."""
        index = pd.Index(["c_index"], name="measure")
        return pd.DataFrame([self._estimate_c_index(slice(None))], index, INTERVAL_COLUMNS)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The `value` of `c_index` and its `sd` between rounds, and any permutation `p_value`."""
        return self._build_summary(pd.Series({"c_index": self.c_index}), self.rounds[["c_index"]])

    @cached_property
    def rounds(self) -> pd.DataFrame:
        """A row per round: `c_index`, and the numbers of events and samples."""
        concordant_counts, pair_counts, event_counts = (
            pd.Series(np.bincount(self._round_indices, values), self._get_round_index())
            for values in (self._concordant_counts, self._pair_counts, self._events)
        )
        columns = {"c_index": concordant_counts / pair_counts, "n_events": event_counts.astype(int)}
        return pd.DataFrame(columns | self._get_round_columns())

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row per round and validation sample: `time`, `event` and `risk_score`."""
        columns = {"time": self._times, "event": self._events, "risk_score": self._risks}
        cohorts = self._get_cohort_column(self._rows)
        return pd.DataFrame(columns | cohorts, self._get_prediction_index())

    def __repr__(self) -> str:
        counts = self._count_samples(slice(None))
        text = f"{self.format_headline()}\n{counts['n_samples']:,} samples, "
        text += f"{counts['n_events']:,} events."
        return text if self.per_cohort is None else f"{text}\n\n{format_table(self.per_cohort)}"

    def _format_remarks(self) -> list[str]:
        remarks = super()._format_remarks()
        if n_missing := np.isnan(self._risks).sum():
            remarks.append(
                f"No risk score in {n_missing:,} of {len(self._risks):,} cases; these are left out."
            )
        if not self._pair_counts.any():
            remarks.append("No round has a comparable pair of samples. Use fewer folds.")
        return remarks

    def _estimate_c_index(self, mask: NDArray[np.bool_] | slice) -> Interval:
        counts = self._concordant_counts[mask], self._pair_counts[mask]
        return estimate_c_index(*counts, self._events[mask], self._get_sampling(mask))

    def _count_samples(self, mask: NDArray[np.bool_] | slice) -> dict[str, int]:
        rows = self._rows[mask]
        return {
            "n_events": len(np.unique(rows[self._events[mask]])),
            "n_samples": len(np.unique(rows)),
        }

    def _summarize_cohort(self, mask: NDArray[np.bool_]) -> dict[str, Any]:
        estimate, lower, upper = self._estimate_c_index(mask)
        return {"c_index": estimate, "lower": lower, "upper": upper} | self._count_samples(mask)
