"""The rank encoding, and the graph projection at sizes beyond the brute-force miner's."""

import numpy as np
import pytest
from scipy.stats import rankdata

import spm

from_expression = spm.SequenceDatabase.from_expression


@pytest.mark.parametrize("n_genes", [5, 254, 255, 70_000])
def test_ranks_distinguish_values_that_differ_in_their_last_bits(n_genes):
    generator = np.random.default_rng(n_genes)
    X = generator.choice([-3.0, 1.0, 1e300], (3, n_genes))
    X *= 1 + generator.integers(0, 40, X.shape) * 2.0**-52
    X[:, :4] = [0.0, -0.0, np.nan, -np.nan]
    expected = np.nan_to_num(rankdata(X, "dense", axis=1, nan_policy="omit"))
    np.testing.assert_array_equal(from_expression(X)._data.planes[0, :, :3].T, expected)


@pytest.mark.parametrize("kind", ["closed", "maximal"])
@pytest.mark.parametrize("gap", [0, 0.1, 0.4])
@pytest.mark.parametrize(("n_samples", "decimals"), [(12, 1), (70, 0), (200, 1)])
def test_graph_closure_equals_the_general_projection(kind, gap, n_samples, decimals):
    generator = np.random.default_rng(n_samples)
    X = generator.normal(generator.uniform(0, 9, 20), 0.4, (n_samples, 20)).round(decimals)
    # Above 254 genes a group has two-byte ranks, and no graph.
    padded = np.hstack([X, np.full((n_samples, 240), np.nan)])
    for max_length in (None, 4):
        options = {"min_support": 0.35, "kind": kind, "max_length": max_length}
        actual = spm.mine(from_expression(X, gap=gap), **options)
        expected = spm.mine(from_expression(padded, gap=gap), **options)
        assert actual.to_strings() == expected.to_strings()


def test_graph_closure_after_its_edge_witnesses_are_discarded():
    # With 32 sample blocks, the witnesses of all edges exceed MAX_EDGE_WITNESS_WORDS.
    X = np.random.default_rng(0).normal(np.arange(110), 0.25, (2048, 110))
    padded = np.hstack([X, np.full((len(X), 150), np.nan)])
    options = {"min_support": 0.99, "kind": "closed", "max_length": 3}
    actual, expected = (spm.mine(from_expression(values), **options) for values in (X, padded))
    assert actual.to_strings() == expected.to_strings()


@pytest.mark.parametrize("gap", [0, 0.1])
def test_backscan_prunes_identical_samples(gap):
    X = np.tile(np.cumsum(np.tile([1, 1, 1, 0.05], 15)), (4, 1))
    patterns = spm.mine(from_expression(X, gap=gap), 1.0, kind="closed", work_limit=10**7)
    assert patterns.lengths.tolist() == [60]


def test_counts_above_the_range_of_byte_sums():
    X = np.tile([1.0, 2.0, 3.0], (2500, 1))
    assert spm.mine(from_expression(X), 1.0).counts.tolist() == [2500] * 7
