"""GEO's series matrices and platform annotations."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from spm.io._layout import detect_delimiter, get_extent
from spm.io._limits import MAX_TEXT_CELLS, check_shape
from spm.io._matrix import AnnotatedMatrix, ParseOptions, build_axis, parse_values
from spm.io._table import Table, clean_cell


def read_series(lines: Table, options: ParseOptions) -> AnnotatedMatrix:
    table = locate_series_table(lines)
    if not len(table):
        raise ValueError(
            f"{lines.path} is a series matrix with no rows. GEO keeps the values of most RNA-seq "
            "series in a supplementary file: read that, and use this file for the samples' labels."
        )
    values, text = parse_values(table, range(1, len(table.header)), options)
    return AnnotatedMatrix(values, build_axis(text[0]), read_series_samples(lines, table), "rows")


def locate_series_table(lines: Table) -> Table:
    if "\t" not in lines.get_line(0):  # a spreadsheet has saved the file
        lines = detect_delimiter(lines)
    table = _locate_marked_table(lines, "series_matrix")
    if len(table.header) < 2:
        raise ValueError(f"{lines.path}: the table has no header of ID_REF and sample accessions.")
    return table


def read_platform(lines: Table) -> pd.DataFrame:
    platform_count = len(lines.find_rows("!platform_table_begin", b"!"))
    if platform_count > 1:
        raise ValueError(f"{lines.path} contains several platforms. Download the GPL file of one.")
    # Descriptions contain stray quotes.
    table = platform_count and _locate_marked_table(lines.slice_rows(0, quote=""), "platform")
    if not table:
        raise ValueError(
            f"{lines.path} has no platform table. GDS, GSM and RNA-seq SOFT files have none: for "
            "an array, download its GPL file; RNA-seq counts already have gene ids."
        )
    return table.read_text_frame()


def read_series_samples(lines: Table, table: Table) -> pd.DataFrame:
    """Return the `!Sample_` fields of `lines`, in the order of the columns of `table`."""
    preamble = lines.slice_rows(0, header=table.header, delimiter=table.delimiter)
    ids, other_fields = table.header[1:], []
    # GEO packs each sample's characteristics upwards, so one line mixes several keys.
    characteristics: dict[tuple[str, int], tuple[str, list[str]]] = {}
    key_counts: Counter[tuple[int, str]] = Counter()
    for row in preamble.find_rows('"?!sample_', b'"!'):
        name, *cells = _split_sample_line(preamble, row)
        name = name[len("!sample_") :]
        if not name.lower().startswith("characteristics"):
            other_fields.append((name, cells))
            cells = []
        for sample, cell in enumerate(cells):
            for key, value in _split_characteristics(cell, name):
                folded_key = " ".join(key.casefold().split())
                field = folded_key, key_counts[sample, folded_key]
                key_counts[sample, folded_key] += 1
                if field not in characteristics:
                    check_shape(len(characteristics), len(ids), lines.path, MAX_TEXT_CELLS)
                    characteristics[field] = key, [""] * len(ids)
                characteristics[field][1][sample] = value
        check_shape(len(other_fields), len(ids), lines.path, MAX_TEXT_CELLS)
    accessions = dict(other_fields).get("geo_accession", ids)
    if sorted(accessions) != sorted(ids):
        raise ValueError(
            f"{lines.path}: the table's samples are not those of !Sample_geo_accession. "
            "Download the file again."
        )
    samples = build_axis(accessions, [*characteristics.values(), *other_fields])
    return samples if accessions == ids else samples.loc[ids]


def _locate_marked_table(lines: Table, kind: str) -> Table:
    begins, ends = (lines.find_rows(f'"?!{kind}_table_{side}', b'"!') for side in ("begin", "end"))
    if not begins or not ends or ends[-1] < begins[0]:
        side = "end" if begins else "begin"
        raise ValueError(
            f"{lines.path} is truncated: it stops at line {lines.line_numbers[-1]}, before the "
            f"{side} marker !{kind}_table_{side}. Download it again."
        )
    header = lines.get_cells(begins[0] + 1)
    return lines.slice_rows(begins[0] + 2, ends[-1], header=header[: get_extent(header)])


def _split_sample_line(preamble: Table, row: int) -> list[str]:
    """GEO does not escape quotes, so only tabs delimit its cells."""
    if preamble.delimiter != "\t":
        return list(map(clean_cell, preamble.fit_row(row, len(preamble.header))))
    cells = map(str.strip, preamble.slice_rows(row, row + 1, quote="").fit_row(0))
    return [clean_cell(c.removeprefix('"').removesuffix('"').replace('""', '"')) for c in cells]


def _split_characteristics(cell: str, line_name: str) -> Iterator[tuple[str, str]]:
    """Yield the keys and values of a cell. Older series have several, as in `er: 1; grade: 3`."""
    parts = cell.removesuffix(";").split("; ")
    is_list = len(parts) > 1 and all(": " in part for part in parts)
    for part in parts if is_list else filter(None, [cell]):
        key, colon, value = part.partition(":")
        if colon and key.strip():
            yield key.strip() + ("_ch2" if line_name.endswith("_ch2") else ""), value.strip()
        else:
            yield line_name, part
