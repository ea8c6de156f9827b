import numpy as np
import pandas as pd
import pytest
from scipy.special import stdtrit

from benchmarks.levels import GRAPH, NOISES, SITES, holds, identical_sites
from dicd_cli import Edge, Graph, discover, evaluate_on_data, read_table
from dicd_cli.model import changes
from dicd_cli.model.estimation import fit_model


def edges_of(result):
    return {edge.source + edge.target: edge for edge in result.graph.edges}


def by_site(slopes, rows=500, first_noise=1.0, other=0.0):
    """y follows x with each site's slope, and z alike in all."""
    site = np.arange(len(slopes)).repeat(rows)
    x, z, noise = np.random.default_rng(0).normal(size=(3, len(site)))
    y = np.take(slopes, site) * x + other * z + np.where(site, 1, first_noise) * noise
    return pd.DataFrame({"site": [f"s{each}" for each in site], "x": x, "y": y, "z": z})


def test_an_interval_is_that_of_hc3_errors():
    table = by_site([2]).drop(columns="site").assign(y=lambda t: t["y"] * (1 + t["z"] ** 2))
    dataset, graph = read_table(table), Graph(("x", "y", "z"), (Edge("x", "y"), Edge("z", "y")))
    edges = changes.with_weights(graph, fit_model(graph, dataset, "linear")).edges
    design = table[["x", "z"]].assign(one=1).to_numpy()
    pulls = np.linalg.pinv(design)
    weights, leverages = pulls @ table["y"], (design * pulls.T).sum(axis=1)
    influences = pulls * (table["y"].to_numpy() - design @ weights) / (1 - leverages)
    for edge, weight, influence in zip(edges, weights, influences, strict=False):
        own = influence**2
        skewness, satterthwaite = (
            own @ influence / own.sum() ** 1.5,
            2 * own.sum() ** 2 / (own @ own),
        )
        quantile = stdtrit(1 / (1 / satterthwaite + 0.89 * skewness**2), 0.975)
        assert (edge.weight, (edge.low + edge.high) / 2) == pytest.approx((weight, weight))
        assert edge.high - edge.low == pytest.approx(2 * quantile * own.sum() ** 0.5, rel=0.01)


@pytest.mark.parametrize(
    ("sites", "noise", "spread"), [("40 of 30", "t(3)", 3), ("300 of 3 to 10", "Gaussian", 1)]
)
def test_intervals_hold_the_true_weights(sites, noise, spread):
    held = []
    for seed in range(50):
        table = identical_sites(SITES[sites], NOISES[noise], True, seed, spread)
        held += holds(
            changes.with_weights(GRAPH, fit_model(GRAPH, read_table(table, "site"), "linear"))
        )
    assert 0.92 <= np.mean(held) <= 0.98


def test_a_long_tables_interval_is_that_of_all_rows():
    table = (
        by_site([1, 1], rows=20_000).assign(y=lambda t: t["x"] + t["x"] * t["z"]).drop(columns="z")
    )
    whole, sampled = (
        edges_of(discover(table, "site", root="x", sample=n))["xy"] for n in (None, 4000)
    )
    assert sampled.high - sampled.low == pytest.approx(whole.high - whole.low, rel=0.15)


def test_the_interval_follows_the_weight_when_edges_are_dropped():
    table = by_site([1, 1], rows=300, other=0.26)
    result = discover(table, "site", root=["x", "z"], bootstrap=10, min_support=1)
    assert result.report["bootstrap"]["edges_dropped"]
    (edge,), (alone,) = (
        result.graph.edges,
        discover(table, "site", exclude="z", root="x").graph.edges,
    )
    assert (edge.low, edge.weight, edge.high) == pytest.approx(
        (alone.low, alone.weight, alone.high)
    )


def test_a_penalised_weight_has_no_interval():
    edges = discover(by_site([1, 1]), "site", method="published").graph.edges
    assert edges and all(edge.low is edge.high is None for edge in edges)


@pytest.mark.parametrize("other", [0, 1])
def test_an_edge_that_acts_at_one_site_has_that_sites_weight_and_says_so(other):
    result = discover(by_site([1.5, 0, 0, 0, 0], other=other), "site", root=["x", "z"])
    edge = edges_of(result)["xy"]
    assert 1.3 < edge.low < 1.5 < edge.high < 1.7 and edge.strength > 0.8
    assert f"'x->y' is {edge.weight:.1f} in 's0' and about 0 elsewhere." in "".join(result.notes)


def test_where_no_two_sites_agree_the_weight_is_the_typical_ones():
    result = discover(by_site([9, 1, 3, 2, 4], rows=[600, 500, 500, 500, 500]), "site", root="x")
    assert edges_of(result)["xy"].weight == pytest.approx(3, abs=0.15)
    assert "in 's1' to 9 in 's0'" in "".join(result.notes)


@pytest.mark.parametrize("seed", range(4))
def test_schools_of_a_few_classes_give_no_strong_edge_between_traits_of_a_class(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 5, 40)
    classes = pd.DataFrame({"school": np.arange(40).repeat(sizes)})
    classes["small"] = classes.groupby("school").cumcount() % 2
    classes["age"], classes["area"] = (
        rng.integers(25, 60, len(classes)),
        rng.normal(size=len(classes)),
    )
    table = classes.loc[classes.index.repeat(18)].reset_index(drop=True)
    table["reading"] = 6 * table["small"] + rng.normal(0, 15, len(table))
    edges = edges_of(discover(table, "school", root="small"))
    assert edges["smallreading"].weight == pytest.approx(6, abs=1.5)
    assert max(edge.strength for edge in edges.values()) < 0.35


@pytest.mark.parametrize("rows", [10, 30])
@pytest.mark.parametrize("noise", [0, 1e-4])
def test_a_small_site_that_fits_exactly_makes_no_edge(rows, noise):
    assert not discover(by_site([1, 0, 0], [rows, 500, 500], noise), "site").graph.edges


@pytest.mark.parametrize(("rows", "slope"), [(10, 0.3), (20, 0.5), (500, 0.3)])
def test_a_site_that_fits_exactly_decides_no_strength_or_direction(rows, slope):
    (edge,) = discover(
        by_site([slope, 0.3, 0.3, 0.3], [rows, 500, 500, 500], 1e-5), "site"
    ).graph.edges
    assert edge.strength < 0.4 and edge.high - edge.low > 0.05 and edge.direction != "identified"


@pytest.mark.parametrize("slope", [-1, 1])
def test_a_rounded_measure_whose_level_differs_by_site_rests_on_its_rows(slope):
    table = by_site([slope, 1, 1, 1], rows=1000, first_noise=1.5).drop(columns="z")
    table["y"] = (table["y"] + 5 * (table.index // 1000)).round()
    result = discover(table, "site")
    assert list(edges_of(result)) == ["xy"]
    assert result.effects["coefficient"].tolist() == pytest.approx([slope, 1, 1, 1], abs=0.15)


def test_evaluate_sees_an_edge_that_acts_at_one_site():
    graph = Graph(("x", "y", "z"), (Edge("x", "y"), Edge("z", "y")))
    acting, idle = evaluate_on_data(graph, by_site([1.5, 0, 0, 0, 0]), "site").edges
    assert acting.p < 1e-6 and acting.strength > 0.8 and idle.p > 0.05


def test_the_table_marks_an_edge_that_differs(dicd):
    by_site([1.5, 0, 0, 0, 0], other=1).to_csv("data.csv", index=False)
    flags = "--env-col", "site", "--outcome", "y", "--format", "table"
    lines = dicd("discover", "data.csv", *flags).stdout.splitlines()
    assert [line[0] for line in lines if line.endswith("differs")] == ["x"]
