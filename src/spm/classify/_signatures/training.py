"""Trains a signature on all samples, or on the training part of a fold."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spm._validation.matrix import to_dense
from spm.classify._genes import select_evenly
from spm.classify._rules import Ordering
from spm.classify._signatures.discriminant import Discriminant, adjust_threshold, fit_discriminant
from spm.classify._signatures.effects import Design, EffectShrinker
from spm.classify._signatures.margins import MarginModel, MarginOperator, compute_normal_scores
from spm.classify._signatures.moments import Moments, accumulate_moments
from spm.classify._signatures.selection import (
    SelectedRule,
    extend_rules,
    select_pairs,
)

# Genes are selected on all samples. The strongly regularized weights use about this many.
_MAX_SUBSAMPLE_SIZE = 4000
_MIN_STRATUM_SIZE = 20


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The samples and genes that a signature learns from."""

    values: Any  # samples x all genes; dense or sparse, as `Matrix.values`
    columns: NDArray[np.intp]  # the sorted columns that rules may use
    # Samples x classes, with rows that sum to 1: class indicators, or a continuous response.
    memberships: NDArray[np.float64]
    cohort_indices: NDArray[np.intp]


class Signature(NamedTuple):
    """Rules, sorted by class and then by descending score, and their weights."""

    rules: list[SelectedRule]
    orderings: list[Ordering]
    columns: NDArray[np.intp]  # the sorted columns of `orderings`
    discriminant: Discriminant
    gene_variance: float  # the mean variance within cohorts of these columns' normal scores


class SignatureTrainer:
    """Summarizes a training set in one pass, for fitting with any one fold held out.

    `subsample_rows` are the samples that weights are fitted on, and `subsample_folds` their folds.
    """

    def __init__(self, data: TrainingSet, fold_count: int, n_jobs: int | None) -> None:
        class_indices = data.memberships.argmax(axis=1)
        cohort_indicators = np.eye(data.cohort_indices.max() + 1)[data.cohort_indices]
        strata = class_indices * cohort_indicators.shape[1] + data.cohort_indices
        self.subsample_rows = _subsample_strata(strata)
        self._folds = _assign_folds(strata, self.subsample_rows, fold_count)
        # The only sample of a class is never held out.
        self._folds[np.bincount(class_indices)[class_indices] == 1] = fold_count
        self.subsample_folds = self._folds[self.subsample_rows]

        self._columns = data.columns
        self._design = Design(
            np.hstack([data.memberships, cohort_indicators]), data.memberships.shape[1]
        )
        self._fold_moments = accumulate_moments(
            data.values, data.columns, self._design.matrix, self._folds, n_jobs
        )
        self._total_moments = Moments(*(each.sum(axis=0) for each in self._fold_moments))
        self._values = data.values

    def get_subsample(self, columns: NDArray[np.intp]) -> NDArray[Any]:
        """Return the dense values of `subsample_rows` x `columns`."""
        if isinstance(self._values, np.ndarray):
            return self._values[np.ix_(self.subsample_rows, columns)]
        return to_dense(self._values[:, columns][self.subsample_rows])

    def fit(
        self,
        max_genes: int | None,
        *,
        rule_length: int = 2,
        is_classifier: bool = True,
        held_out_fold: int | None = None,
    ) -> Signature | None:
        """Select and weight rules. Return None if no gene differs between the classes."""
        design, moments = self._design, self._total_moments
        if held_out_fold is not None:
            design = design.take_rows(self._folds != held_out_fold)
            moments = Moments(
                moments.sums - self._fold_moments.sums[held_out_fold],
                moments.squares - self._fold_moments.squares[held_out_fold],
            )
        all_genes = design.estimate_effects(moments)
        shrinker = EffectShrinker(all_genes, design.class_sizes)
        rules = select_pairs(all_genes, shrinker.shrink(all_genes), max_genes, is_classifier)
        if not rules:
            return None

        gene_indices = np.unique([rule.genes for rule in rules])
        columns = self._columns[gene_indices]
        is_training = self.subsample_folds != held_out_fold
        values = self.get_subsample(columns)[is_training]
        design = self._design.take_rows(self.subsample_rows[is_training])
        if rule_length > 2:
            rules = extend_rules(rules, gene_indices, values, design.memberships, rule_length)
        rules.sort(key=lambda rule: (rule.class_index, -rule.score))
        orderings: list[Ordering] = [
            tuple((int(self._columns[gene]),) for gene in rule.genes) for rule in rules
        ]

        # New samples are ranked among the selected genes, so the effects are estimated again.
        scores = impute_means(compute_normal_scores(values))
        genes = design.estimate_effects(Moments(design.matrix.T @ scores, (scores**2).sum(axis=0)))
        residuals = scores - design.matrix @ genes.coefficients
        cohort_free_scores = genes.levels + design.memberships @ genes.effects + residuals
        operator = MarginOperator(orderings, columns)
        if is_classifier:
            discovery_rates = shrinker.estimate_true_discovery_rates(all_genes, gene_indices)
            effects = shrinker.shrink(genes) * discovery_rates
            discriminant = fit_discriminant(operator, genes, effects, residuals)
            if design.class_count == 2:
                class_indices = design.memberships.argmax(axis=1)
                discriminant = adjust_threshold(discriminant, cohort_free_scores, class_indices)
        else:
            # Survival effects are too uncertain to gain from emphasizing some of the genes.
            discriminant = fit_discriminant(operator, genes, genes.effects, None)
        gene_variance = cohort_free_scores.var(axis=0).mean()
        return Signature(rules, orderings, columns, discriminant, float(gene_variance))


def make_empty_model(output_count: int) -> MarginModel:
    """Return the model of a signature without rules."""
    coefficients = np.empty((0, output_count))
    return MarginModel(MarginOperator([], np.empty(0, np.intp)), coefficients, coefficients)


def impute_means(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Replace NaN by the mean of its column."""
    is_missing = np.isnan(scores)
    if not is_missing.any():
        return scores
    means = np.nansum(scores, axis=0) / np.maximum((~is_missing).sum(axis=0), 1)
    return np.where(is_missing, means, scores)


def _subsample_strata(strata: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return sorted rows: all if they are few, else an equal number from each stratum."""
    if len(strata) <= _MAX_SUBSAMPLE_SIZE:
        return np.arange(len(strata))
    stratum_rows = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    max_size = max(_MIN_STRATUM_SIZE, _MAX_SUBSAMPLE_SIZE // len(stratum_rows))
    return np.sort(np.concatenate([select_evenly(rows, max_size) for rows in stratum_rows]))


def _assign_folds(
    strata: NDArray[np.intp], subsample_rows: NDArray[np.intp], fold_count: int
) -> NDArray[np.intp]:
    """Spread each stratum evenly over the folds, both inside and outside the subsample."""
    is_subsampled = np.zeros(len(strata), bool)
    is_subsampled[subsample_rows] = True
    folds = np.empty_like(strata)
    folds[np.lexsort([strata, is_subsampled])] = np.arange(len(strata)) % fold_count
    return folds
