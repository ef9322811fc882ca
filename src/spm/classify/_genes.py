"""Records the genes that an estimator was fitted on, and locates them in new data."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spm._validation.errors import InputError, InterfaceText, Parameter
from spm._validation.frames import convert_to_pandas, get_sample_ids
from spm._validation.identifiers import resolve_identifiers
from spm._validation.matrix import (
    Matrix,
    Selection,
    check_contents,
    convert_to_matrix,
    get_layer,
    is_anndata,
    to_dense,
)
from spm._validation.messages import format_values


@dataclass(frozen=True, eq=False)
class TrainingGenes:
    """Every column of the training matrix. `names` are column indices unless `has_names`."""

    names: NDArray[Any]
    has_names: bool

    @classmethod
    def from_matrix(cls, matrix: Matrix) -> Self:
        return cls(make_name_array(matrix.items), matrix.genes is not None)

    def align(self, X: Any, layer: str | None, estimator_name: str) -> AlignedInput:
        """Match the columns of `X` by name if both sides have names, and otherwise by position."""
        X = convert_to_pandas(X)
        if self.has_names and isinstance(X, pd.DataFrame):
            return AlignedInput(self, X, X.index, X.columns)
        matrix = X if isinstance(X, Matrix) else convert_to_matrix(X, get_layer(X, layer))
        if isinstance(X, pd.DataFrame) or is_anndata(X):
            samples = X.obs_names if is_anndata(X) else X.index
        elif matrix.samples is None:
            samples = pd.RangeIndex(matrix.shape[0])
        else:
            samples = pd.Index(matrix.samples, tupleize_cols=False)
        if self.has_names and matrix.genes is not None:
            return AlignedInput(self, matrix, samples, pd.Index(matrix.genes, tupleize_cols=False))
        if matrix.shape[1] != len(self.names):
            raise ValueError(
                f"X has {matrix.shape[1]} features, but {estimator_name} is expecting "
                f"{len(self.names)} features as input. Genes are matched by name only if both the "
                "training data and X have column names."
            )
        if isinstance((matrix.genes or self.names)[0], str):
            subject = "X has" if self.has_names else "The training data had"
            warnings.warn(
                f"{subject} no gene names, so {estimator_name} matches the columns by position.",
                stacklevel=4,
            )
        return AlignedInput(self, matrix, samples, None)


class AlignedInput:
    """New samples, addressed by training column. Only the requested columns are validated."""

    def __init__(
        self,
        genes: TrainingGenes,
        source: pd.DataFrame | Matrix,
        samples: pd.Index,
        source_genes: pd.Index | None,
    ) -> None:
        self.genes = genes
        self.samples = samples
        self._source = source
        self._source_genes = source_genes  # None if columns are matched by position
        self._resolved_indices: NDArray[np.intp] | None = None

    @property
    def sample_ids(self) -> list[Hashable] | None:
        """The sample ids, or None if the input has none."""
        source = self._source
        return source.samples if isinstance(source, Matrix) else get_sample_ids(source)

    def get_source_indices(self, columns: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return the index in the input of each training column, or -1 if it is absent."""
        source_genes = self._source_genes
        if source_genes is None:
            return columns
        if source_genes.is_unique and source_genes.dtype.kind == "O" and source_genes.nlevels == 1:
            # pandas caches the hash table of its column names between calls.
            indices = source_genes.get_indexer(pd.Index(self.genes.names[columns], dtype=object))
            if (indices >= 0).all():
                return indices
        if self._resolved_indices is None:
            self._resolved_indices = self._resolve_all_genes(source_genes)
        return self._resolved_indices[columns]

    def get_values(self, columns: NDArray[np.intp], rows: Selection = slice(None)) -> NDArray[Any]:
        """Return a new dense array of samples x `columns`, with NaN for an absent gene."""
        indices = self.get_source_indices(columns)
        is_present = indices >= 0
        selected = np.unique(indices[is_present])
        if self._source_genes is not None and not self._source_genes.is_unique:
            # Select the duplicates too, so that validation reports them.
            selected = np.flatnonzero(self._source_genes.isin(self._source_genes[selected]))
        if isinstance(self._source, Matrix):
            matrix = self._source.take_columns(selected)
        else:
            matrix = convert_to_matrix(self._source.iloc[:, selected])
        check_contents(matrix)
        present_values = to_dense(matrix.values[rows])
        positions = np.searchsorted(selected, indices)
        if is_present.all():
            return present_values[:, positions]
        values = np.full((len(present_values), len(columns)), np.nan, present_values.dtype)
        values[:, is_present] = present_values[:, positions[is_present]]
        return values

    def _resolve_all_genes(self, source_genes: pd.Index) -> NDArray[np.intp]:
        """All training genes take part, so that `Dl` never matches `dl` if training had both."""
        names = self.genes.names.tolist()
        indices = resolve_identifiers(names, source_genes.tolist())
        if (indices < 0).all():
            remedy = InterfaceText(
                "Use one kind of id in both, for example by collapsing probes to symbols.",
                "Use one kind of id in both. Try --annotation.",
            )
            if (resolve_identifiers(names, self.samples.tolist()) >= 0).any():
                remedy = InterfaceText(
                    "The genes are in the rows of X: transpose it.",
                    "The matrix is transposed. Try --genes-in columns.",
                )
            raise InputError(
                t"X has none of the model's genes. It was trained on {format_values(names, 3)}; "
                t"X has {format_values(source_genes, 3) or 'no columns'}. {remedy}"
            )
        return indices


class LabelSelectedGenes(list[Hashable]):
    """The `platform_genes` of a model from `refit_on_best`, with the steps that selected them.

    The genes depend on the training labels. `fit` therefore repeats the steps on its own data, so
    that cross-validation of the model does not leak. scikit-learn's `clone` preserves the type.
    """

    def __init__(
        self,
        genes: Iterable[Hashable],
        candidate_genes: list[Hashable] | None,
        gene_counts: Sequence[int],
    ) -> None:
        super().__init__(genes)
        self.candidate_genes = candidate_genes  # `platform_genes` of the first model
        self.gene_counts = list(gene_counts)  # `n_genes` of each `refit_on_best` since then


def make_name_array(names: Sequence[Hashable]) -> NDArray[Any]:
    """Return a 1D array that preserves each name: int64 if all are integers, else object."""
    if isinstance(names, range):
        return np.arange(len(names))
    array = np.fromiter(names, object, len(names))
    if all(type(name) is int and abs(name) < 1 << 63 for name in names):
        return array.astype(np.int64)
    return array


def set_feature_attributes(estimator: Any, names: NDArray[Any] | None) -> None:
    """Set `n_features_in_`, and `feature_names_in_` if all names are text, as scikit-learn does."""
    for attribute in ("n_features_in_", "feature_names_in_"):
        vars(estimator).pop(attribute, None)
    if names is not None:
        estimator.n_features_in_ = len(names)
        if names.dtype == object and all(isinstance(name, str) for name in names.tolist()):
            estimator.feature_names_in_ = names


def get_platform_columns(
    matrix: Matrix, platform_genes: Iterable[Hashable] | None
) -> NDArray[np.intp]:
    """Return the sorted columns of `platform_genes`, or all columns if it is None."""
    if platform_genes is None:
        return np.arange(matrix.shape[1])
    if isinstance(platform_genes, str) or not isinstance(platform_genes, Iterable):
        raise InputError(
            t"{Parameter('platform_genes', platform_genes)} must be a list of gene names."
        )
    parameter = Parameter("platform_genes")
    requested_genes = list(platform_genes)
    if any(isinstance(gene, bool | np.bool_) for gene in requested_genes):
        raise InputError(t"{parameter} must list genes, not mask them: use X.columns[mask].")
    indices = resolve_identifiers(requested_genes, matrix.items)
    if (indices < 0).all():
        raise InputError(
            t"X has none of {parameter}, which contains "
            t"{format_values(requested_genes, 3) or 'nothing'}; X has "
            t"{format_values(matrix.items, 3)}. Use one kind of gene id in both."
        )
    return np.unique(indices[indices >= 0])


def select_evenly(indices: NDArray[np.intp], max_count: int) -> NDArray[np.intp]:
    """Return at most `max_count` evenly spaced elements."""
    count = min(len(indices), max_count)
    return indices[np.arange(count) * len(indices) // max(count, 1)]
