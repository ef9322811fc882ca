"""`evaluate` with spm's own classifiers: genes, no calls, and no leak."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import clone
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import spm

X, y = spm.datasets.load_breast_grade()
SMALL_MODEL = spm.PatternClassifier(group_size=10, n_patterns=5)


@pytest.mark.parametrize("model", [SMALL_MODEL, spm.SignatureClassifier(max_genes=6)])
def test_tables_equal_an_explicit_loop(model):
    splits = list(StratifiedKFold(2).split(X, y))
    result = spm.evaluate(model, X, y, cv=splits, n_jobs=2)
    fits = [clone(model).fit(X.iloc[train], y.iloc[train]) for train, _ in splits]
    calls = [fit.calls(X.iloc[test]) for fit, (_, test) in zip(fits, splits, strict=True)]
    assert result.predictions["call"].tolist() == pd.concat(calls)["call"].tolist()
    assert result.rounds["tie_rate"].tolist() == [table["tie"].mean() for table in calls]
    assert result.rounds["n_genes"].tolist() == [len(fit.genes_) for fit in fits]
    assert result.per_class.loc[3, "n_genes"] == np.mean([len(f.class_genes_[3]) for f in fits])
    fractions = pd.Series(np.concatenate([fit.genes_ for fit in fits])).value_counts() / 2
    assert result.genes["any_class"].to_dict() == fractions.to_dict()


def test_genes_keep_their_names_through_selectors_and_searches():
    def get_genes(model, values=X):
        return spm.evaluate(model, values, y, n_rounds=2).genes

    pipeline = make_pipeline(
        SelectKBest(k=30), "passthrough", make_pipeline(SelectKBest(k=12), SMALL_MODEL)
    )
    expected = get_genes(clone(pipeline).set_output(transform="pandas"))
    assert set(expected.index) < set(X.columns)
    pd.testing.assert_frame_equal(get_genes(pipeline), expected)
    pd.testing.assert_frame_equal(get_genes(GridSearchCV(pipeline, {}, cv=2)), expected)
    assert X.columns[get_genes(pipeline, X.to_numpy()).index].tolist() == expected.index.tolist()


def test_genes_are_counted_but_not_named_if_a_step_loses_the_names():
    reverse = FunctionTransformer(lambda X: np.asarray(X)[:, ::-1])
    result = spm.evaluate(make_pipeline(reverse, SMALL_MODEL), X, y, n_rounds=2)
    assert result.genes is None
    assert (result.per_class["n_genes"] >= 2).all()


@pytest.mark.parametrize("model", [SMALL_MODEL, spm.SignatureClassifier()])
def test_a_sample_with_no_call_counts_as_an_error(model):
    splits = [(np.arange(100), np.arange(100, 196))]
    complete = spm.evaluate(model, X, y, cv=splits)
    masked = X.copy()
    masked.loc[(y == 3) & (np.arange(196) >= 100)] = np.nan
    result = spm.evaluate(model, masked, y, cv=splits)
    assert result.per_class["recall"].tolist() == [*complete.per_class["recall"][:2], 0]
    assert result.per_class["call_rate"].tolist() == [1, 1, 0]
    assert result.confusion.loc[3, "no call"] == (y.iloc[100:] == 3).sum()


@pytest.mark.parametrize("classifier", [SMALL_MODEL, spm.SignatureClassifier(max_genes=10)])
def test_shuffled_labels_score_at_chance_with_selection_in_the_pipeline(classifier):
    rng = np.random.default_rng(0)
    nested, leaky = [], []
    for _ in range(6):
        noise, labels = rng.normal(size=(40, 2000)), rng.permutation(np.arange(40) % 2)
        model = make_pipeline(SelectKBest(k=20), classifier)
        nested.append(spm.evaluate(model, noise, labels, n_rounds=3).balanced_accuracy)
        selected = SelectKBest(k=20).fit_transform(noise, labels)
        leaky.append(spm.evaluate(classifier, selected, labels, n_rounds=3).balanced_accuracy)
    assert np.mean(nested) == pytest.approx(0.5, abs=0.1)
    assert np.mean(leaky) > 0.7  # so this test would detect a leak


def test_real_grades_score_above_chance_and_shuffled_ones_do_not():
    model = make_pipeline(spm.InformationGainFilter(30), spm.SignatureClassifier())
    rng = np.random.default_rng(0)
    shuffled = [spm.evaluate(model, X, rng.permutation(y), cv=3) for _ in range(4)]
    assert np.mean([r.balanced_accuracy for r in shuffled]) == pytest.approx(1 / 3, abs=0.06)
    assert spm.evaluate(model, X, y, cv=3).balanced_accuracy > 0.45


@pytest.mark.parametrize("convert", [list, pd.Series, spm.SequenceDatabase.from_sequences])
def test_ordinary_sequences_can_be_evaluated_through_pattern_features(convert):
    sequences = convert([["a", "b", "c"], ["b", "a"]] * 6)
    model = make_pipeline(spm.PatternFeatures(), LogisticRegression())
    assert spm.evaluate(model, sequences, [0, 1] * 6, cv=2).balanced_accuracy == 1


def test_genes_selected_by_refit_on_best_do_not_leak():
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(60, 2000)), np.arange(60) % 2
    model = spm.SignatureClassifier().fit(noise, labels).refit_on_best(noise, labels, 20)
    assert spm.evaluate(model, noise, labels, cv=5).balanced_accuracy < 0.7


def test_a_models_training_samples_are_recognized_under_other_names():
    model = spm.SignatureClassifier().fit(X[:120], y)
    renamed = np.exp2(X).add_prefix("copy of ", axis=0)
    for rows, expected in [(slice(120), "training"), (slice(120, None), "validation")]:
        assert spm.score_calls(model.calls(renamed[rows]), y[rows].to_numpy()).data == expected
    assert "trained on 120 of these 196" in str(spm.score_calls(model.calls(X), y))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize(
    "model",
    [
        SMALL_MODEL,
        make_pipeline(spm.InformationGainFilter(20), spm.SignatureClassifier()),
        make_pipeline(SelectKBest(k=20), SMALL_MODEL),
    ],
)
def test_anndata_gives_the_result_of_a_data_frame(model, convert):
    anndata = pytest.importorskip("anndata")
    adata = anndata.AnnData(-X, y.to_frame().assign(patient=np.arange(len(y)) // 2))
    adata.layers["log2"] = convert(X.to_numpy())
    options = {"cv": 2, "groups": "patient", "layer": "log2"}
    result = spm.evaluate(model, adata, "grade", **options)
    expected = spm.evaluate(model, X, y, cv=2, groups=adata.obs["patient"])
    pd.testing.assert_frame_equal(result.predictions, expected.predictions, atol=1e-6)  # float32
    pd.testing.assert_frame_equal(result.genes, expected.genes)
    pd.testing.assert_frame_equal(
        spm.stability(model, adata, "grade", [25], 2, layer="log2"),
        spm.stability(model, X, y, [25], 2),
    )
