import io
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, read_table, simulate
from dicd_cli.learners.registry import LEARNERS

TOTALS = {"A": ["a0", "a1", "a2", "a3"], "B": ["b0", "b1", "b2", "b3"]}
TOTALS["All"] = TOTALS["A"] + TOTALS["B"]


@pytest.fixture
def items():
    rng = np.random.default_rng(0)
    values = 3 + rng.normal(size=(300, 2)).repeat(4, axis=1) + rng.normal(size=(300, 8))
    return pd.DataFrame(values.round().clip(1, 5), columns=TOTALS["All"])


def excluded(message):
    _, names = shlex.split(message[message.index("--exclude") :])
    return names.split(",")


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_row_of_separators_keeps_its_place(items, tmp_path, separator, end):
    table = items.assign(note="two\n\nlines", site=["p", "q"] * 150).rename_axis("id").reset_index()
    head, *rows = table.to_csv(index=False, sep=separator, lineterminator="@", quoting=2).split(
        "@"
    )[:-1]
    full, short = separator * 10, separator * 2
    lines = ["", head, full, *rows[:5], "", short, "  ", short, *rows[5:], "", full, short, ""]
    text = end.join(lines)
    (tmp_path / "data.csv").write_bytes(text.encode())
    dataset, clean = read_table(tmp_path / "data.csv", "site"), read_table(table, "site")
    by_pandas = pd.read_csv(io.StringIO(text), sep=separator)
    np.testing.assert_array_equal(dataset.places, np.flatnonzero(by_pandas["a0"].notna()))
    assert dataset.source_rows == len(by_pandas)
    np.testing.assert_array_equal(dataset.values, clean.values)
    assert (dataset.notes, dataset.environments) == (clean.notes, clean.environments)


def test_an_error_counts_rows_of_separators(tmp_path):
    (tmp_path / "data.csv").write_text("a,b\n1,2\n,\n\n3,4\n5,x\n")
    with pytest.raises(InputError, match="data row 4 has 'x'"):
        read_table(tmp_path / "data.csv")


@pytest.mark.parametrize("totals_first", [False, True])
def test_every_exact_total_is_named(items, totals_first):
    totals = pd.DataFrame({name: items[own].sum(axis=1) for name, own in TOTALS.items()})
    table = pd.concat([totals, items] if totals_first else [items, totals], axis=1)
    dataset = read_table(table)
    assert (dataset.variables, dataset.note_records[0].columns) == (tuple(items), tuple(TOTALS))
    assert "'A' follows from 'a0', 'a1', 'a2', 'a3' exactly" in dataset.notes[0]


def test_every_rounded_mean_is_named_and_no_item(items):
    means = {"A": ["a0", "a1", "a2"], "B": ["b0", "b1", "b2"]}
    table = items.assign(**{name: items[own].mean(axis=1).round(2) for name, own in means.items()})
    (warning,) = read_table(table).warnings
    assert excluded(warning) == ["A", "B"]


def test_the_latent_model_hears_nothing_of_arrows(items):
    tables = [
        (items.assign(mean=items[["a0", "a1", "a2"]].mean(axis=1).round(2)), None),
        (simulate(environments=50, rows=3).data, "site"),
        (simulate(variables=80, rows=30, environments=2).data, "site"),
    ]
    for table, env_col in tables:
        dataset = read_table(table, env_col)
        records = dataset.note_records
        for_edges = LEARNERS["linear", "refined"].interpret(records)
        for_latents = LEARNERS["latent", "refined"].interpret(records)
        assert dataset.warnings and len(for_edges) == len(for_latents) == len(records)
        assert LEARNERS["mlp", "refined"].interpret(records) == for_edges
        said = " ".join(each.message for each in for_latents)
        assert not re.search(r"\b(arrow|edge)", said.lower())


def test_a_note_has_a_code_columns_and_a_flag_and_speaks_of_no_model(items):
    table = items.assign(mean=items[["a0", "a1", "a2"]].mean(axis=1).round(2), same=1)
    table.loc[0, "b0"] = np.nan
    dataset = read_table(table, missing="drop")
    assert [(each.code, each.columns, each.flag) for each in dataset.note_records] == [
        ("dropped-rows", ("b0",), ()),
        ("left-out", ("same",), ()),
        ("kinds", tuple(items), ()),
        ("one-environment", (), ()),
        ("computed-column", ("mean",), ("--exclude", "mean")),
    ]
    said = (*dataset.notes, *dataset.warnings)
    assert said == tuple(each.message for each in dataset.note_records)
    assert not re.search(r"\b(arrow|edge|latent)", " ".join(said).lower())


def test_lost_rows_give_one_warning_with_the_columns_to_exclude(items):
    table = items.assign(site=np.repeat(["p", "q", "r"], 100))
    table.loc[:99, "a1"] = table.loc[100:170, "b2"] = table.loc[200:220, "b3"] = np.nan
    with pytest.raises(InputError, match=r"Only 108 of 300 .* none of 'p'.* --exclude a1,b2$"):
        read_table(table, "site", missing="drop")
    (warning,) = read_table(table, "site", missing="force").warnings
    assert "every row of 'p', and over half of the rows of 'q'. To keep 279 rows" in warning
    assert excluded(warning) == ["a1", "b2"]
    mended = read_table(table, "site", exclude=excluded(warning), missing="drop")
    assert not mended.warnings and len(mended.values) == 279


def test_no_columns_are_named_if_an_environment_lacks_them_all(items):
    table = items.assign(site=np.repeat(["p", "q", "r"], 100))
    table.loc[:99, TOTALS["All"]] = np.nan
    with pytest.raises(InputError, match=r"--missing force .* would not help"):
        read_table(table, "site", missing="drop")
