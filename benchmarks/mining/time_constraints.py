"""Mining under time constraints: beside SPMF's CM-SPAM, and the cost of max_time_span."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import spm
from benchmarks.baselines import miners
from benchmarks.datasets.mining_inputs import (
    convert_to_sequences,
    generate_events,
    load_database_tasks,
)
from benchmarks.harness import (
    Settings,
    format_duration,
    format_ratio,
    measure_best_time,
    write_table,
)

TIMEOUT_SECONDS = 60
# Database -> (max_time_gap, min_count) pairs. The last pair is also measured with max_time_span.
QUERIES = {
    "SIGN": [(1, 4), (5, 15)],
    "LEVIATHAN": [(1, 117), (3, 117)],
    "FIFA": [(1, 2045), (3, 2045)],
}
SPAN_FACTORS = (2, 5)  # max_time_span, as a multiple of max_time_gap


def create_tasks(settings: Settings) -> list[list[miners.Task]]:
    """Return the tasks of each database. `max_gap` stands for the equal `max_time_gap`."""
    real_tasks = [] if settings.quick else [task for task, _ in load_database_tasks(settings)]
    tasks = [
        [replace(task, max_gap=gap, min_count=min_count) for gap, min_count in QUERIES[task.name]]
        for task in real_tasks
        if task.name in QUERIES
    ]
    sequences = convert_to_sequences(generate_events(500 if settings.quick else 5000))
    return tasks or [[miners.Task("generated", sequences, 25, max_gap=3)]]


def write_timed_database(task: miners.Task, path: Path) -> None:
    """Write SPMF's timestamp dialect, with each itemset's position as its time."""
    with path.open("w") as file:
        for sequence in task.sequences:
            for time, itemset in enumerate(sequence):
                file.write(f"<{time}> {' '.join(map(str, itemset))} -1 ")
            file.write("-2\n")


def mine_file(path: Path, task: miners.Task) -> spm.PatternSet:
    return spm.mine(spm.read_spmf(path), min_count=task.min_count, max_time_gap=task.max_gap)


def compare_with_spmf(settings: Settings, path: Path, task: miners.Task) -> dict:
    seconds, patterns = measure_best_time(partial(mine_file, path, task))
    spm_result = miners.summarize_patterns(patterns, seconds)
    baseline_results = miners.run_baselines(
        task, spm_result, TIMEOUT_SECONDS, settings, names=["SPMF"], repeat=False
    )
    row = {"Database": task.name, "Count": task.min_count, "max_time_gap": task.max_gap}
    return row | miners.format_comparison(spm_result, baseline_results)


def measure_span_cost(path: Path, task: miners.Task) -> Iterator[dict]:
    search = partial(
        spm.mine, spm.read_spmf(path), min_count=task.min_count, max_time_gap=task.max_gap
    )
    gap_seconds, gap_patterns = measure_best_time(search)
    for factor in SPAN_FACTORS:
        span = factor * task.max_gap
        seconds, patterns = measure_best_time(partial(search, max_time_span=span))
        yield {
            "Database": task.name,
            "Count": task.min_count,
            "max_time_gap": task.max_gap,
            "max_time_span": span,
            "Patterns": len(patterns),
            "Time": format_duration(seconds),
            "Cost ratio": format_ratio(seconds / len(patterns) / (gap_seconds / len(gap_patterns))),
        }


def run(settings: Settings) -> None:
    gap_rows, span_rows = [], []
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "timed.txt")
        for tasks in create_tasks(settings):
            write_timed_database(tasks[0], path)
            gap_rows += [compare_with_spmf(settings, path, task) for task in tasks]
            span_rows += measure_span_cost(path, tasks[-1])
    write_table(
        settings,
        "mining_time_constraints",
        "Mining under time constraints",
        "Each itemset's time is its position. Count is the minimum count.",
        "## max_time_gap",
        "From file to stored patterns. With these times, SPMF's maximum gap is the same "
        "constraint. Its result counts only if its number of patterns and the sum of their counts "
        "equal spm's.",
        gap_rows,
        "## Adding max_time_span",
        "`mine` alone. The cost ratio is the time per pattern, over that without `max_time_span`.",
        span_rows,
        packages=miners.list_distributions(),
    )
