"""A model with hidden causes, against the likelihood of its measured columns alone."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from dicd_cli import FittedModel, read_table
from dicd_cli.model.fitted import Mechanism

# Row is cause. The arrays by environment are for sites 0 and 1, and then for any other.
NODES = ("hidden:1", "hidden:2", *"abcd")
WEIGHTS = np.array(
    [
        [0, 0, 1.0, -2.0, 0.5, 0],
        [0, 0, 0, 0.7, 1.5, 30.0],
        [0, 0, 0, 0.8, 0, 0],
        [0, 0, 0, 0, 0, 5.0],
        *np.zeros((2, 6)),
    ]
)
FACTORS = np.array([1.0, 0.4, 1.0])  # on the weights
INTERCEPTS = np.array([[0.5, -1, 3, 0, 9, 100], [-0.5, 1, 4, 2, 9, 90], [0, 0, 3, 1, 9, 95]])
DEVIATIONS = np.array([[1, 0.5, 1, 2, 1, 20], [0.7, 1.3, 2, 1, 1, 9], [1, 1, 1, 1, 1, 15]])


def marginal(site):
    """The mean and covariance of all nodes."""
    total = np.linalg.inv(np.eye(len(NODES)) - FACTORS[site] * WEIGHTS)
    return INTERCEPTS[site] @ total, total.T * DEVIATIONS[site] ** 2 @ total


def gaussian_model(dataset):
    mechanisms = {
        name: Mechanism(
            tuple(np.array(NODES)[own != 0].tolist()),
            INTERCEPTS[:, place].astype(float),
            np.outer(FACTORS, own[own != 0]),
            DEVIATIONS[:, place],
        )
        for place, (name, own) in enumerate(zip(NODES, WEIGHTS.T, strict=True))
    }
    return FittedModel(dataset.schema, ("0", "1"), mechanisms, (), ())


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.multivariate_normal(*marginal(site), 40) for site in range(3)])
    return pd.DataFrame(rows[:, 2:], columns=NODES[2:]).assign(site=np.arange(3).repeat(40))


def exact(row, columns):
    """The log density of these columns, and the mean of every node given them."""
    (mean, covariance), seen = marginal(int(row["site"])), [NODES.index(x) for x in columns]
    own, cells = covariance[np.ix_(seen, seen)], row[list(columns)].to_numpy(float)
    given = mean + covariance[:, seen] @ np.linalg.solve(own, cells - mean[seen])
    return stats.multivariate_normal.logpdf(cells, mean[seen], own), given


@pytest.mark.parametrize(
    ("gaps", "used"), [("", "abcd"), ("c", "abd"), ("cd", "ab"), ("bc", "a")], ids=str
)
def test_the_figures_are_those_of_the_gaussian_marginal(table, gaps, used):
    """A variable is not used where it or a parent has a gap."""
    table.loc[::2, list(gaps)] = np.nan
    dataset = read_table(table, "site")
    model = gaussian_model(dataset)
    logs, predicted = model.log_likelihood(dataset), model.predict(dataset)
    residuals = model.residuals(dataset)
    for place, row in table.iterrows():
        site, columns = int(row["site"]), "abcd" if place % 2 else used
        density, means = exact(row, columns)
        assert list(logs.loc[place].dropna().index) == [*NODES[:2], *columns]
        assert logs.loc[place].sum() == pytest.approx(density)
        expected = INTERCEPTS[site] + FACTORS[site] * means @ WEIGHTS
        assert predicted.loc[place, "c"] == pytest.approx(expected[NODES.index("c")])
        known = residuals.loc[place].notna().to_numpy()
        assert residuals.loc[place].to_numpy()[known] == pytest.approx((means - expected)[known])


def test_a_saved_model_gives_the_same_figures(table):
    dataset = read_table(table, "site")
    model = gaussian_model(dataset)
    saved = FittedModel.from_dict(json.loads(json.dumps(model.to_dict())))
    assert saved.log_likelihood(dataset).equals(model.log_likelihood(dataset))


def test_a_column_named_like_a_hidden_cause_is_a_column(table):
    dataset = read_table(table.rename(columns={"a": "hidden:1"})[["hidden:1", "b"]])
    root = Mechanism((), np.zeros(1), np.empty((1, 0)), np.ones(1))
    child = Mechanism(("hidden:1",), np.zeros(1), np.full((1, 1), 2.0), np.ones(1))
    model = FittedModel(dataset.schema, (), {"hidden:1": root, "b": child}, (), ())
    assert model.predict(dataset)["b"].to_numpy() == pytest.approx(2 * table["a"])


def test_with_counts_the_figures_are_near_those_of_quadrature():
    rng, loadings, size = np.random.default_rng(0), np.array([0.9, 0.7, -0.6, 1.0]), 10

    def counts(hidden):
        return stats.nbinom(size, size / (size + np.exp(1.5 + np.outer(hidden, loadings))))

    cells = counts(rng.normal(size=60)).rvs(random_state=rng).astype(float)
    cells[0], cells[1], cells[2:20:2, 1] = [5000, 900, 0, 8000], 0, np.nan
    dataset = read_table(pd.DataFrame(cells, columns=list("abcd")), type="*=count")
    mechanisms = {"hidden:1": Mechanism((), np.zeros(1), np.empty((1, 0)), np.ones(1))}
    for name, loading in zip("abcd", loadings, strict=True):
        arrays = np.full(1, 1.5), np.full((1, 1), loading), np.empty(0)
        mechanisms[name] = Mechanism(("hidden:1",), *arrays, kind="count", shape=-np.log([size]))
    model = FittedModel(dataset.schema, (), mechanisms, (), ())

    grid, step = np.linspace(-10, 10, 2001, retstep=True)
    joint = np.nansum(counts(grid).logpmf(cells[:, None]), axis=2) + stats.norm.logpdf(grid)
    found = model.log_likelihood(dataset).sum(axis=1).to_numpy()
    assert found == pytest.approx(special.logsumexp(joint, axis=1) + np.log(step), abs=0.02)
    hidden = model.residuals(dataset)["hidden:1"].to_numpy()
    assert hidden == pytest.approx(special.softmax(joint, axis=1) @ grid, abs=0.05)
    assert model.predict(dataset)["b"].to_numpy() == pytest.approx(np.exp(1.5 + 0.7 * hidden))
