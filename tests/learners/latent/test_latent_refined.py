import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, discover, evaluate, simulate
from dicd_cli.learners.latent.refined import rank_tests

pytestmark = pytest.mark.usefixtures("brief")


def simulated(shape="3,3", **recipe):
    return simulate(model="latent", shape=shape, **recipe)


def learn(table, **settings):
    return discover(table, "site" if "site" in table else None, model="latent", **settings)


def sizes(result):
    return [len(layer) for layer in result.report["fit"]["layers"]]


def doubts(result):
    return " ".join(result.report["fit"]["doubts"])


def children(*latents, noise=0.5):
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {f"x{k}": z + noise * rng.normal(size=len(z)) for k, z in enumerate(latents)}
    )


@pytest.mark.parametrize(
    "recipe",
    [
        {"shape": "2,2", "link": "tanh", "noise_at": "before"},
        {"shape": "2,2,2", "link": "leaky-relu"},
        {"shape": "4,3+2", "link": "tanh"},
        {"shape": "3,3+2", "link": "leaky-relu", "noise_at": "before", "uneven_noise": True},
        {"shape": "2,3+1,3", "link": "linear"},
        {"shape": "2-3,2-4", "roots": 2, "unrelated": 2},
        {"shape": "2", "roots": 3},
        {"shape": "3,3", "rows": 150},
        {"shape": "8", "rows": 15_000},
    ],
    ids=str,
)
def test_it_finds_the_hierarchy(recipe, check_condition_1):
    truth = simulated(**recipe)
    result = learn(truth.data)
    assert evaluate(result, truth).shd == 0 and result.report["fit"]["exact"]
    check_condition_1(result.graph)


def test_two_columns_with_the_same_two_parents_get_no_latent_of_their_own():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=2000) + 0.7 * rng.normal(size=(3, 2000))
    result = learn(children(a, a, a, b, b, b, c, c, c, a + b, a + b))
    assert sizes(result) == [3, 1]
    assert {e.source for e in result.graph.edges if e.target == "x9"} == {"latent:1", "latent:2"}


def test_a_column_may_have_three_parents():
    a, b, c = np.random.default_rng(0).normal(size=(3, 2000))
    result = learn(children(a, a, a, b, b, b, c, c, c, a + b - c))
    assert sizes(result) == [3] and len(result.graph.edges) == 12


@pytest.mark.parametrize("seed", range(5))
def test_pure_noise_gives_no_latent(seed):
    table = pd.DataFrame(np.random.default_rng(seed).standard_t(2, (300, 20))).add_prefix("x")
    result = learn(table)
    assert result.graph.nodes == tuple(table) and not result.graph.edges
    assert result.report["fit"]["unplaced"] == list(table)
    assert "No columns are shown to share a cause" in result.notes[-1]


@pytest.mark.parametrize("sites", [2, 60])
def test_levels_that_differ_by_site_become_a_latent_only_without_the_column(sites):
    rng = np.random.default_rng(0)
    site = np.arange(600) % sites
    table = children(*[2 * site / sites * rng.uniform(1, 2) for _ in range(6)])
    assert sizes(learn(table)) == [1] and sizes(learn(table.assign(site=site))) == []


def test_units_monotone_scales_and_order_change_no_edge():
    truth = simulated("3,3+1", rescale=False)
    changed = truth.data.assign(x1=np.exp(truth.data.x1), x2=1e9 - 1e-3 * truth.data.x2)
    assert evaluate(learn(changed.iloc[::-1, ::-1]), truth).shd == 0


def test_a_few_outliers_change_no_edge():
    truth = simulated(link="linear", rescale=False)
    table = truth.data.copy()
    table.loc[:4, table.columns != "site"] = 999
    assert evaluate(learn(table), truth).shd == 0


def test_a_wide_table_needs_the_nonlinear_test_only_for_likely_siblings(monkeypatch):
    monkeypatch.setattr(rank_tests, "_MOST_CANDIDATES", 6)
    truth = simulated("5,3", link="tanh")
    assert evaluate(learn(truth.data), truth).shd == 0


@pytest.mark.parametrize("rows", [500, 8000])
def test_weak_items_that_fit_no_hierarchy_exactly_get_their_traits(rows):
    rng = np.random.default_rng(0)
    loadings = np.kron(np.eye(4), np.full(5, 0.65)) + rng.normal(0, 0.1, (4, 20))
    wording = rng.normal(size=(rows, 20)) @ rng.normal(0, 0.1, (20, 20))
    items = rng.normal(size=(rows, 4)) @ loadings + wording + 0.6 * rng.normal(size=(rows, 20))
    result = learn(pd.DataFrame(np.digitize(items, [-1, -0.3, 0.3, 1])).add_prefix("q"))
    placed = {(e.source, e.target) for e in result.graph.edges if e.target.startswith("q")}
    assert placed == {(f"latent:{item // 5 + 1}", f"q{item}") for item in range(20)}
    assert not result.report["fit"]["exact"] and "No hierarchy fits" in " ".join(result.notes)


@pytest.mark.parametrize("latents", [[1], [2], [3], [4], [5], [6], [4, 2], [6, 3, 1]])
def test_latents_fixes_the_lowest_layers(latents, check_condition_1):
    truth = simulated("4,3+1", rows=500)
    result = learn(truth.data, latents=latents)
    assert sizes(result)[: len(latents)] == latents
    assert ("where --latents puts" in doubts(result)) == (latents != [4])
    assert (evaluate(result, truth).shd == 0) == (latents == [4])
    check_condition_1(result.graph)


def test_latents_that_noise_does_not_support_are_in_doubt(check_condition_1):
    result = learn(children(*np.zeros((6, 200))), latents=2)
    assert sizes(result) == [2] and "Only --latents gives a parent" in doubts(result)
    assert "the search puts 0 latents where --latents puts 2" in doubts(result)
    check_condition_1(result.graph)


def test_the_notes_give_the_layers_and_leave_the_count_of_latents_to_the_command():
    assert learn(simulated("4,3").data).notes[0] == (
        "From the columns up, the layers hold 4 and 1 latents."
    )
    one_latent = children(*[np.random.default_rng(0).normal(size=500)] * 6).assign(site="one")
    assert not any("layers hold" in note for note in learn(one_latent).notes)


def test_a_root_above_two_latents_is_called_a_convention():
    (convention,) = learn(simulated("2,3").data).report["fit"]["conventions"]
    assert convention.startswith("'latent:3' is a convention: it has only two children")
    assert learn(simulated("4,3").data).report["fit"]["conventions"] == []


def test_a_split_near_the_critical_value_is_in_doubt():
    rng = np.random.default_rng(0)
    root, own = rng.normal(size=1000), rng.normal(size=(2, 1000))
    found = set()
    for spread in (0, 0.1, 0.13, 0.6):
        a, b = root + spread * own
        result = learn(children(a, a, a, b, b, b))
        found.add((sizes(result)[0], bool(doubts(result))))
    assert found == {(1, False), (1, True), (2, True), (2, False)}


@pytest.mark.parametrize("seed", range(12))
def test_any_dependence_at_all_gives_a_graph_that_obeys_condition_1(seed, check_condition_1):
    rng = np.random.default_rng(seed)
    columns, rows = rng.integers(3, 16), rng.choice([50, 400])
    mixing = np.eye(columns) + rng.normal(size=(columns, columns)) * (rng.random(columns) < 0.4)
    values = rng.exponential(size=(rows, columns)) @ mixing.T
    table = pd.DataFrame(values if seed % 2 else values > np.median(values, 0)).add_prefix("x")
    result = learn(table)
    check_condition_1(result.graph)
    assert all(0 < edge.strength <= 1 for edge in result.graph.edges)
    assert np.isfinite(result.latent_scores.to_numpy()).all()


def test_a_column_beside_its_own_logarithm_is_no_fault(check_condition_1):
    table = simulated("2,3", rescale=False).data
    result = learn(table.assign(copy=np.exp(table.x1)))
    check_condition_1(result.graph)
    assert not result.report["fit"]["unplaced"]


@pytest.mark.parametrize("method", ["refined", "published"])
@pytest.mark.parametrize(
    ("rows", "columns", "settings", "message"),
    [
        (100, 2, {}, "needs 3 columns"),
        (49, 5, {}, "needs 50 complete rows"),
        (100, 5, {"latents": 3}, "Use 2 or fewer"),
        (100, 9, {"latents": [2, 4]}, "next to the columns first"),
        (100, 5, {"latents": 0}, "such as 5 or 4,2"),
    ],
)
def test_a_table_too_small_for_the_latents_is_refused(method, rows, columns, settings, message):
    with pytest.raises(InputError, match=message):
        learn(children(*np.zeros((columns, rows))), method=method, **settings)


@pytest.mark.parametrize(
    ("folder", "table", "env_col", "layers"),
    [
        ("latent_authors/tree", "data.parquet", None, [2, 1]),
        ("latent_authors/v_structure", "data.parquet", None, [2, 1]),
        ("holzinger_swineford", "data.csv", "school", [3, 1]),
        ("bfi", "data.csv", "gender", [5, 1]),
    ],
)
def test_public_data(public_data, folder, table, env_col, layers):
    result = discover(public_data / folder / table, env_col, model="latent")
    assert sizes(result) == layers
    assert evaluate(result, public_data / folder / "truth.csv").placed_right == 1


def test_latents_too_many_for_real_items_divide_their_traits(public_data):
    result = discover(public_data / "bfi" / "data.csv", "gender", model="latent", latents=7)
    for latent in result.report["fit"]["layers"][0]:
        assert len({e.target[0] for e in result.graph.edges if e.source == latent}) == 1
    assert "may be one" not in doubts(result)
