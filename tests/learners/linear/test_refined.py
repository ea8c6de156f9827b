import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from dicd_cli import discover, evaluate, read_table, simulate
from dicd_cli.learners.linear.refined import parents
from dicd_cli.learners.linear.refined.score import edge_penalty, new_problem
from dicd_cli.learners.linear.refined.search import default_sparsity
from dicd_cli.learners.linear.refined.statistics import new_scorer, score_parents
from dicd_cli.learners.linear.refined.ties import break_ties


@pytest.mark.parametrize("seed", range(5))
def test_theorem_4_1_noise_shifts_of_their_own_identify_the_graph(seed):
    """Even a complete graph, in which no independence directs any arrow."""
    rng = np.random.default_rng(seed)
    names = rng.permutation(list("abcdef"))
    weights = np.triu(rng.uniform(0.5, 2, (6, 6)) * rng.choice([-1, 1], (6, 6)), 1)
    deviations = 1 + 2 * np.vstack([np.zeros(6), np.eye(6)])
    noise = rng.normal(size=(7, 1000, 6)) * deviations[:, None]
    data = pd.DataFrame(noise.reshape(-1, 6) @ np.linalg.inv(np.eye(6) - weights), columns=names)
    result = discover(data.assign(site=np.repeat(range(7), 1000)), "site")
    np.testing.assert_array_equal(result.graph.weights() != 0, weights != 0)
    np.testing.assert_allclose(result.graph.weights(), weights, atol=0.15)


@pytest.mark.parametrize("shift", ["variance", "mean", "hard"])
def test_the_search_finds_the_best_of_all_graphs(shift):
    dataset = read_table(simulate(variables=5, degree=1.4, shift=shift, rows=60).data, "site")
    scorer = new_scorer(new_problem(dataset.moments, 2 * np.log(len(dataset.values))))
    scores = {
        (child, frozenset(chosen)): score_parents(scorer, child, np.isin(range(5), chosen))
        for child in range(5)
        for size in range(5)
        for chosen in itertools.combinations(set(range(5)) - {child}, size)
    }
    best = min(
        sum(
            min(
                s
                for (c, chosen), s in scores.items()
                if c == child and chosen <= set(order[:place])
            )
            for place, child in enumerate(order)
        )
        for order in itertools.permutations(range(5))
    )
    assert discover(dataset, sparsity=2).report["fit"]["score"] == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize("shift", ["variance", "mean", "hard"])
def test_each_kind_of_shift_directs_the_arrows(shift):
    """One of two joined variables shifts. Pooled, the two directions are equivalent."""
    for seed in range(8):
        simulation = simulate(variables=2, shift=shift, rows=500, seed=seed)
        assert evaluate(discover(simulation.data, "site"), simulation).shd == 0


def two_variables(slopes, seed):
    rng = np.random.default_rng(seed)
    site = np.repeat(range(len(slopes)), 300)
    x, noise = rng.normal(size=(2, len(site)))
    return pd.DataFrame({"site": site, "x": x, "y": np.array(slopes)[site] * x + noise})


def test_cutting_a_variable_off_in_half_of_the_sites_directs_its_arrow():
    graphs = [discover(two_variables([2, 0, 2, 0], seed), "site").graph for seed in range(20)]
    assert sum(graph.edges[0].source == "x" for graph in graphs) >= 18
    assert all(abs(graph.edges[0].weight) > 0.3 for graph in graphs)


def test_sites_where_the_weights_do_not_hold_are_reported():
    data = two_variables([2, 2, -1, 2], 0)
    # A second cause directs both arrows, whatever the sites say.
    other = np.random.default_rng(1).normal(size=len(data))
    result = discover(data.assign(y=data["y"] + other, z=other), "site")
    assert result.graph.edges[0].weight == pytest.approx(2, abs=0.1)
    assert result.report["fit"]["changed_mechanisms"] == {"y": ["2"]}
    assert any(note.startswith("The direct effects on 'y' differ") for note in result.notes)


def test_shared_units_direct_what_free_units_cannot():
    simulation = simulate(preset="paper-linear", variables=8, degree=3.5, environments=1, rows=3000)
    assert evaluate(discover(simulation.data, "site", units="shared"), simulation).shd == 0
    assert evaluate(discover(simulation.data, "site"), simulation).shd > 5


@pytest.mark.parametrize("environments", [1, 5])
@pytest.mark.parametrize("seed", range(3))
def test_units_and_the_order_of_rows_sites_and_columns_change_no_edge(environments, seed):
    data = simulate(variables=20, degree=1, environments=environments, shifted=0.2, seed=seed).data
    rng = np.random.default_rng(seed)
    factors = pd.Series(10 ** rng.uniform(-6, 6, 20) * rng.choice([-1, 1], 20), data.columns[1:])
    other = (data[factors.index] + rng.uniform(-1e3, 1e3, 20)) * factors
    other["site"] = data["site"].map(dict(zip(data["site"].unique(), "qbzam", strict=False)))
    other = other.sample(frac=1, random_state=rng).sample(frac=1, axis=1, random_state=rng)

    before = discover(data, "site").graph.edges
    after = {(e.source, e.target): e for e in discover(other, "site").graph.edges}
    assert after.keys() == {(e.source, e.target) for e in before}
    for edge in before:
        twin = after[edge.source, edge.target]
        assert twin.strength == pytest.approx(edge.strength)
        assert twin.weight == pytest.approx(
            edge.weight * factors[edge.target] / factors[edge.source]
        )


def test_threads_and_their_caches_do_not_change_the_result(monkeypatch):
    # Too few restarts to converge, so any difference in the path would show.
    data = simulate(preset="paper-linear", variables=30, seed=1).data
    graphs = set()
    for threads, cache_bytes in [(1, 1 << 25), (2, 1 << 25), (7, 1 << 10)]:
        monkeypatch.setenv("NUMBA_NUM_THREADS", str(threads))
        monkeypatch.setattr(parents, "CACHE_BYTES", cache_bytes)
        graphs.add(discover(data, "site", restarts=10).graph)
    assert len(graphs) == 1


def test_equivalent_graphs_resolve_to_one():
    simulation = simulate(variables=8, degree=1, environments=1, rows=500, seed=1)
    scorer = new_scorer(new_problem(read_table(simulation.data, "site").moments, 2 * np.log(500)))
    adjacency, rng = simulation.graph.weights() != 0, np.random.default_rng(0)
    starts, ends = set(), set()
    for _ in range(40):
        covered = [
            (a, b)
            for a, b in np.argwhere(adjacency)
            if (adjacency[:, a] != adjacency[:, b]).sum() == 1
        ]
        a, b = rng.choice(covered)
        adjacency[a, b], adjacency[b, a] = False, True
        starts.add(adjacency.tobytes())
        ends.add(break_ties(adjacency, scorer).tobytes())
    assert len(starts) > 2
    assert len(ends) == 1
    assert ends <= starts


def test_strength_is_the_partial_correlation():
    data = simulate(variables=3, degree=1, environments=1, rows=2000).data.drop(columns="site")
    result = discover(data)
    last = list(nx.topological_sort(result.graph.to_networkx()))[-1]
    precision = pd.DataFrame(np.linalg.inv(data.cov()), data.columns, data.columns)
    into_last = [edge for edge in result.graph.edges if edge.target == last]
    assert len(into_last) == 2
    for edge in into_last:
        product = precision.loc[last, last] * precision.loc[edge.source, edge.source]
        assert edge.strength == pytest.approx(abs(precision.loc[edge.source, last]) / product**0.5)


def test_a_higher_penalty_gives_fewer_edges():
    data = simulate().data
    counts = [
        len(discover(data, "site", sparsity=value).graph.edges) for value in (0.1, 2, 30, 1e308)
    ]
    assert counts[0] > counts[1] > counts[2] > counts[3] == 0


def test_the_default_penalty_falls_only_in_a_dense_graph():
    assert default_sparsity(variables=10, edges=9, rows=1000) == 2
    assert default_sparsity(variables=10, edges=45, rows=1000) == pytest.approx(4 / 47)
    report = discover(simulate(degree=4, shifted=1).data, "site").report
    assert report["fit"]["edge_price"] < np.log(1000)


def test_the_edge_penalty_is_the_largest_of_its_terms():
    def penalty(variables, rows):
        return edge_penalty(default_sparsity(variables, 0, rows), rows, min_strength=0.05)

    assert penalty(10, 1000) == pytest.approx(2 * np.log(1000))
    assert penalty(100, 100) == pytest.approx(1.7 * np.log(100 * 99 / 2))
    assert penalty(10, 10**6) == pytest.approx(-(10**6) * np.log(1 - 0.05**2))


def test_independent_columns_have_no_edges():
    assert not discover(simulate(degree=0, shift="mean", shifted=1).data, "site").graph.edges


@pytest.mark.parametrize("rows", [[1, 2, 3, 300, 300], [4] * 150, [9, 600]])
def test_tiny_environments_do_no_harm(rows):
    simulation = simulate(variables=12, degree=1, rows=rows, shifted=0)
    assert evaluate(discover(simulation.data, "site"), simulation).skeleton.shd <= 1


@pytest.mark.parametrize("flaw", ["copied column", "five rows thrice", "two rows six times"])
def test_an_exact_fit_in_a_small_site_does_no_harm(flaw):
    for seed in range(6):
        simulation = simulate(rows=[200] * 5 + [12], seed=seed)
        large, small = simulation.data[:1000], simulation.data[1000:]
        flawed = {
            "copied column": [small.assign(x1=small["x2"] * large["x1"].std() / large["x2"].std())],
            "five rows thrice": [small[:5]] * 3,
            "two rows six times": [small[:2]] * 6,
        }[flaw]
        assert evaluate(discover(pd.concat([large, *flawed]), "site"), simulation).shd <= 2


def test_more_columns_than_rows_gives_an_acyclic_graph():
    result = discover(simulate(variables=30, environments=2, rows=8).data, "site", restarts=8)
    assert nx.is_directed_acyclic_graph(result.graph.to_networkx())
    assert np.isfinite(result.graph.weights()).all()


def test_a_column_held_constant_at_one_site_keeps_its_edges():
    simulation = simulate(shifted=1, rows=500)
    leaf = next(n for n, d in simulation.graph.to_networkx().out_degree if d == 0)
    simulation.data.loc[simulation.data["site"] == "site2", leaf] = 1023
    assert evaluate(discover(simulation.data, "site"), simulation).shd == 0


def test_the_light_tunnel(public_data):
    folder = public_data / "chamber_lt"
    assert (
        evaluate(discover(folder / "data.parquet", "experiment"), folder / "truth.csv").f1 >= 0.65
    )


def test_a_third_partys_hard_interventions(public_data):
    folder = public_data / "gmint"
    assert evaluate(discover(folder / "data.parquet", "env"), folder / "truth.csv").shd == 0


def test_restarts_end_when_they_stop_gaining_unless_their_number_is_given():
    data = simulate(variables=8).data
    settled, full = discover(data, "site"), discover(data, "site", restarts=60)
    assert 16 <= settled.report["fit"]["restarts"] < full.report["fit"]["restarts"] == 60
    assert settled.graph == full.graph
