"""A sample is never validated by a model that was trained on its copy."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.neighbors import KNeighborsClassifier

import spm
from spm.evaluation import _duplicates
from spm.evaluation._samples import Samples

TRANSFORMS = {
    "equal": lambda x: x,
    "exponential": np.exp2,
    "one decimal": lambda x: x.round(1),
    "integers": np.round,
    "float32 and shifted": lambda x: x.astype(np.float32) + 3,
    "noise": lambda x: x + np.random.default_rng(1).normal(scale=0.05, size=x.shape),
    "missing values": lambda x: np.where(
        np.random.default_rng(1).random(x.shape) < 0.01, np.nan, x
    ),
}


def find_pairs(X, y):
    pairs = _duplicates.find_duplicate_pairs(Samples.from_input(None, X, y), match_ids=True)
    return {tuple(sorted(pair)) for pair in pairs.tolist()}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("n_genes", "gene_spread"), [(100, 0), (100, 3), (2000, 2)])
def test_copies_are_found(transform, n_genes, gene_spread):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, n_genes)) + rng.normal(scale=gene_spread, size=n_genes)
    X = np.vstack([values, TRANSFORMS[transform](values)])
    assert find_pairs(X, np.arange(80) % 2) == {(row, row + 40) for row in range(40)}


@pytest.mark.parametrize("n_genes", [4, 10, 20])
def test_copies_are_found_with_few_genes(n_genes):
    values = np.random.default_rng(0).normal(size=(40, n_genes))
    X = np.vstack([values, values.round(3)])
    assert find_pairs(X.tolist(), np.arange(80) % 2) == {(row, row + 40) for row in range(40)}


def test_copies_are_found_in_a_large_sparse_matrix(monkeypatch):
    monkeypatch.setattr(_duplicates, "_MAX_BLOCK_SIZE", 64)
    values = sparse.random_array((200, 2000), density=0.05, rng=0)
    X = sparse.vstack([values, 2 * values])
    assert find_pairs(X, np.arange(400) % 2) == {(row, row + 200) for row in range(200)}


def test_repeated_ids_are_copies():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 30)), list("abcdea"))
    assert find_pairs(X, np.arange(6) % 2) == {(0, 5)}


@pytest.mark.parametrize("n_genes", [1, 2, 3, 5, 9, 12, 20, 300])
def test_distinct_samples_are_not_copies(n_genes):
    rng = np.random.default_rng(n_genes)
    y, noise = np.arange(200) % 2, rng.normal(size=(200, n_genes))
    class_means = 50 * np.array([rng.permutation(n_genes), rng.permutation(n_genes)])
    for X in (noise, noise > 0, noise.round(), noise + class_means[y], noise + class_means[0]):
        assert find_pairs(X, y) == set()
    assert find_pairs((noise + class_means[y])[:10], y[:10]) == set()


def test_the_bundled_cohort_has_no_copies():
    assert find_pairs(*spm.datasets.load_breast_grade()) == set()


@pytest.mark.parametrize(
    "options",
    [
        {"n_rounds": 5},
        {"cv": 5},
        {"cv": KFold(5, shuffle=True)},
        {"cv": LeaveOneOut()},
        {"cv": 4, "groups": np.arange(120) // 2},
        {"cohorts": np.arange(120) % 7 // 3},
    ],
)
def test_duplicated_noise_scores_at_chance(options):
    values = np.random.default_rng(0).normal(size=(60, 50))
    X, y = np.vstack([values, values.round(1)]), np.arange(120) % 2
    with warnings.catch_warnings(record=True, action="always") as records:
        result = spm.evaluate(KNeighborsClassifier(1), X, y, **options)
    assert "120 of 120 samples are duplicates" in str(records[0].message)
    assert result.balanced_accuracy == pytest.approx(0.5, abs=0.13)
    assert not result.is_above_chance


def test_a_split_of_copies_only_is_an_error():
    values = np.random.default_rng(0).normal(size=(20, 50))
    cv = [(np.arange(20), np.arange(20, 40))]
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="every training sample"):
        spm.evaluate(KNeighborsClassifier(), np.vstack([values] * 2), np.arange(40) % 2, cv=cv)
