"""Tasks on a Dask cluster, which may lose its workers or its scheduler at any moment.

Dask runs a lost worker's tasks again on the others. With none left it would wait for ever, and so
would a call to a scheduler that has frozen. So each wait here has an end.
"""

import asyncio
import logging
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, TypeVar

from dicd_cli.errors import FitError, InputError
from dicd_cli.version import __version__
from dicd_cli.wording import printable, quoted

Result = TypeVar("Result")

SECONDS_TO_CONNECT = 5
SECONDS_TO_RECOVER = 20  # Dask takes a few to restart a worker.
_SECONDS_TO_ANSWER = 20  # of a scheduler
_SECONDS_TO_CHECK = 120  # A worker may have to import torch from a network disk.
_SECONDS_TO_CLOSE = 1
_SECONDS_BETWEEN_LOOKS = 0.5

_MOST_PENDING = 1024  # tasks that the scheduler holds for us


class Cluster:
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address

    def check_versions(self) -> None:
        def installed_version() -> str | None:
            """Dask sends a nested function whole, so it runs where dicd is absent."""
            try:
                from dicd_cli.version import __version__ as version
            except ImportError:
                return None
            return version

        workers = self._on_each_worker(installed_version)
        scheduler = f"The Dask scheduler at {quoted(self._address)}"
        if not workers:
            raise InputError(f"{scheduler} has no workers. Start some.")
        versions = {f"The worker {quoted(name)}": version for name, version in workers.items()}
        with self._explaining_losses():  # It unpickles the tasks too.
            versions[scheduler] = self._on_scheduler(installed_version, _SECONDS_TO_CHECK)
        for place, version in versions.items():
            if version != __version__:
                found = "no dicd" if version is None else f"dicd {printable(str(version))}"
                raise InputError(f"{place} has {found}. Install {__version__}.")

    def check_workers(self, check: Callable[[], object]) -> None:
        """Call `check` on each, and pass on the first error."""
        for worker, outcome in self._on_each_worker(check).items():
            if isinstance(outcome, Exception):
                raise InputError(f"On the worker {quoted(worker)}: {printable(str(outcome))}")

    def run(
        self,
        work: Callable[..., Result],
        jobs: Sequence[tuple[Any, ...]],
        in_order: bool,
        deadline: float,
    ) -> Iterator[Result]:
        """See `run_tasks`."""
        client, name, unsent = self._client, work.__name__.strip("_"), iter(jobs)
        pending: dict[Future[Result], Any] = {}  # a result on its way here, and its task
        with self._explaining_losses():
            # Unlike scattered data, a task's result is made again if its workers die.
            with warnings.catch_warnings(action="ignore"):  # that the task is large
                shared = client.submit(_itself, work, key=f"shared-{uuid.uuid4().hex}")
            try:
                while True:
                    for job in islice(unsent, _MOST_PENDING - len(pending)):
                        task = client.submit(_call, shared, job, key=f"{name}-{uuid.uuid4().hex}")
                        pending[self._fetch(task)] = task
                    awaited = list(islice(pending, 1 if in_order else None))
                    if not (done := awaited and self._wait(awaited, deadline)):
                        return
                    # An error comes last, so that it costs no result.
                    for each in sorted(done, key=lambda each: each.exception() is not None):
                        del pending[each]
                        yield each.result()
            finally:
                with suppress(Exception):  # There may be nobody left to tell.
                    client.cancel([shared, *pending.values()], force=True)

    def _fetch(self, task: Any) -> Future[Any]:
        """In the background. `task.result` would block if the result's worker has since died."""
        arrival = self._client.gather(task, asynchronous=True)
        return asyncio.run_coroutine_threadsafe(arrival, self._client.loop.asyncio_loop)

    def _wait(self, awaited: list[Future[Result]], deadline: float) -> set[Future[Result]]:
        """Those that end first, which at the deadline may be none."""
        last_seen = time.time()
        while time.time() < deadline:
            if done := wait(awaited, _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED).done:
                return done
            patience = min(max(deadline - time.time(), 0), _SECONDS_TO_ANSWER)
            try:
                if self._on_scheduler(_has_active_worker, patience):
                    last_seen = time.time()
            except TimeoutError:
                if patience == _SECONDS_TO_ANSWER:
                    raise
            if time.time() > last_seen + SECONDS_TO_RECOVER:
                raise self._failure("has no workers left, or all are paused for lack of memory")
        return wait(awaited, 0).done

    def _on_scheduler(self, function: Callable[..., object], seconds: float) -> object:
        return self._client.sync(self._client.run_on_scheduler, function, callback_timeout=seconds)

    def _on_each_worker(self, function: Callable[[], object]) -> dict[str, object]:
        """Its value or error, of those that live. A thread leaves the worker free to answer."""
        with self._explaining_losses():
            try:
                outcomes = self._client.run(
                    asyncio.to_thread,
                    function,
                    on_error="return",
                    callback_timeout=_SECONDS_TO_CHECK,
                )
            except TimeoutError as error:
                silent = f"has a worker that did not answer in {_SECONDS_TO_CHECK} s. Restart it"
                raise self._failure(silent) from error
        return {name: each for name, each in outcomes.items() if not isinstance(each, OSError)}

    @contextmanager
    def _explaining_losses(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker as error:
            raise self._failure(
                "lost each worker that tried one of the tasks, perhaps for lack of memory"
            ) from error
        except Exception as error:
            if isinstance(error, CancelledError | OSError) or self._client.status != "running":
                raise self._failure("stopped answering, or was restarted") from error
            raise

    def _failure(self, what: str) -> FitError:
        return FitError(f"The cluster at {quoted(self._address)} {what}.")


def _has_active_worker(dask_scheduler: Any) -> bool:
    """One that Dask has paused takes no task, but may still finish one and so recover."""
    workers = dask_scheduler.workers.values()
    return any(each in dask_scheduler.running or each.executing for each in workers)


def _itself(value: Result) -> Result:
    return value


def _call(work: Callable[..., Result], job: tuple[Any, ...]) -> Result:
    return work(*job)


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    """To a cluster that has workers, all with this version of dicd."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "--scheduler needs Dask: pip install '.[cluster]', in the source folder."
        ) from error
    # With an empty address, Dask would start a cluster or use a configured one.
    if not address.strip():
        raise InputError("--scheduler needs an address, such as tcp://10.0.0.5:8786.")
    try:
        client = Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {quoted(address)}. Check the address, which looks like"
            " tcp://HOST:8786, or leave --scheduler out to run on this machine."
        ) from error

    def is_connected(_: logging.LogRecord) -> bool:
        """Dask logs a traceback for each try to reconnect. We report the loss ourselves."""
        return bool(client.status == "running")

    log = logging.getLogger("distributed.client")
    try:
        log.addFilter(is_connected)
        cluster = Cluster(client, address)
        cluster.check_versions()
        yield cluster
    finally:
        with suppress(OSError):  # A scheduler that is lost by now must not cost the result.
            client.close(_SECONDS_TO_CLOSE)
        log.removeFilter(is_connected)
