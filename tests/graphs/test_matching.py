import itertools
import random
from dataclasses import replace

import pytest

from dicd_cli.graph.comparison import compare
from dicd_cli.graph.graph import Edge, Graph, latent_name, named_latents


def hierarchy(rng, latents, columns):
    """Layers of any depth, in which a node has up to two parents."""
    hidden = [latent_name(i + 1) for i in range(latents)]
    nodes = (*hidden, *(f"x{i}" for i in range(columns)))
    edges = (
        Edge(parent, node)
        for place, node in enumerate(nodes)
        for parent in rng.sample(hidden[:place], min(place, latents, rng.choice([0, 1, 1, 1, 2])))
    )
    return Graph(nodes, tuple(edges))


def tangle(rng, latents, columns):
    """Any edges at all, with cycles, self-loops and undirected ones."""
    nodes = hierarchy(rng, latents, columns).nodes
    pairs = itertools.combinations_with_replacement(nodes, 2)
    edges = (
        Edge(*rng.sample(pair, 2), directed=pair[0] == pair[1] or rng.random() < 0.8)
        for pair in pairs
        if rng.random() < 0.3
    )
    return Graph(nodes, tuple(edges))


def disguised(rng, graph, prefix="latent:"):
    """The same graph, with its latents renamed and its nodes and edges in another order."""
    latents = named_latents(graph)
    numbers = rng.sample(range(1, len(latents) + 1), len(latents))
    new = {name: name for name in graph.nodes}
    new |= {name: f"{prefix}{number}" for name, number in zip(latents, numbers, strict=True)}
    edges = [replace(e, source=new[e.source], target=new[e.target]) for e in graph.edges]
    nodes = list(new.values())
    return Graph(tuple(rng.sample(nodes, len(nodes))), tuple(rng.sample(edges, len(edges))))


def slow_cost(estimate, truth, matches):
    """The SHD, and the number of columns under the wrong latents."""

    def arcs(graph, new):
        ends = [(new.get(e.source, e.source), new.get(e.target, e.target)) for e in graph.edges]
        back = [pair[::-1] for pair, e in zip(ends, graph.edges, strict=True) if not e.directed]
        return {*ends, *back}

    def placements(arcs):
        return {(a, b) for a, b in arcs if a[0] != "x" and b[0] == "x" and (b, a) not in arcs}

    guess = arcs(estimate, {n: matches.get(n) or f"spare {n}" for n in named_latents(estimate)})
    true = arcs(truth, {})
    misplaced = {column for _, column in placements(guess) ^ placements(true)}
    return len(set(map(frozenset, guess ^ true))), len(misplaced)


def least_cost(estimate, truth):
    latents, true = named_latents(estimate), named_latents(truth)
    orders = set(itertools.permutations([*true, *[None] * (len(latents) - len(true))]))
    return min(slow_cost(estimate, truth, dict(zip(latents, o, strict=False))) for o in orders)


def shd(found):
    return len(found.missing + found.extra + found.reversed + found.undirected)


@pytest.mark.parametrize("make", [hierarchy, tangle])
def test_any_renaming_gives_shd_0(make):
    rng = random.Random(0)
    for _ in range(20):
        graph = make(rng, rng.randint(1, 9), rng.randint(0, 12))
        found = compare(disguised(rng, graph), graph)
        assert shd(found) == 0
        assert len(found.matches) == len(found.latents) == len(named_latents(graph))


def test_latents_that_columns_and_height_cannot_tell_apart():
    # Four like chains of latents lead to one column.
    chains = [[latent_name(4 * i + j) for j in range(1, 5)] + ["x"] for i in range(4)]
    edges = tuple(Edge(*pair) for chain in chains for pair in itertools.pairwise(chain))
    graph = Graph(tuple(dict.fromkeys(itertools.chain(*chains))), edges)
    rng = random.Random(0)
    assert shd(compare(disguised(rng, graph), disguised(rng, graph, "z"))) == 0
    assert shd(compare(disguised(rng, replace(graph, edges=edges[1:])), graph)) == 1


@pytest.mark.parametrize("make", [hierarchy, tangle])
def test_the_matching_is_the_best_of_all_permutations(make):
    rng = random.Random(1)
    for _ in range(25):
        columns = rng.randint(2, 8)
        estimate, truth = (make(rng, rng.randint(1, 5), columns) for _ in range(2))
        found = compare(estimate, truth)
        cost = slow_cost(estimate, truth, found.matches)
        assert cost == least_cost(estimate, truth)
        assert shd(found) == cost[0]


def test_names_and_order_do_not_break_ties():
    def outcome(found):
        groups = found.right, found.reversed, found.extra, found.missing
        return [sorted(e.target for e in edges if e.target[0] == "x") for edges in groups]

    rng = random.Random(2)
    for _ in range(10):
        graphs = hierarchy(rng, 6, 8), hierarchy(rng, 5, 8)
        assert outcome(compare(*graphs)) == outcome(compare(*(disguised(rng, g) for g in graphs)))


def test_sixty_latents_over_three_hundred_columns():
    rng = random.Random(3)
    truth, other = hierarchy(rng, 60, 300), hierarchy(rng, 60, 300)
    edges = {*rng.sample(truth.edges, len(truth.edges) - 60), *rng.sample(other.edges, 60)}
    estimate = Graph(truth.nodes, tuple(sorted(edges, key=repr)))
    assert shd(compare(disguised(rng, estimate), truth)) <= len(edges ^ set(truth.edges))
