"""The time and memory that SignatureClassifier takes, beside a default random forest's time."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier

import spm
from benchmarks.harness import (
    Settings,
    format_duration,
    format_megabytes,
    load_cohort,
    measure_best_time,
    write_table,
)
from benchmarks.harness.resource_usage import measure_call

# Samples, genes and classes.
DENSE_SHAPES = [
    (60, 2_000, 2),
    (400, 10_000, 2),
    (400, 10_000, 8),
    (400, 10_000, 20),
    (500, 60_000, 2),
    (2_000, 20_000, 3),
]
SPARSE_SHAPES = [(50_000, 20_000, 2), (50_000, 20_000, 10)]
SPARSE_STRIDE = 50
EXPLAINED_SAMPLE_COUNT = 60


def generate_dense_cohort(
    sample_count: int, gene_count: int, class_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return genes at different levels, of which 2% depend on the class."""
    rng = np.random.default_rng(0)
    y = np.arange(sample_count) % class_count
    X = rng.normal(rng.normal(8, 2, gene_count), 1, (sample_count, gene_count))
    X[:, ::50] += rng.normal(0, 0.5, (class_count, X[:, ::50].shape[1]))[y]
    return X, y


def generate_sparse_cohort(
    sample_count: int, gene_count: int, class_count: int
) -> tuple[Any, np.ndarray]:
    """Return counts with one non-zero in each `SPARSE_STRIDE` genes; 20 follow the class."""
    rng = np.random.default_rng(0)
    y = np.arange(sample_count) % class_count
    starts = np.arange(0, gene_count, SPARSE_STRIDE, dtype=np.int32)
    offsets = rng.integers(SPARSE_STRIDE, size=(sample_count, len(starts)), dtype=np.int32)
    offsets[:, :20] = np.where(rng.random((sample_count, 20)) < 0.5, y[:, None], offsets[:, :20])
    counts = rng.geometric(0.4, offsets.size).astype(np.float32)
    row_starts = np.arange(sample_count + 1, dtype=np.int32) * len(starts)
    shape = sample_count, gene_count
    return sparse.csr_array((counts, (starts + offsets).ravel(), row_starts), shape), y


def describe_shape(X: Any, y: np.ndarray) -> dict[str, object]:
    return {"Samples x genes": f"{X.shape[0]:,} x {X.shape[1]:,}", "Classes": len(np.unique(y))}


def measure_dense(name: str, X: Any, y: Any) -> dict[str, object]:
    fit_seconds, model = measure_best_time(lambda: spm.SignatureClassifier().fit(X, y))
    forest_seconds, _ = measure_best_time(lambda: RandomForestClassifier(random_state=0).fit(X, y))
    calls_seconds, _ = measure_best_time(lambda: model.calls(X))
    explain_seconds, _ = measure_best_time(lambda: model.explain(X[:EXPLAINED_SAMPLE_COUNT]))
    return {
        "Matrix": name,
        **describe_shape(X, y),
        "Fit": format_duration(fit_seconds),
        "Forest's fit": format_duration(forest_seconds),
        "Ratio": f"{fit_seconds / forest_seconds:.2f}",
        "Predict all": format_duration(calls_seconds),
        f"Explain {EXPLAINED_SAMPLE_COUNT}": format_duration(explain_seconds),
    }


def measure_sparse(X: Any, y: np.ndarray) -> dict[str, object]:
    fit_seconds, fit_bytes, model = measure_call(lambda: spm.SignatureClassifier().fit(X, y))
    calls_seconds, calls_bytes, _ = measure_call(lambda: model.calls(X))
    return describe_shape(X, y) | {
        "Input": format_megabytes(X.data.nbytes + X.indices.nbytes + X.indptr.nbytes),
        "Fit": format_duration(fit_seconds),
        "Fit's memory": format_megabytes(fit_bytes),
        "Predict all": format_duration(calls_seconds),
        "Prediction's memory": format_megabytes(calls_bytes),
    }


def run(settings: Settings) -> None:
    dense_rows = []
    if not settings.quick and (cohort := load_cohort(settings, "breast_scanb")):
        dense_rows.append(measure_dense(cohort.name, *cohort.get_labelled_samples()))
    for shape in DENSE_SHAPES[:1] if settings.quick else DENSE_SHAPES:
        dense_rows.append(measure_dense("generated", *generate_dense_cohort(*shape)))
    sparse_shapes = [(2_000, 5_000, 2)] if settings.quick else SPARSE_SHAPES
    write_table(
        settings,
        "accuracy_time",
        "Time and memory of SignatureClassifier",
        "The fit includes calibration. The forest is scikit-learn's default, on the same matrix.",
        dense_rows,
        "## Sparse input",
        f"Generated counts with {1 / SPARSE_STRIDE:.0%} non-zeros. Memory is the peak that a call "
        "adds to the process.",
        [measure_sparse(*generate_sparse_cohort(*shape)) for shape in sparse_shapes],
    )
