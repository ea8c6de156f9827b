import json
import multiprocessing
import os
import signal
import time
from dataclasses import replace
from importlib import metadata

import joblib
import networkx as nx
import numpy as np
import pandas as pd
import pytest

from dicd_cli import FitError, InputError, discover, read_table, simulate
from dicd_cli.data.steps import resample
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.learners.bootstrap import Bootstrap
from dicd_cli.learners.contract import Fit
from dicd_cli.learners.registry import Learner
from dicd_cli.parallel import run_tasks


@pytest.fixture
def in_this_process():
    with joblib.parallel_config(backend="sequential"):
        yield


def table():
    """A strong edge that shifts direct, a strong one that nothing directs, and a marginal one."""
    rng, site = np.random.default_rng(0), np.arange(600) % 2
    a, b, c, d, e, f = np.linalg.qr(rng.normal(size=(600, 6)))[0].T
    b = a + (1 + 2 * site) * b
    columns = {"a": a, "b": b, "c": c, "d": c + d, "e": e, "f": 0.16 * e + f}
    return pd.DataFrame({**columns, "site": site})


def by_pair(result):
    return {"".join(sorted(edge.source + edge.target)): edge for edge in result.graph.edges}


def test_support_tells_the_sure_from_the_marginal(in_this_process):
    edges = by_pair(discover(table(), "site", bootstrap=40))
    assert (edges["ab"].support, edges["ab"].direction_support) == (1, 1)
    assert edges["cd"].support == 1 and 0.2 < edges["cd"].direction_support < 0.8
    assert 0.3 < edges["ef"].support < 0.9


def test_other_processes_give_the_same_support():
    spread = discover(table(), "site", bootstrap=6)
    with joblib.parallel_config(backend="sequential"):
        assert discover(table(), "site", bootstrap=6).graph == spread.graph


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="one core gets no workers")
def test_a_killed_worker_costs_only_the_fits_to_come():
    def kill_a_worker(status):
        if (status.stage, status.done) == ("Resampling", 3):
            workers = [x for x in multiprocessing.active_children() if "Loky" in x.name]
            os.kill(workers[0].pid, signal.SIGKILL)

    result = discover(table(), "site", bootstrap=5000, progress=kill_a_worker)
    fits = result.report["bootstrap"]["fits"]
    assert 3 <= fits < 5000 and not result.converged and by_pair(result)["ab"].support == 1
    assert f"stopped after {fits:,} of 5,000 fits. A worker process died" in result.warnings[0]


def fail_from(monkeypatch, first, failure):
    fit_one = Bootstrap._fit_one

    def fit_or_fail(bootstrap, number):
        if number >= first:
            raise failure
        return fit_one(bootstrap, number)

    monkeypatch.setattr(Bootstrap, "_fit_one", fit_or_fail)


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (MemoryError(), "ran out of memory"),
        (FitError("The GPU ran out of memory."), "The GPU ran out of memory."),
        (OSError(12, "Cannot allocate memory"), "Cannot allocate memory"),
    ],
)
def test_a_failure_leaves_the_support_of_the_fits_before_it(
    in_this_process, monkeypatch, failure, cause
):
    expected = discover(table(), "site", bootstrap=8, min_support=0.95).graph
    fail_from(monkeypatch, 8, failure)
    result = discover(table(), "site", bootstrap=50, min_support=0.95)
    assert result.graph == expected and not result.converged
    [warned] = result.warnings
    assert "after 8 of 50" in warned and cause in warned and "--min-support went by" in warned


def test_with_no_resample_done_the_graph_is_that_of_the_fit(in_this_process, monkeypatch):
    fail_from(monkeypatch, 0, MemoryError())
    result = discover(table(), "site", bootstrap=50, min_support=0.95)
    assert result.graph == discover(table(), "site").graph
    assert result.warnings[0].endswith("No edge has a support. --min-support was not applied.")


def test_the_search_between_clusters_tells_of_its_own_failure(in_this_process, monkeypatch):
    rng, subject = np.random.default_rng(0), np.arange(400) // 4
    (a, b), (c, d) = rng.normal(size=(2, 100))[:, subject], rng.normal(size=(2, 400))
    frame = pd.DataFrame({"a": a, "b": a + b, "c": c, "d": c + d, "id": subject})
    fail_from(monkeypatch, 1, MemoryError())
    warnings = discover(frame, cluster="id", bootstrap=3).warnings
    assert any(each.startswith("Between clusters, --bootstrap stopped") for each in warnings)


def test_a_library_that_is_not_installed_has_no_version(monkeypatch):
    def version(name, installed=metadata.version):
        return installed("no-such-package" if name == "torch" else name)

    monkeypatch.setattr(metadata, "version", version)
    versions = discover(table(), "site").report["versions"]
    assert versions["torch"] is None and versions["numpy"] == np.__version__


def test_min_support_drops_all_but_required_edges(in_this_process):
    result = discover(table(), "site", bootstrap=40, min_support=0.95, require="a->c")
    assert set(by_pair(result)) == {"ab", "ac", "cd"} and by_pair(result)["ac"].support is None
    assert result.report["bootstrap"]["edges_dropped"] == 1
    assert nx.is_directed_acyclic_graph(result.graph.to_networkx())
    with pytest.raises(InputError, match="Add --bootstrap"):
        discover(table(), "site", min_support=0.5)


def test_a_resample_keeps_each_environment_and_its_size():
    dataset = read_table(simulate(rows=[20, 200, 50]).data, "site")
    drawn = resample(dataset, np.random.default_rng(0), repeats=True)
    assert drawn.moments.counts.tolist() == [20, 200, 50]
    home = dict(zip(dataset.values[:, 0], dataset.environment_of_row, strict=True))
    assert [home[value] for value in drawn.values[:, 0]] == drawn.environment_of_row.tolist()


def test_the_time_limit_keeps_the_fits_so_far(in_this_process, monkeypatch):
    fit_one = Bootstrap._fit_one

    def late_from_the_fourth(bootstrap, number):
        return fit_one(bootstrap if number < 3 else replace(bootstrap, deadline=0), number)

    monkeypatch.setattr(Bootstrap, "_fit_one", late_from_the_fourth)
    result = discover(table(), "site", bootstrap=50, time_limit=600)
    assert result.warnings == ("--time-limit stopped --bootstrap after 3 of 50 fits.",)
    assert not result.converged and by_pair(result)["ab"].support == 1


def test_columns_under_one_latent_keep_sharing_it(in_this_process, dicd, tmp_path):
    world = simulate(model="latent", shape="2,3")
    world.data.to_csv(tmp_path / "t.csv", index=False)
    dicd(
        "discover",
        "t.csv",
        "--env-col",
        "site",
        "--model",
        "latent",
        "--bootstrap",
        5,
        "--out",
        "r",
    )
    shares = pd.read_csv(tmp_path / "r/shared_parents.csv", index_col=0)
    parent = {edge.target: edge.source for edge in world.graph.edges}
    assert shares.to_dict() == {a: {b: parent[a] == parent[b] for b in shares} for a in shares}
    assert json.loads((tmp_path / "r/report.json").read_text())["bootstrap"] == {"fits": 5}


@pytest.mark.parametrize("error", [InputError("Too few."), RuntimeError("Too few.")])
def test_any_failure_of_a_resample_keeps_the_fit(monkeypatch, error):
    def learn(task, settings, monitor):
        if task.is_resample:
            raise error
        return Fit(Graph(task.dataset.variables, (Edge("x1", "x2", 1.0, 0.5),)))

    monkeypatch.setattr(Learner, "load", lambda _: learn)
    result = discover(simulate(variables=3).data, "site", model="mlp", bootstrap=1)
    assert len(result.graph.edges) == 1 and not result.converged
    assert any("after 0 of 1 fits" in x and "Too few." in x for x in result.warnings)


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="One core starts no workers")
def test_a_stuck_worker_is_given_up_after_the_deadline(monkeypatch):
    monkeypatch.setattr("dicd_cli.parallel._SECONDS_TO_STOP", 0.1)
    jobs = [(999,), (999,)]
    assert list(run_tasks(time.sleep, jobs, 2, in_order=False, deadline=time.time())) == []
