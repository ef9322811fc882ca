"""The known column headers, and lookup of a column by name."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from spm._runtime.atomic_write import StrPath
from spm._validation.headers import find_columns, normalize_header
from spm._validation.messages import format_values

# Regular expressions on `normalize_header`. Each list is in descending order of priority.
SAMPLE_HEADER = r"samples?(id|identifier|name|barcode)?s?"
PATIENT_HEADER = r"(patient|subject|donor)(id|identifier|barcode)?|caseid"
SAMPLE_HEADERS = [
    SAMPLE_HEADER,
    r"geoaccession|gsm|(array|specimen|cell|cellline)(id|name)|barcode",
    r"id",
    r"name",
    PATIENT_HEADER,
]
# These may name sample ids, but also a count or another sample field.
NUMBERED_SAMPLE_HEADER = r"(sample|patient|subject|case|tumou?r|animal|mouse)(id|no|nr|num|number)?"
PROBE_HEADER = r"probes?(set)?(id|name)?|id|idref|(hybridization|compositeelement)ref"
GENE_ID_HEADER = r"(ensembl|entrez)?(gene|feature|transcript|tracking|target)s?(id|name)?"
SYMBOL_HEADERS = [r"(pr)?(gene|hugo|hgnc|mgi)?symbols?", r"(external)?genename", r"gene"]
LABEL_HEADERS = ["label", r"(a\d+)?class", "grade"]
TOTAL_HEADER = re.compile(
    r"((grand|row|col|column)[ _.]?)?(totals?([ _.]counts?|[ _.]reads)?|sums?|summe"
    r"|gesamt(ergebnis)?|lib(rary)?[ _.]?size|means?|average|mittelwert):?",
    re.IGNORECASE,
)
# A summary only after a total or mean: SD is also a response to therapy, and MAX is a gene.
_DISPERSION_HEADER = re.compile(r"(median|sd|sem|std?[ _.]?dev|std|min|max):?", re.IGNORECASE)
_ACTOR_HEADER = r"(user|customer|client|visitor|account|session|sequence)(id|name)?|caseconceptname"
_GENE_HEADERS = [
    PROBE_HEADER,
    GENE_ID_HEADER,
    "identifier",
    "(ensembl|entrez|refseq)(id)?",
    *SYMBOL_HEADERS,
]
ID_HEADER = re.compile("|".join([*SAMPLE_HEADERS, *_GENE_HEADERS, _ACTOR_HEADER]))
# "column 1" is the name that `Table.names` gives to an unnamed first column.
_ROW_NUMBER_HEADER = re.compile(
    r"|x|(s|sl|sr|serial|lfd|row)?(no|nr|num|number)|row|index|unnamed0\d?|level0|column1"
)


def match_names(names: Iterable[str], pattern: str) -> NDArray[np.bool_]:
    """Search many names at once, in any letter case. `pattern` must be valid in RE2."""
    cells = pa.array(list(names), pa.string())
    return np.asarray(pc.match_substring_regex(cells, pattern, ignore_case=True), bool)


def is_id_header(name: str) -> bool:
    """Whether `name` is a known header of gene or sample ids."""
    return bool(ID_HEADER.fullmatch(normalize_header(name)))


def is_row_number_header(name: str) -> bool:
    """Whether people, pandas, R or readr give this name to a column of row numbers."""
    is_known = _ROW_NUMBER_HEADER.fullmatch(normalize_header(name))
    return bool(is_known) or name in ("...1", "X.1", "Rank", "rank")


def are_row_numbers(cells: Sequence[str]) -> bool:
    """Whether `cells` is a permutation of consecutive integers that start at 0 or 1."""
    distinct = set(cells)
    first = int("0" not in distinct)
    return len(distinct) > 1 and all(str(first + index) in distinct for index in range(len(cells)))


def count_trailing_summaries(names: Sequence[str]) -> int:
    """Count the totals, means and dispersions at the end of these row or column names."""
    summary_count = 0
    for count, name in enumerate(reversed(names), 1):
        if TOTAL_HEADER.fullmatch(name):
            summary_count = count
        elif not _DISPERSION_HEADER.fullmatch(name):
            break
    return summary_count


def find_column(names: Iterable[str], patterns: Sequence[str]) -> str | None:
    """Return the first name that matches the pattern of highest priority."""
    return next(iter(find_columns(names, patterns)), None)


def match_column(names: Iterable[str], requested: str) -> str | None:
    """Return `requested`, or the only name that differs from it just in case or punctuation."""
    names, key = list(names), normalize_header(requested)
    if requested in names:
        return requested
    matches = [name for name in names if normalize_header(name) == key]
    return matches[0] if len(matches) == 1 and key else None


def require_column(names: Iterable[str], requested: str, path: StrPath) -> str:
    names = list(names)
    if (name := match_column(names, requested)) is None:
        available = format_values(names, 30) or "ids and values only"
        raise ValueError(f"{path} has no field {requested!r}. It has {available}.")
    return name


def find_duplicates(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def make_unique(names: Iterable[str]) -> list[str]:
    """Add suffixes to repeated names: a second `site` becomes `site_2`."""
    unique_names: dict[str, None] = {}
    repeat_counts: Counter[str] = Counter()
    for name in names:
        candidate = name
        while candidate in unique_names:
            repeat_counts[name] += 1
            candidate = f"{name}_{repeat_counts[name] + 1}"
        unique_names[candidate] = None
    return list(unique_names)
