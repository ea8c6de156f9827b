import pytest
import torch

from dicd_cli.learners.adam import MOMENTUM, SQUARE_MOMENTUM, Adam
from dicd_cli.learners.mlp.networks import SIGMOID, TANH, Architecture, Workspace, matrix_expm1
from dicd_cli.learners.mlp.penalty import PenaltyBatch, invariance_penalty, penalty_gradient

NETWORKS, INPUTS, ENVIRONMENTS, ROWS = 3, 5, 2, 7


def normal(*shape, seed=0):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def one_network(layers, number, first, inputs, membership, function):
    features = function(first @ inputs)
    for weights, biases in layers.middle:
        features = function(weights[number] @ features + biases[number])
    return layers.last[number] @ features + layers.intercepts[number] @ membership


@pytest.fixture(
    params=[
        ((4,), 1, 1, TANH, torch.tanh),
        ((4,), 1, NETWORKS, TANH, torch.tanh),
        ((4, 3, 2), 1, NETWORKS, TANH, torch.tanh),
        ((4,), 2, 1, SIGMOID, torch.sigmoid),
        ((4, 3), 2, 1, SIGMOID, torch.sigmoid),
    ]
)
def case(request):
    hidden, outputs, blocks, activation, function = request.param
    architecture = Architecture(NETWORKS, INPUTS, hidden, activation, outputs, ENVIRONMENTS)
    parameters = normal(len(architecture.zeros("cpu"))).requires_grad_()
    inputs = normal(blocks, INPUTS, ENVIRONMENTS * ROWS, seed=1)
    inputs[:, 0] = 1
    batch = PenaltyBatch(
        inputs=inputs,
        membership=torch.eye(ENVIRONMENTS, dtype=torch.float64).repeat_interleave(ROWS, 1),
        targets=normal(NETWORKS, outputs, ENVIRONMENTS * ROWS, seed=2),
        weights=torch.tensor(1 / ROWS, dtype=torch.float64),
        environments=ENVIRONMENTS,
        parts=1,
    )

    def loss(number, environment, mask=1):
        """L_e of one network, whose first layer's weights, but not its biases, `mask` scales."""
        layers = architecture.layers(parameters)
        first = torch.cat([layers.first[number, :, :1], layers.first[number, :, 1:] * mask], 1)
        own = inputs[number % blocks]
        residuals = one_network(layers, number, first, own, batch.membership, function)
        residuals = (residuals - batch.targets[number])[:, batch.membership[environment] == 1]
        return residuals.square().sum() / (2 * ROWS)

    return architecture, parameters, batch, loss


def test_the_written_gradient_agrees_with_autograd(case):
    architecture, parameters, batch, loss = case
    total = sum(loss(i, e) for i in range(NETWORKS) for e in range(ENVIRONMENTS))
    workspace = Workspace(architecture, parameters.detach(), ENVIRONMENTS * ROWS)
    residuals = workspace.add_outputs(batch.inputs, batch.membership, -batch.targets)
    workspace.backward(batch.inputs, batch.membership, residuals / ROWS)
    torch.testing.assert_close(workspace.gradient, torch.autograd.grad(total, parameters)[0])


def test_the_penalty_is_equation_19_as_written(case):
    architecture, parameters, batch, loss = case
    literal = 0
    for environment in range(ENVIRONMENTS):
        for number in range(NETWORKS):
            mask = torch.ones(architecture.hidden[0], INPUTS - 1).double().requires_grad_()
            (slope,) = torch.autograd.grad(loss(number, environment, mask), mask, create_graph=True)
            literal = literal + slope.square().sum()
    torch.testing.assert_close(invariance_penalty(architecture, parameters, batch).sum(), literal)
    torch.testing.assert_close(
        penalty_gradient(architecture, parameters, batch, torch.tensor(1.0)),
        torch.autograd.grad(literal, parameters)[0],
    )


def test_the_product_of_two_batches_is_unbiased(case):
    architecture, parameters, batch, _ = case
    whole = invariance_penalty(architecture, parameters, batch)
    # Every pair of single rows of each environment, each pair as an environment of its own.
    pairs = torch.cat(
        [torch.cartesian_prod(*[own.nonzero()[:, 0]] * 2) for own in batch.membership]
    )
    drawn = PenaltyBatch(
        *(each[..., pairs.ravel()] for each in batch[:3]), torch.ones(1), len(pairs), parts=2
    )
    torch.testing.assert_close(invariance_penalty(architecture, parameters, drawn) / ROWS**2, whole)


def test_repeated_squaring_tends_to_the_matrix_exponential():
    sizes = normal(6, 6).square() / 4
    exact = torch.linalg.matrix_exp(sizes) - torch.eye(6)
    torch.testing.assert_close(matrix_expm1(sizes, 24), exact, rtol=1e-6, atol=0)
    assert matrix_expm1(sizes.triu(1), 3).trace() == 0


def test_adam_agrees_with_torch_once_its_initial_bias_has_decayed():
    ours, theirs = torch.zeros(3), torch.zeros(3, requires_grad=True)
    adam = Adam(ours)
    reference = torch.optim.Adam([theirs], lr=0.01, betas=(MOMENTUM, SQUARE_MOMENTUM))
    for step in range(900):
        theirs.grad = normal(3, seed=step).float()
        before = ours.clone(), theirs.detach().clone()
        adam.step(theirs.grad.clone(), torch.tensor([0.01, 0.01, 0]))
        reference.step()
    torch.testing.assert_close((ours - before[0])[:2], (theirs.detach() - before[1])[:2])
    assert ours[2] == 0
