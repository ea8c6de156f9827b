import json

import pytest

from dicd_cli import evaluate
from dicd_cli.errors import InputError
from dicd_cli.evaluation.rendering import render_scores
from dicd_cli.evaluation.scoring import Scores
from dicd_cli.graph.graph import Edge, Graph


def lagged(*edges, nodes="abc"):
    """Each edge is as in "ab1"."""
    return Graph(tuple(nodes), tuple(Edge(a, b, lag=int(lag)) for a, b, lag in edges))


def plain(*edges):
    return Graph(tuple("abc"), tuple(Edge(*ends) for ends in edges))


ESTIMATE = lagged("aa1", "bb1", "ab1", "ba2", "bc0")


def test_an_edge_is_right_only_at_its_lag():
    found = evaluate(ESTIMATE, lagged("aa1", "bb1", "ab1", "ba3", "cb0"))
    assert (found.compared_as, found.notes, found.unavailable) == ("lagged", (), {})
    assert (found.missing, found.extra) == ((("b[t-3]", "a"),), (("b[t-2]", "a"),))
    assert found.reversed == (("b", "c"),)
    assert (found.shd, found.f1) == (3, 3 / 5)
    assert found.between_variables == Scores.of(1, 3, 3, shd=3)
    assert found.summary == Scores.of(2, 3, 3, shd=1)
    assert "Skeleton  No self-lags  Summary" in render_scores(found, "table")
    assert "| Summary |\n|---|--:|--:|--:|--:|\n" in render_scores(found, "markdown")


def test_a_lagged_run_may_have_found_nothing():
    found = evaluate(Graph(("a", "b", "c", "a[t-1]", "b[t-1]", "c[t-1]"), ()), lagged("ab2"))
    assert (found.compared_as, found.missing) == ("lagged", (("a[t-2]", "b"),))


def test_a_misspelt_variable_is_named_without_its_earlier_values():
    with pytest.raises(InputError, match=r"estimate has 'c'; only the truth has 'd'\."):
        evaluate(ESTIMATE, lagged("da1", nodes="abd"))


@pytest.mark.parametrize(
    ("truth", "counts", "skeleton_shd"),
    [
        (("ab", "ba", "bc"), (3, 0, 0, 0), 0),
        (("ab", "bc"), (2, 0, 1, 0), 0),
        (("ab", "ba", "bc", "cb"), (3, 0, 0, 1), 0),
        (("ab", "ba", "cb", "ca"), (2, 1, 0, 1), 1),
        (("ab", "ba", "bc", "aa", "cc"), (4, 0, 1, 1), 2),
    ],
)
def test_each_arrow_of_a_summary_graph_counts(truth, counts, skeleton_shd):
    found = evaluate(ESTIMATE, plain(*truth))
    own = found.counts
    assert (own.right, own.reversed, own.extra, own.missing) == counts
    assert (own.nodes, own.undirected, own.true_edges) == (3, 0, len(truth))
    assert found.skeleton.shd == skeleton_shd
    assert found.sid is None and "has a cycle" in found.unavailable["sid"]
    assert ("Self-lags are left out" in found.notes[0]) == ("aa" not in truth)


def test_a_lagged_truth_is_summarised_for_an_estimate_without_lags():
    found = evaluate(plain("ab", "bc"), lagged("aa1", "ab1", "ab2", "bc0"))
    assert (found.compared_as, found.shd, found.sid, found.summary) == ("summary", 0, 0, None)
    assert found.notes[0].startswith("Only the truth has lags")


def test_a_column_named_like_an_earlier_value_is_matched_by_name(tmp_path):
    (tmp_path / "truth.csv").write_text("source,target\nx[t-1],x\n")
    found = evaluate(Graph(("x", "x[t-1]"), (Edge("x", "x[t-1]"),)), tmp_path / "truth.csv")
    assert (found.compared_as, found.reversed) == (None, (("x", "x[t-1]"),))


def test_the_command_says_that_it_summarised(dicd, tmp_path):
    (tmp_path / "found.csv").write_text("source,target,lag\na,a,1\na,b,1\nb,a,2\n")
    (tmp_path / "truth.csv").write_text("source,target\na,b\nb,a\n")
    files = str(tmp_path / "found.csv"), "--truth", str(tmp_path / "truth.csv")
    result = dicd("evaluate", *files, "--format", "json", "--max-shd", "0")
    assert result.exit_code == 0 and "Only the estimate has lags" in result.stderr
    assert json.loads(result.stdout)["counts"]["right"] == 2
