"""Encodes a data frame with one event per row as a token stream."""

import warnings
from collections.abc import Hashable
from string.templatelib import Template
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from spm._validation.errors import InputError, InputWarning, Parameter
from spm._validation.messages import format_count, format_values
from spm._validation.missing_values import MISSING_ID_CODES
from spm.mining._encoding.items import argsort_items
from spm.mining._encoding.tokens import TokenStream
from spm.mining._events.dates import InvalidTimeError
from spm.mining._events.order_checks import check_time_order, find_columns_to_compare
from spm.mining._events.roles import assign_roles, check_inferred_sample
from spm.mining._events.sorting import find_repeated_itemsets, remap_codes, sort_events
from spm.mining._events.time_columns import (
    HEAD_ROW_COUNT,
    TimeColumns,
    find_time_columns,
    format_cells,
)
from spm.mining._events.time_parser import TimeParser
from spm.mining._events.values import (
    Codes,
    combine_columns,
    convert_event_frame,
    encode_column,
    expand_itemsets,
    find_missing_codes,
)
from spm.mining._times import TimeScale, encode_times


class EncodedEvents(NamedTuple):
    """Events as arrays with one entry per item occurrence, in the order of the rows."""

    samples: Codes  # indices into `sample_ids`
    ticks: NDArray[np.int64]
    items: Codes  # indices into `item_names`
    sample_ids: pd.Index  # sorted
    item_names: pd.Index  # sorted
    time_scale: TimeScale | None  # None if `ticks` give only an order


def encode_events(frame: Any, sample: Any, time: Any, item: Any) -> EncodedEvents:
    """Encode the columns. `SequenceDatabase.from_events` documents the parameters."""
    frame = convert_event_frame(frame)
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            t"{Parameter('frame')} must be a pandas, polars or Arrow table, not "
            t"{type(frame).__name__}. Read a file with spm.read_events."
        )
    names = frame.columns.tolist()
    arguments = {"sample": sample, "item": item} | ({} if time is None else {"time": time})
    # A default name that is not a column is replaced by a known header.
    requested = {
        role: None if isinstance(name, str) and name == role and name not in names else name
        for role, name in arguments.items()
    }
    columns = assign_roles(
        names,
        requested,
        Parameter("time", None),
        _warn,
        lambda: format_cells(frame.head(HEAD_ROW_COUNT)),
    )

    frame, samples, sample_ids = _encode_samples(frame, columns["sample"])
    if requested["sample"] is None:
        head = frame.head(HEAD_ROW_COUNT)
        check_inferred_sample(columns["sample"][0], head, len(sample_ids), len(frame))
    item_rows, item_column = expand_itemsets(frame[columns["item"][0]])
    items, item_names = encode_column(item_column)
    item_labels = frame.index if item_rows is None else frame.index[item_rows]
    _check_not_missing(item_column.name, item_labels, items < 0)
    items, item_names = _sort_values(items, item_names)

    ticks: NDArray[np.int64]
    if time is None:
        ticks, time_scale = np.arange(len(frame)), None
    else:
        # The default name counts as inferred if another column's role is inferred too.
        is_explicit = time != "time" or None not in requested.values()
        times = _parse_time_column(frame, columns, samples, is_explicit)
        ticks, time_scale = _convert_to_ticks(times)
    if item_rows is not None:
        samples, sample_ids = _remove_unused_values(samples[item_rows], sample_ids)
        ticks = ticks[item_rows]
    samples, sample_ids = _sort_values(samples, sample_ids)
    return EncodedEvents(samples, ticks, items, sample_ids, item_names, time_scale)


def build_stream(
    events: EncodedEvents, session_timeout: Any, collapse_repeats: bool
) -> TokenStream:
    """Sort and tokenize the events, whose arrays are overwritten."""
    pa.default_memory_pool().release_unused()  # NumPy cannot reuse Arrow's free memory
    samples, ticks, items = sort_events(events.samples, events.ticks, events.items)
    time_scale = events.time_scale
    sequences = samples
    if session_timeout is not None:
        sequences = _number_sessions(samples, ticks, session_timeout, time_scale)
    if collapse_repeats:
        keep_mask = ~find_repeated_itemsets(sequences, ticks, items)
        samples, sequences = samples[keep_mask], sequences[keep_mask]
        ticks, items = ticks[keep_mask], items[keep_mask]
    return TokenStream.from_events(
        samples,
        items,
        len(events.item_names),
        None if time_scale is None else ticks,
        sequence_indices=None if session_timeout is None else sequences,
        itemset_keys=ticks,
    )


def _warn(message: Template) -> None:
    warnings.warn(InputWarning(t"from_events: {message}"), stacklevel=5)


def _encode_samples(
    frame: pd.DataFrame, names: list[Hashable]
) -> tuple[pd.DataFrame, Codes, pd.Index]:
    """Drop the rows without a sample id. Return the other rows, their codes and the ids."""
    encodings = [encode_column(frame[name]) for name in names]
    is_missing = np.zeros(len(frame), bool)
    for name, (codes, values) in zip(names, encodings, strict=True):
        if values.dtype.kind == "f" and (np.abs(values) >= 2**53).any():
            raise ValueError(
                f"The sample ids in column {name!r} are floats that have lost digits. Load them as "
                "text or as nullable integers, or with spm.read_events."
            )
        is_missing_value = find_missing_codes(values, MISSING_ID_CODES)
        if is_missing_value.any() or codes.min(initial=0) < 0:
            is_missing |= np.append(is_missing_value, True)[codes]
    if is_missing.any():
        if is_missing.all():
            raise ValueError(f"No row has a sample id in {format_values(names)}.")
        _warn(
            t"dropped {format_count(int(is_missing.sum()), 'row')} with no sample id: "
            t"{format_values(frame.index[is_missing])}."
        )
        frame = frame[~is_missing]
        encodings = [_remove_unused_values(codes[~is_missing], ids) for codes, ids in encodings]
        # pandas stores integers beside a missing value as floats.
        encodings = [(codes, _restore_integers(ids)) for codes, ids in encodings]
    return frame, *(encodings[0] if len(names) == 1 else combine_columns(encodings))


def _restore_integers(values: pd.Index) -> pd.Index:
    is_integral = values.dtype.kind == "f" and ((values % 1 == 0) & (np.abs(values) < 2**53)).all()
    return values.astype(np.int64) if is_integral else values


def _remove_unused_values(codes: Codes, values: pd.Index) -> tuple[Codes, pd.Index]:
    is_used = np.bincount(codes, minlength=len(values)) > 0
    return (is_used.cumsum(dtype=np.int32) - 1)[codes], values[is_used]


def _sort_values(codes: Codes, values: pd.Index) -> tuple[Codes, pd.Index]:
    """Renumber the values in ascending order, so that the result is independent of row order."""
    if values.dtype == object:
        order = np.array(argsort_items(values.tolist()), np.intp)
    else:
        order = values.argsort()
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return remap_codes(codes, ranks), values.take(order)


def _check_not_missing(
    name: Hashable, labels: pd.Index, is_missing: NDArray[np.bool_], remark: str = ""
) -> None:
    if is_missing.any():
        raise ValueError(
            f"Column {name!r} has no value in rows {format_values(labels[is_missing])}. "
            "Drop those events, or fill them in." + remark
        )


def _convert_to_ticks(times: pd.Series) -> tuple[NDArray[np.int64], TimeScale | None]:
    """Return integers that sort as the times do, and their scale if they preserve differences."""
    if times.dtype.kind in "iufmM":
        zone = getattr(times.dtype, "tz", None)
        values = (times if zone is None else times.dt.tz_convert(None)).to_numpy()
        ticks, time_scale = encode_times(values, zone)
        if ticks is not None:
            return ticks, time_scale
    try:
        return pd.factorize(times, sort=True)[0].astype(np.int64), None
    except TypeError as error:
        raise ValueError(f"The times in column {times.name!r} have no order: {error}.") from None


def _parse_time_column(
    frame: pd.DataFrame, columns: dict[str, list[Hashable]], samples: Codes, is_explicit: bool
) -> pd.Series:
    names = columns["time"]
    time_columns = TimeColumns(names)
    compared_names: list[Hashable] = []
    is_candidate = ~frame.columns.isin(columns["sample"] + columns["item"])
    is_number = is_explicit and len(names) == 1 and frame[names[0]].dtype.kind in "iuf"
    if is_candidate.sum() > 1 and not is_number:
        head = frame.head(HEAD_ROW_COUNT).loc[:, is_candidate & ~frame.columns.duplicated()]
        head = format_cells(head)
        time_columns = find_time_columns(head, names, is_explicit)
        compared_names = [] if is_explicit else find_columns_to_compare(head, time_columns)
    table = frame.reset_index(drop=True)
    parser = TimeParser(lambda row: f"Row {format_values([frame.index[row]])}", _parse_numbers)
    try:
        times = parser.parse_columns(table, time_columns, columns["sample"])
    except InputError as error:
        if error.parameter is None:
            raise
        raise InputError(
            t"{error} These are options of spm.read_events; for a data frame, convert the column "
            t"with pandas.to_datetime."
        ) from None
    remark = " A placeholder such as 1900-01-01 counts as no value." * (times.dtype.kind == "M")
    _check_not_missing(names[0], frame.index, times.isna().to_numpy(), remark)
    if not is_explicit and (compared_names or table[names[0]].dtype.kind != "M"):
        events = pd.DataFrame({"sample": samples, "time": times}, copy=False)
        check_time_order(events, names[0], table[compared_names], parser)
    return times.rename(str(names[0]))


def _parse_numbers(texts: pd.Series) -> pd.Series | None:
    numbers = pd.to_numeric(texts, errors="coerce")
    if not numbers.hasnans:
        return numbers
    if 2 * numbers.count() > len(numbers):
        raise InvalidTimeError(numbers.isna().idxmax(), "is not a number, unlike the other times.")
    return None


def _number_sessions(
    samples: Codes, ticks: NDArray[np.int64], timeout: Any, time_scale: TimeScale | None
) -> Codes:
    """Number the runs of a sample's sorted events that contain no pause longer than `timeout`."""
    if time_scale is None:
        raise InputError(
            t"{Parameter('session_timeout', timeout)} requires times that are numbers or dates."
        )
    max_pause = min(int(time_scale.convert_bound("session_timeout", timeout)), 2**62)
    is_start = np.ones(len(samples), bool)
    is_start[1:] = (np.diff(ticks) > max_pause) | (samples[1:] != samples[:-1])
    return is_start.cumsum(dtype=np.int32)
