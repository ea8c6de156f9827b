import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, discover, load_run, root_cause, simulate

ORDER = "a < b < c < d"


def chain(rows=1000, seed=0, level=0, spread=1, slope=1, a=0):
    """The changes are in the mechanism of `b`, but for the level of `a`."""
    noise = np.random.default_rng(seed).normal(size=(4, rows))
    first = a + noise[0]
    b = level + slope * first + spread * noise[1]
    c = 3 * b + noise[2]
    return pd.DataFrame({"a": first, "b": b, "c": c, "d": c + 2 * noise[3]})


def mixed(rows=2000, seed=0, **pushes):
    """Each other variable is an effect of `a`."""
    rng = np.random.default_rng(seed)
    a = rng.normal(size=rows) + pushes.get("a", 0)
    logits = {x: a + pushes.get(x, 0) for x in ("flag", "grade", "colour", "visits")}
    colours = (np.outer(logits["colour"], [0, 1, -1]) + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    grades = np.digitize(logits["grade"] + rng.logistic(size=rows), [-1, 1])
    columns = {
        "a": a,
        "flag": np.where(logits["flag"] > rng.logistic(size=rows), "yes", "no"),
        "grade": np.array(["low", "medium", "high"])[grades],
        "colour": np.array(["red", "green", "blue"])[colours],
        "visits": rng.poisson(np.exp(0.5 + logits["visits"] / 2)),
    }
    return pd.DataFrame(columns)


def series(rows=1000, seed=0, push=0, start=0, cycle=0):
    x, y, z = np.random.default_rng(seed).normal(size=(3, rows))
    hours = start + np.arange(rows)
    x += cycle * np.sin(hours * np.pi / 12)
    for step in range(1, rows):
        x[step] += 0.5 * x[step - 1]
        y[step] += 0.5 * y[step - 1] + x[step - 1] + push
        z[step] += 0.8 * z[step - 1] + y[step - 1]
    return pd.DataFrame({"hour": hours, "x": x, "y": y, "z": z})


@pytest.fixture(scope="module")
def run():
    return discover(chain(), tiers=ORDER)


@pytest.fixture(scope="module")
def mixed_run():
    return discover(mixed(), root="a")


def changed(found, least=0.3):
    return [(each.variable, each.kind) for each in found.ranking if each.size > least]


@pytest.mark.parametrize(
    ("change", "size"),
    [({"level": 2}, 2), ({"slope": 3}, 2), ({"spread": 3}, 2.41), ({"spread": 0.2}, 1.5)],
)
def test_only_the_origin_is_found_with_its_kind_and_size(run, change, size):
    found = root_cause(run, chain(1000, 1, **change))
    assert changed(found) == [("b", *change)]
    assert found.size == pytest.approx(size, rel=0.1) and found.ranking[0].p < 1e-20
    assert len(found.ranking) == 4


def test_a_slope_is_told_from_a_level_where_the_cause_is_far_from_0():
    run = discover(chain(a=10), tiers=ORDER)
    assert changed(root_cause(run, chain(seed=1, a=10, slope=1.5)), 1) == [("b", "slope")]


def test_healthy_tables_of_any_length_rarely_have_a_size(run):
    sizes = [
        root_cause(run, chain(rows, seed)).size for rows in (1, 2, 5, 30) for seed in range(1, 26)
    ]
    assert np.count_nonzero(sizes) <= 8 and max(sizes) < 3
    assert root_cause(run, chain(100_000, 1)).size < 0.1


def test_a_change_at_an_arrow_that_may_be_wrong_names_both_ends():
    found = root_cause(discover(chain()[["a", "b"]]), chain(seed=1, a=3, level=-6))
    assert f"may have started at '{found.ranking[1].variable}'" in found.summary[1]


@pytest.mark.parametrize("change", [{"a": 2}, {"level": 2}])
def test_a_shift_directs_the_arrows_that_the_run_could_not(change):
    origin = "a" if "a" in change else "b"
    for columns in ("abcd", "dcba", "cadb"):
        run = discover(chain()[list(columns)], confounders="none")
        assert changed(root_cause(run, chain(500, 1, **change)), 0.6) == [(origin, "level")]


def test_values_that_are_rightly_constant_are_no_alarm():
    table = chain().assign(subject=np.arange(1000) // 10, site=np.arange(1000) // 500)
    table["age"] = np.random.default_rng(1).normal(50, 10, 100).repeat(10)
    table.loc[500:, "c"] = 0
    run = discover(table, "site", cluster="subject")
    assert root_cause(run, table).size < 0.3
    assert max(root_cause(run, own).size for _, own in table[:200].groupby("subject")) < 1.5


def test_a_variable_that_tells_the_environments_is_not_absent(mixed_run):
    found = root_cause(mixed_run, mixed(300, 1), "flag")
    assert "flag" not in [each.variable for each in found.ranking]


def test_one_row_is_enough(run):
    found = root_cause(run, chain(1, 1, level=8))
    assert changed(found) == [("b", "level")] and found.rows == 1


def test_heavy_tails_that_the_run_had_are_no_alarm():
    table = chain(4000).assign(a=np.random.default_rng(1).standard_t(4, 4000))
    run = discover(table, tiers=ORDER)
    assert root_cause(run, table.head(1).assign(a=3.7 * table["a"].std())).size == 0
    assert root_cause(run, table.head(1).assign(d=table["c"][0] + 3.7 * 2)).size > 1


@pytest.mark.parametrize("name", ["a", "flag", "grade", "colour", "visits"])
def test_every_kind_of_variable(mixed_run, name):
    found = root_cause(mixed_run, mixed(500, 1, **{name: 2}))
    assert [each for each, _ in changed(found)] == [name]


def test_levels_are_matched_by_name_in_a_table_that_has_few(mixed_run):
    row = {"a": [2.0], "flag": ["YES"], "grade": ["high"], "colour": ["green"], "visits": [4]}
    found = root_cause(mixed_run, pd.DataFrame(row))
    assert found.size == 0 and len(found.ranking) == 5


@pytest.mark.parametrize(
    ("name", "value"), [("colour", "mauve"), ("flag", "perhaps"), ("visits", -1)]
)
def test_a_new_level_is_a_finding(mixed_run, name, value):
    table = mixed(500, 1)
    table.loc[:1, name] = value
    found = root_cause(mixed_run, table)
    assert (found.ranking[0].variable, found.ranking[0].kind) == (name, "new-level")
    assert f"'{value}'" in found.summary[0] and 0 < found.size < 0.5
    assert root_cause(mixed_run, table.assign(**{name: value})).size > 3


@pytest.mark.parametrize("name", ["a", "flag", "colour", "visits"])
def test_an_absent_or_stuck_column_comes_first(mixed_run, name):
    table = mixed(200, 1)
    tables = {
        "absent": [table.drop(columns=name), table.assign(**{name: None})],
        "stuck": [table.assign(**{name: table[name][0]})],
    }
    for kind, own in tables.items():
        for each in own:
            found = root_cause(mixed_run, each, max_shift=100)
            assert (changed(found)[0], found.passed) == ((name, kind), False)


def test_the_effects_of_an_absent_column_are_still_judged(run):
    healthy = root_cause(run, chain(300, 1).drop(columns="a"))
    assert changed(healthy) == [("a", "absent")] and "'b'" in healthy.warnings[0]
    found = root_cause(run, chain(300, 1, level=2).drop(columns="a"))
    assert changed(found) == [("a", "absent"), ("b", "level")]


def test_gaps_count_only_if_they_grow(run):
    table, rng = chain(500, 1, level=2), np.random.default_rng(0)
    gappy = table.assign(d=table["d"].mask(rng.random(500) < 0.5))
    assert set(changed(root_cause(run, gappy))) == {("b", "level"), ("d", "gaps")}
    run = discover(chain().mask(rng.random((1000, 4)) < 0.2), tiers=ORDER)
    assert changed(root_cause(run, table.mask(rng.random((500, 4)) < 0.2))) == [("b", "level")]


def test_each_environment_is_compared_with_its_own_past():
    def sites(seed, **levels):
        tables = (
            chain(400, seed + n, level=levels[x]).assign(site=x) for n, x in enumerate(levels)
        )
        return pd.concat(tables)

    run = discover(sites(0, north=0, south=3, west=0), "site", tiers=ORDER)
    found = root_cause(run, sites(10, north=3, south=3, new=1.5, odd=6))
    assert {(x.variable, x.environment) for x in found.ranking if x.size > 0.5} == {
        ("b", "north"),
        ("b", "odd"),
    }
    assert len(root_cause(run, sites(10, north=0, south=3).groupby("site").head(1)).ranking) == 8
    unlabelled = root_cause(run, sites(10, north=0, south=3).drop(columns="site"))
    assert unlabelled.size < 0.5 and "lacks 'site'" in unlabelled.warnings[0]


def test_a_column_that_a_site_never_had_is_not_absent():
    table = chain().assign(site=np.repeat(["a", "b"], 500))
    table.loc[500:, "d"] = np.nan
    run = discover(table, "site", tiers=ORDER)
    new = chain(200, 1).drop(columns="d")
    assert changed(root_cause(run, new.assign(site="b"))) == []
    assert changed(root_cause(run, new.assign(site="a"))) == [("d", "absent")]


def test_lags_and_a_cycle():
    run = discover(series(cycle=4), time="hour", lags=1)
    assert changed(root_cause(run, series(300, 1, start=2006, cycle=4))) == []
    new = series(300, 1, push=2, start=2006, cycle=4).sample(frac=1, random_state=0)
    assert changed(root_cause(run, new)) == [("y", "level")]
    assert changed(root_cause(run, series(300, 1, start=2006)))[0][0] == "x"
    one = root_cause(run, series(30, 1, start=2006, cycle=4).tail(1))
    assert one.size == 0 and "an earlier value" in one.warnings[0]


def test_a_trend_that_goes_on_is_usual_and_a_step_is_not():
    def trending(rows, seed, start, **change):
        table = chain(rows, seed, **change).assign(day=start + np.arange(rows))
        return table.assign(d=table["d"] + table["day"] / 50)

    run = discover(trending(1000, 0, 0), time="day", tiers=ORDER)
    assert changed(root_cause(run, trending(200, 1, 1000))) == []
    assert changed(root_cause(run, trending(200, 1, 1000, level=2))) == [("b", "level")]


def test_the_levels_of_new_subjects_are_usual_and_a_shift_of_all_is_not():
    drawn = simulate(variables=5, degree=1, clusters=200, rows=6, environments=1, kinds="mixed")
    table = drawn.data.assign(last=np.random.default_rng(0).normal(size=1200))
    table["last"] += np.random.default_rng(1).normal(size=200).repeat(6)
    run = discover(table[:720], cluster="subject")
    assert changed(root_cause(run, table[720:])) == []
    assert changed(root_cause(run, table[720:726])) == []
    assert changed(root_cause(run, table[720:].assign(last=table["last"] + 2))) == [
        ("last", "level")
    ]


@pytest.mark.parametrize(
    "flags", [{"transform": "log"}, {"transform": "rank"}, {"site_scale": "free"}]
)
def test_a_transform_is_that_of_the_healthy_table(flags):
    def recorded(table):
        return table if "site_scale" in flags else np.exp(table / 4)

    run = discover(recorded(chain()), tiers=ORDER, **flags)
    assert changed(root_cause(run, recorded(chain(300, 1)))) == []
    found = root_cause(run, recorded(chain(300, 1, a=1)), **flags)
    assert changed(found, 0.5) == [("a", "level")]


def test_a_hidden_cause_can_be_the_origin():
    def table(seed, hidden=0, own=0):
        noise = np.random.default_rng(seed).normal(size=(1500, 7))
        cells = noise[:, 1:] + noise[:, :1] + hidden + own * np.eye(6)[0]
        return pd.DataFrame(cells).add_prefix("x")

    run = discover(table(0))
    assert root_cause(run, table(1, hidden=2)).ranking[0].variable == "hidden:1"
    assert root_cause(run, table(1, own=2)).ranking[0].variable == "x0"


@pytest.mark.parametrize("model", ["mlp", "latent"])
def test_the_other_models(model):
    drawn = simulate(
        model=model,
        rows=400,
        **({"shape": "2,3"} if model == "latent" else {"variables": 3, "degree": 0.7}),
    )
    healthy, new = drawn.data[::2], drawn.data[1::2]
    run = discover(healthy, "site", model=model, time_limit=3)
    assert root_cause(run, new).size < 0.6
    leaf = next(x for x in new.columns[1:] if all(e.source != x for e in run.graph.edges))
    found = root_cause(run, new.assign(**{leaf: new[leaf] + 3 * new[leaf].std()}))
    assert found.ranking[0].variable == leaf


def with_copies(table, noise=0.0):
    jitter = np.random.default_rng(5).normal(0, noise, len(table))
    return table.assign(twin=1.8 * table["b"] + 32 + jitter, total=table["a"] + table["d"])


@pytest.mark.parametrize("noise", [0, 1e-8, 1e-3])
def test_copies_are_reported_together(noise):
    run = discover(with_copies(chain(), noise))
    assert any(each.code == "linear-function" for each in run.note_records)
    assert changed(root_cause(run, with_copies(chain(300, 1), noise))) == []
    first, second, *_ = root_cause(run, with_copies(chain(300, 1, level=4), noise)).ranking
    assert {first.variable, second.variable} == {"b", "twin"}
    assert (first.together_with, first.size) == ((second.variable,), second.size)


def test_a_total_that_no_longer_adds_up_names_its_parts():
    run, new = discover(with_copies(chain())), with_copies(chain(300, 1))
    assert root_cause(run, new.round(3)).size < 0.3
    first = root_cause(run, new.assign(total=new["total"] + 1)).ranking[0]
    assert (first.variable, first.together_with) == ("total", ("a", "d"))
    assert "no longer follows from 'a', 'd'" in first.detail


def test_indicator_columns_are_merged_as_in_the_run():
    def dummies(table):
        return pd.get_dummies(table, columns=["colour"], dtype=int)

    run = discover(dummies(mixed()), root="a")
    assert changed(root_cause(run, dummies(mixed(400, 1, colour=2))))[0][0] == "colour"
    lacking = dummies(mixed(400, 1)).drop(columns="colour_red")
    assert changed(root_cause(run, lacking)) == [("colour", "absent")]


def test_the_gate_and_the_json(dicd, run):
    run.save("run")
    chain(200, 1, level=3).assign(note="x").to_csv("new.csv", index=False)
    missed = dicd("root-cause", "run", "--data", "new.csv", "--max-shift", 2, "--format", "json")
    assert missed.exit_code == 3 and "The change in 'b' has size" in missed.stderr
    first = json.loads(missed.stdout)["ranking"][0]
    assert first.keys() >= {"variable", "environment", "kind", "size", "p"}
    assert first == root_cause(run, "new.csv").to_dict()["ranking"][0]
    assert "no such variable: 'note'" in missed.stderr
    passed = dicd(
        "root-cause", "run", "--data", "-", "--max-shift", 4, stdin=Path("new.csv").read_text()
    )
    assert passed.exit_code == 0 and passed.stdout.startswith("The likeliest origin is 'b'")
    assert (
        dicd("root-cause", "run", "--data", "new.csv", "--max-shift", 2, "--exclude", "b").exit_code
        == 0
    )


def test_the_run_is_saved_whole_and_keeps_its_flags(dicd):
    table = chain().assign(a=lambda own: own["a"].mask(own.index < 20, -999))
    table.to_csv("old.csv", index=False)
    dicd("discover", "old.csv", "--na", "a,d=-999", "--tiers", ORDER, "--out", "run")
    load_run("run").save("again")
    assert Path("again/norms.json").read_bytes() == Path("run/norms.json").read_bytes()
    assert changed(root_cause("again", table.drop(columns="d"))) == [("d", "absent")]


@pytest.mark.parametrize("suffix", ["svg", "dot"])
def test_the_picture_marks_the_changed_variables(run, tmp_path, suffix):
    root_cause(run, chain(200, 1, level=3), out=(out := tmp_path / f"changed.{suffix}"))
    picture = out.read_text(encoding="utf-8")
    assert "level 2." in picture and "mechanism changed, with the kind and size (1)" in picture


def test_a_graph_too_large_for_arrows_is_marked_as_a_matrix(run, tmp_path, monkeypatch):
    monkeypatch.setattr("dicd_cli.plotting.MOST_READABLE", 2)
    found = root_cause(run, chain(200, 1, level=3), out=tmp_path / "changed.svg")
    assert "Drew a matrix" in found.notes[-1]
    assert "b, level 2." in (tmp_path / "changed.svg").read_text(encoding="utf-8")


def test_bad_input_is_refused(run):
    released = Path(__file__).parents[1] / "released/format_1"
    for source, table, flags, message in [
        (run.graph, chain(), {}, "no run folder"),
        (released, chain(), {}, "An earlier dicd wrote this run"),
        (run, chain().add_prefix("x"), {}, "None of the run's columns"),
        (run, chain(), {"lags": 2}, "fitted with another --lags"),
        (run, chain(), {"max_shift": -1}, "--max-shift"),
        (run, chain(), {"out": "ranking.json"}, "--out is for a picture"),
        (run, chain(), {"exclude": "*"}, "Nothing is left"),
        (run, chain().head(0), {}, "no rows"),
    ]:
        with pytest.raises(InputError, match=message):
            root_cause(source, table, **flags)


def test_the_command_loads_no_slow_library(run, tmp_path):
    run.save(tmp_path / "run")
    chain(50, 1).to_csv(new := tmp_path / "new.csv", index=False)
    program = "import sys, dicd_cli; dicd_cli.root_cause(*sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", program, tmp_path / "run", new], text=True
    )
    assert not {"torch", "numba", "matplotlib", "sklearn", "scipy.stats"} & set(loaded.split())


def test_a_real_process(public_data):
    folder = public_data / "tennessee"
    run = discover(folder / "baseline.parquet", lags=1, confounders="none")
    healthy = root_cause(run, folder / "normal.parquet").size
    for fault, expected in ((4, "xmv10"), (6, "xmeas1"), (14, "xmeas21")):
        found = root_cause(run, folder / f"fault_{fault}.parquet")
        assert expected in [each.variable for each in found.ranking[:2]]
        assert healthy < found.size / 2


def test_a_site_that_never_measured_a_column_gets_no_warning_of_it():
    def two_sites(seed):
        table = chain(seed=seed).assign(site=np.tile(["x", "y"], 500))
        return table.assign(d=table["d"].where(table.index % 4 == 0))

    run, new = discover(two_sites(0), "site", tiers=ORDER), two_sites(1)
    assert root_cause(run, new).warnings == ()
    lone = new[:2].assign(d=np.nan)
    assert "for want of values: 'd'" in root_cause(run, lone).warnings[0]
