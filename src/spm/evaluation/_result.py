"""The tables that summarize a classifier's predictions."""

from collections import Counter
from collections.abc import Hashable
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spm._validation.messages import format_values
from spm._validation.parameters import check_choice
from spm.evaluation._intervals import (
    INTERVAL_COLUMNS,
    RECALL_TRAINING_VARIANCE,
    Concordance,
    Interval,
    compute_auc,
    estimate_concordance,
    estimate_proportion,
)
from spm.evaluation._result_base import Protocol, ValidationResult
from spm.evaluation._text import format_evaluation

NO_CALL = "no call"

_MIN_REPORTED_COHORT_EFFECT = 0.02  # in balanced accuracy


class RuleGenes(NamedTuple):
    """The genes in each class's rules. Without names, they cannot be compared between rounds."""

    by_class: list[list[Hashable]]
    has_names: bool

    @property
    def union(self) -> list[Hashable]:
        return list(dict.fromkeys(chain(*self.by_class)))


class Round(NamedTuple):
    """The predictions for one round's validation rows. The score tables are rows x classes."""

    rows: NDArray[np.intp]
    calls: NDArray[np.intp]  # class codes; -1: no prediction
    scores: NDArray[np.float64] | None = None
    probabilities: NDArray[np.float64] | None = None
    ranking_scores: NDArray[np.float64] | None = None  # comparable between samples, for the AUC
    ties: NDArray[np.bool_] | None = None
    n_train: int | None = None
    genes: RuleGenes | None = None


def check_data_kind(data: str) -> str:
    return check_choice("data", data, ("training", "validation", "unverified"))


class Evaluation(ValidationResult):
    """The result of `evaluate` or `score_calls` for a classifier. Print it for a summary.

    A call is a predicted class. Recall, precision, F and accuracy are computed from `confusion`,
    which pools all rounds. A sample without a call lowers the recall of its class.

    Attributes
    ----------
    classes : ndarray
        The classes, in the order of every table.
    data : str
        "validation" if the model was trained on none of the samples, "training" if it was trained
        on any, and "unverified" if that is not known.
    label_name : str or None
        The name of `y`.
    """

    _SCORE_TITLE = "Balanced accuracy"
    _TABLE_NAMES = ("summary", "per_class", "confusion", "rounds", "predictions", "genes")

    def __init__(
        self,
        classes: NDArray[Any],
        labels: NDArray[np.intp],
        ids: list[Any] | None,
        rounds: list[Round],
        protocol: Protocol,
    ) -> None:
        super().__init__(ids, rounds, protocol)
        self.classes = classes
        self._n_dropped = int((labels < 0).sum())
        self._labels = labels[self._rows]
        self._calls = np.concatenate([round_.calls for round_ in rounds])
        self._genes = [round_.genes for round_ in rounds if round_.genes is not None]
        # rounds x labels x calls; the call -1 is counted in the last column
        self._counts = np.zeros((len(rounds), len(classes), len(classes) + 1), np.int64)
        np.add.at(self._counts, (self._round_indices, self._labels, self._calls), 1)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have validation samples."""
        return float(np.nanmean(_compute_measures(self._counts.sum(axis=0))["recall"]))

    @property
    def _score(self) -> float:
        return self.balanced_accuracy

    @property
    def chance_level(self) -> float:
        """The balanced accuracy of guessing: 1 / the number of classes with validation samples.

        If cohorts differ in their class mix, predictions that only follow the cohort can score
        higher. It is then the expected score with the labels shuffled within each cohort.
        """
        if (cohorts := self._protocol.cohorts) is None:
            return self._guessing_level
        cohort_codes = cohorts.codes[self._rows]
        counts = np.zeros((len(cohorts.classes), *self._counts.shape[1:]))
        np.add.at(counts, (cohort_codes, self._labels, self._calls), 1)
        label_counts, call_counts = counts.sum(axis=2), counts.sum(axis=1)
        call_rates = call_counts[:, :-1] / np.maximum(call_counts.sum(axis=1, keepdims=True), 1)
        recalls = _divide((label_counts * call_rates).sum(axis=0), label_counts.sum(axis=0))
        return max(self._guessing_level, float(np.nanmean(recalls)))

    @property
    def _guessing_level(self) -> float:
        return 1 / np.count_nonzero(self._counts.any(axis=(0, 2)))

    @property
    def has_scores(self) -> bool:
        """Whether the model has a continuous score, which AUC and ROC curves require."""
        return all(round_.ranking_scores is not None for round_ in self._rounds)

    @property
    def has_probabilities(self) -> bool:
        """Whether the model has class probabilities, which a calibration plot requires."""
        return all(round_.probabilities is not None for round_ in self._rounds)

    @cached_property
    def confidence_intervals(self) -> pd.DataFrame:
        """The `estimate` and the 95% bounds `lower` and `upper` of each measure.

        The rows are `balanced_accuracy`, `auc` (the mean over classes), and `recall_<class>`,
        `precision_<class>` and `auc_<class>`. There are no AUC rows without scores. The intervals
        are conditional on the class sizes, so that of precision applies to these proportions.
        """
        sampling, is_correct = self._get_sampling(), self._labels == self._calls
        codes = dict(enumerate(self.classes.tolist()))
        intervals = {"balanced_accuracy": self._estimate_balanced_accuracy(slice(None))}
        if self.has_scores:
            intervals["auc"] = estimate_concordance(self._aucs, sampling)
        for code, name in codes.items():
            intervals[f"recall_{name}"] = estimate_proportion(
                is_correct, [self._labels == code], sampling, RECALL_TRAINING_VARIANCE
            )
        for code, name in codes.items():
            intervals[f"precision_{name}"] = estimate_proportion(
                is_correct, [self._calls == code], sampling, strata=self._labels
            )
        if self.has_scores:
            for code, name in codes.items():
                intervals[f"auc_{name}"] = estimate_concordance([self._aucs[code]], sampling)
        index = pd.Index(list(intervals), name="measure")
        return pd.DataFrame(list(intervals.values()), index, INTERVAL_COLUMNS)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The `value` of balanced accuracy, accuracy and call rate, and their `sd` between rounds.

        spm's classifiers also have the fraction of ties, and the number of genes in their rules.
        A last row has the `p_value` of a permutation test.
        """
        rounds = self.rounds.drop(columns=list(self._get_round_columns()))
        weights = self.rounds["n_validation"]
        value = rounds.mul(weights, axis=0).sum() / weights.sum()
        value["balanced_accuracy"] = self.balanced_accuracy
        if "n_genes" in rounds:
            value["n_genes"] = rounds["n_genes"].mean()
        return self._build_summary(value, rounds)

    @cached_property
    def per_class(self) -> pd.DataFrame:
        """A row per class: recall, precision and F-measure, each with its `_sd` between rounds.

        `auc` is for the class against the rest, among samples with a call. `n_genes` is the mean
        number in the class's rules, and `n_samples` the number of distinct validation samples.
        Precision is missing for a class that was never predicted.
        """
        pooled, by_round = self._counts.sum(axis=0), _compute_measures(self._counts)
        columns: dict[str, Any] = {}
        for name, values in _compute_measures(pooled).items():
            columns[name] = values
            columns[f"{name}_sd"] = pd.DataFrame(by_round[name]).std().to_numpy()
        if self.has_scores:
            columns["auc"] = [np.nan if auc is None else auc.estimate for auc in self._aucs]
        columns["call_rate"] = 1 - _divide(pooled[:, -1], pooled.sum(axis=1))
        if self._genes:
            columns["n_genes"] = np.mean([list(map(len, g.by_class)) for g in self._genes], axis=0)
        first_indices = np.unique(self._rows, return_index=True)[1]
        columns["n_samples"] = np.bincount(self._labels[first_indices], minlength=len(self.classes))
        return pd.DataFrame(columns, pd.Index(self.classes, name="class"))

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Counts over all rounds: a row per label, a column per call, and a last for no call."""
        calls = pd.Index([*self.classes.tolist(), NO_CALL], name="call")
        return pd.DataFrame(self._counts.sum(axis=0), pd.Index(self.classes, name="label"), calls)

    @cached_property
    def rounds(self) -> pd.DataFrame:
        """A row per round. Balanced accuracy is missing if a class has no validation sample."""
        counts = self._counts
        sizes = counts.sum(axis=(1, 2))
        has_samples = counts.any(axis=(0, 2))
        columns: dict[str, Any] = {
            "balanced_accuracy": _compute_measures(counts)["recall"][:, has_samples].mean(axis=1),
            "accuracy": counts.trace(axis1=1, axis2=2) / sizes,
            "call_rate": 1 - counts[:, :, -1].sum(axis=1) / sizes,
        }
        if tie_rates := [r.ties.mean() for r in self._rounds if r.ties is not None]:
            columns["tie_rate"] = tie_rates if len(tie_rates) == len(sizes) else np.nan
        if self._genes:
            columns["n_genes"] = [len(r.genes.union) if r.genes else np.nan for r in self._rounds]
        return pd.DataFrame(columns | self._get_round_columns(), self._get_round_index())

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row per round and sample: `label`, `call`, `score_<class>` and `probability_<class>`.

        Scores and probabilities are those of the model's `calls`. For another classifier, the
        score is its `decision_function`, or its probability if it has none.
        """
        classes = pd.Index(self.classes)
        columns: dict[str, Any] = {
            "label": pd.Categorical.from_codes(self._labels, classes),
            "call": pd.Categorical.from_codes(self._calls, classes),
        }
        for prefix, field in (("score", "scores"), ("probability", "probabilities")):
            if (table := self._concatenate_rounds(field)) is not None:
                columns |= {f"{prefix}_{name}": table[:, code] for code, name in enumerate(classes)}
        columns |= self._get_cohort_column(self._rows)
        return pd.DataFrame(columns, self._get_prediction_index())

    @cached_property
    def genes(self) -> pd.DataFrame | None:
        """The fraction of rounds in which each gene is in a rule: of any class, and of each.

        The most frequent genes come first. None for a model without rules, or for a pipeline with
        a step that does not report gene names.
        """
        if not self._genes or not all(genes.has_names for genes in self._genes):
            return None
        totals = dict(Counter(chain(*(genes.union for genes in self._genes))).most_common())
        columns = {"any_class": list(totals.values())}
        for code, name in enumerate(self.classes):
            counts = Counter(chain(*(genes.by_class[code] for genes in self._genes)))
            columns[f"class_{name}"] = [counts[gene] for gene in totals]
        index = pd.Index(list(totals), name="gene", tupleize_cols=False)
        return pd.DataFrame(columns, index) / len(self._rounds)

    def class_scores(self, name: Hashable) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
        """Return, for each call, whether the sample is in the class, and the score for its ROC.

        That is the probability if there is one, and otherwise the margin over the other classes.

        Parameters
        ----------
        name : label
            One of `classes`.
        """
        return self._get_class_column(name, "ranking_scores", "scores")

    def class_probabilities(self, name: Hashable) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
        """Return, for each call, whether the sample is in the class, and the class's probability.

        Parameters
        ----------
        name : label
            One of `classes`.
        """
        return self._get_class_column(name, "probabilities", "probabilities")

    def __repr__(self) -> str:
        return format_evaluation(self)

    def _format_remarks(self) -> list[str]:
        remarks = super()._format_remarks()
        if self.chance_level > self._guessing_level + _MIN_REPORTED_COHORT_EFFECT:
            remarks.append(
                f"The cohorts differ in class mix, which alone explains {self.chance_level:.3f}."
            )
        pooled = self._counts.sum(axis=0)
        if empty_classes := [str(name) for name in self.classes[~pooled.any(axis=1)]]:
            remarks.append(f"It leaves out classes with no sample: {', '.join(empty_classes)}.")
        if n_abstentions := pooled[:, -1].sum():
            remarks.append(
                f"No call in {n_abstentions:,} of {pooled.sum():,} cases; these count as errors."
            )
        return remarks

    def _get_class_column(
        self, name: Hashable, field: str, noun: str
    ) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
        if (table := self._concatenate_rounds(field)) is None:
            raise ValueError(
                f"These calls came without {noun}. Use a model that has {noun}, and pass the "
                "whole table of model.calls(X) to score_calls."
            )
        if name not in (classes := self.classes.tolist()):
            raise ValueError(f"name={name!r} is not among the classes {format_values(classes)}.")
        code = classes.index(name)
        is_scored = np.isfinite(table[:, code])
        return self._labels[is_scored] == code, table[is_scored, code]

    def _concatenate_rounds(self, field: str) -> Any:
        tables = [getattr(round_, field) for round_ in self._rounds]
        return None if any(table is None for table in tables) else np.concatenate(tables)

    @cached_property
    def _aucs(self) -> list[Concordance | None]:
        return self._compute_aucs(slice(None))

    def _compute_aucs(self, mask: NDArray[np.bool_] | slice) -> list[Concordance | None]:
        scores, sampling = self._concatenate_rounds("ranking_scores"), self._get_sampling(mask)
        return [
            compute_auc(self._labels[mask] == code, scores[mask, code], sampling)
            for code in range(len(self.classes))
        ]

    def _estimate_balanced_accuracy(self, mask: NDArray[np.bool_] | slice) -> Interval:
        labels = self._labels[mask]
        class_masks = [labels == code for code in range(len(self.classes))]
        return estimate_proportion(
            labels == self._calls[mask], class_masks, self._get_sampling(mask)
        )

    def _summarize_cohort(self, mask: NDArray[np.bool_]) -> dict[str, Any]:
        estimate, lower, upper = self._estimate_balanced_accuracy(mask)
        row = {"balanced_accuracy": estimate, "lower": lower, "upper": upper}
        if self.has_scores:
            aucs = [auc.estimate for auc in self._compute_aucs(mask) if auc is not None]
            row["auc"] = float(np.mean(aucs)) if aucs else np.nan
        return row | {
            "call_rate": (self._calls[mask] >= 0).mean(),
            "n_classes": len(np.unique(self._labels[mask])),
            "n_samples": len(np.unique(self._rows[mask])),
        }


def _compute_measures(counts: NDArray[np.int64]) -> dict[str, NDArray[np.float64]]:
    """Per class, for one confusion matrix or a stack of them."""
    n_correct = counts.diagonal(axis1=-2, axis2=-1)
    n_labelled, n_predicted = counts.sum(axis=-1), counts.sum(axis=-2)[..., :-1]
    return {
        "recall": _divide(n_correct, n_labelled),
        "precision": _divide(n_correct, n_predicted),
        "f_measure": _divide(2 * n_correct, n_labelled + n_predicted),
    }


def _divide(numerator: NDArray[Any], denominator: NDArray[Any]) -> NDArray[np.float64]:
    quotient = np.full(numerator.shape, np.nan)
    return np.divide(numerator, denominator, out=quotient, where=denominator > 0)
