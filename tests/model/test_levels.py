"""On identical sites each test keeps its level, whatever the noise."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.levels import GRAPH, IDLE, NOISES, SITES, identical_sites
from dicd_cli import Edge, Graph, evaluate_on_data, read_table
from dicd_cli.model import changes
from dicd_cli.model.estimation import fit_model
from dicd_cli.model.shifts import LEVEL

PAIR = Graph(("a", "b"), (Edge("a", "b"),))


def tables(sites, noise, count):
    """The noise grows with a parent."""
    return (identical_sites(SITES[sites], NOISES[noise], True, seed) for seed in range(count))


@pytest.mark.parametrize(
    ("sites", "noise"), [("40 of 30", "exponential"), ("300 of 3 to 10", "log-normal")]
)
def test_small_skewed_sites_show_no_shifts(sites, noise):
    models = [fit_model(GRAPH, read_table(t, "site"), "linear") for t in tables(sites, noise, 20)]
    shifts = [each.shifts for model in models for each in model.estimates.values()]
    for tests in zip(*(each.tests for each in shifts), strict=True):
        p = np.concatenate([test.p for test in tests])
        assert (p < LEVEL).sum() < 2 * LEVEL * np.isfinite(p).sum()
    notes = [n for m in models for n in (*changes.shift_notes(m), *changes.weight_notes(m))]
    assert sum(each.code != "no-shifts" for each in notes) <= 1


@pytest.mark.parametrize("sample", [None, 1000])
def test_noise_that_grows_with_the_parent_is_no_change_of_slope(sample):
    p_values = []
    for table in tables("5 of 500", "Gaussian", 100):
        model = fit_model(
            PAIR, read_table(table[["site", "a", "b"]], "site", sample=sample), "linear"
        )
        p_values.append(changes.with_invariance_tests(PAIR, model).edges[0].invariance_p)
    assert 0.01 <= np.mean(np.less(p_values, 0.05)) <= 0.1


@pytest.mark.parametrize(("model", "count"), [("linear", 30), ("mlp", 5)])
def test_uneven_noise_does_not_contradict_the_true_graph(model, count):
    graph = replace(GRAPH, edges=(*GRAPH.edges, *(Edge(*ends) for ends in IDLE)))
    found = [
        evaluate_on_data(graph, table, "site", model=model)
        for table in tables("5 of 500", "exponential", count)
    ]
    assert sum(not each.summary[0].startswith("Nothing here") for each in found) <= 1
    idle = [e.p for each in found for e in each.edges if (e.source, e.target) in IDLE]
    assert np.mean(np.less(idle, 0.05)) <= 0.1


@pytest.mark.parametrize("kind", ["mean", "noise", "mechanism"])
def test_a_real_shift_is_still_found_among_small_skewed_sites(kind):
    rng, site = np.random.default_rng(0), np.arange(40).repeat(30)
    a, noise = rng.exponential(size=(2, len(site))) - 1
    odd = {"mean": a + noise + 2, "noise": a + 5 * noise, "mechanism": 4 * a + noise}[kind]
    table = pd.DataFrame({"site": site, "a": a, "b": np.where(site == 0, odd, a + noise)})
    model = fit_model(PAIR, read_table(table, "site"), "linear")
    assert np.flatnonzero(getattr(model.estimates["b"].shifts, kind).departs).tolist() == [0]
    assert [each.code for each in changes.shift_notes(model)] == ["shifts"]
