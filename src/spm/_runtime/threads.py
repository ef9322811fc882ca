"""Runs native work on threads, so that the calling thread can receive Ctrl-C."""

import math
import os
import threading
from collections.abc import Callable
from contextvars import ContextVar

from spm._validation.errors import InputError, InterfaceText, Parameter
from spm._validation.parameters import check_integer

_POLL_SECONDS = 0.05
MAX_THREADS = 256

# Only the main thread receives Ctrl-C. A task on another thread polls this event.
task_cancelled: ContextVar[threading.Event | None] = ContextVar("task_cancelled", default=None)


def raise_if_cancelled() -> None:
    """Raise `KeyboardInterrupt` if the call that started the current task has ended."""
    cancelled = task_cancelled.get()
    if cancelled is not None and cancelled.is_set():
        raise KeyboardInterrupt


def get_thread_count(n_jobs: int | None) -> int:
    """Apply scikit-learn's convention: None is one thread, -1 is every core, -2 all but one."""
    if n_jobs is None:
        return 1
    thread_count = check_integer("n_jobs", n_jobs, minimum=-math.inf)
    if thread_count == 0:
        raise InputError(
            t"{Parameter('n_jobs', n_jobs)} must be {InterfaceText('None, ')}a number of threads, "
            t"or -1 for every core."
        )
    if thread_count < 0:
        thread_count = max(1, (os.process_cpu_count() or 1) + 1 + thread_count)
    return min(thread_count, MAX_THREADS)


def run_threads(
    work: Callable[[int], object],
    n_threads: int,
    stop: Callable[[], object],
    poll: Callable[[], object] = lambda: None,
) -> None:
    """Call `work(0)` to `work(n_threads - 1)` concurrently, and `poll` until all have returned.

    After an interrupt or an exception in `work` or `poll`, `stop` is called, the threads are
    joined, and the exception is raised.
    """
    # Imported on use, because this import takes longer than a small search.
    from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

    raise_if_cancelled()
    with ThreadPoolExecutor(n_threads, thread_name_prefix="spm") as executor:
        try:
            try:
                pending = {executor.submit(work, index) for index in range(n_threads)}
            except RuntimeError as error:  # the thread's stack could not be allocated
                raise MemoryError("Not enough memory to start a thread.") from error
            while pending:
                finished, pending = wait(pending, _POLL_SECONDS, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                if pending:
                    raise_if_cancelled()
                    poll()
        except BaseException:
            stop()
            raise


def run_blocks(
    work: Callable[[int, int], object], size: int, block_size: int, n_jobs: int | None
) -> None:
    """Call `work(start, end)` for each block of `range(size)`. Ctrl-C acts between blocks."""
    starts = range(0, size, block_size)
    pending_starts = iter(starts)
    lock = threading.Lock()
    stopped = threading.Event()

    def process_blocks(_thread_index: int) -> None:
        while not stopped.is_set():
            with lock:
                start = next(pending_starts, None)
            if start is None:
                return
            raise_if_cancelled()
            work(start, min(start + block_size, size))

    n_threads = min(get_thread_count(n_jobs), len(starts))
    if n_threads <= 1:
        process_blocks(0)
    else:
        run_threads(process_blocks, n_threads, stopped.set)
