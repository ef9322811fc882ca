import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import filters as brute_force
from sklearn.linear_model import LogisticRegression

import spm


def score_gene(reference, comparison, **options):
    y = ["r"] * len(reference) + ["c"] * len(comparison)
    X = np.array([[*reference, *comparison]], float).T
    return spm.bmi(X, y, reference="r", scale="linear", parts=True, **options).iloc[0]


@pytest.mark.parametrize(
    ("reference", "comparison", "paper", "means", "medians"),
    [
        ([1, 2, 3, 4, 6], [5, 8, 9, 10, 12], 151.72054643, 123.27294397, 128.75439077),
        ([1, 2, 3, 4, 6], [5, 20, 30, 40, 80], 228.18441948, 242.52720351, 231.90036175),
        ([12, 10, 9, 8, 5], [6, 4, 3, 2, 1], -74.24175740, -86.23224455, -90.06664199),
    ],
)
def test_reference_values(reference, comparison, paper, means, medians):
    actual = [
        score_gene(reference, comparison, **options).bmi
        for options in ({}, {"form": "biomarker", "average": "mean"}, {"form": "biomarker"})
    ]
    assert_allclose(actual, [paper, means, medians], atol=1e-8)


def generate_edge_case_genes(rng, y, n):
    """Skewed, tied, nearly separated, far from 0, with an outlier, and with gaps."""
    X = np.exp(rng.normal(size=(len(y), n)) * rng.uniform(0.1, 3, n))
    X *= np.exp(np.outer(y, rng.normal(0, 2, n)))
    X[:, 0::5] = np.ceil(X[:, 0::5])
    X[:, 1::5] += 1e6
    X[0, 2::5] *= 1e7
    X[:, 3::5][rng.random(X[:, 3::5].shape) < 0.2] = np.nan
    return X


@pytest.mark.parametrize("class_weight", ["balanced", None])
@pytest.mark.parametrize("sizes", [(2, 2), (3, 4), (4, 4), (5, 4), (32, 32), (58, 7)])
def test_equals_the_definition(sizes, class_weight, monkeypatch):
    rng = np.random.default_rng(sizes)
    y = rng.permutation(np.repeat([0, 1], sizes))
    X = generate_edge_case_genes(rng, y, 20)
    expected = [brute_force.bmi(x[y == 0], x[y == 1], class_weight is not None) for x in X.T]
    for name in spm.instruction_sets():
        monkeypatch.setenv("SPM_INSTRUCTION_SET", name)
        actual = spm.bmi(X, y, scale="linear", class_weight=class_weight)
        assert_allclose(actual, expected, rtol=1e-7, err_msg=name)


@pytest.mark.parametrize("class_weight", ["balanced", None])
def test_rates_equal_scikit_learns(cohort, class_weight):
    X, y = cohort
    X, y = 2 ** X.iloc[:, 6:20] / 100, y == "A"
    model = LogisticRegression(
        alpha=1e-15, class_weight=class_weight, solver="newton-cholesky", tol=1e-10
    )
    outcomes = [model.fit(X[[gene]], y).predict(X[[gene]]) == y for gene in X]
    actual = spm.bmi(X, y, scale="linear", class_weight=class_weight, parts=True)
    assert_allclose(
        actual["tp2"], [is_correct[y].mean() * is_correct[~y].mean() for is_correct in outcomes]
    )


@pytest.mark.parametrize(
    ("reference", "comparison", "tp2"),
    [
        ([1, 2, 3], [4, 5, 6], 1),
        ([4, 5, 6], [1, 2, 3], 1),
        ([1, 2, 3], [3, 3, 5, 6], 2 / 3),  # the shared value goes where it weighs more
        ([1, 2, 3, 3], [3, 5, 6], 2 / 3),
        ([1, 2, 3], [3, 4, 5], 2 / 3),
        ([1, 2, 3], [2, 3, 4], 4 / 9),
        ([1, 2, 3], [1, 2, 3], 0),
        ([1, 2, 3, 4.000001], [4, 5, 6, 7], 9 / 16),
    ],
)
def test_separation_and_ties(reference, comparison, tp2):
    assert score_gene(reference, comparison).tp2 == pytest.approx(tp2)


def test_parts_multiply_to_the_score():
    parts = score_gene([12, 10, 9, 8, 5], [6, 4, 3, 2, 1])
    assert (parts.ratio, parts.tp2, parts.direction) == (pytest.approx(16 / 44), 0.8 * 0.8, "down")
    assert parts.bmi == pytest.approx(-100 * parts.tp2 * np.sqrt(parts.cv_ratio / parts.ratio))
    assert pd.isna(parts.reason)


def test_biomarkers_form_needs_both_rates_of_a_half():
    assert score_gene([1, 2, 3, 4, 5, 6, 7, 8], [3.5, 5.5, 9], form="biomarker").bmi == 0


@pytest.mark.parametrize(
    ("reference", "comparison", "reason"),
    [
        ([0.1] * 3, [0.1] * 7, "constant gene"),
        ([0, 0, 0], [0, 0], "constant gene"),
        ([-1, 0, 1], [4, 5], "mean of 0 or below"),
        ([1, 2, 3], [-4, 1], "mean of 0 or below"),
        ([1, 2, 3], [0.7] * 3, "CV of 0"),
        ([0.7] * 3, [1, 2, 3], "CV of 0"),
        ([1, np.nan], [2, 3], "fewer than two values in a class"),
        ([np.nan] * 2, [np.nan] * 2, "fewer than two values in a class"),
        ([1, 3e300], [2, 1e308], "values out of range"),
    ],
)
def test_undefined_scores_are_missing_with_a_reason(reference, comparison, reason):
    parts = score_gene(reference, comparison)
    assert np.isnan(parts.bmi)
    assert parts.reason == reason
    assert not np.isinf(parts[["ratio", "cv_ratio", "tp2"]].astype(float)).any()


def test_a_median_of_zero_matters_only_with_medians():
    assert score_gene([0, 0, 3], [4, 5]).bmi > 0
    assert score_gene([0, 0, 3], [4, 5], average="median").reason == "median of 0 or below"


def test_linear_and_log2_copies_score_alike(cohort):
    X, y = cohort
    logged, linear = spm.bmi(X, y, "A", "B"), spm.bmi(2**X, y, "A", "B")
    assert_allclose(logged, linear)
    assert logged.attrs == {"scale": "log2", "reference": "A", "comparison": "B"}
    assert (
        linear.attrs["scale"] == spm.bmi(2**X, y, "A", "B", parts=True)["scale"]["G0"] == "linear"
    )
    assert logged["G0"] < 0 < logged["G3"]


def test_linear_and_log2_copies_of_floored_data_score_alike(lung):
    X, y = lung
    assert_allclose(spm.bmi(X, y, "AD", "SQ"), spm.bmi(np.log2(X), y, "AD", "SQ"))


def test_ambiguous_scale_raises():
    assert spm.expression_scale([[30, np.nan]]) == "log2"
    assert spm.expression_scale([[100, np.nan]]) == "linear"
    with pytest.raises(ValueError, match=r"maximum, 50.*scale='log2' or scale='linear'"):
        spm.bmi([[1], [2], [3], [50]], [0, 0, 1, 1])
    with pytest.raises(ValueError, match="too high for a log2 value"):
        spm.bmi([[1], [2], [3], [5000]], [0, 0, 1, 1], scale="log2")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "A"}, "Pass both reference and comparison"),
        ({"reference": "D", "comparison": "B"}, "'D' is not a class of y. Choose from 'A', 'B'"),
        ({"reference": ["A", "B"], "comparison": "C"}, "must be one class"),
        ({"reference": "A", "comparison": "A"}, "both 'A'"),
        ({"reference": "A", "comparison": "B", "scale": "log"}, "scale='log' must be one of"),
    ],
)
def test_invalid_choices_raise(cohort, options, message):
    with pytest.raises(ValueError, match=message):
        spm.bmi(*cohort, **options)


def test_classes_are_matched_in_any_number_format(cohort):
    X, y = cohort[0], np.where(cohort[1] == "A", 3.0, 1.0)
    assert spm.bmi(X, y, reference="3").equals(spm.bmi(X, y, comparison=1))


def test_a_class_of_one_sample_is_named():
    with pytest.raises(ValueError, match="only 1 sample of 'b'"):
        spm.bmi([[1], [2], [3]], ["a", "a", "b"])


def test_class_names_match_in_any_letter_case(cohort):
    assert spm.bmi(*cohort, "a", "b").equals(spm.bmi(*cohort, "A", "B"))


@pytest.mark.parametrize(
    ("y", "reference"),
    [
        (pd.Categorical(["wild"] * 3 + ["mutant"] * 3, ["wild", "mutant"], ordered=True), "wild"),
        (["2"] * 3 + ["10"] * 3, "2"),
    ],
)
def test_default_reference_follows_category_and_numeric_order(y, reference):
    X = pd.DataFrame({"gene": [100, 110, 120, 400, 450, 500]})
    scores = spm.bmi(X, y)
    assert scores.attrs["reference"] == reference
    assert scores["gene"] > 0
    assert spm.BMIFilter().fit(X, y).class_scores_.iloc[0, 0] == scores["gene"]
    assert spm.find_markers(X, y).scores["bmi"].tolist() == [scores["gene"]]
