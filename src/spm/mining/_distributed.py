"""Runs one search on a Dask cluster.

A remote call searches a contiguous range of tasks for a limited time, and returns its results and
the tasks that remain. It has no side effects, so Dask can repeat the calls of a lost worker. The
caller checks the limits after each call, and no worker runs long after an error or Ctrl-C.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spm._core import Search
from spm._native.search.interfaces import Collector
from spm._runtime.progress import Progress
from spm._runtime.threads import raise_if_cancelled
from spm.mining._encoding.protocol import EncodedDatabase
from spm.mining._limits import check_stack_size, check_work
from spm.mining._query import Query
from spm.mining._scheduler import Task, create_searches

if TYPE_CHECKING:
    from spm._runtime.dask_backend import DaskCluster

_LOCAL_SECONDS = 0.5  # a search that ends within this time does not use the cluster
_CALL_SECONDS = 0.5
_SHORT_CALL_SECONDS = 0.05  # while there are too few task ranges for all worker threads
_MIN_SEARCH_TO_SETUP_RATIO = 4  # extends a call whose projection of the prefix was slow
_CALLS_PER_THREAD = 2  # one runs and one is queued, which hides the scheduler's latency
_SLICE_WORK = 1_000_000


class CallRequest(NamedTuple):
    tasks: list[Task]  # contiguous and in lexicographic order
    create_collector: Callable[[], Collector]
    length_range: tuple[int, int]  # inclusive
    duration: float  # in seconds


class CallResult(NamedTuple):
    collector: Any  # the results of the processed part of the range
    remaining_ranges: list[list[Task]]
    work_by_group: Counter[int]
    n_visited: int


@dataclass
class SearchContext:
    """The inputs of a search. Each process receives them once, and each thread projects once."""

    data: EncodedDatabase
    query: Query
    class_indices: Sequence[NDArray[np.intp]] | None
    _thread_state: threading.local = field(default_factory=threading.local)

    def __reduce__(self) -> tuple[Any, ...]:
        return SearchContext, (self.data, self.query, self.class_indices)

    def get_search(self) -> Search:
        if not hasattr(self._thread_state, "search"):
            [self._thread_state.search] = create_searches(
                self.data, self.query, 1, self.class_indices
            )
        search: Search = self._thread_state.search
        return search


class DistributedSearch:
    """The counterpart of `Scheduler` on a cluster. Collectors must be picklable."""

    def __init__(
        self,
        cluster: DaskCluster,
        data: EncodedDatabase,
        query: Query,
        class_indices: Sequence[NDArray[np.intp]] | None = None,
    ) -> None:
        self.query = query
        self.n_visited = 0
        self._cluster = cluster
        self._context = SearchContext(data, query, class_indices)
        self._context_future: Any = None

    def run_tasks(
        self,
        label: str,
        get_collector_factory: Callable[[], Callable[[], Collector]],
        merge_collector: Callable[[Task, Any], object],
        length_range: tuple[int, int] | None = None,
    ) -> None:
        """Search all groups, by default for the query's range of lengths.

        Each call fills a new collector, from the picklable factory that `get_collector_factory`
        returns when the call is submitted. `merge_collector(first_task, collector)` receives it,
        and may raise an exception to end the run.
        """
        query = self.query
        lengths = length_range or (query.min_length, query.max_length)
        n_groups = self._context.get_search().projection.n_groups
        ranges = deque([list(map(Task, range(n_groups)))])
        work_by_group: Counter[int] = Counter()

        def create_request(duration: float) -> CallRequest:
            return CallRequest(ranges.popleft(), get_collector_factory(), lengths, duration)

        def process_result(request: CallRequest, result: CallResult) -> None:
            merge_collector(request.tasks[0], result.collector)
            ranges.extend(result.remaining_ranges)
            work_by_group.update(result.work_by_group)
            self.n_visited += result.n_visited
            max_work = max(work_by_group[group] for group in result.work_by_group)
            check_work(max_work, query.work_limit, self.n_visited)
            raise_if_cancelled()
            progress.show(self.n_visited)

        with Progress(label, unit=" patterns") as progress:
            request = create_request(_LOCAL_SECONDS)
            process_result(request, search_task_range(self._context, request))
            if ranges:
                self._run_remote_calls(ranges, create_request, process_result)

    def _run_remote_calls(
        self,
        ranges: deque[list[Task]],
        create_request: Callable[[float], CallRequest],
        process_result: Callable[[CallRequest, CallResult], None],
    ) -> None:
        from distributed import as_completed

        from spm._runtime.dask_backend import get_result

        n_threads = self._cluster.wait_for_threads()
        if self._context_future is None:
            self._context_future = self._cluster.share(self._context)
        requests: dict[Any, CallRequest] = {}
        completed_futures = as_completed(loop=self._cluster.client.loop)
        try:
            while ranges or requests:
                max_calls = _CALLS_PER_THREAD * n_threads
                is_saturated = len(ranges) + len(requests) >= max_calls
                while ranges and len(requests) < max_calls:
                    request = create_request(_CALL_SECONDS if is_saturated else _SHORT_CALL_SECONDS)
                    future = self._cluster.submit(search_task_range, self._context_future, request)
                    requests[future] = request
                    completed_futures.add(future)
                future = next(completed_futures)
                process_result(requests.pop(future), get_result(future))
                # Workers can join or leave during the search.
                n_threads = max(1, sum(self._cluster.client.nthreads().values()))
        finally:
            for future in requests:
                future.release()


def search_task_range(context: SearchContext, request: CallRequest) -> CallResult:
    """Search the tasks in order, for about `request.duration` seconds."""
    start_time = time.monotonic()
    search = context.get_search()
    search.min_length, search.max_length = request.length_range
    collector = request.create_collector()
    tasks = deque(request.tasks)
    work_by_group: Counter[int] = Counter()
    initial_n_visited = search.n_visited
    remaining_ranges: list[list[Task]] = []
    deadline = None
    while tasks and (deadline is None or time.monotonic() < deadline):
        task = tasks.popleft()
        initial_work, task_n_visited = search.projection.work, search.n_visited
        search.start_task(collector, *task)
        is_complete = False
        while not is_complete and search.n_visited == task_n_visited:
            is_complete = search.run_slice(1)  # until the search is past the task's prefix
        if deadline is None:
            setup_seconds = time.monotonic() - start_time
            duration = max(request.duration, _MIN_SEARCH_TO_SETUP_RATIO * setup_seconds)
            deadline = start_time + duration
        while not is_complete and time.monotonic() < deadline:
            is_complete = search.run_slice(_SLICE_WORK)
            check_stack_size(search)
        work_by_group[task.group] += search.projection.work - initial_work
        if not is_complete:
            later_tasks = search.split_pending_tasks()
            remaining_ranges = [
                list(map(Task._make, part)) for part in (search.suspend_task(), later_tasks)
            ]
    unstarted_tasks = list(tasks)
    middle = len(unstarted_tasks) // 2
    remaining_ranges += [unstarted_tasks[:middle], unstarted_tasks[middle:]]
    remaining_ranges = [part for part in remaining_ranges if part]
    n_visited = search.n_visited - initial_n_visited
    return CallResult(collector, remaining_ranges, work_by_group, n_visited)
