import gzip
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import spm
from spm._validation.matrix import check_matrix

anndata = pytest.importorskip("anndata")
pytestmark = pytest.mark.filterwarnings("ignore::spm.ReadWarning")

COUNTS = np.array([[0, 190, 7], [3, 0, 0], [800, 0, 5]], np.float32)


@pytest.fixture
def write_h5ad(tmp_path):
    def write_anndata(values, obs, var, **attributes):
        path = tmp_path / "data.h5ad"
        anndata.AnnData(values, obs=obs, var=var, **attributes).write_h5ad(path)
        return path

    return write_anndata


@pytest.fixture
def write_small_h5ad(write_h5ad):
    obs = pd.DataFrame({"type": ["T", "N", None], "age": [50, 60, 70]}, ["a", "b", "c"])
    var = pd.DataFrame({"symbol": ["A", "A", "B"]}, ["p1", "p2", "p3"])
    layers = {"counts": sparse.csc_matrix(COUNTS)}
    return lambda **attributes: write_h5ad(np.log1p(COUNTS), obs, var, layers=layers, **attributes)


def test_layer_and_obs_column_are_selected_by_name(write_small_h5ad, write_file):
    path = write_small_h5ad()
    for source in (path, write_file(gzip.compress(path.read_bytes()))):
        X, y = spm.read_cohort(source, label="type", layer="counts")
        assert np.array_equal(X, COUNTS[:2])
        assert y.to_dict() == {"a": "T", "b": "N"}
    assert "from 0 to 800" in spm.inspect_file(path, layer="counts")["Scale"]
    with pytest.raises(spm.InputError, match="Set layer to one of its layers: 'counts'"):
        spm.read_expression(path, layer="raw")


@pytest.mark.parametrize(("base", "scale"), [(None, "log1p"), (2, "log2p1"), (10, "log10p1")])
def test_log_base_is_stored_in_attrs(write_small_h5ad, base, scale):
    path = write_small_h5ad(uns={"log1p": {"base": base}})
    X = spm.read_expression(path)
    collapsed = spm.collapse_probes(X, {"p1": "A", "p2": "A", "p3": "B"})
    labelled, _ = spm.read_cohort(path, label="type", gene_column="symbol")
    assert [frame.attrs for frame in (X, collapsed, labelled)] == [{"scale": scale}] * 3
    assert spm.read_expression(path, layer="counts").attrs == {}


@pytest.mark.unsanitized
@pytest.mark.parametrize("collapse", ["max", "mean"])
def test_a_large_sparse_matrix_is_never_dense(write_h5ad, collapse):
    n_samples, n_genes = 20_000, 1000
    values = sparse.random_array((n_samples, n_genes), density=0.01, format="csr", rng=0)
    obs = pd.DataFrame({"type": ["T", "N", "N", "NA"] * 5000}, map(str, range(n_samples)))
    genes = [f"G{index}" for index in range(n_genes)]
    symbols = [*genes[:3], "G1", "---", "G0", *genes[6:]]
    path = write_h5ad(values, obs, pd.DataFrame({"symbol": symbols}, genes))
    spm.read_samples(path)  # imports are not counted
    tracemalloc.start()
    try:
        X, y = spm.read_cohort(path, label="type", gene_column="symbol", collapse=collapse)
        summary = spm.inspect_file(path)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 0.4 * 8 * n_samples * n_genes
    assert summary["Holds"] == "20,000 samples x 1,000 genes"
    assert check_matrix(X, accept_sparse=True).is_sparse
    assert (X.shape, y.value_counts().to_dict()) == ((15_000, 997), {"N": 10_000, "T": 5000})
    first = values[obs["type"].to_numpy() != "NA"][:, :7].toarray()
    combined = [getattr(np, collapse)(first[:, pair], axis=1) for pair in ([0, 5], [1, 3])]
    expected = np.column_stack([*combined, first[:, 2], first[:, 6]])
    assert np.allclose(X[["G0", "G1", "G2", "G6"]].to_numpy(), expected)
