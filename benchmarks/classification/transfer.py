"""SignatureClassifier's balanced accuracy when trained on one cohort and tested on another."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score
from sklearn.utils.class_weight import compute_sample_weight

import spm
from benchmarks.baselines.ktsp import KTSPClassifier
from benchmarks.baselines.rank_classifiers import (
    RankLogisticRegression,
    SpearmanCentroid,
    UpDownClassifier,
)
from benchmarks.datasets.transfers import (
    TASKS,
    LabelledData,
    Transfer,
    load_by_symbol,
    load_task,
    load_transfers,
    split_bundled_cohort,
)
from benchmarks.harness import BUNDLED, Settings, load_cohort, write_table

SIGNATURE = "Signature"
BASELINES = {
    "Spearman centroid, 200": SpearmanCentroid(200),
    "Spearman centroid, 50": SpearmanCentroid(50),
    "Up/down score": UpDownClassifier(50),
    "Logistic on ranks": RankLogisticRegression(200),
    "k-TSP": KTSPClassifier(),
}
REFERENCE_SIZE = 20
RANDOM_REFERENCE_COUNT = 5
SKEWED_FRACTION = 0.8


def draw_references(y: np.ndarray, random_count: int) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the kind and the rows of each reference. A third of each class is left for testing."""
    rng = np.random.default_rng(0)
    available_rows = np.concatenate(
        [
            rng.permutation(np.flatnonzero(y == label))[: 2 * (y == label).sum() // 3]
            for label in np.unique(y)
        ]
    )
    for _ in range(random_count):
        yield "Random", rng.permutation(available_rows)[:REFERENCE_SIZE]
    for label in np.unique(y):
        rows = rng.permutation(available_rows)
        inside, outside = rows[y[rows] == label], rows[y[rows] != label]
        yield "One class", inside[:REFERENCE_SIZE]
        inside = inside[: round(SKEWED_FRACTION * REFERENCE_SIZE)]
        outside = outside[: int(np.ceil(len(inside) * (1 / SKEWED_FRACTION - 1)))]
        yield "Skewed", np.concatenate([inside, outside])


def compute_confidence(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    """Return the class-balanced mean probability of the predicted class."""
    probabilities = model.predict_proba(X).max(axis=1)
    return np.average(probabilities, weights=compute_sample_weight("balanced", y))


def measure_transfer(
    transfer: Transfer, random_count: int
) -> tuple[dict[str, float], pd.DataFrame]:
    """Return each model's accuracy, and the mean accuracies outside each kind of reference."""
    (X_train, y_train), (X, y) = (
        (X.to_numpy(), y.to_numpy()) for X, y in (transfer.training, transfer.target)
    )
    signature = spm.SignatureClassifier().fit(X_train, y_train)
    predictions = {SIGNATURE: signature.predict(X)} | {
        name: clone(model).fit(X_train, y_train).predict(X) for name, model in BASELINES.items()
    }
    row = {name: balanced_accuracy_score(y, each) for name, each in predictions.items()}
    row["Confidence"] = compute_confidence(signature, X, y)

    reference_rows = []
    for kind, rows in draw_references(y, random_count):
        adapted = spm.SignatureClassifier().fit(X_train, y_train, X_reference=X[rows])
        y_test = np.delete(y, rows)
        accuracies = {
            name: balanced_accuracy_score(y_test, np.delete(each, rows))
            for name, each in (predictions | {"With reference": adapted.predict(X)}).items()
        }
        reference_rows.append({"Reference": kind} | accuracies)
    return row, pd.DataFrame(reference_rows).groupby("Reference", sort=False).mean()


def summarize_differences(table: pd.DataFrame, model: str, others: list[str]) -> pd.DataFrame:
    """Compare `model` with each of `others` in a table with one row for each task and transfer."""
    differences = table[others].rsub(table[model], axis=0)
    task_differences = differences.groupby("Task").mean()
    columns = {
        "Its mean": table[others].groupby("Task").mean().mean(),
        "Lead over tasks": task_differences.mean(),
        "SE over tasks": task_differences.sem(),
        "Lead over transfers": differences.mean(),
        "SE over transfers": differences.sem(),
        "Lowest lead in a task": task_differences.min(),
    }
    return pd.DataFrame(columns).rename_axis("Compared with")


def append_mean(table: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([table, table.mean().to_frame("Mean").T]).rename_axis(table.index.name)


def measure_pooling(cohorts: dict[str, LabelledData], target: str) -> dict[str, float]:
    """Train on the cohorts other than `target`, alone and pooled, with the genes that all share."""
    X = pd.concat({name: X for name, (X, _) in cohorts.items()}, join="inner")
    y = pd.concat({name: y for name, (_, y) in cohorts.items()}).to_numpy()
    names = X.index.get_level_values(0).to_numpy()

    def measure_accuracy(rows: np.ndarray, use_cohorts: bool = False) -> float:
        model = spm.SignatureClassifier().fit(
            X.to_numpy()[rows], y[rows], cohorts=names[rows] if use_cohorts else None
        )
        return balanced_accuracy_score(
            y[names == target], model.predict(X.to_numpy()[names == target])
        )

    sources = [name for name, (_, y) in cohorts.items() if name != target and y.nunique() > 1]
    return {
        "One cohort": np.mean([measure_accuracy(names == name) for name in sources]),
        "Pooled": measure_accuracy(names != target),
        "Pooled, with cohorts": measure_accuracy(names != target, use_cohorts=True),
    }


def compare_pooling(settings: Settings) -> pd.DataFrame:
    """Leave out each cohort of the tasks with three or more, and add an unbalanced cohort."""
    rows = {}
    for task in TASKS:
        if len(cohorts := load_task(settings, task)) > 2:
            accuracies = pd.DataFrame([measure_pooling(cohorts, target) for target in cohorts])
            rows[task.name] = accuracies.mean()
    grade_task = next(task for task in TASKS if task.classes == (1, 3))
    cohorts, vdx = load_task(settings, grade_task), load_by_symbol(settings, "breast_vdx")
    if len(cohorts) == 2 and vdx:
        y = vdx[1]["grade"].loc[lambda grades: grades == 3].astype(int)
        extended = cohorts | {"breast_vdx": (vdx[0].loc[y.index], y)}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* has one class only")
            accuracies = pd.DataFrame([measure_pooling(extended, target) for target in cohorts])
        rows[f"{grade_task.name}, adding grade 3 of breast_vdx"] = accuracies.mean()
    return pd.DataFrame(rows).T.rename_axis("Task")


def run(settings: Settings) -> None:
    transfers = [] if settings.quick else list(load_transfers(settings))
    transfers = transfers or split_bundled_cohort(
        *load_cohort(settings, BUNDLED).get_labelled_samples()
    )
    rows, reference_tables = {}, {}
    for transfer in transfers:
        key = transfer.task, transfer.name
        random_count = 1 if settings.quick else RANDOM_REFERENCE_COUNT
        rows[key], reference_tables[key] = measure_transfer(transfer, random_count)
    table = pd.DataFrame(rows).T.rename_axis(["Task", "Transfer"])
    references = pd.concat(reference_tables, names=["Task", "Transfer"])
    task_means = append_mean(table.groupby("Task", sort=False).mean())
    best_baseline = task_means.loc["Mean", list(BASELINES)].idxmax()

    parts: list[Any] = [
        f"Balanced accuracy in {len(table)} transfers. Each trains a model with default "
        "parameters on one cohort and tests it on another, on their shared genes. A task's figure "
        "is the mean of its transfers. The signature's method and constants were chosen on these "
        "cohorts; the baselines' were not tuned.",
        "The baselines use ranks within each sample. Their markers are the genes with the highest "
        "and lowest moderated difference in mean rank: 200 or 50 for each class for the Spearman "
        "centroid, 50 for the up/down score, and 200 for the class-balanced logistic regression. "
        "*Confidence* is the signature's class-balanced mean probability of its prediction, which "
        "equals its accuracy if it is calibrated.",
        task_means,
        "## Paired differences",
        "The signature's lead and its standard error (SE). Transfers share cohorts, so the SE over "
        "transfers understates the uncertainty.",
        summarize_differences(table, SIGNATURE, list(BASELINES)),
        "## Reference samples",
        f"`X_reference` has up to {REFERENCE_SIZE} samples of the target cohort, and all models "
        f"are tested on the others. Each transfer has {RANDOM_REFERENCE_COUNT} random references, "
        f"and for each class one with only that class and a skewed one with {SKEWED_FRACTION:.0%} "
        "of it.",
        pd.concat(
            {
                kind: summarize_differences(group, "With reference", [SIGNATURE, best_baseline])
                for kind, group in references.groupby("Reference", sort=False)
            },
            names=["Reference"],
        ),
        "With random references:",
        append_mean(
            references.xs("Random", level="Reference")
            .groupby("Task", sort=False)[["With reference", SIGNATURE, best_baseline]]
            .mean()
        ),
    ]
    if not settings.quick and len(pooling := compare_pooling(settings)):
        parts += [
            "## Several cohorts",
            "Each cohort is tested in turn, on the genes that all of the task's cohorts share. "
            "*One cohort* is the mean over training on each other cohort that has several classes.",
            pooling,
        ]
    parts += ["## Every transfer", table.drop(columns="Confidence")]
    write_table(settings, "transfer", "Accuracy on other cohorts and platforms", *parts)
