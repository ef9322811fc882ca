"""The encoding of an event log's text columns."""

import random

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import spm
from spm.mining._events.values import encode_column


@pytest.mark.parametrize("seed", range(20))
def test_text_encoding_equals_that_of_pandas(seed):
    generator = random.Random(seed)
    prefix = "x" * generator.choice([0, 7, 15, 30])
    values = [
        prefix + "".join(generator.choices("ab\0é", k=generator.randrange(12))) for _ in range(500)
    ]
    texts = generator.choices([*values, "", None][: generator.choice([1, 500, 502])], k=3000)
    texts += [None, ""]
    array = pa.array(texts, pa.large_string())
    chunks = [array[:0], array[:1], array[1:1500], array[1500:-2], array[-2:-1], array[-1:]]
    column = pd.Series(pa.chunked_array(chunks), dtype="str")
    codes, distinct_values = encode_column(column)
    expected_codes, expected_values = pd.factorize(column)
    assert codes.tolist() == expected_codes.tolist()
    assert distinct_values.tolist() == expected_values.tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["{C;D}", "{E}"], ["C", "D", "E"]),
        (["{C|D}", "E"], ["C", "D", "E"]),
        (['c("C", "D")', "E"], ["C", "D", "E"]),
        (["frozenset({'C', 'D'})", "frozenset({'E'})"], ["C", "D", "E"]),
        (["['C' 'D']", "['E']"], ["C", "D", "E"]),
        (["('C',)", "('D',)"], ["C", "D"]),
        (["(0, 10]", "(10, 20]"], ["(0, 10]", "(10, 20]"]),
        (["[0,10]", "(10,20]"], ["(10,20]", "[0,10]"]),
        (["{user id}", "(not set)"], ["(not set)", "{user id}"]),
    ],
)
def test_itemset_notations(cells, expected):
    frame = pd.DataFrame({"sample": "u", "time": [1, 2], "item": cells})
    assert list(spm.SequenceDatabase.from_events(frame).items) == expected


def convert_to_arrow_dtypes(table):
    return table.to_pandas(types_mapper=pd.ArrowDtype)


@pytest.mark.parametrize("convert", [pa.table, pl.from_arrow, convert_to_arrow_dtypes])
@pytest.mark.parametrize(
    "ids",
    [
        pa.array([2**60 + 1, 2**60 + 2, None]),
        pa.array(["u", "v", "null"]),
        pa.array(["u", "v", "null"]).dictionary_encode(),
    ],
)
def test_arrow_types_keep_ids_distinct_and_drop_nulls(convert, ids):
    table = pa.table({"sample": ids, "time": [1, 2, 3], "item": ["a", "b", "c"]})
    with pytest.warns(UserWarning, match="dropped 1 row"):
        db = spm.SequenceDatabase.from_events(convert(table))
    assert list(db.sample_ids) == ids[:2].to_pylist()


def test_a_lazy_polars_frame_of_lists():
    frame = pl.LazyFrame({"sample": ["u"], "time": [1], "item": [["a", "b"]]})
    assert spm.SequenceDatabase.from_events(frame).items == ("a", "b")


def test_ids_that_were_rounded_to_floats_are_an_error():
    frame = pd.DataFrame({"sample": [2**60 + 1, 2**60 + 2, None], "time": 1, "item": "a"})
    with pytest.raises(ValueError, match="lost digits"):
        spm.SequenceDatabase.from_events(frame)
