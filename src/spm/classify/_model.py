"""The base of every model that consists of gene orderings, with or without classes."""

import copy
from abc import ABCMeta, abstractmethod
from collections import Counter
from dataclasses import replace
from typing import Annotated, Any, NamedTuple, Self

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from spm._runtime.threads import get_thread_count
from spm._validation.errors import InputError, InterfaceText, Parameter
from spm._validation.frames import mark_as_positional
from spm._validation.labels import check_target_not_in_matrix, get_label_name
from spm._validation.matrix import (
    Matrix,
    check_matrix,
    check_not_empty,
    get_layer,
    resolve_annotation,
)
from spm._validation.messages import format_values
from spm._validation.missing_values import MISSING_GENE_CODES, is_missing
from spm._validation.parameters import check_boolean, check_integer, check_real
from spm.classify._centring import GeneLevels
from spm.classify._digests import SampleDigests
from spm.classify._document import (
    DigestFields,
    Document,
    Fraction,
    Itemsets,
    Name,
    NameIndex,
    PositiveCount,
    decode_digests,
    decode_fields,
    decode_table,
    encode_digests,
    encode_names,
    require,
)
from spm.classify._genes import (
    AlignedInput,
    LabelSelectedGenes,
    TrainingGenes,
    get_platform_columns,
    make_name_array,
    set_feature_attributes,
)
from spm.classify._profile import TrainingProfile
from spm.classify._rules import HOLDS, MISSING, Ordering, RuleMatcher, get_rule_columns


class RuleEvaluation(NamedTuple):
    """The state of every rule in new samples."""

    aligned: AlignedInput
    values: NDArray[Any]  # samples x the columns of the matcher; NaN where not measured
    states: NDArray[np.int8]  # samples x rules
    coverage: NDArray[np.float64]
    reasons: dict[int, str]  # by row: why a sample gets no prediction

    @property
    def samples(self) -> pd.Index:
        return self.aligned.samples


class _RuleFields(msgspec.Struct):
    itemsets: Itemsets


class _SelectionFields(msgspec.Struct):
    candidate_genes: list[Name] | None
    gene_counts: list[PositiveCount]


class _PlatformFields(msgspec.Struct):
    platform_genes: list[Name] | None


class _ModelFields(msgspec.Struct):
    parameters: _PlatformFields
    rules: list[_RuleFields]
    level_genes: list[Name]
    level_means: list[Fraction]
    level_variances: list[Fraction]
    match_by_name: bool
    training_genes: Annotated[list[Name], msgspec.Meta(min_length=1)]
    # Since version 2.
    label_name: str | None = None
    value_spread: Annotated[float, msgspec.Meta(gt=0)] | None = None
    allows_constant_samples: bool = False
    centred_level_fraction: Fraction | None = None
    gene_selection: _SelectionFields | None = None
    training_samples: DigestFields | None = None


class RuleModel(BaseEstimator, metaclass=ABCMeta):
    """Gene matching, input checks, coverage and serialization for models of gene orderings.

    Attributes
    ----------
    genes_ : ndarray
        The distinct genes in the rules, in column order.
    label_name_ : str or None
        The name of the training labels, if they had one.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    platform_genes: Any
    min_coverage: float
    check_centring: bool
    layer: str | None
    n_jobs: int | None

    _genes: TrainingGenes
    _matcher: RuleMatcher
    _profile: TrainingProfile
    _digests: SampleDigests | None

    def firing(self, X: Any) -> pd.DataFrame:
        """Samples x rows of `rules()`: 1 where a rule holds, 0 where not, NaN where it abstains.

        Parameters
        ----------
        X : matrix
            Samples x genes.
        """
        evaluation = self._evaluate_rules(X)
        states = evaluation.states
        return pd.DataFrame(
            np.where(states == MISSING, np.nan, states == HOLDS), evaluation.samples
        )

    @property
    def gene_ranking_(self) -> pd.Series:
        """The number of rules that each gene is in, descending; ties are in column order."""
        check_is_fitted(self)
        rule_counts = Counter(
            column
            for ordering in self._matcher.orderings
            for itemset in ordering
            for column in itemset
        )
        columns = sorted(rule_counts, key=lambda column: (-rule_counts[column], column))
        genes = pd.Index(self._genes.names[columns], name="gene", tupleize_cols=False)
        return pd.Series([rule_counts[column] for column in columns], genes, np.int64, "n_patterns")

    def refit_on_best(self, X: Any, y: Any, n_genes: int, **fit_arguments: Any) -> Self:
        """Fit a new model on the first `n_genes` of `gene_ranking_`.

        Fitting the new model again repeats the gene selection on the data that it is given, so it
        can be cross-validated. To fix the genes, set `platform_genes` to a plain list of them.

        Parameters
        ----------
        X : matrix
            Samples x genes. The new model takes the same columns.
        y : labels
            As in `fit`.
        n_genes : int
            The number of genes to keep.
        **fit_arguments
            Further arguments of `fit`.
        """
        genes = self._select_best_genes(check_integer("n_genes", n_genes, 2))
        model = clone(self).set_params(platform_genes=genes)
        matrix, y = model._check_training_input(X, y)
        model._fit_matrix(matrix, y, fit_arguments)
        if model._digests is not None and not self._was_trained_within(matrix):
            model._digests = replace(model._digests, is_complete=False)
        return model

    @abstractmethod
    def _fit_rules(
        self, matrix: Matrix, y: Any, candidate_columns: NDArray[np.intp], **fit_arguments: Any
    ) -> NDArray[np.intp]:
        """Validate `y`, select rules among `candidate_columns`, and set `_matcher`.

        `matrix` may be sparse, and `_genes` is already set. Return each sample's class index:
        -1 if the sample was not used, and 0 for all others if there are no classes.
        """

    def _check_parameters(self) -> None:
        check_real("min_coverage", self.min_coverage, 0, 1)
        check_boolean("check_centring", self.check_centring)
        if not isinstance(self.layer, str | None):
            raise InputError(t"{Parameter('layer', self.layer)} must be a layer's name or None.")
        get_thread_count(self.n_jobs)

    def _fit(self, X: Any, y: Any, **fit_arguments: Any) -> Self:
        """Implement `fit`. The model is unchanged if fitting fails."""
        matrix, y = self._check_training_input(X, y)
        model = copy.copy(self)
        if isinstance(selection := self.platform_genes, LabelSelectedGenes):
            model.platform_genes = selection.candidate_genes
            for gene_count in selection.gene_counts:
                model._fit_matrix(matrix, y, fit_arguments)
                model.platform_genes = model._select_best_genes(gene_count)
        model._fit_matrix(matrix, y, fit_arguments)
        self.__dict__ = model.__dict__
        return self

    def _check_training_input(self, X: Any, y: Any) -> tuple[Matrix, Any]:
        self._check_parameters()
        matrix = check_matrix(X, layer=get_layer(X, self.layer), accept_sparse=True)
        check_not_empty(matrix)
        if y is None:  # scikit-learn's checks match the wording
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        y = resolve_annotation(X, y)
        check_target_not_in_matrix(y, matrix)
        return matrix, y

    def _fit_matrix(self, matrix: Matrix, y: Any, fit_arguments: dict[str, Any]) -> None:
        self._genes = TrainingGenes.from_matrix(matrix)
        self.label_name_ = get_label_name(y)
        candidate_columns = get_platform_columns(matrix, self.platform_genes)
        class_indices = self._fit_rules(matrix, y, candidate_columns, **fit_arguments)
        if isinstance(self.platform_genes, LabelSelectedGenes):
            candidate_columns = get_platform_columns(matrix, self.platform_genes.candidate_genes)
        rule_columns = get_rule_columns(self._matcher.orderings)
        self._profile = TrainingProfile.learn(
            matrix.values, class_indices, candidate_columns, rule_columns, self._matcher.columns
        )
        self._digests = SampleDigests.learn(
            matrix, np.flatnonzero(class_indices >= 0), candidate_columns, rule_columns
        )
        self._set_fitted_attributes()

    def _set_fitted_attributes(self) -> None:
        """Derive the public attributes, after fitting or loading."""
        set_feature_attributes(self, self._genes.names)
        self.genes_ = self._genes.names[get_rule_columns(self._matcher.orderings)]

    def _select_best_genes(self, gene_count: int) -> LabelSelectedGenes:
        genes, previous = self.gene_ranking_.index[:gene_count].tolist(), self.platform_genes
        if isinstance(previous, LabelSelectedGenes):
            gene_counts = [*previous.gene_counts, gene_count]
            return LabelSelectedGenes(genes, previous.candidate_genes, gene_counts)
        return LabelSelectedGenes(genes, None if previous is None else list(previous), [gene_count])

    def _was_trained_within(self, matrix: Matrix) -> bool:
        """Whether `matrix` is known to contain all training samples of this model."""
        if self._digests is None or not self._digests.is_complete:
            return False
        return self._digests.is_contained_in(self._align(matrix))

    def _align(self, X: Any) -> AlignedInput:
        return self._genes.align(X, self.layer, type(self).__name__)

    def _find_absent_genes(self, X: Any) -> NDArray[Any]:
        """Return those of `genes_` for which `X` has no column."""
        columns = get_rule_columns(self._matcher.orderings)
        return self.genes_[self._align(X).get_source_indices(columns) < 0]

    def _evaluate_rules(self, X: Any) -> RuleEvaluation:
        check_is_fitted(self)
        self._check_parameters()
        aligned, matcher = self._align(X), self._matcher
        values, coverage, input_reasons = self._profile.check_input(
            aligned,
            matcher.columns,
            gap=matcher.gap,
            min_coverage=self.min_coverage,
            check_centring=self.check_centring,
        )
        states = matcher.compute_states(values, self.n_jobs)
        reasons = self._find_abstentions(states) | input_reasons
        return RuleEvaluation(aligned, values, states, coverage, reasons)

    def _find_abstentions(self, states: NDArray[np.int8]) -> dict[int, str]:
        """Return the rows that get no prediction even if they pass the input checks, and why."""
        reason = "every rule lacks a gene" if states.shape[1] else "the model has no rules"
        return dict.fromkeys(np.flatnonzero((states == MISSING).all(axis=1)).tolist(), reason)

    def _require_predictions(self, evaluation: RuleEvaluation) -> None:
        """Raise if any sample gets no prediction, which an array cannot express."""
        if rows := sorted(evaluation.reasons):
            hint = InterfaceText(" calls(X) returns the other samples' predictions.")
            raise InputError(
                t"No prediction is possible for samples {format_values(evaluation.samples[rows])}: "
                t"{evaluation.reasons[rows[0]]}.{hint} If X lacks genes, train with "
                t"{Parameter('platform_genes')} set to the genes of X."
            )

    def _build_calls(self, evaluation: RuleEvaluation, columns: dict[str, Any]) -> pd.DataFrame:
        """Return the table of `calls`: `columns`, `reason` and, given digests, `in_training`."""
        reasons = np.full(len(evaluation.samples), None)
        reasons[list(evaluation.reasons)] = list(evaluation.reasons.values())
        columns = columns | {"reason": reasons}
        if self._digests is not None:
            columns["in_training"] = self._digests.recognize_samples(evaluation.aligned)
        calls = pd.DataFrame(columns, evaluation.samples)
        return mark_as_positional(calls) if evaluation.aligned.sample_ids is None else calls

    def _export_fields(self) -> Document:
        """Return the fields of a model file. Subclasses add their own, also to each rule."""
        check_is_fitted(self)
        if not self._matcher.orderings:
            raise ValueError("The model has no rules, so it predicts nothing and cannot be saved.")
        names = encode_names(self._genes.names.tolist(), "Gene names")
        parameters = self.get_params() | {"platform_genes": _encode_genes(self.platform_genes)}
        selection = None
        if isinstance(self.platform_genes, LabelSelectedGenes):
            selection = {
                "candidate_genes": _encode_genes(self.platform_genes.candidate_genes),
                "gene_counts": self.platform_genes.gene_counts,
            }
        levels, digests = self._profile.levels, self._digests
        return {
            "parameters": parameters,
            "label_name": self.label_name_,
            "rules": [
                {"itemsets": [[names[column] for column in itemset] for itemset in ordering]}
                for ordering in self._matcher.orderings
            ],
            "gene_selection": selection,
            "value_spread": self._profile.spread,
            "allows_constant_samples": self._profile.allows_constant_samples,
            "centred_level_fraction": self._profile.centred_level_fraction,
            "level_genes": self._genes.names[levels.columns],
            "level_means": levels.means,
            "level_variances": levels.variances,
            "training_samples": None if digests is None else encode_digests(digests, self._genes),
            "match_by_name": self._genes.has_names,
            "training_genes": names,
        }

    def _import_document(self, document: Document) -> None:
        """Restore the fitted state of a model that has the parameters in `document`."""
        self._check_parameters()
        fields = decode_fields(document, _ModelFields)
        require(fields.rules, '"rules" is empty')
        gene_index = NameIndex(fields.training_genes, "training_genes")
        self._genes = TrainingGenes(make_name_array(fields.training_genes), fields.match_by_name)
        self.label_name_ = fields.label_name
        if (selection := fields.gene_selection) is not None:
            require(self.platform_genes, '"gene_selection" requires "platform_genes"')
            self.platform_genes = LabelSelectedGenes(
                self.platform_genes,
                None if selection.candidate_genes is None else [*selection.candidate_genes],
                selection.gene_counts,
            )
        panel_columns = gene_index.get_sorted_indices(fields.level_genes, "level_genes")
        (means,) = decode_table([fields.level_means], len(panel_columns), "level_means")
        (variances,) = decode_table([fields.level_variances], len(panel_columns), "level_variances")
        levels = GeneLevels(panel_columns, means, variances)
        self._profile = TrainingProfile(
            levels,
            fields.value_spread,
            fields.allows_constant_samples,
            fields.centred_level_fraction,
        )
        self._digests = None
        if fields.training_samples is not None:
            self._digests = decode_digests(fields.training_samples, gene_index)
        orderings = [gene_index.get_ordering(rule.itemsets) for rule in fields.rules]
        self._import_fields(document, orderings, gene_index)
        self._set_fitted_attributes()

    @abstractmethod
    def _import_fields(
        self, document: Document, orderings: list[Ordering], gene_index: NameIndex
    ) -> None:
        """Restore what the subclass added in `_export_fields`, and set `_matcher`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _encode_genes(genes: Any) -> list[Any] | None:
    if genes is None:
        return None
    present_genes = [
        gene for gene in genes if isinstance(gene, str) or not is_missing(gene, MISSING_GENE_CODES)
    ]
    return encode_names(present_genes, "platform_genes")
