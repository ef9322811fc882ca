"""Cohorts, permutations, survival outcomes, and input other than pandas frames."""

import tracemalloc
from typing import ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, LeaveOneOut
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import spm
from spm.classify._concordance import compute_concordance_index
from spm.evaluation._cross_validation import cross_validate_briefly
from spm.evaluation._design import Design
from spm.evaluation._samples import Samples

X, y = spm.datasets.load_breast_grade()
OUTCOME = spm.datasets.load_breast_clinical()[["days", "metastasis"]]
COHORTS = pd.Series(np.resize(["Oslo", "Lyon", "Graz"], len(X)), X.index)


class CohortRecorder(GaussianNB):
    training_cohorts: ClassVar[list] = []

    def fit(self, X, y, cohorts=None):
        assert len(cohorts) == len(y)
        self.training_cohorts.append(sorted(set(cohorts)))
        return super().fit(X, y)


class EventCentroid(BaseEstimator):
    def fit(self, X, y):
        X = np.asarray(X)
        self.weights_ = X[y["event"]].mean(axis=0) - X.mean(axis=0)
        return self

    def predict(self, X):
        return np.asarray(X) @ self.weights_


def test_each_cohort_is_left_out_and_named():
    result = spm.evaluate(GaussianNB(), X, y, cohorts=COHORTS[::-1])
    assert result.rounds["cohort"].tolist() == ["Graz", "Lyon", "Oslo"]
    for name, row in result.per_cohort.iterrows():
        mask = name == COHORTS
        predictions = GaussianNB().fit(X[~mask], y[~mask]).predict(X[mask])
        expected = spm.score_calls(predictions, y[mask]).confidence_intervals.iloc[0]
        assert row.iloc[:3].tolist() == pytest.approx(expected.tolist())
    assert "3 held-out cohorts" in str(result)
    assert "Lyon" in str(result)


def test_cohorts_reach_the_last_step_of_a_search_over_a_pipeline():
    model = GridSearchCV(make_pipeline(StandardScaler(), CohortRecorder()), {}, cv=2)
    spm.evaluate(model, X, y, cohorts=COHORTS)
    expected = [["Lyon", "Oslo"], ["Graz", "Oslo"], ["Graz", "Lyon"]]
    assert CohortRecorder.training_cohorts[2::3] == expected


def test_cohorts_with_folds_are_reported_by_name():
    result = spm.evaluate(GaussianNB(), X, y, cohorts=COHORTS, cv=4)
    assert len(result.rounds) == 4
    assert result.per_cohort["n_samples"].to_dict() == COHORTS.value_counts().to_dict()


def test_cohorts_of_one_class_cannot_train_alone():
    cohorts = np.where((y == 3) & (np.arange(len(y)) < 50), "small", "large")
    with pytest.warns(UserWarning, match="'large' is not validated"):
        result = spm.evaluate(GaussianNB(), X, y, cohorts=cohorts)
    assert result.per_cohort["n_classes"].to_dict() == {"small": 1}
    with pytest.raises(ValueError, match="confounded"):
        spm.evaluate(GaussianNB(), X, y == 3, cohorts=y == 3)
    with pytest.raises(ValueError, match="one cohort"):
        spm.evaluate(GaussianNB(), X, y, cohorts=["a"] * len(y))


def test_permutations_give_a_p_value_and_change_nothing_else():
    plain = spm.evaluate(GaussianNB(), X.to_numpy(), y, cv=3)
    result = spm.evaluate(GaussianNB(), X.to_numpy(), y, cv=3, n_permutations=39)
    assert (plain.p_value, result.p_value) == (None, 1 / 40)
    assert result.tables()["summary"].loc["p_value", "value"] == 1 / 40
    assert "p = 0.025 (39 permutations)" in str(result)
    assert result.permutation_scores.mean() == pytest.approx(1 / 3, abs=0.03)
    pd.testing.assert_frame_equal(result.predictions, plain.predictions)
    parallel = spm.evaluate(GaussianNB(), X.to_numpy(), y, cv=3, n_permutations=39, n_jobs=2)
    np.testing.assert_array_equal(parallel.permutation_scores, result.permutation_scores)


def test_noise_is_named_as_chance():
    labels = np.random.default_rng(0).permutation(y)
    result = spm.evaluate(GaussianNB(), X.to_numpy(), labels, n_rounds=2, n_permutations=19)
    assert result.p_value > 0.05
    assert "not significantly better than chance (0.333)" in result.format_headline()


@pytest.mark.parametrize("labels", [np.repeat([0, 1, 1, 0], 6), np.tile([0, 1], 12)])
def test_permutations_preserve_groups_and_cohorts(labels):
    groups, cohorts = np.arange(24) // 2, np.arange(24) // 12
    samples = Samples.from_input(None, np.zeros((24, 1)), labels)
    design = Design(samples, None, 1, None, groups, cohorts)
    codes = design.permute_labels(np.random.RandomState(0)).codes
    assert (codes != labels).any()
    for permuted, original in zip(codes.reshape(2, 6, 2), labels.reshape(2, 6, 2), strict=True):
        assert sorted(permuted.sum(axis=1)) == sorted(original.sum(axis=1))


def test_a_generator_is_a_random_state():
    first, second, third = (
        spm.evaluate(GaussianNB(), X, y, n_rounds=2, random_state=np.random.default_rng(seed))
        for seed in (1, 1, 2)
    )
    assert first.predictions.equals(second.predictions)
    assert not first.predictions.equals(third.predictions)


def test_a_survival_model_is_scored_within_each_fold():
    result = spm.evaluate(EventCentroid(), X, OUTCOME[::-1], cv=4, n_permutations=19)
    by_fold = [
        compute_concordance_index(fold["time"], fold["event"], fold["risk_score"])
        for _, fold in result.predictions.groupby("round")
    ]
    assert result.rounds["c_index"].tolist() == pytest.approx(by_fold)
    assert result.predictions.droplevel("round")["time"].to_dict() == OUTCOME["days"].to_dict()
    estimate, lower, upper = result.confidence_intervals.loc["c_index"]
    assert 0.5 < lower < estimate == result.c_index < upper < 0.8
    assert result.p_value == 0.05


def test_survival_models_use_holdout_rounds_and_cohorts():
    result = spm.evaluate(EventCentroid(), X, OUTCOME, n_rounds=3)
    assert result.rounds["n_train"].tolist() == [130] * 3
    by_cohort = spm.evaluate(EventCentroid(), X, OUTCOME, cohorts=COHORTS)
    assert by_cohort.per_cohort["c_index"].tolist() == by_cohort.rounds["c_index"].tolist()
    assert "Use fewer folds" in str(
        spm.evaluate(EventCentroid(), X[:30], OUTCOME, cv=LeaveOneOut())
    )


def test_brief_cross_validation_adapts_to_small_classes():
    assert len(cross_validate_briefly(GaussianNB(), X, y).rounds) == 5
    assert len(cross_validate_briefly(GaussianNB(), X[:7], [0, 1] * 3 + [0]).rounds) == 3
    assert cross_validate_briefly(GaussianNB(), X[:5], [0, 1, 0, 1, 0]) is None


@pytest.mark.parametrize("convert", [pl.from_pandas, lambda X: pa.table(X.reset_index(drop=True))])
def test_frames_of_other_libraries_keep_their_gene_names(convert):
    expected = spm.evaluate(spm.SignatureClassifier(), X, y, n_rounds=2)
    result = spm.evaluate(spm.SignatureClassifier(), convert(X), pl.from_pandas(y), n_rounds=2)
    pd.testing.assert_frame_equal(result.genes, expected.genes)
    pd.testing.assert_frame_equal(result.confusion, expected.confusion)


def test_sparse_input_is_not_densified():
    values = sparse.random_array((2000, 20_000), density=0.005, format="csr", rng=0)
    tracemalloc.start()
    try:
        spm.evaluate(BernoulliNB(), values, np.arange(2000) % 2, cv=2)
        assert tracemalloc.get_traced_memory()[1] < 2000 * 20_000 * 8 / 3
    finally:
        tracemalloc.stop()


def test_predictions_that_only_follow_the_cohort_are_not_above_chance():
    rng = np.random.default_rng(0)
    cohorts = np.repeat(np.arange(4), 50)
    y = (np.arange(200) % 10 == 0) ^ (cohorts % 2 == 1)  # 10% or 90% of a cohort
    X = rng.normal(size=(200, 3)) + 10 * (cohorts[:, None] % 2)
    result = spm.evaluate(LogisticRegression(), X, y, cohorts=cohorts)
    assert result.balanced_accuracy == pytest.approx(0.9)
    assert result.chance_level == pytest.approx(0.9)
    assert not result.is_above_chance
    assert "differ in class mix" in str(result)
    assert spm.evaluate(
        LogisticRegression(), X + 20 * y[:, None], y, cohorts=cohorts
    ).is_above_chance
