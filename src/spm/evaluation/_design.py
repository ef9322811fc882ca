"""The resampling design of `evaluate`: its splits, and its label permutations."""

import warnings
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.random import RandomState

from spm._validation.errors import InputError, InputWarning, Parameter
from spm._validation.messages import format_count, format_values
from spm._validation.parameters import check_integer
from spm.evaluation import _splits
from spm.evaluation._duplicates import find_duplicate_pairs, merge_groups
from spm.evaluation._samples import Rows, Samples
from spm.evaluation._splits import Split


class Design:
    """Generates splits in which no sample, copy of a sample or patient is on both sides."""

    def __init__(
        self, samples: Samples, n_train: Any, n_rounds: int, cv: Any, groups: Any, cohorts: Any
    ) -> None:
        if cv is not None and n_train is not None:
            raise InputError(
                t"{Parameter('n_train')} and {Parameter('cv')} both select the training samples. "
                t"Pass only one of them."
            )
        self._samples = samples
        self.cohorts = None if cohorts is None else samples.encode_annotation(cohorts, "cohorts")
        self.leaves_out_cohorts = cohorts is not None and cv is None and n_train is None
        self._cv = None if cv is None else _splits.check_cv(samples, cv)
        self._is_holdout = cv is None and not self.leaves_out_cohorts
        if self._is_holdout:
            self._n_rounds = check_integer("n_rounds", n_rounds)
            self._sizes = _splits.check_training_sizes(samples, n_train)
        self._patients = None
        if groups is not None:
            self._patients = samples.encode_annotation(groups, "groups").codes
        self._n_duplicates = 0
        self.groups = self._merge_duplicates()  # None if all samples are independent

    def _merge_duplicates(self) -> Rows | None:
        samples = self._samples
        groups = np.arange(len(samples.codes)) if self._patients is None else self._patients
        # Two cohorts may use the same ids for different samples.
        pairs = find_duplicate_pairs(samples, match_ids=self.cohorts is None)
        pairs = pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]
        if not len(pairs):
            return self._patients
        self._n_duplicates = len(np.unique(pairs))
        first, second = (format_values([sample]) for sample in samples.get_ids(pairs[0]))
        message = (
            f"{self._n_duplicates:,} of {len(groups):,} samples are duplicates of another, such as "
            f"{first} and {second}. No sample is validated by a model trained on its duplicate."
        )
        warnings.warn(InputWarning(message), stacklevel=4)
        return merge_groups(pairs, groups)

    def generate_splits(self, samples: Samples, rng: RandomState) -> list[Split]:
        """Return the splits for `samples`, whose labels may be permuted."""
        if self._is_holdout:
            return _splits.generate_holdout_splits(
                samples, self._sizes, self._n_rounds, self.groups, rng
            )
        if self.cohorts is not None and self.leaves_out_cohorts:
            splits = _splits.generate_cohort_splits(samples, self.cohorts)
        else:
            groups = self.groups if isinstance(self._cv, int) else self._patients
            splits = _splits.generate_cv_splits(samples, self._cv, groups, rng)
            _splits.check_splits(splits, self._patients)
        return splits if self.groups is None else _splits.purge_training_rows(splits, self.groups)

    def warn_about_splits(self, splits: list[Split]) -> None:
        """Report where the splits differ from the request."""
        if self.cohorts is not None and self.leaves_out_cohorts:
            _splits.warn_about_skipped_cohorts(self._samples, self.cohorts, splits)
        if not self._is_holdout:
            return
        if n_short := sum(len(train) < sum(self._sizes) for train, _ in splits):
            message = (
                f"In {n_short} of {len(splits)} rounds, sampling whole groups left fewer than "
                f"{sum(self._sizes)} training samples. See n_train in the rounds table."
            )
            warnings.warn(InputWarning(message), stacklevel=3)

    def permute_labels(self, rng: RandomState) -> Samples:
        """Permute the labels within cohorts, preserving their pattern within each group.

        If all groups have one label each, whole groups exchange labels. Otherwise groups of equal
        size exchange their labels, in a random order within each group.
        """
        samples = self._samples
        sources = np.arange(len(samples.codes))
        groups = sources if self.groups is None else self.groups
        group_rows: dict[int, list[int]] = defaultdict(list)
        for row in np.flatnonzero(samples.codes >= 0).tolist():
            group_rows[groups[row]].append(row)
        targets = samples.codes if samples.outcome is None else samples.outcome.times
        is_constant = all(len(set(targets[rows])) == 1 for rows in group_rows.values())
        strata: dict[Any, list[list[int]]] = defaultdict(list)
        for rows in group_rows.values():
            cohort = None if self.cohorts is None else self.cohorts.codes[rows[0]]
            strata[cohort, is_constant or len(rows), is_constant].append(rows)
        sources = sources.copy()
        for stratum in strata.values():
            for rows, index in zip(stratum, rng.permutation(len(stratum)), strict=True):
                sources[rows] = (
                    stratum[index][0] if is_constant else rng.permutation(stratum[index])
                )
        return samples.permute_targets(sources)

    def describe(self, splits: list[Split]) -> str:
        """Return a phrase for a methods section."""
        if self.leaves_out_cohorts:
            text = "leave-one-cohort-out validation"
        elif self._is_holdout:
            sizes = f"{sum(self._sizes):,} training samples"
            if self._samples.outcome is None and len(set(self._sizes)) == 1:
                sizes = f"{format_count(self._sizes[0], 'training sample')} per class"
            text = f"{format_count(len(splits), 'round')} of stratified hold-out with {sizes}"
        elif isinstance(self._cv, int | _splits.RoundRobinFolds):
            text = f"stratified {len(splits)}-fold cross-validation"
        else:
            source = "predefined" if isinstance(self._cv, list) else type(self._cv).__name__
            text = f"cross-validation on {format_count(len(splits), f'{source} split')}"
        if self._patients is not None:
            text += ", with no group on both sides of a split"
        if self._n_duplicates:
            text += f", with {self._n_duplicates:,} duplicate samples never validating each other"
        return text
