"""The DICD penalty as published, on a batch of rows. Shapes are those of `networks`."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dicd_cli.arrays import Places
from dicd_cli.learners.mlp.networks import Architecture, last_hidden_layer, preactivations


class PenaltyBatch(NamedTuple):
    """Rows in blocks of one size: an environment's parts, then those of the next.

    An environment has two parts, drawn independently, or one that holds all of its rows.
    Its loss is Σ weights × (outputs − targets)² / 2 over the rows of a part.
    """

    inputs: Tensor  # (1 or N, K, B)
    membership: Tensor  # (E, B)
    targets: Tensor  # (N, O, B)
    weights: Tensor  # broadcasts to (N, O, B)
    environments: int
    parts: int


def invariance_penalty(
    architecture: Architecture, parameters: Tensor, batch: PenaltyBatch
) -> Tensor:
    """(N,): the DICD penalty of equation 19, Σ_e ‖∂L_e/∂B‖², where B = 1 scales the first layer.

    By the chain rule ∂L_e/∂B is the first layer's weights times their own gradient in environment
    e. The square of a minibatch's gradient is biased upward by its variance, and the product of two
    independent batches' gradients is unbiased. `parameters` must require a gradient.
    """
    layers = architecture.layers(parameters)
    sums = preactivations(layers.first, batch.inputs)
    features = last_hidden_layer(sums.clone(), layers.middle, architecture.activation)
    outputs = layers.last @ features + layers.intercepts @ batch.membership
    (errors,) = torch.autograd.grad(
        outputs, sums, batch.weights * (outputs - batch.targets), create_graph=True
    )
    blocks = batch.environments * batch.parts
    errors = errors.view(len(batch.inputs), -1, blocks, errors.shape[2] // blocks)
    inputs = torch.unflatten(batch.inputs[:, 1:], 2, (blocks, -1))  # B leaves the biases alone.
    weights = layers.first[:, :, 1:]
    gradients = torch.einsum("nhgb,nkgb->gnhk", errors, inputs).reshape(
        batch.environments, batch.parts, *weights.shape
    )
    parts = gradients.unbind(1)
    return (weights.square() * (parts[0] * parts[-1]).sum(0)).sum((1, 2))


def penalty_gradient(
    architecture: Architecture, parameters: Tensor, batch: PenaltyBatch, factors: Tensor
) -> Tensor:
    """The gradient of the networks' penalties, each times its factor."""
    with torch.enable_grad():
        leaf = parameters.detach().requires_grad_()
        total = (factors * invariance_penalty(architecture, leaf, batch)).sum()
        return torch.autograd.grad(total, leaf)[0]


def draw_from_environments(
    environment_of_row: Places, environments: Places, size: int, rng: np.random.Generator
) -> Places:
    """(*environments.shape, size): rows of each listed environment, drawn with replacement."""
    counts = np.bincount(environment_of_row)
    starts = counts.cumsum() - counts
    within = rng.integers(counts[environments, None], size=(*environments.shape, size))
    by_environment = environment_of_row.argsort(kind="stable")
    return np.asarray(by_environment[starts[environments, None] + within])
