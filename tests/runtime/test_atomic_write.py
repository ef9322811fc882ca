import signal
import subprocess
import sys

import pytest

from spm._runtime.atomic_write import write_atomically

TERMINATED_WRITE = """
import signal, sys
from spm._runtime.atomic_write import write_atomically

with write_atomically(sys.argv[1]) as path:
    path.write_text("partial")
    signal.raise_signal(int(sys.argv[2]))
"""


@pytest.fixture
def target(tmp_path):
    path = tmp_path / "table.tsv"
    path.write_text("old")
    return path


def read_directory(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def test_a_read_only_file_is_not_replaced(target):
    target.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"), write_atomically(target) as path:
        path.write_text("new")
    assert read_directory(target.parent) == {"table.tsv": "old"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_sigterm_removes_the_temporary_file_and_still_terminates(target):
    command = [sys.executable, "-c", TERMINATED_WRITE, target, str(signal.SIGTERM.value)]
    assert subprocess.run(command).returncode == -signal.SIGTERM
    assert read_directory(target.parent) == {"table.tsv": "old"}


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.default_int_handler])
def test_the_signal_handler_is_unchanged_afterwards(target, handler):
    previous_handler = signal.signal(signal.SIGTERM, handler)
    with write_atomically(target) as path:
        path.write_text("new")
    assert signal.signal(signal.SIGTERM, previous_handler) == handler
    assert read_directory(target.parent) == {"table.tsv": "new"}
