"""Each format gives the same dataset, from a file, a folder or stdin."""

import io
import sys
import tempfile
import zipfile
from types import SimpleNamespace
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from dicd_cli import InputError, read_table
from dicd_cli.io.tables import loaded, sources

WRITERS = {
    ".xlsx": lambda frame, path: frame.to_excel(path, index=False, engine="openpyxl"),
    ".feather": lambda frame, path: frame.to_feather(path, chunksize=25),
    ".dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    ".sav": lambda frame, path: pyreadstat.write_sav(frame, path),
    ".zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    ".csv.zip": lambda frame, path: frame.to_csv(path, index=False),
}
WHOLE = [".xlsx", ".dta", ".sav"]


def saved(frame, stem, suffix):
    WRITERS[suffix](frame.reset_index(drop=True), path := stem.with_name(stem.name + suffix))
    return path


@pytest.mark.parametrize("suffix", WRITERS)
def test_the_content_tells_the_format(clean, assert_same, tmp_path, monkeypatch, suffix):
    clean.loc[3, "b"] = np.nan
    clean["site"] = ["01", "1", "NA"] * 20
    path = saved(clean, tmp_path / "data", suffix).rename(tmp_path / "data.bin")
    assert_same(read_table(path, "site"), clean)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(path.read_bytes())))
    assert_same(read_table("-", "site"), clean)


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_file_of_a_folder_is_an_environment(clean, assert_same, tmp_path, suffix):
    for site, rows in clean.groupby("site"):
        saved(rows.drop(columns="site"), tmp_path / site, suffix)
    (tmp_path / "README.txt").write_text("Two sites, north and south")
    (tmp_path / "~$north.xlsx").write_bytes(b"\0")
    assert_same(read_table(tmp_path), clean)


def test_another_format_joins_a_folder_if_it_has_its_columns(clean, assert_same, tmp_path):
    north, south = (rows.drop(columns="site") for _, rows in clean.groupby("site"))
    south.to_csv(tmp_path / "south.csv", index=False)
    for suffix in (".dta", ".xlsx"):
        saved(north, tmp_path / "north", suffix)
    saved(south, tmp_path / "south", ".sav")
    saved(south, tmp_path / "backup", ".csv.zip").rename(tmp_path / "backup.zip")
    saved(pd.DataFrame({"name": [*"abc"], "unit": "kg"}), tmp_path / "codebook", ".xlsx")
    saved(clean, tmp_path / "pooled", ".feather")
    assert_same(dataset := read_table(tmp_path), clean)
    for name in ("north.xlsx", "south.sav", "backup.zip", "codebook.xlsx"):
        assert any("Passed over" in each and name in each for each in dataset.notes)
    assert "pooled.feather'. It has other columns" in dataset.warnings[-1]


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_site_may_be_saved_in_any_format(clean, assert_same, tmp_path, suffix):
    north, south = (rows.drop(columns="site") for _, rows in clean.groupby("site"))
    saved(north, tmp_path / "north", suffix)
    south.to_csv(tmp_path / "south.csv", index=False)
    assert_same(read_table(tmp_path), clean)


@pytest.mark.parametrize("version", [114, 117, 119])
def test_other_versions_of_stata(clean, assert_same, tmp_path, version):
    clean.to_stata(tmp_path / "data.dta", write_index=False, version=version)
    assert_same(read_table(tmp_path / "data.dta", "site"), clean)


def test_feather_keeps_the_order_of_categories(clean, tmp_path):
    levels = ["seed", "sprout", "bloom"]
    stage = pd.Categorical(np.random.default_rng(0).choice(levels, 60), levels, ordered=True)
    dataset = read_table(saved(clean.assign(stage=stage), tmp_path / "data", ".feather"), "site")
    assert (dataset.schema[-1].kind, dataset.schema[-1].levels) == ("ordinal", tuple(levels))


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("share", [0.1, 0.6])
def test_a_file_that_is_cut_short_is_refused(clean, tmp_path, suffix, share):
    data = (path := saved(clean, tmp_path / "data", suffix)).read_bytes()
    path.write_bytes(data[: int(share * len(data))])
    with pytest.raises(InputError, match="damaged or cut short"):
        read_table(path, "site")


@pytest.mark.parametrize(
    ("suffix", "module", "extra"),
    [(".xlsx", "python_calamine", "excel"), (".sav", "pyreadstat", "spss")],
)
def test_a_missing_reader_is_named(clean, tmp_path, monkeypatch, suffix, module, extra):
    path = saved(clean, tmp_path / "data", suffix)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"pip install '\.\[{extra}\]'$"):
        read_table(path)


@pytest.mark.parametrize("suffix", WHOLE)
def test_what_is_loaded_whole_has_limits(clean, tmp_path, monkeypatch, suffix):
    paths = [saved(clean, tmp_path / name, suffix) for name in "xy"]
    monkeypatch.setattr(loaded, "MOST_CELLS", 300)
    assert read_table(paths[0], "site").rows_used == 60
    with pytest.raises(InputError, match="with the other files is over the limit of 300 cells"):
        read_table(paths, "site")
    monkeypatch.setattr(loaded, "MOST_BYTES", 1000)
    with pytest.raises(InputError, match="limit for a file that is loaded whole"):
        read_table(paths[0], "site")


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_a_zip_file_as_macos_makes_it(clean, assert_same, tmp_path):
    """Its names are decomposed, and in UTF-8 without the flag that says so."""
    clean["site"] = clean["site"].replace("south", "Zürich")
    clean = clean.sort_values("site", kind="stable")
    members = {"sites/": "", "sites/.DS_Store": b"\0\0\0\1Bud1"}
    for site, rows in clean.groupby("site"):
        name = site.replace("ü", "###")
        members[f"sites/{name}.csv"] = rows.drop(columns="site").to_csv(index=False)
        members[f"__MACOSX/sites/._{name}.csv"] = b"\0\5\x16\7"
    path = zipped(tmp_path / "Archive.zip", members)
    path.write_bytes(path.read_bytes().replace(b"Z###", normalize("NFD", "Zü").encode()))
    assert_same(dataset := read_table(path), clean)
    assert dataset.notes == ("No --env-col was given, so each of the 2 files is an environment.",)


def test_a_zip_file_leaves_no_copy_and_a_fault_names_its_member(clean, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    text = clean.to_csv(index=False)
    assert read_table(zipped(tmp_path / "good.zip", {"x.csv": text}), "site").rows_used == 60
    with pytest.raises(InputError, match=r"bad\.zip/x\.csv': line 62 has 5 cells"):
        read_table(zipped(tmp_path / "bad.zip", {"x.csv": text + "north,1,2,3,4\n"}))
    assert not any(temporary.iterdir())


def test_zip_files_that_are_refused(clean, tmp_path, monkeypatch):
    inner = saved(clean, tmp_path / "inner", ".csv.zip")
    with pytest.raises(InputError, match="an archive in an archive"):
        read_table(zipped(tmp_path / "outer.zip", {"inner.zip": inner.read_bytes()}))
    with pytest.raises(InputError, match=r"paper\.zip' holds no table"):
        read_table(zipped(tmp_path / "paper.zip", {"paper.pdf": "%PDF"}))
    monkeypatch.setattr(sources, "_MOST_UNZIPPED_BYTES", 1000)
    with pytest.raises(InputError, match="limit for a zip file"):
        read_table(inner)


def test_a_flag_of_another_format_is_refused(clean, tmp_path):
    with pytest.raises(InputError, match="--sheet is for workbooks"):
        read_table(saved(clean, tmp_path / "data", ".csv.zip"), sheet="Data")
    with pytest.raises(InputError, match="--delimiter is for text files"):
        read_table(saved(clean, tmp_path / "data", ".xlsx"), delimiter=";")
