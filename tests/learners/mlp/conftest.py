import numpy as np
import pandas as pd
import pytest

from dicd_cli.learners.mlp import published


@pytest.fixture
def curved():
    """a -> b -> c, where no straight line shows either edge, and z, which stands alone."""

    def table(rows=600, sites=3, seed=0):
        rng = np.random.default_rng(seed)
        site = np.arange(rows) % sites
        a, z, first, second = rng.standard_normal((4, rows))
        b = 2 * np.cos(1.5 * a) + 0.4 * (1 + site % 2) * first
        c = 2 * np.abs(b - 0.6) + 0.4 * second
        return pd.DataFrame({"site": site, "a": a, "b": b, "c": c, "z": z})

    return table


@pytest.fixture
def edges():
    return lambda result: {edge.source + edge.target for edge in result.graph.edges}


@pytest.fixture
def short_rounds(monkeypatch):
    monkeypatch.setattr(published, "ROUND_BLOCKS", 8)
