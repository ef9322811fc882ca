"""The heat map of rules by samples."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch
from numpy.typing import NDArray

from spm._validation.frames import convert_to_pandas, get_sample_ids
from spm._validation.labels import encode_labels, get_label_name, join_by_id
from spm._validation.matrix import is_anndata, resolve_annotation
from spm._validation.parameters import check_integer
from spm.classify._rules import HOLDS, MISSING
from spm.evaluation._calls import infer_data_kind
from spm.evaluation._result import NO_CALL, check_data_kind
from spm.plot._canvas import (
    add_legend,
    escape_text,
    format_data_kind,
    get_color,
    get_or_create_axes,
    get_tick_rotation,
    measure_text_width,
)
from spm.plot._model import FittedModel, is_pair_rule
from spm.plot._rule_text import Itemsets, format_rule

_FAILED_COLOR, _MISSING_COLOR, _HOLDS_COLOR = "#F1F1F1", "#8C8C8C", "#333333"
_RISK_GROUPS = ["low", "high"]
_DEFAULT_ROW_COUNT = 40  # of rules in all classes together
_FONT_SIZE = 8
_ROW_HEIGHT, _IMAGE_WIDTH = 0.17, 6.0  # inches
_TRACK_TOP, _TRACK_BOTTOM = -2.5, -1.0  # in rows; the first rule is centered on 0


class _SampleLayout(NamedTuple):
    """The columns of the heat map."""

    order: NDArray[np.intp]  # the row of X in each column
    blocks: list[tuple[Any, int]]  # the name and size of each block of adjacent columns
    axis_label: str


def rule_heatmap(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    data: str,
    n_rules: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw which rules hold in which samples, below a track of the model's predictions.

    Parameters
    ----------
    model : estimator
        A fitted `PatternClassifier`, `SignatureClassifier` or `SurvivalSignature`, or a Pipeline
        that ends in one.
    X : array, data frame, sparse matrix or AnnData
        Samples x genes. Each sample is a column of the figure.
    y : labels, or the name of an `obs` column, optional
        Samples are grouped by label, or without `y` by predicted class, and sorted by their score
        for that class. A survival model ignores `y`, and sorts the samples by risk.
    data : {"training", "validation", "unverified"}
        Whether the model was fitted on these samples, for the title. If the model recognizes any
        training sample in `X`, the title says "training" regardless.
    n_rules : int, optional
        The number of rules per class. The default is 10, or fewer with more than four classes.
        Among pair rules, those that repeat no gene of a better rule have priority.
    ax : Axes, optional
        The axes to draw on. By default a new figure is sized to fit.
    """
    check_data_kind(data)
    X = convert_to_pandas(X)
    fitted = FittedModel.from_model(model, X)
    calls = fitted.estimator.calls(fitted.X)
    rules = fitted.estimator.rules().reset_index(drop=True)
    if fitted.is_classifier:
        classes = fitted.estimator.classes_.tolist()
        y = resolve_annotation(X, y)
        label_name = get_label_name(y) or fitted.label_name
        if y is not None:
            sample_ids = get_sample_ids(X.obs if is_anndata(X) else X)
            y = join_by_id(y, sample_ids, len(calls))
        layout = _arrange_by_class(classes, calls, y, label_name)
        predicted_codes = pd.Index(classes).get_indexer(calls["call"])
        rule_codes = pd.Index(classes).get_indexer(rules["class"])
        rule_colors = [get_color(code) for code in rule_codes]
    else:
        classes, label_name = _RISK_GROUPS, "risk"
        layout = _arrange_by_risk(calls)
        predicted_codes = pd.Index(classes).get_indexer(calls["risk_group"])
        rule_codes = np.zeros(len(rules), np.intp)
        rule_colors = [_HOLDS_COLOR] * len(rules)

    itemsets = fitted.parse_rules(rules["rule"])
    rule_indices = _select_rules(itemsets, rule_codes, n_rules)
    texts = [format_rule(itemsets[index]) for index in rule_indices]
    states = fitted.estimator._evaluate_rules(fitted.X).states[np.ix_(layout.order, rule_indices)].T
    row_colors = np.array([to_rgb(rule_colors[index]) for index in rule_indices])
    image = np.where((states == HOLDS)[..., None], row_colors[:, None], to_rgb(_FAILED_COLOR))
    image[states == MISSING] = to_rgb(_MISSING_COLOR)
    # The code -1, for no prediction, selects the last color.
    track_colors = np.array([*map(to_rgb, map(get_color, range(len(classes)))), to_rgb("white")])

    legend = {escape_text(name): get_color(code) for code, name in enumerate(classes)}
    if not fitted.is_classifier:
        legend["rule holds"] = _HOLDS_COLOR
    legend["rule does not hold"] = _FAILED_COLOR
    if (states == MISSING).any():
        legend["a gene is missing"] = _MISSING_COLOR
    if (predicted_codes < 0).any():
        legend["no prediction"] = "white"

    width = _IMAGE_WIDTH + 1.3 + measure_text_width([*texts, "Prediction"], _FONT_SIZE)
    width += measure_text_width(legend, 9)
    height = 2.2 + max(_ROW_HEIGHT * len(texts), 0.2 * len(legend), 1.4)
    ax = get_or_create_axes(ax, (width, height))
    _draw_images(ax, image, track_colors[predicted_codes[layout.order]])
    for row in np.flatnonzero(np.diff(rule_codes[rule_indices])):
        ax.axhline(row + 0.5, color="black", linewidth=0.6)
    _label_blocks(ax, layout)
    positions = [(_TRACK_TOP + _TRACK_BOTTOM) / 2, *range(len(texts))]
    ax.set_yticks(positions, ["Prediction", *map(escape_text, texts)], fontsize=_FONT_SIZE)
    ax.get_yticklabels()[0].set_fontweight("bold")
    ax.set_title(
        f"{len(texts)} of {len(rules):,} rules\n{format_data_kind(infer_data_kind(calls, data)[0])}"
    )
    handles = [
        Patch(facecolor=color, edgecolor="0.6", label=text) for text, color in legend.items()
    ]
    add_legend(ax, handles=handles, title=escape_text(label_name or "class"), alignment="left")
    return ax


def _select_rules(
    rules: list[Itemsets], class_codes: NDArray[np.intp], n_rules: int | None
) -> list[int]:
    """Return the indices of the rules to draw. Within a class, `rules` are sorted best first."""
    codes = np.unique(class_codes)
    if n_rules is None:
        n_rules = 20 if len(codes) == 1 else int(np.clip(_DEFAULT_ROW_COUNT // len(codes), 1, 10))
    n_rules = check_integer("n_rules", n_rules)
    selected: list[int] = []
    for code in codes:
        used_genes: set[str] = set()
        disjoint, overlapping = [], []
        for index in np.flatnonzero(class_codes == code).tolist():
            genes = {gene for itemset in rules[index] for gene in itemset}
            if is_pair_rule(rules[index]) and genes & used_genes:
                overlapping.append(index)
            else:
                disjoint.append(index)
                used_genes |= genes
        selected += sorted((disjoint + overlapping)[:n_rules])
    return selected


def _arrange_by_class(
    classes: list[Any], calls: pd.DataFrame, y: Any, label_name: str | None
) -> _SampleLayout:
    groups = calls["call"].to_numpy() if y is None else y
    # Encoding both together matches a label such as "3.0" to the class 3.
    names, codes = encode_labels(np.array([*classes, *groups.tolist()], dtype=object))
    model_codes, codes = codes[: len(classes)].tolist(), codes[len(classes) :]
    scores = calls.filter(regex="^score_").to_numpy()
    other_codes = [code for code in range(len(names)) if code not in model_codes]
    order, blocks = [], []
    for code in [*model_codes, *other_codes, -1]:
        rows = np.flatnonzero(codes == code)
        if not len(rows):
            continue
        column = model_codes.index(code) if code in model_codes else 0
        margins = scores[rows, column] - np.delete(scores[rows], column, axis=1).max(axis=1)
        order.append(rows[np.argsort(-margins, kind="stable")])
        missing_name = NO_CALL if y is None else "no label"
        blocks.append((names[code] if code >= 0 else missing_name, len(rows)))
    grouping = f"predicted {label_name or 'class'}" if y is None else label_name or "label"
    return _SampleLayout(np.concatenate(order), blocks, f"Samples, by {grouping}")


def _arrange_by_risk(calls: pd.DataFrame) -> _SampleLayout:
    order = np.argsort(calls["risk_score"].to_numpy(float), kind="stable")
    sizes = {f"{name} risk": int((calls["risk_group"] == name).sum()) for name in _RISK_GROUPS}
    sizes[NO_CALL] = len(calls) - sum(sizes.values())
    blocks = [(name, size) for name, size in sizes.items() if size]
    return _SampleLayout(order, blocks, "Samples, by increasing risk score")


def _draw_images(ax: Axes, image: NDArray[np.float64], track: NDArray[np.float64]) -> None:
    rule_count, sample_count = image.shape[:2]
    # When samples outnumber pixels, they are averaged instead of skipped.
    interpolation = "nearest" if sample_count < 600 else "antialiased"
    extent = (-0.5, sample_count - 0.5, _TRACK_BOTTOM, _TRACK_TOP)
    ax.imshow(image, aspect="auto", interpolation=interpolation)
    ax.imshow(track[None], aspect="auto", interpolation=interpolation, extent=extent)
    ax.set_ylim(rule_count - 0.5, _TRACK_TOP)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def _label_blocks(ax: Axes, layout: _SampleLayout) -> None:
    sizes = np.array([size for _, size in layout.blocks])
    ends = np.cumsum(sizes)
    for end in ends[:-1]:
        ax.axvline(end - 0.5, color="black", linewidth=0.8)
    centers = ends - (sizes + 1) / 2
    labels = [f"{escape_text(name)} (n = {size:,})" for name, size in layout.blocks]
    samples_per_inch = ends[-1] / _IMAGE_WIDTH
    widths = np.array([measure_text_width([label], 9) + 0.1 for label in labels])
    is_crowded = (np.diff(centers) < (widths[1:] + widths[:-1]) / 2 * samples_per_inch).any()
    if is_crowded:
        # The labels of adjacent small blocks are moved apart, within the image.
        offsets = min(0.2 * samples_per_inch, ends[-1] / len(sizes)) * np.arange(len(sizes))
        starts = np.maximum.accumulate(centers - offsets)
        centers = np.minimum(starts, ends[-1] - 1 - offsets[-1]) + offsets
    ax.set_xticks(centers, labels, fontsize=9, **get_tick_rotation(bool(is_crowded)))
    ax.set_xlabel(escape_text(layout.axis_label))
