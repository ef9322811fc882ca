"""Generates the training and validation rows of each round."""

import warnings
from collections.abc import Mapping
from copy import copy
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState

from spm._validation.errors import InputError, InputWarning, Parameter
from spm._validation.labels import Labels
from spm._validation.messages import format_values
from spm._validation.parameters import check_integer
from spm.evaluation._samples import Rows, Samples

type Split = tuple[Rows, Rows]

MAX_DEFAULT_TRAINING_SIZE = 80  # per class, as in Fabrègue et al. (2011)


class RoundRobinFolds(NamedTuple):
    """Stratified folds that avoid the import of `sklearn.model_selection`, which takes 0.4 s."""

    n_folds: int

    def generate_splits(self, samples: Samples, rng: RandomState) -> list[Split]:
        rows = np.concatenate([rng.permutation(rows) for rows in samples.get_class_rows()])
        folds = [np.sort(rows[start :: self.n_folds]) for start in range(self.n_folds)]
        return [(np.setdiff1d(rows, fold), fold) for fold in folds]


def check_training_sizes(samples: Samples, n_train: Any) -> list[int]:
    """Return the number of training samples of each class in a hold-out round."""
    classes, class_sizes = samples.classes.tolist(), samples.check_class_sizes().tolist()
    if samples.outcome is not None:
        if n_train is not None:
            raise InputError(
                t"{Parameter('n_train')} is a number per class, and y is a survival outcome. "
                t"Use {Parameter('cv')} to set the training size."
            )
        return [2 * size // 3 for size in class_sizes]
    if n_train is None:
        return [min(2 * min(class_sizes) // 3, MAX_DEFAULT_TRAINING_SIZE)] * len(classes)
    if hasattr(n_train, "to_dict"):
        n_train = n_train.to_dict()
    if not isinstance(n_train, Mapping):
        n_train = dict.fromkeys(classes, n_train)
    if set(n_train) != set(classes):
        raise InputError(
            t"{Parameter('n_train')} has the keys {format_values(n_train)}, but the classes are "
            t"{format_values(classes)}."
        )
    sizes = [check_integer("n_train", n_train[name]) for name in classes]
    for name, size, class_size in zip(classes, sizes, class_sizes, strict=True):
        if size >= class_size:
            raise InputError(
                t"Class {name!r} has {class_size} samples, so {Parameter('n_train', size)} leaves "
                t"none for validation. Use at most {class_size - 1}, or drop the class."
            )
    return sizes


def generate_holdout_splits(
    samples: Samples, sizes: list[int], n_rounds: int, groups: Rows | None, rng: RandomState
) -> list[Split]:
    """Train on `sizes[c]` random samples of each class c, and validate on the rest."""
    class_rows = samples.get_class_rows()
    labelled = np.flatnonzero(samples.codes >= 0)
    if groups is None:
        draws = [sample_training_rows(class_rows, sizes, rng) for _ in range(n_rounds)]
        return [(train, np.setdiff1d(labelled, train, assume_unique=True)) for train in draws]
    draws = [_sample_groups(samples, class_rows, sizes, groups, rng) for _ in range(n_rounds)]
    return [(train, labelled[~np.isin(groups[labelled], groups[train])]) for train in draws]


def sample_training_rows(class_rows: list[Rows], sizes: list[int], rng: RandomState) -> Rows:
    """Return `sizes[c]` of `class_rows[c]` for each class c, sorted."""
    draws = [rng.permutation(rows)[:size] for rows, size in zip(class_rows, sizes, strict=True)]
    return np.sort(np.concatenate(draws))


def _sample_groups(
    samples: Samples, class_rows: list[Rows], sizes: list[int], groups: Rows, rng: RandomState
) -> Rows:
    """Reserve one group of each class for validation, then sample whole groups for training."""
    n_groups = int(groups.max()) + 1
    groups = rng.permutation(n_groups)[groups]  # renumbered in a random order
    has_class = np.zeros((len(class_rows), n_groups), bool)
    for code, rows in enumerate(class_rows):
        has_class[code, groups[rows]] = True
    class_order = np.argsort(has_class.sum(axis=1), kind="stable").tolist()
    is_reserved = np.zeros(n_groups, bool)
    for code in class_order:
        if (has_class[code] & is_reserved).any():
            continue
        has_one_group_left = (has_class & ~is_reserved).sum(axis=1) == 1
        is_candidate = has_class[code] & ~has_class[has_one_group_left].any(axis=0)
        if not is_candidate.any():
            raise ValueError(
                f"Class {format_values([samples.classes[code]])} has too few groups for both "
                "training and validation. Drop the class, or merge it with another."
            )
        is_reserved[np.flatnonzero(is_candidate)[-1]] = True
    is_training = np.zeros(n_groups, bool)
    draws = []
    for code in class_order:
        rows = rng.permutation(class_rows[code])
        rows = rows[~is_reserved[groups[rows]]]
        # Groups that already train come first, since they are excluded from validation anyway.
        draws.append(rows[np.lexsort((groups[rows], ~is_training[groups[rows]]))][: sizes[code]])
        is_training[groups[draws[-1]]] = True
    return np.sort(np.concatenate(draws))


def generate_cohort_splits(samples: Samples, cohorts: Labels) -> list[Split]:
    """Validate on each cohort in turn, and train on the others."""
    labelled = np.flatnonzero(samples.codes >= 0)
    codes = cohorts.codes[labelled]
    if len(np.unique(codes)) < 2:
        raise InputError(
            t"{Parameter('cohorts')} has one cohort, and leaving one out requires two."
        )
    splits = [(labelled[codes != code], labelled[codes == code]) for code in np.unique(codes)]
    return [(train, test) for train, test in splits if _can_train(samples, train)]


def warn_about_skipped_cohorts(samples: Samples, cohorts: Labels, splits: list[Split]) -> None:
    """Report the cohorts without which no model can be fitted."""
    reason = "one class only" if samples.outcome is None else "no events"
    if not splits:
        raise InputError(
            t"Without any one of {Parameter('cohorts')}, the others have {reason}. The labels are "
            t"confounded with the cohorts."
        )
    validated = [cohorts.codes[test[0]] for _, test in splits]
    if len(skipped := np.setdiff1d(cohorts.codes[samples.codes >= 0], validated)):
        names = format_values(cohorts.classes[skipped])
        message = f"Cohort {names} is not validated, because the other cohorts have {reason}."
        warnings.warn(InputWarning(message), stacklevel=4)


def _can_train(samples: Samples, rows: Rows) -> bool:
    if samples.outcome is not None:
        return bool(samples.outcome.events[rows].any())
    return len(np.unique(samples.codes[rows])) > 1


def check_cv(samples: Samples, cv: Any) -> Any:
    """Return a number of folds, a splitter or a list of splits."""
    if isinstance(cv, Real):
        n_folds = check_integer("cv", cv, 2)
        if n_folds > (max_size := samples.check_class_sizes().max()):
            raise InputError(
                t"{Parameter('cv', n_folds)} exceeds the size of the largest class "
                t"({max_size} samples)."
            )
        return n_folds
    if isinstance(cv, RoundRobinFolds):
        return cv
    if hasattr(cv, "test_fold"):  # a PredefinedSplit
        cv = cv.split()  # its indices include the unlabelled rows
    if isinstance(cv, str | type) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise ValueError(
            f"cv must be a number of folds, a splitter or (train, test) row pairs, not {cv!r}."
        )
    if hasattr(cv, "split"):
        return cv
    return [
        (_select_labelled(samples, train), _select_labelled(samples, test)) for train, test in cv
    ]


def generate_cv_splits(
    samples: Samples, cv: Any, groups: Rows | None, rng: RandomState
) -> list[Split]:
    """Return the splits of a `cv` from `check_cv`."""
    if isinstance(cv, list):
        return cv
    if isinstance(cv, RoundRobinFolds):
        return cv.generate_splits(samples, rng)
    labelled = np.flatnonzero(samples.codes >= 0)
    if isinstance(cv, int):
        from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

        splitter_type = StratifiedKFold if groups is None else StratifiedGroupKFold
        cv = splitter_type(cv, shuffle=True, random_state=rng)
    if getattr(cv, "random_state", 0) is None and getattr(cv, "shuffle", True):
        cv = copy(cv)
        cv.random_state = rng
    # scikit-learn's splitters use only the number of rows; a custom one may read the values.
    reads_values = hasattr(samples.X, "shape") and not type(cv).__module__.startswith("sklearn.")
    X = samples.take(labelled) if reads_values else labelled
    pairs = cv.split(X, samples.codes[labelled], None if groups is None else groups[labelled])
    return [(labelled[train], labelled[test]) for train, test in pairs]


def _select_labelled(samples: Samples, selection: Any) -> Rows:
    try:
        rows: Rows = np.arange(len(samples.codes))[selection]
    except IndexError as error:
        raise ValueError(f"cv must contain row numbers of X: {error}") from None
    return rows[samples.codes[rows] >= 0]


def check_splits(splits: list[Split], groups: Rows | None) -> None:
    """Raise if a split is empty, or has a sample or group on both sides."""
    if not splits:
        raise ValueError("cv yields no splits. If it is a generator, it is exhausted.")
    for number, (train, test) in enumerate(splits, 1):
        if not len(train) or not len(test):
            raise InputError(
                t"Split {number} of {Parameter('cv')} has no labelled sample on one side."
            )
        if np.isin(test, train).any():
            raise ValueError(f"Split {number} of cv validates on samples that it trains on.")
        if groups is not None and np.isin(groups[test], groups[train]).any():
            raise ValueError(
                f"Split {number} of cv has samples of one group on both sides. Use a splitter "
                "that takes groups, such as StratifiedGroupKFold, or a number of folds."
            )


def purge_training_rows(splits: list[Split], groups: Rows) -> list[Split]:
    """Drop the training rows that share a group with a validation row."""
    purged = [(train[~np.isin(groups[train], groups[test])], test) for train, test in splits]
    if not all(len(train) for train, _ in purged):
        raise ValueError(
            "In one split, every training sample is a duplicate of a validation sample or has its "
            "group. Remove the duplicates from X, or use other splits."
        )
    return purged
