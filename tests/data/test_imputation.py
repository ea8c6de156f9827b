import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, read_table

ROWS = 3000


def with_gaps(table, rng, share=0.3):
    return table.mask(rng.random(table.shape) < share)


def test_the_copies_restore_the_covariances_where_gaps_depend_on_another_column():
    rng = np.random.default_rng(0)
    whole = pd.DataFrame(rng.normal(size=(ROWS, 3)).cumsum(axis=1), columns=list("abc"))
    table = whole.assign(b=whole["b"].mask(whole["a"] > 0.3), c=whole["c"].mask(whole["a"] < -1))
    stacked = read_table(table).completions.reshape(-1, 3)
    assert np.cov(stacked.T) == pytest.approx(whole.cov().to_numpy(), abs=0.15)
    assert stacked.mean(axis=0) == pytest.approx(whole.mean().to_numpy(), abs=0.08)


def test_values_are_finite_seeded_and_keep_every_cell_that_was_seen():
    rng = np.random.default_rng(0)
    columns = {
        "x": rng.normal(size=ROWS),
        "n": rng.poisson(2, ROWS),
        "g": rng.choice(list("pqr"), ROWS),
    }
    table = with_gaps(pd.DataFrame(columns), rng)
    dataset = read_table(table)
    is_seen = ~np.isnan(dataset.cells)
    assert (dataset.values[is_seen] == dataset.cells[is_seen]).all()
    assert (dataset.values == read_table(table).values).all()
    assert set(dataset.values[:, 1]) == set(table["n"].dropna())
    assert set(dataset.values[:, 2]) == {0, 1, 2}


def test_a_level_is_drawn_with_its_probability_given_the_other_cells():
    rng = np.random.default_rng(0)
    level = rng.choice(3, ROWS, p=[0.6, 0.3, 0.1])
    x = np.array([0, 4, 2])[level] + rng.normal(size=ROWS)
    is_gap = rng.random(ROWS) < 0.4
    table = pd.DataFrame({"g": np.where(is_gap, None, np.array(list("pqr"))[level]), "x": x})
    drawn = read_table(table).completions[:, is_gap, 0]
    for each, share, mean in zip(range(3), [0.6, 0.3, 0.1], [0, 4, 2], strict=True):
        assert (drawn == each).mean() == pytest.approx(share, abs=0.03)
        assert ((drawn == each) @ x[is_gap]).sum() / (drawn == each).sum() == pytest.approx(
            mean, abs=0.2
        )


def test_a_column_that_a_site_lacks_follows_the_others_as_it_does_elsewhere():
    rng = np.random.default_rng(0)
    site = np.arange(ROWS) % 3
    x = 2 * site + rng.normal(size=ROWS)
    y = np.where(site == 2, np.nan, 3 * x + rng.normal(size=ROWS))
    values = read_table(pd.DataFrame({"site": site, "x": x, "y": y}), "site").values[site == 2]
    noise = values[:, 1] - 3 * values[:, 0]
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.2)


def test_a_column_that_an_experiment_holds_constant_stays_so():
    rng = np.random.default_rng(0)
    site, (x, y) = np.arange(ROWS) % 2, rng.normal(size=(2, ROWS))
    table = with_gaps(pd.DataFrame({"x": np.where(site, 1.5, x), "y": x + y}), rng).assign(
        site=site
    )
    dataset = read_table(table, "site")
    assert set(dataset.values[dataset.environment_of_row == 1, 0]) == {1.5}


def test_too_many_gaps_are_refused(monkeypatch):
    monkeypatch.setattr("dicd_cli.data.imputation._MOST_WORK", 100)
    rng = np.random.default_rng(0)
    table = with_gaps(pd.DataFrame(rng.normal(size=(200, 4)), columns=list("abcd")), rng)
    with pytest.raises(InputError, match="up to 3 gaps are too many"):
        read_table(table)
