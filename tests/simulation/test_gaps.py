import io

import pandas as pd
import pytest

from dicd_cli import InputError, simulate

MODELS = [{}, {"kinds": "mixed"}, {"model": "mlp"}, {"model": "latent"}, {"preset": "toy"}]


@pytest.mark.parametrize("by", ["chance", "values", "site"])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_gaps_leave_the_other_cells_as_they_were(model, by):
    whole, holed = simulate(**model).data, simulate(**model, gaps=0.2, gaps_by=by).data
    assert holed.isna().any(axis=None) and holed["site"].notna().all()
    pd.testing.assert_frame_equal(holed.fillna(whole), whole, check_dtype=False)


@pytest.mark.parametrize("by", ["chance", "values"])
def test_the_share_is_of_all_cells(by):
    data = simulate(kinds="mixed", variables=20, gaps=0.2, gaps_by=by).data.drop(columns="site")
    assert data.isna().mean(axis=None) == pytest.approx(0.2, abs=0.01)


def test_gaps_by_values_follow_a_complete_column_and_bias_the_complete_rows():
    data = simulate(variables=8, degree=0, shifted=0, gaps=0.2, gaps_by="values").data
    data = data.drop(columns="site")
    complete = data.dropna(axis=1)
    assert complete.shape[1] == 2
    for name in data.columns.difference(complete.columns):
        assert complete.corrwith(data[name].isna()).max() > 0.4
    assert ((data.dropna().mean() - complete.mean()) / complete.std()).max() < -0.4


def test_gaps_by_site_take_each_column_from_one_site():
    data = simulate(variables=20, gaps=0.2, gaps_by="site").data
    shares = data.set_index("site").isna().groupby("site").mean()
    assert shares.isin([0, 1]).all(axis=None)
    assert sorted(shares.sum()) == [0] * 16 + [1] * 4
    assert shares.sum(axis=1).max() == 1


def test_whole_numbers_stay_whole_in_a_file(dicd):
    text = dicd("simulate", "--kinds", "mixed", "--gaps", 0.2).stdout
    cells = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)
    whole = simulate(kinds="mixed").data.select_dtypes("integer").columns
    assert len(whole) > 1
    for name in whole:
        assert cells[name].str.fullmatch(r"\d*").all() and (cells[name] == "").any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"gaps": 15}, "--gaps must be from 0 to 1"),
        ({"gaps": 1}, "every cell"),
        ({"gaps_by": "site"}, "Add --gaps"),
        ({"gaps": 0.1, "gaps_by": "luck"}, "--gaps-by cannot be"),
        ({"gaps": 0.9, "gaps_by": "values"}, "below 0.8"),
        ({"gaps": 0.1, "gaps_by": "site", "environments": 1}, "--environments 2"),
    ],
)
def test_gaps_that_cannot_be_drawn_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate(**arguments)
