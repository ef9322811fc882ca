"""Objects that are sent to a worker process survive pickling, and are small."""

import pickle

import numpy as np
import pytest
from robustness.entry_points import (
    CLASSIFIERS,
    assert_same,
    from_expression,
    make_clicks,
    make_cohort,
    to_lists,
)

import spm


def round_trip(value):
    data = pickle.dumps(value)
    return pickle.loads(data), len(data)


@pytest.mark.parametrize("gap", [0, 10])
def test_an_expression_database_is_smaller_than_its_matrix(gap):
    X, _ = make_cohort(200, 40)
    db = from_expression(X, gap=gap)
    expected = to_lists(spm.mine(db, 0.3))  # caches that mining builds must not be pickled
    copy, size = round_trip(db)
    assert to_lists(spm.mine(copy, 0.3)) == expected
    assert size < X.nbytes


def test_a_sequence_database_takes_a_few_bytes_an_item():
    sequences = make_clicks(1000)
    db = spm.SequenceDatabase.from_sequences(sequences)
    expected = to_lists(spm.mine(db, 0.3))
    copy, size = round_trip(db)
    assert to_lists(spm.mine(copy, 0.3)) == expected
    assert size < 8 * sum(len(itemset) for sequence in sequences for itemset in sequence)


def test_patterns_take_16_bytes_each_and_a_slice_excludes_the_rest():
    actual = spm.mine(from_expression(make_cohort(80, 24)[0]), 0.1)
    expected = to_lists(actual)
    copy, size = round_trip(actual)
    assert to_lists(copy) == expected
    assert size < 16 * len(actual)
    copy, size = round_trip(actual[-10:])
    assert to_lists(copy) == to_lists(actual[-10:])
    assert size < 2000 < len(actual)


@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_a_model_does_not_store_its_training_samples(classifier):
    X, y = make_cohort(100, 20)
    # Both models have enough samples to select the same number of rules.
    _, small = round_trip(classifier().fit(np.tile(X, (20, 1)), np.tile(y, 20)))
    model = classifier().fit(np.tile(X, (60, 1)), np.tile(y, 60))
    copy, size = round_trip(model)
    assert_same(copy.calls(X), model.calls(X))
    assert size < small + 1000
