"""The tasks in which a model is trained on one cohort and tested on another."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from typing import Any

import pandas as pd

from benchmarks.harness import Settings, load_cohort

type LabelledData = tuple[pd.DataFrame, Any]

_STATUS_NAMES = {1: "positive", 0: "negative"}


@dataclass(frozen=True)
class Task:
    """`fields` names the label column of each cohort; `classes` restricts the labels."""

    name: str
    fields: dict[str, str]
    classes: tuple[Any, ...] | None = None
    is_status: bool = False  # some cohorts code the classes as 1 and 0


@dataclass(frozen=True)
class Transfer:
    """The labelled samples of two cohorts, on their shared genes."""

    task: str
    name: str
    training: LabelledData
    target: LabelledData


_BREAST_GRADES = {"breast_scanb": "grade", "breast_expo": "grade"}
TASKS = (
    Task("Breast grade", _BREAST_GRADES),
    Task("Breast grade 1 v 3", _BREAST_GRADES, classes=(1, 3)),
    Task(
        "ER",
        {"breast_scanb": "er_status", "breast_expo": "er", "breast_vdx": "er", "breast_tcga": "er"},
        is_status=True,
    ),
    Task("PR", {"breast_scanb": "pgr_status", "breast_expo": "pgr"}, is_status=True),
    Task(
        "HER2",
        {"breast_scanb": "her2_status", "breast_expo": "her2", "breast_tcga": "her2"},
        is_status=True,
    ),
    Task(
        "Glioma grade",
        dict.fromkeys(["glioma_freije", "glioma_phillips", "glioma_gravendeel"], "grade"),
    ),
    Task(
        "AML karyotype",
        dict.fromkeys(["aml_verhaak", "aml_balgobind", "aml_kohlmann"], "karyotype"),
    ),
    Task(
        "ALL subtype",
        dict.fromkeys(["all_chiaretti", "all_yeoh"], "subtype"),
        classes=("BCR-ABL", "MLL", "E2A-PBX1", "T-ALL"),
    ),
)
SURVIVAL_TASKS = {
    "Breast": ("breast_scanb", "breast_vdx"),
    "Glioma": ("glioma_freije", "glioma_phillips"),
}
_OUTCOME_NAMES = {"overall_survival_days": "time", "overall_survival_event": "event"}


@cache
def load_by_symbol(settings: Settings, name: str) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """Return samples x gene symbols, by each gene's highest probe, and the sample fields."""
    if (cohort := load_cohort(settings, name)) is None:
        return None
    if cohort.symbols.tolist() == cohort.X.columns.tolist():
        return cohort.X, cohort.samples
    return cohort.X.T.groupby(cohort.symbols).max().T, cohort.samples


def load_task(settings: Settings, task: Task) -> dict[str, LabelledData]:
    """Return the labelled samples of each available cohort."""
    cohorts = {}
    for name, field in task.fields.items():
        if tables := load_by_symbol(settings, name):
            y = tables[1][field].dropna()
            y = y.astype(int) if y.dtype.kind == "f" else y
            y = y.map(_STATUS_NAMES) if task.is_status and y.dtype.kind == "i" else y
            y = y if task.classes is None else y[y.isin(task.classes)]
            cohorts[name] = tables[0].loc[y.index], y
    return cohorts


def pair_cohorts(task_name: str, cohorts: dict[str, LabelledData]) -> Iterator[Transfer]:
    for source, target in permutations(cohorts, 2):
        (X_source, y_source), (X_target, y_target) = cohorts[source], cohorts[target]
        genes = X_source.columns.intersection(X_target.columns)
        name = f"{source} to {target}"
        yield Transfer(task_name, name, (X_source[genes], y_source), (X_target[genes], y_target))


def load_transfers(settings: Settings) -> Iterator[Transfer]:
    for task in TASKS:
        yield from pair_cohorts(task.name, load_task(settings, task))


def load_survival_transfers(settings: Settings) -> Iterator[Transfer]:
    for task_name, names in SURVIVAL_TASKS.items():
        cohorts = {}
        for name in names:
            if tables := load_by_symbol(settings, name):
                outcome = tables[1].rename(columns=_OUTCOME_NAMES)[["time", "event"]].dropna()
                cohorts[name] = tables[0].loc[outcome.index], outcome
        yield from pair_cohorts(task_name, cohorts)


def split_bundled_cohort(X: pd.DataFrame, y: Any) -> list[Transfer]:
    """Return transfers between the halves of one cohort, for runs without the data directory."""
    halves = {"even rows": (X[::2], y[::2]), "odd rows": (X[1::2], y[1::2])}
    return list(pair_cohorts("Halves of one cohort", halves))
