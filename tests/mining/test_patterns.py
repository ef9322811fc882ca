"""Pattern sets as users index, print, pickle and write them."""

import gzip
import io
import pickle

import numpy as np
import pandas as pd
import pytest

import spm


@pytest.fixture
def patterns():
    db = spm.SequenceDatabase.from_sequences([[("HLA-DRA", "a b"), "(x)"], ["HLA-DRA", "(x)"]])
    return spm.mine(db, min_count=1)


def test_repr(patterns):
    assert repr(patterns[:3]).splitlines() == [
        "3 patterns in 2 samples",
        "  count  support  pattern",
        '      2    1.000  ("(x)")',
        "      2    1.000  (HLA-DRA)",
        '      1    0.500  ("a b")',
    ]
    assert repr(patterns[-1]) == '<Pattern (HLA-DRA "a b")("(x)"): count 1, support 0.5>'
    assert [str(pattern) for pattern in patterns] == patterns.to_strings()


def test_indexing(patterns):
    expected = list(patterns)
    assert [patterns[i] for i in range(-len(patterns), len(patterns))] == expected * 2
    assert list(patterns[::-2]) == expected[::-2]
    assert list(patterns[[3, 0]]) == [expected[3], expected[0]]
    assert list(patterns[patterns.counts == 2]) == [p for p in expected if p.count == 2]
    assert len(patterns[:0].to_frame()) == len(patterns[[]]) == 0
    with pytest.raises(IndexError):
        patterns[len(patterns)]


def test_a_pickled_slice_excludes_the_other_patterns():
    patterns = spm.mine(spm.SequenceDatabase.from_sequences([range(16)]), 1)
    for subset in (patterns[:0], patterns[-20::3], patterns[:5000:2]):
        assert pickle.loads(pickle.dumps(subset)) == subset
    assert len(pickle.dumps(patterns[-3:])) < 1500
    assert len(pickle.dumps(patterns)) < 7 * len(patterns)


def test_from_itemsets_round_trip(patterns):
    rebuilt = spm.PatternSet.from_itemsets([p.itemsets for p in patterns], patterns.counts, 2)
    assert rebuilt == patterns
    with pytest.raises(ValueError, match="empty"):
        spm.PatternSet.from_itemsets([[]], [1], 2)


@pytest.mark.parametrize(
    ("name", "separator"), [("p.tsv", "\t"), ("p.CSV", ","), ("p.csv.gz", ",")]
)
def test_a_written_table_equals_to_frame(patterns, tmp_path, name, separator):
    spm.write_patterns(patterns, tmp_path / name)
    assert pd.read_csv(tmp_path / name, sep=separator).equals(patterns.to_frame())


def test_to_frame_with_itemsets_as_lists(patterns):
    frame = patterns.to_frame(itemsets="list")
    assert frame["pattern"].iloc[[0, -1]].tolist() == [[["(x)"]], [["HLA-DRA", "a b"], ["(x)"]]]
    assert frame.drop(columns="pattern").equals(patterns.to_frame().drop(columns="pattern"))
    assert patterns[:0].to_frame(itemsets="list").empty


def test_spmf_output():
    patterns = spm.mine(spm.SequenceDatabase.from_sequences([[(1, 2), -1]]), 1, kind="closed")
    spm.write_patterns(patterns, stream := io.StringIO(), "spmf")
    assert stream.getvalue() == '1 2 -1 "-1" -1 #SUP: 1\n'


SPMF = "# a comment\n@CONVERTED\n@ITEM=1=café\n@ITEM=-1=|\n\n3 1 -1 2 -1 -2\n2 -1 1099511627776"


@pytest.mark.parametrize(
    "content",
    [
        SPMF.encode(),
        gzip.compress(SPMF.encode()),
        SPMF.replace("\n", "\r\n").encode("utf-8-sig"),
        SPMF.replace(" ", " \t").encode("utf-16"),
    ],
    ids=["plain", "gzip", "windows", "utf-16"],
)
def test_spmf_input(tmp_path, content):
    (tmp_path / "db").write_bytes(content)
    db = spm.read_spmf(tmp_path / "db")
    assert [next(db.sequences(row)) for row in range(len(db))] == [
        (("café", 3), (2,)),
        ((2,), (2**40,)),
    ]


def test_spmf_input_with_many_items_over_many_chunks(tmp_path):
    sequences = np.random.default_rng(0).integers(0, 10**12, (3000, 10))
    (tmp_path / "db").write_text("".join(" -1 ".join(map(str, s)) + " -1 -2\n" for s in sequences))
    db = spm.read_spmf(tmp_path / "db")
    assert [sum(next(db.sequences(row)), ()) for row in range(3000)] == list(map(tuple, sequences))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 -1 -2\n<0> 1 -1 -2", "sequence 1 .* no timestamp"),
        ("1[5] -1 -2 SUtility:5", "line 1.*utility"),
        ("1 -1 #SUP: 3", "mined patterns"),
        ("1 -1 apple -1 -2", "'apple' is not an item"),
        ("1 -1 -3", "'-3' is not an item"),
        ("1" * 30 + " -1 -2", "18 digits"),
        ("1 2 3\n2 3", "transactions"),
        ("# nothing", "no sequences"),
        ("@ITEM=1=a\n@ITEM=2=a\n1 2 -1 -2", "several items the name 'a'"),
        ("@ITEM=1=a\n@ITEM=1=b\n1 -1 -2", "line 2"),
    ],
)
def test_invalid_spmf_input_is_named(tmp_path, text, message):
    (tmp_path / "db").write_text(text)
    with pytest.raises(ValueError, match=message):
        spm.read_spmf(tmp_path / "db")
