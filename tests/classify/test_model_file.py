import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import spm

MODEL_DIRECTORY = Path(__file__).parent / "models"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.fixture
def version_1_path(model):
    name = "pattern" if isinstance(model, spm.PatternClassifier) else "signature"
    return MODEL_DIRECTORY / f"{name}-v1.json"


@pytest.mark.parametrize(
    ("genes", "labels"),
    [
        (["HLA-DRA", "a b", "(x)", "007", 'q"\n', "TNF-\N{GREEK SMALL LETTER ALPHA}"], "xyz"),
        ([7157, 672, 5], [3, 1, 2]),
        (None, [0.5, 1.5, 2.5]),
        (None, [True, False, False]),
    ],
)
def test_a_loaded_model_is_the_same_model(model, make_cohort, path, genes, labels):
    X, y = make_cohort((12, 12, 12))
    X = X.rename(columns=dict(zip(X, genes, strict=False))) if genes else X.to_numpy()
    y = y.map(dict(zip("abc", labels, strict=True)))
    path.write_text("an older file")
    spm.save_model(model.fit(X, y), path)
    loaded = spm.load_model(path)
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert loaded.patterns_ == model.patterns_
    assert loaded.genes_.tolist() == model.genes_.tolist()
    for table in "calls", "explain", "drift":
        assert_frame_equal(getattr(loaded, table)(X), getattr(model, table)(X), check_exact=True)
    with pytest.raises(spm.CentredCohortError):
        loaded.calls(X - X.mean(axis=0))
    first = path.read_bytes()
    spm.save_model(loaded, path)
    assert path.read_bytes() == first


def test_version_1_files_give_the_released_scores(version_1_path):
    X = spm.datasets.load_breast_grade()[0][::20].reset_index(drop=True)
    calls = spm.load_model(version_1_path).calls(X).drop(columns="reason")
    assert_frame_equal(
        calls, pd.read_csv(version_1_path.with_suffix(".tsv"), sep="\t"), check_dtype=False
    )


@pytest.mark.parametrize("name", ["pattern", "signature", "survival"])
def test_version_2_files_give_their_original_scores(name, path):
    X = spm.datasets.load_breast_grade()[0][::15].reset_index(drop=True)
    expected = pd.read_csv(MODEL_DIRECTORY / f"{name}-v2.tsv", sep="\t")
    model = spm.load_model(MODEL_DIRECTORY / f"{name}-v2.json")
    spm.save_model(model, path)
    for loaded in model, spm.load_model(path):
        actual = loaded.calls(X).drop(columns="reason")
        assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-12)
        assert len(loaded.drift(X)) == len(loaded.rules())


def test_a_newer_file_asks_for_an_upgrade(version_1_path, path):
    path.write_text(version_1_path.read_text().replace('"version": 1', '"version": 3'))
    with pytest.raises(ValueError, match=r"model\.json has format version 3.*Upgrade"):
        spm.load_model(path)


def test_other_files_raise_with_their_name(version_1_path, path):
    truncated = version_1_path.read_bytes()[:-200]
    for content in truncated, b"", b"[]", b"{}", b"[" * 100_000, pickle.dumps({"a": 1}):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"model\.json is .*not .* model file"):
            spm.load_model(path)


@pytest.mark.parametrize("version", [1, 2])
def test_each_damaged_field_raises(version_1_path, path, model, make_cohort, version):
    if version == 2:
        spm.save_model(model.fit(*make_cohort()), path)
    document = json.loads((version_1_path if version == 1 else path).read_text())
    locations = [(document, key) for key in document if key not in ("written_by", "label_name")]
    locations += [(document["rules"][1], key) for key in document["rules"][1]]
    locations += [(document["parameters"], key) for key in document["parameters"] if key != "layer"]
    locations += [(document["rules"][1]["itemsets"][0], 0), (document["level_means"], 0)]
    for parent, key in locations:
        valid = parent[key]
        for invalid in "other", float("nan"), [[]], {}, -(10**15) - 0.5:
            parent[key] = invalid
            path.write_text(json.dumps(document))
            with pytest.raises(ValueError, match=r"model\.json"):
                spm.load_model(path)
        parent[key] = valid


def test_failed_save_preserves_the_existing_file(model, make_cohort, path):
    X, y = make_cohort()
    path.write_text("old")
    with pytest.raises(NotFittedError):
        spm.save_model(model, path)
    with pytest.raises(ValueError, match="last step"):
        spm.save_model(make_pipeline(model).fit(X, y), path)
    X.columns = pd.MultiIndex.from_product([["chip"], X.columns])
    with pytest.raises(ValueError, match="Gene names must be text or numbers"):
        spm.save_model(model.fit(X, y), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_numpy_parameters_are_saved(make_cohort, path):
    X, y = make_cohort()
    model = spm.PatternClassifier(np.float32(0.1), np.int64(9), platform_genes=X.columns[:20])
    spm.save_model(model.fit(X.round(1), y), path)
    assert_frame_equal(spm.load_model(path).calls(X.round(1)), model.calls(X.round(1)))


@pytest.mark.parametrize(
    ("valid", "invalid"),
    [
        ('"gap": 0.1', '"gap": ' + "9" * 400),
        ('"training_genes": [', '"training_genes": [1e999, '),
        ('"training_genes": [', '"training_genes": [' + "9" * 400 + ", "),
    ],
    ids=["huge gap", "infinite name", "huge name"],
)
def test_numbers_beyond_floats_are_damage(make_cohort, path, valid, invalid):
    spm.save_model(spm.PatternClassifier(max_length=2).fit(*make_cohort()), path)
    path.write_text(path.read_text().replace(valid, invalid))
    with pytest.raises(ValueError, match="damaged model file"):
        spm.load_model(path)


def test_a_model_is_saved_as_it_was_fitted(make_cohort, path):
    X, y = make_cohort()
    model = spm.PatternClassifier(platform_genes=[*X.columns, np.nan]).fit(X, y)
    spm.save_model(model.set_params(gap=0.7, group_size=5), path)
    assert_frame_equal(spm.load_model(path).calls(X), model.calls(X))


def test_version_1_model_is_saved_with_the_same_scores(version_1_path, path):
    X = spm.datasets.load_breast_grade()[0]
    model = spm.load_model(version_1_path)
    spm.save_model(model, path)
    assert model.label_name_ is None
    assert_frame_equal(spm.load_model(path).calls(X), model.calls(X), check_exact=True)


def test_file_without_rules_raises(version_1_path, path):
    path.write_text(json.dumps(json.loads(version_1_path.read_text()) | {"rules": []}))
    with pytest.raises(ValueError, match='"rules" is empty'):
        spm.load_model(path)


def test_label_name_is_saved_and_sample_ids_are_not(model, make_cohort, path):
    X, y = (part.rename(index="patient_{}".format) for part in make_cohort())
    spm.save_model(model.fit(X, y.rename("grade")), path)
    assert spm.load_model(path).label_name_ == "grade"
    assert "patient" not in path.read_text()


def test_gene_selection_is_saved(model, make_cohort, path):
    X, y = make_cohort()
    smaller = model.fit(X, y).refit_on_best(X, y, 10).refit_on_best(X, y, 6)
    spm.save_model(smaller, path)
    other = make_cohort(seed=1)
    loaded = spm.load_model(path).fit(*other)
    assert loaded.platform_genes.gene_counts == [10, 6]
    assert_frame_equal(loaded.rules(), smaller.fit(*other).rules())
