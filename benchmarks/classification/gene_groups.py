"""PatternClassifier's accuracy with all genes mined together, and in groups of 42."""

from typing import Any

import spm
from benchmarks.datasets.breast import Task, load_tasks
from benchmarks.harness import Settings, write_table


def measure_accuracies(task: Task, gap: float, group_size: int | None, n_rounds: int) -> Any:
    model = task.wrap_model(spm.PatternClassifier(gap, group_size, n_jobs=2))
    return spm.evaluate(model, task.X, task.y, n_rounds=n_rounds).rounds["balanced_accuracy"]


def compare_grouping(task: Task, gap: float, n_rounds: int) -> dict[str, Any]:
    grouped = measure_accuracies(task, gap, 42, n_rounds)
    try:
        ungrouped = measure_accuracies(task, gap, None, n_rounds)
    except spm.LimitError:
        return {"Groups of 42": grouped.mean(), "No groups": "exceeds work_limit"}
    return {
        "Groups of 42": grouped.mean(),
        "No groups": ungrouped.mean(),
        "Change": (ungrouped - grouped).mean(),
        "Its sd over rounds": (ungrouped - grouped).std(),
    }


def run(settings: Settings) -> None:
    n_rounds = 2 if settings.quick else 10
    rows = [
        {"Cohort": task.name, "Genes": task.genes, "Grades": grades, "Gap": str(gap)}
        | compare_grouping(task, gap, n_rounds)
        for cohort in load_tasks(settings)
        for grades, task in (("1 v 3", cohort.select_grades(1, 3)), ("1, 2 and 3", cohort))
        for gap in (0.1, 0)
    ]
    write_table(
        settings,
        "accuracy_groups",
        "PatternClassifier with and without gene groups",
        f"Mean balanced accuracy over the same {n_rounds} rounds of `evaluate`, which trains on "
        "two-thirds as many samples of each grade as the smallest has. All else is at its default.",
        rows,
        threads=2,
    )
