"""The scatter plot of two genes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from spm._validation.errors import InputError, Parameter
from spm._validation.frames import convert_to_pandas
from spm._validation.identifiers import resolve_identifiers
from spm._validation.labels import encode_labels, get_label_name, join_by_id, order_classes
from spm._validation.matrix import check_matrix, get_layer, resolve_annotation, to_dense
from spm._validation.messages import format_values
from spm.evaluation._pipelines import get_steps
from spm.plot._canvas import add_legend, escape_text, get_color, get_or_create_axes
from spm.plot._model import FittedModel, is_pair_rule
from spm.plot._rule_text import parse_rule

_MARKERS = "os^Dv"


def gene_pair(
    X: Any, y: Any, genes: Any, *, layer: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw two genes against each other. The rule ``first < second`` holds above the diagonal.

    The legend gives each class's size and the fraction of it in which the rule holds. Samples
    that lack either value are omitted.

    Parameters
    ----------
    X : array, data frame, sparse matrix or AnnData
        Samples x genes.
    y : labels, the name of an `obs` column, or None
        The classes that determine the colors.
    genes : pair of genes, str or estimator
        The two genes; or the text of a pair rule, as in ``model.rules()["rule"]``; or a fitted
        model, whose first pair rule is drawn.
    layer : str, optional
        The layer to read if `X` is an AnnData. The default is that of a model in `genes`.
    ax : Axes, optional
        The axes to draw on. By default a new figure is created.
    """
    X, y = convert_to_pandas(X), resolve_annotation(X, y)
    if layer is None:
        layer = get_layer(X, getattr(get_steps(genes)[0], "layer", None))
    matrix = check_matrix(X, layer=layer, accept_sparse=True)
    names = _get_gene_names(genes, X)
    columns = resolve_identifiers(names, matrix.items)
    if (columns < 0).any():
        missing = format_values(np.array(names, object)[columns < 0])
        raise InputError(t"{Parameter('genes')} contains {missing}, which X does not have.")
    first, second = np.asarray(to_dense(matrix.values[:, columns]), float).T
    is_measured = ~np.isnan(first + second)
    if not is_measured.any():
        raise ValueError(f"No sample has values for both of {format_values(names)}.")
    labels = np.full(len(first), "all") if y is None else join_by_id(y, matrix.samples, len(first))
    classes, codes = encode_labels(labels)

    ax = get_or_create_axes(ax, (7.0, 4.6))
    for code in [*order_classes(y, classes), -1]:
        mask = is_measured & (codes == code)
        if not mask.any():
            continue
        name = escape_text(classes[code]) if code >= 0 else "no label"
        fraction = (first[mask] < second[mask]).mean()
        ax.scatter(
            first[mask],
            second[mask],
            s=16,
            color=get_color(code) if code >= 0 else "0.6",
            marker=_MARKERS[code % len(_MARKERS)],
            alpha=0.75,
            linewidths=0,
            rasterized=len(first) > 5000,
            label=f"{name} (n = {mask.sum():,}): holds in {fraction:.0%}",
        )
    limits = (min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1]))
    ax.plot(limits, limits, color="0.4", linestyle="--", linewidth=0.9)
    first_name, second_name = map(escape_text, names)
    ax.set(xlim=limits, ylim=limits, xlabel=first_name, ylabel=second_name)
    ax.set_title(f"{first_name} < {second_name} above the diagonal")
    add_legend(ax, title=escape_text(get_label_name(y) or "class"), alignment="left")
    return ax


def _get_gene_names(genes: Any, X: Any) -> list[Any]:
    if hasattr(genes, "fit"):
        fitted = FittedModel.from_model(genes, X)
        rules = fitted.parse_rules(fitted.estimator.rules()["rule"])
        if pair_rule := next(filter(is_pair_rule, rules), None):
            return [itemset[0] for itemset in pair_rule]
        raise InputError(t"The model has no rule of two genes. Pass two {Parameter('genes')}.")
    if isinstance(genes, str):
        if is_pair_rule(rule := parse_rule(genes)):
            return [itemset[0] for itemset in rule]
    elif np.iterable(genes) and len(names := list(genes)) == 2:
        return names
    raise InputError(t"{Parameter('genes', genes)} must be two genes, a pair rule or a model.")
