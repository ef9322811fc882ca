"""Options that several commands share. Each is named after the library's parameter."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

type Decorator = Callable[[Any], Any]
type Options = dict[str, Any]

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
COUNT = click.IntRange(min=1)
PER_MATRIX_OPTIONS = ("samples", "label", "annotation", "time", "event")
_LOG_SCALES = ("log2", "ln", "log10", "log1p", "log2p1", "log10p1")
_COUNT_SCALES = ("counts", "log2_counts", "ln_counts", "log10_counts")
SCALES = click.Choice(["auto", "linear", *_LOG_SCALES, *_COUNT_SCALES])


def compose_decorators(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def select_options(options: Options, *names: str) -> Options:
    return {name: options[name] for name in names}


def select_explicit_options(options: Options, *names: str) -> Options:
    """Select the options that the user passed, so that the others get the library's defaults."""
    return {name: options[name] for name in names if get_explicit_options(name)}


def get_explicit_options(*names: str) -> list[str]:
    """Return the flags of those parameters among `names` that are on the command line."""
    context = click.get_current_context()
    return [
        max(parameter.opts, key=len)
        for parameter in context.command.params
        if parameter.name in names
        and context.get_parameter_source(parameter.name) is ParameterSource.COMMANDLINE
    ]


def reject_options(reason: str, *names: str) -> None:
    """Raise a usage error if one of these options, which would have no effect, was passed."""
    if flags := get_explicit_options(*names):
        raise click.UsageError(f"{flags[0]} {reason}.")


def split_commas(texts: tuple[str, ...]) -> list[str]:
    return [part.strip() for text in texts for part in text.split(",") if part.strip()]


def _parse_label_map(_context: Any, _parameter: Any, texts: tuple[str, ...]) -> Options | None:
    label_map: Options = {}
    for pair in split_commas(texts):
        source, _, target = (part.strip() for part in pair.rpartition("="))
        if not source or not target:
            raise click.BadParameter(f"{pair!r} must have the form OLD=NEW.")
        if label_map.setdefault(source, target) != target:
            raise click.BadParameter(f"{source!r} is mapped twice.")
    return label_map or None


overwrite = click.option(
    "--overwrite",
    is_flag=True,
    help="Replace output files that were edited or that spm did not write.",
)
figures = click.option(
    "--figures",
    type=click.Choice(["png", "pdf", "svg", "none"]),
    default="png",
    help="Format of the figures.",
)


def define_output_directory(help: str, **settings: Any) -> Decorator:
    directory = click.Path(file_okay=False, path_type=Path)
    output = click.option("-o", "--output", type=directory, help=help, **settings)
    return compose_decorators(output, overwrite, figures)


jobs = click.option(
    "-j", "--jobs", "n_jobs", default=-1, help="Cores to use; -1 is all of them.", metavar="N"
)
seed = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="Random seed."
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Distribute the work over this running Dask scheduler."
)
permutations = click.option(
    "--permutations",
    "n_permutations",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Label permutations for the p-value.",
)
day_first = click.option(
    "--day-first/--month-first",
    default=None,
    help="How to read 01/02/2024, if no other date in the file decides.",
)
table = compose_decorators(
    click.option(
        "--genes-in",
        type=click.Choice(["rows", "columns"]),
        help="The gene axis of a plain table. By default sample ids decide, else rows.",
    ),
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="Decimal separator, if it is ambiguous."
    ),
    click.option("--sheet", metavar="NAME", help="Sheet of a workbook."),
    click.option(
        "--layer", metavar="NAME", help="Layer of an .h5ad file, or a table's measure, such as TPM."
    ),
)
selection = compose_decorators(
    click.option("--classes", metavar="A,B", multiple=True, help="Keep only these classes."),
    click.option(
        "--genes",
        type=INPUT_FILE,
        multiple=True,
        help="Keep only the genes in this list, annotation or table. Repeat it to intersect.",
    ),
)


def define_outcome_options(multiple: bool = False) -> Decorator:
    """The fields of a survival outcome. With `multiple`, they can be repeated."""
    repeat_help = " Pass it once, or once per matrix." if multiple else ""
    return compose_decorators(
        click.option(
            "--time",
            metavar="FIELD",
            multiple=multiple,
            help=f"Field of the time to the event or to censoring.{repeat_help}",
        ),
        click.option(
            "--event",
            metavar="FIELD",
            multiple=multiple,
            help=f"Field that says whether the event occurred.{repeat_help}",
        ),
    )


class _OptionalInputFile(click.Path):
    """An input file, or "-" for a matrix that needs none."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return None if value == "-" else super().convert(value, param, ctx)


def define_cohort_options(multiple: bool = False) -> Decorator:
    """The options for reading a matrix and its labels. With `multiple`, three can be repeated."""
    file_type = (
        _OptionalInputFile(exists=True, dir_okay=False, path_type=Path) if multiple else INPUT_FILE
    )
    repeat_help = " Pass it once, or once per matrix with - for none." if multiple else ""
    return compose_decorators(
        click.option(
            "-s",
            "--samples",
            type=file_type,
            multiple=multiple,
            help=f"Table of sample labels, if the matrix has none.{repeat_help}",
        ),
        click.option(
            "-l",
            "--label",
            metavar="FIELD",
            multiple=multiple,
            help="Field that contains the classes."
            + " Pass it once, or once per matrix." * multiple,
        ),
        click.option(
            "--map",
            "label_map",
            metavar="OLD=NEW,...",
            multiple=True,
            callback=_parse_label_map,
            help="Rename or merge classes, as in G1=1,G3=3.",
        ),
        click.option("--id-column", metavar="NAME", help="Column of sample ids in --samples."),
        click.option("--samples-sheet", metavar="NAME", help="Sheet of the --samples workbook."),
        click.option(
            "--annotation",
            type=file_type,
            multiple=multiple,
            help=f"GPL file or table that maps probes to genes.{repeat_help}",
        ),
        click.option(
            "--gene-column",
            metavar="NAME",
            help="Column of gene names, in the annotation or else in the matrix.",
        ),
        click.option(
            "--collapse",
            type=click.Choice(["max", "mean", "median"]),
            default="max",
            help="How the probes of a gene are combined within a sample.",
        ),
        table,
    )


# The inputs of `train` and `evaluate`.
training_data = compose_decorators(
    click.argument("expression", type=INPUT_FILE, nargs=-1, required=True),
    define_cohort_options(multiple=True),
    selection,
    define_outcome_options(multiple=True),
    click.option("--cohort", metavar="FIELD", help="Field that names each sample's cohort."),
)
search = click.option(
    "--search",
    type=click.Choice(["exact", "beam"]),
    default="exact",
    help="Pattern ranking: exact, or an approximate beam search for thousands of genes.",
)
