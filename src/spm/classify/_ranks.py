"""Ranks genes within each sample, which is all that a monotonic transform leaves unchanged."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spm._native.statistics.rank_statistics import fill_scaled_ranks, fill_sort_keys
from spm._runtime.threads import run_blocks

_BLOCK_VALUE_COUNT = 1 << 18


def compute_sample_ranks(values: NDArray[Any], n_jobs: int | None = None) -> NDArray[np.float32]:
    """Return (rank - 0.5) / n among each row's n measured values.

    Tied values get their mean rank, and NaN stays NaN.
    """
    ranks = np.empty(values.shape, np.float32)

    def rank_rows(start: int, end: int) -> None:
        rows = np.ascontiguousarray(values[start:end])
        keys = np.empty(rows.shape, np.uint64)
        fill_sort_keys(rows, keys)
        keys.sort(axis=1)
        for row in fill_scaled_ranks(rows, keys, ranks[start:end]):
            # Some values differ only in bits that the keys omit. Their dense ranks differ by 1.
            dense_ranks = np.unique(rows[row], return_inverse=True)[1].astype(np.float64)
            dense_ranks[np.isnan(rows[row])] = np.nan
            ranks[start + row] = compute_sample_ranks(dense_ranks[None])

    block_size = max(1, _BLOCK_VALUE_COUNT // max(1, values.shape[1]))
    run_blocks(rank_rows, len(values), block_size, n_jobs)
    return ranks
