"""The cost of rules, of closed pairs and of item constraints, relative to plain mining."""

from collections.abc import Iterator
from functools import partial

import spm
from benchmarks.datasets.mining_inputs import load_database_tasks, load_reference_matrix
from benchmarks.harness import (
    Settings,
    format_duration,
    format_ratio,
    measure_best_time,
    write_table,
)

type Case = tuple[str, spm.SequenceDatabase, int]  # name, database and min_count


def load_cases(settings: Settings) -> list[Case]:
    X, min_count = load_reference_matrix(), 64 if settings.quick else 32
    cases = [
        (f"42 genes, gap {gap}", spm.SequenceDatabase.from_expression(X, gap), min_count)
        for gap in (0, 0.1)
    ]
    if settings.quick:
        return cases
    return cases + [
        (task.name, spm.SequenceDatabase.from_sequences(task.sequences), task.min_count)
        for task, _ in load_database_tasks(settings)
    ]


def measure_rules(cases: list[Case]) -> Iterator[dict]:
    for name, db, min_count in cases:
        mining_seconds, patterns = measure_best_time(partial(spm.mine, db, min_count=min_count))
        rule_seconds, rules = measure_best_time(partial(spm.mine_rules, db, min_count=min_count))
        yield {
            "Database": name,
            "Count": min_count,
            "Patterns": len(patterns),
            "Rules": len(rules),
            "`mine`": format_duration(mining_seconds),
            "`mine_rules`": format_duration(rule_seconds),
            "Ratio": format_ratio(rule_seconds / mining_seconds),
        }


def measure_closed_pairs(cases: list[Case]) -> Iterator[dict]:
    for name, db, min_count in cases:
        mine_pairs = partial(spm.mine, db, min_count=min_count, max_length=2)
        frequent_seconds, patterns = measure_best_time(mine_pairs)
        row = {
            "Database": name,
            "Count": min_count,
            "Frequent patterns": len(patterns),
            "Time": format_duration(frequent_seconds),
        }
        for kind in ("closed", "maximal"):
            seconds, _ = measure_best_time(partial(mine_pairs, kind=kind))
            row[f"Ratio, {kind}"] = format_ratio(seconds / frequent_seconds)
        yield row


def measure_item_constraints(cases: list[Case]) -> Iterator[dict]:
    for name, db, min_count in cases:
        mine = partial(spm.mine, db, min_count=min_count)
        unconstrained_seconds, _ = measure_best_time(mine, repeats=3)
        single_items = mine(max_length=1)
        item = single_items[int(single_items.counts.argsort()[len(single_items) // 2])].items[0]
        row = {"Database": name, "Unconstrained": format_duration(unconstrained_seconds)}
        for constraint in ("required_items", "excluded_items", "starts_with", "ends_with"):
            seconds, _ = measure_best_time(partial(mine, **{constraint: [item]}), repeats=3)
            row[f"`{constraint}`"] = format_duration(seconds)
        yield row


def run(settings: Settings) -> None:
    cases = load_cases(settings)
    X = load_reference_matrix(76)
    pair_cases = [("76 genes, gap 0", spm.SequenceDatabase.from_expression(X), 32), *cases]
    write_table(
        settings,
        "mining_rules",
        "Rules, closed pairs and item constraints",
        "Each time is the shortest of up to five calls.",
        "## Rules",
        "`mine` returns arrays. `mine_rules`, at `min_confidence=0.5`, includes that search and "
        "returns a data frame of Python tuples.",
        list(measure_rules(cases)),
        "## Closed and maximal patterns with `max_length=2`",
        "A ratio is the time relative to that of the frequent patterns.",
        list(measure_closed_pairs(pair_cases)),
        "## Item constraints",
        "Each constraint names the frequent item with the median support.",
        list(measure_item_constraints(cases)),
    )
