import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dicd_cli import Edge, FittedModel, Graph, InputError, discover, read_table, simulate
from dicd_cli.model.estimation import fit_model

PAIR = Graph(("a", "b"), (Edge("a", "b"),))


def table(slopes=(2, 2, 2), noise=1, link=lambda a: a, rows=1500, seed=0):
    """b follows a, with a level of its own at each site."""
    rng, site = np.random.default_rng(seed), np.arange(rows) % len(slopes)
    a, error = rng.normal(size=(2, rows))
    b = np.take(slopes, site) * link(a) + np.resize(noise, len(slopes))[site] * error
    return pd.DataFrame({"site": site, "a": 50 + a, "b": 100 * (b + 3 * site)})


def fitted(data, links="linear", graph=PAIR, **options):
    dataset = read_table(data, "site", **options)
    return fit_model(graph, dataset, links), dataset


def test_a_linear_mechanism_is_least_squares_with_a_level_for_each_site():
    data = table()
    model, dataset = fitted(data)
    design = np.column_stack([data["a"], pd.get_dummies(data["site"])]).astype(float)
    expected = design @ np.linalg.lstsq(design, data["b"])[0]
    assert model.predict(dataset)["b"].to_numpy() == pytest.approx(expected)
    assert model.residuals(dataset)["b"].to_numpy() == pytest.approx(data["b"] - expected)
    deviation = (data["b"] - expected).std()
    assert model.log_likelihood(dataset)["b"].to_numpy() == pytest.approx(
        stats.norm.logpdf(data["b"], expected, deviation), rel=0.01
    )


def test_a_site_that_departs_gets_its_own_coefficient_and_noise():
    mechanism = fitted(table((2, 2, -1, 2), noise=(1, 3, 1, 1), rows=8000))[0].mechanisms["b"]
    assert mechanism.coefficients[:, 0] == pytest.approx([200, 200, -100, 200, 200], rel=0.05)
    assert mechanism.deviations[:-1] == pytest.approx([100, 300, 100, 100], rel=0.05)


@pytest.mark.parametrize("slopes", [(2, 0), (0, 0, 0, 2, 2), (2, 2, 2, 5)])
def test_a_weight_is_not_averaged_with_sites_that_cut_the_edge_or_change_it(slopes):
    result = discover(table(slopes), "site", require="a->b")
    assert result.graph.edges[0].weight == pytest.approx(200, rel=0.05)


def test_where_no_two_sites_agree_the_weight_and_strength_are_those_of_most_rows():
    data = table((1, 2, 3), rows=3000).query("site == 0 or index < 900")
    (edge,) = discover(data, "site", require="a->b").graph.edges
    own = data.query("site == 0")
    line = stats.linregress(own["a"], own["b"])
    assert (edge.weight, edge.strength) == pytest.approx((line.slope, line.rvalue))


def test_a_small_or_new_site_gets_the_noise_of_those_that_vary_and_agree():
    data = table((2, 2, 2, 2, 2, -6), rows=3000).query("site != 4 or index < 24").copy()
    data.loc[data["site"] < 2, "b"] = 7.0
    assert fitted(data)[0].mechanisms["b"].deviations[2:] == pytest.approx([100] * 5, rel=0.1)


def test_the_spelling_of_a_binary_variables_levels_does_not_matter():
    truth = np.resize([False, True], 1500)
    graph = Graph(("a", "b", "c"), PAIR.edges)
    model, dataset = fitted(table().assign(c=truth), graph=graph)
    for spelled in (truth.astype(str), truth.astype(int)):
        assert model.residuals(read_table(table().assign(c=spelled), "site")).equals(
            model.residuals(dataset)
        )


def test_a_site_that_holds_the_child_constant_does_not_count_towards_its_weight():
    data = table()
    data.loc[data["site"] == 1, "b"] = 7.0
    model, dataset = fitted(data)
    assert model.mechanisms["b"].coefficients[[1, -1], 0] == pytest.approx([0, 200], abs=6)
    assert np.isfinite(model.log_likelihood(dataset)).all(axis=None)


def test_the_report_and_the_shifts_give_one_account_of_change():
    result = discover(table((2, 2, 2, 5)), "site", require="a->b")
    changed = result.shifts.query("mechanism").groupby("variable")["environment"].agg(list)
    assert result.report["fit"]["changed_mechanisms"] == changed.to_dict() == {"b": ["3"]}


def test_a_curve_predicts_new_rows_that_a_line_cannot():
    new = read_table(table(link=np.square, seed=1), "site")
    errors = {
        links: fitted(table(link=np.square), links)[0].residuals(new)["b"].std()
        for links in ("curved", "linear")
    }
    assert errors["curved"] < 110 and errors["linear"] > 250


def test_a_new_site_gets_the_shared_mechanism():
    model, _ = fitted(table())
    new = table(seed=1).replace({"site": {0: 9}})
    residuals = model.residuals(read_table(new, "site"))["b"]
    assert residuals.groupby(new["site"]).mean().tolist() == pytest.approx([0, 0, -300], abs=20)


def test_rows_keep_their_places_in_the_table():
    data = table()
    data.loc[[0, 7], "a"] = np.nan
    model, dataset = fitted(data, missing="drop")
    assert model.predict(dataset).index.equals(data.dropna().index)


def test_a_long_tables_model_is_that_of_all_rows():
    data = table(rows=30_000)
    (whole, dataset), (streamed, _) = fitted(data), fitted(data, sample=3000)
    assert streamed.mechanisms["b"].coefficients == pytest.approx(
        whole.mechanisms["b"].coefficients
    )
    assert (streamed.predict(dataset) - whole.predict(dataset))["b"].abs().max() < 6


def test_a_group_is_predicted_by_its_first_component():
    data = table().assign(twin=lambda x: x["b"] + np.random.default_rng(1).normal(0, 9, len(x)))
    model, dataset = fitted(data, "curved", Graph(("a", "g"), (Edge("a", "g"),)), group="g=b,twin")
    first = (model.predict(dataset) + model.residuals(dataset))["g"]
    assert abs(first.corr(data["b"])) > 0.99 and model.residuals(dataset)["g"].std() < 0.35


def test_with_latents_the_log_likelihood_is_that_of_the_columns():
    drawn = simulate(model="latent", shape="3,3", link="linear", environments=1, rows=4000)
    model, dataset = fitted(drawn.data, graph=drawn.graph)
    standard = dataset.values / dataset.values.std(axis=0)
    saturated = stats.multivariate_normal(standard.mean(axis=0), np.corrcoef(standard.T))
    expected = saturated.logpdf(standard).mean() - np.log(dataset.values.std(axis=0)).sum()
    assert expected - 0.01 < model.log_likelihood(dataset).sum(axis=1).mean() < expected


@pytest.mark.parametrize("links", ["linear", "curved"])
@pytest.mark.parametrize("unit", [1e-150, 1, 1e150])
def test_a_model_survives_json_in_any_unit(links, unit):
    data = table()
    usual = (lambda model, dataset: model.predict(dataset))(*fitted(data, links))
    model, dataset = fitted(data.assign(a=data["a"] * unit, b=data["b"] * unit), links)
    restored = FittedModel.from_dict(json.loads(json.dumps(model.to_dict(), allow_nan=False)))
    pd.testing.assert_frame_equal(restored.predict(dataset) / unit, usual)


def test_a_table_that_does_not_suit_the_model_is_refused():
    data = table().assign(c=np.resize(["no", "yes"], 1500))
    model, _ = fitted(data, graph=Graph(("a", "b", "c"), PAIR.edges))
    for other, cause in (
        (data, "Make one with read_table"),
        (read_table(data, "site", exclude="a"), "needs 'a'"),
        (read_table(data, "site", transform="rank"), "no transform"),
        (read_table(data.replace("no", "zero"), "site"), "'c' holds 'zero'"),
    ):
        with pytest.raises(InputError, match=cause):
            model.predict(other)
