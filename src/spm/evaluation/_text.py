"""Formats results as text. It is ASCII except for the user's names, so any terminal shows it."""

from typing import Any

import numpy as np
import pandas as pd


def format_interval(
    estimate: float, lower: float, upper: float, prefix: str = "95% CI ", spec: str = ".3f"
) -> str:
    """Format as "0.855 (95% CI 0.781 to 0.906)"."""
    if np.isnan(estimate):
        return "-"
    return f"{estimate:{spec}} ({prefix}{lower:{spec}} to {upper:{spec}})"


def format_p_value(p_value: float) -> str:
    """Format with two significant digits, as "p = 0.012"."""
    if np.isnan(p_value):
        return "p undefined"
    return "p < 1e-300" if p_value < 1e-300 else f"p = {p_value:.2g}"


def format_table(table: pd.DataFrame) -> str:
    """Format with the index as the first column."""
    table = table.set_axis(table.index.map(str)).reset_index()
    return table.to_string(index=False, na_rep="-", float_format="{:.3f}".format, col_space=6)


def build_class_table(evaluation: Any) -> pd.DataFrame:
    """Return the per-class measures of an `Evaluation`, with their intervals as text."""
    per_class, intervals = evaluation.per_class, evaluation.confidence_intervals
    table = pd.DataFrame({"samples": per_class["n_samples"]})
    for measure, heading in (("recall", "recall"), ("precision", "precision"), ("auc", "AUC")):
        if measure in per_class:
            rows = intervals.loc[[f"{measure}_{name}" for name in evaluation.classes.tolist()]]
            table[f"{heading} (95% CI)"] = [
                format_interval(estimate, lower, upper, "", ".2f")
                for estimate, lower, upper in rows.to_numpy()
            ]
    table["F"] = per_class["f_measure"].map("{:.2f}".format, na_action="ignore")
    if "n_genes" in per_class:
        table["genes"] = per_class["n_genes"].map("{:.1f}".format)
    return table


def get_confusion_counts(evaluation: Any) -> pd.DataFrame:
    """Return the confusion matrix, without its last column if every sample has a call."""
    confusion = evaluation.confusion
    return confusion if confusion.iloc[:, -1].any() else confusion.iloc[:, :-1]


def format_evaluation(evaluation: Any) -> str:
    """Format the summary that printing an `Evaluation` shows."""
    lines = [evaluation.format_headline()]
    if evaluation.has_scores:
        lines.append(f"AUC {format_interval(*evaluation.confidence_intervals.loc['auc'])}")
    values = evaluation.summary["value"]
    if values.get("tie_rate", 0) > 0:
        lines.append(f"Ties, assigned to the first tied class: {values['tie_rate']:.1%} of cases.")
    if "n_genes" in values:
        lines.append(f"Genes in all classes' rules: {values['n_genes']:.1f} on average.")
    blocks = ["\n".join(lines), format_table(build_class_table(evaluation))]
    if evaluation.per_cohort is not None:
        blocks.append(format_table(evaluation.per_cohort))
    counts = get_confusion_counts(evaluation).rename_axis(index=None, columns="label \\ call")
    return "\n\n".join([*blocks, counts.to_string()])


def build_hazard_table(ratios: pd.DataFrame) -> pd.DataFrame:
    """Return hazard ratios with their intervals as text."""
    cells = [
        (note, "-") if note else (format_interval(ratio, lower, upper, "", "#.3g"), f"{p:.2g}")
        for ratio, lower, upper, p, note in ratios.to_numpy().tolist()
    ]
    return pd.DataFrame(cells, ratios.index, ["hazard ratio (95% CI)", "p"])


def build_group_table(analysis: Any) -> pd.DataFrame:
    """Return the groups of a `SurvivalAnalysis`, with readable headers."""
    table = analysis.groups.set_axis(["samples", "events", "median"], axis=1)
    medians = ["not reached" if np.isnan(time) else f"{time:.4g}" for time in table.pop("median")]
    return table.assign(**{f"median {analysis.time_name}": medians})


def format_survival_headline(analysis: Any) -> str:
    """Format the log-rank test and the C-index of a `SurvivalAnalysis`."""
    test = f"Log-rank test: {format_p_value(analysis.p_value)}"
    if len(analysis.groups) < 2:
        test = "No log-rank test: all samples are in one group"
    return (
        f"{test} ({len(analysis.samples):,} samples, {analysis.groups['n_events'].sum():,} events; "
        f"{analysis.data} data)\n"
        f"C-index {format_interval(*analysis.confidence_intervals.loc['c_index'])}"
    )


def format_survival_analysis(analysis: Any) -> str:
    """Format the summary that printing a `SurvivalAnalysis` shows."""
    blocks = [format_survival_headline(analysis), format_table(build_group_table(analysis))]
    if len(analysis.unadjusted_hazard_ratios):
        blocks.append(format_table(build_hazard_table(analysis.unadjusted_hazard_ratios)))
    if analysis.covariates and len(analysis.hazard_ratios):
        table = format_table(build_hazard_table(analysis.hazard_ratios))
        covariates = ", ".join(analysis.covariates)
        blocks.append(f"Adjusted for {covariates} ({analysis.n_adjusted:,} samples):\n{table}")
    return "\n\n".join(blocks)
