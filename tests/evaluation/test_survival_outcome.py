"""The validator of survival outcomes, and the C-index."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from reference import evaluation as reference

from spm._validation.survival import check_survival_outcome
from spm.classify._concordance import compute_concordance_index, count_concordant_pairs

TIMES, EVENTS = [5.0, 0.0, 7.5], [True, False, True]


def check_outcome(y, samples=None):
    return check_survival_outcome(y, samples, 3)


@pytest.mark.parametrize(
    "y",
    [
        pd.DataFrame({"event": [1, 0, 1], "age": [50, 60, 70], "Time": TIMES}),
        pl.DataFrame({"time": TIMES, "event": EVENTS}),
        pa.table({"days": TIMES, "metastasis": [1.0, 0.0, 1.0]}),
        np.array(list(zip(EVENTS, TIMES, strict=True)), [("e.tdm", "?"), ("t.tdm", "f8")]),
        pd.DataFrame({"OS_STATUS": ["1:DECEASED", "0:LIVING", "1:DECEASED"], "OS_MONTHS": TIMES}),
        pd.DataFrame({"days_to_death": ["5", " 0", "7.5"], "vital": ["Dead", "alive ", "DEAD"]}),
        pd.DataFrame({"OS.time": pd.to_timedelta(TIMES, "D"), "OS": ["Yes", "no", "yes"]}),
        pd.DataFrame({"time": TIMES, "censored": ["dead", "censored", "dead"]}),
    ],
)
def test_spellings_give_the_same_outcome(y):
    outcome = check_outcome(y)
    assert outcome.times.tolist() == TIMES
    assert outcome.events.tolist() == EVENTS


def test_outcome_is_joined_by_id():
    y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 0, 0, 1]}, list("abcd"))
    assert check_outcome(y, ["d", "A", "b"]).times.tolist() == [4, 1, 2]
    frame = pl.DataFrame({"Sample ID": list("abc"), "days": [1, 2, 3], "relapse": [1, 0, 0]})
    assert check_outcome(frame, list("cab")).times.tolist() == [3, 1, 2]
    with pytest.raises(ValueError, match="no entry for samples 'e'"):
        check_outcome(y, ["d", "a", "e"])


def test_missing_values_are_reported():
    y = pd.DataFrame({"time": ["1", "[Not Available]", "3"], "event": [1, 1, None]})
    with pytest.warns(UserWarning, match="2 of 3 samples"):
        outcome = check_outcome(y)
    assert outcome.is_known.tolist() == outcome.events.tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"time": TIMES, "status": [1, 2, 2]}, "coded as 1 and 2"),
        ({"time": TIMES, "status": [0, 1, 2]}, "has the values '2'"),
        ({"time": TIMES, "event": ["dead", "lost", "alive"]}, "has the values 'lost'"),
        ({"time": TIMES, "censored": EVENTS}, "either events or censored"),
        ({"time": [1, -2, 3], "event": EVENTS}, "not negative.* -2.0 for samples 1"),
        ({"time": [1, np.inf, 3], "event": EVENTS}, "finite"),
        ({"time": ["1", ">60", "3"], "event": EVENTS}, "'>60'"),
        ({"time": pd.date_range("2020", periods=3), "event": EVENTS}, "duration"),
        ({"time": TIMES, "event": [0, 0, 0]}, "no events"),
        ({"a": TIMES, "b": [1, 0, 1]}, "Name them 'time' and 'event'"),
        ({"OS_MONTHS": TIMES, "DFS_MONTHS": TIMES, "OS_STATUS": EVENTS}, "one time column"),
        ({"time": [1], "event": [1]}, "1 rows for 3 samples"),
    ],
)
def test_invalid_outcome_is_an_error(columns, message):
    with pytest.raises(ValueError, match=message):
        check_outcome(pd.DataFrame(columns))


@pytest.mark.parametrize("n_samples", [0, 1, 2, 9, 33, 70])
def test_concordance_equals_brute_force(n_samples):
    rng = np.random.default_rng(n_samples)
    for n_values in (1, 4, 1000):
        times, risks = rng.integers(n_values, size=(2, n_samples)).astype(float)
        times[rng.random(n_samples) < 0.1] = risks[rng.random(n_samples) < 0.1] = np.nan
        events = rng.random(n_samples) < 0.6
        expected = reference.count_concordant_pairs(times, events, risks)
        np.testing.assert_array_equal(count_concordant_pairs(times, events, risks), expected)


def test_higher_risk_means_an_earlier_event():
    times, events = np.array([1.0, 2, 3, 4]), np.array([True, True, False, True])
    assert compute_concordance_index(times, events, -times) == 1
    assert compute_concordance_index(times, events, np.array([3, 1, 2, 1])) == 3.5 / 5
    assert np.isnan(compute_concordance_index(times, ~np.ones(4, bool), times))


def test_covariates_are_not_taken_for_the_outcome():
    table = pd.DataFrame({"time": TIMES, "er_status": [0, 1, 1], "relapse": EVENTS})
    for y in table, table.set_axis(["age_years", "status", "dmfs"], axis=1):
        with pytest.raises(ValueError, match="one time column and one event column"):
            check_outcome(y)
    table = table.set_axis(["OS_MONTHS", "ER_STATUS", "OS_STATUS"], axis=1).assign(age_years=60)
    assert check_outcome(table)[2:] == ("OS_MONTHS", "OS_STATUS")


@pytest.mark.parametrize("header", ["survived", "overall_survival", "relapse-free"])
def test_header_that_may_mark_survivors_raises(header):
    with pytest.raises(ValueError, match="either events or censored times"):
        check_outcome(pd.DataFrame({"months": TIMES, header: [1, 0, 1]}))


@pytest.mark.parametrize(("timed", "description"), [("Dead", "censored"), ("Alive", "with an")])
def test_times_of_one_outcome_only_raise(timed, description):
    statuses = np.repeat(["Dead", "Alive"], 10)
    y = pd.DataFrame({"days": np.where(statuses == timed, 100, np.nan), "vital_status": statuses})
    with pytest.raises(ValueError, match=f"no time for 10 of the 10 .*{description}"):
        check_survival_outcome(y, None, 20)
