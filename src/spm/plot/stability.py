"""The stability of patterns across training samples."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from spm._validation.errors import InputError, Parameter
from spm._validation.parameters import check_choice
from spm.plot._canvas import add_legend, escape_text, get_color, get_or_create_axes

_MEASURE_LABELS = {
    "frequent": "Frequent patterns common to all draws",
    "kept": "Kept patterns common to all draws",
    "genes": "Genes common to all draws",
    "kept_overlap": "Overlap of kept patterns between two draws",
    "gene_overlap": "Overlap of genes between two draws",
}
_LINE_STYLES: list[dict[str, Any]] = [
    {"marker": "o", "markersize": 4.5},
    {"marker": "s", "markersize": 4.5, "linestyle": "--", "markerfacecolor": "white"},
]


def stability_curves(
    table: pd.DataFrame, measure: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a stability measure against the training size, with a line per class.

    Parameters
    ----------
    table : DataFrame
        The result of `spm.stability`.
    measure : {"frequent", "kept", "genes", "kept_overlap", "gene_overlap"}, optional
        The column to draw. By default both "frequent" and "kept" are drawn.
    ax : Axes, optional
        The axes to draw on. By default a new figure is created.
    """
    if not isinstance(table, pd.DataFrame) or not {"n_train", "class"} <= set(table.columns):
        raise InputError(t"{Parameter('table')} must be the table that spm.stability returns.")
    check_choice("measure", measure, [*_MEASURE_LABELS, None])
    measures = [measure] if measure else ["frequent", "kept"]
    if not measure and table["frequent"].isna().all():
        measures = ["kept"]
    styles = dict(zip(measures, _LINE_STYLES, strict=False))
    ax = get_or_create_axes(ax)
    handles = []
    for index, (name, rows) in enumerate(table.groupby("class", sort=False)):
        color = get_color(index)
        for column, style in styles.items():
            values = rows[column].to_numpy(float, na_value=np.nan)
            ax.plot(rows["n_train"], values, color=color, clip_on=False, **style)
        handles.append(Line2D([], [], color=color, label=f"class {escape_text(name)}"))
    if len(measures) > 1:
        handles += [Line2D([], [], color="0.3", label=name, **styles[name]) for name in measures]

    max_value = max(table[measures].astype(float).fillna(0).to_numpy().max(), 1)
    if "frequent" in measures:
        ax.set_yscale("symlog", linthresh=1, linscale=0.5)  # logarithmic, including 0
        ax.yaxis.set_major_formatter("{x:,.0f}")
        ax.set_ylim(0, 3 * max_value)
    elif measures[0].endswith("overlap"):
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.set_ylim(0, 1)
    else:
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set_ylim(0, 1.1 * max_value)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.set_ylabel("Patterns common to all draws" if measures[1:] else _MEASURE_LABELS[measures[0]])
    ax.set(xlabel="Training samples per class", title="Stability\ntraining data")
    ax.grid(axis="y", color="0.92")
    add_legend(ax, handles=handles)
    return ax
