"""Mining expression data: speed against baselines, the cost of a gap and of closure, memory."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import spm
from benchmarks.baselines import miners
from benchmarks.datasets.mining_inputs import (
    REFERENCE,
    create_expression_task,
    load_reference_matrix,
    select_grade_genes,
)
from benchmarks.harness import (
    BUNDLED,
    Settings,
    format_duration,
    format_megabytes,
    format_ratio,
    load_cohort,
    measure_best_time,
    write_table,
)
from benchmarks.harness.resource_usage import measure_call

TIMEOUT_SECONDS = 20
from_expression = spm.SequenceDatabase.from_expression


def iterate_gene_groups(settings: Settings) -> Iterator[tuple[str, pd.DataFrame]]:
    """The reference case, then other groups of 42 genes in at most 80 samples of one class."""
    yield REFERENCE, load_reference_matrix()
    if settings.quick:
        return
    X, y = load_cohort(settings, BUNDLED).get_labelled_samples()
    yield "GSE7390, grade 2, last 42 probes", X[y == 2].iloc[:80, -42:]
    for name, label in ("breast_expo", 3), ("breast_scanb", 3), ("lung_bhattacharjee", "AD"):
        if cohort := load_cohort(settings, name):
            X, y = cohort.get_labelled_samples()
            yield f"{name}, class {label}, first 42 genes", X[y == label].iloc[:80, :42]


def time_mining(X: pd.DataFrame, gap: float, support: float) -> miners.RunResult:
    seconds, patterns = measure_best_time(lambda: spm.mine(from_expression(X, gap=gap), support))
    return miners.summarize_patterns(patterns, seconds)


def measure_group(settings: Settings, name: str, X: pd.DataFrame) -> tuple[dict, dict]:
    """One group's comparison with the baselines, and its row for the cost of a gap."""
    support = 0.8 if settings.quick else 0.4
    without_gap, with_gap = time_mining(X, 0.0, support), time_mining(X, 0.1, support)
    task = create_expression_task(X, support)
    baseline_runs = miners.run_baselines(task, without_gap, TIMEOUT_SECONDS, settings)
    costs = [1e9 * outcome.seconds / outcome.n_patterns for outcome in (without_gap, with_gap)]
    return (
        {"Group": name, "Ties": "yes" if task.has_itemsets else "no"}
        | miners.format_comparison(without_gap, baseline_runs),
        {
            "Group": name,
            "Patterns at gap 0.1": with_gap.n_patterns,
            "Time": str(with_gap),
            "ns a pattern, gap 0": format_ratio(costs[0]),
            "ns a pattern, gap 0.1": format_ratio(costs[1]),
            "Ratio": format_ratio(costs[1] / costs[0]),
        },
    )


def iterate_closure_rows(settings: Settings) -> Iterator[dict]:
    X, support = load_reference_matrix(), 0.8 if settings.quick else 0.4
    for gap in (0.0, 0.1):
        db, times = from_expression(X, gap=gap), {}
        for kind in ("frequent", "closed", "maximal"):
            times[kind], patterns = measure_best_time(partial(spm.mine, db, support, kind=kind))
            yield {
                "Gap": str(gap),
                "Kind": kind,
                "Patterns": len(patterns),
                "Time": format_duration(times[kind]),
                "Ratio": format_ratio(times[kind] / times["frequent"]),
            }


def iterate_encoding_rows(settings: Settings) -> Iterator[dict]:
    X = np.random.default_rng(0).normal(8, 2, (50, 2000) if settings.quick else (500, 60_000))
    for gap in (0.0, 0.1):
        seconds, _ = measure_best_time(partial(from_expression, X, gap=gap), repeats=3)
        yield {
            "Samples": len(X),
            "Genes": X.shape[1],
            "Gap": str(gap),
            "Time": format_duration(seconds),
        }


def iterate_memory_rows(settings: Settings) -> Iterator[dict]:
    X, y = load_cohort(settings, BUNDLED).get_labelled_samples()
    for gap in (0.0, 0.1):
        reference = from_expression(load_reference_matrix(), gap=gap)
        cohort = from_expression(X.iloc[:, :42], gap=gap)
        for support in (0.4,) if settings.quick else (0.4, 0.3, 0.2):
            _, added_bytes, patterns = measure_call(partial(spm.mine, reference, support))
            ranking = partial(spm.rank_patterns, cohort, y, min_support=support)
            yield {
                "Gap": str(gap),
                "Support": str(support),
                "Patterns": len(patterns),
                "`mine`": format_megabytes(added_bytes),
                "Bytes a pattern": format_ratio(added_bytes / len(patterns)),
                "`count`": format_megabytes(
                    measure_call(partial(spm.count, reference, support))[1]
                ),
                "`rank_patterns`": format_megabytes(measure_call(ranking)[1]),
            }


def time_spmf_round(
    settings: Settings, X: pd.DataFrame, y: pd.Series, n_train: int
) -> tuple[float, int]:
    """SPMF's seconds for each group and class of one round, and how many runs did not finish."""
    seconds, n_unfinished = 0.0, 0
    for _, training in X.groupby(y).sample(n_train, random_state=0).groupby(y):
        for start in range(0, X.shape[1], 42):
            group = training.iloc[:, start : start + 42]
            expected = miners.summarize_patterns(spm.mine(from_expression(group), 0.4))
            task = create_expression_task(group, 0.4)
            runs = miners.run_baselines(
                task, expected, TIMEOUT_SECONDS, settings, names=["SPMF"], repeat=False
            )
            fastest = miners.get_fastest_result(runs)
            seconds += fastest.seconds if fastest else 0
            n_unfinished += fastest is None
    return seconds, n_unfinished


def iterate_experiment_rows(settings: Settings) -> Iterator[dict]:
    cohort = load_cohort(settings, BUNDLED if settings.quick else "breast_scanb")
    if cohort is None:
        return
    X, y = cohort.get_labelled_samples()
    n_genes, n_train, n_rounds = (12, 20, 2) if settings.quick else (128, 60, 50)
    X = select_grade_genes(X, y, n_genes)
    spmf_seconds, n_unfinished = time_spmf_round(settings, X, y, n_train)
    bound = "> " if n_unfinished else ""
    for gap in (0.0, 0.1):
        model = spm.PatternClassifier(gap=gap)
        rounds = partial(spm.evaluate, model, X, y, n_train=n_train, n_rounds=n_rounds, n_jobs=2)
        seconds, _ = measure_best_time(rounds, repeats=2, budget=10)
        row = {"Gap": str(gap), f"spm, {n_rounds} rounds": format_duration(seconds)}
        if spmf_seconds:
            row["SPMF, one round at gap 0"] = bound + format_duration(spmf_seconds)
            row["Times faster"] = bound + format_ratio(spmf_seconds / seconds)
        yield row


def run(settings: Settings) -> None:
    speed, gaps = zip(
        *(measure_group(settings, *g) for g in iterate_gene_groups(settings)), strict=True
    )
    write_table(
        settings,
        "mining_expression",
        "Mining expression data",
        "## Groups of 42 genes",
        "Support 0.4, gap 0, one thread, from matrix to stored patterns.",
        list(speed),
        "## The cost of a gap",
        "The same groups.",
        list(gaps),
        "## Closed and maximal patterns",
        "The reference case, with each time as a multiple of that of the frequent patterns.",
        list(iterate_closure_rows(settings)),
        "## Encoding",
        "`from_expression` on normally distributed values, without groups.",
        list(iterate_encoding_rows(settings)),
        "## Memory",
        "Peak memory added by the call on the reference case; `rank_patterns` takes the same "
        "probes in all three grades.",
        list(iterate_memory_rows(settings)),
        "## A whole experiment",
        "`evaluate(PatternClassifier())` on two threads: 128 genes of `breast_scanb`, 60 training "
        "samples a grade. SPMF only mines the groups and classes of one round.",
        list(iterate_experiment_rows(settings)),
        threads="as stated",
        packages=miners.list_distributions(),
    )
