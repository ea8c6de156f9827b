import networkx as nx
import numpy as np
import pandas as pd
import pytest

from dicd_cli import discover, evaluate, read_table, simulate
from dicd_cli.graph.algorithms import order_allowing
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import Task
from dicd_cli.learners.mlp.refined import sample, search
from dicd_cli.learners.mlp.refined.families import Parents
from dicd_cli.learners.mlp.refined.search import moves_in

CHAIN = {"ab", "bc"}


def fit(table, **settings):
    return discover(table, "site", model="mlp", **settings)


@pytest.mark.parametrize("settings", [{}, {"invariance": 10}, {"hidden": np.array([12, 8])}])
def test_it_finds_edges_that_no_line_shows(curved, edges, settings):
    result = fit(curved(), **settings)
    assert edges(result) == CHAIN
    assert result.converged and not result.warnings


def test_it_beats_the_papers_error_on_its_simulation():
    simulation = simulate(preset="paper-mlp", rescale=True, seed=1)
    assert evaluate(fit(simulation.data), simulation).shd <= 9


def test_units_and_the_order_of_columns_change_nothing(curved):
    table = curved(200)
    other = table.assign(a=table.a * 2.0**600, c=table.c * 2.0**-600).iloc[:, ::-1]
    assert set(fit(other).graph.edges) == set(fit(table).graph.edges) != set()


def test_the_seed_reaches_the_fit(curved):
    graphs = [fit(curved(200), seed=seed).graph for seed in (0, 0, 1)]
    assert graphs[0] == graphs[1] != graphs[2]


@pytest.fixture
def confounded():
    """a -> b, and a hidden cause of b and c, whose effect on c turns round from site to site."""
    rng = np.random.default_rng(0)
    site = np.arange(1500) % 3
    a, hidden, first, second = rng.standard_normal((4, 1500))
    c = np.array([-0.3, 0.5, 1.5])[site] * hidden + second
    return pd.DataFrame({"site": site, "a": a, "b": 2 * np.cos(a) + hidden + first / 2, "c": c})


def test_the_invariance_penalty_removes_an_unstable_edge_and_says_so(confounded, edges):
    assert edges(fit(confounded)) > {"ab"}
    result = fit(confounded, invariance=10)
    assert edges(result) == {"ab"}
    assert any("invariance penalty removed" in each and "'c'" in each for each in result.notes)


def test_a_known_intervention_makes_no_edge_unstable(curved, edges):
    table = curved()
    table.loc[table.site == 1, "c"] = np.random.default_rng(0).standard_normal(200)
    assert edges(fit(table, invariance=10)) == {"ab"}
    assert edges(fit(table, invariance=10, targets={"1": ["c"]})) == CHAIN


def test_a_wide_table_is_ordered_from_shortlists(monkeypatch):
    simulation = simulate(model="mlp", variables=12, degree=1, rows=200, seed=0)
    monkeypatch.setattr(search, "MOST_SHARED_INPUTS", 5)
    monkeypatch.setattr(sample, "MAX_CANDIDATES", 6)
    assert evaluate(fit(simulation.data), simulation).shd <= 2


def test_a_straight_edges_strength_is_its_partial_correlation():
    a, other, noise = np.random.default_rng(0).uniform(-1, 1, (3, 1500))
    b = a + other
    result = fit(pd.DataFrame({"site": 0, "a": a, "b": b, "c": 2 * a + 0.75 * b + noise}))
    found = {edge.source: edge.strength for edge in result.graph.edges if edge.target == "c"}
    assert found == pytest.approx({"a": (2 / 3) ** 0.5, "b": 0.6}, abs=0.04)


@pytest.mark.parametrize(("sites", "rows"), [(1, 400), (4, 100), (30, 10)])
def test_independent_columns_get_no_edge_whatever_the_sites_do(sites, rows):
    rng = np.random.default_rng(0)
    site = np.repeat(range(sites), rows)
    levels, spreads = 2 * rng.standard_normal((sites, 1)), rng.uniform(0.5, 2, (sites, 1))
    values = levels[site] + spreads[site] * rng.standard_t(3, (len(site), 6))
    assert not fit(pd.DataFrame(values).add_prefix("x").assign(site=site)).graph.edges


def test_a_hub_keeps_its_weak_parents():
    rng = np.random.default_rng(0)
    causes = rng.uniform(-(3**0.5), 3**0.5, (2000, 22))
    # The last four explain under 1% of what the others leave.
    effect = causes @ np.repeat([0.5, 0.07], [18, 4]) + rng.standard_normal(2000)
    result = fit(pd.DataFrame(causes).add_prefix("x").assign(hub=effect, site=0))
    assert len(result.graph.edges) >= 21 and {x.target for x in result.graph.edges} == {"hub"}


def test_a_note_tells_where_weak_parents_are_likely_missing():
    rng = np.random.default_rng(0)
    causes = rng.uniform(-(3**0.5), 3**0.5, (1000, 16))
    effect = causes @ np.geomspace(0.3, 0.04, 16) + rng.standard_normal(1000)
    result = fit(pd.DataFrame(causes).add_prefix("x").assign(hub=effect, site=0))
    assert len(result.graph.edges) < 16
    assert any("at 'hub', so weaker ones are likely missing" in each for each in result.notes)


def test_repeated_rows_make_no_edges():
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((40, 5))).add_prefix("x")
    result = fit(pd.concat([table] * 10).assign(site=0))
    assert not result.graph.edges
    assert "360 repeated rows" in result.notes[-1]


@pytest.mark.parametrize("levels", [2, 5, 30])
def test_repeats_among_whole_numbers_are_kept(levels):
    a, noise = np.random.default_rng(0).integers([[levels], [2]], size=(2, 3000))
    dataset = read_table(pd.DataFrame({"a": a, "b": a + noise}))
    task = Task(dataset, Constraints.none(dataset.variables, 1))
    assert sample.draw_sample(task, 0, "cpu").rows == 3000


def test_batch_offsets_are_taken_off(curved, edges):
    table = curved()
    result = fit(table.assign(**{name: table[name] + 30 * table.site for name in "abcz"}))
    assert edges(result) == CHAIN
    assert "batch offsets" in result.notes[0]


def test_a_real_shift_of_the_mean_is_kept(edges):
    rng = np.random.default_rng(0)
    site = np.arange(600) % 3
    a = site - 1 + rng.standard_normal(600)
    b = 2 * np.cos(1.5 * a) + site + 0.4 * rng.standard_normal(600)
    result = fit(pd.DataFrame({"site": site, "a": a, "b": b}))
    assert edges(result) == {"ab"}
    assert not result.report["fit"]["environments_centred"]


def test_gross_outliers_do_no_harm(curved, edges):
    table = curved()
    table.loc[3, "a"], table.loc[9, "z"] = 1e4, -50
    assert edges(fit(table)) == CHAIN


def test_a_column_may_be_held_constant_in_one_environment(curved, edges):
    table = curved()
    table.loc[table.site == 1, "c"] = 0
    assert edges(fit(table)) == CHAIN


def test_a_binary_cause_is_found_where_it_only_turns_another_effect_round(curved, edges):
    table = curved()[["site", "a", "z"]].assign(y=np.random.default_rng(1).integers(2, size=600))
    assert edges(fit(table.assign(z=table.z / 2 + table.a.abs() * (2 * table.y - 1)))) == {
        "az",
        "yz",
    }


def test_a_group_is_one_node_and_may_hold_copies_and_constants(curved, edges):
    table = curved().rename(columns={"b": "g1", "z": "g2"})
    result = fit(table.assign(g3=table.g1, g4=7), group="b=g*")
    assert result.graph.nodes == ("a", "b", "c")
    assert edges(result) == CHAIN
    assert result.report["groups"] == {"b": ["g1", "g2", "g3"]}


def test_a_large_table_is_sampled_evenly_and_a_note_says_so(curved, edges, monkeypatch):
    monkeypatch.setattr(sample, "MAX_ROWS", 500)
    table = curved(6000)
    table = table[(table.site < 2) | (table.index < 120)]
    result = fit(table)
    assert edges(result) == CHAIN
    assert "500 of the 4,040 rows" in result.notes[0]


def test_small_environments_are_kept_whole_in_a_sample():
    environment_of_row = np.repeat([0, 1, 2], [50_000, 40, 30_000])
    rows = sample._choose_rows(environment_of_row, np.random.default_rng(0))
    assert len(set(rows)) == sample.MAX_ROWS
    assert np.bincount(environment_of_row[rows]).tolist() == [9980, 40, 9980]


@pytest.mark.parametrize(("rows", "sites"), [(10, 1), (11, 5)])
def test_the_smallest_tables_give_a_graph(curved, rows, sites):
    assert nx.is_directed_acyclic_graph(fit(curved(rows, sites)).graph.to_networkx())


@pytest.mark.parametrize("seed", range(10))
def test_no_move_closes_a_cycle_and_each_reverses_an_edge(seed):
    rng = np.random.default_rng(seed)
    shuffle = rng.permutation(9)
    parents = Parents.of(np.triu(rng.random((9, 9)) < 0.5, 1)[np.ix_(shuffle, shuffle)])
    moves = list(moves_in(parents, order_allowing(parents.adjacency(), rng.random(9).argsort())))
    assert moves
    for move in moves:
        changed = dict(enumerate(parents)) | {each.child: set(each.parents) for each in move}
        assert nx.is_directed_acyclic_graph(nx.DiGraph(Parents(changed.values()).adjacency()))
        assert any(each.child in parents[other] for each in move for other in each.parents)


def test_the_light_tunnel(public_data):
    folder = public_data / "chamber_lt"
    result = discover(folder / "data.parquet", "experiment", model="mlp")
    assert evaluate(result, folder / "truth.csv").f1 >= 0.75
