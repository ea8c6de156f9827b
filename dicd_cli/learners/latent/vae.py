"""Equations 2 to 4: a VAE whose decoder is the layered model, for several restarts at once.

Shapes use R for restarts, B for rows, D for columns, L for all latents, and H for hidden units.
Within a layer N counts the children and P their possible parents. Every input ends in a row of
ones, whose weights are the biases.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dicd_cli.model.node_networks import (
    FIRST_WEIGHTS,
    NodeNetworks,
    mechanism,
    node_shapes,
    split_views,
)
from dicd_cli.model.sem import Sem

# Without a floor, a latent that copies one column would make the likelihood unbounded.
LEAST_DEVIATION = 0.05

# A posterior need be no wider than its prior of 1. A cap of e keeps a wild step from overflowing.
_MOST_LOG_DEVIATION = 1.0


class Encoder(NamedTuple):
    """q(ε | x): a Gaussian with the mean and log deviations that a network gives for each row.

    A parent's noise and its child's explain the same columns, so they trade off. `coupling`
    correlates them: without it the bound would be tightest for strengths that are wrong.
    """

    linear: Tensor  # (R, 2L, D + 1)
    first: Tensor  # (R, H, D + 1)
    last: Tensor  # (R, 2L, H)
    coupling: Tensor  # (R, L, L), of which only the part below the diagonal counts


class Pass(NamedTuple):
    """Lists go by layer, from the columns up."""

    elbo: Tensor  # (R, B), less the constant D/2 log 2π
    values: list[Tensor]  # (R, N, B)
    predictions: list[Tensor]  # (R, N, B), for the columns alone unless all are asked for
    noise: Tensor  # ε: (R, L, B)


class Vae:
    """`sizes` counts the columns and then each layer's latents. Parameters are one flat vector."""

    def __init__(self, sizes: Sequence[int], restarts: int, hidden: int) -> None:
        self.sizes, self.restarts, self.latents = tuple(sizes), restarts, sum(sizes[1:])
        inputs, outputs, wide = sizes[0] + 1, 2 * self.latents, 2 * hidden
        shapes: list[tuple[int, ...]] = [(outputs, inputs), (wide, inputs), (outputs, wide)]
        shapes.append((self.latents, self.latents))
        for n, p in zip(sizes, [*sizes[1:], 0], strict=True):
            shapes += node_shapes(n, p, hidden)
        self._shapes = [(restarts, *shape) for shape in shapes]
        self.size = sum(map(math.prod, self._shapes))
        # Of a pass without gradients, which holds a layer's units before and after tanh.
        self.bytes_a_row = 4 * 2 * restarts * sum(sizes) * hidden

    def parts(self, flat: Tensor) -> tuple[Encoder, list[NodeNetworks]]:
        views = split_views(flat, self._shapes)
        own, each = len(Encoder._fields), len(NodeNetworks._fields)
        layers = [NodeNetworks(*views[at : at + each]) for at in range(own, len(views), each)]
        return Encoder(*views[:own]), layers

    def start(self, models: Sequence[Sem], generator: torch.Generator) -> Tensor:
        """Parameters, on the CPU, at which each restart is its linear model.

        That model's posterior is exact, so only the nonlinear part is left to learn. The hidden
        units are random, and their outputs start at 0.
        """
        flat = torch.zeros(self.size, dtype=torch.float32, device="cpu")
        encoder, layers = self.parts(flat)
        encoder.first.normal_(0, self.sizes[0] ** -0.5, generator=generator)
        for layer in layers:
            layer.first.normal_(0, FIRST_WEIGHTS, generator=generator)
            layer.from_noise.normal_(0, FIRST_WEIGHTS, generator=generator)

        columns, ends = self.sizes[0], np.cumsum([0, *self.sizes, 0])
        for restart, model in enumerate(models):
            (means,), (covariance,) = model.posterior
            weights, deviations = model.weights[0], np.sqrt(model.variances[0])
            among = weights[columns:, columns:]
            to_noise = (np.eye(self.latents) - among.T) / deviations[columns:, None]
            root = np.linalg.cholesky(to_noise @ covariance @ to_noise.T)
            encoder.linear[restart, : self.latents, :-1] = torch.from_numpy(to_noise @ means.T)
            encoder.linear[restart, self.latents :, -1] = torch.from_numpy(np.log(root.diagonal()))
            encoder.coupling[restart] = torch.from_numpy(root / root.diagonal())

            deviations[:columns] -= LEAST_DEVIATION
            for layer, low, middle, high in zip(layers, ends, ends[1:], ends[2:], strict=False):
                own = slice(low, middle)
                layer.linear[restart, :, :-1] = torch.from_numpy(weights[middle:high, own].T)
                layer.log_deviation[restart, :, 0] = torch.from_numpy(np.log(deviations[own]))
        return flat

    def run(
        self,
        flat: Tensor,
        masks: Sequence[Tensor],
        rows: Tensor,
        draws: Tensor,
        predict_all: bool = False,
    ) -> Pass:
        """`masks` are (R, P, N), `rows` is (D, B), and `draws` is (L, B) of N(0, 1)."""
        encoder, layers = self.parts(flat)
        ones = rows.new_ones(self.restarts, 1, rows.shape[1])
        inputs = torch.cat([rows, ones[0]])
        outputs = torch.baddbmm(
            encoder.linear @ inputs, encoder.last, (encoder.first @ inputs).tanh()
        )
        means, log_deviations = torch.split(outputs, self.latents, 1)
        log_deviations = log_deviations.clamp(max=_MOST_LOG_DEVIATION)
        spread = log_deviations.exp() * draws
        noise = torch.baddbmm(means + spread, encoder.coupling.tril(-1), spread)

        values: list[Tensor] = []
        predictions: list[Tensor] = []
        parents, gates = ones, ones.new_ones(self.restarts, self.sizes[-1], 1)
        steps = zip(layers[1:], torch.split(noise, list(self.sizes[1:]), 1), masks, strict=True)
        for layer, own, mask in reversed(list(steps)):
            values.insert(0, mechanism(layer, gates, parents, own))  # equation 2
            if predict_all:
                predictions.insert(0, mechanism(layer, gates, parents, None))
            parents = torch.cat([values[0], ones], 1)
            gates = torch.nn.functional.pad(mask.mT, (0, 1), value=1.0)
        predictions.insert(0, mechanism(layers[0], gates, parents, None))  # equation 3

        deviations = LEAST_DEVIATION + layers[0].log_deviation.exp()
        terms = torch.cat([(rows - predictions[0]) / deviations, noise], 1)
        entropy = log_deviations.sum(1) + draws.square().sum(0) / 2
        elbo = entropy - terms.square().sum(1) / 2 - deviations.log().sum(1)  # equation 4
        return Pass(elbo, [rows.expand_as(predictions[0]), *values], predictions, noise)
