"""Worked examples, units and validation of the time and item constraints, and of rules."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest

import spm
from spm import SequenceDatabase


def build_log(times, items):
    return SequenceDatabase.from_events(pd.DataFrame({"sample": 1, "time": times, "item": items}))


def is_supported(db, pattern, **constraints):
    return spm.contains(db, [list(pattern)], **constraints).item()


def test_any_embedding_can_satisfy_the_time_constraints():
    db = build_log([0, 5, 6, 9], list("aabc"))
    assert is_supported(db, "ab", max_time_gap=1)
    assert is_supported(db, "abc", max_time_span=4)
    assert not is_supported(db, "abc", max_time_span=4, min_time_gap=2)
    assert spm.matches(db, list("abc"), max_time_span=4).iloc[0].tolist() == [0, (1, 2, 3), 5, 9, 4]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_decimal_times_and_bounds_are_compared_as_typed(dtype):
    db = build_log(np.array([0.1, 0.4, 0.7], dtype), list("abc"))
    assert is_supported(db, "abc", min_time_gap=0.3, max_time_gap=0.3, max_time_span=0.6)
    assert not is_supported(db, "ab", max_time_gap=0.29999999)
    assert spm.matches(db, list("ab")).iloc[0].tolist()[2:] == [0.1, 0.4, 0.3]


def test_distinct_float_times_stay_distinct_and_are_returned_exactly():
    times = [1e-30, 2e-30, np.pi * 1e5]
    db = build_log(times, list("abc"))
    assert next(db.sequences(0)) == (("a",), ("b",), ("c",))
    assert spm.matches(db, list("bc")).iloc[0].tolist()[2:4] == times[1:]


def test_large_integer_times_are_exact():
    db = build_log([2**60, 2**60 + 1, 2**60 + 3], list("abc"))
    assert is_supported(db, "ab", max_time_gap=1)
    assert not is_supported(db, "bc", max_time_gap=1)
    assert not is_supported(db, "ab", min_time_gap=10**30)


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
@pytest.mark.parametrize(
    "bound",
    [
        "90min",
        "1.5h",
        datetime.timedelta(minutes=90),
        np.timedelta64(90, "m"),
        pd.Timedelta("90min"),
    ],
)
def test_durations_bound_dates(unit, bound):
    times = pd.to_datetime(["2024-01-01 00:00:00", "2024-01-01 01:30:00", "2024-01-01 03:00:01"])
    db = build_log(times.as_unit(unit), list("abc"))
    assert spm.mine(db, 1, min_length=2, max_time_gap=bound).to_strings() == ["(a)(b)"]


def test_matches_have_elapsed_times_across_a_daylight_saving_change():
    times = pd.to_datetime(["2024-03-31 01:30", "2024-03-31 03:30"]).tz_localize("Europe/Paris")
    match = spm.matches(build_log(times, list("ab")), list("ab"), max_time_gap="1h").iloc[0]
    assert (match.start_time, match.end_time, match.duration) == (*times, pd.Timedelta("1h"))


def test_patterns_and_databases_retain_their_time_constraints():
    events = pd.DataFrame({"sample": [1, 1, 2, 2], "time": [0, 1, 0, 9], "item": list("abab")})
    db = pickle.loads(pickle.dumps(SequenceDatabase.from_events(events))).take([1, 0])
    patterns = spm.mine(db, min_count=1, min_length=2, max_time_gap=2)
    for copy in (patterns[:1], patterns[0], list(patterns), pickle.loads(pickle.dumps(patterns))):
        assert spm.contains(db, copy).ravel().tolist() == [False, True]
        assert spm.matches(db, copy).index.tolist() == [1]
    assert spm.contains(db, patterns, max_time_gap=9).all()
    with pytest.raises(ValueError, match="different"):
        spm.contains(db, [patterns[0], spm.mine(db, min_count=1)[0]])


NUMBERS = [0, 1]
DATES = ["2024-01-01", "2024-01-02"]


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (NUMBERS, {"max_time_gap": "90min"}, "max_time_gap='90min' must be a number"),
        (NUMBERS, {"max_time_span": datetime.timedelta(1)}, "must be a number"),
        (NUMBERS, {"min_time_gap": -1}, "at least 0"),
        (NUMBERS, {"min_time_gap": 3, "max_time_gap": 2}, "exceeds max_time_gap=2"),
        (NUMBERS, {"max_time_gap": 1, "kind": "closed"}, "closed.*max_time_gap"),
        (DATES, {"max_time_gap": 60}, "duration with a unit"),
        (DATES, {"max_time_gap": "60"}, "duration with a unit"),
        (DATES, {"max_time_gap": "1,5h"}, "duration with a unit"),
        (DATES, {"max_time_gap": "P1M"}, "duration with a unit"),
        (DATES, {"max_time_gap": "soon"}, "duration with a unit"),
        (DATES, {"max_time_gap": "-1h"}, "negative"),
        (DATES, {"max_gap": datetime.timedelta(1)}, "use max_time_gap"),
        (NUMBERS, {"required_items": ["a", "A"]}, "required_items.*'A'"),
        (NUMBERS, {"required_items": "a", "excluded_items": "a"}, "both contain 'a'"),
        (NUMBERS, {"starts_with": []}, "starts_with is empty"),
        (NUMBERS, {"ends_with": [["a"]]}, "flat list"),
    ],
)
def test_invalid_constraints_are_named(times, options, message):
    with pytest.raises(ValueError, match=message):
        spm.mine(build_log(times, list("ab")), 1, **options)


@pytest.mark.parametrize(
    "db", [SequenceDatabase.from_sequences([["a"]]), SequenceDatabase.from_expression([[1, 2]])]
)
def test_a_time_bound_requires_times(db):
    with pytest.raises(ValueError, match="max_time_span=1 requires event times"):
        spm.count(db, 1, max_time_span=1)


def test_unknown_optional_items_give_a_warning():
    db = SequenceDatabase.from_sequences([["cart", "pay"]])
    with pytest.warns(UserWarning, match="excluded_items.*'Pay'"):
        assert spm.count(db, 1, excluded_items="Pay") == 3
    with pytest.warns(UserWarning, match="ends_with.*'exit'"):
        assert spm.count(db, 1, ends_with="exit") == 0


def test_items_are_resolved_from_text_and_genes_by_identifier():
    assert spm.count(SequenceDatabase.from_sequences([[1, 2]]), 1, starts_with="2") == 1
    db = SequenceDatabase.from_expression(pd.DataFrame({"TP53": [1.0], "ESR1": [2.0]}))
    assert spm.mine(db, 1, required_items="esr1").to_strings() == ["(ESR1)", "(TP53)(ESR1)"]


@pytest.mark.parametrize(
    "db",
    [
        SequenceDatabase.from_expression([range(60)] * 2),
        SequenceDatabase.from_sequences([range(60)]),
    ],
)
@pytest.mark.parametrize(
    ("constraints", "expected_count"),
    [
        ({"starts_with": 55}, 16),
        ({"ends_with": 4}, 16),
        ({"excluded_items": range(4, 60)}, 15),
        ({"required_items": range(56)}, 16),
    ],
)
def test_item_constraints_prune_a_search_of_2_to_the_60_patterns(db, constraints, expected_count):
    assert spm.count(db, 1, **constraints, work_limit=10**7) == expected_count


def test_closed_and_maximal_patterns_are_decided_within_max_length():
    db = SequenceDatabase.from_sequences([list("abc")] * 2)
    for kind in ("closed", "maximal"):
        patterns = spm.mine(db, min_count=2, kind=kind, max_length=2)
        assert patterns.to_strings() == ["(a)(b)", "(a)(c)", "(b)(c)"]


def test_a_max_length_above_every_pattern_does_not_disable_pruning():
    db = SequenceDatabase.from_sequences([range(60)] * 2)
    assert spm.mine(db, 1, kind="closed", max_length=60, work_limit=10**7).lengths.tolist() == [60]


def test_rules_have_exact_confidence_thresholds():
    db = SequenceDatabase.from_sequences([["a", {"b", "c"}]] * 7 + [["a"]] * 3 + [["b"]] * 4)
    rules = spm.mine_rules(db, min_count=7, min_confidence=0.7, ends_with="b")
    assert rules.drop(columns="lift").to_dict("list") == {
        "antecedent": [(("a",),)] * 2,
        "consequent": [("b",), ("b", "c")],
        "count": [7, 7],
        "support": [0.5, 0.5],
        "confidence": [0.7, 0.7],
    }
    assert rules["lift"].tolist() == pytest.approx([0.7 / (11 / 14), 1.4])
    no_rules = spm.mine_rules(db, min_count=7, min_confidence=0.71)
    assert no_rules.empty
    assert no_rules.dtypes.equals(rules.dtypes)
    assert spm.mine_rules(SequenceDatabase.from_sequences([[]]), 1).empty
    with pytest.raises(ValueError, match="min_confidence=70"):
        spm.mine_rules(db, 0.5, min_confidence=70)


@pytest.mark.filterwarnings("ignore:.*is read as the name of one sample")
def test_antibiotics_within_an_hour_of_triage(data_dir):
    db = SequenceDatabase.from_events(spm.read_events(data_dir / "events/sepsis.csv.gz"))
    pattern = '("ER Sepsis Triage")("IV Antibiotics")'
    for bound, expected_count in ((None, 822), ("1h", 341)):
        patterns = spm.mine(db, min_count=300, max_length=2, max_time_gap=bound)
        assert patterns.to_frame().set_index("pattern")["count"][pattern] == expected_count
