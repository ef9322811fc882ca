"""Sums of every gene's normal score, accumulated in one pass over a dense or sparse matrix.

A normal score is the standard normal quantile of a gene's rank within its sample. The sums are
sufficient statistics for regressing all genes on the classes and cohorts in every fold, so the
scores of the whole matrix are never stored.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from spm._native.statistics.rank_statistics import look_up_quantiles
from spm._runtime.threads import raise_if_cancelled
from spm.classify._ranks import compute_sample_ranks
from spm.classify._signatures.margins import MARGIN_UNIT, round_to_unit

_BLOCK_VALUE_COUNT = 1 << 22
_QUANTILE_COUNT = 1 << 16


class Moments(NamedTuple):
    """With `design` as samples x terms and `scores` as samples x genes."""

    sums: NDArray[np.float64]  # design.T @ scores, optionally with folds as the first axis
    squares: NDArray[np.float64]  # (scores**2).sum(axis=0), likewise


def accumulate_moments(
    values: Any,
    columns: NDArray[np.intp],
    design: NDArray[np.float64],
    fold_indices: NDArray[np.intp],
    n_jobs: int | None,
) -> Moments:
    """Return the moments of each fold, with ranks taken among `columns` of `Matrix.values`.

    A missing value is replaced by the gene's mean score, which favours no class.
    """
    accumulator = _Accumulator(int(fold_indices.max()) + 1, design.shape[1], len(columns))
    is_sparse = not isinstance(values, np.ndarray)
    values = values.tocsr() if is_sparse else values
    row_length = np.diff(values.indptr).max() if is_sparse else values.shape[1]
    block_size = max(1, _BLOCK_VALUE_COUNT // max(1, int(row_length)))
    for start in range(0, values.shape[0], block_size):
        raise_if_cancelled()
        rows = slice(start, start + block_size)
        block = values[rows] if len(columns) == values.shape[1] else values[rows][:, columns]
        add_block = accumulator.add_sparse_block if is_sparse else accumulator.add_dense_block
        add_block(block, design[rows], fold_indices[rows], n_jobs)
    return accumulator.get_moments(values.shape[0])


class _Accumulator:
    def __init__(self, fold_count: int, term_count: int, gene_count: int) -> None:
        self._sums = np.zeros((fold_count, term_count, gene_count))
        self._squares = np.zeros((fold_count, gene_count))
        self._totals = np.zeros(gene_count)
        # As `_sums` and `_squares`, of the missing-value mask. Unused pages take no memory.
        self._missing_sums = np.zeros(self._sums.shape)
        self._missing_counts = np.zeros(self._squares.shape)

    def add_dense_block(
        self,
        block: NDArray[Any],
        design: NDArray[np.float64],
        fold_indices: NDArray[np.intp],
        n_jobs: int | None,
    ) -> None:
        scores = compute_sample_ranks(block, n_jobs)
        has_missing = look_up_quantiles(scores.reshape(-1), _get_quantile_table())
        for fold in np.unique(fold_indices).tolist():
            rows = fold_indices == fold
            fold_scores, fold_design = scores[rows].astype(np.float64), design[rows]
            self._sums[fold] += fold_design.T @ fold_scores
            self._squares[fold] += np.einsum("ij,ij->j", fold_scores, fold_scores)
            self._totals += fold_scores.sum(axis=0)
            if has_missing:
                self._add_missing(fold, np.isnan(block[rows]), fold_design)

    def add_sparse_block(
        self,
        block: Any,
        design: NDArray[np.float64],
        fold_indices: NDArray[np.intp],
        n_jobs: int | None,
    ) -> None:
        block = block.copy()
        block.eliminate_zeros()
        stored_scores, zero_scores = _compute_sparse_scores(block, n_jobs)
        # Each row is the score of its zeros plus a sparse deviation.
        offsets = np.repeat(zero_scores, np.diff(block.indptr))
        deviations, squared_deviations, is_missing = (
            type(block)((data, block.indices, block.indptr), block.shape)
            for data in (
                stored_scores - offsets,
                stored_scores**2 - offsets**2,
                np.isnan(block.data),
            )
        )
        for fold in np.unique(fold_indices).tolist():
            rows = fold_indices == fold
            fold_deviations, fold_zeros = deviations[rows], zero_scores[rows]
            self._sums[fold] += design[rows].T @ fold_deviations
            self._sums[fold] += (fold_zeros @ design[rows])[:, None]
            self._squares[fold] += squared_deviations[rows].sum(axis=0) + fold_zeros @ fold_zeros
            self._totals += fold_deviations.sum(axis=0) + fold_zeros.sum()
            if is_missing.data.any():
                self._add_missing(fold, is_missing[rows], design[rows])

    def _add_missing(self, fold: int, is_missing: Any, design: NDArray[Any]) -> None:
        self._missing_sums[fold] += design.T @ is_missing
        self._missing_counts[fold] += is_missing.sum(axis=0)

    def get_moments(self, sample_count: int) -> Moments:
        if self._missing_counts.any():
            means = self._totals / np.maximum(sample_count - self._missing_counts.sum(axis=0), 1)
            self._sums += self._missing_sums * means
            self._squares += self._missing_counts * means**2
        return Moments(self._sums, self._squares)


def _compute_sparse_scores(
    block: Any, n_jobs: int | None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the scores of a CSR block's non-zero entries, and that of each row's zeros."""
    stored_counts = np.diff(block.indptr)
    is_stored = np.arange(max(1, stored_counts.max())) < stored_counts[:, None]
    padded = np.full(is_stored.shape, np.nan, block.dtype)
    padded[is_stored] = block.data
    nonzero_counts = (~np.isnan(padded)).sum(axis=1)
    zero_counts = block.shape[1] - stored_counts
    # Rank the non-zero values among themselves, then insert the zeros below the positive ones.
    ranks = round_to_unit(compute_sample_ranks(padded, n_jobs) * nonzero_counts[:, None], 0.5)
    ranks += (padded > 0) * zero_counts[:, None]
    measured_counts = np.maximum(nonzero_counts + zero_counts, 1)
    stored_ranks = (ranks / measured_counts[:, None])[is_stored]
    zero_ranks = ((padded < 0).sum(axis=1) + zero_counts / 2) / measured_counts
    scores = np.concatenate([stored_ranks, zero_ranks], dtype=np.float32)
    look_up_quantiles(scores, _get_quantile_table())
    return scores[: block.nnz].astype(np.float64), scores[block.nnz :].astype(np.float64)


@cache
def _get_quantile_table() -> NDArray[np.float32]:
    """Evaluating `ndtri` for every value would take longer than sorting the values.

    The rounding makes class sums exact, and thus equal for dense and sparse input.
    """
    quantiles = ndtri((np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT)
    return round_to_unit(quantiles, MARGIN_UNIT).astype(np.float32)
