import numpy as np
import pandas as pd
import pytest

import spm

SCORES = pd.Series([1, -3, np.nan, 10, -12, 20, -41, 43], name="bmi")


def test_ranked_scores():
    ax = spm.plot.ranked_scores(spm.tiers(SCORES), ax=spm.plot.new_axis())
    primary, *_ = ax.lines
    assert primary.get_xydata().tolist() == [[1, 43], [2, 41]]
    assert (primary.get_label(), ax.get_ylabel()) == ("primary (2)", "|BMI|")
    assert [line.get_ydata()[0] for line in ax.lines[4:]] == pytest.approx([31, 15.5, 6.5])


def test_histogram_has_cutoffs_on_both_sides():
    ax = spm.plot.score_histogram(spm.tiers(SCORES), ax=spm.plot.new_axis())
    assert [patch.get_data().values.sum() for patch in ax.patches] == [2, 3, 5, 7]
    cutoffs = sorted(line.get_xdata()[0] for line in ax.lines)
    assert cutoffs == pytest.approx([-31, -15.5, -6.5, 6.5, 15.5, 31])


@pytest.mark.filterwarnings("error::RuntimeWarning", "error:Data has no positive values")
def test_pair_with_special_characters_and_no_scores_is_drawn(tmp_path):
    markers = spm.find_markers(np.ones((4, 3)), [r"$\x$"] * 2 + ["_b"] * 2)
    spm.plot.save_figure(spm.plot.pair_scores(markers[r"$\x$", "_b"]), tmp_path / "pair.svg")
    assert r"against $\x$ (2)" in (tmp_path / "pair.svg").read_text(encoding="utf-8")


def test_scores_without_tiers_raise():
    with pytest.raises(ValueError, match=r"spm\.tiers"):
        spm.plot.ranked_scores(SCORES)


def test_top_genes_are_listed_by_symbol():
    ax = spm.plot.ranked_scores(
        spm.tiers(SCORES), n_labels=2, symbols={7: "TP63"}, ax=spm.plot.new_axis()
    )
    assert ax.texts[0].get_text() == "Top genes\n1. TP63\n2. 6"


def test_volcano_colors_and_names_the_significant_genes(cohort):
    markers = spm.find_markers(*cohort, symbols={"G3": "KRT5"})
    ax = spm.plot.volcano(markers["A", "B"], n_labels=3, ax=spm.plot.new_axis())
    lowered, _, raised = ax.lines[:3]
    assert (lowered.get_label(), raised.get_label()) == ("lowered (3)", "raised (3)")
    expected = markers["A", "B"].scores.loc[["G3", "G4", "G5"]]
    assert raised.get_xdata() == pytest.approx(expected["log2_fold_change"].tolist())
    assert raised.get_ydata() == pytest.approx((-np.log10(expected["p_value"])).tolist())
    assert {text.get_text() for text in ax.texts} == {"G0", "G1", "G2", "KRT5", "G4", "G5"}
    with pytest.raises(ValueError, match="one pair"):
        spm.plot.volcano(markers)


@pytest.mark.filterwarnings("error")
def test_volcano_without_scores_is_drawn(tmp_path):
    markers = spm.find_markers(np.zeros((4, 3)), [0, 0, 1, 1], scale="linear")
    ax = spm.plot.volcano(markers, ax=spm.plot.new_axis())
    spm.plot.save_figure(ax, tmp_path / "volcano.svg")
    assert ax.lines[1].get_label() == "other (0)"
