"""Distributes a search over threads, and checks its limits between time slices."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spm._core import Search, mark_containment
from spm._native.search.interfaces import Collector
from spm._runtime.progress import Progress
from spm._runtime.threads import raise_if_cancelled, run_threads
from spm.mining._encoding.protocol import EncodedDatabase
from spm.mining._limits import check_stack_size, check_work
from spm.mining._query import Query

_SLICE_WORK = 4_000_000  # about 10 ms
_SHORT_SLICE_WORK = 100_000  # while another thread is idle
_MAX_EXTENSION = 2**32 - 1


class Task(NamedTuple):
    """The subtrees of the children of `prefix` from `first_extension` to `last_extension`."""

    group: int
    prefix: tuple[int, ...] = ()
    first_extension: int = 0
    last_extension: int = _MAX_EXTENSION

    def get_sort_key(self) -> tuple[int, ...]:
        """In this order, the tasks' patterns of each length are in lexicographic order."""
        return self.group, *self.prefix, self.first_extension


def create_searches(
    data: EncodedDatabase,
    query: Query,
    n_threads: int,
    class_indices: Sequence[NDArray[np.intp]] | None = None,
) -> list[Search]:
    """Create one search per thread, of all samples or of the samples of each class."""
    if query.required_items:
        class_indices = _select_samples_with_items(data, query.required_items, class_indices)
    create_projection = data.create_search_factory(query, class_indices)
    return [Search(create_projection(), query) for _ in range(n_threads)]


def _select_samples_with_items(
    data: EncodedDatabase, items: Sequence[int], class_indices: Sequence[NDArray[np.intp]] | None
) -> list[NDArray[np.intp]]:
    """Drop the samples that lack a required item. They support no result, only its prefixes."""
    has_item = np.zeros((len(items), data.n_samples), np.uint8)
    projection = data.create_containment_factory(Query(), items)()
    offsets = np.arange(len(items) + 1, dtype=np.int64)
    mark_containment(projection, np.array(items, np.uint32), offsets, has_item)
    has_all_items: Any = has_item.all(axis=0)
    # A projection requires at least one sample in each class.
    return [
        indices[has_all_items[indices]] if has_all_items[indices].any() else indices[:1]
        for indices in class_indices or [np.arange(data.n_samples)]
    ]


class Scheduler:
    """Runs tasks on one thread per search. While a thread is idle, the others split their tasks.

    `get_collector(thread, task)` returns the collector of a task. `after_slice(thread)` is called
    after each time slice, and may raise an exception to end the run.
    """

    def __init__(
        self,
        searches: list[Search],
        get_collector: Callable[[int, Task], Collector],
        after_slice: Callable[[int], object],
        work_limit: float,
        tasks: Iterable[Task] | None = None,
    ) -> None:
        self._searches = searches
        self._get_collector = get_collector
        self._after_slice = after_slice
        self._work_limit = work_limit
        self._n_groups = searches[0].projection.n_groups
        self._tasks = deque(map(Task, range(self._n_groups)) if tasks is None else tasks)
        self._work_by_group = [0] * self._n_groups
        self._condition = threading.Condition()  # guards _tasks and the two fields below
        self._n_idle_threads = 0
        self._is_stopped = False

    @property
    def n_visited(self) -> int:
        return sum(search.n_visited for search in self._searches)

    def run_tasks(self, label: str) -> None:
        """Run all tasks to completion, with a progress bar named `label`."""
        with Progress(label, unit=" patterns") as progress:

            def report_progress() -> None:
                raise_if_cancelled()
                n_started = max(0, self._n_groups - len(self._tasks))
                note = f"group {n_started}/{self._n_groups}" if self._n_groups > 1 else ""
                progress.show(self.n_visited, note)

            if len(self._searches) == 1:
                self._run_worker(0, report_progress)
            else:
                n_threads = len(self._searches)
                run_threads(self._run_worker, n_threads, self._stop_workers, report_progress)

    def _stop_workers(self) -> None:
        with self._condition:
            self._is_stopped = True
            self._condition.notify_all()

    def _run_worker(self, thread: int, report_progress: Callable[[], None] = lambda: None) -> None:
        search = self._searches[thread]
        while task := self._wait_for_task():
            previous_work = search.projection.work
            search.start_task(self._get_collector(thread, task), *task)
            is_complete = False
            while not (is_complete or self._is_stopped):
                is_complete = search.run_slice(
                    _SHORT_SLICE_WORK if self._n_idle_threads else _SLICE_WORK
                )
                self._after_slice(thread)
                self._work_by_group[task.group] += search.projection.work - previous_work
                previous_work = search.projection.work
                check_stack_size(search)
                check_work(self._work_by_group[task.group], self._work_limit, self.n_visited)
                report_progress()
                if self._n_idle_threads and not (is_complete or self._tasks):
                    with self._condition:
                        self._tasks.extend(map(Task._make, search.split_pending_tasks()))
                        self._condition.notify(len(self._tasks))

    def _wait_for_task(self) -> Task | None:
        """Return the next task, or None when all threads are idle or the run was stopped."""
        with self._condition:
            self._n_idle_threads += 1
            while not (self._tasks or self._is_stopped):
                if self._n_idle_threads == len(self._searches):
                    self._stop_workers()
                else:
                    for search in self._searches:
                        search.pause_slice()
                    self._condition.wait()
            self._n_idle_threads -= 1
            return None if self._is_stopped else self._tasks.popleft()
