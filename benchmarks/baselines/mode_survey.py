"""Runs every mode of every baseline miner, and records the fastest correct one for each task.

It takes about half an hour and is only needed when a baseline or the machine changes, so it is
not part of the suite: python -m benchmarks.baselines.mode_survey DATA_DIRECTORY
"""

import json
import sys
from pathlib import Path

from benchmarks.baselines import miners
from benchmarks.datasets.mining_inputs import (
    create_condensed_tasks,
    create_expression_task,
    load_database_tasks,
    load_reference_matrix,
)
from benchmarks.harness import Settings, write_table

TIMEOUT_SECONDS = 30


def run_modes(
    baseline: miners.Baseline, task: miners.Task, expected: miners.RunResult
) -> list[miners.RunResult]:
    """Run each mode, with a timeout slightly above the time of the fastest correct one so far."""
    results, timeout = [], TIMEOUT_SECONDS
    for mode in baseline.modes.get(task.goal, []):
        result = miners.run_baseline(baseline, mode, task, timeout, expected)
        if not result.error:
            timeout = min(timeout, 1.25 * result.process_seconds + 0.5)
        results.append(result)
    return sorted(results, key=miners.RunResult.get_sort_key)


def main(settings: Settings) -> None:
    tasks = [create_expression_task(load_reference_matrix(), 0.4)]
    tasks += [task for task, _ in load_database_tasks(settings)]
    tasks += create_condensed_tasks(settings)
    rows, fastest_modes = [], {}
    for task in tasks:
        expected = miners.run_spm(task)
        for baseline in miners.find_installed_baselines():
            if results := run_modes(baseline, task, expected):
                fastest_modes[miners.format_mode_key(baseline, task)] = results[0].mode
                timings = "; ".join(f"{result.mode} {result}".strip() for result in results)
                row = {"Database": task.name, "Patterns": task.goal, "Baseline": baseline.name}
                rows.append(row | {"Modes, best first": timings})
                print(*rows[-1].values(), sep=" | ", flush=True)
    miners.FASTEST_MODES_PATH.write_text(json.dumps(fastest_modes, indent=1) + "\n")
    write_table(
        settings,
        "baseline_survey",
        "Every mode of every baseline miner",
        "One run each. A mode is stopped (`>`) once its process has run clearly longer than that "
        f"of an earlier correct mode, or for {TIMEOUT_SECONDS} s.",
        rows,
        packages=miners.list_distributions(),
    )


if __name__ == "__main__":
    main(Settings(data=Path(sys.argv[1])))
