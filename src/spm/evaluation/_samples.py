"""The validated samples of an experiment."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from spm._validation.errors import InputError, Parameter
from spm._validation.frames import convert_to_pandas, get_sample_ids
from spm._validation.labels import (
    Labels,
    check_labels,
    check_target_not_in_matrix,
    encode_labels,
    get_label_name,
    join_by_id,
)
from spm._validation.matrix import Matrix, check_matrix, is_anndata, resolve_annotation
from spm._validation.messages import format_values
from spm._validation.missing_values import is_missing_label
from spm._validation.survival import SurvivalOutcome, check_survival_outcome, is_survival_outcome
from spm.evaluation._pipelines import get_steps

type Rows = NDArray[np.intp]

_MIN_STRATUM_SIZE = 10


class _Input(NamedTuple):
    X: Any  # in the form that the model receives
    matrix: Matrix | None
    ids: list[Hashable] | None


@dataclass(frozen=True)
class Samples:
    """`X` in a form whose rows are fast to select, and the class of each row.

    With a survival `outcome`, the classes are the strata of the splits: censored and event.
    """

    X: Any
    matrix: Matrix | None  # None unless X is a numeric matrix; shares its memory
    ids: list[Hashable] | None
    classes: NDArray[Any]
    codes: Rows  # -1: unlabelled
    label_name: str | None = None
    outcome: SurvivalOutcome | None = None

    @classmethod
    def from_input(cls, model: Any, X: Any, y: Any, layer: str | None = None) -> Samples:
        """Validate a numeric matrix once. Any other input is left to the model's first step."""
        y = resolve_annotation(X, y)
        first_step = get_steps(model)[0]
        X, matrix, ids = _check_input(first_step, X, layer)
        if matrix is not None and _is_spm_estimator(first_step):  # another step may drop columns
            check_target_not_in_matrix(y, matrix)
        n_samples = len(X) if matrix is None else matrix.shape[0]
        if not is_survival_outcome(y):
            return cls(X, matrix, ids, *check_labels(y, ids, n_samples), get_label_name(y))
        outcome = check_survival_outcome(y, ids, n_samples)
        return cls(X, matrix, ids, *_stratify_by_event(outcome), outcome.event_name, outcome)

    def take(self, rows: Rows) -> Any:
        """Return these rows of `X`."""
        if isinstance(self.X, Matrix):
            return self.X.take_rows(rows)
        if isinstance(self.X, np.ndarray) or sparse.issparse(self.X):
            return self.X[rows]
        if hasattr(self.X, "take"):
            return self.X.take(rows)
        return [self.X[row] for row in rows]

    def get_targets(self, rows: Rows) -> NDArray[Any]:
        """Return the labels of these rows, or their outcomes as a structured array."""
        if self.outcome is None:
            return self.classes[self.codes[rows]]
        targets = np.empty(len(rows), [("event", bool), ("time", float)])
        targets["event"], targets["time"] = self.outcome.events[rows], self.outcome.times[rows]
        return targets

    def permute_targets(self, sources: Rows) -> Samples:
        """Return the samples with the label or outcome of row `sources[i]` in row i."""
        outcome = self.outcome and self.outcome._replace(
            times=self.outcome.times[sources], events=self.outcome.events[sources]
        )
        return replace(self, codes=self.codes[sources], outcome=outcome)

    def get_ids(self, rows: Rows) -> list[Hashable]:
        """Return the ids of these rows, or their indices if there are no ids."""
        return rows.tolist() if self.ids is None else [self.ids[row] for row in rows]

    def get_class_rows(self) -> list[Rows]:
        return [np.flatnonzero(self.codes == code) for code in range(len(self.classes))]

    def check_class_sizes(self) -> Rows:
        """Return the size of each class, which must be at least two."""
        sizes = np.array([len(rows) for rows in self.get_class_rows()])
        if sizes.min() < 2:
            raise ValueError(
                f"Class {format_values(self.classes[sizes < 2])} has one sample, and a split "
                "requires two. Drop the class, or merge it with another."
            )
        return sizes

    def encode_annotation(self, values: Any, name: str) -> Labels:
        """Encode the patient or cohort of each sample. `name` is the parameter."""
        values = join_by_id(values, self.ids, len(self.codes), name)
        if name == "groups" and values.dtype.kind in "OU":
            # The prefix keeps 007 apart from 7. Merging PT1 with pt1 cannot cause a leak.
            keys = [
                f"#{x.strip().casefold()}" if isinstance(x, str) and not is_missing_label(x) else x
                for x in values.tolist()
            ]
            values = np.fromiter(keys, object)
        labels = encode_labels(values)
        if len(rows := np.flatnonzero((labels.codes < 0) & (self.codes >= 0))):
            raise InputError(
                t"Samples {format_values(self.get_ids(rows))} have no {name.removesuffix('s')} in "
                t"{Parameter(name)}. Pass a value for every labelled sample."
            )
        return labels


def _check_input(first_step: Any, X: Any, layer: str | None) -> _Input:
    if is_anndata(X):
        layer = getattr(first_step, "layer", None) if layer is None else layer
    else:
        X = convert_to_pandas(X)
    if layer is None and not _is_numeric_matrix(X):
        if isinstance(X, str) or not hasattr(X, "__len__"):
            raise ValueError(f"X must be a matrix of samples x genes, not {type(X).__name__}.")
        return _Input(X, None, get_sample_ids(X) or getattr(X, "sample_ids", None))
    matrix = check_matrix(X, layer=layer, accept_sparse=True)
    if matrix.is_sparse:
        matrix = replace(matrix, values=matrix.values.tocsr())
    if isinstance(X, pd.DataFrame) and not matrix.is_sparse:
        converted = matrix.to_frame().set_axis(X.index).set_axis(X.columns, axis=1)
    elif matrix.genes is None:
        converted = matrix.values
    elif _is_spm_estimator(first_step):
        converted = matrix  # keeps both the gene names and the sparsity
    else:
        converted = matrix.values if matrix.is_sparse else matrix.to_frame()
    return _Input(converted, matrix, matrix.samples)


def _is_spm_estimator(estimator: Any) -> bool:
    return type(estimator).__module__.startswith("spm.")


def _is_numeric_matrix(X: Any) -> bool:
    if isinstance(X, pd.DataFrame):
        return all(dtype.kind in "iuf" for dtype in set(X.dtypes.tolist()))
    if isinstance(X, np.ndarray):
        return X.dtype.kind != "O"
    return sparse.issparse(X) or is_anndata(X)


def _stratify_by_event(outcome: SurvivalOutcome) -> Labels:
    if outcome.events.sum() < 2:
        raise ValueError("y has one event, and a split requires two.")
    if (outcome.is_known & ~outcome.events).sum() < _MIN_STRATUM_SIZE:
        return Labels(np.array(["all"]), np.where(outcome.is_known, 0, -1))
    return Labels(np.array(["censored", "event"]), np.where(outcome.is_known, outcome.events, -1))
