"""The classifier of Fabrègue et al. (2011): the best patterns of each class vote."""

import math
import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spm._validation.errors import InputError, InputWarning, Parameter
from spm._validation.messages import format_values
from spm._validation.parameters import check_choice, check_integer, check_real
from spm.classify._classifier import RuleClassifier, RuleStatistics, TrainingData
from spm.classify._document import Document, Name, NameIndex, decode_fields, require
from spm.classify._rules import (
    HOLDS,
    MISSING,
    STATES,
    Ordering,
    RuleMatcher,
    get_rule_columns,
)
from spm.mining._arguments import WORK_LIMIT, check_bound, check_limit, count_for_support
from spm.mining.database import SequenceDatabase
from spm.mining.ranking import rank_patterns


class _PatternFields(msgspec.Struct):
    needed_genes: list[Name]
    is_approximate: bool = False  # since version 2


class PatternClassifier(RuleClassifier):
    """Classifies a sample by the fraction of each class's best patterns that it supports.

    Parameters
    ----------
    gap : float
        Genes whose values lie within `gap` of each other may share an itemset. The default suits
        log2 values.
    group_size : int or None
        Genes are split into consecutive groups of this size, and no pattern spans two groups.
        None puts all genes in one group.
    min_support : float
        The fraction of a class's samples that must support its patterns.
    n_patterns : int
        The number of patterns that each class keeps, over all groups.
    max_length : int or None
        The maximum number of genes in a pattern.
    search : "exact" or "beam"
        How patterns are selected, as in `rank_patterns`. "beam" is approximate, and makes
        `group_size=None` feasible for thousands of genes.
    top_percent : float
        Only this percentage of each class's patterns votes, the best ones, rounded up. It can be
        changed after fitting.
    platform_genes : list or None
        Restricts the model to these genes, such as those that another platform measures.
    min_coverage : float
        A sample with a smaller fraction of the model's genes gets no prediction.
    check_centring : bool
        Whether to reject data that was centred per gene or, with a gap, is on another scale.
    layer : str or None
        The layer to read if `X` is an AnnData. None reads `X.X`.
    work_limit : int or None
        The limit on the search for patterns, as in `rank_patterns`.
    n_jobs : int or None
        The number of threads; -1 is all cores.

    Attributes
    ----------
    is_approximate_ : bool
        Whether the beam search selected the patterns. `RuleClassifier` lists the other attributes.
    """

    def __init__(
        self,
        gap: float = 0.1,
        group_size: int | None = 42,
        min_support: float = 0.4,
        n_patterns: int = 100,
        *,
        max_length: int | None = None,
        search: str = "exact",
        top_percent: float = 100,
        platform_genes: Iterable[Hashable] | None = None,
        min_coverage: float = 0.5,
        check_centring: bool = True,
        layer: str | None = None,
        work_limit: int | None = WORK_LIMIT,
        n_jobs: int | None = None,
    ) -> None:
        self.gap = gap
        self.group_size = group_size
        self.min_support = min_support
        self.n_patterns = n_patterns
        self.max_length = max_length
        self.search = search
        self.top_percent = top_percent
        self.platform_genes = platform_genes
        self.min_coverage = min_coverage
        self.check_centring = check_centring
        self.layer = layer
        self.work_limit = work_limit
        self.n_jobs = n_jobs

    def votes(self, X: Any) -> pd.DataFrame:
        """Samples x classes: the number of each class's voting patterns that a sample supports.

        Parameters
        ----------
        X : matrix
            Samples x genes.
        """
        evaluation = self._evaluate_rules(X)
        counts = (evaluation.states == HOLDS) @ self._get_vote_matrix()
        return pd.DataFrame(counts.astype(np.int64), evaluation.samples, self.classes_)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_real("gap", self.gap, 0)
        count_for_support(self.min_support, 1)
        check_bound("group_size", self.group_size)
        check_bound("max_length", self.max_length)
        check_limit("work_limit", self.work_limit)
        check_choice("search", self.search, ("exact", "beam"))
        check_integer("n_patterns", self.n_patterns)
        if check_real("top_percent", self.top_percent, 0, 100) == 0:
            raise InputError(t"{Parameter('top_percent', 0)} lets no pattern vote. Increase it.")

    def _learn_rules(self, data: TrainingData, **fit_arguments: Any) -> RuleStatistics:
        values, classes, class_indices, candidate_columns = data[:4]
        has_all_columns = len(candidate_columns) == values.shape[1]
        ranked = rank_patterns(
            SequenceDatabase.from_expression(
                values if has_all_columns else values[:, candidate_columns],
                self.gap,
                self.group_size,
            ),
            classes[class_indices],
            k=self.n_patterns,
            min_support=self.min_support,
            max_length=self.max_length,
            search=self.search,
            n_jobs=self.n_jobs,
            work_limit=self.work_limit,
        )
        self.is_approximate_ = ranked.is_approximate
        pattern_sets = [ranked[label] for label in classes.tolist()]
        pattern_counts = np.array([len(patterns) for patterns in pattern_sets])
        if not pattern_counts.all():
            message = (
                t"No frequent pattern distinguishes class "
                t"{format_values(classes[pattern_counts == 0])}, so it gets no votes. Decrease "
                t"{Parameter('min_support')} or {Parameter('gap')}, or add genes."
            )
            warnings.warn(InputWarning(message), stacklevel=6)

        columns = candidate_columns.tolist()
        orderings = [
            tuple(tuple(columns[item] for item in itemset) for itemset in pattern.itemsets)
            for patterns in pattern_sets
            for pattern in patterns
        ]
        required_columns = get_rule_columns(orderings)
        if self.gap:  # windows depend on every gene of a group
            groups = np.arange(len(columns)) // check_bound("group_size", self.group_size)
            used_groups = groups[np.searchsorted(candidate_columns, required_columns)]
            required_columns = candidate_columns[np.isin(groups, used_groups)]
        self._set_matcher(orderings, required_columns)
        return RuleStatistics(
            np.repeat(np.arange(len(classes)), pattern_counts),
            np.concatenate([np.asarray(patterns.scores) for patterns in pattern_sets]),
            *self._matcher.count_states(values, class_indices, self.n_jobs),
        )

    def _set_matcher(self, orderings: list[Ordering], required_columns: NDArray[np.intp]) -> None:
        # Only the last group can be short, so the required columns split into the training groups.
        self._matcher = RuleMatcher(
            orderings, required_columns, gap=self.gap, group_size=self.group_size
        )

    def _find_abstentions(self, states: NDArray[np.int8]) -> dict[int, str]:
        """A class with no usable pattern cannot win, so the winner needs half of its own votes."""
        reasons = super()._find_abstentions(states)
        is_measured = states != MISSING
        if is_measured.all():
            return reasons
        vote_matrix = self._get_vote_matrix()
        usable_counts = is_measured @ vote_matrix
        is_unusable = (usable_counts == 0) & vote_matrix.any(axis=0)
        best_scores = ((states == HOLDS) @ vote_matrix / np.maximum(usable_counts, 1)).max(axis=1)
        for row in np.flatnonzero(is_unusable.any(axis=1) & (best_scores < 0.5)).tolist():
            labels = format_values(self.classes_[is_unusable[row]])
            reasons[row] = f"every rule of class {labels} lacks a gene"
        return reasons

    def _get_vote_matrix(self) -> NDArray[np.float64]:
        """Return rules x classes: 1 where a rule votes for a class."""
        rule_classes = self._statistics.class_indices
        vote_matrix = np.zeros((len(rule_classes), len(self.classes_)))
        for class_index in range(len(self.classes_)):
            rule_indices = np.flatnonzero(rule_classes == class_index)
            voting_count = max(1, math.ceil(round(len(rule_indices) * self.top_percent / 100, 9)))
            vote_matrix[rule_indices[:voting_count], class_index] = 1
        return vote_matrix

    def _compute_rule_weights(self, states: NDArray[np.int8]) -> tuple[NDArray[Any], NDArray[Any]]:
        vote_matrix = self._get_vote_matrix()
        weights = np.zeros((len(STATES), *vote_matrix.shape))
        weights[HOLDS] = vote_matrix
        return weights, np.maximum((states != MISSING) @ vote_matrix, 1)

    def _export_fields(self) -> Document:
        document, matcher = super()._export_fields(), self._matcher
        # set_params changes these two only for the next fit.
        document["parameters"] |= {"gap": matcher.gap, "group_size": matcher.group_size}
        document["is_approximate"] = self.is_approximate_
        return document | {"needed_genes": self._genes.names[matcher.columns]}

    def _import_fields(
        self, document: Document, orderings: list[Ordering], gene_index: NameIndex
    ) -> None:
        super()._import_fields(document, orderings, gene_index)
        fields = decode_fields(document, _PatternFields)
        self.is_approximate_ = fields.is_approximate
        required_columns = gene_index.get_sorted_indices(fields.needed_genes, "needed_genes")
        require(
            np.isin(get_rule_columns(orderings), required_columns).all(),
            '"needed_genes" lacks genes of the rules',
        )
        self._set_matcher(orderings, required_columns)
