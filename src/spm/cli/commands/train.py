"""spm train: fits a model on whole cohorts, and saves it."""

from pathlib import Path
from typing import Any

import click

import spm
from spm._validation.messages import format_values
from spm.cli import _options
from spm.cli._inputs import read_training_data
from spm.cli._models import build_model, model_options
from spm.cli._options import INPUT_FILE, Options
from spm.cli._outputs import open_output_directory

MODEL_NAME = "model.json"
_PRINTED_RULE_COUNT = 3


@click.command()
@_options.define_output_directory("Directory for the model and its report.", required=True)
@_options.training_data
@model_options
@click.option(
    "--reference",
    type=INPUT_FILE,
    help="Adapt the model to the platform of this matrix of about 20 unlabelled samples.",
)
@click.option("--reference-annotation", type=INPUT_FILE, help="As --annotation, for --reference.")
@click.option(
    "--reference-genes-in",
    type=click.Choice(["rows", "columns"]),
    help="As --genes-in, for --reference.",
)
@_options.compose_decorators(_options.seed, _options.jobs)
def train(expression: tuple[Path, ...], **options: Any) -> None:
    """Fit a model on whole cohorts, and save it.

    Several EXPRESSION files are separate cohorts. With --time and --event, the model is a survival
    signature. For use on another platform, pass samples from it with --reference, or its genes
    with --genes.

    \b
    Examples:
      spm train cohort.tsv.gz -s samples.csv -l grade --genes GPL570.annot.gz -o model
      spm train a.tsv b.tsv -s a.csv -s b.csv -l er --reference target.tsv -o model
    """
    estimator = build_model(options | {"expression": expression}, options["n_jobs"])
    from spm.evaluation._cross_validation import cross_validate_briefly

    with open_output_directory(options) as outputs:
        assert outputs is not None
        cohort = read_training_data(expression, options)
        reference = _read_reference(options, cohort.X.columns)
        fit_parameters = {"cohorts": cohort.cohorts, "X_reference": reference}
        estimator.fit(
            cohort.X,
            cohort.target,
            **{name: value for name, value in fit_parameters.items() if value is not None},
        )
        model = estimator[-1] if options["gene_filter"] else estimator
        spm.save_model(model, outputs.get_path(MODEL_NAME))
        # The folds run one at a time, which bounds memory. Each fit uses the estimator's n_jobs.
        validation = cross_validate_briefly(
            estimator,
            cohort.X,
            cohort.target,
            cohorts=cohort.cohorts,
            random_state=options["seed"],
        )
        outputs.write_tables({"rules": model.rules()}, index=False)
        outputs.write_tables({"genes": model.gene_ranking_})
        outputs.write_report([model, validation], X=cohort.X, y=cohort.labels)
    score = (
        "Too few samples to cross-validate." if validation is None else validation.format_headline()
    )
    click.echo(f"{cohort.format_summary()}\n\n{score}\n\n{_format_best_rules(model)}")


def _read_reference(options: Options, training_genes: Any) -> Any:
    path = options["reference"]
    if path is None:
        _options.reject_options("needs --reference", "reference_annotation", "reference_genes_in")
        return None
    from spm._validation.identifiers import resolve_identifiers

    reference = spm.read_expression(
        path,
        annotation=options["reference_annotation"],
        genes_in=options["reference_genes_in"],
        **_options.select_options(options, "collapse", "n_jobs"),
    )
    if (resolve_identifiers(training_genes, reference.columns.tolist()) < 0).all():
        is_transposed = (resolve_identifiers(training_genes, reference.index.tolist()) >= 0).any()
        raise click.ClickException(
            f"{path} has none of the training genes ({format_values(training_genes, 3)}); it has "
            f"{format_values(reference.columns, 3)}. "
            f"Set {'--reference-genes-in' if is_transposed else '--reference-annotation'}."
        )
    return reference


def _format_best_rules(model: Any) -> str:
    rules = model.rules()
    by_class = rules.groupby("class", sort=False) if "class" in rules else rules
    table = by_class.head(_PRINTED_RULE_COUNT).to_string(index=False, float_format="{:.2f}".format)
    return (
        f"{type(model).__name__} with {len(rules):,} rules over {len(model.genes_):,} genes. "
        f"The best rules, with genes from low to high:\n\n{table}"
    )
