"""Mined patterns as features for any scikit-learn model."""

import math
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from spm._validation.errors import InputError, Parameter
from spm._validation.frames import convert_to_pandas
from spm._validation.labels import check_row_order
from spm._validation.matrix import Matrix, check_matrix, check_not_empty, get_layer, is_anndata
from spm._validation.messages import format_values
from spm._validation.parameters import check_boolean, check_choice, check_real
from spm.classify._genes import TrainingGenes, set_feature_attributes
from spm.classify._profile import TrainingProfile
from spm.mining._arguments import check_bound
from spm.mining._events.roles import has_event_headers
from spm.mining.containment import contains
from spm.mining.database import SequenceDatabase
from spm.mining.patterns import PatternSet
from spm.mining.search import mine

_SOURCES = ("auto", "sequences", "expression")
_DEFAULT_MIN_SUPPORT = 0.4
_DEFAULT_MAX_LENGTH = 3
# About half of all gene triples are frequent, and a non-zero output value takes 12 bytes.
_MAX_TRIPLE_VALUE_COUNT = 40_000_000


class PatternFeatures(TransformerMixin, BaseEstimator):
    """Mines patterns in `fit`, and marks in `transform` which samples support them.

    `X` is a list or Series of sequences, a `SequenceDatabase`, or an expression matrix. The result
    is a sparse matrix of samples x patterns, with 1 where the sample supports the pattern.

    Parameters
    ----------
    min_support : float, "auto" or None
        The fraction of samples that must support a pattern. "auto" is 0.4, or no threshold if
        `top_k` is set.
    min_count : int or None
        The same as a number of samples. It overrides `min_support`.
    min_length : int
        The minimum number of items in a pattern.
    max_length : int, "auto" or None
        The maximum number of items in a pattern. "auto" is 3, or 2 for an expression matrix in
        which samples x gene triples exceeds 40 million.
    max_gap : int or None
        The maximum distance in positions between consecutive itemsets, as in `mine`.
    min_time_gap, max_time_gap, max_time_span : number, timedelta, str or None
        Bounds on the time between consecutive itemsets, and from the first to the last, as in
        `mine`. They need a database with times, and also apply in `transform`.
    required_items, excluded_items : list or None
        A pattern contains all of `required_items`, and none of `excluded_items`.
    starts_with, ends_with : list or None
        A pattern's first, or last, itemset contains one of these items.
    kind : "frequent", "closed" or "maximal"
        Which patterns to keep, as in `mine`.
    top_k : int or None
        Keep only this number of the most frequent patterns, as in `mine`.
    gap : float
        For an expression matrix: genes within `gap` of each other may share an itemset.
    group_size : int or None
        For an expression matrix: no pattern spans two consecutive groups of this size.
    min_coverage : float
        For an expression matrix: `transform` raises for a sample with a smaller fraction of the
        genes, unless a training sample had as few.
    check_centring : bool
        For an expression matrix: whether `transform` rejects data that was centred per gene or,
        with a gap, is on another scale.
    layer : str or None
        The layer to read if `X` is an AnnData. None reads `X.X`.
    source : "auto", "sequences" or "expression"
        What `X` is. "auto" reads a 2D array of numbers, a data frame, an AnnData or equal-length
        rows of floats as expression data. Pass "sequences" for a 2D array of event codes.
    sparse_output : bool
        False returns a dense array, which `set_output(transform="pandas")` requires.
    pattern_limit : int or None
        `fit` raises `LimitError` if there are more patterns than this.
    n_jobs : int or None
        The number of threads; -1 is all cores.

    Attributes
    ----------
    patterns_ : PatternSet
        One pattern for each output column.
    """

    def __init__(
        self,
        min_support: float | str | None = "auto",
        *,
        min_count: int | None = None,
        min_length: int = 1,
        max_length: int | str | None = "auto",
        max_gap: int | None = None,
        min_time_gap: Any = None,
        max_time_gap: Any = None,
        max_time_span: Any = None,
        required_items: Any = None,
        excluded_items: Any = None,
        starts_with: Any = None,
        ends_with: Any = None,
        kind: str = "frequent",
        top_k: int | None = None,
        gap: float = 0.0,
        group_size: int | None = None,
        min_coverage: float = 0.5,
        check_centring: bool = True,
        layer: str | None = None,
        source: str = "auto",
        sparse_output: bool = True,
        pattern_limit: int | None = 1_000_000,
        n_jobs: int | None = None,
    ) -> None:
        self.min_support = min_support
        self.min_count = min_count
        self.min_length = min_length
        self.max_length = max_length
        self.max_gap = max_gap
        self.min_time_gap = min_time_gap
        self.max_time_gap = max_time_gap
        self.max_time_span = max_time_span
        self.required_items = required_items
        self.excluded_items = excluded_items
        self.starts_with = starts_with
        self.ends_with = ends_with
        self.kind = kind
        self.top_k = top_k
        self.gap = gap
        self.group_size = group_size
        self.min_coverage = min_coverage
        self.check_centring = check_centring
        self.layer = layer
        self.source = source
        self.sparse_output = sparse_output
        self.pattern_limit = pattern_limit
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Mine the patterns.

        Parameters
        ----------
        X : sequences, SequenceDatabase or matrix
            The training samples.
        y : labels, optional
            Ignored.
        """
        self._fit_patterns(*self._read_training_input(X))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Mine the patterns, and return samples x patterns for the same samples.

        Parameters
        ----------
        X : sequences, SequenceDatabase or matrix
            The training samples.
        y : labels, optional
            Not used for mining. If both `X` and `y` have sample ids, their order must agree,
            because the next step of a pipeline pairs rows by position.
        """
        database, matrix, is_database = self._read_training_input(X)
        sample_ids = database.sample_ids if matrix is None else matrix.samples
        check_row_order(y, sample_ids, accept_row_numbers=not is_database)
        self._fit_patterns(database, matrix, is_database)
        return self._compute_indicators(database)

    def transform(self, X: Any) -> Any:
        """Return samples x patterns. Items and genes are matched by name; an absent one gives 0.

        Parameters
        ----------
        X : sequences, SequenceDatabase or matrix
            New samples, in the form of the training samples.
        """
        check_is_fitted(self)
        X = convert_to_pandas(X)
        if self._was_fitted_on_database and self.source != "sequences" and _is_matrix(X):
            raise ValueError(
                "These features were fitted on a SequenceDatabase, and X is a matrix. Build a "
                "database from X in the same way, or fit on the matrix itself."
            )
        if isinstance(X, SequenceDatabase) or self._genes is None:
            return self._compute_indicators(_convert_to_database(X))
        aligned = self._genes.align(X, self.layer, type(self).__name__)
        values, _, reasons = self._profile.check_input(
            aligned,
            self._required_columns,
            gap=self._fitted_gap,
            min_coverage=min(self.min_coverage, self._min_training_coverage),
            check_centring=self.check_centring,
        )
        if rows := sorted(reasons):
            raise ValueError(
                f"No features can be computed for samples {format_values(aligned.samples[rows])}: "
                f"{reasons[rows[0]]}. Drop these samples, or fit on the genes that X has."
            )
        matrix = Matrix(values, self._genes.names[self._required_columns].tolist(), None)
        database = SequenceDatabase.from_expression(
            matrix, self._fitted_gap, self._fitted_group_size
        )
        return self._compute_indicators(database)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Each pattern as text.

        Parameters
        ----------
        input_features : list of str, optional
            The names of the columns of a training array that had none.
        """
        check_is_fitted(self)
        patterns = self.patterns_
        if input_features is not None and self._genes is not None:
            names, training_names = list(input_features), self._genes.names
            if len(names) != len(training_names):
                raise ValueError(
                    f"input_features should have length equal to the {len(training_names)} "
                    f"columns seen in fit, not {len(names)}."
                )
            if not self._genes.has_names:
                name_by_column: dict[Any, Any] = dict(enumerate(names))
                renamed = [
                    [[name_by_column[column] for column in itemset] for itemset in pattern.itemsets]
                    for pattern in patterns
                ]
                patterns = PatternSet.from_itemsets(renamed, patterns.counts, patterns.n_samples)
            elif list(map(str, names)) != list(map(str, training_names)):
                raise ValueError("input_features is not equal to feature_names_in_.")
        return np.array(patterns.to_strings(), object)

    def _read_training_input(self, X: Any) -> tuple[SequenceDatabase, Matrix | None, bool]:
        """Return the database, the matrix if `X` is one, and whether `X` is a database."""
        check_choice("source", self.source, _SOURCES)
        check_real("min_coverage", self.min_coverage, 0, 1)
        check_boolean("check_centring", self.check_centring)
        X = convert_to_pandas(X)
        if isinstance(X, pd.DataFrame) and self.source == "auto" and has_event_headers(X.columns):
            raise InputError(
                t"X has the columns of an event log ({format_values(X.columns)}), whose rows are "
                t"events and not samples. Pass SequenceDatabase.from_events(X), or set "
                t"{Parameter('source', 'expression')} if the columns are genes."
            )
        is_database = isinstance(X, SequenceDatabase)
        is_expression = self.source == "expression" or (self.source == "auto" and _is_matrix(X))
        if is_expression and not is_database:
            matrix = check_matrix(X, layer=get_layer(X, self.layer))
            check_not_empty(matrix)
            database = SequenceDatabase.from_expression(matrix, self.gap, self.group_size)
            return database, matrix, is_database
        if self.gap or self.group_size:
            raise InputError(
                t"{Parameter('gap')} and {Parameter('group_size')} apply to an expression matrix, "
                t"and X is not one. To limit the distance between the events of a sequence, use "
                t"{Parameter('max_gap')}."
            )
        return _convert_to_database(X), None, is_database

    def _fit_patterns(
        self, database: SequenceDatabase, matrix: Matrix | None, is_database: bool
    ) -> None:
        self.patterns_ = mine(
            database,
            self._resolve_min_support(),
            min_count=self.min_count,
            min_length=self.min_length,
            max_length=self._resolve_max_length(matrix),
            max_gap=self.max_gap,
            min_time_gap=self.min_time_gap,
            max_time_gap=self.max_time_gap,
            max_time_span=self.max_time_span,
            required_items=self.required_items,
            excluded_items=self.excluded_items,
            starts_with=self.starts_with,
            ends_with=self.ends_with,
            kind=self.kind,
            top_k=self.top_k,
            n_jobs=self.n_jobs,
            pattern_limit=self.pattern_limit,
        )
        self._was_fitted_on_database = is_database
        self._genes = None if matrix is None else TrainingGenes.from_matrix(matrix)
        set_feature_attributes(self, None if self._genes is None else self._genes.names)
        if matrix is not None:
            self._fitted_gap, self._fitted_group_size = self.gap, self.group_size
            self._required_columns = columns = np.arange(matrix.shape[1])
            class_indices = np.zeros(matrix.shape[0], np.intp)
            self._profile = TrainingProfile.learn(
                matrix.values, class_indices, columns, columns, columns
            )
            measured_counts = len(columns) - np.isnan(matrix.values).sum(axis=1)
            self._min_training_coverage = float(measured_counts.min() / len(columns))

    def _resolve_min_support(self) -> Any:
        if self.min_count is not None:
            return None
        if self.min_support == "auto":
            return _DEFAULT_MIN_SUPPORT if self.top_k is None else None
        return self.min_support

    def _resolve_max_length(self, matrix: Matrix | None) -> Any:
        if self.max_length != "auto":
            return self.max_length
        if matrix is None or self.top_k is not None or self.min_length == _DEFAULT_MAX_LENGTH:
            return _DEFAULT_MAX_LENGTH
        sample_count, gene_count = matrix.shape
        group_size = min(check_bound("group_size", self.group_size), gene_count)
        triple_count = math.comb(group_size, 3) * gene_count / group_size
        return 2 if sample_count * triple_count > _MAX_TRIPLE_VALUE_COUNT else _DEFAULT_MAX_LENGTH

    def _compute_indicators(self, database: SequenceDatabase) -> Any:
        indicators = contains(
            database, self.patterns_, n_jobs=self.n_jobs, sparse=self.sparse_output
        )
        if not self.sparse_output:
            return indicators.astype(np.float64)
        # scikit-learn's own transformers return the matrix type too. astype would copy the indices.
        indicators = sparse.csr_matrix(indicators)
        indicators.data = indicators.data.astype(np.float64)
        return indicators

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _is_matrix(X: Any) -> bool:
    if isinstance(X, pd.DataFrame | Matrix) or sparse.issparse(X) or is_anndata(X):
        return True
    if isinstance(X, list | tuple):  # integers in lists are event codes
        has_rows = all(isinstance(row, list | tuple | np.ndarray) for row in X)
        return has_rows and len(set(map(len, X))) == 1 and _has_floats(X[0])
    if isinstance(X, SequenceDatabase) or not hasattr(X, "__array__"):
        return False
    array = np.asarray(X)
    return array.dtype.kind in "biufc" or (array.ndim == 2 and _has_floats(array[:1].ravel()))


def _has_floats(row: Any) -> bool:
    return any(isinstance(value, float | np.floating) for value in row)


def _convert_to_database(X: Any) -> SequenceDatabase:
    return X if isinstance(X, SequenceDatabase) else SequenceDatabase.from_sequences(X)
