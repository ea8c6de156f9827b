"""How well a trained VAE predicts rows that it was not fitted on."""

from typing import Any

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.learners.latent.hierarchy import Hierarchy
from dicd_cli.learners.latent.linear_start import linear_fit
from dicd_cli.learners.latent.posterior import Trained, posterior
from dicd_cli.learners.latent.training import Trainer

# Columns are hidden in this many turns, each a pass of the VAE. Siblings get different turns.
_TURNS = 10


def judge_held_out(trainer: Trainer, trained: Trained, hierarchy: Hierarchy) -> dict[str, Any]:
    rows = trainer.held_out
    elbo = trainer.mean_elbo(trained.flat, trained.masks, rows)[trained.restart]
    independent = -float(trainer.as_judged(rows).square().sum(0).mean()) / 2
    columns = rows.cpu().numpy().astype(float)
    errors = columns - _from_the_others(trainer, trained, hierarchy, columns)
    totals = (columns**2).sum(1)
    shares = (totals - (errors**2).sum(1)) / np.where(totals, totals, np.inf)
    explained = (round(float(share), 4) for share in shares)
    return {
        "rows": rows.shape[1],
        "gain": round(float(elbo) - independent, 4),
        "explained": dict(zip(hierarchy.columns, explained, strict=True)),
    }


def _from_the_others(
    trainer: Trainer, trained: Trained, hierarchy: Hierarchy, columns: Floats
) -> Floats:
    """What the decoder predicts of each column, when the encoder has not seen it.

    In its place the encoder gets its mean given the others in the linear fit. With straight links
    that gives exactly the latents' means given the others.
    """
    precision = np.linalg.inv(linear_fit(trainer, hierarchy.masks).implied_covariance())
    by_parent = hierarchy.masks[0].argmax(0).argsort(kind="stable")
    predicted = np.empty(columns.shape)
    for turn in range(min(_TURNS, len(columns))):
        hidden, seen = by_parent[turn::_TURNS], columns.copy()
        seen[hidden] = 0
        seen[hidden] = -np.linalg.solve(precision[np.ix_(hidden, hidden)], precision[hidden] @ seen)
        predicted[hidden] = posterior(trainer, trained, trainer.tensor(seen))[1][0][hidden]
    return predicted
