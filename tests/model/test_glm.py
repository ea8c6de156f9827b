"""The GLM against scipy's distributions and a general optimiser."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit, softmax

from dicd_cli.data.schema import Variable
from dicd_cli.model.glm import Glm, Rows

pytestmark = pytest.mark.filterwarnings("error")

KINDS = {"binary": 2, "ordinal": 4, "nominal": 3, "count": 0}
ROWS = 3000
SLOPES = np.array([0.8, -0.05])


def fit_glm(child, cells, inputs, environments=None, weights=None):
    """Of a discrete child's cells on (rows, inputs), with an intercept for each environment."""
    environments = np.zeros(len(cells), np.intp) if environments is None else environments
    weights = np.ones(len(cells)) if weights is None else weights
    start = Glm.start(Rows.of(child, cells, inputs, environments, weights))
    return start.with_own(int(environments.any())).fitted()


def variable(kind):
    codes = tuple(map(float, range(KINDS[kind])))
    return Variable("y", kind, tuple(map(str, codes)), ("y",), codes=codes)


def drawn(kind, rows=ROWS, sites=3):
    rng, site = np.random.default_rng(0), np.arange(rows) % sites
    inputs = rng.normal([0, 10], [1, 10], (rows, 2))
    predictor = inputs @ SLOPES + 0.5 * (site % 3)
    if kind == "count":
        cells = rng.negative_binomial(2, 2 / (2 + np.exp(predictor)))
    elif kind == "nominal":
        cells = (np.outer(predictor, [0, 1, -1]) + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    else:
        cells = np.digitize(predictor + rng.logistic(size=rows), [-0.5, 0.5, 2][: KINDS[kind] - 1])
    return cells.astype(float), inputs, site


def textbook(kind, cells, predictors, shape):
    """The log-likelihood."""
    if kind == "count":
        size = np.exp(-shape[0])
        return stats.nbinom.logpmf(cells, size, size / (size + np.exp(predictors[:, 0]))).sum()
    if kind == "nominal":
        chances = softmax(np.pad(predictors, ((0, 0), (1, 0))), axis=1)
    else:
        below = expit(np.append(0, np.exp(shape).cumsum()) - predictors)
        chances = np.diff(below, prepend=0, append=1)
    return np.log(chances[np.arange(len(cells)), cells.astype(int)]).sum()


@pytest.mark.parametrize("kind", KINDS)
def test_the_fit_is_that_of_maximum_likelihood(kind):
    cells, inputs, site = drawn(kind)
    fit, design = fit_glm(variable(kind), cells, inputs, site), np.c_[inputs, np.eye(3)[site]]
    size = design.shape[1] * fit.width

    def loss(x):
        return -textbook(kind, cells, design @ x[:size].reshape(-1, fit.width), x[size:])

    start = np.append(np.linalg.lstsq(design, fit.predictors)[0], fit.shape)
    best = optimize.minimize(loss, start, bounds=np.c_[start - 0.1, start + 0.1])
    assert fit.log_likelihood == pytest.approx(-loss(start))
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=0.01)
    assert fit.coefficients[:, 0] == pytest.approx(SLOPES, rel=0.2)


@pytest.mark.parametrize("kind", ["binary", "ordinal", "nominal"])
def test_the_covariance_is_the_inverse_of_the_numerical_hessian(kind):
    fit = fit_glm(variable(kind), *drawn(kind, 300))
    size, point = len(fit.shared), np.append(fit.shared, fit.own)

    def objective(x):
        return replace(fit, shared=x[:size], own=x[size:].reshape(fit.own.shape)).objective

    steps = 1e-3 * np.eye(len(point))
    hessian = [
        [
            sum(s * t * objective(point + s * a + t * b) for s in (1, -1) for t in (1, -1))
            for a in steps
        ]
        for b in steps
    ]
    expected = np.linalg.inv(-np.array(hessian) / 4e-6)[:size, :size]
    assert fit.information.covariance == pytest.approx(expected, rel=0.02, abs=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_weight_counts_as_that_many_rows(kind):
    cells, inputs, site = drawn(kind, 300)
    weights = np.arange(300) % 4
    weighted = fit_glm(variable(kind), cells, inputs, site, weights.astype(float))
    repeated = fit_glm(variable(kind), *(x.repeat(weights, axis=0) for x in (cells, inputs, site)))
    assert weighted.coefficients == pytest.approx(repeated.coefficients)
    assert weighted.log_likelihood == pytest.approx(repeated.log_likelihood)


@pytest.mark.parametrize("kind", KINDS)
def test_a_score_test_is_near_the_likelihood_ratio(kind):
    cells, inputs, site = drawn(kind)
    weak = inputs[:, 1:] + np.random.default_rng(1).normal(0, 20, (ROWS, 1)) + 50 * site[:, None]
    null, wider = (
        fit_glm(variable(kind), cells, each, site)
        for each in (inputs[:, :1], np.c_[inputs[:, :1], weak])
    )
    ratio = 2 * (wider.log_likelihood - null.log_likelihood)
    assert abs(null.score_tests(weak)[0]) == pytest.approx(ratio, rel=0.15)


@pytest.mark.parametrize("kind", ["binary", "ordinal", "nominal"])
def test_perfect_separation_gives_finite_coefficients(kind):
    inputs = np.linspace(0, KINDS[kind], 200, endpoint=False)[:, None]
    fit = fit_glm(variable(kind), np.floor(inputs[:, 0]), inputs)
    assert ((fit.coefficients > 3) & (fit.coefficients < 30)).all()


def test_thousands_of_environments_get_an_intercept_each():
    cells, inputs, site = drawn("count", 60_000, 3000)
    fit = fit_glm(variable("count"), cells, inputs, site)
    assert fit.coefficients[:, 0] == pytest.approx(SLOPES, rel=0.05)
    assert np.diff(fit.own.reshape(-1, 3).mean(axis=0)) == pytest.approx([0.5, 0.5], abs=0.05)
