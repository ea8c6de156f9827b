"""Random functions of a variable's parents. Each maps (rows, inputs) to (rows,)."""

from dataclasses import dataclass

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.simulation.nonlinear_world import Function
from dicd_cli.simulation.weights import WEIGHT_RANGE, signed

PAPER_UNITS = 100

# The rest is for parents of variance 1.
NETWORK_UNITS = 10
BIAS_RANGE = (-2.0, 2.0)  # without biases a network of tanh units is an odd function
FREQUENCY_RANGE = (1.0, 2.5)  # about half a period to one and a half, within two deviations
CENTRE_RANGE = (-1.0, 1.0)  # the parabola turns where there are rows
THRESHOLD_QUANTILES = (0.2, 0.8)  # both levels of a step occur, however skewed the parent is


@dataclass(frozen=True, eq=False)
class Network:
    activation: Function
    first: Floats  # (inputs, units)
    biases: Floats  # (units,)
    second: Floats  # (units,)

    def __call__(self, inputs: Floats) -> Floats:
        return self.activation(inputs @ self.first + self.biases) @ self.second


def paper_network(inputs: int, rng: np.random.Generator) -> Network:
    return _network(_sigmoid, inputs, np.zeros(PAPER_UNITS), rng)


def random_network(inputs: int, rng: np.random.Generator) -> Network:
    return _network(np.tanh, inputs, rng.uniform(*BIAS_RANGE, NETWORK_UNITS), rng)


def random_curve(parent: Floats, rng: np.random.Generator) -> Function:
    """A sine, a square or a step of one input, of which `parent` is a sample."""
    curves = (_sine(rng), _square(rng), _step(parent, rng))
    return curves[rng.integers(len(curves))]


def _network(
    activation: Function, inputs: int, biases: Floats, rng: np.random.Generator
) -> Network:
    first = signed(WEIGHT_RANGE, (inputs, len(biases)), rng)
    return Network(activation, first, biases, signed(WEIGHT_RANGE, biases.shape, rng))


def _sigmoid(values: Floats) -> Floats:
    # 1 / (1 + exp(−x)), in a form that cannot overflow
    return np.asarray((1 + np.tanh(values / 2)) / 2)


def _sine(rng: np.random.Generator) -> Function:
    frequency, phase = rng.uniform(*FREQUENCY_RANGE), rng.uniform(0, 2 * np.pi)
    return lambda inputs: np.sin(frequency * inputs[:, 0] + phase)


def _square(rng: np.random.Generator) -> Function:
    centre = rng.uniform(*CENTRE_RANGE)
    return lambda inputs: np.square(inputs[:, 0] - centre)


def _step(parent: Floats, rng: np.random.Generator) -> Function:
    threshold = np.quantile(parent, rng.uniform(*THRESHOLD_QUANTILES))
    return lambda inputs: (inputs[:, 0] > threshold).astype(np.float64)
