"""Long tables, with batches and samples made small so that a few thousand rows are long."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, discover, evaluate, read_table, simulate
from dicd_cli.io.tables import delimited, parts, plan, scan
from dicd_cli.learners.registry import LEARNERS


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(parts, "_BATCH_ROWS", (300, 300))
    monkeypatch.setattr(parts, "_PIECE_CELLS", 5000)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 20_000)
    monkeypatch.setattr(plan, "_FIRST_CELLS", 1000)


@pytest.fixture(scope="module")
def simulation():
    return simulate(variables=5, rows=[30, 3000, 3000], shift="mean")


@pytest.fixture(params=["frame", "csv", "parquet"])
def saved(request, tmp_path):
    def save(table):
        if request.param == "csv":
            table.to_csv(tmp_path / "t", index=False)
        if request.param == "parquet":
            table.to_parquet(tmp_path / "t", row_group_size=700)
        return table if request.param == "frame" else tmp_path / "t"

    return save


@pytest.mark.parametrize("thin", [1, 3])
def test_streamed_moments_are_those_of_all_rows(simulation, saved, thin):
    table = simulation.data.sample(frac=1, random_state=0)
    table["x1"] = 1e9 + table["x1"] / table["x1"].std()
    table["x2"] = table["x2"].mask(table["site"] == "site2", 0.1).mask(table.index % 11 == 0)
    whole = read_table(table, "site", thin=thin, missing="drop")
    streamed = read_table(saved(table), "site", thin=thin, sample=1000, missing="drop")
    assert len(streamed.values) <= 1000 < streamed.rows_used == len(whole.values)
    assert streamed.environments == whole.environments
    for part in ("counts", "means", "covariances", "scales"):
        expected = getattr(whole.moments, part)
        np.testing.assert_allclose(getattr(streamed.moments, part), expected, 1e-9, 1e-12)
    assert streamed.moments.variances[1, 1] == 0


def test_the_sample_keeps_a_small_site_whole_and_is_the_same_in_any_format(simulation, saved):
    table = simulation.data.sample(frac=1, random_state=0)
    dataset = read_table(saved(table), "site", sample=1000)
    assert np.bincount(dataset.environment_of_row).tolist() == [30, 485, 485]
    np.testing.assert_array_equal(dataset.values, table.drop(columns="site").iloc[dataset.places])
    np.testing.assert_array_equal(dataset.places, read_table(table, "site", sample=1000).places)
    assert "seeded sample of 1,000 of the 6,030 rows" in dataset.notes[-1]


def test_a_streamed_fit_is_the_whole_fit(simulation):
    streamed, whole = (
        discover(simulation.data, "site", sample=1000),
        discover(simulation.data, "site"),
    )
    assert evaluate(streamed, whole).shd == 0
    np.testing.assert_allclose(streamed.graph.weights(), whole.graph.weights())
    assert (streamed.report["rows_used"], streamed.report["rows_sampled"]) == (6030, 1000)


def test_ranks_are_those_of_the_sample(simulation):
    dataset = read_table(simulation.data, "site", sample=1000, transform="rank")
    assert dataset.moments.counts.sum() == 1000 and "everything uses" in dataset.notes[-1]


def test_late_cells_can_change_what_a_column_is(simulation, saved):
    late, coin = np.arange(6030) > 5000, np.random.default_rng(0).random(6030) < 0.5
    table = simulation.data.assign(
        two=np.where(late & coin, "f", "m"),
        three=np.where(late, "x", np.where(coin, "y", "z")),
        comma=np.where(late, "0,5", np.where(coin, "1", "3")),
    )
    dataset = read_table(saved(table), "site", exclude="x*")
    assert dataset.columns == ("two", "three", "comma") and dataset.values[-1, 2] == 0.5
    with pytest.raises(InputError, match=r"Only 1,029 of 6,030 rows .* --exclude filled"):
        read_table(
            saved(simulation.data.assign(filled=simulation.data["x1"].abs().where(late))),
            "site",
            missing="drop",
        )


def test_a_late_non_numeric_cell_gets_its_row(simulation, saved):
    cells = simulation.data["x3"].astype(str).mask(simulation.data.index == 5555, "n.d.")
    with pytest.raises(InputError, match=r"'x3' holds numbers, but data row 5556 has 'n\.d\.'"):
        read_table(saved(simulation.data.assign(x3=cells)), "site")


def test_quoted_line_breaks_may_span_blocks(simulation, tmp_path):
    notes = [f'row {row}\n\n, and "more"\n' for row in range(6030)]
    simulation.data.assign(note=notes).to_csv(tmp_path / "t.csv", index=False)
    dataset = read_table(tmp_path / "t.csv", "site")
    np.testing.assert_array_equal(dataset.values, simulation.data.drop(columns="site"))


def test_the_checks_see_what_the_sample_lacks(simulation):
    table = simulation.data.copy()
    missed = np.setdiff1d(table.index, read_table(table, "site", sample=1000).places)[0]
    table.loc[missed, "x1"] = 1000.5 * table["x1"].std()
    table[["x4", "x5"]] = table[["x4", "x5"]].ewm(alpha=0.1).mean()
    records = read_table(table, "site", sample=1000).note_records
    found = {each.code: each.columns for each in records if each.is_warning}
    assert found == {"outliers": ("x1",), "time": ("x4", "x5")}


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("reader.MOST_COLUMNS", 4, "6 columns in the DataFrame, and the limit is 4"),
        ("tally._MOST_ENVIRONMENTS", 2, "over 2 environments"),
        ("tally._MOST_MOMENT_BYTES", 500, "5 columns in 3 environments"),
    ],
)
def test_a_table_past_a_limit_is_refused(simulation, monkeypatch, limit, value, message):
    monkeypatch.setattr(f"dicd_cli.io.tables.{limit}", value)
    with pytest.raises(InputError, match=message):
        read_table(simulation.data, "site")


def test_a_gradient_fit_takes_fewer_variables(simulation, monkeypatch):
    key = ("mlp", "refined")
    monkeypatch.setitem(LEARNERS, key, replace(LEARNERS[key], most_variables=4))
    assert discover(simulation.data, "site").converged
    with pytest.raises(InputError, match="--model mlp --method refined takes at most 4 variables"):
        discover(simulation.data, "site", model="mlp")


def test_an_identifier_is_refused_before_its_covariances_are_made():
    table = pd.DataFrame(np.random.default_rng(0).random((400, 1500))).add_prefix("x")
    with pytest.raises(InputError, match="300 values in 300 rows, so it looks like an identifier"):
        read_table(table, "x0")


def test_a_column_may_start_late(simulation, saved):
    table = simulation.data.assign(x1=simulation.data["x1"].shift(700))
    assert read_table(saved(table), "site", sample=1000, missing="force").rows_dropped == 700


def test_late_words_are_levels_with_no_second_pass(simulation, saved, monkeypatch):
    words = np.random.default_rng(0).choice([*"qrs"], 6030)
    words[3000:3500], words[5900:] = "t", "a"
    passes, scan_all = [], scan._scan_all
    monkeypatch.setattr(scan, "_scan_all", lambda *own: passes.append(1) or scan_all(*own))
    dataset = read_table(saved(simulation.data.assign(k=words)), "site")
    assert np.take(dataset.schema[-1].levels, dataset.cells[:, -1].astype(int)).tolist() == [*words]
    assert len(passes) == 1


@pytest.mark.parametrize("missing", ["keep", "drop"])
def test_words_that_turn_out_too_many_cost_no_rows(simulation, saved, missing):
    words = pd.Series([f"w{row // 100}" for row in range(6030)]).mask(np.arange(6030) % 9 == 0)
    dataset = read_table(
        saved(simulation.data.assign(k=words)), "site", missing=missing, sample=1000
    )
    assert dataset.left_out["k"] == "over 50 different words"
    assert dataset.moments.counts.sum() == 6030


def test_a_published_method_streams_the_complete_rows_of_a_mixed_table(simulation):
    rng = np.random.default_rng(0)
    table = simulation.data.assign(k=rng.choice([*"qrs"], 6030), sex=rng.choice([*"fm"], 6030))
    table["x1"] = table["x1"].mask(table.index % 7 == 0)
    scope = LEARNERS["linear", "published"].scope
    whole = read_table(table.drop(columns="k").dropna(), "site").moments
    streamed = read_table(table, "site", sample=1000).narrowed(scope).moments
    np.testing.assert_allclose(streamed.covariances, whole.covariances, atol=1e-9)
