import itertools
import json

import gadjid
import networkx as nx
import numpy as np
import pytest

from dicd_cli import evaluate
from dicd_cli.graph.graph import Edge, Graph


def graph(text, nodes="abcd"):
    """Edges such as `a>b` and `b-c`, between spaces."""
    edges = (Edge(a, b, directed=joint == ">") for a, joint, b in text.split())
    return Graph(tuple(nodes), tuple(edges))


def random_dag(rng, size, density):
    rank = rng.permutation(size)
    return (np.less.outer(rank, rank) & (rng.random((size, size)) < density)).astype(np.int8)


def shuffled_graph(rng, matrix):
    order = rng.permutation(len(matrix))
    return Graph.from_weights(tuple(f"x{i}" for i in order), matrix[np.ix_(order, order)])


def slow_wrong_effects(rng, guess, true, adjust_for_ancestors):
    """Count the total effects that the guess gets wrong in a random linear model of the truth."""
    size, guessed = len(true), nx.DiGraph(guess)
    effects = np.linalg.inv(np.eye(size) - true * rng.uniform(0.5, 1.5, true.shape))
    covariance = effects.T @ np.diag(rng.uniform(0.5, 1.5, size)) @ effects
    wrong = 0
    for cause, effect in itertools.permutations(range(size), 2):
        if adjust_for_ancestors:
            given = [cause, *nx.ancestors(guessed, cause)]
            claims_none = effect not in nx.descendants(guessed, cause)
        else:
            given = [cause, *guessed.predecessors(cause)]
            claims_none = effect in given
        slope = np.linalg.solve(covariance[np.ix_(given, given)], covariance[given, effect])[0]
        wrong += abs((0 if claims_none else slope) - effects[cause, effect]) > 1e-9
    return wrong


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_match_slow_versions_and_gadjid(seed):
    rng = np.random.default_rng(seed)
    guess, true = random_dag(rng, 7, 0.45), random_dag(rng, 7, 0.45)
    found = evaluate(shuffled_graph(rng, guess), shuffled_graph(rng, true))

    assert found.shd == gadjid.shd(true, guess)[1]
    assert found.sid == slow_wrong_effects(rng, guess, true, adjust_for_ancestors=False)
    assert found.ancestor_aid == slow_wrong_effects(rng, guess, true, adjust_for_ancestors=True)
    skeletons = np.triu(guess | guess.T), np.triu(true | true.T)
    assert found.skeleton.shd == (skeletons[0] != skeletons[1]).sum()
    for scores, (claimed, real) in [(found, (guess, true)), (found.skeleton, skeletons)]:
        precision, recall = real[claimed == 1].mean(), claimed[real == 1].mean()
        f1 = 2 * precision * recall / (precision + recall) if recall else 0
        expected = (recall, 1 - precision, precision, f1)
        assert (scores.tpr, scores.fdr, scores.precision, scores.f1) == pytest.approx(expected)


def test_lists_and_counts():
    found = evaluate(graph("a>b c>b c-d a>d"), graph("a>b b>c c>d a>c")).to_dict()
    assert found == json.loads(json.dumps(found))
    assert (found["shd"], found["f1"], found["skeleton"]["f1"]) == (4, 0.25, 0.75)
    assert (found["missing"], found["extra"]) == ([["a", "c"]], [["a", "d"]])
    assert (found["reversed"], found["undirected"]) == ([["c", "b"]], [["c", "d"]])
    assert found["counts"]["right"] == found["counts"]["reversed"] == 1


@pytest.mark.parametrize(
    ("estimate", "distance"), [("c>b b>a", 0), ("a-b b-c", 0), ("a>b c>b", 2), ("a>b", 1)]
)
def test_shd_between_equivalence_classes(estimate, distance):
    assert evaluate(graph(estimate), graph("a>b b>c")).cpdag_shd == distance


@pytest.mark.parametrize(
    ("edges", "lacking", "reason"),
    [
        ("a>b b>c c>a", {"cpdag_shd", "sid", "ancestor_aid"}, "cycle: 'a' -> 'b' -> 'c' -> 'a'"),
        ("a>a", {"cpdag_shd", "sid", "ancestor_aid"}, "cycle: 'a' -> 'a'"),
        ("a-b b-c c-d d-a", {"cpdag_shd", "sid", "ancestor_aid"}, "cannot be directed"),
        ("a>b b-c", {"sid", "ancestor_aid"}, "undirected edges"),
        ("a-b b-c", {"sid"}, "undirected edges"),
        ("a>b b>a", {"sid"}, "undirected edges"),
    ],
)
@pytest.mark.parametrize("side", ["estimate", "truth"])
def test_a_distance_that_a_graph_lacks_is_none_with_the_reason(edges, lacking, reason, side):
    found = evaluate(**{"estimate": graph("a>b"), "truth": graph("a>b"), side: graph(edges)})
    nulls = {key for key, value in found.to_dict().items() if value is None}
    assert nulls == {*lacking, "placed_right"}
    assert found.unavailable.keys() == lacking
    assert all(why.startswith(f"the {side}") for why in found.unavailable.values())
    assert all(reason in why for why in found.unavailable.values())


@pytest.mark.parametrize(
    ("estimate", "truth", "nodes", "expected"),
    [
        ("", "", "", (0, 1, 0, 1, 1, 0)),
        ("", "", "a", (0, 1, 0, 1, 1, 0)),
        ("", "a>b", "ab", (1, 0, 0, 1, 0, 1)),
        ("a>b", "", "ab", (1, 1, 1, 0, 0, 0)),
    ],
)
def test_empty_graphs_have_defined_values(estimate, truth, nodes, expected):
    found = evaluate(graph(estimate, nodes), graph(truth, nodes))
    assert (found.shd, found.tpr, found.fdr, found.precision, found.f1, found.sid) == expected


def test_a_chain_of_a_thousand_nodes_and_its_ring():
    nodes = tuple(f"x{i}" for i in range(1000))
    chain = Graph.from_weights(nodes, np.eye(1000, k=1))
    found = evaluate(Graph.from_weights(nodes, np.eye(1000, k=-1)), chain)
    assert (found.shd, found.cpdag_shd, found.sid) == (999, 0, 999_000)
    ring = Graph(nodes, (*chain.edges, Edge("x999", "x0")))
    assert evaluate(ring, chain).unavailable["sid"].endswith("'x8' -> ... -> 'x0'")
