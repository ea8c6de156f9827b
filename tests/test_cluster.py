import socket

import numpy as np
import pytest

from dicd_cli import InputError, discover, parallel, read_table, simulate

distributed = pytest.importorskip("distributed")


def local_cluster(workers, **options):
    return distributed.LocalCluster(
        n_workers=workers, threads_per_worker=2, host="127.0.0.1", dashboard_address=None, **options
    )


def test_a_cluster_does_the_work_and_gives_the_local_result(tmp_path):
    world = simulate(variables=6, environments=3, rows=800)
    world.data.to_parquet(tmp_path, partition_cols=["site"])
    flags = {"env_col": "site", "sample": 1000, "bootstrap": 4}
    with local_cluster(1) as cluster, distributed.Client(cluster, set_as_default=False) as client:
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
    monkeypatch.setattr(parallel, "SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        run = dicd("discover", "t.csv", "--scheduler", f"tcp://127.0.0.1:{silent.getsockname()[1]}")
    assert run.exit_code == 2 and "No Dask scheduler answers" in run.stderr


def test_a_cluster_with_no_workers_is_an_error():
    with local_cluster(0) as cluster, pytest.raises(InputError, match="has no workers"):
        discover(simulate().data, "site", scheduler=cluster.scheduler_address)
