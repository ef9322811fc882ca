"""The sections for a fitted model and for its predictions."""

from collections.abc import Sized
from functools import cached_property
from typing import Any

import pandas as pd

import spm
from spm._validation.messages import format_count, to_python_scalar
from spm.evaluation._calls import infer_data_kind
from spm.evaluation._pipelines import FittedPipeline
from spm.plot._rule_text import format_rule, parse_rule
from spm.report._content import Content, FigureSpec, KeyResult, Section, build_table

_N_BEST_RULES = 12
_MAX_LISTED_VALUES = 5


class ModelSection(Section):
    title = "Model"
    is_outcome = False

    def __init__(self, model: Any, X: Any, y: Any, has_calls: bool) -> None:
        self._model, self._X, self._y, self._has_calls = model, X, y, has_calls
        self._pipeline = FittedPipeline.from_model(model)
        self._estimator = self._pipeline.estimator

    def list_figures(self) -> dict[str, FigureSpec]:
        if self._X is None or not len(self._estimator.genes_):
            return {}
        caption = "The highest-ranked rules (rows) in each sample (columns)."
        return {"rule_heatmap": FigureSpec(caption, self._draw_heatmap)}

    def build_content(self) -> Content:
        estimator = self._estimator
        rules = self._format_rules(estimator.rules())
        n_rules = format_count(len(rules), "rule")
        n_genes = format_count(len(estimator.genes_), "gene")
        name = type(estimator).__name__
        content = Content(
            [KeyResult("Model", n_rules, f"{name}, {n_genes}")],
            [
                f"A {name} with {n_rules} on {n_genes}{self._describe_training()}. The rule "
                "A < B holds in a sample if gene A has a lower value than gene B in that sample."
            ],
        )
        if "class" in rules:
            content.paragraphs[0] += (
                " Its support is the fraction of a training class in which it holds."
            )
            n_per_class = max(2, _N_BEST_RULES // len(estimator.classes_))
            best_rules = rules.groupby("class", sort=False).head(n_per_class)
        else:
            best_rules = rules.head(_N_BEST_RULES)
        content.tables.append(build_table("Highest-ranked rules", best_rules))
        if len(rules) > len(best_rules):
            content.tables.append(build_table("All rules", rules, is_collapsed=True))
        if self._X is not None and (self._has_calls or self._data != "training"):
            self._add_absent_genes(content)
            self._add_drift(content)
        steps = ", then ".join(map(_describe_step, [*self._pipeline.transformers, estimator]))
        content.method = (
            f"The model is {steps}{self._describe_training()}. Its rules compare genes within a "
            "sample, so each sample is predicted independently of the others."
        )
        return content

    @cached_property
    def _transformed(self) -> Any:
        return self._pipeline.transform(self._X)

    @cached_property
    def _data(self) -> str:
        return infer_data_kind(self._estimator.calls(self._transformed))[0]

    def _draw_heatmap(self) -> Any:
        return spm.plot.rule_heatmap(self._model, self._X, self._y, data=self._data)

    def _describe_training(self) -> str:
        estimator = self._estimator
        if not hasattr(estimator, "classes_"):
            return ""
        pairs = zip(estimator.classes_, estimator.class_counts_, strict=True)
        counts = ", ".join(f"{name} (n = {count:,})" for name, count in pairs)
        return f", trained on {estimator.label_name_ or 'the classes'} {counts}"

    def _format_rules(self, table: pd.DataFrame) -> pd.DataFrame:
        names = {}
        if self._pipeline.transformers:
            if self._X is None:
                raise ValueError("The report of a Pipeline requires X, for the names of its genes.")
            names = self._pipeline.get_rule_gene_names(self._X, self._transformed)
        texts = [format_rule(parse_rule(rule, lambda x: names.get(x, x))) for rule in table["rule"]]
        return table.assign(rule=texts).rename(columns=lambda name: name.replace("_", " ", 1))

    def _add_absent_genes(self, content: Content) -> None:
        if len(absent_genes := self._estimator._find_absent_genes(self._transformed)):
            names = ", ".join(map(str, absent_genes))
            content.paragraphs.append(f"Genes of the model that this cohort lacks: {names}.")

    def _add_drift(self, content: Content) -> None:
        drift = self._estimator.drift(self._transformed)
        n_outside = int(drift["outside"].sum())
        content.key_results.append(
            KeyResult(
                "Drift", f"{n_outside:,} of {len(drift):,}", "rules hold at an unexpected rate"
            )
        )
        content.paragraphs.append(
            f"Drift: {n_outside:,} of {len(drift):,} rules hold in this cohort at a rate outside "
            "the range that the training data explains. Many such rules suggest a difference "
            "in platform or population."
        )
        order = drift.assign(size=drift["change"].abs()).sort_values(["outside", "size"]).index
        table = self._format_rules(drift.loc[order[::-1]])
        content.tables.append(build_table("Drift of each rule", table, is_collapsed=True))


def _describe_step(estimator: Any) -> str:
    """Format an estimator with every parameter that affects its result."""
    parameters = []
    for name, value in estimator.get_params(deep=False).items():
        is_long = isinstance(value, Sized) and not isinstance(value, str)
        is_long = is_long and len(value) > _MAX_LISTED_VALUES
        text = f"<{len(value):,} values>" if is_long else repr(to_python_scalar(value))
        if name != "n_jobs":
            parameters.append(f"{name}={getattr(value, '__name__', text)}")
    return f"{type(estimator).__name__}({', '.join(parameters)})"


class CallsSection(Section):
    title = "Predictions"
    is_outcome = False

    def __init__(self, calls: pd.DataFrame) -> None:
        self._calls = calls

    def build_content(self) -> Content:
        calls = self._calls
        column = next(name for name in ("call", "risk_group", "risk_score") if name in calls)
        n_predicted = calls[column].notna().sum()
        result = KeyResult("Predictions", f"{n_predicted:,} of {len(calls):,}", "samples")
        text = f"{n_predicted:,} of {format_count(len(calls), 'sample')} have a prediction."
        content = Content()
        if "coverage" in calls and len(calls):
            coverage = (
                f"median {calls['coverage'].median():.0%}, lowest {calls['coverage'].min():.0%}"
            )
            text += f" Coverage is the fraction of the model's genes that a sample has: {coverage}."
            result = result._replace(detail=f"samples; gene coverage: {coverage}")
        if n_training_samples := infer_data_kind(calls)[1]:
            text += f" The model was trained on {n_training_samples:,} of these samples."
        content.key_results.append(result)
        content.paragraphs.append(text)
        if column != "risk_score":
            counts = calls[column].value_counts().sort_index().rename(index=_format_class)
            table = counts.rename_axis("prediction").to_frame("samples")
            content.tables.append(build_table("Samples per predicted class", table))
        if "reason" in calls and len(reasons := calls["reason"].value_counts()):
            caption = "Samples without a prediction"
            content.tables.append(build_table(caption, reasons.to_frame("samples"), max_rows=10))
        table = calls.dropna(axis=1, how="all").rename(index=str).rename_axis("sample")
        content.tables.append(build_table("Prediction of each sample", table, is_collapsed=True))
        return content


def _format_class(name: Any) -> str:
    return f"{name:g}" if isinstance(name, float) else str(name)
