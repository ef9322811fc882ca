"""The figure that explains one sample's prediction."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from spm._validation.errors import InputError, Parameter
from spm._validation.frames import convert_to_pandas, get_sample_ids
from spm._validation.identifiers import format_identifier
from spm._validation.matrix import check_matrix, is_anndata
from spm._validation.messages import format_count, format_values
from spm._validation.parameters import check_integer
from spm.evaluation._calls import infer_data_kind
from spm.evaluation._result import check_data_kind
from spm.plot._canvas import (
    escape_text,
    format_data_kind,
    get_color,
    get_or_create_axes,
    measure_text_width,
)
from spm.plot._model import FittedModel, is_pair_rule
from spm.plot._rule_text import format_rule

_FONT_SIZE = 8
# Above this number of pair rules per gene, each rule's effect is too small to be informative.
_MAX_RULES_PER_GENE = 3


class _Bar(NamedTuple):
    label: str
    effect: float
    annotation: str


def explanation(
    model: Any, X: Any, sample: Hashable, *, data: str, n_rules: int = 15, ax: Axes | None = None
) -> Axes:
    """Draw the rules that support and oppose one sample's prediction.

    A bar is a rule's contribution to the margin of the predicted class over the second, or to the
    risk score. The omitted bars of each side are summed in one row. If the model has more than
    three pair rules per gene, a bar is a gene, and receives half the contribution of each of its
    rules.

    Parameters
    ----------
    model : estimator
        A fitted `PatternClassifier`, `SignatureClassifier` or `SurvivalSignature`, or a Pipeline
        that ends in one.
    X : array, data frame, sparse matrix or AnnData
        Samples x genes: the cohort that contains the sample.
    sample : id
        The sample's id, or its row index if `X` has no ids.
    data : {"training", "validation", "unverified"}
        Whether the model was fitted on this sample, for the title. If the model recognizes it as
        a training sample, the title says "training" regardless.
    n_rules : int
        The number of bars. The largest contributions of each side are drawn.
    ax : Axes, optional
        The axes to draw on. By default a new figure is sized to fit.
    """
    check_data_kind(data)
    n_rules = check_integer("n_rules", n_rules)
    X = convert_to_pandas(X)
    sample_ids = get_sample_ids(X.obs if is_anndata(X) else X)
    fitted = FittedModel.from_model(model, X)
    estimator, X = fitted.estimator, fitted.X
    # The whole cohort is predicted, because the check for per-gene centring needs all samples.
    calls = estimator.calls(X)
    row = _find_sample_row(sample_ids or calls.index.tolist(), sample)
    calls = calls.iloc[[row]]
    prediction = calls.iloc[0]
    data = infer_data_kind(calls, data)[0]
    if pd.notna(prediction["reason"]):
        raise ValueError(f"Sample {sample!r} has no prediction to explain: {prediction['reason']}.")
    sample_values = _take_sample(X, row)
    bars = _select_bars(_compute_bars(fitted, estimator.explain(sample_values)), n_rules)

    if fitted.is_classifier:
        scores = estimator.class_scores(sample_values)[0]
        first, second = np.argsort(-scores, kind="stable")[:2].tolist()
        prefix = f"{fitted.label_name} " if fitted.label_name else ""
        names = map(format_identifier, estimator.classes_[[first, second]])
        positive, negative = (f"{prefix}{name}" for name in names)
        margin = scores[first] - scores[second]
        summary = f"margin {margin:.3g} over {negative}" if margin else f"tied with {negative}"
        title = f"Why {sample} is predicted as {positive}"
    else:
        first, second, positive, negative = 1, 0, "higher risk", "lower risk"
        summary = f"risk score {prediction['risk_score']:.3g}"
        title = f"Why {sample} is predicted as {prediction['risk_group']} risk"

    label_width = measure_text_width([bar.label for bar in bars], _FONT_SIZE)
    ax = get_or_create_axes(ax, (5.8 + label_width, max(3.6, 1.5 + 0.22 * len(bars))))
    _draw_bars(ax, bars, get_color(first), get_color(second))
    ax.set_xlabel(escape_text(f"\u2190 for {negative}        for {positive} \u2192"))
    ax.set_title(escape_text(f"{title}\n{format_data_kind(data)}; {summary}"))
    return ax


def _take_sample(X: Any, row: int) -> Any:
    """Return one row, with its gene names."""
    if isinstance(X, pd.DataFrame):
        return X.iloc[[row]]
    if is_anndata(X):  # the model selects a layer
        return X[[row]]
    return check_matrix(X, accept_sparse=True).take_rows(np.array([row]))


def _find_sample_row(ids: list[Hashable], sample: Hashable) -> int:
    if ids.count(sample) != 1:
        problem = "is in X more than once" if sample in ids else "is not in X"
        raise InputError(
            t"{Parameter('sample', sample)} {problem}. The ids are {format_values(ids)}."
        )
    return ids.index(sample)


def _compute_bars(fitted: FittedModel, contributions: pd.DataFrame) -> list[_Bar]:
    # Several classes may contain the same rule.
    effects = contributions.groupby(["rule", "state"], sort=False)["effect"].sum()
    rules = fitted.parse_rules(effects.index.get_level_values("rule"))
    has_many_rules = len(rules) > _MAX_RULES_PER_GENE * len(fitted.estimator.genes_)
    if not (has_many_rules and all(map(is_pair_rule, rules))):
        states = effects.index.get_level_values("state")
        return list(map(_Bar, map(format_rule, rules), effects, states, strict=True))
    genes = [itemset[0] for rule in rules for itemset in rule]
    by_gene = pd.Series(np.repeat(effects.to_numpy() / 2, 2), genes).groupby(level=0, sort=False)
    return [
        _Bar(str(gene), values.sum(), format_count(len(values), "rule")) for gene, values in by_gene
    ]


def _select_bars(bars: list[_Bar], bar_count: int) -> list[_Bar]:
    """Keep the largest bars of each side, and sum the rest in an annotation without a bar."""
    bars = sorted(bars, key=lambda bar: -abs(bar.effect))
    supporting = [bar for bar in bars if bar.effect > 0]
    opposing = [bar for bar in bars if bar.effect < 0]
    opposing_count = min(len(opposing), max(bar_count // 3, bar_count - len(supporting)))
    selected = []
    for side, count in ((supporting, bar_count - opposing_count), (opposing, opposing_count)):
        selected += side[:count]
        if omitted := side[count:]:
            total = sum(bar.effect for bar in omitted)
            selected.append(_Bar(f"{len(omitted):,} more", 0.0, f"{total:+.3g} in total"))
    return selected


def _draw_bars(ax: Axes, bars: list[_Bar], positive_color: str, negative_color: str) -> None:
    effects = [bar.effect for bar in bars]
    colors = [positive_color if effect > 0 else negative_color for effect in effects]
    container = ax.barh(range(len(bars)), effects, color=colors)
    annotations = [bar.annotation for bar in bars]
    ax.bar_label(container, annotations, padding=3, fontsize=_FONT_SIZE, color="0.25")
    ax.set_yticks(range(len(bars)), [escape_text(bar.label) for bar in bars], fontsize=_FONT_SIZE)
    ax.axvline(0, color="black", linewidth=0.8)
    limit = 1.35 * max(map(abs, effects), default=1)
    ax.set(xlim=(-limit, limit), ylim=(max(len(bars), 1) - 0.4, -0.6))
    ax.locator_params(axis="x", nbins=5)
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)
