import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from reference import signature as reference
from scipy import sparse
from scipy.stats import rankdata
from sklearn.metrics import balanced_accuracy_score

import spm
from spm.classify._ranks import compute_sample_ranks
from spm.classify._signatures import moments


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("gene_count", [1, 63, 64, 65])
def test_ranks_agree_with_scipy(dtype, gene_count):
    rng = np.random.default_rng(0)
    values = rng.integers(-5, 6, (9, gene_count)).astype(dtype)
    values[1] *= 0  # both signs of zero
    values[2] = 1 + np.finfo(dtype).eps * values[2]
    values[3] *= np.finfo(dtype).smallest_subnormal
    values[rng.random(values.shape) < 0.2] = values[0] = np.nan
    measured_counts = np.maximum((~np.isnan(values)).sum(axis=1, keepdims=True), 1)
    expected = (rankdata(values, axis=1, nan_policy="omit") - 0.5) / measured_counts
    assert np.allclose(compute_sample_ranks(values), expected, equal_nan=True)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("missing_fraction", [0, 0.1])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_moments_agree_with_the_reference(convert, missing_fraction, n_jobs, monkeypatch):
    monkeypatch.setattr(moments, "_BLOCK_VALUE_COUNT", 200)
    rng = np.random.default_rng(0)
    values = rng.integers(-2, 5, (23, 40)) * (rng.random((23, 40)) < 0.5) * 1.0
    values[rng.random(values.shape) < missing_fraction] = np.nan
    values[3], values[4] = 0, np.arange(1, 41)
    design, fold_indices, columns = rng.random((23, 3)), np.arange(23) % 3, np.arange(2, 40)
    actual = moments.accumulate_moments(convert(values), columns, design, fold_indices, n_jobs)
    expected = reference.compute_moments(values[:, columns], design, fold_indices)
    assert np.allclose(actual.sums, expected[0], atol=2e-3)
    assert np.allclose(actual.squares, expected[1], atol=5e-3)


@pytest.mark.parametrize("rule_length", [2, 3, 4])
def test_scores_agree_with_the_reference(make_cohort, rule_length, tmp_path):
    X, y = make_cohort((20, 15, 10))
    X = X.round()
    model = spm.SignatureClassifier(12, rule_length=rule_length).fit(X, y)
    assert model.score(X, y) > 0.9
    spm.save_model(model, tmp_path / "model.json")
    rules = json.loads((tmp_path / "model.json").read_text())["rules"]
    assert max(len(rule["itemsets"]) for rule in rules) == rule_length
    assert np.array_equal(model.rule_weights_, [rule["weights"] for rule in rules])
    X_new = X[::5].mask(np.random.default_rng(0).random(X[::5].shape) < 0.1)
    expected = [reference.compute_scores(rules, sample) for _, sample in X_new.iterrows()]
    assert np.allclose(model.class_scores(X_new), expected, atol=1e-3)


@pytest.mark.parametrize(("sizes", "max_count"), [((20, 20), 200), ((20, 20, 20), 300)])
def test_max_genes_limits_the_model(make_cohort, sizes, max_count):
    X, y = make_cohort(sizes, n_genes=600, effect=0)
    model = spm.SignatureClassifier().fit(X, y)
    assert max_count * 0.5 < len(model.genes_) <= max_count
    assert all(0 < len(genes) <= 100 for genes in model.class_genes_.values())
    small = spm.SignatureClassifier(5, rule_length=3).fit(X, y)
    assert len(small.genes_) <= (5 if len(sizes) == 2 else 15)


def test_many_classes_share_a_total_gene_limit():
    rng = np.random.default_rng(0)
    y = np.arange(320) % 40
    means = rng.normal(8, 2, 1500) + 3 * (np.arange(1500) // 10 == y[:, None])
    X, X_new = rng.normal(means, 1, (2, *means.shape))
    model = spm.SignatureClassifier().fit(X, y)
    assert len(model.genes_) <= 800
    assert model.score(X_new, y) > 0.95


def test_a_single_gene_outweighs_many_noise_genes():
    rng = np.random.default_rng(0)
    y = np.arange(100) % 2
    means = rng.normal(8, 1.5, 2000) + 4 * (np.arange(2000) == 0) * y[:, None]
    X, X_new = rng.normal(means, 1, (2, *means.shape))
    assert spm.SignatureClassifier().fit(X, y).score(X_new, y) > 0.9


def test_gene_ranking_follows_the_effects(make_cohort):
    model = spm.SignatureClassifier().fit(*make_cohort(n_genes=300))
    assert set(model.gene_ranking_.index[:6]) <= {f"g{index}" for index in range(16)}


def test_a_monotonic_transform_of_each_sample_changes_nothing(make_cohort):
    X, y = make_cohort((20, 20, 20))
    counts = (2**X).mul(np.random.default_rng(0).uniform(0.1, 10, len(X)), axis=0)
    logs, linear = (spm.SignatureClassifier().fit(values, y) for values in (X, counts))
    assert_frame_equal(logs.rules(), linear.rules(), check_exact=True)
    assert_frame_equal(logs.calls(counts), linear.calls(X), check_exact=True)


def test_ties_are_no_order(make_cohort):
    X, y = make_cohort((20, 20, 20))
    model = spm.SignatureClassifier().fit(X, y)
    blank = X[:1] * 0
    assert set(model.explain(blank)["state"]) == {"tied"}
    assert model.calls(blank)["call"].isna().all()


def test_a_rare_class_is_predicted_as_well_as_a_common_one(make_cohort):
    model = spm.SignatureClassifier().fit(*make_cohort((150, 10), effect=0.8))
    X, y = make_cohort((200, 200), effect=0.8, seed=1)
    assert (model.predict(X) == y).groupby(y).mean().min() > 0.8


def test_mislabelled_samples_do_not_drag_the_boundary(make_cohort):
    X, y = make_cohort((150, 150), effect=0.8)
    y[:45] = "b"  # they pull b's mean, and the midpoint with it, towards a
    model = spm.SignatureClassifier().fit(X, y)
    scores = pd.Series(model.decision_function(X), X.index)
    midpoint = scores.groupby(y).mean().mean()
    true_midpoint = (scores[:150].mean() + scores[150:].mean()) / 2
    assert midpoint < 0 < true_midpoint  # the boundary is at 0


def test_model_transfers_to_a_platform_with_other_gene_levels(make_cohort):
    model = spm.SignatureClassifier().fit(*make_cohort(n_genes=200))
    X, y = make_cohort((50, 50), n_genes=200, seed=1)
    other = 2 ** (X + np.random.default_rng(0).normal(0, 0.8, 200))
    assert balanced_accuracy_score(y, model.predict(other.iloc[:, :170])) > 0.9


def test_probabilities_are_calibrated_out_of_fold(make_cohort):
    X, y = make_cohort((500, 500), n_genes=200, effect=0.4)
    excess = []
    for seed in range(1, 7):  # the sampling error of one training set is about 0.03
        training = make_cohort((80, 80), n_genes=200, effect=0.4, seed=seed)
        calls = spm.SignatureClassifier().fit(*training).calls(X)
        probabilities = calls.filter(like="probability_")
        assert probabilities.idxmax(axis=1).equals("probability_" + calls["call"])
        excess.append(probabilities.max(axis=1).mean() - (calls["call"] == y).mean())
    assert abs(np.mean(excess)) < 0.04


def test_rules_fitted_to_noise_have_low_confidence(make_cohort):
    X, y = make_cohort((40, 40), n_genes=2000, effect=0)
    model = spm.SignatureClassifier().fit(X, y)
    assert model.score(X, y) > 0.9
    new = make_cohort((40, 40), n_genes=2000, effect=0, seed=1)[0]
    assert model.predict_proba(new).max(1).mean() < 0.6


def test_missing_values_in_training(make_cohort):
    X, y = make_cohort()
    X_missing = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    X_missing.loc[y == "a", "g0"] = X_missing.loc["s1"] = np.nan
    model = spm.SignatureClassifier().fit(X_missing, y)
    assert "g0" not in model.genes_
    assert model.score(*make_cohort(seed=1)) > 0.95


@pytest.mark.parametrize(
    "parameters", [{"max_genes": 1}, {"rule_length": 1}, {"max_genes": 2.5}], ids=str
)
def test_invalid_parameters_are_named(make_cohort, parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        spm.SignatureClassifier(**parameters).fit(*make_cohort())


def test_a_longer_rule_holds_in_some_of_its_class():
    X, y = spm.datasets.load_breast_grade()
    model = spm.SignatureClassifier(rule_length=4).fit(X[y != 2], y[y != 2])
    assert all(patterns.counts.min() > 0 for patterns in model.patterns_.values())


@pytest.mark.parametrize("convert", [sparse.csr_array, sparse.csc_matrix])
def test_sparse_input_gives_the_dense_result(make_cohort, convert):
    X, y = make_cohort((25, 25, 25), n_genes=80)
    values = np.maximum(X.to_numpy() - 8.5, 0)
    expected = spm.SignatureClassifier(20).fit(values, y.to_numpy())
    actual = spm.SignatureClassifier(20).fit(convert(values), y.to_numpy())
    assert actual.rules()["rule"].tolist() == expected.rules()["rule"].tolist()
    assert np.allclose(actual.class_scores(convert(values)), expected.class_scores(values))


def test_a_large_sparse_matrix_is_never_dense():
    rng = np.random.default_rng(0)
    y = np.arange(10_000) % 2
    markers = rng.poisson(np.where(np.arange(20) % 2 == y[:, None], 2, 0.1))
    noise = sparse.random_array((10_000, 10_000), density=0.002, rng=rng)
    X = sparse.hstack([markers, noise], format="csr")
    tracemalloc.start()
    try:
        accuracy = spm.SignatureClassifier().fit(X, y).score(X, y)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert accuracy > 0.99
    assert peak_bytes < 2 * X.shape[0] * X.shape[1]  # a quarter of the dense size
