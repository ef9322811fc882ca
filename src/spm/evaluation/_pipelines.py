"""Finds the steps inside a pipeline or a parameter search."""

import sys
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import has_fit_parameter

from spm._validation.matrix import Matrix, is_anndata


def get_steps(model: Any) -> list[Any]:
    """Return the estimators of an unfitted model, in the order in which they receive the data."""
    if _is_pipeline(model):
        estimators = [step for _, step in model.steps if hasattr(step, "fit")]
        return [step for estimator in estimators for step in get_steps(estimator)] or [model]
    return get_steps(model.estimator) if _is_search(model) else [model]


def find_fit_parameter(model: Any, name: str) -> str | None:
    """Return the keyword of `model.fit` that reaches the parameter `name` of the last step."""
    if _is_pipeline(model):
        step_name, step = model.steps[-1]
        keyword = find_fit_parameter(step, name)
        return keyword and f"{step_name}__{keyword}"
    if _is_search(model):
        return find_fit_parameter(model.estimator, name)
    return name if has_fit_parameter(model, name) else None


def _is_pipeline(model: Any) -> bool:
    # Importing sklearn.pipeline would add 0.4 s to commands that use no pipeline.
    return isinstance(model, getattr(sys.modules.get("sklearn.pipeline"), "Pipeline", ()))


def _is_search(model: Any) -> bool:
    return hasattr(model, "estimator") and hasattr(model, "refit")


class FittedPipeline(NamedTuple):
    """The last step of a fitted model, and the transformers before it."""

    transformers: list[Any]
    estimator: Any

    @classmethod
    def from_model(cls, model: Any) -> FittedPipeline:
        transformers: list[Any] = []
        while _is_pipeline(model := getattr(model, "best_estimator_", model)):
            transformers += [step for _, step in model.steps[:-1] if hasattr(step, "transform")]
            model = model[-1]
        return cls(transformers, model)

    @property
    def has_rules(self) -> bool:
        """Whether the last step is a fitted model of spm."""
        return hasattr(self.estimator, "genes_") and hasattr(self.estimator, "calls")

    def transform(self, X: Any) -> Any:
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X

    def get_rule_gene_names(self, X: Any, transformed: Any) -> dict[str, str]:
        """Map the text of each gene in the last step's rules to that of its name in `X`."""
        get_name = self.get_gene_mapping(X, transformed) or str
        return {str(gene): str(get_name(gene)) for gene in self.estimator.genes_.tolist()}

    def get_gene_mapping(self, X: Any, transformed: Any) -> Callable[[Any], Hashable] | None:
        """Map the last step's name for a gene to its name in `X`; None if that is unknown.

        The names differ after a selector that returns an array, which renumbers the columns.
        """
        has_names = isinstance(transformed, Matrix) and transformed.genes is not None
        if has_names or isinstance(transformed, pd.DataFrame) or is_anndata(transformed):
            return lambda gene: gene
        if isinstance(X, Matrix | pd.DataFrame):
            names = list(X.items if isinstance(X, Matrix) else X.columns)
        else:
            names = list(getattr(X, "var_names", range(np.shape(X)[1])))
        try:
            for transformer in self.transformers:
                names = transformer.get_feature_names_out(np.array(names, dtype=object)).tolist()
        except AttributeError, ValueError:
            return None
        return names.__getitem__
