import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from scipy.stats import multivariate_normal

from benchmarks.questionnaires import questionnaire
from dicd_cli import Edge, Graph, discover, evaluate_on_data, read_table
from dicd_cli.data.keying import find_reversals
from dicd_cli.graph.factors import in_terms_of
from dicd_cli.model.factors.correlations import correlate
from dicd_cli.model.factors.measurement import measure


def truth(table):
    items = [name for name in table if name != "site"]
    edges = tuple(Edge(name[0], name) for name in items)
    return in_terms_of(Graph((*items, *dict.fromkeys(x[0] for x in items)), edges), items)[0]


def fitted(table):
    return measure(truth(table), read_table(table, "site"))


def test_a_polychoric_correlation_is_the_likeliest_given_the_thresholds():
    normals = np.random.default_rng(0).multivariate_normal([0, 0], [[1, -0.8], [-0.8, 1]], 400)
    levels = np.column_stack([normals[:, 0] > 0.5, np.digitize(normals[:, 1], [-1, 0.2])])
    found = correlate(levels * 1.0, np.ones(2, bool), np.zeros(400, int)).values[0, 1]

    cuts = [ndtri(np.r_[0, np.bincount(x).cumsum()] / 400).clip(-8, 8) for x in levels.T]
    cells, counts = np.unique(levels, axis=0, return_counts=True)

    def likelihood(rho):
        normal = multivariate_normal(cov=[[1, rho], [rho, 1]])
        boxes = ([[cuts[0][a + end], cuts[1][b + end]] for end in (1, 0)] for a, b in cells)
        return counts @ np.log([normal.cdf(high, lower_limit=low) for high, low in boxes])

    assert likelihood(found) > max(likelihood(found - 0.005), likelihood(found + 0.005))


def test_each_kind_of_pair_gives_the_correlation_within_environments():
    rng, site = np.random.default_rng(0), np.arange(20_000) % 2
    cells = 0.6**0.5 * rng.normal(size=(20_000, 1)) + 0.4**0.5 * rng.normal(size=(20_000, 4))
    cells += site[:, None] * [0.6, -0.6, 5, 0]
    cells[:, 0], cells[:, 1] = cells[:, 0] > 1, np.digitize(cells[:, 1], [-1, 0, 0.5])
    cells[rng.random(cells.shape) < 0.2] = np.nan
    found = correlate(cells, np.arange(4) < 2, site).values
    assert found[np.triu_indices(4, 1)] == pytest.approx([0.6] * 6, abs=0.025)


@pytest.mark.parametrize(("kind", "gaps"), [("ordinal", 0), ("continuous", 0.25), ("binary", 0.1)])
def test_errors_and_chi_square_are_those_of_repeated_samples(kind, gaps):
    table = questionnaire(0, kind, rows=48_000, groups=1, traits=2, each=4, gaps=gaps)
    fits = [fitted(table[start::40]) for start in range(40)]
    values, errors = np.transpose([each.loadings for each in fits], (1, 0, 2))
    assert (values.std(axis=0, ddof=1) / errors.mean(axis=0)).mean() == pytest.approx(1, abs=0.15)
    assert np.mean([each.indices.scaled_chi_square for each in fits]) == pytest.approx(19, abs=2.5)


def test_omega_is_the_squared_correlation_of_the_sum_with_the_latent():
    rng = np.random.default_rng(0)
    latent, loadings = rng.normal(size=(5000, 1)), np.array([0.8, 0.7, -0.6, 0.4])
    values = latent * loadings + np.sqrt(1 - loadings**2) * rng.normal(size=(5000, 4))
    found = fitted(pd.DataFrame(values * [1, 10, 100, 1e-9]).add_prefix("a").assign(site=0))
    true = np.corrcoef(values @ np.sign(loadings), latent[:, 0])[0, 1] ** 2
    assert found.omegas()["latent:a"] == pytest.approx(true, abs=0.015)


def test_a_latent_follows_most_of_its_items_and_not_the_strongest():
    rng = np.random.default_rng(0)
    loadings = np.array([-0.9, -0.9, 0.4, 0.4, 0.4])
    values = rng.normal(size=(1500, 1)) * loadings + np.sqrt(1 - loadings**2) * rng.normal(
        size=(1500, 5)
    )
    result = discover(pd.DataFrame(values).add_prefix("a"), model="latent")
    assert result.loadings.loading.tolist() == pytest.approx(loadings, abs=0.06)
    assert np.sign(result.model.mechanisms["a0"].coefficients).max() == -1


@pytest.mark.parametrize("kind", ["continuous", "ordinal", "binary"])
@pytest.mark.parametrize("differs", [None, "intercept", "loading"])
def test_only_the_item_that_differs_is_named_though_the_latents_differ_too(kind, differs):
    found = fitted(questionnaire(1, kind, rows=1500, differs=differs)).differences()
    assert list(found) == ["a1"] * bool(differs)
    assert not differs or found["a1"][differs] == ["1"]


def test_among_many_small_environments_an_intercept_is_still_found():
    table = questionnaire(0, "continuous", rows=25, groups=60)
    table.loc[table.site.isin([3, 40]), "b2"] += 1.2
    found = fitted(table)
    assert found.differences() == {"b2": {"loading": [], "intercept": ["3", "40"]}}
    assert found.indices.groups == 1 and found.indices.rmsea < 0.03


@pytest.mark.parametrize("kind", ["continuous", "ordinal"])
def test_scores_and_means_compare_groups_in_spite_of_a_biased_item(kind):
    fair, biased = (fitted(questionnaire(2, kind, 3000, differs=x)) for x in (None, "intercept"))
    means = [each.invariance.latent_means.values for each in (fair, biased)]
    assert means[1] == pytest.approx(means[0], abs=0.02)
    scores = [
        x.scorer.scores(x.items.recorded, x.items.dataset.environment_of_row)
        for x in (fair, biased)
    ]
    gaps = [each[3000:].mean(axis=0) - each[:3000].mean(axis=0) for each in scores]
    assert gaps[1] == pytest.approx(gaps[0], abs=0.03)
    assert gaps[0] == pytest.approx(means[0][1] - means[0][0], abs=0.08)


def test_where_half_of_a_scale_differs_no_comparison_is_offered():
    table = questionnaire(0, "continuous", each=4)
    table.loc[table.site == 1, ["a0", "a1"]] += 0.8
    assert "items of 'latent:a' differ" in evaluate_on_data(truth(table), table, "site").warnings[0]


def test_items_that_no_row_has_together_are_still_fitted():
    table = questionnaire(0, "ordinal", rows=2000)
    whole = fitted(table)
    table.loc[table.site == 0, "a0"] = table.loc[table.site == 1, "a1"] = np.nan
    found = fitted(table)
    assert found.loadings.values == pytest.approx(whole.loadings.values, abs=0.05)
    assert found.indices.df == whole.indices.df - 2 * 13 and found.indices.rmsea < 0.02
    assert np.isnan(found.own_loadings.values[:, :2]).tolist() == [[True, False], [False, True]]
    assert not found.differences()


@pytest.mark.parametrize("seed", range(4))
def test_reversals_are_found_where_they_were_made_and_nowhere_else(seed):
    table, rng = questionnaire(seed, rows=150, groups=5, gaps=0.1), np.random.default_rng(seed)
    made = np.zeros((5, 16), bool)
    made[rng.integers(5, size=3), rng.choice(15, 3, replace=False)] = True
    site, cells = table.pop("site").to_numpy(), table.assign(noise=rng.random(750)).to_numpy()
    assert (find_reversals(np.where(made[site], 6 - cells, cells), site) == made).all()


def test_loadings_that_only_their_product_fixes_have_no_errors():
    result = discover(questionnaire(0, traits=2), "site", model="latent")
    assert result.loadings.standard_error.isna().tolist() == [False] * 10 + [True] * 2
    assert result.report["measurement"]["fit"]["df"] == 2 * 34 and not result.warnings


def test_with_more_items_than_rows_the_fit_is_not_tested():
    table = questionnaire(0, "continuous", rows=55, groups=1, each=20)
    found = evaluate_on_data(truth(table), table, "site")
    assert found.measurement["fit"]["chi_square"] is None
    assert "cannot be tested" in " ".join(found.summary)


@pytest.mark.parametrize("seed", range(2))
def test_strongly_correlated_latents_stay_apart_in_spite_of_misfit(seed):
    table = questionnaire(seed, rows=2000, correlation=0.8, misfit=0.4)
    result = discover(table, "site", model="latent")
    scales = result.loadings[:15].groupby("latent").child.agg(lambda x: "".join(x.str[0]))
    assert scales.tolist() == ["aaaaa", "bbbbb", "ccccc"]
    assert result.report["measurement"]["correlations"]["latent:1"]["latent:2"] > 0.72


@pytest.mark.parametrize("seed", range(3))
def test_binary_items_do_not_differ_because_their_latent_is_more_spread(seed):
    rng, site = np.random.default_rng(seed), np.arange(4000) % 2
    values = 0.7 * (rng.normal(size=4000) * (1 + 0.5 * site))[:, None]
    values = values + 0.7 * rng.normal(size=(4000, 5)) > [-1.2, -0.6, 0, 0.6, 1.2]
    assert not fitted(pd.DataFrame(values * 1).add_prefix("a").assign(site=site)).differences()


def test_an_item_that_is_stuck_in_one_environment_is_named_and_left_out_there():
    table = questionnaire(0, traits=1)
    stuck, absent = (
        discover(table.assign(a0=table.a0.where(table.site == 0, x)), "site", model="latent")
        for x in (3, np.nan)
    )
    assert "taken as gaps: 'a0' in '1'" in " ".join(stuck.warnings)
    assert stuck.shifts.query("shifted")[["variable", "environment"]].values.tolist() == [
        ["a0", "1"]
    ]
    assert stuck.latent_scores.to_numpy() == pytest.approx(
        absent.latent_scores.to_numpy(), abs=1e-3
    )


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_covariate_is_no_item(tmp_path):
    table = questionnaire(0, "continuous", traits=1, differs="intercept")
    table["sex"] = (table.a3 + np.random.default_rng(0).normal(0, 3, 2000) > 0) * 1
    (path := tmp_path / "m.lav").write_text("f =~ a0 + a1 + a2 + a3 + a4\nf + a1 ~ sex")
    assert "sex" not in evaluate_on_data(path, table, "site").measurement["differences"]


def test_items_that_are_reversed_together_are_blamed_on_one_environment():
    table = questionnaire(0)
    site, cells = table.pop("site").to_numpy(), table.to_numpy().copy()
    cells[site == 1, :2] *= -1
    assert np.argwhere(find_reversals(cells, site)).tolist() == [[1, 0], [1, 1]]
