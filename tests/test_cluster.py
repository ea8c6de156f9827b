import os
import socket
import threading
import time
from contextlib import suppress

import numpy as np
import pytest

from dicd_cli import FitError, InputError, discover, read_table, simulate
from dicd_cli.graph.graph import Graph
from dicd_cli.learners.contract import Fit
from dicd_cli.learners.registry import Learner
from dicd_cli.parallel import on_cluster, run_tasks

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")


def local_cluster(workers, threads=1, processes=False, **options):
    """By default in this process, where the workers see its mocks."""
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=threads,
        processes=processes,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False, **options},
    )


def resampled_on(cluster, mishap, after, **flags):
    """`mishap` is called once that many resamples are done."""

    def progress(status):
        if (status.stage, status.done) == ("Resampling", after):
            mishap()

    data = simulate(variables=4, rows=100).data
    return discover(data, "site", scheduler=cluster.scheduler_address, progress=progress, **flags)


def test_a_cluster_of_one_thread_does_the_work_and_gives_the_local_result(tmp_path):
    world = simulate(variables=6, environments=3, rows=800)
    world.data.to_parquet(tmp_path, partition_cols=["site"])
    flags = {"env_col": "site", "sample": 1000, "bootstrap": 4}
    with (
        local_cluster(1, processes=True) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        address = cluster.scheduler_address
        remote = discover(tmp_path, scheduler=address, **flags)
        tasks = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
        from_frame = read_table(world.data, "site", scheduler=address)

        next(tmp_path.glob("*3/*")).write_text("x1,x2,x3,x4,x5,x6\n" + "1,2,3,4,5,inf\n" * 2)
        with pytest.raises(InputError, match="'x6' is infinite"):
            read_table(tmp_path, "site", scheduler=address)
    assert all(any(work in name for name in tasks) for work in ("scan_task", "fit_one"))
    world.data.to_parquet(tmp_path / "again", partition_cols=["site"])
    assert remote.graph == discover(tmp_path / "again", **flags).graph
    np.testing.assert_array_equal(from_frame.values, world.data.drop(columns="site"))


def test_a_scheduler_that_is_not_there_is_an_error(dicd, monkeypatch):
    monkeypatch.setattr("dicd_cli.parallel.cluster.SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        run = dicd("discover", "t.csv", "--scheduler", f"tcp://127.0.0.1:{silent.getsockname()[1]}")
    assert run.exit_code == 2 and "No Dask scheduler answers" in run.stderr


def test_a_cluster_with_no_workers_is_an_error():
    with local_cluster(0) as cluster, pytest.raises(InputError, match="has no workers"):
        discover(simulate().data, "site", scheduler=cluster.scheduler_address)


def test_another_version_is_an_error(monkeypatch):
    with local_cluster(1) as cluster:
        with on_cluster(cluster.scheduler_address):
            monkeypatch.setattr("dicd_cli.version.__version__", "0.0.1")
        with pytest.raises(InputError, match=r"The worker .* has dicd 0\.0\.1"):
            read_table("t.csv", scheduler=cluster.scheduler_address)


def test_the_loss_of_one_of_two_workers_changes_nothing():
    with local_cluster(2) as cluster:
        result = resampled_on(
            cluster, lambda: cluster.sync(cluster.workers[0].close), 2, bootstrap=12
        )
    assert result.converged and result.report["bootstrap"]["fits"] == 12


@pytest.mark.parametrize("after", [0, 2])
@pytest.mark.parametrize(
    ("lost", "cause"), [("worker", "has no workers left"), ("scheduler", "stopped answering")]
)
def test_the_loss_of_the_cluster_keeps_the_fits_so_far(monkeypatch, lost, cause, after):
    if lost == "worker":
        monkeypatch.setattr("dicd_cli.parallel.cluster.SECONDS_TO_RECOVER", 1)
    # Closing a LocalCluster would wait that long for its lost scheduler.
    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}), local_cluster(1) as cluster:
        node = cluster.scheduler if lost == "scheduler" else cluster.workers[0]
        result = resampled_on(cluster, lambda: cluster.sync(node.close), after, bootstrap=200)
    assert after <= result.report["bootstrap"]["fits"] < 200 and not result.converged
    assert cause in result.warnings[-1]
    assert {edge.support is not None for edge in result.graph.edges} == {after > 0}


def test_a_worker_that_is_paused_for_memory_is_no_worker(monkeypatch):
    monkeypatch.setattr("dicd_cli.parallel.cluster.SECONDS_TO_RECOVER", 1)
    # Without this, the worker would see that it has memory enough, and go on.
    steady = dask.config.set({"distributed.worker.memory.pause": False})
    with steady, local_cluster(1) as cluster, on_cluster(cluster.scheduler_address):

        async def pause():
            cluster.workers[0].status = distributed.core.Status.paused

        cluster.sync(pause)
        with pytest.raises(FitError, match="paused for lack of memory"):
            list(run_tasks(abs, [(1,)], 1))


def test_the_deadline_ends_a_wait_for_workers():
    with local_cluster(1) as cluster, on_cluster(cluster.scheduler_address):
        cluster.sync(cluster.workers[0].close)
        assert list(run_tasks(abs, [(1,)], 1, deadline=time.time() + 0.1)) == []


def test_a_task_that_kills_its_worker_ends_the_wait():
    with (
        local_cluster(1, processes=True, allowed_failures=0) as cluster,
        on_cluster(cluster.scheduler_address),
        pytest.raises(FitError, match="lost each worker that tried"),
    ):
        list(run_tasks(os._exit, [(1,)], 1))


class Table:
    pickled = 0

    def __reduce__(self):
        Table.pickled += 1
        return Table, ()

    def square(self, number):
        return number**2


def test_what_the_jobs_share_is_not_sent_with_each(monkeypatch):
    monkeypatch.setattr("dicd_cli.parallel.cluster._MOST_PENDING", 7)
    times = []
    with local_cluster(1, threads=2) as cluster, on_cluster(cluster.scheduler_address):
        for count in (1, 30):
            Table.pickled = 0
            squares = run_tasks(Table().square, [(number,) for number in range(count)], 1)
            assert list(squares) == [number**2 for number in range(count)]
            times.append(Table.pickled)
    assert times[0] == times[1] > 0


@pytest.mark.parametrize(
    ("model", "found", "overlap"),
    [("mlp", "cuda", False), ("mlp", "cpu", True), ("linear", "cuda", True)],
)
def test_only_fits_on_a_gpu_take_turns_in_a_worker(monkeypatch, model, found, overlap):
    both, met, devices = threading.Barrier(2), [], set()

    def learn(task, settings, monitor):
        if task.is_resample:
            devices.add(settings.device)
            with suppress(threading.BrokenBarrierError):
                met.append(both.wait(60 if overlap else 0.5))
        return Fit(Graph(task.dataset.variables, ()))

    monkeypatch.setattr(Learner, "load", lambda _: learn)
    monkeypatch.setattr(Learner, "placed", lambda _, chosen, task: chosen)  # However small it is.
    monkeypatch.setattr("dicd_cli.learners.devices._count_gpus", lambda: int(found == "cuda"))
    monkeypatch.setattr("dicd_cli.learners.devices._fault", lambda _: None)
    with local_cluster(1, threads=2) as cluster:
        result = resampled_on(cluster, None, None, model=model, bootstrap=2)
    assert result.report["bootstrap"]["fits"] == 2 and bool(met) == overlap
    assert devices == {"cpu" if overlap else "cuda"}


def test_a_worker_with_no_gpu_is_refused_before_the_fit(monkeypatch):
    """Only this thread finds a GPU."""

    def count():
        return int(threading.current_thread() is threading.main_thread())

    monkeypatch.setattr("dicd_cli.learners.devices._count_gpus", count)
    monkeypatch.setattr("dicd_cli.learners.devices._fault", lambda _: None)
    with local_cluster(1) as cluster:
        flags = {"device": "cuda", "bootstrap": 2}
        assert resampled_on(cluster, None, None, **flags).converged  # The search needs none.
        monkeypatch.setattr(Learner, "load", lambda _: pytest.fail("The fit began."))
        with pytest.raises(InputError, match=r"On the worker .* --device cuda is absent"):
            resampled_on(cluster, None, None, model="mlp", **flags)
