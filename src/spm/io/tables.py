"""Writes tables as text, Parquet or xlsx. Text is never evaluated as a spreadsheet formula."""

import io
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from spm._runtime.atomic_write import StrPath, write_atomically
from spm._validation.errors import InputError, Parameter
from spm._validation.frames import convert_to_pandas, is_pandas

if TYPE_CHECKING:
    import pandas as pd

# A formula prefix other than the sign of a number. Leading apostrophes are matched too, so that
# escaping is reversible for text that is already escaped.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*(?:[=@]|[+-](?!(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\Z|\Z)))")
_EXCEL_LIMITS = {"rows": 1_048_576, "columns": 16_384, "characters in a cell": 32_767}


def write_table(table: Any, target: StrPath | TextIO, index: bool = True) -> None:
    """Write a table to a file atomically, or to a text stream.

    Parameters
    ----------
    table : data frame or series
        A pandas, polars or Arrow table. Text that starts like a formula, such as ``=1+1``, gets a
        leading apostrophe in a text file and a text cell in a workbook.
    target : path or text stream
        The suffix selects the format: ``.csv``, ``.xlsx`` or ``.parquet``. Any other path, and a
        stream, is tab-separated. A further ``.gz`` compresses a text format.
    index : bool
        Whether to write the index of a pandas table as the first columns.
    """
    frame = _flatten_table(table, index)
    if not isinstance(target, str | os.PathLike):
        _escape_frame(frame).to_csv(target, sep="\t", index=False, lineterminator="\n")
        return
    name = Path(target).name.lower()
    with write_atomically(target) as temporary_path:
        if name.endswith(".xlsx"):
            temporary_path.write_bytes(_serialize_workbook(frame))
        elif name.endswith(".parquet"):
            _write_parquet(frame, temporary_path)
        else:
            _escape_frame(frame).to_csv(
                temporary_path,
                sep="," if name.endswith((".csv", ".csv.gz")) else "\t",
                index=False,
                lineterminator="\n",
                compression="gzip" if name.endswith(".gz") else None,
            )


def escape_formulas(cells: Iterable[Any]) -> list[Any]:
    """Prefix an apostrophe to each string that a spreadsheet would evaluate as a formula."""
    return [
        f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in cells
    ]


def unescape_formula(cell: str) -> str:
    """Invert `escape_formulas` for one cell."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _flatten_table(table: Any, index: bool) -> pd.DataFrame:
    """Convert to a pandas frame with one header row, whose index is not written."""
    has_index = is_pandas(table, "DataFrame") or is_pandas(table, "Series")
    frame = convert_to_pandas(table)
    if is_pandas(frame, "Series"):
        frame = frame.to_frame()
    if not is_pandas(frame, "DataFrame"):
        raise InputError(
            t"{Parameter('table')} must be a data frame or series, not {type(table).__name__}."
        )
    if frame.columns.nlevels > 1:
        frame = frame.set_axis([" ".join(map(str, name)).strip() for name in frame.columns], axis=1)
    if not (index and has_index):
        return frame
    names = ["" if name is None else name for name in frame.index.names]
    return frame.copy().reset_index(names=names, allow_duplicates=True)


def _escape_frame(frame: pd.DataFrame) -> pd.DataFrame:
    import pandas as pd

    escaped = frame.set_axis(escape_formulas(frame.columns), axis=1)
    for column_index, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OU":
            cells = escape_formulas(frame.iloc[:, column_index].tolist())
            # The object dtype prevents integers beside a missing value from becoming floats.
            escaped.isetitem(column_index, pd.Series(cells, frame.index, dtype=object).array)
    return escaped


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    columns = []
    for _, column in frame.items():
        try:
            columns.append(pa.array(column))
        except pa.ArrowInvalid, pa.ArrowTypeError, OverflowError:
            columns.append(pa.array(column.astype("str")))  # a Parquet column has a single type
    names = [str(name) or "index" for name in frame.columns]
    if len(set(names)) < len(names):
        duplicate = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"Parquet requires unique column names, but {duplicate!r} is repeated.")
    parquet.write_table(pa.table(columns, names), path)


def _serialize_workbook(frame: pd.DataFrame) -> bytes:
    import pandas as pd
    from openpyxl.utils.exceptions import IllegalCharacterError

    _check_excel_limits(frame)
    frame = frame.copy(deep=False)
    for column_index, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.DatetimeTZDtype):  # Excel's dates have no time zone
            frame.isetitem(column_index, frame.iloc[:, column_index].astype("str").array)
    # A zip file that fails on a full disk raises again in its finalizer, so it is built in memory.
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="openpyxl") as writer:
        try:
            frame.to_excel(writer, index=False)
        except IllegalCharacterError as error:
            raise ValueError(f"A control character in {error} Write a .tsv file.") from None
        for row in writer.book.active.iter_rows():
            for cell in row:
                if cell.data_type in "fe":  # openpyxl types "=1+1" as a formula, "#N/A" as an error
                    cell.data_type = "s"
    return content.getvalue()


def _check_excel_limits(frame: pd.DataFrame) -> None:
    cells = frame.select_dtypes(["object", "string", "category"]).to_numpy().ravel()
    max_cell_length = max(map(len, map(str, cells)), default=0)
    sizes = (len(frame) + 1, frame.shape[1], max_cell_length)
    for size, (unit, limit) in zip(sizes, _EXCEL_LIMITS.items(), strict=True):
        if size > limit:
            remedy = ", or transpose the table" if unit == "columns" else ""
            raise ValueError(
                f"The table has {size:,} {unit}, and Excel's limit is {limit:,}. "
                f"Write a .tsv or .parquet file{remedy}."
            )
