"""Reads event logs: tables with one row per event."""

import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from spm._runtime.atomic_write import StrPath
from spm._validation.errors import InputError, Parameter
from spm._validation.identifiers import format_identifier
from spm._validation.messages import format_values
from spm._validation.missing_values import MISSING_ID_CODES, MISSING_LABEL_CODES
from spm.io._event_table import EventTable, open_event_file, open_event_source
from spm.io._numbers import infer_decimal, is_number_like, parse_numbers
from spm.io._source import Source
from spm.io._table import clean_cell, normalize_typography
from spm.io._warnings import emit_read_warning
from spm.mining._events.order_checks import check_time_order, find_columns_to_compare
from spm.mining._events.roles import assign_roles, check_inferred_sample
from spm.mining._events.time_columns import TimeColumns, find_time_columns
from spm.mining._events.time_parser import ROUNDED_INTEGER, TimeParser
from spm.mining._events.values import (
    combine_columns,
    encode_column,
    expand_itemsets,
    find_missing_codes,
    has_substring,
)

# `None` and `NA` can be real items, so only the codes that are missing in every role apply.
_MISSING_CODES = {"sample": MISSING_ID_CODES, "item": MISSING_ID_CODES & MISSING_LABEL_CODES}
_IRREGULAR_TEXT = r"^[ ']| $|[^ -~]"  # the cells that `clean_cell` may change
_DOTTED_DATE = re.compile(r"\d+\. ?\d\d?\. ?\d+|\d{8} \d{4}|\d{4} \d\d? \d\d?\b")


def read_events(
    path: StrPath,
    sample: str | list[str] | None = None,
    time: str | list[str] | None = None,
    item: str | None = None,
    *,
    row_order: bool = False,
    day_first: bool | None = None,
    time_format: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a table with one event per row, for `SequenceDatabase.from_events`.

    Parameters
    ----------
    path : path
        A CSV, TSV, Parquet or Excel file. Text may be gzipped.
    sample : str or list of str, optional
        The column of sample ids. Several columns give tuples as ids. The default is the column
        with a known header, such as "case_id" or "user".
    time : str or list of str, optional
        The column of times, or the columns that contain the parts of a date. The default is the
        column with a known header, such as "timestamp" or "date".
    item : str, optional
        The column of items. A cell such as ``{C,D}`` is an itemset. The default is the column with
        a known header, such as "activity" or "page".
    row_order : bool
        Whether the rows are in order and no time column is read. The time of an event is then its
        index within its sample.
    day_first : bool, optional
        Whether 01/02/2024 is in February. It is required if no date in the file decides it.
    time_format : str, optional
        The `strptime` format of the times, such as "%y.%m.%d", if they are not recognized.
    sheet : str, optional
        The sheet of a workbook. The default is the first.

    Returns
    -------
    DataFrame
        The columns are "sample" (text), "time" (numbers or dates) and "item" (text). Rows that lack
        one of them are dropped, and counted in a `ReadWarning`.
    """
    if row_order and time is not None:
        raise InputError(
            t"Set either {Parameter('time', time)} or {Parameter('row_order', True)}, not both."
        )
    requested = {"sample": sample, "time": time, "item": item}
    if row_order:
        del requested["time"]
    return _read_table(open_event_file(path, sheet), requested, day_first, time_format)


def read_event_source(source: Source, day_first: bool | None = None) -> pd.DataFrame:
    """`read_events` with known headers, for a file that is already open."""
    requested = dict.fromkeys(["sample", "time", "item"])
    return _read_table(open_event_source(source), requested, day_first, None)


def _read_table(
    table: EventTable, requested: dict[str, Any], day_first: bool | None, time_format: str | None
) -> pd.DataFrame:
    with _prefix_errors(table.path):
        columns, time_columns, compared_names = _select_columns(table, requested)
    id_names = columns["sample"] + columns["item"]
    time_names = time_columns.names if time_columns else []
    is_single_time = time_columns is not None and time_names == time_columns.main[:1]
    time_name = time_names[0] if is_single_time and not time_format else None
    cells = table.read_columns(id_names + time_names + compared_names, time_name)
    parser = TimeParser(table.locate_row, partial(_parse_numbers, table), day_first, time_format)
    times = parser.parse_columns(cells, time_columns, columns["sample"]) if time_columns else None
    cells = cells[id_names + compared_names]  # frees the text of the times
    pa.default_memory_pool().release_unused()  # NumPy cannot reuse Arrow's free memory

    events = _drop_incomplete_rows(table, cells, columns, times)
    if events.empty:
        raise ValueError(f"{table.path}: no row has all of {format_values(id_names + time_names)}.")
    with _prefix_errors(table.path):
        if requested["sample"] is None:
            sample_count = len(encode_column(events["sample"], cache=True)[1])
            row_count = len(events) if events.index.is_unique else events.index.nunique()
            check_inferred_sample(columns["sample"][0], table.head, sample_count, row_count)
        if time_names and requested["time"] is None:
            check_time_order(events, time_names[0], cells[compared_names], parser)
    if times is None:
        rows = events.loc[~events.index.duplicated(), "sample"]
        events.insert(1, "time", rows.groupby(encode_column(rows)[0]).cumcount())
    for role in ("sample", "item"):
        _report_similar_names(table.path, events[role], role)
    return events.set_axis(pd.RangeIndex(len(events)))


@contextmanager
def _prefix_errors(path: StrPath) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(t"{path}: {error}") from None


def _select_columns(
    table: EventTable, requested: dict[str, Any]
) -> tuple[dict[str, list[Hashable]], TimeColumns | None, list[Hashable]]:
    """Return the columns of each role, the parts of the time, and the columns to compare."""
    warn = partial(emit_read_warning, table.path)
    row_order = Parameter("row_order", True)
    columns = assign_roles(list(table.head), requested, row_order, warn, lambda: table.head)
    if "time" not in columns:
        return columns, None, []
    if len(table.head.columns) == len(columns):
        return columns, TimeColumns(columns["time"]), []
    head = table.head.drop(columns=columns["sample"] + columns["item"])
    is_explicit = requested["time"] is not None
    time_columns = find_time_columns(head, columns["time"], is_explicit)
    return columns, time_columns, [] if is_explicit else find_columns_to_compare(head, time_columns)


def _parse_numbers(table: EventTable, texts: pd.Series) -> pd.Series | None:
    is_number = [is_number_like(text) and not _DOTTED_DATE.match(text) for text in texts[:100]]
    if 2 * sum(is_number) <= len(is_number) or texts.str.match(_DOTTED_DATE.pattern).any():
        return None

    def locate_cell(index: int) -> str:
        return table.locate_row(texts.index[index])

    cells = pa.array(texts.tolist(), pa.string())
    remedy = "Write the times without thousands separators, and with a decimal point."
    decimal = infer_decimal([(cells, locate_cell)], table.may_group_digits, remedy)
    return pd.Series(parse_numbers(cells, locate_cell, decimal), texts.index)


def _drop_incomplete_rows(
    table: EventTable,
    cells: pd.DataFrame,
    columns: dict[str, list[Hashable]],
    times: pd.Series | None,
) -> pd.DataFrame:
    """Return one row per item, whose index label is the row of the file."""
    samples = [_clean_cells(cells[name], "sample") for name in columns["sample"]]
    for column in samples:
        _check_id_precision(table, column)
    item_rows, items = expand_itemsets(cells[columns["item"][0]])
    items = _clean_cells(items, "item")
    has_item = _find_present_cells(items)
    if item_rows is not None:
        items = items.set_axis(item_rows)[has_item]
        has_item = np.bincount(items.index, minlength=len(cells)) > 0
    is_complete = np.ones(len(cells), bool)
    masks = {
        "sample": reduce(np.logical_and, map(_find_present_cells, samples)),
        "time": is_complete if times is None else times.notna().to_numpy(),
        "item": has_item,
    }
    for (role, has_value), noun in zip(masks.items(), ("sample id", "time", "item"), strict=True):
        if not has_value.any():
            raise ValueError(f"{table.path}: no row has a value in {format_values(columns[role])}.")
        if not has_value.all():
            table.report_dropped(np.flatnonzero(is_complete & ~has_value), f"with no {noun}")
            is_complete = is_complete & has_value

    time_column = {} if times is None else {"time": times}
    events = pd.DataFrame({"sample": samples[0], **time_column}, copy=False)
    if not is_complete.all():
        events, items = events[is_complete], items[is_complete[items.index.to_numpy()]]
        if times is not None and times.dtype == "Int64":
            events["time"] = events["time"].astype(np.int64)
    if len(samples) > 1:
        codes, ids = combine_columns([encode_column(column[is_complete]) for column in samples])
        events["sample"] = ids.to_numpy()[codes]
    return (events if item_rows is None else events.loc[items.index]).assign(item=items.array)


def _find_present_cells(texts: pd.Series) -> NDArray[np.bool_]:
    """A faster `notna`, which uses the cached encoding."""
    return encode_column(texts, cache=True)[0] >= 0


def _clean_cells(cells: pd.Series, role: str) -> pd.Series:
    """Convert to clean text, and replace missing-value codes with NaN."""
    codes, values = encode_column(cells, cache=True)
    is_text = cells.dtype == "str"
    if not is_text:  # a Parquet column
        values = pd.Index(list(map(format_identifier, values)), dtype=str)
    cleaned = values
    if has_substring(values, r"[^!-&(-~]"):
        is_irregular = values.str.contains(_IRREGULAR_TEXT)
        if is_irregular.any():
            texts = values.to_numpy(object, copy=True)
            texts[is_irregular] = list(map(clean_cell, texts[is_irregular]))
            cleaned = pd.Index(texts, dtype=str)
    if (is_missing := find_missing_codes(cleaned, _MISSING_CODES[role])).any():
        cleaned = cleaned.where(~is_missing)
    # pandas writes integer ids as floats if one is missing.
    has_floats = role == "sample" and has_substring(cleaned, r"\.0")
    if has_floats and cleaned.dropna().str.fullmatch(r"\d+(\.0)?").all():
        cleaned = cleaned.str.removesuffix(".0")
    if is_text and cleaned.equals(values):
        return cells
    return pd.Series(cleaned.array.take(codes, allow_fill=True), cells.index)


def _check_id_precision(table: EventTable, ids: pd.Series) -> None:
    """Reject long ids that a spreadsheet has rounded, which merges different samples."""
    values = encode_column(ids, cache=True)[1]
    if not has_substring(values, ROUNDED_INTEGER):
        return
    if len(rounded := values[values.str.fullmatch(ROUNDED_INTEGER)]):
        raise ValueError(
            f"{table.locate_row(int(ids.eq(rounded[0]).argmax()))}: the sample id {rounded[0]!r} "
            "has lost digits in a spreadsheet. Export the ids again, as text."
        )


def _report_similar_names(path: StrPath, column: pd.Series, role: str) -> None:
    """Similar names are not merged, because codes and URLs that differ so can be distinct."""
    if column.dtype != "str":
        return
    names = encode_column(column, cache=True)[1]
    if (names == "NA").any():
        emit_read_warning(
            path, f"'NA' is read as the name of one {role}. If it is missing, empty those cells."
        )
    if not has_substring(names, r"[A-Z.]|  |[^ -~]"):
        return
    keys = names.str.lower().str.rstrip(".")
    if has_substring(keys, r"  |[^ -~]"):
        keys = keys.map(normalize_typography)
    if not keys.equals(names) and (is_similar := keys.duplicated()).any():
        first, second = names[keys == keys[is_similar][0]][:2]
        emit_read_warning(
            path,
            f"{role}s such as {first!r} and {second!r} differ only in letter case, spacing or a "
            f"final period. They are counted as different {role}s.",
        )
