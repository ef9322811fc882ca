import gzip
import os
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import spm
from spm.io import _event_table


def read_sequences(path, **options):
    db = spm.SequenceDatabase.from_events(spm.read_events(path, **options))
    return {name: next(db.sequences(index)) for index, name in enumerate(db.sample_ids)}


@pytest.mark.parametrize(
    "header",
    [
        "case:concept:name,time:timestamp,concept:name",
        "case_id,timestamp,activity",
        "CustomerID,InvoiceDate,StockCode",
        "account_id,created_at,event",
        "user,seq,page",
    ],
)
def test_known_headers_assign_the_roles(write_file, header):
    path = write_file(f"id,{header},cost\n1,7,2,5,10\n2,7,1,6,50\n")
    assert read_sequences(path) == {"7": (("6",), ("5",))}
    assert spm.file_kind(path) == "events"


def test_a_log_of_numbers_is_not_a_matrix(write_file):
    path = write_file("userId,movieId,rating,timestamp\n1,10,4.0,964982703\n1,11,3.5,964982803\n")
    assert spm.file_kind(path) == "events"


def test_a_remaining_column_gets_no_role(write_file):
    path = write_file("case_id,activity,cost\n1,open,50\n2,pay,0\n1,pay,10\n")
    with pytest.raises(ValueError, match=r"is the time. Set time;.* row_order=True") as error:
        spm.read_events(path)
    assert error.value.parameter == "time"
    assert read_sequences(path, row_order=True) == {"1": (("open",), ("pay",)), "2": (("pay",),)}
    assert spm.read_events(path, row_order=True)["time"].tolist() == [0, 0, 1]
    with pytest.raises(ValueError, match="not both"):
        spm.read_events(path, time="cost", row_order=True)


def test_an_event_id_is_not_the_sample(write_file):
    path = write_file("id,shop,timestamp,event\n1,s,1,a\n2,s,2,b\n")
    with pytest.raises(ValueError, match=r"'id' has 2 distinct values in 2 rows.* Set sample"):
        spm.read_events(path)
    assert list(read_sequences(path, sample="id")) == ["1", "2"]
    assert list(read_sequences(write_file("id,time,item\n1,1,a\n1,2,b\n"))) == ["1"]


def test_session_numbers_that_restart_for_each_user_are_rejected(write_file):
    path = write_file("user,session,time,item\nu,1,1,a\nv,1,2,b\nu,2,3,c\nu,1,4,d\n")
    with pytest.raises(ValueError, match=r"sample=\['user', 'session'\]"), pytest.warns():
        spm.read_events(path)
    assert read_sequences(path, sample=["user", "session"]) == {
        ("u", "1"): (("a",), ("d",)),
        ("u", "2"): (("c",),),
        ("v", "1"): (("b",),),
    }


def test_alternative_columns_are_named(write_file):
    with pytest.raises(ValueError, match="Cannot tell which column is the time"):
        spm.read_events(write_file("user,ship_date,order_date,item\nu,2024-01-03,2024-01-01,a\n"))
    with pytest.raises(ValueError, match="any of 'ship_date', 'order_date' may be their date"):
        spm.read_events(
            write_file("id,ship_date,order_date,time,item\nu,2024-1-3,2024-1-1,9:00,a\n")
        )
    with pytest.warns(spm.ReadWarning, match="took 'session' as the sample. Set sample .* 'user'"):
        spm.read_events(write_file("user,session,time,item\nu,s,1,a\n"))


def test_explicit_columns_and_incomplete_rows(write_file):
    path = write_file("who,when,what\nu,1,Home\nu,NA,b\nu,2,\n u ,3,home\n")
    with pytest.raises(ValueError, match=r"Set sample and time and item; .*'who'"):
        spm.read_events(path)
    with pytest.warns(spm.ReadWarning) as caught:
        events = spm.read_events(path, "Who", "when", "what")
    assert events.to_dict("list") == {"sample": ["u"] * 2, "time": [1, 3], "item": ["Home", "home"]}
    assert events["time"].dtype == "int64"
    assert "1 line with no time: 3" in str(caught[0].message)
    assert "1 line with no item: 4" in str(caught[1].message)
    assert "differ only in letter case" in str(caught[2].message)


@pytest.mark.parametrize("null", ["", "null", "NULL", "None", "nan", "\\N", "#N/A", "undefined"])
def test_null_sample_ids_are_dropped_and_counted(write_file, null):
    path = write_file(f"user,time,item\n{null},1,a\n{null},2,b\nu,3,c\n")
    with pytest.warns(spm.ReadWarning, match="2 lines with no sample id: 2, 3"):
        assert read_sequences(path) == {"u": (("c",),)}


@pytest.mark.parametrize(("other", "message"), [("p01", "letter case"), ("NA", "'NA' is read")])
def test_ambiguous_sample_ids_are_preserved_and_reported(write_file, other, message):
    with pytest.warns(spm.ReadWarning, match=message):
        assert set(read_sequences(write_file(f"user,time,item\nP01,1,a\n{other},2,b\n"))) == {
            "P01",
            other,
        }


@pytest.mark.parametrize(
    ("pair", "single"),
    [("{C,D}", "{E}"), ("{C, D}", "E"), ("['C', 'D']", "['E']"), ("('D', 'C')", "('E',)")],
)
@pytest.mark.parametrize("options", [{}, {"row_order": True}])
def test_bracketed_lists_are_itemsets(write_file, pair, single, options):
    path = write_file(f"user\ttime\titem\nu\t1\t{pair}\nu\t2\t{single}\n")
    assert read_sequences(path, **options) == {"u": (("C", "D"), ("E",))}


@pytest.mark.parametrize("item", ["(not set)", "f(a, b)", "a, b", '{"a": 1, "b": 2}', "None"])
def test_other_text_is_one_item(write_file, item):
    assert read_sequences(write_file(f"user\ttime\titem\nu\t1\t{item}\n")) == {"u": ((item,),)}


def test_integer_ids_that_were_saved_as_floats(write_file):
    assert list(read_sequences(write_file("user,time,item\n7.0,1,a\n7,2,b\n"))) == ["7"]
    with pytest.raises(ValueError, match=r"line 3: .*'1.23457E\+15' has lost digits"):
        spm.read_events(write_file("user,time,item\n7,1,a\n1.23457E+15,2,b\n"))


def test_an_empty_column_is_named(write_file):
    with pytest.raises(ValueError, match="no row has a value in 'page'"):
        spm.read_events(write_file("user,time,page\nu,1,\nu,2,\n"))


def test_parquet_gives_the_result_of_csv(tmp_path):
    table = pl.DataFrame(
        {
            "user": [2**60 + 1, None, 2**60, 2**60],
            "time": pd.date_range("2024-01-01", periods=4, freq="h", tz="UTC"),
            "item": pl.Series(list("abcd"), dtype=pl.Categorical),
        }
    )
    table.write_parquet(tmp_path / "log.parquet")
    table.write_csv(tmp_path / "log.csv")
    with pytest.warns(spm.ReadWarning, match="1 (row|line) with no sample id"):
        actual, expected = (spm.read_events(tmp_path / f"log.{s}") for s in ("parquet", "csv"))
    pd.testing.assert_frame_equal(actual, expected)


def test_parquet_lists_are_itemsets_and_truncation_is_an_error(write_file, tmp_path):
    path = tmp_path / "log.parquet"
    pl.DataFrame({"user": "u", "time": [1, 2], "item": [[3, 1], [2]]}).write_parquet(path)
    assert read_sequences(path) == {"u": (("1", "3"), ("2",))}
    with pytest.raises(ValueError, match="not a readable Parquet file"):
        spm.read_events(write_file(path.read_bytes()[:-20]))


@pytest.mark.parametrize(
    "line",
    [
        "u1,5,a,",
        "null,5,a,",
        'u1,5,"a,b",',
        'u1,5, "a,b",',
        'u1,5,a,"two\nlines"',
        "u1,5,a",
        "",
        "# comment,,,",
        "user,time,item,note",
        "u1,5,café,",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "gzip"])
def test_streaming_gives_the_result_of_the_general_reader(
    write_file, monkeypatch, recwarn, line, encoding
):
    rows = [f"u{index % 7},{index},i{index % 5}," for index in range(200)]
    text = "\r\n".join(["user,time,item,note", *rows, line, *rows, "u,,a,", *rows, "", ""])
    path = write_file(gzip.compress(text.encode()) if encoding == "gzip" else text.encode(encoding))
    expected = spm.read_events(path)
    expected_messages = [str(warning.message) for warning in recwarn]
    for name in ("_BLOCK_BYTES", "_MIN_STREAMED_BYTES", "_EXCERPT_BYTES"):
        monkeypatch.setattr(_event_table, name, 512)
    with pytest.warns(spm.ReadWarning) as caught:
        pd.testing.assert_frame_equal(spm.read_events(path), expected)
    # Streaming also reports a blank line, as a line with no sample id.
    assert [
        str(w.message) for w in caught if line or "no time" in str(w.message)
    ] == expected_messages


@pytest.fixture
def large_log_text(monkeypatch):
    for name in ("_BLOCK_BYTES", "_MIN_STREAMED_BYTES", "_EXCERPT_BYTES"):
        monkeypatch.setattr(_event_table, name, 512)
    return "user,time,item\n" + "".join(f"u{row % 7},{row},i{row % 5}\n" for row in range(2000))


def test_a_gzipped_log_is_streamed(write_file, monkeypatch, large_log_text):
    monkeypatch.delattr(_event_table, "open_source")
    events = spm.read_events(write_file(gzip.compress(large_log_text.encode())))
    assert events["time"].tolist() == list(range(2000))


def test_a_truncated_gzipped_log_is_an_error(write_file, monkeypatch, large_log_text):
    monkeypatch.setattr(_event_table, "file_format", lambda path: "table")
    with pytest.raises(ValueError, match="incomplete gzip"):
        spm.read_events(write_file(gzip.compress(large_log_text.encode())[:-20]))


def test_the_footer_of_a_streamed_log_is_dropped(write_file, large_log_text):
    with pytest.warns(spm.ReadWarning, match="notes below the table"):
        events = spm.read_events(write_file(large_log_text + "Total,1999000,\n"))
    assert len(events) == 2000


@pytest.mark.skipif(not os.environ.get("SPM_DATA"), reason="SPM_DATA is not set")
@pytest.mark.filterwarnings("ignore::spm.ReadWarning")
@pytest.mark.parametrize(
    ("name", "event_count", "sample_count"),
    [
        ("sepsis", 15_214, 1_050),
        ("traffic_fines", 34_724, 10_000),
        ("online_retail", 406_829, 4_372),
    ],
)
def test_real_logs_are_read_by_default(name, event_count, sample_count):
    events = spm.read_events(Path(os.environ["SPM_DATA"], "events", f"{name}.csv.gz"))
    assert (len(events), len(spm.SequenceDatabase.from_events(events))) == (
        event_count,
        sample_count,
    )
    assert events["time"].dtype.kind == "M"
