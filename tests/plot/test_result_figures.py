import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.naive_bayes import GaussianNB

import spm
from spm import plot

X, y = spm.datasets.load_breast_grade()
STABILITY = pd.DataFrame({"n_train": [5, 10], "class": "a", "frequent": [7, 900], "kept": [0, 2]})
OUTCOME = pd.DataFrame({"years": [1, 2, 4, 6, 3, 5, 8, 10], "relapse": [1, 1, 0, 1, 0, 1, 1, 0]})


def get_texts(labels):
    return [label.get_text() for label in labels]


def score_probabilities(probabilities, labels, names="ab"):
    calls = pd.DataFrame({"call": np.array(list(names))[(probabilities > 0.5).astype(int)]})
    calls[f"probability_{names[0]}"] = 1 - probabilities
    calls[f"probability_{names[1]}"] = probabilities
    return spm.score_calls(calls, labels)


def test_confusion_matrix_has_a_column_for_missing_predictions_only_if_needed():
    labels = pd.Series(list("aabb"), name="subtype")
    ax = plot.confusion_matrix(spm.score_calls(["a", None, "b", "a"], labels, data="training"))
    assert get_texts(ax.get_xticklabels()) == ["a", "b", "no call"]
    assert get_texts(ax.texts)[:3] == ["50%\n(1)", "0%\n(0)", "50%\n(1)"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Predicted subtype", "True subtype")
    assert "training data" in ax.get_title()
    ax = plot.confusion_matrix(spm.score_calls(list("ab"), list("ab")))
    assert get_texts(ax.get_xticklabels()) == ["a", "b"]
    assert "validation" not in ax.get_title()


@pytest.mark.parametrize(("grades", "drawn"), [([1, 2, 3], [1, 2, 3]), ([1, 3], [3])])
def test_roc_curves_match_the_table(grades, drawn):
    result = spm.evaluate(GaussianNB(), X[y.isin(grades)], y[y.isin(grades)], cv=3)
    ax = plot.roc_curves(result)
    areas = [np.trapezoid(line.get_ydata(), line.get_xdata()) for line in ax.lines[1:]]
    assert areas == pytest.approx(result.per_class.loc[drawn, "auc"].tolist())
    assert "validation data, 3 rounds" in ax.get_title()
    _, lower, upper = result.confidence_intervals.loc["auc_3"]
    label = get_texts(ax.get_legend().get_texts())[-1]
    assert f"n = 83 vs {y.isin(grades).sum() - 83}" in label
    assert f"{lower:.2f}\u2013{upper:.2f}" in label


def test_calibration_gives_observed_fractions_with_exact_intervals():
    probabilities = np.repeat([0.2, 0.9], 20)
    ax = plot.calibration(score_probabilities(probabilities, list("a" * 15 + "b" * 25)))
    assert ax.lines[1].get_xydata() == pytest.approx(np.array([[0.2, 0.25], [0.9, 1]]))
    actual = [segment[:, 1] for segment in ax.collections[0].get_segments()]
    expected = [stats.binomtest(count, 20).proportion_ci() for count in (5, 20)]
    assert np.array(actual) == pytest.approx(np.array(expected))


def test_kaplan_meier_curves_and_numbers_at_risk():
    analysis = spm.analyze_survival(pd.Series(list("aaaabbbb")), OUTCOME)
    ax = plot.kaplan_meier(analysis)
    assert ax.lines[0].get_xydata().tolist() == [[0, 1], [1, 0.75], [2, 0.5], [4, 0.5], [6, 0]]
    assert ax.lines[1].get_xydata().tolist() == [[4, 0.5]]
    assert ax.get_xticks().tolist() == [0, 2, 4, 6, 8, 10]
    assert get_texts(ax.texts) == ["At risk", *"a432100", *"b443221"]
    assert get_texts(ax.get_legend().get_texts()) == ["a (3 / 4)", "b (2 / 4)"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("years", "Event-free (relapse)")
    assert f"b vs a: {analysis.hazard_ratios['hazard_ratio'].iloc[0]:.2f}" in ax.get_title()
    assert f"p = {analysis.p_value:.2g}" in ax.get_title()


def test_stability_curves_draw_the_available_measures():
    ax = plot.stability_curves(STABILITY)
    assert [line.get_ydata().tolist() for line in ax.lines] == [[7, 900], [0, 2]]
    ax = plot.stability_curves(STABILITY.assign(frequent=np.nan))
    assert [line.get_ydata().tolist() for line in ax.lines] == [[0, 2]]


def test_names_remain_literal_and_legends_are_outside_the_axes():
    name = r"_$\bad{$"
    names = [f"{name}1", f"{name}2"]
    labels = pd.Series(np.repeat(names, 4), name=name)
    result = score_probabilities(np.linspace(0.1, 0.9, 8), labels, names)
    analysis = spm.analyze_survival(labels, OUTCOME.rename(columns={"relapse": "event"}))
    for ax in (
        plot.confusion_matrix(result),
        plot.roc_curves(result),
        plot.calibration(result),
        plot.kaplan_meier(analysis, time_label=name),
        plot.stability_curves(STABILITY.assign(**{"class": name})),
    ):
        assert name in plot.render_svg(ax)
        if legend := ax.get_legend():
            ax.figure.draw_without_rendering()
            assert not legend.get_window_extent().overlaps(ax.get_window_extent())


@pytest.mark.parametrize(
    ("draw", "argument", "message"),
    [
        (plot.roc_curves, spm.score_calls([1, 2], [1, 2]), "scores"),
        (plot.calibration, spm.score_calls([1, 2], [1, 2]), "has no probabilities"),
        (plot.confusion_matrix, X, "result of spm.evaluate"),
        (plot.kaplan_meier, X, "result of spm.analyze_survival"),
        (plot.stability_curves, X, "table that spm.stability returns"),
    ],
)
def test_invalid_arguments_are_named(draw, argument, message):
    with pytest.raises(ValueError, match=message):
        draw(argument)
