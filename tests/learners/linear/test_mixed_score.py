"""The compiled score of a discrete variable, against its posterior written out in full."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

from dicd_cli import read_table
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.linear.refined import glm
from dicd_cli.learners.linear.refined.mixed import CELL_PRIOR
from dicd_cli.learners.linear.refined.statistics import gather_statistics, new_scorer, score_parents

ROWS, SITES = 600, 3
SITE = np.arange(ROWS) % SITES


def scores(table, kind, *families):
    """Of the last column, with an edge penalty that cancels."""
    dataset = read_table(table, "site" if "site" in table else None, type=f"y={kind}")
    constraints = Constraints.none(dataset.variables, len(dataset.environments))
    order = np.arange(len(dataset.variables))
    statistics = gather_statistics(dataset, order, constraints.targeted)
    scorer = new_scorer(statistics.problem(1.0, 0.0, None, constraints))
    return [score_parents(scorer, order[-1], np.isin(dataset.variables, x)) for x in families]


def log_probabilities(kind, y, predictors, extra):
    if kind == "count":
        size, mean = np.exp(extra[0]), np.exp(predictors[:, 0])
        return stats.nbinom.logpmf(y, size, size / (size + mean))
    if kind == "ordinal":
        below = special.expit(np.r_[-np.inf, extra, np.inf] - predictors)
        return np.log(np.diff(below)[np.arange(len(y)), y].clip(1e-300))
    return special.log_softmax(np.c_[np.zeros(len(y)), predictors], 1)[np.arange(len(y)), y]


def laplace(kind, y, x, shifts):
    width = y.max() if kind == "nominal" else 1
    extra = {"ordinal": np.arange(y.max()) - 1.0, "count": [0.0]}.get(kind, [])
    inputs = np.c_[
        np.ones(ROWS), (x - x.mean()) / x.std(), np.eye(SITES)[SITE][:, : SITES * shifts]
    ]
    size = inputs.shape[1] * width
    precisions = np.full(size + len(extra), glm.PRECISION)
    precisions[2 * width : size] = glm.SHIFT_PRECISION

    def loss(values):
        predictors = inputs @ values[:size].reshape(-1, width)
        return (
            precisions @ values**2 - 2 * log_probabilities(kind, y, predictors, values[size:]).sum()
        )

    best = optimize.minimize(loss, np.r_[np.zeros(size), extra]).x
    steps = 1e-3 * np.eye(len(best))
    differences = [
        [
            loss(best + a + b) - loss(best + a - b) - loss(best - a + b) + loss(best - a - b)
            for a in steps
        ]
        for b in steps
    ]
    return loss(best) + np.linalg.slogdet(np.array(differences) / 8e-6 / precisions)[1]


@pytest.mark.parametrize("shift", [0, 1.5])
@pytest.mark.parametrize("kind", ["binary", "nominal", "ordinal", "count"])
def test_the_score_is_the_marginal_likelihood_of_the_better_model(kind, shift):
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    predictor = 0.8 * x + shift * (SITE == 1) - 1
    y = {
        "binary": predictor + rng.logistic(size=ROWS) > 0,
        "ordinal": np.digitize(predictor + rng.logistic(size=ROWS), [-1.5, -0.5, 1]),
        "nominal": (np.outer(predictor, [0, 1, 0.7]) + rng.gumbel(size=(ROWS, 3))).argmax(axis=1),
        "count": rng.poisson(np.exp(predictor + 1) * rng.gamma(2, 0.5, ROWS)),
    }[kind].astype(int)
    assert kind in ("ordinal", "count") or np.bincount(y).argmax() == 0  # the reference level
    shared, own = (laplace(kind, y, x, shifts) for shifts in (False, True))
    assert (own < shared) == bool(shift)
    table = pd.DataFrame({"site": SITE, "x": x, "y": y})
    assert scores(table, kind, ["x"]) == [pytest.approx(min(shared, own), abs=0.5)]


def test_an_interaction_gets_the_dirichlet_score_of_its_table():
    rng = np.random.default_rng(0)
    a, b = rng.integers(2, size=(2, ROWS))
    y = a ^ b ^ (rng.random(ROWS) < 0.1)
    counts = pd.crosstab([a, b], y).to_numpy()
    marginal = special.betaln(*(counts + CELL_PRIOR).T) - special.betaln(CELL_PRIOR, CELL_PRIOR)
    found = scores(pd.DataFrame({"a": a, "b": b, "y": y}), "binary", ["a", "b"])
    assert found == [pytest.approx(-2 * marginal.sum())]


def test_gaps_favour_neither_direction_of_an_edge():
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    y = np.where(rng.random(ROWS) < 0.6, np.nan, x + rng.normal(size=ROWS))
    gains = [
        np.subtract(*scores(pd.DataFrame({"x": cause, "y": effect}), "continuous", [], ["x"]))
        for cause, effect in ((x, y), (y, x))
    ]
    assert gains[0] == pytest.approx(gains[1], rel=1e-3)
