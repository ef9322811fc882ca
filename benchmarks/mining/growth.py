"""How mining scales with threads and with the number of sequences, and the cost of conversions."""

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd

import spm
from benchmarks.datasets.mining_inputs import (
    convert_to_sequences,
    generate_events,
    load_database_tasks,
    load_reference_matrix,
)
from benchmarks.harness import (
    Settings,
    format_duration,
    format_megabytes,
    format_ratio,
    measure_best_time,
    write_table,
)
from benchmarks.harness.resource_usage import measure_call

Database = spm.SequenceDatabase
CLICK_SUPPORT = 0.005
MIN_SERIAL_SECONDS = 0.5
THREAD_DATABASES = ("SIGN", "FIFA", "OnlineRetail")

type CountedDatabase = tuple[Database, int]  # with its minimum count


def calibrate_min_count(settings: Settings, search: Callable, min_count: int) -> int:
    """Decrease `min_count` until `search` takes MIN_SERIAL_SECONDS on one thread."""
    while not settings.quick and min_count > 1:
        seconds, _ = measure_best_time(partial(search, min_count=min_count), repeats=1)
        if seconds >= MIN_SERIAL_SECONDS:
            break
        min_count -= max(1, min_count // 10)
    return min_count


def count_stored_patterns(db: Database, min_count: int, n_jobs: int = 1) -> int:
    return len(spm.mine(db, min_count=min_count, n_jobs=n_jobs, pattern_limit=None))


def measure_thread_scaling(
    settings: Settings, databases: dict[str, CountedDatabase]
) -> Iterator[dict]:
    X = load_reference_matrix(50)
    cases = [(f"50 genes, gap {gap}", Database.from_expression(X, gap), 32) for gap in (0, 0.1)]
    cases += [(name, *databases[name]) for name in THREAD_DATABASES if name in databases]
    for name, db, initial_min_count in cases:
        search = partial(count_stored_patterns, db)
        min_count = calibrate_min_count(settings, search, initial_min_count)
        serial_seconds, n_patterns = measure_best_time(partial(search, min_count, 1), 3, 4)
        parallel_seconds, _ = measure_best_time(partial(search, min_count, 2), 3, 4)
        yield {
            "Database": name,
            "Count": min_count,
            "Patterns": n_patterns,
            "One thread": format_duration(serial_seconds),
            "Two threads": format_duration(parallel_seconds),
            "Speedup": format_ratio(serial_seconds / parallel_seconds),
        }


def mine_clicks(events: pd.DataFrame) -> spm.PatternSet:
    return spm.mine(Database.from_events(events), CLICK_SUPPORT)


def measure_size_series(name: str, searches: dict[int, Callable]) -> Iterator[dict]:
    """Time each search, keyed by its number of sequences, and compare it with the previous one."""
    previous_seconds = None
    for n_sequences, search in searches.items():
        _, added_bytes, patterns = measure_call(search)
        seconds, _ = measure_best_time(search, repeats=5, budget=2)
        yield {
            "Database": name,
            "Sequences": n_sequences,
            "Patterns": len(patterns),
            "Time": format_duration(seconds),
            "Memory": format_megabytes(added_bytes),
            "Time ratio": previous_seconds and format_ratio(seconds / previous_seconds),
        }
        previous_seconds = seconds


def measure_click_scaling(settings: Settings) -> Iterator[dict]:
    sizes = (1000, 10_000) if settings.quick else (10_000, 100_000, 1_000_000)
    for name, itemsets in (("clicks", False), ("clicks with itemsets", True)):
        searches = {size: partial(mine_clicks, generate_events(size, itemsets)) for size in sizes}
        yield from measure_size_series(name, searches)


def measure_database_scaling(
    settings: Settings, databases: dict[str, CountedDatabase]
) -> Iterator[dict]:
    for name, (db, min_count) in databases.items():
        searches = {
            n_copies * len(db): partial(
                spm.mine,
                db.take(list(range(len(db))) * n_copies),
                min_count=n_copies * min_count,
            )
            for n_copies in ((1, 2) if settings.quick else (1, 10))
        }
        yield from measure_size_series(name, searches)


def measure_conversions(settings: Settings) -> Iterator[dict]:
    size = 10_000 if settings.quick else 1_000_000
    events = generate_events(size // 9).iloc[:size]
    named_events = events.assign(item=events["item"].map("page {}".format))
    shuffled_events = named_events.sample(frac=1, random_state=0)
    item_lists = named_events.groupby("sample")["item"].agg(list).tolist()
    itemset_lists = convert_to_sequences(generate_events(size // 9, itemsets=True).iloc[:size])
    clicks = Database.from_events(events)
    tumours = Database.from_expression(load_reference_matrix())
    click_patterns = spm.mine(clicks, top_k=1000)
    gene_patterns = spm.mine(tumours, 0.3)[:size]
    calls = [
        (Database.from_sequences, [item_lists], f"{size:,} events, strings"),
        (Database.from_sequences, [itemset_lists], f"{size:,} events, itemsets"),
        (Database.from_events, [events], f"{size:,} events, integers, in order"),
        (Database.from_events, [shuffled_events], f"{size:,} events, strings, shuffled"),
        (spm.mine, [clicks, CLICK_SUPPORT], f"{size:,} events, support {CLICK_SUPPORT}"),
        (spm.contains, [clicks, click_patterns], f"{size:,} events, 1,000 patterns"),
        (spm.contains, [tumours, gene_patterns], f"80 tumours, {size:,} patterns"),
        (gene_patterns.to_frame, [], f"{size:,} patterns"),
    ]
    for function, arguments, description in calls:
        seconds, _ = measure_best_time(partial(function, *arguments), repeats=3)
        name = f"`{function.__name__}`"
        yield {"Call": name, "Input": description, "Time": format_duration(seconds)}


def run(settings: Settings) -> None:
    databases = {
        task.name: (Database.from_sequences(task.sequences), task.min_count)
        for task, _ in load_database_tasks(settings)
    }
    write_table(
        settings,
        "mining_growth",
        "How mining scales",
        "## Two threads",
        f"The minimum count is decreased until `mine` takes {MIN_SERIAL_SECONDS} s on one thread.",
        list(measure_thread_scaling(settings, databases)),
        "## Ten times the sequences",
        "Memory is the peak that the call adds. The time ratio compares a row with the row above.",
        f"Generated clicks, from an event table to stored patterns at support {CLICK_SUPPORT}:",
        list(measure_click_scaling(settings)),
        "`mine` on real databases, with the sequences and the minimum count multiplied alike:",
        list(measure_database_scaling(settings, databases)),
        "## Conversions and containment",
        list(measure_conversions(settings)),
        threads="1 unless stated",
    )
