"""Codes off a rating scale, huge cells, piles at a limit, and repeated rows."""

import re

import numpy as np
import pandas as pd
import pytest

from dicd_cli import read_table
from dicd_cli.errors import InputError


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def frame(rng):
    values = pd.DataFrame(rng.normal(size=(900, 3)).cumsum(axis=1), columns=list("abc"))
    return values.assign(site=np.repeat(["p", "q", "r"], 300))


def warned(table, env_col=None, **options):
    records = read_table(table, env_col, **options).note_records
    return {each.code: each for each in records if each.is_warning}


def ratings(rng, low, high, rows=600, items=6):
    traits = 0.7 * rng.normal(size=(rows, 1)) + 0.7 * rng.normal(size=(rows, items))
    answers = ((low + high) / 2 + traits * (high - low) / 3.5).round().clip(low, high)
    return pd.DataFrame(
        answers * np.resize([1, -1], items) + np.resize([0, low + high], items)
    ).add_prefix("q")


@pytest.mark.parametrize(
    ("low", "high", "code"),
    [
        *((1, 5, code) for code in (8, 7, 6, 0, -1, 9, 98, 99)),
        *((1, 4, 8), (1, 7, 9), (1, 7, 0), (1, 2, 7), (0, 10, -1), (0, 10, 88), (-2, 2, 8)),
    ],
)
def test_a_code_off_a_scale_is_found(rng, low, high, code):
    table = ratings(rng, low, high)
    table = table.mask(rng.random(table.shape) < 0.05, code)
    (finding,) = warned(table).values()
    assert finding.code == "missing-code" and set(finding.columns) == set(table)
    assert not warned(table, na=list(finding.flag[1::2]))


def test_items_that_share_a_scale_add_up_their_evidence(rng):
    table = ratings(rng, 1, 5)
    table.loc[:2, "q0"] = 8
    assert not warned(table)
    table.loc[:2] = 8
    assert warned(table)["missing-code"].flag == ("--na", "8")


@pytest.mark.parametrize(("low", "high"), [(0, 3), (0, 5), (1, 7), (1, 9), (0, 10), (-3, 3)])
def test_the_ends_of_a_scale_are_no_codes_and_no_piles(rng, low, high):
    assert not warned(ratings(rng, low, high, rows=3000))


@pytest.mark.parametrize("mean", [0.5, 1.5, 3, 8])
def test_counts_have_no_codes_and_no_piles(rng, mean):
    for _ in range(5):
        counts = rng.poisson(mean * rng.gamma(4, 1 / 4, (300, 1)), (300, 20))
        assert not warned(pd.DataFrame(counts).add_prefix("n"))


def test_many_counts_do_not_add_up_to_a_code(rng):
    counts = rng.poisson(np.exp(rng.normal(size=(700, 1)) + rng.normal(size=500) - 1))
    assert "missing-code" not in warned(pd.DataFrame(counts).add_prefix("n"))


def test_doses_are_no_scale(frame, rng):
    assert not warned(frame.assign(dose=rng.choice([0, 1, 2, 4, 8], 900)), "site")


@pytest.mark.parametrize("code", [None, 0, 8])
def test_a_real_questionnaire(public_data, rng, code):
    table = pd.read_csv(public_data / "bfi" / "data.csv").drop(columns="gender")
    if code is None:
        assert not warned(table) and not warned(table - 1)
    else:
        coded = table.mask(rng.random(table.shape) < 0.02, code)
        assert set(warned(coded)["missing-code"].columns) == set(table)


@pytest.mark.parametrize("value", [1e6, -1e13, 1e100, 1e200, -1.7e308])
@pytest.mark.parametrize("sample", [None, 1000])
def test_a_huge_cell_is_refused_by_name(frame, value, sample):
    table = pd.concat([frame.add([step, 0, 0, ""]) for step in (0, 0.1, 0.2)], ignore_index=True)
    table = table.sort_values("site", kind="stable", ignore_index=True)
    table[["b", "c"]] += np.random.default_rng(1).normal(size=(2700, 2))
    kept = read_table(table, "site", sample=sample).places
    row = np.setdiff1d(np.arange(1000, 1800), kept)[0] if sample else 1000
    table.loc[row, "b"] = value
    where = f"{row - 900 + 1} of 'q'" if sample else "1,001"
    with pytest.raises(InputError, match=f"'b' has the value .* in data row {where}. ") as refusal:
        read_table(table, "site", sample=sample)
    code = re.search(r"--na (b=\S+)$", str(refusal.value))[1]
    assert float(code[2:]) == value and not warned(table, "site", na=code, sample=sample)


def test_ranks_take_a_huge_cell(frame):
    frame.loc[5, "b"] = 1e200
    dataset = read_table(frame, "site", transform="rank")
    assert not dataset.warnings and "constant" not in " ".join(dataset.notes)


def test_a_column_is_not_called_constant_beside_sites_of_huge_values(frame):
    frame["b"] *= np.where(frame["site"] == "p", 1, 1e200)
    with pytest.raises(InputError, match=r"'b' has the value .* dwarfs"):
        read_table(frame, "site")


PILES = {
    "ceiling": (lambda x: x.clip(upper=0.5), "ceiling of 0.5"),
    "detection limit": (lambda x: np.exp(x / 2).where(x > -1, 0.3), "floor of 0.3"),
    "top-coded age": (lambda x: (60 + 10 * x).round().clip(upper=75), "ceiling of 75"),
    "true zeros": (lambda x: np.exp(x).where(x > 0, 0), "floor of 0"),
}


@pytest.mark.parametrize("transform", [None, "rank"])
@pytest.mark.parametrize("case", PILES)
def test_a_pile_is_named_with_its_share_and_ranks_do_not_hide_it(frame, case, transform):
    censor, limit = PILES[case]
    frame["b"] = censor(frame["b"])
    found = warned(frame, "site", transform=transform)
    share = frame["b"].value_counts(normalize=True).max()
    assert f"'b' is at its {limit} in {share:.0%} of the rows" in found["piled-values"].message
    assert found["piled-values"].columns == ("b",)
    assert not any("rank" in each.message for each in found.values())


def test_a_limit_of_one_site_is_a_pile_and_an_intervention_is_none(frame):
    is_p = frame["site"] == "p"
    censored = frame.assign(b=frame["b"].mask(is_p & (frame["b"] > 0), 0))
    assert list(warned(censored, "site")) == ["piled-values"]
    assert not warned(frame.assign(b=np.exp(frame["b"] / 4).mask(is_p, 0)), "site")


def test_rows_that_stand_several_times_are_found(frame):
    shuffled = pd.concat([frame] * 6).sample(frac=1, random_state=0, ignore_index=True)
    assert "Each row stands 6 times" in warned(shuffled, "site")["repeated-rows"].message
    joined = pd.concat([frame, frame[::9], frame[::18]], ignore_index=True)
    assert "150 of the 1,050 rows" in warned(joined, "site")["repeated-rows"].message
    assert not warned(pd.concat([frame, frame[:5]], ignore_index=True), "site")


def test_copies_are_one_cluster_where_that_keeps_one_of_each(frame, rng):
    table = frame.loc[frame.index.repeat(4)].reset_index(drop=True)
    assert [each.flag for each in warned(table, "site").values()] == [("--cluster", "*")]
    assert not warned(table, "site", cluster="*")
    # The flag would keep the copies at other sites, and merge answers that agree by chance.
    assert not warned(table.assign(site=list("pqrs") * 900), "site")["repeated-rows"].flag
    assert not warned(pd.concat([ratings(rng, 1, 2, rows=2000)] * 2))["repeated-rows"].flag


def test_a_long_table_that_was_appended_twice_is_found_in_its_sample(rng):
    table = pd.DataFrame(rng.normal(size=(20_000, 3)), columns=list("abc"))
    assert "repeated-rows" in warned(pd.concat([table] * 2, ignore_index=True), sample=2000)


@pytest.mark.parametrize(("high", "items"), [(2, 6), (2, 14), (5, 3), (5, 7), (40, 2), (200, 2)])
def test_rows_of_discrete_columns_coincide_by_chance(rng, high, items):
    table = ratings(rng, 1, high, rows=2000, items=items)
    assert "repeated-rows" not in warned(table)
    assert "repeated-rows" in warned(pd.concat([table] * 2, ignore_index=True))


def test_the_top_of_a_long_scale_is_no_code(rng):
    table = ratings(rng, 1, 9)
    table[rng.random(len(table)) < 0.15] = 9
    assert "missing-code" not in warned(table.mask(rng.random(table.shape) < 0.05, 9))


def test_growth_over_many_orders_is_not_blamed_for_an_exact_sum(rng):
    a, b = np.geomspace(1, 1e8, 300) * rng.uniform(1, 2, (2, 300))
    assert read_table(pd.DataFrame({"a": a, "b": b, "total": a + b})).variables == ("a", "b")


def test_a_sample_of_two_rows_a_site_shows_no_outliers(rng):
    table = pd.DataFrame(rng.normal(size=(12_000, 8))).assign(site=np.arange(12_000) // 30)
    assert not warned(table, "site", sample=1000)
