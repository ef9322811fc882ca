"""Selects the Dask cluster for a block of code. This module imports Dask only on use."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from spm._validation.parameters import check_real

if TYPE_CHECKING:
    from spm._runtime.dask_backend import DaskCluster

# The cluster of the enclosing `spm.cluster` block. It is None inside a task.
active_cluster: ContextVar[DaskCluster | None] = ContextVar("active_cluster", default=None)


@contextmanager
def cluster(address: str | None, timeout: float = 10.0) -> Iterator[None]:
    """Run searches, rounds, folds, draws and class pairs on a Dask cluster inside this block.

    Every worker needs the same version of spm as the caller. The tasks of a lost worker are run
    again.

    Parameters
    ----------
    address : str or None
        The address of a running scheduler, such as "tcp://127.0.0.1:8786". With None, work stays
        on this machine.
    timeout : float
        Seconds to wait for the scheduler, and then for its first worker.

    Raises
    ------
    ConnectionError
        If the scheduler cannot be reached, or is lost.
    ChildProcessError
        If one task kills several workers in turn.
    """
    if address is None:
        yield
        return
    timeout = check_real("timeout", timeout, minimum=0)
    try:
        from spm._runtime.dask_backend import JoblibBackend, connect
    except ModuleNotFoundError as error:
        message = 'A cluster requires Dask. In a clone of spm, run: pip install ".[dask]"'
        raise ImportError(message) from error
    import joblib

    with (
        connect(address, timeout) as dask_cluster,
        joblib.parallel_config(JoblibBackend(dask_cluster)),
        active_cluster.set(dask_cluster),
    ):
        yield
