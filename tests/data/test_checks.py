import shlex
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from dicd_cli import read_table, simulate
from dicd_cli.choices import Noise, Shift
from dicd_cli.io.tables.reader import as_dataset
from dicd_cli.learners.registry import LEARNERS

CHECKS = ("missing-code", "site-coding", "left-out-text", "outliers", "skew", "time")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def frame(rng):
    values = pd.DataFrame(rng.normal(size=(900, 4)), columns=list("abcd"))
    return values.assign(site=np.repeat(["p", "q", "r"], 300))


def findings(table, env_col="site", model="linear", **options):
    dataset = read_table(table, env_col, **options)
    records = as_dataset(dataset, None, {}, scope=LEARNERS[model, "refined"].scope).note_records
    return {each.code: each for each in records if each.code in CHECKS}


def warnings_for(dataset, model, method="refined"):
    records = LEARNERS[model, method].interpret(dataset.note_records)
    return tuple(each.message for each in records if each.is_warning)


def mended(code, table, env_col="site", **options):
    """The finding with that code, once it is shown that the flags in its message remove it."""
    finding = findings(table, env_col, **options)[code]
    words = shlex.split(finding.message[finding.message.index(" --") :])
    assert tuple(words) == finding.flag
    options["env_col"] = env_col
    for flag, value in zip(words[::2], words[1::2], strict=True):
        name = flag[2:].replace("-", "_")
        is_repeatable = name in ("na", "exclude", "transform")
        value = int(value) if name == "thin" else value
        options[name] = [*options.get(name, ()), value] if is_repeatable else value
    after = findings(table, **options).get(code)
    assert after is None or not set(after.columns) & set(finding.columns)
    return finding


def in_time(values, correlation):
    return lfilter([1], [1, -correlation], values, axis=0)


CODED = {
    "-999 in a measurement": (lambda r: r.normal(size=900), [-999] * 9),
    "one 9999": (lambda r: r.normal(50, 10, 900), [9999]),
    "a fraction": (lambda r: r.normal(size=900).astype("float32"), [-999.9] * 3),
    "99 in ages": (lambda r: r.integers(18, 86, 900), [99] * 12),
    "9 on a scale": (lambda r: r.integers(1, 6, 900), [9] * 20),
    "survey codes": (lambda r: r.integers(1, 6, 900), [97, 98, 99] * 4),
    "99 among 0 and 1": (lambda r: r.integers(0, 2, 900), [99]),
    "0 in a pressure": (lambda r: r.normal(120, 20, 900).round(), [0] * 50),
    "-1 in an amount": (lambda r: r.exponential(50, 900), [-1] * 30),
    "most of the rows": (lambda r: r.exponential(200, 900), [-200] * 800),
    "both ends": (lambda r: r.normal(size=900), [-99, 555] * 5),
}


@pytest.mark.parametrize("case", CODED)
def test_a_code_for_missing_is_found_and_blamed_once(frame, rng, case):
    draw, codes = CODED[case]
    values = draw(rng)
    values[rng.permutation(900)[: len(codes)]] = codes
    finding = mended("missing-code", frame.assign(b=values), missing="force")
    assert set(finding.flag[1::2]) == {f"b={code}" for code in codes}
    assert list(findings(frame.assign(b=values))) == ["missing-code"]


def test_a_code_is_named_for_all_columns_only_if_it_is_data_in_none(frame, rng):
    frame.loc[:5, ["a", "b"]] = 99
    assert mended("missing-code", frame).flag == ("--na", "99")
    frame["c"] = rng.integers(50, 150, 900)
    assert mended("missing-code", frame).flag == ("--na", "a=99,b=99")


@pytest.mark.parametrize("name", ["it's, odd", "x=y", "-[a]", "$(date)"])
def test_a_remedy_for_an_awkward_name_can_be_pasted(frame, name):
    frame.loc[:5, "a"] = -999
    assert mended("missing-code", frame.rename(columns={"a": name})).columns == (name,)


def test_a_value_that_an_experiment_sets_is_no_code(frame):
    frame.loc[frame["site"] == "p", "a"] = 50
    assert findings(frame) == {}


@pytest.mark.parametrize("rows", [60, 900, 30_000])
def test_one_gross_outlier_is_found_in_a_table_of_any_size(rng, rows):
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    table.loc[17, "b"] = -50.5
    finding = mended("outliers", table.assign(site=np.arange(rows) % 3))
    assert finding.columns == ("b",) and "-50.5 in data row 18." in finding.message


def test_skew_is_found_and_either_transform_mends_it(frame):
    frame["a"] = np.exp(1.3 * frame["a"])
    assert mended("skew", frame).columns == ("a",)
    assert findings(frame, transform="log") == findings(frame, transform="rank") == {}


def test_logarithms_are_advised_where_they_remove_the_skew_and_ranks_elsewhere(frame):
    frame = frame.assign(a=np.exp(frame["a"]) ** 1.3, b=-(np.exp(frame["b"]) ** 1.3))
    frame = frame.assign(c=100 + np.exp(frame["c"]) ** 1.3, d=np.exp(frame["d"]) ** 1.3)
    assert mended("skew", frame).flag == ("--transform", "a,d=log", "--transform", "b,c=rank")


def test_tails_concern_only_the_fits_that_they_harm(frame):
    frame["a"] = np.exp(1.3 * frame["a"])
    frame.loc[0, "b"], frame.loc[:5, "c"] = 70.5, -999
    dataset = read_table(frame, "site")
    assert len(warnings_for(dataset, "linear", "refined")) == 3
    assert warnings_for(dataset, "mlp", "published") == dataset.warnings
    (warning,) = warnings_for(dataset, "mlp", "refined")
    assert "--na c=-999" in warning
    assert " ".join(warnings_for(dataset, "latent", "refined")).count("but loadings and") == 2


@pytest.mark.parametrize(("correlation", "steps"), [(0.6, range(3, 6)), (0.9, range(10, 21))])
def test_a_time_series_gets_a_step_that_is_enough(frame, correlation, steps):
    frame[["a", "b", "c"]] = in_time(frame[["a", "b", "c"]], correlation)
    interleaved = frame.iloc[np.arange(900).reshape(3, 300).T.ravel()]
    for table in (frame, interleaved, frame.assign(clock=np.arange(900) * 60)):
        finding = mended("time", table, model="latent")
        assert finding.columns == ("a", "b", "c") and int(finding.flag[1]) in steps


def test_a_step_that_is_too_small_is_raised(rng):
    table = pd.DataFrame(in_time(rng.normal(size=(20_000, 3)), 0.98), columns=list("abc"))
    assert 50 <= int(mended("time", table, None, thin=5).flag[1]) <= 150


@pytest.mark.parametrize("keys", [["x1"], ["level"], ["level", "x2"]])
def test_a_sorted_table_is_not_a_time_series(keys):
    for seed in range(4):
        table = simulate(seed=seed, rescale=False).data
        assert findings(table.assign(level=table["x3"].round()).sort_values(keys)) == {}


def test_other_codes_at_one_site_are_found(frame, rng):
    is_q = frame["site"] == "q"
    frame = frame.assign(a=rng.integers(0, 2, 900) + is_q, b=rng.integers(1, 5, 900) - is_q)
    finding = mended("site-coding", frame)
    assert "'a', 'b' at 'q'" in finding.message and finding.flag == ("--exclude", "a,b")


def test_another_unit_at_one_site_is_found(frame):
    frame["a"] = (5 + frame["a"]) * np.where(frame["site"] == "r", 18, 1)
    finding = mended("site-coding", frame)
    assert "'a' at 'r'" in finding.message and finding.flag == ("--site-scale", "free")


def test_a_text_column_is_named_only_if_it_explains_several_columns(frame, rng):
    is_kind = rng.random(900) < 0.5
    frame = frame.assign(kind=np.where(is_kind, "u", ["v", "w"] * 450), a=frame["a"] + 3 * is_kind)
    frame["id"] = [f"row {number}" for number in range(900)]
    assert findings(frame, model="latent") == {}
    frame["b"] -= 3 * is_kind
    assert findings(frame) == {}
    assert mended("left-out-text", frame, model="latent").flag == ("--env-col", "site,kind")
    assert mended("left-out-text", frame, None, model="latent").flag == ("--env-col", "kind")
    assert findings(frame, exclude="kind", model="latent") == {}


def test_two_text_columns_are_named_at_once(frame, rng):
    is_big, is_old = rng.random((2, 900)) < 0.5
    frame[["a", "b"]] += (6 * is_big + 2 * is_old)[:, None]
    frame = frame.assign(
        age=np.where(is_old, "old", rng.choice(["young", "new"], 900)),
        size=np.where(is_big, "L", rng.choice(["M", "S"], 900)),
    )
    assert mended("left-out-text", frame, model="latent").flag == ("--env-col", "site,size,age")


SIMULATIONS = [
    *({"noise": noise, "shift": shift} for noise in get_args(Noise) for shift in get_args(Shift)),
    *({"preset": preset} for preset in ("paper-linear", "paper-mlp", "toy")),
    {"environments": 30, "rows": 10},
    {"variables": 300, "rows": 400},
    {"model": "mlp"},
    {"model": "mlp", "mechanism": "sums"},
    {"model": "latent"},
]


@pytest.mark.parametrize("arguments", SIMULATIONS, ids=str)
def test_simulated_data_sets_raise_no_warning(arguments):
    for seed in range(3):
        dataset = read_table(simulate(seed=seed, **arguments).data, "site")
        assert warnings_for(dataset, arguments.get("model", "linear"), "refined") == ()


@pytest.mark.parametrize("seed", range(10))
def test_binary_likert_and_count_columns_raise_no_warning(seed):
    rng = np.random.default_rng(seed)
    table = simulate(seed=seed, shift="mean", rescale=False).data
    table = table.assign(
        x1=table["x1"] > 0,
        x2=(table["x2"] > table["x2"].quantile(0.98)).astype(int),
        x3=(table["x3"] + 3).round().clip(1, 5),
        x4=rng.poisson(0.1, len(table)),
        x5=rng.poisson(np.exp(1 + table["x5"] / 2)),
        x6=rng.geometric(0.1, len(table)) - 1,
    )
    assert read_table(table, "site").warnings == ()


def test_the_air_quality_file(public_data):
    path = public_data / "wild" / "AirQualityUCI.csv"
    assert mended("missing-code", path, None, missing="force").flag == ("--na", "-200")
    assert mended("left-out-text", path, None, na=[-200], missing="force").columns == ("Time",)
    assert "T" in mended("time", path, None, na=[-200], exclude=["NMHC(GT)"]).columns


def test_the_heart_files(public_data):
    path = public_data / "wild" / "heart_disease_uci.csv"
    finding = mended("missing-code", path, "dataset", missing="force")
    assert finding.flag == ("--na", "trestbps=0,chol=0")
    finding = mended("site-coding", public_data / "wild" / "heart_sites", None, missing="force")
    assert "'cp', 'slope', 'thal' at 'processed.cleveland'" in finding.message


def test_the_penguins_file(public_data):
    path = public_data / "wild" / "penguins.csv"
    assert mended("left-out-text", path, None, model="latent").flag == ("--env-col", "species")
    assert mended("left-out-text", path, "island", model="latent").flag == (
        "--env-col",
        "island,species",
    )
    assert findings(path, "species", model="latent") == findings(path, None) == {}


def test_no_thinning_is_advised_that_leaves_too_few_rows(rng):
    table = pd.DataFrame(in_time(rng.normal(size=(300, 3)), 0.9), columns=list("abc"))
    finding = findings(table, None, "latent")["time"]
    assert not finding.flag and "--thin" not in finding.message
