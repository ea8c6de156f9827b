import re

import numpy as np
import pandas as pd
import pytest

from dicd_cli import read_table, simulate

DECIMALS = {"height": 0, "weight": 1, "a": 1, "b": 1, "u": 2, "v": 2, "age": 0}
ITEMS = [f"q{number}" for number in range(8)]

# Each with its sources.
FORMULAS = {
    "body mass": (lambda t: t.weight / (t.height / 100) ** 2, ["height", "weight"]),
    "ratio": (lambda t: 10 * t.a / t.b, ["a", "b"]),
    "signed product": (lambda t: 10 * t.u * t.v, ["u", "v"]),
    "centred square": (lambda t: (t.age - 50) ** 2 / 7, ["age"]),
    "logarithm": (lambda t: 10 * np.log(t.a), ["a"]),
    "log ratio": (lambda t: 10 * np.log(t.a / t.b), ["a", "b"]),
    "rate with zeros": (lambda t: 1000 * t.events / t.b, ["b", "events"]),
    "per cent change": (lambda t: 100 * (t.a - t.b) / t.b, ["a", "b"]),
    "weighted mean": (lambda t: (t.a + 2 * t.b) / 3, ["a", "b"]),
    "by sex": (lambda t: 1750 * t.a**-1.15 * t.age**-0.2 * 0.74**t.sex, ["a", "age", "sex"]),
    "mean of many": (lambda t: 10 * t[ITEMS].sum(axis=1) / 7, ITEMS),
    "age bands": (lambda t: 1.0 * (t.age > 30) + (t.age > 45) + (t.age > 65), ["age"]),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def people(rng):
    z = 0.6 * rng.normal(size=600) + 0.8 * rng.normal(size=(15, 600))
    return pd.DataFrame(
        {
            "height": 170 + 9 * z[0],
            "weight": 75 + 12 * z[1],
            "a": np.exp(3 + z[2] / 2),
            "b": np.exp(3 + z[3] / 2),
            "u": z[4],
            "v": z[5],
            "age": rng.uniform(18, 85, 600),
            "events": rng.poisson(np.exp(1 + z[6] / 2)),
            "sex": rng.integers(0, 2, 600),
            **dict(zip(ITEMS, (3 + z[7:]).round().clip(1, 5), strict=True)),
        }
    )


def computed(table, env_col=None, **options):
    records = read_table(table, env_col, **options).note_records
    return next((each for each in records if each.code == "computed-column"), None)


@pytest.mark.parametrize("how", ["of the record", "of unrounded values", "with exceptions"])
@pytest.mark.parametrize("case", FORMULAS)
def test_a_formula_is_named_with_its_sources(people, rng, case, how):
    formula, sources = FORMULAS[case]
    recorded = people.round(DECIMALS)
    values = formula(people if how == "of unrounded values" else recorded).round(1)
    if how == "with exceptions":
        values[:12] = values[12:24].to_numpy()
        values[24:40] = np.nan
    table = recorded.assign(y=values, effect=values / values.std() + rng.normal(size=600))
    finding = computed(table)
    assert (finding.columns, finding.flag) == (("y",), ("--exclude", "y"))
    assert f"'y' is a formula of {str(sources)[1:-1]}" in finding.message
    assert computed(table, exclude="y") is None


@pytest.mark.parametrize("case", FORMULAS)
def test_a_formula_with_a_little_noise_of_its_own_is_none(people, rng, case):
    values = FORMULAS[case][0](recorded := people.round(DECIMALS))
    noisy = values + 0.05 * values.std() * rng.normal(size=600)
    assert computed(recorded.assign(y=noisy.round(2))) is None


@pytest.mark.parametrize("options", [{}, {"transform": "rank"}, {"transform": "log"}])
def test_a_formula_is_found_wherever_it_stands_and_under_any_transform(people, options):
    table = people.round(DECIMALS)
    table.insert(0, "bmi", FORMULAS["body mass"][0](table).round(1))
    table["obese"] = table["bmi"] >= 30
    assert computed(table, **options).columns == ("bmi", "obese")


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("parts", "whole", "decimals"), [(3, 1, 3), (3, 1, 2), (9, 100, 1)])
def test_shares_are_said_to_sum_to_their_whole(rng, parts, whole, decimals, dtype):
    shares = (whole * rng.dirichlet([2] * parts, 500)).round(decimals).astype(dtype)
    finding = computed(pd.DataFrame(shares).add_prefix("p"))
    assert len(finding.columns) == 1 and f"'p{parts - 1}' sum to {whole}." in finding.message


def test_a_flag_that_parts_a_measurement_into_clusters_is_no_threshold(rng):
    flag = rng.integers(0, 2, 600)
    assert computed(pd.DataFrame({"flag": flag, "x": 6 * flag + rng.normal(size=600)})) is None


def test_a_flag_that_errs_only_near_its_cut_is_no_threshold(rng):
    x, noise = rng.normal(size=(2, 600))
    assert computed(pd.DataFrame({"x": x, "flag": x + 0.05 * noise > 0})) is None


@pytest.mark.parametrize("unit", [1e-250, 1e250])
def test_a_column_of_extreme_size_makes_no_formula(people, unit):
    assert computed(people.assign(u=people["u"] * unit, v=people["v"] * (people["v"] > 2))) is None


def test_indicators_that_exclude_each_other_are_no_formula(rng):
    table = pd.DataFrame(np.eye(4)[rng.integers(0, 4, 600)][:, 1:]).add_prefix("is_")
    assert computed(table.assign(price=table["is_1"] + rng.normal(size=600))) is None


def test_two_running_totals_are_no_formula(rng):
    growth = np.linspace(1, 9, 300)[:, None] ** [1, 2]
    assert (
        computed(pd.DataFrame(rng.exponential(growth).cumsum(axis=0), columns=["a", "b"])) is None
    )


@pytest.mark.parametrize("decimals", [2, 15])
def test_a_dense_graph_holds_no_formula(decimals):
    table = simulate(preset="paper-linear", variables=60, rescale=False, seed=1).data
    assert computed(table.round(decimals), "site") is None


def test_a_steep_dependence_is_fitted_or_left_out_without_a_false_claim(rng):
    a, noise = rng.normal(size=(2, 600)).round(4)
    assert computed(pd.DataFrame({"a": a, "b": (3e5 * a + noise).round(4)})) is None
    for b, how in (
        ((1e7 * a + noise).round(4), r"to within (9\.\de-08|1\.\de-07) of"),
        ((1e7 * a / 7).round(2), "exactly"),
    ):
        dataset = read_table(pd.DataFrame({"a": a, "b": b, "c": noise[::-1]}))
        assert dataset.variables == ("a", "c") and not dataset.warnings
        assert re.search(f"'b' follows from 'a' {how}", dataset.notes[0])


def test_the_chamber_holds_no_formula(public_data):
    assert computed(public_data / "chamber_lt" / "data.parquet", "experiment") is None


def test_the_direction_of_the_market_is_the_sign_of_its_return(public_data):
    message = computed(public_data / "wild" / "Smarket.csv").message
    assert "'Direction' is a formula of 'Today'" in message
