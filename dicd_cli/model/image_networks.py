"""The networks of the image model: a convolutional encoder and decoder around layered latents.

    image -> encoder -> noise ε -> node networks, from the top down -> lowest latents -> decoder

Shapes use B for images, L for all latents, and P and N for a layer's parents and children. Latents
are in the order of their layers, from the pixels up. An image is (B, height, width), from 0 to 1.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dicd_cli.arrays import Floats, Mask
from dicd_cli.model.node_networks import (
    FIRST_WEIGHTS,
    NodeNetworks,
    mechanism,
    node_shapes,
    split_views,
)
from dicd_cli.model.torch_setup import full_precision

# Tuned for accuracy against time: the channels after each convolution, the units of the dense
# layer beside them, and those of a latent's own network. A saved model depends on all three.
_CHANNELS = (16, 32)
_DENSE_UNITS = 256
_NODE_UNITS = 16

# Each of the two convolutions halves both sides, so an image is padded to a multiple of this.
_SHRINKAGE = 4
_KERNEL = 4

# A posterior need be no wider than its prior of 1. This keeps a wild step from overflowing.
_MOST_LOG_DEVIATION = 1.0

# Posteriors start narrow, or the decoder would learn to ignore the noise before it means anything.
_FIRST_LOG_DEVIATION = -2.0

_FILLING_ROUNDS = 3  # More change the scores of an image with gaps very little.
_ROWS_AT_ONCE = 250  # Their feature maps then stay in the processor's cache.


class Weights(NamedTuple):
    """Of a convolution or a dense layer."""

    weight: Tensor
    bias: Tensor


class Parts(NamedTuple):
    encoder: list[Weights]  # two convolutions, then two dense layers
    decoder: list[Weights]  # two dense layers, then two transposed convolutions
    nodes: list[NodeNetworks]  # of each layer below the top. A top latent is its own noise.


class ImageVae:
    """`sizes` counts each layer's latents. Parameters are one flat vector."""

    def __init__(self, shape: tuple[int, int], sizes: Sequence[int]) -> None:
        self.shape, self.sizes, self.latents = shape, tuple(sizes), sum(sizes)
        (few, many), units, kernel = _CHANNELS, _DENSE_UNITS, (_KERNEL, _KERNEL)
        self._coarse = tuple(math.ceil(side / _SHRINKAGE) for side in shape)
        features, outputs = many * math.prod(self._coarse), 2 * self.latents
        self._shapes: list[tuple[int, ...]] = [
            *((few, 1, *kernel), (few,), (many, few, *kernel), (many,)),
            *((units, features), (units,), (outputs, units), (outputs,)),
            *((units, sizes[0]), (units,), (features, units), (features,)),
            *((many, few, *kernel), (few,), (few, 1, *kernel), (1,)),
        ]
        self._own = len(self._shapes)
        for n, p in pairwise(sizes):
            self._shapes += [(1, *each) for each in node_shapes(n, p, _NODE_UNITS)]
        self.size = sum(map(math.prod, self._shapes))

    def parts(self, flat: Tensor) -> Parts:
        views, own, each = split_views(flat, self._shapes), self._own, len(NodeNetworks._fields)
        layers = list(map(Weights, views[:own:2], views[1:own:2]))
        nodes = [NodeNetworks(*views[at : at + each]) for at in range(own, len(views), each)]
        return Parts(layers[: len(layers) // 2], layers[len(layers) // 2 :], nodes)

    def start(self, generator: torch.Generator) -> Tensor:
        """Random parameters, on the CPU."""
        flat = torch.zeros(self.size, dtype=torch.float32, device="cpu")
        parts = self.parts(flat)
        for layer in (*parts.encoder, *parts.decoder):
            layer.weight.normal_(0, layer.weight[0].numel() ** -0.5, generator=generator)
        parts.encoder[-1].bias[self.latents :] = _FIRST_LOG_DEVIATION
        for nodes in parts.nodes:
            for weights in (nodes.linear, nodes.first, nodes.from_noise):
                weights.normal_(0, FIRST_WEIGHTS, generator=generator)
        return flat

    def encode(self, parts: Parts, images: Tensor) -> tuple[Tensor, Tensor]:
        """The means and log deviations of q(ε | x), each (B, L). `images` are less their mean."""
        first, second, dense, last = parts.encoder
        below, beside = (-side % _SHRINKAGE for side in self.shape)
        maps = functional.pad(images, (0, beside, 0, below))[:, None]
        for layer in (first, second):
            maps = functional.conv2d(maps, *layer, stride=2, padding=1).relu()
        units = functional.linear(maps.flatten(1), *dense).relu()
        means, log_deviations = functional.linear(units, *last).chunk(2, 1)
        return means, log_deviations.clamp(max=_MOST_LOG_DEVIATION)

    def propagate(
        self, parts: Parts, masks: Sequence[Tensor], noise: Tensor, held: Tensor | None = None
    ) -> Tensor:
        """Equation 2: the latents, (B, L), from their noise. `masks` are (P, N).

        `held`, (B, L), is an intervention: it sets the latents wherever it is not NaN.
        """
        values: list[Tensor] = []
        for layer, own in reversed(list(enumerate(torch.split(noise.T, list(self.sizes))))):
            if values:
                parents = functional.pad(values[0], (0, 0, 0, 1), value=1.0)
                gates = functional.pad(masks[layer].T, (0, 1), value=1.0)
                own = mechanism(parts.nodes[layer], gates[None], parents[None], own[None])[0]
            if held is not None:
                given = torch.split(held.T, list(self.sizes))[layer]
                own = torch.where(given.isnan(), own, given)
            values.insert(0, own)
        return torch.cat(values).T

    def decode(self, parts: Parts, latents: Tensor) -> Tensor:
        """Equation 3: the logits of the pixels' means. Only the lowest latents are read."""
        first, dense, second, last = parts.decoder
        units = functional.linear(latents[:, : self.sizes[0]], *first).relu()
        maps = functional.linear(units, *dense).relu().view(len(units), -1, *self._coarse)
        maps = functional.conv_transpose2d(maps, *second, stride=2, padding=1).relu()
        logits = functional.conv_transpose2d(maps, *last, stride=2, padding=1)
        return logits[:, 0, : self.shape[0], : self.shape[1]]


class Networks:
    """A trained VAE on the CPU, for arrays of any length. An image is a row of pixels here."""

    def __init__(
        self, vae: ImageVae, parameters: Floats, masks: Sequence[Mask], mean_image: Floats
    ) -> None:
        self.vae, self.parameters, self.masks, self.mean_image = vae, parameters, masks, mean_image
        self._parts, self._gates = vae.parts(_tensor(parameters)), list(map(_tensor, masks))

    def noise(self, images: Floats) -> Floats:
        """The mean of q(ε | x). A gap is NaN, and takes what the other pixels imply for it."""
        noise, gappy = self._encode(images), np.flatnonzero(np.isnan(images).any(1))
        for start in range(0, len(gappy), _ROWS_AT_ONCE):
            own = images[rows := gappy[start : start + _ROWS_AT_ONCE]]
            for _ in range(_FILLING_ROUNDS):
                implied = self.images(self.latents(noise[rows]))
                noise[rows] = self._encode(np.where(np.isnan(own), implied, own))
        return noise

    def latents(self, noise: Floats, held: Floats | None = None) -> Floats:
        held = np.full(noise.shape, np.nan) if held is None else held
        return _in_batches(partial(self.vae.propagate, self._parts, self._gates), noise, held)

    def intervened(self, noise: Floats, latent: int, values: Floats) -> Floats:
        """The latents when one is set to these values. Only its descendants follow."""
        held = np.full(noise.shape, np.nan)
        held[:, latent] = values
        return self.latents(noise, held)

    def images(self, latents: Floats) -> Floats:
        return _in_batches(lambda x: self.vae.decode(self._parts, x).sigmoid().flatten(1), latents)

    def _encode(self, images: Floats) -> Floats:
        """A gap counts as the mean image's pixel."""

        def encode(batch: Tensor) -> Tensor:
            centred = (batch - _tensor(self.mean_image)).nan_to_num().view(-1, *self.vae.shape)
            return self.vae.encode(self._parts, centred)[0]

        return _in_batches(encode, images)


def _tensor(values: Floats | Mask) -> Tensor:
    return torch.from_numpy(np.array(values, np.float32, order="C"))


def _in_batches(function: Callable[..., Tensor], *arrays: Floats) -> Floats:
    starts = range(0, len(arrays[0]), _ROWS_AT_ONCE)
    batches = ([_tensor(each[at : at + _ROWS_AT_ONCE]) for each in arrays] for at in starts)
    with full_precision():
        return np.concatenate([function(*batch).numpy() for batch in batches], dtype=float)
