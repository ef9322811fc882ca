"""Runs independent tasks: on the active cluster, or else through joblib, by default on threads."""

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import joblib

from spm._runtime.cluster import active_cluster
from spm._runtime.progress import Progress
from spm._runtime.threads import get_thread_count, raise_if_cancelled, task_cancelled


class _CancellationEvent(threading.Event):
    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _CancellationEvent, ()  # another process receives a new event, which is never set


def run_tasks[Shared, Task, Result](
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Sequence[Task],
    n_jobs: int | None,
    label: str,
    unit: str = "it",
) -> list[Result]:
    """Compute `[function(shared, task) for task in tasks]` in parallel, with a progress bar.

    After Ctrl-C or an exception in a task, native work on the other threads stops too.
    """
    n_workers = None if n_jobs is None else get_thread_count(n_jobs)  # None: see parallel_config
    cancelled = _CancellationEvent()
    run_task = partial(_run_task, function, cancelled)
    cluster = active_cluster.get()
    map_tasks = partial(_map_with_joblib, n_workers) if cluster is None else cluster.map_tasks
    results: list[Result] = []
    try:
        with Progress(label, len(tasks), unit) as progress:
            for result in map_tasks(run_task, shared, tasks):
                results.append(result)
                progress.show(len(results))
                raise_if_cancelled()
    finally:
        cancelled.set()
    return results


def _map_with_joblib(
    n_workers: int | None, function: Callable[..., Any], shared: object, tasks: Iterable[object]
) -> Iterable[Any]:
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    return_as = "generator" if backend.supports_return_generator else "list"
    parallel = joblib.Parallel(n_workers, prefer="threads", return_as=return_as)
    return parallel(joblib.delayed(function)(shared, task) for task in tasks)


def _run_task(
    function: Callable[..., Any], cancelled: threading.Event, shared: object, task: object
) -> Any:
    # Loops inside a task run where the task does. Dask would distribute each tree of a forest.
    with (
        task_cancelled.set(task_cancelled.get() or cancelled),
        active_cluster.set(None),
        joblib.parallel_config("threading", n_jobs=1),
    ):
        raise_if_cancelled()
        return function(shared, task)
