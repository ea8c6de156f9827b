"""The VAE on a graph that is fixed."""

import contextlib

import numpy as np
import torch
from torch import Tensor

from dicd_cli.learners.adam import Adam
from dicd_cli.learners.latent.blurring import Blurred
from dicd_cli.learners.latent.hierarchy import Hierarchy
from dicd_cli.learners.latent.linear_start import linear_start
from dicd_cli.learners.latent.posterior import Trained
from dicd_cli.learners.latent.readout import Readout, read_out
from dicd_cli.learners.latent.training import STEPS_IN_A_BLOCK, Trainer, learning_rates
from dicd_cli.learners.latent.vae import Vae
from dicd_cli.learners.loop import Loop, OutOfTime

STEPS = 240
_HIDDEN = 8
_BATCH_ROWS = 256
_RATE = 0.02
_LAST_RATE_SHARE = 0.05

# The held-out rows choose among the start and the ends of this many stages.
_STAGES = 4


def fit_vae(
    hierarchy: Hierarchy, table: Blurred, seed: int, device: torch.device, loop: Loop
) -> Readout:
    vae = Vae((len(table.values), *hierarchy.sizes), 1, _HIDDEN)
    trainer = Trainer(vae, table, seed, device)
    flat = linear_start(trainer, [hierarchy.masks]).to(device)
    masks = [trainer.tensor(mask[None].astype(float)) for mask in hierarchy.masks]

    def loss(tracked: Tensor, rows: Tensor, draws: Tensor) -> Tensor:
        return -vae.run(tracked, masks, rows, draws).elbo.mean()

    def judged() -> tuple[float, Tensor]:
        return trainer.mean_elbo(flat, masks, trainer.held_out)[0], flat.clone()

    adam, ends = Adam(flat), [judged()]
    loop.begin("Fitting the VAE", STEPS // STEPS_IN_A_BLOCK)
    with contextlib.suppress(OutOfTime):
        for rates in np.split(learning_rates(_RATE, STEPS, _LAST_RATE_SHARE), _STAGES):
            loop.check_time()
            trainer.train(loop, flat, adam, loss, _BATCH_ROWS, [trainer.tensor(rates)])
            ends.append(judged())
    best = max(ends, key=lambda end: end[0])[1]
    everything = [np.arange(size) for size in vae.sizes]
    return read_out(trainer, Trained(best, masks, 0, everything), hierarchy, table.values)
