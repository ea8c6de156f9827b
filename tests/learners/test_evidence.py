"""An arrow is identified only on evidence that survives a wrong model."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from dicd_cli import Edge, Graph, discover, load_graph, load_run, read_table, simulate
from dicd_cli.graph.questions import best_questions
from dicd_cli.learners.linear.refined.search import Search
from dicd_cli.model.estimation import fit_model
from dicd_cli.model.interventions import Design, _Moves, directing_environments
from dicd_cli.model.specification import check_specification

SITE = np.arange(3).repeat(400)


def noise(columns, seed=0, rows=1200):
    return np.random.default_rng(seed).normal(size=(columns, rows))


def identified(result):
    edges = result.graph.edges
    return {f"{e.source}->{e.target}": e.evidence for e in edges if e.direction == "identified"}


def record(result, code):
    return next((each for each in result.note_records if each.code == code), None)


def fitted(columns, arrows, links="linear", site=SITE):
    dataset = read_table(pd.DataFrame({**columns, "site": site}), "site")
    graph = Graph(dataset.variables, tuple(Edge(*arrow) for arrow in arrows))
    return fit_model(graph, dataset, links), dataset


@pytest.mark.parametrize(
    ("mechanism", "test"),
    [
        (lambda a, b, e: a + b + e, None),
        (lambda a, b, e: a + b + np.exp(e), None),
        (lambda a, b, e: a + b + e * (1 + SITE) + 3 * SITE, None),
        (lambda a, b, e: (a + b) * (SITE > 0) + e, None),
        (lambda a, b, e: a + b + a**2 / 3 + e, "nonlinear"),
        (lambda a, b, e: a + b + a * b / 3 + e, "nonlinear"),
        (lambda a, b, e: a + b + e * np.exp(a / 2), "heteroscedastic"),
        (lambda a, b, e: np.minimum(a + b + e, 0.5), "discrete"),
    ],
)
def test_each_fault_fails_its_own_test(mechanism, test):
    a, b, e = noise(3)
    model, dataset = fitted({"a": a, "b": b, "y": mechanism(a, b, e)}, ["ay", "by"])
    misfits = check_specification(model, dataset).misfits
    assert [(each.variable, each.test) for each in misfits] == [("y", test)] * bool(test)


@pytest.mark.parametrize(("sites", "rows"), [(4, 100), (100, 4)])
def test_a_right_model_with_skewed_noise_seldom_fails(sites, rows):
    failures = 0
    for seed in range(40):
        a, b, c = np.random.default_rng(seed).exponential(size=(3, sites * rows)).cumsum(axis=0)
        site = np.arange(sites).repeat(rows)
        model, dataset = fitted({"a": a, "b": b, "c": c}, ["ab", "bc"], site=site)
        failures += bool(check_specification(model, dataset).misfits)
    assert failures <= 3


def test_curved_mechanisms_leave_no_margin_trusted():
    result = discover(simulate(model="mlp", mechanism="sums", variables=10, seed=1).data, "site")
    assert "score" not in identified(result).values()
    withheld = [edge for edge in result.graph.edges if edge.evidence == "misfit"]
    assert withheld and all(edge.direction == "untested" and edge.margin > 0 for edge in withheld)
    verdict = record(result, "misfit")
    assert verdict.is_warning and verdict.flag == ("--model", "mlp")


def test_a_fault_of_the_table_is_to_be_mended_before_the_model_is_changed():
    table = simulate(model="mlp", mechanism="sums", variables=10, seed=1).data
    table.loc[0, "x1"] += 100 * table.x1.std()
    verdict = record(discover(table, "site"), "misfit")
    assert "the outliers warning about 'x1'" in verdict.message and not verdict.flag


def test_one_misfit_among_many_costs_only_its_own_arrows():
    table = simulate(variables=20).data
    table["bent"] = table.x1 / table.x1.std() + table.x2 / table.x2.std()
    table["bent"] += table.bent**2 / 8 + noise(1, rows=len(table))[0]
    result = discover(table, "site")
    withheld = [edge for edge in result.graph.edges if edge.evidence == "misfit"]
    assert withheld and all("bent" in (edge.source, edge.target) for edge in withheld)
    assert len(identified(result)) > 30
    assert record(result, "misfit").columns == ("bent",) and not result.warnings


def test_the_advised_logarithm_makes_the_model_hold():
    a, b, e, f = noise(4, rows=400)
    skewed = np.exp(b / 2)  # It acts as it is, so it needs no logarithm.
    table = pd.DataFrame({"a": a, "b": skewed, "y": np.exp((a + 2 * skewed + e) / 3), "z": f})
    before = discover(table, confounders="none")
    assert identified(before) == {}
    assert record(before, "misfit").flag == ("--transform", "y=log")
    after = discover(table, transform="y=log", confounders="none")
    assert identified(after) == {"a->y": "score", "b->y": "score"} and not record(after, "misfit")


def test_a_power_law_gets_logarithms_of_all_its_columns():
    a, b, e = noise(3)
    table = np.exp(pd.DataFrame({"a": a, "b": b, "y": a + b + e}) / 3)
    assert record(discover(table), "misfit").flag == ("--transform", "a,b,y=log")
    assert len(identified(discover(table, transform="a,b,y=log", confounders="none"))) == 2


def test_a_warning_about_the_table_withholds_margins():
    a, b, e = noise(3, rows=200)
    table = pd.DataFrame({"a": a, "b": b, "y": a + b + e})
    assert len(identified(discover(table, confounders="none"))) == 2
    assert identified(discover(pd.concat([table] * 3), confounders="none")) == {}


def directs(x, y, links="linear", **others):
    model, dataset = fitted({"x": x, "y": y, **others}, ["xy"], links)
    unknown = np.zeros((len(dataset.variables), 3), bool)
    return directing_environments(model, dataset, links, [("x", "y")], Design(unknown, True))


LINKS = [lambda x: 2 * x, lambda x: x**2 / 2, lambda x: 2 * np.tanh(x), lambda x: np.exp(x / 2)]


@pytest.mark.parametrize("links", ["linear", "curved"])
@pytest.mark.parametrize("link", LINKS)
def test_a_moved_cause_directs_its_arrow_and_never_the_reverse(link, links):
    x, e = noise(2)
    x += 3 * (SITE == 1)
    y = link(x) + 0.6 * e
    assert directs(x, y, links) == {("x", "y"): "1"}
    assert directs(y, x, links) == {}


@pytest.mark.parametrize("spread", [0.3, 0.6, 1.2])
@pytest.mark.parametrize("moved", ["x", "hidden"])
def test_a_hidden_common_cause_directs_nothing(moved, spread):
    hidden, first, second = noise(3)
    hidden += 3 * (SITE == 1) * (moved == "hidden")
    x = hidden + spread * first + 3 * (SITE == 1) * (moved == "x")
    assert directs(x, hidden + spread * second) == {}


def test_an_environment_that_moves_much_else_directs_nothing():
    x, e, a, b = noise(4) + 3 * np.outer([1, 0, 1, 1], SITE == 1)
    assert directs(x, x + e, a=a) and not directs(x, x + e, a=a, b=b)


def test_a_cause_held_at_a_level_directs_its_arrow():
    x, e = noise(2)
    x[SITE == 2] = 2.5
    assert directs(x, x + np.sin(x) + e) == {("x", "y"): "2"}


@pytest.mark.parametrize("model", ["linear", "mlp"])
def test_a_run_records_the_environment_that_directs_an_arrow(model, tmp_path):
    x, e, z = noise(3)
    x += 2 * (SITE == 1)
    table = pd.DataFrame({"x": x, "y": x + x**2 / 4 + e, "z": z, "site": SITE})
    discover(table, "site", model=model).save(tmp_path / "run")
    result = load_run(tmp_path / "run")
    assert identified(result) == {"x->y": "intervention"}
    entry = {"source": "x", "target": "y", "environment": "1"}
    assert result.report["directions"]["interventions"] == [entry]


def test_an_environment_overrules_the_scores_arrow():
    x, e = noise(2)
    x += 2 * (SITE == 1)
    table = pd.DataFrame({"x": x, "y": x + np.sin(2 * x) + e / 2, "site": SITE})
    result = discover(table, "site", bootstrap=4)
    assert identified(result) == {"x->y": "intervention"}
    assert record(result, "reversed").columns == ("y", "x")
    (edge,) = result.graph.edges
    assert edge.weight == pytest.approx(result.model.mechanisms["y"].coefficients[-1, 0])
    assert edge.support == 1 and edge.margin is edge.direction_support is None
    assert identified(discover(table, "site", tiers="y < x")) == {"y->x": "knowledge"}


def test_a_code_for_missing_is_no_move_of_the_cause():
    x, e = noise(2)
    x += 2 * (SITE == 1)
    table = pd.DataFrame({"x": x.round(2), "y": x + x**2 / 4 + e, "site": SITE})
    table.loc[::100, ["x", "y"]] = -99
    assert not identified(discover(table, "site"))
    assert identified(discover(table, "site", na=-99)) == {"x->y": "intervention"}


def test_the_mlp_hears_nothing_of_the_linear_model():
    a, e = noise(2, rows=100)
    result = discover(pd.DataFrame({"a": a, "b": a + e}).loc[[*range(100)] * 2], model="mlp")
    assert record(result, "repeated-rows") and not record(result, "misfit")


def test_knowledge_decides_where_the_model_misfits():
    a, e, f = noise(3)
    table = pd.DataFrame({"a": a, "b": a + a**2 + e, "c": np.tanh(a + a**2 + e) + f / 3})
    result = discover(table, tiers="a < b < c")
    assert {"a->b": "knowledge", "b->c": "knowledge"}.items() <= identified(result).items()
    assert not record(result, "questions")


def test_the_best_question_of_a_tied_chain_is_its_middle():
    names = "abcdefg"
    edges = (Edge(a, b, direction="ambiguous", margin=0.0) for a, b in pairwise(names))
    graph = Graph(tuple(names), tuple(edges))
    assert best_questions(graph, names)[0] == ("d", ("c", "e"), 4)
    assert [each.arrows for each in best_questions(graph, ())] == [2, 2, 2]


def test_an_answer_directs_at_least_the_arrows_promised():
    table = pd.DataFrame(noise(7, rows=2000).cumsum(axis=0).T, columns=list("abcdefg"))
    question = discover(table).report["directions"]["questions"][0]
    assert question == {"variable": "d", "neighbours": ["c", "e"], "arrows": 4}
    for answer in ("c < d < e", "e < d < c", "d < c,e"):
        assert len(identified(discover(table, tiers=answer))) >= 4


def test_the_command_ends_with_the_verdict(dicd, tmp_path):
    a, e = noise(2)
    pd.DataFrame({"a": a, "b": a + a**2 + e}).to_csv(tmp_path / "data.csv", index=False)
    found, tally, misfit, question = dicd("discover", "data.csv").stderr.splitlines()[-4:]
    assert found.startswith("Found 1 edge") and "decide 0 of 1 arrow" in tally
    assert misfit.startswith("warning: The linear model does not fit") and "--tiers" in question


def pair_at_unlike_sites(seed, sites, slope_spread):
    random, site = np.random.default_rng(seed), np.arange(sites).repeat(3000 // sites)
    x_levels, y_levels, slopes = random.normal(size=(3, sites))[:, site]
    x = 0.3 * x_levels + random.normal(size=3000)
    y = 0.3 * y_levels + (0.8 + slope_spread * slopes) * x + random.normal(size=3000)
    return pd.DataFrame({"x": x, "y": y, "site": site})


@pytest.mark.parametrize("slope_spread", [0, 0.25])
@pytest.mark.parametrize("sites", [6, 50])
def test_sites_that_differ_in_everything_seldom_direct_a_pair(sites, slope_spread):
    tables = (pair_at_unlike_sites(seed, sites, slope_spread) for seed in range(10))
    edges = [edge for table in tables for edge in discover(table, "site").graph.edges]
    assert sum(edge.direction == "ambiguous" for edge in edges) >= 9


def test_sites_that_differ_in_everything_contradict_no_true_order():
    for seed in range(10):
        result = discover(pair_at_unlike_sites(seed, 50, 0.25), "site", tiers="x < y")
        assert record(result, "constraint-conflict") is None


def test_a_collider_is_identified_at_sites_that_differ_in_everything():
    a, b, c, e = noise(4) + 0.5 * noise(4, seed=1, rows=3)[:, SITE]
    table = pd.DataFrame({"a": a, "b": b, "c": c, "y": a + b + c + e, "site": SITE})
    result = discover(table, "site", confounders="none")
    assert identified(result) == dict.fromkeys(["a->y", "b->y", "c->y"], "score")


@pytest.mark.parametrize(
    "levels",
    [np.outer([1, 0, 0], [0, 0.5, 1, 0.2, 0.7]), 0.9 * np.eye(3, 5)],
    ids=["the root moves", "each moves in its own environment"],
)
def test_rare_shifts_of_level_direct_a_chain(levels):
    site = np.arange(5).repeat(240)
    a, e, f = noise(3) + levels[:, site]
    result = discover(pd.DataFrame({"a": a, "b": a + e, "c": a + e + f, "site": site}), "site")
    assert identified(result) == {"a->b": "score", "b->c": "score"}


def chain_at_unlike_sites(seed, level_spread, b_is_set=False):
    random, table, values = np.random.default_rng(seed), pd.DataFrame({"site": SITE}), 0
    for name in "abcd":
        levels = level_spread * random.normal(size=3)
        values = 0.8 * values + levels[SITE] + random.normal(size=len(SITE))
        if b_is_set and name == "b":
            values = np.where(SITE == 1, 2 * random.normal(size=len(SITE)), values)
        table[name] = values
    return table


def test_large_differences_in_everything_seldom_pass_for_interventions():
    results = [discover(chain_at_unlike_sites(seed, 1.5), "site") for seed in range(20)]
    assert sum(len(identified(result)) for result in results) <= 2
    assert sum(bool(record(result, "pooled-margins")) for result in results) >= 18


def test_a_known_target_directs_arrows_at_sites_that_differ_in_everything(tmp_path):
    (path := tmp_path / "knowledge.json").write_text('{"targets": {"1": ["b"]}}')
    for seed in range(5):
        table = chain_at_unlike_sites(seed, 0.5, b_is_set=True)
        result = discover(table, "site", knowledge=path, confounders="none")
        assert {"a->b", "b->c"} <= identified(result).keys() <= {"a->b", "b->c", "c->d"}


def test_the_shape_of_the_noise_overrules_sites_that_differ_in_everything():
    random, site, right = np.random.default_rng(0), np.arange(6).repeat(500), 0
    for _ in range(10):
        x, e = random.uniform(-1.7, 1.7, (2, 3000)) + 0.5 * random.normal(size=(2, 6))[:, site]
        y = (0.8 + 0.2 * random.normal(size=6))[site] * x + e
        (edge,) = discover(pd.DataFrame({"x": x, "y": y, "site": site}), "site").graph.edges
        right += edge.source == "x"
    assert right >= 9


@pytest.mark.parametrize("seed", range(4))
def test_the_shape_of_noise_that_grows_with_its_cause_reverses_no_arrow(seed):
    cause, factor = np.exp(noise(2, seed, 2000) * [[0.6], [0.4]])
    result = discover(pd.DataFrame({"a": cause, "b": cause * factor}))
    assert [(edge.source, edge.target) for edge in result.graph.edges] == [("a", "b")]
    assert "non-gaussian-noise" not in [each.code for each in result.note_records]


def test_no_descent_on_tiny_sites_starts_with_more_parents_than_it_has_room_for(monkeypatch):
    descend = Search.descend

    def checked(search, problem, start, *others):
        assert start.adjacency().sum(axis=0).max() <= problem.most_parents
        return descend(search, problem, start, *others)

    monkeypatch.setattr(Search, "descend", checked)
    for seed in range(8):
        table = pd.DataFrame(noise(8, seed=seed, rows=12).cumsum(axis=0).T, columns=[*"abcdefgh"])
        assert discover(table.assign(site=np.arange(12) // 3), "site").graph.edges


def test_an_effect_that_stays_put_does_not_follow_its_supposed_cause():
    """y is a cause of x. A third environment moves y far, and so the mean of all the others."""
    site = np.arange(6).repeat(400)
    y, z, e = noise(3, rows=len(site))
    y += 12 * (site == 2)
    x = z + y / 2 + e / 2 + 4 * (site == 1)
    model, dataset = fitted({"x": x, "y": y, "z": z}, ["xy"], site=site)
    moves = _Moves(model, dataset, Design(np.zeros((3, 6), bool), True))
    assert [each for each in range(6) if moves._level_moves("y", each)] == [2]


def test_the_chambers_identified_arrows_are_all_true(public_data):
    folder = public_data / "chamber_lt"
    true = {f"{e.source}->{e.target}" for e in load_graph(folder / "truth.csv").edges}
    found = identified(discover(folder / "data.parquet", "experiment"))
    assert len(found) > 20 and found.keys() <= true
