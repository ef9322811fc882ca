"""A classifier of gene orderings that transfers to single samples from other platforms."""

import warnings
from collections.abc import Hashable, Iterable
from typing import Annotated, Any, Self

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from spm._runtime.progress import Progress
from spm._validation.labels import Labels
from spm._validation.matrix import resolve_annotation
from spm._validation.parameters import check_integer
from spm.classify._classifier import RuleClassifier, RuleStatistics, TrainingData
from spm.classify._document import Document, NameIndex, decode_fields, decode_table, require
from spm.classify._genes import AlignedInput, select_evenly
from spm.classify._model import RuleEvaluation
from spm.classify._profile import TrainingProfile
from spm.classify._rules import Ordering, RuleMatcher
from spm.classify._signatures import inputs
from spm.classify._signatures.calibration import fit_inverse_temperature
from spm.classify._signatures.margins import Coefficient, MarginModel, MarginOperator
from spm.classify._signatures.reference import adapt_to_reference
from spm.classify._signatures.training import (
    Signature,
    SignatureTrainer,
    TrainingSet,
    make_empty_model,
)
from spm.classify._signatures.votes import compute_vote_weights

_FOLD_COUNT = 5


class _RuleFields(msgspec.Struct):
    weights: list[Coefficient] = []
    intercepts: list[Coefficient] = []
    mean_votes: list[Annotated[float, msgspec.Meta(ge=-2, le=2)]] = []


class _SignatureFields(msgspec.Struct):
    rules: list[_RuleFields]
    sharpness: Annotated[float, msgspec.Meta(gt=0, lt=1e9)]


class SignatureClassifier(RuleClassifier):
    """Classifies a sample by weighted orderings of the genes that differ most between classes.

    A rule's margin is how far its genes lie in the rule's order, in the sample's ranking of the
    model's genes. A class's score is linear in the margins, with weights that are chosen to
    withstand a change of platform. Only the order of a sample's values matters, so a logarithm or
    a library size changes nothing. All classes have equal weight, whatever their size. Fitting
    uses no random numbers.

    Parameters
    ----------
    max_genes : int or None
        The maximum number of genes: in total for two classes, and for each of more. None is 100
        for each class. With many classes, the total is limited to 800 or twice `max_genes`,
        whichever is greater.
    rule_length : int
        The maximum number of genes in a rule.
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
    """

    # A model has one of these. The mean votes, classes x rules, come from version 1 model files.
    _margin_model: MarginModel | None
    _mean_votes: NDArray[np.float64]

    def __init__(
        self,
        max_genes: int | None = None,
        *,
        rule_length: int = 2,
        platform_genes: Iterable[Hashable] | None = None,
        min_coverage: float = 0.5,
        check_centring: bool = True,
        layer: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_genes = max_genes
        self.rule_length = rule_length
        self.platform_genes = platform_genes
        self.min_coverage = min_coverage
        self.check_centring = check_centring
        self.layer = layer
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, cohorts: Any = None, X_reference: Any = None) -> Self:
        """Learn rules from labelled samples.

        Parameters
        ----------
        X : array, data frame, sparse matrix or AnnData
            Samples x genes. NaN is a missing value.
        y : labels, or the name of an `obs` column
            A Series is joined by sample id. Samples without a label are dropped.
        cohorts : labels, or the name of an `obs` column, optional
            The study or batch of each sample, joined as `y` is. Classes are compared within
            cohorts, on the genes that the cohorts share.
        X_reference : matrix, optional
            Unlabelled samples from the platform that the model is for; about 20 are enough. The
            model uses only their genes, and its scores are corrected for their platform.
        """
        cohorts = resolve_annotation(X, cohorts, "cohorts")
        return self._fit(X, y, cohorts=cohorts, X_reference=X_reference)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Samples x classes, calibrated out of fold for classes that are equally common.

        Parameters
        ----------
        X : matrix
            Samples x genes.
        """
        return self._compute_probabilities(self._compute_complete_scores(X))

    @property
    def rule_weights_(self) -> pd.DataFrame:
        """Rows of `rules()` x classes: the weight of the rule's margin in the class's score."""
        check_is_fitted(self)
        if self._margin_model is None:
            raise AttributeError("A model from a version 1 file has votes, and no rule weights.")
        return pd.DataFrame(self._margin_model.weights, columns=self.classes_, copy=True)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.max_genes is not None:
            check_integer("max_genes", self.max_genes, 2, 1000)
        check_integer("rule_length", self.rule_length, 2, 10)

    def _learn_rules(self, data: TrainingData, **fit_arguments: Any) -> RuleStatistics:
        columns, reference = data.candidate_columns, None
        if fit_arguments.get("X_reference") is not None:
            with inputs.attribute_errors_to_reference():
                reference = self._align(fit_arguments["X_reference"])
                columns = inputs.select_reference_columns(reference, columns)
        training_set = _make_training_set(data, columns, fit_arguments.get("cohorts"))
        trainer = SignatureTrainer(training_set, _FOLD_COUNT, self.n_jobs)
        signature = trainer.fit(self.max_genes, rule_length=int(self.rule_length))

        if signature is None:
            warnings.warn(
                "No pair of genes changes order between the classes, so the model has no rules.",
                stacklevel=2,
            )
            self._margin_model, self._inverse_temperature = make_empty_model(len(data.classes)), 1.0
        else:
            scores = self._score_out_of_fold(trainer, signature)
            class_indices = training_set.memberships[trainer.subsample_rows].argmax(axis=1)
            is_held_out = trainer.subsample_folds < _FOLD_COUNT
            self._inverse_temperature = fit_inverse_temperature(
                scores[is_held_out], class_indices[is_held_out]
            )
            self._margin_model = signature.discriminant.model
            if reference is not None:
                values = self._check_reference(reference, training_set, signature.columns)
                self._margin_model = adapt_to_reference(signature, scores, class_indices, values)

        rules, orderings = ([], []) if signature is None else signature[:2]
        self._matcher = RuleMatcher(orderings, detect_reversals=True)
        return RuleStatistics(
            np.array([rule.class_index for rule in rules], np.intp),
            np.array([rule.score for rule in rules], np.float64),
            *self._matcher.count_states(data.values, data.class_indices, self.n_jobs),
        )

    def _score_out_of_fold(
        self, trainer: SignatureTrainer, signature: Signature
    ) -> NDArray[np.float64]:
        """Score the trainer's subsample. `signature` scores the samples that are in no fold."""
        scores = np.zeros((len(trainer.subsample_rows), len(self.classes_)))
        folds = np.unique(trainer.subsample_folds).tolist()
        with Progress("Calibrating", len(folds), "fold") as progress:
            for completed_count, fold in enumerate(folds, 1):
                fold_signature: Signature | None = signature
                if fold < _FOLD_COUNT:
                    fold_signature = trainer.fit(
                        self.max_genes, rule_length=int(self.rule_length), held_out_fold=fold
                    )
                if fold_signature is not None:
                    rows = trainer.subsample_folds == fold
                    values = trainer.get_subsample(fold_signature.columns)[rows]
                    scores[rows] = fold_signature.discriminant.model.compute_scores(values)
                progress.show(completed_count)
        return scores

    def _check_reference(
        self, reference: AlignedInput, data: TrainingSet, columns: NDArray[np.intp]
    ) -> NDArray[Any]:
        """Return the values of `columns` in the reference samples that would get a prediction."""
        class_indices = data.memberships.argmax(axis=1)
        profile = TrainingProfile.learn(data.values, class_indices, data.columns, columns, columns)
        with inputs.attribute_errors_to_reference():
            values, coverage, reasons = profile.check_input(
                reference,
                columns,
                gap=0,
                min_coverage=self.min_coverage,
                check_centring=self.check_centring,
            )
            rows = np.setdiff1d(np.flatnonzero(coverage > 0), list(reasons))
            if not len(rows):
                raise ValueError(f"in its first sample, {reasons[min(reasons)]}.")
        return values[select_evenly(rows, inputs.MAX_REFERENCE_SIZE)]

    def _compute_scores(self, evaluation: RuleEvaluation) -> NDArray[np.float64]:
        if self._margin_model is None:
            return super()._compute_scores(evaluation)
        scores = self._margin_model.compute_scores(evaluation.values)
        scores[list(evaluation.reasons)] = np.nan
        return scores

    def _compute_contributions(self, evaluation: RuleEvaluation) -> NDArray[np.float64]:
        if self._margin_model is None:
            return super()._compute_contributions(evaluation)
        return self._margin_model.compute_contributions(evaluation.values)

    def _compute_rule_weights(self, states: NDArray[np.int8]) -> tuple[NDArray[Any], NDArray[Any]]:
        return compute_vote_weights(self._mean_votes, states)

    def _compute_probabilities(self, scores: NDArray[Any]) -> NDArray[np.float64]:
        return softmax(self._inverse_temperature * scores, axis=1)

    def _export_fields(self) -> Document:
        document, model = super()._export_fields(), self._margin_model
        for index, rule in enumerate(document["rules"]):
            if model is None:
                rule["mean_votes"] = self._mean_votes[:, index]
            else:
                rule |= {"weights": model.weights[index], "intercepts": model.intercepts[index]}
        return {"sharpness": self._inverse_temperature, **document}

    def _import_fields(
        self, document: Document, orderings: list[Ordering], gene_index: NameIndex
    ) -> None:
        super()._import_fields(document, orderings, gene_index)
        fields = decode_fields(document, _SignatureFields)
        self._matcher = RuleMatcher(orderings, detect_reversals=True)
        self._inverse_temperature = fields.sharpness

        def decode_coefficients(key: str) -> NDArray[np.float64]:
            rows = [getattr(rule, key) for rule in fields.rules]
            return decode_table(rows, len(self.classes_), key)

        if any(rule.mean_votes for rule in fields.rules):
            has_weights = any(rule.weights for rule in fields.rules)
            require(not has_weights, '"rules" must not have both "weights" and "mean_votes"')
            self._margin_model, self._mean_votes = None, decode_coefficients("mean_votes").T
        else:
            self._margin_model = MarginModel.from_coefficients(
                MarginOperator(orderings, self._matcher.columns),
                decode_coefficients("weights"),
                decode_coefficients("intercepts"),
            )


def _make_training_set(data: TrainingData, columns: NDArray[np.intp], cohorts: Any) -> TrainingSet:
    """Keep the cohorts that have several classes, and the genes that these measure."""
    cohort_labels = inputs.encode_cohorts(cohorts, data.samples, data.is_labelled)
    is_used = inputs.find_contrast_samples(Labels(data.classes, data.class_indices), cohort_labels)
    values = data.values if is_used.all() else data.values[is_used]
    class_indices = data.class_indices[is_used]
    cohort_indices = np.unique(cohort_labels.codes[is_used], return_inverse=True)[1]
    return TrainingSet(
        values,
        inputs.select_measured_columns(values, columns, [class_indices, cohort_indices]),
        np.eye(len(data.classes))[class_indices],
        cohort_indices,
    )
