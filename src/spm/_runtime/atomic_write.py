"""Atomic file replacement that leaves no temporary file behind."""

import errno
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

type StrPath = str | os.PathLike[str]

_TERMINATION_SIGNALS = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP")]
_WRITE_PERMISSION_BITS = 0o222
_temporary_paths: set[Path] = set()


@contextmanager
def write_atomically(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block ends without an exception."""
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # a pipe or device is written in place, and a directory fails by name
        return
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its directory does not exist.")
    check_writable(path)
    # The suffix is preserved, because writers infer format and compression from it.
    temporary_path = target.with_name(f".{os.urandom(4).hex()}.{target.name}")
    with remove_on_exit(temporary_path):
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)


def check_writable(path: StrPath) -> None:
    """Raise `PermissionError` if `path` is a read-only file, which a rename would still replace."""
    # os.access is always true for root, so the mode is tested too.
    if os.path.isfile(path) and not (
        os.stat(path).st_mode & _WRITE_PERMISSION_BITS and os.access(path, os.W_OK)
    ):
        raise PermissionError(errno.EACCES, "The file is read-only", os.fspath(path))


@contextmanager
def remove_on_exit(path: Path) -> Iterator[None]:
    """Remove a temporary file or directory when the block ends, or on SIGTERM or SIGHUP.

    Only the main thread can install a signal handler, and an application's own is not replaced.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    handled_signals = [
        number
        for number in _TERMINATION_SIGNALS
        if is_main_thread and signal.getsignal(number) == signal.SIG_DFL
    ]
    _temporary_paths.add(path)
    try:
        for number in handled_signals:
            signal.signal(number, _handle_termination)
        yield
    finally:
        _remove_path(path)
        _temporary_paths.discard(path)
        for number in handled_signals:
            signal.signal(number, signal.SIG_DFL)


def _handle_termination(number: int, _frame: object) -> None:
    for path in list(_temporary_paths):
        _remove_path(path)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
