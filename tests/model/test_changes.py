import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dicd_cli import Edge, Graph, discover, load_graph, read_table
from dicd_cli.model import changes
from dicd_cli.model.estimation import fit_model

CHAIN = Graph(("a", "b", "c"), (Edge("a", "b"), Edge("b", "c")))


def table(mean=0.0, noise=1.0, slope=1.0, link=lambda a: a, seed=0):
    """The arguments are those of b at site 2 of 4."""
    rng, site = np.random.default_rng(seed), np.arange(4000) % 4
    a, first, second = rng.normal(size=(3, 4000))
    b = np.where(site == 2, mean + slope * link(a) + noise * first, link(a) + first)
    return pd.DataFrame({"site": site, "a": a, "b": 1000 * b, "c": b + second})


def shifted(data, linear=True):
    dataset = read_table(data, "site")
    model = fit_model(CHAIN, dataset, "linear" if linear else "curved")
    shifts = pd.DataFrame(changes.shifts_table(model, dataset))
    return shifts[shifts["shifted"]].to_dict("records")


@pytest.mark.parametrize("linear", [True, False])
@pytest.mark.parametrize(
    ("change", "kind", "column", "size"),
    [
        ({"mean": -1.0}, "mean", "mean_shift", -1),
        ({"noise": 2.0}, "noise", "noise_ratio", 2),
        ({"slope": 2.0}, "mechanism", "mechanism_shift", 1),
    ],
)
def test_a_shift_is_placed_named_and_sized(change, kind, column, size, linear):
    (found,) = shifted(table(**change), linear)
    assert (found["variable"], found["environment"]) == ("b", "2")
    assert [each for each in ("mean", "noise", "mechanism") if found[each]] == [kind]
    assert found[column] == pytest.approx(size, abs=0.15)


def test_a_curve_that_all_sites_share_is_no_shift():
    data = table(link=np.square)
    data["a"] += data["site"] == 1
    data["b"] += 1000 * (data["site"] == 1) * (2 * data["a"] - 1)
    assert ("b", "1") in [(each["variable"], each["environment"]) for each in shifted(data)]
    assert "b" not in [each["variable"] for each in shifted(data, linear=False)]


def test_a_logistic_outcome_does_not_shift_with_its_cause():
    data = table()
    data["b"] = data["b"] / 1000 + 2.5 * (data["site"] == 1)
    data["c"] = 2 * data["b"] + np.random.default_rng(1).logistic(size=len(data)) > 0
    assert [each["variable"] for each in shifted(data)] == ["b"]


def test_like_environments_are_said_to_add_little():
    result = discover(table(), "site")
    assert not result.shifts["shifted"].any() and "add little" in "".join(result.notes)


def test_the_effects_are_each_environments_own_regression():
    data = table(slope=2)
    dataset = read_table(data, "site")
    model = fit_model(CHAIN, dataset, "linear")
    effects = pd.DataFrame(changes.effects_table(model, dataset, CHAIN))
    for row in effects.itertuples():
        own = data[data["site"] == int(row.environment)]
        line = stats.linregress(own[row.source], own[row.target])
        assert row.coefficient == pytest.approx(line.slope)
        assert row.standard_error == pytest.approx(line.stderr, rel=0.1)
    p = effects.groupby("target")["invariance_p"].first()
    assert p["b"] < 1e-9 and p["c"] > 0.01


def test_the_test_of_invariance_keeps_its_level_when_the_noise_shifts():
    datasets = (read_table(table(noise=3, seed=seed)[:400], "site") for seed in range(300))
    models = (fit_model(CHAIN, each, "linear") for each in datasets)
    graphs = (changes.with_invariance_tests(CHAIN, model) for model in models)
    p_values = [edge.invariance_p for graph in graphs for edge in graph.edges]
    assert 0.02 < np.mean(np.less(p_values, 0.05)) < 0.08


def test_names_stay_text_in_every_file(tmp_path):
    data = table().rename(columns={"a": "=cmd()", "b": "<script>"})
    result = discover(data.assign(site="@" + data["site"].astype(str)), "site")
    result.save(tmp_path)
    for name in ("shifts.csv", "effects.csv", "edges.csv", "adjacency.csv"):
        cells = pd.read_csv(tmp_path / name, header=None, dtype=str).stack().dropna()
        assert "'=cmd()" in set(cells) and not cells.str.startswith(("=", "@")).any()
    for name in ("edges.csv", "graph.graphml", "graph.dot"):
        assert load_graph(tmp_path / name).edges == result.graph.edges
