import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import spm
from spm.io.tables import escape_formulas, unescape_formula

TABLE = pd.DataFrame(
    {"@note": ["-a", None], "score": [-1.5, 2.0]}, index=pd.Index(["=1+1", "TP53"], name="gene")
)
PATTERNS = spm.mine(spm.SequenceDatabase.from_sequences([["a", ("b", "c d")], ["a"]]), min_count=1)


def test_only_formulas_are_escaped():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx", "---", "'=1"]
    literals = ["HLA-DRA", "-1.5", "+2e3", "-", "", "'a", -3, None]
    assert escape_formulas(formulas + literals) == [f"'{cell}" for cell in formulas] + literals
    cells = [*formulas, "'a"]
    assert list(map(unescape_formula, escape_formulas(cells))) == cells


def test_stream_and_gzipped_csv(tmp_path):
    stream = io.StringIO()
    spm.write_table(TABLE, stream)
    assert stream.getvalue() == "gene\t'@note\tscore\n'=1+1\t'-a\t-1.5\nTP53\t\t2.0\n"
    spm.write_table(TABLE, tmp_path / "t.csv.gz")
    actual = gzip.decompress((tmp_path / "t.csv.gz").read_bytes()).decode()
    assert actual == stream.getvalue().replace("\t", ",")
    assert TABLE["@note"].iloc[0] == "-a"


def test_integers_beside_a_missing_value_remain_integers():
    stream = io.StringIO()
    spm.write_table(pd.Series([3, None], name="call", dtype=object), stream)
    assert stream.getvalue() == "\tcall\n0\t3\n1\t\n"


@pytest.mark.parametrize("make_table", [pl.DataFrame, pl.LazyFrame, pa.table])
def test_tables_without_an_index_get_no_index_column(make_table):
    stream = io.StringIO()
    spm.write_table(make_table({"gene": ["=1", "b"], "count": [1, 2]}), stream)
    assert stream.getvalue() == "gene\tcount\n'=1\t1\nb\t2\n"


def test_parquet_preserves_values_and_types(tmp_path):
    path = tmp_path / "t.parquet"
    spm.write_table(TABLE, path)
    pd.testing.assert_frame_equal(pd.read_parquet(path), TABLE.reset_index())
    spm.write_table(pd.DataFrame({1: [1, "b"], "itemsets": [(("a",), ("b", "c")), ()]}), path)
    assert pl.read_parquet(path).to_dict(as_series=False) == {
        "index": [0, 1],
        "1": ["1", "b"],
        "itemsets": [[["a"], ["b", "c"]], []],
    }


@pytest.mark.parametrize("pattern_count", [0, len(PATTERNS)])
def test_patterns_in_parquet_equal_the_frame(tmp_path, pattern_count):
    patterns = PATTERNS[:pattern_count]
    spm.write_patterns(patterns, tmp_path / "p.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "p.parquet"), patterns.to_frame())
    with pytest.raises(ValueError, match="format='parquet' requires a file"):
        spm.write_patterns(patterns, io.StringIO(), "parquet")


def test_workbook_cells_are_text(tmp_path):
    spm.write_table(TABLE.assign(time=pd.Timestamp("2024-01-31", tz="UTC")), tmp_path / "t.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert (sheet["A2"].value, sheet["A2"].data_type) == ("=1+1", "s")
    assert sheet["D2"].value == "2024-01-31 00:00:00+00:00"


@pytest.mark.parametrize(
    ("table", "name", "message"),
    [
        (pd.Series(["a\x01"]), "t.xlsx", "control character"),
        (pd.DataFrame(np.zeros((1, 20_000))), "t.xlsx", "20,001 columns.* Excel's limit is 16,384"),
        (pd.Series(np.zeros(2**20)), "t.xlsx", "rows, and Excel's limit is 1,048,576"),
        (pd.Series(["a" * 40_000]), "t.xlsx", "in a cell, and Excel's limit is 32,767"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "t.parquet", "'a' is repeated"),
        ([1, 2], "t.tsv", "table must be a data frame"),
    ],
)
def test_a_failed_write_preserves_the_old_file(tmp_path, table, name, message):
    path = tmp_path / name
    path.write_text("old")
    with pytest.raises(ValueError, match=message):
        spm.write_table(table, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("write", "content", "name"),
    [
        *((spm.write_table, TABLE, f"t.{s}") for s in ("tsv", "csv.gz", "xlsx", "parquet")),
        *((spm.write_patterns, PATTERNS, f"p.{s}") for s in ("tsv", "spmf.gz", "parquet")),
    ],
)
def test_a_read_only_target_is_not_replaced(tmp_path, write, content, name):
    path = tmp_path / name
    path.write_text("old")
    path.chmod(0o444)
    with pytest.raises(PermissionError):
        write(content, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("suffix", ["tsv", "csv", "xlsx"])
def test_names_that_look_like_comments_or_formulas_round_trip(tmp_path, suffix):
    path = tmp_path / f"t.{suffix}"
    X = pd.DataFrame([[1.5, 2.5], [3.5, 4.5]], ["#1", "#2"], ["=A", "B"])
    spm.write_table(X.T, path)
    assert spm.read_expression(path).to_dict() == X.to_dict()
    spm.write_table(X, path)
    assert spm.read_expression(path, genes_in="columns").to_dict() == X.to_dict()
    spm.write_table(pd.Series(["a", "b"], X.index, name="label"), path)
    assert spm.read_samples(path)["label"].to_dict() == {"#1": "a", "#2": "b"}
