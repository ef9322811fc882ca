"""Time and memory of the filters on a sparse matrix of single-cell size."""

import numpy as np
from scipy import sparse

import spm
from benchmarks.harness import (
    Settings,
    format_duration,
    format_megabytes,
    measure_best_time,
    write_table,
)
from benchmarks.markers.speed import measure_peak_bytes

DENSITY = 0.02
CLASS_COUNT = 4


def run(settings: Settings) -> None:
    cell_count, gene_count = (2_000, 1_000) if settings.quick else (50_000, 20_000)
    X = generate_log_values(np.random.default_rng(0), cell_count, gene_count)
    y = np.arange(cell_count) % CLASS_COUNT
    calls = {
        "information_gain": lambda: spm.information_gain(X, y),
        "bmi, one pair": lambda: spm.bmi(X, y, 0, 1, scale="log1p"),
        "BMIFilter.fit": lambda: spm.BMIFilter(scale="log1p").fit(X, y),
        "find_markers, all pairs": lambda: spm.find_markers(X, y, scale="log1p"),
    }
    input_bytes = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    write_table(
        settings,
        "markers_sparse",
        "The marker-gene filters on a sparse matrix",
        f"A generated float32 CSR matrix of {cell_count:,} cells x {gene_count:,} genes in "
        f"{CLASS_COUNT} classes, with {X.nnz:,} non-zeros. It takes "
        f"{format_megabytes(input_bytes)}; a dense copy would take "
        f"{format_megabytes(4 * cell_count * gene_count)}.",
        [
            {
                "Call": name,
                "Time": format_duration(measure_best_time(call, 3)[0]),
                "Peak extra memory": format_megabytes(measure_peak_bytes(call)),
            }
            for name, call in calls.items()
        ],
        packages=["scipy"],
    )


def generate_log_values(
    rng: np.random.Generator, cell_count: int, gene_count: int
) -> sparse.csr_array:
    """Each cell has one non-zero in each block of 1 / DENSITY consecutive genes."""
    block_size = round(1 / DENSITY)
    block_starts = np.arange(0, gene_count, block_size, np.int32)
    columns = block_starts + rng.integers(0, block_size, (cell_count, len(block_starts)), np.int32)
    values = np.log1p(5 * rng.standard_exponential(columns.size, np.float32))
    offsets = np.arange(cell_count + 1, dtype=np.int32) * len(block_starts)
    return sparse.csr_array((values, columns.ravel(), offsets), (cell_count, gene_count))
