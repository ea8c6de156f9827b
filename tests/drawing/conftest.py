import itertools
import random

import pytest

from dicd_cli.graph.graph import Edge, Graph


@pytest.fixture
def random_graph():
    """An acyclic graph whose nodes are not listed in causal order."""

    def make(nodes, edges):
        rng = random.Random(0)
        names = [f"x{number}" for number in range(nodes)]
        pairs = rng.sample(list(itertools.combinations(rng.sample(names, nodes), 2)), edges)
        return Graph(tuple(names), tuple(Edge(*p, rng.uniform(-2, 2), rng.random()) for p in pairs))

    return make


@pytest.fixture
def layered():
    """A graph from each latent's children. A number stands for a latent."""

    def name(node):
        return f"latent:{node}" if isinstance(node, int) else node

    def make(columns, children):
        edges = (Edge(name(p), name(c), 2.0, 0.5) for p, below in children.items() for c in below)
        return Graph((*columns, *map(name, children)), tuple(edges))

    return make


@pytest.fixture
def awkward():
    """Awkward names, a cycle, a loop, an undirected edge and an isolated node."""
    names = ("$x^$", "<script>", "t:1", "node", 'say "\\N"', "a&amp;b", "bell\x07", "温度", "alone")
    edges = (
        Edge(names[0], names[1], 1.5, 0.9),
        Edge(names[1], names[2], -2e-7, 0.1),
        Edge(names[2], names[0], 3.0, 0.5),
        Edge(names[3], names[4], 2.0, 0.5, directed=False),
        Edge(names[5], names[5], 1.0, 0.2),
        Edge(names[6], names[7]),
    )
    return Graph(names, edges)
