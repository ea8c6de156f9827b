"""What a trained VAE says of its graph: edge strengths, held-out fit and each row's scores."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from dicd_cli.arrays import Floats, Mask
from dicd_cli.learners.latent.columns import standardised
from dicd_cli.learners.latent.held_out import judge_held_out
from dicd_cli.learners.latent.hierarchy import Hierarchy
from dicd_cli.learners.latent.posterior import Trained, posterior
from dicd_cli.learners.latent.training import ROWS_AT_ONCE, Trainer

# Strengths are measured on this many draws from the posterior, over the training rows.
_DRAWS = 6000

# An edge list may not hold a weight of 0, which means no edge.
_LEAST_STRENGTH = 0.001

# Where a child's mean may bend, in deviations of its parent.
_KNOTS = np.array([-1.0, -0.3, 0.3, 1.0])


class Readout(NamedTuple):
    strengths: list[Floats]  # in the shapes of the masks
    scores: Floats  # (rows, latents)
    details: dict[str, Any]
    falling: frozenset[str] = frozenset()  # the nodes that fall as a parent rises

    @classmethod
    def without_latents(cls, rows: int) -> "Readout":
        return cls([], np.empty((rows, 0)), {})


def read_out(trainer: Trainer, trained: Trained, hierarchy: Hierarchy, values: Floats) -> Readout:
    rows = trainer.training[:, torch.arange(_DRAWS, device="cpu") % trainer.training.shape[1]]
    rows = rows + trainer.blur(1, _DRAWS)[0]
    drawn, predicted = posterior(trainer, trained, rows, trainer.draws(trainer.vae.latents, _DRAWS))
    blurs = [trainer.blur_deviations**2, *map(np.zeros, hierarchy.sizes)]
    strengths = [
        _strengths(mask, drawn[layer + 1], drawn[layer], predicted[layer], blurs[layer])
        for layer, mask in enumerate(hierarchy.masks)
    ]
    signs, falling = _orient(hierarchy, drawn, strengths)
    scores = _scores(trainer, trained, values) * signs[:, None]
    details = {"held_out": judge_held_out(trainer, trained, hierarchy), "falling_children": falling}
    return Readout(strengths, scores.T, details, frozenset().union(*falling.values()))


def _strengths(
    mask: Mask, parents: Floats, children: Floats, predicted: Floats, blurs: Floats
) -> Floats:
    """The root of the share of a child's residual variance that each parent removes.

    `blurs` is the variance that blurring added to each child, which is none of its own.
    """
    strengths = np.zeros(mask.shape)
    bends = [_hinges(parent) for parent in standardised(parents)]
    for child, (values, prediction) in enumerate(zip(children, predicted, strict=True)):
        own = np.flatnonzero(mask[:, child])
        with_all = _unexplained(values, [prediction[None], *(bends[each] for each in own)])
        for parent in own:
            without = _unexplained(values, [bends[each] for each in own if each != parent])
            removed = without - with_all
            share = removed / max(without - blurs[child], removed) if removed > 0 else 0
            strengths[parent, child] = max(np.sqrt(share), _LEAST_STRENGTH)
    return strengths


def _hinges(standard: Floats) -> Floats:
    return np.vstack([standard, np.abs(standard - _KNOTS[:, None])])


def _unexplained(values: Floats, features: Sequence[Floats]) -> float:
    design = np.vstack([np.ones(len(values)), *features])
    weights = np.linalg.lstsq(design @ design.T, design @ values)[0]
    return float(np.mean((values - weights @ design) ** 2))


def _orient(
    hierarchy: Hierarchy, drawn: Sequence[Floats], strengths: Sequence[Floats]
) -> tuple[Floats, dict[str, list[str]]]:
    """Turn each latent so that it rises with most of its children, counted by their strengths."""
    signs, falling = [np.ones(len(hierarchy.columns))], {}
    for layer, mask in enumerate(hierarchy.masks):
        parents = standardised(drawn[layer + 1])
        children = standardised(drawn[layer]) * signs[-1][:, None]
        slopes = np.zeros(mask.shape)
        for child, own in enumerate(mask.T):
            slopes[own, child] = np.linalg.lstsq(parents[own].T, children[child])[0]
        signs.append(np.where((np.sign(slopes) * strengths[layer]).sum(1) < 0, -1.0, 1.0))
        names = hierarchy.names(layer)
        for latent, row in zip(
            hierarchy.names(layer + 1), slopes * signs[-1][:, None], strict=True
        ):
            falling[latent] = [names[child] for child in np.flatnonzero(row < 0)]
    return np.concatenate(signs[1:]), falling


def _scores(trainer: Trainer, trained: Trained, values: Floats) -> Floats:
    """Each latent's value at the mean of q(ε | x), standardised."""
    chunks = []
    for start in range(0, values.shape[1], ROWS_AT_ONCE):
        rows = trainer.tensor(values[:, start : start + ROWS_AT_ONCE])
        chunks.append(np.vstack(posterior(trainer, trained, rows)[0][1:]))
    return standardised(np.hstack(chunks).astype(float))
