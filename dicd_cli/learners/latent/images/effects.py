"""What each latent of a trained image VAE moves, measured by intervention.

A latent takes the value that it has in another image, while every noise term stays. Half of a
child's mean squared change is the variance that the latent moves: its total Sobol effect.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.learners.latent.hierarchy import LEAST_STRENGTH
from dicd_cli.model.image_networks import Networks
from dicd_cli.model.images import spans

# These images leave a strength a sampling error of about 0.02.
PROBE_ROWS = 1000


class Effects(NamedTuple):
    """Of one layer's latents on the nodes one layer down. Each is (parents, children)."""

    slopes: Floats  # the average, in the networks' own units
    strengths: Floats  # the root of the share of the child's variance that is moved


def pixel_variances(images: Floats) -> Floats:
    """Among the values that were seen, and 0 for a pixel with none."""
    variances: Floats = np.ma.masked_invalid(images).var(0).filled(0)
    return variances


def moved_shares(networks: Networks, images: Floats, chosen: Iterable[int]) -> list[float]:
    """For each chosen latent, the share of all pixels' variance that it moves, by any path."""
    latents = networks.latents(noise := networks.noise(images))
    decoded, total = networks.images(latents), pixel_variances(images).sum() or np.inf
    return [
        float(np.square(networks.images(other) - decoded).mean(0).sum() / 2 / total)
        for other in _swapped(networks, noise, latents, chosen)
    ]


def direct_effects(networks: Networks, images: Floats) -> list[Effects]:
    """By layer, from the pixels up. The images must be in random order."""
    latents = networks.latents(noise := networks.noise(images))
    others = list(_swapped(networks, noise, latents, range(networks.vae.latents)))
    decoded = networks.images(latents)
    steps = np.roll(latents, 1, axis=0).T - latents.T
    layers = spans(networks.vae.sizes)
    after = map(networks.images, others[layers[0]])
    effects = [_effects(steps[layers[0]], decoded, after, pixel_variances(images))]
    for below, above in pairwise(layers):
        before, own = latents[:, below], (other[:, below] for other in others[above])
        effects.append(_effects(steps[above], before, own, before.var(0)))
    return effects


def _swapped(
    networks: Networks, noise: Floats, latents: Floats, chosen: Iterable[int]
) -> Iterator[Floats]:
    """For each chosen latent in turn, all of them once it has the value of the image before."""
    for latent in chosen:
        yield networks.intervened(noise, latent, np.roll(latents[:, latent], 1))


def _effects(steps: Floats, before: Floats, afters: Iterator[Floats], variances: Floats) -> Effects:
    """For each parent: its own change in each image, and its children's values after that.

    A swap can give latents that no image has, and so make a child vary more than it does in the
    images. The share is then of that larger variance.
    """
    slopes, shares = np.empty((2, len(steps), len(variances)))
    for parent, (step, after) in enumerate(zip(steps, afters, strict=True)):
        slopes[parent] = step @ (after - before) / (step @ step or 1)
        whole = np.where(variances > 0, np.maximum(variances, after.var(0)), np.inf)
        shares[parent] = np.square(after - before).mean(0) / 2 / whole
    return Effects(slopes, np.sqrt(shares).clip(LEAST_STRENGTH, 1))
