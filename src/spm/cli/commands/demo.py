"""spm demo: grade prediction and survival analysis on the bundled cohort."""

from functools import partial
from typing import Any

import click

import spm
from spm.cli import _options
from spm.cli._options import Options
from spm.cli._outputs import REPORT_NAME, OutputFiles, open_output_directory

_FOLD_COUNT = 5
_TRAINING_SAMPLES_PER_GRADE = 20  # with --rounds; the cohort has 30 tumours of grade 1
_PRINTED_RULE_COUNT = 3
_DAYS_PER_YEAR = 365.25
_COVARIATES = {"age": "age", "size_cm": "tumour size", "er": "oestrogen receptor status"}
_CAVEAT = (
    "The model saw neither these tumours nor any follow-up. However, the cohort's probes were "
    "selected, in another study, for their association with metastasis."
)


@click.command()
@_options.define_output_directory(
    "Directory for the report, tables and figures.", default="spm-demo"
)
@click.option(
    "--rounds",
    "n_rounds",
    type=_options.COUNT,
    metavar="N",
    help=f"Use N hold-out rounds instead of {_FOLD_COUNT}-fold cross-validation.",
)
@_options.compose_decorators(_options.seed, _options.jobs, _options.scheduler)
def demo(**options: Any) -> None:
    """Predict the grade of the bundled breast tumours, and relate it to metastasis.

    \b
    Example:
      spm demo -o spm-demo
    """
    with open_output_directory(options) as outputs, spm.cluster(options["scheduler"]):
        assert outputs is not None
        X, y = spm.datasets.load_breast_grade()
        is_grade_2 = y == 2
        two_grades = _evaluate(spm.SignatureClassifier(), X[~is_grade_2], y[~is_grade_2], options)
        three_grades = {}
        for name, model in (
            ("signature", spm.SignatureClassifier()),
            ("pattern", spm.PatternClassifier()),
        ):
            three_grades[type(model).__name__] = evaluation = _evaluate(model, X, y, options)
            model.set_params(n_jobs=options["n_jobs"]).fit(X, y)
            _write_three_grade_files(outputs, name, model, evaluation, X, y)
        model = spm.SignatureClassifier().fit(X[~is_grade_2], y[~is_grade_2])
        survival = _analyze_grade_2(model, X[is_grade_2])
        outputs.write_tables(survival.tables())
        outputs.write_report(
            {
                "Grade 1 against grade 3": [two_grades, model],
                "All three grades": three_grades["SignatureClassifier"],
                "Grade 2 and metastasis": [survival, _CAVEAT],
            },
            X=X[~is_grade_2],
            y=y[~is_grade_2],
        )
    sections = [
        _format_cohort(X, y, options["n_rounds"]),
        _format_two_grades(two_grades, model),
        _format_three_grades(three_grades),
        _format_survival(survival),
        "This is research software, not a diagnostic device.",
        f"Report with figures and survival curves: {options['output'] / REPORT_NAME}",
    ]
    click.echo("\n\n".join(sections))


def _evaluate(model: Any, X: Any, y: Any, options: Options) -> Any:
    design: Options = {"cv": _FOLD_COUNT}
    if options["n_rounds"]:
        design = {"n_train": _TRAINING_SAMPLES_PER_GRADE, "n_rounds": options["n_rounds"]}
    return spm.evaluate(
        model, X, y, random_state=options["seed"], n_jobs=options["n_jobs"], **design
    )


def _analyze_grade_2(model: Any, X: Any) -> Any:
    clinical = spm.datasets.load_breast_clinical().loc[X.index]
    outcome = (clinical["days"] / _DAYS_PER_YEAR).to_frame("years").join(clinical["metastasis"])
    calls = model.calls(X)[["call", "in_training"]]
    calls["call"] = calls["call"].map("{}-like".format)
    return spm.analyze_survival(calls, outcome, clinical[list(_COVARIATES)])


def _write_three_grade_files(
    outputs: OutputFiles, name: str, model: Any, evaluation: Any, X: Any, y: Any
) -> None:
    outputs.write_tables({f"{name}_per_grade": evaluation.per_class})
    outputs.write_tables({f"{name}_rules": model.rules()}, index=False)
    outputs.write_figures(
        {
            f"{name}_heatmap": partial(spm.plot.rule_heatmap, model, X, y, data="training"),
            f"{name}_confusion": partial(spm.plot.confusion_matrix, evaluation),
        }
    )


def _format_interval(evaluation: Any, measure: str) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(*evaluation.confidence_intervals.loc[measure])


def _format_cohort(X: Any, y: Any, n_rounds: int | None) -> str:
    sizes = ", ".join(f"{n} of grade {grade}" for grade, n in sorted(y.value_counts().items()))
    design = f"{_FOLD_COUNT}-fold cross-validation"
    if n_rounds:
        design = f"{n_rounds} hold-out rounds, trained on {_TRAINING_SAMPLES_PER_GRADE} per grade"
    return (
        f"GSE7390 (Desmedt et al. 2007): {len(X)} breast tumours, {X.shape[1]} probes;\n{sizes}.\n"
        f"Scores are from {design}, with 95% intervals."
    )


def _format_two_grades(evaluation: Any, model: Any) -> str:
    from spm.plot._rule_text import format_rule

    lines = [
        "1. Grade 1 against grade 3",
        f"   Balanced accuracy {_format_interval(evaluation, 'balanced_accuracy')}, "
        f"AUC {_format_interval(evaluation, 'auc')}; chance is {evaluation.chance_level:.2f}.",
        "   The best rules, and the fraction of each grade in which they hold:",
    ]
    for _, rule in model.rules().head(_PRINTED_RULE_COUNT).iterrows():
        supports = ", ".join(f"{rule[f'support_{g}']:.0%} of grade {g}" for g in model.classes_)
        lines.append(f"     {format_rule(rule['rule'])}: {supports}")
    return "\n".join(lines)


def _format_three_grades(evaluations: dict[str, Any]) -> str:
    first = next(iter(evaluations.values()))
    measures = {"Balanced accuracy": "balanced_accuracy"}
    measures |= {f"Recall, grade {grade}": f"recall_{grade}" for grade in first.classes}
    rows = [["", *evaluations]]
    for title, measure in measures.items():
        rows.append([title, *(_format_interval(e, measure) for e in evaluations.values())])
    lines = [f"2. All three grades; chance is {first.chance_level:.2f}"]
    lines += [f"   {''.join(f'{cell:22}' for cell in row)}".rstrip() for row in rows]
    return "\n".join(lines)


def _format_survival(survival: Any) -> str:
    lines = ["3. Grade 2, split by the model of grades 1 and 3"]
    for name, group in survival.groups.iterrows():
        lines.append(
            f"   {name}: {group['n_samples']:.0f} tumours, {group['n_events']:.0f} with metastasis"
        )
    term, ratio = next(survival.hazard_ratios.iterrows())
    return "\n".join(
        [
            *lines,
            f"   Log-rank p = {survival.p_value:.2g}. Hazard ratio, {term}: "
            f"{ratio['hazard_ratio']:.1f} ({ratio['lower']:.1f} to {ratio['upper']:.1f}),",
            f"   adjusted for {', '.join(_COVARIATES.values())}.",
            click.wrap_text(_CAVEAT, initial_indent="   ", subsequent_indent="   "),
        ]
    )
