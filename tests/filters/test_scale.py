"""Scale inference, log bases and raw counts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse

import spm

LINEAR = pd.DataFrame({"gene": [190.0, 200, 210, 700, 800, 900]})
LABELS = [0, 0, 0, 1, 1, 1]


def make_estimated_counts(counts):
    """Fractional counts, in which 30 genes are not expressed."""
    estimates = counts * np.random.default_rng(1).uniform(0.9, 1.1, counts.shape[1])
    return estimates * (np.arange(counts.shape[1]) >= 30)


@pytest.fixture(scope="module")
def unequal_depths():
    """Counts with no biological difference; class 1 has twice the depth."""
    rng = np.random.default_rng(0)
    y = np.arange(40) % 2
    means = np.outer(1 + y, rng.lognormal(4, 1.5, 1000)) * rng.gamma(20, 1 / 20, (40, 1000))
    return pd.DataFrame(rng.poisson(means)).add_prefix("G"), y


@pytest.mark.parametrize(
    ("scale", "transform"),
    [
        ("log2", np.log2),
        ("ln", np.log),
        ("log10", np.log10),
        ("log1p", np.log1p),
        ("log2p1", lambda X: np.log2(X + 1)),
        ("log10p1", lambda X: np.log10(X + 1)),
    ],
)
def test_each_log_base_gives_the_linear_ratio(scale, transform):
    parts = spm.bmi(transform(LINEAR), LABELS, scale=scale, parts=True).iloc[0]
    assert (parts["ratio"], parts["scale"]) == (pytest.approx(4), scale)


def test_log1p_is_taken_from_anndata_and_h5ad(tmp_path):
    anndata = pytest.importorskip("anndata")
    adata = anndata.AnnData(np.log1p(LINEAR).rename(index=str), uns={"log1p": {"base": None}})
    adata.write_h5ad(tmp_path / "cells.h5ad")
    for X in adata, spm.read_expression(tmp_path / "cells.h5ad"):
        assert spm.bmi(X, LABELS, parts=True)["ratio"].iloc[0] == pytest.approx(4)


def test_declared_scale_is_ignored_if_the_values_contradict_it():
    X = np.log1p(LINEAR)
    X.attrs["scale"] = "log1p"
    assert spm.expression_scale(np.expm1(X)) == "linear"
    with pytest.raises(ValueError, match="Cannot infer the scale"):
        spm.expression_scale((X - X.mean()) / X.std())


@pytest.mark.parametrize(
    "generate",
    [
        lambda rng, shape: rng.normal(1.5, 0.2, shape),
        lambda rng, shape: rng.normal(0, 1, shape),
        lambda rng, shape: rng.normal(0, 2.6, shape) ** 3 / 100,
        lambda rng, shape: rng.uniform(0, 1, shape),
        lambda rng, shape: rng.uniform(0, 29, shape),
        lambda rng, shape: rng.uniform(1, 12, shape[1]) * rng.lognormal(0, 0.15, shape),
        lambda rng, shape: rng.uniform(1, 8, shape) * (rng.random(shape) < 0.1),
    ],
    ids=["ratios", "z-scores", "centred", "fractions", "wide", "constant CV", "single-cell"],
)
def test_small_values_that_are_not_log2_intensities_raise(generate):
    X = np.minimum(generate(np.random.default_rng(0), (20, 100)), 30)
    for function in spm.bmi, spm.find_markers, spm.BMIFilter().fit:
        with pytest.raises(ValueError, match="scale='log2' or scale='linear'"):
            function(X, np.arange(20) % 2)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("breast_expo", "log2"),
        ("breast_vdx", "log2"),
        ("breast_tcga", "counts"),
        ("lung_ccle", "log2"),
        ("armstrong", "linear"),
        ("golub", "linear"),
    ],
)
def test_scales_of_real_cohorts(data_dir, name, expected):
    X = pd.read_csv(data_dir / "cohorts" / name / "expression.tsv.gz", sep="\t", index_col=0).T
    assert spm.expression_scale(X.to_numpy()) == expected


@pytest.mark.parametrize(
    ("scale", "transform"),
    [
        ("counts", lambda X: X),
        ("log2_counts", lambda X: np.log2(X + 1)),
        ("ln_counts", lambda X: np.log1p(X).round(3)),
        ("log10_counts", lambda X: np.log10(X + 1)),
        ("counts", make_estimated_counts),
        ("log2_counts", lambda X: np.log2(make_estimated_counts(X) + 1)),
    ],
)
def test_sequencing_depth_creates_no_markers(unequal_depths, scale, transform):
    counts, y = unequal_depths
    with pytest.warns(UserWarning, match="normalized by library size"):
        markers = spm.find_markers(transform(counts), y)
    assert markers.scale == scale
    assert "normalized by library size" in str(markers)
    assert 0.4 < (markers.scores["direction"] == "up").mean() < 0.6
    assert not (markers.scores["gain_tier"] == "primary").any()
    assert not (markers.scores["fdr"] < 0.05).any()


@pytest.mark.parametrize(
    "score",
    [
        spm.bmi,
        spm.information_gain,
        lambda X, y: spm.BMIFilter().fit(X, y).scores_,
        lambda X, y: spm.InformationGainFilter().fit(X, y).scores_,
    ],
)
def test_every_filter_normalizes_counts(unequal_depths, score):
    counts, y = unequal_depths
    with pytest.warns(UserWarning, match="normalized by library size"):
        actual = score(counts, y)
    assert_allclose(actual, score(spm.normalize_counts(counts), y))


@pytest.mark.filterwarnings("error")
def test_integers_without_a_depth_factor_are_not_normalized():
    X = np.random.default_rng(0).integers(0, 8, (40, 200))
    y = X[:, 0] > 3
    assert_array_equal(spm.information_gain(X, y), spm.information_gain(X + 0.5, y))


def test_cpm_and_tpm():
    X = pd.DataFrame([[10, 30, np.nan], [5, 5, 10]], ["s1", "s2"], ["a", "B", "c"])
    expected = pd.DataFrame([[25, 75, np.nan], [25, 25, 50]], X.index, X.columns) * 1e4
    assert_frame_equal(spm.normalize_counts(X), expected)
    lengths = pd.Series({"c": 2000, "b": 3000, "a": 1000, "other": np.nan})
    expected = [[5e5, 5e5, np.nan], np.array([3, 1, 3]) / 7 * 1e6]
    assert_allclose(spm.normalize_counts(X, "tpm", lengths), expected)
    actual = spm.normalize_counts(sparse.csc_array(X.to_numpy()), "tpm", [1, 3, 2])
    assert_allclose(actual.toarray(), expected)


def test_anndata_is_normalized_into_a_copy():
    anndata = pytest.importorskip("anndata")
    counts = sparse.csr_array([[1.0, 3], [0, 2]])
    adata = anndata.AnnData(2 * counts, obs={"tissue": ["x", "y"]}, layers={"counts": counts})
    normalized = spm.normalize_counts(adata, layer="counts")
    assert normalized.X.toarray().tolist() == [[25e4, 75e4], [0, 1e6]]
    assert normalized.obs["tissue"].tolist() == ["x", "y"]
    assert adata.layers["counts"].sum() == 6


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([[1, -2]], {}, "cannot be negative"),
        ([[1, 2], [0, 0]], {}, "Samples 1 have no counts"),
        ([[7.1, 8.3]], {}, "logarithms"),
        ([[1, 2]], {"method": "tpm"}, "gene_lengths is required"),
        ([[1, 2]], {"gene_lengths": [1, 2]}, "no other method"),
        ([[1, 2]], {"method": "tpm", "gene_lengths": [1]}, "each of the 2 genes"),
        ([[1, 2]], {"method": "tpm", "gene_lengths": {0: 5}}, "no positive length for genes 1"),
        ([[1, 2]], {"method": "rpkm"}, "method='rpkm'"),
    ],
)
def test_invalid_counts_raise(values, options, message):
    with pytest.raises(ValueError, match=message):
        spm.normalize_counts(values, **options)


def test_declared_logarithms_of_raw_counts_are_normalized(unequal_depths):
    X = np.log1p(unequal_depths[0])
    X.attrs["scale"] = "log1p"
    assert spm.expression_scale(X) == "ln_counts"


def test_counts_with_another_pseudocount_are_an_error(unequal_depths):
    counts, y = unequal_depths
    with pytest.raises(ValueError, match=r"counts plus 0\.5"):
        spm.find_markers(np.log2(counts.where(counts > 3, 0) + 0.5), y)


@pytest.mark.parametrize(
    ("expected", "transform"),
    [("linear", lambda X: X), ("log1p", np.log1p), ("log10p1", lambda X: np.log10(X + 1))],
)
def test_totals_identify_the_scale_of_cpm(unequal_depths, expected, transform):
    cpm = spm.normalize_counts(make_estimated_counts(unequal_depths[0]))
    assert spm.expression_scale(transform(cpm)) == expected


def test_logarithms_of_clipped_integer_intensities_are_not_counts(unequal_depths):
    assert spm.expression_scale(np.log2(unequal_depths[0].clip(lower=20))) == "log2"


@pytest.mark.parametrize(("depth_ratio", "expected"), [(2, "counts"), (1, "linear")])
def test_depth_is_detected_in_very_sparse_counts(depth_ratio, expected):
    rng = np.random.default_rng(0)
    depths = np.tile([1, depth_ratio], 100)
    counts = rng.poisson(np.outer(depths, np.full(10_000, 0.01))) * rng.integers(1, 9, 10_000)
    assert spm.expression_scale(sparse.csr_array(counts)) == expected


@pytest.mark.parametrize("max_mean", [8, 20])
def test_low_counts_of_equal_depth_are_linear(max_mean):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.uniform(0.5, max_mean, 200), (90, 200))
    assert spm.expression_scale(counts) == "linear"
