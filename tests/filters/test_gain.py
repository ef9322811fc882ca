import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import filters as brute_force

import spm


@pytest.mark.parametrize("n_samples", [2, 3, 9, 31, 63, 64, 65])
@pytest.mark.parametrize("n_classes", [2, 3, 5])
def test_equals_the_definition(n_samples, n_classes):
    rng = np.random.default_rng([n_samples, n_classes])
    y = rng.permutation(np.arange(n_samples) % n_classes)
    X = rng.normal(0, 3, (n_classes, 12))[y] + rng.normal(size=(n_samples, 12))
    X[:, ::2] = X[:, ::2].round()  # ties, and both zeros
    X[:, :5][rng.random((n_samples, 5)) < 0.2] = np.nan
    expected = [brute_force.information_gain(x, y) for x in X.T]
    assert max(expected) > 0
    assert_allclose(spm.information_gain(X, y), expected, atol=1e-12)


def test_equals_weka(lung, data_dir):
    X, y = lung
    weka = pd.read_csv(data_dir / "expected" / "lung_information_gain.tsv", sep="\t", index_col=0)
    assert_allclose(spm.information_gain(X, y), weka["all_five"], atol=1e-11)
    assert_allclose(spm.information_gain(X[y.isin(["AD", "SQ"])], y), weka["AD_vs_SQ"], atol=1e-11)


def test_values_that_differ_in_their_last_bit_keep_their_order():
    steps = np.random.default_rng(0).permutation(40)
    X = np.column_stack([1 + steps * 2.0**-52, -1 - steps * 2.0**-52, steps * 5e-324])
    assert_allclose(spm.information_gain(X, steps < 20), 1)


def test_constant_and_unmeasured_genes_score_zero():
    X = np.array([[5, np.nan, np.nan, 0.0]] * 4 + [[5, -np.nan, np.nan, -0.0]] * 4)
    X[0, 2] = 1
    assert spm.information_gain(X, [0] * 4 + [1] * 4).tolist() == [0, 0, 0, 0]


def test_a_perfect_gene_reaches_the_class_entropy():
    y = ["a"] * 30 + ["b"] * 10
    gains = spm.information_gain(pd.DataFrame({"g": range(40)}), y)
    assert gains["g"] == pytest.approx(0.8112781244591328)
    assert gains["g"] <= gains.attrs["highest"] == spm.class_entropy(y)


def test_measurements_are_not_taken_for_classes(cohort):
    X, _ = cohort
    with pytest.raises(ValueError, match="38 classes for 38 samples"):
        spm.information_gain(X, X["G0"])


def test_hundreds_of_classes():
    y = np.repeat(np.arange(700), 20)
    assert_allclose(spm.information_gain(y[:, None], y), np.log2(700))
