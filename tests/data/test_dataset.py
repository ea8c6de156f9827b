import numpy as np
import pandas as pd
import pytest

from dicd_cli import read_table
from dicd_cli.data import steps
from dicd_cli.data.schema import Variable


def table(rows):
    values = np.random.default_rng(0).normal(size=(rows, 3))
    return pd.DataFrame(values, columns=list("abc")).assign(site=["q", "p"] * (rows // 2))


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
        Variable("sex", "binary", ("female", "Male"), ("sex",), codes=(0, 1)),
        Variable("dose", "binary", ("2.5", "10"), ("dose",), codes=(2.5, 10)),
        Variable(
            "sick",
            "binary",
            ("False", "True") if as_text else ("false", "true"),
            ("sick",),
            codes=(0, 1),
        ),
    )
    assert dataset.columns_of("g").tolist() == [0, 6]


def test_a_kind_is_that_of_the_rows_that_are_kept():
    frame = table(60).assign(stage=[1, 1, 2] * 20)
    frame.loc[0, ["a", "stage"]] = np.nan, 3
    assert read_table(frame, "site", missing="drop").schema[-1].levels == ("1", "2")


@pytest.mark.parametrize("repeats", [False, True])
def test_a_resample_keeps_its_places_and_schema_in_step(repeats):
    frame = table(40).assign(rare=np.arange(40) == 3)
    frame.loc[0, "a"] = np.nan
    dataset, widths = read_table(frame, "site"), set()
    for seed in range(10):
        drawn = steps.resample(dataset, np.random.default_rng(seed), repeats=repeats)
        expected = frame.loc[drawn.places, list(drawn.columns)].astype(float)
        np.testing.assert_array_equal(drawn.cells, expected)
        assert np.isfinite(drawn.values).all()
        assert drawn.variables == drawn.columns
        widths.add(len(drawn.moments.scales))
    assert widths == {3, 4}
