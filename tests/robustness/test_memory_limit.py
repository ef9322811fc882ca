"""Out of memory, a call raises MemoryError, and the process continues."""

import subprocess
import sys

import pytest

pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.skipif(sys.platform != "linux", reason="needs an enforced address-space limit"),
]

# Several limits, so that different allocations are the first to fail.
SCRIPT = """
import resource
import numpy as np, psutil, spm
from spm import SequenceDatabase, contains, mine, rank_patterns

X = np.arange(60) + np.random.default_rng(0).normal(0, 1, (40, 60))
expression = SequenceDatabase.from_expression(X, gap=0.1)
sequences = SequenceDatabase.from_sequences(np.argsort(X).tolist())
tall = SequenceDatabase.from_expression(np.tile(X[:, :18], (1000, 1)))
patterns = mine(SequenceDatabase.from_expression(X[:, :18]), 0.1)
huge = np.broadcast_to(X[:, :1], (40, 20_000_000))
calls = [
    lambda: mine(expression, 0.4, pattern_limit=None),
    lambda: mine(expression, 0.4, pattern_limit=None, n_jobs=2),
    lambda: mine(sequences, 0.4, pattern_limit=None, n_jobs=2),
    lambda: mine(expression, 0.4, top_k=10**9, pattern_limit=None),
    lambda: rank_patterns(expression, np.arange(40) % 2, k=10**9, work_limit=None),
    lambda: contains(tall, patterns),
    lambda: SequenceDatabase.from_expression(huge),
]
_, unlimited = resource.getrlimit(resource.RLIMIT_AS)
for megabytes in 1, 12, 30:
    for number, call in enumerate(calls):
        limit = psutil.Process().memory_info().vms + megabytes * 2**20
        resource.setrlimit(resource.RLIMIT_AS, (limit, unlimited))
        try:
            call()
            print("call", number, "ended under a limit of", megabytes)
        except MemoryError:
            pass
        resource.setrlimit(resource.RLIMIT_AS, (unlimited, unlimited))
print(spm.count(SequenceDatabase.from_expression([[1, 2, 3]]), 1.0))
"""


def test_calls_raise_memory_error_and_later_ones_work(monkeypatch):
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")  # else each thread has 64 MB reserved in advance
    process = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (process.returncode, process.stderr, process.stdout) == (0, "", "7\n")


FIRST_USE = """
import resource
import psutil
from spm import SequenceDatabase, count

db = SequenceDatabase.from_sequences([[1, 2]])
_, unlimited = resource.getrlimit(resource.RLIMIT_AS)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms, unlimited))
try:
    count(db, 1.0)
except MemoryError:
    resource.setrlimit(resource.RLIMIT_AS, (unlimited, unlimited))
    print(count(db, 1.0))
"""


def test_no_memory_to_load_native_code_is_a_memory_error():
    process = subprocess.run([sys.executable, "-c", FIRST_USE], capture_output=True, text=True)
    assert (process.returncode, process.stderr, process.stdout) == (0, "", "3\n")
