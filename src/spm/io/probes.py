"""Maps probes, and repeated or damaged gene ids, to one column for each gene."""

import os
import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from spm._runtime.atomic_write import StrPath
from spm._validation.errors import InputError, Parameter
from spm._validation.frames import convert_to_pandas
from spm._validation.identifiers import format_identifier, resolve_identifiers, split_gene_cell
from spm._validation.matrix import Matrix, check_matrix, iterate_row_blocks
from spm._validation.messages import format_count, format_values
from spm._validation.missing_values import MISSING_GENE_CODES, is_missing
from spm._validation.parameters import check_choice
from spm.io import _headers as headers
from spm.io._formats.geo import read_platform
from spm.io._layout import locate_table
from spm.io._numbers import are_measurements
from spm.io._source import Source, open_source
from spm.io._warnings import emit_read_warning, report_dropped

type Annotation = StrPath | Mapping[Any, Any] | pd.Series | pd.DataFrame

_MONTH = r"(?:jan|feb|m[aä]r[sz]?|mr[tz]|apr|may|jun|jul|aug|sept?|set|o[ckut]t|nov|d[eéi]c|dez)\.?"
_DAMAGED_SYMBOL = re.compile(
    rf"\d\d?[-. /]+(?:{_MONTH})(?:[- /]\d{{2,4}})?|(?:{_MONTH})[- ]\d\d"
    r"|\d{4}-\d\d-\d\d(?: 00:00:00)?|\d\d?[./]\d\d?[./]\d{2,4}|\d[.,]\d+E\+\d+|\d\d?月\d\d?日",
    re.IGNORECASE,
)
_SERIAL_DATE = re.compile(r"(3[6-9]|4\d)\d{3}")  # the same dates, formatted as numbers
# An entry of Affymetrix's gene_assignment, `accession // symbol // title // ...`.
_GENE_ASSIGNMENT = re.compile(r"\s*(?!LOC|LINC)\S*(?:\d{4}|_\d|uc\d)\S* // (\S+) // ")


def read_annotation(path: StrPath, gene_column: str | None = None) -> pd.Series:
    """Read which gene each probe measures.

    Parameters
    ----------
    path : path
        A GEO platform (``GPL….annot.gz``, a GPL table or a SOFT family file), or any table with
        a column of probe ids and a column of genes.
    gene_column : str, optional
        The column of genes. By default, the one named like "Gene Symbol".

    Returns
    -------
    Series
        Genes, indexed by probe id; missing where the probe has none. A probe of several genes
        has them all, as ``A /// B``.
    """
    return read_annotation_source(open_source(path), gene_column)


def collapse_probes(X: Any, annotation: Annotation, collapse: str = "max") -> pd.DataFrame:
    """Convert samples x probes to samples x genes.

    Each sample is collapsed alone, so its values never depend on the rest of the cohort. Probes
    of no gene or of several genes are dropped, and counted in a `ReadWarning`.

    Parameters
    ----------
    X : data frame or AnnData
        Columns are probe ids. pandas, polars and Arrow are accepted, and sparse data stays sparse.
    annotation : path, mapping, Series or data frame
        A file for `read_annotation`, a data frame with the same columns, or the gene of each probe.
    collapse : {"max", "mean", "median"}
        How a gene's probes are combined. Only the maximum gives the same order of genes on linear
        and on log values. Missing values are skipped.
    """
    matrix = check_matrix(X, accept_sparse=True)
    frame = annotate_probes(matrix, annotation, collapse, "X").to_frame()
    frame.columns.name = "gene"
    if isinstance(X, pd.DataFrame):
        frame.index = X.index
    return frame


def convert_to_frame(matrix: Matrix) -> pd.DataFrame:
    frame: pd.DataFrame = matrix.to_frame()
    frame.index.name, frame.columns.name = "sample", "gene"
    return frame


def read_annotation_source(
    source: Source, gene_column: str | None = None, probes: Sequence[Hashable] = ()
) -> pd.Series:
    if source.format == "SOFT":
        table = read_platform(source.lines)
    elif source.format == "table":
        table = locate_table(source, ("probe", "gene"), set(map(str, probes))).read_text_frame()
    else:
        raise source.make_content_error("probe annotation")
    return _join_gene_cells(_select_annotation_columns(table, gene_column, probes, source.path))


def annotate_probes(
    matrix: Matrix,
    annotation: Annotation,
    collapse: str,
    source: StrPath,
    gene_column: str | None = None,
) -> Matrix:
    probes, table = list(matrix.items), convert_to_pandas(annotation)
    if isinstance(table, str | os.PathLike):
        genes = read_annotation_source(open_source(table), gene_column, probes)
    elif isinstance(table, pd.DataFrame):
        table = table.reset_index(drop=isinstance(table.index, pd.RangeIndex)).rename(columns=str)
        table = table.astype(object).where(table.notna(), "").map(format_identifier)
        genes = _join_gene_cells(
            _select_annotation_columns(table, gene_column, probes, "annotation")
        )
    elif isinstance(annotation, Mapping | pd.Series):
        genes = _join_gene_cells(annotation)
    else:
        raise InputError(
            t"{Parameter('annotation')} of type {type(annotation).__name__} has no probe ids. "
            t"Pass a path, a mapping, or a data frame with columns of probes and genes."
        )
    indices = resolve_identifiers(probes, genes.index.tolist(), one_to_one=False)
    if not (is_annotated := indices >= 0).any():
        raise ValueError(
            f"{source} has ids such as {format_values(probes, 3)}, but the annotation has "
            f"{format_values(genes.index, 3)}. Use the annotation of this platform."
        )
    absent = [probes[index] for index in np.flatnonzero(~is_annotated)]
    report_dropped(source, absent, "probe", "that the annotation lacks")
    matrix = replace(matrix, genes=probes)
    matrix = matrix.take_columns(is_annotated) if absent else matrix
    return collapse_genes(matrix, genes.to_numpy()[indices[is_annotated]], collapse, source)


def collapse_genes(matrix: Matrix, cells: Any, collapse: str, source: StrPath) -> Matrix:
    """Return one column for each gene in `cells`, or else in the matrix's own ids."""
    check_choice("collapse", collapse, ("max", "mean", "median"))
    probes = np.fromiter(matrix.items, object)
    symbols = _split_own_ids(probes) if cells is None else list(map(_split_symbols, cells))
    symbol_counts = np.array(list(map(len, symbols)))
    if not (indices := np.flatnonzero(symbol_counts == 1)).size:
        raise ValueError(f"{source}: none of {format_values(probes)} names exactly one gene.")
    report_dropped(source, probes[symbol_counts == 0], "probe", "of no gene")
    report_dropped(source, probes[symbol_counts > 1], "probe", "of several genes")
    names = _separate_damaged_symbols([symbols[index][0] for index in indices], source)
    codes, genes = pd.factorize(np.array(names, object))
    if len(genes) == len(probes):
        return replace(matrix, genes=list(names))
    if (is_shared := np.bincount(codes) > 1).any():
        count = format_count(int(is_shared.sum()), "gene")
        emit_read_warning(
            source,
            f"collapsed {is_shared[codes].sum():,} probes into {count}, by their {collapse} within "
            f"each sample: {format_values(genes[is_shared])}.",
        )
    values = _combine_probes(matrix, indices, codes, collapse)
    return replace(matrix, values=values, genes=genes.tolist())


def _combine_probes(matrix: Matrix, indices: Any, codes: Any, collapse: str) -> Any:
    """Return one column for each gene, where column `indices[i]` measures gene `codes[i]`."""
    values = matrix.values[:, indices[np.unique(codes, return_index=True)[1]]]
    if not (is_shared := np.bincount(codes) > 1).any():
        return values
    indices, codes = indices[is_shared[codes]], codes[is_shared[codes]]
    blocks = (  # blocks of samples bound the copies that pandas makes
        (rows, pd.DataFrame(block.T[indices]).groupby(codes).agg(collapse).to_numpy().T)
        for rows, block in iterate_row_blocks(matrix.values, 2**21)
    )
    if not matrix.is_sparse:
        for rows, block in blocks:
            values[rows, is_shared] = block
        return values
    from scipy import sparse

    combined = sparse.vstack([sparse.csr_array(block) for _, block in blocks])
    values = sparse.hstack([values[:, ~is_shared], combined], "csc")
    return values[:, np.argsort(np.argsort(is_shared, stable=True))]


def _split_own_ids(ids: Any) -> list[list[str]]:
    """One `NA` is a gene's name, but several are rows without a name."""
    duplicates = headers.find_duplicates(ids)
    missing = {"", "---", *(id_ for id_ in duplicates if is_missing(id_, MISSING_GENE_CODES))}
    return [_split_symbols(id_) if id_ in missing or "//" in id_ else [id_] for id_ in ids]


def _select_annotation_columns(
    table: pd.DataFrame, gene_column: str | None, probes: Sequence[Hashable], source: StrPath
) -> pd.Series:
    """Return the gene column, indexed by the column that contains `probes`."""
    names, patterns = list(table.columns), [*headers.SYMBOL_HEADERS, "geneassignment"]
    if gene_column is not None:
        gene_column = headers.require_column(names, gene_column, source)
    gene_column = gene_column or headers.find_column(names, patterns)
    if len(names) < 2 or (gene_column is None and len(names) > 2):
        raise InputError(
            t"{source} has no column of probes beside one named like 'Gene Symbol'. "
            t"Set {Parameter('gene_column')} to one of {format_values(names, 30)}."
        )
    candidates, probe_set = [name for name in names if name != gene_column], set(probes)
    match_counts = {name: len(probe_set.intersection(table[name])) for name in candidates}
    if probes and not any(match_counts.values()):
        for name in candidates:
            match_counts[name] = sum(resolve_identifiers(probes, table[name].tolist()) >= 0)

    def score_probe_column(name: str) -> tuple[bool, bool, bool, int]:
        cells, match_count = table[name].tolist(), match_counts[name]
        # Row numbers can match Entrez ids, so they rank below other columns.
        is_row_numbers = headers.is_row_number_header(name) and headers.are_row_numbers(cells)
        has_header = bool(headers.find_column([name], [headers.PROBE_HEADER]))
        return match_count > 0, has_header, not is_row_numbers, match_count

    probe_column = max(candidates, key=score_probe_column)
    genes = table[gene_column or names[names.index(probe_column) - 1]]
    if are_measurements(table[probe_column].tolist()) or are_measurements(genes.tolist()):
        raise ValueError(f"{source} contains values, not a column of probes and one of genes.")
    if not any(genes):
        raise InputError(
            t"{source}: the gene column {genes.name!r} is empty. Set {Parameter('gene_column')} "
            t"to one of {format_values(names, 30)}."
        )
    if headers.find_column([str(genes.name)], ["geneassignment"]):
        genes = genes.str.replace(r"(^|///)[^/]*// *([^/]*)(?:/(?!//)|[^/])*", r"\1\2", regex=True)
    return genes.set_axis(table[probe_column])


def _join_gene_cells(annotation: Mapping[Any, Any] | pd.Series) -> pd.Series:
    """Merge the entries of each probe, and write its genes as `A /// B`."""
    symbols: dict[str, list[str]] = {}
    for probe, cell in annotation.items():
        if key := format_identifier(probe).strip('"'):
            for item in cell if isinstance(cell, list | tuple | set | np.ndarray) else [cell]:
                symbols.setdefault(key, []).extend(_split_symbols(item))
    genes = {probe: " /// ".join(dict.fromkeys(names)) or None for probe, names in symbols.items()}
    return pd.Series(genes, name="gene", dtype=object).rename_axis("probe")


def _split_symbols(cell: Any) -> list[str]:
    text = "" if cell is None else str(cell).strip('"')
    if _GENE_ASSIGNMENT.match(text):
        text = "///".join(entry.split(" // ")[" // " in entry] for entry in text.split("///"))
    return split_gene_cell(text)


def _separate_damaged_symbols(genes: list[str], source: StrPath) -> list[str]:
    """MARC1 and MARCH1 both become 1-Mar, so equal dates are not one gene."""
    damaged = Counter(filter(_DAMAGED_SYMBOL.fullmatch, genes))
    if 10 * len(numbers := list(filter(str.isdigit, genes))) < len(genes):
        damaged.update(filter(_SERIAL_DATE.fullmatch, numbers))
    if not damaged:
        return genes
    emit_read_warning(
        source,
        f"{format_values(damaged)} look like gene symbols that a spreadsheet has damaged, as it "
        "converts SEPT7 to the date 7-Sep. They are not merged, and will match no other cohort's "
        "genes. Export the table again with that column as text.",
    )
    counters = {gene: iter(range(1, count + 1)) for gene, count in damaged.items() if count > 1}
    return [f"{gene} #{next(counters[gene])}" if gene in counters else gene for gene in genes]
