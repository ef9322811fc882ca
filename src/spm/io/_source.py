"""The first steps of every reader: open, decompress, decode, and detect the format."""

import io
import os
import re
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

from isal import igzip, isal_zlib

from spm._runtime.atomic_write import StrPath
from spm.io._limits import check_size

if TYPE_CHECKING:
    from spm.io._table import Table

_CHUNK_BYTES = 2**24
_PREFIX_BYTES = 2**21
# A table has too few non-ASCII letters to choose among all code pages.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_BINARY_FORMATS = {
    b"PK\x03\x04": "xlsx",
    b"\xd0\xcf\x11\xe0": "xls",
    b"\x89HDF": "h5ad",
    b"PAR1": "Parquet",
}
_UNSUPPORTED_FORMATS = {
    rb"X\n\0\0\0|RD[XA]\d\n": "R data. Export it from R with write.table",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|(?s:.{257})ustar": "an archive, but not gzip. Extract it",
    rb"\s*+(?i:<!doctype html|<html)": "a web page. Download the data file itself",
    rb'\s*+\{\s*+"': "JSON, as a model is. Pass a table or another data format",
    rb"%%MatrixMarket": "a Matrix Market file, which has no names. Save it as .h5ad",
}
_TEXT_FORMATS = {
    "series matrix": rb'(?:[^\n]*+\n){0,2000}?"?!'
    rb'(?:series_matrix_table_begin|(?:Series|Sample)_title"?[\t,;])',
    "SOFT": rb"\s*+\^(?:DATABASE|PLATFORM|SERIES|SAMPLE|DATASET|Annotation)"
    rb"|(?:[^\n]*+\n){0,20000}?!platform_table_begin",
    "GCT": rb'\s*+"?#\d\.\d"?[ \t,;"]*+\n',
    "CLS": rb"\s*+(?:\d++[ \t]++\d++[ \t]++1\s*+#|#numeric\s)",
    "ARFF": rb"(?:\s*+%.*+)*+\s*+@(?:relation|attribute)\s",
    "SPMF": rb"(?:\s*+[#%@].*+)*+\s*+(?:<\d++> *+)?(?:\d++(?:\[\d++\])?[ \t]++)++-1"
    rb"(?:[ \t]++(?:-[12]|[\d<>\[\]]++|SUtility:\S++))*+[ \t]*+(?:\n|\Z)",
}


@dataclass(frozen=True)
class Source:
    """A file that has been read once, so that `path` may be a pipe."""

    path: StrPath
    format: str
    content: bytes  # UTF-8, except for h5ad and Parquet; empty for an h5ad that can be reopened
    is_workbook: bool = False

    @cached_property
    def lines(self) -> Table:
        from spm.io._table import Table  # read_spmf and read_gmt need no pyarrow

        return Table.from_bytes(self.content, self.path)

    def make_content_error(self, expected: str) -> ValueError:
        if self.format == "SOFT":
            return ValueError(
                f"{self.path} is a GEO SOFT or platform file, from which only the probe annotation "
                "is read. Pass it as the annotation, and read values and samples from the series "
                "matrix (GSE..._series_matrix.txt.gz)."
            )
        return ValueError(f"{self.path} is in {self.format} format, which contains no {expected}.")


def file_format(path: StrPath) -> str:
    """Detect a file's format from its first bytes, whatever its name.

    Parameters
    ----------
    path : path
        A plain or gzipped file.

    Returns
    -------
    str
        One of "table", "xlsx", "xls", "Parquet", "series matrix", "SOFT", "GCT", "CLS", "ARFF",
        "h5ad" and "SPMF".
    """
    prefix = _read_bytes(path, _PREFIX_BYTES)
    return _detect_binary_format(prefix, path) or _detect_text_format(
        _convert_to_utf8(prefix, path)
    )


def open_source(path: StrPath, sheet: str | None = None) -> Source:
    """Read a file. A workbook's sheet becomes text, because any text format can be saved as one."""
    if os.path.isfile(path):
        with open(path, "rb") as file:
            if _BINARY_FORMATS.get(file.read(4)) == "h5ad":
                return Source(path, "h5ad", b"")
    content = _read_bytes(path)
    binary_format = _detect_binary_format(content, path)
    if binary_format in ("h5ad", "Parquet"):
        return Source(path, binary_format, content)
    if binary_format:
        from spm.io._formats.workbook import read_sheet

        content = read_sheet(content, path, sheet)
    content = _convert_to_utf8(content, path)
    return Source(path, _detect_text_format(content), content, is_workbook=bool(binary_format))


def read_utf8(path: StrPath) -> bytes:
    """Return a text file as UTF-8 with "\\n" line ends and no byte-order mark."""
    return _convert_to_utf8(_read_bytes(path), path)


def _read_bytes(path: StrPath, max_count: int | None = None) -> bytes:
    with open(path, "rb") as file:
        check_size(os.fstat(file.fileno()).st_size, path)
        is_compressed = file.peek(2).startswith(b"\x1f\x8b")
        if not is_compressed and os.path.isfile(path):
            return file.read(max_count)
        content = io.BytesIO()
        stream = igzip.GzipFile(fileobj=file) if is_compressed else file
        try:
            for chunk in iter(partial(stream.read, max_count or _CHUNK_BYTES), b""):
                content.write(chunk)
                if max_count:
                    break
                check_size(content.tell(), path, (file if file.seekable() else content).tell())
        except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise ValueError(
                f"{path} is a damaged or incomplete gzip file ({error}). Download or copy it again."
            ) from None
        return content.getvalue()


def _convert_to_utf8(content: bytes, path: StrPath) -> bytes:
    if not content.isascii():
        import charset_normalizer

        # A table is not prose: scored as prose, valid UTF-8 can lose to a code page. So nothing is
        # sampled, and the first encoding that decodes all the bytes wins.
        match = charset_normalizer.from_bytes(
            content, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
        ).best()
        content = b"\0" if match is None else str(match).encode()
    if (index := content.find(b"\0")) >= 0:
        line_number = content.count(b"\n", 0, index) + 1
        raise ValueError(
            f"{path} is not a text file: line {line_number} has a NUL byte. Save it as UTF-8 text."
        )
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def _detect_binary_format(content: bytes, path: StrPath) -> str | None:
    for signature, description in _UNSUPPORTED_FORMATS.items():
        if re.match(signature, content):
            raise ValueError(f"{path} is {description}.")
    return _BINARY_FORMATS.get(content[:4])


def _detect_text_format(content: bytes) -> str:
    prefix = content[:_PREFIX_BYTES]
    for name, signature in _TEXT_FORMATS.items():
        if re.match(signature, prefix, re.IGNORECASE):
            return name
    return "table"
