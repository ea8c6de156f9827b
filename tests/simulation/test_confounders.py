import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, load_graph, simulate


def loadings(drawn):
    wide = drawn.confounders.pivot_table("weight", "confounder", "variable")
    return wide.reindex(columns=list(drawn.graph.nodes)).fillna(0).to_numpy()


def assert_shared_noise(drawn, values, tolerance):
    """What the true graph leaves of two columns is what their hidden causes give both."""
    residuals = values - values @ drawn.graph.weights()
    excess = np.cov(residuals.T) - loadings(drawn).T @ loadings(drawn)
    excess /= np.outer(residuals.std(axis=0), residuals.std(axis=0))
    assert np.abs(np.triu(excess, 1)).max() < tolerance


@pytest.mark.parametrize(("confounded", "children"), [(None, 5), (2, 2), ("all", 12)])
def test_hidden_causes_are_in_neither_the_table_nor_the_graph(confounded, children):
    drawn = simulate(variables=12, degree=1.5, confounders=2, confounded=confounded)
    assert list(drawn.data.columns[1:]) == list(drawn.graph.nodes)
    assert (len(drawn.graph.nodes), len(drawn.graph.edges)) == (12, 18)
    sizes = drawn.confounders.groupby("confounder")["variable"].nunique()
    assert sizes.to_dict() == {"hidden:1": children, "hidden:2": children}


@pytest.mark.parametrize("seed", range(3))
def test_the_weights_are_those_of_one_pooled_deviation(seed):
    drawn = simulate(confounders=3, shifted=1, rows=[5000, 40_000], seed=seed)
    assert_shared_noise(drawn, drawn.data.iloc[:, 1:].to_numpy(), 0.03)


def test_asking_for_none_draws_the_usual_table():
    drawn = simulate(confounders=0)
    pd.testing.assert_frame_equal(drawn.data, simulate().data)
    assert drawn.confounders.empty


def test_in_a_mixed_table_they_act_on_amounts_and_counts():
    drawn = simulate(kinds="mixed", variables=20, degree=0, confounders=1, confounded="all")
    table, children = drawn.data.iloc[:, 1:], list(drawn.confounders["variable"])
    assert {name for name in table if table[name].dtype == float} < set(children)
    signs = np.sign(drawn.confounders["weight"].to_numpy())
    centred = table[children] - table[children].groupby(drawn.data["site"]).transform("mean")
    assert (centred.corr().to_numpy() * np.outer(signs, signs)).min() > 0.05


def test_a_screen_has_controls_and_a_knock_down_of_each_gene():
    drawn = simulate(preset="screen")
    sizes = drawn.data["site"].value_counts().to_dict()
    assert sizes == {"control": 3000, **{f"KD_g{number}": 150 for number in range(1, 41)}}
    assert (drawn.data.dtypes.iloc[1:] == np.int64).all()
    means = drawn.data.groupby("site").mean()
    left = [means.loc[f"KD_{gene}", gene] / means.loc["control", gene] for gene in means]
    assert 0.05 < min(left) < 0.15 < np.median(left) < 0.25 < max(left) < 0.5


def test_depth_is_a_hidden_cause_of_every_count():
    drawn = simulate(preset="screen", variables=8, degree=0, confounders=1, rows=[20_000, 1])
    assert drawn.confounders["confounder"].value_counts().tolist() == [8, 5]
    assert_shared_noise(drawn, np.log(drawn.data.iloc[:20_000, 1:].to_numpy() + 0.5), 0.05)


def test_a_knock_down_reaches_just_the_descendants_by_their_total_effects():
    drawn = simulate(preset="screen", variables=6, rows=4000)
    logs = np.log(drawn.data.groupby("site").mean())
    changes = (logs.drop("control") - logs.loc["control"]).to_numpy()
    totals = np.linalg.inv(np.eye(6) - drawn.graph.weights())
    assert changes / changes.diagonal()[:, None] == pytest.approx(totals, abs=0.1)


def test_the_command_writes_both_truths(dicd):
    flags = "--out", "a.csv", "--truth", "t.csv", "--truth-confounders", "h.csv"
    result = dicd("simulate", "--confounders", 2, "--confounded", "all", *flags)
    assert "2 hidden common causes" in " ".join(result.stderr.split())
    drawn = simulate(confounders=2, confounded="all")
    pd.testing.assert_frame_equal(pd.read_csv("h.csv"), drawn.confounders)
    assert set(load_graph("t.csv").edges) == set(drawn.graph.edges)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--confounders", 1, "--confounded", "some"), "a number of columns or all"),
        (("--truth", "t.csv", "--truth-confounders", "t.csv"), "Give each its own file"),
        (("--truth-confounders", "-"), "needs a file's name"),
    ],
)
def test_bad_flags_are_refused(dicd, flags, message):
    result = dicd("simulate", *flags)
    assert result.exit_code == 2 and message in " ".join(result.stderr.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"confounded": 3}, "Add --confounders"),
        ({"confounders": -1}, "--confounders"),
        ({"confounders": 1, "confounded": 1}, "--confounded"),
        ({"confounders": 1, "confounded": 11}, "lower --confounded"),
        ({"confounders": 1, "model": "mlp"}, "Use --model linear"),
        ({"confounders": 1, "preset": "paper-linear"}, "fixes --confounders"),
        ({"preset": "screen", "environments": 3}, "fixes --environments"),
        ({"preset": "screen", "rescale": True}, "Drop --rescale"),
        ({"preset": "screen", "rows": [10, 10, 10]}, "41 environments"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate(**arguments)
