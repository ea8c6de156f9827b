import numpy as np
import pandas as pd
import pytest

from dicd_cli import discover


@pytest.mark.parametrize("seed", range(3))
def test_batch_offsets_make_no_edges(seed):
    rng, site = np.random.default_rng(seed), np.arange(30).repeat(10)
    values = rng.normal(size=(300, 8)) + rng.normal(size=(30, 1))[site]
    result = discover(pd.DataFrame(values).add_prefix("x").assign(site=site), "site")
    assert result.graph.edges == () and result.report["fit"]["environments_centred"]


def test_many_columns_on_few_rows_get_few_edges():
    values = np.random.default_rng(0).normal(size=(100, 150))
    assert len(discover(pd.DataFrame(values).add_prefix("x"), restarts=0).graph.edges) <= 3


def test_a_faint_edge_is_left_out_however_many_the_rows():
    a, noise = np.random.default_rng(0).normal(size=(2, 400_000))
    table = pd.DataFrame({"a": a, "b": 0.015 * a + noise})
    assert discover(table).graph.edges == ()
    assert len(discover(table, min_strength=0).graph.edges) == 1
