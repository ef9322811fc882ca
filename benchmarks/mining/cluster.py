"""One search on a local Dask cluster of two single-thread workers, against one thread."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import spm
from benchmarks.datasets.mining_inputs import load_reference_matrix
from benchmarks.harness import Settings, format_duration, format_ratio, write_table

# With these counts, each search takes 20 to 30 s on one thread.
GENE_MIN_COUNT = 6
SEQUENCE_MIN_COUNT = 22
QUICK_MIN_COUNT = 72


def measure_time(search: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = search()
    return time.perf_counter() - start, result


def summarize_result(result: int | spm.PatternSet) -> tuple[Any, ...]:
    """The number of patterns and, if they are stored, their counts and a sample in order."""
    if isinstance(result, int):
        return (result,)
    return len(result), hash(result.counts.tobytes()), result[:: 1 + len(result) // 1000]


def run(settings: Settings) -> None:
    from distributed import LocalCluster

    X = load_reference_matrix(50)
    genes = spm.SequenceDatabase.from_expression(X)
    sequences = spm.SequenceDatabase.from_sequences(next(genes.sequences(i)) for i in range(len(X)))
    searches = {
        "`count`, 50 genes": (partial(spm.count, genes, work_limit=None), GENE_MIN_COUNT),
        "`mine`, closed, the same data as sequences": (
            partial(spm.mine, sequences, kind="closed", work_limit=None),
            SEQUENCE_MIN_COUNT,
        ),
    }
    rows = []
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=not settings.quick,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=None,
        silence_logs=logging.CRITICAL,
    ) as cluster:
        for name, (search, full_min_count) in searches.items():
            min_count = QUICK_MIN_COUNT if settings.quick else full_min_count
            run_search = partial(search, min_count=min_count)
            serial_seconds, result = measure_time(run_search)
            expected = summarize_result(result)
            with spm.cluster(cluster.scheduler_address):
                cluster_seconds, result = measure_time(run_search)
            if summarize_result(result) != expected:
                raise RuntimeError(f"The cluster returned a different result for {name}.")
            rows.append(
                {
                    "Search": name,
                    "Count": min_count,
                    "Patterns": expected[0],
                    "One thread": format_duration(serial_seconds),
                    "Two workers": format_duration(cluster_seconds),
                    "Speedup": format_ratio(serial_seconds / cluster_seconds),
                }
            )
    write_table(
        settings,
        "mining_cluster",
        "One search on a cluster",
        "80 grade-3 tumours of the bundled cohort. The scheduler, the caller and two single-thread "
        "worker processes share one machine and communicate over loopback. Each time is one call, "
        "and includes sending the database and receiving the results, which were equal.",
        rows,
        threads="1 per worker",
        packages=["distributed"],
    )
