"""Equations 2 and 3: each node of a layer as a small network of its parents and its noise.

Shapes use R for restarts, B for rows, N for the layer's nodes, P for their possible parents, and H
for hidden units. The parents end in a row of ones, whose weights are the biases.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

# With inputs of variance 1, weights of this size start tanh units nonlinear but not saturated.
FIRST_WEIGHTS = 0.7


class NodeNetworks(NamedTuple):
    """One layer's mechanisms, each a linear path beside one layer of tanh units."""

    linear: Tensor  # (R, N, P + 1)
    first: Tensor  # (R, N, H, P + 1)
    from_noise: Tensor  # (R, N, H, 1); a column's noise only adds
    last: Tensor  # (R, N, 1, H)
    log_deviation: Tensor  # (R, N, 1)


def node_shapes(n: int, p: int, hidden: int) -> list[tuple[int, ...]]:
    """Those of `NodeNetworks`, less R."""
    return [(n, p + 1), (n, hidden, p + 1), (n, hidden, 1), (n, 1, hidden), (n, 1)]


def split_views(flat: Tensor, shapes: Sequence[tuple[int, ...]]) -> list[Tensor]:
    return list(map(Tensor.view, torch.split(flat, list(map(math.prod, shapes))), shapes))


def mechanism(layer: NodeNetworks, gates: Tensor, parents: Tensor, noise: Tensor | None) -> Tensor:
    """`gates`, (R, N, P + 1), is the mask, with a 1 for the biases."""
    weights = (layer.first * gates[:, :, None]).flatten(1, 2)
    sums = (weights @ parents).view(*layer.first.shape[:3], -1)
    outputs = (layer.linear * gates) @ parents
    if noise is not None:
        sums = torch.addcmul(sums, layer.from_noise, noise[:, :, None])
        outputs = torch.addcmul(outputs, layer.log_deviation.exp(), noise)
    return outputs + (layer.last @ sums.tanh())[:, :, 0]
