import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import filters as brute_force

import spm


@given(st.lists(st.integers(-60, 60), min_size=4, max_size=11), st.sampled_from([1, 3]))
def test_kmeans_is_optimal(integers, power):
    scores = np.array(integers, float) ** power
    actual = spm.tiers(scores)
    groups = [group.to_numpy() for _, group in actual.scores.abs().groupby(np.asarray(actual))]
    best = brute_force.find_min_within_squares(np.abs(scores), 4)
    assert brute_force.sum_within_squares(groups) == pytest.approx(best, abs=1e-6)


def test_kmeans_ignores_signs_and_missing_scores():
    scores = pd.Series([1, -3, np.nan, 10, -12, 20, -41, 43], list("abcdefgh"))
    actual = spm.tiers(scores)
    assert_allclose(actual.cutoffs, [31, 15.5, 6.5])
    assert actual.counts.to_dict() == dict(primary=2, secondary=1, tertiary=2, uninformative=2)
    assert pd.isna(actual["c"])
    assert list(actual)[-3:] == ["secondary", "primary", "primary"]
    assert actual.genes().tolist() == ["h", "g"]
    assert actual.genes("tertiary").tolist() == list("hgfed")
    assert "1 of them without a score" in repr(actual)


@pytest.mark.parametrize("scores", [np.arange(4) * 1e300, 1 + np.arange(4) * 2.0**-52])
def test_kmeans_on_extreme_scores(scores):
    assert spm.tiers(scores).counts.tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("scores", "counts"),
    [
        ([], [0, 0, 0, 0]),
        ([np.nan], [0, 0, 0, 0]),
        ([0, 0], [0, 0, 0, 2]),
        ([0, 2, 5], [1, 1, 0, 1]),
    ],
)
def test_kmeans_on_fewer_than_four_distinct_scores(scores, counts):
    assert spm.tiers(scores).counts.tolist() == counts


def test_fractions():
    actual = spm.tiers([1, 0.67, 0.669, 0.5, 0.499, 1e-9, 0], "fraction", highest=1)
    assert actual.labels.cat.codes.tolist() == [0, 0, 1, 1, 2, 2, 3]
    assert spm.tiers([-200, 90], "fraction", highest="observed").cutoffs.tolist() == [134, 100, 0]


def test_gains_provide_their_class_entropy():
    y = ["a"] * 36 + ["b"] * 4
    gains = spm.information_gain(pd.DataFrame({"g": range(40)}), y)
    assert spm.tiers(gains, "fraction").labels["g"] == "primary"
    assert spm.tiers(gains, "fraction", highest=1).labels["g"] == "tertiary"


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        ([0.5], {"method": "fraction"}, "class_entropy"),
        ([0.5], {"highest": 1}, "method='fraction'"),
        ([[1, 2]], {}, "one number per gene"),
        (["a"], {}, "one number per gene"),
        ({"g": np.inf}, {}, "'g' is infinite"),
    ],
)
def test_invalid_input_raises(scores, options, message):
    with pytest.raises(ValueError, match=message):
        spm.tiers(scores, **options)
