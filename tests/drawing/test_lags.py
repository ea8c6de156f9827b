import random
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from dicd_cli import load_graph, plot
from dicd_cli.drawing.lag_marks import tags
from dicd_cli.drawing.layout import Route
from dicd_cli.drawing.matrix import draw_matrix
from dicd_cli.drawing.scene import compared_scene, lag_text, signed_scene
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.io.graphs import parse_graph
from tests.drawing.runs import HOSTILE, confounded_run, linear_run


def lagged(nodes, *edges):
    """Each edge is a source, a target, a lag and a weight."""

    def edge(source, target, lag, weight):
        known = {"direction": "identified", "evidence": "knowledge" if lag else "score"}
        return Edge(source, target, weight, abs(weight) / 2, support=0.9, lag=lag, **known)

    return load_graph(Graph(tuple(nodes), tuple(edge(*each) for each in edges)))


FEEDBACK = lagged(
    "abc",
    *(("a", "b", 0, 0.2), ("a", "b", 2, 0.8), ("b", "a", 1, 0.5), ("b", "a", 3, -0.5)),
    *(("c", "c", 1, 0.9), ("c", "c", 2, 0.3)),
)
SUMMARY = Graph(tuple("abc"), (Edge("a", "b"), Edge("b", "c"), Edge("c", "b")))


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def words(page):
    return " ".join(re.sub("<[^>]*>", " ", page.decode()).split())


def test_a_variable_is_one_node_and_like_edges_share_an_arrow():
    scene = signed_scene(FEEDBACK)
    assert scene.nodes == ("a", "b", "c")
    arrows = [(x.edge.source, x.edge.target, x.lags, x.size) for x in scene.arrows]
    assert arrows == [("a", "b", (0, 2), 0.4), ("b", "a", (1,), 0.25), ("b", "a", (3,), 0.25)]
    shown = texts(plot(FEEDBACK))
    assert {"lags 0, 2", "lag 1", "lag 3", "lags 1, 2", "follows its own past (2)"} <= set(shown)
    assert shown.count("a") == 1 and not any("[t-" in text for text in shown)


def test_a_long_run_of_lags_is_a_range():
    assert lag_text([0, 1, 2, 3, 7, 8, 24]) == "lags 0–3, 7, 8, 24"


def test_the_tags_of_arrows_that_cross_do_not_cover_each_other():
    ends = ((0, -9), (200, 9)), ((0, 9), (200, -9))
    routes = [Route(np.linspace(*each, 4), None) for each in ends]
    first, _, second, _ = tags(signed_scene(FEEDBACK).arrows[:2], routes)
    assert not first.get_extents().overlaps(second.get_extents())


def test_a_matrix_has_a_row_for_each_variable_and_a_block_for_each_lag():
    axes = draw_matrix(signed_scene(FEEDBACK)).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == list("abc")
    assert [label.get_text() for label in axes.get_xticklabels()] == list("abc") * 4
    cells = {tuple(cell) for each in axes.collections for cell in each.get_offsets().tolist()}
    assert cells == {(1, 0), (7, 0), (3, 1), (9, 1), (5, 2), (8, 2)}


def test_a_dot_picture_reads_back_with_its_lags():
    picture = plot(FEEDBACK, format="dot")
    assert b"[t-" not in picture and b'label=" lag 3"' in picture
    assert parse_graph(picture, "the picture") == FEEDBACK


def test_against_a_summary_graph_the_arrows_keep_their_lags():
    scene = compared_scene(FEEDBACK, SUMMARY)
    assert list(scene.legend) == ["right (1)", "reversed (0)", "extra (1)", "missing (2)"]
    verdicts = [(x.style.name, x.lags) for x in scene.arrows]
    assert verdicts == [("right", (0, 2)), ("extra", (1, 3)), ("missing", ()), ("missing", ())]
    assert "Self-lags are left out" in scene.footnotes[0]


@pytest.mark.parametrize(
    "truth", [None, SUMMARY, lagged("abc", ("b", "a", 0, 1), ("a", "a", 5, 1))]
)
@pytest.mark.parametrize("options", [{"format": "dot"}, {"format": "html"}, {"kind": "matrix"}])
def test_hidden_causes_and_any_truth_can_be_drawn(truth, options):
    picture = plot(confounded_run(FEEDBACK, [["a", "c", "a[t-2]"]]), truth=truth, **options)
    assert b"hidden:1" in picture


def test_latents_and_awkward_names_can_have_lags():
    a, b = HOSTILE[:2]
    for cause in (b, "latent:1"):
        graph = lagged((a, cause), (cause, a, 0, 0.5), (cause, a, 1, 0.5), (a, a, 1, 0.5))
        assert {a, "lags 0, 1", "lag 1"} <= set(texts(plot(graph)))
        assert a in texts(plot(graph, kind="matrix"))


def test_a_wide_matrix_drops_the_empty_columns_of_its_lags():
    rng, names = random.Random(0), [f"x{number}" for number in range(50)]
    edges = [(*rng.sample(names, 2), lag, 0.5) for lag in range(1, 7) for _ in range(3)]
    axes = draw_matrix(signed_scene(lagged(names, *edges, ("x0", "x1", 0, 0.5)))).axes
    assert len(axes.get_yticks()) == 50 and 50 < len(axes.get_xticks()) <= 50 + len(edges)


def test_the_page_tells_of_lags_and_of_the_rows_dependence():
    facts = {
        **{"time": HOSTILE[1], "step": "1 hour", "lags": 3, "cluster": "unit", "clusters": 12},
        **{"constant_within_clusters": ["size"], "trend": True, "cycles": ["daily"]},
    }
    run = linear_run(FEEDBACK, "xy", dependence=facts)
    page = plot(run, format="html")
    assert HOSTILE[1].encode() not in page
    for phrase in (
        *("6 edges among 3 variables", "Cause Effect Lag", "b lowers a , 3 steps later"),
        *("b a 3 identified the cause comes earlier in time −0.500 0.25", "its own past acts on"),
        *("steps of 1 hour", "3 steps back", "12 clusters", "size", "a trend", "a cycle (daily)"),
    ):
        assert phrase in words(page)
    odd = replace(run, report=run.report | {"dependence": dict.fromkeys(facts, 1.5)})
    assert "steps back" not in words(plot(odd, format="html"))
