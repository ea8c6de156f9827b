import shlex

import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, evaluate_on_data, load_graph, read_table

ROWS = 600
SITES = np.repeat(["p", "q", "r"], [150, 200, 250])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def frame(rng):
    a = rng.normal(size=ROWS) + (SITES == "q")
    return pd.DataFrame({"site": SITES, "a": a, "b": a + rng.normal(size=ROWS)}).round(4)


def codes(dataset):
    return [each.code for each in dataset.note_records]


def restarting(step):
    return np.concatenate([step(size).cumsum() for size in (150, 200, 250)])


NUMBERINGS = {
    "counts": lambda rng: np.arange(ROWS) + 5001,
    "skips": lambda rng: 1000 + rng.integers(1, 4, ROWS).cumsum(),
    "repeats": lambda rng: np.arange(ROWS) // 4 + 1,
    "repeats and skips": lambda rng: rng.integers(1, 3, ROWS // 4).cumsum().repeat(4),
    "restarts": lambda rng: restarting(np.ones),
    "restarts and skips": lambda rng: restarting(lambda size: rng.integers(1, 4, size)),
    "cycles": lambda rng: np.tile(np.arange(100), 6),
}
LOOSE_NUMBERINGS = {
    "shuffled": lambda rng: rng.permutation(ROWS) + 1,
    "shuffled repeats": lambda rng: rng.permutation(ROWS) // 4,
    "uneven repeats": lambda rng: np.arange(ROWS).repeat(rng.integers(1, 7, ROWS))[:ROWS],
    "long skips": lambda rng: rng.integers(5, 90, ROWS).cumsum(),
}


@pytest.mark.parametrize("name", ["subject_id", "PatientID", "family", "record no", "k"])
@pytest.mark.parametrize("kind", [*NUMBERINGS, *LOOSE_NUMBERINGS])
def test_an_identifier_is_left_out_or_warned_of(frame, rng, kind, name):
    values = (NUMBERINGS | LOOSE_NUMBERINGS)[kind](rng)
    dataset = read_table(frame.assign(**{name: values}), "site")
    (found,) = dataset.note_records
    assert found.columns == (name,)
    if name == "k" and kind in LOOSE_NUMBERINGS:
        assert (found.code, found.is_warning) == ("identifier", True)
        assert found.flag == ("--exclude", "k") and "k" in dataset.columns
    else:
        assert (found.code, dataset.columns) == ("left-out", ("a", "b"))


@pytest.mark.parametrize("name", ["id", "id, old"])
@pytest.mark.parametrize("chosen", [[], ["--columns", "[abi]*"]])
def test_the_flag_of_the_note_keeps_the_column(dicd, frame, name, chosen):
    frame.assign(**{name: np.arange(ROWS) // 2, "old_id": range(ROWS)}).to_csv("t.csv", index=False)
    command = ["discover", "t.csv", "--env-col", "site", "--exclude", "old*", *chosen]
    before = dicd(*command)
    assert "of 2 variables" in before.stderr
    flag = shlex.split(before.stderr.split("If that is wrong, add ")[1].splitlines()[0])
    after = dicd(*command, *flag)
    assert "of 3 variables" in after.stderr and "identifier" not in after.stderr


def test_a_graph_that_has_the_column_keeps_it(frame, tmp_path):
    (tmp_path / "graph.dot").write_text("digraph { id -> a; a -> b }")
    graph = load_graph(tmp_path / "graph.dot")
    result = evaluate_on_data(graph, frame.assign(id=range(ROWS)), env_col="site")
    assert len(result.edges) == 2


MEASUREMENTS = {
    "age": lambda rng: rng.integers(18, 90, ROWS),
    "year": lambda rng: np.arange(ROWS) // 10 + 1960,
    "birthYear": lambda rng: np.arange(ROWS) + 1400,
    "dose_mg": lambda rng: np.arange(ROWS) % 60 + 1,
    "time": lambda rng: np.arange(ROWS),
    "rank": lambda rng: rng.permutation(ROWS) + 1,
    "family_size": lambda rng: rng.poisson(6, ROWS),
    "platelets": lambda rng: rng.normal(250_000, 50_000, ROWS).round(),
    "uric_acid": lambda rng: rng.normal(300, 60, ROWS).round(),
    "reads": lambda rng: rng.negative_binomial(5, 0.02, ROWS),
    "setting": lambda rng: rng.integers(0, 256, ROWS),
}


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("name", MEASUREMENTS)
def test_a_measurement_is_kept_in_silence(frame, rng, name, is_sorted):
    values = MEASUREMENTS[name](rng)
    frame = frame.assign(**{name: values}, b=frame["b"] + values / values.std())
    dataset = read_table(frame.sort_values(name) if is_sorted else frame, "site")
    assert name in dataset.columns and "identifier" not in codes(dataset)


def test_a_table_of_ranks_is_kept(frame):
    ranks = frame[["a", "b"]].rank(method="first")
    assert codes(read_table(ranks.assign(site=SITES), "site")) == []


def test_a_numbering_that_others_follow_is_kept_with_a_warning(frame):
    values = np.arange(ROWS) % 100 + 200
    dataset = read_table(frame.assign(k=values, b=frame["b"] + np.sin(values / 5)), "site")
    assert "k" in dataset.columns and "identifier" in codes(dataset)


def test_few_codes_are_a_warning_unless_they_are_two(frame, rng):
    frame = frame.assign(ward_id=rng.integers(5, size=ROWS), arm_id=rng.integers(2, size=ROWS))
    _, found = read_table(frame, "site").note_records
    assert (found.code, found.columns) == ("identifier", ("ward_id",))


def test_a_left_out_identifier_that_explains_much_is_offered_as_environment(frame, rng):
    school = np.arange(ROWS) // 50
    level = 3 * rng.normal(size=12)[school]
    frame = frame.assign(school=school, a=frame["a"] + level, b=frame["b"] - level)
    flags = {each.code: each.flag for each in read_table(frame.drop(columns="site")).note_records}
    assert flags["left-out-text"] == ("--env-col", "school")


@pytest.mark.parametrize("form", ["csv", "parquet", "frame"])
def test_letters_and_gaps_in_an_identifier_cost_no_rows(frame, tmp_path, form):
    family = [*(str(row // 4 + 1) for row in range(ROWS - 8)), *["17B"] * 4, *[None] * 4]
    source = frame.assign(family=family)
    if form != "frame":
        getattr(source, f"to_{form}")(tmp_path / "table", index=False)
    dataset = read_table(source if form == "frame" else tmp_path / "table", "site")
    assert (dataset.columns, dataset.rows_used) == (("a", "b"), ROWS)


def test_letters_settle_a_numbering_that_others_follow(frame, rng):
    family = LOOSE_NUMBERINGS["uneven repeats"](rng).astype(str)
    frame = frame.sort_values("a").assign(family=family)
    assert "family" in read_table(frame, "site").columns
    assert read_table(frame.replace({"family": {"17": "17B"}}), "site").columns == ("a", "b")


@pytest.mark.parametrize(("cell", "flag"), [("17B", "--exclude k"), ("n.d.", "--na n.d.")])
def test_a_stray_cell_among_measurements_is_an_error(frame, rng, cell, flag):
    values = rng.poisson(80, ROWS).astype(str)
    values[6] = cell
    with pytest.raises(InputError, match=f"data row 7 has '{cell}'.* add {flag}$"):
        read_table(frame.assign(k=values), "site")


def test_a_row_of_totals_is_not_hidden_by_its_identifier(frame):
    with pytest.raises(InputError, match="'Overall'"):
        read_table(frame.assign(id=[*map(str, range(1, ROWS)), "Overall"]), "site")


def test_numbers_that_restart_in_each_file(frame, tmp_path):
    for site, rows in frame.assign(k=restarting(np.ones) // 2).groupby("site"):
        rows.drop(columns="site").to_csv(tmp_path / f"{site}.csv", index=False)
    assert read_table(tmp_path).columns == ("a", "b")


def test_a_long_table_with_late_letters(monkeypatch, rng, tmp_path):
    monkeypatch.setattr("dicd_cli.io.tables.plan._FIRST_CELLS", 1000)
    monkeypatch.setattr("dicd_cli.io.tables.parts._BATCH_ROWS", (2000, 2000))
    table = pd.DataFrame(rng.normal(size=(20_000, 2)), columns=["a", "b"])
    table["k"] = [*(str(row // 3) for row in range(19_999)), "17B"]
    table["ward_id"] = table.index // 2500
    table.to_parquet(tmp_path / "long.parquet")
    dataset = read_table(tmp_path / "long.parquet", sample=1000)
    assert dataset.is_sampled and dataset.columns == ("a", "b", "ward_id")
    assert dataset.rows_used == 20_000 and "identifier" in codes(dataset)


@pytest.mark.parametrize(("start", "step"), [(1, 1), (18, 1), (1.7e9, 86400), (3, 0.5)])
def test_of_two_clocks_one_is_kept(frame, start, step):
    clocks = {"year": 1400 + np.arange(ROWS), "time": start + step * np.arange(ROWS)}
    assert len(set(read_table(frame.assign(**clocks), "site").columns) & set(clocks)) == 1


def test_a_sorted_design_that_others_follow_is_kept(frame):
    copies = np.arange(10, 70).repeat(10)
    table = frame.drop(columns="site").assign(copy_number=copies, b=frame["b"] + copies / 10)
    assert "copy_number" in read_table(table).columns
