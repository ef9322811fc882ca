"""Finds the columns that make up an event's time: its date, time of day and time zone."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

import pandas as pd

from spm._validation.errors import InputError, Parameter
from spm._validation.headers import find_columns, normalize_header
from spm._validation.messages import format_values
from spm._validation.missing_values import MISSING_ID_CODES, MISSING_NUMBER_CODES
from spm.mining._events.dates import TIME_OF_DAY

HEAD_ROW_COUNT = 100  # the rows from which a column's content is inferred
DATE_HEADER = r"(event)?date|day|datum|fecha"
# The date of the event itself, as opposed to a date of birth, release or delivery.
EVENT_DATE_HEADER = r"(visit|log|order|start)date|dt|created(at|on)?|\w*timestamp\w*"
_TIME_OF_DAY_HEADER = r"\w*(time|zeit|hour|heure|hora|clock)\w*"
# Cells such as 00:11 under these headers are not the time of day at which the event happened.
_DURATION_HEADER = (
    r"\w*(duration|spent|elapsed|taken|length|total|avg|average|wait|idle|hold|talk|handl|process"
    r"|respons|onpage|onsite|opening|closing|updat|modifi)\w*|(lead|cycle|service|run|play|lap)time"
)
ZONE_HEADER = r"(event)?(timezone|tz)(name|id|offset)?|(utc|gmt)offset"
# These columns are time zones only if their cells are.
_POSSIBLE_ZONE_HEADER = r"\w*(zone|tz|offset)(name|id)?"
_ZONE_CELL = (
    r"(UTC|GMT)?[+-]\d\d:?\d\d|(UTC|GMT)([+-]\d\d?)?"
    r"|(Africa|America|Asia|Atlantic|Australia|Etc|Europe|Indian|Pacific|US)/[\w/+-]+"
)

# A date or a time of day that was stored as a timestamp or a duration has a constant other part.
MIDNIGHT_SUFFIX = r"[ T]00?:00(?::00(?:\.0+)?)?(?:Z|[+-]\d\d:\d\d)?"
ZERO_DATE_PREFIX = r"(?:1899-12-3[01]|1900-01-01|1970-01-01|0 days)[ T]"
DATE_CELL = (
    rf"\d+[./-] ?\d\d?[./-] ?\d+\.?(?:{MIDNIGHT_SUFFIX})?"
    r"|(?:19|20)\d\d[01]\d[0-3]\d|[0-3]\d[0-3]\d(?:19|20)\d\d"
    r"|[^:]*(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[^:]*\d\d"
)
_TIME_OF_DAY_CELL = rf"(?:{ZERO_DATE_PREFIX})?(?:{TIME_OF_DAY}) ?(?:[A-Z]{{1,4}}|[+-][\d:]+)?"
HHMM_CELL = r"([01]?\d|2[0-3]|)[.h]?([0-5]\d|(?<![\d.h])\d)"  # 2300, 23.00; 5 is 00:05
DAY_NUMBER_CELL = r"\d{1,5}"
_ZERO_DATES = {"0000-00-00", "0000-00-00 00:00:00"}  # MySQL's missing date
MISSING_TIME_CODES = MISSING_ID_CODES | MISSING_NUMBER_CODES | _ZERO_DATES


@dataclass(frozen=True)
class TimeColumns:
    """The columns that make up the time."""

    main: list[Hashable]  # one column; or year, month and day; or the user's own list
    time_of_day: tuple[Hashable, ...] = ()  # one column, or hour, minute and second
    meridiem: tuple[Hashable, ...] = ()  # AM or PM
    zone: tuple[Hashable, ...] = ()

    @property
    def names(self) -> list[Hashable]:
        return [*self.main, *self.time_of_day, *self.meridiem, *self.zone]


def find_time_columns(head: pd.DataFrame, names: list[Hashable], is_explicit: bool) -> TimeColumns:
    """Complete the time column with its date, time of day and time zone.

    `head` contains the first rows, as text, of the columns that are not the sample or the item.
    """
    time = names[0]
    others: list[Hashable] = [name for name in head.columns if name not in names]

    def find(pattern: str) -> tuple[Hashable, ...]:
        return tuple(find_columns(others, [pattern]))

    zones = find(ZONE_HEADER) or tuple(
        name for name in find(_POSSIBLE_ZONE_HEADER) if has_cells(head[name], _ZONE_CELL)
    )
    zone = () if "utc" in normalize_header(time) else zones[:1]
    meridiem = find("ampm|meridiem")[:1]
    others = [name for name in others if name not in zones + meridiem]
    if len(names) == 2 and has_cells(head[time], DATE_CELL) and _is_time_of_day(head[names[1]]):
        return TimeColumns([time], (names[1],), meridiem, zone)
    if len(names) > 1:
        return TimeColumns(names, zone=zone)
    if dates := _find_dates_of_time(head, time, others):
        return TimeColumns(dates, (time,), meridiem, zone)
    if is_explicit:
        return TimeColumns(names, zone=zone)
    if normalize_header(time) == "day" and find("year") and find("month"):
        names = [find("year")[0], find("month")[0], time]
    elif not has_cells(head[time], DATE_CELL):
        has_date_header = find_columns(names, [DATE_HEADER])
        if not (has_date_header and has_cells(head[time], DAY_NUMBER_CELL)):
            return TimeColumns(names, meridiem=meridiem, zone=zone)
    return TimeColumns(names, _find_time_of_day(head, time, others), meridiem, zone)


def format_cells[T: (pd.DataFrame, pd.Series)](head: T) -> T:
    """Convert the first rows of a typed table to text, for `find_time_columns`."""
    return head.astype("str").fillna("")


def has_cells(column: pd.Series, pattern: str) -> bool:
    """Whether most non-missing cells match `pattern`. The rest cause their own errors later."""
    cells = [cell for cell in column.tolist() if cell.lower() not in MISSING_TIME_CODES]
    return 2 * sum(map(bool, map(re.compile(pattern, re.IGNORECASE).fullmatch, cells))) > len(cells)


def _find_dates_of_time(
    head: pd.DataFrame, time: Hashable, others: list[Hashable]
) -> list[Hashable]:
    """If `time` contains times of day, return the date column or the year, month and day."""
    has_colons = has_cells(head[time], _TIME_OF_DAY_CELL)
    if not has_colons and not _contains_hhmm(head[time]):
        return []
    date_parts = [
        name for part in ("year", "month", "day") for name in find_columns(others, [part])
    ]
    if len(date_parts) == 3 and not find_columns(others, ["date"]):
        return date_parts
    dated = [name for name in others if has_cells(head[name], DATE_CELL)]
    dates = find_columns(dated, [DATE_HEADER])
    if has_colons:
        dated = [name for name in dated if not find_columns([name], [r"\w*birth\w*|dob"])]
        dated = [name for name in dated if not has_cells(head[name], r"\d+")] or dated
        dates = dates or dated or find_columns(others, [DATE_HEADER, r"(?!\w*birth)\w*date"])
    elif has_cells(head[time], r"\d{4}|\d\d?[.h]\d\d"):
        dates = dates or find_columns(dated, [EVENT_DATE_HEADER])
    if len(dates) > 1:
        raise InputError(
            t"{time!r} contains times of day, and any of {format_values(dates)} may be their "
            t"date. Name both columns, as in {Parameter('time', [dates[0], time])}."
        )
    return dates


def _find_time_of_day(
    head: pd.DataFrame, date: Hashable, others: list[Hashable]
) -> tuple[Hashable, ...]:
    """Return the column of the dates' time of day, or those of the hour, minute and second."""
    others = [name for name in others if not find_columns([name], [_DURATION_HEADER])]
    candidates = [name for name in others if has_cells(head[name], _TIME_OF_DAY_CELL)]
    if len(names := find_columns(candidates, [_TIME_OF_DAY_HEADER])) == 1:
        return (names[0],)
    hour, minute, second = (
        find_columns(others, [pattern])[:1] for pattern in ("hour", "min(ute)?", "sec(ond)?")
    )
    if not names and hour and has_cells(head[hour[0]], r"\d\d?"):
        return (*hour, *minute, *(second if minute else ()))
    compact_names = find_columns(others, [r"(event|visit|log|order|start)(time|tm)|hhmm(ss)?"])
    compact_names = [name for name in compact_names if _is_time_of_day(head[name])]
    if names := names or candidates or compact_names:
        raise InputError(
            t"{date!r} contains dates, and any of {format_values(names)} may be their time of "
            t"day. Set {Parameter('time', [date, names[0]])}, or {Parameter('time', date)} for an "
            t"itemset per day."
        )
    return ()


def _is_time_of_day(column: pd.Series) -> bool:
    """Whether a column that is said to be a time of day can be one, with or without colons."""
    is_hour = normalize_header(column.name) == "hour"
    return is_hour or has_cells(column, rf"{_TIME_OF_DAY_CELL}|\d{{3,6}}")


def _contains_hhmm(column: pd.Series) -> bool:
    """All cells must match, and some must exceed two digits: a counter starts like 0, 1, 2."""
    cells = [cell for cell in column.tolist() if cell.lower() not in MISSING_TIME_CODES]
    has_one_style = len(set(map(str.isdigit, cells))) == 1
    is_valid = has_one_style and all(re.fullmatch(HHMM_CELL, cell) for cell in cells)
    return is_valid and max(map(len, cells)) > 2
