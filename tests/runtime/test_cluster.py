"""These tests start a scheduler and two worker processes of their own, on loopback."""

import os
import signal
import socket
import sys

import pandas as pd
import pytest
from reference.local_cluster import start_cluster
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import spm
from spm._runtime.tasks import run_tasks

distributed = pytest.importorskip("distributed")
X, y = spm.datasets.load_breast_grade()


@pytest.fixture(scope="module")
def cluster():
    with start_cluster(2) as local_cluster:
        yield local_cluster


def get_worker_pids(cluster):
    return {nanny.pid for nanny in cluster.workers.values()}


def assert_same_tables(remote, local):
    assert list(remote.tables()) == list(local.tables())
    for name, table in local.tables().items():
        pd.testing.assert_frame_equal(remote.tables()[name], table, check_exact=True)


def test_tasks_run_on_the_workers_and_their_errors_propagate(cluster):
    with spm.cluster(cluster.scheduler_address):
        pids = run_tasks(lambda *_: os.getpid(), None, range(8), None, "test")
        assert set(pids) <= get_worker_pids(cluster)
        with pytest.raises(ValueError, match="gap"):
            spm.evaluate(spm.PatternClassifier(gap=-1), X, y, n_rounds=2)
    assert run_tasks(lambda *_: os.getpid(), None, range(2), 2, "test") == [os.getpid()] * 2


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (spm.PatternClassifier(group_size=12), {"n_rounds": 4}),
        (make_pipeline(spm.InformationGainFilter(30), spm.SignatureClassifier()), {"cv": 3}),
        (ExtraTreesClassifier(5), {"n_rounds": 4}),
    ],
)
def test_rounds_and_folds_equal_local_ones(cluster, model, options):
    with spm.cluster(cluster.scheduler_address):
        remote = spm.evaluate(model, X, y, **options)
    assert_same_tables(remote, spm.evaluate(model, X, y, **options))


def test_draws_and_class_pairs_equal_local_ones(cluster):
    def run_experiments():
        model = spm.PatternClassifier(group_size=12)
        return spm.stability(model, X.iloc[:, :24], y, [20], n_draws=3), spm.find_markers(X, y)

    with spm.cluster(cluster.scheduler_address):
        stability, markers = run_experiments()
    local_stability, local_markers = run_experiments()
    pd.testing.assert_frame_equal(stability, local_stability, check_exact=True)
    assert_same_tables(markers, local_markers)


def test_workers_of_another_version_are_rejected(cluster, monkeypatch):
    monkeypatch.setattr(spm, "__version__", "99")
    with pytest.raises(ImportError, match="do not have spm 99"):
        spm.cluster(cluster.scheduler_address).__enter__()


def test_a_worker_killed_mid_run_changes_nothing(cluster, tmp_path):
    original_pids, marker_path = get_worker_pids(cluster), tmp_path / "victim"

    def kill_first_worker(X):
        # The first worker to get a round is the one that holds the cohort.
        if os.getpid() in original_pids:
            try:
                marker_path.touch(exist_ok=False)
            except FileExistsError:
                return X
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return X

    model = make_pipeline(FunctionTransformer(kill_first_worker), spm.SignatureClassifier())
    with spm.cluster(cluster.scheduler_address):
        remote = spm.evaluate(model, X, y, n_rounds=8)
    assert len(original_pids - get_worker_pids(cluster)) == 1
    assert_same_tables(remote, spm.evaluate(model, X, y, n_rounds=8))


def test_a_task_that_kills_every_worker_is_an_error_not_a_hang(cluster):
    cluster.wait_for_workers(2)
    cluster.scheduler.allowed_failures = 0
    client_pid = os.getpid()
    with spm.cluster(cluster.scheduler_address), pytest.raises(ChildProcessError, match="memory"):
        run_tasks(lambda *_: os.getpid() == client_pid or os._exit(1), None, [0], None, "test")


def test_a_scheduler_without_workers_is_an_error():
    with (
        start_cluster(0) as empty,
        spm.cluster(empty.scheduler_address, timeout=1),
        pytest.raises(TimeoutError, match="has no worker after 1 s"),
    ):
        spm.evaluate(spm.SignatureClassifier(), X, y)


def test_an_absent_scheduler_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # reserved by this test, and not listening
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=address):
            spm.cluster(address, timeout=0.1).__enter__()


@pytest.mark.parametrize("address", ["", "127.0.0.1", "127.0.0.1:port", 8786])
def test_a_malformed_address_is_rejected(address):
    with pytest.raises(ValueError, match="must have the form"):
        spm.cluster(address).__enter__()


def test_without_dask_only_an_address_is_an_error(monkeypatch):
    monkeypatch.delitem(sys.modules, "spm._runtime.dask_backend", raising=False)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with spm.cluster(None):
        pass
    with pytest.raises(ImportError, match=r'pip install "\.\[dask\]"'):
        spm.cluster("never used").__enter__()


def test_a_scikit_learn_loop_runs_on_the_cluster():
    with start_cluster(2) as cluster, spm.cluster(cluster.scheduler_address):
        scores = cross_val_score(
            DummyClassifier(), X, y, cv=2, scoring=lambda *_: os.getpid(), n_jobs=-1
        )
        assert set(scores) <= get_worker_pids(cluster)
        cluster.scheduler.allowed_failures = 0
        with pytest.raises(ChildProcessError, match="memory"):
            cross_val_score(DummyClassifier(), X, y, cv=2, scoring=lambda *_: os._exit(1))
