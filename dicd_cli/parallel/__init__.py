"""Running tasks on this machine's cores, or on a Dask cluster."""

import math
import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from pickle import PicklingError
from typing import TYPE_CHECKING, Any, TypeVar

from dicd_cli.errors import FitError
from dicd_cli.wording import printable

if TYPE_CHECKING:
    from dicd_cli.parallel.cluster import Cluster

Result = TypeVar("Result")

_SECONDS_BETWEEN_LOOKS = 0.2  # of a worker, at its parent
_SECONDS_TO_STOP = 5  # for a task that has noticed the deadline itself
_FEWER = "Set LOKY_MAX_CPU_COUNT to start fewer."

_cluster: ContextVar["Cluster | None"] = ContextVar("cluster", default=None)


def run_tasks(
    work: Callable[..., Result],
    jobs: Sequence[tuple[Any, ...]],
    most_workers: int,
    *,
    in_threads: bool = False,
    here: bool = False,
    in_order: bool = True,
    deadline: float = math.inf,
) -> Generator[Result, None, None]:
    """The results in the jobs' order, or else as they come. Closing the generator cancels the rest.

    `most_workers` and `in_threads` concern this machine, which `here` insists on. A cluster is sent
    `work` once, so bind to it what the jobs share. Workers that give no result by `deadline`, a
    `time.time`, are given up.
    Raises `FitError` if the workers are lost.
    """
    if (cluster := _cluster.get()) and not here:
        yield from cluster.run(work, jobs, in_order, deadline)
        return
    if (workers := min(len(jobs), most_workers)) < 2:
        yield from (work(*job) for job in jobs)
        return
    import joblib
    from threadpoolctl import threadpool_limits

    parallel = joblib.Parallel(
        min(joblib.cpu_count(), workers),
        return_as="generator" if in_order else "generator_unordered",
        require="sharedmem" if in_threads else None,
        timeout=None if math.isinf(deadline) else max(deadline - time.time(), 0) + _SECONDS_TO_STOP,
        initializer=_follow_parent,
        initargs=(os.getpid(),),
    )
    # Threads that each start BLAS threads of their own only hinder one another.
    with warnings.catch_warnings(), threadpool_limits(1 if in_threads else None):
        warnings.filterwarnings("ignore", module="joblib")  # of tasks that are cancelled
        try:
            yield from parallel(joblib.delayed(work)(*job) for job in jobs)
        except multiprocessing.TimeoutError:
            return
        except BrokenExecutor as error:
            raise FitError(
                f"A worker process died, perhaps for lack of memory. {_FEWER}"
            ) from error
        except (OSError, PicklingError) as error:  # joblib puts large arrays in /dev/shm.
            if in_threads:
                raise
            cause = printable(str(error)).rstrip(".")
            raise FitError(f"The worker processes failed: {cause}. {_FEWER}") from error


def _follow_parent(parent: int) -> None:
    """In a worker process: leave Ctrl-C to the parent, and end when it does, however it ends."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # Elsewhere, the id is not that of the living parent.
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def on_cluster(scheduler: str | None) -> Iterator["Cluster | None"]:
    """Send the tasks to the Dask scheduler at this address, if there is one."""
    if scheduler is None:
        yield None
        return
    from dicd_cli.parallel.cluster import connect

    with connect(scheduler) as cluster:
        token = _cluster.set(cluster)
        try:
            yield cluster
        finally:
            _cluster.reset(token)
