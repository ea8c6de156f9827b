import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, read_table
from tests.dependent import codes, noise, panel, tank

HOURS = pd.date_range("2021-03-27", periods=400, freq="h")
DAYS = pd.date_range("2020-11-25", periods=400)
MONTHS = pd.date_range("1990-01-01", periods=400, freq="MS")


def read(table, tmp_path=None, **options):
    if tmp_path:
        table.to_csv(table := tmp_path / "table.csv", index=False)
    return read_table(table, **{"time": "time", "lags": 2} | options)


@pytest.mark.parametrize(
    ("times", "step"),
    [
        (np.arange(400) / 10, "0.1"),
        (HOURS, "1 hour"),
        (HOURS.tz_localize("UTC").tz_convert("Europe/Berlin"), "1 hour"),
        (HOURS.strftime("%d.%m.%Y %H.%M.%S"), "1 hour"),
        (HOURS.strftime("%m/%d/%y %I:%M %p"), "1 hour"),
        (DAYS.date, "1 day"),
        (DAYS.strftime("%d/%m/%Y"), "1 day"),
        (DAYS.strftime("%d %b %Y"), "1 day"),
        (DAYS.strftime("%Y%m%d").astype(int), "1 day"),
        (MONTHS.strftime("%d/%m/%Y"), "1 month"),
        (MONTHS.strftime("%m/%d/%Y"), "1 month"),
        (MONTHS.strftime("%Y-%m"), "1 month"),
        (MONTHS.strftime("%b-%y"), "1 month"),
        (DAYS.strftime("%y-%m-%d"), "1 day"),
        (DAYS.strftime("%d/%m/%y"), "1 day"),
        (pd.period_range("1920", periods=400, freq="Q").astype(str), "3 months"),
        (pd.to_timedelta(np.arange(400) * 5, "s") + pd.Timestamp("2020-01-01"), "5 seconds"),
        ([f"week {number}" for number in range(400)], "1"),
    ],
)
@pytest.mark.parametrize("as_text", [False, True])
def test_times_of_any_form_and_in_any_order_give_the_same_rows(times, step, as_text, tmp_path):
    table = tank().round(4)
    shuffled = table.assign(time=times).sample(frac=1, random_state=0)
    dataset = read(shuffled, tmp_path if as_text else None)
    np.testing.assert_array_equal(dataset.values, read(table).values)
    assert any(f"A step is {step} of 'time'" in each for each in dataset.notes)


@pytest.mark.parametrize("hours", [HOURS.strftime("%H:%M"), HOURS.hour])
@pytest.mark.parametrize("days", ["%d/%m/%Y", "%Y-%m-%d"])
def test_a_date_and_an_hour_may_be_two_columns(days, hours):
    table = tank().assign(day=HOURS.strftime(days), time=hours)
    np.testing.assert_array_equal(read(table, time="day,time").values, read(tank()).values)


def test_no_lag_crosses_an_environment_a_cluster_or_a_gap():
    table = noise(240, 2).assign(time=np.arange(240), site=["a"] * 100 + ["b"] * 140)
    table["subject"] = (table["time"] // 60).astype(str)
    dataset = read(table.drop([30, 200, 201]), env_col="site", cluster="subject")
    starts = [0, 31, 60, 100, 120, 180, 202]
    assert dataset.rows_used == 237 - 2 * len(starts)
    rows, columns = dataset.times.astype(int), dataset.by_column()
    assert not np.isin(rows, [*starts, *np.add(starts, 1)]).any()
    np.testing.assert_array_equal(columns["v1[t-2]"], table["v1"][rows - 2])
    assert "time-gaps" in codes(dataset)


def test_without_times_a_dropped_row_is_a_gap():
    table = tank().drop(columns="time")
    table.loc[100, "flow"] = np.nan
    dataset = read(table, time=None, missing="drop")
    assert dataset.rows_used == 400 - 1 - 2 * 2
    np.testing.assert_array_equal(
        dataset.by_column()["valve[t-1]"], table.valve[dataset.places - 1]
    )


def test_an_empty_cell_is_a_gap_in_each_lag():
    table = tank()
    table.loc[100, "flow"] = np.nan
    dataset = read(table)
    assert np.isnan(dataset.cells).sum() == 3
    assert np.isfinite(dataset.values).all()


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (
            np.arange(400) // 2,
            "repeats 200 times within a series, as in data rows 1 and 2.*--cluster",
        ),
        (np.random.default_rng(0).exponential(size=400).cumsum(), "uneven: the usual one is"),
        ([*map(str, range(399)), "soon"], "has 'soon' in data row 400"),
        ([*DAYS.astype(str)[:399], "2021-02-30"], "has '2021-02-30' in data row 400"),
        ([*range(399), np.inf], "has 'inf' in data row 400"),
        (["early", "late"] * 200, "has 'early' in data row 1"),
        ([np.nan] * 400, "is empty in 400 rows"),
    ],
)
def test_bad_times_are_refused_with_their_rows(times, message):
    with pytest.raises(InputError, match=message):
        read(tank().assign(time=times))


def test_dates_that_are_as_even_either_way_are_refused():
    table = panel(30, 6, 2).assign(time=[f"0{x}/01/2020" for x in range(1, 7)] * 30)
    with pytest.raises(InputError, match="the day or the month could come first"):
        read(table, cluster="subject")


def test_without_lags_repeated_times_are_only_warned_of():
    assert "repeated-times" in codes(read(tank().assign(time=np.arange(400) // 2), lags=None))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": -1}, "--lags takes auto"),
        ({"lags": 1.5}, "--lags takes auto"),
        ({"lags": 10**6}, "from 0 to 1,000"),
        ({"lags": 395}, "5 rows are left to learn from"),
        ({"time": "tme"}, "--time 'tme' matches no column. Did you mean 'time'"),
        ({"cluster": "time"}, "both --time and --cluster"),
        ({"thin": 2}, "--thin would leave gaps"),
        ({"type": "time=count"}, "it tells the times"),
    ],
)
def test_bad_flags_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        read(tank(), **options)


def test_a_column_may_not_be_named_like_an_earlier_value():
    with pytest.raises(InputError, match=r"'flow\[t-7\]'"):
        read(tank().rename(columns={"level": "flow[t-7]"}))


@pytest.mark.parametrize("order", ["time", "shuffled", "file"])
def test_the_sample_of_a_long_series_keeps_blocks_of_time(order):
    table = tank(30_000)
    given = {"shuffled": table.sample(frac=1, random_state=0), "file": table.drop(columns="time")}
    dataset = read(given.get(order, table), sample=3000, time=None if order == "file" else "time")
    assert dataset.rows_used == 29_998
    assert 2500 < len(dataset.cells) <= 3000
    rows = table.set_index("valve").loc[dataset.by_column()["valve"], "time"]
    np.testing.assert_array_equal(dataset.by_column()["flow[t-2]"], table["flow"][rows - 2])
    assert np.ptp(dataset.times - rows.to_numpy()) == 0


def test_the_sample_of_a_long_panel_keeps_whole_clusters():
    table = panel(4000, 5, 2).sample(frac=1, random_state=0)
    sizes = np.unique_counts(read_table(table, cluster="subject", sample=2000).clusters).counts
    assert len(sizes) == 400
    assert (sizes == 5).all()
