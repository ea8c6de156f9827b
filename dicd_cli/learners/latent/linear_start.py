"""The hierarchy with straight links and Gaussian noise, fitted by EM from the correlations.

Its posterior is exact, so the VAE can start there and has only the bends left to learn.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor

from dicd_cli.arrays import Floats, Mask
from dicd_cli.learners.latent.hierarchy import pure_children
from dicd_cli.learners.latent.training import Trainer
from dicd_cli.learners.latent.vae import LEAST_DEVIATION

_ROUNDS = 100

# EM first takes each latent as the sum of its children, with this much variance left unknown.
# With none it would stay there.
_FIRST_NOISE = 0.3

# Clear of the VAE's floor, so that the logarithm of what lies above the floor is finite.
_LEAST_NOISE = (2 * LEAST_DEVIATION) ** 2


class _Model(NamedTuple):
    weights: Floats  # (columns + latents, latents): a node is its row times the latents, plus noise
    variances: Floats  # of that noise


def linear_start(trainer: Trainer, masks: Sequence[Sequence[Mask]]) -> Tensor:
    """The VAE's parameters, on the CPU, where each restart is the fit of its own masks."""
    vae, correlations = trainer.vae, trainer.correlations()
    columns = len(correlations)
    flat = vae.start(trainer.generator)
    encoder, layers = vae.parts(flat)
    ends = np.cumsum([0, *vae.sizes, 0])
    for restart, own in enumerate(masks):
        model = _fit(own, correlations)
        means, covariance, to_noise = _posterior(model, columns)
        root = np.linalg.cholesky(to_noise @ covariance @ to_noise.T)
        encoder.straight[restart, : vae.latents, :-1] = torch.from_numpy(to_noise @ means)
        encoder.straight[restart, vae.latents :, -1] = torch.from_numpy(np.log(root.diagonal()))
        encoder.coupling[restart] = torch.from_numpy(root / root.diagonal())

        deviations = np.sqrt(model.variances)
        deviations[:columns] -= LEAST_DEVIATION
        for layer, start, middle, end in zip(layers, ends, ends[1:], ends[2:], strict=False):
            weights = model.weights[start:middle, middle - columns : end - columns]
            layer.straight[restart, :, :-1] = torch.from_numpy(weights)
            layer.log_deviation[restart, :, 0] = torch.from_numpy(np.log(deviations[start:middle]))
    return flat


def implied_covariance(trainer: Trainer, masks: Sequence[Mask]) -> Floats:
    """Among the columns, in the linear fit of these masks."""
    model, columns = _fit(masks, trainer.correlations()), trainer.vae.sizes[0]
    loadings, above = np.split(model.weights, [columns])
    effects = loadings @ np.linalg.inv(np.eye(len(above)) - above)
    shared: Floats = effects * model.variances[columns:] @ effects.T
    return shared + np.diag(model.variances[:columns])


def _fit(masks: Sequence[Mask], correlations: Floats) -> _Model:
    columns = len(correlations)
    edges = block_diag(*(mask.T for mask in masks)).astype(bool)
    edges = np.pad(edges, ((0, len(masks[-1])), (0, 0)))
    means = _sums_of_children(masks, correlations)
    covariance = _FIRST_NOISE * np.eye(len(means))
    for _ in range(_ROUNDS):
        among = means @ correlations @ means.T + covariance
        scales = np.sqrt(among.diagonal())  # A latent's unit is free: it gets variance 1.
        among /= np.outer(scales, scales)
        cross = np.vstack([correlations @ means.T / scales, among])
        model = _regress(np.append(correlations.diagonal(), among.diagonal()), cross, among, edges)
        means, covariance, _ = _posterior(model, columns)
    return model


def _sums_of_children(masks: Sequence[Mask], correlations: Floats) -> Floats:
    """(latents, columns): each latent as the first principal component of its pure children."""
    layers = [np.eye(len(correlations))]
    for mask in masks:
        sums = []
        for pure in pure_children(mask):
            children = layers[-1][pure]
            variances, directions = np.linalg.eigh(children @ correlations @ children.T)
            sums.append(directions[:, -1] @ children / np.sqrt(variances[-1]))
        layers.append(np.array(sums))
    return np.vstack(layers[1:])


def _regress(squares: Floats, cross: Floats, among: Floats, edges: Mask) -> _Model:
    """Every node on its parents, from their expected products."""
    counts = edges.sum(1)
    weights = np.where(edges, cross, 0)
    for node in np.flatnonzero(counts > 1):
        own = edges[node]
        weights[node, own] = np.linalg.solve(among[np.ix_(own, own)], cross[node, own])
    return _Model(weights, np.maximum(squares - (weights * cross).sum(1), _LEAST_NOISE))


def _posterior(model: _Model, columns: int) -> tuple[Floats, Floats, Floats]:
    """The latents' means as weights on the columns, their covariance, and their map to ε."""
    loadings, above = np.split(model.weights, [columns])
    to_noise = (np.eye(len(above)) - above) / np.sqrt(model.variances[columns:, None])
    weighted = loadings.T / model.variances[:columns]
    covariance = np.linalg.inv(to_noise.T @ to_noise + weighted @ loadings).astype(float)
    return covariance @ weighted, covariance, to_noise
