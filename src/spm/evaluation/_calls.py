"""Scores a table of predictions against known labels."""

import ast
import warnings
from collections.abc import Hashable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spm._validation.errors import InputError, InputWarning, Parameter
from spm._validation.frames import convert_to_pandas, get_sample_ids
from spm._validation.labels import encode_labels, get_class_keys, get_label_name, join_by_id
from spm._validation.messages import format_values
from spm._validation.missing_values import is_missing_label
from spm._validation.survival import convert_sample_table
from spm.evaluation._result import NO_CALL, Evaluation, Round, check_data_kind
from spm.evaluation._result_base import Protocol

_MAX_CLASSES = 1000


class Calls(NamedTuple):
    """A calls table as arrays. `scores` and `probabilities` have a column per `class_names`."""

    predictions: NDArray[np.object_]  # None: no prediction
    class_names: list[str]
    scores: NDArray[np.float64] | None
    probabilities: NDArray[np.float64] | None
    ties: NDArray[np.bool_] | None

    def get_score_tables(self) -> dict[str, Any]:
        """Return the score fields of a `Round`."""
        ranking_scores = self.probabilities
        if ranking_scores is None and self.scores is not None:
            ordered = np.sort(self.scores, axis=1)
            best, second = ordered[:, -1:], ordered[:, -2:-1]
            ranking_scores = self.scores - np.where(self.scores == best, second, best)
        tables = {
            "scores": self.scores,
            "probabilities": self.probabilities,
            "ranking_scores": ranking_scores,
        }
        return {name: table for name, table in tables.items() if table is not None}


def convert_calls(calls: Any, name: str = "calls") -> tuple[pd.DataFrame, list[Hashable] | None]:
    """Return a table or a vector of predictions as a pandas frame, and its sample ids or None."""
    table = convert_to_pandas(calls)
    has_ids = get_sample_ids(table) is not None
    if not isinstance(table, pd.DataFrame | pd.Series):
        if np.ndim(np.asarray(table, object)) != 1:
            raise ValueError(
                f"{name} must be the table from model.calls(X), or one prediction per sample, not "
                f"{calls!r:.60}."
            )
        table = pd.Series(table, dtype=getattr(table, "dtype", object))
    if isinstance(table, pd.Series):
        table = table.to_frame("call")
    indexed = convert_sample_table(table)[0]
    if _starts_with_id_column(indexed):
        indexed = indexed.set_index(indexed.columns[0])
    has_ids |= indexed.shape != table.shape
    return indexed, indexed.index.tolist() if has_ids else None


def _starts_with_id_column(table: pd.DataFrame) -> bool:
    """Whether the first column is the former index, as after `to_csv` and `read_csv`."""
    if table.shape[1] < 2 or table.index.dtype.kind != "i" or table.index.name is not None:
        return False
    column = table.iloc[:, 0]
    is_text = pd.api.types.is_string_dtype(column)
    return is_text and column.is_unique and column.name not in ("call", "risk_group", "label")


def group_repeated_samples(ids: list[Hashable] | None) -> NDArray[np.intp] | None:
    """Return a code for each row that is equal for equal ids; None if no id repeats.

    Only text ids count, because concatenated tables repeat their row numbers.
    """
    if ids is None or not all(isinstance(sample, str) for sample in ids):
        return None
    codes, distinct_ids = pd.factorize(np.array(ids, object))
    return codes if len(distinct_ids) < len(ids) else None


def require_distinct_samples(ids: list[Hashable] | None, name: str) -> None:
    """Raise for a repeated sample, which a test would count as independent evidence."""
    if group_repeated_samples(ids) is not None:
        index = pd.Index(np.array(ids, object))
        raise ValueError(
            f"Sample ids repeat in {name}: {format_values(index[index.duplicated()].unique())}. "
            "Pass one prediction for each sample, and give different samples different ids."
        )


def parse_calls(table: pd.DataFrame) -> Calls:
    """Extract the arrays of a table in the format of `model.calls(X)`."""
    if "call" not in table.columns:
        raise ValueError(
            f"calls has no 'call' column, only {format_values(table.columns)}. Pass the table from "
            "model.calls(X), or one predicted label per sample."
        )
    predictions = table["call"].to_numpy(object, copy=True)
    predictions[pd.isna(predictions)] = None
    ties = table["tie"].to_numpy(bool, na_value=False) if "tie" in table.columns else None
    class_names: list[str] = []
    tables = {}
    for prefix in ("probability_", "score_"):
        names = [x.removeprefix(prefix) for x in map(str, table.columns) if x.startswith(prefix)]
        if len(names) > 1 and set(names) == set(class_names or names):
            class_names = class_names or names
            columns = [table[prefix + x].to_numpy(float, na_value=np.nan) for x in class_names]
            tables[prefix] = np.column_stack(columns)
    return Calls(predictions, class_names, tables.get("score_"), tables.get("probability_"), ties)


def infer_data_kind(table: pd.DataFrame, data: str | None = None) -> tuple[str, int]:
    """Return `Evaluation.data` for a calls table, and its number of training samples.

    `data` is the caller's statement, which a recognized training sample overrides.
    """
    flags = pd.Series(table.get("in_training", pd.NA), table.index, "boolean")
    if n_training_samples := int(flags.sum()):
        return "training", n_training_samples
    if data is not None:
        return data, 0
    return "unverified" if flags.isna().any() else "validation", 0


def map_labels(y: Any, label_map: Mapping[Any, Any]) -> pd.Series:
    """Replace the labels that match a key of `label_map`, as labels match classes."""
    if not isinstance(label_map, Mapping):
        raise ValueError(f"label_map must be a dict of label: class, not {label_map!r:.60}.")
    labels = pd.Series(y, dtype=object)
    keys = get_class_keys([*labels, *label_map])
    replacements = {keys[label]: name for label, name in label_map.items()}
    label_keys = [keys[label] for label in labels.tolist()]
    if unused := [label for label in label_map if keys[label] not in label_keys]:
        message = t"No sample has the label {format_values(unused)} of {Parameter('label_map')}."
        warnings.warn(InputWarning(message), stacklevel=4)
    values = list(map(replacements.get, label_keys, labels, strict=True))
    return pd.Series(values, labels.index, object, labels.name)


def score_calls(
    calls: Any,
    y: Any,
    *,
    data: Literal["training", "validation", "unverified"] | None = None,
    label_map: Mapping[Any, Any] | None = None,
) -> Evaluation:
    """Score a model's predictions for a cohort against that cohort's labels.

    A sample without a prediction counts as an error. Unlabelled samples, and those of a class that
    the model does not have, are dropped with a warning.

    Parameters
    ----------
    calls : data frame or array-like
        The table from ``model.calls(X)``, or one predicted label per sample.
    y : array-like
        The labels. A pandas Series is joined by sample id.
    data : {"training", "validation"}, optional
        Whether the model was trained on these samples, for titles. By default this is read from
        the column `in_training` of `calls`, and is "unverified" without it. If that column marks
        any scored sample, the result is "training" regardless.
    label_map : dict, optional
        Translates labels to the model's classes, such as ``{"G1": 1, "G3": 3}``. Other labels are
        unchanged, and a label that maps to None is dropped.

    Examples
    --------
    >>> import spm
    >>> spm.score_calls(["low", "high", None, "high"], ["low", "high", "low", "high"]).confusion
    call   high  low  no call
    label
    high      2    0        0
    low       0    1        1
    """
    if data is not None:
        check_data_kind(data)
    table, ids = convert_calls(calls)
    parsed = parse_calls(table)
    labels = join_by_id(y, ids, len(table)).tolist()
    if label_map is not None:
        labels = map_labels(labels, label_map).tolist()
    classes, call_codes, label_codes, column_codes = _encode_together(parsed, labels)
    rows = np.flatnonzero(label_codes >= 0)
    _check_labels_match(classes, call_codes, label_codes, labels, bool(parsed.class_names))
    if len(classes) > _MAX_CLASSES:
        raise ValueError(
            f"calls and y have {len(classes):,} classes, such as {format_values(classes, 3)}, and "
            f"the limit is {_MAX_CLASSES}. Pass class labels, not sample ids or measurements."
        )
    tables = parsed.get_score_tables()
    for name, values in tables.items():
        tables[name] = np.full((len(rows), len(classes)), np.nan)
        tables[name][:, column_codes] = values[rows]
    ties = None if parsed.ties is None else parsed.ties[rows]
    data_kind, n_training_samples = infer_data_kind(table.iloc[rows], data)
    protocol = Protocol(
        data_kind,
        get_label_name(y),
        groups=group_repeated_samples(ids),
        n_training_samples=n_training_samples,
    )
    only_round = Round(rows, call_codes[rows], ties=ties, **tables)
    return Evaluation(classes, label_codes, ids, [only_round], protocol)


def _encode_together(calls: Calls, labels: list[Any]) -> tuple[NDArray[Any], ...]:
    """Return the classes in the model's spelling, and the codes of calls, labels and columns.

    With score columns, the model's classes are known, and any other label has the code -1.
    """
    predictions = calls.predictions.tolist()
    column_names: list[Any] = calls.class_names
    if not any(isinstance(prediction, str) for prediction in predictions):
        column_names = list(map(_parse_literal, column_names))
    keys = get_class_keys([*column_names, *predictions, *labels])
    names: dict[Hashable, Any] = {}
    for name in [*column_names, *predictions, *([] if column_names else labels)]:
        if keys[name] is not None and name != NO_CALL:
            names.setdefault(keys[name], name)
    classes, codes = encode_labels(np.fromiter(names.values(), object))
    code_of = dict(zip(names, codes.tolist(), strict=True))
    return classes, *(
        np.array([code_of.get(keys[value], -1) for value in values], np.intp)
        for values in (predictions, labels, column_names)
    )


def _parse_literal(text: str) -> Any:
    """Recover a number or a boolean from the class name in a column header."""
    try:
        value = ast.literal_eval(text)
    except ValueError, SyntaxError:
        return text
    return value if isinstance(value, int | float) else text


def _check_labels_match(
    classes: NDArray[Any],
    call_codes: NDArray[np.intp],
    label_codes: NDArray[np.intp],
    labels: list[Any],
    has_known_classes: bool,
) -> None:
    values = np.fromiter(labels, object)
    is_unlabelled = np.array([is_missing_label(label) for label in labels], bool)
    if is_unlabelled.all():
        raise ValueError("No sample has a label, so the calls cannot be scored.")
    is_match = label_codes >= 0
    if not has_known_classes and (call_codes >= 0).any() and np.ptp(label_codes[is_match]):
        is_match &= np.isin(label_codes, call_codes)
        model_classes = classes[np.unique(call_codes[call_codes >= 0])]
    else:
        model_classes = classes
    if not is_match.any():
        raise InputError(
            t"The labels ({_format_distinct(values[~is_unlabelled])}) are not the model's classes "
            t"({format_values(model_classes)}). Translate them with {Parameter('label_map')}."
        )
    if is_unlabelled.any():
        message = (
            f"{is_unlabelled.sum()} of {len(labels)} samples have no label and are not scored."
        )
        warnings.warn(InputWarning(message), stacklevel=3)
    if (is_unknown := ~is_unlabelled & (label_codes < 0)).any():
        warnings.warn(
            InputWarning(
                t"{is_unknown.sum()} of {len(labels)} samples are not scored: their label "
                t"({_format_distinct(values[is_unknown])}) is not among the model's classes "
                t"({format_values(classes)}). To translate it, use {Parameter('label_map')}."
            ),
            stacklevel=3,
        )


def _format_distinct(labels: NDArray[Any]) -> str:
    return format_values(encode_labels(labels).classes)
