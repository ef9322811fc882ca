"""Formats patterns as text in which every item is unambiguous."""

import json
import re
from collections.abc import Hashable, Sequence

import numpy as np

from spm._native.search import prefix_tree
from spm.mining._tree import Paths

_UNQUOTED_ITEM = re.compile(r'[^\s()"]+')
_DELIMITERS = {"brackets": (b"(", b")(", b")"), "spmf": (b"", b" -1 ", b" -1")}
_SPMF_KEYWORDS = ("-1", "-2", "#SUP:")


def format_item(item: Hashable, reserved_words: Sequence[str] = ()) -> str:
    """Return `str(item)`, as a JSON string if it contains spaces, parentheses or quotes."""
    text = str(item)
    if _UNQUOTED_ITEM.fullmatch(text) and text.isprintable() and text not in reserved_words:
        return text
    return json.dumps(text, ensure_ascii=False)


class PatternFormatter:
    """Formats patterns over `items` in the "brackets" or the "spmf" notation."""

    def __init__(self, items: Sequence[Hashable], notation: str = "brackets") -> None:
        keywords = _SPMF_KEYWORDS if notation == "spmf" else ()
        non_string_texts = {str(item) for item in items if not isinstance(item, str)}
        names = []
        for item in items:
            is_ambiguous = isinstance(item, str) and item in non_string_texts  # "1" beside 1
            text = format_item(item, [str(item)] if is_ambiguous else keywords)
            names.append(text.encode(errors="surrogatepass"))
        self._names = b"".join(names)
        self._name_offsets = np.cumsum([0, *map(len, names)], dtype=np.int64)
        self._delimiters = _DELIMITERS[notation]

    def format_paths(self, paths: Paths) -> list[str]:
        return prefix_tree.format_patterns(
            *paths, self._names, self._name_offsets, *self._delimiters
        )
