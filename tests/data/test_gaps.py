import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from dicd_cli import InputError, discover, evaluate_on_data, read_table
from dicd_cli.data import dataset as datasets
from dicd_cli.data.steps import resample

ROWS = 900
NAMES = list("abcd")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def frame(rng):
    values = rng.normal(size=(ROWS, 4))
    values[:, 1] += values[:, 0]
    return pd.DataFrame(values, columns=NAMES).assign(site=np.repeat([*"pqr"], ROWS // 3))


@pytest.fixture
def mixed(frame, rng):
    codes = rng.integers(3, size=ROWS)
    frame = frame.assign(
        c=frame["c"] + np.take([0, 2, 1], codes),
        hue=np.take(["red", "green", "blue"], codes),
        n=rng.poisson(2, ROWS),
        sex=rng.choice(["f", "m"], ROWS),
    )
    arms = rng.integers(3, size=ROWS)
    return holed(frame.assign(arm_x=1 * (arms == 1), arm_y=1 * (arms == 2)), 0.03)


def holed(table, share=0.2):
    is_gap = np.random.default_rng(1).random(table.shape) < share
    return table.mask(is_gap & (table.columns != "site"))


def records(table, **options):
    return {each.code: each for each in read_table(table, "site", **options).note_records}


def warned(table, **options):
    return {code: x.columns for code, x in records(table, **options).items() if x.is_warning}


def test_only_rows_with_no_environment_or_no_value_are_dropped(frame):
    frame.loc[[1, 2, 400], "a"] = frame.loc[5, "site"] = frame.loc[7, NAMES] = np.nan
    dataset, kept = read_table(frame, "site"), frame.drop([5, 7])
    np.testing.assert_array_equal(dataset.cells, kept[NAMES])
    assert dataset.places.tolist() == kept.index.tolist() and dataset.rows_dropped == 2
    assert np.isfinite(dataset.values).all() and dataset.moments.counts.tolist() == [298, 300, 300]
    assert dataset.notes[0] == "Dropped 1 row with no 'site' and 1 row with no value."
    assert "'a' 4 of 899" in dataset.notes[1] and "missing at random" in dataset.notes[1]


def test_a_column_that_a_file_lacks_is_used_where_it_exists(frame, tmp_path):
    frame["hue"] = np.random.default_rng(2).choice(["red", "green", "blue"], ROWS)
    for site, rows in frame.groupby("site"):
        lacked = {"p": ["hue"], "q": ["b"]}.get(site, [])
        rows.drop(columns=["site", *lacked]).to_csv(tmp_path / f"{site}.csv", index=False)
    dataset = read_table(tmp_path)
    assert dataset.gaps_by_environment == {"b": {"q": 300}, "hue": {"p": 300}}
    assert "'b' from 'q', 'hue' from 'p'" in dataset.notes[-1] and not dataset.warnings
    (tmp_path / "truth.csv").write_text("source,target\n" + "a,b\nc,d\n" * 6)
    with pytest.raises(InputError, match=r"truth.csv' lacks .* not part of the table"):
        read_table(tmp_path)


def test_a_pair_that_is_seldom_seen_together_is_a_warning(frame):
    frame.loc[:449, "a"] = frame.loc[450:, "b"] = frame.loc[455:, "c"] = np.nan
    found = records(frame)["seldom-together"]
    assert "'a' and 'b' in no row, 'a' and 'c' in 5 rows." in found.message
    assert found.is_warning and found.columns == ("a", "b", "c")


@pytest.mark.parametrize("slips", [0, 3])
def test_a_skip_pattern_is_a_warning(frame, rng, slips):
    frame["smokes"] = rng.choice(["no", "yes"], ROWS)
    frame["rare"] = 1 * (np.arange(ROWS) % 100 == 0)
    assert "seldom-together" not in records(holed(frame, 0.4))
    frame.loc[frame.index[frame["smokes"] == "no"][slips:], "d"] = np.nan
    found = records(frame)["seldom-together"]
    assert "'d' and any value of 'smokes' but 'yes'." in found.message
    assert found.columns == ("d", "smokes")


def test_a_long_table_is_sampled_in_proportion_and_its_gaps_are_all_counted(frame):
    table = holed(pd.concat([frame] * 10, ignore_index=True), 0.05)
    dataset = read_table(table, "site", sample=1500)
    np.testing.assert_array_equal(dataset.cells, table.loc[dataset.places, NAMES])
    assert (dataset.rows_used, dataset.moments.counts.sum()) == (9000, 1500)
    assert dataset.is_complete.mean() == pytest.approx(0.95**4, abs=0.03)
    assert dataset.gaps_by_environment == table[NAMES].isna().groupby(table["site"]).sum().to_dict()
    assert "so everything uses a seeded sample" in dataset.notes[-1]


@pytest.mark.parametrize("sample", [None, 1000])
def test_thinning_counts_incomplete_rows_too(frame, sample):
    table = holed(pd.concat([frame] * 4, ignore_index=True), 0.05)
    dataset = read_table(table, "site", thin=3, sample=sample)
    assert dataset.rows_used == 1200 and dataset.has_gaps
    assert not (table.groupby("site").cumcount()[dataset.places] % 3).any()


def test_gaps_are_imputed_once_and_afresh_in_a_resample(mixed, rng, monkeypatch):
    calls, impute = [], datasets.impute
    monkeypatch.setattr(datasets, "impute", lambda *own: calls.append(1) or impute(*own))
    dataset = read_table(mixed, "site").with_notes()
    assert np.isfinite(dataset.completions).all() and len(calls) == 1
    drawn = resample(dataset, rng, repeats=True).with_notes()
    is_seen = ~np.isnan(drawn.cells)
    np.testing.assert_array_equal(drawn.values[is_seen], drawn.cells[is_seen])
    assert drawn.schema == dataset.schema and len(calls) == 2


def test_clean_columns_with_gaps_raise_no_warning(mixed):
    mixed.loc[:299, "d"] = mixed.loc[600:, "n"] = np.nan
    assert warned(holed(mixed, 0.3)) == {}


def test_an_exact_total_is_left_out_among_gaps(frame):
    table = holed(frame.assign(total=frame["a"] + frame["c"] + frame["d"]))
    assert read_table(table, "site").left_out["total"] == "a linear function of 'a', 'c', 'd'"


def test_a_huge_cell_is_refused_among_gaps(frame):
    table = holed(frame)
    table.loc[500, "c"] = 1e12
    with pytest.raises(InputError, match="'c' has the value 1000000000000 in data row 501"):
        read_table(table, "site")


FAULTS = {
    "total": ("computed-column", lambda f: (f["a"] + f["c"] + f["d"]).round(2)),
    "ratio": ("computed-column", lambda f: ((9 + f["c"]) / (9 + f["d"])).round(4)),
    "cut": ("computed-column", lambda f: 1 * (f["c"] > 0.3)),
    "code": ("missing-code", lambda f: np.where(f.index % 20, 1 + f.index * 7919 % 11 % 5, 9)),
    "floor": ("piled-values", lambda f: f.pop("d").clip(lower=-0.5)),
    "skew": ("skew", lambda f: np.exp(1.5 * f.pop("d"))),
    "outlier": ("outliers", lambda f: f.pop("d") + 80 * (f.index % 300 == 9)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_checks_find_a_fault_among_gaps(frame, fault):
    code, make = FAULTS[fault]
    frame["x"] = make(frame)
    assert warned(holed(frame)) == {code: ("x",)}


def test_time_and_repeats_are_found_among_gaps(frame):
    assert "repeated-rows" in warned(pd.concat([holed(frame)] * 2))
    frame[["c", "d"]] = lfilter([1], [1, -0.8], frame[["c", "d"]], axis=0)
    assert warned(holed(frame)) == {"time": ("c", "d")}


def test_a_published_method_gets_the_complete_rows_of_numbers(mixed):
    numbers = mixed.drop(columns="hue").dropna()
    expected = discover(numbers, "site", method="published")
    assert expected.graph.nodes == (*NAMES, "n", "sex", "arm_x", "arm_y")
    for table in (mixed, read_table(mixed, "site")):
        found = discover(table, "site", method="published")
        np.testing.assert_array_equal(found.graph.weights(), expected.graph.weights())
        assert found.report["variables"] == expected.report["variables"]
        assert found.report["settings"]["missing"] == "drop"
        lost = f"words of 'hue' or {ROWS - len(numbers)} incomplete rows. Use --method refined"
        assert lost in found.warnings[0]


def test_how_a_run_took_gaps_matters_only_to_a_table_that_has_some(frame, tmp_path):
    discover(frame, "site", missing="drop").save(tmp_path)
    assert not evaluate_on_data(tmp_path, frame, "site").warnings
    assert evaluate_on_data(tmp_path, holed(frame), "site").warnings[-1].endswith("--missing drop")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "published", "missing": "keep"}, "no gaps.* --method refined"),
        ({"method": "published", "model": "mlp", "type": "n=nominal"}, "--method refined"),
        ({"method": "published", "model": "latent"}, "rows are complete.* --method refined"),
        ({"model": "latent", "type": "n=nominal"}, "no nominal variable.* --model linear"),
    ],
)
def test_a_learner_refuses_what_it_cannot_take(mixed, arguments, message):
    with pytest.raises(InputError, match=message):
        discover(holed(mixed), "site", **arguments)


def test_a_table_with_no_complete_row_is_refused_only_if_they_are_dropped(frame):
    frame.loc[::2, "a"] = frame.loc[1::2, "b"] = np.nan
    assert read_table(frame, "site").rows_used == ROWS
    with pytest.raises(InputError, match=r"Only 0 of 900 rows .* --missing keep uses"):
        read_table(frame, "site", missing="drop")


def test_a_run_records_types_and_gaps_and_its_graph_can_be_checked(dicd, mixed):
    mixed.to_csv("t.csv", index=False)
    table = ["--env-col", "site", "--type", "n=continuous"]
    assert dicd("discover", "t.csv", *table, "--out", "run").exit_code == 0
    report = json.loads(Path("run/report.json").read_text(encoding="utf-8"))
    assert report["settings"]["type"] == ["n=continuous"]
    assert report["missing"]["hue"] == mixed["hue"].isna().groupby(mixed["site"]).sum().to_dict()
    assert report["variables"][-1]["indicators"] == ["arm_x", "arm_y"]
    checked = evaluate_on_data("run", mixed.assign(armour=mixed["a"] ** 2), "site")
    assert [each.name for each in checked.variables] == report["columns"]
    assert checked.warnings[-1].endswith("add --type n=continuous")
    Path("apart.csv").write_text("source,target\narm_x,a\n")
    assert evaluate_on_data("apart.csv", mixed, "site").edges[0].source == "arm_x"
