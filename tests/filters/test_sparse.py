"""Sparse and AnnData input gives the results of the dense matrix, without a dense copy."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse

import spm


def generate_values(scale):
    """Genes with 0% to 100% zeros, ties, missing values and, unless they are counts, negatives."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat([0, 1, 2], [30, 25, 4]))
    X = rng.normal(1, 1.5, (3, 300))[y] + rng.normal(size=(len(y), 300))
    X[:, ::2] = X[:, ::2].round()
    X = np.abs(3 * X).round() if scale == "counts" else X
    X[rng.random(X.shape) < rng.uniform(-0.2, 1.2, (3, 300))[y]] = 0
    X[:, :40][rng.random((len(y), 40)) < 0.2] = np.nan
    X[:, 0], X[:, -1] = np.nan, 0
    return X, y


@pytest.mark.parametrize("scale", ["linear", "log2", "log1p", "counts"])
@pytest.mark.parametrize("form", ["paper", "biomarker"])
def test_markers_equal_those_of_the_dense_matrix(scale, form, monkeypatch):
    X, y = generate_values(scale)
    values = sparse.csr_array(X)
    values.data[values.data == 2] = X[X == 2] = 0  # explicitly stored zeros
    expected = spm.find_markers(X, y, scale=scale, form=form).scores
    assert expected["information_gain"].max() > 0.9
    for name in spm.instruction_sets():
        monkeypatch.setenv("SPM_INSTRUCTION_SET", name)
        actual = spm.find_markers(values, y, scale=scale, form=form).scores
        assert_frame_equal(actual, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_gains_of_several_classes_are_identical(n_jobs):
    X, y = generate_values("linear")
    values = sparse.csc_array(X)
    assert_array_equal(spm.information_gain(values, y, n_jobs=n_jobs), spm.information_gain(X, y))
    assert_array_equal(values.toarray(), X)


def test_anndata_with_a_layer_and_an_obs_column(cohort):
    anndata = pytest.importorskip("anndata")
    X, y = cohort
    adata = anndata.AnnData(0 * X, obs=y.to_frame("type"), layers={"log": sparse.csr_array(X)})
    actual = spm.find_markers(adata, "type", layer="log").top_genes
    assert_frame_equal(actual, spm.find_markers(X, y).top_genes)
    for Filter in spm.InformationGainFilter, spm.BMIFilter:
        selected = Filter(9, layer="log").fit_transform(adata, "type")
        assert isinstance(selected.dtypes.iloc[0], pd.SparseDtype)
        assert_frame_equal(selected.sparse.to_dense(), X.iloc[:, :9], check_names=False)


def test_memory_is_proportional_to_the_stored_values():
    rng = np.random.default_rng(0)
    X = sparse.random_array((10_000, 2_000), density=0.005, format="csr", rng=rng)
    y = np.arange(10_000) % 2
    spm.find_markers(X[:100], y[:100], scale="log1p")  # imports
    tracemalloc.start()
    try:
        spm.find_markers(X, y, scale="log1p")
        assert sparse.issparse(spm.InformationGainFilter().fit_transform(X, y))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10_000 * 2_000  # an eighth of a dense copy
