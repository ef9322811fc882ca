import _thread
import threading

import joblib
import pytest

import spm
from spm._runtime.tasks import run_tasks
from spm._runtime.threads import run_blocks, run_threads


def multiply(factor, number):
    return factor * number


@pytest.mark.parametrize("n_jobs", [None, 1, 3, -1])
def test_results_are_in_task_order(n_jobs):
    assert run_tasks(multiply, 2, range(20), n_jobs, "test") == list(range(0, 40, 2))


def test_threads_are_used_unless_a_backend_is_chosen():
    completed = []
    run_tasks(list.append, completed, range(4), 2, "test")
    assert sorted(completed) == [0, 1, 2, 3]
    with joblib.parallel_config("loky", n_jobs=2):
        run_tasks(list.append, completed, range(4), None, "test")
    assert len(completed) == 4


def block_in_thread(stopped):
    run_threads(lambda _: stopped.wait(30), 1, stopped.set)


def run_slow_blocks(stopped):
    try:
        run_blocks(lambda *_: stopped.wait(0.01), 3000, 1, None)
    except KeyboardInterrupt:
        stopped.set()


def run_native_search(stopped):
    db = spm.SequenceDatabase.from_expression([range(60)] * 2)
    try:
        spm.count(db, min_count=2, work_limit=10**11)
    except KeyboardInterrupt:
        stopped.set()


@pytest.mark.parametrize("work", [block_in_thread, run_slow_blocks, run_native_search])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_interrupt_or_error_stops_work_on_other_threads(work, error):
    stopped = threading.Event()

    def run_task(_, number):
        if number == 0:
            return work(stopped)
        stopped.wait(0.1)
        return _thread.interrupt_main() if error is KeyboardInterrupt else 1 / 0

    with pytest.raises(error):
        run_tasks(run_task, None, range(2), 2, "test")
    assert stopped.wait(10)
