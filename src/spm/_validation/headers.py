"""Compares column headers regardless of letter case and punctuation."""

import re
from collections.abc import Hashable, Iterable, Sequence

_NON_ALPHANUMERIC = re.compile(r"[\W_]+")


def normalize_header(name: Hashable) -> str:
    """Return the same key for `Sample ID`, `sample_id` and `SAMPLE.ID`."""
    return _NON_ALPHANUMERIC.sub("", str(name)).casefold()


def find_columns[T: Hashable](names: Iterable[T], patterns: Sequence[str]) -> list[T]:
    """Return the names that match the first of `patterns` that has a match."""
    keys = {name: normalize_header(name) for name in names}
    for pattern in map(re.compile, patterns):
        if matches := [name for name, key in keys.items() if pattern.fullmatch(key)]:
            return matches
    return []
