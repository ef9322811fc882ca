"""Dense, sparse and AnnData input to `check_matrix`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse

from spm._validation.matrix import (
    check_matrix,
    iterate_row_blocks,
    resolve_annotation,
    to_dense,
)

VALUES = np.array([[0, 2, 0, 1], [3, 0, np.nan, 0], [0, 0, 5, 6]])
FRAME = pd.DataFrame(VALUES, ["s0", "s1", "s2"], ["a", "b", "c", "d"])


@pytest.fixture
def adata():
    anndata = pytest.importorskip("anndata")
    return anndata.AnnData(
        sparse.csr_matrix(VALUES),
        obs=pd.DataFrame({"tissue": ["x", "y", "x"]}, FRAME.index),
        var=pd.DataFrame(index=FRAME.columns),
        layers={"doubled": 2 * VALUES},
        uns={"log1p": {"base": None}},
    )


@pytest.mark.parametrize(
    "convert",
    [
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_array,
        sparse.dok_array,
        lambda _: FRAME.astype(pd.SparseDtype(float, 0)),
    ],
)
def test_sparse_input_stays_sparse_on_request(convert):
    matrix = check_matrix(convert(VALUES), accept_sparse=True)
    assert matrix.is_sparse
    assert_array_equal(check_matrix(convert(VALUES)).values, VALUES)
    rows = [block for _, block in iterate_row_blocks(matrix.values, 8)]
    assert len(rows) == 2
    assert_array_equal(np.vstack(rows), VALUES)


def test_sparse_frame_with_nan_fill_value_has_missing_values():
    frame = FRAME.astype(pd.SparseDtype(float, np.nan))
    assert_array_equal(check_matrix(frame, accept_sparse=True).values, VALUES)


def test_duplicate_sparse_entries_are_summed_in_a_copy():
    values = sparse.csr_array(([1.0, 2.0], [1, 1], [0, 2]), shape=(1, 2))
    assert check_matrix(values, accept_sparse=True).values.data.tolist() == [3]
    assert values.data.tolist() == [1, 2]


@pytest.mark.parametrize(
    "convert", [np.array, np.asfortranarray, sparse.csr_array, sparse.csc_array]
)
def test_infinity_is_located(convert):
    with pytest.raises(ValueError, match="Gene 3 is infinite in sample 2"):
        check_matrix(convert(np.where(VALUES == 6, np.inf, VALUES)), accept_sparse=True)


def test_anndata_has_names_scale_and_layers(adata):
    matrix = check_matrix(adata, accept_sparse=True)
    assert (matrix.is_sparse, matrix.scale) == (True, "log1p")
    subset = matrix.take_rows(np.array([2, 0])).take_columns(slice(1, 3))
    assert_frame_equal(subset.to_frame().sparse.to_dense(), FRAME.iloc[[2, 0], 1:3])
    assert_array_equal(check_matrix(adata[[2, 0]]).values, VALUES[[2, 0]])
    layer = check_matrix(adata, layer="doubled")
    assert_array_equal(layer.values, 2 * VALUES)
    assert layer.scale is None
    with pytest.raises(ValueError, match=r"layer='counts'.*'doubled'"):
        check_matrix(adata, layer="counts")
    with pytest.raises(ValueError, match="only to an AnnData"):
        check_matrix(FRAME, layer="doubled")


def test_backed_anndata_is_read(adata, tmp_path):
    adata.write_h5ad(tmp_path / "cells.h5ad")
    backed = pytest.importorskip("anndata").read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert_array_equal(to_dense(check_matrix(backed, accept_sparse=True).values), VALUES)
    backed.file.close()


def test_obs_column_name_is_resolved(adata):
    assert resolve_annotation(adata, "tissue").tolist() == ["x", "y", "x"]
    with pytest.raises(ValueError, match=r"y='organ'.*'tissue'"):
        resolve_annotation(adata, "organ")
    with pytest.raises(ValueError, match="AnnData"):
        resolve_annotation(FRAME, "tissue")
