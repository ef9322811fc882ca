"""Validates the cohorts, genes and reference samples that a signature is trained with."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from spm._validation.errors import InputError, InputWarning, Parameter
from spm._validation.labels import Labels, encode_labels, join_by_id
from spm._validation.matrix import iterate_row_blocks
from spm._validation.messages import format_values
from spm.classify._centring import CentredCohortError
from spm.classify._genes import AlignedInput, select_evenly

MAX_REFERENCE_SIZE = 200

_MAX_COHORT_COUNT = 256
# From this many reference samples, a gene that is 0 in all of them counts as not measured.
_MIN_ALL_ZERO_COUNT = 10


def encode_cohorts(
    cohorts: Any, samples: Sequence[Hashable] | None, is_used: NDArray[np.bool_]
) -> Labels:
    """Join `cohorts` to the samples, and encode those of the used ones. None is one cohort."""
    if cohorts is None:
        return Labels(np.array([None]), np.zeros(is_used.sum(), np.intp))
    labels = encode_labels(join_by_id(cohorts, samples, len(is_used), "cohorts")[is_used])
    if (labels.codes < 0).any():
        rows = np.flatnonzero(is_used)[labels.codes < 0].tolist()
        ids = rows if samples is None else [samples[row] for row in rows]
        raise InputError(t"{Parameter('cohorts')} is missing for samples {format_values(ids)}.")
    if len(labels.classes) > _MAX_COHORT_COUNT:
        raise InputError(
            t"{Parameter('cohorts')} has {len(labels.classes):,} distinct values, which exceeds "
            t"the limit of {_MAX_COHORT_COUNT}. It must name each sample's study or batch."
        )
    return labels


def find_contrast_samples(classes: Labels, cohorts: Labels) -> NDArray[np.bool_]:
    """Mark the samples of cohorts with several classes, and raise if classes are confounded.

    Two classes can be compared if one cohort has both, or if a chain of such cohorts links them.
    """
    has_class = np.zeros((len(cohorts.classes), len(classes.classes)), bool)
    has_class[cohorts.codes, classes.codes] = True
    component_count, components = connected_components(has_class.T @ has_class)
    if component_count > 1:
        is_first = components == components[0]
        raise InputError(
            t"The classes are confounded with {Parameter('cohorts')}: no cohort has both one of "
            t"{format_values(classes.classes[is_first])} and one of "
            t"{format_values(classes.classes[~is_first])}, so a difference between them cannot be "
            t"separated from a difference between cohorts. Add a cohort that has both."
        )
    has_contrast = has_class.sum(axis=1) > 1
    if not has_contrast.all():
        message = InputWarning(
            t"In {Parameter('cohorts')}, {format_values(cohorts.classes[~has_contrast])} has one "
            t"class only. Classes are compared within cohorts, so it does not affect the rules."
        )
        warnings.warn(message, stacklevel=2)
    return has_contrast[cohorts.codes]


def select_measured_columns(
    values: Any, columns: NDArray[np.intp], groupings: Sequence[NDArray[np.intp]]
) -> NDArray[np.intp]:
    """Return those of `columns` that are measured in at least half of every group of samples."""
    is_dense = isinstance(values, np.ndarray)
    if np.isnan((values if is_dense else values.data).min(initial=0)):
        indicators = np.hstack([np.eye(codes.max() + 1)[codes] for codes in groupings])
        missing_counts = np.zeros((indicators.shape[1], values.shape[1]), np.float32)
        for rows, block in iterate_row_blocks(values, 1 << 22):
            missing_counts += indicators[rows].T.astype(np.float32) @ np.isnan(block)
        is_measured = (2 * missing_counts <= indicators.sum(axis=0)[:, None]).all(axis=0)
        columns = columns[is_measured[columns]]
    if len(columns) < 2:  # scikit-learn's checks match "1 feature(s)"
        raise ValueError(
            "A signature requires two genes that are measured in at least half of each class and "
            f"cohort, but X has {len(columns)} feature(s) of that kind. Add genes, or drop the "
            "samples that have few values."
        )
    return columns


@contextmanager
def attribute_errors_to_reference() -> Iterator[None]:
    """Name `X_reference` in the errors of checks whose messages refer to X."""
    try:
        yield
    except CentredCohortError as error:
        raise CentredCohortError(f"The reference samples cannot be used. {error}") from None
    except ValueError as error:
        raise InputError(t"{Parameter('X_reference')} cannot be used as X: {error}") from None


def select_reference_columns(
    reference: AlignedInput, columns: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Return those of `columns` that are measured in at least half of the reference samples."""
    rows = select_evenly(np.arange(len(reference.samples)), MAX_REFERENCE_SIZE)
    if not len(rows):
        raise ValueError("it has no samples.")
    values = reference.get_values(columns, rows)
    is_missing = np.isnan(values)
    is_measured = is_missing.mean(axis=0) <= 0.5
    if len(rows) >= _MIN_ALL_ZERO_COUNT:
        is_measured &= ~((values == 0) | is_missing).all(axis=0)
    if is_measured.sum() < 2:
        raise ValueError(f"it measures {is_measured.sum()} of the training genes, fewer than two.")
    return columns[is_measured]
