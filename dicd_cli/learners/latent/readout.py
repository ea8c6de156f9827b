"""What a trained VAE says of its graph: edge strengths, held-out fit and each row's scores."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dicd_cli.learners.latent.hierarchy import Hierarchy, Mask
from dicd_cli.learners.latent.training import Trainer
from dicd_cli.tables.moments import Floats, Places

# Strengths are measured on this many draws from the posterior, over the training rows.
_DRAWS = 6000
_ROWS_AT_ONCE = 2000

# An edge list may not hold a weight of 0, which means no edge.
_LEAST_STRENGTH = 0.001

_KNOTS = np.array([-1.0, -0.3, 0.3, 1.0])


class Trained(NamedTuple):
    flat: Tensor
    masks: Sequence[Tensor]  # (R, P, N)
    restart: int
    used: Sequence[Places]  # for each layer, the VAE's nodes that are the hierarchy's, in its order


class Readout(NamedTuple):
    strengths: list[Floats]  # in the shapes of the masks
    scores: Floats  # (rows, latents)
    details: dict[str, Any]


def read_out(trainer: Trainer, trained: Trained, hierarchy: Hierarchy, values: Floats) -> Readout:
    rows = trainer.training[:, torch.arange(_DRAWS, device="cpu") % trainer.training.shape[1]]
    drawn, predicted = _posterior(
        trainer, trained, rows, trainer.draws(trainer.vae.latents, _DRAWS)
    )
    strengths = [
        _strengths(mask, drawn[layer + 1], drawn[layer], predicted[layer])
        for layer, mask in enumerate(hierarchy.masks)
    ]
    signs, falling = _orient(hierarchy, drawn, strengths)
    scores = _scores(trainer, trained, values) * signs[:, None]
    return Readout(strengths, scores.T, {**_held_out(trainer, trained, hierarchy), **falling})


def _posterior(
    trainer: Trainer, trained: Trained, rows: Tensor, draws: Tensor
) -> tuple[list[Floats], list[Floats]]:
    """By layer: the nodes' values, and what their parents predict of them."""
    passes = [
        trainer.vae.run(trained.flat, trained.masks, rows[:, at], draws[:, at], whole=True)
        for at in (slice(s, s + _ROWS_AT_ONCE) for s in range(0, rows.shape[1], _ROWS_AT_ONCE))
    ]

    def joined(chunks: Sequence[list[Tensor]]) -> list[Floats]:
        return [
            torch.cat([chunk[layer][trained.restart] for chunk in chunks], 1).cpu().numpy()[used]
            for layer, used in enumerate(trained.used)
        ]

    return joined([each.values for each in passes]), joined([each.predictions for each in passes])


def _strengths(mask: Mask, parents: Floats, children: Floats, predicted: Floats) -> Floats:
    """The root of the share of a child's residual variance that each parent removes."""
    strengths = np.zeros(mask.shape)
    bends = [_hinges(parent) for parent in parents]
    for child, (values, prediction) in enumerate(zip(children, predicted, strict=True)):
        own = np.flatnonzero(mask[:, child])
        with_all = _unexplained(values, [prediction[None], *(bends[each] for each in own)])
        for parent in own:
            without = _unexplained(values, [bends[each] for each in own if each != parent])
            strengths[parent, child] = np.sqrt(max(1 - with_all / without, _LEAST_STRENGTH**2))
    return strengths


def _hinges(values: Floats) -> Floats:
    standard = _standardised(values)
    return np.vstack([standard, np.abs(standard - _KNOTS[:, None])])


def _unexplained(values: Floats, features: Sequence[Floats]) -> float:
    design = np.vstack([np.ones(len(values)), *features])
    weights = np.linalg.lstsq(design @ design.T, design @ values)[0]
    return float(np.mean((values - weights @ design) ** 2)) + np.finfo(float).eps.item()


def _orient(
    hierarchy: Hierarchy, drawn: Sequence[Floats], strengths: Sequence[Floats]
) -> tuple[Floats, dict[str, Any]]:
    """Turn each latent so that it rises with most of its children, counted by their strengths."""
    signs, falling = [np.ones(len(hierarchy.columns))], {}
    for layer, mask in enumerate(hierarchy.masks):
        parents = _standardised(drawn[layer + 1])
        children = _standardised(drawn[layer]) * signs[-1][:, None]
        slopes = np.zeros(mask.shape)
        for child, own in enumerate(mask.T):
            slopes[own, child] = np.linalg.lstsq(parents[own].T, children[child])[0]
        signs.append(np.where((np.sign(slopes) * strengths[layer]).sum(1) < 0, -1.0, 1.0))
        names = hierarchy.names(layer)
        for latent, row in zip(
            hierarchy.names(layer + 1), slopes * signs[-1][:, None], strict=True
        ):
            falling[latent] = [names[child] for child in np.flatnonzero(row < 0)]
    return np.concatenate(signs[1:]), {"falling_children": falling}


def _scores(trainer: Trainer, trained: Trained, values: Floats) -> Floats:
    """Each latent's value at the mean of q(ε | x), standardised."""
    chunks = []
    for start in range(0, values.shape[1], _ROWS_AT_ONCE):
        rows = trainer.tensor(values[:, start : start + _ROWS_AT_ONCE])
        means = rows.new_zeros(trainer.vae.latents, rows.shape[1])
        chunks.append(np.vstack(_posterior(trainer, trained, rows, means)[0][1:]))
    return _standardised(np.hstack(chunks).astype(float))


def _held_out(trainer: Trainer, trained: Trained, hierarchy: Hierarchy) -> dict[str, Any]:
    rows = trainer.held_out
    draws = trainer.draws(trainer.vae.latents, rows.shape[1])
    (columns, *_), (predicted, *_) = _posterior(trainer, trained, rows, draws)
    shares = 1 - ((columns - predicted) ** 2).sum(1) / ((columns**2).sum(1) + np.finfo(float).eps)
    elbo = trainer.mean_elbo(trained.flat, trained.masks, rows)[trained.restart]
    independent = -float((columns**2).sum(0).mean()) / 2
    explained = (round(float(share), 4) for share in shares)
    return {
        "held_out": {
            "rows": rows.shape[1],
            "gain": round(float(elbo) - independent, 4),
            "explained": dict(zip(hierarchy.columns, explained, strict=True)),
        }
    }


def _standardised(values: Floats) -> Floats:
    centred = values - values.mean(-1, keepdims=True)
    standard: Floats = centred / (centred.std(-1, keepdims=True) + np.finfo(np.float32).tiny)
    return standard
