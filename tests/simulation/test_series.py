import networkx as nx
import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, simulate
from dicd_cli.wording import lagged_name, split_lag

ONE_SITE = {"environments": 1, "shifted": 0}


def unrolled(drawn):
    """A column for each node of the truth, in the rows that have all their earlier values."""
    series = drawn.data.groupby("subject" if "subject" in drawn.data else "site")
    nodes = {node: split_lag(node) for node in drawn.graph.nodes}
    return pd.DataFrame({x: series[name].shift(lag) for x, (name, lag) in nodes.items()}).dropna()


def residuals(drawn):
    table = unrolled(drawn)
    return (table - table @ drawn.graph.to_adjacency())[list(drawn.data.filter(regex="^x"))]


def cross_edges(drawn):
    return [edge for edge in drawn.graph.edges if split_lag(edge.source)[0] != edge.target]


def test_the_truth_has_the_variables_and_then_their_earlier_values():
    drawn = simulate(variables=10, lags=3, rows=[30, 50])
    names = [f"x{number}" for number in range(1, 11)]
    assert list(drawn.data) == ["site", "time", *names]
    assert drawn.data["time"].tolist() == [*range(1, 31), *range(1, 51)]
    assert list(drawn.graph.nodes) == [lagged_name(x, lag) for lag in range(4) for x in names]
    assert all(edge.lag == split_lag(edge.source)[1] for edge in drawn.graph.edges)
    assert np.bincount([edge.lag for edge in cross_edges(drawn)]).tolist() == [6, 4, 5, 5]
    assert len({(edge.source, edge.target) for edge in drawn.graph.edges}) == 30


@pytest.mark.parametrize("graph", ["er", "sf"])
def test_the_true_weights_leave_independent_noise(graph):
    drawn = simulate(lags=2, autocorrelation=0.9, graph=graph, rows=10_000, **ONE_SITE)
    noise = residuals(drawn)
    earlier = unrolled(drawn).drop(columns=list(noise))
    correlations = np.corrcoef(noise.T, earlier.T)[:10] - np.eye(10, 30)
    assert np.abs(correlations).max() < 0.04


@pytest.mark.parametrize("seed", range(4))
def test_a_dense_process_is_stable_and_keeps_its_effects(seed):
    dense = {"degree": 3, "lags": 2, "autocorrelation": 0.9, "rescale": False}
    drawn = simulate(rows=5000, seed=seed, **dense, **ONE_SITE)
    weights, companion = drawn.graph.weights()[:, :10], np.eye(20, k=10)
    companion[:, :10] = weights[10:] @ np.linalg.inv(np.eye(10) - weights[:10])
    assert np.abs(np.linalg.eigvals(companion)).max() < 0.96
    deviations, noise = unrolled(drawn).std(), residuals(drawn).std()
    assert deviations.between(0.75, 1.3).all()
    for edge in cross_edges(drawn):
        assert 0.4 < abs(edge.weight) * deviations[edge.source] / noise[edge.target] < 2.5
    own = set(drawn.graph.edges) - set(cross_edges(drawn))
    assert len(own) == 10 and all(0.6 <= edge.weight <= 0.9 for edge in own)


def test_variables_feed_back_on_each_other():
    pairs = [(split_lag(x.source)[0], x.target) for x in cross_edges(simulate(lags=2, rows=5))]
    assert not nx.is_directed_acyclic_graph(nx.DiGraph(pairs))


def test_the_first_step_is_as_spread_as_the_last():
    drawn = simulate(lags=1, autocorrelation=0.9, clusters=2000, spread=0, rows=40, **ONE_SITE)
    deviations = drawn.data.drop(columns=["site", "subject"]).groupby("time").std()
    assert np.allclose(deviations.loc[1], deviations.loc[40], rtol=0.1)


def test_an_intervention_cuts_a_variable_from_the_past():
    drawn = simulate(lags=2, shift="hard", shifted=1, environments=2, rows=3000)
    values = drawn.data.query("site == 'site2'").iloc[:, 2:].to_numpy()
    assert np.abs(np.corrcoef(values[1:].T, values[:-1].T) - np.eye(20)).max() < 0.08


def test_hidden_causes_account_for_the_noise_that_series_share():
    drawn = simulate(lags=1, confounders=2, environments=1, rows=20_000)
    noise = residuals(drawn)
    wide = drawn.confounders.pivot_table("weight", "confounder", "variable")
    wide = wide.reindex(columns=list(noise)).fillna(0)
    excess = (noise.cov() - wide.T @ wide) / np.outer(noise.std(), noise.std())
    assert np.abs(np.triu(excess, 1)).max() < 0.05


@pytest.mark.parametrize(
    "world", [{"kinds": "mixed"}, {"model": "mlp"}, {"model": "mlp", "mechanism": "sums"}]
)
def test_every_lagged_edge_acts_at_its_own_lag(world):
    """With one edge between the two variables, their dependence peaks at its lag."""
    for seed in range(4):
        lone = {"variables": 2, "degree": 0.5, "lags": 2, "autocorrelation": 0}
        drawn = simulate(rows=2000, seed=seed, **lone, **ONE_SITE, **world)
        (edge,), table = drawn.graph.edges, unrolled(drawn)
        bins = table.rank(method="min", pct=True).mul(5).round()
        others = bins.drop(columns=edge.target)
        counts = {x: pd.crosstab(bins[x], bins[edge.target]) for x in others}
        tied = {x: (n**2 / np.outer(n.sum(axis=1), n.sum())).sum().sum() for x, n in counts.items()}
        assert max(tied, key=tied.get) == edge.source


def test_discrete_series_persist():
    data = simulate(
        kinds="mixed", degree=0, lags=1, autocorrelation=0.9, rows=2000, **ONE_SITE
    ).data
    for _, column in data.iloc[:, 2:].select_dtypes(exclude="float").items():
        by_chance = (column.value_counts(normalize=True) ** 2).sum()
        assert (column == column.shift()).mean() > by_chance + 0.02


def test_a_trend_and_a_cycle_move_every_series():
    plain = {"degree": 0, "rows": 4000, "rescale": False, **ONE_SITE}
    data = simulate(trend=3, cycle=24, **plain).data
    signals = np.c_[np.ones(4000), data["time"] / 4000, np.cos(2 * np.pi * (data["time"] - 1) / 24)]
    _, drifts, amplitudes = np.abs(np.linalg.lstsq(signals, data.iloc[:, 2:])[0])
    assert drifts.min() > 1 and drifts.max() < 5 and amplitudes.min() > 0.4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"autocorrelation": 0.5}, "needs lags. Add --lags"),
        ({"lags": 1, "autocorrelation": 1}, "at most 0.99"),
        ({"lags": -1}, "--lags must be a whole number"),
        ({"lags": 500}, "5,000 earlier values"),
        ({"cycle": 1}, "from 2 up"),
        ({"lags": 1, "model": "latent"}, "no use for --lags"),
        ({"lags": 1, "preset": "toy"}, "fixes --lags"),
    ],
)
def test_senseless_choices_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate(**arguments)
