import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dicd_cli import Edge, Graph, InputError, discover, evaluate_on_data, simulate
from dicd_cli.io.run_folder import write_run


def graph(*arrows, nodes="abcd"):
    edges = (Edge(text[0], text[-1], directed=">" in text) for text in arrows)
    return Graph(tuple(nodes), tuple(edges))


def chain(rows=1500, link=lambda x: x, slope_at_last_site=1.0):
    """a -> b -> c, and d alone. The noise of b differs by site."""
    rng, site = np.random.default_rng(0), np.arange(rows) % 3
    a, d, first, second = rng.normal(size=(4, rows))
    b = link(a) + (0.4 + 0.3 * site) * first
    c = np.where(site == 2, slope_at_last_site, 1) * b + 0.5 * second
    return pd.DataFrame({"site": site, "a": a, "b": b, "c": c, "d": d})


def pairs(found):
    return {"".join(sorted(each.first + each.second)) for each in found.unexplained}


def holding(found):
    return {each.name: each.coefficients_hold for each in found.variables}


def test_nothing_contradicts_the_true_graph():
    found = evaluate_on_data(graph("a>b", "b>c"), chain(), "site")
    assert found.summary[0].startswith("Nothing here contradicts") and found.unexplained == ()
    assert holding(found) == {"a": None, "b": True, "c": True, "d": None}


def test_the_fit_on_a_left_out_site_is_that_of_a_plain_regression():
    table = chain(slope_at_last_site=2)
    found = evaluate_on_data(graph("a>b", "b>c", "a>c"), table, "site").variables[2]
    centred = table[["a", "b", "c"]] - table.groupby("site").transform("mean")[["a", "b", "c"]]
    for site in range(3):
        own, others = centred[table["site"] == site], centred[table["site"] != site]
        slopes = np.linalg.lstsq(others[["a", "b"]], others["c"])[0]
        r2 = 1 - (own["c"] - own[["a", "b"]] @ slopes).var() / own["c"].var()
        assert found.held_out[str(site)] == pytest.approx(r2, abs=1e-5)
    assert found.coefficients_hold is False and found.differs_in == ("2",)


def test_a_missing_edge_is_listed_once_and_an_idle_one_is_named():
    found = evaluate_on_data(graph("a>b", "d>c"), chain(), "site")
    assert pairs(found) == {"bc"}
    assert "no sign of 1 edge: 'd->c'" in found.summary[-1]


def test_a_reversed_arrow_breaks_invariance():
    found = evaluate_on_data(graph("b>a", "b>c"), chain(), "site")
    assert holding(found)["a"] is False and found.summary[0].startswith("The data contradicts")


def test_curves_see_what_straight_lines_miss():
    table = chain(link=lambda a: 2 * np.cos(1.5 * a))
    assert evaluate_on_data(graph("b>c"), table, "site").unexplained == ()
    assert pairs(evaluate_on_data(graph("b>c"), table, "site", model="mlp")) == {"ab"}
    found = evaluate_on_data(graph("a>b", "b>c"), table, "site", model="mlp")
    assert found.unexplained == () and found.variables[1].held_out_r2 > 0.7
    assert all(edge.p < 1e-6 for edge in found.edges)


def test_a_run_is_checked_with_its_own_model_and_a_lacking_flag_is_named():
    result = discover(chain(), "site", transform="rank")
    result = replace(result, report={"settings": {**result.report["settings"], "model": "mlp"}})
    found = evaluate_on_data(result, chain(), "site")
    assert found.model == "mlp"
    assert found.warnings[0].endswith("To do the same, add --transform rank")


def test_a_latent_graph_is_held_against_the_correlations():
    world = simulate(model="latent", shape="3,3", link="leaky-relu", noise_at="before")
    assert evaluate_on_data(world, world.data, "site").unexplained == ()
    columns = [name for name in world.data if name != "site"]
    flat = Graph((*columns, "latent:1"), tuple(Edge("latent:1", name) for name in columns))
    assert evaluate_on_data(flat, world.data, "site").unexplained


def test_undirected_edges_are_directed_and_a_cycle_is_checked_in_part():
    found = evaluate_on_data(graph("a-b", "b-c"), chain(), "site")
    assert found.unexplained == () and "Directed 2 undirected edges" in found.notes[0]
    assert set(holding(found).values()) == {None}
    found = evaluate_on_data(graph("a>b", "b>c", "c>a"), chain(), "site")
    assert found.unexplained is None and "has a cycle" in found.unavailable["unexplained"]


def test_a_column_that_is_held_constant_has_no_fit_there():
    table = chain().assign(b=lambda t: t["b"].where(t["site"] != 1, 0.1))
    for model in ("linear", "mlp"):
        found = evaluate_on_data(graph("a>b", "b>c"), table, "site", model=model)
        assert found.variables[1].held_out["1"] is None


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (graph("a>b", nodes="abD"), "'D', which the table does not. Did you mean 'd'"),
        (Graph(("site", "a"), (Edge("site", "a"),), lists_all_nodes=False), "tells the environm"),
    ],
)
def test_a_node_that_is_no_variable_gets_its_cause(wrong, message):
    with pytest.raises(InputError, match=message):
        evaluate_on_data(wrong, chain(), "site")


def test_one_environment_leaves_none_out():
    found = evaluate_on_data(graph("a>b", "b>c"), chain().drop(columns="site"))
    assert found.held_out_r2 is None and found.unavailable == {"held_out_r2": "there is only one"}


def test_a_column_that_the_graph_lacks_costs_no_rows():
    table = chain().assign(gappy=lambda t: t["d"].where(t["a"] > 1))
    assert evaluate_on_data(graph("a>b", "b>c"), table, "site").rows == len(table)


def test_a_node_that_the_table_lacks_is_an_error():
    wrong = Graph(("a", "weigth"), (Edge("a", "weigth"),), lists_all_nodes=False)
    with pytest.raises(InputError, match=r"'weigth'.*Did you mean 'weight'"):
        evaluate_on_data(wrong, chain().rename(columns={"d": "weight"}), "site")


@pytest.mark.parametrize("format", ["table", "markdown", "json"])
def test_the_command_puts_the_summary_first(dicd, tmp_path, format):
    (tmp_path / "graph.csv").write_text("from,to\na,<b>|\n")
    table = chain().rename(columns={"b": "<b>|"}).to_csv(index=False)
    flags = ["--data", "-", "--env-col", "site", "--format", format]
    run = dicd("evaluate", "graph.csv", *flags, stdin=table)
    first = json.loads(run.stdout)["summary"][0] if format == "json" else run.stdout
    assert run.exit_code == 0 and first.startswith("The data contradicts part of this graph.")
    assert ("`<b>\\|`" if format == "markdown" else "<b>|") in run.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Give either --truth"),
        (["--truth", "t.csv", "--data", "d.csv"], "Give either --truth"),
        (["--data", "d.csv", "--max-shd", 1], "--max-shd goes only with --truth"),
        (["--truth", "t.csv", "--env-col", "site"], "--env-col goes only with --data"),
    ],
)
def test_a_flag_of_the_other_mode_is_refused(dicd, flags, message):
    run = dicd("evaluate", "graph.csv", *flags)
    assert run.exit_code == 2 and message in run.stderr


def test_only_the_time_and_the_cluster_of_a_run_are_taken_and_can_be_cleared(tmp_path):
    table = chain()
    table["subject"] = table.index // 4
    settings = {"env_col": "site", "cluster": "subject"}
    write_run(tmp_path, Graph(("a", "b"), (Edge("a", "b"),)), {"settings": settings})
    found = evaluate_on_data(tmp_path, table)
    assert found.notes[0] == "Took from the run: --cluster subject"
    assert found.warnings[-1].endswith("add --env-col site")
    cleared = evaluate_on_data(tmp_path, table, "site", cluster="")
    assert "Took from" not in " ".join(cleared.notes)
