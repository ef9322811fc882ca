"""Extraction time against minimum support: Figure 1 of Fabrègue et al. (2011), with baselines."""

from functools import partial
from typing import NamedTuple

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.lines import Line2D

import spm
from benchmarks.baselines import miners
from benchmarks.datasets.mining_inputs import create_expression_task, load_reference_matrix
from benchmarks.harness import (
    Settings,
    format_duration,
    measure_best_time,
    write_figure,
    write_table,
)

SUPPORTS = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
PAPER_SUPPORT = 0.4
GROUP_SIZES = (20, 30, 42, 50)
GAPS = (0.0, 0.1)
TIMEOUT_SECONDS = 25
BLUE = "#0b5cad"
BASELINE_COLORS = dict(
    zip(
        (baseline.name for baseline in miners.BASELINES),
        ("#d55e00", "#009e73", "#e69f00", "#cc79a7", "#777777"),
        strict=True,
    )
)


class Point(NamedTuple):
    seconds: float
    n_patterns: int
    count_sum: int | None  # None past the pattern limit, where patterns are only counted

    def __str__(self) -> str:
        return format_duration(self.seconds) + (" (counted)" if self.count_sum is None else "")


def time_spm(X: pd.DataFrame, gap: float, support: float) -> Point:
    database = partial(spm.SequenceDatabase.from_expression, X, gap=gap)
    try:
        seconds, patterns = measure_best_time(lambda: spm.mine(database(), support), budget=4)
        return Point(seconds, len(patterns), int(patterns.counts.sum()))
    except spm.LimitError:
        return Point(
            *measure_best_time(lambda: spm.count(database(), support, work_limit=None), budget=0.5),
            None,
        )


def time_baseline(
    baseline: miners.Baseline, spm_points: dict[float, Point]
) -> dict[float, miners.RunResult]:
    """Lower the support until the baseline fails or, from PAPER_SUPPORT on, exceeds 4 s."""
    outcomes = {}
    for support, point in spm_points.items():
        task = create_expression_task(load_reference_matrix(), support)
        expected = miners.RunResult("spm", n_patterns=point.n_patterns, count_sum=point.count_sum)
        outcome = miners.run_baseline(
            baseline, miners.get_fastest_mode(baseline, task), task, TIMEOUT_SECONDS, expected
        )
        outcomes[support] = outcome
        if outcome.error or (support <= PAPER_SUPPORT and outcome.seconds > 4):
            break
    return outcomes


def draw_points(axis: plt.Axes, points: dict[float, Point], color: str, **style: object) -> None:
    axis.plot(list(points), [p.seconds for p in points.values()], color=color, **style)
    for support, point in points.items():
        face_color = "white" if point.count_sum is None else color
        axis.plot(
            support, point.seconds, "o", color=color, markerfacecolor=face_color, markersize=5
        )


def draw_comparison(axis: plt.Axes, spm_points: dict[float, Point], baseline_runs: dict) -> None:
    draw_points(axis, spm_points, BLUE, linewidth=2.6, label="spm")
    for name, outcomes in baseline_runs.items():
        times = {support: run.seconds for support, run in outcomes.items() if not run.error}
        axis.plot(
            *zip(*times.items(), strict=True), "o-", c=BASELINE_COLORS[name], ms=3.5, label=name
        )
    support = PAPER_SUPPORT
    if fastest := miners.get_fastest_result(
        {n: runs[support] for n, runs in baseline_runs.items() if support in runs}
    ):
        low, high = spm_points[support].seconds, fastest.seconds
        arrow = {"arrowstyle": "<->", "color": "0.2", "shrinkA": 5, "shrinkB": 5}
        axis.annotate("", (support, low), (support, high), arrowprops=arrow)
        text = f"about {float(f'{high / low:.2g}'):g}\ntimes faster"
        axis.text(
            support + 0.015, (low * high) ** 0.5, text, ha="right", va="center", weight="bold"
        )
    axis.set_title("Beside the packaged miners: 42 genes, gap 0", loc="left")
    axis.legend(frameon=False, loc="lower right", ncols=2)


def draw_sizes(axis: plt.Axes, spm_points: dict[tuple[int, float], dict[float, Point]]) -> None:
    colors = dict(zip(GROUP_SIZES, ("#a6cee3", "#5ba3d9", BLUE, "#0a2540"), strict=True))
    for (size, gap), points in spm_points.items():
        label = None if gap else f"{size} genes"
        draw_points(axis, points, colors[size], linestyle="--" if gap else "-", label=label)
    extra_handles = [
        Line2D([], [], color="0.3", linestyle="--", label="gap 0.1"),
        Line2D([], [], color="0.3", ls="", marker="o", mfc="white", label="counted, not stored"),
    ]
    axis.legend(handles=[*axis.get_legend_handles_labels()[0][::-1], *extra_handles], frameon=False)
    axis.set_title("spm by group size and gap", loc="left")


def draw_figure(spm_points: dict, baseline_runs: dict) -> plt.Figure:
    figure, axes = plt.subplots(1, 2, figsize=(10.5, 4.4), sharey=True, layout="constrained")
    draw_comparison(axes[0], spm_points[42, 0.0], baseline_runs)
    draw_sizes(axes[1], spm_points)
    for axis in axes:
        axis.set(xlabel="Minimum support", xlim=(0.93, 0.07), xticks=SUPPORTS, yscale="log")
        axis.yaxis.set_major_formatter(lambda seconds, _: format_duration(seconds))
        axis.tick_params(which="both", left=False)
        axis.grid(axis="y", color="0.9")
        axis.spines[["top", "right", "left"]].set_visible(False)
    axes[0].set_ylabel("Time to mine 80 tumours, one thread")
    return figure


def run(settings: Settings) -> None:
    supports = SUPPORTS[:1] if settings.quick else SUPPORTS
    spm_points = {
        (size, gap): {
            support: time_spm(load_reference_matrix(size), gap, support) for support in supports
        }
        for size in GROUP_SIZES
        for gap in GAPS
    }
    reference = spm_points[42, 0.0]
    baseline_runs = {
        baseline.name: time_baseline(baseline, reference)
        for baseline in miners.find_installed_baselines()
    }
    write_figure(settings, "mining_support", draw_figure(spm_points, baseline_runs))
    write_table(
        settings,
        "mining_support",
        "Time against minimum support",
        "![Time against minimum support](mining_support.png)",
        "The first 80 grade-3 tumours of GSE7390 and its first probes, from matrix to stored "
        "patterns. Past the pattern limit, patterns are counted and not stored.",
        "## Packaged miners: 42 genes, gap 0",
        f"One run of each baseline, for at most {TIMEOUT_SECONDS} s. A time means that its "
        "patterns agree with spm's; an empty cell was not run.",
        [
            {"Support": str(support), "Patterns": point.n_patterns, "spm": str(point)}
            | {name: str(outcomes.get(support, "")) for name, outcomes in baseline_runs.items()}
            for support, point in reference.items()
        ],
        "## By group size and gap",
        [
            {"Genes": size, "Gap": str(gap)} | {str(s): str(point) for s, point in points.items()}
            for (size, gap), points in spm_points.items()
        ],
        packages=miners.list_distributions(),
    )
