import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

import spm
from spm.classify._concordance import compute_concordance_index
from spm.evaluation import _cox

CLINICAL = spm.datasets.load_breast_clinical()
OUTCOME = CLINICAL[["days", "metastasis"]]
RATIO_COLUMNS = ["hazard_ratio", "lower", "upper", "p_value"]

# Freireich et al. (1963): weeks of remission with 6-MP and with placebo. Negative is censored.
TREATED = [6, 6, 6, 7, 10, 13, 16, 22, 23, -6, -9, -10, -11, -17, -19, -20, -25, -32, -32, -34, -35]
PLACEBO = [1, 1, 2, 2, 3, 4, 4, 5, 5, 8, 8, 8, 8, 11, 11, 12, 12, 15, 17, 22, 23]
WEEKS = np.array(TREATED + PLACEBO)
REMISSION = pd.DataFrame({"weeks": abs(WEEKS), "relapse": WEEKS > 0})
TREATMENT = np.repeat(["6-MP", "placebo"], 21)


def fit_reference(design, outcome=OUTCOME):
    times, events = outcome.T.to_numpy(float)
    fit = PHReg(times, np.asarray(design, float), status=events, ties="efron").fit()
    return np.column_stack([np.exp(fit.params), np.exp(fit.conf_int()), fit.pvalues])


def test_the_textbook_trial():
    result = spm.analyze_survival(TREATMENT, REMISSION)
    ratios = result.hazard_ratios.loc["placebo vs 6-MP"]
    assert ratios.iloc[:3].tolist() == pytest.approx([4.817, 2.147, 10.81], rel=1e-3)
    assert result.p_value == pytest.approx(stats.chi2.sf(16.79, 1), rel=1e-2)
    assert result.c_index == pytest.approx(0.69, abs=0.005)
    assert result.groups.to_numpy().tolist() == [[21, 9, 23], [21, 21, 8]]
    assert result.count_at_risk([0, 10, 23]).to_numpy().tolist() == [[21, 15, 6], [21, 8, 1]]
    assert "4.82 (2.15 to 10.8)" in str(result)
    reversed_result = spm.analyze_survival(TREATMENT, REMISSION, reference="Placebo")
    assert reversed_result.hazard_ratios.iloc[0, 0] == pytest.approx(1 / ratios["hazard_ratio"])


def test_curves_and_the_log_rank_test_equal_scipys():
    result = spm.analyze_survival(CLINICAL["er"], OUTCOME[::-1])
    samples = []
    for name, rows in CLINICAL.groupby("er"):
        samples.append(stats.CensoredData.right_censored(rows["days"], ~rows["metastasis"]))
        expected = stats.ecdf(samples[-1]).sf
        curve = result.kaplan_meier.query("survival < 1").set_index("group").loc[name]
        np.testing.assert_allclose(curve["survival"], expected.evaluate(curve["time"]))
        with warnings.catch_warnings(action="ignore"):  # undefined before the first event
            interval = expected.confidence_interval(method="log-log")
        np.testing.assert_allclose(curve["lower"], interval.low.evaluate(curve["time"]))
        np.testing.assert_allclose(curve["upper"], interval.high.evaluate(curve["time"]))
    assert result.p_value == pytest.approx(stats.logrank(*samples).pvalue)


@pytest.mark.parametrize("convert", [lambda x: x[::-1], pl.from_pandas, lambda x: x.astype(str)])
def test_hazard_ratios_are_adjusted_for_numeric_and_categorical_covariates(convert):
    result = spm.analyze_survival(CLINICAL["grade"], OUTCOME, convert(CLINICAL[["age", "er"]]))
    terms = ["2 vs 1", "3 vs 1", "age", "er: positive vs negative"]
    design = CLINICAL.eval("a = grade == 2\nb = grade == 3\nc = er == 'positive'")
    assert result.hazard_ratios.index.tolist() == terms
    expected = fit_reference(design[["a", "b", "age", "c"]])
    np.testing.assert_allclose(result.hazard_ratios[RATIO_COLUMNS], expected, rtol=1e-5)
    expected = fit_reference(design[["a", "b"]])
    np.testing.assert_allclose(result.unadjusted_hazard_ratios[RATIO_COLUMNS], expected, rtol=1e-5)


def test_risk_scores_have_one_hazard_ratio_per_standard_deviation():
    risks = -CLINICAL["size_cm"]
    result = spm.analyze_survival(risks, OUTCOME)
    expected = fit_reference((risks / risks.std()).to_frame())
    np.testing.assert_allclose(result.hazard_ratios[RATIO_COLUMNS], expected, rtol=1e-5)
    assert result.c_index == compute_concordance_index(*(OUTCOME[x] for x in OUTCOME), risks) < 0.5
    assert result.groups.index.tolist() == ["low", "high"]
    table = pd.DataFrame({"risk_score": risks, "risk_group": np.where(risks > -1, "high", "low")})
    assert spm.analyze_survival(table, OUTCOME).groups["n_samples"]["high"] == (risks > -1).sum()


def test_missing_values_are_dropped_and_counted():
    calls = CLINICAL["er"].mask(np.arange(196) < 6)
    ages = CLINICAL["age"].astype(object).mask(np.arange(196) < 10, "[Not Available]")
    with pytest.warns(UserWarning) as records:
        result = spm.analyze_survival(calls, OUTCOME, ages)
    assert "6 of 196 samples have no prediction" in str(records[0].message)
    assert "4 of 190 samples have a missing covariate ('age')" in str(records[1].message)
    expected = spm.analyze_survival(calls[10:], OUTCOME, CLINICAL["age"])
    pd.testing.assert_frame_equal(result.hazard_ratios, expected.hazard_ratios)
    assert len(result.samples) == 190


def test_separation_is_named_and_other_terms_are_estimated():
    calls = CLINICAL["er"].mask(~CLINICAL["metastasis"] & (np.arange(196) < 20), "unaffected")
    with pytest.warns(UserWarning, match="'unaffected vs negative' is .* separation"):
        result = spm.analyze_survival(calls, OUTCOME)
    mask = calls != "unaffected"
    expected = fit_reference((calls[mask] == "positive").to_frame(), OUTCOME[mask])
    np.testing.assert_allclose(result.hazard_ratios[RATIO_COLUMNS][:1], expected, rtol=1e-4)
    assert result.hazard_ratios[RATIO_COLUMNS].iloc[1].isna().all()
    assert result.p_value < 0.05


@pytest.mark.parametrize("n_samples", [8, 60, 400])
def test_a_perfect_risk_score_has_no_finite_hazard_ratio(n_samples):
    times = np.random.default_rng(0).exponential(size=n_samples)
    with pytest.warns(UserWarning, match="separation|did not converge"):
        result = spm.analyze_survival(-times, pd.DataFrame({"time": times, "event": 1}))
    assert result.c_index == 1
    assert result.hazard_ratios["hazard_ratio"].isna().all()


def test_collinearity_and_non_convergence_are_named(monkeypatch):
    with pytest.warns(UserWarning, match="'er: positive vs negative' is .*collinear"):
        spm.analyze_survival(CLINICAL["er"], OUTCOME, CLINICAL["er"])
    monkeypatch.setattr(_cox, "_MAX_ITERATIONS", 1)
    with pytest.warns(UserWarning, match="did not converge"):
        assert spm.analyze_survival(TREATMENT, REMISSION).hazard_ratios["lower"].isna().all()


def test_one_group_has_a_curve_and_no_test():
    result = spm.analyze_survival(["a"] * 42, REMISSION)
    assert np.isnan(result.p_value)
    assert result.hazard_ratios.empty
    assert "all samples are in one group" in str(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calls": CLINICAL}, "no 'call' or 'risk_score' column"),
        ({"calls": CLINICAL.index.to_numpy()}, "196 classes"),
        ({"outcome": CLINICAL["days"]}, "outcome should be a data frame"),
        ({"outcome": OUTCOME[1:]}, "no entry for samples 'tumour_001'"),
        ({"reference": 4}, "reference=4 is not among"),
        ({"covariates": [1, 2]}, "2 rows for 196 samples"),
        ({"covariates": CLINICAL.index.to_series()}, "196 levels"),
        ({"covariates": CLINICAL["age"].astype(str).replace("50", ">89")}, "except for '>89'"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        spm.analyze_survival(**{"calls": CLINICAL["grade"], "outcome": OUTCOME} | options)


@pytest.mark.parametrize("reference", [None, "high"])
def test_inverted_risk_groups_have_a_c_index_below_chance(reference):
    is_treated = TREATMENT == "6-MP"
    analysis = spm.analyze_survival(
        np.where(is_treated, "high", "low"), REMISSION, reference=reference
    )
    expected = compute_concordance_index(abs(WEEKS), WEEKS > 0, is_treated)
    assert analysis.c_index == pytest.approx(expected)
    assert analysis.confidence_intervals.loc["c_index", "upper"] < 0.5


def test_repeated_samples_raise():
    with pytest.raises(ValueError, match="Sample ids repeat in calls"):
        spm.analyze_survival(pd.concat([CLINICAL["er"]] * 2), OUTCOME)
