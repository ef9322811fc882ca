"""Parses numbers with either decimal separator, digit grouping, and missing-value codes."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from string.templatelib import Template

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from spm._validation.errors import InputError, Parameter
from spm._validation.missing_values import MISSING_NUMBER_CODES, is_missing

# Matches more than is parsed: "<0.5" is an invalid value, not an annotation.
_NUMBER_LIKE = re.compile(
    r"[<>=~(\s]*[-+]?(?:[.,]?\d[\d.,'\s]*(?:e[-+]?\d+)?[%)*-]?|inf(?:inity)?)", re.IGNORECASE
)
_GROUP_SEPARATORS = {".": r"[, ']", ",": r"[. ']"}
_NUMBER_SYNTAX = {
    decimal: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)"
        r"(?:[eE][-+]?\d{1,3})?|[-+]?(?i:inf(?:inity)?)",
        re.ASCII,
    )
    for decimal, group in _GROUP_SEPARATORS.items()
}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019", "--'")
_MISSING_CELLS = pa.array(
    {case(code) for code in MISSING_NUMBER_CODES for case in (str, str.upper)}
)
_AMBIGUOUS_NUMBER = r"^\s*[-+\x{2212}]?[1-9]\d{0,2}[.,]\d{3}\s*$"
_DECIMAL_REMEDY = t"Set {Parameter('decimal')} to '.' or ','."

type CellLocator = Callable[[int], str]


def is_missing_number(cell: str) -> bool:
    return is_missing(cell, MISSING_NUMBER_CODES)


def is_number_like(cell: str) -> bool:
    return bool(_NUMBER_LIKE.fullmatch(_normalize_number(cell)))


def are_measurements(cells: Sequence[str]) -> bool:
    """Whether all cells are numbers and some have a fractional part, which ids do not."""
    return all(map(is_number_like, cells)) and any(re.search(r"[.,]\d*[1-9]", c) for c in cells)


def contains_any(cells: pa.Array, characters: bytes) -> bool:
    """Search the data buffer, which is faster than a kernel. A slice may give a false positive."""
    codes = np.frombuffer(cells.buffers()[2] or b"", np.uint8)
    return any((codes == character).any() for character in characters)


def infer_decimal(
    blocks: Iterable[tuple[pa.Array, CellLocator]],
    may_group: bool = False,
    remedy: str | Template = _DECIMAL_REMEDY,
) -> str:
    """Return the decimal separator of the first cell that is valid with only one of the two.

    If there is none, 1,234 is an error. So is 1.234 beside 987 if `may_group`, because a German
    table of counts writes thousands in this way.
    """
    example, location, has_hundreds = "", "", False
    for cells, locate_cell in blocks:
        is_ambiguous = pc.match_substring_regex(cells, _AMBIGUOUS_NUMBER)
        for cell in cells.filter(pc.and_not(pc.match_substring_regex(cells, "[.,]"), is_ambiguous)):
            text = _normalize_number(cell.as_py())
            valid = [key for key, syntax in _NUMBER_SYNTAX.items() if syntax.fullmatch(text)]
            if len(valid) == 1:
                return valid[0]
        ambiguous = cells.filter(is_ambiguous)
        if len(ambiguous) and "," not in example:
            cell = ambiguous[max(0, pc.match_substring(ambiguous, ",").index(True).as_py())]
            example, location = cell.as_py().strip(), locate_cell(cells.index(cell).as_py())
        if "." in example and not may_group:
            return "."
        has_hundreds |= pc.any(pc.match_substring_regex(cells, r"^\d{3}$"), min_count=0).as_py()
    if "," in example or (example and has_hundreds):
        raise InputError(
            t"{location}: {example!r} may contain a decimal or a thousands separator, and no "
            t"other number decides it. {remedy}"
        )
    return "."


def parse_numbers(
    cells: pa.Array | Sequence[str], locate_cell: CellLocator, decimal: str | None = None
) -> NDArray[np.float64]:
    """Convert text to finite floats and NaN. `locate_cell(index)` names a cell in an error."""
    cells = cells if isinstance(cells, pa.Array) else pa.array(cells, pa.string())
    decimal = decimal or infer_decimal([(cells, locate_cell)])
    if decimal == "." or not contains_any(cells, b"."):
        with suppress(pa.ArrowInvalid):
            numbers = _mask_missing_cells(cells)
            if decimal == ",":
                numbers = pc.replace_substring(numbers, ",", ".")
            if contains_any(numbers, b" "):
                numbers = pc.ascii_trim_whitespace(numbers)
            values = numbers.cast(pa.float64()).to_numpy(zero_copy_only=False)
            if not np.isinf(values).any():
                return np.asarray(values)
    encoded = cells.dictionary_encode()
    values = np.empty(len(encoded.dictionary))
    for index, cell in enumerate(encoded.dictionary.to_pylist()):
        try:
            values[index] = _parse_number(cell, decimal)
        except ValueError as error:
            raise ValueError(f"{locate_cell(cells.index(cell).as_py())}: {error}") from None
    return np.asarray(values[encoded.indices.to_numpy()])


def _mask_missing_cells(cells: pa.Array) -> pa.Array:
    """Set missing-value codes to null. Only cells that do not end in a digit are looked up."""
    offsets = np.frombuffer(cells.buffers()[1], np.int32)[cells.offset :][: len(cells) + 1]
    codes = np.frombuffer(cells.buffers()[2] or b" ", np.uint8)
    is_missing_cell = (codes[offsets[1:] - 1] - ord("0") > 9) | (offsets[1:] == offsets[:-1])
    is_missing_cell[is_missing_cell] = pc.is_in(cells.filter(is_missing_cell), _MISSING_CELLS)
    return pc.if_else(is_missing_cell, None, cells) if is_missing_cell.any() else cells


def _parse_number(cell: str, decimal: str) -> float:
    text = _normalize_number(cell)
    if is_missing_number(text):
        return np.nan
    if not _NUMBER_SYNTAX[decimal].fullmatch(text):
        raise ValueError(
            f"{text[:40]!r} is not a number with {decimal!r} as its decimal separator. "
            "Correct it, or leave it empty if it is unknown."
        )
    value = float(re.sub(_GROUP_SEPARATORS[decimal], "", text).replace(decimal, "."))
    if abs(value) == np.inf:
        raise ValueError(
            "the value is infinite. If it is the log of zero, add 1 before taking logs; if it is "
            "unknown, leave it empty."
        )
    return value


def _normalize_number(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).translate(_TYPOGRAPHY)
    return cell.strip()
