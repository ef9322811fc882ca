"""Input without sample ids pairs with labels by position, whatever the labels' index is."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import spm

# A table after DataFrame.sample(frac=1): its index is a permutation of the row numbers.
CLINICAL = spm.datasets.load_breast_clinical()
X, y = spm.datasets.load_breast_grade()
OUTCOME = CLINICAL.loc[X.index, ["days", "metastasis"]]
X, y, OUTCOME = (
    table.reset_index(drop=True).sample(frac=1, random_state=0) for table in (X, y, OUTCOME)
)


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame.to_numpy, sparse.csr_array, pl.from_pandas, lambda X: pa.table(dict(X.items()))],
    ids=["array", "sparse", "polars", "arrow"],
)
def test_shuffled_index_does_not_reorder_the_labels(convert):
    values = convert(X)
    assert_array_equal(spm.information_gain(values, y), spm.information_gain(X, y))
    assert spm.BMIFilter(5).fit_transform(values, y).shape == (len(X), 5)

    expected_model = spm.SignatureClassifier(10).fit(X, y)
    model = spm.SignatureClassifier(10).fit(values, y)
    calls, expected_calls = model.calls(values), expected_model.calls(X)
    assert model.score(values, y) == expected_model.score(X, y)
    expected = spm.score_calls(expected_calls, y).confusion
    assert spm.score_calls(calls, y).confusion.equals(expected)
    assert spm.score_calls(calls["call"], y).confusion.equals(expected)
    actual_p_value = spm.analyze_survival(calls, OUTCOME).p_value
    assert actual_p_value == spm.analyze_survival(expected_calls, OUTCOME).p_value


def test_labels_of_more_samples_are_not_joined_by_row_number():
    model = spm.SignatureClassifier(10).fit(X.to_numpy(), y)
    calls = model.calls(X.to_numpy()[100:])
    with pytest.raises(ValueError, match="one value for each of the 96 samples"):
        spm.score_calls(calls, y.reset_index(drop=True))
    expected = spm.score_calls(calls, np.asarray(y)[100:]).confusion
    assert spm.score_calls(calls.set_axis(X.index[100:]), y).confusion.equals(expected)


def test_ids_in_a_column_of_any_name_are_joined():
    outcome = CLINICAL[["days", "metastasis"]]
    calls = CLINICAL["er"].to_frame("call")
    expected = spm.analyze_survival(calls, outcome, CLINICAL[["age"]]).hazard_ratios

    def shuffle(table, seed):
        return table.sample(frac=1, random_state=seed).reset_index(names="patient")

    tables = map(shuffle, (calls, outcome, CLINICAL[["age"]]), range(3), strict=True)
    pd.testing.assert_frame_equal(spm.analyze_survival(*tables).hazard_ratios, expected)
    assert spm.score_calls(shuffle(calls, 0), CLINICAL["er"]).balanced_accuracy == 1
