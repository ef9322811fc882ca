"""Encodes the sample and item columns of an event log, for files and data frames alike."""

import re
import weakref
from collections.abc import Hashable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from spm._native.sequences.text_encoder import TextEncoder
from spm._validation.errors import InputError

type Codes = NDArray[np.signedinteger[Any]]

# {C,D}, ['C', 'D'], ('C', 'D'), frozenset({'C', 'D'}) or R's c("C", "D"), but not a JSON object.
_OPENING = r"frozenset\(\{|c\(|[{\[(]"
_ELEMENT = r"""\s*(?:"[^"]*"|'[^']*'|[^,"(){}\[\]]*?)\s*"""
_ELEMENTS = rf"{_ELEMENT}(?:,{_ELEMENT})*"
_ITEMSET_CELL = (
    rf"\{{{_ELEMENTS}\}}|\[{_ELEMENTS}\]|c?\({_ELEMENTS}\)|frozenset\(\{{{_ELEMENTS}\}}\)"
    r"|\[(?:'[^']*'\s*)+\]"  # a NumPy array
)
_HALF_OPEN_INTERVAL = r"\([^,]+,[^,]+\]|\[[^,]+,[^,]+\)"
_ITEMSET_ELEMENT = re.compile(r"""\s*(?:(?:"([^"]*)"|'([^']*)')(?:[\s,]|$)|([^,]+))""")
_COLLECTION_TYPES = (tuple, list, set, frozenset, np.ndarray)

# Encodings by the id of an Arrow array. These arrays are immutable, so an entry is valid until
# its array is freed. `read_events` leaves entries here, and `from_events` takes them.
_cached_encodings: dict[int, tuple[Codes, pd.Index]] = {}


def convert_arrow_table(table: pa.Table) -> pd.DataFrame:
    """Convert to pandas, without rounding the integers beside a null to floats."""
    nullable_types = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    has_nulls = any(column.null_count for column in table.columns)
    types_mapper = nullable_types.get if has_nulls else None
    pa.default_memory_pool().release_unused()
    return table.to_pandas(ignore_metadata=True, use_threads=False, types_mapper=types_mapper)


def convert_event_frame(frame: Any) -> Any:
    """Convert any data frame to pandas with its usual dtypes. Other objects are unchanged."""
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return convert_arrow_table(frame)
    if not isinstance(frame, pd.DataFrame):
        import narwhals

        wrapped = narwhals.from_native(frame, pass_through=True)
        is_frame = isinstance(wrapped, narwhals.DataFrame | narwhals.LazyFrame)
        return convert_arrow_table(wrapped.lazy().collect().to_arrow()) if is_frame else frame
    for index, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.ArrowDtype):
            table = pa.table({"column": pa.array(frame.iloc[:, index])})
            frame = frame.copy(deep=False)
            frame.isetitem(index, convert_arrow_table(table)["column"].array)
    return frame


def encode_column(column: pd.Series, *, cache: bool = False) -> tuple[Codes, pd.Index]:
    """Return each row's index among the distinct values, or -1 for a null, and those values.

    With `cache`, the next call for the same text column returns the same arrays, so the caller
    must not modify them.
    """
    if isinstance(column.array, pd.arrays.ArrowStringArray) and len(column):
        texts = column.array.__arrow_array__()
        encoding = _cached_encodings.pop(id(texts), None) or _encode_texts(texts)
        if cache:
            _cached_encodings[id(texts)] = encoding
            weakref.finalize(texts, _cached_encodings.pop, id(texts), None)
        return encoding
    try:
        codes, values = pd.factorize(column)
    except TypeError as error:
        raise InputError(f"Column {column.name!r} must contain hashable values: {error}.") from None
    if isinstance(values, pd.CategoricalIndex):
        values = values.astype(values.categories.dtype)
    return codes, values


def _encode_texts(texts: pa.ChunkedArray) -> tuple[Codes, pd.Index]:
    encoder, codes, start = TextEncoder(), np.empty(len(texts), np.int32), 0
    for chunk in texts.cast(pa.large_string()).chunks:
        chunk_codes = codes[start : (start := start + len(chunk))]
        valid_texts = chunk.drop_null() if chunk.null_count else chunk
        valid_codes = chunk_codes[: len(valid_texts)]
        if len(valid_texts):
            _, offsets, data = valid_texts.buffers()
            offsets = np.frombuffer(offsets, np.int64, len(valid_texts) + 1, 8 * valid_texts.offset)
            encoder.encode_texts(offsets, np.frombuffer(data, np.uint8), valid_codes)
        if chunk.null_count:
            is_valid = np.asarray(chunk.is_valid())
            chunk_codes[is_valid] = valid_codes.copy()
            chunk_codes[~is_valid] = -1
    offsets, data = encoder.copy_dictionary()
    values = pa.LargeStringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, data)))
    return codes, pd.Index(values, dtype="str")


def has_substring(values: pd.Index, pattern: str) -> bool:
    """Whether `pattern` may match within a text: one fast search of the concatenated texts.

    A match across two texts counts too, so True requires an exact check. `pattern` has no anchors.
    """
    texts = pa.array(values.array)
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    data = texts.buffers()[2]
    offsets = pa.py_buffer(np.array([0, data.size], np.int64))
    joined = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, data])
    return bool(pc.match_substring_regex(joined, pattern)[0].as_py())


def find_missing_codes(values: pd.Index, missing_codes: frozenset[str]) -> NDArray[np.bool_]:
    """Return whether each value is text that spells a missing value."""
    if isinstance(values.dtype, pd.StringDtype):
        keys = pc.ascii_lower(pc.utf8_trim_whitespace(pa.array(values.array)))
        return np.asarray(pc.is_in(keys, pa.array(missing_codes, keys.type)))
    if values.dtype != object:
        return np.zeros(len(values), bool)
    is_missing = [isinstance(v, str) and v.strip().lower() in missing_codes for v in values]
    return np.array(is_missing, bool)


def combine_columns(encodings: list[tuple[Codes, pd.Index]]) -> tuple[Codes, pd.Index]:
    """Encode the tuples of several encoded columns, which contain no nulls."""
    codes = encodings[0][0]
    for column_codes, values in encodings[1:]:
        codes = pd.factorize(codes.astype(np.int64) * len(values) + column_codes)[0]
    rows = np.empty(codes.max(initial=-1) + 1, np.intp)
    rows[codes] = np.arange(len(codes))
    fields = [values.take(column_codes[rows]).tolist() for column_codes, values in encodings]
    return codes, pd.Index(list(zip(*fields, strict=True)), dtype=object, tupleize_cols=False)


def expand_itemsets(column: pd.Series) -> tuple[NDArray[np.intp] | None, pd.Series]:
    """Give each item of a collection, or of text such as `{C,D}`, its own row.

    Returns the original row of each item, or None if no cell is an itemset, and the items.
    """
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype == object:
        column = column.astype(object)
    is_mixed = column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed")
    if is_mixed:
        itemsets = [
            list(cell) if isinstance(cell, _COLLECTION_TYPES) else [cell]
            for cell in column.tolist()
        ]
        codes: Codes = np.arange(len(column))
    elif column.dtype.kind in "OU":
        codes, values = encode_column(column, cache=True)
        if not (parsed := _parse_itemset_cells(values)):
            return None, column
        itemsets = [*parsed, [None]]  # the code -1 selects the last
    else:
        return None, column
    sizes = np.array(list(map(len, itemsets)), np.intp)
    items = pd.Series(list(chain.from_iterable(itemsets)), dtype=object, name=column.name)
    rows = np.repeat(np.arange(len(column)), sizes[codes])
    offsets = np.repeat(sizes.cumsum()[codes] - sizes[codes].cumsum(), sizes[codes])
    return rows, items.take(offsets + np.arange(len(rows)))


def _parse_itemset_cells(values: pd.Index) -> list[list[Hashable]]:
    """Return each value's items, or nothing if no value is a bracketed list of several."""
    is_text = isinstance(values.dtype, pd.StringDtype)
    if not is_text and not any(isinstance(v, str) and re.match(_OPENING, v) for v in values):
        return []
    texts = values if is_text else values.astype("str")
    if not has_substring(texts, r"[{\[(]"):
        return []
    indices = np.flatnonzero(texts.str.fullmatch(_ITEMSET_CELL))
    parsed = list(map(_split_itemset_cell, texts[indices]))
    # Only a bracket that encloses a list somewhere counts, so "(not set)" remains an item.
    openings = {opening for opening, _, is_list in parsed if is_list}
    if texts.str.fullmatch(_HALF_OPEN_INTERVAL).any():  # [0,10] beside (10,20] is a bin
        openings -= {"[", "("}
    if not openings:
        return []
    itemsets: list[list[Hashable]] = [[value] for value in values]
    for index, (opening, items, _) in zip(indices, parsed, strict=True):
        if opening in openings:
            itemsets[index] = items
    return itemsets


def _split_itemset_cell(text: str) -> tuple[str, list[Hashable], bool]:
    """Return the opening bracket, the items, and whether the cell has a separator."""
    opening = re.findall(_OPENING, text)[0]
    content = text[len(opening) : -2 if opening.startswith("frozenset") else -1]
    if opening == "{" and not re.search(r"""[,"']""", content):
        content = re.sub(r"[;|]", ",", content)
    elements = ("".join(groups).strip() for groups in _ITEMSET_ELEMENT.findall(content))
    items: list[Hashable] = list(filter(None, elements))
    return opening, items, len(items) > 1 or content.endswith(",")
