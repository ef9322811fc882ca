"""From an event log on disk to a database, beside pyarrow's read, dictionary encoding and sort."""

import multiprocessing
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip
from pyarrow import csv, parquet

import spm
from benchmarks.harness import (
    Settings,
    format_duration,
    format_megabytes,
    format_ratio,
    write_table,
)
from benchmarks.harness.resource_usage import measure_call

EVENTS_PER_USER, PAGE_COUNT = 20, 2000
DAY_FIRST_FORMAT = "%d/%m/%Y %H:%M:%S"
PRELOADED_MODULES = [
    __name__,
    "spm.io.events",
    "spm.mining.database",
    "spm.mining._events.encoding",
]

type Loader = Callable[[Path], tuple[int, int]]


def generate_log(event_count: int) -> pa.Table:
    """Clicks over a year, to the second, with text ids and Zipf page popularity."""
    generator = np.random.default_rng(0)
    user_numbers = generator.choice(2**32, event_count // EVENTS_PER_USER, replace=False)
    users = pa.array([f"user_{number:x}" for number in user_numbers])
    pages = pa.array([f"page_{number}" for number in range(PAGE_COUNT)])
    seconds = 1_700_000_000 + generator.integers(0, 365 * 86_400, event_count)
    return pa.table(
        {
            "user": users.take(generator.integers(0, len(users), event_count)),
            "timestamp": seconds.astype("datetime64[s]"),
            "page": pages.take((generator.zipf(1.3, event_count) - 1) % PAGE_COUNT),
        }
    )


def write_logs(directory: Path, event_count: int) -> Iterator[tuple[str, str, Path]]:
    """Write one file at a time, and yield its format, row order and path."""
    log = generate_log(event_count)
    csv_path, parquet_path = directory / "log.csv", directory / "log.parquet"
    options = csv.WriteOptions(quoting_style="none")
    for order, keys in {
        "random": [],
        "by user": ["user", "timestamp"],
        "by time": ["timestamp"],
    }.items():
        log = log.sort_by([(key, "ascending") for key in keys]) if keys else log
        csv.write_csv(log, csv_path, options)
        yield "CSV", order, csv_path
        parquet.write_table(log, parquet_path)
        yield "Parquet", order, parquet_path
    gzip_path = directory / "log.csv.gz"
    gzip_path.write_bytes(igzip.compress(csv_path.read_bytes()))
    yield "CSV, gzipped", "by time", gzip_path
    log = log.set_column(1, "timestamp", pc.strftime(log["timestamp"], DAY_FIRST_FORMAT))
    csv.write_csv(log, csv_path, options)
    yield "CSV, day-first dates", "by time", csv_path


def load_with_spm(path: Path) -> tuple[int, int]:
    db = spm.SequenceDatabase.from_events(spm.read_events(path))
    return len(db), len(db.items)


def load_with_pyarrow(path: Path) -> tuple[int, int]:
    if path.suffix == ".parquet":
        table = parquet.read_table(path, use_threads=False)
    else:
        conversion = csv.ConvertOptions(timestamp_parsers=[csv.ISO8601, DAY_FIRST_FORMAT])
        table = csv.read_csv(path, csv.ReadOptions(use_threads=False), convert_options=conversion)
    users, pages = (table[name].dictionary_encode().combine_chunks() for name in ("user", "page"))
    table = pa.table({"user": users.indices, "time": table["timestamp"], "page": pages.indices})
    table.sort_by([("user", "ascending"), ("time", "ascending")])
    return len(users.dictionary), len(pages.dictionary)


def measure_loader(load: Loader, path: Path) -> tuple[float, int, tuple[int, int]]:
    pa.set_cpu_count(1)
    pa.set_io_thread_count(1)
    return measure_call(lambda: load(path))


def run(settings: Settings) -> None:
    event_count, repeat_count = (20_000, 1) if settings.quick else (5_000_000, 2)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED_MODULES)
    rows = []
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as executor,
    ):
        for file_format, order, path in write_logs(Path(directory), event_count):
            loaders = [load_with_spm, load_with_pyarrow] * repeat_count
            results = [executor.submit(measure_loader, load, path).result() for load in loaders]
            assert len({counts for *_, counts in results}) == 1, results
            seconds, memory, _ = min(results[::2])
            baseline_seconds, baseline_memory, _ = min(results[1::2])
            rows.append(
                {
                    "File": file_format,
                    "Row order": order,
                    "spm": format_duration(seconds),
                    "pyarrow": format_duration(baseline_seconds),
                    "Time ratio": format_ratio(seconds / baseline_seconds),
                    "spm memory": format_megabytes(memory),
                    "pyarrow memory": format_megabytes(baseline_memory),
                }
            )
    write_table(
        settings,
        "event_loading",
        "Loading an event log",
        f"{event_count:,} generated events of {event_count // EVENTS_PER_USER:,} users and "
        f"{PAGE_COUNT:,} pages, with text ids. spm runs `read_events` and `from_events`. pyarrow "
        "reads the file, dictionary-encodes both ids and sorts the codes by user and time; it is "
        f"given the date format. Each figure is the faster of {repeat_count} runs, each in a new "
        "process. Memory is the peak that the call adds to the process.",
        rows,
        packages=["pandas", "pyarrow"],
    )
