import networkx as nx
import pytest

from dicd_cli.graph.graph import named_latents
from dicd_cli.learners.latent import published, training


@pytest.fixture
def brief(monkeypatch):
    """For tests that do not depend on how well the VAE is trained."""
    monkeypatch.setattr(training, "STEPS", 10)
    monkeypatch.setattr(training, "_STAGES", 1)
    monkeypatch.setattr(published, "STEPS", 40)
    monkeypatch.setattr(published, "_STAGES", 2)


@pytest.fixture
def check_condition_1():
    def check(graph):
        digraph, latents = graph.to_networkx(), set(named_latents(graph))
        assert {edge.source for edge in graph.edges} <= latents
        for latent in latents:
            assert sum(digraph.in_degree(child) == 1 for child in digraph[latent]) >= 2
            paths = nx.all_simple_paths(digraph, latent, set(graph.nodes) - latents)
            assert len(set(map(len, paths))) == 1

    return check
