"""Every entry point accepts every kind of matrix, and rejects the same faults with one message."""

import numpy as np
import pytest
from robustness.entry_points import ENTRY_POINTS, add_names, assert_same, make_cohort
from scipy import sparse

pytestmark = [
    pytest.mark.parametrize("entry_point", ENTRY_POINTS.values(), ids=ENTRY_POINTS),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


def make_read_only(X):
    return np.frombuffer(X.tobytes()).reshape(X.shape)


def make_unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


KINDS = {
    "read-only": make_read_only,
    "column-major": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "negative strides": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": make_unaligned,
    "big-endian": lambda X: X.astype(">f8"),
    "float32": lambda X: X.astype(np.float32),
    "int64": lambda X: X.astype(np.int64),
    "uint8": lambda X: X.astype(np.uint8),
    "lists": lambda X: X.tolist(),
    "csr_matrix": sparse.csr_matrix,
    "csc_array": sparse.csc_array,
    "coo_array": sparse.coo_array,
}


def test_every_kind_of_matrix_gives_the_same_result(entry_point):
    X, y = make_cohort()
    expected = entry_point(X, y)
    np.testing.assert_array_equal(X, make_cohort()[0], "The caller's matrix was changed.")
    for name, convert in KINDS.items():
        try:
            assert_same(entry_point(convert(X), y), expected)
        except Exception as error:
            error.add_note(f"The matrix was {name}.")
            raise


@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_infinity_is_rejected_by_gene_and_sample(entry_point, infinity):
    X, y = make_cohort()
    X[5, 1] = infinity
    with pytest.raises(ValueError, match="'gene1' is infinite in sample 'sample5'"):
        entry_point(add_names(X), y)


def test_duplicate_gene_names_are_rejected_by_name(entry_point):
    X, y = make_cohort()
    with pytest.raises(ValueError, match="repeat: 'gene1'"):
        entry_point(add_names(X).rename(columns={"gene7": "gene1"}), y)
