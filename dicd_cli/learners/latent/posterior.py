"""The nodes of one trained restart, given rows of the table."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from dicd_cli.arrays import Floats, Places
from dicd_cli.learners.latent.training import ROWS_AT_ONCE, Trainer


class Trained(NamedTuple):
    flat: Tensor
    masks: Sequence[Tensor]  # (R, P, N)
    restart: int
    used: Sequence[Places]  # for each layer, the VAE's nodes that are the hierarchy's, in its order


def posterior(
    trainer: Trainer, trained: Trained, rows: Tensor, draws: Tensor | None = None
) -> tuple[list[Floats], list[Floats]]:
    """By layer: the nodes' values, and what their parents predict of them.

    Without `draws`, the noise terms are at the mean of q(ε | x).
    """
    if draws is None:
        draws = rows.new_zeros(trainer.vae.latents, rows.shape[1])
    chunks = zip(*(torch.split(each, ROWS_AT_ONCE, 1) for each in (rows, draws)), strict=True)
    passes = [
        trainer.vae.run(trained.flat, trained.masks, some_rows, their_draws, whole=True)
        for some_rows, their_draws in chunks
    ]

    def joined(parts: Sequence[list[Tensor]]) -> list[Floats]:
        return [
            torch.cat([part[layer][trained.restart] for part in parts], 1).cpu().numpy()[used]
            for layer, used in enumerate(trained.used)
        ]

    return joined([each.values for each in passes]), joined([each.predictions for each in passes])
