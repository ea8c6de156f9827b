"""Batched weighted least squares, with an intercept for each environment."""

import torch
from torch import Tensor

from dicd_cli.learners.mlp.refined.noise import Noise, fit_noise
from dicd_cli.learners.mlp.refined.sample import Environments

# Of an input's own variance. Single precision cannot tell closer dependence from exact.
_RELATIVE_RIDGE = 1e-6
_UNUSED_RIDGE = 1e-9

_REWEIGHTINGS = 3
_OWN_GAIN_SHARE = 1e-3


def regress(inputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """(N, T, K) slopes, from centred inputs (N, K, B) and targets (N, T, B), and weights (N, B)."""
    weighted = inputs * (weights / inputs.shape[2])[:, None]
    sides = (weighted @ targets.mT).double()
    slopes: Tensor = torch.linalg.solve_ex(_steadied(weighted @ inputs.mT), sides)[0]
    return slopes.mT.to(inputs.dtype)


def fit_linear(
    inputs: Tensor, targets: Tensor, varies: Tensor, where: Environments
) -> tuple[Tensor, Noise]:
    """The slopes and the noise of the best linear fit, in which noisy environments count less."""
    weights = where.spread(varies)
    for _ in range(_REWEIGHTINGS if len(where.counts) > 1 else 1):
        slopes = regress(inputs, targets[:, None], weights)
        noise = fit_noise(targets, (slopes @ inputs)[:, 0], varies, where)
        weights = shared_weights(noise)
    return slopes, noise


def shared_weights(noise: Noise) -> Tensor:
    """(N, B): the precisions, of which an environment with a gain of its own keeps little."""
    return torch.where(noise.gains == 1, noise.precisions, noise.precisions * _OWN_GAIN_SHARE)


def own_parts(inputs: Tensor) -> Tensor:
    """(N, K, B): what a linear fit on the other centred inputs leaves of each."""
    precision = torch.linalg.inv_ex(_steadied(inputs @ inputs.mT / inputs.shape[2]))[0]
    mixing: Tensor = precision / precision.diagonal(dim1=1, dim2=2)[:, :, None]
    return mixing.to(inputs.dtype) @ inputs


def _steadied(products: Tensor) -> Tensor:
    products = products.double()
    products.diagonal(dim1=1, dim2=2).mul_(1 + _RELATIVE_RIDGE).add_(_UNUSED_RIDGE)
    return products
