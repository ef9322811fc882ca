"""The readers' size limits, which docs/formats.md lists."""

from spm._runtime.atomic_write import StrPath
from spm._validation.errors import InputError

MAX_BYTES = 8 * 2**30
# Real tables compress 2 to 50 times, and a run of one byte 1,000 times.
MAX_COMPRESSION_RATIO = 200
MAX_UNCHECKED_BYTES = 64 * 2**20
MAX_ROWS = 20_000_000
MAX_COLUMNS = 1_000_000
MAX_VALUES = 1_000_000_000
MAX_TEXT_CELLS = 100_000_000


def check_size(byte_count: int, path: StrPath, compressed_count: int = MAX_BYTES) -> None:
    """Reject content that is too large, or that expands far more than real data does."""
    if byte_count > MAX_BYTES:
        raise InputError(f"{path} contains more than 8 GiB, which is the limit. Split it.")
    if byte_count > max(MAX_UNCHECKED_BYTES, MAX_COMPRESSION_RATIO * compressed_count):
        raise InputError(
            f"{path} decompresses to more than {MAX_COMPRESSION_RATIO} times its size, which is "
            "the limit. If you trust it, decompress it first, or save it as plain text."
        )


def check_shape(
    row_count: int, column_count: int, location: StrPath, max_cells: int = MAX_VALUES
) -> None:
    for count, limit, unit in [
        (row_count, MAX_ROWS, "rows"),
        (column_count, MAX_COLUMNS, "columns"),
        (row_count * column_count, max_cells, "cells"),
    ]:
        if count > limit:
            raise InputError(
                f"{location}: {count:,} {unit} are past the limit of {limit:,}. Split the table."
            )
