"""The model of a table with every kind of variable, and with gaps."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from dicd_cli import FittedModel, InputError, discover, evaluate_on_data, load_graph, read_table
from dicd_cli.model import changes
from dicd_cli.model.interventions import Design, directing_environments
from dicd_cli.model.specification import check_specification
from tests.model.mixed import GRAPH, TYPES, fitted, graph_of, with_gaps, world

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 4000
SITE = np.arange(ROWS) % 4
X, Z = np.random.default_rng(0).normal(size=(2, ROWS))


def child(kind, predictor):
    """A table of x and a variable of this kind, which is named as in the mixed world."""
    rng = np.random.default_rng(1)
    latent, others = predictor + rng.logistic(size=ROWS), rng.gumbel(size=(ROWS, 3))
    cells = {
        "y": 1 * (latent > 0),
        "o": np.digitize(latent, [-1, 0, 1.5]),
        "n": np.array([*"pqr"])[(np.outer(predictor, [0, 1, -0.5]) + others).argmax(axis=1)],
        "k": rng.negative_binomial(3, 3 / (3 + np.exp(predictor / 2 + 1))),
    }
    return pd.DataFrame({"site": SITE, "x": X, kind: cells[kind]}), graph_of(f"x{kind}", f"x{kind}")


def edges_of(graph, model):
    return {e.source + e.target: e for e in changes.with_weights(graph, model).edges}


def shifts_of(model, dataset):
    return pd.DataFrame(changes.shifts_table(model, dataset)).set_index(["variable", "environment"])


def misfits_of(table, graph):
    return {(x.variable, x.test) for x in check_specification(*fitted(table, graph)).misfits}


def test_weights_are_average_slopes_and_odds_ratios_are_for_one_unit():
    table, slopes = world((5000,) * 4)
    edges = edges_of(GRAPH, fitted(table.assign(a=10 * table["a"]))[0])
    expected = slopes | {ends: slopes[ends] / 10 for ends in ("ab", "ay")}
    assert {ends: edges[ends].weight for ends in slopes} == pytest.approx(expected, rel=0.08)
    log_odds = {ends: np.log(e.odds_ratio) for ends, e in edges.items() if e.odds_ratio}
    assert log_odds == pytest.approx({"ay": 0.1, "dy": 1, "yo": 1, "bo": 0.8}, rel=0.08)
    for nominal in (edges["an"], edges["nw"]):
        assert (nominal.weight, nominal.low, nominal.high) == (nominal.strength, None, None)


@pytest.mark.parametrize("gaps", [0, 0.25])
def test_intervals_and_tests_keep_their_levels(gaps):
    slopes, held, p_values, misfits = world((200_000,))[1], [], [], 0
    for seed in range(16):
        model, dataset = fitted(with_gaps(world(seed=seed)[0], gaps, seed))
        edges = edges_of(GRAPH, model)
        held += [edges[ends].low < slope < edges[ends].high for ends, slope in slopes.items()]
        p_values += shifts_of(model, dataset).filter(like="_p").stack().dropna().tolist()
        misfits += bool(check_specification(model, dataset).misfits)
    assert 0.89 < np.mean(held) < 0.99 and misfits <= 2
    assert 0.015 < np.mean(np.less(p_values, 0.05)) < 0.07


@pytest.mark.parametrize("links", ["linear", "curved"])
@pytest.mark.parametrize("kind", "yonk")
@pytest.mark.parametrize(
    ("change", "test"), [(X + (SITE == 2), "mean"), (X * (SITE != 2), "mechanism")]
)
def test_a_discrete_variables_shift_is_placed_and_named(kind, change, test, links):
    shifts = shifts_of(*fitted(*child(kind, change), links))
    assert shifts.index[shifts["shifted"]].tolist() == [(kind, "2")]
    assert shifts.loc[(kind, "2"), test] and shifts.loc[kind, "noise_p"].isna().all()
    assert shifts.loc[(kind, "2"), "mechanism"] == (test == "mechanism")


def test_an_edge_into_a_binary_variable_is_measured_where_it_acts():
    table, graph = child("y", 1.5 * X * (SITE == 2))
    model, dataset = fitted(table, graph)
    edge, effects = edges_of(graph, model)["xy"], changes.effects_table(model, dataset, graph)
    assert np.log(edge.odds_ratio) == pytest.approx(1.5, abs=0.2)
    assert effects["coefficient"] == pytest.approx([0, 0, edge.weight, 0], abs=0.04)
    assert effects["invariance_p"][0] < 1e-9


def test_small_environments_do_not_inflate_an_odds_ratio():
    table, graph = child("y", X)
    edge = edges_of(graph, fitted(table.assign(site=np.arange(ROWS) // 4), graph)[0])["xy"]
    assert np.log(edge.odds_ratio) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("cells", [X > 0, X > 3.1])
def test_separation_gives_a_finite_weight_and_no_misfit(cells):
    table, graph = pd.DataFrame({"site": SITE, "x": X, "y": cells}), graph_of("xy", "xy")
    edge = edges_of(graph, fitted(table, graph)[0])["xy"]
    assert 0 < edge.weight < edge.high < 0.5 and 10 < edge.odds_ratio < np.inf
    assert not misfits_of(table, graph)


def test_an_interaction_of_discrete_parents_is_modelled():
    flips = np.random.default_rng(1).random(ROWS) < 0.1
    table = pd.DataFrame({"site": SITE, "x": X > 0, "z": Z > 0, "y": (X * Z > 0) ^ flips})
    model, dataset = fitted(table, graph := graph_of("xy zy", "xzy"))
    assert model.predict(dataset)["y"].tolist() == pytest.approx(0.1 + 0.8 * (X * Z > 0), abs=0.05)
    assert all(edge.p < 1e-9 for edge in evaluate_on_data(graph, dataset).edges)
    additive = table.assign(y=child("y", 1.0 * (X > 0) + (Z > 0))[0]["y"])
    assert not fitted(additive, graph)[0].mechanisms["y"].configurations


@pytest.mark.parametrize("kind", "yonk")
def test_a_curve_is_a_misfit_of_a_line_and_is_fitted_by_curved_links(kind):
    table, graph = child(kind, np.sin(2 * X) * 2)
    assert (kind, "nonlinear") in misfits_of(table, graph) and not misfits_of(*child(kind, X))
    fits = (fitted(table, graph, links) for links in ("linear", "curved"))
    line, curve = (model.log_likelihood(dataset)[kind].mean() for model, dataset in fits)
    assert curve > line + 0.08


def test_an_unsuited_distribution_is_a_misfit():
    counts, graph = child("k", X + 2)
    assert misfits_of(counts.assign(k=counts["k"] * (Z < 0.5)), graph) == {("k", "distribution")}
    ordinal, graph = child("o", 2 * X)
    unordered = ordinal.assign(o=np.where(ordinal["o"] == 3, 2, Z > 0))
    assert ("o", "distribution") in misfits_of(unordered, graph)


@pytest.mark.parametrize("links", ["linear", "curved"])
def test_probabilities_add_up_and_survive_json(links):
    table = world()[0]
    model = FittedModel.from_dict(json.loads(json.dumps(fitted(table, links=links)[0].to_dict())))
    for name, levels in {"y": range(2), "o": range(4), "n": "pqr", "k": range(150)}.items():
        # One row at each level, beside enough others for the table to be read.
        probes = table.iloc[[0] * len(levels)].assign(**{name: list(levels)})
        dataset = read_table(pd.concat([probes, table]), "site", type=TYPES)
        chances = np.exp(model.log_likelihood(dataset)[name][: len(levels)].to_numpy())
        codes = np.arange(len(levels))
        expected = chances.argmax() if name == "n" else chances @ codes
        assert (chances.sum(), model.predict(dataset)[name][0]) == pytest.approx((1, expected))
        residuals = 1 - chances if name == "n" else codes - expected
        assert model.residuals(dataset)[name][: len(levels)].tolist() == pytest.approx(residuals)


def test_levels_are_matched_by_name_and_an_unknown_one_is_refused():
    table = world()[0]
    model, dataset = fitted(table)
    fewer = table[(table["n"] != "p") & (table["o"] > 0)]
    found = model.log_likelihood(read_table(fewer, "site"))
    assert found.to_numpy() == pytest.approx(model.log_likelihood(dataset).loc[fewer.index])
    for other, message in (
        (table.replace({"n": {"q": "s"}}), "'n' holds 's', and the model was fitted on 'p', 'q'"),
        (table.replace({"o": {3: 7}}), "'o' holds '7'"),
        (table.assign(k=table["k"] - 1), "'k' holds '-1', and the model was fitted on counts"),
    ):
        with pytest.raises(InputError, match=message):
            model.predict(read_table(other, "site"))


def test_a_result_is_empty_just_where_it_needs_a_gap():
    table = with_gaps(world()[0], 0.1)
    model, dataset = fitted(table)
    means, logs = model.predict(dataset), model.log_likelihood(dataset)
    for name, mechanism in model.mechanisms.items():
        lacks_parent = table[list(mechanism.parents)].isna().any(axis=1)
        assert means[name].isna().tolist() == lacks_parent.tolist()
        assert logs[name].isna().tolist() == (lacks_parent | table[name].isna()).tolist()


@pytest.mark.parametrize("links", ["linear", "curved"])
def test_an_absent_variable_has_no_rows_and_no_tests(links):
    table = world()[0]
    table.loc[table["site"] == 1, ["b", "n"]] = np.nan
    table.loc[:9, "b"] = np.nan
    shifts = shifts_of(*fitted(table, links=links))
    assert shifts.loc["b", "rows"].tolist() == [390, 0, 400, 400]
    untested = shifts.filter(like="_p").isna().all(axis=1)
    assert shifts.index[untested].tolist() == [(name, "1") for name in "bonkw"]


def test_gaps_that_follow_the_effect_neither_bias_a_weight_nor_cause_a_misfit():
    table = pd.DataFrame({"site": SITE, "x": np.where(X + Z > 0.5, np.nan, X), "w": X + Z})
    graph = graph_of("xw", "xw")
    edge = edges_of(graph, fitted(table, graph)[0])["xw"]
    assert edge.low < 1 < edge.high < 1.1 and not misfits_of(table, graph)


def test_imputed_cells_do_not_hide_a_curve():
    table = pd.DataFrame({"site": SITE, "x": X, "w": X + 0.12 * X**2 + Z})
    assert misfits_of(with_gaps(table, 0.3), graph_of("xw", "xw")) == {("w", "nonlinear")}


def test_only_a_seen_continuous_effect_follows_an_intervention():
    moved = X + 3 * (SITE == 1)
    table = pd.DataFrame({"site": SITE, "x": moved, "w": moved + Z, "y": Z[::-1] < expit(moved)})
    graph, design = graph_of("xw xy", "xwy"), Design(np.zeros((3, 4), bool), True)

    def directed(table):
        edges = [("x", "w"), ("x", "y")]
        return directing_environments(*fitted(table, graph), "linear", edges, design)

    assert directed(table) == {("x", "w"): "1"}
    assert not any(directed(table.assign(**{x: table[x].mask(SITE == 1)})) for x in "xw")


@pytest.mark.parametrize(("model", "gaps"), [("linear", 0), ("linear", 0.15), ("mlp", 0.15)])
def test_evaluate_passes_the_true_graph_and_finds_missing_edges(model, gaps):
    dataset = read_table(with_gaps(world()[0], gaps), "site", type=TYPES)
    found = evaluate_on_data(GRAPH, dataset, model=model)
    assert found.summary[0].startswith("Nothing here") and max(e.p for e in found.edges) < 0.01
    assert all(0.1 < v.held_out_r2 <= v.r2 + 0.01 for v in found.variables if v.predictors)
    kept = tuple(e for e in GRAPH.edges if e.source + e.target not in ("nw", "bk", "dy"))
    for graph, missing in (
        (replace(GRAPH, edges=kept), ["bk", "dy", "nw"]),
        (replace(GRAPH, edges=tuple(e for e in GRAPH.edges if e.target != "n")), ["an"]),
    ):
        pairs = evaluate_on_data(graph, dataset, model=model).unexplained
        assert sorted("".join(sorted(x.first + x.second)) for x in pairs) == missing


def test_an_odds_ratio_follows_the_interval_and_survives_every_format(tmp_path):
    result = discover(child("y", X)[0], "site", root="x")
    result.save(tmp_path)
    edges = pd.read_csv(tmp_path / "edges.csv")
    assert edges.iloc[0, -2] == edges["odds_ratio"][0] == pytest.approx(np.e, rel=0.1)
    for name in ("edges.csv", "graph.graphml", "graph.dot"):
        assert load_graph(tmp_path / name).edges == result.graph.edges
