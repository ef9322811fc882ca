"""spm markers: the genes that distinguish each pair of classes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import spm
from spm.cli import _options
from spm.cli._inputs import apply_class_options, read_cohort, resolve_classes, select_genes
from spm.cli._options import COUNT, INPUT_FILE, reject_options
from spm.cli._outputs import open_output_directory
from spm.cli._reporting import add_note

_TIER_METHODS = click.Choice(["fraction", "kmeans"])
_LIBRARY_OPTIONS = ("scale", "n_top", "n_query", "gain_tiers", "bmi_tiers", "highest_gain", "form")


@click.command()
@click.argument("expression", type=INPUT_FILE)
@_options.define_output_directory("Directory for the report, tables and figures.")
@_options.compose_decorators(_options.define_cohort_options(), _options.selection)
@click.option("--reference", metavar="CLASS", help="Compare each other class with this one only.")
@click.option("--gene-sets", type=INPUT_FILE, help="GMT file of pathways to test for enrichment.")
@click.option(
    "--set-descriptions/--no-set-descriptions",
    "has_descriptions",
    default=None,
    help="Whether the second column of --gene-sets is a description. By default it is detected.",
)
@click.option(
    "--symbols", type=INPUT_FILE, help="As --annotation, but each probe keeps its own score."
)
@click.option("--scale", type=_options.SCALES, default="auto", help="Scale of the values.")
@click.option("--n-top", type=COUNT, default=10, metavar="N", help="Top genes listed per pair.")
@click.option(
    "--n-query", type=COUNT, default=100, metavar="N", help="Top genes tested for enrichment."
)
@click.option(
    "--gain-tiers", type=_TIER_METHODS, default="fraction", help="Tier method for the gain."
)
@click.option("--bmi-tiers", type=_TIER_METHODS, default="kmeans", help="Tier method for the BMI.")
@click.option(
    "--highest-gain",
    type=float,
    help="The gain that tier fractions refer to. By default the class entropy.",
)
@click.option(
    "--form",
    type=click.Choice(["paper", "biomarker"]),
    default="paper",
    help="The BMI formula of Netzer et al. (2009), or of the BiomarkeR package.",
)
@_options.compose_decorators(_options.jobs, _options.scheduler)
def markers(expression: Path, **options: Any) -> None:
    """Find the genes that distinguish each pair of classes.

    Each gene gets a fold change, a p-value, an FDR, its information gain and its Biomarker
    Identifier (BMI) score.

    \b
    Example:
      spm markers lung.tsv.gz -s samples.tsv --reference normal \\
          --gene-sets ReactomePathways.gmt -o markers
    """
    parameters = _options.select_options(options, *_LIBRARY_OPTIONS, "n_jobs")
    if options["symbols"]:
        reject_options("does not go with --symbols", "annotation")
        parameters["symbols"] = spm.read_annotation(options["symbols"], options["gene_column"])
        options["gene_column"] = None
    if options["gene_sets"]:
        parameters["gene_sets"] = spm.read_gmt(
            options["gene_sets"], has_descriptions=options["has_descriptions"]
        )
    else:
        reject_options("needs --gene-sets", "has_descriptions")
    if options["classes"] and options["reference"]:
        options["classes"] += (options["reference"],)
    with open_output_directory(options) as outputs, spm.cluster(options["scheduler"]):
        cohort = apply_class_options(read_cohort(expression, options | {"genes": ()}), options)
        if options["genes"]:
            X, parameters["scale"] = _normalize_counts(cohort.X, options["scale"])
            cohort = replace(cohort, X=select_genes(X, options))
        if options["classes"]:
            parameters["classes"] = resolve_classes(options["classes"], cohort.target)
        if options["reference"]:
            parameters["reference"], *others = resolve_classes(
                (options["reference"],), cohort.target
            )
            if others:
                raise click.UsageError("--reference takes one class.")
        result = spm.find_markers(cohort.X, cohort.labels, **parameters)
        if outputs:
            outputs.write_tables(result.tables(), index=False)
            outputs.write_report(result)
    click.echo(f"{cohort.format_summary()}\n\n{result}")


def _normalize_counts(X: Any, scale: str) -> tuple[Any, str]:
    """Return X and its scale. Counts become CPM, which requires the total of all genes."""
    from spm._validation.matrix import check_matrix
    from spm.filters.counts import convert_to_cpm
    from spm.filters.scale import COUNT_SCALES, detect_count_scale

    matrix = check_matrix(X, accept_sparse=True)
    count_scale = detect_count_scale(matrix) if scale == "auto" else scale
    if count_scale not in COUNT_SCALES:
        return X, scale
    add_note("The read counts are normalized to counts per million before --genes is applied.")
    return convert_to_cpm(matrix, count_scale).to_frame(), "linear"
