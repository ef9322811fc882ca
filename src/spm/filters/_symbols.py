"""Converts probes and annotation cells to gene symbols."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spm._validation.errors import InputError, Parameter
from spm._validation.frames import convert_to_pandas
from spm._validation.identifiers import (
    format_identifier,
    parse_gene_cell,
    resolve_identifiers,
    split_gene_cell,
)
from spm._validation.messages import format_values
from spm._validation.missing_values import MISSING_GENE_CODES
from spm.filters.tiering import Tiers


class Symbols(NamedTuple):
    """`indices[i]` is the index of gene i's symbol in `distinct`, or -1 if it has none."""

    distinct: list[str]
    indices: NDArray[np.intp]


def make_symbol_table(symbols: Any) -> pd.Series | None:
    """Convert a mapping from probe to annotation cell to a Series with each probe once."""
    if symbols is None:
        return None
    if isinstance(symbols, pd.DataFrame) and symbols.shape[1] == 1:
        symbols = symbols.iloc[:, 0]
    if isinstance(symbols, Mapping):
        symbols = pd.Series(list(symbols.values()), list(symbols), dtype=object)
    if not isinstance(symbols, pd.Series):
        raise InputError(
            t"{Parameter('symbols')} must be a dict or a Series from probe to symbol, such as "
            t"spm.read_annotation(path) or table.set_index(probe_column)[symbol_column]."
        )
    if symbols.index.is_unique:
        return symbols
    cells_by_probe: dict[Hashable, list[str]] = {}  # a probe is listed once for each of its genes
    for probe, cell in symbols.items():
        cells_by_probe.setdefault(probe, []).append(format_identifier(cell))
    return pd.Series({probe: " /// ".join(cells) for probe, cells in cells_by_probe.items()})


def parse_symbols(genes: Iterable[Hashable], table: pd.Series | None, name: str) -> Symbols:
    """Return the symbols of `genes`, which are probes if there is a `table`."""
    genes = convert_to_pandas(genes)
    _check_gene_list(genes, name)
    cells = genes if isinstance(genes, pd.Index) else np.fromiter(genes, object)
    if table is not None:
        cells = _look_up_cells(pd.Index(cells), table, name)
    try:
        cell_indices, distinct_cells = pd.factorize(cells)
    except TypeError:
        raise ValueError(f"{name} must contain gene names, not lists or rows of values.") from None
    symbols = [
        cell if _is_plain_symbol(cell) else parse_gene_cell(cell)
        for cell in distinct_cells.tolist()
    ]
    symbol_indices, distinct_symbols = pd.factorize(np.array(symbols, object))
    return Symbols(distinct_symbols.tolist(), np.append(symbol_indices, -1)[cell_indices])


def get_display_symbols(probes: pd.Index, table: pd.Series) -> NDArray[Any]:
    """Return each probe's genes for a table of results, such as `A` or `A /// B`, or None."""
    cell_indices, distinct_cells = pd.factorize(_look_up_cells(probes, table, "the columns of X"))
    texts = [
        cell if _is_plain_symbol(cell) else " /// ".join(split_gene_cell(cell)) or None
        for cell in distinct_cells.tolist()
    ]
    return np.array([*texts, None], object)[cell_indices]


def _is_plain_symbol(cell: Any) -> bool:
    """Whether parsing would return `cell` unchanged. This test is much faster than parsing."""
    return type(cell) is str and cell.isalnum() and cell.lower() not in MISSING_GENE_CODES


def _check_gene_list(genes: object, name: str) -> None:
    if isinstance(genes, Tiers):
        raise ValueError(f"{name} must be a list of genes, such as tiers.genes('primary').")
    if isinstance(genes, str | bytes) or not isinstance(genes, Iterable):
        raise ValueError(f"{name} must be a list of genes, not {genes!r}.")
    if isinstance(genes, pd.Series) and genes.dtype.kind == "f" and (genes % 1 > 0).any():
        raise ValueError(f"{name} is a Series of scores. Pass the genes, which are its .index.")


def _look_up_cells(probes: pd.Index, table: pd.Series, name: str) -> NDArray[Any]:
    rows = table.index.get_indexer(probes)
    if (is_unmatched := rows < 0).any():
        unused_rows = np.setdiff1d(np.arange(len(table)), rows)
        indices = resolve_identifiers(
            probes[is_unmatched].tolist(), table.index[unused_rows].tolist(), one_to_one=False
        )
        rows[is_unmatched] = np.append(unused_rows, -1)[indices]
    if len(rows) and (rows < 0).all():
        raise InputError(
            t"{Parameter('symbols')} has no entry for {name} ({format_values(probes)}); its probes "
            t"are {format_values(table.index)}. Pass probes, and index the symbols by probe."
        )
    return np.append(table.to_numpy(dtype=object), np.array([None]))[rows]
