"""Weka's ARFF. SciPy's reader rejects string attributes, which contain the sample ids."""

import csv
import re
from dataclasses import replace

import pyarrow as pa

from spm._validation.messages import format_values
from spm.io._headers import SAMPLE_HEADERS, find_column, match_column
from spm.io._matrix import AnnotatedMatrix, ParseOptions, build_axis, parse_values
from spm.io._table import Table, clean_cell

_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)\"""")
_ATTRIBUTE = re.compile(
    rf"""\s*@attribute\s+(?:{_QUOTED.pattern}|([^\s{{'"]++))\s*"""
    r"(?:(?P<numeric>numeric|real|integer)|string|date|\{(?P<nominal>.*)\})",
    re.IGNORECASE,
)
# An unquoted value may end in a percent sign, as in {5%,10%}.
_QUOTED_OR_COMMENT = re.compile(rf"(?P<quoted>{_QUOTED.pattern})|(?:\s%|%\s*+[^,}}]).*")


def read_arff(lines: Table, options: ParseOptions) -> AnnotatedMatrix:
    lines = lines.drop_rows(lines.find_rows(r"\s*%", b" \t%"))
    attributes = _parse_attributes(lines)
    names = [clean_cell(_unescape(match[1] or match[2] or match[3] or "")) for match in attributes]
    id_name = find_column(names, [*SAMPLE_HEADERS[:3], "idref"])
    field_names = {id_name, *(match_column(names, name) for name in options.field_names)}
    value_indices = [
        index
        for index, attribute in enumerate(attributes)
        if attribute["numeric"] and names[index] not in field_names
    ]
    table = lines.slice_rows(lines.find_rows(r"\s*@data", b" \t@")[0] + 1, header=names)
    if not value_indices or not len(table):
        raise ValueError(f"{lines.path} has no numeric attributes, or no rows after @data.")
    if sparse_rows := table.find_rows(r"\s*\{", b" \t{"):
        raise ValueError(
            f"{table.locate_row(sparse_rows[0])}: sparse ARFF is not supported. Convert it with "
            "Weka's SparseToNonSparse filter."
        )
    rows = [_convert_to_csv(table.get_line(row)) + "\n" for row in range(len(table))]
    delimiter = "," if "," in rows[0] else "\t"
    table = replace(table, lines=pa.array(rows, pa.large_string()), delimiter=delimiter, quote='"')
    values, text = parse_values(table, value_indices, replace(options, decimal="."))
    for index, cells in text.items():
        if (nominal := attributes[index]["nominal"]) is not None:
            _check_nominal_values(table, names[index], cells, nominal)
    fields = {names[index]: cells for index, cells in text.items()}
    id_name = id_name or find_column(fields, SAMPLE_HEADERS)
    ids = range(1, len(table) + 1) if id_name is None else fields.pop(id_name)
    genes = build_axis(names[index] for index in value_indices)
    return AnnotatedMatrix(values, build_axis(ids, fields.items()), genes, "columns")


def _parse_attributes(lines: Table) -> list[re.Match[str]]:
    attributes = []
    for row in range(len(lines)):
        line = _remove_comment(lines.get_line(row)).lstrip(" \t")
        if attribute := _ATTRIBUTE.match(line):
            attributes.append(attribute)
        elif line.lower().startswith("@data"):
            return attributes
        elif not line.lower().startswith("@relation"):
            raise ValueError(
                f"{lines.locate_row(row)}: expected @data, or a numeric, nominal, string or date "
                f"@attribute, but found {line[:60]!r}."
            )
    raise ValueError(f"{lines.path} is an ARFF file that is truncated before its @data line.")


def _check_nominal_values(table: Table, name: str, cells: list[str], declaration: str) -> None:
    text = _convert_to_csv(declaration.strip())
    delimiter = "," if "," in text else " "  # Weka accepts either
    declared = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    valid_values = {"?", "", *map(clean_cell, declared)}
    for row, cell in enumerate(cells):
        if cell not in valid_values:
            raise ValueError(
                f"{table.locate_row(row)}: {cell!r} is not a declared value of {name!r} "
                f"({format_values(declared)}). Correct it, or add it to the @attribute line."
            )


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text)


def _remove_comment(line: str) -> str:
    return _QUOTED_OR_COMMENT.sub(r"\g<quoted>", line) if "%" in line else line


def _convert_to_csv(line: str) -> str:
    def requote(quoted: re.Match[str]) -> str:
        return '"' + _unescape(quoted[1] or quoted[2] or "").replace('"', '""') + '"'

    line = _remove_comment(line)
    return _QUOTED.sub(requote, line) if "'" in line or '"' in line else line
