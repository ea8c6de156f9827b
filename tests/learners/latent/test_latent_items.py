"""Tables like those of questionnaires: few levels, few rows, floors and ceilings."""

import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, discover, evaluate, simulate
from dicd_cli.learners.latent import polychoric
from dicd_cli.learners.latent.dependence import find_dependent
from dicd_cli.learners.latent.ranks import quantiles, standardised

pytestmark = pytest.mark.usefixtures("brief")


def items(rows, traits, each, seed=0):
    """Siblings correlate at 0.56, and the traits at 0.4. An item's letter names its trait."""
    rng = np.random.default_rng(seed)
    latents = 0.4**0.5 * rng.normal(size=(rows, 1)) + 0.6**0.5 * rng.normal(size=(rows, traits))
    values = 0.75 * latents.repeat(each, axis=1) + 0.66 * rng.normal(size=(rows, traits * each))
    names = [f"{chr(ord('a') + trait)}{item}" for trait in range(traits) for item in range(each)]
    return pd.DataFrame(values, columns=names)


def five_points(table):
    return (1.2 * table + 3).round().clip(1, 5)


def learn(table, sites=1, **settings):
    table = table.assign(site=np.arange(len(table)) % sites)
    return discover(table, "site", model="latent", **settings)


def traits_under_each_latent(result):
    return sorted(
        "".join(sorted({edge.target[0] for edge in result.graph.edges if edge.source == latent}))
        for latent in result.report["fit"]["layers"][0]
    )


def said(result):
    return " ".join(result.notes)


@pytest.mark.parametrize(("shift", "left_out"), [(1.4, False), (2.5, True), (9, True)])
def test_items_at_their_ceiling_in_one_site_get_no_latent_of_their_own(shift, left_out):
    table = items(3000, 1, 8)
    table.iloc[1::2, :3] += shift
    result = learn(five_points(table), sites=2)
    assert traits_under_each_latent(result) == ["a"] and not result.report["fit"]["doubts"]
    assert ("without 1 environment ('1'), where 'a0', 'a1', 'a2'" in said(result)) == left_out
    assert [edge.strength for edge in result.graph.edges] == pytest.approx([0.7] * 8, abs=0.08)
    assert result.latent_scores["latent:1"][1::2].corr(table.a7[1::2]) > 0.7


def test_one_constant_item_costs_no_site_and_two_cost_only_theirs():
    table = items(600, 3, 4)
    table.iloc[1::3, :1] = table.iloc[2::3, 4:6] = 0
    result = learn(table, sites=3)
    assert traits_under_each_latent(result) == ["a", "b", "c"]
    assert "without 1 environment ('2')" in said(result)
    assert result.report["fit"]["rows_searched"] == 400


def test_where_no_site_can_be_spared_the_false_latent_is_in_doubt():
    table = items(2000, 1, 10)
    table.iloc[::2, :3] = table.iloc[1::2, 3:5] = 0
    result = learn(table, sites=2)
    assert "'latent:1' may stand only for a floor or ceiling" in said(result)
    assert result.report["fit"]["rows_searched"] == 2000


def test_items_that_are_constant_by_chance_cost_no_small_site():
    result = learn((items(900, 2, 4) > 0.8).astype(int), sites=150)
    assert traits_under_each_latent(result) == ["a", "b"]
    assert result.report["fit"]["rows_searched"] == 900


@pytest.mark.parametrize(("rows", "traits", "each"), [(50, 3, 4), (60, 10, 10)])
def test_few_rows_are_enough_to_place_most_items(rows, traits, each):
    fits = [learn(items(rows, traits, each, seed)).report["fit"] for seed in range(3)]
    assert np.median([len(fit["unplaced"]) for fit in fits]) <= 1
    assert abs(np.median([len(fit["layers"][0]) for fit in fits]) - traits) <= 1


@pytest.mark.parametrize("seed", range(3))
def test_the_fewest_rows_are_enough_for_one_clear_trait(seed):
    result = learn(items(50, 1, 6, seed))
    assert traits_under_each_latent(result) == ["a"] and len(result.graph.edges) == 6


@pytest.mark.parametrize(
    ("rows", "sites", "method", "too_few"),
    [
        (50, 1, "published", True),
        (149, 1, "refined", True),
        (150, 1, "refined", False),
        (160, 40, "refined", True),
    ],
)
def test_a_note_says_when_the_rows_are_too_few(rows, sites, method, too_few):
    assert ("rows are too few" in said(learn(items(rows, 2, 3), sites, method=method))) == too_few


@pytest.mark.parametrize("latents", [4, 5, 6])
def test_more_latents_than_traits_divide_the_traits(latents):
    result = learn(five_points(items(800, 3, 4)), latents=latents)
    found = traits_under_each_latent(result)
    assert len(found) == latents and set(found) == {"a", "b", "c"}
    assert result.report["fit"]["exact"]


def test_fewer_latents_than_traits_are_not_exact():
    result = learn(five_points(items(800, 3, 4)), latents=1)
    assert not result.report["fit"]["exact"] and len(result.report["fit"]["doubts"]) == 2
    assert "these --latents does not fit" in said(result) and "sets another" not in said(result)


def test_latents_of_many_children_are_not_split_and_seldom_in_doubt():
    """At its level the test puts one latent in a hundred in doubt, and here are 24."""
    results = [learn(items(500, 8, 10, seed)) for seed in range(3)]
    assert all(traits_under_each_latent(result) == list("abcdefgh") for result in results)
    assert sum(len(result.report["fit"]["doubts"]) for result in results) <= 1


def test_an_item_too_weak_for_any_one_sibling_is_placed_by_their_score():
    table = items(1000, 1, 30)
    rng, trait = np.random.default_rng(1), table.mean(axis=1)
    noise = rng.normal(size=1000)
    noise -= table @ np.linalg.lstsq(table, noise)[0]
    table["weak"] = 0.13 * trait / trait.std() + noise
    values = standardised(quantiles(table.to_numpy().T, np.zeros(1000, int)))
    assert not find_dependent(values, 999)[-1]
    assert not learn(table).report["fit"]["unplaced"]


def test_a_weakly_tied_item_is_in_doubt():
    table = items(4000, 1, 4)
    table["weak"] = 0.15 * table.a0 + np.random.default_rng(1).normal(size=4000)
    table = table.drop(columns="a0")
    (doubt,) = learn(table).report["fit"]["doubts"]
    assert doubt.startswith("Only weakly tied") and doubt.endswith(": 'weak'.")


def with_gaps(table, share):
    return table.mask(np.random.default_rng(1).random(table.shape) < share)


def test_items_in_words_give_what_their_numbers_do():
    numbers = five_points(items(400, 2, 4)).astype(int)
    scale = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]
    result = learn(numbers.map(lambda point: scale[point - 1]))
    assert traits_under_each_latent(result) == ["a", "b"]
    assert result.graph == learn(numbers).graph


def test_easy_and_hard_items_get_no_latents_of_their_own():
    rng = np.random.default_rng(0)
    abilities = 0.9 * rng.normal(size=(3000, 1)) + 0.44 * rng.normal(size=(3000, 10))
    table = pd.DataFrame(abilities > np.linspace(-1.6, 1.6, 10)).add_prefix("a")
    assert traits_under_each_latent(learn(table)) == ["a"]


def test_the_first_term_is_the_correlation_of_the_normals_times_both_attenuations():
    normals = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 100_000).T
    cut = standardised(np.array([normals[0] > -1, np.digitize(normals[1], [0.5, 1.5])], float))
    coefficients = np.array([polychoric.hermite_coefficients(item) for item in cut])
    found = polychoric.first_terms(np.corrcoef(cut), coefficients)[0, 1]
    assert found == pytest.approx(0.7 * (cut * normals).mean(1).prod(), abs=0.015)


def test_gaps_cost_no_latent_and_every_row_gets_scores():
    table = items(900, 3, 4)
    holed = with_gaps(table, 0.25)
    holed.iloc[::3, 0] = np.nan  # absent at a site
    result, whole = learn(holed, sites=3), learn(table, sites=3)
    assert traits_under_each_latent(result) == ["a", "b", "c"] and result.report["fit"]["exact"]
    assert result.latent_scores.notna().all(axis=None)
    assert result.latent_scores.corrwith(whole.latent_scores).min() > 0.9
    strengths = [[edge.strength for edge in each.graph.edges] for each in (result, whole)]
    assert strengths[0] == pytest.approx(strengths[1], abs=0.1)


@pytest.mark.parametrize("seed", [1, 2])
def test_draws_that_lie_off_a_curved_link_make_no_latent(seed):
    world = simulate(model="latent", shape="5,5", gaps=0.2, rows=1000, seed=seed)
    assert evaluate(discover(world.data, "site", model="latent"), world).shd == 0


def test_imputed_cells_are_no_evidence_of_a_latent():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 12))).add_prefix("x")
    assert not learn(with_gaps(noise, 0.6)).graph.edges


def test_with_gaps_too_an_increasing_transformation_changes_no_edge():
    table = with_gaps(items(300, 2, 3), 0.2)
    found = (
        [(e.source, e.target, e.strength) for e in learn(x).graph.edges]
        for x in (table, np.exp(table))
    )
    assert next(found) == next(found)


def test_columns_that_are_seldom_seen_together_are_refused():
    with pytest.raises(InputError, match=r"seen together in 50 rows.*--exclude"):
        learn(with_gaps(items(150, 2, 4), 0.6))
