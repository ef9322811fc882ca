"""Validates an expression matrix, dense or sparse, and separates its values from its names."""

import math
import sys
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from spm._validation.errors import InputError, Parameter
from spm._validation.frames import convert_to_pandas, get_sample_ids, is_pandas, mark_as_positional
from spm._validation.messages import format_values

type Selection = slice | NDArray[np.intp] | NDArray[np.bool_]

_BLOCK_VALUE_COUNT = 1 << 18
_SCALE_OF_LOG1P_BASE = {None: "log1p", 2: "log2p1", 10: "log10p1"}


@dataclass(frozen=True, eq=False)
class Matrix:
    """Samples x genes. `genes` and `samples` are None if the input has no such names."""

    # float32 or float64: an ndarray with any strides, or a CSR or CSC array whose implicit entries
    # are zeros. It may share memory with the input, so it must not be modified.
    values: Any
    genes: list[Hashable] | None
    samples: list[Hashable] | None
    scale: str | None = None  # as declared by the input's metadata

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    @property
    def items(self) -> Sequence[Hashable]:
        """Column names, or column indices."""
        return range(self.shape[1]) if self.genes is None else self.genes

    def take_rows(self, rows: Selection) -> Self:
        """Return a subset of the samples. A sparse matrix stays sparse."""
        return replace(self, values=self.values[rows], samples=_take_names(self.samples, rows))

    def take_columns(self, columns: Selection) -> Self:
        """Return a subset of the genes. A sparse matrix stays sparse."""
        return replace(self, values=self.values[:, columns], genes=_take_names(self.genes, columns))

    def to_frame(self) -> Any:
        """Return a pandas DataFrame, with sparse columns if the matrix is sparse."""
        import pandas as pd

        index, columns = (
            None if names is None else pd.Index(names, tupleize_cols=False)
            for names in (self.samples, self.genes)
        )
        if self.is_sparse:
            frame = pd.DataFrame.sparse.from_spmatrix(self.values, index, columns)  # type: ignore[attr-defined]
        else:
            frame = pd.DataFrame(self.values, index, columns, copy=False)
        if self.scale is not None:
            frame.attrs["scale"] = self.scale
        return mark_as_positional(frame) if self.samples is None else frame


def to_dense(values: Any) -> NDArray[Any]:
    """Return `Matrix.values`, or a small subset of it, as an ndarray."""
    return values if isinstance(values, np.ndarray) else values.toarray()


def iterate_row_blocks(
    values: Any, max_value_count: int = _BLOCK_VALUE_COUNT
) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Yield consecutive rows of `Matrix.values` as (slice, dense block of rows x all columns)."""
    if not isinstance(values, np.ndarray):
        values = values.tocsr()
    row_count, column_count = values.shape
    block_size = max(1, max_value_count // max(1, column_count))
    for start in range(0, row_count, block_size):
        rows = slice(start, min(start + block_size, row_count))
        yield rows, to_dense(values[rows])


def is_anndata(value: object) -> bool:
    """Whether `value` is an AnnData object, without importing anndata."""
    return isinstance(value, getattr(sys.modules.get("anndata"), "AnnData", ()))


def get_layer(X: Any, layer: str | None) -> str | None:
    """An estimator's `layer` applies only to an AnnData; other input has just one matrix."""
    return layer if is_anndata(X) else None


def resolve_annotation(X: Any, annotation: Any, name: str = "y") -> Any:
    """Return the `obs` column that `annotation` names if `X` is an AnnData, else `annotation`."""
    if not isinstance(annotation, str):
        return annotation
    if not is_anndata(X):
        raise InputError(
            t"{Parameter(name, annotation)} is a column name, which requires X to be an AnnData. "
            t"Pass one value for each sample."
        )
    if annotation not in X.obs.columns:
        raise InputError(
            t"{Parameter(name, annotation)} is not a column of obs, which has "
            t"{format_values(X.obs.columns, 20) or 'no columns'}."
        )
    return X.obs[annotation]


def get_log1p_scale(uns: Mapping[str, Any]) -> str | None:
    """Return the scale that scanpy's `log1p` recorded in an AnnData's `uns`, or None."""
    record = uns.get("log1p")
    if not isinstance(record, Mapping):
        return None
    base = record.get("base")
    return _SCALE_OF_LOG1P_BASE.get(None if base == math.e else base)


def check_matrix(X: Any, *, layer: str | None = None, accept_sparse: bool = False) -> Matrix:
    """Accept an array, nested lists, a data frame, a sparse matrix, an AnnData or a `Matrix`.

    NaN is a missing value. `layer` selects a layer of an AnnData. Sparse input is converted to a
    dense array unless `accept_sparse` is True.
    """
    if isinstance(X, Matrix):
        matrix = X
    else:
        matrix = convert_to_matrix(X, layer)
        check_contents(matrix)
    return matrix if accept_sparse else replace(matrix, values=to_dense(matrix.values))


def convert_to_matrix(X: Any, layer: str | None = None) -> Matrix:
    """Convert as `check_matrix` does, but allow infinite values and duplicate gene names."""
    if is_anndata(X):
        values = _convert_values(_read_layer(X, layer))
        scale = get_log1p_scale(X.uns) if layer is None else None
        return Matrix(values, X.var_names.tolist(), X.obs_names.tolist(), scale)
    if layer is not None:
        raise InputError(
            t"{Parameter('layer', layer)} applies only to an AnnData, and X is of type "
            t"{type(X).__name__}."
        )
    X = convert_to_pandas(X)
    if is_pandas(X, "DataFrame"):
        values = _convert_values(_get_frame_values(X))
        return Matrix(values, X.columns.tolist(), get_sample_ids(X), X.attrs.get("scale"))
    if isinstance(X, dict) and not hasattr(X, "toarray"):
        raise ValueError("X must be a matrix of samples x genes. For a dict, use pd.DataFrame(X).")
    if isinstance(X, Iterator):
        raise ValueError("X must be a matrix of samples x genes. For an iterator, use list(X).")
    return Matrix(_convert_values(X), None, None)


def check_contents(matrix: Matrix) -> None:
    """Raise for duplicate gene names and infinite values."""
    _check_unique_genes(matrix)
    _check_no_infinity(matrix)


def check_not_empty(matrix: Matrix) -> None:
    """Raise if there are no samples or no genes. scikit-learn's checks match the wording."""
    for size, unit in zip(matrix.shape, ("sample", "feature"), strict=True):
        if not size:
            raise ValueError(
                f"X has 0 {unit}(s) (shape={matrix.shape}) while a minimum of 1 is required."
            )


def _take_names(names: list[Hashable] | None, selection: Selection) -> list[Hashable] | None:
    if names is None:
        return None
    return [names[index] for index in np.arange(len(names))[selection].tolist()]


def _read_layer(adata: Any, layer: str | None) -> Any:
    layer_names = [name for name in adata.layers if name is not None]
    if adata.X is None if layer is None else layer not in layer_names:
        raise InputError(
            t"{Parameter('layer', layer)} selects no matrix. The AnnData has the layers "
            t"{format_values(layer_names, 20) or '(none)'}."
        )
    values = adata.X if layer is None else adata.layers[layer]
    return values.to_memory() if hasattr(values, "to_memory") else values  # a backed sparse matrix


def _get_frame_values(frame: Any) -> Any:
    dtypes = set(frame.dtypes.tolist())
    if dtypes and all(map(_is_zero_filled_sparse, dtypes)):
        return frame.sparse.to_coo().tocsc()
    if {np.dtype(np.float32), np.dtype(np.float64)} <= dtypes:
        is_float32 = (frame.dtypes == np.float32).to_numpy()
        values = np.empty(frame.shape, order="F")
        values[:, is_float32] = _widen_decimal_floats(frame.loc[:, is_float32].to_numpy())
        values[:, ~is_float32] = _get_frame_values(frame.loc[:, ~is_float32])
        return values
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return frame.to_numpy()
    for index, (gene, dtype) in enumerate(frame.dtypes.items()):
        if dtype.kind not in "biuf" and not _is_numeric_object_column(frame.iloc[:, index]):
            raise ValueError(
                f"Column {gene!r} is not numeric. X must contain only expression values: "
                "move ids to the index and labels to y."
            )
    return frame.to_numpy(dtype=np.float64, na_value=np.nan)


def _is_zero_filled_sparse(dtype: Any) -> bool:
    is_sparse = is_pandas(dtype, "SparseDtype")
    return is_sparse and not sys.modules["pandas"].isna(dtype.fill_value) and dtype.fill_value == 0


def _widen_decimal_floats(float32_values: NDArray[np.float32]) -> NDArray[np.float64]:
    """Widen 7.1 to 7.1 and not to 7.0999999, so that it still ties with a float64 column's."""
    values = float32_values.astype(np.float64)
    with np.errstate(all="ignore"):
        scale = 10 ** (6 - np.floor(np.log10(np.abs(values))))
        rounded = np.rint(values * scale) / scale
        return np.where(rounded.astype(np.float32) == float32_values, rounded, values)


def _is_numeric_object_column(column: Any) -> bool:
    try:
        column.dropna().to_numpy(dtype=np.float64)
    except TypeError, ValueError:
        return False
    return column.dtype.kind == "O"


def _convert_values(X: Any) -> Any:
    """Convert to a 2D float32 or float64 ndarray, CSR array or CSC array."""
    is_sparse = hasattr(X, "tocsr")
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.result_type(X.dtype, np.float32)), np.nan)
    try:
        values = X if is_sparse else np.asarray(X)
        if values.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        if values.dtype == object and (pandas := sys.modules.get("pandas")):
            values = np.where(pandas.isna(values), np.nan, values)
        if values.dtype not in (np.float32, np.float64):
            values = values.astype(np.float64)
    except ValueError as error:
        raise ValueError(f"X must be a matrix of numbers, samples x genes: {error}") from None
    if values.ndim != 2:
        raise ValueError(
            f"X must be a 2D matrix of samples x genes, but has shape {values.shape}. "
            "Reshape your data: one sample is X.reshape(1, -1), or frame.loc[[sample_id]]."
        )
    return _compress_sparse(values) if is_sparse else np.require(values, requirements=["ALIGNED"])


def _compress_sparse(values: Any) -> Any:
    """Convert to CSR or CSC, with sorted indices and without duplicate entries."""
    from scipy import sparse

    values = sparse.csc_array(values) if values.format == "csc" else sparse.csr_array(values)
    if not values.has_canonical_format:
        values = values.copy()
        values.sum_duplicates()
    return values


def _check_unique_genes(matrix: Matrix) -> None:
    if matrix.genes is not None and len(set(matrix.genes)) < len(matrix.genes):
        duplicates = [gene for gene, count in Counter(matrix.genes).items() if count > 1]
        raise ValueError(
            f"Gene names must be distinct, but these repeat: {format_values(duplicates)}. "
            "Collapse or rename the repeated columns."
        )


def _check_no_infinity(matrix: Matrix) -> None:
    if (position := _find_infinity(matrix.values)) is not None:
        row, column = position
        sample = row if matrix.samples is None else matrix.samples[row]
        raise ValueError(
            f"Gene {matrix.items[column]!r} is infinite in sample {sample!r}. If this is the "
            "log of zero, add 1 before taking logs; if it is unknown, use NaN."
        )


def _find_infinity(values: Any) -> tuple[int, int] | None:
    """Return the row and column of an infinite value, or None."""
    if not isinstance(values, np.ndarray):
        if not (is_infinite := np.isinf(values.data)).any():
            return None
        entries, index = values.tocoo(), is_infinite.argmax()
        return int(entries.row[index]), int(entries.col[index])
    # Blocks follow the memory order, and avoid a mask of the whole matrix.
    is_column_major = values.flags.f_contiguous
    for rows, block in iterate_row_blocks(values.T if is_column_major else values):
        if (is_infinite := np.isinf(block)).any():
            row, column = divmod(int(is_infinite.argmax()), block.shape[1])
            return (column, rows.start + row) if is_column_major else (rows.start + row, column)
    return None
