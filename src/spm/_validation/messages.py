"""Formatting shared by error messages and warnings."""

from collections.abc import Iterable
from typing import Any


def to_python_scalar(value: Any) -> Any:
    """Convert a NumPy scalar to its Python equivalent, whose repr has no type prefix."""
    return value.item() if getattr(value, "shape", None) == () else value


def format_values(values: Iterable[object], max_count: int = 5) -> str:
    """Join the reprs of the first `max_count` values, followed by the number omitted."""
    values = list(values)
    text = ", ".join(repr(to_python_scalar(value)) for value in values[:max_count])
    omitted_count = len(values) - max_count
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def format_count(count: int, noun: str) -> str:
    """Format a count with a regular noun: "1 gene", "1,200 genes", "2 classes"."""
    plural_suffix = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural_suffix}"
