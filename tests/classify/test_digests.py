"""Recognition of training samples."""

import numpy as np
import pandas as pd
import pytest

import spm

TRANSFORMS = {
    "identity": lambda X: X,
    "renamed and reordered": lambda X: X.rename(index="new_{}".format).iloc[::-1, ::-1],
    "monotonic": lambda X: (X**1.1).add(np.arange(len(X)), axis=0),
    "rounded": lambda X: X.round(1),
    "absent genes": lambda X: X.sample(frac=0.85, axis=1, random_state=0),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_training_samples_are_recognized(model, transform):
    X, y = spm.datasets.load_breast_grade()
    model.fit(X[::2], y[::2])
    assert model.calls(transform(X[::2]))["in_training"].tolist() == [True] * len(X[::2])
    assert model.calls(transform(X[1::2]))["in_training"].tolist() == [False] * len(X[1::2])


def test_unlabelled_samples_are_not_training_samples(model, make_cohort):
    X, y = make_cohort()
    with pytest.warns(UserWarning, match="no label"):
        model.fit(X, y.mask(y.index == "s0"))
    assert model.calls(X[:2])["in_training"].tolist() == [False, True]


def test_too_few_genes_give_unknown(fitted, make_cohort):
    X = make_cohort((25, 20, 15))[0]
    assert fitted.calls(X.iloc[:, :5])["in_training"].isna().all()


def test_nearly_fixed_gene_order_gives_unknown():
    rng = np.random.default_rng(0)
    y = np.arange(80) % 2
    orders = np.array([rng.permutation(200), rng.permutation(200)])
    X = orders[y] + rng.uniform(0, 0.5, (80, 200))
    statuses = spm.SignatureClassifier().fit(X[:40], y[:40]).calls(X)["in_training"]
    assert statuses.tolist() == [True] * 40 + [pd.NA] * 40


def test_samples_that_selected_the_genes_are_not_reported_as_new(model, make_cohort):
    first, second = make_cohort(), make_cohort(seed=1)
    model.fit(*first)
    assert model.refit_on_best(*second, 8).calls(first[0])["in_training"].isna().all()
    statuses = model.refit_on_best(*first, 8).calls(pd.concat([first[0], second[0]]))["in_training"]
    assert statuses.tolist() == [True] * 60 + [False] * 60


def test_few_genes_are_recognized_by_values_and_ids(model, make_cohort, tmp_path):
    def get_statuses(X):
        return set(loaded.calls(X)["in_training"].tolist())

    X, y = make_cohort(n_genes=16)
    X = X.iloc[:, :8]
    spm.save_model(model.fit(X[::2], y[::2]), tmp_path / "model.json")
    loaded = spm.load_model(tmp_path / "model.json")
    assert get_statuses(X[::2].rename(index="renamed_{}".format)) == {True}
    assert get_statuses(X[1::2]) == {False}
    assert get_statuses(X[::2] + 1) == {pd.NA}
    assert get_statuses(X[::2].reset_index(drop=True) + 1) == {pd.NA}
