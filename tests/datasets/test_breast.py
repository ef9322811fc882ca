import hashlib

import numpy as np

from spm.datasets import load_breast_clinical, load_breast_grade


def digest(frame):
    return hashlib.sha256(np.ascontiguousarray(frame, dtype="<f8").tobytes()).hexdigest()[:16]


def test_graded_tumours_come_by_default():
    X, y = load_breast_grade()
    assert X.shape == (196, 76)
    assert X.index.equals(y.index)
    assert y.dtype == np.int64
    assert y.value_counts().to_dict() == {1: 30, 2: 83, 3: 83}


def test_values_and_order_equal_scikit_survivals_to_the_last_bit():
    # The digests were taken from load_breast_cancer() of scikit-survival 0.28.
    X, y = load_breast_grade(graded_only=False)
    assert digest(X) == "499f5cd065a554fd"
    assert y.index[y.isna()].tolist() == ["tumour_120", "tumour_127"]
    X, y = load_breast_grade()
    assert digest(X[y == 3].iloc[:80, :42]) == "780e454cd3ed01f7"


def test_clinical_records_line_up():
    X, y = load_breast_grade()
    clinical = load_breast_clinical()
    assert clinical.index.equals(X.index)
    assert clinical["grade"].equals(y)
    assert load_breast_clinical(graded_only=False)["metastasis"].sum() == 51
