import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dicd_cli import InputError, discover, read_table


@pytest.fixture
def frame():
    values = np.random.default_rng(0).normal(size=(60, 3)).round(3)
    return pd.DataFrame(values, columns=["a", "b", "c"]).assign(site=["north", "south"] * 30)


def with_gaps(dataset):
    return np.flatnonzero(np.isnan(dataset.cells).any(axis=1)).tolist()


def column(dataset, name):
    return dataset.values[:, dataset.columns.index(name)]


@pytest.mark.parametrize(
    ("na", "rows"),
    [
        (-200, [1, 2]),
        ("-2e2", [1, 2]),
        ("a=-200", [1]),
        ("A=-200,99", [1, 3]),
        ("99,b=-200", [2, 3, 4]),
        ("a,c=99", [3, 4]),
        ("[bc]=-200,99", [2, 4]),
        (["a=99", -200.0], [1, 2, 3]),
        (np.array([99, -200]), [1, 2, 3, 4]),
    ],
)
def test_codes_hold_for_all_columns_or_for_those_named(frame, na, rows):
    frame.loc[1, "a"] = frame.loc[2, "b"] = -200
    frame.loc[3, "a"] = frame.loc[4, "c"] = 99
    assert with_gaps(read_table(frame, "site", na=na)) == rows


def test_a_code_matches_by_number_and_a_marker_by_text(frame, tmp_path):
    frame = frame.astype(object)
    frame.loc[[0, 1, 2], "a"] = ["-200,0", " Missing", "-200"]
    frame["a"] = frame["a"].astype(str).str.replace(".", ",")
    frame.to_csv(tmp_path / "data.csv", sep=";", index=False)
    with pytest.raises(InputError, match="--na"):
        read_table(tmp_path / "data.csv", "site")
    assert with_gaps(read_table(tmp_path / "data.csv", "site", na="-200,missing")) == [0, 1, 2]


def test_codes_match_in_columns_of_every_type(frame):
    frame.loc[0, "a"], frame.loc[1, "b"], frame.loc[2, "c"] = -999.9, 0.777, np.inf
    frame = frame.assign(a=frame["a"].astype("float32"), b=(frame["b"] * 1000).round().astype(int))
    assert with_gaps(read_table(frame, "site", na="-999.9,777,inf")) == [0, 1, 2]


def test_a_label_is_a_code_only_where_its_column_is_named(frame):
    frame["site"] = ["1", "2", "99"] * 20
    kept = read_table(frame, "site", na=99)
    assert len(kept.environments) == 3 and "matches no cell" in kept.notes[0]
    assert len(read_table(frame, "site", na="site=99").environments) == 2


def test_ranks_are_pooled_normal_scores_that_ties_share(frame):
    frame = frame.assign(b=frame["b"].round(), c=(frame["c"] > 0) * 5)
    dataset = read_table(frame, "site", transform="rank")
    for name in "ab":
        expected = stats.norm.ppf((stats.rankdata(frame[name]) - 0.5) / len(frame))
        np.testing.assert_allclose(column(dataset, name), expected)
    np.testing.assert_array_equal(column(dataset, "c"), frame["c"])
    assert dataset.notes[0] == "Took normal scores of 'a', 'b'. Weights are in those units."


def test_logarithms_offset_zeros_and_leave_negative_columns(frame):
    frame = frame.assign(a=np.exp(frame["a"]), b=(3 * frame["b"]).round().abs())
    dataset = read_table(frame, "site", transform="log")
    expected = [np.log(frame["a"]), np.log1p(frame["b"]), frame["c"]]
    np.testing.assert_allclose(dataset.values.T, expected)
    assert "added to 'b'" in dataset.notes[1] and "left 'c' unchanged" in dataset.notes[2]


def test_a_transform_of_named_columns_overrides_that_of_all(frame):
    frame["a"] = np.exp(frame["a"])
    only, both = (read_table(frame, "site", transform=t) for t in ("a=log", ["a=log", "rank"]))
    np.testing.assert_array_equal(column(only, "b"), frame["b"])
    np.testing.assert_allclose(column(both, "a"), np.log(frame["a"]))
    assert column(both, "b").max() == pytest.approx(stats.norm.ppf(59.5 / 60))


def test_thinning_takes_every_kth_complete_row_of_each_environment(frame):
    frame.loc[0, "a"] = np.nan
    dataset = read_table(frame, "site", thin=4, missing="drop")
    rows = sorted([*range(2, 60, 8), *range(1, 60, 8)])
    assert dataset.places.tolist() == rows
    np.testing.assert_array_equal(dataset.values, frame.loc[rows, ["a", "b", "c"]])
    assert [(each.rows_used, each.rows_dropped) for each in dataset.environments] == [(8, 22)] * 2
    assert dataset.rows_dropped == 44
    assert not any("Missing values removed" in warning for warning in dataset.warnings)


def test_crossed_columns_give_labels_that_cannot_collide(frame):
    frame = frame.assign(site=["x/y", "x"] * 30, day=["z", "y/z"] * 29 + ["z", None])
    dataset = read_table(frame, "SITE, day")
    assert [each.name for each in dataset.environments] == [r"x/y\/z", r"x\/y/z"]
    assert (dataset.env_col, dataset.columns, sorted(set(frame.index) - set(dataset.places))) == (
        "site,day",
        tuple("abc"),
        [59],
    )


def test_a_column_with_a_comma_in_its_name_is_not_crossed(frame):
    frame["a,b"] = ["p"] * 30 + ["q"] * 30
    assert [each.name for each in read_table(frame, "a,b").environments] == ["p", "q"]
    assert read_table(frame, "a,b,site").environments[0].name == "p/north"


def test_a_free_site_scale_undoes_gains_and_offsets(frame):
    frame["c"] = (frame["c"] > 0).astype(int)
    gained = frame.assign(a=np.where(frame["site"] == "north", 1e3 * frame["a"] + 7, frame["a"]))
    plain, mended = (read_table(each, "site", site_scale="free") for each in (frame, gained))
    np.testing.assert_allclose(mended.values, plain.values, atol=1e-9)
    assert column(plain, "a")[::2].std(ddof=1) == pytest.approx(1)
    np.testing.assert_array_equal(column(plain, "c"), frame["c"])


def test_a_free_site_scale_keeps_constants_and_spares_tiny_environments(frame):
    frame.loc[frame["site"] == "north", "a"] = 0.1
    frame.loc[[1, 3], "site"] = "tiny"
    dataset = read_table(frame, "site", site_scale="free")
    assert not column(dataset, "a")[::2].any()
    usual = frame.loc[frame["site"] == "south", "a"].std()
    assert np.ptp(column(dataset, "a")[[1, 3]]) == pytest.approx(np.ptp(frame["a"][[1, 3]]) / usual)
    assert "'tiny' took the median" in " ".join(dataset.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"na": "sit=0"}, "--na 'sit' matches no column. Did you mean 'site'"),
        ({"na": "a="}, "is incomplete"),
        ({"na": "=0"}, "is incomplete"),
        ({"na": {"a": 0}}, "as text"),
        ({"transform": "ranks"}, "Did you mean 'rank'"),
        ({"transform": "d=rank"}, "matches no column"),
        ({"transform": "=rank"}, "names no column"),
        ({"transform": "a=log"}, "negative values of 'a'"),
        ({"transform": ["rank", "log"]}, "both rank and log"),
        ({"transform": ["a=rank", "*=log"]}, "'a' both rank and log"),
        ({"thin": 0}, "--thin must be a whole number"),
        ({"thin": 10**30}, "leaves 2 of 60"),
        ({"site_scale": "own"}, "--site-scale cannot be"),
        ({"env_col": "site,sit"}, "--env-col 'sit' matches no column"),
        ({"env_col": "site,a"}, "looks like an identifier"),
    ],
)
def test_bad_options_are_refused(frame, options, message):
    with pytest.raises(InputError, match=message):
        read_table(frame, **{"env_col": "site"} | options)


def test_discover_refuses_options_that_it_cannot_pass_on(frame):
    with pytest.raises(InputError, match="Give thin to read_table"):
        discover(read_table(frame, "site"), thin=2)
    with pytest.raises(TypeError, match="thinn"):
        discover(frame, "site", thinn=2)


def test_the_command_takes_the_flags_and_reports_them(dicd, frame, tmp_path):
    frame.loc[0, "a"] = -200
    frame.to_csv("data.csv", index=False)
    flags = "--env-col site --na -200 --na b=0 --transform rank --thin 2 --site-scale free"
    assert dicd("discover", "data.csv", *flags.split(), "--out", "run").exit_code == 0
    report = json.loads((tmp_path / "run" / "report.json").read_text())
    expected = {"na": ["-200", "b=0"], "transform": ["rank"], "thin": 2, "site_scale": "free"}
    assert report["settings"].items() >= expected.items()
    assert report["rows_used"] == report["rows_dropped"] == 30
