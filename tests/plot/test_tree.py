import pytest

import spm
from spm import plot

SEQUENCES = [["a", ("b", "$x$"), "c"], ["a", ("b", "$x$"), "c"], ["a", "c"], ["a"]]
DATABASE = spm.SequenceDatabase.from_sequences(SEQUENCES)


def get_rows(ax):
    """Return each row's depth, label and bar length."""
    nodes = [text for text in ax.texts if not text.get_text().endswith(")")]
    offsets = sorted({node.get_position()[0] for node in nodes})
    supports = {round(bar.get_center()[1]): bar.get_width() for bar in ax.patches}
    return [
        (offsets.index(node.get_position()[0]), node.get_text(), supports.get(row))
        for row, node in enumerate(nodes)
    ]


def test_top_patterns_share_their_prefixes():
    ax = plot.pattern_tree(spm.mine(DATABASE, 0.5), 3)
    assert get_rows(ax) == [(0, "a", 1), (1, "c", 0.75), (0, "c", 0.75)]


def test_a_prefix_outside_the_set_has_no_bar():
    ax = plot.pattern_tree(spm.mine(DATABASE, 0.5, kind="maximal"))
    assert get_rows(ax) == [(0, "a", None), (1, r"\$x\$ + b", None), (2, "c", 0.5)]
    assert "$x$ + b" in plot.render_svg(ax)


def test_ranked_patterns_are_selected_by_score():
    patterns = spm.PatternSet.from_itemsets([["a"], ["b"]], [4, 2], 4, scores=[0.1, 0.5])
    assert get_rows(plot.pattern_tree(patterns, 1)) == [(0, "b", 0.5)]


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        (DATABASE, "must be a PatternSet"),
        (spm.mine(DATABASE, 0.5)[:0], "is empty"),
        (spm.PatternSet.from_itemsets([["a"] * 600], [1], 1), "600 rows"),
    ],
)
def test_invalid_patterns_are_rejected(patterns, message):
    with pytest.raises(ValueError, match=message):
        plot.pattern_tree(patterns)
