import json
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest

import dicd_cli
from dicd_cli import InputError, discover, load_graph, read_table, simulate


def test_a_result_saves_as_a_run_and_loads_back(tmp_path):
    result = discover(simulate().data, "site", restarts=np.int64(3), sparsity=np.float32(2))
    result.save(tmp_path)
    assert load_graph(tmp_path) == result.graph
    assert json.loads((tmp_path / "report.json").read_text())["settings"]["restarts"] == 3


def test_a_dataset_gives_what_its_table_gives():
    data = simulate().data
    dataset = read_table(data, "site")
    assert discover(dataset).graph == discover(data, "site").graph
    with pytest.raises(InputError, match="read_table"):
        discover(dataset, exclude="x1")


@pytest.mark.parametrize("settings", [{"restarts": 10**9}, {"method": "published"}])
@pytest.mark.parametrize("limit", [1e-6, 0.05])
def test_a_time_limit_gives_an_acyclic_graph_marked_as_unfinished(settings, limit):
    data = simulate(preset="paper-linear", variables=60).data
    result = discover(data, "site", time_limit=limit, **settings)
    assert not result.converged
    assert "--time-limit" in result.warnings[0]
    assert nx.is_directed_acyclic_graph(result.graph.to_networkx())


@pytest.mark.parametrize("settings", [{"restarts": 64}, {"method": "published"}])
def test_progress_rises_towards_its_total(settings):
    seen = []
    discover(simulate().data, "site", **settings, progress=seen.append)
    counted = [status for status in seen if status.total]
    shares = [each.done / each.total for each in counted if each.stage == counted[0].stage]
    assert shares == sorted(shares)
    assert shares[0] == 0 and 0.5 < shares[-1] <= 1


def test_an_interrupt_stops_the_threads():
    def interrupt(status):
        if status.done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        discover(simulate().data, "site", restarts=10**9, progress=interrupt)


def test_the_search_says_that_it_leaves_a_gpu_idle(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    result = discover(simulate().data, "site", device="cuda:0")
    assert "--method published" in result.notes[0]
    assert result.report["devices"]["fit"] == "cpu"


def test_every_public_name_loads():
    assert [getattr(dicd_cli, name).__name__ for name in dicd_cli.__all__] == dicd_cli.__all__


def test_the_command_starts_without_heavy_libraries():
    code = "import sys, dicd_cli.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"matplotlib", "networkx", "numba", "numpy", "pandas", "pyarrow", "scipy", "torch"}
    assert not heavy.intersection(loaded)
