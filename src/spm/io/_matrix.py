"""A matrix with the ids and annotations of both axes, and the parsing of its values."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from spm._runtime.threads import get_thread_count
from spm._validation.parameters import check_choice
from spm.io._headers import make_unique
from spm.io._limits import MAX_TEXT_CELLS, check_shape
from spm.io._numbers import contains_any, infer_decimal, parse_numbers
from spm.io._table import Table, clean_columns
from spm.io._warnings import emit_read_warning

_NUMERIC_MISSING_CODES = (-99, -999, -9999, -99999)


@dataclass(frozen=True)
class ParseOptions:
    genes_in: str | None = None
    decimal: str | None = None
    layer: str | None = None
    n_jobs: int | None = None
    field_names: Sequence[str] = ()  # rows or columns that are sample fields, not values
    samples_text: bytes | None = None  # the content of a samples file that will be joined

    def __post_init__(self) -> None:
        check_choice("genes_in", self.genes_in, (None, "rows", "columns"))
        check_choice("decimal", self.decimal, (None, ".", ","))


@dataclass(frozen=True)
class AnnotatedMatrix:
    """`rows` and `columns` are indexed by id, and contain the text fields of that axis."""

    values: Any  # an ndarray, or a SciPy sparse array
    rows: pd.DataFrame
    columns: pd.DataFrame
    genes_in: str | None = None  # "rows" or "columns" if the format defines it
    has_row_ids: bool = True
    scale: str | None = None

    def transpose(self) -> Self:
        return replace(self, values=self.values.T, rows=self.columns, columns=self.rows)

    def select_columns(self, keep_mask: NDArray[np.bool_]) -> Self:
        if keep_mask.all():
            return self
        return replace(self, values=self.values[:, keep_mask], columns=self.columns[keep_mask])


def build_axis(
    ids: Iterable[object], fields: Iterable[tuple[str, Sequence[str]]] = (), name: str | None = None
) -> pd.DataFrame:
    index, fields = pd.Index(list(map(str, ids)), dtype=object, name=name), list(fields)
    cells = np.array([cells for _, cells in fields], dtype=object).reshape(len(fields), len(index))
    return pd.DataFrame(cells.T, index, make_unique(name for name, _ in fields), dtype=object)


def parse_values(
    table: Table, value_indices: Sequence[int], options: ParseOptions, may_group: bool = True
) -> tuple[NDArray[np.float64], dict[int, list[str]]]:
    """Return the columns at `value_indices` as a matrix, and the other columns as text."""
    text_indices = sorted(set(range(len(table.header))).difference(value_indices))
    min_cell_count = value_indices[-1] + 1
    check_shape(len(table), len(table.header), table.path)
    check_shape(len(table), len(text_indices), table.path, MAX_TEXT_CELLS)
    # Reject a truncated row before allocating the matrix.
    table.fit_row(int(pc.binary_length(table.lines).to_numpy().argmin()), min_cell_count)
    values = np.empty((len(table), len(value_indices)))
    text = np.empty((len(text_indices), len(table)), object)

    def locate_cell(rows: slice, index: int) -> str:
        column, row = divmod(index, rows.stop - rows.start)
        name = table.header[value_indices[column]]
        return f"{table.locate_row(rows.start + row)}, column {name!r}"

    @cache
    def get_decimal(may_group: bool = False) -> str:
        """Infer one separator for the file. Its first rows usually decide."""
        first_rows = slice(0, len(table.get_head_rows()))
        blocks = chain([(first_rows, table.slice_rows(0, first_rows.stop))], table.iterate_slices())
        cells = (
            (block.split_cells([value_indices], min_cell_count)[0], partial(locate_cell, rows))
            for rows, block in blocks
        )
        return options.decimal or infer_decimal(cells, may_group)

    def parse_block(task: tuple[slice, Table]) -> None:
        rows, block = task
        text_cells, cells = block.split_cells([text_indices, value_indices], min_cell_count)
        text[:, rows] = clean_columns(text_cells, rows)
        decimal = get_decimal() if contains_any(cells, b".,") else "."
        numbers = parse_numbers(cells, partial(locate_cell, rows), decimal)
        values[rows] = numbers.reshape(len(value_indices), -1).T

    thread_count = get_thread_count(options.n_jobs)
    with ThreadPoolExecutor(thread_count) as pool:
        map_tasks: Any = partial(pool.map, buffersize=thread_count + 1) if thread_count > 1 else map
        list(map_tasks(parse_block, table.iterate_slices()))
    # If points group thousands, every value has been read as less than 1,000.
    may_group = may_group and table.delimiter in ";\t" and get_decimal.cache_info().currsize > 0
    if may_group and 100 <= np.fmax.reduce(values, axis=None) < 1000:
        get_decimal(may_group=True)  # raises if the file is ambiguous
    _mask_missing_code(values, table)
    return values, dict(zip(text_indices, text.tolist(), strict=True))


def _mask_missing_code(values: NDArray[np.float64], table: Table) -> None:
    """A minimum such as -999, far below all other values, stands for a missing value."""
    if (code := np.fmin.reduce(values, axis=None)) not in _NUMERIC_MISSING_CODES:
        return
    if not (values < code / 4).any(where=values != code):
        values[values == code] = np.nan
        emit_read_warning(table.path, f"read {code:.0f} as a missing value.")
