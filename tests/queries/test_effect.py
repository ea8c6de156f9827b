import io
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from benchmarks.effects import all_confound, curved_confounding
from dicd_cli import Edge, Graph, InputError, discover, effect, read_table, simulate
from dicd_cli.queries.effect_result import render

ROWS = 1500
SIMPLE = all_confound(["z"], "x", "y")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def graph_of(*edges, **open_edges):
    own = [Edge(*each.split(">")) for each in edges]
    own += [Edge(a, b, direction="ambiguous") for a, b in open_edges.items()]
    return Graph(tuple(dict.fromkeys(x for e in own for x in (e.source, e.target))), tuple(own))


def confounded(rng, is_binary=False, rows=ROWS):
    """`x` raises `y` by 1."""
    z = rng.normal(size=rows)
    x = 1.0 * (rng.logistic(size=rows) < z) if is_binary else z + rng.normal(size=rows)
    return pd.DataFrame({"z": z, "x": x, "y": x + 2 * z + rng.normal(size=rows)})


def ask(graph, table, *arguments, **flags):
    return effect(graph, table, *arguments, **{"cause": "x", "on": "y", **flags})


def holds(contrast, truth, within):
    """Its interval does, with room for one seed's luck, and is no wider than that either way."""
    half = (contrast.high - contrast.low) / 2
    return abs(contrast.estimate - truth) < 1.5 * half and half < within


@pytest.mark.parametrize("is_binary", [True, False])
def test_curved_confounding_biases_least_squares_and_not_the_estimate(is_binary):
    graph, table = curved_confounding(0, 2000, 5, is_binary)
    design = table.drop(columns=["y", "subject"]).assign(one=1)
    plain = np.linalg.lstsq(design, table["y"])[0][design.columns.get_loc("x")]
    assert plain > 1.5
    assert holds(ask(graph, table).effects[0], 1, 0.2)


def test_the_total_effect_can_have_the_other_sign_than_the_direct_one(dicd, rng):
    table = confounded(rng).assign(site=np.tile(list("abc"), ROWS // 3))
    table["m"] = table["x"] + rng.normal(size=ROWS)
    table["y"] -= 1.5 * table["m"]
    table.to_csv("t.csv", index=False)
    run = dicd(
        "discover",
        "t.csv",
        "--env-col",
        "site",
        "--tiers",
        "z<x<m<y",
        "--out",
        "run",
        "--format",
        "table",
    )
    assert "A weight is a direct effect" in run.stderr
    done = dicd("effect", "run", "--data", "t.csv", "--cause", "x", "--on", "y", "--format", "json")
    found = json.loads(done.stdout)
    assert (found["status"], found["adjusted_for"]) == ("identified", ["z"])
    assert found["effects"][0]["estimate"] == pytest.approx(-0.5, abs=0.15)
    assert [each["environment"] for each in found["environments"]] == list("abc")
    assert "--env-col site" in done.stderr
    text = dicd("effect", "run", "--data", "t.csv", "--cause", "x", "--on", "y").stdout
    assert "one more unit of 'x' lowers 'y' by 0." in text and "adjusted for 'z'" in text


def test_an_edge_that_the_graph_lacks_is_still_estimated(rng):
    assert holds(ask(graph_of("z>x", "z>y"), confounded(rng)).effects[0], 1, 0.1)


def test_an_outcome_that_comes_first_has_no_effect(rng):
    found = ask(SIMPLE, confounded(rng), cause="y", on="x")
    assert (found.status, found.effects[0].estimate) == ("identified", 0)
    assert "has 'x' before 'y'" in found.summary[0]


def test_an_open_arrow_gives_the_range_and_is_named(rng):
    found = ask(graph_of("x>y", "z>y", z="x"), confounded(rng))
    (own,) = found.effects
    assert (found.status, found.arrows) == ("ambiguous", ("z->x",))
    assert own.range == pytest.approx((1, 2), abs=0.1) and own.estimate == own.range[0]
    assert own.low < own.range[0] and own.range[1] < own.high
    assert found.alternatives[0].reversed == ("z->x",)


def test_of_many_sets_the_extreme_ones_are_estimated(rng):
    z, signs = rng.normal(size=(ROWS, 4)), np.array([1, 1, -1, -1])
    x = z.sum(axis=1) + rng.normal(size=ROWS)
    table = pd.DataFrame(z, columns=list("abcd")).assign(x=x, y=x + z @ signs)
    table["y"] += rng.normal(size=ROWS)
    graph = graph_of("x>y", *(f"{x}>y" for x in "abcd"), **dict.fromkeys("abcd", "x"))
    assert ask(graph, table).effects[0].range == pytest.approx((1 / 3, 5 / 3), abs=0.1)


def test_an_unmeasured_common_cause_is_confounding(rng):
    found = ask(SIMPLE, confounded(rng).drop(columns="z"))
    assert (found.status, found.unmeasured) == ("confounded", ("z",))
    assert "only an association" in found.summary[0] and "raises" not in " ".join(found.summary)
    assert "no column 'z'" in found.warnings[0]


def test_the_hidden_causes_of_a_run_count(tmp_path):
    drawn = simulate(variables=12, degree=1, rows=1000, confounders=1, confounded=5, seed=2)
    discover(drawn.data, "site").save(tmp_path)
    found = effect(tmp_path, drawn.data, cause="x2", on="x3")
    assert (found.status, found.unmeasured) == ("confounded", ("hidden:1",))
    bare = effect(tmp_path / "edges.csv", drawn.data, "site", cause="x2", on="x3")
    assert "lacks the hidden causes" in bare.warnings[0]


def test_words_are_compared_later_less_earlier_and_chances_in_points(rng):
    table = confounded(rng, True, 4000)
    table["y"] = np.where(
        rng.random(4000) < 0.2 + 0.2 * table["x"] + 0.1 * (table["z"] > 0), "yes", "no"
    )
    table["x"] = np.where(table["x"] == 1, "drug", "placebo")
    found = ask(SIMPLE, table)
    (own,) = found.effects
    assert (own.contrast, own.outcome_level) == ("placebo vs drug", "yes")
    assert holds(own, -0.2, 0.05) and own.reference_mean == pytest.approx(0.45, abs=0.04)
    ratio = own.reference_mean / (own.reference_mean + own.estimate)
    assert own.e_value == pytest.approx(ratio + np.sqrt(ratio * (ratio - 1)))
    assert "), from 4" in found.summary[0]
    assert holds(ask(SIMPLE, table, reference="Placebo").effects[0], 0.2, 0.05)


def test_a_nominal_cause_and_outcome_have_a_contrast_for_each_level(rng):
    z, arm = rng.normal(size=3000), rng.integers(3, size=3000)
    is_red = rng.random(3000) < 0.2 + 0.3 * (arm == 2)
    colour = np.where(is_red, "red", rng.choice(["blue", "green"], 3000))
    table = pd.DataFrame({"z": z, "x": np.array(["ash", "elm", "oak"])[arm], "y": colour})
    found = {each.contrast: each for each in ask(SIMPLE, table).effects}
    assert len(found) == 6
    assert holds(found["oak vs ash, on red"], 0.3, 0.06)
    assert holds(found["oak vs ash, on blue"], -0.15, 0.06)
    assert holds(found["elm vs ash, on red"], 0, 0.06)


@pytest.mark.parametrize("kind", ["count", "rating"])
def test_counts_and_ratings_act_by_the_unit(rng, kind):
    z = rng.normal(size=ROWS)
    x = (
        rng.poisson(np.exp(z / 2))
        if kind == "count"
        else np.digitize(z + rng.normal(size=ROWS), [-1, 0, 1])
    )
    table = pd.DataFrame({"z": z, "x": x, "y": rng.poisson(2 + x + np.exp(z / 2))})
    (own,) = ask(SIMPLE, table).effects
    assert own.contrast == "per unit" and holds(own, 1, 0.2)


def test_the_effect_on_the_treated(rng):
    table = confounded(rng, True, 4000)
    table["y"] += 2 * table["x"] * table["z"]
    assert holds(ask(SIMPLE, table).effects[0], 1, 0.15)
    truth = 1 + 2 * table["z"][table["x"] == 1].mean()
    assert holds(ask(SIMPLE, table, treated=True).effects[0], truth, 0.15)


@pytest.mark.parametrize("is_binary", [True, False])
def test_each_environment_has_its_effect_and_counts_by_its_rows(rng, is_binary):
    table = confounded(rng, is_binary, 3000).assign(site=np.repeat(["a", "b"], 1500))
    is_b = table["site"] == "b"
    if not is_binary:
        table["y"] += (more := is_b * rng.normal(3, 4, 3000))
        table["x"] += more
    table["y"] += is_b * (2 * table["x"] + 5)
    found = ask(SIMPLE, table, "site")
    assert found.differs_by_environment and holds(found.effects[0], 2, 0.2)
    first, second = (each.effects[0] for each in found.environments)
    assert holds(first, 1, 0.2) and holds(second, 3, 0.2)


def test_many_small_environments_do_not_confound(rng):
    table = confounded(rng).assign(site=np.arange(ROWS) // 5)
    levels = rng.normal(size=ROWS)[table["site"]]
    table = table.assign(x=table["x"] + levels, y=table["y"] + 4 * levels)
    assert holds(ask(SIMPLE, table, "site").effects[0], 1, 0.1)


def test_an_environment_with_one_level_has_no_comparison(rng):
    table = confounded(rng, True).assign(site=np.repeat(["a", "b", "c"], 500))
    table.loc[1000:, ["x", "y"]] = [0, 50] + rng.normal(size=(500, 2)) * [0, 1]
    found = ask(SIMPLE, table, "site")
    assert found.environments[2].effects[0].estimate is None
    assert holds(found.effects[0], 1, 0.2) and "500 rows are in environments" in found.warnings[0]


def test_poor_overlap_is_warned_of_but_not_a_rare_randomised_treatment(rng):
    table = confounded(rng, True)
    assert not ask(SIMPLE, table).poor_overlap
    assert not ask(SIMPLE, table.assign(x=rng.random(ROWS) < 0.03)).poor_overlap
    assert ask(SIMPLE, table.assign(x=5 * table["z"] > rng.logistic(size=ROWS))).poor_overlap
    assert ask(SIMPLE, table.assign(x=table["z"] + rng.normal(0, 0.1, ROWS))).poor_overlap


def test_a_confounder_of_the_stated_strength_explains_the_effect_away(rng):
    u, noises = rng.normal(size=20_000), rng.normal(size=(3, 20_000))
    table = pd.DataFrame({"z": noises[0], "x": u + 1.5 * noises[1], "y": u + 1.5 * noises[2]})
    # `u` has 31% of the variance of `x`, and 24% of that of `y` given `x`.
    assert 0.24 < ask(SIMPLE, table).effects[0].robustness < 0.31


def test_gaps_that_follow_the_outcome_do_not_bias(rng):
    table = confounded(rng, rows=4000)
    table["z"] = table["z"].mask(rng.logistic(size=4000) < 2 * table["y"] - 3)
    assert (
        np.linalg.lstsq(table.dropna()[["x", "z"]].assign(one=1), table.dropna()["y"])[0][0] < 0.95
    )
    found = ask(SIMPLE, table)
    assert holds(found.effects[0], 1, 0.15) and found.rows == table["z"].count()


def test_a_variable_that_most_rows_lack_is_used_only_if_it_must_be(rng):
    table = confounded(rng).assign(
        p=np.where(rng.random(ROWS) < 0.4, np.nan, rng.normal(size=ROWS))
    )
    found = ask(graph_of("z>x", "z>y", "x>y", "p>y"), table)
    assert (found.adjusted_for, found.rows) == (("z",), ROWS)
    assert ask(all_confound(["z", "p"], "x", "y"), table).adjusted_for == ("z", "p")


def test_gaps_are_imputed_where_few_rows_are_complete(rng):
    z = rng.normal(size=(ROWS, 8))
    x = z.sum(axis=1) / 2 + rng.normal(size=ROWS)
    y = x + z.sum(axis=1) / 2 + rng.normal(size=ROWS)
    table = pd.DataFrame(np.where(rng.random(z.shape) < 0.2, np.nan, z)).add_prefix("z")
    found = ask(all_confound(list(table), "x", "y"), table.assign(x=x, y=y))
    assert found.rows == ROWS and holds(found.effects[0], 1, 0.15)
    assert "imputed" in found.warnings[0]


@pytest.mark.parametrize("is_binary", [True, False])
def test_the_levels_of_clusters_do_not_confound(is_binary):
    graph, table = curved_confounding(1, 2000, 3, is_binary, cluster=8)
    assert ask(graph, table).effects[0].low > 1.1
    assert holds(ask(graph, table, cluster="subject").effects[0], 1, 0.2)


def test_a_treatment_of_whole_clusters_counts_the_clusters(rng):
    subject = np.arange(ROWS) // 30
    x, z = subject % 2, rng.normal(size=ROWS)
    y = x + z + rng.normal(size=50)[subject] + rng.normal(size=ROWS)
    table = pd.DataFrame({"subject": subject, "x": x, "y": y, "z": z})
    (own,) = ask(graph_of("x>y", "z>y"), table, cluster="subject").effects
    assert (own.high - own.low) / 2 == pytest.approx(2 * np.sqrt(4 / 50), rel=0.3)


def test_a_delayed_effect_runs_through_the_steps_between(rng):
    x, y = rng.normal(size=(2, 3000))
    for step in range(1, 3000):
        x[step] += 0.5 * x[step - 1] - 0.3 * y[step - 1]
        y[step] += 0.6 * y[step - 1] + x[step - 1]
    edges = tuple(Edge(a, b, lag=1) for a in "xy" for b in "xy")
    graph, table = Graph(("x", "y"), edges), pd.DataFrame({"x": x, "y": y})
    same = ask(graph, table)
    assert holds(same.effects[0], 0, 0.1) and "--cause 'x[t-1]'" in same.notes[-1]
    assert holds(ask(graph, table, cause="x[t-1]").effects[0], 1, 0.1)
    assert holds(ask(graph, table, cause="x[t-2]").effects[0], 1.1, 0.1)


def test_a_shared_cycle_does_not_confound(rng):
    table = confounded(rng).assign(hour=np.arange(ROWS))
    cycle = 2 * np.sin(table["hour"] * np.pi / 12)
    table = table.assign(x=table["x"] + cycle, y=table["y"] + 3 * cycle)
    assert holds(ask(SIMPLE, table, time="hour").effects[0], 1, 0.1)


def test_units_only_scale_the_answer(rng):
    table = confounded(rng)
    first, second = (ask(SIMPLE, table * each).effects[0] for each in (1, [1e9, 1e-6, 1e6]))
    assert second.estimate == pytest.approx(1e12 * first.estimate, rel=1e-3)
    assert second.robustness == pytest.approx(first.robustness, rel=1e-3)


def test_copies_among_the_covariates_and_a_constant_do_no_harm(rng):
    table = confounded(rng)
    table = table.assign(copy=2 * table["z"], flat=1)
    assert holds(ask(all_confound(["z", "copy", "flat"], "x", "y"), table).effects[0], 1, 0.1)


def test_the_flags_of_the_run_hold_until_they_are_given_again(dicd, rng):
    table = confounded(rng).assign(y=lambda own: np.exp(own["y"]))
    table.loc[:30, "z"] = -999
    table.rename(columns={"z": "zé"}).to_csv("t.csv", index=False, encoding="cp1252")
    flags = "--na", "zé=-999", "--transform", "y=log", "--encoding", "cp1252"
    dicd("discover", "t.csv", *flags, "--tiers", "zé<x<y", "--out", "run")
    found = effect("run", "t.csv", cause="x", on="y")
    assert holds(found.effects[0], 1, 0.1) and "the logarithm of 'y'" in found.summary[0]
    assert "logarithm" not in effect("run", "t.csv", cause="x", on="y", transform="").summary[0]
    frame = table.rename(columns={"z": "zé"})
    assert effect("run", frame, cause="x", on="y").effects == found.effects


def test_a_dataset_serves_as_the_table(rng):
    table = confounded(rng)
    assert ask(SIMPLE, read_table(table)).effects == ask(SIMPLE, table).effects


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"cause": "xx"}, "--cause 'xx' is no variable of the graph. Did you mean 'x'"),
        ({"on": "x"}, "both 'x'"),
        ({"treated": True}, "--treated is for a cause with levels"),
        ({"reference": 1}, "--reference is for a cause with levels"),
        ({"exclude": "z"}, "needs 'z', which is left out"),
        ({"seed": -1}, "--seed"),
    ],
)
def test_bad_questions_are_refused(rng, flags, message):
    with pytest.raises(InputError, match=message):
        ask(SIMPLE, confounded(rng), **flags)


def test_a_level_with_no_outcomes_has_no_contrast(rng):
    table = confounded(rng).assign(x=rng.choice(["ash", "elm", "oak"], ROWS))
    found = ask(SIMPLE, table.assign(y=table["y"].mask(table["x"] == "oak")))
    assert holds(found.effects[0], 0, 0.3) and found.effects[1].estimate is None
    with pytest.raises(InputError, match="No row with 'ash'"):
        ask(SIMPLE, table.assign(y=table["y"].mask(table["x"] == "ash")))


def test_an_environment_that_the_cause_acts_on_is_refused(rng):
    table = confounded(rng).assign(ward=lambda own: np.where(own["x"] > 0, "up", "down"))
    with pytest.raises(InputError, match="'ward' as an effect of 'x'"):
        ask(graph_of("x>ward", "ward>y"), table, "ward")


def test_few_events_are_warned_of_and_give_no_ratio(rng):
    table = confounded(rng, True)
    found = ask(SIMPLE, table.assign(y=(rng.random(ROWS) < 0.1) & (table["x"] == 0)))
    assert found.effects[0].e_value is None and "under 5 rows" in found.warnings[0]


def test_a_learned_matrix_is_warned_of(rng):
    matrix = Graph.from_weights(("x", "y"), np.array([[0, 0.5], [0, 0]]))
    assert "which arrows are identified" in ask(matrix, confounded(rng)).warnings[0]


def test_two_ends_that_are_never_seen_together_are_refused(rng):
    x, y = rng.integers(2, size=(2, 200)).astype(float)
    x[100:] = y[:100] = np.nan
    with pytest.raises(InputError, match="seen together in 0 usable rows"):
        ask(graph_of("x>y"), pd.DataFrame({"x": x, "y": y}))


def test_a_cause_that_cannot_vary_is_refused(rng):
    table = confounded(rng).assign(site=np.repeat([0, 1], ROWS // 2))
    with pytest.raises(InputError, match=r"constant within each environment.*--env-col ''"):
        ask(SIMPLE, table.assign(x=table["site"]), "site")
    with pytest.raises(InputError, match=r"hardly differs among .* alike in 'z'"):
        ask(SIMPLE, table.assign(x=2 * table["z"]))


def test_the_command_writes_a_file_and_keeps_names_as_text(dicd, rng):
    confounded(rng).rename(columns={"x": "\x1b[31mx"}).to_csv("t.csv", index=False)
    graph = "source,target\nz,y\nz,\x1b[31mx\n"
    flags = "--data", "t.csv", "--cause", "\x1b[31mx", "--on", "y"
    assert "'\\x1b[31mx' raises" in dicd("effect", "-", *flags, stdin=graph).stdout
    assert dicd("effect", "-", *flags, "--out", "e.json", stdin=graph).stdout == ""
    assert pd.read_json("e.json", typ="series")["status"] == "identified"
    assert dicd("effect", "-", *flags, "--out", "t.csv", stdin=graph).exit_code == 2


def test_real_trials(public_data):
    table = public_data / "effects/indomethacin/data.csv"
    graph = graph_of("rx>outcome", "risk>outcome", "pep>outcome")
    (own,) = effect(graph, table, "site", cause="rx", on="outcome").effects
    assert own.estimate == pytest.approx(27 / 295 - 52 / 307, abs=0.02) and own.high < 0
    table = pd.read_parquet(public_data / "effects/lalonde/data.parquet")
    graph = all_confound(list(table.columns[1:-2]), "treat", "re78")
    found = effect(graph, table, "sample", cause="treat", on="re78", treated=True)
    assert found.poor_overlap and found.effects[0].estimate == pytest.approx(1794, abs=300)


def test_the_graph_file_need_not_exist_until_a_piped_table_starts(tmp_path, monkeypatch, rng):
    class Pipe(io.BytesIO):
        def read(self, *size):
            (tmp_path / "truth.csv").write_text("source,target\nz,x\nz,y\nx,y\n")
            return super().read(*size)

    text = confounded(rng, rows=200).to_csv(index=False)
    monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=Pipe(text.encode())))
    assert ask(tmp_path / "truth.csv", "-").adjusted_for == ("z",)


def test_a_column_name_in_the_reason_for_leaving_one_out_decides_nothing(rng):
    table = confounded(rng, rows=200)
    table["it tells"] = table["environment"] = table["z"]
    for group in ("it tells", "environment"):
        dataset = read_table(table[["x", "y", "z", group]], group={group: ["z", group]})
        with pytest.raises(InputError, match=rf"needs 'z', .* group '{group}'\.$"):
            ask(SIMPLE, dataset)


def test_a_confounder_that_tells_the_environments_is_adjusted_for_as_they_are(rng):
    table = confounded(rng).assign(site=np.tile([0, 1], ROWS // 2))
    table[["x", "y"]] += 3 * table[["site"]].to_numpy()
    found = ask(all_confound(["z", "site"], "x", "y"), table, "site")
    assert holds(found.effects[0], 1, 0.1)
    with pytest.raises(InputError, match=r"tells the environments.*--env-col ''"):
        ask(graph_of("site>y", "x>y"), table, "site", cause="site")


def test_a_column_that_the_graph_lacks_is_not_taken_for_a_typing_error(rng):
    with pytest.raises(InputError, match=r"'zz' is no variable of the graph\. The table has it"):
        ask(SIMPLE, confounded(rng, rows=50).assign(zz=0), "zz", cause="zz")


def test_the_table_by_environment_has_one_number_of_decimals(rng):
    table = confounded(rng).assign(site=np.repeat(["large", "small"], [ROWS - 30, 30]))
    lines = render(ask(SIMPLE, table, "site")).splitlines()[-2:]
    assert len({len(x.partition(".")[2]) for line in lines for x in line.split()[1:4]}) == 1
