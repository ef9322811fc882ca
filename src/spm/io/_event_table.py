"""Reads selected columns of an event log from a text file, a workbook or a Parquet file."""

import io
import os
from collections.abc import Generator, Hashable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from isal import igzip, isal_zlib

from spm._runtime.atomic_write import StrPath
from spm.io._layout import locate_table
from spm.io._limits import check_shape, check_size
from spm.io._source import Source, file_format, open_source
from spm.io._warnings import report_dropped
from spm.mining._events.time_columns import HEAD_ROW_COUNT, format_cells
from spm.mining._events.time_parser import infer_arrow_type
from spm.mining._events.values import convert_arrow_table

_BLOCK_BYTES = 2**22
_PARQUET_BATCH_ROWS = 2**18
_MIN_STREAMED_BYTES = 2**22
_EXCERPT_BYTES = 2**14

type EventTable = TextTable | ParquetTable


def open_event_file(path: StrPath, sheet: str | None) -> EventTable:
    """Open a file. A large one is not loaded into memory as a whole."""
    if os.path.isfile(path) and os.path.getsize(path) >= _MIN_STREAMED_BYTES:
        check_size(os.path.getsize(path), path)
        with suppress(_IrregularTableError):
            match file_format(path):
                case "Parquet":
                    return ParquetTable(path, os.fspath(path))
                case "table":
                    return StreamedTable(path)
    return open_event_source(open_source(path, sheet))


def open_event_source(source: Source) -> EventTable:
    if source.format == "Parquet":
        return ParquetTable(source.path, pa.BufferReader(source.content))
    if source.format != "table":
        raise source.make_content_error("table of events")
    return TextTable(source)


class TextTable:
    """`head` contains the first rows as clean text. Errors and reports give line numbers."""

    def __init__(self, source: Source) -> None:
        self.path = source.path
        self._table = locate_table(source)
        self.may_group_digits = self._table.delimiter == ";"  # 1.234 may be an integer
        names = self._table.names
        rows = [(row + [""] * len(names))[: len(names)] for row in self._table.head]
        self.head = pd.DataFrame(rows, columns=names, dtype=object)

    def read_columns(self, names: list[Hashable], time_name: Hashable | None) -> pd.DataFrame:
        """Return raw text. A subclass may already convert the column `time_name`."""
        columns = self._table.read_columns(list(map(list(self.head).index, names)))
        return convert_arrow_table(pa.table(columns, names))

    def locate_row(self, row: int) -> str:
        return f"{self.path}, line {self._get_line_numbers(row)}"

    def report_dropped(self, rows: Any, reason: str) -> None:
        report_dropped(self.path, self._get_line_numbers(rows), "line", reason)

    def _get_line_numbers(self, rows: Any) -> Any:
        return self._table.line_numbers[rows]


class _IrregularTableError(Exception):
    """A file that requires the general reader."""


class StreamedTable(TextTable):
    """A plain or gzipped UTF-8 file with one row per line, which is parsed in blocks.

    Its layout is located in its first lines. If a block has comments or rows of another length, or
    the last lines are a footer, the file is read again as a `TextTable`.
    """

    def __init__(self, path: StrPath) -> None:
        with closing(_read_blocks(path)) as blocks:
            start = next(blocks) + next(blocks, b"")
        head_lines = islice(io.BytesIO(start), HEAD_ROW_COUNT + 1)
        self._start = b"".join(head_lines)
        super().__init__(_check_excerpt(path, self._start))
        self._is_streamed = True

    def read_columns(self, names: list[Hashable], time_name: Hashable | None) -> pd.DataFrame:
        text_types = dict.fromkeys(names, pa.large_string())
        candidates = [text_types]
        if time_name is not None:
            times = pa.array(filter(None, self.head[time_name]), pa.string())
            if time_type := infer_arrow_type(times):
                candidates.insert(0, text_types | {time_name: time_type})
        with suppress(_IrregularTableError):
            for column_types in candidates:
                with suppress(pa.ArrowInvalid):
                    return convert_arrow_table(pa.concat_tables(self._parse_blocks(column_types)))
        self._table, self._is_streamed = locate_table(open_source(self.path)), False
        return super().read_columns(names, time_name)

    def _get_line_numbers(self, rows: Any) -> Any:
        return rows + 2 if self._is_streamed else super()._get_line_numbers(rows)

    def _parse_blocks(self, column_types: dict[Hashable, pa.DataType]) -> Iterator[pa.Table]:
        delimiter, row_count = self._table.delimiter, 0
        is_all_text = set(column_types.values()) == {pa.large_string()}
        padded_quote = f'{delimiter} "'.encode()
        options = (
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=3 * _BLOCK_BYTES, column_names=self._table.names
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                include_columns=list(column_types), column_types=column_types, null_values=[""]
            ),
        )
        with closing(_read_blocks(self.path)) as blocks:
            header = next(blocks).removeprefix(b"\xef\xbb\xbf")
            end = b""
            for block in blocks:
                # A repeated header is detected by the parser if a column is not text.
                if b"\0" in block or (is_all_text and header in block):
                    raise _IrregularTableError
                if b"#" in block and (b"\n#" in b"\n" + block):
                    raise _IrregularTableError
                options[2].check_utf8 = not block.isascii()
                table = pyarrow.csv.read_csv(pa.BufferReader(block), *options)
                if b'"' in block and (padded_quote in block or len(table) != block.count(b"\n")):
                    raise _IrregularTableError
                check_shape(row_count := row_count + len(table), len(column_types), self.path)
                end = (end + block[-_EXCERPT_BYTES:])[-_EXCERPT_BYTES:]
                yield table
        _check_excerpt(self.path, self._start + end.partition(b"\n")[2])


def _read_blocks(path: StrPath) -> Generator[bytes]:
    """Yield the first line, then blocks of whole lines without the blank lines at the end."""
    with open(path, "rb") as raw_file:
        is_compressed = raw_file.peek(2).startswith(b"\x1f\x8b")
        file = igzip.GzipFile(fileobj=raw_file) if is_compressed else raw_file
        try:
            yield _read_line(file)
            while block := _read_block(file, is_compressed):
                check_size(file.tell(), path, raw_file.tell())
                yield block if file.peek(1) else block.rstrip(b"\r\n") + b"\n"
        except EOFError, igzip.BadGzipFile, isal_zlib.error:  # type: ignore[misc]
            raise _IrregularTableError from None


def _read_block(file: Any, is_compressed: bool) -> Any:
    if is_compressed:
        return file.read(_BLOCK_BYTES) + _read_line(file)
    start = file.tell()  # finding the end first avoids a copy
    file.seek(_BLOCK_BYTES, os.SEEK_CUR)
    size = _BLOCK_BYTES + len(_read_line(file))
    file.seek(start)
    return file.read(size)


def _read_line(file: Any) -> bytes:
    line: bytes = file.readline(_BLOCK_BYTES)
    if len(line) == _BLOCK_BYTES:
        raise _IrregularTableError
    return line


def _check_excerpt(path: StrPath, lines: bytes) -> Source:
    """Return the lines as a source, if the first is a header and all others are rows."""
    try:
        text = lines.decode("utf-8-sig").replace("\r\n", "\n").rstrip("\n")
        source = Source(path, "table", text.encode())
        table = locate_table(source, report=False)
    except ValueError:
        raise _IrregularTableError from None
    is_regular = len(table) == text.count("\n") and table.line_numbers[0] == 2
    if not is_regular or table.delimiter == " " or "\0" in text or "\r" in text:
        raise _IrregularTableError
    return source


class ParquetTable:
    """The interface of `TextTable`. Columns keep their types, and rows are numbered from 1."""

    may_group_digits = False

    def __init__(self, path: StrPath, file: str | pa.NativeFile) -> None:
        from pyarrow import parquet

        self.path = path
        with self._translate_errors():
            self._file = parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            names = self._file.schema_arrow.names
            check_shape(self._file.metadata.num_rows, len(names), path)
            head = next(self._file.iter_batches(HEAD_ROW_COUNT, use_threads=False), None)
            if head is None:
                raise ValueError(f"{path}: the table has a header, but no rows.")
            self.head = format_cells(head.to_pandas(ignore_metadata=True))

    def read_columns(self, names: list[Hashable], time_name: Hashable | None) -> pd.DataFrame:
        with self._translate_errors():
            # pandas stores text with 64-bit offsets. Converting each batch limits peak memory.
            fields = map(self._file.schema_arrow.field, names)
            schema = pa.schema(
                field.with_type(pa.large_string()) if field.type == pa.string() else field
                for field in fields
            )
            batches = self._file.iter_batches(_PARQUET_BATCH_ROWS, columns=names, use_threads=False)
            return convert_arrow_table(
                pa.Table.from_batches(
                    (batch.select(names).cast(schema) for batch in batches), schema
                )
            )

    def locate_row(self, row: int) -> str:
        return f"{self.path}, row {row + 1}"

    def report_dropped(self, rows: Any, reason: str) -> None:
        report_dropped(self.path, rows + 1, "row", reason)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError, UnicodeError) as error:
            raise ValueError(f"{self.path} is not a readable Parquet file: {error}") from None
