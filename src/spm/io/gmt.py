"""Gene sets in the GMT format."""

import csv
import re
import unicodedata

from spm._runtime.atomic_write import StrPath
from spm._validation.errors import InputError, InterfaceText
from spm._validation.messages import format_values
from spm.io._source import read_utf8
from spm.io._warnings import emit_read_warning

_LAYOUT = "a GMT line has a set's name, a description and its genes, separated by tabs"
# What a spreadsheet makes of MARCH1, SEPT7 or DEC1.
_DATE = re.compile(r"\t(\d\d?-(?i:Mar|Sep|Oct|Dec)(?:-\d+)?)(?=\t)")
_MEASUREMENT = re.compile(r"\t(-?\d+[.,]\d+)(?=\t)")
# As in Enrichr's ESR1,1.0. After a colon or a bar, an integer is part of an id such as HGNC:5.
_WEIGHT = r"(?:, ?[-+]?\d*\.?|[:|][-+]?\d*\.)\d+(?:[eE][-+]?\d+)?"
# Entrez ids, and symbols or accessions. Pathway accessions are descriptions.
_GENE_ID_FORMS = [
    r"\d+",
    r"(?!R-[A-Z]{3}-|REACT|WP\d|PWY|M\d{3}|[a-z]{2,4}\d{5}$)"
    r"(?:[A-Z][A-Z-]{1,6}|[A-Z][A-Za-z_.-]{0,9}\d[\w.-]*|[A-Z][a-z]{2,3})",
]


def read_gmt(path: StrPath, *, has_descriptions: bool | None = None) -> dict[str, list[str]]:
    """Read gene sets from a GMT file.

    Empty cells, title lines above the first set, and weights such as ``ESR1,1.0`` are ignored. A
    gene that repeats within a set counts once. Two sets with one name are an error.

    Parameters
    ----------
    path : path
        A plain or gzipped file. Each line has a set's name, a description and its genes.
    has_descriptions : bool, optional
        Whether the second cell of each line is a description, or already a gene. By default this
        is inferred, and a file that can be read in both ways is an error.

    Returns
    -------
    dict
        The genes of each set, by its name.
    """
    text = unicodedata.normalize("NFC", read_utf8(path).decode())
    delimiter = "\t" if "\t" in text else max(";,", key=text.count)
    rows: dict[int, list[str]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        cells = _split_line(line, delimiter, f"{path}, line {number}")
        is_title = not rows and not any(cells[2:])
        if any(cells) and not cells[0].startswith(("#", "```")) and not is_title:
            rows[number] = cells
    if not rows:
        raise ValueError(f"{path} contains no gene set: {_LAYOUT}.")
    _check_not_gmx(list(rows.values()), path)
    if has_descriptions is None:
        has_descriptions = _infer_descriptions(list(rows.values()), path)
    gene_sets: dict[str, list[str]] = {}
    line_numbers: dict[str, int] = {}
    for number, (name, *cells) in rows.items():
        location = f"{path}, line {number}"
        if not name or not cells:
            raise ValueError(f"{location} is not a gene set: {_LAYOUT}.")
        if (first_number := line_numbers.setdefault(name, number)) != number:
            raise ValueError(
                f"{location}: the set {name!r} is also on line {first_number}. Rename one."
            )
        gene_sets[name] = _parse_genes(list(filter(None, cells[has_descriptions:])), location)
    return gene_sets


def _split_line(line: str, delimiter: str, location: str) -> list[str]:
    cells = line.split(delimiter)
    if '"' in line:  # parsed line by line, so that a stray quote cannot enclose the following sets
        try:
            cells = next(csv.reader([line], delimiter=delimiter, strict=True))
        except csv.Error as error:
            if delimiter != "\t":
                raise ValueError(f"{location} has misplaced quotes ({error}): {_LAYOUT}.") from None
    return list(map(str.strip, cells))


def _check_not_gmx(rows: list[list[str]], path: StrPath) -> None:
    """In GMX, the second row contains the descriptions."""
    cells = list(filter(None, rows[1])) if len(rows) > 1 else []
    are_descriptions = len(cells) > 2 and (
        len(set(cells)) == 1 or all(" " in c or ":" in c or c.lower() == "na" for c in cells)
    )
    if are_descriptions or str(path).lower().endswith((".gmx", ".gmx.gz")):
        raise ValueError(
            f"{path} has a set in each column, as in GMX, but {_LAYOUT}. Transpose it."
        )


def _infer_descriptions(rows: list[list[str]], path: StrPath) -> bool:
    """The second cells are genes if most have the form of the genes, and some are in other sets."""
    # A description may be the set's size, or repeat its name or one of its genes.
    second_cells = [
        "" if cell in (name, str(len(genes)), "NA") or cell in genes else cell
        for name, cell, *genes in filter(lambda cells: len(cells) > 1, rows)
    ]
    third_cells = [cells[2] for cells in rows if any(cells[2:3])]
    form = _find_gene_id_form(second_cells)
    if form is None or form != _find_gene_id_form(third_cells):
        return True
    is_member = not set(second_cells).isdisjoint(c for cells in rows for c in cells[2:] if c)
    if not is_member and len(set(second_cells)) == 1 < len(rows):
        return True
    # The name of a regulator's targets contains it, and in GMX the first cells are genes too.
    are_in_names = 2 * sum(cells[1] in cells[0] for cells in rows if cells[1:]) > len(rows)
    if not is_member or are_in_names or form == _find_gene_id_form([c[0] for c in rows[1:]]):
        raise InputError(
            t"{path}: the second cells ({format_values(second_cells, 3)}) may be descriptions or "
            t"genes; {_LAYOUT}. Transpose a GMX file. Otherwise, write 'na' as each description"
            t"{InterfaceText(', or set has_descriptions')}."
        )
    emit_read_warning(path, "found no descriptions, and read the second cells as genes.")
    return False


def _find_gene_id_form(cells: list[str]) -> str | None:
    """Return the pattern that at least half of the cells match, apart from their weights."""
    cells = cells[:: 1 + len(cells) // 200]
    for form in _GENE_ID_FORMS:
        if 2 * sum(bool(re.fullmatch(f"({form})({_WEIGHT})?", c)) for c in cells) >= len(cells) > 0:
            return form
    return None


def _parse_genes(cells: list[str], location: str) -> list[str]:
    if len(cells) == 1 and not re.fullmatch(r"\D[^,]*,[-\d.]+|\d+,\d\.\d+", cells[0]):
        cells = list(filter(None, map(str.strip, cells[0].split(","))))
    text = "\t".join(["", *cells, ""])
    if dates := _DATE.findall(text):
        raise ValueError(
            f"{location}: {format_values(dates)} look like gene symbols that a spreadsheet "
            "converted to dates. Use the original file, or correct the symbols."
        )
    if len(numbers := _MEASUREMENT.findall(text)) > len(cells) / 2:
        raise ValueError(
            f"{location} contains measurements, {format_values(numbers)}, but {_LAYOUT}."
        )
    if any(separator in text for separator in ",:|"):
        cells = re.sub(rf"(?<!\t)(?:{_WEIGHT})(?=\t)", "", text).split("\t")[1:-1]
    return list(dict.fromkeys(cells))
