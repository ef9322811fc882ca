"""spm rank: the patterns that distinguish classes."""

from pathlib import Path
from typing import Any

import click

import spm
from spm.cli import _databases, _options
from spm.cli._options import COUNT, select_options
from spm.cli._outputs import open_output_file
from spm.cli._reporting import add_note


@click.command()
@click.argument("file", type=_options.INPUT_FILE)
@click.option(
    "-k", "--top-k", "k", type=COUNT, default=100, metavar="N", help="Patterns per class."
)
@click.option("--min-support", default=0.4, help="Minimum support within a pattern's class.")
@click.option(
    "--max-overlap",
    type=click.FloatRange(0, 1),
    help="Skip a pattern whose samples have a higher Jaccard index with those of a better one.",
)
@_options.compose_decorators(_options.search, _options.permutations, _databases.constraint_options)
@_options.compose_decorators(_databases.output_options, _databases.input_options)
@_options.compose_decorators(_options.seed, _options.jobs, _options.scheduler)
def rank(file: Path, **options: Any) -> None:
    """Find the patterns that best distinguish each class from the others.

    FILE is read as by `spm mine`. For an event log, --label names a field of --samples, or else a
    column of the log.

    \b
    Examples:
      spm rank cohort.tsv -s samples.csv -l grade --genes panel.txt --search beam
      spm rank sepsis.csv -s outcomes.csv -l readmitted -k 20 --permutations 1000
    """
    import pandas as pd

    with open_output_file(options) as target, spm.cluster(options["scheduler"]):
        db, labels = _databases.read_database(file, options, requires_labels=True)
        ranking = spm.rank_patterns(
            db,
            labels,
            random_state=options["seed"],
            **select_options(options, "k", "min_support", "max_overlap", "search"),
            **select_options(options, "n_permutations", "n_jobs"),
            **_databases.get_constraints(db, options),
        )
        if ranking.is_approximate:
            add_note("The beam search may miss better patterns. Supports and scores are exact.")
        tables = {name: patterns.to_frame() for name, patterns in ranking.items()}
        table = pd.concat(tables, names=["class"]).reset_index("class")
        spm.write_table(table, target, index=False)
