"""spm inspect: a summary of each input file."""

from pathlib import Path
from typing import Any

import click

import spm
from spm.cli import _options
from spm.cli._reporting import get_stdout

_MAX_HEADING_WIDTH = 30


@click.command()
@click.argument("files", nargs=-1, required=True, type=_options.INPUT_FILE)
@click.option(
    "--as",
    "kind",
    type=click.Choice(["matrix", "samples", "annotation", "events", "sequences", "gene-sets"]),
    help="The content of the files. By default it is detected.",
)
@_options.compose_decorators(_options.table, _options.day_first, _options.jobs)
def inspect(files: tuple[Path, ...], kind: str | None, **options: Any) -> None:
    """Summarize the content of files.

    It prints their size, scale, missing values and identifier type, and each field's value counts.

    \b
    Example:
      spm inspect GSE2109_series_matrix.txt.gz GPL570.annot.gz
    """
    kind = kind or ("matrix" if options["genes_in"] else None)
    for index, path in enumerate(files):
        summary = spm.inspect_file(path, kind, **options)
        click.echo(f"\n{path}" if index else path, get_stdout())
        _print_summary(summary, "  ")


def _print_summary(summary: dict[str, Any], indent: str) -> None:
    width = min(_MAX_HEADING_WIDTH, max(map(len, summary), default=0))
    for name, value in summary.items():
        heading = name if name.isprintable() else repr(name)
        if isinstance(value, dict):
            click.echo(f"{indent}{heading}")
            _print_summary(value, f"{indent}  ")
        else:
            click.echo(f"{indent}{heading:{width}}  {value}")
