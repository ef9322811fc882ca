"""Gene matching, and input that carries no information or is on another scale."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.base import clone

import spm

CENTRINGS = {
    "z-scores": lambda X: (X - X.mean()) / X.std(),
    "medians": lambda X: X - X.median(),
    "linear means": lambda X: 2**X - (2**X).mean(),
    "range": lambda X: (X - X.min()) / (X.max() - X.min()),
}
COHORT_GROUPS = [
    ["breast_scanb", "breast_expo", "breast_vdx", "breast_tcga"],
    ["glioma_freije", "glioma_phillips", "glioma_gravendeel"],
    ["aml_verhaak", "aml_balgobind", "aml_kohlmann"],
    ["all_chiaretti", "all_yeoh"],
]


def read_cohort(data_dir, name):
    directory = data_dir / "cohorts" / name
    X = pd.read_csv(directory / "expression.tsv.gz", sep="\t", index_col=0)
    y = pd.read_csv(directory / "samples.tsv", sep="\t", index_col=0)["label"].dropna()
    if name == "breast_expo":
        X = X.groupby(pd.read_csv(directory / "genes.tsv", sep="\t", index_col=0)["symbol"]).max()
    return X.T.loc[y.index], y


@pytest.mark.parametrize(
    ("training_format", "new_format"),
    [
        ("C{}orf3", "C{}ORF3"),
        ("ENSG{:011}.5", "ENSG{:011}.6"),
        ("HLA-{}", "HLA.{}"),
        ("{}", "{}.0"),
    ],
)
def test_other_spellings_of_some_genes_are_matched(model, make_cohort, training_format, new_format):
    X, y = make_cohort()
    X.columns = [training_format.format(index) for index in range(30)]
    renamed = X.rename(columns={X.columns[index]: new_format.format(index) for index in range(9)})
    assert_frame_equal(model.fit(X, y).calls(renamed), model.calls(X))


def test_genes_that_differ_only_in_case_in_training_are_distinct(model, make_cohort):
    X, y = make_cohort()
    gene = model.fit(X, y).gene_ranking_.index[0]
    X = X.rename(columns={gene: "dl"}).assign(Dl=np.nan)
    model.fit(X, y)
    actual = model.calls(X.drop(columns="dl").assign(Dl=8.0))
    assert_frame_equal(actual, model.calls(X.assign(dl=np.nan, Dl=8.0)))
    assert (actual["coverage"] < 1).all()


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
def test_other_data_frames_are_matched_by_name(model, make_cohort, convert):
    X, y = (part.reset_index(drop=True) for part in make_cohort())
    expected = clone(model).fit(X, y).calls(X)
    model.fit(convert(X), pl.Series("grade", y.tolist()))
    assert_frame_equal(model.calls(convert(X.iloc[:, ::-1])), expected)
    assert model.label_name_ == "grade"


def test_anndata_layer_and_obs_column(model, make_cohort):
    anndata = pytest.importorskip("anndata")
    X, y = make_cohort()
    adata = anndata.AnnData(0 * X, obs=y.to_frame("tissue"), layers={"log": sparse.csr_array(X)})
    expected = clone(model).fit(X, y).calls(X)
    model.set_params(layer="log").fit(adata, "tissue")
    assert_frame_equal(model.calls(adata[:, ::-1]), expected, check_index_type=False)
    assert_frame_equal(model.calls(X.astype(pd.SparseDtype(float, 0))), expected)
    assert model.score(adata, "tissue") == model.score(X, y)


@pytest.mark.parametrize("value", [0, 7.5])
def test_constant_sample_gets_no_prediction(fitted, new, value):
    new.loc["s3"] = value
    calls = fitted.calls(new)
    assert calls["reason"].dropna().to_dict() == {"s3": "all genes have the same value"}
    assert calls.index[calls["call"].isna()].tolist() == ["s3"]
    with pytest.raises(ValueError, match=r"'s3'.*same value"):
        fitted.predict(new)


@pytest.mark.filterwarnings("ignore:No (frequent pattern|pair)")
def test_model_without_rules_predicts_nothing(model, tmp_path):
    X = np.tile([1.0, 2.0, 3.0], (8, 1))
    calls = model.fit(X, ["x", "y"] * 4).calls(X)
    assert calls["call"].isna().all()
    assert (calls["reason"] == "the model has no rules").all()
    assert len(model.genes_) == len(model.explain(X)) == len(model.drift(X)) == 0
    with pytest.raises(ValueError, match="no rules"):
        spm.save_model(model, tmp_path / "model.json")


def test_absent_genes_filled_with_zero_are_missing(model, make_cohort):
    model.set_params(min_coverage=0.3).fit(*make_cohort(n_genes=200))
    incomplete = make_cohort(n_genes=200, seed=1)[0].iloc[:, ::2]
    filled = incomplete.reindex(columns=model.feature_names_in_, fill_value=0)
    for rows in slice(None), slice(1):
        assert_frame_equal(model.calls(filled[rows]), model.calls(incomplete[rows]))


def test_few_columns_filled_with_zero_raise(model, make_cohort):
    X, y = make_cohort(n_genes=200)
    genes = X.iloc[:, 16:].mean().sort_values().index[85:89]
    with pytest.raises(ValueError, match=f"'{genes[0]}'.*filled with 0"):
        model.fit(X, y).calls(X.assign(**dict.fromkeys(genes, 0.0)))


def test_zeros_of_unexpressed_genes_are_values(model, make_cohort):
    def make_counts(seed):
        X, y = make_cohort(n_genes=200, seed=seed)
        X.loc[y == "a", X.columns[:20]] = X.loc[y == "b", X.columns[20:40]] = 0
        return X, y

    model.fit(*make_counts(0))
    X, y = make_counts(1)
    calls = model.calls(X[y == "a"])
    assert (calls["coverage"] == 1).all()
    assert (calls["call"] == "a").all()


@pytest.mark.parametrize("centre", CENTRINGS.values(), ids=CENTRINGS)
def test_centred_cohort_raises(fitted, new, centre):
    centred = centre(new)
    for method in fitted.calls, fitted.predict, fitted.explain, fitted.drift:
        with pytest.raises(spm.CentredCohortError, match="per-gene scaling"):
            method(centred)
    assert len(fitted.set_params(check_centring=False).calls(centred)) == len(new)


def test_subsets_of_a_centred_cohort_get_no_prediction(model):
    X, y = spm.datasets.load_breast_grade()
    model.fit(X[::2], y[::2])
    z_scores = CENTRINGS["z-scores"](X[1::2])
    for subset in z_scores[:9], z_scores[y[1::2] == 1], z_scores[y[1::2] == 3]:
        with pytest.raises(spm.CentredCohortError):
            model.calls(subset)
    reasons = model.calls(pd.concat([z_scores[:9], X]))["reason"]
    assert (reasons[:9] == "the values are centred per gene").all()
    assert reasons[9:].isna().all()


def test_centring_is_detected_with_few_genes(make_cohort):
    X, y = make_cohort(n_genes=16, effect=0.7)
    model = spm.SignatureClassifier(platform_genes=X.columns[:6]).fit(X, y)
    with pytest.raises(spm.CentredCohortError):
        model.calls(CENTRINGS["z-scores"](X))


def test_standardizing_each_sample_is_accepted(make_cohort, new):
    model = spm.SignatureClassifier().fit(*make_cohort())
    standardized = CENTRINGS["z-scores"](new.T).T
    for rows in slice(None), slice(1):
        assert_frame_equal(model.calls(standardized[rows]), model.calls(new[rows]))


def test_centred_model_predicts_centred_samples(model, make_cohort):
    X, y = make_cohort((45, 15))
    ratios = X - X.mean()
    model.fit(ratios[::2], y[::2])
    assert model.score(ratios[1::2], y[1::2]) > 0.9
    assert model.score(ratios[y == "a"], y) > 0.9


@pytest.mark.parametrize("centring", ["z-scores", "range"])
def test_centred_model_rejects_samples_with_gene_levels(make_cohort, centring, tmp_path):
    X, y = make_cohort(n_genes=120)
    centred = CENTRINGS[centring](X)
    spm.save_model(spm.SignatureClassifier().fit(centred, y), tmp_path / "model.json")
    model = spm.load_model(tmp_path / "model.json")
    assert model.score(np.exp(centred[y == "a"]), y) > 0.9
    with pytest.raises(spm.CentredCohortError, match="trained on values that were centred"):
        model.calls(X[:4])


def test_subset_of_a_min_max_cohort_is_rejected():
    """Skewed genes keep much of their order after the scaling."""
    rng = np.random.default_rng(0)
    levels = rng.uniform(-1, 1, 300)
    skews = levels + rng.uniform(-1, 1, 300)
    X = 8 + 4 * levels + rng.beta(3 + skews, 3 - skews, (200, 300))
    model = spm.SignatureClassifier().fit(X, np.arange(200) % 2)
    scaled = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    with pytest.raises(spm.CentredCohortError):
        model.calls(scaled[:20])
    assert model.calls(X[:20] / X[:20].max(axis=1, keepdims=True))["call"].notna().all()


@pytest.mark.parametrize("names", COHORT_GROUPS, ids=lambda names: names[0])
def test_no_false_alarm_between_real_cohorts(data_dir, names):
    cohorts = [read_cohort(data_dir, name) for name in names]
    for (X, y), (new, _) in itertools.permutations(cohorts, 2):
        genes = X.columns.intersection(new.columns)[:1200]
        model = spm.SignatureClassifier().fit(X[genes], y)
        for subset in new, new[:10], new[:1], new[:20].rank(axis=1, pct=True):
            calls = model.calls(subset)
            assert calls["call"].notna().all()
            assert (calls["coverage"] == 1).all()
            assert not calls["in_training"].any(skipna=False)
        if names[0] == "breast_scanb":
            with pytest.raises(spm.CentredCohortError):
                model.calls(CENTRINGS["z-scores"](new)[:9])
            filled = new[genes[::3]].reindex(columns=genes, fill_value=0)
            assert (model.calls(filled)["coverage"] < 0.6).all()


def test_gap_applies_on_the_training_scale():
    X, y = spm.datasets.load_breast_grade()
    X = X.round(1)  # many differences equal the gap
    model = spm.PatternClassifier().fit(X[::2], y[::2])
    with pytest.warns(UserWarning, match=r"log2\(X\) is used"):
        assert_frame_equal(model.calls(2**X), model.calls(X))
    with pytest.raises(ValueError, match="not on the scale of the training data"):
        model.calls(X / 15)


@pytest.mark.parametrize(
    "labels",
    [range(40, 60), np.tile(np.arange(40, 80, 2), 3), [str(age) for age in range(40, 60)]],
    ids=["distinct", "repeated", "text"],
)
def test_ages_as_labels_raise(model, make_cohort, labels):
    X = make_cohort((len(labels),))[0]
    for fit in model.fit, spm.information_gain, spm.find_markers:
        with pytest.raises(ValueError, match=r"20 classes.*continuous"):
            fit(X, list(labels))


def test_cluster_numbers_are_classes(make_cohort):
    X = make_cohort((60,))[0]
    assert spm.information_gain(X, np.arange(60) % 20).attrs["highest"] == pytest.approx(
        np.log2(20)
    )


@pytest.fixture(scope="module")
def grade_transfer(data_dir):
    """A model of one breast cohort, and another cohort."""
    X_new, _ = read_cohort(data_dir, "breast_expo")
    X, y = read_cohort(data_dir, "breast_scanb")
    return spm.SignatureClassifier(platform_genes=X_new.columns).fit(X, y), X_new


@pytest.mark.parametrize(("low", "high"), [(0, 1), (0, 100), (1, 10)])
def test_min_max_scaling_to_any_range_is_rejected(grade_transfer, low, high):
    model, X = grade_transfer
    with pytest.raises(spm.CentredCohortError):
        model.calls(low + (high - low) * CENTRINGS["range"](X))


@pytest.mark.parametrize("placeholder", [-999, -1, np.log2(0.1)])
def test_columns_filled_with_a_low_value_are_rejected(grade_transfer, placeholder):
    model, X = grade_transfer
    with pytest.raises(ValueError, match="absent genes had been filled with -"):
        model.calls(X.assign(**dict.fromkeys(X.columns[::5], placeholder)))


def test_a_detection_limit_is_no_placeholder(grade_transfer):
    model, X = grade_transfer
    floored = X.iloc[:12].clip(lower=np.quantile(X, 0.3))
    assert model.calls(floored)["call"].notna().all()
