"""Running joblib tasks on this machine's cores, or on a Dask cluster."""

import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from dicd_cli.errors import FitError, InputError
from dicd_cli.version import __version__
from dicd_cli.wording import printable, quoted

Result = TypeVar("Result")

SECONDS_TO_CONNECT = 5

_on_cluster: ContextVar[bool] = ContextVar("on_cluster", default=False)


def run_tasks(
    work: Callable[..., Result],
    jobs: Sequence[tuple[Any, ...]],
    most_workers: int,
    *,
    in_threads: bool = False,
    here: bool = False,
) -> Generator[Result, None, None]:
    """The results in the jobs' order. Closing the generator cancels the rest.

    `most_workers` and `in_threads` concern this machine, which `here` insists on.
    """
    is_remote = _on_cluster.get() and not here
    if not is_remote and min(len(jobs), most_workers) < 2:
        yield from (work(*job) for job in jobs)
        return
    import joblib
    from threadpoolctl import threadpool_limits

    parallel = joblib.Parallel(
        -1 if is_remote else min(joblib.cpu_count(), most_workers, len(jobs)),
        return_as="generator",
        require="sharedmem" if in_threads and not is_remote else None,
    )
    # Threads that each start BLAS threads of their own only hinder one another.
    with warnings.catch_warnings(), threadpool_limits(1 if in_threads else None):
        warnings.filterwarnings("ignore", module="joblib")  # of tasks that are cancelled
        yield from parallel(joblib.delayed(work)(*job) for job in jobs)


@contextmanager
def on_cluster(scheduler: str | None) -> Iterator[None]:
    """Send the tasks to the Dask scheduler at this address, if there is one."""
    if scheduler is None:
        yield
        return
    import joblib

    with _connect(scheduler) as client:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        _check_workers(client, scheduler)
        token = _on_cluster.set(True)
        try:
            with joblib.parallel_config(backend="dask", client=client):
                yield
        except (KilledWorker, FutureCancelledError) as error:
            raise FitError(
                f"The cluster at {quoted(scheduler)} lost a task: {printable(str(error))}"
            ) from error
        finally:
            _on_cluster.reset(token)


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask: pip install 'dicd-cli[cluster]'") from error
    # With an empty address, Dask would start a cluster or use a configured one.
    if not scheduler.strip():
        raise InputError("--scheduler needs an address, such as tcp://10.0.0.5:8786.")
    try:
        return Client(scheduler, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {quoted(scheduler)}. Check the address, which looks like"
            " tcp://HOST:8786, or leave --scheduler out to run on this machine."
        ) from error


def _check_workers(client: Any, scheduler: str) -> None:
    def installed_version() -> str | None:
        """Dask sends a nested function whole, so it runs where dicd is absent."""
        try:
            from dicd_cli.version import __version__ as version
        except ImportError:
            return None
        return version

    versions = client.run(installed_version)
    if not versions:
        raise InputError(f"The Dask scheduler at {quoted(scheduler)} has no workers. Start some.")
    for worker, version in versions.items():
        if version != __version__:
            found = "no dicd" if version is None else f"dicd {printable(version)}"
            raise InputError(f"The worker {quoted(worker)} has {found}. Install {__version__}.")
