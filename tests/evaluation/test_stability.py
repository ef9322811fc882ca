from functools import partial
from itertools import chain, permutations

import numpy as np
import pandas as pd
import pytest
from sklearn import clone
from sklearn.feature_selection import SelectKBest
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, RobustScaler

import spm
from spm.evaluation import _common_patterns
from spm.evaluation._splits import sample_training_rows

X, y = spm.datasets.load_breast_grade()
X = X.iloc[:, :18]


def make_classifier(**options):
    return spm.PatternClassifier(**{"gap": 0.4, "group_size": 6, "n_patterns": 30, **options})


def convert_to_set(patterns):
    return {tuple(map(frozenset, pattern.itemsets)) for pattern in patterns}


def count_by_brute_force(model, X, size, n_draws):
    """Mine every draw in full, and intersect."""
    rng = np.random.RandomState(0)
    members = [np.flatnonzero(y == grade) for grade in (1, 2, 3)]
    frequent, kept = {1: [], 2: [], 3: []}, {1: [], 2: [], 3: []}
    for _ in range(n_draws):
        rows = sample_training_rows(members, [size] * 3, rng)
        fitted = clone(model).set_output(transform="pandas").fit(X.iloc[rows], y.iloc[rows])
        transformed, classifier = fitted[:-1].transform(X.iloc[rows]), fitted[-1]
        if classifier.platform_genes is not None:
            transformed = transformed.loc[:, transformed.columns.isin(classifier.platform_genes)]
        for grade in frequent:
            class_values = transformed[y.iloc[rows] == grade]
            db = spm.SequenceDatabase.from_expression(
                class_values, classifier.gap, classifier.group_size
            )
            patterns = spm.mine(db, classifier.min_support, max_length=classifier.max_length)
            frequent[grade].append(convert_to_set(patterns))
            kept[grade].append(convert_to_set(classifier.patterns_[grade]))
    for grade, sets in kept.items():
        genes = [set(chain(*chain(*patterns))) for patterns in sets]
        shared = sum(len(a & b) for a, b in permutations(sets, 2))
        yield {
            "frequent": len(set.intersection(*frequent[grade])),
            "kept": len(set.intersection(*sets)),
            "kept_overlap": shared / sum(len(a) for a, _ in permutations(sets, 2)),
            "genes": len(set.intersection(*genes)),
        }


@pytest.mark.parametrize(
    ("steps", "classifier", "size"),
    [
        ([], make_classifier(), 5),
        ([], make_classifier(gap=0, min_support=0.55), 20),
        (
            [],
            make_classifier(max_length=2, group_size=None, platform_genes=list(X.columns[3:])),
            25,
        ),
        ([SelectKBest(k=13)], make_classifier(), 25),
        ([RobustScaler(with_centering=False), SelectKBest(k=15)], make_classifier(), 12),
    ],
)
@pytest.mark.parametrize("batch", [10, 256])
@pytest.mark.filterwarnings("ignore:No frequent pattern")
def test_counts_equal_mining_every_draw(steps, classifier, size, batch, monkeypatch):
    monkeypatch.setattr(_common_patterns, "_BATCH_SAMPLES", batch)
    monkeypatch.setattr(_common_patterns, "_CHUNK_PATTERNS", 5 * batch)
    masked = X if steps else X.mask(np.random.default_rng(0).random(X.shape) < 0.03)
    model = make_pipeline(*steps, classifier) if steps else classifier
    table = spm.stability(model, masked, y, [size], n_draws=3)
    identity = FunctionTransformer(feature_names_out="one-to-one")
    expected = count_by_brute_force(make_pipeline(identity, *steps, classifier), masked, size, 3)
    for (_, row), counts in zip(table.iterrows(), expected, strict=True):
        assert row[list(counts)].to_dict() == pytest.approx(counts)
    assert table["frequent"].min() > 0


def test_default_sizes_stay_below_the_smallest_class_on_any_number_of_threads():
    table = spm.stability(make_classifier(), X, y, n_draws=2)
    assert table["n_train"].unique().tolist() == [5, 10, 15, 20, 25]
    pd.testing.assert_frame_equal(
        table, spm.stability(make_classifier(), X, y, n_draws=2, n_jobs=3)
    )


def test_too_many_patterns_raise_in_the_classifiers_terms(monkeypatch):
    monkeypatch.setattr(_common_patterns, "mine", partial(spm.mine, pattern_limit=10))
    with pytest.raises(spm.LimitError, match="smaller group_size"):
        spm.stability(make_classifier(), X, y, [10], n_draws=2)


def test_a_signature_has_kept_rules_but_no_frequent_ones():
    table = spm.stability(spm.SignatureClassifier(), X, y, 29, n_draws=2)
    assert table["frequent"].isna().all()
    assert (table["kept"] > 0).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": [10, 30]}, "below 30"),
        ({"sizes": []}, "sizes is empty"),
        ({"sizes": [2.5]}, "must be an integer"),
        ({"n_draws": 1}, "at least 2"),
        ({"model": GaussianNB()}, "GaussianNB has none"),
        (
            {"model": make_pipeline(FunctionTransformer(np.asarray), make_classifier())},
            "loses the genes'",
        ),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        spm.stability(**{"model": make_classifier(), "X": X, "y": y, **options})
