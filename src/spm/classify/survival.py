"""A risk score from gene orderings, learned from right-censored survival times."""

import warnings
from collections.abc import Hashable, Iterable
from typing import Annotated, Any, Self

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from spm._validation.errors import InputError, Parameter
from spm._validation.labels import Labels
from spm._validation.matrix import Matrix, iterate_row_blocks, resolve_annotation
from spm._validation.messages import format_values
from spm._validation.parameters import check_integer
from spm._validation.survival import check_survival_outcome
from spm.classify._concordance import compute_concordance_index
from spm.classify._document import Document, Fraction, NameIndex, decode_fields
from spm.classify._model import RuleEvaluation, RuleModel
from spm.classify._rules import STATES, Ordering, RuleMatcher, compute_drift
from spm.classify._signatures import inputs
from spm.classify._signatures.margins import Coefficient, MarginModel, MarginOperator
from spm.classify._signatures.training import (
    Signature,
    SignatureTrainer,
    TrainingSet,
    make_empty_model,
)
from spm.mining.patterns import PatternSet


class _RuleFields(msgspec.Struct):
    score: Annotated[float, msgspec.Meta(ge=-1, le=1)]
    support: Fraction
    weight: Coefficient
    intercept: Coefficient
    rates: tuple[Fraction, Fraction, Fraction] | None = None

    def get_rates(self) -> tuple[float, float, float]:
        """Without `rates`, the two risk groups are expected to differ by `score`."""
        return self.rates or (
            self.support,
            max(0, self.support - abs(self.score) / 2),
            min(1, self.support + abs(self.score) / 2),
        )


class _SurvivalFields(msgspec.Struct):
    rules: list[_RuleFields]


class SurvivalSignature(RuleModel):
    """Predicts a risk score from weighted orderings of the genes that are related to survival.

    A rule `(A)(B)` indicates a higher risk the further B lies above A, in the sample's ranking of
    the model's genes. The score is linear in these margins. In the training samples its median is
    0 and its standard deviation is 1. Fitting uses no random numbers.

    Parameters
    ----------
    max_genes : int
        The maximum number of genes.
    platform_genes : list or None
        The genes that rules may use, such as those that another platform measures. None is all.
    min_coverage : float
        A sample with a smaller fraction of the model's genes gets no prediction.
    check_centring : bool
        Whether to reject a cohort that was centred gene by gene.
    layer : str or None
        The layer to read if `X` is an AnnData. None reads `X.X`.
    n_jobs : int or None
        The number of threads; -1 is all cores.

    Attributes
    ----------
    genes_ : ndarray
        The distinct genes in the rules, in column order.
    label_name_ : str
        The name of the time column of the training outcome.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self,
        max_genes: int = 100,
        *,
        platform_genes: Iterable[Hashable] | None = None,
        min_coverage: float = 0.5,
        check_centring: bool = True,
        layer: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_genes = max_genes
        self.platform_genes = platform_genes
        self.min_coverage = min_coverage
        self.check_centring = check_centring
        self.layer = layer
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, cohorts: Any = None) -> Self:
        """Learn rules from samples with a survival outcome.

        Parameters
        ----------
        X : array, data frame, sparse matrix or AnnData
            Samples x genes. NaN is a missing value.
        y : data frame or structured array
            A time column, and an event column with 1 or True for an event. A pandas frame is
            joined by sample id. Samples without an outcome are dropped.
        cohorts : labels, or the name of an `obs` column, optional
            The study or batch of each sample. Each cohort has its own baseline hazard, and may
            have its own unit of time.
        """
        return self._fit(X, y, cohorts=resolve_annotation(X, cohorts, "cohorts"))

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Risk scores; higher means an earlier event. Raises `ValueError` if a sample gets none.

        Parameters
        ----------
        X : matrix
            Samples x genes.
        """
        evaluation = self._evaluate_rules(X)
        self._require_predictions(evaluation)
        return self._compute_risks(evaluation)

    def score(self, X: Any, y: Any) -> float:
        """Harrell's concordance index: 0.5 is chance, and NaN means that no pair is comparable.

        Parameters
        ----------
        X : matrix
            Samples x genes.
        y : data frame or structured array
            Read and joined as in `fit`.
        """
        evaluation = self._evaluate_rules(X)
        self._require_predictions(evaluation)
        outcome = check_survival_outcome(y, evaluation.aligned.sample_ids, len(evaluation.samples))
        risks = self._compute_risks(evaluation)
        return compute_concordance_index(outcome.times, outcome.events, risks)

    def calls(self, X: Any) -> pd.DataFrame:
        """A table of predictions, with one row for each sample that is the same in any batch.

        The columns are `risk_score`, `risk_group` ("high" above the training median, else "low"),
        `coverage` (the fraction of the model's genes that is measured), `reason` (why there is no
        prediction) and `in_training` (True, False, or missing if unknown).

        Parameters
        ----------
        X : matrix
            Samples x genes.
        """
        evaluation = self._evaluate_rules(X)
        risks = self._compute_risks(evaluation)
        groups = np.where(risks > 0, "high", "low").astype(object)
        groups[np.isnan(risks)] = None
        columns = {"risk_score": risks, "risk_group": groups, "coverage": evaluation.coverage}
        return self._build_calls(evaluation, columns)

    def explain(self, X: Any) -> pd.DataFrame:
        """One row for each sample and rule, in the order of `rules()`.

        `state` is "holds", "reversed", "tied" or "missing". `effect` is the rule's contribution:
        summed over a sample's rows it equals the risk score. A sample without a prediction has
        only states.

        Parameters
        ----------
        X : matrix
            Samples x genes.
        """
        evaluation = self._evaluate_rules(X)
        sample_count, rule_count = evaluation.states.shape
        (effects,) = self._margin_model.compute_contributions(evaluation.values)
        effects[list(evaluation.reasons)] = np.nan
        columns: dict[str, Any] = {
            "sample": evaluation.samples.to_flat_index().repeat(rule_count),
            "rule": self._format_rules().take(np.tile(np.arange(rule_count), sample_count)),
            "state": pd.array(STATES, dtype="str").take(evaluation.states.ravel()),
            "effect": effects.ravel(),
        }
        return pd.DataFrame(columns, copy=False)

    def drift(self, X: Any) -> pd.DataFrame:
        """One row for each rule: how often it holds in training and in `X`, where measured.

        `outside` marks a rate that no mix of low and high risk explains: its 95% interval lies
        above or below the rates of both training risk groups.

        Parameters
        ----------
        X : matrix
            Samples x genes.
        """
        columns = compute_drift(self._evaluate_rules(X).states, self._rates[0], self._rates[1:])
        return pd.DataFrame({"rule": self._format_rules()} | columns)

    def rules(self) -> pd.DataFrame:
        """One row for each rule, best first.

        `score` is the expected difference in support between high and low risk, `support` is the
        fraction of training samples in which the rule holds, and `weight` is the factor on its
        margin.
        """
        check_is_fitted(self)
        return pd.DataFrame(
            {
                "rule": self._format_rules(),
                "score": self._rule_scores,
                "support": self._supports,
                "weight": self._margin_model.weights[:, 0],
            }
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("max_genes", self.max_genes, 2, 1000)

    def _fit_rules(
        self, matrix: Matrix, y: Any, candidate_columns: NDArray[np.intp], **fit_arguments: Any
    ) -> NDArray[np.intp]:
        outcome = check_survival_outcome(y, matrix.samples, matrix.shape[0])
        is_known = outcome.is_known
        cohorts = inputs.encode_cohorts(fit_arguments.get("cohorts"), matrix.samples, is_known)
        response = _compute_response(outcome.times[is_known], outcome.events[is_known], cohorts)
        values = matrix.values if is_known.all() else matrix.values[is_known]
        # Regression on the response equals a comparison of two classes at +1 and -1.
        training_set = TrainingSet(
            values,
            inputs.select_measured_columns(values, candidate_columns, [cohorts.codes]),
            np.column_stack([1 + response, 1 - response]) / 2,
            cohorts.codes,
        )
        trainer = SignatureTrainer(training_set, 1, self.n_jobs)
        signature = trainer.fit(int(self.max_genes), is_classifier=False)
        if signature is None:
            message = "No pair of genes changes order with survival, so the model has no rules."
            warnings.warn(message, stacklevel=2)
            self._margin_model, is_high_risk = make_empty_model(1), np.zeros(len(response), bool)
        else:
            self._margin_model, is_high_risk = _standardize_risk(signature, values)
        rules, orderings = ([], []) if signature is None else signature[:2]
        self._matcher = RuleMatcher(orderings, detect_reversals=True)
        self._rule_scores = np.array([rule.score for rule in rules], np.float64)
        holding_counts, measured_counts = self._matcher.count_states(
            values, is_high_risk.astype(np.intp), self.n_jobs
        )
        self._supports = holding_counts.sum(axis=0) / len(response)
        # Among the samples that have a rule's genes: all, those of low risk, and those of high.
        overall_rates = holding_counts.sum(axis=0) / np.maximum(measured_counts.sum(axis=0), 1)
        group_rates = holding_counts / np.maximum(measured_counts, 1)
        self._rates = np.array([overall_rates, group_rates[0], group_rates[-1]])
        self.label_name_ = outcome.time_name
        return np.where(is_known, 0, -1)

    def _compute_risks(self, evaluation: RuleEvaluation) -> NDArray[np.float64]:
        risks = self._margin_model.compute_scores(evaluation.values)[:, 0]
        risks[list(evaluation.reasons)] = np.nan
        return risks

    def _format_rules(self) -> Any:
        names = self._genes.names
        itemsets = [
            [tuple(names[list(itemset)].tolist()) for itemset in ordering]
            for ordering in self._matcher.orderings
        ]
        patterns = PatternSet.from_itemsets(itemsets, np.zeros(len(itemsets)), 1)
        return pd.array(patterns.to_strings(), dtype="str")

    def _export_fields(self) -> Document:
        document = super()._export_fields()
        for index, rule in enumerate(document["rules"]):
            rule["score"] = self._rule_scores[index]
            rule["support"] = self._supports[index]
            rule["weight"] = self._margin_model.weights[index, 0]
            rule["intercept"] = self._margin_model.intercepts[index, 0]
            rule["rates"] = self._rates[:, index]
        return document

    def _import_fields(
        self, document: Document, orderings: list[Ordering], gene_index: NameIndex
    ) -> None:
        rules = decode_fields(document, _SurvivalFields).rules
        self._matcher = RuleMatcher(orderings, detect_reversals=True)
        self._rule_scores = np.array([rule.score for rule in rules])
        self._supports = np.array([rule.support for rule in rules])
        self._rates = np.array([rule.get_rates() for rule in rules]).T
        self._margin_model = MarginModel.from_coefficients(
            MarginOperator(orderings, self._matcher.columns),
            np.array([[rule.weight] for rule in rules]),
            np.array([[rule.intercept] for rule in rules]),
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _compute_response(
    times: NDArray[np.float64], events: NDArray[np.bool_], cohorts: Labels
) -> NDArray[np.float64]:
    """Return the standardized martingale residuals of the null Cox model, stratified by cohort.

    Their covariance with a gene is the score of the gene's Cox model at a coefficient of 0.
    """
    has_events = np.bincount(cohorts.codes, events) > 0
    if not has_events.all():
        raise InputError(
            t"In {Parameter('cohorts')}, {format_values(cohorts.classes[~has_events])} has no "
            t"events. Check that events are coded as 1 or True, or drop that cohort."
        )
    residuals = events.astype(np.float64)
    for cohort_index in range(len(cohorts.classes)):
        rows = np.flatnonzero(cohorts.codes == cohort_index)
        time_indices = np.unique(times[rows], return_inverse=True)[1]
        at_risk_counts = np.bincount(time_indices)[::-1].cumsum()[::-1]
        # The Nelson-Aalen estimate of the cumulative hazard.
        hazards = np.cumsum(np.bincount(time_indices, events[rows]) / at_risk_counts)
        residuals[rows] -= hazards[time_indices]
    if residuals.std() < 1e-9:
        raise ValueError(
            "No sample in y is known to survive longer than another of its cohort, so there is "
            "no risk to learn. Check the time and event columns."
        )
    return residuals / residuals.std()


def _standardize_risk(signature: Signature, values: Any) -> tuple[MarginModel, NDArray[np.bool_]]:
    """Scale the risk to median 0 and standard deviation 1 in `values`; mark the positive rows."""
    model = signature.discriminant.model
    model = MarginModel(model.operator, model.weights[:, :1], model.intercepts[:, :1])
    risks = np.concatenate(
        [
            model.compute_scores(block)
            for _, block in iterate_row_blocks(values[:, signature.columns])
        ]
    )
    median = float(np.median(risks))
    return model.rescale(median, max(float(risks.std()), 0.01)), risks[:, 0] > median
