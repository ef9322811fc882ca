"""Reads the labelled matrix that every filter takes, and names per-gene results."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from spm._validation.errors import InputError, Parameter
from spm._validation.labels import (
    check_labels,
    check_target_not_in_matrix,
    get_class_keys,
    order_classes,
)
from spm._validation.matrix import Matrix, check_matrix, resolve_annotation
from spm._validation.messages import format_values


@dataclass(frozen=True, eq=False)
class LabelledMatrix:
    matrix: Matrix
    classes: NDArray[Any]  # sorted
    class_indices: NDArray[np.intp]  # by sample; -1 if it has no label
    class_order: list[int]  # indices into `classes`, the default reference first

    @classmethod
    def read(cls, X: Any, y: Any, layer: str | None) -> Self:
        return cls.join(check_matrix(X, layer=layer, accept_sparse=True), resolve_annotation(X, y))

    @classmethod
    def join(cls, matrix: Matrix, y: Any) -> Self:
        classes, class_indices = check_labels(y, matrix.samples, matrix.shape[0])
        check_target_not_in_matrix(y, matrix)
        return cls(matrix, classes, class_indices, order_classes(y, classes).tolist())

    @property
    def class_sizes(self) -> NDArray[np.intp]:
        return np.bincount(self.class_indices[self.class_indices >= 0])

    def find_class(self, label: Hashable, parameter_name: str) -> int:
        """Return the index of the class `label`, in any letter case or number format."""
        parameter = Parameter(parameter_name, label)
        if not isinstance(label, Hashable):
            raise InputError(t"{parameter} must be one class. To pool classes, relabel y.")
        classes = self.classes.tolist()
        keys = get_class_keys([*classes, label])
        class_keys = [keys[name] for name in classes]
        if keys[label] not in class_keys:
            raise InputError(
                t"{parameter} is not a class of y. Choose from {format_values(classes, 20)}."
            )
        return class_keys.index(keys[label])

    def find_singleton_classes(self, indices: list[int]) -> list[int]:
        class_sizes = self.class_sizes
        return [index for index in indices if class_sizes[index] < 2]

    def require_two_samples(self, indices: list[int]) -> None:
        if singleton_indices := self.find_singleton_classes(indices):
            raise ValueError(
                "The BMI needs two samples in each class, but there is only 1 sample of "
                f"{format_values(self.classes[singleton_indices])}. Drop that class, or use the "
                "information gain."
            )

    def make_gene_index(self) -> Any:
        import pandas as pd

        return pd.Index(self.matrix.items, name="gene", tupleize_cols=False)

    def name_scores(self, scores: NDArray[np.float64], name: str, attrs: dict[Any, Any]) -> Any:
        """Return a Series by gene if the matrix has gene names, and otherwise `scores`."""
        if self.matrix.genes is None:
            return scores
        import pandas as pd

        series = pd.Series(scores, index=self.make_gene_index(), name=name)
        series.attrs.update(attrs)
        return series
