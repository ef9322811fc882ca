"""The input and the constraints of a pattern search, for `mine` and `rank`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import spm
from spm._validation.messages import format_values
from spm.cli import _options
from spm.cli._inputs import (
    LABEL_OPTIONS,
    MATRIX_OPTIONS,
    apply_class_options,
    map_labels,
    read_cohort,
    resolve_classes,
)
from spm.cli._options import (
    COUNT,
    Options,
    get_explicit_options,
    reject_options,
    select_options,
    split_commas,
)
from spm.cli._reporting import add_note

_EVENT_READER_OPTIONS = ("row_order", "day_first", "time_format")
_EVENT_OPTIONS = (
    "sample",
    "time",
    "item",
    "session_timeout",
    "collapse_repeats",
    *_EVENT_READER_OPTIONS,
)
_EXPRESSION_OPTIONS = ("gap", "group_size", "genes", *MATRIX_OPTIONS)
_TIME_CONSTRAINTS = ("min_time_gap", "max_time_gap", "max_time_span")
_ITEM_CONSTRAINTS = ("required_items", "excluded_items", "starts_with", "ends_with")


def _parse_time_bound(_context: Any, _parameter: Any, text: str | None) -> Any:
    """Convert a number. Other text is a duration, which the library parses."""
    for number_type in (int, float):
        with suppress(TypeError, ValueError):
            return number_type(text)  # type: ignore[arg-type]
    return text


def _define_time_option(flag: str, help: str) -> _options.Decorator:
    return click.option(flag, metavar="TIME", callback=_parse_time_bound, help=help)


def _define_items_option(flag: str, help: str) -> _options.Decorator:
    return click.option(flag, metavar="A,B", multiple=True, help=help)


constraint_options = _options.compose_decorators(
    click.option("--max-length", type=COUNT, metavar="N", help="Maximum items in a pattern."),
    click.option(
        "--max-gap",
        type=COUNT,
        metavar="N",
        help="Maximum distance in positions between consecutive itemsets; 1 is adjacent.",
    ),
    _define_time_option(
        "--min-time-gap", "Minimum time between consecutive itemsets, as in 90min."
    ),
    _define_time_option("--max-time-gap", "Maximum time between consecutive itemsets."),
    _define_time_option("--max-time-span", "Maximum time from the first itemset to the last."),
    _define_items_option("--required-items", "A pattern contains all of these items."),
    _define_items_option("--excluded-items", "A pattern contains none of these items."),
    _define_items_option("--starts-with", "The first itemset contains one of these items."),
    _define_items_option("--ends-with", "The last itemset contains one of these items."),
    click.option("--work-limit", type=COUNT, metavar="N", help="Limit on search work."),
)

input_options = _options.compose_decorators(
    click.option(
        "--as",
        "content",
        type=click.Choice(["sequences", "events", "matrix"]),
        help="The content of FILE. By default it is detected.",
    ),
    click.option(
        "--sample",
        metavar="NAME",
        multiple=True,
        help="events: the column of sample ids. Repeat it to combine columns.",
    ),
    click.option(
        "--time",
        metavar="NAME",
        multiple=True,
        help="events: the column of times or dates. Repeat it for a date and a time of day.",
    ),
    click.option("--item", metavar="NAME", help="events: the column of items."),
    click.option("--row-order", is_flag=True, help="events: order by row, without a time column."),
    click.option("--time-format", metavar="FORMAT", help="events: date format, as in %d%m%Y."),
    _options.day_first,
    _define_time_option("--session-timeout", "events: a longer pause starts a new sequence."),
    click.option(
        "--collapse-repeats", is_flag=True, help="events: merge consecutive equal itemsets."
    ),
    click.option("--gap", default=0.0, help="matrix: maximum value difference within an itemset."),
    click.option("--group-size", type=COUNT, metavar="N", help="matrix: genes mined together."),
    _options.define_cohort_options(),
    _options.selection,
)

output_options = _options.compose_decorators(
    click.option(
        "-o",
        "--output",
        type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
        callback=lambda _context, _parameter, path: None if str(path) == "-" else path,
        help="Output file, in place of standard output.",
    ),
    _options.overwrite,
)


def get_constraints(db: spm.SequenceDatabase, options: Options) -> Options:
    """Return the constraint options as library arguments, with item names resolved in `db`."""
    names = ("max_length", "max_gap", "work_limit", *_TIME_CONSTRAINTS)
    constraints = _options.select_explicit_options(options, *names)
    if any(options[name] for name in _ITEM_CONSTRAINTS):
        items = {str(item): item for item in db.items}
        for name in filter(options.get, _ITEM_CONSTRAINTS):
            constraints[name] = [
                items.get(item_name, item_name)
                for text in options[name]
                for item_name in ([text] if text in items else split_commas((text,)))
            ]
    return constraints


def read_database(
    file: Path, options: Options, requires_labels: bool = False
) -> tuple[spm.SequenceDatabase, Any]:
    """Return the database and, with `requires_labels`, one label per sample."""
    matrix_options = _EXPRESSION_OPTIONS + (() if requires_labels else LABEL_OPTIONS)
    content = options["content"] or _detect_content(file, options["sheet"], matrix_options)
    if content != "events":
        reject_options(f"is for events, but {file} is read as {content}", *_EVENT_OPTIONS)
    if content == "matrix":
        cohort = apply_class_options(read_cohort(file, options, requires_labels), options)
        parameters = select_options(options, "gap", "group_size")
        return spm.SequenceDatabase.from_expression(cohort.X, **parameters), cohort.labels
    reject_options(f"is for a matrix, but {file} is read as {content}", *matrix_options)
    if content == "sequences":
        db = spm.read_spmf(file)
    else:
        db = spm.SequenceDatabase.from_events(
            _read_events(file, options, options["item"]),
            **select_options(options, "session_timeout", "collapse_repeats"),
        )
    if not requires_labels:
        return db, None
    return _join_labels(db, _read_sample_labels(file, content, options), options)


def _read_events(file: Path, options: Options, item: str | None) -> Any:
    def get_columns(name: str) -> Any:
        return list(options[name]) if len(options[name]) > 1 else next(iter(options[name]), None)

    return spm.read_events(
        file,
        sample=get_columns("sample"),
        time=get_columns("time"),
        item=item,
        **select_options(options, "sheet", *_EVENT_READER_OPTIONS),
    )


def _read_sample_labels(file: Path, content: str, options: Options) -> Any:
    """Read the labels of an event log or of sequences, as a Series by sample id."""
    if options["label"] is None or (options["samples"] is None and content != "events"):
        needed = "--label" if content == "events" else "--samples and --label"
        raise click.UsageError(f"The classes of {content} need {needed}.")
    if options["samples"]:
        from spm.io._headers import require_column

        table = spm.read_samples(
            options["samples"], id_column=options["id_column"], sheet=options["samples_sheet"]
        )
        return table[require_column(table.columns.tolist(), options["label"], options["samples"])]
    pairs = _read_events(file, options, options["label"])[["sample", "item"]].drop_duplicates()
    if not pairs["sample"].is_unique:
        samples = format_values(pairs["sample"][pairs["sample"].duplicated()].unique())
        raise click.ClickException(f"{options['label']!r} has several values in samples {samples}.")
    return pairs.astype(object).set_index("sample")["item"].rename(options["label"])


def _join_labels(
    db: spm.SequenceDatabase, labels: Any, options: Options
) -> tuple[spm.SequenceDatabase, Any]:
    """Keep the samples that have an entry in `labels`, and apply --map and --classes."""
    from spm._validation.identifiers import resolve_identifiers

    labels = map_labels(labels, options)
    if db.sample_ids is None:
        raise click.ClickException("These sequences have no sample ids to join the labels by.")
    rows = resolve_identifiers(db.sample_ids, labels.index.tolist())
    if (is_absent := rows < 0).any():
        add_note(f"{is_absent.sum():,} of {len(db):,} samples have no label and are dropped.")
    keep_mask = ~is_absent
    if options["classes"]:
        keep_mask &= labels.isin(resolve_classes(options["classes"], labels)).to_numpy()[rows]
    return db.take(keep_mask), labels.to_numpy(object)[rows[keep_mask]]


def _detect_content(file: Path, sheet: str | None, matrix_options: tuple[str, ...]) -> str:
    if get_explicit_options(*_EVENT_OPTIONS):
        return "events"
    if get_explicit_options(*matrix_options):
        return "matrix"
    if not file.is_file():
        raise click.UsageError("A pipe can be read only once, so name its content with --as.")
    # Tested first because it needs no pandas, whose import takes longer than most searches.
    if spm.file_format(file) == "SPMF":
        return "sequences"
    if (kind := spm.file_kind(file, sheet)) not in ("events", "matrix"):
        raise click.UsageError(
            f"{file} does not look like sequences, events or a matrix. For events, name the "
            "columns with --sample, --time and --item; otherwise name its content with --as."
        )
    return kind
