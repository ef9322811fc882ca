"""spm predict: applies a saved model to a cohort, and scores it if labels or outcomes are known."""

from pathlib import Path
from typing import Any

import click

import spm
from spm._validation.errors import InputError
from spm._validation.messages import format_count
from spm.cli import _options
from spm.cli._inputs import Cohort, format_value_counts, map_labels, read_cohort
from spm.cli._options import Options, reject_options
from spm.cli._outputs import OutputFiles, open_output_directory
from spm.cli._reporting import add_note, format_message, get_stdout
from spm.cli.commands.train import MODEL_NAME

_MODEL_PATH = click.Path(exists=True, path_type=Path)
_PRINTED_REASON_COUNT = 3


def _find_model_file(context: click.Context, parameter: click.Parameter, path: Path | None) -> Any:
    if path is None or not path.is_dir():
        return path
    return _options.INPUT_FILE(path / MODEL_NAME, parameter, context)


@click.command()
@click.argument("model", type=_MODEL_PATH, callback=_find_model_file)
@click.argument("expression", type=_options.INPUT_FILE)
@_options.define_output_directory(
    "Directory for the report, tables and figures. Without it, the predictions are printed."
)
@_options.compose_decorators(_options.define_cohort_options(), _options.define_outcome_options())
@click.option(
    "--covariates", metavar="A,B", multiple=True, help="Fields to adjust the hazard ratios for."
)
@click.option(
    "--compare",
    type=_MODEL_PATH,
    callback=_find_model_file,
    metavar="MODEL",
    help="Test the difference from a second model on the labelled samples.",
)
@click.option("--explain", is_flag=True, help="Also write each rule's vote in each sample.")
@click.option(
    "--min-coverage",
    type=click.FloatRange(0, 1),
    help="Minimum fraction of the model's genes that a sample must have. By default the model's.",
)
@click.option(
    "--check-centring/--no-check-centring",
    default=None,
    help="Whether to reject a cohort that appears centred gene by gene. By default it is rejected.",
)
@_options.jobs
def predict(model: Path, expression: Path, **options: Any) -> None:
    """Predict the samples of a new cohort with a saved model.

    MODEL is the directory that train wrote, or a model file. With labels, the predictions are
    scored. With --time and --event, their association with survival is tested.

    \b
    Examples:
      spm predict model new_cohort.tsv.gz > calls.tsv
      spm predict model GSE2109_series_matrix.txt.gz --annotation GPL570.annot.gz \\
          -l grade --map G1=1,G3=3 -o validation
      spm predict model cohort.tsv -s samples.csv --time months --event died --covariates age
    """
    if options["output"] is None:
        reject_options("needs --output", "explain")
    if not options["time"]:
        reject_options("needs --time and --event", "covariates")
    estimator = _load_model(model, options)
    with open_output_directory(options) as outputs:
        cohort = read_cohort(expression, options, requires_labels=False, keep_unlabelled=True)
        labels = None if cohort.labels is None else map_labels(cohort.labels, options)
        calls = _predict_samples(estimator, cohort.X, expression)
        drift = estimator.drift(cohort.X)
        results = _analyze_calls(calls, labels, cohort, options, expression)
        table = calls.copy()
        if labels is not None:
            table.insert(1, "label", labels)
        if outputs:
            outputs.write_tables({"calls": table})
            outputs.write_tables({"drift": drift}, index=False)
            if options["explain"]:
                outputs.write_tables({"explanations": estimator.explain(cohort.X)}, index=False)
            _write_result_tables(outputs, results)
            outputs.write_report([calls, *results.values(), estimator], X=cohort.X, y=labels)
    if options["output"] is None:
        spm.write_table(table, get_stdout())
    summary = "\n\n".join([_format_summary(calls, drift), *map(str, results.values())])
    click.echo(summary, err=options["output"] is None)


def _load_model(path: Path, options: Options) -> Any:
    overrides = _options.select_explicit_options(options, "min_coverage", "check_centring")
    return spm.load_model(path).set_params(n_jobs=options["n_jobs"], **overrides)


def _predict_samples(estimator: Any, X: Any, expression: Path) -> Any:
    try:
        calls = estimator.calls(X)
    except ValueError as error:
        raise InputError(t"{expression}: {error}") from None
    if calls["reason"].notna().all():
        advice = ""
        if (calls["coverage"] < estimator.min_coverage).all():
            advice = " Train again with --genes set to this platform's genes."
        raise ValueError(
            f"No sample of {expression} has a prediction: {calls['reason'].iloc[0]}.{advice}"
        )
    return calls


def _analyze_calls(
    calls: Any, labels: Any, cohort: Cohort, options: Options, expression: Path
) -> dict[str, Any]:
    """Return the evaluation, comparison and survival analysis that the options request."""
    results: dict[str, Any] = {}
    if labels is None or "call" not in calls:
        reject_options("needs a classifier and labels", "compare")
    else:
        try:
            results["evaluation"] = spm.score_calls(calls, labels)
        except InputError as error:
            if error.parameter != "label_map":
                raise
            add_note(f"The predictions are not scored. {format_message(error)}")
        if options["compare"] and results:
            other_model = _load_model(options["compare"], options)
            other_calls = _predict_samples(other_model, cohort.X, expression)
            results["comparison"] = spm.compare_predictions(calls, other_calls, labels)
    if cohort.outcome is not None:
        results["survival"] = spm.analyze_survival(calls, cohort.outcome, cohort.covariates)
    return results


def _write_result_tables(outputs: OutputFiles, results: dict[str, Any]) -> None:
    if "evaluation" in results:
        tables = results["evaluation"].tables()
        # These two would repeat summary.tsv and calls.tsv.
        outputs.write_tables(
            {k: v for k, v in tables.items() if k not in ("rounds", "predictions")}
        )
    if "comparison" in results:
        outputs.write_tables({"comparison": results["comparison"].table})
    if "survival" in results:
        outputs.write_tables(results["survival"].tables())


def _format_summary(calls: Any, drift: Any) -> str:
    counts = format_value_counts(calls["call" if "call" in calls else "risk_group"])
    lines = [f"Predictions for {format_count(len(calls), 'sample')}: {counts}"]
    for reason, count in calls["reason"].value_counts().head(_PRINTED_REASON_COUNT).items():
        lines.append(f"No prediction for {count:,}: {reason}")
    coverage, groups = calls["coverage"], "classes" if "call" in calls else "risk groups"
    lines += [
        f"Genes of the model measured: median {coverage.median():.0%}, lowest {coverage.min():.0%}",
        f"Drift: {drift['outside'].sum():,} of {len(drift):,} rules hold at a rate that no mix of "
        f"the training {groups} explains",
    ]
    return "\n".join(lines)
