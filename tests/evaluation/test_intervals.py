"""Confidence intervals and paired comparisons. benchmarks/evaluation measures their coverage."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

import spm
from spm.evaluation._intervals import Sampling, compute_auc, estimate_proportion

X, y = spm.datasets.load_breast_grade()


def score_counts(*classes):
    """Return the intervals for (number correct, size) of each class."""
    labels = np.repeat(range(len(classes)), [size for _, size in classes])
    is_correct = np.concatenate([np.arange(size) < count for count, size in classes])
    calls = np.where(is_correct, labels, (labels + 1) % len(classes))
    return spm.score_calls(calls, labels).confidence_intervals


def make_calls(scores):
    return pd.DataFrame({"call": (scores > 0).astype(int), "score_0": 0, "score_1": scores})


@pytest.mark.parametrize("count", [0, 2, 9, 13, 15])
def test_recall_has_wilsons_interval(count):
    expected = stats.binomtest(count, 15).proportion_ci(method="wilson")
    actual = score_counts((count, 15), (30, 40)).loc["recall_0"]
    assert actual.tolist() == pytest.approx([count / 15, *expected], abs=1e-9)


def test_the_score_statistic_is_critical_at_the_bounds_of_balanced_accuracy():
    counts, sizes = np.array([12, 30]), np.array([15, 40])
    intervals = score_counts(*zip(counts, sizes, strict=True))
    for bound in intervals.loc["balanced_accuracy", ["lower", "upper"]]:
        # The recalls with this mean that have the highest likelihood, by grid search.
        recalls = bound + np.outer(np.linspace(-1, 1, 100_001) * min(bound, 1 - bound), [1, -1])
        best = recalls[np.nanargmax(stats.binom.logpmf(counts, sizes, recalls).sum(axis=1))]
        standard_error = np.sqrt((best * (1 - best) / sizes).sum()) / 2
        assert abs(np.mean(counts / sizes) - bound) / standard_error == pytest.approx(1.96, 1e-3)


def test_exact_coverage_with_fifteen_samples_in_each_class():
    counts = np.arange(16)
    labels, rows = np.repeat([0, 1], 15), np.arange(30)
    bounds = np.array(
        [
            estimate_proportion(
                rows % 15 < np.repeat([a, b], 15), [labels == 0, labels == 1], Sampling(rows, rows)
            )[1:]
            for a in counts
            for b in counts
        ]
    )
    for recalls in [(0.5, 0.5), (0.6, 0.85), (0.8, 0.8), (0.9, 0.96), (0.95, 0.95), (0.98, 0.98)]:
        weights = np.outer(*(stats.binom.pmf(counts, 15, recall) for recall in recalls)).ravel()
        is_covered = (bounds[:, 0] <= np.mean(recalls)) & (np.mean(recalls) <= bounds[:, 1])
        assert 0.92 <= weights[is_covered].sum() <= 0.985


def test_perfect_predictions_have_intervals_of_positive_width():
    labels = np.repeat([0, 1], 15)
    intervals = spm.score_calls(make_calls(labels - 0.5), labels).confidence_intervals
    assert (intervals[["estimate", "upper"]] == 1).all(axis=None)
    assert intervals["lower"].between(0.7, 0.95).all()


def test_auc_and_its_variance_equal_delongs_definition():
    rng = np.random.default_rng(0)
    is_member, rows = np.arange(50) < 20, np.arange(50)
    scores = (rng.normal(size=50) + is_member).round(1)
    pairs = (1 + np.sign(scores[is_member, None] - scores[~is_member])) / 2
    auc = compute_auc(is_member, scores, Sampling(rows, rows))
    assert auc.estimate == pytest.approx(roc_auc_score(is_member, scores))
    expected = pairs.mean(axis=1).var() / 20 + pairs.mean(axis=0).var() / 30
    assert np.square(auc.influences).sum() == pytest.approx(expected)


def test_an_absent_class_has_no_recall():
    intervals = spm.score_calls(["a", "b", "c", None], ["a", "b", "b", "a"]).confidence_intervals
    assert intervals.loc["recall_c"].isna().all()
    assert intervals.loc["balanced_accuracy", "estimate"] == 0.5


def test_more_rounds_do_not_count_as_more_samples():
    def compute_width(**options):
        result = spm.evaluate(GaussianNB(), X.to_numpy(), y, **options)
        _, lower, upper = result.confidence_intervals.loc["balanced_accuracy"]
        return upper - lower

    assert compute_width(n_rounds=100) == pytest.approx(compute_width(n_rounds=20), rel=0.15)
    assert compute_width(n_rounds=100) > 0.12


def test_samples_of_one_patient_do_not_count_as_independent():
    rows = np.repeat(np.arange(len(y)), 4)
    split = np.arange(100), np.arange(100, 196)
    single = spm.evaluate(GaussianNB(), X, y, cv=[split])
    cv = [[np.flatnonzero(np.isin(rows, side)) for side in split]]
    repeated = spm.evaluate(
        GaussianNB(), X.to_numpy()[rows], y.to_numpy()[rows], cv=cv, groups=rows
    )
    np.testing.assert_allclose(
        repeated.confidence_intervals[:5], single.confidence_intervals[:5], atol=0.03
    )


def test_a_comparison_is_paired_and_joined_by_id():
    labels = np.repeat([0, 1], 100)
    scores = labels - 0.5 + np.random.default_rng(0).normal(size=200)
    worse_scores = scores.copy()
    worse_scores[np.flatnonzero((scores > 0) == labels)[::10]] *= -1
    n_changed = (scores != worse_scores).sum()
    a, b = make_calls(scores), make_calls(worse_scores)
    result = spm.compare_predictions(a, b[::-1], pd.Series(labels)[::-1])
    assert result.difference == pytest.approx(n_changed / 200)
    assert 0 < result.lower < result.difference < result.upper < 0.12
    assert result.p_value < 0.002
    expected = [roc_auc_score(labels, scores), roc_auc_score(labels, worse_scores)]
    assert result.table.loc["auc", ["a", "b"]].tolist() == pytest.approx(expected)
    swapped = spm.compare_predictions(b, a, labels)
    assert (swapped.upper, swapped.p_value) == pytest.approx((-result.lower, result.p_value))
    assert f"difference {result.difference:.3f} (95% CI" in str(result)


def test_equal_predictions_do_not_differ():
    calls = make_calls(np.linspace(-1, 1, 30))
    table = spm.compare_predictions(calls, calls, np.arange(30) % 2).table
    assert table[["difference", "p_value"]].to_numpy().tolist() == [[0, 1], [0, 1]]
    assert (table["lower"] < 0).all()


def test_a_comparison_requires_the_same_samples():
    calls = pd.Series([0, 1, 1], list("abc"))
    with pytest.raises(ValueError, match="3 samples and calls_b has 2"):
        spm.compare_predictions(calls, calls[:2], calls)
    with pytest.raises(ValueError, match="calls_b has no entry for samples 'c'"):
        spm.compare_predictions(calls, calls.set_axis(list("abd")), calls)
