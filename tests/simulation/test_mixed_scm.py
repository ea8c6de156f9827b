from collections import Counter

import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, simulate
from dicd_cli.simulation.mixed import Response, mixed_scm
from dicd_cli.simulation.recipe import make_recipe

ROWS = 100_000


def scm_of(**given):
    recipe = make_recipe(None, None, {"kinds": "mixed", "variables": 20, "degree": 1.5, **given})
    return mixed_scm(recipe, np.random.default_rng(0))


def kind_of(column):
    if column.nunique() == 2:
        return "binary"
    if pd.api.types.is_integer_dtype(column):
        return "ordinal" if column.min() == 1 and column.max() <= 5 else "count"
    return "continuous" if pd.api.types.is_float_dtype(column) else "nominal"


def test_the_table_has_each_kind_in_its_share():
    drawn = simulate(kinds="mixed", variables=20, degree=1.5, rows=400)
    kinds = Counter(kind_of(drawn.data[name]) for name in drawn.graph.nodes)
    assert kinds == {"continuous": 8, "binary": 5, "ordinal": 3, "nominal": 2, "count": 2}
    assert len(drawn.graph.edges) == 30
    spellings = {frozenset(column) for _, column in drawn.data.items() if column.nunique() == 2}
    assert spellings == {frozenset({0, 1}), frozenset({"no", "yes"})}


def test_effects_are_of_the_stated_size_and_a_third_of_the_intercepts_shift():
    scm, rng = scm_of(), np.random.default_rng(1)
    rows = np.concatenate([scm.sample(site, 4000, "gaussian", rng) for site in range(5)])
    values = rows[:, np.argsort(scm.shown)]
    sizes = np.concatenate(
        [
            (scm.mechanisms[parent].response.inputs(values[:, parent]) @ weights).std(axis=0)
            for mechanism in scm.mechanisms
            for parent, weights in mechanism.weights.items()
        ]
    )
    assert 0.38 < sizes.min() < 0.5 and 0.9 < sizes.max() < 1.05
    assert sum(np.ptp(each.intercepts, axis=0).any() for each in scm.mechanisms) == 7


def test_the_truth_names_the_columns_that_depend_on_each_other():
    drawn = simulate(kinds="mixed", variables=20, degree=0.1, shifted=0, rows=2000)
    indicators = pd.get_dummies(drawn.data.drop(columns="site"))
    names = indicators.columns.str.partition("_").get_level_values(0)
    sizes = indicators.corr().abs().groupby(names).max().T.groupby(names).max()
    assert all(sizes.loc[edge.source, edge.target] > 0.15 for edge in drawn.graph.edges)
    joined = {name for edge in drawn.graph.edges for name in (edge.source, edge.target)}
    alone = sizes.drop(index=list(joined))
    assert (alone > 0.05).sum(axis=1).eq(1).all()


@pytest.mark.parametrize(
    "response",
    [Response("binary", (0, 1), (0.0,)), Response("nominal", ("a", "b"), (0.0, 0.0))],
    ids=lambda response: response.kind,
)
def test_one_deviation_is_the_logistics_in_log_odds(response):
    share = response.draw(np.ones((ROWS, 1)), "gaussian", np.random.default_rng(0)).mean()
    assert np.log(share / (1 - share)) == pytest.approx(np.pi / 3**0.5, abs=0.03)


def test_a_count_is_negative_binomial():
    response = Response("count", (), (2.0, 4.0))
    counts = response.draw(np.ones((ROWS, 1)), "gaussian", np.random.default_rng(0))
    mean = 2 * np.exp(np.sqrt(1 / 2 + 1 / 4))
    assert (counts.mean(), counts.var()) == pytest.approx((mean, mean + mean**2 / 4), rel=0.02)


def test_units_change_the_continuous_columns_alone():
    scaled, plain = (simulate(kinds="mixed", rescale=each).data for each in (True, False))
    changed = [name for name in plain if not plain[name].equals(scaled[name])]
    assert changed == list(plain.select_dtypes("float"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "mlp"}, "Use --model linear"),
        ({"model": "latent"}, "Use --model linear"),
        ({"preset": "paper-linear"}, "fixes --kinds"),
        ({"shift": "hard"}, "Use --shift mean"),
        ({"kinds": "mixd"}, "--kinds cannot be"),
    ],
)
def test_what_mixed_kinds_cannot_do_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate(**{"kinds": "mixed", **arguments})
