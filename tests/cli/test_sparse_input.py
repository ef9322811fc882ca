import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from spm.io import expression

anndata = pytest.importorskip("anndata")


def test_inspect_prints_no_note_for_a_large_sparse_float32_file(run):
    values = sparse.eye_array(5000, 4000, dtype=np.float32, format="csr")
    anndata.AnnData(values).write_h5ad("cells.h5ad")
    result = run("inspect cells.h5ad")
    assert "5,000 samples x 4,000 genes" in result.stdout
    assert result.stderr == ""


def test_a_sparse_layer_with_obs_labels_gives_the_results_of_a_table(run, monkeypatch):
    X = pd.read_csv("old.tsv", sep="\t", index_col=0).T
    obs = pd.read_csv("old.csv", index_col=0).loc[X.index]
    layers = {"log": sparse.csr_array(X.to_numpy())}
    anndata.AnnData(-X, obs, layers=layers).write_h5ad("cells.h5ad")
    monkeypatch.setattr(expression, "_MAX_DENSIFIED_VALUES", 0)
    for command in [
        "markers {} --scale log2",
        "evaluate {} --rounds 2 --groups patient",
        "train {} --figures none -o model",
        "predict model {}",
    ]:
        expected = run(command.format("old.tsv -s old.csv -l type -j 1")).stdout
        assert run(command.format("cells.h5ad --layer log -l type -j 1")).stdout == expected
