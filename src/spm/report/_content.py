"""The content of a report, which the template renders. All text is escaped there."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import spm

MAX_TABLE_ROWS = 1000
_NUMERIC_CELL = re.compile(r"\u2013|[-+.e\d]+( \(.*\))?")  # missing, or a number and its interval


class KeyResult(NamedTuple):
    """A number in the summary at the top of the report."""

    title: str
    value: str
    detail: str


class FigureSpec(NamedTuple):
    caption: str
    draw: Callable[[], Any]


class Table(NamedTuple):
    caption: str
    headers: list[str]
    rows: list[list[str]]
    is_numeric: list[bool]  # per column
    n_omitted: int
    is_collapsed: bool


@dataclass
class Content:
    """One result's text and tables. Collapsed tables follow the figures."""

    key_results: list[KeyResult] = field(default_factory=list)
    paragraphs: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    method: str = ""


class Section(ABC):
    """Presents one result."""

    title: str
    is_outcome = True  # its key results precede those that describe the model or the samples

    def list_figures(self) -> dict[str, FigureSpec]:
        return {}

    @abstractmethod
    def build_content(self) -> Content: ...


def draw_figure(function_name: str, result: Any) -> Any:
    """Call a function of `spm.plot`, which imports matplotlib only now."""
    return getattr(spm.plot, function_name)(result)


def build_table(
    caption: str,
    frame: pd.DataFrame,
    *,
    max_rows: int = MAX_TABLE_ROWS,
    is_collapsed: bool = False,
) -> Table:
    """Format the first `max_rows` rows of a frame. A named index becomes the first column."""
    head = frame.head(max_rows)
    if any(head.index.names):
        head = head.reset_index(allow_duplicates=True)
    headers = [str(name) for name in head.columns]
    columns = [head.iloc[:, index].tolist() for index in range(len(headers))]
    cells = [[_format_cell(value) for value in column] for column in columns]
    # The first column identifies the row, also if it is a number.
    is_numeric = [
        index > 0 and all(map(_NUMERIC_CELL.fullmatch, x)) for index, x in enumerate(cells)
    ]
    rows = [list(row) for row in zip(*cells, strict=True)]
    return Table(caption, headers, rows, is_numeric, len(frame) - len(head), is_collapsed)


def build_interval_result(title: str, interval: Any, detail: str, spec: str = ".3f") -> KeyResult:
    estimate, lower, upper = interval
    if np.isnan(estimate):
        return KeyResult(title, "undefined", detail)
    return KeyResult(
        title, f"{estimate:{spec}}", f"95% CI {lower:{spec}} to {upper:{spec}}; {detail}"
    )


def _format_cell(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "\u2013"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral) or not isinstance(value, Real):
        return str(value)
    return f"{value:.2e}" if 0 < abs(float(value)) < 0.001 else f"{value:.3f}"
