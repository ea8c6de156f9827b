"""Many small networks as one batched product, with their gradient written out.

Shapes use N for networks, K for inputs, H for hidden units, O for outputs, B for rows and E for
environments. Inputs are (1, K, B) when all networks share them, and otherwise (N, K, B). Input 0
is the constant 1, so its weights are the first layer's biases.

A step is a few dozen small operations. On a CPU, autograd's bookkeeping and fresh memory would
cost more than their arithmetic, so `Workspace` does without both.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class Activation(NamedTuple):
    apply: Callable[[Tensor], Tensor]  # in place
    chain: Callable[..., Tensor]  # multiplies a gradient by the derivative, given the output


TANH = Activation(Tensor.tanh_, torch.ops.aten.tanh_backward.grad_input)
SIGMOID = Activation(Tensor.sigmoid_, torch.ops.aten.sigmoid_backward.grad_input)


class Layers(NamedTuple):
    """Views of one flat vector: of the parameters, or of anything that there is one of for each."""

    first: Tensor  # (N, H, K)
    middle: tuple[tuple[Tensor, Tensor], ...]  # weights (N, H', H) and biases (N, H', 1)
    last: Tensor  # (N, O, H)
    intercepts: Tensor  # (N, O, E)


@dataclass(frozen=True)
class Architecture:
    networks: int
    inputs: int
    hidden: Sequence[int]
    activation: Activation
    outputs: int = 1
    environments: int = 1

    def zeros(self, device: torch.device) -> Tensor:
        size = self.networks * sum(map(math.prod, self._shapes()))
        return torch.zeros(size, dtype=torch.float32, device=device)

    def layers(self, flat: Tensor) -> Layers:
        shapes = [(self.networks, *shape) for shape in self._shapes()]
        parts = torch.split(flat, [math.prod(shape) for shape in shapes])
        first, *middle, last, intercepts = map(Tensor.view, parts, shapes)
        return Layers(first, tuple(zip(middle[::2], middle[1::2], strict=True)), last, intercepts)

    def _shapes(self) -> list[tuple[int, int]]:
        shapes = [(self.hidden[0], self.inputs)]
        for below, above in itertools.pairwise(self.hidden):
            shapes += [(above, below), (above, 1)]
        return [*shapes, (self.outputs, self.hidden[-1]), (self.outputs, self.environments)]


def first_sums(first: Tensor, inputs: Tensor) -> Tensor:
    """(N, H, B): what the first layer's units receive."""
    return (first.view(len(inputs), -1, first.shape[2]) @ inputs).view(*first.shape[:2], -1)


def top_features(
    sums: Tensor, middle: Sequence[tuple[Tensor, Tensor]], activation: Activation
) -> Tensor:
    """(N, H, B): the last hidden layer. It overwrites `sums`."""
    features = activation.apply(sums)
    for weights, biases in middle:
        features = activation.apply(torch.baddbmm(biases, weights, features))
    return features


class Workspace:
    """The forward and backward pass on batches of one size, in memory that is kept."""

    def __init__(self, architecture: Architecture, parameters: Tensor, rows: int) -> None:
        self.gradient = torch.zeros_like(parameters)
        self._activation = architecture.activation
        self._layers = architecture.layers(parameters)
        self._slopes = architecture.layers(self.gradient)
        shapes = [(architecture.networks, width, rows) for width in architecture.hidden]
        self._features = [parameters.new_empty(shape) for shape in shapes]
        self._errors = [parameters.new_empty(shape) for shape in shapes]

    def add_outputs(self, inputs: Tensor, membership: Tensor, total: Tensor) -> Tensor:
        """Add the outputs to `total`, (N, O, B). `membership`, (E, B), marks rows' environments."""
        layers, features = self._layers, self._features
        torch.bmm(_stacked(layers.first, inputs), inputs, out=_stacked(features[0], inputs))
        self._activation.apply(features[0])
        for below, (weights, biases) in enumerate(layers.middle):
            torch.baddbmm(biases, weights, features[below], out=features[below + 1])
            self._activation.apply(features[below + 1])
        total.flatten(0, 1).addmm_(layers.intercepts.flatten(0, 1), membership)
        return total.baddbmm_(layers.last, features[-1])

    def backward(self, inputs: Tensor, membership: Tensor, output_errors: Tensor) -> None:
        """Fill `gradient`, from the loss's derivative in the outputs that were last added."""
        layers, slopes, features, errors = self._layers, self._slopes, self._features, self._errors
        torch.mm(output_errors.flatten(0, 1), membership.T, out=slopes.intercepts.flatten(0, 1))
        torch.bmm(output_errors, features[-1].mT, out=slopes.last)
        outer_product = torch.mul if output_errors.shape[1] == 1 else torch.bmm
        outer_product(layers.last.mT, output_errors, out=errors[-1])
        self._activation.chain(errors[-1], features[-1], grad_input=errors[-1])
        for below in reversed(range(len(layers.middle))):
            of_weights, of_biases = slopes.middle[below]
            torch.bmm(errors[below + 1], features[below].mT, out=of_weights)
            torch.sum(errors[below + 1], 2, keepdim=True, out=of_biases)
            torch.bmm(layers.middle[below][0].mT, errors[below + 1], out=errors[below])
            self._activation.chain(errors[below], features[below], grad_input=errors[below])
        torch.bmm(_stacked(errors[0], inputs), inputs.mT, out=_stacked(slopes.first, inputs))


def _stacked(matrices: Tensor, inputs: Tensor) -> Tensor:
    """Networks that share their inputs act as one tall matrix."""
    return matrices.view(len(inputs), -1, matrices.shape[2])
