"""The view of a fitted model that the figures of its rules share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from spm._validation.errors import InputError, Parameter
from spm.evaluation._pipelines import FittedPipeline
from spm.plot._rule_text import Itemsets, parse_rule


@dataclass(frozen=True)
class FittedModel:
    """The last step of a model, with its input and the user's names for its genes."""

    estimator: Any
    X: Any  # after the earlier steps of a pipeline
    rename_gene: Callable[[str], str]

    @classmethod
    def from_model(cls, model: Any, X: Any) -> FittedModel:
        pipeline = FittedPipeline.from_model(model)
        estimator = pipeline.estimator
        if not pipeline.has_rules:
            raise InputError(
                t"{Parameter('model')} must be a fitted PatternClassifier, SignatureClassifier or "
                t"SurvivalSignature, or a Pipeline that ends in one."
            )
        if not len(estimator.genes_):
            raise ValueError("The model has no rules to draw.")
        transformed = pipeline.transform(X)
        names = pipeline.get_rule_gene_names(X, transformed)
        return cls(estimator, transformed, lambda gene: names.get(gene, gene))

    @property
    def is_classifier(self) -> bool:
        return hasattr(self.estimator, "classes_")

    @property
    def label_name(self) -> str | None:
        return self.estimator.label_name_

    def parse_rules(self, texts: pd.Series | pd.Index) -> list[Itemsets]:
        return [parse_rule(text, self.rename_gene) for text in texts]


def is_pair_rule(rule: Itemsets) -> bool:
    return len(rule) == 2 and len(rule[0]) == len(rule[1]) == 1
