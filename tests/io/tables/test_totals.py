import numpy as np
import pandas as pd
import pytest

from dicd_cli import read_table

FOOTERS = [
    "Total,3.5,,\n",
    "TOTAL:,3.5,1,2\n",
    ",,,\nGrand Total,3.5,1,2\n,,,\n",
    "Mean,0.1,0.2,0.3\nSD,1,1,1\nN,60,60,60\n",
    "Summe,,,2\n",
    ",Total,1,2\n",
]


@pytest.mark.parametrize("missing", ["keep", "drop"])
@pytest.mark.parametrize("footer", FOOTERS)
def test_rows_of_totals_are_left_out(clean, assert_same, tmp_path, footer, missing):
    (tmp_path / "data.csv").write_text(clean.to_csv(index=False) + footer)
    assert_same(dataset := read_table(tmp_path / "data.csv", "site", missing=missing), clean)
    assert "of totals" in dataset.notes[0] and not dataset.warnings


@pytest.mark.parametrize("save", [None, "to_parquet", "to_feather"])
def test_in_any_format(clean, assert_same, tmp_path, save):
    table = pd.concat([clean, pd.DataFrame({"site": ["Total"], "a": 3.5})], ignore_index=True)
    if save:
        getattr(table, save)(table := tmp_path / "data")
    assert_same(read_table(table, "site"), clean)


def test_pandas_names_it_in_a_column_that_is_not_used(clean, assert_same, tmp_path):
    table = clean.copy()
    table.loc["Total"] = table.sum()
    table.to_csv(tmp_path / "data.csv")
    assert_same(read_table(tmp_path / "data.csv", "site"), clean)


def test_excels_subtotals_go_with_their_total(clean, assert_same, tmp_path):
    text = clean.to_csv(index=False).replace("south", "north Total,1,,\nsouth", 1)
    (tmp_path / "data.csv").write_text(text + "south Total,2,,\nGrand Total,3,,\n")
    assert_same(read_table(tmp_path / "data.csv", "site"), clean)


@pytest.mark.parametrize("total", ["Total,1,,\n", "Total,1,2,3\n"])
def test_a_total_below_each_site_is_no_site(clean, assert_same, tmp_path, total):
    text = clean.to_csv(index=False).replace("south", f"{total}south", 1)
    (tmp_path / "data.csv").write_text(text + total)
    assert_same(read_table(tmp_path / "data.csv", "site"), clean)


def test_a_full_row_at_a_site_is_data_whatever_its_name(clean):
    clean = clean.copy()
    clean.insert(0, "name", [*(f"p{number}" for number in range(59)), "Suma"])
    assert read_table(clean, "site").rows_used == 60


def test_a_last_rating_of_average_is_data(clean):
    table = clean.drop(columns="site").assign(quality=["good", "poor"] * 29 + ["good", "average"])
    assert read_table(table).rows_used == 60


@pytest.mark.parametrize(
    "columns",
    [
        {"site": ["Shell"] * 30 + ["Total"] * 30},
        {"site": ["Total", "Shell"] * 29 + ["Shell", "Max"]},
        {"quality": [*np.resize(["good", "poor", "good"], 59), "average"]},
    ],
)
def test_data_with_such_words_are_kept(clean, columns):
    assert read_table(clean.assign(**columns), "site").rows_used == 60
