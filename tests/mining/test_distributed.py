"""One search on a Dask cluster. These tests start their own scheduler and workers, on loopback."""

import os
import pickle
import random
import signal

import numpy as np
import pytest
from reference.local_cluster import start_cluster  # skips this module without Dask
from reference.mining_cases import (
    SEEDS,
    draw_bounds,
    draw_item_constraints,
    draw_min_count,
    generate_event_case,
    generate_expression_case,
    generate_sequence_case,
)

import spm
from spm._runtime.cluster import active_cluster
from spm._runtime.dask_backend import DaskCluster
from spm.mining import _distributed

X, y = spm.datasets.load_breast_grade()
GENES = spm.SequenceDatabase.from_expression(X.iloc[:, :42], gap=0.1)


@pytest.fixture(scope="module")
def cluster():
    with start_cluster(2) as local_cluster:
        yield local_cluster


@pytest.fixture
def submitted_requests(monkeypatch):
    """Shortens the calls, so that small searches use the cluster, and records each request."""
    monkeypatch.setattr(_distributed, "_LOCAL_SECONDS", 0)
    monkeypatch.setattr(_distributed, "_CALL_SECONDS", 0.01)
    monkeypatch.setattr(_distributed, "_SHORT_CALL_SECONDS", 0.005)
    monkeypatch.setattr(_distributed, "_SLICE_WORK", 1)
    requests = []
    submit = DaskCluster.submit

    def record_request(self, function, shared, request):
        requests.append(request)
        return submit(self, function, shared, request)

    monkeypatch.setattr(DaskCluster, "submit", record_request)
    return requests


@pytest.fixture
def simulated_cluster(monkeypatch):
    """Runs the remote calls in this process: one batch each, in random order, through pickle."""
    for name in ("_LOCAL_SECONDS", "_MIN_SEARCH_TO_SETUP_RATIO"):
        monkeypatch.setattr(_distributed, name, 0)
    rng = random.Random(0)

    def run_calls(self, ranges, create_request, process_result):
        contexts = [pickle.loads(pickle.dumps(self._context)) for _ in range(2)]
        while ranges:
            ranges.rotate(rng.randrange(len(ranges)))
            request = pickle.loads(pickle.dumps(create_request(rng.choice([0, 0, 1e-4]))))
            result = _distributed.search_task_range(rng.choice(contexts), request)
            process_result(request, pickle.loads(pickle.dumps(result)))

    monkeypatch.setattr(_distributed.DistributedSearch, "_run_remote_calls", run_calls)
    return lambda: active_cluster.set(object())


@pytest.mark.parametrize("seed", SEEDS[:10])
@pytest.mark.parametrize(
    "generate_case", [generate_expression_case, generate_sequence_case, generate_event_case]
)
def test_any_division_into_calls_gives_the_local_result(generate_case, seed, simulated_cluster):
    rng = random.Random(seed)
    case = generate_case(rng)
    db = case.db
    constraints = draw_bounds(rng, case) | draw_item_constraints(rng, db)
    min_count = draw_min_count(rng, db)
    labels = np.arange(len(db)) % 2

    def run_searches():
        return [
            spm.mine(db, min_count=min_count),
            spm.mine(db, min_count=min_count, min_length=2, **constraints),
            spm.mine(db, min_count=min_count, kind="closed"),
            spm.mine(db, min_count=min_count, top_k=7),
            spm.count(db, min_count=min_count, kind="maximal", max_length=3),
            len(db) > 1 and spm.rank_patterns(db, labels, k=5, **constraints),
        ]

    expected = run_searches()
    with simulated_cluster():
        assert run_searches() == expected


def test_workers_return_the_local_result(cluster, submitted_requests, monkeypatch):
    shared_values = []
    share = DaskCluster.share
    monkeypatch.setattr(
        DaskCluster, "share", lambda self, value: shared_values.append(value) or share(self, value)
    )
    searches = [
        lambda: spm.mine(GENES, 0.6).to_frame().values.tolist(),
        lambda: spm.count(GENES, 0.4),
        lambda: spm.rank_patterns(GENES, y),
    ]
    for search in searches:
        expected = search()
        submitted_requests.clear()
        shared_values.clear()
        with spm.cluster(cluster.scheduler_address):
            assert search() == expected
        assert len(submitted_requests) > 1
        assert len(shared_values) == 1


def test_a_short_search_stays_local(cluster, monkeypatch):
    monkeypatch.delattr(DaskCluster, "share")
    with spm.cluster(cluster.scheduler_address):
        assert spm.count(GENES, 0.9, max_length=1) == 42


def test_limits_apply_to_the_whole_search(cluster, submitted_requests):
    n_patterns = spm.count(GENES, 0.5)
    with spm.cluster(cluster.scheduler_address):
        assert len(spm.mine(GENES, 0.5, pattern_limit=n_patterns)) == n_patterns
        with pytest.raises(spm.LimitError, match="pattern_limit"):
            spm.mine(GENES, 0.5, pattern_limit=n_patterns - 1)
        with pytest.raises(spm.LimitError, match="work_limit"):
            spm.count(GENES, 0.01, work_limit=30_000_000)


def test_a_killed_worker_loses_nothing(cluster, submitted_requests, monkeypatch):
    expected = spm.mine(GENES, 0.3)
    pid = next(iter(cluster.workers.values())).pid
    submit = DaskCluster.submit

    def submit_and_kill(self, *arguments):
        future = submit(self, *arguments)
        if len(submitted_requests) == 6:
            os.kill(pid, signal.SIGKILL if os.name == "posix" else signal.SIGTERM)
        return future

    monkeypatch.setattr(DaskCluster, "submit", submit_and_kill)
    with spm.cluster(cluster.scheduler_address):
        actual = spm.mine(GENES, 0.3)
    assert len(submitted_requests) > 6
    np.testing.assert_array_equal(actual.counts, expected.counts)
    assert actual[::97] == expected[::97]
