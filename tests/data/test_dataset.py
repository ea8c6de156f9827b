import numpy as np
import pandas as pd
import pytest

from dicd_cli import read_table
from dicd_cli.data import steps
from dicd_cli.data.dataset import Environment
from dicd_cli.data.schema import Variable


def table(rows):
    values = np.random.default_rng(0).normal(size=(rows, 3))
    return pd.DataFrame(values, columns=list("abc")).assign(site=["q", "p"] * (rows // 2))


@pytest.fixture
def read_with_gaps(monkeypatch):
    """Gives the dataset as the reader hands it to `drop_incomplete`."""
    seen, drop = [], steps.drop_incomplete
    monkeypatch.setattr(steps, "drop_incomplete", lambda own: seen.append(own) or drop(own))

    def read(source, **options):
        read_table(source, "site", **options)
        return seen.pop()

    return read


@pytest.mark.parametrize("as_text", [False, True])
def test_the_schema_has_each_variables_kind_levels_and_columns(tmp_path, as_text):
    frame = table(60)
    frame = frame.assign(
        sex=np.where(frame["a"] > 0, "Male", " female"),
        dose=np.where(frame["b"] > 0, 2.5, 10),
        sick=frame["c"] > 0,
        lit=(frame["c"] > 1).astype(int),
    )
    frame.to_csv(tmp_path / "data.csv", index=False)
    dataset = read_table(tmp_path / "data.csv" if as_text else frame, "site", group="g=a,lit")
    assert dataset.schema == (
        Variable("g", "continuous", (), ("a", "lit"), is_group=True),
        Variable("b", "continuous", (), ("b",)),
        Variable("c", "continuous", (), ("c",)),
        Variable("sex", "binary", ("female", "Male"), ("sex",)),
        Variable("dose", "binary", ("2.5", "10"), ("dose",)),
        Variable("sick", "binary", ("False", "True") if as_text else ("false", "true"), ("sick",)),
    )
    assert dataset.columns_of("g").tolist() == [0, 6]


def test_a_kind_is_that_of_the_rows_that_are_kept():
    frame = table(60).assign(stage=[1, 1, 2] * 20)
    frame.loc[0, ["a", "stage"]] = np.nan, 3
    assert read_table(frame, "site").schema[-1].levels == ("1", "2")


def test_gaps_and_row_order_are_kept_until_incomplete_rows_are_dropped(read_with_gaps):
    frame = table(40)
    frame.loc[[1, 2, 8], "a"] = frame.loc[2, "c"] = frame.loc[5, "site"] = np.nan
    dataset = read_with_gaps(frame)
    np.testing.assert_array_equal(dataset.cells, frame[list("abc")])
    assert dataset.places.tolist() == list(range(40))
    assert dataset.environment_of_row[:7].tolist() == [1, 0, 1, 0, 1, -1, 1]
    assert dataset.gaps == {"a": 3, "c": 1, "site": 1} and dataset.rows_dropped == 0
    np.testing.assert_array_equal(dataset.values, frame.dropna()[list("abc")])

    complete = steps.drop_incomplete(dataset)
    np.testing.assert_array_equal(complete.cells, dataset.values)
    np.testing.assert_array_equal(complete.moments.covariances, dataset.moments.covariances)
    assert complete.places.tolist() == frame.dropna().index.tolist()
    assert complete.environments == (Environment("p", 18, 1), Environment("q", 18, 2))
    assert complete.rows_dropped == 4 and not complete.gaps


def test_the_sample_of_a_long_table_keeps_its_gaps_and_order(read_with_gaps):
    frame = table(4000)
    frame.loc[::5, "b"] = np.nan
    dataset = read_with_gaps(frame, sample=1000)
    assert len(dataset.cells) == 1000 and (np.diff(dataset.places) > 0).all()
    np.testing.assert_array_equal(dataset.cells, frame.loc[dataset.places, list("abc")])
    assert np.isnan(dataset.cells).any() and dataset.gaps == {"b": 800}
    assert steps.drop_incomplete(dataset).rows_used == 3200


def test_a_table_without_gaps_is_not_copied(read_with_gaps):
    dataset = read_with_gaps(table(40))
    assert steps.drop_constant(steps.drop_incomplete(dataset)).values is dataset.cells


@pytest.mark.parametrize("repeats", [False, True])
def test_a_resample_keeps_its_places_and_schema_in_step(repeats):
    frame = table(40).assign(rare=np.arange(40) == 3)
    frame.loc[0, "a"] = np.nan
    dataset, widths = read_table(frame, "site"), set()
    for seed in range(10):
        drawn = steps.resample(dataset, np.random.default_rng(seed), repeats=repeats)
        expected = frame.loc[drawn.places, list(drawn.columns)].astype(float)
        np.testing.assert_array_equal(drawn.values, expected)
        assert drawn.variables == drawn.columns
        widths.add(len(drawn.moments.scales))
    assert widths == {3, 4}
