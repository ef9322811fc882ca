import json
import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from reference import signature as reference
from scipy import sparse
from sklearn.model_selection import GridSearchCV, cross_val_score
from statsmodels.duration.hazard_regression import PHReg

import spm
from spm._validation.labels import Labels
from spm.classify.survival import _compute_response


def make_survival_cohort(seed=0, sample_count=150, gene_count=120):
    """The log hazard raises genes g0 to g9, and lowers g10 to g19."""
    rng = np.random.default_rng(seed)
    log_hazards = rng.normal(0, 1.2, sample_count)
    levels = np.random.default_rng(99).normal(8, 1.5, gene_count)
    values = rng.normal(levels, 0.7, (sample_count, gene_count))
    values[:, :20] += 0.5 * log_hazards[:, None] * np.repeat([1, -1], 10)
    event_times = rng.exponential(np.exp(-log_hazards))
    censoring_times = rng.exponential(2, sample_count)
    ids = [f"s{seed}_{row}" for row in range(sample_count)]
    outcome = {
        "time": np.minimum(event_times, censoring_times),
        "event": (event_times <= censoring_times).astype(int),
    }
    X = pd.DataFrame(values, ids, [f"g{gene}" for gene in range(gene_count)])
    return X, pd.DataFrame(outcome, ids)


@pytest.fixture(scope="module")
def fitted():
    return spm.SurvivalSignature().fit(*make_survival_cohort())


def test_response_gives_the_stratified_cox_score():
    X, y = make_survival_cohort()
    times, events, strata = y["time"].round(1).to_numpy(), y["event"].to_numpy(), np.arange(150) % 2
    response = _compute_response(times, events == 1, Labels(np.arange(2), strata))
    values = X.to_numpy()[:, :5]
    cox_scores = PHReg(times, values, events, strata=strata).score(np.zeros(5))
    ratios = response @ values / cox_scores
    assert ratios[0] > 0
    assert np.allclose(ratios, ratios[0])


def test_risk_transfers_to_another_platform(fitted):
    X, y = make_survival_cohort(seed=1)
    X = 2 ** (X + np.random.default_rng(0).normal(0, 0.8, X.shape[1]))
    assert fitted.score(X.iloc[:, 3:], y[::-1]) > 0.7
    assert set(fitted.gene_ranking_.index[:8]) <= set(X.columns[:20])


def test_training_risks_are_standardized(fitted):
    calls = fitted.calls(make_survival_cohort()[0])
    assert calls["risk_score"].median() == pytest.approx(0, abs=1e-4)
    assert calls["risk_score"].std(ddof=0) == pytest.approx(1, abs=1e-4)
    assert calls["risk_group"].value_counts().to_dict() == {"high": 75, "low": 75}
    assert calls["in_training"].all()


def test_a_sample_is_predicted_independently(fitted):
    X = make_survival_cohort(seed=1)[0]
    alone = X.iloc[[5], ::-1].assign(other=3.0)
    assert_frame_equal(fitted.calls(alone), fitted.calls(X).iloc[[5]], check_exact=True)


def test_low_coverage_and_constant_samples_get_no_prediction(fitted):
    X = make_survival_cohort(seed=1)[0][:3].copy()
    X.iloc[0, 20:], X.iloc[1] = np.nan, 0
    calls = fitted.calls(X)
    assert calls["risk_score"].isna().tolist() == [True, True, False]
    assert calls["risk_group"].isna().tolist() == [True, True, False]
    assert "min_coverage" in calls["reason"].iloc[0]
    assert fitted.explain(X[:2])["effect"].isna().all()
    with pytest.raises(ValueError, match="s1_0"):
        fitted.predict(X)


def test_effects_sum_to_the_risk(fitted):
    X = make_survival_cohort(seed=1)[0][:4].drop(columns="g0")
    explanation = fitted.explain(X)
    assert explanation["rule"].tolist() == fitted.rules()["rule"].tolist() * 4
    assert np.allclose(explanation.groupby("sample")["effect"].sum(), fitted.predict(X))
    is_missing = explanation["state"] == "missing"
    assert is_missing.equals(explanation["rule"].str.contains("(g0)", regex=False))
    assert (explanation["effect"][is_missing] == 0).all()


def test_model_file_reproduces_the_risks(fitted, tmp_path):
    X = make_survival_cohort(seed=1)[0][:10]
    spm.save_model(fitted, tmp_path / "model.json")
    for loaded in spm.load_model(tmp_path / "model.json"), pickle.loads(pickle.dumps(fitted)):
        assert_frame_equal(loaded.calls(X), fitted.calls(X), check_exact=True)
        assert_frame_equal(loaded.rules(), fitted.rules(), check_exact=True)
        assert loaded.label_name_ == "time"
    rules = json.loads((tmp_path / "model.json").read_text())["rules"]
    expected = [reference.compute_scores(rules, X.loc[i], "weight", "intercept") for i in X.index]
    assert np.allclose(fitted.predict(X), expected, atol=1e-3)


def test_structured_arrays_and_sparse_matrices(fitted):
    X, y = make_survival_cohort()
    outcome = np.rec.fromarrays([y["event"] == 1, y["time"]], names=["status", "days"])
    values = sparse.csr_array(X.to_numpy())
    model = spm.SurvivalSignature().fit(values, outcome)
    assert np.allclose(model.predict(values), fitted.predict(X), atol=0.01)


def test_cross_validation_in_scikit_learn():
    X, y = make_survival_cohort()
    assert cross_val_score(spm.SurvivalSignature(), X, y, cv=3).mean() > 0.7
    search = GridSearchCV(spm.SurvivalSignature(), {"max_genes": [2, 20]}, cv=3).fit(X, y)
    assert search.best_params_ == {"max_genes": 20}
    shuffled = y.sample(frac=1, random_state=0).set_axis(y.index)
    assert abs(cross_val_score(spm.SurvivalSignature(), X, shuffled, cv=3).mean() - 0.5) < 0.1


def test_each_cohort_has_its_own_baseline_hazard():
    (X_first, y_first), (X_second, y_second) = make_survival_cohort(), make_survival_cohort(1)
    X = pd.concat([X_first, X_second + np.random.default_rng(0).normal(0, 1, 120)])
    cohorts = np.repeat(["first", "second"], 150)
    risks = [
        spm.SurvivalSignature(20)
        .fit(X, pd.concat([y_first, y_second * [time_unit, 1]]), cohorts=cohorts)
        .predict(X)
        for time_unit in (1, 365)
    ]
    assert np.array_equal(*risks)
    with pytest.raises(ValueError, match="'second' has no events"):
        spm.SurvivalSignature().fit(X, pd.concat([y_first, y_second * [1, 0]]), cohorts=cohorts)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"time": -1.0}, "not negative"),
        ({"event": 0}, "no events"),
        ({"time": 1.0, "event": 1}, "no risk to learn"),
    ],
)
def test_invalid_outcomes_are_errors(columns, message):
    X, y = make_survival_cohort()
    with pytest.raises(ValueError, match=message):
        spm.SurvivalSignature().fit(X, y.assign(**columns))


def test_samples_without_an_outcome_are_dropped():
    X, y = make_survival_cohort()
    expected = spm.SurvivalSignature().fit(X[5:], y[5:]).predict(X)
    y.iloc[:5, 0] = np.nan
    with pytest.warns(UserWarning, match="5 of 150"):
        assert np.array_equal(spm.SurvivalSignature().fit(X, y).predict(X), expected)


def test_data_without_signal_gives_no_rules():
    X, y = make_survival_cohort()
    with pytest.warns(UserWarning, match="no rules"):
        model = spm.SurvivalSignature().fit(X * 0 + np.arange(120), y)
    assert (model.calls(X)["reason"] == "the model has no rules").all()


def test_drift_marks_the_rules_of_a_shifted_gene():
    model = spm.SurvivalSignature(max_genes=20).fit(*make_survival_cohort())
    X = make_survival_cohort(seed=1)[0]
    drift = model.drift(X)
    assert drift["rule"].tolist() == model.rules()["rule"].tolist()
    assert drift["training_rate"].tolist() == model.rules()["support"].tolist()
    assert drift["cohort_rate"].tolist() == model.firing(X).mean().tolist()
    assert drift["outside"].mean() < 0.05
    gene = model.gene_ranking_.index[0]
    drift = model.drift(X.assign(**{gene: X[gene] + 10}))
    has_gene = drift["rule"].str.contains(f"({gene})", regex=False)
    assert drift["outside"][has_gene].mean() > 0.75
    assert drift["outside"][~has_gene].mean() < 0.05
