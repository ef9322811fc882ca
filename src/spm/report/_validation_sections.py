"""The sections for evaluations, comparisons and survival analyses."""

from functools import partial

import numpy as np

from spm._validation.messages import format_count
from spm.evaluation._comparison import MEASURE_TITLES, Comparison
from spm.evaluation._result import Evaluation
from spm.evaluation._result_base import ValidationResult
from spm.evaluation._survival_analysis import SurvivalAnalysis
from spm.evaluation._survival_result import SurvivalEvaluation
from spm.evaluation._text import (
    build_class_table,
    build_group_table,
    build_hazard_table,
    format_p_value,
    format_survival_headline,
    get_confusion_counts,
)
from spm.report._content import (
    Content,
    FigureSpec,
    KeyResult,
    Section,
    build_interval_result,
    build_table,
    draw_figure,
)

_MAX_GENES = 100
_MIN_CALIBRATION_SAMPLES = 50  # fewer give observed frequencies that are too uncertain to read
_TITLES = {
    "validation": "Validation",
    "training": "Fit to the training data",
    "unverified": "Agreement with the labels",
}


class EvaluationSection(Section):
    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation
        self.title = _get_title(evaluation)

    def list_figures(self) -> dict[str, FigureSpec]:
        evaluation = self._evaluation
        captions = {"confusion_matrix": "The predictions for each true class."}
        if evaluation.has_scores:
            captions["roc_curves"] = "ROC curves, with the area under each and its 95% interval."
        n_samples = len(np.unique(evaluation._rows))
        if evaluation.has_probabilities and n_samples >= _MIN_CALIBRATION_SAMPLES:
            captions["calibration"] = (
                "Predicted probabilities against observed frequencies. A calibrated model follows "
                "the diagonal."
            )
        return {
            name: FigureSpec(caption, partial(draw_figure, name, evaluation))
            for name, caption in captions.items()
        }

    def build_content(self) -> Content:
        evaluation = self._evaluation
        n_samples = format_count(evaluation.per_class["n_samples"].sum(), "sample")
        content = _build_validation_content(evaluation, n_samples)
        if evaluation.has_scores:
            interval = evaluation.confidence_intervals.loc["auc"]
            detail = "chance is 0.500" if len(evaluation.classes) == 2 else "mean over classes"
            content.key_results.insert(1, build_interval_result("AUC", interval, detail))
        label_name = evaluation.label_name or "class"
        per_class = build_class_table(evaluation).rename_axis(label_name)
        content.tables.insert(0, build_table("Results per class", per_class))
        confusion = get_confusion_counts(evaluation).rename_axis(f"{label_name} \\ prediction")
        content.tables.append(build_table("Confusion matrix", confusion, is_collapsed=True))
        if evaluation.genes is not None:
            caption = "Fraction of rounds in which each gene is in a rule"
            genes = evaluation.genes.rename(columns=lambda name: name.replace("_", " ", 1))
            content.tables.append(
                build_table(caption, genes, max_rows=_MAX_GENES, is_collapsed=True)
            )
        content.method += (
            " Balanced accuracy is the mean recall of the classes; a sample without a prediction "
            "counts as an error. Its 95% interval and those of recall and precision are score "
            "(Wilson) intervals."
        )
        if evaluation.has_scores:
            content.method += " The interval of the AUC is a score interval with DeLong's variance."
        content.method += _describe_uncertainty(evaluation)
        return content


class SurvivalEvaluationSection(Section):
    def __init__(self, evaluation: SurvivalEvaluation) -> None:
        self._evaluation = evaluation
        self.title = _get_title(evaluation)

    def build_content(self) -> Content:
        evaluation = self._evaluation
        n_samples = format_count(evaluation._count_samples(slice(None))["n_samples"], "sample")
        content = _build_validation_content(evaluation, n_samples)
        content.tables.append(
            build_table("Results per round", evaluation.rounds, is_collapsed=True)
        )
        content.method += (
            " Harrell's C-index counts pairs of validation samples within a round, and its 95% "
            f"interval is a score interval.{_describe_uncertainty(evaluation)}"
        )
        return content


def _get_title(result: ValidationResult) -> str:
    return "Cross-validation" if result._protocol.description else _TITLES[result.data]


def _build_validation_content(result: ValidationResult, n_samples: str) -> Content:
    protocol = result._protocol
    detail = f"{n_samples}, {result.data} data"
    if result.chance_level < 1 and not result.is_above_chance:
        detail += "; not significantly better than chance"
    score = build_interval_result(result._SCORE_TITLE, result._get_score_interval(), detail)
    headline, *remarks = result.format_headline().splitlines()
    content = Content([score], [" ".join([f"{headline}.", *remarks])])
    if result._n_dropped:
        count = format_count(result._n_dropped, "sample")
        content.paragraphs[0] += f" Left out for lack of a usable label or outcome: {count}."
    if result.p_value is not None:
        count = format_count(len(result.permutation_scores), "permutation")
        content.key_results.append(
            KeyResult("Permutation test", format_p_value(result.p_value), count)
        )
    if result.per_cohort is not None:
        content.tables.append(build_table("Results per cohort", result.per_cohort))
    if protocol.description:
        content.method = (
            f"{protocol.model} was evaluated on {n_samples} by {protocol.description}. Every step "
            "of the model was fitted on the training samples of each round."
        )
    else:
        content.method = f"Predictions were compared with the labels of {n_samples}."
    return content


def _describe_uncertainty(result: ValidationResult) -> str:
    text = ""
    if len(result._rounds) > 1:
        text += (
            " The intervals treat samples, or their groups, as the independent units, and are "
            "widened for the training samples that the rounds share."
        )
    if result.p_value is not None:
        count = format_count(len(result.permutation_scores), "permutation")
        text += f" The p-value is from repeating the evaluation on {count} of the labels."
    return text


class ComparisonSection(Section):
    title = "Comparison of two models"

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison

    def build_content(self) -> Content:
        comparison = self._comparison
        interval = comparison.difference, comparison.lower, comparison.upper
        title = "Balanced accuracy, a \u2212 b"
        samples = f"{format_count(comparison.n_samples, 'sample')} ({comparison.data} data)"
        return Content(
            [build_interval_result(title, interval, format_p_value(comparison.p_value), "+.3f")],
            [f"Models a and b predicted the same {samples}."],
            [build_table("Paired differences", comparison.table.rename(index=MEASURE_TITLES))],
            "Two models were compared on the same samples: in balanced accuracy by Bonett and "
            "Price's adjusted Wald interval for paired proportions"
            + (", and in AUC by DeLong's test." if "auc" in comparison.table.index else "."),
        )


class SurvivalSection(Section):
    title = "Survival"

    def __init__(self, analysis: SurvivalAnalysis) -> None:
        self._analysis = analysis

    def list_figures(self) -> dict[str, FigureSpec]:
        caption = "Kaplan-Meier curves of the predicted groups. Ticks mark censored samples."
        return {
            "kaplan_meier": FigureSpec(
                caption, partial(draw_figure, "kaplan_meier", self._analysis)
            )
        }

    def build_content(self) -> Content:
        analysis = self._analysis
        content = Content(paragraphs=[format_survival_headline(analysis).replace("\n", ". ") + "."])
        if analysis.n_dropped:
            count = format_count(analysis.n_dropped, "sample")
            content.paragraphs[0] += f" Left out for lack of a prediction or an outcome: {count}."
        covariates = ", ".join(analysis.covariates)
        unadjusted = analysis.unadjusted_hazard_ratios
        if len(unadjusted) == 1:
            term, detail = unadjusted.index[0], f"adjusted for {covariates}" if covariates else ""
            interval = analysis.hazard_ratios.iloc[0, :3]
            title = f"Hazard ratio, {term}"
            content.key_results.append(
                build_interval_result(title, interval, detail or "unadjusted", "#.3g")
            )
        if len(analysis.groups) > 1:
            n_events = format_count(analysis.groups["n_events"].sum(), "event")
            detail = f"{n_events} in {len(analysis.samples):,} samples, {analysis.data} data"
            content.key_results.append(
                KeyResult("Log-rank test", format_p_value(analysis.p_value), detail)
            )
        content.tables.append(build_table("Groups", build_group_table(analysis)))
        if len(unadjusted):
            content.tables.append(build_table("Hazard ratios", build_hazard_table(unadjusted)))
        if covariates:
            caption = f"Hazard ratios adjusted for {covariates} (n = {analysis.n_adjusted:,})"
            content.tables.append(build_table(caption, build_hazard_table(analysis.hazard_ratios)))
        content.method = (
            f"Survival (time: {analysis.time_name}; event: {analysis.event_name}) was estimated by "
            "the Kaplan-Meier method, with pointwise log-log intervals, and compared between the "
            "predicted groups by the log-rank test. Hazard ratios are from Cox regression with "
            "Efron's method for ties and Wald intervals"
            + (f", adjusted for {covariates}" if covariates else "")
            + ". The proportional hazards assumption was not tested. The C-index is Harrell's."
        )
        return content
