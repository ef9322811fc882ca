"""The `spm` command. Its modules import nothing heavy until a command runs, to keep --help fast."""

import click

import spm
from spm.cli._reporting import CommandGroup
from spm.cli.commands.demo import demo
from spm.cli.commands.evaluate import evaluate
from spm.cli.commands.inspect import inspect
from spm.cli.commands.markers import markers
from spm.cli.commands.mine import mine
from spm.cli.commands.predict import predict
from spm.cli.commands.rank import rank
from spm.cli.commands.train import train


@click.group(
    cls=CommandGroup,
    commands=[inspect, mine, rank, evaluate, train, predict, markers, demo],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(spm.__version__, prog_name="spm")
def main() -> None:
    """Mine sequential patterns, classify tumours by the order of their genes, and find markers.

    \b
    Example:
      spm inspect cohort.tsv.gz samples.csv
      spm train cohort.tsv.gz --samples samples.csv --label grade -o model
      spm predict model new_cohort.tsv.gz
    """
