"""Ranking without gene groups: time against gene count, beam recall, permutations, hard inputs."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import matplotlib.pyplot as plt
import pandas as pd

import spm
from benchmarks.datasets.mining_inputs import select_grade_genes
from benchmarks.harness import (
    BUNDLED,
    Settings,
    format_duration,
    format_megabytes,
    load_cohort,
    measure_best_time,
    write_figure,
    write_table,
)
from benchmarks.harness.resource_usage import measure_call

DEPTH_FIRST, EXACT, BEAM = "Depth-first search only", "Exact (default)", "Beam"
COLORS = {DEPTH_FIRST: "#777777", EXACT: "#0b5cad", BEAM: "#d55e00"}
GENE_COUNTS = (42, 64, 80, 90, 110, 128, 500, 2000)
MAX_GENES = {DEPTH_FIRST: 90, EXACT: 128, BEAM: 2000}


class Measurement(NamedTuple):
    seconds: float
    added_bytes: int
    patterns: set[tuple[Any, Any]]  # (class, itemsets)


def rank_matrix(X: pd.DataFrame, y: pd.Series, gap: float = 0.0, **options: Any) -> dict:
    db = spm.SequenceDatabase.from_expression(X, gap, options.pop("group_size", None))
    return spm.rank_patterns(db, y, **options)


def rank_depth_first(X: pd.DataFrame, y: pd.Series, gap: float) -> dict:
    """The exact search without the join, which is the algorithm of version 0.1.0."""
    with patch("spm.mining._ranking.selection.can_join", return_value=False):
        return rank_matrix(X, y, gap, work_limit=None)


SEARCHES = {
    DEPTH_FIRST: rank_depth_first,
    EXACT: rank_matrix,
    BEAM: partial(rank_matrix, search="beam"),
}


def measure_searches(
    X: pd.DataFrame, y: pd.Series, gap: float, names: list[str]
) -> dict[str, Measurement]:
    measurements = {}
    for name in names:
        seconds, added_bytes, ranking = measure_call(partial(SEARCHES[name], X, y, gap))
        patterns = {(label, pattern.itemsets) for label in ranking for pattern in ranking[label]}
        measurements[name] = Measurement(seconds, added_bytes, patterns)
    if DEPTH_FIRST in names and measurements[DEPTH_FIRST].patterns != measurements[EXACT].patterns:
        raise AssertionError("The join and the depth-first search disagree.")
    return measurements


def format_measurements(measurements: dict[str, Measurement]) -> dict[str, str]:
    row = {name: format_duration(value.seconds) for name, value in measurements.items()}
    if exact := measurements.get(EXACT):
        n_common = len(exact.patterns & measurements[BEAM].patterns)
        row["Memory, exact"] = format_megabytes(exact.added_bytes)
        row["Beam recall"] = f"{n_common} of {len(exact.patterns)}"
    return row


def draw_times(series: dict[int, dict[str, Measurement]], cohort_name: str) -> plt.Figure:
    figure, axis = plt.subplots(figsize=(6.4, 4.2), layout="constrained")
    for name, color in COLORS.items():
        times = {n_genes: row[name].seconds for n_genes, row in series.items() if name in row}
        axis.plot(list(times), list(times.values()), "o-", color=color, markersize=4, label=name)
    axis.set(xscale="log", yscale="log", xlabel="Genes", ylabel="Time to rank, one thread")
    ticks = [n_genes for n_genes in series if n_genes not in (80, 110)]
    axis.set_xticks(ticks, [f"{n_genes:,}" for n_genes in ticks])
    axis.minorticks_off()
    axis.yaxis.set_major_formatter(lambda seconds, _: format_duration(seconds))
    axis.grid(axis="y", color="0.9")
    axis.spines[["top", "right"]].set_visible(False)
    axis.set_title(f"The best 100 patterns of each grade of {cohort_name}", loc="left")
    axis.legend(frameon=False, loc="lower right")
    return figure


def iterate_other_cohorts(settings: Settings) -> Iterator[dict]:
    cases = [(BUNDLED, 76), ("breast_scanb", 90), ("breast_expo", 90)]
    for name, n_genes in [(BUNDLED, 12)] if settings.quick else cases:
        if cohort := load_cohort(settings, name):
            X, y = cohort.get_labelled_samples()
            for gap in (0.0, 0.1):
                measurements = measure_searches(
                    select_grade_genes(X, y, n_genes), y, gap, [EXACT, BEAM]
                )
                row = {"Cohort": name, "Genes": n_genes, "Gap": str(gap)}
                yield row | format_measurements(measurements)


def time_option(description: str, call: Callable[[], object]) -> dict[str, str]:
    def get_outcome() -> str:
        try:
            call()
        except spm.LimitError:
            return "LimitError"
        return "complete"

    seconds, outcome = measure_best_time(get_outcome, repeats=1)
    return {"Search": description, "Outcome": outcome, "Time": format_duration(seconds)}


def iterate_options(settings: Settings) -> Iterator[dict]:
    X, y = load_cohort(settings, BUNDLED).get_labelled_samples()
    X = X.iloc[:, :20] if settings.quick else X
    rank_groups = partial(rank_matrix, X, y, group_size=42, random_state=0)
    yield time_option("GSE7390 in groups of 42", rank_groups)
    for name, value in ("n_permutations", 10 if settings.quick else 1000), ("max_overlap", 0.7):
        yield time_option(f"The same, `{name}={value}`", partial(rank_groups, **{name: value}))
    samples = y.index[y == 1][:2].union(y.index[y != 1])
    yield time_option(
        "GSE7390 without groups, with only two tumours of grade 1",
        partial(rank_matrix, X.loc[samples], y[samples]),
    )
    if not settings.quick and (cohort := load_cohort(settings, "lung_ccle")):
        X, y = cohort.get_labelled_samples()
        samples = y.isin(y.value_counts().index[:3])
        for search in ("exact", "beam"):
            yield time_option(
                f"lung_ccle, three largest classes, 1,000 genes, `search={search!r}`",
                partial(rank_matrix, X[samples], y[samples], search=search),
            )


def run(settings: Settings) -> None:
    cohort = None if settings.quick else load_cohort(settings, "breast_scanb")
    gene_counts = GENE_COUNTS if cohort else (10, 20) if settings.quick else (20, 42, 64, 76)
    cohort = cohort or load_cohort(settings, BUNDLED)
    X, y = cohort.get_labelled_samples()
    measure_searches(X.iloc[:, :5], y, 0.0, [EXACT, BEAM])  # loads the native modules
    series = {}
    for n_genes in gene_counts:
        names = [name for name in SEARCHES if n_genes <= MAX_GENES[name]]
        series[n_genes] = measure_searches(select_grade_genes(X, y, n_genes), y, 0.0, names)
    write_figure(settings, "mining_ranking", draw_times(series, cohort.name))
    write_table(
        settings,
        "mining_ranking",
        "Ranking without gene groups",
        "![Ranking time against gene count](mining_ranking.png)",
        "The best 100 patterns of each class at support 0.4, of any length, from the matrix. The "
        "genes are those with the highest F statistic. Each time is one run. Beam recall is the "
        "number of the exact search's patterns that the beam search returns.",
        f"## {cohort.name}, gap 0",
        "The first column disables the join and the work limit; the others use the defaults.",
        [{"Genes": n_genes} | format_measurements(row) for n_genes, row in series.items()],
        "## Other cohorts and gaps",
        list(iterate_other_cohorts(settings)),
        "## Options and hard inputs",
        list(iterate_options(settings)),
    )
