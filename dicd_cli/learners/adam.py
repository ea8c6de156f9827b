"""Adam on one flat vector, with a rate for each parameter that stays on the device.

torch.optim takes longer to import, and to step, than these few lines.
"""

import torch
from torch import Tensor

MOMENTUM = 0.9
SQUARE_MOMENTUM = 0.99

# Adam's ε, squared. Added to the squares, it also keeps them from the slow denormal range.
_EPSILON_SQUARED = 1e-16


class Adam:
    """`speeds`, if given, multiplies each parameter's rate."""

    def __init__(self, parameters: Tensor, speeds: Tensor | None = None) -> None:
        self._parameters, self._speeds = parameters, speeds
        self._mean = torch.zeros_like(parameters)
        self._square = torch.zeros_like(parameters)
        self._epsilon = parameters.new_full((1,), _EPSILON_SQUARED)

    def step(self, gradient: Tensor, rates: Tensor) -> None:
        """It overwrites `gradient`. A rate of 0 holds a parameter still.

        The averages start at 0 and are not corrected for it: a schedule's warm-up covers that.
        """
        self._mean.lerp_(gradient, 1 - MOMENTUM)
        torch.addcmul(self._epsilon, gradient, gradient, out=gradient)
        self._square.lerp_(gradient, 1 - SQUARE_MOMENTUM)
        torch.rsqrt(self._square, out=gradient).mul_(rates)
        if self._speeds is not None:
            gradient.mul_(self._speeds)
        self._parameters.addcmul_(self._mean, gradient, value=-1)
