"""The model that `evaluate` and `train` build from their options."""

from typing import Any

import click

import spm
from spm.cli._options import (
    COUNT,
    SCALES,
    Options,
    compose_decorators,
    reject_options,
    search,
    select_explicit_options,
)

_SIGNATURE_OPTIONS = ("max_genes", "rule_length")
_PATTERN_OPTIONS = (
    "gap",
    "group_size",
    "min_support",
    "n_patterns",
    "max_length",
    "top_percent",
    "search",
    "work_limit",
)

model_options = compose_decorators(
    click.option(
        "-c",
        "--classifier",
        type=click.Choice(["signature", "pattern"]),
        default="signature",
        help="SignatureClassifier, which transfers between platforms, or PatternClassifier.",
    ),
    click.option(
        "--filter",
        "gene_filter",
        type=click.Choice(["gain", "bmi"]),
        help="First keep the best genes by information gain or the Biomarker Identifier.",
    ),
    click.option(
        "--n-genes", type=COUNT, default=128, metavar="N", help="Genes that the filter keeps."
    ),
    click.option("--scale", type=SCALES, default="auto", help="Scale of the values, for --filter."),
    click.option(
        "--max-genes", type=COUNT, metavar="N", help="signature: maximum genes per class."
    ),
    click.option("--rule-length", type=COUNT, metavar="N", help="signature: genes per rule."),
    click.option("--gap", default=0.1, help="pattern: maximum value difference within an itemset."),
    click.option(
        "--group-size",
        type=click.IntRange(min=0),
        default=42,
        metavar="N",
        help="pattern: genes mined together; 0 is all.",
    ),
    click.option("--min-support", default=0.4, help="pattern: minimum support within a class."),
    click.option(
        "--n-patterns", type=COUNT, default=100, metavar="N", help="pattern: patterns per class."
    ),
    click.option("--max-length", type=COUNT, metavar="N", help="pattern: maximum genes per rule."),
    click.option("--top-percent", default=100.0, help="pattern: percentage of patterns that vote."),
    search,
    click.option("--work-limit", type=COUNT, metavar="N", help="pattern: limit on search work."),
)


def build_model(options: Options, n_jobs: int | None) -> Any:
    """Return the unfitted model or, with --filter, a pipeline that ends in it."""
    _check_model_options(options)
    signature_parameters = select_explicit_options(options, *_SIGNATURE_OPTIONS)
    model: Any
    if options["time"]:
        model = spm.SurvivalSignature(**signature_parameters, n_jobs=n_jobs)
    elif options["classifier"] == "signature":
        model = spm.SignatureClassifier(**signature_parameters, n_jobs=n_jobs)
    else:
        model = spm.PatternClassifier(**select_explicit_options(options, *_PATTERN_OPTIONS))
        model.set_params(group_size=options["group_size"] or None, n_jobs=n_jobs)
    if options["gene_filter"] is None:
        return model
    from sklearn.pipeline import make_pipeline

    filter_type = spm.InformationGainFilter if options["gene_filter"] == "gain" else spm.BMIFilter
    gene_filter = filter_type(options["n_genes"], scale=options["scale"], n_jobs=n_jobs)
    return make_pipeline(gene_filter, model)


def _check_model_options(options: Options) -> None:
    if options["gene_filter"] is None:
        reject_options("needs --filter", "n_genes", "scale")
    if options["time"]:
        reject_options("does not go with --time", "classifier", "gene_filter", "rule_length")
        reject_options("does not go with --time", "reference", *_PATTERN_OPTIONS)
    if options["classifier"] == "signature":
        reject_options("needs --classifier pattern", *_PATTERN_OPTIONS)
    else:
        reject_options("needs --classifier signature", *_SIGNATURE_OPTIONS, "reference")
    if len(options["expression"]) > 1 or options["cohort"]:
        # A filter, or a search for patterns, on pooled values would learn the platforms.
        reject_options("does not go with several cohorts", "gene_filter")
        if options["classifier"] != "signature":
            raise click.UsageError("Several cohorts need --classifier signature.")
    if options.get("reference"):
        reject_options("does not go with --reference", "gene_filter")
