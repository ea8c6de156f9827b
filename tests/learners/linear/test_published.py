import numpy as np
import pytest
import torch

from dicd_cli import FitError, discover, evaluate, simulate
from dicd_cli.graph.algorithms import edges_to_cut
from dicd_cli.learners.lagrangian import trapezoid
from dicd_cli.learners.linear import published
from dicd_cli.learners.linear.published import L1_SMOOTHING, Objective, newton_steps
from dicd_cli.simulation.scm import toy_scm


@pytest.fixture
def rows():
    generator = torch.Generator().manual_seed(0)
    blocks = [torch.randn(n, 5, generator=generator, dtype=torch.float64) for n in (30, 50, 20)]
    return [block - block.mean(0) for block in blocks]


@pytest.fixture
def weights():
    generator = torch.Generator().manual_seed(1)
    return torch.randn(5, 5, generator=generator, dtype=torch.float64).fill_diagonal_(0) / 2


def covariances_of(rows):
    return torch.stack([x.T @ x / len(x) for x in rows])


def unconstrained(covariances, *constants):
    return Objective(
        covariances, *constants, torch.ones_like(covariances[:, :1]), torch.zeros(5, 5)
    )


def literal_objective(rows, weights, l1, invariance, alpha, rho):
    """Equation 14 from the rows, with the derivative in B left to autograd."""
    total = l1 * weights.abs().sum()
    for x in rows:
        b = torch.ones_like(weights, requires_grad=True)
        loss = (x - x @ (weights * b)).square().sum() / (2 * len(x))
        (derivative,) = torch.autograd.grad(loss, b, create_graph=True)
        total = total + loss + invariance * derivative.square().sum()
    h = torch.matrix_exp(weights * weights).trace() - len(weights)
    return total + alpha * h + rho / 2 * h**2


@pytest.mark.parametrize("constants", [(0, 1, 0, 0), (0.1, 0.7, 2, 3)])
def test_value_and_gradient_are_those_of_the_literal_formula(rows, weights, constants):
    objective = unconstrained(covariances_of(rows), *constants)
    point = objective.at(weights)
    leaf = weights.clone().requires_grad_()
    literal = literal_objective(rows, leaf, *constants)
    smoothing = constants[0] * weights.numel() * L1_SMOOTHING
    assert point.value == pytest.approx(literal.item(), rel=1e-12, abs=smoothing)
    expected = torch.autograd.grad(literal, leaf)[0]
    torch.testing.assert_close(objective.gradient(point), expected, atol=1e-5, rtol=1e-9)


def test_a_targets_rows_are_left_out_of_its_loss_and_gradient(rows, weights):
    counted = torch.ones(3, 1, 5, dtype=torch.float64)
    counted[0, 0, 2] = 0
    objective = Objective(covariances_of(rows), 0, 0.7, 0, 0, counted, torch.zeros(5, 5))
    without = unconstrained(covariances_of(rows[1:]), 0, 0.7, 0, 0)
    ours, expected = (each.gradient(each.at(weights))[:, 2] for each in (objective, without))
    torch.testing.assert_close(ours, expected)


def test_newton_steps_reach_a_stationary_point_in_batches_of_any_size(rows, weights, monkeypatch):
    monkeypatch.setattr(published, "RELATIVE_GAIN", 1e-14)
    objective = unconstrained(covariances_of(rows), 0.0, 0.5, 1.0, 10.0)
    *_, whole = newton_steps(objective, weights, 1 - torch.eye(5))
    assert objective.gradient(whole).fill_diagonal_(0).abs().max() < 1e-4
    assert not whole.weights.diagonal().any()
    monkeypatch.setattr(published, "BATCH_ENTRIES", 2 * 25)
    *_, batched = newton_steps(objective, weights, 1 - torch.eye(5))
    torch.testing.assert_close(batched.weights, whole.weights, atol=1e-6, rtol=0)


def toy_covariances():
    scm = toy_scm()
    loadings = scm.noise_scales[:, :, None] * np.linalg.inv(np.eye(5) - scm.weights)
    return loadings.mT @ loadings


def toy_coefficients(child, parents):
    """(environments, parents): least squares on Table 1's exact covariances."""
    scm = toy_scm()
    causes, effect = [scm.names.index(name) for name in parents], scm.names.index(child)
    covariances = toy_covariances()
    return np.array(
        [np.linalg.solve(c[np.ix_(causes, causes)], c[causes, effect]) for c in covariances]
    )


@pytest.mark.parametrize(
    ("child", "parents", "expected"),
    [("A", "X", [1]), ("Y", "A", [0.25]), ("B", "XY", [1, 0.5]), ("C", "X", [0.5])],
)
def test_the_toys_true_coefficients_agree_across_environments(child, parents, expected):
    np.testing.assert_allclose(toy_coefficients(child, parents), [expected] * 3)


@pytest.mark.parametrize("parents", ["AB", "ABC", "XAB"])
def test_the_toys_coefficients_with_b_causing_y_do_not(parents):
    of_b = toy_coefficients("Y", parents)[:, parents.index("B")]
    assert of_b[0] > 1.3 * of_b[1] > 1.3**2 * of_b[2] > 0


def test_the_penalty_vanishes_on_the_toys_true_graph_and_not_with_b_causing_y():
    scm = toy_scm()
    covariances = torch.tensor(toy_covariances())

    def penalty(weights):
        on, off = (unconstrained(covariances, 0, weight, 0, 0) for weight in (1, 0))
        return on.at(torch.tensor(weights)).value - off.at(torch.tensor(weights)).value

    a, b, y = (scm.names.index(name) for name in "ABY")
    spurious = scm.weights.copy()
    spurious[y, b] = 0
    spurious[:, b] = 0
    spurious[[a, b], y] = toy_coefficients("Y", "AB")[1]
    assert penalty(scm.weights) == pytest.approx(0, abs=1e-12)
    assert penalty(spurious) > 1e-3


def test_lambda_follows_the_trapezoid():
    assert [trapezoid(k, 6) for k in range(7)] == [0, 0.5, 1, 1, 1, 0.5, 0]


@pytest.mark.parametrize("invariance", [0, 1])
def test_a_sparse_graph_is_recovered_in_its_own_units(invariance):
    simulation = simulate(preset="paper-linear", degree=1, rows=1000)
    result = discover(simulation.data, "site", method="published", invariance=invariance)
    assert result.converged
    np.testing.assert_allclose(result.graph.weights(), simulation.graph.weights(), atol=0.08)


def test_the_penalty_lowers_the_error_on_the_papers_simulations():
    simulations = [simulate(preset="paper-linear", variables=20, seed=seed) for seed in range(4)]

    def error(weight):
        fits = (
            discover(w.data, "site", method="published", invariance=weight) for w in simulations
        )
        return sum(
            evaluate(fit, simulation).shd for fit, simulation in zip(fits, simulations, strict=True)
        )

    assert error(1) < error(0)


def test_a_large_column_does_not_end_the_fit_for_the_others():
    simulation = simulate(preset="paper-linear")
    noise = np.random.default_rng(0).normal(0, 1e5, len(simulation.data))
    alone, beside = (
        discover(data, "site", method="published").graph.to_adjacency().iloc[:10, :10] != 0
        for data in (simulation.data, simulation.data.assign(large=noise))
    )
    assert (alone != beside).sum().sum() <= 2


def test_edges_cut_to_break_cycles_are_reported():
    result = discover(simulate(preset="toy").data, "site", method="published", threshold=0)
    cut = result.report["fit"]["edges_cut"]
    assert len(cut) == len(result.graph.edges) == 10
    assert result.graph.to_networkx().has_edge(cut[0]["target"], cut[0]["source"])
    assert result.warnings[0].startswith("Cut 10 edges")


def test_the_weakest_edge_of_a_cycle_is_the_one_cut():
    weights = np.array([[0, -3, 0, 0.1], [0, 0, 1, 0], [2, 0, 0, 0], [0, 0, 0, 0]])
    assert np.argwhere(edges_to_cut(weights)).tolist() == [[1, 2]]


@pytest.mark.parametrize("factor", [1e100, 1e200])
def test_a_loss_that_overflows_is_a_failed_fit(factor):
    data = simulate().data
    data["x1"] *= factor
    with pytest.raises(FitError, match="not finite"):
        discover(data, "site", method="published")


@pytest.mark.gpu
def test_cuda_agrees_with_the_cpu():
    data = simulate(preset="paper-linear", degree=1).data
    cpu, cuda = (discover(data, "site", method="published", device=d) for d in ("cpu", "cuda"))
    assert cuda.report["devices"]["fit"] == "cuda"
    np.testing.assert_allclose(cuda.graph.weights(), cpu.graph.weights(), atol=1e-2)
