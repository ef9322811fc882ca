"""The codes that mean "no value". Codes are compared stripped and in lower case.

The sets differ only where a code is a real value in that role: `NA` is a valid sample id, `None`
and `-` are valid classes (no treatment; receptor-negative), and -666 is a valid intensity.
"""

from typing import Any

_NULL_CODES = frozenset({"", "null", "(null)", "<null>", "[null]", "\\n", "nan", "<na>"})
_NOT_AVAILABLE_CODES = frozenset(
    {"n/a", "#n/a", "#na", "#nv", "n.a.", "?", ".", "--", "---", "'--"}
)
_SPREADSHEET_ERROR_CODES = frozenset({"#null!", "#value!", "#ref!", "#div/0!", "#num!", "#name?"})
# The null values of programming languages other than SQL.
_LANGUAGE_CODES = frozenset({"none", "nil", "undefined"})
# GCT 1.3 writes -666; cBioPortal and TCGA write bracketed reasons; GDC writes "not reported".
_ANNOTATION_CODES = frozenset(
    {
        "-666",
        "-666.0",
        "[not available]",
        "[not applicable]",
        "[not evaluated]",
        "[not reported]",
        "[not submitted]",
        "[unknown]",
        "[pending]",
        "[discrepancy]",
        "[completed]",
        "[redacted]",
        "not available",
        "not reported",
    }
)
_COMMON_CODES = _NULL_CODES | _NOT_AVAILABLE_CODES | _SPREADSHEET_ERROR_CODES

# Web servers log an unknown user as "-", and Google Analytics as "(not set)".
MISSING_ID_CODES = _COMMON_CODES | _LANGUAGE_CODES | {"-", "(not set)"}
MISSING_LABEL_CODES = _COMMON_CODES | _ANNOTATION_CODES | {"na"}
MISSING_GENE_CODES = MISSING_LABEL_CODES | {"none", "-"}
# Among values, a spreadsheet error such as the result of LOG(0) is reported instead.
MISSING_NUMBER_CODES = MISSING_GENE_CODES - {"-666", "-666.0"} - _SPREADSHEET_ERROR_CODES


def is_missing(value: Any, codes: frozenset[str]) -> bool:
    """Whether `value` is None, a NaN or NaT of any library, or text that is one of `codes`."""
    text = str(value).strip()
    # NaT is compared in its exact case, because NAT is a class: normal adjacent tissue.
    return value is None or text == "NaT" or text.lower() in codes


def is_missing_label(value: Any) -> bool:
    """Whether `value`, a class label or another sample annotation, is missing."""
    return is_missing(value, MISSING_LABEL_CODES)
