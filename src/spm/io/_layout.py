"""Locates the table in a file: its delimiter, its header below any titles, and its last row."""

import re
from collections import Counter
from collections.abc import Container
from dataclasses import replace
from itertools import groupby

import pyarrow.compute as pc

from spm._validation.messages import format_values
from spm.io._headers import count_trailing_summaries, is_id_header
from spm.io._numbers import are_measurements, is_missing_number, is_number_like
from spm.io._source import Source
from spm.io._table import Table
from spm.io._warnings import emit_read_warning

_DELIMITER_DECLARATION = re.compile(r'"?sep=([\t,;|])"?[\s,;]*', re.IGNORECASE)
_NOTE = re.compile(r"(notes?|source|abbreviations?|legend) ?:|[*†‡]+( |$)", re.IGNORECASE)
_MAX_FOOTER_ROWS = 50

type Row = list[str]


def locate_table(
    source: Source,
    default_names: tuple[str, str] | None = None,
    known_ids: Container[str] = (),
    *,
    report: bool = True,
) -> Table:
    """Return the data rows with their header. `report` enables warnings about skipped rows.

    With `default_names`, the header is optional: a first row that starts with one of `known_ids`,
    or with an id of the same form as those below it, is data.
    """

    def report_row(location: str, message: str) -> None:
        if report:
            emit_read_warning(location, message)

    lines = detect_delimiter(source.lines)
    row, header, titles = _find_header(lines)
    location = lines.locate_row(row)
    if titles:
        report_row(location, f"the table starts here, below {format_values(titles, 3)}.")
    table = lines.slice_rows(row + 1, header=header)
    if default_names and (header[0] in known_ids or has_id_form(header[0], table.head[:20])):
        names = format_values(default_names)
        report_row(location, f"found no header, and took the columns as {names}.")
        table = lines.slice_rows(row, header=[*default_names, *[""] * len(header)][: len(header)])
    else:  # concatenated files repeat their header
        is_header = pc.equal(table.lines, lines.lines[row])
        table = table.drop_rows(pc.indices_nonzero(is_header).tolist())
    table = table.drop_rows([row for row in table.find_comments() if _is_comment_row(table, row)])
    if not len(table):
        raise ValueError(f"{location}: the table has a header, but no rows below it.")
    if footer := _find_footer(table):
        message = f"dropped the totals or notes below the table: {format_values(footer)}."
        report_row(table.locate_row(-len(footer)), message)
    return table.slice_rows(0, len(table) - len(footer))


def _find_header(lines: Table) -> tuple[int, Row, list[str]]:
    """Return the header's row, one name for each column, and the titles above the header."""
    start = _count_leading_comments(lines)
    head = lines.slice_rows(start).head
    titles = list(map(_get_first_text, head[: _count_title_rows(head)]))
    row, header = start + len(titles), head[len(titles)]
    if start and not titles and _is_commented_header(comment := lines.get_cells(row - 1), header):
        row, header = row - 1, [comment[0].lstrip("# "), *comment[1:]]
    below = head[row - start + 1 :]
    if _omits_id_header(header, below):
        header = ["", *header[: get_extent(header)]]
    # Trailing delimiters may be on the header only, or on the rows only.
    width, extent = min(map(len, below), default=0), max(map(get_extent, below), default=0)
    if width >= get_extent(header) and extent <= len(header):
        header = (header + [""] * width)[: max(width, extent, 1)]
    return row, header, titles


def detect_delimiter(lines: Table) -> Table:
    if len(lines) > 1 and (declaration := _DELIMITER_DECLARATION.fullmatch(lines.get_line(0))):
        return lines.slice_rows(1, delimiter=declaration[1]).join_quoted_lines()
    body = lines.slice_rows(_count_leading_comments(lines))
    unquoted = [re.sub(r'"[^"]*"', "x", body.get_line(row)) for row in body.get_head_rows()]
    return replace(lines, delimiter=_choose_delimiter(unquoted)).join_quoted_lines()


def _choose_delimiter(lines: list[str]) -> str:
    """Return a tab if tabs are common, else the delimiter with the longest run of equal widths."""
    if 2 * sum("\t" in line for line in lines) >= len(lines):
        return "\t"

    def score_delimiter(delimiter: str) -> tuple[int, bool]:
        runs = groupby(line.count(delimiter) for line in lines)
        starts = (re.match(rf"([^\t;,|]{{1,99}})[{delimiter}]", line) for line in lines[:9])
        max_run_length = max((len(list(run)) for count, run in runs if count), default=0)
        return max_run_length, any(is_id_header(start[1]) for start in starts if start)

    best = max("\t;,|", key=score_delimiter)
    delimited_count = sum(best in line for line in lines)
    is_rare = 2 * delimited_count < len(lines) and score_delimiter(best)[0] < 2
    return " " if is_rare and sum(" " in line.strip() for line in lines) > delimited_count else best


def _count_leading_comments(lines: Table) -> int:
    comments = lines.find_comments()
    count = next((index for index, row in enumerate(comments) if index != row), len(comments))
    return count % len(lines)


def _is_comment_row(table: Table, row: int) -> bool:
    """A row with further cells is data, and so is a sample named like `#1`."""
    cells = table.get_cells(row)
    return get_extent(cells) == 1 and not cells[0][1:].isdigit()


def _get_first_text(cells: Row) -> str:
    return next(filter(None, cells), "")[:60]


def get_extent(cells: Row) -> int:
    """Return the number of cells up to the last non-empty one."""
    return next((len(cells) - index for index, cell in enumerate(reversed(cells)) if cell), 0)


def _has_id_header(cells: Row) -> bool:
    return any(map(is_id_header, cells[:20] + cells[-3:]))


def _starts_with_id_header(cells: Row) -> bool:
    return is_id_header(cells[0]) and not are_measurements(cells[1:])


def has_id_form(cell: str, rows: list[Row]) -> bool:
    """Whether `cell` has the form of a row's first cell, as GSM12 has the form of GSM345."""
    form, *forms = (re.sub(r"\d+", "0", text) for text in [cell, *(row[0] for row in rows)])
    is_barcode = any(len(row[0]) == len(cell) > 8 and row[0][:5] == cell[:5] for row in rows)
    return "0" in form and (form in forms or is_barcode)


def _count_title_rows(head: list[Row]) -> int:
    extents = Counter(map(get_extent, head))
    width = max(extents, key=lambda extent: (extents[extent] * extent, extent))
    for index, cells in enumerate(head[:-1]):
        if not _is_title(cells, head[index + 1 :], width):
            return index
    return len(head) - 1 if _has_id_header(head[-1]) else 0


def _is_title(cells: Row, below: list[Row], width: int) -> bool:
    """Whether a row is a title, a comment or group names, above a table of `width` columns."""
    texts, first = list(filter(None, cells)), _get_first_text(cells)
    word_count = len(first.split())
    if cells[0].startswith("#") and not _has_id_header(cells):
        return True
    if first.endswith(":") and not "".join(texts[1:2]).endswith(":"):  # as in "Date:,2024"
        return True
    is_prose = word_count > 1 and not any(map(is_number_like, below[0][1:9]))
    is_above_header = (
        len(below) > 2 and has_id_form(below[1][0], below[2:]) and below[0][0].isalpha()
    )
    if len(texts) < 2 and (width > 2 or is_prose or (is_above_header and len(cells) > 1)):
        return True  # otherwise one cell is R's header for a single column
    if get_extent(cells) < width - 1 and len(texts) <= max(2, width // 2):
        return True
    # A header may leave its first cell empty; a title or a row of group names omits more.
    is_complete = len(set(texts)) >= width - (not cells[0])
    if _has_id_header(cells) and len(texts) >= width - 1:
        return not is_complete and _starts_with_id_header(below[0])
    if not (full_rows := [row for row in below[:20] if get_extent(row) >= width]):
        return False
    candidate = full_rows[0]
    is_above_unnamed_ids = word_count == 2 and not candidate[0] and len(set(candidate)) >= width
    if is_complete and word_count < 3 and not is_above_unnamed_ids:
        return _starts_with_id_header(candidate)
    return _is_header(candidate, full_rows[1:])


def _is_header(cells: Row, below: list[Row]) -> bool:
    """Whether a row names an id column, or has text above numbers."""
    if any(map(is_number_like, cells[1:])):
        return _starts_with_id_header(cells)
    if has_id_form(cells[0], below):
        return False
    values = {cell for row in below for cell in row}  # "patient" may be a class
    pairs = zip(cells[1:], below[0][1:] if below else [], strict=False)
    return _has_id_header([cell for cell in cells if cell not in values]) or any(
        is_number_like(cell) and not is_missing_number(name) for name, cell in pairs
    )


def _is_commented_header(comment: Row, cells: Row) -> bool:
    """Whether `comment` is like `#gene s1 s2`, and `cells` is the first row of data."""
    if len(comment) != len(cells) or len(cells) < 2 or not all(comment[1:]):
        return False
    has_values = all(is_number_like(cell) or is_missing_number(cell) for cell in cells[1:])
    has_only_header = _has_id_header(comment) and not _has_id_header(cells)
    return not is_id_header(cells[0]) and (has_values or has_only_header)


def _omits_id_header(header: Row, below: list[Row]) -> bool:
    """R's write.table gives row names no header cell; a spreadsheet then pads the header's end."""
    rows = [cells for cells in below if len(cells) > 1]
    names = header[: get_extent(header)]
    are_samples = len(names) > 1 and all(has_id_form(names[0], [[name]]) for name in names[1:9])
    if are_samples and {len(cells) for cells in rows} == {len(names) + 1}:
        has_ids = not all(is_number_like(cells[0]) for cells in rows)
        return any(cells[-1] for cells in rows) or (has_ids and names == header)
    is_one_short = bool(header[0]) and all(len(cells) == len(header) + 1 for cells in rows)
    return is_one_short and any(get_extent(cells) > len(names) for cells in rows)


def _find_footer(table: Table) -> list[str]:
    """Return the first text of each total and note that ends the table."""
    names: list[str] = []
    footer_length = 0
    for row in range(len(table) - 1, max(0, len(table) - _MAX_FOOTER_ROWS), -1):
        cells = table.get_cells(row)
        names.insert(0, _get_first_text(cells[:2]))
        is_prose = len(cells[0].split()) > 2 or ": " in cells[0]
        is_note = _NOTE.match(cells[0]) or (is_prose and get_extent(cells) == 1 < len(table.header))
        if is_note and footer_length == len(names) - 1:
            footer_length += 1
        elif not count_trailing_summaries(["Total", names[0]]):
            break
        elif count_trailing_summaries(names[:1]):
            footer_length = len(names)
    return names[len(names) - footer_length :]
