import numpy as np
import pandas as pd
import pytest

from spm._validation.labels import encode_labels, order_classes


def encode(labels):
    classes, codes = encode_labels(np.array(labels, object))
    return classes.tolist(), codes.tolist()


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["No", "no", "no", "Yes"], (["Yes", "no"], [1, 1, 1, 0])),
        (["II", "ii", "II", "I"], (["I", "II"], [1, 1, 1, 0])),
        (["-666", "[Not Available]", "'--", "+", "-"], (["+", "-"], [-1, -1, -1, 0, 1])),
        (["NAT", "tumour", pd.NaT], (["NAT", "tumour"], [0, 1, -1])),
        ([-666, 1, 2], ([1, 2], [-1, 0, 1])),
    ],
)
def test_letter_case_and_missing_codes_create_no_class(labels, expected):
    assert encode(labels) == expected


def test_genotypes_are_separate_classes_and_are_reported():
    with pytest.warns(UserWarning, match="'Aa', 'aa' differ only in letter case"):
        assert encode(["Aa", "aa", "Aa"]) == (["Aa", "aa"], [0, 1, 0])


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (pd.Categorical(["mutant", "wild"], ["wild", "mutant"], ordered=True), ["wild", "mutant"]),
        (pd.Categorical(["10", "2"]), ["2", "10"]),
        (["10", "2", "-1"], ["-1", "2", "10"]),
        (["G10", "G2"], ["G2", "G10"]),
    ],
)
def test_class_order(y, expected):
    classes = encode_labels(np.array(y, object)).classes
    assert classes[order_classes(y, classes)].tolist() == expected
