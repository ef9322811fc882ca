"""Predictions, explanations and label handling, for both classifiers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import spm


def test_new_samples_are_classified_correctly(fitted, make_cohort):
    X, y = make_cohort((20, 20, 20), seed=1)
    calls = fitted.calls(X)
    assert calls.index.equals(X.index)
    assert (calls["call"] == y).mean() > 0.9
    assert calls["call"].tolist() == fitted.predict(X).tolist()
    assert (calls["coverage"] == 1).all()
    assert calls["reason"].isna().all()
    assert np.array_equal(calls.filter(like="score_"), fitted.class_scores(X))


def test_prediction_is_independent_of_the_batch(fitted, new):
    new = new.mask(np.random.default_rng(0).random(new.shape) < 0.03)
    batch = fitted.calls(new)
    for sample in new.index[::4]:
        alone = fitted.calls(new.loc[[sample]])
        assert_frame_equal(alone, batch.loc[[sample]], check_exact=True, check_dtype=False)


def test_genes_are_matched_by_name(fitted, new):
    shuffled = new.assign(extra=8.0).sample(frac=1, axis=1, random_state=0)
    assert_frame_equal(fitted.calls(shuffled), fitted.calls(new), check_exact=True)


def test_numeric_gene_ids_are_names_not_positions(model, make_cohort):
    X, y = make_cohort()
    X.columns = 5000 - np.arange(X.shape[1])
    expected = model.fit(X, y).calls(X)
    assert_frame_equal(model.calls(X.iloc[:, ::-1]), expected)
    assert_frame_equal(model.calls(X.iloc[:, ::-1].rename(columns=str)), expected)
    assert set(model.genes_) <= set(X.columns)


def test_array_columns_are_matched_by_position(fitted, new):
    with pytest.warns(UserWarning, match="no gene names"):
        assert np.array_equal(fitted.predict(new.to_numpy()), fitted.predict(new))
    with pytest.raises(ValueError, match="29 features"):
        fitted.predict(new.to_numpy()[:, 1:])


def test_a_rule_with_a_missing_gene_abstains(fitted, new):
    gene = fitted.gene_ranking_.index[-1]
    uses_gene = [gene in p.items for patterns in fitted.patterns_.values() for p in patterns]
    for incomplete in new.drop(columns=gene), new.assign(**{gene: np.nan}):
        assert (fitted.firing(incomplete).isna() == uses_gene).all(axis=None)
        calls = fitted.calls(incomplete)
        assert calls["call"].notna().all()
        assert calls["coverage"].between(0.9, 1, inclusive="left").all()
        abstaining = fitted.explain(incomplete).query("state == 'missing'")
        assert len(abstaining) == sum(uses_gene) * len(new)
        assert (abstaining.filter(regex="score_|effect") == 0).all(axis=None)


def test_low_coverage_gives_no_prediction(fitted, new):
    new.loc["s3", new.columns[5:]] = np.nan
    calls = fitted.calls(new)
    assert calls.index[calls["call"].isna()].tolist() == ["s3"]
    assert "genes are measured" in calls.loc["s3", "reason"]
    assert calls.loc["s3"].filter(regex="score_|probability_").isna().all()
    assert not calls.loc["s3", "tie"]
    for method in fitted.predict, fitted.decision_function:
        with pytest.raises(ValueError, match="'s3'"):
            method(new)


def test_no_usable_rule_gives_no_prediction(fitted, new):
    calls = fitted.set_params(min_coverage=0).calls(new[["g0"]])
    assert calls["call"].isna().all()
    assert calls["reason"].str.contains("every rule").all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.rename(columns=lambda gene: f"2{gene[1:]}_at"), r"'g\d+'.*'20_at'.*probes"),
        (lambda X: X.T, "transpose"),
    ],
)
def test_other_gene_ids_are_an_error_with_examples(fitted, new, change, message):
    with pytest.raises(ValueError, match=message):
        fitted.calls(change(new))


def test_explanations_add_up_to_the_scores(fitted, new):
    new = new.mask(np.random.default_rng(0).random(new.shape) < 0.02)
    totals = fitted.explain(new).groupby("sample", sort=False).sum(numeric_only=True)
    scores = fitted.class_scores(new)
    has_prediction = ~np.isnan(scores[:, 0])
    assert has_prediction.sum() > 20
    assert np.allclose(totals.filter(like="score_")[has_prediction], scores[has_prediction])
    assert np.allclose(
        totals["effect"][has_prediction], np.diff(np.sort(scores[has_prediction]))[:, -1]
    )


def test_rules_report_their_training_supports(fitted, make_cohort):
    X, y = make_cohort((25, 20, 15))
    rules = fitted.rules()
    assert np.allclose(rules.filter(like="support_").T, fitted.firing(X).groupby(y).mean())
    for label, patterns in fitted.patterns_.items():
        class_rules = rules[rules["class"] == label]
        assert class_rules["rule"].tolist() == [str(pattern) for pattern in patterns]
        assert np.allclose(class_rules[f"support_{label}"], patterns.supports)
        assert class_rules["score"].is_monotonic_decreasing
        assert set(fitted.class_genes_[label]) == {gene for p in patterns for gene in p.items}
    assert set(fitted.genes_) == set(fitted.gene_ranking_.index)


def test_drift_finds_a_shifted_gene_but_not_another_class_mix(fitted, make_cohort):
    X, y = make_cohort((25, 20, 15))
    assert np.allclose(fitted.drift(X)["change"], 0)
    one_class = fitted.drift(X[y == "a"])
    assert one_class["change"].abs().max() > 0.3
    assert not one_class["outside"].any()
    X, y = make_cohort((200, 200, 200), effect=0.5)
    gene = fitted.fit(X, y).gene_ranking_.index[0]
    drift = fitted.drift(X.assign(**{gene: X[gene] + 20}))
    assert drift["outside"].any()
    assert drift.loc[drift["outside"], "rule"].str.contains(rf"\b{gene}\b").all()


def test_labels_are_joined_by_id_and_cleaned(model, make_cohort):
    X, y = make_cohort()
    raw_labels = y.copy()
    raw_labels[["s0", "s1", "s2", "s59"]] = ["NA", "", "a ", None]
    with pytest.warns(UserWarning, match="3 of 60 samples have no label"):
        model.fit(X, raw_labels[::-1])
    labelled_ids = X.index.drop(["s0", "s1", "s59"])
    assert model.class_counts_.tolist() == [28, 29]
    assert_frame_equal(
        model.rules(), clone(model).fit(X.loc[labelled_ids], y[labelled_ids]).rules()
    )
    assert model.score(X, raw_labels[::-1]) == model.score(X.loc[labelled_ids], y[labelled_ids])
    with pytest.raises(ValueError, match="'s7'"):
        model.fit(X, y.drop("s7"))


@pytest.mark.parametrize("sizes", [(20, 1), (20, 2), (1, 1), (15, 15, 1)])
def test_a_class_of_one_or_two_samples(model, make_cohort, sizes):
    X, y = make_cohort(sizes)
    assert model.fit(X, y).predict(X)[-1] == y.iloc[-1]


def test_one_class_is_named(model, make_cohort):
    with pytest.raises(ValueError, match="one class only, 'a'"):
        model.fit(*make_cohort((10,)))


def test_sample_ids_as_labels_raise(model, make_cohort):
    X = make_cohort((150, 150))[0]
    with pytest.raises(ValueError, match=r"300 classes.*sample ids"):
        model.fit(X, X.index)


def test_matrix_types_give_the_same_model(model, make_cohort):
    X, y = make_cohort()
    values = (X * 10).round().to_numpy()
    expected = clone(model).fit(values, y).class_scores(values)
    read_only = np.repeat(values, 2, axis=1)[:, ::2]
    read_only.flags.writeable = False
    for matrix in (
        values.astype(np.float32),
        values.astype(int),
        read_only,
        sparse.csr_array(values),
    ):
        assert np.array_equal(model.fit(matrix, y).class_scores(matrix), expected)


def test_threads_and_pickling_preserve_predictions(fitted, make_cohort, new):
    threaded = clone(fitted).set_params(n_jobs=2).fit(*make_cohort((25, 20, 15)))
    assert_frame_equal(pickle.loads(pickle.dumps(threaded)).calls(new), fitted.calls(new))


def test_platform_genes_limit_the_model(model, make_cohort):
    X, y = make_cohort()
    platform = X.columns[1::2]
    model.set_params(platform_genes=[*platform[::-1], "absent"]).fit(X, y)
    expected = clone(model).set_params(platform_genes=None).fit(X[platform], y)
    assert_frame_equal(model.calls(X[platform]), expected.calls(X))
    with pytest.raises(ValueError, match="none of platform_genes"):
        model.set_params(platform_genes=["absent"]).fit(X, y)


@pytest.mark.parametrize("as_array", [False, True])
def test_refit_on_the_best_genes(model, make_cohort, as_array):
    X, y = make_cohort()
    X = X.to_numpy() if as_array else X
    ranking = model.fit(X, y).gene_ranking_
    items = [gene for patterns in model.patterns_.values() for p in patterns for gene in p.items]
    assert ranking.to_dict() == pd.Series(items).value_counts().to_dict()
    assert ranking.is_monotonic_decreasing
    smaller = model.refit_on_best(X, y, 6)
    assert set(smaller.genes_) <= set(ranking.index[:6]) < set(model.genes_)
    assert smaller.score(X, y) > 0.9


def test_refit_on_best_does_not_leak_in_cross_validation():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 1500)), np.arange(60) % 2
    smaller = spm.SignatureClassifier().fit(X, y).refit_on_best(X, y, 20)
    assert clone(smaller).fit(X, y).platform_genes == smaller.platform_genes
    assert cross_val_score(smaller, X, y).mean() < 0.7
    smaller.set_params(platform_genes=list(smaller.platform_genes))
    assert cross_val_score(smaller, X, y).mean() > 0.8


def test_failed_fit_preserves_the_fitted_model(fitted, new):
    expected = fitted.calls(new)
    with pytest.raises(ValueError, match="one class"):
        fitted.fit(new.iloc[:, ::-1], ["a"] * len(new))
    assert_frame_equal(fitted.calls(new), expected)


def test_an_empty_cohort_has_no_calls(fitted, new):
    assert fitted.calls(new[:0]).empty
    assert fitted.explain(new[:0]).empty


@pytest.mark.parametrize(
    "parameters", [{"min_coverage": 2}, {"platform_genes": "g1"}, {"n_jobs": 0}], ids=str
)
def test_invalid_parameters_are_named(model, make_cohort, parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        model.set_params(**parameters).fit(*make_cohort())


def test_unused_columns_are_not_validated(fitted, new):
    extra = new.assign(note="text", zero=-np.inf)
    extra = pd.concat([extra, extra[["zero"]]], axis=1)
    assert_frame_equal(fitted.calls(extra), fitted.calls(new))
    with pytest.raises(ValueError, match="repeat"):
        fitted.calls(pd.concat([new, new[[fitted.genes_[0]]]], axis=1))


def test_names_that_training_lacked_are_reported(model, make_cohort):
    X, y = make_cohort((20, 20))
    with pytest.warns(UserWarning, match="training data had no gene names"):
        model.fit(X.to_numpy(), y.to_numpy()).calls(X)


def test_text_ids_match_numeric_ids(model, make_cohort):
    X, y = (part.reset_index(drop=True) for part in make_cohort((20, 20)))
    expected = clone(model).fit(X, y).rules()
    assert_frame_equal(model.fit(X, y.rename(str)[::-1]).rules(), expected)


def test_weights_are_joined_by_id(fitted, make_cohort):
    X, y = make_cohort((10, 10, 10), seed=1)
    is_correct = fitted.predict(X) == y
    corrupted = y.mask(np.arange(30) < 10, y.iloc[-1])
    weights = (is_correct & (corrupted == y)).astype(float)
    assert fitted.score(X, corrupted[::-1], weights[::-1]) == 1 > fitted.score(X, corrupted)


def test_mask_as_platform_genes_raises(model, make_cohort):
    X, y = make_cohort((20, 20))
    with pytest.raises(ValueError, match="not mask"):
        model.set_params(platform_genes=np.arange(X.shape[1]) > 5).fit(X.to_numpy(), y)


def test_pandas_missing_values_in_an_array_are_missing(fitted, new):
    incomplete = new.mask(np.random.default_rng(0).random(new.shape) < 0.02)
    with pytest.warns(UserWarning, match="no gene names"):
        scores = fitted.class_scores(incomplete.astype("Float64").to_numpy())
    np.testing.assert_array_equal(scores, fitted.class_scores(incomplete))


def test_default_index_is_joined_by_position(model, make_cohort):
    X, y = make_cohort((20, 20))
    expected = clone(model).fit(X, y).rules()
    numbered = X.set_axis([str(number) for number in range(1, 41)])
    assert_frame_equal(model.fit(numbered, y.reset_index(drop=True)).rules(), expected)
