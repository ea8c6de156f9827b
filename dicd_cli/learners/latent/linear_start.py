"""The hierarchy with linear links and Gaussian noise, whose exact posterior starts the VAE."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dicd_cli.arrays import Mask
from dicd_cli.learners.latent.training import Trainer
from dicd_cli.learners.latent.vae import LEAST_DEVIATION
from dicd_cli.model.latent import LatentModel, fit_latent_model

_ROUNDS = 100

# Clear of the VAE's floor, so that the logarithm of what lies above the floor is finite.
_LEAST_NOISE = (2 * LEAST_DEVIATION) ** 2


def linear_fit(trainer: Trainer, masks: Sequence[Mask]) -> LatentModel:
    ends = np.cumsum([0, *trainer.vae.sizes])
    adjacency = np.zeros((ends[-1], ends[-1]), bool)
    for mask, start, middle, end in zip(masks, ends, ends[1:], ends[2:], strict=False):
        adjacency[middle:end, start:middle] = mask
    covariance = trainer.correlations()
    return fit_latent_model(covariance, adjacency, rounds=_ROUNDS, least_noise=_LEAST_NOISE)


def linear_start(trainer: Trainer, masks: Sequence[Sequence[Mask]]) -> Tensor:
    """The VAE's parameters, on the CPU, where each restart is the fit of its own masks."""
    vae, columns = trainer.vae, trainer.vae.sizes[0]
    flat = vae.start(trainer.generator)
    encoder, layers = vae.parts(flat)
    ends = np.cumsum([0, *vae.sizes, 0])
    for restart, own in enumerate(masks):
        model = linear_fit(trainer, own)
        means, covariance = model.posterior()
        deviations = np.sqrt(model.variances)
        among = model.weights[columns:, columns:]
        to_noise = (np.eye(vae.latents) - among.T) / deviations[columns:, None]
        root = np.linalg.cholesky(to_noise @ covariance @ to_noise.T)
        encoder.straight[restart, : vae.latents, :-1] = torch.from_numpy(to_noise @ means)
        encoder.straight[restart, vae.latents :, -1] = torch.from_numpy(np.log(root.diagonal()))
        encoder.coupling[restart] = torch.from_numpy(root / root.diagonal())

        deviations[:columns] -= LEAST_DEVIATION
        for layer, start, middle, end in zip(layers, ends, ends[1:], ends[2:], strict=False):
            weights = model.weights[middle:end, start:middle].T
            layer.straight[restart, :, :-1] = torch.from_numpy(weights)
            layer.log_deviation[restart, :, 0] = torch.from_numpy(np.log(deviations[start:middle]))
    return flat
