"""The lines of a delimited table, which pyarrow splits into cells."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from spm._runtime.atomic_write import StrPath
from spm._runtime.progress import Progress
from spm.io._headers import make_unique
from spm.io._limits import MAX_COLUMNS, MAX_TEXT_CELLS, check_shape
from spm.io._warnings import emit_read_warning
from spm.io.tables import unescape_formula

_BLANK_LINE = r'([\s\pZ,;|"]*|```\w*\s*)$'
_BLOCK_BYTES = 2**22
_MAX_HEAD_ROWS = 100
_MAX_HEAD_BYTES = 200_000
_MAX_LINES_PER_CELL = 200
_LOOKALIKES = str.maketrans("\u2010\u2013\u2014\u2212", "----", "\u200b\u2060\ufeff")


def clean_cell(cell: str) -> str:
    """Strip spaces and a formula escape, and give each accented letter one representation."""
    cell = cell.strip().replace("\n", " ")
    return unescape_formula(cell if cell.isascii() else unicodedata.normalize("NFC", cell))


def normalize_typography(text: str) -> str:
    """Return one spelling for texts that look alike, with any dash, spacing or letter width."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_LOOKALIKES).split())


def clean_columns(cells: pa.Array, rows: slice) -> NDArray[np.object_]:
    """Apply `clean_cell` once to each distinct cell, and reshape to columns x `rows`."""
    encoded = cells.dictionary_encode()
    distinct = np.array(list(map(clean_cell, encoded.dictionary.to_pylist())), object)
    return distinct[encoded.indices.to_numpy()].reshape(-1, rows.stop - rows.start)


@dataclass(frozen=True)
class Table:
    """Non-blank lines, with their line numbers. `header` is empty until the table is located."""

    path: StrPath
    lines: pa.LargeStringArray  # each line includes its line end
    line_numbers: NDArray[np.int32]
    delimiter: str = "\t"
    quote: str = '"'  # empty if there are no quotes, or they are ordinary characters
    header: list[str] = field(default_factory=list)

    @classmethod
    def from_bytes(cls, content: bytes, path: StrPath) -> Self:
        """Index the lines of UTF-8 text without copying it, and drop the blank ones."""
        codes = np.frombuffer(content, np.uint8)
        line_count = sum(int(np.count_nonzero(mask)) for _, mask in _match_byte(codes, "\n"))
        check_shape(line_count, 1, path)
        offsets = np.append(0, _find_byte(codes, "\n") + 1)
        if not content.endswith(b"\n"):
            offsets = np.append(offsets, len(content))
        lines = _wrap_lines(offsets, pa.py_buffer(content))
        line_numbers = np.arange(1, len(offsets), dtype=np.int32)
        table = cls(path, lines, line_numbers, quote='"' if b'"' in content else "")
        if content:
            table = table.drop_rows(table.find_rows(_BLANK_LINE, b' \t\n,;|"`\xc2'))
        if not content or not len(table):
            raise ValueError(f"{path} is empty. Export or download it again.")
        return table

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def names(self) -> list[str]:
        """The header, with a distinct and non-empty name for each column."""
        return make_unique(name or f"column {index}" for index, name in enumerate(self.header, 1))

    @cached_property
    def head(self) -> list[list[str]]:
        """The cells of enough leading rows to infer the layout."""
        return [self.get_cells(row) for row in self.get_head_rows()]

    def get_head_rows(self) -> range:
        sizes = np.diff(self._get_offsets()[: _MAX_HEAD_ROWS + 1]).cumsum()
        return range(min(len(sizes), max(5, int(sizes.searchsorted(_MAX_HEAD_BYTES)))))

    def locate_row(self, row: int) -> str:
        return f"{self.path}, line {self.line_numbers[row]}"

    def get_line(self, row: int) -> str:
        return str(self.lines[row].as_py().removesuffix("\n"))

    def find_rows(self, pattern: str, first_bytes: bytes) -> list[int]:
        """Return the rows that start with a match of an RE2 pattern, which ignores letter case.

        `first_bytes` lists the bytes that a match can start with, as a fast prefilter.
        """
        offsets = self._get_offsets()
        is_first_byte = np.isin(np.arange(256), list(first_bytes))
        rows = np.flatnonzero(is_first_byte[self._get_bytes()[offsets[:-1] - offsets[0]]])
        lines = self.lines if 4 * len(rows) > len(self) else self.lines.take(rows)
        is_match = pc.match_substring_regex(lines, f"(?i)^(?:{pattern})")
        matches = pc.indices_nonzero(is_match).to_numpy()
        return list((matches if lines is self.lines else rows[matches]).tolist())

    def find_comments(self) -> list[int]:
        return self.find_rows('"?#', b'"#')

    def slice_rows(self, start: int, end: int | None = None, **changes: Any) -> Self:
        rows = slice(start, end)
        return replace(
            self, lines=self.lines[rows], line_numbers=self.line_numbers[rows], **changes
        )

    def drop_rows(self, rows: Sequence[int]) -> Self:
        if not len(rows):
            return self
        keep_mask = np.ones(len(self), bool)
        keep_mask[list(rows)] = False
        lines = self.lines.filter(keep_mask)
        return replace(self, lines=lines, line_numbers=self.line_numbers[keep_mask])

    def split_row(self, row: int) -> list[str]:
        line = self.get_line(row)
        if len(line) > MAX_COLUMNS:
            check_shape(1, line.count(self.delimiter) + 1, self.locate_row(row))
        if self.delimiter != " " and not (self.quote and self.quote in line):
            return line.split(self.delimiter)
        try:
            return next(self._make_reader([line.strip(" ")]), [])
        except csv.Error as error:
            raise ValueError(f"{self.locate_row(row)}: {error}. Check its quotes.") from None

    def get_cells(self, row: int) -> list[str]:
        line = self.get_line(row)
        is_plain = line.isascii() and "'" not in line and "\n" not in line
        return list(map(str.strip if is_plain else clean_cell, self.split_row(row)))

    def fit_row(self, row: int, min_cell_count: int = 0) -> list[str]:
        """Return one raw cell for each header cell. A short row is padded, or rejected."""
        cells, width = self.split_row(row), len(self.header)
        if len(cells) < min_cell_count or "".join(cells[width:]).strip():
            remedy = (
                "The file may be truncated; write NA for a missing value."
                if len(cells) < width
                else f"Name every column, and quote the cells that contain {self.delimiter!r}."
            )
            raise ValueError(
                f"{self.locate_row(row)}: expected {width:,} cells, as in the header, but found "
                f"{len(cells):,}. {remedy}"
            )
        return cells[:width] + [""] * (width - len(cells))

    def iterate_slices(self) -> Iterator[tuple[slice, Self]]:
        """Yield consecutive blocks of rows, which bound the memory that parsing needs."""
        offsets, start = self._get_offsets(), 0
        with Progress("Reading", len(self), "rows") as progress:
            while start < len(self):
                end = min(int(offsets.searchsorted(offsets[start] + _BLOCK_BYTES)), len(self))
                yield slice(start, end), self.slice_rows(start, end)
                progress.show(start := end)

    def split_cells(self, groups: list[Sequence[int]], min_cell_count: int = 0) -> list[pa.Array]:
        """Return, for each group of column indices, the raw cells in column-major order."""
        width = len(self.header)
        # pyarrow's cost per column dominates in a wide table, so that is parsed as one column.
        is_wide = width > 8 * len(self) and set(self._count_byte(self.delimiter)) == {width - 1}
        if is_wide and (columns := self._parse_csv((len(self) * width, 1))):
            starts = np.arange(len(self)) * width
            indices = (np.add.outer(np.array(group, int), starts).ravel() for group in groups)
            return list(map(columns[0].take, indices))
        columns = self._split_columns(min_cell_count)
        return [
            pa.chunked_array([columns[i] for i in group], pa.string()).combine_chunks()
            for group in groups
        ]

    def read_columns(self, indices: Sequence[int]) -> list[pa.ChunkedArray]:
        """Return the raw cells of the columns at `indices`."""
        check_shape(len(self), len(self.header), self.path)
        split_blocks = (block._split_columns(0) for _, block in self.iterate_slices())
        blocks = [[columns[index] for index in indices] for columns in split_blocks]
        return [pa.chunked_array(chunks) for chunks in zip(*blocks, strict=True)]

    def read_text_frame(self) -> pd.DataFrame:
        """Return all cells as clean text, except the columns that have no name and no content."""
        check_shape(len(self), len(self.header), self.path, MAX_TEXT_CELLS)
        cells = np.empty((len(self.header), len(self)), object)
        for rows, block in self.iterate_slices():
            cells[:, rows] = clean_columns(block.split_cells([range(len(cells))])[0], rows)
        frame = pd.DataFrame(cells.T, columns=self.names, dtype=object, copy=False)
        return frame.loc[:, [bool(name) or any(cells[i]) for i, name in enumerate(self.header)]]

    def join_quoted_lines(self) -> Self:
        """Merge the lines that a quoted cell spans into one row."""
        if not self.quote:
            return self
        is_row_start = np.ones(len(self), bool)
        quote_counts = [block._count_byte(self.quote) for _, block in self.iterate_slices()]
        for row in np.flatnonzero(np.concatenate(quote_counts) % 2):
            if is_row_start[row]:
                is_row_start[row + 1 : row + self._count_record_lines(int(row))] = False
        offsets = self._get_offsets()[np.append(is_row_start, True)]
        lines = _wrap_lines(offsets, self.lines.buffers()[2])
        return replace(self, lines=lines, line_numbers=self.line_numbers[is_row_start])

    def _count_record_lines(self, row: int) -> int:
        """Count the lines of the record that starts at `row`, and reject stray quotes."""
        rows = range(row, min(row + _MAX_LINES_PER_CELL, len(self)))
        reader = self._make_reader(map(self.get_line, rows), strict=True)
        location, width = self.locate_row(row), 0
        try:
            width = len(next(reader))
        except csv.Error:
            if reader.line_num > 1 or row == len(self) - 1:
                raise ValueError(
                    f"{location}: a quote opens here and is not closed. Close or remove it."
                ) from None
        lines = list(map(self.get_line, rows[: reader.line_num]))
        # Ditto or inch marks can pair up, and enclose the complete rows between them.
        if min(len(lines), width) > 1 and {x.count(self.delimiter) for x in lines} == {width - 1}:
            last_number = self.line_numbers[row + len(lines) - 1]
            cause = f"a quoted cell runs to line {last_number}, over what look like rows"
            if self.delimiter == "\t" or width > 2:  # prose seldom has such regular commas
                raise ValueError(f"{location}: {cause}. Remove the stray quotes.")
            emit_read_warning(location, f"{cause}. If they are, remove the stray quotes.")
        return len(lines)

    def _split_columns(self, min_cell_count: int) -> list[pa.Array]:
        if columns := self._parse_csv((len(self), len(self.header))):
            return columns
        rows = [self.fit_row(row, min_cell_count) for row in range(len(self))]
        return [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]

    def _parse_csv(self, shape: tuple[int, int]) -> list[pa.Array]:
        """Return the columns, or none if the rows are ragged or have padding before a quote."""
        content = self._get_bytes().tobytes()
        content += b"" if content.endswith(b"\n") else b"\n"
        if self.delimiter == " " and b"  " in content:
            return []
        may_be_padded = self.delimiter != " " and b'"' in content and b' "' in content
        if may_be_padded and re.search(rb' "(?<![^\t\n,;| ] ")', content):
            return []
        if shape[0] > len(self):
            content = content.translate(bytes.maketrans(self.delimiter.encode(), b"\n"))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(content) + 1, autogenerate_column_names=True
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    quote_char=self.quote or False,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(default_column_type=pa.string(), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return []
        return list(table.to_batches()[0].columns) if table.shape == shape else []

    def _count_byte(self, character: str) -> NDArray[np.intp]:
        """Count an ASCII character in each row."""
        offsets, indices = self._get_offsets(), _find_byte(self._get_bytes(), character)
        return np.diff(indices.searchsorted(offsets - offsets[0]))

    def _get_offsets(self) -> NDArray[np.int64]:
        offsets = np.frombuffer(self.lines.buffers()[1], np.int64)
        return offsets[self.lines.offset : self.lines.offset + len(self) + 1]

    def _get_bytes(self) -> NDArray[np.uint8]:
        offsets = self._get_offsets()
        return np.frombuffer(self.lines.buffers()[2], np.uint8)[offsets[0] : offsets[-1]]

    def _make_reader(self, lines: Any, strict: bool = False) -> Any:
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=strict)


def _match_byte(codes: NDArray[np.uint8], character: str) -> Iterator[tuple[int, Any]]:
    """Yield the offset and mask of each block, which avoids a mask of the whole file."""
    for start in range(0, len(codes) + 1, _BLOCK_BYTES):
        yield start, codes[start : start + _BLOCK_BYTES] == ord(character)


def _find_byte(codes: NDArray[np.uint8], character: str) -> NDArray[np.intp]:
    blocks = _match_byte(codes, character)
    return np.concatenate([start + np.flatnonzero(mask) for start, mask in blocks])


def _wrap_lines(offsets: NDArray[np.int64], content: pa.Buffer) -> pa.LargeStringArray:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), content)
