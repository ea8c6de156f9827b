import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dicd_cli import Edge, Graph, InputError, discover, evaluate, evaluate_on_data, load_graph
from dicd_cli.io.run_folder import write_run

CHAIN = Graph(tuple("abc"), (Edge("a", "b"), Edge("b", "c")))


def table(rows=3000):
    """a -> b <- c, and a weak b -> d."""
    a, b, c, d, e = np.random.default_rng(0).normal(size=(5, rows))
    b += 2 * a + c
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d + 0.06 * b, "e": e})


def arrows(graph):
    return {edge.source + edge.target for edge in graph.edges}


@pytest.fixture
def files(dicd):
    Path("pcalg.csv").write_text(",a,b,c\na,0,0,0\nb,2,0,0\nc,0,1,0\n")
    Path("edges.csv").write_text("source,target\na,b\nb,c\n")


@pytest.mark.parametrize(
    ("graph", "truth", "side"),
    [("pcalg.csv", "edges.csv", "graph"), ("edges.csv", "pcalg.csv", "truth")],
)
def test_a_reversed_matrix_is_told_its_flag(dicd, files, graph, truth, side):
    command = "evaluate", graph, "--truth", truth, "--max-shd", 0
    run = dicd(*command)
    assert run.exit_code == 3 and f"add --transpose {side}." in run.stderr
    run = dicd(*command, "--transpose", side)
    assert (run.exit_code, run.stderr) == (0, "")
    assert "Check that --transpose both" in dicd(*command, "--transpose", "both").stderr


def test_a_run_is_never_transposed_nor_an_edge_list_blamed_beside_it(files):
    run = replace(CHAIN, edges=tuple(Edge(*x, direction="ambiguous") for x in ("ba", "cb")))
    assert evaluate(run, "edges.csv").warnings == ()
    assert evaluate(run, CHAIN).warnings[0].endswith("add --transpose truth.")
    assert evaluate(replace(CHAIN, edges=(Edge("b", "a"), Edge("b", "c"))), CHAIN).warnings == ()
    with pytest.raises(InputError, match="directions of a dicd run"):
        evaluate(run, CHAIN, transpose="graph")
    with pytest.raises(InputError, match="Did you mean 'truth'"):
        evaluate(run, CHAIN, transpose="true")


def test_a_transposed_matrix_keeps_its_weights_and_gets_its_lags(dicd):
    Path("lagged.csv").write_text(",a,a[t-1]\na,0,0.5\na[t-1],0,0\n")
    assert load_graph("lagged.csv", transpose=True).edges == (Edge("a[t-1]", "a", 0.5, lag=1),)


def test_a_table_and_an_effect_take_a_transposed_graph_even_from_stdin(dicd):
    table(600).to_csv("data.csv", index=False)
    matrix, flags = ",a,b,c\na,0,0,0\nb,1,0,1\nc,0,0,0\n", ["-", "--data", "data.csv"]
    assert "The data contradicts" in dicd("evaluate", *flags, stdin=matrix).stdout
    flags += ["--transpose", "graph"]
    assert "Nothing here contradicts" in dicd("evaluate", *flags, stdin=matrix).stdout
    found = dicd("effect", *flags, "--cause", "a", "--on", "b", "--format", "json", stdin=matrix)
    assert json.loads(found.stdout)["effects"][0]["estimate"] == pytest.approx(2, abs=0.15)
    assert "only with --truth" in dicd("evaluate", *flags[:-1], "both", stdin=matrix).stderr


def test_a_cut_gives_the_graph_of_a_new_fit_and_spares_required_edges(dicd):
    discover(table(), require="e->d").save("run")
    refit = discover(table(), require="e->d", min_strength=0.3)
    assert arrows(load_graph("run")) - arrows(refit.graph) in ({"bd"}, {"db"})
    refit.save("refit")
    run = dicd("evaluate", "run", "--truth", "refit", "--min-strength", 0.3, "--max-shd", 0)
    assert run.exit_code == 0
    assert run.stderr == (
        "note: --min-strength 0.3 left out 1 of 4 edges. It kept 1 required edge below that.\n"
    )
    found = evaluate_on_data("run", table(), min_strength=0.3)
    assert [{x.first, x.second} for x in found.unexplained] == [{"b", "d"}]
    assert "left out 1 of 4" in " ".join(found.notes)
    assert (
        "already cut at a strength of 0.3" in evaluate(refit, "run", min_strength=0.1).warnings[0]
    )
    assert "'e->d'" in evaluate("run/edges.csv", "refit", min_strength=0.3).warnings[0]


def test_the_report_may_list_the_required_edges_or_only_count_them(tmp_path):
    graph = replace(
        CHAIN, edges=tuple(Edge(*x, 1, 0.1, evidence="knowledge") for x in ("ab", "bc"))
    )
    write_run(tmp_path / "listed", graph, {"knowledge": {"required_edges": [["a", "b"]]}})
    write_run(tmp_path / "counted", graph, {"knowledge": {"required": 1}})
    write_run(tmp_path / "none", graph, {"knowledge": {"required": 0}})
    cut = {x.name: load_graph(x, min_strength=0.2) for x in tmp_path.iterdir()}
    assert {name: (arrows(x), x.notes[-1].code) for name, x in cut.items()} == {
        "listed": ({"ab"}, "cut"),
        "counted": (set(), "perhaps-required"),
        "none": (set(), "cut"),
    }


def test_an_edge_at_the_cut_or_with_no_strength_stays():
    edges = Edge("a", "b", 1, 0.2), Edge("b", "c"), Edge("a", "c", 1, 0.19)
    cut = load_graph(replace(CHAIN, edges=edges), min_strength=0.2)
    assert cut == replace(CHAIN, edges=edges[:2]) and "1 edge with no" in cut.notes[0].message
    with pytest.raises(InputError, match="no strengths for --min-strength"):
        evaluate(CHAIN, CHAIN, min_strength=0.2)
    with pytest.raises(InputError, match="--min-strength must be from 0 to 1"):
        evaluate(cut, CHAIN, min_strength=2)
