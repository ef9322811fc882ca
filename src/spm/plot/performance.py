"""Figures of a classifier's accuracy, discrimination and calibration."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy.special import betaincinv

from spm import Evaluation
from spm._validation.errors import InputError, Parameter
from spm._validation.parameters import check_integer
from spm.evaluation._text import get_confusion_counts
from spm.plot._canvas import (
    add_legend,
    escape_text,
    format_data_kind,
    get_color,
    get_or_create_axes,
    get_tick_rotation,
    measure_text_width,
)

_MIN_SAMPLES_PER_BIN = 15
_MAX_CURVES_WITH_INTERVALS = 4


def confusion_matrix(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Draw the predictions for each true class, as fractions of that class.

    Cells also give counts, unless samples were predicted in several rounds. Samples without a
    prediction have a column of their own.

    Parameters
    ----------
    evaluation : Evaluation
        The result of `spm.evaluate` or `spm.score_calls`.
    ax : Axes, optional
        The axes to draw on. By default a new figure is sized to fit.
    """
    _check_evaluation(evaluation)
    table = get_confusion_counts(evaluation)
    counts = table.to_numpy()
    class_sizes = evaluation.per_class["n_samples"].to_numpy()
    has_repeats = counts.sum() > class_sizes.sum()
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    row_count, column_count = counts.shape
    name_width = measure_text_width(map(str, table.columns), 10)
    grid_width = max(3.4, 0.6 * column_count)
    is_crowded = name_width + 0.1 > grid_width / column_count
    height = 1.2 + max(3.2, 0.5 * row_count) + 0.6 * name_width * is_crowded
    ax = get_or_create_axes(ax, (grid_width + name_width + 1.6, height))
    ax.pcolormesh(fractions, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=1.5)
    for (row, column), fraction in np.ndenumerate(fractions):
        count = counts[row, column]
        text = f"{fraction:.0%}" if has_repeats else f"{fraction:.0%}\n({count:,})"
        color = "white" if fraction > 0.6 else "black" if count else "0.6"
        text = text if counts[row].any() else "-"
        ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=color)
    column_labels = list(map(escape_text, table.columns))
    row_labels = [
        f"{escape_text(name)} (n = {size:,})"
        for name, size in zip(table.index, class_sizes, strict=True)
    ]
    ax.set_xticks(np.arange(column_count) + 0.5, column_labels, **get_tick_rotation(is_crowded))
    ax.set_yticks(np.arange(row_count) + 0.5, row_labels)
    label_name = escape_text(evaluation.label_name or "class")
    ax.set(xlabel=f"Predicted {label_name}", ylabel=f"True {label_name}", ylim=(row_count, 0))
    accuracy = _format_estimate(evaluation, "balanced_accuracy")
    ax.set_title(f"Balanced accuracy {accuracy}\n{_describe_data(evaluation)}", fontsize="medium")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def roc_curves(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Draw the ROC curve of each class against the rest, or one curve for two classes.

    The scores of all rounds are pooled. The legend gives the numbers of distinct samples, and the
    area under the curve with its 95% interval.

    Parameters
    ----------
    evaluation : Evaluation
        The result of `spm.evaluate` or `spm.score_calls`, with scores. Samples without a
        prediction are omitted, and counted in the title.
    ax : Axes, optional
        The axes to draw on. By default a new figure is sized to fit.
    """
    _check_evaluation(evaluation)
    labels = _label_curves(evaluation)
    classes = evaluation.classes.tolist()
    scores = {index: evaluation.class_scores(classes[index]) for index in labels}
    ax = _prepare_unit_square(ax, evaluation, "ROC", labels)
    for index, (is_member, class_scores) in scores.items():
        if 0 < is_member.sum() < len(is_member):
            false_positive_rates, true_positive_rates = _compute_roc(is_member, class_scores)
            label = f"{labels[index]}\nAUC {_format_estimate(evaluation, f'auc_{classes[index]}')}"
            ax.plot(false_positive_rates, true_positive_rates, color=get_color(index), label=label)
        else:
            ax.plot([], [], " ", label=f"{labels[index]}\nAUC undefined")
    ax.set(xlabel="False-positive rate", ylabel="True-positive rate")
    add_legend(ax, title=escape_text(evaluation.label_name or "class"), alignment="left")
    return ax


def calibration(evaluation: Evaluation, n_bins: int = 10, *, ax: Axes | None = None) -> Axes:
    """Draw the observed fraction of each class against its predicted probability.

    Predictions are binned by quantile, with at least 15 samples per bin on average. With at most
    four curves, error bars are 95% Clopper-Pearson intervals, in which a sample that was predicted
    in several rounds counts once.

    Parameters
    ----------
    evaluation : Evaluation
        The result of `spm.evaluate` or `spm.score_calls`, with probabilities.
    n_bins : int
        The maximum number of bins.
    ax : Axes, optional
        The axes to draw on. By default a new figure is sized to fit.
    """
    _check_evaluation(evaluation)
    sample_count = evaluation.per_class["n_samples"].sum()
    n_bins = min(check_integer("n_bins", n_bins), max(2, sample_count // _MIN_SAMPLES_PER_BIN))
    if not evaluation.has_probabilities:
        raise InputError(
            t"{Parameter('evaluation')} has no probabilities. Use a model with predict_proba, "
            t"such as SignatureClassifier."
        )
    predictions_per_sample = evaluation.confusion.to_numpy().sum() / sample_count
    labels = _label_curves(evaluation)
    ax = _prepare_unit_square(ax, evaluation, "Calibration", labels)
    for index, label in labels.items():
        is_member, probabilities = evaluation.class_probabilities(evaluation.classes[index])
        predicted, observed, sizes = _bin_probabilities(is_member, probabilities, n_bins)
        color = get_color(index)
        ax.plot(predicted, observed, "o-", color=color, markersize=4, label=label, clip_on=False)
        if len(labels) <= _MAX_CURVES_WITH_INTERVALS:
            successes = observed * sizes / predictions_per_sample
            failures = (1 - observed) * sizes / predictions_per_sample
            lower = np.nan_to_num(betaincinv(successes, failures + 1, 0.025), nan=0)
            upper = np.nan_to_num(betaincinv(successes + 1, failures, 0.975), nan=1)
            ax.vlines(predicted, lower, upper, color=color, alpha=0.45, linewidth=1)
    ax.set(xlabel="Predicted probability", ylabel="Observed fraction")
    add_legend(ax, title=escape_text(evaluation.label_name or "class"), alignment="left")
    return ax


def _compute_roc(is_member: NDArray[np.bool_], scores: NDArray[np.float64]) -> list[NDArray[Any]]:
    """Return the false- and true-positive rates. sklearn.metrics would slow the commands' start."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    masks = (~is_member, is_member)
    return [np.append(0, np.bincount(ranks, mask).cumsum()) / mask.sum() for mask in masks]


def _bin_probabilities(
    is_member: NDArray[np.bool_], probabilities: NDArray[np.float64], bin_count: int
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return each non-empty bin's mean probability, fraction of members and size."""
    # Equal probabilities have equal ranks, so they share a bin.
    quantiles = (pd.Series(probabilities).rank().to_numpy() - 0.5) / max(len(probabilities), 1)
    table = pd.DataFrame({"predicted": probabilities, "observed": is_member})
    bins = table.groupby((quantiles * bin_count).astype(int))
    means = bins.mean()
    return means["predicted"].to_numpy(), means["observed"].to_numpy(), bins.size().to_numpy()


def _check_evaluation(evaluation: Any) -> None:
    if not isinstance(evaluation, Evaluation):
        raise InputError(
            t"{Parameter('evaluation')} must be a classifier's result of spm.evaluate or "
            t"spm.score_calls, not {type(evaluation).__name__}."
        )


def _label_curves(evaluation: Evaluation) -> dict[int, str]:
    """Return the label of each curve by class index. With two classes, only the second has one."""
    names: list[Hashable] = evaluation.classes.tolist()
    predictions = evaluation.predictions
    predictions = predictions[predictions["call"].notna()]
    predictions = predictions[~predictions.index.get_level_values("sample").duplicated()]
    sizes = [int((predictions["label"] == name).sum()) for name in names]
    is_binary = len(names) == 2
    other = escape_text(names[0]) if is_binary else "rest"
    return {
        index: f"{escape_text(name)} vs {other} (n = {size:,} vs {sum(sizes) - size:,})"
        for index, (name, size) in enumerate(zip(names, sizes, strict=True))
        if index or not is_binary
    }


def _prepare_unit_square(
    ax: Axes | None, evaluation: Evaluation, title: str, labels: dict[int, str]
) -> Axes:
    """Create axes from 0 to 1 with a diagonal and a title, and with space for the legend."""
    legend_width = max(measure_text_width(labels.values(), 8.5), 1.9) + 0.7
    height = max(4.6, 1.2 + 0.37 * len(labels))
    ax = get_or_create_axes(ax, (height + legend_width, height))
    ax.plot([0, 1], [0, 1], color="0.7", linestyle=":", linewidth=1)
    title = f"{title}\n{_describe_data(evaluation)}"
    if omitted_count := evaluation.confusion.iloc[:, -1].sum():
        title += f"; {omitted_count:,} with no call omitted"
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    ax.set_title(title, fontsize="medium")
    return ax


def _format_estimate(evaluation: Evaluation, measure: str) -> str:
    estimate, lower, upper = evaluation.confidence_intervals.loc[measure]
    interval = f" (95% CI {lower:.2f}\u2013{upper:.2f})" if pd.notna(lower) else ""
    return f"{estimate:.2f}{interval}"


def _describe_data(evaluation: Evaluation) -> str:
    round_count = len(evaluation.rounds)
    rounds = f", {round_count} rounds" if round_count > 1 else ""
    return f"{format_data_kind(evaluation.data)}{rounds}"
