"""What both MLP methods share: batched networks, and the acyclicity function.

Shapes use N for networks, K for inputs, H for hidden units, O for outputs, B for rows and E for
environments. Inputs are (1, K, B) when all networks share them, and otherwise (N, K, B). Input 0
is the constant 1, so its weights are the first layer's biases.

A step is a few dozen small operations. On a CPU, autograd's bookkeeping and fresh memory would
cost more than their arithmetic, so `Workspace` writes the loss's gradient out.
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


def _tanh(values: Tensor) -> Tensor:
    """On a CPU as 2σ(2x) − 1: on AMD's, MKL's tanh takes ten times as long as a sigmoid."""
    if values.is_cuda:
        return values.tanh_()
    halves = values.mul_(2).sigmoid_()
    # Autograd needs the sigmoid's output as it is.
    out = None if values.requires_grad else values
    return torch.add(_MINUS_ONE, halves, alpha=2, out=out)


_MINUS_ONE = torch.tensor(-1.0, dtype=torch.float32, device="cpu")
TANH = Activation(_tanh, torch.ops.aten.tanh_backward.grad_input)
SIGMOID = Activation(Tensor.sigmoid_, torch.ops.aten.sigmoid_backward.grad_input)


class Layers(NamedTuple):
    """Views of one flat vector: the parameters, or their gradients, rates or decays."""

    first: Tensor  # (N, H, K)
    middle: tuple[tuple[Tensor, Tensor], ...]  # weights (N, H', H) and biases (N, H', 1)
    last: Tensor  # (N, O, H)
    intercepts: Tensor  # (N, O, E)

    def select(self, networks: slice) -> "Layers":
        middle = tuple((weights[networks], biases[networks]) for weights, biases in self.middle)
        return Layers(self.first[networks], middle, self.last[networks], self.intercepts[networks])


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

    def training_bytes(self, rows: int, penalty_rows: int = 0, penalty_parts: int = 0) -> int:
        """About the peak memory of a step. The penalty's rows are in so many parts, or none.

        The factors are measured: the copies of each tensor that Adam and autograd hold at once.
        """
        units, first = sum(self.hidden), self.hidden[0] * self.inputs
        floats = 9 * sum(map(math.prod, self._shapes())) + 2 * units * rows
        if penalty_parts:
            floats += 2 * penalty_parts * first + 6 * units * penalty_rows
        return 4 * self.networks * floats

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


def preactivations(first: Tensor, inputs: Tensor) -> Tensor:
    """(N, H, B): the first layer before its activation function."""
    return (_stacked(first, inputs) @ inputs).view(*first.shape[:2], -1)


def last_hidden_layer(
    sums: Tensor, middle: Sequence[tuple[Tensor, Tensor]], activation: Activation
) -> Tensor:
    """(N, H, B): the last hidden layer. It overwrites `sums`."""
    features = activation.apply(sums)
    for weights, biases in middle:
        features = activation.apply(torch.baddbmm(biases, weights, features))
    return features


class Workspace:
    """The forward and backward pass on batches of one size, in preallocated memory."""

    def __init__(self, architecture: Architecture, parameters: Tensor, rows: int) -> None:
        self.gradient = torch.zeros_like(parameters)
        self._activation = architecture.activation
        self._layers = architecture.layers(parameters)
        self._gradients = architecture.layers(self.gradient)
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
        layers, grads = self._layers, self._gradients
        features, errors = self._features, self._errors
        torch.mm(output_errors.flatten(0, 1), membership.T, out=grads.intercepts.flatten(0, 1))
        torch.bmm(output_errors, features[-1].mT, out=grads.last)
        outer_product = torch.mul if output_errors.shape[1] == 1 else torch.bmm
        outer_product(layers.last.mT, output_errors, out=errors[-1])
        self._activation.chain(errors[-1], features[-1], grad_input=errors[-1])
        for below in reversed(range(len(layers.middle))):
            of_weights, of_biases = grads.middle[below]
            torch.bmm(errors[below + 1], features[below].mT, out=of_weights)
            torch.sum(errors[below + 1], 2, keepdim=True, out=of_biases)
            torch.bmm(layers.middle[below][0].mT, errors[below + 1], out=errors[below])
            self._activation.chain(errors[below], features[below], grad_input=errors[below])
        torch.bmm(_stacked(errors[0], inputs), inputs.mT, out=_stacked(grads.first, inputs))


def _stacked(matrices: Tensor, inputs: Tensor) -> Tensor:
    """Networks that share their inputs act as one tall matrix."""
    return matrices.view(len(inputs), -1, matrices.shape[2])


def matrix_expm1(matrix: Tensor, squarings: int) -> Tensor:
    """(I + S/m)^m − I for m = 2^squarings, which tends to exp(S) − I.

    Its trace is NOTEARS's acyclicity function h, and its transpose plus I is h's gradient. Leaving
    I out keeps the digits of a tiny h. `torch.linalg.matrix_exp` waits for the device, so a CUDA
    graph cannot hold it.
    """
    total: Tensor = matrix / 2**squarings
    for _ in range(squarings):
        total = torch.addmm(total, total, total, beta=2)
    return total
