"""Checks a time that was chosen by its header against the rest of the event log."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from spm._validation.errors import InputError, Parameter
from spm._validation.headers import find_columns, normalize_header
from spm.mining._events.roles import DATE_OR_TIMESTAMP
from spm.mining._events.time_columns import (
    DATE_CELL,
    DATE_HEADER,
    EVENT_DATE_HEADER,
    HEAD_ROW_COUNT,
    TimeColumns,
    format_cells,
    has_cells,
)
from spm.mining._events.time_parser import TimeParser
from spm.mining._events.values import encode_column

_COUNTER_OR_TIME_OF_DAY = r"[\d.,]+|\d\d?:.*"
_TIMESTAMP_CELL = r".{6,}[ T]\d\d?:\d\d.*|1\d{9}(\d{3}){0,3}(\.\d+)?"
_STEP_HEADER = r"(step|seq|sequence)(no|num|number)?|(event|hit)(index|number)"
_NOT_LATER_CHANGE = r"(?!\w*(updat|modifi|releas|deliver|shipp|clos|end|regist))"
_ACTION_TIME_HEADER = rf"{_NOT_LATER_CHANGE}\w+ed(at|on)?"  # `clicked_at`, `started`
_TIMESTAMP_HEADER = rf"{_ACTION_TIME_HEADER}|{_NOT_LATER_CHANGE}\w*(time\w*|ts|epoch\w*)"
# A date that may be an attribute of the sample or the item, such as `signup_date`.
_ATTRIBUTE_DATE_HEADER = (
    r"(?!(event|visit|log|order|start|invoice|transaction|purchase)date)\w+date"
)
_MIN_EPOCH_SECONDS = 1e8  # a larger number is a timestamp, not a counter
_UNIX_EPOCH = pd.Timestamp(1970, 1, 1)  # also the date that a time of day is parsed with
_HALF_DAY = pd.Timedelta(hours=12)


def find_columns_to_compare(head: pd.DataFrame, columns: TimeColumns) -> list[Hashable]:
    """Return the other columns of `head` that may order the events better than the time does."""
    if columns.main[1:] or columns.time_of_day:
        return []
    name = columns.main[0]
    others = [other for other in head.columns if other not in columns.names]

    def find(header_pattern: str, cell_pattern: str) -> list[Hashable]:
        names = find_columns(others, [header_pattern])
        return [other for other in names if has_cells(head[other], cell_pattern)]

    names: list[Hashable] = []
    is_counter = has_cells(head[name], _COUNTER_OR_TIME_OF_DAY)
    if is_counter or find_columns([name], [_ATTRIBUTE_DATE_HEADER]):
        pattern = f"{DATE_HEADER}|{EVENT_DATE_HEADER}"
        if normalize_header(name) == "day":
            pattern += "|year|month|week"
        names += find_columns(others, [pattern]) or find(_ACTION_TIME_HEADER, DATE_OR_TIMESTAMP)
    if has_cells(head[name], DATE_CELL):
        names += find(_TIMESTAMP_HEADER, _TIMESTAMP_CELL)
    elif has_cells(head[name], r"\d{1,8}([.,]\d+)?|\d\d?:.*"):  # perhaps a duration
        names += find(_STEP_HEADER, r"\d+")
    return list(dict.fromkeys(names))


def check_time_order(
    events: pd.DataFrame, time_name: Hashable, other_columns: pd.DataFrame, parser: TimeParser
) -> None:
    """Reject a time that contradicts `other_columns`, or times of day that pass midnight.

    `events` has the columns "sample" and "time", and its index gives the rows of `other_columns`.
    """
    times = events["time"]
    is_time_of_day = times.dtype == "datetime64[us]" and _is_one_day(times, _UNIX_EPOCH)
    if other_columns.columns.empty and not is_time_of_day:
        return
    if times.dtype.kind in "iuf" and times.min() > _MIN_EPOCH_SECONDS:
        return
    events = events.assign(sample=encode_column(events["sample"], cache=True)[0])
    has_dates = times.dtype.kind == "M" and not is_time_of_day
    is_attribute = bool(find_columns([time_name], [_ATTRIBUTE_DATE_HEADER]))
    for name, cells in other_columns.items():
        if find_columns([name], [_STEP_HEADER]):
            is_conflict = _contradicts_steps(events, cells)
        elif (dates := _parse_other_times(cells, parser)) is None:
            is_conflict = (is_attribute or not has_dates) and _spans_unordered_dates(events, cells)
        elif not dates.count():
            continue
        elif has_dates:
            is_conflict = _contradicts_timestamps(events, dates, is_attribute)
        else:
            is_conflict = _changes_order(events, dates)
        if is_conflict:
            raise InputError(
                t"{time_name!r} and {name!r} put a sample's events in different orders. "
                t"Set {Parameter('time')} to the one that applies, or join them in one column."
            )
    if is_time_of_day and (events.groupby("sample")["time"].diff() < -_HALF_DAY).any():
        raise InputError(
            t"{time_name!r} has times of day without dates, and a sample's rows seem to pass "
            t"midnight. Add the dates, or set {Parameter('time')} if all are of one day."
        )


def _is_one_day(times: pd.Series, day: pd.Timestamp) -> bool:
    return bool(len(times) and times.iloc[0].normalize() == day == times.max().normalize())


def _parse_other_times(cells: pd.Series, parser: TimeParser) -> pd.Series | None:
    try:
        return parser.parse_columns(cells.to_frame(), TimeColumns([cells.name]))
    except ValueError:
        return None


def _pair_events(events: pd.DataFrame, values: pd.Series) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each sample's pairs of consecutive events, with `values` as the column "other"."""
    ordered = events.assign(other=values.array.take(events.index)).dropna()
    ordered = ordered.sort_values(["sample", "time"], kind="stable")
    rows = np.flatnonzero(np.diff(ordered["sample"]) == 0)
    return ordered.iloc[rows].reset_index(drop=True), ordered.iloc[rows + 1].reset_index(drop=True)


def _changes_order(events: pd.DataFrame, values: pd.Series) -> bool:
    """Whether `values` reverse two events of a sample, or separate two that have the same time."""
    first, second = _pair_events(events, values)
    is_separated = (first["time"] == second["time"]) & (first["other"] != second["other"])
    return bool((is_separated | (second["other"] < first["other"])).any())


def _spans_unordered_dates(events: pd.DataFrame, cells: pd.Series) -> bool:
    """The order of dates that cannot be parsed is unknown, so any change of date is a conflict."""
    first, second = _pair_events(events, cells)
    are_dates = has_cells(format_cells(cells[:HEAD_ROW_COUNT]), DATE_CELL)
    return are_dates and bool((first["other"] != second["other"]).any())


def _contradicts_steps(events: pd.DataFrame, cells: pd.Series) -> bool:
    """A `time` that falls while the step rises is a duration, such as the seconds on a page."""
    first, second = _pair_events(events, pd.to_numeric(cells, errors="coerce"))
    return bool(((first["time"] < second["time"]) & (second["other"] < first["other"])).any())


def _contradicts_timestamps(events: pd.DataFrame, others: pd.Series, is_attribute: bool) -> bool:
    """Compare dates with timestamps that are of the same days, and so more precise.

    Timestamps of other days describe something else, unless the dates do (`is_attribute`).
    """
    if others.dtype.kind != "M" and not others.min() > _MIN_EPOCH_SECONDS:
        return is_attribute and _changes_order(events, others)
    timestamps = _convert_to_naive(others)
    delays = timestamps.array.take(events.index) - _convert_to_naive(events["time"]).array
    delays = delays.dropna()
    is_same_day = (delays >= -_HALF_DAY) & (delays < 3 * _HALF_DAY)  # in any time zone
    if is_same_day.sum() > 0.9 * len(delays):
        return _changes_order(events, timestamps)
    return is_attribute and _changes_order(events, timestamps.dt.normalize())


def _convert_to_naive(times: pd.Series) -> Any:
    """Convert dates, or Unix times in any unit, to dates without a time zone."""
    if times.dtype.kind == "M":
        return times.dt.tz_localize(None)
    ticks_per_second = 1000 ** (int(np.log10(times.median()) - 8) // 3)
    seconds = times.astype(float) / ticks_per_second
    return pd.to_datetime(seconds, unit="s", errors="coerce").dt.as_unit("us")
