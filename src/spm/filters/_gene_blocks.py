"""Presents a dense or sparse matrix to the native scorers in blocks of genes."""

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from spm._runtime.progress import Progress
from spm._runtime.threads import run_blocks
from spm._validation.errors import InputWarning, Parameter
from spm._validation.matrix import Matrix
from spm.filters.counts import compute_cpm_factors
from spm.filters.scale import COUNT_SCALES, convert_to_linear

_DENSE_BLOCK_VALUE_COUNT = 2**15  # a block and its scratch space fit in the L2 cache
_MIN_BLOCK_GENE_COUNT = 16  # whole cache lines of a row-major matrix
_SPARSE_BLOCK_GENE_COUNT = 256


class SortedColumns(NamedTuple):
    """CSC arrays in which each gene's stored values are ascending, with NaN last."""

    values: NDArray[np.float64]
    samples: NDArray[np.int32]
    offsets: NDArray[np.int64]

    def take_genes(self, genes: slice) -> SortedColumns:
        offsets = self.offsets[genes.start : genes.stop + 1]
        entries = slice(offsets[0], offsets[-1])
        return SortedColumns(self.values[entries], self.samples[entries], offsets - offsets[0])


@dataclass(frozen=True, eq=False)
class GeneValues:
    """The values to score. Counts are presented as counts per million."""

    source: NDArray[Any] | SortedColumns
    gene_count: int
    scale: str
    cpm_factors: NDArray[np.float64] | None  # by sample; already applied to sorted columns

    @classmethod
    def from_matrix(cls, matrix: Matrix, scale: str, requested_scale: str) -> Self:
        """`scale` is resolved. If it was inferred to be counts, report the normalization."""
        cpm_factors = compute_cpm_factors(matrix, scale) if scale in COUNT_SCALES else None
        if cpm_factors is not None and requested_scale == "auto":
            message = (
                t"X contains read counts whose depth varies, so they are normalized by library "
                t"size to counts per million. Pass {Parameter('scale', scale)} to confirm this, or "
                t"{Parameter('scale', COUNT_SCALES[scale])} to disable it."
            )
            warnings.warn(InputWarning(message), stacklevel=3)
        if not matrix.is_sparse:
            return cls(matrix.values, matrix.shape[1], scale, cpm_factors)
        columns = _sort_columns(matrix.values, scale, cpm_factors)
        return cls(columns, matrix.shape[1], scale, cpm_factors)

    @property
    def block_scale(self) -> str:
        """The scale of the values in a block."""
        return self.scale if self.cpm_factors is None else "linear"

    def process_blocks(
        self,
        process_dense: Callable[[NDArray[np.float64], slice], object],
        process_sparse: Callable[[SortedColumns, slice], object],
        rows: NDArray[np.intp],
        n_jobs: int | None,
        progress_label: str,
    ) -> None:
        """Call one of the functions with (block, genes) for consecutive slices of genes.

        A dense block is a writable copy of genes x `rows`. A sparse block is a view of all samples.
        """
        source, lock, completed_count = self.source, threading.Lock(), 0

        def process_block(start: int, end: int) -> None:
            nonlocal completed_count
            genes = slice(start, end)
            if isinstance(source, SortedColumns):
                process_sparse(source.take_genes(genes), genes)
            else:
                block = np.ascontiguousarray(source[rows, genes].T, dtype=np.float64)
                if self.cpm_factors is not None:
                    convert_to_linear(block, self.scale)
                    block *= self.cpm_factors[rows]
                process_dense(block, genes)
            with lock:
                completed_count += end - start
                progress.show(completed_count)

        block_size = _SPARSE_BLOCK_GENE_COUNT
        if not isinstance(source, SortedColumns):
            block_size = max(_MIN_BLOCK_GENE_COUNT, _DENSE_BLOCK_VALUE_COUNT // len(rows))
        with Progress(progress_label, self.gene_count, "gene") as progress:
            run_blocks(process_block, self.gene_count, block_size, n_jobs)


def _sort_columns(
    sparse_values: Any, scale: str, cpm_factors: NDArray[np.float64] | None
) -> SortedColumns:
    """Sort once, so that scoring any subset of the samples is a linear scan."""
    columns = sparse_values.tocsc(copy=True)
    values = columns.data.astype(np.float64, copy=False)
    samples = columns.indices.astype(np.int32, copy=False)
    offsets = columns.indptr.astype(np.int64)
    for gene in np.flatnonzero(np.diff(offsets)).tolist():
        entries = slice(offsets[gene], offsets[gene + 1])
        gene_values, gene_samples = values[entries], samples[entries]
        if cpm_factors is not None:
            convert_to_linear(gene_values, scale)
            gene_values *= cpm_factors[gene_samples]
        order = gene_values.argsort()
        values[entries], samples[entries] = gene_values[order], gene_samples[order]
    return SortedColumns(values, samples, offsets)
