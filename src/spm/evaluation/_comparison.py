"""Compares the predictions of two models for the same samples."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from spm._validation.labels import align_by_id, join_by_id
from spm._validation.messages import format_values
from spm.evaluation._calls import convert_calls, require_distinct_samples, score_calls
from spm.evaluation._intervals import NORMAL_QUANTILE, compute_auc
from spm.evaluation._result import Evaluation
from spm.evaluation._text import format_interval, format_p_value

_COLUMNS = ["a", "b", "difference", "lower", "upper", "p_value"]
MEASURE_TITLES = {"balanced_accuracy": "Balanced accuracy", "auc": "AUC"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare_predictions`. Print it for a summary.

    Attributes
    ----------
    table : DataFrame
        The rows `balanced_accuracy` and, if both models have scores, `auc`. The columns are `a`,
        `b`, their `difference`, its 95% bounds `lower` and `upper`, and a two-sided `p_value`.
    n_samples : int
        The number of scored samples.
    data : str
        As in `Evaluation`: "validation" only if that holds for both models.
    """

    table: pd.DataFrame
    n_samples: int
    data: str

    @property
    def difference(self) -> float:
        """The balanced accuracy of a minus that of b."""
        return float(self.table["difference"].iloc[0])

    @property
    def lower(self) -> float:
        """The lower 95% bound of `difference`."""
        return float(self.table["lower"].iloc[0])

    @property
    def upper(self) -> float:
        """The upper 95% bound of `difference`."""
        return float(self.table["upper"].iloc[0])

    @property
    def p_value(self) -> float:
        """The two-sided p-value for equal balanced accuracies."""
        return float(self.table["p_value"].iloc[0])

    def __repr__(self) -> str:
        lines = [f"Paired comparison of a and b on {self.n_samples:,} samples ({self.data} data)"]
        for measure, (a, b, difference, lower, upper, p_value) in self.table.iterrows():
            lines.append(
                f"{MEASURE_TITLES[str(measure)]}: {a:.3f} against {b:.3f}, difference "
                f"{format_interval(difference, lower, upper)}, {format_p_value(p_value)}"
            )
        return "\n".join(lines)


def compare_predictions(
    calls_a: Any, calls_b: Any, y: Any, *, label_map: Mapping[Any, Any] | None = None
) -> Comparison:
    """Test whether two models differ in balanced accuracy or AUC on the same samples.

    A sample without a prediction counts as an error. The AUCs are compared on the samples for which
    both models have a score.

    Parameters
    ----------
    calls_a, calls_b : data frame or array-like
        The predictions of each model, as for `score_calls`. pandas objects are joined by sample id.
    y : array-like
        The labels. A pandas Series is joined by sample id.
    label_map : dict, optional
        Translates labels to the models' classes, as in `score_calls`.
    """
    table_a, ids_a = convert_calls(calls_a, "calls_a")
    table_b, ids_b = convert_calls(calls_b, "calls_b")
    if len(table_a) != len(table_b):
        raise ValueError(
            f"calls_a has {len(table_a):,} samples and calls_b has {len(table_b):,}. Pass the "
            "predictions of both models for the same samples."
        )
    require_distinct_samples(ids_a, "calls_a")
    require_distinct_samples(ids_b, "calls_b")
    if ids_a is not None and ids_b is not None:
        table_b = align_by_id(table_b, ids_a, "calls_b")
    labels = join_by_id(y, ids_a or ids_b, len(table_a))
    a, b = (score_calls(table, labels, label_map=label_map) for table in (table_a, table_b))
    if not np.array_equal(a._rows, b._rows):
        raise ValueError(
            f"calls_a has the classes {format_values(a.classes)}, and calls_b has "
            f"{format_values(b.classes)}. Pass only the samples of the classes that both have."
        )
    rows = {"balanced_accuracy": _compare_balanced_accuracies(a, b)}
    if a.has_scores and b.has_scores and (row := _compare_aucs(a, b)):
        rows["auc"] = row
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="measure"), _COLUMNS)
    data = min(a.data, b.data, key=["training", "unverified", "validation"].index)
    return Comparison(table, len(a._rows), data)


def _compare_balanced_accuracies(a: Evaluation, b: Evaluation) -> list[float]:
    """Bonett and Price's adjusted Wald interval for paired proportions, averaged over classes."""
    differences = (a._labels == a._calls).astype(int) - (b._labels == b._calls)
    _, codes, counts = np.unique(a._labels, return_inverse=True, return_counts=True)
    # One pseudo-observation in each direction is divided among the classes.
    pseudo_count = 1 / len(counts)
    sizes = counts + 2 * pseudo_count
    only_a = (np.bincount(codes, differences > 0) + pseudo_count) / sizes
    only_b = (np.bincount(codes, differences < 0) + pseudo_count) / sizes
    variance = ((only_a + only_b - (only_a - only_b) ** 2) / sizes).sum() / len(sizes) ** 2
    center = (only_a - only_b).mean()
    return _test_difference(a.balanced_accuracy, b.balanced_accuracy, center, variance)


def _compare_aucs(a: Evaluation, b: Evaluation) -> list[float] | None:
    """DeLong's test for the mean one-against-rest AUC."""
    scores_a, scores_b = (result._concatenate_rounds("ranking_scores") for result in (a, b))
    sampling = a._get_sampling()
    pairs = []
    for row in np.unique(a._labels, return_index=True)[1]:
        columns = np.array([scores_a[:, a._labels[row]], scores_b[:, b._labels[row]]])
        columns[:, ~np.isfinite(columns).all(axis=0)] = np.nan
        first, second = (compute_auc(a._labels == a._labels[row], x, sampling) for x in columns)
        if first is not None and second is not None:
            pairs.append((first, second))
    if not pairs:
        return None
    auc_a, auc_b = np.mean([[first.estimate, second.estimate] for first, second in pairs], axis=0)
    influences = np.mean([first.influences - second.influences for first, second in pairs], axis=0)
    sizes = pairs[0][0].sizes
    min_size = max(2, min(min(first.sizes) for first, _ in pairs))
    # The variance is corrected for its bias and noise, and is at least that of one discordant pair.
    variance = sampling.compute_variance(influences) * (min_size + 1) / (min_size - 1)
    return _test_difference(auc_a, auc_b, auc_a - auc_b, variance + 1 / np.prod(sizes) ** 2)


def _test_difference(a: float, b: float, center: float, variance: float) -> list[float]:
    standard_error = np.sqrt(variance)
    margin = NORMAL_QUANTILE * standard_error
    p_value = 2 * special.ndtr(-abs(center) / standard_error)
    return [a, b, a - b, max(center - margin, -1), min(center + margin, 1), p_value]
