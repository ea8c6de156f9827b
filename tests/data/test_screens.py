import numpy as np
import pandas as pd
import pytest

from dicd_cli import read_table, simulate


def screen(captured=1.0, **options):
    """With this share of the molecules counted."""
    table = simulate(preset="screen", **options).data.set_index("site")
    table[:] = np.random.default_rng(0).binomial(table, captured)
    return table.reset_index()


def kinds(table, env_col=None, **options):
    return {each.name: each.kind for each in read_table(table, env_col, **options).schema}


@pytest.mark.parametrize("captured", [1, 0.1, 0.003])
@pytest.mark.parametrize("size", [{}, {"variables": 300, "rows": [1000, 30]}], ids=["40", "300"])
def test_all_genes_are_counts_and_little_is_said(size, captured):
    dataset = read_table(screen(captured, **size).iloc[:, :41], "site")
    assert {each.kind for each in dataset.schema} == {"count"}
    # One table has a true outlier: a count of 23 in a gene whose next is 6.
    assert [each.code for each in dataset.note_records] in (["kinds"], ["kinds", "outliers"])


def test_other_columns_of_a_screen_keep_their_kinds():
    table, rng = screen(variables=20), np.random.default_rng(0)
    rows = len(table)
    others = {
        "mito": ("continuous", rng.random(rows)),
        "cycle": ("ordinal", rng.integers(3, size=rows)),
        "sex": ("binary", rng.integers(2, size=rows)),
        "age": ("continuous", rng.geometric(0.1, rows)),
    }
    table = table.assign(**{name: cells for name, (_, cells) in others.items()})
    found = kinds(table, "site", type="g1=continuous")
    assert {name: kind for name, kind in found.items() if kind != "count"} == {
        "g1": "continuous",
        **{name: kind for name, (kind, _) in others.items()},
    }


def test_pixels_under_one_ceiling_are_no_matrix_of_counts():
    rng = np.random.default_rng(0)
    table = pd.DataFrame((255 * rng.beta(0.7, 1.5, (2000, 12))).round()).add_prefix("px")
    found = kinds(table.assign(corner=rng.poisson(1, 2000)))
    assert [name for name in found if found[name] == "count"] == ["corner"]


@pytest.mark.parametrize(("name", "is_warned"), [("KD_a", False), ("north", True)])
def test_a_knock_down_is_no_change_of_unit(name, is_warned):
    table = pd.DataFrame(np.random.default_rng(0).lognormal(0, 0.2, (600, 2)), columns=["a", "b"])
    table["site"] = np.repeat(["control", "other", name], 200)
    table.loc[400:, "a"] /= 10
    codes = [each.code for each in read_table(table, "site").note_records]
    assert ("site-coding" in codes) == is_warned
