"""The base of the classifiers: class labels, predictions and their explanations."""

from abc import abstractmethod
from typing import Annotated, Any, NamedTuple, Self

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from spm._validation.labels import align_if_indexed, check_labels, encode_labels, join_by_id
from spm._validation.matrix import Matrix, resolve_annotation
from spm._validation.messages import format_values
from spm.classify._document import (
    Count,
    Document,
    Name,
    NameIndex,
    PositiveCount,
    decode_fields,
    decode_table,
    encode_names,
    require,
)
from spm.classify._model import RuleEvaluation, RuleModel
from spm.classify._rules import (
    STATES,
    Ordering,
    compute_drift,
    get_rule_columns,
    sum_rule_weights,
)
from spm.mining.patterns import PatternSet

_MAX_CLASS_COUNT = 256


class TrainingData(NamedTuple):
    """The labelled samples that a classifier learns from."""

    values: Any  # labelled samples x all genes; dense or sparse, as `Matrix.values`
    classes: NDArray[Any]
    class_indices: NDArray[np.intp]  # one for each row of `values`
    candidate_columns: NDArray[np.intp]  # the genes that rules may use
    samples: list[Any] | None  # the ids of all samples in X, for joining further arguments
    is_labelled: NDArray[np.bool_]  # which samples of X are in `values`


class RuleStatistics(NamedTuple):
    """One entry for each rule. Rules are sorted by class, and best first within a class."""

    class_indices: NDArray[np.intp]
    scores: NDArray[np.float64]
    holding_counts: NDArray[np.intp]  # classes x rules: training samples in which the rule holds
    measured_counts: NDArray[np.intp]  # classes x rules: training samples with all of its genes


class _RuleFields(msgspec.Struct):
    label: Name = msgspec.field(name="class")
    score: Annotated[float, msgspec.Meta(ge=-1, le=1)]
    n_holding: list[Count]
    n_measured: list[Count]


class _ClassifierFields(msgspec.Struct):
    classes: Annotated[list[Name], msgspec.Meta(min_length=2)]
    class_counts: list[PositiveCount]
    rules: list[_RuleFields]


class RuleClassifier(ClassifierMixin, RuleModel):
    """The common base of `PatternClassifier` and `SignatureClassifier`.

    Attributes
    ----------
    classes_ : ndarray
        The class labels, sorted.
    class_counts_ : ndarray
        The number of training samples of each class.
    label_name_ : str or None
        The name of the training labels, if they had one.
    patterns_ : dict
        Each class's rules as a `PatternSet`, best first, with supports within that class.
    genes_ : ndarray
        The distinct genes in the rules, in column order.
    class_genes_ : dict
        The same for each class.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    _statistics: RuleStatistics

    def fit(self, X: Any, y: Any) -> Self:
        """Learn rules from labelled samples.

        Parameters
        ----------
        X : array, data frame, sparse matrix or AnnData
            Samples x genes. NaN is a missing value.
        y : labels, or the name of an `obs` column
            A Series is joined by sample id. Samples without a label are dropped.
        """
        return self._fit(X, y)

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each sample. Raises `ValueError` if some samples get no prediction.

        Parameters
        ----------
        X : matrix
            Samples x genes.
        """
        best_indices = self._compute_complete_scores(X).argmax(axis=1)
        return self.classes_[best_indices]

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """The class scores; for two classes, the second score minus the first.

        Parameters
        ----------
        X : matrix
            Samples x genes.
        """
        scores = self._compute_complete_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def class_scores(self, X: Any) -> NDArray[np.float64]:
        """Samples x classes. The highest score is predicted; a sample with no prediction has NaN.

        Parameters
        ----------
        X : matrix
            Samples x genes.
        """
        return self._compute_scores(self._evaluate_rules(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the labelled samples.

        Parameters
        ----------
        X : matrix
            Samples x genes.
        y : labels
            Read and joined as in `fit`.
        sample_weight : array or Series, optional
            One weight for each sample.
        """
        evaluation = self._evaluate_rules(X)
        self._require_predictions(evaluation)
        predicted = self.classes_[self._compute_scores(evaluation).argmax(axis=1)]
        ids = evaluation.aligned.sample_ids
        labels = join_by_id(resolve_annotation(X, y), ids, len(predicted))
        concatenated = np.concatenate([labels.astype(object), predicted.astype(object)])
        true_indices, predicted_indices = encode_labels(concatenated).codes.reshape(2, -1)
        is_labelled = true_indices >= 0
        if not is_labelled.any():
            raise ValueError("y has no labels, so the accuracy is undefined.")
        weights = None
        if sample_weight is not None:
            weights = np.asarray(align_if_indexed(sample_weight, ids))[is_labelled]
        return float(np.average((true_indices == predicted_indices)[is_labelled], weights=weights))

    def calls(self, X: Any) -> pd.DataFrame:
        """A table of predictions, with one row for each sample that is the same in any batch.

        The columns are `call` (the predicted class, or missing), `score_<class>`,
        `probability_<class>` if the model has probabilities, `coverage` (the fraction of the
        model's genes that is measured), `tie` (the first of several top classes was predicted),
        `reason` (why there is no prediction) and, if the model has digests of its training
        samples, `in_training` (True, False, or missing if unknown).

        Parameters
        ----------
        X : matrix
            Samples x genes.
        """
        evaluation = self._evaluate_rules(X)
        scores = self._compute_scores(evaluation)
        predicted = self.classes_[scores.argmax(axis=1)]
        if evaluation.reasons:
            predicted = predicted.astype(object)
            predicted[list(evaluation.reasons)] = None
        columns = {"call": predicted, **self._name_class_columns("score", scores)}
        if (probabilities := self._compute_probabilities(scores)) is not None:
            columns |= self._name_class_columns("probability", probabilities)
        columns["coverage"] = evaluation.coverage
        columns["tie"] = (scores == scores.max(axis=1, keepdims=True)).sum(axis=1) > 1
        return self._build_calls(evaluation, columns)

    def explain(self, X: Any) -> pd.DataFrame:
        """One row for each sample and rule, in the order of `rules()`.

        `state` is "holds", "fails", "reversed", "tied" or "missing". Summed over a sample's rows,
        each `score_<class>` equals that of `calls`. `effect` is the rule's contribution to the
        margin of the predicted class over the second: positive values support the prediction. A
        sample without a prediction has only states.

        Parameters
        ----------
        X : matrix
            Samples x genes.
        """
        evaluation = self._evaluate_rules(X)
        states, scores = evaluation.states, self._compute_scores(evaluation)
        sample_count, rule_count = states.shape
        contributions = self._compute_contributions(evaluation)
        contributions[:, list(evaluation.reasons)] = np.nan
        best, second = np.argsort(-scores, axis=1, kind="stable").T[:2]
        rows = np.arange(sample_count)
        effects = contributions[best, rows] - contributions[second, rows]

        rule_indices = np.tile(np.arange(rule_count), sample_count)
        descriptions = pd.DataFrame(self._describe_rules())
        columns: dict[Any, Any] = {
            "sample": evaluation.samples.to_flat_index().repeat(rule_count),
            **{name: column.array.take(rule_indices) for name, column in descriptions.items()},
            "state": pd.array(STATES, dtype="str").take(states.ravel()),
            **self._name_class_columns("score", contributions.reshape(len(self.classes_), -1).T),
            "effect": effects.ravel(),
        }
        return pd.DataFrame(columns, copy=False)

    def drift(self, X: Any) -> pd.DataFrame:
        """One row for each rule: how often it holds in training and in `X`, where measured.

        A different class mix changes the rates too. `outside` marks a rate that no mix explains:
        its 95% interval lies above or below the rates of all training classes.

        Parameters
        ----------
        X : matrix
            Samples x genes.
        """
        states = self._evaluate_rules(X).states
        _, _, holding_counts, measured_counts = self._statistics
        with np.errstate(invalid="ignore"):
            training_rates = holding_counts.sum(axis=0) / measured_counts.sum(axis=0)
            class_rates = holding_counts / measured_counts
        columns = compute_drift(states, training_rates, class_rates)
        return pd.DataFrame(self._describe_rules() | columns)

    def rules(self) -> pd.DataFrame:
        """One row for each rule: its class, its text, its score and its support in each class."""
        check_is_fitted(self)
        supports = self._statistics.holding_counts.T / self.class_counts_
        columns = self._describe_rules() | {"score": self._statistics.scores}
        return pd.DataFrame(columns | self._name_class_columns("support", supports))

    @abstractmethod
    def _learn_rules(self, data: TrainingData, **fit_arguments: Any) -> RuleStatistics:
        """Select rules among `data.candidate_columns`, and set `_matcher`."""

    @abstractmethod
    def _compute_rule_weights(self, states: NDArray[np.int8]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return weights as states x rules x classes, and divisors as samples x (classes or 1).

        A score is the sum of a sample's weights over its divisor. Weights are integers, so that
        their sums are exact in any batch.
        """

    def _compute_probabilities(self, scores: NDArray[Any]) -> NDArray[Any] | None:
        return None

    def _fit_rules(
        self, matrix: Matrix, y: Any, candidate_columns: NDArray[np.intp], **fit_arguments: Any
    ) -> NDArray[np.intp]:
        classes, class_indices = check_labels(y, matrix.samples, matrix.shape[0])
        if isinstance(y, np.ndarray) and y.ndim == 2:
            column_or_1d(y, warn=True)  # scikit-learn's warning about a column vector
        if len(classes) > _MAX_CLASS_COUNT:
            raise ValueError(
                f"y has {len(classes):,} classes, such as {format_values(classes, 3)}, which "
                f"exceeds the limit of {_MAX_CLASS_COUNT}. Merge classes."
            )
        is_labelled = class_indices >= 0
        data = TrainingData(
            matrix.values if is_labelled.all() else matrix.values[is_labelled],
            classes,
            class_indices[is_labelled],
            candidate_columns,
            matrix.samples,
            is_labelled,
        )
        self.classes_, self.class_counts_ = classes, np.bincount(data.class_indices)
        self._statistics = self._learn_rules(data, **fit_arguments)
        return class_indices

    def _set_fitted_attributes(self) -> None:
        super()._set_fitted_attributes()
        self.patterns_, self.class_genes_ = {}, {}
        names, statistics = self._genes.names.tolist(), self._statistics
        for class_index, label in enumerate(self.classes_.tolist()):
            rule_indices = np.flatnonzero(statistics.class_indices == class_index)
            orderings = [self._matcher.orderings[index] for index in rule_indices]
            self.class_genes_[label] = self._genes.names[get_rule_columns(orderings)]
            self.patterns_[label] = PatternSet.from_itemsets(
                [
                    [tuple(names[column] for column in itemset) for itemset in ordering]
                    for ordering in orderings
                ],
                statistics.holding_counts[class_index, rule_indices],
                int(self.class_counts_[class_index]),
                scores=statistics.scores[rule_indices],
            )

    def _compute_scores(self, evaluation: RuleEvaluation) -> NDArray[np.float64]:
        weights, divisors = self._compute_rule_weights(evaluation.states)
        scores = sum_rule_weights(evaluation.states, weights) / divisors
        scores[list(evaluation.reasons)] = np.nan
        return scores

    def _compute_contributions(self, evaluation: RuleEvaluation) -> NDArray[np.float64]:
        """Return classes x samples x rules, so that each column of `explain` is contiguous."""
        states = evaluation.states
        sample_count, rule_count = states.shape
        weights, divisors = self._compute_rule_weights(states)
        divisors = np.broadcast_to(divisors, (sample_count, len(self.classes_)))
        weight_indices = states.astype(np.intp) * rule_count + np.arange(rule_count)
        contributions = np.empty((len(self.classes_), sample_count, rule_count))
        for class_index, table in enumerate(contributions):
            weights[:, :, class_index].take(weight_indices, out=table, mode="clip")
            table /= divisors[:, [class_index]]
        return contributions

    def _compute_complete_scores(self, X: Any) -> NDArray[np.float64]:
        evaluation = self._evaluate_rules(X)
        self._require_predictions(evaluation)
        return self._compute_scores(evaluation)

    def _describe_rules(self) -> dict[str, Any]:
        texts = [text for patterns in self.patterns_.values() for text in patterns.to_strings()]
        labels = self.classes_[self._statistics.class_indices]
        return {"class": labels, "rule": np.array(texts, object)}

    def _name_class_columns(self, prefix: str, table: NDArray[Any]) -> dict[str, Any]:
        return {f"{prefix}_{label}": table[:, index] for index, label in enumerate(self.classes_)}

    def _export_fields(self) -> Document:
        document = super()._export_fields()
        classes, statistics = encode_names(self.classes_.tolist(), "Class labels"), self._statistics
        document["rules"] = [
            {
                "class": classes[statistics.class_indices[index]],
                **rule,
                "score": statistics.scores[index],
                "n_holding": statistics.holding_counts[:, index],
                "n_measured": statistics.measured_counts[:, index],
            }
            for index, rule in enumerate(document["rules"])
        ]
        return {"classes": classes, "class_counts": self.class_counts_, **document}

    def _import_fields(
        self, document: Document, orderings: list[Ordering], gene_index: NameIndex
    ) -> None:
        fields = decode_fields(document, _ClassifierFields)
        labels, rules = fields.classes, fields.rules
        require(len(set(map(type, labels))) == 1, '"classes" must all be of one type')
        class_indices = NameIndex(labels, "classes").get_indices(
            [rule.label for rule in rules], "class"
        )
        require((np.diff(class_indices) >= 0).all(), '"rules" must be in the order of "classes"')
        (class_counts,) = decode_table([fields.class_counts], len(labels), "class_counts")
        holding = decode_table([rule.n_holding for rule in rules], len(labels), "n_holding")
        measured = decode_table([rule.n_measured for rule in rules], len(labels), "n_measured")
        require(
            ((holding <= measured) & (measured <= class_counts)).all(),
            'a rule has "n_holding" above "n_measured", or that above "class_counts"',
        )
        self.classes_ = np.array(labels, object if isinstance(labels[0], str) else None)
        self.class_counts_ = class_counts
        scores = np.array([rule.score for rule in rules], np.float64)
        self._statistics = RuleStatistics(class_indices, scores, holding.T, measured.T)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # the order of two or three features says little
        return tags
