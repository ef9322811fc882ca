"""Ctrl-C ends work that would otherwise run for hours, and leaves nothing running.

benchmarks/api/functions.py measures the latency.
"""

import gc
import signal
import threading
import time

import numpy as np
import pytest
from robustness.entry_points import from_expression, make_cohort, make_intractable_input

import spm

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
X, Y = make_intractable_input()
UNLIMITED = {"work_limit": None}


def make_sequence_database():
    return spm.SequenceDatabase.from_sequences(np.argsort(X).tolist())


def make_ungrouped_classifier(n_jobs=None):
    return spm.PatternClassifier(group_size=None, n_jobs=n_jobs, **UNLIMITED)


def evaluate_many_rounds(n_jobs):
    spm.evaluate(spm.SignatureClassifier(), X, Y, n_rounds=5000, n_jobs=n_jobs)


OPERATIONS = {
    "mine": lambda n: spm.mine(from_expression(X), 0.4, min_length=390, n_jobs=n),
    "mine closed": lambda n: spm.mine(from_expression(X, gap=0.1), 0.4, kind="closed", n_jobs=n),
    "mine maximal": lambda n: spm.mine(make_sequence_database(), 0.4, kind="maximal", n_jobs=n),
    "mine top-k": lambda n: spm.mine(make_sequence_database(), top_k=10, min_length=150, n_jobs=n),
    "count": lambda n: spm.count(from_expression(X, gap=0.1), 0.4, n_jobs=n, **UNLIMITED),
    "count sequences": lambda n: spm.count(make_sequence_database(), 0.4, n_jobs=n, **UNLIMITED),
    "rank_patterns": lambda n: spm.rank_patterns(from_expression(X), Y, n_jobs=n, **UNLIMITED),
    "fit": lambda n: make_ungrouped_classifier(n).fit(X, Y),
    "evaluate, inside a round": lambda n: spm.evaluate(make_ungrouped_classifier(), X, Y, n_jobs=n),
    "evaluate, between rounds": evaluate_many_rounds,
    "stability": lambda n: spm.stability(make_ungrouped_classifier(), X, Y, n_jobs=n),
}


@pytest.fixture
def schedule_interrupt():
    """A timer's signal, handled as Ctrl-C is. Unlike a thread, it fires while the GIL is held."""
    gc.disable()  # Python drops an interrupt that lands in a finalizer or in Hypothesis's callback
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_REAL, 0.15)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)
    gc.enable()


def wait_for_new_threads(previous_threads):
    deadline = time.monotonic() + 20
    while (
        new_threads := set(threading.enumerate()) - previous_threads
    ) and time.monotonic() < deadline:
        time.sleep(0.01)
    return new_threads


@pytest.fixture(scope="module", autouse=True)
def import_all_modules():
    """An interrupted import would leave a module partly initialized."""
    for model in make_ungrouped_classifier(), spm.SignatureClassifier():
        spm.evaluate(model, *make_cohort(), n_rounds=2, n_jobs=2)
    spm.stability(make_ungrouped_classifier(), *make_cohort(), sizes=[6], n_draws=2)


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_ctrl_c_stops(operation, n_jobs, schedule_interrupt):
    threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        schedule_interrupt()
        operation(n_jobs)
    assert not wait_for_new_threads(threads)
    assert spm.count(from_expression([[1, 2, 3]]), 1.0) == 7
