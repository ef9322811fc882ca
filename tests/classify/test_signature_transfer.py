"""Training a signature with several cohorts, or with reference samples."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.metrics import balanced_accuracy_score

import spm


def add_platform_offsets(X, seed, std=1.0):
    return X + np.random.default_rng(seed).normal(0, std, X.shape[1])


def pool_cohorts(**cohorts):
    """Return X, y and the cohort of each sample, from named (X, y) pairs."""
    X, y = (
        pd.concat([pair[index].add_prefix(name, axis=0) for name, pair in cohorts.items()])
        for index in (0, 1)
    )
    return X, y, pd.Series([name for name, pair in cohorts.items() for _ in pair[1]], X.index)


def test_a_one_class_cohort_changes_no_score(make_cohort):
    X, y = make_cohort(n_genes=200, effect=0.7)
    X_other, y_other = make_cohort((80, 0), n_genes=200, seed=1, effect=0.7)
    X_other = add_platform_offsets(X_other, 0).iloc[:, :50]
    pooled_X, pooled_y, cohorts = pool_cohorts(first=(X, y), second=(X_other, y_other))
    with pytest.warns(UserWarning, match="'second' has one class only"):
        model = spm.SignatureClassifier().fit(pooled_X, pooled_y, cohorts=cohorts)
    assert np.array_equal(
        model.class_scores(X), spm.SignatureClassifier().fit(X, y).class_scores(X)
    )


def test_classes_are_compared_within_cohorts(make_cohort):
    X_first, y_first = make_cohort((70, 8), n_genes=300, effect=0.8)
    X_second, y_second = make_cohort((8, 70), n_genes=300, effect=0.8, seed=1)
    X, y, cohorts = pool_cohorts(
        first=(X_first, y_first), second=(add_platform_offsets(X_second, 0), y_second)
    )
    X_new, y_new = make_cohort((100, 100), n_genes=300, effect=0.8, seed=2)
    model = spm.SignatureClassifier(20).fit(X, y, cohorts=cohorts[::-1])  # joined by id
    assert model.score(X_new, y_new) > 0.9
    assert spm.SignatureClassifier(20).fit(X, y).score(X_new, y_new) < 0.7


def test_only_genes_that_all_cohorts_measure_are_used(make_cohort):
    X_second, y_second = make_cohort((5, 5), seed=1)
    X, y, cohorts = pool_cohorts(first=make_cohort(), second=(X_second.iloc[:, 3:], y_second))
    model = spm.SignatureClassifier().fit(X, y, cohorts=cohorts)
    assert set(model.genes_) <= set(X.columns[3:])


def test_classes_that_are_confounded_with_cohorts_are_an_error(make_cohort):
    X, y = make_cohort((10, 10, 10))
    for cohorts in y, y == "c":
        with pytest.raises(ValueError, match="confounded with cohorts"):
            spm.SignatureClassifier().fit(X, y, cohorts=cohorts)
    linked_cohorts = np.arange(30) < 15  # both have class b
    assert spm.SignatureClassifier().fit(X, y, cohorts=linked_cohorts).score(X, y) > 0.95


def test_invalid_cohorts_are_named(make_cohort):
    X, y = make_cohort()
    with pytest.raises(ValueError, match="cohorts is missing for samples 's0'"):
        spm.SignatureClassifier().fit(X, y, cohorts=[None] + ["first"] * 59)
    with pytest.raises(ValueError, match="cohorts should be a 1d array"):
        spm.SignatureClassifier().fit(X, y, cohorts=["first"] * 5)


@pytest.fixture(scope="module")
def shifted_platform(make_cohort):
    """Training data, and a platform whose offsets move every sample towards class a."""
    X_new, y_new = make_cohort((150, 150), n_genes=100, effect=0.7, seed=1)
    X_new.iloc[:, :16] += 0.5 * np.r_[np.resize([1, -1], 8), np.resize([-1, 1], 8)]
    return make_cohort((60, 60), n_genes=100, effect=0.7), (X_new, y_new)


@pytest.mark.parametrize("second_class_count", [10, 3, 17])
def test_reference_samples_correct_a_shift(shifted_platform, second_class_count):
    training, (X_new, y_new) = shifted_platform
    X_reference = X_new[130 + second_class_count : 150 + second_class_count]
    X_test, y_test = X_new.drop(X_reference.index), y_new.drop(X_reference.index)
    unadapted = spm.SignatureClassifier().fit(*training)
    adapted = spm.SignatureClassifier().fit(*training, X_reference=X_reference)
    assert balanced_accuracy_score(y_test, unadapted.predict(X_test)) < 0.88
    assert balanced_accuracy_score(y_test, adapted.predict(X_test)) > 0.93


@pytest.mark.parametrize("sizes", [(40, 40), (30,) * 5])
@pytest.mark.parametrize("reference_size", [1, 20])
def test_a_one_class_reference_does_no_harm(make_cohort, sizes, reference_size):
    X_new, y_new = make_cohort(sizes, n_genes=100, seed=1)
    X_new = add_platform_offsets(X_new, 0, 0.5)
    model = spm.SignatureClassifier().fit(
        *make_cohort(sizes, n_genes=100), X_reference=X_new[:reference_size]
    )
    assert model.score(X_new, y_new) > 0.97


def test_the_reference_restricts_the_genes_and_is_not_needed_later(shifted_platform, tmp_path):
    training, (X_new, _) = shifted_platform
    X_reference = X_new.iloc[::15, 4:].assign(g4=0.0, g5=np.nan, other=1.0).iloc[:, ::-1]
    model = spm.SignatureClassifier().fit(*training, X_reference=X_reference)
    assert set(model.genes_) <= set(X_new.columns[6:])
    calls = model.calls(X_new.iloc[:, 6:])
    assert (calls["coverage"] == 1).all()
    spm.save_model(model, tmp_path / "model.json")
    loaded = spm.load_model(tmp_path / "model.json")
    assert_frame_equal(loaded.calls(X_new.iloc[[7], 6:]), calls.iloc[[7]], check_exact=True)


def test_an_invalid_reference_is_named(shifted_platform):
    training, (X_new, _) = shifted_platform
    for X_reference in X_new.add_prefix("probe_"), X_new[:0], X_new.iloc[:, :1], X_new[:3] * 0:
        with pytest.raises(ValueError, match="X_reference"):
            spm.SignatureClassifier().fit(*training, X_reference=X_reference)
    with pytest.raises(spm.CentredCohortError, match="reference"):
        spm.SignatureClassifier().fit(*training, X_reference=X_new - X_new.mean())
