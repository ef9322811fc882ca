"""Worked examples, published counts, and edge cases."""

import numpy as np
import pandas as pd
import pytest

import spm
from spm import SequenceDatabase

GENES = ["G1", "G2", "G3", "G4", "G5"]
SUPPORTS = [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2]
REFERENCE_COUNTS = {
    0: [5_834, 15_396, 37_455, 97_726, 243_647, 671_664, 2_132_169, 9_321_392],
    0.1: [5_166, 13_037, 28_710, 73_962, 177_469, 467_124, 1_399_424, 5_660_394],
}


def mine_counts(sequences, **options):
    patterns = spm.mine(SequenceDatabase.from_sequences(sequences), **options)
    return dict(zip(patterns.to_strings(), patterns.counts.tolist(), strict=True))


@pytest.fixture(scope="module")
def reference():
    X, y = spm.datasets.load_breast_grade()
    return X[y == 3].iloc[:80, :42]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("values", "sequences"),
    [
        ([7.2, 7.0, 7.0, 8.0, 7.1], ["(G2 G3 G5)(G1)(G4)", "(G2 G3)(G1 G5)(G4)"]),
        ([9.0, 7.0, 8.0, 7.2, 7.1], ["(G2 G5)(G4)(G3)(G1)", "(G2)(G4 G5)(G3)(G1)"]),
        (
            [0.0, 0.1, 0.2, 0.3, np.nan],
            ["(G1 G2)(G3 G4)", "(G1 G2)(G3)(G4)", "(G1)(G2 G3)(G4)", "(G1)(G2)(G3 G4)"],
        ),
    ],
)
def test_the_papers_sequences(values, sequences, dtype):
    db = SequenceDatabase.from_expression(pd.DataFrame([values], columns=GENES, dtype=dtype), 0.1)
    assert [
        "".join(f"({' '.join(s)})" for s in sequence) for sequence in db.sequences(0)
    ] == sequences


def test_values_just_outside_the_gap_are_in_separate_itemsets():
    db = SequenceDatabase.from_expression([[7.5, 7.6000001], [1e7, 1e7 + 1]], gap=0.1)
    assert spm.contains(db, [[0, 1], [(0, 1)]]).tolist() == [[True, False]] * 2


def test_the_papers_supports():
    first = [[7.2, 7.0, 7.0, 8.0, 7.1], [9.0, 7.0, 8.0, 7.2, 7.1], [1, 3, 4, 2, 5]]
    second = [[1, 4, 5, 2, 3], [1, 2, 3, 4, 5]]
    for rows, support in ((first, 1.0), (second, None)):
        db = SequenceDatabase.from_expression(pd.DataFrame(rows, columns=GENES), gap=0.1)
        assert {str(p): p.support for p in spm.mine(db, 2 / 3)}.get("(G2)(G5)") == support
    assert spm.contains(db, [["G2", "G5"]]).mean() == 0.5


@pytest.mark.parametrize("gap", REFERENCE_COUNTS)
def test_reference_counts(reference, gap):
    db = SequenceDatabase.from_expression(reference, gap)
    assert [spm.count(db, support) for support in SUPPORTS] == REFERENCE_COUNTS[gap]


@pytest.mark.parametrize("gap", REFERENCE_COUNTS)
def test_reference_patterns_are_equal_on_every_backend(reference, gap, backend_configurations):
    db = SequenceDatabase.from_expression(reference, gap)
    patterns = spm.mine(db, 0.7)
    assert spm.contains(db, patterns).sum(axis=0).tolist() == patterns.counts.tolist()
    for n_jobs in backend_configurations():
        assert spm.mine(db, 0.7, n_jobs=n_jobs).to_frame().equals(patterns.to_frame())


def test_reference_closed_patterns(reference):
    db = SequenceDatabase.from_expression(reference)
    sequence_db = SequenceDatabase.from_sequences([next(db.sequences(i)) for i in range(len(db))])
    assert spm.count(db, 0.4, kind="closed") == 558_351
    assert spm.count(sequence_db, 0.7, kind="maximal") == spm.count(db, 0.7, kind="maximal")


def test_a_sample_with_very_many_sequences_is_listed_lazily():
    db = SequenceDatabase.from_expression([np.arange(3000) * 0.03], gap=0.1)
    assert sum(map(len, next(db.sequences(0)))) == 3000


def test_real_databases(data_dir):
    for case in pd.read_csv(data_dir / "expected/sequence_counts.tsv", sep="\t").itertuples():
        db = spm.read_spmf(data_dir / f"sequences/{case.database}.txt.gz")
        patterns = spm.mine(db, min_count=case.min_count, n_jobs=2)
        assert (len(db), len(patterns)) == (case.sequences, case.patterns)
        assert patterns.counts.sum() == case.sum_of_counts
        subset = patterns[:: len(patterns) // 200]
        assert spm.contains(db, subset).sum(axis=0).tolist() == subset.counts.tolist()


@pytest.mark.parametrize(
    ("min_support", "n", "expected_count"),
    [
        (0.07, 100, 7),
        (0.55, 100, 55),
        (2 / 3, 3, 2),
        (np.float32(0.4), 10, 4),
        (0.401, 10, 5),
        (1, 3, 3),
        (1.0, 3, 3),
    ],
)
def test_thresholds_are_exact(min_support, n, expected_count):
    sequences = [
        ["in"] * (i < expected_count) + ["out"] * (i < expected_count - 1) for i in range(n)
    ]
    assert mine_counts(sequences, min_support=min_support) == {"(in)": expected_count}


def test_small_cases():
    assert mine_counts([[1, 2], [0], [1, 2, 1]], min_count=2, kind="closed") == {"(1)(2)": 2}
    assert mine_counts([list("uvw"), list("uw")], min_count=1)["(u)(w)"] == 2
    assert mine_counts([list("uvw"), list("uw")], min_count=1, max_gap=1)["(u)(w)"] == 1
    assert mine_counts([list("pqpr"), list("pr")], min_count=1, max_gap=1)["(p)(r)"] == 2
    assert mine_counts([[{"a", "b"}, {"c"}], [{"a"}, {"c"}]], min_count=2)["(a)(c)"] == 2
    assert mine_counts([["z"], ["z", "y"]], min_count=2) == {"(z)": 2}
    assert mine_counts([[], []], min_count=1) == {}
    assert mine_counts([[2**40, "a", 1, "1"]], min_count=1, kind="maximal") == {
        '(1099511627776)(a)(1)("1")': 1
    }


def test_matches_apply_the_max_gap_of_a_mined_pattern():
    db = SequenceDatabase.from_sequences([list("pqpr"), list("x"), list("pr")], list("abc"))
    pattern = spm.mine(db, min_count=2, max_gap=1)[-1]
    assert spm.matches(db, pattern).positions.to_dict() == {"a": (2, 3), "c": (0, 1)}
    assert spm.matches(db, ["p", "r"]).positions["a"] == (0, 3)


def test_matches_of_several_patterns():
    db = SequenceDatabase.from_sequences([list("abc"), list("cab")], ["u", "v"])
    patterns = spm.mine(db, min_count=2)
    expected = [["(a)", 0, (0,)], ["(a)", 0, (1,)], ["(b)", 0, (1,)], ["(b)", 0, (2,)]]
    for argument in (patterns[:2], list(patterns[:2]), [p.itemsets for p in patterns[:2]]):
        actual = spm.matches(db, argument)
        assert (actual.index.tolist(), actual.values.tolist()) == (list("uvuv"), expected)
    assert spm.matches(db, patterns[:0]).columns.tolist() == ["pattern", "sequence", "positions"]


@pytest.mark.filterwarnings("error")
def test_an_unknown_item_in_a_list_gives_a_warning():
    db = SequenceDatabase.from_sequences([["cart", "pay"]])
    with pytest.warns(UserWarning, match="'Pay'"):
        assert spm.contains(db, [["cart", "Pay"], ["cart"]]).tolist() == [[False, True]]
    with pytest.warns(UserWarning, match="'Pay'"):
        assert spm.matches(db, ["cart", "Pay"]).empty
    mined_patterns = spm.mine(SequenceDatabase.from_sequences([["exit"]]), 1)
    assert not spm.contains(db, mined_patterns).any()
    assert not spm.contains(db, list(mined_patterns)).any()


def test_matches_with_a_gap_are_windows():
    db = SequenceDatabase.from_expression([[0.0, 0.1, 0.2, 0.3], [3, 2, 1, 0]], gap=0.1)
    assert spm.matches(db, [0, 1, 3]).positions.to_dict() == {0: (0, 1, 2)}


@pytest.mark.parametrize("columns", ["ABC", "BAC", "CBA"])
def test_a_tie_is_never_an_order(columns):
    X = pd.DataFrame({"A": [0], "B": [0], "C": [5]})[list(columns)]
    actual = spm.contains(
        SequenceDatabase.from_expression(X), [["A", "B"], ["B", "A"], [("A", "B")]]
    )
    assert actual.tolist() == [[False, False, True]]


def test_one_very_long_sequence():
    db = SequenceDatabase.from_sequences([[7] * 100_000])
    patterns = spm.mine(db, min_count=1)
    assert len(patterns) == len(patterns[-1]) == 100_000
    assert spm.contains(db, patterns[-1:]).all()
    assert spm.mine(db, min_count=1, kind="closed").lengths.tolist() == [100_000]


@pytest.mark.parametrize(
    "db",
    [
        SequenceDatabase.from_expression([np.arange(60)] * 2),
        SequenceDatabase.from_expression(np.zeros((2, 60))),
        SequenceDatabase.from_expression([np.arange(60)[::-1] / 1000] * 2, gap=0.1),
        SequenceDatabase.from_sequences([range(60)] * 2),
        SequenceDatabase.from_sequences([[set(range(60))]] * 2),
    ],
)
def test_two_equal_samples(db):
    with pytest.raises(spm.LimitError, match=r"min_support.*max_length.*pattern_limit"):
        spm.mine(db, 1, pattern_limit=100_000, n_jobs=2)
    with pytest.raises(spm.LimitError, match="work_limit"):
        spm.count(db, 1, work_limit=10**6)
    for kind in ("closed", "maximal"):
        assert spm.mine(db, 1, kind=kind).lengths.tolist() == [60]
    assert spm.mine(db, top_k=70).lengths.tolist() == [1] * 60 + [2] * 10
    assert spm.mine(db, top_k=3, min_length=30).lengths.tolist() == [30] * 3


def test_the_pattern_limit_is_exact():
    db = SequenceDatabase.from_sequences([range(10)])
    assert len(spm.mine(db, 1, pattern_limit=1023)) == 1023
    with pytest.raises(spm.LimitError):
        spm.mine(db, 1, pattern_limit=1022)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_support": 5}, "min_count"),
        ({"min_support": 0}, "above 0"),
        ({"min_support": "0.4"}, "finite number"),
        ({"min_count": 0.4}, "use min_support"),
        ({}, "either min_support"),
        ({"min_support": 0.5, "min_count": 1}, "either min_support"),
        ({"min_count": 1, "kind": "Closed"}, "kind='Closed' must be"),
        ({"min_count": 1, "kind": "closed", "max_gap": 1}, "closed.*max_gap"),
        ({"min_count": 1, "max_gap": 1}, "max_gap.*gap above 0"),
        ({"min_count": 1, "min_length": 3, "max_length": 2}, "exceeds max_length"),
        ({"top_k": 0}, "top_k"),
        ({"min_count": 1, "n_jobs": 0}, "n_jobs"),
    ],
)
def test_invalid_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        spm.mine(SequenceDatabase.from_expression([[1, 2]], gap=0.1), **options)


def test_ranking_joins_labels_by_id_and_counts_the_unlabelled():
    X = pd.DataFrame({"a": [1, 2, 0], "b": [2, 1, 0]}, index=["s2", "s1", "s3"])
    db = SequenceDatabase.from_expression(X)
    with pytest.warns(UserWarning, match="1 of 3 samples"):
        ranking = spm.rank_patterns(db, pd.Series({"s1": "T ", "s3": "NA", "s2": "N"}))
    assert {label: p.to_strings() for label, p in ranking.items()} == {
        "N": ["(a)(b)"],
        "T": ["(b)(a)"],
    }
    with pytest.raises(ValueError, match="no entry for samples 's3'"):
        spm.rank_patterns(db, pd.Series({"s1": "T", "s2": "N", "s4": "N"}))
    assert list(spm.rank_patterns(db, ["3.0", "3", "1"])) == ["1", "3"]


def test_closed_patterns_are_correct_after_a_projection_is_materialized():
    sequences = [["a", {"a", "b"}], [{"a", "b"}, "b"], *[[f"x{i}"] for i in range(100)] * 2]
    assert mine_counts(sequences, min_count=2, kind="closed", min_length=2) == {
        "(a)(b)": 2,
        "(a b)": 2,
    }


def test_all_work_counts_toward_the_work_limit():
    db = SequenceDatabase.from_sequences([range(21)])
    assert len(spm.mine(db, 1)) == 2**21 - 1
    with pytest.raises(spm.LimitError, match="work_limit"):
        spm.mine(db, 1, work_limit=5_000_000)
    with pytest.raises(spm.LimitError, match="work_limit"):
        spm.mine(db, 1, min_length=22, work_limit=5_000_000)


@pytest.mark.parametrize("kind", ["frequent", "closed"])
@pytest.mark.parametrize("gap", [0, 0.1])
def test_the_remedies_of_an_infeasible_search_of_genes_work(kind, gap):
    rng = np.random.default_rng(0)
    X = rng.normal(8, 3, 300) + rng.normal(0, 0.3, (20, 300))
    db = SequenceDatabase.from_expression(X, gap)
    options = {"min_support": 0.4, "kind": kind, "pattern_limit": 200_000, "work_limit": 10**8}
    with pytest.raises(spm.LimitError, match="max_length=2, or group_size=11 in from_expression"):
        spm.mine(db, **options)
    assert spm.mine(db, **options, max_length=2).lengths.max() == 2
    assert len(spm.mine(SequenceDatabase.from_expression(X, gap, group_size=11), **options)) > 100


def test_patterns_of_very_many_distinct_items_stop_at_a_limit(monkeypatch):
    monkeypatch.setattr("spm.mining._limits._MAX_PENDING_NODES", 100_000)
    db = SequenceDatabase.from_sequences([range(100_000)] * 2)
    with pytest.raises(spm.LimitError, match="max_length"):
        spm.count(db, 1)
    assert spm.mine(db.take([0]), top_k=3).to_strings() == ["(0)", "(1)", "(2)"]


def test_columns_of_mixed_precision_compare_as_typed():
    X = pd.DataFrame({"a": np.float32([7.1]), "b": [7.1], "c": [7.2]})
    assert next(SequenceDatabase.from_expression(X).sequences(0)) == (("a", "b"), ("c",))
    assert next(SequenceDatabase.from_expression(X, 0.1).sequences(0)) == (("a", "b", "c"),)


def test_labels_keep_their_type_and_ambiguous_numbers_are_reported():
    db = SequenceDatabase.from_sequences([["a"], ["b"], ["b"]])
    with pytest.warns(UserWarning, match="no label"):
        assert repr(list(spm.rank_patterns(db, pd.Series([1, 2, None], dtype="Int64")))) == "[1, 2]"
    with pytest.warns(UserWarning, match="equal as numbers"):
        assert list(spm.rank_patterns(db, ["1.1", "1.10", "1.2"])) == ["1.1", "1.2"]


@pytest.mark.filterwarnings("error")
def test_numbered_subclasses_are_not_decimal_numbers(tmp_path):
    classes = [f"2.{number}" for number in range(1, 12)]
    rows = [f"S{index},{label}\n" for index, label in enumerate(classes * 6)]
    path = tmp_path / "samples.csv"
    path.write_text("".join(["sample,cluster\n", *rows]))
    labels = spm.read_samples(path)["cluster"].tolist()
    assert labels == classes * 6
    db = SequenceDatabase.from_sequences([[label] for label in labels])
    ranked = spm.rank_patterns(db, labels)
    assert {label: ranked[label].to_strings() for label in ranked} == {
        label: [f"({label})"] for label in classes
    }
