"""Normalizes read counts by library size."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spm._validation.errors import InputError, Parameter
from spm._validation.frames import convert_to_pandas, is_pandas
from spm._validation.identifiers import resolve_identifiers
from spm._validation.matrix import Matrix, check_matrix, is_anndata, iterate_row_blocks
from spm._validation.messages import format_values
from spm._validation.parameters import check_choice
from spm.filters.scale import MAX_LOG2_VALUE, compute_maximum, convert_to_linear

_NORMALIZED_TOTAL = 1e6


def normalize_counts(
    X: Any, method: str = "cpm", gene_lengths: Any = None, *, layer: str | None = None
) -> Any:
    """Convert read counts to counts or transcripts per million. Each sample is scaled alone.

    Parameters
    ----------
    X : array, data frame, sparse matrix or AnnData
        Raw counts, samples x genes. NaN is a missing value.
    method : "cpm" or "tpm"
        "cpm" scales each sample to a total of one million. "tpm" first divides by `gene_lengths`,
        which changes the order of the genes within a sample.
    gene_lengths : Series, dict or array, optional
        For "tpm": each gene's length, in any unit. A Series or dict is matched by gene name.
    layer : str or None
        The layer to read if `X` is an AnnData.

    Returns
    -------
    array, DataFrame, sparse array or AnnData
        Linear values in the form of `X`; any data frame gives a pandas DataFrame.

    Examples
    --------
    >>> normalize_counts([[1, 3], [20, 60]]).tolist()
    [[250000.0, 750000.0], [250000.0, 750000.0]]
    """
    check_choice("method", method, ("cpm", "tpm"))
    if (method == "tpm") != (gene_lengths is not None):
        raise InputError(
            t"{Parameter('gene_lengths')} is required for {Parameter('method', 'tpm')}, and "
            t"applies to no other method."
        )
    X = convert_to_pandas(X)
    matrix = replace(check_matrix(X, layer=layer, accept_sparse=True), scale=None)
    _check_not_logarithms(matrix)
    if gene_lengths is not None:
        rates = _multiply(matrix.values, 1 / _align_gene_lengths(gene_lengths, matrix))
        matrix = replace(matrix, values=rates)
    values = _multiply(matrix.values, compute_cpm_factors(matrix)[:, None])
    if is_anndata(X):
        return type(X)(values, obs=X.obs.copy(), var=X.var.copy())
    if is_pandas(X, "DataFrame"):
        frame = replace(matrix, values=values).to_frame()
        return frame.set_axis(X.index).set_axis(X.columns, axis=1)
    return values


def compute_cpm_factors(matrix: Matrix, scale: str = "counts") -> NDArray[np.float64]:
    """Return the factor that scales each sample's linear values to a total of one million."""
    library_sizes = np.empty(matrix.shape[0])
    if matrix.is_sparse:
        counts = np.nan_to_num(matrix.values.data.astype(np.float64), copy=False)
        convert_to_linear(counts, scale)
        _check_non_negative(counts)
        stored = type(matrix.values)(
            (counts, matrix.values.indices, matrix.values.indptr), matrix.shape
        )
        library_sizes = stored @ np.ones(matrix.shape[1])
    else:
        for rows, block in iterate_row_blocks(matrix.values):
            counts = block.astype(np.float64)
            convert_to_linear(counts, scale)
            _check_non_negative(counts)
            library_sizes[rows] = np.nansum(counts, axis=1)
    if len(empty_rows := np.flatnonzero(library_sizes == 0)):
        samples = matrix.take_rows(empty_rows).samples or empty_rows
        raise ValueError(
            f"Samples {format_values(samples)} have no counts, so they cannot be normalized by "
            "library size. Drop them."
        )
    return _NORMALIZED_TOTAL / library_sizes


def convert_to_cpm(matrix: Matrix, scale: str) -> Matrix:
    """Return the counts per million of a matrix that has one of the count scales."""
    values = matrix.values.astype(np.float64)
    convert_to_linear(values.data if matrix.is_sparse else values, scale)
    cpm_factors = compute_cpm_factors(matrix, scale)
    return replace(matrix, values=_multiply(values, cpm_factors[:, None]), scale=None)


def _multiply(values: Any, factors: NDArray[np.float64]) -> Any:
    return values * factors if isinstance(values, np.ndarray) else values.multiply(factors).tocsr()


def _check_non_negative(counts: NDArray[np.float64]) -> None:
    if (counts < 0).any():
        raise ValueError(f"X contains {np.nanmin(counts):g}, and counts cannot be negative.")


def _check_not_logarithms(matrix: Matrix) -> None:
    if compute_maximum(matrix) <= MAX_LOG2_VALUE:
        stored_values = matrix.values.data if matrix.is_sparse else matrix.values
        if np.sum(stored_values % 1 > 0) > np.sum(stored_values > 0) / 2:
            raise ValueError(
                f"X appears to contain logarithms: most values are not integers, and none exceeds "
                f"{MAX_LOG2_VALUE}. Pass raw counts."
            )


def _align_gene_lengths(gene_lengths: Any, matrix: Matrix) -> NDArray[np.float64]:
    parameter = Parameter("gene_lengths")
    if is_pandas(gene_lengths, "DataFrame") and gene_lengths.shape[1] == 1:
        gene_lengths = gene_lengths.iloc[:, 0]
    has_names = isinstance(gene_lengths, Mapping) or (
        is_pandas(gene_lengths, "Series") and matrix.genes is not None
    )
    if has_names:
        length_by_gene: dict[Any, Any] = {}
        for gene, length in gene_lengths.items():
            if length_by_gene.setdefault(gene, length) not in (length,):
                raise InputError(t"{parameter} has several lengths for gene {gene!r}.")
        indices = resolve_identifiers(matrix.items, list(length_by_gene))
        gene_lengths = np.array([*length_by_gene.values(), np.nan], object)[indices]
    try:
        lengths = np.asarray(gene_lengths, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(t"{parameter} must contain numbers: {error}") from None
    if lengths.shape != (matrix.shape[1],):
        raise InputError(
            t"{parameter} must have one length for each of the {matrix.shape[1]} genes, but has "
            t"shape {lengths.shape}."
        )
    if len(invalid_columns := np.flatnonzero(~(np.isfinite(lengths) & (lengths > 0)))):
        genes = format_values(matrix.items[column] for column in invalid_columns.tolist())
        raise InputError(
            t"{parameter} has no positive length for genes {genes}. Add them, or drop them from X."
        )
    return lengths
