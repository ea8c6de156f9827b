import numpy as np
import pytest
import torch

from dicd_cli import FitError, discover, evaluate, read_table, simulate
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.mlp import published
from dicd_cli.learners.mlp.published import Batches, Objective
from dicd_cli.learners.settings import PublishedMlpSettings

L1, L2, INVARIANCE, ALPHA, RHO = 0.03, 0.07, 0.4, 0.5, 2.0


def literal_objective(layers, table, environment_of_row, columns):
    """Equation 19, a network and an environment at a time."""
    total = 0
    for number, own in enumerate(columns):
        biases, weights = layers.first[number, :, 0], layers.first[number, :, 1:]
        last = layers.last[number, : len(own)]
        total += L1 * weights.abs().sum() + L2 / 2 * (weights.square().sum() + last.square().sum())
        for environment in np.unique(environment_of_row):
            rows = table[environment_of_row == environment]
            mask = torch.ones_like(weights, requires_grad=True)
            outputs = torch.sigmoid(rows @ (weights * mask).T + biases) @ last.T
            outputs = outputs + layers.intercepts[number, : len(own), 0]
            loss = (outputs - rows[:, own]).square().sum() / (2 * len(rows))
            (slope,) = torch.autograd.grad(loss, mask, create_graph=True)
            total += loss + INVARIANCE * slope.square().sum()
    squares = torch.stack([layers.first[:, :, 1 + own].square().sum((1, 2)) for own in columns])
    cyclicity = torch.linalg.matrix_exp(squares).trace() - len(columns)
    return total + ALPHA * cyclicity + RHO * cyclicity**2 / 2


@pytest.mark.parametrize("group", [(), "g=b,c"])
@pytest.mark.parametrize("drawn", [False, True])
def test_the_gradient_is_that_of_the_literal_objective(curved, monkeypatch, group, drawn):
    if drawn:
        monkeypatch.setattr(published, "FULL_BATCH_ROWS", 0)
        monkeypatch.setattr(published, "BATCH_ENVIRONMENTS", 2)
    dataset = read_table(curved(50), "site", group=group)  # environments of unequal size
    columns = [dataset.columns_of(name) for name in dataset.variables]
    constraints = Constraints.none(dataset.variables, len(dataset.environments))
    batches = Batches(dataset, constraints, 0, torch.device("cpu"))
    settings = PublishedMlpSettings(l1=L1, l2=L2, hidden=3)
    objective = Objective(batches, constraints, settings)
    objective.architecture.layers(objective.parameters).first.mul_(8)
    schedule = torch.tensor([INVARIANCE, ALPHA, RHO], dtype=torch.float64)
    steps = batches.draw(1, 400 if drawn else 1)[0]
    ours = sum(objective.gradient(rows, *schedule)[0].clone() for rows in steps) / len(steps)

    leaf = objective.parameters.double().requires_grad_()
    table = torch.tensor(dataset.values - dataset.values.mean(axis=0))
    layers = objective.architecture.layers(leaf)
    literal = literal_objective(layers, table, dataset.environment_of_row, columns)
    (expected,) = torch.autograd.grad(literal, leaf)
    assert (ours - expected).norm() < (0.02 if drawn else 1e-3) * expected.norm()


@pytest.mark.parametrize("settings", [{}, {"invariance": 0, "hidden": "8,4"}])
def test_it_solves_a_small_simulation_of_the_papers(short_rounds, settings):
    simulation = simulate(preset="paper-mlp", variables=5, degree=1, rows=200)
    result = discover(simulation.data, "site", model="mlp", method="published", **settings)
    assert evaluate(result, simulation).shd <= 1
    assert all(0 < edge.strength == edge.weight < 1 for edge in result.graph.edges)
    assert "raw units" in result.notes[0]


def test_a_sample_keeps_every_environment(curved, monkeypatch):
    monkeypatch.setattr(published, "MAX_ROWS", 100)
    monkeypatch.setattr(published, "FULL_BATCH_ROWS", 0)
    dataset = read_table(curved(1000, sites=100), "site")
    constraints = Constraints.none(dataset.variables, 100)
    batches = Batches(dataset, constraints, 0, torch.device("cpu"))
    assert batches.draw(5, 10).max() < batches.rows_sampled < 250


def test_the_threshold_drops_edges(curved, short_rounds):
    settings = {"method": "published", "invariance": 0, "threshold": 1e6}
    assert not discover(curved(90), "site", model="mlp", **settings).graph.edges


def test_tiny_units_do_not_overflow_the_acyclicity_function(curved, short_rounds):
    table = curved(90).assign(a=lambda table: table.a / 1e4, b=lambda table: table.b / 1e4)
    result = discover(table, "site", model="mlp", method="published", invariance=0)
    assert result.report["fit"]["h"] < 1e-3


def test_a_loss_that_is_not_finite_is_an_error(curved):
    table = curved(90).assign(a=lambda table: table.a * 1e30)
    with pytest.raises(FitError, match="not finite"):
        discover(table, "site", model="mlp", method="published")
