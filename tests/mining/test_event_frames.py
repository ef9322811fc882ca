import datetime
import itertools
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spm

from_events = spm.SequenceDatabase.from_events


def list_sequences(db):
    return {name: list(db.sequences(index)) for index, name in enumerate(db.sample_ids)}


def group_events(rows, session_timeout, collapse_repeats):
    """The definition of `from_events`, without arrays."""
    samples = {}
    for sample, events in itertools.groupby(sorted(rows), lambda row: row[0]):
        sequences, previous_time = [], None
        for time, group in itertools.groupby(events, lambda row: row[1]):
            itemset = tuple(sorted({item for *_, item in group}))
            is_pause = sequences and session_timeout is not None
            if not sequences or (is_pause and time - previous_time > session_timeout):
                sequences.append([])
            if not (collapse_repeats and sequences[-1][-1:] == [itemset]):
                sequences[-1].append(itemset)
            previous_time = time
        samples[sample] = list(map(tuple, sequences))
    return samples


# Large times do not fit in a packed sort key.
TIMES = st.integers(-3, 9) | st.sampled_from([2**61 + 1, 2**61])
ROWS = st.lists(st.tuples(st.sampled_from("uvw"), TIMES, st.sampled_from("abc")), min_size=1)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(ROWS, st.sampled_from([None, 0, 1, 2.5]), st.booleans(), st.booleans())
def test_matches_the_definition(rows, session_timeout, collapse_repeats, is_in_time_order):
    rows = sorted(rows, key=lambda row: row[1]) if is_in_time_order else rows
    frame = pd.DataFrame(rows, columns=["sample", "time", "item"])
    original = frame.copy()
    expected = group_events(rows, session_timeout, collapse_repeats)
    for _ in range(2):  # the second call reuses the encoded columns
        db = from_events(frame, session_timeout=session_timeout, collapse_repeats=collapse_repeats)
        assert list_sequences(db) == expected
    assert db.sample_ids == sorted(expected)
    pd.testing.assert_frame_equal(frame, original)


def test_text_in_several_chunks_is_encoded_like_objects():
    ids = [None if index // 7 % 11 == 3 else f"u{index // 7 % 90}" for index in range(3000)]
    samples = pa.chunked_array([ids[:1001], [], ids[1001:]], pa.string())
    table = pa.table({"sample": samples, "item": np.arange(3000) % 5})[3:]
    with pytest.warns(UserWarning, match="with no sample id"):
        actual, expected = (
            from_events(frame, time=None) for frame in (table, table.to_pandas().astype(object))
        )
    assert list_sequences(actual) == list_sequences(expected)


def test_an_edited_frame_is_encoded_again():
    frame = pd.DataFrame({"sample": ["u", "u"], "time": [1, 2], "item": ["a", "b"]})
    assert from_events(frame).items == ("a", "b")
    frame.loc[1, "item"] = "c"
    assert from_events(frame).items == ("a", "c")


@pytest.mark.parametrize(
    "make_frame",
    [
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
        lambda columns: pd.DataFrame(columns).astype("category"),
        lambda columns: pd.DataFrame(columns, dtype=object),
    ],
)
def test_times_reach_the_database_from_every_frame_type(make_frame):
    times = [datetime.datetime(2024, 1, 1, hour, tzinfo=datetime.UTC) for hour in (3, 0, 1, 2)]
    db = from_events(make_frame({"case_id": list("uuvv"), "time": times, "activity": list("baab")}))
    assert list_sequences(db) == {name: [(("a",), ("b",))] for name in "uv"}
    assert spm.contains(db, [["a", "b"]], max_time_gap="1h").ravel().tolist() == [False, True]


@pytest.mark.parametrize(
    ("times", "timeout"),
    [
        ([0.1, 0.4, 0.8], 0.3),
        ([Decimal("0.1"), Decimal("0.4"), Decimal("0.8")], 0.3),
        (["31/01/2024", "01/02/2024", "03/02/2024"], "24h"),
        ([20240131, 20240201, 20240203], "24h"),
        ([datetime.date(2024, 1, day) for day in (1, 2, 4)], datetime.timedelta(days=1)),
        (pd.to_timedelta([0, 30, 61], "min"), "30min"),
    ],
)
def test_a_pause_equal_to_the_timeout_continues_the_session(times, timeout):
    frame = pd.DataFrame({"sample": 1, "time": times, "item": list("abc")})
    db = from_events(frame, session_timeout=timeout)
    assert list_sequences(db) == {1: [(("a",), ("b",)), (("c",),)]}


@pytest.mark.parametrize(("time", "timeout"), [("time", "1h"), ("time", -1), (None, 1)])
def test_an_invalid_timeout_is_named(time, timeout):
    frame = pd.DataFrame({"sample": [1], "time": [1], "item": ["a"]})
    with pytest.raises(ValueError, match="session_timeout"):
        from_events(frame, time=time, session_timeout=timeout)


@pytest.mark.parametrize(
    ("ids", "expected"),
    [([None, 7, np.nan], [7]), (["null", "NA", " "], ["NA"]), ([pd.NA, "u", "None"], ["u"])],
)
def test_rows_without_a_sample_id_are_dropped_and_counted(ids, expected):
    frame = pd.DataFrame({"sample": ids, "time": [None, 1, 2], "item": list("abc")})
    with pytest.warns(UserWarning, match="dropped 2 rows with no sample id: 0, 2"):
        db = from_events(frame)
    assert (repr(db.sample_ids), db.items) == (repr(expected), ("b",))


def test_several_columns_form_the_sample_id():
    frame = pd.DataFrame({"user": list("vuvu"), "visit": [1, 2, 1, None], "item": list("abcd")})
    with pytest.warns(UserWarning, match="dropped 1 row"):
        db = from_events(frame, ["user", "visit"], None)
    assert list_sequences(db) == {("u", 2): [(("b",),)], ("v", 1): [(("a",), ("c",))]}


@pytest.mark.parametrize("time", ["time", None])
@pytest.mark.parametrize(
    "items",
    [
        [("d", "c"), "e"],
        [{"c", "d"}, ["e"]],
        ["{c,d}", "e"],
        pl.Series([["c", "d"], ["e"]]).to_pandas(),
        pd.array([["c", "d"], ["e"]], pd.ArrowDtype(pa.list_(pa.string()))),
    ],
)
def test_collections_are_itemsets(items, time):
    frame = pd.DataFrame({"sample": 1, "time": [1, 2], "item": items})
    assert list_sequences(from_events(frame, time=time)) == {1: [(("c", "d"), ("e",))]}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"case_id": 1, "cost": [50, 10]}, "is the time. Set time;.* time=None"),
        ({"id": [1, 2], "time": [1, 2]}, "identifies events, not samples"),
        (
            {"user": 1, "step": [1, 2], "created_at": ["2024-01-02", "2024-01-01"]},
            "different orders",
        ),
        ({"sample": [None, None], "time": [1, 2]}, "No row has a sample id"),
        ({"sample": [[1], [2]], "time": [1, 2]}, "must contain hashable values"),
        ({"sample": 1, "time": ["24.01.31", "24.02.01"]}, "Row 0, .* year first or last"),
    ],
)
def test_ambiguous_frames_are_rejected(columns, message):
    with pytest.raises(ValueError, match=message):
        from_events(pd.DataFrame(columns | {"item": ["a", "b"]}))


@pytest.mark.parametrize(
    "columns",
    [
        {
            "date": pd.to_datetime(["2024-01-02", "2024-01-01"]),
            "time": pd.to_timedelta([1, 9], "h"),
        },
        {"date": pd.Timestamp("2024-01-01", tz="Europe/Paris"), "time": ["11:00", "09:00"]},
        {"date": [1022024.0, 31012024.0]},
        {"timestamp": pd.to_datetime([20, 1], unit="h").as_unit("us")},
    ],
)
def test_typed_dates_and_times_give_the_true_order(columns):
    frame = pd.DataFrame({"user": 1, "item": ["b", "a"], **columns})
    assert list_sequences(from_events(frame)) == {1: [(("a",), ("b",))]}
