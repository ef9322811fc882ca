"""spm evaluate: a model's performance on held-out samples."""

from pathlib import Path
from typing import Any

import click

import spm
from spm.cli import _options
from spm.cli._inputs import read_training_data
from spm.cli._models import build_model, model_options
from spm.cli._options import COUNT, reject_options
from spm.cli._outputs import open_output_directory


@click.command()
@_options.define_output_directory("Directory for the report, tables and figures.")
@_options.training_data
@model_options
@click.option("--rounds", "n_rounds", type=COUNT, default=50, metavar="N", help="Hold-out rounds.")
@click.option(
    "--n-train",
    type=COUNT,
    metavar="N",
    help="Training samples per class. By default two-thirds of the smallest class, at most 80.",
)
@click.option(
    "--folds",
    "cv",
    type=click.IntRange(min=2),
    metavar="N",
    help="Cross-validate in N folds instead.",
)
@click.option("--groups", metavar="FIELD", help="Keep the samples of one patient on one side.")
@_options.compose_decorators(_options.permutations, _options.seed)
@_options.compose_decorators(_options.jobs, _options.scheduler)
def evaluate(expression: tuple[Path, ...], **options: Any) -> None:
    """Measure a model on held-out samples.

    Every step is fitted again in each round, including the filter. With several EXPRESSION files,
    or --cohort, each cohort is held out in turn. With --time and --event, the model is a survival
    signature.

    \b
    Examples:
      spm evaluate cohort.tsv.gz -s samples.csv -l grade -o evaluation
      spm evaluate cohort.gct -s cohort.cls -c pattern --filter gain --folds 5
      spm evaluate a.tsv b.tsv -s a.csv -s b.csv --time months --event died
    """
    if len(expression) > 1 or options["cohort"]:
        reject_options("does not go with several cohorts", "n_rounds", "n_train", "cv")
    if options["cv"]:
        reject_options("does not go with --folds", "n_rounds", "n_train")
    model = build_model(options | {"expression": expression}, n_jobs=None)  # rounds use the cores
    with open_output_directory(options) as outputs, spm.cluster(options["scheduler"]):
        cohort = read_training_data(expression, options)
        evaluation = spm.evaluate(
            model,
            cohort.X,
            cohort.target,
            random_state=options["seed"],
            groups=cohort.groups,
            cohorts=cohort.cohorts,
            **_options.select_options(options, "n_permutations", "n_jobs"),
            **_options.select_explicit_options(options, "n_train", "n_rounds", "cv"),
        )
        if outputs:
            outputs.write_tables(evaluation.tables())
            outputs.write_report(evaluation)
    click.echo(f"{cohort.format_summary()}\n\n{evaluation}")
