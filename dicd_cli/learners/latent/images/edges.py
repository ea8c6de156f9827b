"""From a trained image VAE to its graph: the latents in use, their order and signs, the edges."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.graph.graph import Edge
from dicd_cli.learners.latent.hierarchy import Hierarchy
from dicd_cli.learners.latent.images.effects import (
    Effects,
    direct_effects,
    pixel_variances,
)
from dicd_cli.learners.latent.published import compact
from dicd_cli.model.image_networks import Networks
from dicd_cli.model.images import spans

# A pixel with under this share of the pixels' mean variance is background, and gets no edge.
_BACKGROUND_SHARE = 0.1

# A pixel's edges are from its strongest latent and from any that is nearly as strong, if they move
# 4% of its variance. Tuned: a pixel then has one or two.
_NEARLY = 0.9
_WEAK = 0.2

_LEAST_WEIGHT = 1e-6  # A weight of 0 would mean no edge.


class Structure(NamedTuple):
    hierarchy: Hierarchy
    places: Places  # of its latents, among the networks'
    effects: list[Effects]  # in the shapes of its masks

    def signs(self) -> Floats:
        """For each latent, the one that makes most of its weights positive, by strength."""
        signs = [np.ones(pixels := len(self.hierarchy.columns))]
        for mask, (slopes, strengths) in zip(self.hierarchy.masks, self.effects, strict=True):
            balance = (mask * np.sign(slopes) * strengths) @ signs[-1]
            signs.append(np.where(balance < 0, -1.0, 1.0))
        return np.concatenate(signs)[pixels:]

    def edges(self, scales: Floats, pixel_range: float) -> tuple[Edge, ...]:
        """A weight is in units of scores, which have these `scales`, and of the table's pixels."""
        hierarchy, edges = self.hierarchy, []
        units = [np.full(len(hierarchy.columns), 1 / pixel_range)]
        units += [scales[span] for span in spans(hierarchy.sizes)]
        for layer, (slopes, strengths) in enumerate(self.effects):
            above, below = hierarchy.names(layer + 1), hierarchy.names(layer)
            weights = slopes * units[layer + 1][:, None] / units[layer]
            for parent, child in np.argwhere(hierarchy.masks[layer]):
                weight, strength = float(weights[parent, child]), float(strengths[parent, child])
                edges.append(Edge(above[parent], below[child], weight or _LEAST_WEIGHT, strength))
        return tuple(edges)


def find_structure(
    networks: Networks, is_alive: Mask, images: Floats, pixels: Sequence[str]
) -> Structure:
    """`is_alive` is of the lowest latents. The images must be in random order."""
    effects = direct_effects(networks, images)
    to_pixels = _pixel_mask(effects[0].strengths, pixel_variances(images), is_alive)
    masks, used = compact([to_pixels, *networks.masks])
    layers = zip(spans(networks.vae.sizes), used[1:], strict=False)
    places = np.array([span.start + each for span, own in layers for each in own], np.intp)
    kept = [
        Effects(*(each[np.ix_(above, below)] for each in own))
        for own, (below, above) in zip(effects, pairwise(used), strict=False)
    ]
    return Structure(Hierarchy(tuple(pixels), masks), places, kept)


def _pixel_mask(strengths: Floats, variances: Floats, is_alive: Mask) -> Mask:
    """The edges that stand for the decoder, in which every lowest latent reaches every pixel.

    Each latent that `is_alive` is also the only parent of two pixels at which it is strong.
    """
    is_shown = variances >= _BACKGROUND_SHARE * variances.mean()
    strengths = strengths * is_shown * is_alive[:, None]
    mask: Mask = strengths >= np.maximum(_NEARLY * strengths.max(0), _WEAK)
    owners = np.flatnonzero(is_alive).repeat(2)
    # Relative to a pixel's strongest latent, so that this overrules as few edges as it can.
    merits = strengths**2 / np.maximum(strengths.max(0), _WEAK) + (variances > 0)
    rows, pixels = linear_sum_assignment(merits[owners], maximize=True)
    mask[:, pixels] = False
    mask[owners[rows], pixels] = True
    return mask
