"""All restarts as one batch: trained with Gumbel masks, and then with their repaired masks."""

import contextlib

import numpy as np
import torch
from torch import Tensor

from dicd_cli.arrays import Floats, Mask
from dicd_cli.learners.adam import Adam
from dicd_cli.learners.latent.published.masks import repair
from dicd_cli.learners.latent.published.objective import Objective
from dicd_cli.learners.latent.training import STEPS_IN_A_BLOCK, Trainer, learning_rates
from dicd_cli.learners.loop import Loop, OutOfTime

STEPS = 1000

# The masks are frozen for the last of these equal stages.
_STAGES = 10

_BATCH_ROWS = 128
_RATE = 0.01
_LOGIT_RATE = 0.1
_LAST_RATE_SHARE = 0.2

# λ₃ rises geometrically. It starts where masks that are all open pay this much: equation 7 is also
# met by emptying a latent's row, which a larger weight does before the latent has found its use.
_FIRST_PENALTY = 1e-3
_LAST_WEIGHT = 1.0


class Restarts:
    """Only the columns marked `dependent` keep their parents when the masks are frozen."""

    def __init__(self, trainer: Trainer, objective: Objective, dependent: Mask, loop: Loop) -> None:
        self.trainer, self._objective, self._loop = trainer, objective, loop
        self._dependent = dependent
        self._flat = objective.start(trainer).to(trainer.device)
        self.parameters, self._logits, *_ = objective.parts(self._flat)

    def train(self) -> None:
        trainer, objective, flat = self.trainer, self._objective, self._flat
        speeds = torch.ones_like(flat)
        objective.parts(speeds).logits.fill_(_LOGIT_RATE / _RATE)
        adam = Adam(flat, speeds)
        *rates, last = trainer.tensor(learning_rates(_RATE, STEPS, _LAST_RATE_SHARE)).chunk(_STAGES)
        first_weight = _FIRST_PENALTY / (2 * objective.edges) ** 2
        weights = trainer.tensor(np.geomspace(first_weight, _LAST_WEIGHT, STEPS - len(last)))
        self._loop.begin("Fitting", STEPS // STEPS_IN_A_BLOCK)
        with contextlib.suppress(OutOfTime):
            for own, weight in zip(rates, weights.chunk(len(rates)), strict=True):
                gumbels = trainer.tensor(trainer.rng.logistic(size=(len(own), objective.edges)))
                tables = [own, self._shuffles(len(own)), gumbels, weight]
                trainer.train(self._loop, flat, adam, objective.loss, _BATCH_ROWS, tables)
            objective.parts(speeds).logits.zero_()
            masks = self.frozen()

            def frozen_loss(tracked: Tensor, *batch: Tensor) -> Tensor:
                return objective.masked_loss(objective.parts(tracked), masks, *batch)

            tables = [last, self._shuffles(len(last))]
            trainer.train(self._loop, flat, adam, frozen_loss, _BATCH_ROWS, tables)

    def _shuffles(self, steps: int) -> Tensor:
        shape = (steps, self.trainer.vae.latents, _BATCH_ROWS)
        return torch.from_numpy(self.trainer.rng.random(shape).argsort()).to(self.trainer.device)

    def _probabilities(self) -> list[list[Floats]]:
        """For each restart, its layers'."""
        layers = self._objective.masks(self._logits.cpu().double().sigmoid())
        layers[0] *= torch.from_numpy(self._dependent)
        return [[layer.numpy() for layer in own] for own in zip(*layers, strict=True)]

    def repaired(self) -> list[list[Mask]]:
        return list(map(repair, self._probabilities()))

    def frozen(self) -> list[Tensor]:
        layers = zip(*self.repaired(), strict=True)
        return [self.trainer.tensor(np.array(layer, float)) for layer in layers]

    def count_repairs(self, restart: int) -> int:
        layers = zip(self._probabilities()[restart], self.repaired()[restart], strict=True)
        return sum(int(((learned > 0.5) != mask).sum()) for learned, mask in layers)

    def losses(self, l1: float) -> Floats:
        """The objective of each restart's final graph, less the critic's unsteady estimate."""
        edges = np.array([sum(mask.sum() for mask in masks) for masks in self.repaired()])
        elbo = self.trainer.mean_elbo(self.parameters, self.frozen(), self.trainer.training)
        losses: Floats = l1 * edges - elbo
        return losses
