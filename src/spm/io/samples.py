"""Tables that describe samples: classes and clinical fields."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from spm._runtime.atomic_write import StrPath
from spm._validation.errors import InputError, Parameter
from spm._validation.headers import find_columns
from spm._validation.labels import get_class_keys, has_numbered_subclasses
from spm._validation.messages import format_count, format_values
from spm._validation.missing_values import MISSING_ID_CODES, MISSING_LABEL_CODES, is_missing
from spm.io import _headers as headers
from spm.io._formats import cls, geo, h5ad, read_matrix
from spm.io._layout import locate_table
from spm.io._matrix import ParseOptions
from spm.io._numbers import infer_decimal, is_number_like, parse_numbers
from spm.io._source import Source, open_source
from spm.io._table import normalize_typography
from spm.io._warnings import emit_read_warning

# Leading zeros, or more digits than a float stores, indicate a code and not a quantity.
_CODE = re.compile(r"0\d+|\d{16,}")
_PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d\d?)?$"
_IGNORED_SUFFIX = re.compile(r"(?<=\d),0$|(?<=\w\w)\.$")  # of a class: 3,0 or "Tumor."
_MAX_CLASS_COUNT = 50


def read_samples(
    path: StrPath, *, id_column: str | None = None, sheet: str | None = None
) -> pd.DataFrame:
    """Read the fields that describe each sample.

    Parameters
    ----------
    path : path
        A table (CSV, TSV, xlsx, xls) with a row for each sample, a GEO series matrix, GCT 1.3,
        CLS, ARFF or ``.h5ad``; plain or gzipped.
    id_column : str, optional
        The column of sample ids. By default the one named like "sample id", or else the first.
    sheet : str, optional
        The sheet of a workbook. By default the first visible one that contains a table.

    Returns
    -------
    DataFrame
        Indexed by sample id, as text; a CLS file has no ids, and gets row numbers. Fields that
        contain only numbers are numeric. Empty cells and codes such as ``NA`` are missing.
    """
    return convert_fields(read_text_fields(open_source(path, sheet), id_column), path)


def read_text_fields(
    source: Source, id_column: str | None = None, matrix_ids: Collection[str] = ()
) -> pd.DataFrame:
    """Return the fields as text, indexed by distinct sample ids."""
    path = source.path
    match source.format:
        case "CLS":
            return cls.read_cls(source.lines)
        case "table":
            fields = locate_table(source, ("sample", "label"), matrix_ids).read_text_frame()
            id_column = id_column or _find_id_column(fields, matrix_ids, path)
        case "series matrix":
            fields = geo.read_series_samples(source.lines, geo.locate_series_table(source.lines))
        case "h5ad":
            fields = h5ad.read_h5ad(source, None, read_values=False).rows
        case "GCT" | "ARFF":
            matrix = read_matrix(source, ParseOptions())
            fields = matrix.columns if matrix.genes_in == "rows" else matrix.rows
        case _:
            raise source.make_content_error("table of samples")
    if id_column is not None:
        fields = fields.set_index(headers.require_column(fields.columns, id_column, path))
    has_id = [id_ in matrix_ids or not is_missing(id_, MISSING_ID_CODES) for id_ in fields.index]
    if not any(has_id):
        raise InputError(t"{path}: column {id_column!r} has no ids. Set {Parameter('id_column')}.")
    if missing_count := has_id.count(False):
        emit_read_warning(path, f"dropped {format_count(missing_count, 'row')} with no sample id.")
        fields = fields.loc[has_id]
    if not fields.index.is_unique:
        is_copy = pd.Index(list(fields.itertuples(name=None)), tupleize_cols=False).duplicated()
        fields = fields[~is_copy]
        if conflicts := headers.find_duplicates(fields.index):
            raise InputError(
                t"{path}: sample ids repeat with different fields: {format_values(conflicts)}. "
                t"Give each sample one row, or set {Parameter('id_column')} to the sample ids."
            )
        emit_read_warning(path, f"dropped {format_count(sum(is_copy), 'duplicate row')}.")
    return fields.set_axis(pd.Index(fields.index.tolist(), name="sample"))


def _find_id_column(table: pd.DataFrame, matrix_ids: Collection[str], path: StrPath) -> str:
    """Decide by a known header, then by the matrix's ids; otherwise return the first column."""
    first = str(next(iter(table.columns), ""))
    has_integers = all(cell.isdigit() for cell in table.get(first, []))
    if first == "column 1" and not has_integers:
        return first  # R's and pandas' row names
    if name := headers.find_column(table.columns, [headers.SAMPLE_HEADER]):
        return name
    columns = dict(zip(table.columns, table.to_numpy().T.tolist(), strict=True))
    distinct = {name: cells for name, cells in columns.items() if len(set(cells)) == len(cells)}
    if name := headers.find_column(distinct, headers.SAMPLE_HEADERS):
        if name.lower() == "id" and headers.are_row_numbers(columns[name]):  # a database's key
            for other in find_columns(distinct, [headers.NUMBERED_SAMPLE_HEADER]):
                if columns[other] != columns[name] and all(c in matrix_ids for c in columns[other]):
                    raise _make_ambiguous_ids_error([name, other], path)
        return name
    text_names = [name for name, cells in distinct.items() if not all(map(is_number_like, cells))]
    # Numbers can match the matrix's ids by chance, and text cannot.
    matches = {name: [c for c in cells if c in matrix_ids] for name, cells in distinct.items()}
    if name := next((name for name in text_names if 2 * len(matches[name]) > len(table)), None):
        return name
    if not (has_integers and headers.is_row_number_header(first)):
        return first
    is_row_numbers = first == "column 1" and headers.are_row_numbers(columns[first])
    if is_row_numbers and text_names[:1] == list(columns)[1:2] != []:
        return text_names[0]
    max_count = max(map(len, matches.values()), default=0)
    candidates = {
        tuple(cells): name for name, cells in matches.items() if 2 * len(cells) > max_count
    }
    if name := headers.find_column(
        candidates.values() or distinct, [headers.NUMBERED_SAMPLE_HEADER]
    ):
        return name
    if len(candidates) > 1:
        raise _make_ambiguous_ids_error(candidates.values(), path)
    return next(iter(candidates.values()), first)


def _make_ambiguous_ids_error(names: Iterable[str], path: StrPath) -> InputError:
    return InputError(
        t"{path}: the numbers in each of {format_values(names)} may be the sample ids. Set "
        t"{Parameter('id_column')} to the right one."
    )


def convert_fields(fields: pd.DataFrame, path: StrPath) -> pd.DataFrame:
    """Convert each text column to integers, floats or text, with NaN for missing values."""
    text = fields.to_numpy(object).T
    cells = pa.array(text.ravel(), pa.string())
    is_absent = pc.is_in(pc.utf8_lower(cells), pa.array(MISSING_LABEL_CODES))
    is_number = pc.and_not(pc.match_substring_regex(cells, _PLAIN_NUMBER), is_absent)
    numbers = np.asarray(pc.if_else(is_number, cells, None).cast(pa.float64())).reshape(text.shape)
    is_present = ~np.asarray(is_absent).reshape(text.shape)
    columns = {}
    for name, column, values, mask in zip(fields.columns, text, numbers, is_present, strict=True):
        if has_numbered_subclasses(column[mask]):
            values = np.where(mask, column, np.nan)
        elif not mask.any() or np.isnan(values[mask]).any() or _may_group_digits(values[mask]):
            present = _convert_text(column[mask].tolist(), name, path)
            values = np.full(len(mask), np.nan, present.dtype)
            values[mask] = present
        is_integer = values.dtype != object and ((values % 1 == 0) & (abs(values) < 2**53)).all()
        columns[name] = values.astype(int) if is_integer else values
    return pd.DataFrame(columns, index=fields.index)


def _may_group_digits(values: NDArray[np.float64]) -> bool:
    """Whether the values resemble 987 beside 1.234, where the point may separate thousands."""
    return bool(100 <= values.max() < 1000 and (values % 1).any() and not values.max() % 1)


def _convert_text(cells: list[str], name: str, path: StrPath) -> Any:
    distinct = set(cells)
    if cells and all(is_number_like(cell) and not _CODE.fullmatch(cell) for cell in distinct):
        texts = pa.array(cells, pa.string())
        remedy = "The field is read as text. Write its numbers without thousands separators."
        try:
            decimal = infer_decimal([(texts, lambda _: f"field {name!r}")], True, remedy)
            with suppress(ValueError):  # a value such as "<5" keeps the column as text
                return parse_numbers(texts, str, decimal)
        except InputError as error:
            emit_read_warning(path, str(error))
    return np.array(
        unify_classes(cells, path) if len(distinct) <= _MAX_CLASS_COUNT else cells, object
    )


def unify_classes(cells: list[str], path: StrPath) -> list[str]:
    """Give each class its most frequent spelling. `get_class_keys` defines what one class is."""
    counts = Counter(cells)
    normalized = {cell: _IGNORED_SUFFIX.sub("", normalize_typography(cell)) for cell in counts}
    keys = get_class_keys(normalized.values())
    class_names: dict[Any, str] = {}
    spellings = {}
    for cell in sorted(counts, key=lambda c: (-counts[c], len(c.encode()), c.isupper(), c)):
        spellings[cell] = class_names.setdefault(keys[normalized[cell]], cell)
    if changes := [f"{old!r} as {new!r}" for old, new in spellings.items() if old != new]:
        emit_read_warning(path, f"read {', '.join(changes[:5])}.")
    folded_counts = Counter(map(str.casefold, class_names.values()))
    if genotypes := [name for name in class_names.values() if folded_counts[name.casefold()] > 1]:
        emit_read_warning(path, f"kept {format_values(genotypes)} apart, as genotypes.")
    return [spellings[cell] for cell in cells]
