"""What the results of classifiers and of survival models share."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spm._validation.labels import Labels
from spm._validation.messages import format_count
from spm.evaluation._intervals import Interval, Sampling
from spm.evaluation._text import format_p_value

_SIGNIFICANCE_LEVEL = 0.05


class Protocol(NamedTuple):
    """How the predictions of a result were obtained."""

    data: str = "validation"
    label_name: str | None = None
    description: str | None = None  # of the resampling; None for given predictions
    model: str | None = None
    groups: NDArray[np.intp] | None = None  # per sample; None if the samples are independent
    cohorts: Labels | None = None
    leaves_out_cohorts: bool = False
    permutation_scores: NDArray[np.float64] = np.empty(0)
    n_training_samples: int = 0  # among the scored samples


class ValidationResult(ABC):
    """The base of `Evaluation` and `SurvivalEvaluation`."""

    _SCORE_TITLE: ClassVar[str]
    _TABLE_NAMES: ClassVar[tuple[str, ...]]
    _n_dropped: int  # samples without a usable label or outcome

    def __init__(self, ids: list[Any] | None, rounds: list[Any], protocol: Protocol) -> None:
        self.data, self.label_name = protocol.data, protocol.label_name
        self._ids, self._rounds, self._protocol = ids, rounds, protocol
        # These arrays have one entry per prediction.
        self._rows = np.concatenate([round_.rows for round_ in rounds])
        self._round_indices = np.repeat(np.arange(len(rounds)), [len(r.rows) for r in rounds])

    @property
    @abstractmethod
    def _score(self) -> float:
        """The main measure, which the permutation test compares."""

    @property
    @abstractmethod
    def chance_level(self) -> float:
        """The expected score of predictions that are independent of the samples."""

    @property
    @abstractmethod
    def confidence_intervals(self) -> pd.DataFrame:
        """The `estimate` and the 95% bounds `lower` and `upper`; the score is the first row."""

    @abstractmethod
    def _summarize_cohort(self, mask: NDArray[np.bool_]) -> dict[str, Any]:
        """A row of `per_cohort`, for the predictions in `mask`."""

    @property
    def permutation_scores(self) -> NDArray[np.float64]:
        """The score of each label permutation."""
        return self._protocol.permutation_scores

    @property
    def p_value(self) -> float | None:
        """The permutation p-value of the score, or None without `n_permutations`."""
        if not len(scores := self.permutation_scores):
            return None
        # A NaN, or a difference of rounding, counts against significance.
        return float(1 + (~(scores < self._score - 1e-12)).sum()) / (1 + len(scores))

    @property
    def is_above_chance(self) -> bool:
        """Whether the score's interval is above chance, or, with permutations, p is at most 0.05.

        Fewer than 19 permutations cannot give such a p-value, so the interval decides.
        """
        if self.p_value is not None and 1 + len(self.permutation_scores) >= 1 / _SIGNIFICANCE_LEVEL:
            return self.p_value <= _SIGNIFICANCE_LEVEL
        return self._get_score_interval().lower > self.chance_level

    @cached_property
    def per_cohort(self) -> pd.DataFrame | None:
        """A row per cohort, with the score and its `lower` and `upper` bounds; or None."""
        if (cohorts := self._protocol.cohorts) is None:
            return None
        codes = cohorts.codes[self._rows]
        rows = [self._summarize_cohort(codes == code) for code in np.unique(codes)]
        return pd.DataFrame(rows, pd.Index(cohorts.classes[np.unique(codes)], name="cohort"))

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return every table, by name."""
        names = (*self._TABLE_NAMES, "confidence_intervals", "per_cohort")
        return {name: table for name in names if (table := getattr(self, name)) is not None}

    def format_headline(self) -> str:
        """Return the score with its interval, and state if it is not above chance."""
        estimate, lower, upper = self._get_score_interval()
        text = f"{self._SCORE_TITLE} {estimate:.3f} on {self.data} data"
        if len(self._rounds) > 1:
            unit = "held-out cohort" if self._protocol.leaves_out_cohorts else "round"
            text += f", {format_count(len(self._rounds), unit)}"
        text += f" (95% CI {lower:.3f} to {upper:.3f})"
        return "\n".join([text, *self._format_remarks()])

    def _format_remarks(self) -> list[str]:
        remarks = []
        if self.p_value is not None:
            count = format_count(len(self.permutation_scores), "permutation")
            remarks.append(f"Permutation test: {format_p_value(self.p_value)} ({count}).")
        if self.chance_level < 1 and not self.is_above_chance:
            remarks.append(
                f"This is not significantly better than chance ({self.chance_level:.3f})."
            )
        if 0 < self._protocol.n_training_samples < len(self._rows):
            remarks.append(
                f"The model was trained on {self._protocol.n_training_samples:,} of these "
                f"{len(self._rows):,} samples, so the scores are optimistic."
            )
        elif self.data == "unverified":
            remarks.append("It is not known whether the model was trained on these samples.")
        return remarks

    def _get_score_interval(self) -> Interval:
        return Interval(*self.confidence_intervals.to_numpy()[0])

    def _get_sampling(self, mask: NDArray[np.bool_] | slice = slice(None)) -> Sampling:
        """The dependence between the predictions in `mask`."""
        rows, groups = self._rows[mask], self._protocol.groups
        round_indices = self._round_indices[mask] if np.ptp(self._round_indices[mask]) else None
        return Sampling(rows, rows if groups is None else groups[rows], round_indices)

    def _build_summary(self, values: pd.Series, rounds: pd.DataFrame) -> pd.DataFrame:
        summary = pd.DataFrame({"value": values, "sd": rounds.std()}).rename_axis("measure")
        if self.p_value is not None:
            summary.loc["p_value"] = self.p_value, np.nan
        return summary

    def _get_round_index(self) -> pd.Index:
        return pd.RangeIndex(1, len(self._rounds) + 1, name="round")

    def _get_prediction_index(self) -> pd.MultiIndex:
        ids = self._rows
        if self._ids is not None:
            ids = pd.Index(self._ids, tupleize_cols=False)[self._rows]
        return pd.MultiIndex.from_arrays([self._round_indices + 1, ids], names=["round", "sample"])

    def _get_cohort_column(self, rows: NDArray[np.intp]) -> dict[str, NDArray[Any]]:
        cohorts = self._protocol.cohorts
        return {} if cohorts is None else {"cohort": cohorts.classes[cohorts.codes[rows]]}

    def _get_round_columns(self) -> dict[str, Any]:
        """The last columns of `rounds`."""
        columns: dict[str, Any] = {}
        if self._rounds[0].n_train is not None:
            columns["n_train"] = [round_.n_train for round_ in self._rounds]
        columns["n_validation"] = np.bincount(self._round_indices)
        if self._protocol.leaves_out_cohorts:
            columns |= self._get_cohort_column(np.array([r.rows[0] for r in self._rounds]))
        return columns
