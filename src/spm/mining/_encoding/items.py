"""Validates and orders the Python objects that serve as items and sample ids."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np


def to_python_item(item: Any) -> Hashable:
    """Convert a NumPy number or string to the built-in type, for printing and serialization."""
    return item.item() if isinstance(item, np.number | np.bool_ | np.character) else item


def is_missing_item(value: Any) -> bool:
    """Whether `value` is None, or a NaN, NaT or NA, none of which compares equal to itself."""
    is_equal = value == value
    return value is None or not (is_equal is True or is_equal is np.True_)


def argsort_items(items: Sequence[Any]) -> list[int]:
    """Return the indices that sort `items`. If they are not comparable, numbers precede text."""
    try:
        return sorted(range(len(items)), key=items.__getitem__)
    except TypeError:
        keys = [
            (0, item) if isinstance(item, int | float) else (1, str(item), repr(item))
            for item in items
        ]
        return sorted(range(len(items)), key=keys.__getitem__)
