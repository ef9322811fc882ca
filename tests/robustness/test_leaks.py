"""A thousand calls leave no memory, threads or open files behind."""

import ctypes
import gc
import platform
import sys

import psutil
import pytest
from robustness.entry_points import from_expression, get_fitted_estimator, make_clicks, make_cohort

import spm

pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="asks glibc what is allocated"),
]
N_CALLS = 1000
X, Y = make_cohort(12, 6)
SEQUENCES = make_clicks(12)


class MallocInfo(ctypes.Structure):
    """glibc's struct mallinfo."""

    _fields_ = (
        ("_before", ctypes.c_int * 4),
        ("mapped", ctypes.c_int),
        ("_between", ctypes.c_int * 2),
        ("on_heap", ctypes.c_int),
        ("_after", ctypes.c_int * 2),
    )


@pytest.fixture(scope="module", autouse=True)
def freeze_existing_objects():
    """Exclude existing objects from garbage collection, to make it fast."""
    gc.freeze()
    yield
    gc.unfreeze()


def measure_allocations():
    """Unlike resident memory, these counts show a leak of one small block a call."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo
    mallinfo.restype = MallocInfo
    info, process = mallinfo(), psutil.Process()
    return {
        "bytes": info.mapped + info.on_heap,
        "objects": sys.getallocatedblocks(),
        "handles": process.num_threads() + process.num_fds(),
    }


def make_sequence_database():
    return spm.SequenceDatabase.from_sequences(SEQUENCES)


def exceed_pattern_limit():
    with pytest.raises(spm.LimitError):
        spm.mine(make_sequence_database(), 0.5, pattern_limit=3)


def mine_and_use(db):
    actual = spm.mine(db, 0.6, n_jobs=2)
    return actual.to_strings(), spm.contains(db, actual[:5]), spm.matches(db, actual[0])


CALLS = {
    "expression": lambda: mine_and_use(from_expression(X, gap=10)),
    "sequences": lambda: mine_and_use(make_sequence_database()),
    "closed top-k": lambda: spm.mine(make_sequence_database(), 0.5, kind="closed", top_k=5),
    "count": lambda: spm.count(from_expression(X), 0.5),
    "ranking": lambda: spm.rank_patterns(from_expression(X), Y, k=5),
    "a search past its limit": exceed_pattern_limit,
    "filters": lambda: (spm.information_gain(X, Y), spm.bmi(X, Y)),
    "prediction": lambda: get_fitted_estimator(spm.SignatureClassifier, False).predict(
        make_cohort(4)[0]
    ),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_repeated_calls_do_not_leak_memory(call):
    def measure_growth(n_calls):
        before = measure_allocations()
        for _ in range(n_calls):
            call()
        return {name: amount - before[name] for name, amount in measure_allocations().items()}

    measure_growth(50)  # imports and caches
    # A leak grows in every interval, whereas a cache or a table that doubles grows in one.
    intervals = [measure_growth(N_CALLS // 2), measure_growth(N_CALLS // 2)]
    min_growth = {name: min(interval[name] for interval in intervals) for name in intervals[0]}
    assert min_growth["bytes"] < 24 * N_CALLS // 2  # glibc's smallest block is 32 bytes
    assert min_growth["objects"] < N_CALLS // 4
    assert (
        min_growth["handles"] <= 2
    )  # a joined thread may take a moment to leave the system's list
