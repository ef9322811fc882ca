"""GenePattern's and GSEA's GCT matrices."""

import re

from spm.io._layout import detect_delimiter, get_extent
from spm.io._limits import check_shape
from spm.io._matrix import AnnotatedMatrix, ParseOptions, build_axis, parse_values
from spm.io._table import Table, clean_cell

_COUNTS_LINE = re.compile(r'[\s,;"]*(?:[0-9]{1,18}(?:[\s,;"]+|$)){2,4}')


def read_gct(lines: Table, options: ParseOptions) -> AnnotatedMatrix:
    version = lines.get_line(0).strip('"# \t,;')
    if version not in ("1.2", "1.3"):
        raise ValueError(f"{lines.locate_row(0)}: GCT version {version[:20]!r} is not 1.2 or 1.3.")
    n_genes, n_samples, *field_counts = parse_counts(lines, 1, "rows and samples")
    n_gene_fields, n_sample_fields = [*field_counts, 0, 0][:2] if version == "1.3" else (1, 0)
    check_shape(n_genes + n_sample_fields, n_samples + n_gene_fields, lines.locate_row(1))
    body = lines.slice_rows(2)
    body = body if "\t" in body.get_line(0) else detect_delimiter(body)
    header = body.get_cells(0)
    header, first = header[: get_extent(header)], 1 + n_gene_fields
    table = body.slice_rows(1, header=header)
    check_count(lines, 1, 2, "samples", n_samples, len(header) - first)
    check_count(lines, 1, -1, "rows of genes", n_genes, len(table) - n_sample_fields)
    fields = [list(map(clean_cell, table.fit_row(row))) for row in range(n_sample_fields)]
    samples = build_axis(header[first:], [(cells[0], cells[first:]) for cells in fields])
    table = table.slice_rows(n_sample_fields)
    values, text = parse_values(table, range(first, len(header)), options)
    ids = text.pop(0)
    genes = build_axis(ids, [(header[index], cells) for index, cells in text.items()], header[0])
    return AnnotatedMatrix(values, genes, samples, "rows")


def parse_counts(lines: Table, row: int, description: str) -> list[int]:
    if len(lines) < 3:
        raise ValueError(f"{lines.path} is truncated: it ends before its third line.")
    if not _COUNTS_LINE.fullmatch(line := lines.get_line(row)):
        raise ValueError(
            f"{lines.locate_row(row)}: expected the numbers of {description}, but found "
            f"{line[:40]!r}."
        )
    return [int(count) for count in re.findall(r"[0-9]+", line)]


def check_count(
    lines: Table, declaration_row: int, row: int, unit: str, expected: int, actual: int
) -> None:
    if actual != expected or not actual:
        raise ValueError(
            f"{lines.locate_row(row)}: expected {expected:,} {unit}, as line "
            f"{lines.line_numbers[declaration_row]} declares, but found {max(actual, 0):,}. "
            "Correct the counts, or get the complete file."
        )
