"""Lists of genes."""

import re
from collections.abc import Iterable

from spm._runtime.atomic_write import StrPath
from spm._validation.frames import convert_to_pandas
from spm._validation.identifiers import resolve_identifiers
from spm._validation.messages import format_values
from spm._validation.missing_values import MISSING_GENE_CODES, is_missing
from spm.io._formats import read_matrix
from spm.io._headers import SYMBOL_HEADERS, are_row_numbers, find_column, is_id_header
from spm.io._layout import detect_delimiter
from spm.io._matrix import ParseOptions
from spm.io._source import open_source
from spm.io._table import clean_cell
from spm.io._warnings import report_dropped
from spm.io.probes import read_annotation_source

_MEASUREMENT = re.compile(r"-?\d+[.,](?!0$)\d+")
_MAX_COLUMNS = 30  # the further columns of a table are values


def read_genes(path: StrPath, among: Iterable[str]) -> list[str]:
    """Read a list of genes, and keep those that were measured.

    Parameters
    ----------
    path : path
        One or several genes on each line, or a table, of which the column named like "gene", or
        else the one with the most measured genes, is used. A matrix or a GEO platform gives its
        own genes.
    among : iterable of str
        The measured genes, such as ``X.columns``. Letter case, accession versions and R's
        spelling of names need not agree with the file.

    Returns
    -------
    list of str
        Distinct genes, in the file's order and as `among` spells them. The others are listed in
        a `ReadWarning`.
    """
    measured, source = list(convert_to_pandas(among)), open_source(path)
    columns: dict[int, list[str]] = {}
    if source.format == "SOFT":
        genes = read_annotation_source(source)
        candidates = [genes.index.tolist(), genes.dropna().tolist()]
    elif source.format == "table":
        table = detect_delimiter(source.lines)
        table = table.drop_rows(table.find_comments())
        for row in range(len(table)):
            for index, cell in enumerate(table.split_row(row)[:_MAX_COLUMNS]):
                columns.setdefault(index, []).append(clean_cell(cell))
        # Complete lines are for names that contain a space or a comma.
        lines = [clean_cell(table.get_line(row)[:200]) for row in range(len(table))]
        candidates = [*columns.values(), *table.head[:1], lines]
    else:
        matrix = read_matrix(source, ParseOptions())
        candidates = [(matrix.rows if matrix.genes_in == "rows" else matrix.columns).index.tolist()]

    def resolve_cells(cells: Iterable[str]) -> dict[str, str]:
        names = [cell for cell in dict.fromkeys(cells) if not _MEASUREMENT.fullmatch(cell)]
        indices = resolve_identifiers(names, measured, one_to_one=False)
        return {name: measured[i] for name, i in zip(names, indices, strict=True) if i >= 0}

    gene_of = resolve_cells(cell for cells in candidates for cell in cells)
    is_wrapped = len(columns) > 1 and all(  # one list, with several genes on each line
        not is_id_header(cells[0]) and any(c in gene_of and not c.isdigit() for c in cells)
        for cells in columns.values()
        if any(cells)
    )
    if is_wrapped:
        candidates.append([cell for row in range(len(table)) for cell in table.get_cells(row)])
        gene_of = resolve_cells(cell for cells in candidates for cell in cells)

    def count_matches(cells: list[str]) -> int:
        return len({gene_of[cell] for cell in cells if cell in gene_of})

    max_count = max(map(count_matches, candidates))

    def score_candidate(cells: list[str]) -> tuple[bool, bool, int]:
        match_count = count_matches(cells)
        is_row_numbers = are_row_numbers(cells[1:]) or are_row_numbers(cells)  # like Entrez ids
        # A column of aliases or targets may have more measured genes than the column of genes.
        is_named = 2 * match_count > max_count and bool(find_column(cells[:1], SYMBOL_HEADERS))
        return match_count > 0 and not is_row_numbers, is_named, match_count

    cells = max(candidates, key=score_candidate)
    if gene_of.keys().isdisjoint(cells):
        raise ValueError(
            f"None of the genes in {path} ({format_values(cells, 3)}) is among the measured ones "
            f"({format_values(measured, 3)}). Use one kind of id, or annotate the probes."
        )
    absent = [c for c in dict.fromkeys(cells) if c not in gene_of and not is_id_header(c)]
    absent = [cell for cell in absent if not is_missing(cell, MISSING_GENE_CODES)]
    report_dropped(path, absent, "gene", "with no measurements")
    return list(dict.fromkeys(gene_of[cell] for cell in cells if cell in gene_of))
