"""spm mine: frequent sequential patterns and rules."""

from functools import cache
from pathlib import Path
from typing import Any

import click

import spm
from spm._validation.messages import format_count
from spm.cli import _databases, _options
from spm.cli._options import COUNT, Options, reject_options, select_explicit_options
from spm.cli._outputs import open_output_file
from spm.cli._reporting import get_stdout, print_stderr

_THRESHOLDS = ("min_support", "min_count", "top_k")


@click.command()
@click.argument("file", type=_options.INPUT_FILE)
@click.option("--min-support", type=float, help="Minimum fraction of the samples, such as 0.4.")
@click.option("--min-count", type=COUNT, metavar="N", help="Minimum number of samples.")
@click.option("--top-k", type=COUNT, metavar="N", help="Keep the N best patterns or rules.")
@click.option(
    "--kind",
    type=click.Choice(["frequent", "closed", "maximal"]),
    default="frequent",
    help="All frequent patterns, or only the closed or maximal ones.",
)
@click.option(
    "--min-length", type=COUNT, default=1, metavar="N", help="Minimum items in a pattern."
)
@_databases.constraint_options
@click.option("--rules", is_flag=True, help="Output sequential rules, with confidence and lift.")
@click.option("--min-confidence", default=0.5, help="Minimum confidence of a rule.")
@click.option("--count", is_flag=True, help="Print only the number of patterns.")
@click.option("--pattern-limit", type=COUNT, metavar="N", help="Limit on stored patterns.")
@_databases.output_options
@click.option(
    "--format",
    type=click.Choice(["tsv", "csv", "spmf", "parquet"]),
    help="Format of the patterns. By default the suffix of --output decides, else tsv.",
)
@_databases.input_options
@_options.compose_decorators(_options.jobs, _options.scheduler)
def mine(file: Path, **options: Any) -> None:
    """Find frequent sequential patterns or rules.

    FILE contains sequences in SPMF's format, an event log, or an expression matrix.

    \b
    Examples:
      spm mine clicks.txt.gz --min-support 0.01 --kind closed -o patterns.spmf
      spm mine visits.csv --sample user --time date --item page --top-k 20
      spm mine sepsis.csv --min-support 0.2 --max-time-gap 1h --rules
      spm mine cohort.tsv --genes panel.txt --gap 0.1 --min-support 0.8
    """
    _check_options(options)
    with open_output_file(options) as target, spm.cluster(options["scheduler"]):
        db, _ = _databases.read_database(file, options)
        parameters = {
            **select_explicit_options(options, *_THRESHOLDS, "kind", "min_length", "pattern_limit"),
            **_databases.get_constraints(db, options),
            "n_jobs": options["n_jobs"],
        }
        if options["count"]:
            click.echo(spm.count(db, **parameters), get_stdout())
            return
        if options["rules"]:
            rules = spm.mine_rules(db, min_confidence=options["min_confidence"], **parameters)
            spm.write_table(_format_rules(rules), target, index=False)
            summary = format_count(len(rules), "rule")
        else:
            patterns = spm.mine(db, **parameters)
            spm.write_patterns(patterns, target, options["format"])
            summary = format_count(len(patterns), "pattern")
    if options["output"]:
        print_stderr(f"Wrote {summary} to {options['output']}")


def _format_rules(rules: Any) -> Any:
    """Convert both sides of each rule from tuples to the text notation of patterns."""
    from spm.mining._text import format_item

    @cache
    def format_itemset(itemset: tuple[Any, ...]) -> str:
        return f"({' '.join(map(format_item, itemset))})"

    return rules.assign(
        antecedent=["".join(map(format_itemset, itemsets)) for itemsets in rules["antecedent"]],
        consequent=list(map(format_itemset, rules["consequent"])),
    )


def _check_options(options: Options) -> None:
    if not _options.get_explicit_options(*_THRESHOLDS):
        raise click.UsageError("Pass --min-support, --min-count or --top-k.")
    if options["count"]:
        reject_options("does not go with --count", "top_k", "output", "format", "pattern_limit")
    if options["rules"]:
        reject_options("does not go with --rules", "count", "kind", "format")
    else:
        reject_options("needs --rules", "min_confidence")
        if options["output"] and options["output"].suffix.lower() == ".xlsx":
            raise click.UsageError("Patterns cannot be written as .xlsx. Use .csv instead.")
