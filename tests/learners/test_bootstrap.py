import json
from dataclasses import replace

import joblib
import networkx as nx
import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, discover, read_table, simulate
from dicd_cli.data.steps import resample
from dicd_cli.learners.bootstrap import Bootstrap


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
