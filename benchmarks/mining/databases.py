"""Mining ordinary databases beside the baselines: frequent, closed, maximal and top-k patterns."""

from statistics import geometric_mean

from benchmarks.baselines import miners
from benchmarks.datasets.mining_inputs import (
    TOP_K,
    convert_to_sequences,
    create_condensed_tasks,
    generate_events,
    load_database_tasks,
)
from benchmarks.harness import Settings, format_megabytes, format_ratio, write_table

FREQUENT_TIMEOUT_SECONDS = 15  # on each database, at least one baseline finishes within it
CONDENSED_TIMEOUT_SECONDS = 60


def compare_miners(
    settings: Settings, task: miners.Task
) -> tuple[miners.RunResult, dict[str, miners.RunResult]]:
    spm_result = miners.run_spm(task, repeats=1 if settings.quick else 3)
    timeout = FREQUENT_TIMEOUT_SECONDS if task.goal == "frequent" else CONDENSED_TIMEOUT_SECONDS
    return spm_result, miners.run_baselines(task, spm_result, timeout, settings)


def measure_frequent_tasks(settings: Settings) -> tuple[list[dict], list[dict], list[float]]:
    """Return the rows of the time table, the rows of the memory table, and the speedups."""
    tasks = [] if settings.quick else load_database_tasks(settings)
    if not tasks:
        n_sequences = 500 if settings.quick else 5000
        sequences = convert_to_sequences(generate_events(n_sequences, itemsets=True))
        tasks = [(miners.Task("generated", sequences, 50), None)]
    time_rows, memory_rows, speedups = [], [], []
    for task, expected in tasks:
        actual, baseline_results = compare_miners(settings, task)
        if expected and (
            actual.n_patterns != expected.n_patterns or actual.count_sum != expected.count_sum
        ):
            raise AssertionError(f"{task.name}: expected {expected!r}, got {actual!r}")
        comparison = miners.format_comparison(actual, baseline_results)
        time_rows.append({"Database": task.name, "Count": task.min_count} | comparison)
        memory_row = {"Database": task.name, "spm": format_megabytes(actual.added_bytes)}
        if fastest := miners.get_fastest_result(baseline_results):
            speedups.append(fastest.seconds / actual.seconds)
            memory_row["Fastest baseline"] = fastest.label
            memory_row["Its memory"] = format_megabytes(fastest.added_bytes)
        memory_rows.append(memory_row)
    return time_rows, memory_rows, speedups


def measure_condensed_task(settings: Settings, task: miners.Task) -> dict:
    min_count = None if task.top_k else task.min_count
    row = {"Kind": task.goal, "Database": task.name, "Count": min_count}
    return row | miners.format_comparison(*compare_miners(settings, task))


def run(settings: Settings) -> None:
    time_rows, memory_rows, speedups = measure_frequent_tasks(settings)
    mean_speedup = speedups and format_ratio(geometric_mean(speedups))
    write_table(
        settings,
        "mining_databases",
        "Mining ordinary databases",
        "Times are from file to stored patterns. Count is the minimum count. Times faster "
        "compares spm with the fastest baseline that returned the correct result.",
        "## Frequent patterns",
        "On each real database, the number of patterns and the sum of their counts equal SPMF's.",
        time_rows,
        f"Geometric mean: **{mean_speedup} times faster**." if speedups else "",
        "## Memory added by the call",
        memory_rows,
        "## Closed, maximal and top-k patterns",
        f"k is {TOP_K:,}. The reference case is also read from a sequence file.",
        [measure_condensed_task(settings, task) for task in create_condensed_tasks(settings)],
        packages=miners.list_distributions(),
    )
