"""What a trained VAE says of its graph: edge strengths, and held-out fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from dicd_cli.arrays import Floats, Mask
from dicd_cli.learners.latent.hierarchy import LEAST_STRENGTH, Estimates, Hierarchy
from dicd_cli.learners.latent.ranks import standardised
from dicd_cli.learners.latent.training import Trained

# Posterior draws over the training rows. They leave a strength a sampling error of about 0.01.
_DRAWS = 6000

# Of the linear spline of a child on a parent, in the parent's deviations: near its quintiles.
_KNOTS = np.array([-1.0, -0.3, 0.3, 1.0])

# Columns are hidden in this many folds, each a pass of the VAE. Siblings get different folds.
_FOLDS = 10

# Of Gauss-Seidel, for the means of a row's gaps. It ends once none moves by this many deviations.
_MOST_SWEEPS = 200
_TOLERANCE = 1e-5


def estimate(trained: Trained, hierarchy: Hierarchy) -> Estimates:
    trainer = trained.trainer
    rows = trainer.training[:, torch.arange(_DRAWS, device="cpu") % trainer.training.shape[1]]
    rows = rows + trainer.jitter(1, _DRAWS)[0]
    drawn, predicted = trained.nodes(rows, trainer.draws(trainer.vae.latents, _DRAWS))
    added = [trainer.table.deviations**2, *map(np.zeros, hierarchy.sizes)]
    strengths = [
        _strengths(mask, drawn[layer + 1], drawn[layer], predicted[layer], added[layer])
        for layer, mask in enumerate(hierarchy.masks)
    ]
    (implied,) = trainer.linear_fit(hierarchy.masks).implied_covariances()
    precision = np.linalg.inv(implied).astype(float)
    return Estimates(strengths, _held_out_fit(trained, hierarchy, precision))


def _strengths(
    mask: Mask, parents: Floats, children: Floats, predicted: Floats, added: Floats
) -> Floats:
    """The root of each parent's partial R²: the share of the residual variance that it removes.

    `added` is the variance that dequantisation added to each child, which is none of its own.
    """
    strengths = np.zeros(mask.shape)
    splines = [np.vstack([each, np.abs(each - _KNOTS[:, None])]) for each in standardised(parents)]
    for child, (values, prediction) in enumerate(zip(children, predicted, strict=True)):
        own = np.flatnonzero(mask[:, child])
        with_all = _residual_variance(values, [prediction[None], *(splines[each] for each in own)])
        for parent in own:
            without = _residual_variance(values, [splines[each] for each in own if each != parent])
            removed = without - with_all
            share = removed / max(without - added[child], removed) if removed > 0 else 0
            strengths[parent, child] = max(np.sqrt(share), LEAST_STRENGTH)
    return strengths


def _residual_variance(values: Floats, features: Sequence[Floats]) -> float:
    design = np.vstack([np.ones(len(values)), *features])
    weights = np.linalg.lstsq(design @ design.T, design @ values)[0]
    return float(np.mean((values - weights @ design) ** 2))


def _held_out_fit(trained: Trained, hierarchy: Hierarchy, precision: Floats) -> dict[str, Any]:
    trainer, rows = trained.trainer, trained.trainer.held_out
    elbo = trainer.mean_elbo(trained.flat, trained.masks, rows)[trained.restart]
    independent = -float(trainer.for_evaluation(rows).square().sum(0).mean()) / 2
    columns = rows.cpu().numpy().astype(float) * trainer.held_out_seen
    predicted = _predict_from_the_others(trained, hierarchy, columns, precision)
    errors = (columns - predicted) * trainer.held_out_seen
    totals = (columns**2).sum(1)
    shares = (totals - (errors**2).sum(1)) / np.where(totals, totals, np.inf)
    explained = (round(float(share), 4) for share in shares)
    return {
        "rows": rows.shape[1],
        "gain": round(float(elbo) - independent, 4),
        "explained": dict(zip(hierarchy.columns, explained, strict=True)),
    }


def _predict_from_the_others(
    trained: Trained, hierarchy: Hierarchy, columns: Floats, precision: Floats
) -> Floats:
    """What the decoder predicts of each held-out column, when the encoder has not seen it."""
    by_parent = hierarchy.masks[0].argmax(0).argsort(kind="stable")
    predicted = np.empty(columns.shape)
    for fold in range(min(_FOLDS, len(columns))):
        hidden, seen = by_parent[fold::_FOLDS], trained.trainer.held_out_seen.copy()
        seen[hidden] = False
        rows = trained.trainer.tensor(_with_means(columns, seen, precision))
        predicted[hidden] = trained.nodes(rows)[1][0][hidden]
    return predicted


def _with_means(columns: Floats, seen: Mask, precision: Floats) -> Floats:
    """Each cell that was not seen gets its mean given those that were, in the linear fit.

    With linear links the encoder then gives exactly the latents' means given the seen cells.
    """
    filled, unseen = columns * seen, np.flatnonzero(~seen.all(1))
    for _ in range(_MOST_SWEEPS):
        before = filled[unseen]
        for column in unseen:
            filled[column] -= precision[column] @ filled / precision[column, column] * ~seen[column]
        if np.abs(filled[unseen] - before).max(initial=0) < _TOLERANCE:
            break
    return filled
