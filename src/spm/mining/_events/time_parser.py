"""Converts the columns of an event's time to numbers or dates."""

import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from spm._validation.errors import InputError
from spm._validation.headers import find_columns, normalize_header
from spm._validation.messages import format_values
from spm.mining._events.dates import (
    InvalidTimeError,
    apply_time_zones,
    map_distinct,
    parse_date_time_pairs,
    parse_dates,
    parse_time_zone,
)
from spm.mining._events.time_columns import (
    DAY_NUMBER_CELL,
    HEAD_ROW_COUNT,
    HHMM_CELL,
    MIDNIGHT_SUFFIX,
    MISSING_TIME_CODES,
    ZERO_DATE_PREFIX,
    ZONE_HEADER,
    TimeColumns,
)

ROUNDED_INTEGER = r"\d[.,]\d{1,5}E\+[1-9]\d"  # as a spreadsheet saves a long integer
_SPREADSHEET_EPOCH = "1899-12-30"
# What .NET, SQL Server, spreadsheets and Unix store for an unknown date.
_PLACEHOLDER_DATES = {"0001-01-01", "1753-01-01", "1899-12-30", "1900-01-01", "1970-01-01"}
_MIN_PLACEHOLDER_DISTANCE = 20  # years
_UNIX_SECONDS_RANGE = (6e8, 4e9)  # the years 1989 to 2096
_UNIX_SCALES = (1, 1e3, 1e6, 1e9)
_MONTH_NUMBER, _RECENT_YEAR = r"(?:0?[1-9]|1[0-2])", r"(?:19[5-9]\d|20\d\d)"
_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_OPTIONAL_HHMMSS = r"(?:(?:[01]\d|2[0-3])(?:[0-5]\d){1,2})?"
_COMPACT_YEAR_FIRST = rf"{_YEAR}{_MONTH}{_DAY}{_OPTIONAL_HHMMSS}"
_COMPACT_YEAR_LAST = rf"(?:{_DAY}{_MONTH}|{_MONTH}{_DAY}){_YEAR}{_OPTIONAL_HHMMSS}"
_COMPACT_SHORT_YEAR = rf"\d\d{_MONTH}{_DAY}|(?:{_DAY}{_MONTH}|{_MONTH}{_DAY})\d\d"
_COMPACT_DATE = f"{_COMPACT_YEAR_FIRST}|{_COMPACT_YEAR_LAST}|{_COMPACT_SHORT_YEAR}"
_DAY_AND_MONTH = rf"{_DAY}\.{_MONTH}"
_ARROW_TYPES = [
    pa.int64(),
    *(pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")),
]


@dataclass(frozen=True)
class TimeParser:
    """Converts columns to times. A missing time becomes NaN, NaT or NA."""

    locate_row: Callable[[Any], str]  # describes an index label, for error messages
    parse_numbers: Callable[[pd.Series], pd.Series | None]  # returns None for other text
    day_first: bool | None = None
    time_format: str | None = None

    def parse_columns(
        self, table: pd.DataFrame, columns: TimeColumns, sample_names: Sequence[Hashable] = ()
    ) -> pd.Series:
        cells = _convert_time_dtype(table[columns.main[0]])
        try:
            if len(columns.names) > 1 + len(columns.zone):
                cells = _join_time_columns(table, columns)
            times = _mask_placeholder(self._parse_cells(cells, str(columns.main[0])))
            if columns.zone and times.dtype.kind == "M" and times.dt.tz is None:
                return _apply_zone_column(times, table[columns.zone[0]], table[list(sample_names)])
        except InvalidTimeError as error:
            location = f"{self.locate_row(error.row)}, column {format_values(columns.names)}"
            raise InputError(t"{location}: {str(cells[error.row])[:40]!r} {error.reason}") from None
        return times

    def _parse_cells(self, cells: pd.Series, header: str) -> pd.Series:
        if self.time_format or isinstance(cells.dtype, pd.StringDtype):
            times = None if self.time_format else _cast_text(cells)
            if times is None and not self.time_format:
                times = parse_date_time_pairs(cells, self.day_first)
            cells = map_distinct(cells, self._parse_text) if times is None else times
        has_date_header = bool(find_columns([header], [r"\w*(date|datum|fecha)\w*"]))
        if cells.dtype.kind == "f" and has_date_header and (cells.dropna() % 1 == 0).all():
            cells = cells.convert_dtypes()  # integers that were beside a missing value
        if (
            cells.dtype.kind in "iu"
            and cells.count()
            and _are_compact_dates(cells, has_date_header)
        ):
            return map_distinct(cells, self._parse_compact_dates)
        if cells.dtype.kind in "iuf" and cells.count():
            _check_epoch_units(cells)
        return cells

    def _parse_text(self, cells: pd.Series) -> pd.Series:
        texts = _clean_text(cells).dropna()
        if len(texts) and (is_rounded := texts.str.fullmatch(ROUNDED_INTEGER)).any():
            raise InvalidTimeError(
                is_rounded.idxmax(),
                "has lost digits in a spreadsheet. Export the times again, as text.",
            )
        if self.time_format or _are_dotted_months(texts):
            times = None
        elif (times := _cast_text(texts)) is None:
            times = self.parse_numbers(texts)
        if times is None:
            times = parse_dates(texts, self.day_first, self.time_format)
        # A nullable type preserves integers, such as nanoseconds, that a float would round.
        has_missing_integers = times.dtype.kind == "i" and len(texts) < len(cells)
        return (times.astype("Int64") if has_missing_integers else times).reindex(cells.index)

    def _parse_compact_dates(self, integers: pd.Series) -> pd.Series:
        texts = integers.dropna().map(_format_digits)
        return parse_dates(texts, self.day_first, None).reindex(integers.index)


def _mask_placeholder(times: pd.Series) -> pd.Series:
    """A date such as 1900-01-01, decades before all the others, stands for a missing one."""
    if times.dtype.kind != "M" or pd.isna(first := times.min()):
        return times
    if first != first.normalize() or str(first.date()) not in _PLACEHOLDER_DATES:
        return times
    others = times.mask(times == first)
    is_isolated = (
        others.nunique() > 1 and others.min().year > first.year + _MIN_PLACEHOLDER_DISTANCE
    )
    return others if is_isolated else times


def _check_epoch_units(times: pd.Series) -> None:
    """Reject Unix times that mix seconds, milliseconds, microseconds or nanoseconds."""
    first_second, last_second = _UNIX_SECONDS_RANGE
    minimum, maximum = float(times.min()), float(times.max())
    if minimum < first_second or maximum / minimum < last_second / first_second:
        return
    values = times.dropna().astype(float)
    unit_masks = [
        values.between(first_second * scale, last_second * scale) for scale in _UNIX_SCALES
    ]
    if sum(mask.sum() for mask in unit_masks) == len(values):
        raise InvalidTimeError(
            values.idxmax(),
            f"is a Unix time in another unit than {minimum:.0f}. Convert all times to one unit.",
        )


def _convert_time_dtype(times: pd.Series) -> pd.Series:
    """Convert objects and unordered categories to numbers, dates or text."""
    if isinstance(times.dtype, pd.CategoricalDtype):
        if times.cat.ordered or times.hasnans:
            return times
        times = times.astype(times.cat.categories.dtype)
    if times.dtype != object:
        return times
    kind = pd.api.types.infer_dtype(times)
    if kind in ("date", "datetime", "datetime64"):
        zones = {getattr(time, "tzinfo", None) for time in times.dropna()}
        if None in zones and len(zones) > 1:
            raise ValueError(
                f"The times in column {times.name!r} have no order: only some have a time zone."
            )
        return pd.to_datetime(times, utc=len(zones) > 1)
    if kind in ("decimal", "mixed-integer-float"):
        return pd.to_numeric(times)
    if kind == "time" or any(isinstance(time, str) for time in times):
        return times.astype("str")
    return times.infer_objects()


def infer_arrow_type(texts: pa.Array) -> pa.DataType | None:
    """Return the integer or timestamp type as which Arrow can parse all of a few texts."""
    for arrow_type in _ARROW_TYPES:
        with suppress(pa.ArrowInvalid):
            return texts.cast(arrow_type).type
    return None


def _cast_text(cells: pd.Series) -> pd.Series | None:
    """Parse integers or ISO 8601 dates in one Arrow call. Return None for other text."""
    texts = pa.array(cells)
    # A cast that fails is slow, so the type is inferred from a sample.
    rows = range(0, len(texts), 1 + len(texts) // HEAD_ROW_COUNT)
    sample = pa.array([texts[row] for row in rows], texts.type)  # `take` would copy all chunks
    if not texts.null_count and (arrow_type := infer_arrow_type(sample)):
        with suppress(pa.ArrowInvalid):
            return texts.cast(arrow_type).to_pandas().set_axis(cells.index)
    return None


def _are_dotted_months(texts: pd.Series) -> bool:
    """Whether all texts are dates that resemble decimals: 1.2024, 01.02, or 2024.9 and 2024.10."""
    if not len(texts) or "." not in texts.iloc[0]:
        return False
    if texts.str.fullmatch(_DAY_AND_MONTH).all():
        return bool(texts.str.startswith("0").any())
    if texts.str.fullmatch(rf"{_RECENT_YEAR}\.{_MONTH_NUMBER}").all():
        return texts.str.len().nunique() > 1 and bool(texts.str.contains(r"\.1\d").any())
    return bool(texts.str.fullmatch(rf"{_MONTH_NUMBER}\.{_RECENT_YEAR}").all())


def _are_compact_dates(integers: pd.Series, has_date_header: bool) -> bool:
    """Whether all integers are dates without separators, such as 20240131 or 31012024."""
    head = (value for value in integers.array[:100] if value is not pd.NA)
    if not all(re.fullmatch(_COMPACT_DATE, _format_digits(value)) for value in head):
        return False
    texts = integers.dropna().drop_duplicates().map(_format_digits)
    if texts.str.fullmatch(_COMPACT_YEAR_FIRST).all():
        return True
    # A counter such as 1012000, 1012001, ... would be valid as one day of successive years.
    has_several_days = texts.str[:4].nunique() > 1
    if texts.str.fullmatch(_COMPACT_YEAR_LAST).all():
        return has_date_header or has_several_days
    # Five digits are a spreadsheet's serial date, and 202401 sorts correctly as a number.
    if integers.max() < 10**5 or texts.str.fullmatch(_YEAR + _MONTH).all():
        return False
    years = integers % 100
    has_year_field = has_several_days and years.min() > 0 and years.max() - years.min() <= 1
    return bool(texts.str.fullmatch(_COMPACT_SHORT_YEAR).all()) and (
        has_date_header or has_year_field
    )


def _format_digits(integer: int) -> str:
    """Restore the leading zero that a compact date loses as an integer."""
    digits = str(integer)
    return "0" * (len(digits) % 2) + digits


def _clean_text(cells: pd.Series) -> pd.Series:
    """Convert to stripped text, with NaN for missing values."""
    if cells.dtype.kind == "f":  # integers beside a missing value
        cells = cells.convert_dtypes()
    texts = cells.astype("str").str.strip()
    return texts.mask(texts.str.lower().isin(MISSING_TIME_CODES))


def _join_time_columns(table: pd.DataFrame, columns: TimeColumns) -> pd.Series:
    """Join the parts as one text. It is missing where a part other than AM or PM is missing."""
    parts = {name: _clean_text(table[name]) for name in columns.names}
    texts, *other_parts = (parts[name] for name in columns.main)
    for part in other_parts:
        texts += " " + part
    if columns.time_of_day:
        hours, *fields = (parts[name] for name in columns.time_of_day)
        for field in fields:
            hours += ":" + field.str.zfill(2)
        if normalize_header(columns.time_of_day[0]) == "hour":
            hours = hours.str.replace(r"^(\d\d?)$", r"\1:00", regex=True)
        texts = map_distinct(texts, _format_days) + " " + map_distinct(hours, _format_times_of_day)
    for name in columns.meridiem:
        texts += " " + parts[name].fillna("")
    return texts


def _format_days(texts: pd.Series) -> pd.Series:
    """Write a spreadsheet's serial dates, and dates with the time 00:00, as plain dates."""
    if texts.dropna().str.fullmatch(DAY_NUMBER_CELL).all():
        days = pd.to_datetime(texts.astype(float), unit="D", origin=_SPREADSHEET_EPOCH)
        return days.astype("str")
    return texts.str.replace(f"{MIDNIGHT_SUFFIX}$", "", regex=True)


def _format_times_of_day(texts: pd.Series) -> pd.Series:
    """Write 930, 9.30, 93000 and 1899-12-30 09:30 with colons and without a date."""
    if texts.str.fullmatch(r"\d{5,6}").any():
        return texts.str.zfill(6).str.replace(r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3", regex=True)
    return texts.str.replace(f"^{ZERO_DATE_PREFIX}", "", regex=True).map(_insert_colon, "ignore")


def _insert_colon(text: str) -> str:
    match = re.fullmatch(HHMM_CELL, text)
    return f"{match[1]:0>2}:{match[2]:0>2}" if match else text


def _apply_zone_column(
    local_times: pd.Series, zones: pd.Series, samples: pd.DataFrame
) -> pd.Series:
    is_known = local_times.notna()
    # Another header, such as `user_timezone`, may describe the sample and not the times.
    is_zone_of_times = bool(find_columns([zones.name], [ZONE_HEADER]))
    zones = map_distinct(zones[is_known], _clean_text)
    if is_zone_of_times:
        zones = zones.fillna("")
    if not is_zone_of_times or not all(map(parse_time_zone, zones.unique())):
        zone_counts = zones.groupby([column[is_known] for _, column in samples.items()]).nunique()
        if not (zone_counts > 1).any():
            return local_times  # one zone per sample does not affect the order of its events
    return apply_time_zones(local_times[is_known], zones.fillna("")).reindex(local_times.index)
