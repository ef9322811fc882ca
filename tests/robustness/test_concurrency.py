"""Calls from several threads at once, on shared objects, equal the sequential results."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from robustness.entry_points import (
    ENTRY_POINTS,
    assert_same,
    from_expression,
    make_clicks,
    make_cohort,
    to_lists,
)

import spm

N_THREADS = 4
DATABASES = {
    "expression": lambda: from_expression(make_cohort(80, 24)[0]),
    "expression with a gap": lambda: from_expression(make_cohort(80, 24)[0], gap=10),
    "sequences": lambda: spm.SequenceDatabase.from_sequences(make_clicks()),
}


def run_concurrently(calls):
    """Each thread makes every call, starting from a different one."""
    start = threading.Barrier(N_THREADS)

    def make_all_calls(thread):
        start.wait()
        order = np.roll(np.arange(len(calls)), thread)
        return {index: calls[index]() for index in order}

    with ThreadPoolExecutor(N_THREADS) as pool:
        results = list(pool.map(make_all_calls, range(N_THREADS)))
    return [[result[index] for index in range(len(calls))] for result in results]


def make_search_calls(db):
    y = np.arange(len(db)) % 2
    patterns = spm.mine(db, 0.3)
    return [
        lambda: to_lists(spm.mine(db, 0.15)),
        lambda: to_lists(spm.mine(db, 0.15, n_jobs=2)),
        lambda: to_lists(spm.mine(db, 0.2, kind="closed")),
        lambda: to_lists(spm.mine(db, 0.2, kind="maximal", n_jobs=2)),
        lambda: to_lists(spm.mine(db, top_k=200)),
        lambda: spm.count(db, 0.1),
        lambda: [to_lists(best) for best in spm.rank_patterns(db, y, min_support=0.2).values()],
        lambda: spm.contains(db, patterns),
        lambda: patterns.to_frame(),
    ]


@pytest.mark.parametrize("database", DATABASES.values(), ids=DATABASES)
def test_searches_share_one_database(database):
    sequential_results = [call() for call in make_search_calls(database())]
    # A new database, so that its lazy initialization is concurrent too.
    for results in run_concurrently(make_search_calls(database())):
        for actual, expected in zip(results, sequential_results, strict=True):
            assert_same(actual, expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_entry_shares_one_matrix_and_its_fitted_models():
    calls = [partial(entry_point, *make_cohort()) for entry_point in ENTRY_POINTS.values()]
    sequential_results = [call() for call in calls]
    for results in run_concurrently(calls):
        for actual, expected in zip(results, sequential_results, strict=True):
            assert_same(actual, expected)
