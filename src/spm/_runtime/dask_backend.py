"""Runs tasks on Dask, and converts its failures to errors that name a remedy."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import cloudpickle
import dask
from distributed import Client, Future, KilledWorker
from distributed.comm import resolve_address
from joblib.parallel import ParallelBackendBase

import spm
from spm._validation.errors import InputError, Parameter
from spm._validation.messages import format_values


@dataclass(frozen=True)
class DaskCluster:
    """A connected client, and the seconds to wait for its first worker."""

    client: Client
    timeout: float

    def wait_for_threads(self) -> int:
        """Wait until there is a worker, and return the number of threads on all workers."""
        if not self.client.nthreads():
            try:
                # A pending task also makes an adaptive cluster start a worker.
                self.client.submit(int, pure=False).result(self.timeout)
            except TimeoutError:
                raise TimeoutError(
                    f"The Dask scheduler has no worker after {self.timeout:g} s. "
                    "Start some with `dask worker`."
                ) from None
        return max(1, sum(self.client.nthreads().values()))

    def share(self, value: object) -> Future:
        """Send `value` once, and return a future that tasks receive as the value.

        Scattered data would be lost with its worker. This is the result of a task, which the
        scheduler can recompute.
        """
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            return self.client.submit(cloudpickle.loads, cloudpickle.dumps(value), pure=False)

    def submit(self, function: Callable[..., Any], shared: Future, task: object) -> Future:
        """Schedule `function(shared value, task)`."""
        # Dask would search a task that is a list or tuple for futures and keys.
        return self.client.submit(_call, cloudpickle.dumps((function, task)), shared, pure=False)

    def map_tasks(
        self, function: Callable[..., Any], shared: object, tasks: Iterable[object]
    ) -> Iterator[Any]:
        """Yield `function(shared, task)` in task order. Closing it cancels the remaining tasks."""
        self.wait_for_threads()
        shared_future = self.share(shared)
        futures = [self.submit(function, shared_future, task) for task in tasks]
        try:
            yield from map(get_result, futures)
        finally:
            for future in futures:
                future.release()


class JoblibBackend(ParallelBackendBase):
    """Runs scikit-learn's own loops, such as `GridSearchCV`, on the cluster.

    joblib's "dask" backend waits indefinitely for a task that killed its workers.
    """

    default_n_jobs = -1
    supports_retrieve_callback = True

    def __init__(self, cluster: DaskCluster) -> None:
        super().__init__()
        self._cluster = cluster

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        return self._cluster.wait_for_threads()

    def submit(self, func: Callable[[], Any], callback: Callable[[Future], object]) -> Future:
        future = self._cluster.submit(lambda batch, _: batch(), self._cluster.share(func), None)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Future) -> Any:
        return get_result(out)


def get_result(future: Future) -> Any:
    """Wait for the result of a task, or raise its exception."""
    try:
        return future.result()
    except KilledWorker as error:
        raise ChildProcessError(
            "A task killed several Dask workers in turn, most likely for lack of memory. "
            "See the workers' logs, and start them with more memory or fewer threads."
        ) from error
    except CancelledError as error:
        raise ConnectionError("The Dask scheduler was lost, or cancelled the work.") from error


@contextmanager
def connect(address: str, timeout: float) -> Iterator[DaskCluster]:
    """Connect to the scheduler at `address`, and check the workers' version of spm."""
    try:
        # Checked first: a Client that fails on a malformed address can deadlock when collected.
        resolve_address(address)
        client = Client(address, timeout=timeout)
    except OSError as error:
        raise ConnectionError(
            f"No Dask scheduler answered at {address} within {timeout:g} s. Check the address, "
            "or start one with `dask scheduler`."
        ) from error
    except (TypeError, ValueError) as error:
        raise InputError(
            t"{Parameter('address', address)} must have the form 'tcp://host:8786': {error}"
        ) from None
    with client:
        _check_versions(client)
        yield DaskCluster(client, timeout)


def _call(pickled_call: bytes, shared: object) -> Any:
    function, task = cloudpickle.loads(pickled_call)
    return function(shared, task)


def _check_versions(client: Client) -> None:
    def get_version() -> str:  # a local function is pickled by value, so it loads without spm
        import spm

        return spm.__version__

    mismatched_workers = [
        worker
        for worker, version in client.run(get_version, on_error="return").items()
        if version != spm.__version__ and not isinstance(version, OSError)  # OSError: it has left
    ]
    if mismatched_workers:
        raise ImportError(
            f"Workers {format_values(mismatched_workers)} do not have spm {spm.__version__}. "
            'In a clone of that version on each, run: pip install ".[dask]"'
        )
