"""The two filters as scikit-learn selectors."""

import warnings
from abc import abstractmethod
from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from spm._validation.frames import convert_to_pandas, get_sample_ids
from spm._validation.identifiers import resolve_identifiers
from spm._validation.labels import check_row_order
from spm._validation.matrix import (
    Matrix,
    check_matrix,
    check_not_empty,
    convert_to_matrix,
    get_layer,
    is_anndata,
    resolve_annotation,
)
from spm._validation.messages import format_values
from spm._validation.parameters import check_choice, check_integer
from spm.filters._gene_blocks import GeneValues
from spm.filters._inputs import LabelledMatrix
from spm.filters.biomarker import BMIOptions, compute_bmi_components, summarize_classes
from spm.filters.gain import compute_information_gain, read_gain_values
from spm.filters.scale import resolve_scale
from spm.filters.tiering import INFORMATIVE, METHODS, Tiers, assign_bmi_tiers, assign_gain_tiers

DEFAULT_GENE_COUNT = 100
# An unnamed array with at most this many columns, as in scikit-learn's estimator checks, is not
# required to be distributed as log2 intensities.
_MAX_UNCHECKED_COLUMN_COUNT = 10


class _GeneFilter(SelectorMixin, BaseEstimator):
    n_genes: int | None
    tier: str | None
    tier_method: str
    layer: str | None

    def fit(self, X: Any, y: Any) -> Self:
        """Score the genes, and select the best.

        Parameters
        ----------
        X : array, data frame, sparse matrix or AnnData
            Samples x genes. NaN is a missing value.
        y : labels, or the name of an `obs` column
            Two or more classes. A Series is joined by sample id.
        """
        if self.n_genes is not None:
            check_integer("n_genes", self.n_genes)
        check_choice("tier", self.tier, (None, *INFORMATIVE))
        check_choice("tier_method", self.tier_method, METHODS)
        X = convert_to_pandas(X)
        matrix = check_matrix(X, layer=get_layer(X, self.layer), accept_sparse=True)
        validate_data(self, matrix.values, skip_check_array=True, y=y)
        check_not_empty(matrix)
        data = LabelledMatrix.join(matrix, resolve_annotation(X, y))
        genes = data.make_gene_index()
        self.classes_ = data.classes
        self._columns = np.sort(self._select_columns(data, genes))
        self.scores_ = np.abs(self.tiers_.scores.to_numpy())
        self._has_names = matrix.genes is not None
        self._output_columns = (X.columns if isinstance(X, pd.DataFrame) else genes)[self._columns]
        self.genes_ = genes[self._columns].to_numpy()
        if self._has_names and genes.inferred_type == "string":
            self.feature_names_in_ = np.array(matrix.genes, object)
        return self

    def fit_transform(self, X: Any, y: Any) -> Any:
        """Fit, and return the selected genes of `X`.

        Parameters
        ----------
        X : matrix
            As in `fit`.
        y : labels
            As in `fit`. If both `X` and `y` have sample ids, their order must agree, because the
            next step of a pipeline pairs rows by position.
        """
        if isinstance(X, Matrix):
            check_row_order(y, X.samples)
        else:
            check_row_order(y, get_sample_ids(X.obs if is_anndata(X) else X))
        return self.fit(X, y).transform(X)

    def transform(self, X: Any) -> Any:
        """The selected genes of `X`, in training order.

        If both the training data and `X` have gene names, genes are matched by name and the result
        is a DataFrame. A selected gene that `X` lacks becomes a column of NaN, with a warning.

        Parameters
        ----------
        X : matrix
            Samples x genes.
        """
        check_is_fitted(self)
        if len(self._columns) == 0:
            condition = "has a score" if self.tier is None else f"reaches the {self.tier} tier"
            warnings.warn(f"No gene {condition}, so none is selected. See tiers_.", stacklevel=3)
        X = convert_to_pandas(X)
        if is_anndata(X):
            X = convert_to_matrix(X, self.layer)
        if isinstance(X, Matrix) and not (self._has_names and X.genes is not None):
            X = X.values
        if self._has_names and isinstance(X, pd.DataFrame | Matrix):
            return self._select_by_name(X)
        X = validate_data(
            self, X, dtype=None, accept_sparse="csr", ensure_all_finite="allow-nan", reset=False
        )
        return X[:, self._columns]

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """The names of the selected genes, even if they are numbers.

        Parameters
        ----------
        input_features : list of str, optional
            The names of the columns of a training array that had none.
        """
        check_is_fitted(self)
        if self._has_names and input_features is None:
            return self.genes_.astype(object)
        return super().get_feature_names_out(input_features)

    @abstractmethod
    def _score_genes(self, data: LabelledMatrix, genes: pd.Index) -> tuple[Tiers, list[Any]]:
        """Return the tiers, and any further arrays that break ties, higher values first."""

    def _select_columns(self, data: LabelledMatrix, genes: pd.Index) -> NDArray[np.intp]:
        self.tiers_, tie_breakers = self._score_genes(data, genes)
        magnitudes = np.abs(self.tiers_.scores.to_numpy())
        if self.tier is None:
            columns = np.flatnonzero(~np.isnan(magnitudes))
            gene_count = int(self.n_genes or DEFAULT_GENE_COUNT)
        else:
            columns = np.flatnonzero(self.tiers_.labels <= self.tier)
            gene_count = int(self.n_genes or len(columns))
        if len(columns) > gene_count:  # sort only the genes that can be selected
            threshold = np.partition(magnitudes[columns], -gene_count)[-gene_count]
            columns = columns[magnitudes[columns] >= threshold]
        order = np.lexsort([-key[columns] for key in (*tie_breakers, magnitudes)])
        return columns[order[:gene_count]]

    def _select_by_name(self, X: pd.DataFrame | Matrix) -> pd.DataFrame:
        names = pd.Index(list(X.items), tupleize_cols=False) if isinstance(X, Matrix) else X.columns
        indices = np.full(len(self._columns), -1)
        if names.is_unique and names.nlevels == 1:
            indices = names.get_indexer(pd.Index(self.genes_, tupleize_cols=False))
        if (indices < 0).any():
            # All training genes take part, so that `Dl` never matches `dl` if training had both.
            all_genes = self.tiers_.scores.index.tolist()
            indices = resolve_identifiers(all_genes, names.tolist())[self._columns]
        absent_genes = self.genes_[indices < 0]
        if len(absent_genes) == len(self.genes_) > 0:
            raise ValueError(
                f"X has none of the filter's genes, which are {format_values(self.genes_)}. Its "
                f"columns are {format_values(names)}. Use the same kind of gene id as in training."
            )
        if len(absent_genes):
            warnings.warn(
                f"X lacks {len(absent_genes)} of the {len(self.genes_)} selected genes, so these "
                f"are missing values: {format_values(absent_genes)}.",
                stacklevel=4,
            )
        # Duplicates of a selected gene are included, so that validation reports them.
        is_selected = names.isin(names[indices[indices >= 0]])
        if isinstance(X, Matrix):
            frame = X.take_columns(is_selected).to_frame()
        else:
            frame = X.loc[:, is_selected]
        check_matrix(frame, accept_sparse=True)
        frame = frame.set_axis(np.flatnonzero(is_selected), axis=1).reindex(columns=indices)
        return frame.set_axis(self._output_columns, axis=1)

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        mask = np.zeros(len(self.scores_), bool)
        mask[self._columns] = True
        return mask

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class InformationGainFilter(_GeneFilter):
    """Keeps the genes with the highest `information_gain` about two or more classes.

    Among equal gains, such as the many zeros of a small cohort, the gene with the better single
    cut comes first, then the earlier column.

    Parameters
    ----------
    n_genes : int or None
        Keep at most this many genes. Without a `tier`, the default is 100.
    tier : str or None
        Keep "primary", "secondary" or "tertiary" genes, and the tiers above.
    tier_method : str
        "fraction" or "kmeans"; see `tiers`.
    highest : float, str or None
        The score of which the fractions are taken. The default is H(class).
    scale : str
        Whether the values are counts, as in `information_gain`.
    layer : str or None
        The layer to read if `X` is an AnnData. None reads `X.X`.
    n_jobs : int or None
        The number of threads; None is one and -1 is all cores.

    Attributes
    ----------
    genes_ : array
        The selected genes' names, or column indices, in column order.
    scores_ : array
        Every gene's gain.
    tiers_ : Tiers
        Every gene's tier, and the cut-offs, as `Tiers`.
    classes_ : array
        The classes seen in `fit`.
    """

    def __init__(
        self,
        n_genes: int | None = None,
        *,
        tier: str | None = None,
        tier_method: str = "fraction",
        highest: float | str | None = None,
        scale: str = "auto",
        layer: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_genes = n_genes
        self.tier = tier
        self.tier_method = tier_method
        self.highest = highest
        self.scale = scale
        self.layer = layer
        self.n_jobs = n_jobs

    def _score_genes(self, data: LabelledMatrix, genes: pd.Index) -> tuple[Tiers, list[Any]]:
        values = read_gain_values(data.matrix, self.scale)
        gains = compute_information_gain(values, data.class_indices, self.n_jobs)
        tiers = assign_gain_tiers(gains, genes, self.tier_method, self.highest)
        return tiers, [gains.best_cut_gains]


class BMIFilter(_GeneFilter):
    """Keeps the genes with the highest absolute `bmi`. A gene without a score is never kept.

    With more than two classes, a gene's score is its strongest over several comparisons: each
    other class against `reference`, or without one, each class against all the rest.

    Parameters
    ----------
    n_genes : int or None
        Keep at most this many genes. Without a `tier`, the default is 100.
    tier : str or None
        Keep "primary", "secondary" or "tertiary" genes, and the tiers above.
    tier_method : str
        "kmeans", or "fraction" for fractions of the highest score; see `tiers`.
    reference : label or None
        The baseline class. Of two classes, the default is that of `bmi`.
    scale : str
        The scale of the values, as in `bmi`.
    form : str
        "paper" or "biomarker", as in `bmi`.
    class_weight : str or None
        "auto", "balanced" or None, as in `bmi`.
    average : str
        "auto", "mean" or "median", as in `bmi`.
    layer : str or None
        The layer to read if `X` is an AnnData. None reads `X.X`.
    n_jobs : int or None
        The number of threads; None is one and -1 is all cores.

    Attributes
    ----------
    genes_ : array
        The selected genes' names, or column indices, in column order.
    scores_ : array
        Every gene's absolute score, or NaN.
    class_scores_ : DataFrame
        The signed scores, as a DataFrame of genes x comparison classes.
    tiers_ : Tiers
        Every gene's tier, and the cut-offs, as `Tiers`.
    scale_ : str
        The scale used.
    classes_ : array
        The classes seen in `fit`.
    """

    def __init__(
        self,
        n_genes: int | None = None,
        *,
        tier: str | None = None,
        tier_method: str = "kmeans",
        reference: Hashable | None = None,
        scale: str = "auto",
        form: str = "paper",
        class_weight: str | None = "auto",
        average: str = "auto",
        layer: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_genes = n_genes
        self.tier = tier
        self.tier_method = tier_method
        self.reference = reference
        self.scale = scale
        self.form = form
        self.class_weight = class_weight
        self.average = average
        self.layer = layer
        self.n_jobs = n_jobs

    def _score_genes(self, data: LabelledMatrix, genes: pd.Index) -> tuple[Tiers, list[Any]]:
        options = BMIOptions.resolve(self.form, self.class_weight, self.average)
        data.require_two_samples(data.class_order)
        matrix = data.matrix
        is_checked = matrix.genes is not None or matrix.shape[1] > _MAX_UNCHECKED_COLUMN_COUNT
        self.scale_ = resolve_scale(matrix, self.scale, check_distribution=is_checked)
        values = GeneValues.from_matrix(matrix, self.scale_, self.scale)

        reference_masks = self._get_reference_masks(data)
        pair_labels = [
            np.select([is_reference, data.class_indices == class_index], [0, 1], -1)
            for class_index, is_reference in reference_masks.items()
        ]
        pair_summaries = summarize_classes(values, pair_labels, options, self.n_jobs)
        class_scores = {}
        strongest_scores = np.full(len(genes), np.nan)
        for class_index, summaries in zip(reference_masks, pair_summaries, strict=True):
            scores = class_scores[class_index] = compute_bmi_components(summaries, options).bmi
            is_stronger = np.isnan(strongest_scores) | (np.abs(scores) > np.abs(strongest_scores))
            strongest_scores = np.where(is_stronger, scores, strongest_scores)
        self.class_scores_ = pd.DataFrame(
            np.column_stack(list(class_scores.values())), genes, data.classes[list(class_scores)]
        )
        return assign_bmi_tiers(strongest_scores, genes, self.tier_method), []

    def _get_reference_masks(self, data: LabelledMatrix) -> dict[int, NDArray[np.bool_]]:
        """Return, for each comparison class, the samples that it is compared with."""
        class_indices, all_classes = data.class_indices, range(len(data.classes))
        if self.reference is None and len(all_classes) > 2:
            return {index: (class_indices >= 0) & (class_indices != index) for index in all_classes}
        reference = data.class_order[0]
        if self.reference is not None:
            reference = data.find_class(self.reference, "reference")
        return {index: class_indices == reference for index in all_classes if index != reference}
