"""Figures of gene scores, their tiers and their significance."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from spm._validation.errors import InputError, Parameter
from spm._validation.parameters import check_integer, check_real
from spm.filters.marker_tables import ClassPair, Markers
from spm.filters.tiering import TIERS, Tiers
from spm.plot._canvas import add_legend, escape_text, get_color, get_or_create_axes

_GRAY = "#B0B0B0"
_TIER_COLORS = dict(zip(TIERS, (get_color(5), get_color(0), get_color(2), _GRAY), strict=True))
_SCORE_NAMES = {"bmi": "BMI", "information_gain": "Information gain (bits)", None: "Score"}
_CUTOFF_STYLE: dict[str, Any] = {"linestyle": "--", "linewidth": 0.9}
_MAX_VECTOR_POINT_COUNT = 2000
_MAX_LABEL_COUNT = 16
_MAX_LABEL_LENGTH = 20


def ranked_scores(
    tiers: Tiers,
    *,
    log_rank: bool = True,
    n_labels: int = 10,
    symbols: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Absolute scores in descending order, colored by tier, with the cut-offs and the top genes.

    Parameters
    ----------
    tiers : Tiers
        The result of `spm.tiers`.
    log_rank : bool
        Put ranks on a log axis, so that the best of many genes can be distinguished.
    n_labels : int
        The number of informative genes to list by rank, at most 16.
    symbols : dict, Series or None
        Maps gene names to the symbols to show.
    ax : Axes or None
        The axes to draw on; by default those of a new figure.
    """
    _require_tiers(tiers)
    label_count = check_integer("n_labels", n_labels, 0, _MAX_LABEL_COUNT)
    ax = get_or_create_axes(ax)
    _draw_ranked_scores(ax, tiers, log_rank)
    _list_top_genes(ax, tiers.genes("tertiary")[:label_count], symbols)
    return ax


def score_histogram(tiers: Tiers, *, bins: int = 60, ax: Axes | None = None) -> Axes:
    """The histogram of signed scores, colored by tier, with the cut-offs on both sides of 0.

    Counts are on a log axis, so that single genes in the tails are visible.

    Parameters
    ----------
    tiers : Tiers
        The result of `spm.tiers`.
    bins : int
        The number of bars.
    ax : Axes or None
        The axes to draw on; by default those of a new figure.
    """
    _require_tiers(tiers)
    bins = check_integer("bins", bins)
    ax = get_or_create_axes(ax)
    scores = tiers.scores.dropna().to_numpy()
    signs = (1, -1) if (scores < 0).any() else (1,)
    max_magnitude = np.abs(scores).max(initial=0) or 1
    edges = np.linspace(-max_magnitude if -1 in signs else 0, max_magnitude, bins + 1)
    cutoffs = _get_positive_cutoffs(tiers)
    # Each tier's bars include the higher tiers and are drawn behind them, which stacks them.
    for depth, tier in enumerate(TIERS):
        counts = np.histogram(tiers.scores.to_numpy()[tiers.positions(tier)], edges)[0]
        start = np.format_float_positional(cutoffs.get(tier, 0), 3, fractional=False, trim="-")
        label = f"{tier}, from {start}" if tier in cutoffs else tier
        color = _TIER_COLORS[tier]
        ax.stairs(counts, edges, fill=True, color=color, label=label, zorder=1 - depth / 9)
    for tier, cutoff in cutoffs.items():
        for sign in signs:
            ax.axvline(sign * cutoff, color=_TIER_COLORS[tier], **_CUTOFF_STYLE)
    ax.set_ylim(0.6, 2 * max(counts.max(), 5))
    ax.set(xlabel=_get_score_name(tiers), ylabel="Genes", yscale="log")
    ax.yaxis.set_major_formatter("{x:,.0f}")
    add_legend(ax, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


def pair_scores(pair: ClassPair, *, figure: Figure | None = None) -> Figure:
    """The ranked scores and the histogram of both filters, for one pair of classes.

    Parameters
    ----------
    pair : ClassPair
        A pair from `spm.find_markers`, such as `markers["AD", "SQ"]`.
    figure : Figure or None
        An empty figure to draw on. By default a new one, which pyplot does not track.
    """
    pair = _get_class_pair(pair)
    if figure is None:
        figure = Figure(figsize=(11, 7.5), layout="constrained")
    for (left, right), (name, tiers) in zip(figure.subplots(2, 2), pair.tiers.items(), strict=True):
        _draw_ranked_scores(left, tiers, log_rank=True)
        _list_top_genes(left, pair.scores.index[pair.best(name)[:10]], pair.scores.get("symbol"))
        score_histogram(tiers, ax=right)
    figure.suptitle(_format_title(pair))
    return figure


def volcano(
    pair: ClassPair | Markers,
    *,
    max_fdr: float = 0.05,
    min_log2_fold_change: float = 1.0,
    n_labels: int = 8,
    ax: Axes | None = None,
) -> Axes:
    """Each gene's p-value against its log2 fold change, with the most significant genes named.

    Parameters
    ----------
    pair : ClassPair or Markers
        A pair from `spm.find_markers`, such as `markers["AD", "SQ"]`, or its result for two
        classes.
    max_fdr : float
        Genes with an FDR below this and a large enough fold change in the direction of the test
        are colored.
    min_log2_fold_change : float
        The minimum absolute log2 fold change of a colored gene.
    n_labels : int
        The number of significant genes to name in each direction, at most 16. Colored genes come
        first.
    ax : Axes or None
        The axes to draw on; by default those of a new figure.
    """
    pair = _get_class_pair(pair)
    max_fdr = check_real("max_fdr", max_fdr, 0, 1)
    min_change = check_real("min_log2_fold_change", min_log2_fold_change, 0)
    label_count = check_integer("n_labels", n_labels, 0, _MAX_LABEL_COUNT)
    ax = get_or_create_axes(ax, (7.0, 5.2))
    scores = pair.scores.dropna(subset=["log2_fold_change", "p_value"])
    x = scores["log2_fold_change"].to_numpy()
    y = -np.log10(np.maximum(scores["p_value"].to_numpy(), np.finfo(float).tiny))
    is_significant = scores["fdr"].to_numpy() < max_fdr
    # Outliers can give the fold change the opposite sign of the shift that the test found.
    is_consistent = is_significant & (x * (scores["auc"].to_numpy() - 0.5) > 0)
    is_colored = is_consistent & (np.abs(x) >= min_change)
    groups = {
        "lowered": (is_colored & (x < 0), get_color(0)),
        "other": (~is_colored, _GRAY),
        "raised": (is_colored & (x > 0), get_color(5)),
    }
    for name, (mask, color) in groups.items():
        _draw_points(ax, x[mask], y[mask], color, name)

    for threshold in {-min_change, min_change}:
        ax.axvline(threshold, color="0.4", **_CUTOFF_STYLE)
    if is_significant.any():
        label = f"FDR {max_fdr:g}"
        ax.axhline(y[is_significant].min(), color="0.4", linestyle=":", linewidth=0.9, label=label)
    for sign in -1, 1:
        rows = np.flatnonzero(is_consistent & (sign * x > 0))
        rows = rows[np.lexsort((-sign * x[rows], -y[rows], ~is_colored[rows]))][:label_count]
        names = _format_gene_names(scores.index[rows], scores.get("symbol"))
        _annotate_in_margin(ax, x[rows], y[rows], names, sign)

    # The outer part of each side is free of points, and contains the names.
    max_x = max(np.abs(x).max(initial=0), min_change) or 1
    margin_factor = 1.6 if label_count and is_significant.any() else 1.1
    ax.set_xlim(-margin_factor * max_x, margin_factor * max_x)
    ax.set_ylim(0, 1.08 * max(y.max(initial=0), 1))
    ax.set(xlabel="log2 fold change", ylabel="\N{MINUS SIGN}log10 p (Mann-Whitney)")
    ax.set_title(_format_title(pair), pad=24)
    add_legend(ax, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, borderaxespad=0)
    return ax


def _draw_ranked_scores(ax: Axes, tiers: Tiers, log_rank: bool) -> None:
    magnitudes = np.abs(tiers.scores.to_numpy()[tiers.positions("uninformative")])
    start = 0
    for tier, count in zip(TIERS, tiers.counts, strict=True):
        ranks = np.arange(start, start + count)
        start += count
        _draw_points(ax, ranks + 1, magnitudes[ranks], _TIER_COLORS[tier], tier)
    for tier, cutoff in _get_positive_cutoffs(tiers).items():
        ax.axhline(cutoff, color=_TIER_COLORS[tier], **_CUTOFF_STYLE)
    if log_rank and len(magnitudes):
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:,.0f}")
    name = _get_score_name(tiers)
    ax.set(xlabel="Rank of gene", ylabel=f"|{name}|" if (tiers.scores < 0).any() else name)
    add_legend(ax, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)


def _draw_points(ax: Axes, x: NDArray[Any], y: NDArray[Any], color: str, name: str) -> None:
    [points] = ax.plot(x, y, "o", color=color, markersize=4, markeredgewidth=0)
    points.set(label=f"{name} ({len(x):,})", rasterized=len(x) > _MAX_VECTOR_POINT_COUNT)


def _list_top_genes(ax: Axes, genes: pd.Index, symbols: Any) -> None:
    if len(genes):
        names = _format_gene_names(genes, symbols)
        lines = ["Top genes", *(f"{rank}. {name}" for rank, name in enumerate(names, 1))]
        ax.text(1.02, 1, "\n".join(lines), transform=ax.transAxes, va="top", fontsize="small")


def _annotate_in_margin(
    ax: Axes, x: NDArray[Any], y: NDArray[Any], names: list[str], sign: int
) -> None:
    """Stack the names at the left (-1) or right (1) edge, each with a line to its point."""
    for row, index in enumerate(np.lexsort((sign * x, -y))):
        ax.annotate(
            names[index],
            (x[index], y[index]),
            (0.5 + 0.33 * sign, 0.96 - 0.05 * row),
            textcoords="axes fraction",
            ha="left" if sign > 0 else "right",
            va="center",
            fontsize="x-small",
            arrowprops={
                "arrowstyle": "-",
                "color": "0.55",
                "linewidth": 0.5,
                "relpos": (0 if sign > 0 else 1, 0.5),
            },
        )


def _format_gene_names(genes: pd.Index, symbols: Any) -> list[str]:
    names = []
    for gene in genes:
        symbol = None if symbols is None else symbols.get(gene)
        name = symbol if isinstance(symbol, str) else str(gene)
        if len(name) > _MAX_LABEL_LENGTH:
            name = name[: _MAX_LABEL_LENGTH - 1] + "\N{HORIZONTAL ELLIPSIS}"
        names.append(escape_text(name))
    return names


def _format_title(pair: ClassPair) -> str:
    return (
        f"{escape_text(pair.comparison)} ({pair.sizes[1]} samples) against "
        f"{escape_text(pair.reference)} ({pair.sizes[0]})"
    )


def _require_tiers(tiers: object) -> None:
    if not isinstance(tiers, Tiers):
        raise InputError(t"{Parameter('tiers')} must be the result of spm.tiers(scores).")


def _get_class_pair(pair: object) -> ClassPair:
    if isinstance(pair, Markers) and len(pair.pairs) == 1:
        [pair] = pair.pairs.values()
    if not isinstance(pair, ClassPair):
        raise InputError(
            t"{Parameter('pair')} must be one pair of classes: "
            t"spm.find_markers(X, y)[reference, comparison]."
        )
    return pair


def _get_positive_cutoffs(tiers: Tiers) -> dict[str, float]:
    return {str(tier): cutoff for tier, cutoff in tiers.cutoffs.items() if cutoff > 0}


def _get_score_name(tiers: Tiers) -> str:
    name = None if tiers.scores.name is None else str(tiers.scores.name)
    return _SCORE_NAMES.get(name) or escape_text(name)
