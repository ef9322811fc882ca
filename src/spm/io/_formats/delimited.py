"""Plain expression tables: assigns each column the role of id, annotation or values."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise, takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from spm._validation.errors import InputError, Parameter
from spm._validation.headers import normalize_header
from spm._validation.messages import format_count, format_values
from spm._validation.missing_values import MISSING_NUMBER_CODES
from spm.io import _headers as headers
from spm.io._headers import find_column, is_id_header, is_row_number_header, match_column
from spm.io._layout import has_id_form, locate_table
from spm.io._matrix import AnnotatedMatrix, ParseOptions, build_axis, parse_values
from spm.io._numbers import are_measurements, is_missing_number, is_number_like
from spm.io._source import Source
from spm.io._table import Table, clean_cell
from spm.io._warnings import emit_read_warning

# Integers under these headers describe a gene. cBioPortal, featureCounts, BioMart, Bioconductor,
# HOMER and Cluster write them.
_INTEGER_ANNOTATION = (
    r"(entrez|ncbi)(gene)?(id)?|locuslink|(hgnc|mgi|tax|taxon)id|gi|(array|probe)addressid"
    r"|(gene)?((chr|chrom|chromosome)(name)?|strand)|seqnames?|width|copies|gweight|gorder"
    r"|(gene|transcript|tx|probe)?(start|end|stop)(pos|position|bp)?|description"
)
# Gene lengths and GC content, the intervals of RSEM and Cufflinks, and Illumina's and Affymetrix's
# quality measures.
_NUMERIC_ANNOTATION = (
    r"^((gene|transcript|tx|exon|exonic|cds|eff|effective)?length(bp|includingutrsandcds)?$"
    r"|isopct|pme[tf]p|posterior|(tpm|fpkm)(ci|co[ne]f))|conf(lo|hi)$|gc(content|percent)$"
    r"|pval(ue)?$|detection(pval|score|$)|no?beads|beadst(derr|dev)|narrays|arraystdev"
    r"|m(in|ax)signal|statpairs"
)
# From DESeq2, edgeR, limma and Cuffdiff, also with the name of a contrast.
_FOLD_CHANGE = re.compile(r"log2?fc|foldchange")
_TEST_RESULT = rf"{_FOLD_CHANGE.pattern}|^padj|padj$|qval(ue)?$"
# Some of these are also genes, so they apply only beside a test result.
_STATISTIC = re.compile(r"basemean\w*|aveexpr|logcpm|lfcse\w*|(test)?stat|fdr\w*|pvalue\w+")
# What RSEM, Salmon, kallisto, StringTie, GDC, tximport and Illumina measure, as in `TPM`,
# `S1_TPM` or `TPM.S1`.
_MEASURE = (
    r"(?:(?:expected|est|raw|read|normali[sz]ed)[ _.]?)?counts?|num[ _.]?reads|[tc]pm|[fr]pkm"
    r"|coverage|scaled_estimate|(?:tpm_|fpkm_|fpkm_uq_)?unstranded|stranded_(?:first|second)"
    r"|avg_signal|abundance|length|normali[sz]ed"
)
_MEASURE_HEADERS = [
    re.compile(rf"(?:(?P<sample>.+?)[ _.:-])??(?P<measure>{_MEASURE})", re.IGNORECASE),
    re.compile(rf"(?P<measure>{_MEASURE})[ _.:-](?P<sample>.+)", re.IGNORECASE),
]
_VALUE_HEADER = rf"values?|level|abundance|expr|expression|intensity|signal|(log\d*)?({_MEASURE})"
_SAMPLE_HEADERS = [
    headers.SAMPLE_HEADER,
    headers.PATIENT_HEADER,
    rf"{headers.NUMBERED_SAMPLE_HEADER}|(cell|cellline|library|run|array|tissue)(id|name)?|barcode",
]
_NOT_SAMPLE_HEADERS = [_VALUE_HEADER, _INTEGER_ANNOTATION, ".*type"]
_CATEGORY_HEADERS = [r"\w*(type|class)|chr|chrom|chromosome"]
_LOOSE_ID_HEADERS = [headers.NUMBERED_SAMPLE_HEADER, r"\w{4,}id"]
_PLAIN_MEASURE = "plain"  # the layer of the column `S1` beside `S1_TPM`
_SAMPLED_CELL_COUNT = 20_000

type Column = list[str]  # the non-missing cells in a sample of the rows


def read_delimited(source: Source, options: ParseOptions) -> AnnotatedMatrix:
    table, field_rows = _extract_field_rows(locate_table(source), options)
    id_index, value_indices = _assign_column_roles(table, options)
    _check_value_headers(table, value_indices, options)
    value_names = _select_measure(table, value_indices, options.layer)
    values, text = parse_values(table, list(value_names), options, may_group=not source.is_workbook)

    header, has_ids = table.header, id_index is not None
    ids = range(1, len(table) + 1) if id_index is None else text.pop(id_index)
    row_fields = [
        (header[index] or f"column {index + 1}", cells)
        for index, cells in text.items()
        if header[index] or any(cells)
    ]
    column_fields = [
        (cells[id_index or 0] or "unnamed", [cells[index] for index in value_names])
        for cells in field_rows
    ]
    rows = build_axis(ids, row_fields, header[id_index or 0] if has_ids else None)
    columns = build_axis(value_names.values(), column_fields)
    matrix = AnnotatedMatrix(values, rows, columns, has_row_ids=has_ids)
    _check_not_long_table(matrix, table)
    return matrix


def _assign_column_roles(table: Table, options: ParseOptions) -> tuple[int | None, list[int]]:
    """Return the indices of the id column and of the value columns. The rest are annotation."""
    header, columns = table.header, _sample_columns(table)
    keys = list(map(normalize_header, header))
    field_indices = _find_fields(header, options)
    text_indices = [i for i in _find_annotations(keys, columns) if i not in field_indices]
    counter_count = _count_row_number_columns(header, columns)
    id_index = _find_id_column(table, columns, text_indices, field_indices, counter_count)
    has_sample_rows = bool(field_indices) or options.genes_in == "columns"
    is_undecided = id_index == 0 and 0 not in text_indices and options.samples_text is None
    if is_undecided and has_sample_rows and _is_gene_column(table, columns, text_indices):
        id_index = None
    counter_indices = range(min(id_index or 0, counter_count))
    other_indices = {*text_indices, *field_indices, *counter_indices, id_index}
    value_indices = [index for index in range(len(header)) if index not in other_indices]
    return id_index, _drop_statistics(value_indices, header, keys)


def _find_fields(names: list[str], options: ParseOptions) -> set[int]:
    """Classes are not a gene, even if another field is the one to predict."""
    requested = {match_column(names, name) for name in options.field_names}
    return {
        index
        for index, name in enumerate(names)
        if name in requested or name.lower() in ("label", "class", "grade")
    }


def _extract_field_rows(table: Table, options: ParseOptions) -> tuple[Table, list[list[str]]]:
    """Separate the rows of classes or units: named fields, and text in the first or last rows."""

    def is_text_row(row: int) -> bool:
        name, *cells = table.split_row(row) or [""]
        if any(map(is_number_like, cells)):
            return False
        return not name.strip() or 2 * sum(map(is_missing_number, cells)) < len(cells)

    rows = list(takewhile(is_text_row, range(min(len(table) - 1, 50))))
    if len(table) > len(rows) + 1 and len(table.header) > 2 and is_text_row(len(table) - 1):
        rows.append(len(table) - 1)
    names = ["label", "class", "grade", *options.field_names]
    # A fast search for lines that start with these names, in any punctuation.
    pattern = "|".join("[[:punct:] ]*".join(re.findall(r"[^\W_]", name)) or "$" for name in names)
    candidates = table.find_rows(rf"[[:punct:] ]*({pattern})[[:punct:]\s]", bytes(range(256)))
    first_cells = [table.get_cells(row)[0] for row in candidates]
    rows = sorted({*rows, *(candidates[index] for index in _find_fields(first_cells, options))})
    if len(rows) == len(table):
        return table, []
    return table.drop_rows(rows), [list(map(clean_cell, table.fit_row(row))) for row in rows]


def _sample_columns(table: Table) -> list[Column]:
    row_count = max(5, _SAMPLED_CELL_COUNT // len(table.header))
    rows = map(table.fit_row, range(0, len(table), max(1, len(table) // row_count)))
    return [
        [cell for cell in map(str.strip, column) if cell.lower() not in MISSING_NUMBER_CODES]
        for column in zip(*rows, strict=True)
    ]


def _find_annotations(keys: list[str], columns: list[Column]) -> Iterator[int]:
    """Yield the index of each column that has text, or a known header of ids or annotation."""
    is_known = headers.match_names(keys, _NUMERIC_ANNOTATION)
    may_be_ids = headers.match_names(keys, f"^({headers.ID_HEADER.pattern}|{_INTEGER_ANNOTATION})$")
    for index, cells in enumerate(columns):
        # A few words among numbers are invalid values; a few numbers among words are names.
        min_count = (len(cells) + 9) // 10
        is_text = len(list(islice(filter(is_number_like, cells), min_count))) < min_count
        is_empty = not cells and (index == 0 or not keys[index])
        has_ids = may_be_ids[index] and not are_measurements(cells)
        if is_known[index] or is_text or is_empty or has_ids:
            yield index


def _count_row_number_columns(header: list[str], columns: list[Column]) -> int:
    """Count the leading columns that may be row numbers. Each export of a table can add one."""
    for index, (name, cells) in enumerate(zip(header, columns, strict=True)):
        are_integers = (re.fullmatch(r"0|[1-9][0-9]{0,8}", cell) for cell in cells)
        if not (is_row_number_header(name) and all(are_integers)):
            return index
    return 0


def _find_id_column(
    table: Table,
    columns: list[Column],
    text_indices: list[int],
    field_indices: set[int],
    counter_count: int,
) -> int | None:
    """Return the first column, unless it is row numbers or values, or another has an id header."""

    def is_mostly_distinct(index: int) -> bool:
        return 2 * len(set(columns[index])) > len(columns[index])

    header = table.header
    named_indices = [index for index in text_indices if is_id_header(header[index])]
    named_indices = [index for index in named_indices if columns[index]] or named_indices
    if following := counter_count:
        numbers = list(map(int, columns[0]))
        gene_indices = [i for i in named_indices if normalize_header(header[i]) == "gene"]
        # Sorting a table permutes its row numbers, and filtering it leaves gaps, as ids have.
        is_ascending = all(first < second for first, second in pairwise(numbers))
        is_permuted = following in named_indices and max(numbers, default=0) <= len(table)
        if following in text_indices and (is_ascending or is_permuted):
            gene_indices.insert(0, following)
        return next(filter(is_mostly_distinct, gene_indices), 0)
    is_category = named_indices and find_column(header[:1], _CATEGORY_HEADERS)
    if not header[0] or (0 in text_indices and is_mostly_distinct(0) and not is_category):
        return 0
    if named_indices or 0 in text_indices:
        return next(iter(named_indices), 0)
    has_values = are_measurements(columns[0]) or has_id_form(header[0], [header[1:2] or [""]])
    if 0 not in field_indices and not has_values and is_mostly_distinct(0):
        return 0
    return next(filter(is_mostly_distinct, text_indices), None)


def _is_gene_column(table: Table, columns: list[Column], text_indices: list[int]) -> bool:
    """With samples in rows, a first column of numbers may be their ids or the counts of a gene."""
    name, cells = table.header[0], columns[0]
    if is_row_number_header(name) or not all(map(is_number_like, cells)):
        return False
    if any(re.match(r"0\d", cell) for cell in cells) or find_column([name], _LOOSE_ID_HEADERS):
        emit_read_warning(table.path, f"took {name!r} as the sample ids.")
        return False
    if all(re.fullmatch("[0-9]{1,30}", cell) for cell in cells) and len(set(cells)) == len(cells):
        genes = (column for index, column in enumerate(columns) if index not in text_indices)
        if any(map(are_measurements, genes)) or cells == sorted(cells, key=int):
            raise ValueError(
                f"{table.path}: the integers in {name!r} may be sample ids or a gene. Rename the "
                "column to 'sample', or add a column of sample ids before it."
            )
    emit_read_warning(table.path, f"took {name!r} as a gene. If it is the ids, name it 'sample'.")
    return True


def _drop_statistics(indices: list[int], header: list[str], keys: list[str]) -> list[int]:
    is_result = headers.match_names(keys, _TEST_RESULT)
    # A table may have only the fold changes of its samples, as S1_log2FC and S2_log2FC.
    are_samples = len(indices) > 1 and all(_FOLD_CHANGE.search(keys[index]) for index in indices)
    if is_result.any() and not are_samples:
        letters = () if {"aveexpr", "logcpm"}.isdisjoint(keys) else ("t", "b", "f", "lr")
        indices = [
            index
            for index in indices
            if not (is_result[index] or _STATISTIC.fullmatch(keys[index]) or keys[index] in letters)
        ]
    end = len(indices) - headers.count_trailing_summaries([header[index] for index in indices])
    return indices[:end] if end > 1 else indices


def _check_value_headers(table: Table, indices: list[int], options: ParseOptions) -> None:
    path, header = table.path, table.header
    if not indices:
        raise ValueError(
            f"{path} has no column of numbers, annotation and test statistics aside, so it is not "
            f"an expression table. Its columns are {format_values(header)}."
        )
    names = [header[index] for index in indices]
    is_data = all(is_number_like(name) or is_missing_number(name) for name in names) and any(names)
    if is_data and header[0] and not any(map(is_id_header, header)):
        # Distinct integers that all occur in the samples file are sample ids.
        numbers = set(re.findall(rb"(?<![\w.])\d+(?![\w.])", options.samples_text or b""))
        if len(numbers.intersection(map(str.encode, names))) < len(names):
            raise ValueError(
                f"{path} starts with the values {format_values(names)}, not with a header. Add a "
                "header row of sample names; if these are the names, name the id column 'gene'."
            )
    if "" in names:
        raise ValueError(f"{path}: column {indices[names.index('')] + 1} has values but no name.")


def _select_measure(table: Table, indices: list[int], layer: str | None) -> dict[int, str]:
    """Return each value column's name. If a sample has several measures, keep those of `layer`."""
    names = {index: table.header[index] for index in indices}
    measures: dict[str, dict[int, str]] = {}
    is_long = len(names) < 10 and find_column(table.header, [headers.SAMPLE_HEADER])
    if not is_long and headers.match_names(names.values(), _MEASURE).any():
        for index, name in names.items():
            if match := _MEASURE_HEADERS[0].fullmatch(name) or _MEASURE_HEADERS[1].fullmatch(name):
                sample = match["sample"] or Path(table.path).name.partition(".")[0]
                measures.setdefault(match["measure"].lower(), {})[index] = sample
    measured_samples = {sample for columns in measures.values() for sample in columns.values()}
    if plain_names := {index: name for index, name in names.items() if name in measured_samples}:
        measures[_PLAIN_MEASURE] = plain_names
    if layer is not None and layer.lower() in measures:
        return measures[layer.lower()]
    samples = [sample for columns in measures.values() for sample in set(columns.values())]
    if layer is not None and not measures:
        raise InputError(t"{table.path} has no layers or measures. Omit {Parameter('layer')}.")
    if layer is not None or len(set(samples)) < len(samples):
        raise InputError(
            t"{table.path} has {format_count(len(measures), 'measure')} of each sample. "
            t"Set {Parameter('layer')} to one of them: {format_values(measures, 10)}."
        )
    return measures.get("avg_signal", names)


def _check_not_long_table(matrix: AnnotatedMatrix, table: Table) -> None:
    """Reject a row for each gene and sample, which would be read as several probes of each gene."""
    if len(matrix.columns) >= 10 or not matrix.has_row_ids:
        return
    ids = matrix.rows.index
    fields: dict[Any, Any] = {str(ids.name): ids, **dict(matrix.rows.items())}
    gene = find_column(fields, [*headers.SYMBOL_HEADERS, headers.GENE_ID_HEADER, "probe.*"])
    has_value_header = find_column(matrix.columns.index, [_VALUE_HEADER]) is not None
    sample = find_column(fields, _SAMPLE_HEADERS if has_value_header else _SAMPLE_HEADERS[:2])
    if not (gene and sample and (has_value_header or not fields[sample].is_unique)):
        # Under other headers, the evidence is a field that forms distinct pairs with the ids.
        gene, sample = str(ids.name), None
        is_repeated = 2 * ids.nunique() <= len(ids) and len(matrix.columns) == 1
        if is_repeated or (has_value_header and not ids.is_unique):
            numeric_fields = pd.DataFrame(matrix.values, ids, matrix.columns.index)
            for name, cells in [*matrix.rows.items(), *numeric_fields.items()]:
                is_crossed = 1.5 * cells.nunique() <= len(ids) == len(set(cells.items()))
                if is_crossed and not find_column([str(name)], _NOT_SAMPLE_HEADERS):
                    sample = sample or str(name)
    if gene and sample:
        raise ValueError(
            f"{table.path} is a long table, with a row for each {gene!r} and {sample!r}. "
            "Pivot it, so that each sample has a column."
        )
