import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import spm

CALLS = pd.DataFrame(
    {
        "call": pd.array([1, 1, 3, None], "Int64"),
        "score_1": [0.9, 0.5, 0.1, np.nan],
        "score_3": [0.1, 0.5, 0.6, np.nan],
        "tie": [False, True, False, False],
    },
    index=list("abcd"),
)


def test_the_papers_worked_example():
    labels = ["in"] * 18 + ["out"] * 12
    calls = ["in"] * 15 + ["out"] * 3 + ["in"] * 5 + ["out"] * 7
    row = spm.score_calls(calls, labels).per_class.loc["in"]
    assert row[["precision", "recall", "f_measure"]].tolist() == [15 / 20, 15 / 18, 30 / 38]


def test_no_call_counts_as_an_error_and_is_reported():
    result = spm.score_calls(CALLS, pd.Series([3.0, 3.0, 1.0, 1.0], list("dcba")))
    assert result.classes.tolist() == [1, 3]
    assert result.balanced_accuracy == 0.75
    assert result.confusion.to_numpy().tolist() == [[2, 0, 0], [0, 1, 1]]
    assert result.per_class["call_rate"].tolist() == [1, 0.5]
    assert result.per_class["auc"].tolist() == [1, 1]
    assert result.predictions["score_3"].tolist()[:3] == [0.1, 0.5, 0.6]
    assert result.class_scores(3)[1] == pytest.approx([-0.8, 0, 0.5])
    assert "No call in 1 of 4" in str(result)
    assert "25.0% of cases" in str(result)


def test_a_cohort_with_no_call_at_all_scores_zero():
    abstentions = CALLS.assign(call=None, score_1=np.nan, score_3=np.nan)
    assert spm.score_calls(abstentions, [1, 1, 3, 3]).balanced_accuracy == 0
    assert "No call in 4 of 4" in str(spm.score_calls(abstentions["call"], [1, 1, 3, 3]))


def test_samples_that_cannot_be_scored_are_counted():
    with pytest.warns(UserWarning) as warned:
        result = spm.score_calls(CALLS, ["1 ", "NA", "2", "1"])
    assert "1 of 4 samples have no label" in str(warned[0].message)
    assert "their label ('2') is not among" in str(warned[1].message)
    assert result.per_class["n_samples"].tolist() == [2, 0]
    assert "leaves out classes with no sample: 3" in str(result)


@pytest.mark.parametrize(
    ("in_training", "data", "expected"),
    [
        (None, None, "unverified"),
        (None, "training", "training"),
        (None, "validation", "validation"),
        ([False] * 4, None, "validation"),
        ([False, None, False, False], None, "unverified"),
        ([False, True, False, False], None, "training"),
        ([True] * 4, "validation", "training"),
    ],
)
def test_data_is_titled_validation_only_if_that_is_known(in_training, data, expected):
    calls = CALLS.assign(in_training=pd.array(in_training, "boolean")) if in_training else CALLS
    result = spm.score_calls(calls, [1, 1, 3, 3], data=data)
    assert result.data == expected
    assert f"on {expected} data" in str(result)
    assert ("validation" in str(result)) == (expected == "validation")


def test_score_columns_have_the_same_values_in_every_table():
    X, y = spm.datasets.load_breast_grade()
    train, test = np.arange(120), np.arange(120, 196)
    calls = spm.SignatureClassifier().fit(X.iloc[train], y).calls(X.iloc[test])
    expected = calls.filter(regex="^(score|probability)_")
    assert expected.shape[1] == 6
    for result in (
        spm.score_calls(calls, y),
        spm.evaluate(spm.SignatureClassifier(), X, y, cv=[(train, test)]),
    ):
        np.testing.assert_array_equal(result.predictions[expected.columns], expected)
        assert result.label_name == "grade"


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, pd.DataFrame])
def test_a_sample_column_provides_the_ids(convert):
    calls = convert(CALLS.reset_index(names="sample"))
    result = spm.score_calls(calls, pd.Series([3, 3, 1, 1], list("dcba")))
    assert result.classes.tolist() == [1, 3]
    assert result.balanced_accuracy == 0.75


def test_polars_series_are_joined_by_position():
    result = spm.score_calls(pl.Series(["a", None, "b"]), pl.Series("type", ["a", "a", "b"]))
    assert (result.balanced_accuracy, result.label_name) == (0.75, "type")


def test_labels_are_mapped_to_the_models_classes():
    result = spm.score_calls(CALLS, ["G1", "g1 ", "G3", 3], label_map={"G1": "1", "G3": 3})
    assert (result.classes.tolist(), result.balanced_accuracy) == ([1, 3], 0.75)
    assert spm.score_calls(CALLS, [3, 3, 1, 1], label_map={1: 3, 3: 1}).balanced_accuracy == 0.75
    with pytest.warns(UserWarning, match="No sample has the label 'G4'"):
        spm.score_calls(CALLS, [1, 1, 3, 3], label_map={"G4": 3})
    with pytest.raises(spm.InputError) as error:
        spm.score_calls(CALLS, ["G1", "G1", "G3", "G3"])
    assert error.value.parameter == "label_map"


@pytest.mark.parametrize(
    ("calls", "labels", "message"),
    [
        (CALLS, ["G1", "G1", "G3", "G3"], r"\('G1', 'G3'\) are not the model's classes"),
        (CALLS["call"], ["G1", "G1", "G3", "G3"], "are not the model's classes"),
        (np.arange(2000) % 2, np.arange(2000), "2,000 classes"),
        (CALLS, [None] * 4, "No sample has a label"),
        (CALLS, pd.Series([1, 3], ["a", "x"]), "no entry for samples 'b'"),
        (CALLS.drop(columns="call"), [1, 1, 3, 3], "no 'call' column"),
    ],
)
def test_bad_input_is_named(calls, labels, message):
    with pytest.raises(ValueError, match=message):
        spm.score_calls(calls, labels)


def test_labels_match_classes_in_another_letter_case():
    assert spm.score_calls(["High", "Low", "Low"], ["HIGH", "low", "Low"]).balanced_accuracy == 1
    assert spm.score_calls([True, False], ["TRUE", "FALSE"]).balanced_accuracy == 1
    with pytest.warns(UserWarning, match="genotypes"):
        assert spm.score_calls(["Aa", "aa"], ["aa", "Aa"]).balanced_accuracy == 0
    result = spm.score_calls(["High", "Low", "Low"], ["HIGH", "HIGH", "LOW"])
    assert result.classes.tolist() == ["High", "Low"]


def test_repeated_samples_add_no_evidence():
    y = pd.Series(np.arange(60) % 2, [f"s{row}" for row in range(60)])
    calls = y.where(np.arange(60) % 5 > 0, 1 - y)
    repeated = pd.concat([calls] * 4)
    expected = spm.score_calls(calls, y).confidence_intervals
    actual = spm.score_calls(repeated, y).confidence_intervals
    assert actual.to_numpy() == pytest.approx(expected.to_numpy(), abs=0.02)
    with pytest.raises(ValueError, match="Sample ids repeat in calls_a"):
        spm.compare_predictions(repeated, repeated, y)
