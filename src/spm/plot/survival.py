"""Kaplan-Meier curves."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from spm._validation.errors import InputError, Parameter
from spm.evaluation._survival_analysis import SurvivalAnalysis
from spm.evaluation._text import format_p_value
from spm.plot._canvas import (
    add_legend,
    escape_text,
    format_data_kind,
    get_color,
    get_or_create_axes,
    measure_text_width,
)

_FONT_SIZE = 9
_TABLE_OFFSET, _TABLE_ROW_HEIGHT = 42, 13  # points below the axes
_MAX_GROUPS_WITH_BANDS = 4


def kaplan_meier(
    analysis: SurvivalAnalysis, *, time_label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each predicted group's survival curve, above a table of the numbers at risk.

    Ticks mark censored samples. With at most four groups, bands are pointwise 95% intervals. The
    title gives the log-rank p-value, and the unadjusted hazard ratio of two groups or a risk score.

    Parameters
    ----------
    analysis : SurvivalAnalysis
        The result of `spm.analyze_survival`.
    time_label : str, optional
        The label of the time axis, such as "Years". The default is the time column's name.
    ax : Axes, optional
        The axes to draw on. By default a new figure is sized to fit.
    """
    if not isinstance(analysis, SurvivalAnalysis):
        raise InputError(
            t"{Parameter('analysis')} must be the result of spm.analyze_survival, not "
            t"{type(analysis).__name__}."
        )
    groups = analysis.groups
    names = [str(name) for name in groups.index]
    width = 7.2 + 2 * measure_text_width(names, _FONT_SIZE)
    ax = get_or_create_axes(ax, (width, 4.4 + len(groups) * _TABLE_ROW_HEIGHT / 72))
    curves = analysis.kaplan_meier
    counts = groups[["n_events", "n_samples"]].itertuples()
    for index, (name, event_count, sample_count) in enumerate(counts):
        label = f"{escape_text(name)} ({event_count:,} / {sample_count:,})"
        has_band = len(groups) <= _MAX_GROUPS_WITH_BANDS
        _draw_curve(ax, curves[curves["group"] == name], label, get_color(index), has_band)

    max_time = curves["time"].max() or 1
    candidates = MaxNLocator(9, steps=[1, 2, 2.5, 5, 10]).tick_values(0, max_time)
    ticks = np.array([tick for tick in candidates if 0 <= tick <= max_time])
    ax.set(xticks=ticks, xlim=(0, 1.02 * max_time), ylim=(0, 1.02))
    _draw_risk_table(ax, names, ticks, analysis.count_at_risk(ticks).to_numpy())
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel(escape_text(time_label or analysis.time_name))
    is_generic = str(analysis.event_name).lower() in ("event", "status")
    ax.set_ylabel(
        "Event-free" if is_generic else escape_text(f"Event-free ({analysis.event_name})")
    )
    ax.set_title(_format_title(analysis), fontsize="medium")
    ax.spines[["top", "right"]].set_visible(False)
    add_legend(ax, title="Group (events / n)", title_fontsize="small", alignment="left")
    return ax


def _draw_curve(ax: Axes, curve: pd.DataFrame, label: str, color: str, has_band: bool) -> None:
    times = curve["time"]
    ax.step(times, curve["survival"], where="post", color=color, label=label)
    censored = curve[curve["n_censored"] > 0]
    ax.plot(censored["time"], censored["survival"], "|", color=color, markersize=5)
    if has_band:
        lower, upper = curve["lower"], curve["upper"]
        ax.fill_between(times, lower, upper, step="post", color=color, alpha=0.13, linewidth=0)


def _draw_risk_table(ax: Axes, names: list[str], times: np.ndarray, counts: np.ndarray) -> None:
    def add_cell(text: str, time: float, row: int, x_offset: float = 0, **style: Any) -> None:
        ax.annotate(
            text,
            (time, 0),
            (x_offset, -_TABLE_OFFSET - row * _TABLE_ROW_HEIGHT),
            xycoords=ax.get_xaxis_transform(),
            textcoords="offset points",
            annotation_clip=False,
            fontsize=_FONT_SIZE,
            **style,
        )

    add_cell("At risk", 0, 0, -20, ha="right", fontweight="bold")
    for index, name in enumerate(names):
        add_cell(escape_text(name), 0, index + 1, -20, ha="right", color=get_color(index))
        for time, count in zip(times, counts[index], strict=True):
            add_cell(f"{count:,}", time, index + 1, ha="center")


def _format_title(analysis: SurvivalAnalysis) -> str:
    title = format_data_kind(analysis.data)
    if pd.notna(analysis.p_value):
        title = f"log-rank {format_p_value(analysis.p_value)}; {title}"
    ratios = analysis.unadjusted_hazard_ratios[["hazard_ratio", "lower", "upper"]]
    if len(ratios) == 1 and ratios.notna().all(axis=None):
        ratio, lower, upper = ratios.iloc[0]
        estimate = f"{ratio:.2f} (95% CI {lower:.2f}\u2013{upper:.2f})"
        title = f"Hazard ratio, {ratios.index[0]}: {estimate}\n{title}"
    return escape_text(title)
