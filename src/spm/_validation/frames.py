"""Recognizes data frames of any library."""

import sys
from typing import Any

# In `attrs`: the frame was built from input without sample ids, so its index only counts rows.
_POSITIONAL_ATTRIBUTE = "spm_positional"


def is_pandas(value: object, class_name: str) -> bool:
    """Whether `value` is an instance of a pandas class, without importing pandas."""
    return isinstance(value, getattr(sys.modules.get("pandas"), class_name, ()))


def mark_as_positional(frame: Any) -> Any:
    """Record that the default index of a pandas frame or series contains no sample ids."""
    frame.attrs[_POSITIONAL_ATTRIBUTE] = True
    return frame


def get_sample_ids(value: Any) -> list[Any] | None:
    """Return the index of a pandas frame or series; None if its rows pair by position."""
    if not (is_pandas(value, "DataFrame") or is_pandas(value, "Series")):
        return None
    ids = value.index.tolist()
    is_positional = value.attrs.get(_POSITIONAL_ATTRIBUTE) and ids == list(range(len(ids)))
    return None if is_positional else ids


def convert_to_pandas(value: Any) -> Any:
    """Convert a data frame or series of another library, such as polars or Arrow, to pandas.

    Lazy frames are collected. Any other value is returned unchanged.
    """
    library = type(value).__module__.partition(".")[0]
    if library in ("builtins", "numpy", "pandas", "scipy", "spm"):
        return value  # avoids importing narwhals
    import narwhals

    if library == "pyarrow" and hasattr(value, "to_pandas"):
        return mark_as_positional(value.to_pandas())  # narwhals wraps no RecordBatch or Array
    wrapped = narwhals.from_native(value, pass_through=True, allow_series=True)
    if isinstance(wrapped, narwhals.LazyFrame):
        wrapped = wrapped.collect()
    is_wrapped = isinstance(wrapped, narwhals.DataFrame | narwhals.Series)
    return mark_as_positional(wrapped.to_pandas()) if is_wrapped else value
