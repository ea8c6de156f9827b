import io
import os
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, discover, read_table, simulate
from dicd_cli.io.tables.folders import list_tables


@pytest.fixture(scope="module")
def world():
    data = simulate(variables=4, environments=3, rows=40).data
    return data.assign(site=data["site"].map({"site1": "01", "site2": "1", "site3": "NA"}))


@pytest.fixture
def folder(world, tmp_path):
    """One file a site, each saved in another way."""
    first, second, third = (rows.drop(columns="site") for _, rows in world.groupby("site"))
    first.to_csv(tmp_path / "01.csv.gz", sep=";", decimal=",")
    second.iloc[:, ::-1].rename(columns=str.upper).to_csv(tmp_path / "1.tsv", sep="\t")
    third.to_parquet(tmp_path / "NA.parquet")
    return tmp_path


def assert_same(dataset, world):
    clean = read_table(world, "site")
    assert (dataset.columns, dataset.environments) == (clean.columns, clean.environments)
    np.testing.assert_array_equal(dataset.values, clean.values)


def test_each_file_is_an_environment(world, folder):
    assert_same(read_table(sorted(folder.iterdir())), world)
    (folder / "README.txt").write_text("Three sites")
    (folder / ".DS_Store").write_bytes(b"\0")
    discover(folder).save(folder / "run")
    assert_same(read_table(folder), world)
    assert "README.txt" in read_table(folder).notes[0]


def test_with_an_environment_column_the_files_are_stacked(world, tmp_path, dicd):
    world[:50].to_csv(tmp_path / "a.csv", index=False)
    world[50:].to_parquet(tmp_path / "b.parquet")
    assert_same(read_table(tmp_path, "site"), world)
    assert read_table(tmp_path, "site").places.tolist() == list(range(120))
    assert "in 3 environments" in dicd("discover", "a.csv", "b.parquet", "--env-col", "site").stderr


@pytest.mark.parametrize("env_col", ["site", None])
def test_a_hive_key_is_a_column(world, tmp_path, env_col):
    for half in (world[::2], world[1::2]):
        half.to_parquet(tmp_path, partition_cols=["site"])
    (tmp_path / "_SUCCESS").touch()
    dataset, clean = read_table(tmp_path, env_col), read_table(world, "site")
    assert (dataset.env_col, dataset.environments) == ("site", clean.environments)
    np.testing.assert_allclose(dataset.moments.covariances, clean.moments.covariances)


def test_files_of_one_name_are_told_apart_by_their_folders(world, tmp_path):
    for site, rows in world.groupby("site"):
        (tmp_path / site).mkdir()
        rows.drop(columns="site").to_csv(tmp_path / site / "data.csv")
    assert_same(read_table(tmp_path), world)


def test_a_fault_names_its_file(world, folder):
    world.drop(columns=["site", "x2"]).to_csv(folder / "late.csv")
    with pytest.raises(InputError, match=r"late.csv' lacks 'x2'.* --exclude x2"):
        read_table(folder, missing="drop")
    world.assign(x2=["oops", *world["x2"][1:]]).to_csv(folder / "late.csv")
    with pytest.raises(InputError, match=r"'oops' \(line 2 of .*late.csv'\)"):
        read_table(folder)
    with pytest.raises(InputError, match="given twice"):
        read_table([folder, folder / "late.csv"])
    (folder / "empty").mkdir()
    with pytest.raises(InputError, match="holds no table"):
        read_table(folder / "empty")


def test_stdin_and_a_named_pipe_may_hold_parquet(world, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(world.to_parquet())))
    assert_same(read_table("-", "site"), world)
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[world.to_parquet()]).start()
    assert_same(read_table(pipe, "site"), world)


def test_a_folder_loses_no_site_in_silence(world, tmp_path):
    table, sites = world.drop(columns="site"), tmp_path / "sites"
    for name in ("sites/_north.csv", "elsewhere/south.csv"):
        (tmp_path / name).parent.mkdir()
        table.to_csv(tmp_path / name, index=False)
    table.head(0).to_csv(sites / "west.csv", index=False)
    (sites / "linked").symlink_to(tmp_path / "elsewhere")
    (sites / "loop").symlink_to(sites)
    dataset = read_table(sites)
    assert [each.name for each in dataset.environments] == ["_north", "south"]
    assert any("no rows in" in warning and "west.csv" in warning for warning in dataset.warnings)


def test_a_run_is_no_table(folder, dicd):
    assert dicd("discover", folder, "--out", folder).exit_code == 0
    assert "holds the results of a run" in dicd("discover", folder).stderr


def test_repeated_flags_add_up(world, folder, dicd):
    dicd("discover", folder, "--out", "run")
    files = [word for path in list_tables(folder)[0] for word in ("--data", path)]
    assert f"{len(world):,} rows" in dicd("evaluate", "run", *files).stdout

    world.assign(shift=np.resize(["day", "night"], len(world))).to_csv("all.csv", index=False)
    crossed = dicd("discover", "all.csv", "--env-col", "site", "--env-col", "shift")
    assert f"in {2 * world['site'].nunique()} environments" in crossed.stderr
    assert read_table("all.csv", ["site", "shift"]).env_col == "site,shift"


def test_a_check_names_the_lines_that_the_run_skipped(world, dicd):
    world.to_csv("all.csv", index=False)
    dicd("discover", "all.csv", "--skip-lines", "2,5-9", "--out", "run")
    assert "add --skip-lines 2,5-9" in dicd("evaluate", "run", "--data", "all.csv").stderr


def test_of_two_faulty_files_the_first_is_named_however_long_it_is(tmp_path):
    for name, rows in (("a", 100_000), ("b", 20)):
        frame = pd.DataFrame(np.random.default_rng(0).integers(99, size=(rows, 2)), dtype=float)
        frame.iloc[-1, 0] = np.inf
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    with pytest.raises(InputError, match=r"infinite in data row 100000 of '.*a\.csv'"):
        read_table(tmp_path)
