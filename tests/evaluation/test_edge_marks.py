"""What `evaluate` and `effect` make of bidirected edges and circles."""

from itertools import combinations
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from dicd_cli import effect, evaluate, evaluate_on_data
from dicd_cli.evaluation.mixed_graphs import covering_dag
from dicd_cli.evaluation.rendering import render_scores
from dicd_cli.io.graphs import parse_graph
from tests.drawing.runs import confounded_run


def graph(code):
    return parse_graph(f"pag {{ {code} }}".encode(), "the file")


def table(seed=0, rows=3000, a_on_y=0.0, x_on_y=0.0):
    """a -> x <-> y <- b, and y -> z. The hidden cause's spread differs by site."""
    rng, site = np.random.default_rng(seed), np.arange(rows) % 3
    a, b, hidden, x, y, z = rng.normal(size=(6, rows))
    x += a + hidden * (0.6 + 0.5 * site)
    y += b + hidden * (0.6 + 0.5 * site) + a_on_y * a + x_on_y * x
    return pd.DataFrame({"a": a, "b": b, "x": x, "y": y, "z": z + y, "site": site})


@pytest.mark.parametrize(
    ("estimate", "truth", "right", "wrong"),
    [
        ("a <-> b", "b <-> a", 1, {}),
        ("a -> b a <-> b", "a <-> b a -> b", 2, {}),
        ("a -> b", "a -> b a <-> b", 1, {"missing": 1}),
        ("a <-> b b -> a", "a -> b", 0, {"reversed": 1, "extra": 1}),
        ("a <-> b", "a -> b", 0, {"undirected": 1}),
        ("a -- b", "a <-> b", 0, {"undirected": 1}),
        ("a @-@ b", "a -- b", 1, {}),
        ("a @-> b", "a -> b", 0, {"undirected": 1}),
        ("a @-> b", "a <-@ b", 0, {"reversed": 1}),
    ],
)
def test_an_edge_is_right_only_with_its_marks(estimate, truth, right, wrong):
    found = evaluate(graph(estimate), graph(truth))
    counts = {x: len(getattr(found, x)) for x in ("missing", "extra", "reversed", "undirected")}
    assert (found.counts.right, {x: n for x, n in counts.items() if n}) == (right, wrong)
    assert found.shd == sum(wrong.values()) == evaluate(graph(truth), graph(estimate)).shd
    assert found.skeleton.shd == 0 and found.sid is None


def test_the_lists_show_each_edges_marks():
    found = evaluate(graph("a -> b a <-> b c @-@ d b -> c"), graph("a b <-> c d"))
    text = render_scores(found, None)
    assert "Extra:\n  a -> b\n  a <-> b\n  c o-o d\n" in text
    assert "Undirected or bidirected in one graph only:\n  b <-> c\n" in text
    assert found.to_dict()["marks"] == {"extra": ["-->", "<->", "o-o"], "undirected": ["<->"]}


def test_a_summary_graph_keeps_its_bidirected_edges():
    lagged = parse_graph(b"from,to,lag,type\na,b,1,-->\nb,a,1,-->\na,b,0,<->\n", "the file")
    found = evaluate(lagged, graph("a -> b a <-> b"))
    assert (found.counts.right, found.extra, found.shd) == (2, (("b", "a"),), 1)


def test_a_runs_hidden_cause_counts_only_beside_a_truth_with_bidirected_edges():
    run = confounded_run(graph("a -> x y z"), ["xyz"])
    found = evaluate(run, graph("a -> x <-> y <-> z"))
    assert (found.counts.right, found.extra) == (3, (("x", "z"),))
    assert "1 hidden cause counts as 3 such edges" in found.notes[0]
    assert evaluate(run, graph("a -> x y z")).shd == 0


@pytest.mark.parametrize(
    "code",
    ["a -> x <-> y <- b y -> z", "a @-> x <-> y <-@ b y -> z", "a -> x <-> y <- b x -> y -> z"],
)
@pytest.mark.parametrize("seed", range(2))
def test_the_data_do_not_contradict_a_right_mixed_graph(code, seed):
    found = evaluate_on_data(graph(code), table(seed), "site")
    assert found.summary[0].startswith("Nothing here contradicts")
    assert [x.coefficients_hold for x in found.variables] == [None] * 4 + [True]
    assert any("1 bidirected edge" in each for each in found.notes)


def test_a_bidirected_edge_may_join_discrete_variables():
    data = table().drop(columns="z").assign(x=lambda x: x["x"] > 0)
    assert evaluate_on_data(graph("a -> x <-> y <- b"), data, "site").unexplained == ()


@pytest.mark.parametrize(
    ("code", "change", "pair"),
    [
        ("a -> x b -> y -> z", {}, "xy"),
        ("a -> x <-> y <- b z", {}, "yz"),
        ("a -> x <-> y <- b y -> z", {"a_on_y": 0.5}, "ay"),
        ("a -> x <-> y <- b y -> z", {"x_on_y": 0.5}, "ay"),
    ],
)
def test_what_a_bidirected_edge_cannot_explain_is_found(code, change, pair):
    found = evaluate_on_data(graph(code), table(**change), "site").unexplained
    assert set(pair) in [{each.first, each.second} for each in found]


@pytest.mark.parametrize("seed", range(10))
def test_the_covering_dag_claims_only_true_independences(seed):
    rng = np.random.default_rng(seed)
    arrows, bidirected = np.triu(rng.random((2, 7, 7)) < 0.25, 1)
    whole = nx.DiGraph(arrows)
    whole.add_edges_from(((a, b), end) for a, b in np.argwhere(bidirected) for end in (a, b))
    dag = nx.DiGraph(covering_dag(arrows, bidirected | bidirected.T))
    for pair in combinations(dag, 2):
        for node, other in (pair, pair[::-1]):
            if other not in {*dag.pred[node], *nx.descendants(dag, node)}:
                assert nx.is_d_separator(whole, node, other, set(dag.pred[node]))


@pytest.mark.parametrize(
    ("code", "cause", "on", "status", "size"),
    [
        ("a -> x <-> y <- b x -> y -> z", "x", "y", "confounded", None),
        ("a -> x <-> y <- b x -> y -> z", "a", "y", "identified", 0.5),
        ("a -> x <-> y <- b x -> y -> z", "y", "z", "identified", 1),
        ("a [latent] a -> x a -> y x -> y", "x", "y", "confounded", None),
        ("b @-> y -> z", "y", "z", "identified", 1),
        ("b @-> y", "b", "y", "ambiguous", 1),
    ],
)
def test_an_effect_heeds_the_marks(code, cause, on, status, size):
    found = effect(graph(code), table(rows=900, x_on_y=0.5), "site", cause=cause, on=on)
    assert found.status == status
    assert size is None or found.effects[0].estimate == pytest.approx(size, abs=0.25)


def test_correlated_latents_confound_their_children(dicd):
    Path("model.lav").write_text("f =~ x + a\ng =~ y + b\nf ~~ g\nx ~ 0*z\ny ~ x\n")
    assert effect("model.lav", table(rows=300), cause="x", on="y").unmeasured == ("latent:f",)
