"""Building databases from lists and tables of events."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import spm
from spm import SequenceDatabase


def list_sequences(db):
    return [list(db.sequences(row)) for row in range(len(db))]


def test_itemsets_are_sorted_sets_and_equal_ids_make_one_sample():
    db = SequenceDatabase.from_sequences([[("b", "a", "b"), "c"], ["x"], [["c"]]], [7, 3, 7])
    assert list_sequences(db) == [[(("a", "b"), ("c",)), (("c",),)], [(("x",),)]]
    assert (db.sample_ids, db.items) == ([7, 3], ("a", "b", "c", "x"))
    assert list_sequences(db.take([1, 0])) == list_sequences(db)[::-1]
    assert list_sequences(pickle.loads(pickle.dumps(db))) == list_sequences(db)


def test_arrays_generators_and_series_are_sequences():
    expected = [[((1,), (2,))], [((2,), (1,))]]
    for sequences in (np.array([[1, 2], [2, 1]]), (iter(s) for s in [[1, 2], [2, 1]])):
        db = SequenceDatabase.from_sequences(sequences)
        assert list_sequences(db) == expected
        assert type(db.items[0]) is int
    assert SequenceDatabase.from_sequences(pd.Series({"u": [1], "v": [2]})).sample_ids == ["u", "v"]


@pytest.mark.parametrize(
    ("sequences", "message"),
    [
        ("abc", "not a str"),
        ([["a"], "abc"], "position 1.*str"),
        ([{"a", "b"}], "it is a set"),
        ([1, 2], "position 0"),
        ([[[["deep"]]]], "unhashable"),
        ([["a"], ["b", float("nan")]], "position 1 contains the missing value"),
        ([[pd.NA]], "missing value"),
        ([], "no samples"),
        (pd.Series([["a"], ["b"]], index=["u", "u"]), "index of the Series repeats"),
        (pd.DataFrame({"a": [1]}), "from_events"),
    ],
)
def test_invalid_sequences_are_named(sequences, message):
    with pytest.raises(ValueError, match=message):
        SequenceDatabase.from_sequences(sequences)


@pytest.mark.parametrize(
    "times",
    [
        [10, 9, 1, 10, 10],
        [10.5, 9.5, 1, 10.5, 10.5],
        ["10", "9", "1", "10", "10.0"],
        ["2024-01-10", "2024-01-09 08:00", "2024-01-01", "2024-01-10", "2024-01-10T00:00"],
        pd.to_datetime([10, 9, 1, 10, 10], utc=True),
        pd.Categorical(["late", "mid", "mid", "late", "late"], ["mid", "late"], ordered=True),
        pd.array([10, 9, 1, 10, 10], "Int64"),
    ],
)
def test_events_are_sorted_by_time_and_equal_times_form_an_itemset(times):
    frame = pd.DataFrame({"user": list("vvuvv"), "t": times, "page": list("cbzac")})
    db = SequenceDatabase.from_events(frame, sample="user", time="t", item="page")
    assert db.sample_ids == ["u", "v"]
    assert list_sequences(db) == [[(("z",),)], [(("b",), ("a", "c"))]]


def test_events_without_times_keep_their_order():
    frame = pd.DataFrame({"sample": [2, 1, 2], "item": list("bca")})
    assert list_sequences(SequenceDatabase.from_events(frame, time=None)) == [
        [(("c",),)],
        [(("b",), ("a",))],
    ]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"time": [1, None]}, "'time' has no value in rows 1"),
        ({"item": [None, "a"]}, "'item' has no value in rows 0"),
        ({"time": ["01/02/2024", "02/01/2024"]}, "01/02/2024.*to_datetime"),
        ({"item": [{"a": 1}, {"b": 1}]}, "hashable values"),
    ],
)
def test_invalid_events_are_named(overrides, message):
    frame = pd.DataFrame({"sample": [1, 1], "time": [1, 2], "item": ["a", "b"]} | overrides)
    with pytest.raises(ValueError, match=message):
        SequenceDatabase.from_events(frame)


def test_a_missing_column_lists_the_others():
    with pytest.raises(ValueError, match="the columns are 'user'"):
        SequenceDatabase.from_events(pd.DataFrame({"user": [1]}))


@pytest.mark.parametrize("options", [{"gap": -1}, {"gap": np.nan}, {"group_size": 0}])
def test_invalid_expression_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        SequenceDatabase.from_expression([[1, 2]], **options)


def test_a_matrix_is_not_a_database():
    with pytest.raises(ValueError, match="from_expression"):
        spm.mine(np.ones((2, 2)), 0.5)


def test_times_that_cannot_be_compared_are_named():
    times = [pd.Timestamp("2024-01-01"), pd.Timestamp("2024-01-02", tz="UTC")]
    events = pd.DataFrame({"sample": 1, "time": times, "item": ["a", "b"]})
    with pytest.raises(ValueError, match="column 'time' have no order"):
        spm.SequenceDatabase.from_events(events)


def test_series_are_joined_by_id():
    sequences = pd.Series([["a"], ["b"], ["c"]], list("xyz"))
    sample_ids = pd.Series({"z": "u", "y": "u", "x": "v"})
    db = spm.SequenceDatabase.from_sequences(sequences, sample_ids)
    assert list_sequences(db) == list_sequences(
        spm.SequenceDatabase.from_sequences(sequences, list("vuu"))
    )
    assert db.take(pd.Series({"u": True, "v": False})).sample_ids == ["u"]


@pytest.mark.parametrize("column", [pl.Series, pa.array, lambda x: pa.chunked_array([x])])
def test_polars_and_arrow_columns(column):
    sequences = [[["b", "a"], ["c"]], [["c"]], [["a"]]]
    expected = SequenceDatabase.from_sequences(sequences, ["u", "v", "u"])
    db = SequenceDatabase.from_sequences(column(sequences), column(["u", "v", "u"]))
    assert (list_sequences(db), db.sample_ids) == (list_sequences(expected), ["u", "v"])
    assert db.take(column([False, True])).sample_ids == ["v"]
    db = SequenceDatabase.from_sequences(column([[2, 1], []]))
    assert (repr(db.items), db.sample_ids) == ("(1, 2)", None)
    assert spm.count(db, min_count=1, required_items=column([2])) == 2


@pytest.mark.parametrize("frame", [pl.DataFrame, pl.LazyFrame, pa.table])
def test_polars_and_arrow_frames(frame):
    db = SequenceDatabase.from_expression(frame({"TP53": [2.0], "ESR1": [1.0]}))
    assert list_sequences(db) == [[(("ESR1",), ("TP53",))]]
    with pytest.raises(ValueError, match="from_events"):
        SequenceDatabase.from_sequences(frame({"a": [1]}))


def test_cross_validation_rejects_labels_in_file_order():
    ids = np.random.default_rng(0).permutation(40)
    events = pd.DataFrame({"sample": ids, "time": 0, "item": np.where(ids % 2, "a", "b")})
    db = SequenceDatabase.from_events(events)
    y = events.set_index("sample")["item"]
    pipeline = make_pipeline(spm.PatternFeatures(0.1), LogisticRegression())
    for labels in (y, events["item"].set_axis(events.index + 100)):
        with pytest.raises(ValueError, match="sample_ids"):
            cross_val_score(pipeline, db, labels, cv=2)
    assert cross_val_score(pipeline, db, y.loc[db.sample_ids], cv=2).tolist() == [1, 1]
