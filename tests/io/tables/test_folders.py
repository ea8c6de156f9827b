"""Folders as Spark, Hive and their like write them."""

import uuid
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, read_table

UUID = uuid.UUID(int=7 * 16**30 + 12345)
SHARDS = [
    f"part-0000{{}}-{UUID}-c000.snappy.parquet",
    "part-0000{}.csv",
    "part-r-0000{}",
    "00000{}_0",
    "00000{}_0_copy_1.gz",
    "part.{}.parquet",
    "{}.part",
    "part-{}.parquet",
    "part-{}.snappy.parquet",
    f"{UUID.hex}-{{}}.parquet",
    "data_{}.parquet",
    "0000000{}.parquet",
    f"20240301_101500_0004{{}}_k3x9a_{UUID}",
]


def write(frame, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    save = frame.to_parquet if path.suffix == ".parquet" else frame.to_csv
    save(path, index=False, **options)


def sites(dataset):
    return {each.name: each.rows_used for each in dataset.environments}


@pytest.mark.parametrize("name", SHARDS)
def test_shards_are_no_environments(clean, assert_same, tmp_path, name):
    for site, rows in clean.groupby("site"):
        for number, half in enumerate((rows[:10], rows[10:])):
            write(half.drop(columns="site"), tmp_path / site / name.format(number))
        (tmp_path / site / "_SUCCESS").touch()
    (tmp_path / "README.txt").write_text("Exported on Monday. " * 500)
    assert_same(read_table(tmp_path), clean)
    assert sites(read_table(tmp_path / "north")) == {"all": 30}
    assert sites(read_table([*(tmp_path / "north").glob("[!_]*")])) == {"all": 30}


@pytest.mark.parametrize(
    ("name", "site"),
    [
        ("{}-0000{}-of-00002.parquet", "north"),
        ("{}.parquet/part-0000{}.parquet", "north"),
        ("{}.v2/part-0000{}.parquet", "north.v2"),
    ],
)
def test_shards_take_the_name_of_their_table(clean, tmp_path, name, site):
    for number in range(4):
        rows = clean[15 * number : 15 * number + 15]
        write(rows[["a", "b"]], tmp_path / name.format(rows["site"].iloc[0], number % 2))
    assert sites(read_table(tmp_path)) == {site: 30, site.replace("north", "south"): 30}


@pytest.mark.parametrize(
    "name", ["data_202{}.parquet", "data_2024_01_0{}.csv", "1000{}.csv", "patient_0000012{}.csv"]
)
def test_numbered_sites_are_no_shards(clean, tmp_path, name):
    for number in range(2):
        write(clean[number::2], tmp_path / name.format(number))
    assert len(sites(read_table(tmp_path))) == 2


def test_files_with_no_suffix_are_read_beside_others(clean, assert_same, tmp_path):
    write(clean[:20], tmp_path / "000000_0", sep="\x01")
    clean[20:40].to_parquet(tmp_path / "extra")
    write(clean[40:], tmp_path / "late.parquet")
    (tmp_path / "LICENSE").write_text("Free to use, with credit.\n")
    assert_same(read_table(tmp_path, "site"), clean)


def test_shards_with_no_header_are_refused(clean, tmp_path):
    for number in range(2):
        write(clean[number::2], tmp_path / f"00000{number}_0", sep="\x01", header=False)
    with pytest.raises(InputError, match="seems to have no header"):
        read_table(tmp_path)


def test_hives_nulls_are_no_sites(clean, tmp_path):
    clean["site"] = ["north", "NA", "\\N", "__HIVE_DEFAULT_PARTITION__"] * 15
    write(clean, tmp_path / "all.csv")
    assert sites(read_table(tmp_path, "site")) == {"NA": 15, "north": 15}
    clean.to_parquet(tmp_path / "parts", partition_cols=["site"])
    assert sites(read_table(tmp_path / "parts")) == {"NA": 15, "north": 15}


DAYS = pd.to_datetime(["2024-03-01", "2024-03-02"])


@pytest.mark.parametrize(
    ("first", "second", "suffix", "names"),
    [
        ([1.0, 2.5], [1.0, 2.5], ".parquet", ["1", "2.5"]),
        ([1.0, 2.0], [1, 2], ".parquet", ["1", "2"]),
        ([1, 2], ["1.0", "2.0"], ".parquet", ["1", "2"]),
        ([1, 2], [1.0, 2.0], ".csv", ["1", "2"]),
        ([False, True], [False, True], ".parquet", ["false", "true"]),
        (DAYS, DAYS, ".parquet", ["2024-03-01", "2024-03-02"]),
        ([1.0, 2.0], [1.0, 2.0], ".csv", ["1.0", "2.0"]),
    ],
)
def test_a_label_is_the_same_however_a_file_stores_it(
    clean, tmp_path, first, second, suffix, names
):
    write(clean[:30].assign(site=[*first] * 15), tmp_path / "first.csv")
    write(clean[30:].assign(site=[*second] * 15), tmp_path / f"second{suffix}")
    assert sites(read_table(tmp_path, "site")) == dict.fromkeys(names, 30)


def test_so_is_a_cluster(clean, tmp_path):
    clean["person"] = np.resize(np.arange(15.0), 60)
    write(clean[:30], tmp_path / "first.csv")
    write(clean[30:], tmp_path / "second.parquet")
    dataset = read_table(tmp_path, "site", cluster="person")
    np.testing.assert_array_equal(
        dataset.clusters, read_table(clean, "site", cluster="person").clusters
    )


def test_zeros_that_a_file_may_have_lost_are_a_warning(clean, tmp_path):
    write(clean[:30].assign(site="01"), tmp_path / "first.csv")
    write(clean[30:].assign(site=1), tmp_path / "second.parquet")
    assert "'01', '1' are different environments" in read_table(tmp_path, "site").warnings[0]


def test_unicode_normalisation_tells_nothing_apart(clean, assert_same, tmp_path):
    clean = clean.assign(site=["Zürich", "Genève"] * 30, kind="café").rename(columns={"a": "é"})
    clean["drink"] = np.random.default_rng(0).choice(["thé", "café", "bière"], 60)
    (tmp_path / "1.csv").write_text(clean[:30].to_csv(index=False))
    (tmp_path / "2.csv").write_text(normalize("NFD", clean[30:].to_csv(index=False)))
    assert_same(read_table(tmp_path, "site"), clean)
    assert read_table(tmp_path / "2.csv", "site", exclude="é,drink").columns == ("b", "c")
    assert sites(read_table(tmp_path, "site", na="site=Genève")) == {"Zürich": 30}


MARKS = {
    "Delta Lake": "_delta_log/00000000000000000000.json",
    "Iceberg": f"metadata/00001-{UUID}.metadata.json",
    "Hudi": ".hoodie/hoodie.properties",
}


@pytest.mark.parametrize("kind", MARKS)
def test_a_table_with_a_log_is_never_a_plain_folder(clean, tmp_path, monkeypatch, kind):
    table = tmp_path / "lake" / "trial"
    files = [table / "data" / "site=north" / f"part-0000{n}.parquet" for n in range(2)]
    for file in files:
        write(clean, file)
    write(clean, tmp_path / "lake" / "other.csv")
    (table / MARKS[kind]).parent.mkdir()
    (table / MARKS[kind]).write_text("{}")
    (tmp_path / "link").symlink_to(table / "data")
    monkeypatch.chdir(files[0].parent)
    for source in (
        table,
        table.parent,
        table / "data",
        files,
        [*table.iterdir()],
        tmp_path / "link",
        ".",
    ):
        with pytest.raises(InputError, match=f"trial.* {kind} table.* deleted rows"):
            read_table(source, "site")
    assert "may hold deleted rows" in read_table(files[0], "site").warnings[0]
    assert not read_table(tmp_path / "lake" / "other.csv", "site").warnings


def test_a_folder_of_other_metadata_is_no_iceberg_table(clean, assert_same, tmp_path):
    write(clean, tmp_path / "data" / "all.parquet")
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata" / "all.metadata.json").write_text("{}")
    assert_same(read_table(tmp_path, "site"), clean)


@pytest.mark.parametrize("name", ["part-{}.csv", "site-part-{}.csv", "00120{}_1.csv"])
def test_files_that_people_number_from_1_are_environments(clean, tmp_path, name):
    for number in (1, 2):
        rows = clean.drop(columns="site")[number - 1 :: 2]
        rows.to_csv(tmp_path / name.format(number), index=False)
    assert len(read_table(tmp_path).environments) == 2


def test_a_workbook_that_joins_a_folders_tables_is_named(clean, tmp_path):
    clean[:30].to_csv(tmp_path / "clean.csv", index=False)
    clean[30:].to_excel(tmp_path / "raw.xlsx", index=False)
    dataset = read_table(tmp_path, "site")
    assert dataset.rows_used == 60 and "raw.xlsx" in dataset.warnings[0]


def test_a_gzipped_stata_file_is_called_one(clean, tmp_path):
    clean.to_stata(tmp_path / "data.dta.gz")
    with pytest.raises(InputError, match=r"Stata.*gzipped"):
        read_table(tmp_path / "data.dta.gz", "site")


def test_denmark_is_an_answer_but_dk_off_the_scale_is_none(clean, tmp_path):
    codes = {"land": [1, 2, 3, 4] * 15, "vote": [1, 2, 3, 8] * 15}
    labels = {
        name: dict(zip(own, ("SE", "NO", "FI", "DK"), strict=False)) for name, own in codes.items()
    }
    codes["vote"] = sorted(codes["vote"])
    clean.assign(**codes).to_stata(tmp_path / "data.dta", write_index=False, value_labels=labels)
    levels = {x.name: x.levels for x in read_table(tmp_path / "data.dta", "site").schema}
    assert "DK" in levels["land"] and "DK" not in levels["vote"]
