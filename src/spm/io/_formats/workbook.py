"""Excel workbooks, through calamine."""

import csv
import datetime
import io
import re
import zipfile
from typing import Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from spm._runtime.atomic_write import StrPath
from spm._validation.errors import InputError, Parameter
from spm._validation.messages import format_values
from spm.io._headers import match_column
from spm.io._limits import check_size
from spm.io._warnings import emit_read_warning

# A formula whose saved value is empty text has t="str".
_UNSAVED_FORMULA = re.compile(rb'<f>(?<!t="str"><f>)[^<]*+</f>(?:<v ?/>|<v></v>)?</c>')
_ROW_OF_CELLS = re.compile(r"^\t*+[^\t\n]++\t++[^\t\n]", re.MULTILINE)


def read_sheet(content: bytes, path: StrPath, sheet: str | None) -> bytes:
    """Return `sheet`, or the first visible sheet that contains a table, as tab-separated text."""
    try:
        if content.startswith(b"PK"):
            _check_archive(content, path)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [item for item in workbook.sheets_metadata if item.typ == SheetTypeEnum.WorkSheet]
        names = [item.name for item in sheets if item.visible == SheetVisibleEnum.Visible]
        if sheet is not None:
            if (name := match_column(workbook.sheet_names, sheet)) is None:
                available = format_values(workbook.sheet_names, 30)
                raise InputError(f"{path} has no sheet {sheet!r}. It has {available}.")
            names = [name]
        texts = {}
        for name in names:
            texts[name] = _format_sheet(workbook.get_sheet_by_name(name, load_merged_cells=False))
            if len(_ROW_OF_CELLS.findall(texts[name], 0, 2**20)) > 1:
                break
        else:  # no table, but perhaps a list
            name = max(texts, key=lambda name: len(texts[name].split()), default="")
    except MemoryError, InputError:
        raise
    except Exception as error:  # zipfile and calamine raise many types on a damaged file
        raise ValueError(
            f"{path} cannot be read as an xlsx workbook or an xls workbook ({error}). Extract it "
            "if it is a zip archive. Save it as xlsx or CSV, without a password."
        ) from None
    if others := [other for other in names if other != name and texts.get(other, "?").strip()]:
        remedy = t"Set {Parameter('sheet')} to read {format_values(others)} instead."
        emit_read_warning(path, t"read sheet {name!r}. {remedy}")
    return texts.get(name, "").encode()


def _check_archive(content: bytes, path: StrPath) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), path, len(content))
        for name in archive.namelist():
            markup = archive.read(name) if name.startswith("xl/worksheets/") else b""
            if re.search(rb'<row r="\d{8}', markup):
                raise InputError(f"{path} has a row past Excel's limit of 1,048,576 rows.")
            if _UNSAVED_FORMULA.search(markup):
                remedy = "Open and save the workbook in a spreadsheet program."
                emit_read_warning(path, f"formulas with no saved value are read as empty. {remedy}")


def _format_sheet(sheet: Any) -> str:
    text = io.StringIO()
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(map(_format_cell, row) for row in rows)
    return text.getvalue()


def _format_cell(value: Any) -> Any:
    if isinstance(value, float):  # a workbook stores the id 7157 as a float
        return int(value) if value.is_integer() and abs(value) < 1e16 else value
    if isinstance(value, str):
        return " ".join(value.splitlines())
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return getattr(value, "value", value)  # an error cell's code, such as #NUM!
