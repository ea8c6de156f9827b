from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, load_graph, simulate

ONE_SITE = {"environments": 1, "shifted": 0}


def noise_of(drawn):
    table = drawn.data.set_index("subject")[list(drawn.graph.nodes)]
    return (table - table @ drawn.graph.to_adjacency()).filter(regex="^x")


def test_subjects_have_their_own_labels_and_leave_the_graph_as_it_was():
    drawn = simulate(clusters=4, rows=[3, 5])
    assert list(drawn.data.columns[:3]) == ["site", "subject", "x1"]
    assert drawn.data.groupby("subject", sort=False).size().tolist() == [3] * 4 + [5] * 4
    assert drawn.graph == simulate(rows=[3, 5]).graph


@pytest.mark.parametrize("traits", [0, 2])
def test_intercepts_have_the_spread_and_share_the_traits(traits):
    noise = noise_of(simulate(clusters=2000, rows=20, spread=2, traits=traits, **ONE_SITE))
    means = noise.groupby("subject").mean()
    within = noise - means.loc[noise.index]
    assert np.allclose(means.std() / within.std(), 2, rtol=0.12)
    assert np.abs(within.corr() - np.eye(10)).max().max() < 0.03
    assert (np.linalg.eigvalsh(means.corr()) > 1.3).sum() == traits


def test_autocorrelation_leaves_the_subjects_as_far_apart():
    lagged = {"degree": 0, "lags": 1, "autocorrelation": 0.8}
    drawn = simulate(clusters=500, rows=300, spread=2, **lagged, **ONE_SITE)
    subjects = drawn.data.drop(columns=["site", "time"]).groupby("subject")
    assert np.allclose(subjects.mean().std() / subjects.std().mean(), 2, rtol=0.15)


@pytest.mark.parametrize("lags", [0, 1])
def test_a_treatment_is_constant_within_a_subject_and_has_its_true_effects(lags):
    drawn = simulate(degree=0, clusters=4000, spread=0, treatments=1, lags=lags, **ONE_SITE)
    data, weights = drawn.data.filter(regex="^x"), drawn.graph.to_adjacency()
    assert (drawn.data.groupby("subject")["treatment1"].nunique() == 1).all()
    assert drawn.data["treatment1"].mean() == 0.5
    assert np.count_nonzero(weights.loc["treatment1"]) == 2
    arms = data.groupby(drawn.data["treatment1"]).mean()
    for name in data:
        own = weights.loc[f"{name}[t-1]", name] if lags else 0
        found = (arms.loc[1, name] - arms.loc[0, name]) * (1 - own)
        assert abs(found - weights.loc["treatment1", name]) < 0.04 * data[name].std()


def test_everything_composes_and_gaps_spare_the_keys():
    world = {"lags": 2, "trend": 1, "clusters": 30, "traits": 2, "treatments": 1}
    world |= {"kinds": "mixed", "confounders": 1, "environments": 2}
    whole, gapped = simulate(**world).data, simulate(gaps=0.2, gaps_by="values", **world).data
    assert gapped[["site", "subject", "time"]].notna().all().all()
    assert gapped.iloc[:, 3:].isna().mean().mean() == pytest.approx(0.2, abs=0.01)
    assert (gapped.isna() | (gapped == whole)).all().all()


def test_the_command_writes_a_lagged_panel_and_its_truth(dicd):
    flags = ("--lags", 1, "--clusters", 6, "--rows", 7, "--out", "data.csv")
    done = dicd("simulate", *flags, "--truth", "truth.csv")
    assert "210 rows of 10 variables on 30 subjects" in done.stderr
    drawn = simulate(lags=1, clusters=6, rows=7)
    pd.testing.assert_frame_equal(pd.read_csv("data.csv"), drawn.data)
    ends = {(edge.source, edge.target) for edge in load_graph(Path("truth.csv")).edges}
    assert ends == {(edge.source, edge.target) for edge in drawn.graph.edges}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"spread": 2}, "--spread needs clusters"),
        ({"treatments": 1, "lags": 1}, "--treatments needs clusters"),
        ({"clusters": 5, "traits": 1, "spread": 0}, "--spread must be above 0"),
        ({"clusters": 10**9}, "over the limit"),
    ],
)
def test_senseless_choices_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate(**arguments)


def test_a_count_that_is_rare_in_one_site_does_not_run_away_in_another():
    data = simulate(kinds="mixed", clusters=60, lags=1, seed=0).data
    assert data.select_dtypes("integer").groupby(data["site"]).median().max().max() < 50
