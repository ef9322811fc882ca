"""Parses dates from text, for files and data frames alike.

A cell is split into its date, time of day and time zone. Each part has few distinct values, which
pandas parses with explicit formats, so no cell is interpreted differently from its neighbors.
"""

import re
import zoneinfo
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta, timezone, tzinfo
from string.templatelib import Template
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spm._validation.errors import Parameter

TIME_OF_DAY = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]\.?M\.?)?|\d\d? ?[AP]M"
_OFFSET = r"(?:UTC|GMT)? ?(?P<sign>[+-]?)(?P<hours>\d\d?):?(?P<minutes>[0-5]\d)?"
_ZONE = r"(?:UTC|GMT)? ?[+-]\d\d?:?(?:\d\d)?|[A-Z]+(?:/[\w+-]+)+|UTC|GMT|Z|(?-i:[A-Z]{1,5})"
_PARTS = (
    rf"(?i)^(?P<prefix>|.*?\D)(?P<time>{TIME_OF_DAY}) ?(?P<zone>(?:{_ZONE})\b|)"
    r"(?: ?[(\[].*[)\]])?(?P<suffix>|[ ,].*)$"
)
# Times of day without colons: 20240131T143000, 202401311430, 31.01.2024 14.30.
_TIME_REWRITES = {
    r"^(\d{8})[T _]?(\d\d)(\d\d)(\d\d)(\D|$)": r"\1 \2:\3:\4\5",
    r"^(\d{8})[T _]?(\d\d)(\d\d)(\D|$)": r"\1 \2:\3\4",
    r"(\d[./-]\d+\.?,? \d\d?)\.(\d\d)\.(\d\d)$": r"\1:\2:\3",
    r"(\d[./-]\d+\.?,? \d\d?)[.h](\d\d)$": r"\1:\2",
}
_TIME_FORMATS = [
    *("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S%p", "%I:%M%p", "%I:%M:%S.%f%p", "%I%p"),
    *("%H:%M:%S%p", "%H:%M%p"),  # 13:45 PM
]
# Formats of the space-separated tokens of a date, other than the ambiguous numeric ones.
_DATE_FORMATS = ["%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"]
_MONTH_FORMATS = ["%Y %m", "%m %Y", "%b %Y"]
_DATE_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_IGNORED_TOKEN = re.compile(
    r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|t|at|of|[年月日년월일]"
)
_COMPACT_DATE = re.compile(r"((?:19|20)\d\d)(0\d|1[0-2])(\d\d)|(\d\d)(\d\d)(\d{4}|\d\d)")
_AMBIGUOUS_DATE = r"\d\d? \d\d? (?:\d{4}|\d\d)"
_CURRENT_TIME_KEYWORDS = ["now", "today"]  # pandas accepts these under any format
_IMPLAUSIBLE_EXTRA_YEARS = 10
_MAX_SHORT_YEAR = 2045  # %y reads 46 to 68 as future years, and 69 as 1969
_AMBIGUOUS_YEAR_REASON = (
    t"may have its year first or last. Set {Parameter('day_first')} if the year is last, or "
    t"{Parameter('time_format')}, such as '%y.%m.%d'."
)
_BLOCK_SIZE = 2**18  # cells; limits the temporary arrays


class InvalidTimeError(Exception):
    """A cell that cannot be parsed. `reason` completes a sentence that starts with the cell."""

    def __init__(self, row: Any, reason: str | Template) -> None:
        self.row, self.reason = row, reason


def map_distinct(cells: pd.Series, function: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """Apply `function` to the first occurrence of each value, and broadcast the results."""
    codes = pd.factorize(cells, use_na_sentinel=False)[0]
    first_rows = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    return function(cells.iloc[first_rows]).take(codes).set_axis(cells.index)


def parse_dates(cells: pd.Series, day_first: bool | None, time_format: str | None) -> pd.Series:
    """Parse non-missing text. Times that have a time zone are converted to UTC."""
    if time_format is not None:
        has_zone = "%z" in time_format.lower()
        texts = cells.mask(cells.isin(_CURRENT_TIME_KEYWORDS))
        times = pd.to_datetime(texts, format=time_format, utc=has_zone, errors="coerce")
        _raise_at_first(times.isna(), t"does not match {Parameter('time_format', time_format)}.")
        return times
    parts = _split_cells(cells)
    if (parts["date"] == "").all():
        dates: Any = pd.Timestamp(1970, 1, 1)
    else:
        dates = map_distinct(parts["date"], lambda texts: _parse_days(texts, day_first))
    times = dates + map_distinct(parts["time"], _parse_times_of_day)
    return apply_time_zones(times, parts["zone"]) if (parts["zone"] != "").any() else times


def parse_date_time_pairs(cells: pd.Series, day_first: bool | None) -> pd.Series | None:
    """A fast `parse_dates` for cells that are a date, a space and a time of day, or empty.

    Returns None for any other column, and for an invalid one.
    """
    texts = pa.chunked_array(pa.array(cells))
    sample = pc.filter(texts[:100], pc.not_equal(texts[:100], ""))
    if not pc.all(pc.match_substring_regex(sample, rf"(?i)^[^ :]+ (?:{TIME_OF_DAY})$")).as_py():
        return None
    try:
        chunks: tuple[list[pa.Array], ...] = ([], [])
        for start in range(0, len(texts), _BLOCK_SIZE):
            block = texts[start : start + _BLOCK_SIZE].combine_chunks()
            pairs = pc.split_pattern(
                pc.if_else(pc.equal(block, ""), None, block), " ", max_splits=1
            )
            for index, part_chunks in enumerate(chunks):
                part_chunks.append(pc.list_element(pairs, index).dictionary_encode())
        dates, times = (pa.chunked_array(part).unify_dictionaries().chunks for part in chunks)
        del chunks, part_chunks
        days = _parse_days(dates[0].dictionary.to_pandas(), day_first)
        times_of_day = _parse_times_of_day(times[0].dictionary.to_pandas())
    except pa.ArrowInvalid, InvalidTimeError:
        return None
    pa.default_memory_pool().release_unused()  # NumPy cannot reuse Arrow's free memory
    result = np.empty(len(texts), np.asarray(days[:0] + times_of_day[:0]).dtype)
    for start, date, time in zip(range(0, len(texts), _BLOCK_SIZE), dates, times, strict=True):
        sums = pc.add(pa.array(days).take(date.indices), pa.array(times_of_day).take(time.indices))
        result[start : start + _BLOCK_SIZE] = sums
    return pd.Series(result, cells.index, copy=False)


def apply_time_zones(local_times: pd.Series, zones: pd.Series) -> pd.Series:
    """Convert local times to UTC, given each one's offset or IANA time zone."""
    _raise_at_first(
        zones == "", "has no time zone, but other times have one. Give all times a zone, or none."
    )
    utc_times = local_times.to_numpy(copy=True)
    rows_by_zone: dict[Any, Any] = zones.groupby(zones, sort=False).indices
    for name, rows in rows_by_zone.items():
        if (zone := parse_time_zone(str(name))) is None:
            raise InvalidTimeError(
                zones.index[rows[0]],
                f"has the time zone {name!r}, which is an ambiguous abbreviation or unknown. Use "
                "an offset such as -05:00, or a name such as America/New_York.",
            )
        times = local_times.iloc[rows].dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
        _raise_at_first(
            times.isna(),
            f"is skipped or repeated by a daylight-saving transition in {name}. Use an offset "
            "such as +02:00 as the time zone. If the times are in UTC, drop the time zones.",
        )
        utc_times[rows] = times.dt.tz_convert(None).to_numpy()
    return pd.Series(pd.DatetimeIndex(utc_times, tz="UTC"), local_times.index)


def parse_time_zone(name: str) -> tzinfo | None:
    """Parse an offset or an IANA name. Abbreviations other than UTC and GMT give None."""
    if name.upper() in ("Z", "UTC", "GMT"):
        return timezone(timedelta(0))
    if (match := re.fullmatch(_OFFSET, name, re.IGNORECASE)) and int(match["hours"]) <= 14:
        offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
        # An unsigned number of three digits may be minutes, whose sign convention varies.
        if match["sign"] or ":" in name or len(name) <= 2:
            return timezone(-offset if match["sign"] == "-" else offset)
    if "/" in name:
        with suppress(zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            return zoneinfo.ZoneInfo(name)
    return None


def _split_cells(cells: pd.Series) -> pd.DataFrame:
    """Return the date, time and zone of each cell; an absent part is empty."""
    texts = pa.array(cells)
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.utf8_normalize(texts, "NFKC")  # no-break spaces and full-width digits
    if not pc.all(pc.match_substring(texts, ":")).as_py():
        for pattern, replacement in _TIME_REWRITES.items():
            texts = pc.replace_substring_regex(texts, pattern, replacement)
    matches = pc.extract_regex(texts, _PARTS)
    prefix, time, zone, suffix = (pc.struct_field(matches, index) for index in range(4))
    date = pc.binary_join_element_wise(prefix, suffix, pa.scalar("", texts.type))
    parts = {"date": pc.coalesce(date, texts), "time": time.fill_null("")}
    return pa.table(parts | {"zone": zone.fill_null("")}).to_pandas().set_axis(cells.index)


def _parse_times_of_day(texts: pd.Series) -> pd.Series:
    texts = texts.str.upper().str.replace(r" ?([AP])\.?M\.?", r"\1M", regex=True)
    times = _try_formats(texts.str.replace(",", ".").replace("", "0:00"), _TIME_FORMATS)
    _raise_at_first(times.isna(), "has an invalid time of day.")
    return times - times.dt.normalize()


def _parse_days(texts: pd.Series, day_first: bool | None) -> pd.Series:
    tokens = texts.map(_tokenize_date).replace(_CURRENT_TIME_KEYWORDS, "")
    is_ambiguous = tokens.str.fullmatch(_AMBIGUOUS_DATE)
    days = _try_formats(tokens[~is_ambiguous], _DATE_FORMATS + _MONTH_FORMATS)
    if is_ambiguous.any():
        separators = set(re.findall(r"\d([./-]) ?\d", " ".join(texts[is_ambiguous])))
        days = pd.concat([days, _parse_numeric_days(tokens[is_ambiguous], separators, day_first)])
    days = days.reindex(texts.index)
    _raise_at_first(
        days.isna(),
        t"is not a date. Write every time as a number, or every time as a date such as "
        t"2024-01-31 14:30, or set {Parameter('time_format')}.",
    )
    _check_not_partly_converted(tokens, days, is_ambiguous)
    if (has_short_year := ~tokens.str.contains(r"\d{4}")).any():
        _check_short_years(tokens[has_short_year], days[has_short_year], day_first)
    return days


def _check_not_partly_converted(tokens: pd.Series, days: pd.Series, is_text: pd.Series) -> None:
    """A month-first spreadsheet converts 01/02/2024 to 2024-01-02, but keeps 13/02/2024 as text."""
    is_converted = tokens.str.fullmatch(r"\d{4} \d\d \d\d")
    is_swappable = days.dt.day <= 12
    if is_text.any() and not is_swappable[is_text].any() and is_swappable[is_converted].all():
        _raise_at_first(
            is_converted & (days.dt.day != days.dt.month),
            "may have its day and month swapped, as when a spreadsheet converts only the dates "
            "that are valid in its own order. Export all dates again, in one format.",
        )


def _check_short_years(tokens: pd.Series, days: pd.Series, day_first: bool | None) -> None:
    """Reject two-digit years whose century or position would change the order of `days`."""
    is_far_future = days.dt.year > _MAX_SHORT_YEAR
    if not is_far_future.all():
        _raise_at_first(is_far_future, "may be in either century. Write years with four digits.")
    if day_first is not None or (days.dt.day == 1).all():
        return
    year_first = _try_formats(tokens, ["%y %b %d"])  # 24-Jan-31
    if (
        not year_first.hasnans
        and np.ptp(year_first.dt.year) < np.ptp(days.dt.year)
        and not year_first.rank().equals(days.rank())
    ):
        raise InvalidTimeError(tokens.index[0], _AMBIGUOUS_YEAR_REASON)


def _tokenize_date(text: str) -> str:
    """Normalize `Wed, 31st January 2024` to `31 jan 2024`, and `20240131` to `2024 01 31`."""
    tokens = [t for t in _DATE_TOKEN.findall(text.lower()) if not _IGNORED_TOKEN.fullmatch(t)]
    if len(tokens) == 1 and (match := _COMPACT_DATE.fullmatch(tokens[0])):
        return " ".join(filter(None, match.groups()))
    return " ".join(token if token.isdigit() else token[:3] for token in tokens)


def _parse_numeric_days(
    tokens: pd.Series, separators: set[str], day_first: bool | None
) -> pd.Series:
    """Parse dates such as 01/02/2024 and 24.01.31, with one field order for the whole column."""
    dmy = _try_formats(tokens, ["%d %m %Y", "%d %m %y"])
    mdy = _try_formats(tokens, ["%m %d %Y", "%m %d %y"])
    if day_first is not None:
        days, field = (dmy, "day") if day_first else (mdy, "month")
        option = Parameter("day_first", day_first)
        _raise_at_first(days.isna(), t"is not a date with the {field} first ({option}).")
        return days
    ymd = _try_formats(tokens, ["%y %m %d"])
    if not ymd.hasnans:
        if dmy.hasnans and mdy.hasnans:
            return ymd
        if not _is_year_last(mdy if dmy.hasnans else dmy, ymd, separators):
            raise InvalidTimeError(tokens.index[0], _AMBIGUOUS_YEAR_REASON)
    if dmy.hasnans and mdy.hasnans:
        requires_dmy, requires_mdy = dmy.notna() & mdy.isna(), mdy.notna() & dmy.isna()
        if requires_dmy.any() and requires_mdy.any():
            example = dmy[requires_dmy].iloc[0]
            _raise_at_first(
                requires_mdy,
                f"has the month first, but {example:%d/%m/%Y} in the same column has the day "
                "first. Write all dates in one order.",
            )
        return dmy.fillna(mdy)  # the caller reports the cell that is invalid in both orders
    if dmy.hasnans or mdy.hasnans:
        return mdy if dmy.hasnans else dmy
    if separators != {"."}:  # dotted dates have the day first by convention
        _raise_at_first(
            dmy != mdy,
            t"may have its day or its month first, and no other date decides it. Set "
            t"{Parameter('day_first', True)} or {Parameter('day_first', False)}.",
        )
    return dmy


def _is_year_last(year_last: pd.Series, year_first: pd.Series, separators: set[str]) -> bool:
    """Decide between two valid readings of two-digit years. False means undecided."""
    last_span, first_span = np.ptp(year_last.dt.year), np.ptp(year_first.dt.year)
    if first_span - last_span >= _IMPLAUSIBLE_EXTRA_YEARS:
        return True  # the first field varies as days do
    # Otherwise the convention for dots and slashes applies only if it cannot change the order.
    if not separators or "-" in separators or last_span > max(first_span, 1):
        return False
    is_year_end = (year_last.dt.day_of_year >= 365).all()
    are_consecutive_days = np.ptp(year_first) == pd.Timedelta(days=1) and not is_year_end
    return not are_consecutive_days and year_last.rank().equals(year_first.rank())


def _try_formats(texts: pd.Series, formats: Iterable[str]) -> pd.Series:
    """Parse each text with the first format that matches it, or else as NaT."""
    times = pd.Series(pd.NaT, texts.index, "datetime64[us]")
    for time_format in formats:
        if not times.hasnans:
            break
        parsed = pd.to_datetime(texts[times.isna()], format=time_format, errors="coerce")
        if parsed.dt.unit == "ns":
            times = times.dt.as_unit("ns")
        times = times.fillna(parsed)
    return times


def _raise_at_first(is_invalid: pd.Series, reason: str | Template) -> None:
    if is_invalid.any():
        raise InvalidTimeError(is_invalid.idxmax(), reason)
