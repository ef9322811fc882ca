import pickle
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import config_context, metrics
from sklearn import model_selection as selection
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import ExtraTreeClassifier

import spm

X, y = spm.datasets.load_breast_grade()


class RecordingClassifier(ClassifierMixin, BaseEstimator):
    """Records the rows that it trains on; column 0 of X is the row number."""

    training_rows: ClassVar[list] = []

    def fit(self, X, y):
        self.training_rows.append(X[:, 0].astype(int))
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.classes_[0])


def record_splits(labels, **options):
    RecordingClassifier.training_rows.clear()
    rows = np.arange(len(labels))[:, None]
    validated = spm.evaluate(RecordingClassifier(), rows, labels, **options).predictions
    return [
        (train, validated.loc[n].index.to_numpy())
        for n, train in enumerate(RecordingClassifier.training_rows, 1)
    ]


@pytest.mark.parametrize(
    ("sizes", "n_train", "expected"),
    [
        ((30, 83), None, [20, 20]),
        ((130, 200), None, [80, 80]),
        ((2, 5), None, [1, 1]),
        ((30, 83), 29, [29, 29]),
        ((30, 83), {0: 10, 1: 50}, [10, 50]),
    ],
)
def test_each_round_draws_per_class_and_validates_on_the_rest(sizes, n_train, expected):
    labels = np.repeat([0, 1], sizes)
    splits = record_splits(labels, n_train=n_train, n_rounds=6)
    assert len(splits) == 6
    assert len({tuple(train) for train, _ in splits}) > 1
    for train, test in splits:
        assert np.bincount(labels[train]).tolist() == expected
        assert sorted([*train, *test]) == list(range(len(labels)))


@pytest.mark.filterwarnings("ignore:In . of . rounds")
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 7)), max_size=25), st.integers(0, 99))
def test_no_patient_is_on_both_sides(extra_samples, seed):
    labels, patients = np.array(
        [(c, 10 + 2 * c + p) for c in range(3) for p in range(2)] + extra_samples
    ).T
    for train, test in record_splits(labels, groups=patients, n_rounds=2, random_state=seed):
        assert not set(patients[train]) & set(patients[test])
        assert set(labels[train]) == set(labels[test]) == {0, 1, 2}
        assert set(patients[train]) | set(patients[test]) == set(patients)


def test_paired_samples_train_together_and_all_are_used():
    labels, patients = np.tile([0, 1], 12), np.repeat(range(12), 2)
    for train, test in record_splits(labels, groups=patients, n_train=8, n_rounds=5):
        assert (len(train), len(test)) == (16, 8)


def test_a_short_draw_is_reported():
    with pytest.warns(UserWarning, match="fewer than 8"):
        record_splits(np.repeat([0, 1], 6), groups=np.repeat(range(4), 3), n_rounds=2)


@pytest.mark.parametrize("options", [{"n_rounds": 10}, {"cv": 4}])
def test_groups_stop_replicates_from_inflating_accuracy(options):
    rng = np.random.default_rng(0)
    patients = np.repeat(range(60), 3)
    values, labels = rng.normal(size=(60, 20))[patients], patients % 2
    values += rng.normal(scale=0.5, size=values.shape)  # too much noise for a duplicate
    nearest = KNeighborsClassifier(1)
    assert spm.evaluate(nearest, values, labels, **options).balanced_accuracy > 0.85
    assert (
        spm.evaluate(nearest, values, labels, groups=patients, **options).balanced_accuracy < 0.65
    )


def test_measures_equal_scikit_learns():
    cv = selection.StratifiedKFold(4)
    result = spm.evaluate(GaussianNB(), X, y, cv=cv)
    calls = selection.cross_val_predict(GaussianNB(), X, y, cv=cv)
    probabilities = selection.cross_val_predict(GaussianNB(), X, y, cv=cv, method="predict_proba")
    by_fold = selection.cross_val_score(GaussianNB(), X, y, cv=cv, scoring="balanced_accuracy")
    table = result.per_class
    np.testing.assert_allclose(
        table[["precision", "recall", "f_measure", "n_samples"]].T,
        metrics.precision_recall_fscore_support(y, calls, average=None),
    )
    auc = metrics.roc_auc_score(y, probabilities, multi_class="ovr", average=None)
    np.testing.assert_allclose(table["auc"], auc)
    np.testing.assert_array_equal(result.confusion[[1, 2, 3]], metrics.confusion_matrix(y, calls))
    np.testing.assert_allclose(result.rounds["balanced_accuracy"], by_fold)
    assert result.summary.loc["balanced_accuracy"].tolist() == pytest.approx(
        [metrics.balanced_accuracy_score(y, calls), by_fold.std(ddof=1)]
    )
    assert result.summary.loc["accuracy", "value"] == pytest.approx((calls == y).mean())
    assert result.predictions.droplevel("round").loc[X.index, "call"].tolist() == calls.tolist()


def test_leave_one_out_does_not_reward_the_majority_guess():
    labels = np.repeat(["rare", "usual"], [2, 18])
    result = spm.evaluate(DummyClassifier(), np.zeros((20, 1)), labels, cv=selection.LeaveOneOut())
    assert result.balanced_accuracy == 0.5
    assert result.rounds["balanced_accuracy"].isna().all()
    assert result.per_class.loc["rare", "f_measure"] == 0
    assert np.isnan(result.per_class.loc["rare", "precision"])


def test_a_class_without_training_samples_has_zero_recall():
    rows = np.arange(len(y))
    result = spm.evaluate(GaussianNB(), X, y, cv=[(rows[(y != 2) & (rows < 99)], rows[99:])])
    assert result.per_class.loc[2, "recall"] == 0
    assert result.per_class["auc"].isna().tolist() == [False, True, False]


@pytest.mark.filterwarnings("ignore:Liblinear failed to converge")
@pytest.mark.parametrize(
    "model", [ExtraTreeClassifier(), make_pipeline(LinearSVC(dual=True, max_iter=100))]
)
def test_results_depend_on_the_seed_alone(model):
    def get_predictions(**options):
        return spm.evaluate(model, X, y, n_rounds=8, **options).predictions

    pd.testing.assert_frame_equal(get_predictions(), get_predictions(n_jobs=3))
    assert not get_predictions().equals(get_predictions(random_state=1))


def test_labels_and_groups_are_joined_by_id():
    patients = pd.Series(np.arange(len(y)) // 2, y.index)
    expected = spm.evaluate(GaussianNB(), X, y, n_rounds=2, groups=patients)
    shuffled = spm.evaluate(GaussianNB(), X, y[::-1], n_rounds=2, groups=patients[::-1])
    pd.testing.assert_frame_equal(shuffled.predictions, expected.predictions)


@pytest.mark.parametrize("cv", [None, 2, selection.PredefinedSplit([0, 1] * 5)])
def test_unlabelled_samples_are_dropped(cv):
    labels = ["a", "a ", "NA", "b", "b", None, "a", "b", "b", "a"]
    with pytest.warns(UserWarning, match="2 of 10 samples have no label"):
        splits = record_splits(labels, cv=cv, n_rounds=2)
    for train, test in splits:
        assert sorted([*train, *test]) == [0, 1, 3, 4, 6, 7, 8, 9]


@pytest.mark.parametrize("convert", [np.asarray, sparse.coo_array, lambda X: X.values.tolist()])
def test_other_kinds_of_matrix_give_the_same_result(convert):
    expected = spm.evaluate(KNeighborsClassifier(), X, y, n_rounds=2)
    result = spm.evaluate(KNeighborsClassifier(), convert(X), y, n_rounds=2)
    pd.testing.assert_frame_equal(result.confusion, expected.confusion)


def test_a_pipeline_may_take_text_columns_and_sees_the_callers_settings():
    table = spm.datasets.load_breast_clinical()[["er", "age"]]
    encode = make_column_transformer((OneHotEncoder(sparse_output=False), ["er"]))
    by_name = make_column_transformer((StandardScaler(), make_column_selector("positive")))
    with config_context(transform_output="pandas"):
        model = make_pipeline(encode, by_name, RidgeClassifier())
        assert spm.evaluate(model, table, y, n_rounds=2, n_jobs=2).balanced_accuracy > 0.4


def test_decision_values_serve_as_scores_only_if_they_are_per_class():
    mask = y != 2
    assert spm.evaluate(SVC(), X[mask], y[mask], n_rounds=2).per_class["auc"].min() > 0.7
    by_pair = spm.evaluate(SVC(decision_function_shape="ovo"), X, y, n_rounds=2)
    assert "auc" not in by_pair.per_class


def test_the_model_is_not_modified_and_the_result_pickles():
    model = ExtraTreeClassifier()
    result = spm.evaluate(model, X, y, n_rounds=2)
    assert vars(model) == vars(ExtraTreeClassifier())
    assert str(pickle.loads(pickle.dumps(result))) == str(result)
    expected = ["summary", "per_class", "confusion", "rounds", "predictions"]
    assert list(result.tables()) == [*expected, "confidence_intervals"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_train": 30}, "Class 1 has 30 samples.*at most 29"),
        ({"n_train": 0.5}, "n_train=0.5 must be an integer"),
        ({"n_train": {1: 5}}, "the classes are 1, 2, 3"),
        ({"n_rounds": 0}, "n_rounds=0 must be"),
        ({"n_jobs": 0}, "n_jobs=0 must be"),
        ({"n_permutations": -1}, "n_permutations=-1 must be"),
        ({"random_state": "a"}, "random_state='a' must be"),
        ({"cv": 1}, "cv=1 must be"),
        ({"cv": 99}, "cv=99 exceeds the size of the largest class"),
        ({"layer": "counts"}, "only to an AnnData"),
        ({"y": "grade"}, "requires X to be an AnnData"),
        ({"model": FrozenEstimator(GaussianNB().fit(X, y))}, "frozen"),
        ({"n_train": 5, "cv": 3}, "only one of them"),
        ({"cv": "loo"}, "cv must be"),
        ({"cv": []}, "no splits"),
        ({"cv": [([0, 1], [1, 2])]}, "samples that it trains on"),
        ({"cv": [([0, 1], [999])]}, "row numbers"),
        ({"cv": selection.KFold(3), "groups": np.arange(196) % 9}, "both sides"),
        ({"groups": y.where(y != 1, 1) + (y != 1) * np.arange(196) * 9}, "Class 1 has too few"),
        ({"groups": [None] + ["p"] * 195}, "'tumour_001' have no group"),
        ({"groups": [1, 2]}, "groups should be a 1d array"),
        ({"y": [0] + [1] * 195}, "Class 0 has one sample"),
        ({"y": [1] * 196}, "one class only"),
        ({"X": X.mask(X > 14, np.inf)}, "is infinite in sample"),
        ({"X": "expression.tsv"}, "X must be a matrix"),
        ({"model": GaussianNB}, "must be a scikit-learn classifier"),
        ({"model": LinearRegression()}, "Only classifiers"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        spm.evaluate(**{"model": GaussianNB(), "X": X, "y": y, **options})


def test_a_series_of_sequences_is_joined_by_id():
    ids = [f"u{i}" for i in range(20)]
    sequences, y = pd.Series([list("abc"), list("cba")] * 10, ids), pd.Series([0, 1] * 10, ids)
    model = make_pipeline(spm.PatternFeatures(), RidgeClassifier())
    assert spm.evaluate(model, sequences, y.sort_values(), n_rounds=2).balanced_accuracy == 1


def test_the_seed_reaches_a_splitter_without_one():
    X, y = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 2
    cv = selection.KFold(3, shuffle=True)
    first, second = (spm.evaluate(RidgeClassifier(), X, y, cv=cv) for _ in range(2))
    assert first.predictions.equals(second.predictions)
    assert cv.random_state is None


@pytest.mark.parametrize(
    ("ids", "n_groups"),
    [
        (["007", "7", "2.1", "2.10"], 4),
        ([str(20240101120000001 + i) for i in range(4)], 4),
        (pd.array([20240101120000001 + i for i in range(4)], "Int64"), 4),
        (["PT1", "pt1 ", "PT2", "pt2"], 2),
    ],
)
def test_groups_are_ids_in_any_letter_case(ids, n_groups):
    groups = pd.Series(ids).repeat(len(X) // 4).set_axis(X.index)
    result = spm.evaluate(DummyClassifier(), X, y, cv=selection.LeaveOneGroupOut(), groups=groups)
    assert len(result.rounds) == n_groups


def test_a_search_by_patient_gets_the_groups():
    grid = {"strategy": ["constant"], "constant": [2]}
    search = selection.GridSearchCV(DummyClassifier(), grid, cv=selection.GroupKFold(2))
    result = spm.evaluate(search, X, y, cv=2, groups=np.arange(len(X)) // 2)
    assert result.balanced_accuracy == pytest.approx(1 / 3)
