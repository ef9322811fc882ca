"""The prefix tree of the top patterns."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from spm._validation.errors import InputError, Parameter
from spm._validation.parameters import check_integer
from spm.mining.patterns import Pattern, PatternSet
from spm.plot._canvas import escape_text, get_color, get_or_create_axes, measure_text_width

_FONT_SIZE = 9
_INDENT, _ROW_HEIGHT = 0.22, 0.22  # inches
_MAX_ROW_COUNT = 500
_MAX_LABEL_LENGTH = 60  # characters


@dataclass
class _Node:
    """One itemset. The path from the root is a pattern, or only a prefix of one."""

    label: str
    depth: int
    pattern: Pattern | None = None
    children: dict[frozenset[Hashable], _Node] = field(default_factory=dict)


def pattern_tree(patterns: PatternSet, n_patterns: int = 20, *, ax: Axes | None = None) -> Axes:
    """Draw the top patterns as a prefix tree, with a bar for the support of each.

    A row is an itemset, and its pattern is the path from the root. A prefix that is not itself
    among the top patterns is gray and has no bar.

    Parameters
    ----------
    patterns : PatternSet
        The result of `mine`, or one class of `rank_patterns`.
    n_patterns : int
        The number of patterns. Those with the highest score, or else support, are drawn.
    ax : Axes, optional
        The axes to draw on. By default a new figure is sized to fit.
    """
    if not isinstance(patterns, PatternSet):
        raise InputError(
            t"{Parameter('patterns')} must be a PatternSet, not {type(patterns).__name__}."
        )
    if not len(patterns):
        raise InputError(t"{Parameter('patterns')} is empty, so there is nothing to draw.")
    top_patterns = _select_top_patterns(patterns, check_integer("n_patterns", n_patterns))
    nodes = list(_traverse_tree(_build_tree(top_patterns)))
    if len(nodes) > _MAX_ROW_COUNT:
        raise InputError(
            t"The tree has {len(nodes):,} rows, and the limit is {_MAX_ROW_COUNT}. Reduce "
            t"{Parameter('n_patterns', n_patterns)}, or mine with {Parameter('max_length')}."
        )
    tree_width = 0.1 + max(
        node.depth * _INDENT + measure_text_width([node.label], _FONT_SIZE) for node in nodes
    )
    ax = get_or_create_axes(ax, (tree_width + 4.2, 1.3 + _ROW_HEIGHT * max(len(nodes), 4)))
    _draw_tree(ax, nodes, tree_width)

    drawn = {row: node.pattern for row, node in enumerate(nodes) if node.pattern is not None}
    supports = [pattern.support for pattern in drawn.values()]
    bars = ax.barh(list(drawn), supports, height=0.7, color=get_color(0))
    annotations = [f"{pattern.support:.1%} ({pattern.count:,})" for pattern in drawn.values()]
    ax.bar_label(bars, annotations, padding=3, fontsize=_FONT_SIZE - 1)
    ax.set(xlim=(0, max(supports) or 1), ylim=(len(nodes) - 0.4, -0.6), yticks=[])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel(f"Support (n = {patterns.n_samples:,})")
    criterion = "support" if patterns.scores is None else "score"
    ax.set_title(f"Top {len(top_patterns):,} of {len(patterns):,} patterns, by {criterion}")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _select_top_patterns(patterns: PatternSet, count: int) -> PatternSet:
    """Among equal values shorter patterns come first, so a prefix precedes its extensions."""
    values = patterns.counts if patterns.scores is None else patterns.scores
    count = min(count, len(values))
    indices = np.flatnonzero(values >= np.partition(values, -count)[-count])
    order = np.lexsort((patterns[indices].lengths, -values[indices]))
    return patterns[indices[order[:count]]]


def _build_tree(patterns: PatternSet) -> _Node:
    root = _Node("", depth=-1)
    for pattern in patterns:
        node = root
        for itemset in pattern.itemsets:
            label = " + ".join(map(str, itemset))
            if len(label) > _MAX_LABEL_LENGTH:
                label = f"{label[: _MAX_LABEL_LENGTH - 1]}\u2026"
            node = node.children.setdefault(frozenset(itemset), _Node(label, node.depth + 1))
        node.pattern = pattern
    return root


def _traverse_tree(root: _Node) -> Iterator[_Node]:
    """Yield the descendants of `root` in depth-first preorder."""
    stack = list(reversed(root.children.values()))
    while stack:
        node = stack.pop()
        yield node
        stack += reversed(node.children.values())


def _draw_tree(ax: Axes, nodes: list[_Node], tree_width: float) -> None:
    # x is in inches from the left edge of the axes, and y is the row.
    origin = ScaledTranslation(0, 0, ax.transAxes)  # type: ignore[arg-type]
    inches = ax.figure.dpi_scale_trans + origin
    transform = blended_transform_factory(inches, ax.transData)
    last_row_by_depth: dict[int, int] = {}
    for row, node in enumerate(nodes):
        x = node.depth * _INDENT - tree_width
        color = "black" if node.pattern is not None else "0.45"
        label = escape_text(node.label)
        ax.text(x, row, label, transform=transform, va="center", size=_FONT_SIZE, color=color)
        last_row_by_depth[node.depth] = row
        if node.depth:
            branch_x = x - 0.75 * _INDENT
            edge = Line2D(
                [branch_x, branch_x, x - 0.03],
                [last_row_by_depth[node.depth - 1] + 0.4, row, row],
                transform=transform,
                color="0.55",
                linewidth=0.8,
                clip_on=False,
            )
            ax.add_artist(edge)
