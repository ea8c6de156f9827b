"""Equations 6 and 7, for every restart at once.

    −E[ELBO] + λ₁ L_ind(ε) + λ₂ ‖σ(γ)‖₁ + λ₃ (Σᵢ max(0, ‖Mᵢ‖₁ (2 − ‖Mᵢ ⊙ Πⱼ≠ᵢ (1 − Mⱼ)‖₁)))²

The slides leave L_ind open. As in the authors' code it is the Donsker-Varadhan bound on the
divergence between the noise terms and the product of their marginals, which a critic tightens.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dicd_cli.learners.latent.linear_start import linear_start
from dicd_cli.learners.latent.published.masks import random_trees
from dicd_cli.learners.latent.training import Trainer
from dicd_cli.learners.latent.vae import Vae

INDEPENDENCE = 10.0  # λ₁
TEMPERATURE = 1.0

_CRITIC_UNITS = 32

# γ on the edges of a restart's tree, and off them. An edge that starts shut never learns its use.
_FIRST_LOGITS = (3.0, 1.0)


class Parts(NamedTuple):
    vae: Tensor
    logits: Tensor  # γ of all layers: (R, edges)
    critic_first: Tensor  # (R, H, L)
    critic_biases: Tensor  # (R, H, 1)
    critic_last: Tensor  # (R, 1, H)


class Objective:
    def __init__(self, vae: Vae, l1: float) -> None:
        self._vae, self._l1 = vae, l1
        self._mask_shapes = [(p, n) for n, p in itertools.pairwise(vae.sizes)]
        self.edges = sum(map(math.prod, self._mask_shapes))
        units, terms = _CRITIC_UNITS, vae.latents
        shapes = [(self.edges,), (units, terms), (units, 1), (1, units)]
        self._shapes = [(vae.restarts, *shape) for shape in shapes]

    def parts(self, flat: Tensor) -> Parts:
        sizes = list(map(math.prod, self._shapes))
        own, *others = torch.split(flat, [len(flat) - sum(sizes), *sizes])
        return Parts(own, *map(Tensor.view, others, self._shapes))

    def masks(self, edges: Tensor) -> list[Tensor]:
        """(R, edges) as each layer's (R, P, N)."""
        layers = torch.split(edges, list(map(math.prod, self._mask_shapes)), 1)
        return [
            torch.unflatten(each, 1, s) for each, s in zip(layers, self._mask_shapes, strict=True)
        ]

    def start(self, trainer: Trainer) -> Tensor:
        """Each restart deals the children out at random, and starts from that tree's linear fit."""
        generator = trainer.generator
        trees = random_trees(self._vae.sizes, self._vae.restarts, trainer.rng)
        own = linear_start(trainer, trees)
        flat = torch.cat([own, own.new_zeros(sum(map(math.prod, self._shapes)))])
        parts = self.parts(flat)
        dealt = np.array([np.concatenate([mask.ravel() for mask in tree]) for tree in trees])
        parts.logits.copy_(torch.from_numpy(np.where(dealt, *_FIRST_LOGITS)))
        parts.critic_first.normal_(0, self._vae.latents**-0.5, generator=generator)
        parts.critic_biases.normal_(generator=generator)
        return flat

    def loss(
        self,
        flat: Tensor,
        rows: Tensor,
        draws: Tensor,
        shuffles: Tensor,
        gumbels: Tensor,
        constraint_weight: Tensor,
    ) -> Tensor:
        """`gumbels`, (edges,), are differences of two Gumbel draws."""
        parts = self.parts(flat)
        masks = self.masks(((parts.logits + gumbels) / TEMPERATURE).sigmoid())
        sparsity = self._l1 * parts.logits.sigmoid().sum(1)
        penalties = sparsity + constraint_weight * pure_children_penalty(masks)
        return self.masked_loss(parts, masks, rows, draws, shuffles) + penalties.mean()

    def masked_loss(
        self, parts: Parts, masks: Sequence[Tensor], rows: Tensor, draws: Tensor, shuffles: Tensor
    ) -> Tensor:
        result = self._vae.run(parts.vae, masks, rows, draws)
        losses = INDEPENDENCE * dependence(parts, result.noise, shuffles) - result.elbo.mean(1)
        return losses.mean()


def pure_children_penalty(masks: Sequence[Tensor]) -> Tensor:
    """Equation 7 without its λ₃: (R,)."""
    shortfalls = []
    for mask in masks:
        # The product over the other parents, by logarithms. Their argument must stay above 0.
        absences = torch.log1p(-mask.clamp(max=1 - 1e-6))
        pure = (mask * (absences.sum(1, keepdim=True) - absences).exp()).sum(2)
        shortfalls.append((mask.sum(2) * (2 - pure)).relu().sum(1))
    return torch.stack(shortfalls).sum(0).square()


def dependence(parts: Parts, noise: Tensor, shuffles: Tensor) -> Tensor:
    """L_ind: (R,). `shuffles`, (L, B), permutes each term's rows to give the product."""
    both = torch.cat([noise, noise.gather(2, shuffles.expand_as(noise))], 2)
    critic = parts.critic_first, parts.critic_biases, parts.critic_last
    learning = _bound(both.detach(), *critic)
    # A critic that lags gives a bound below 0, and lowering that further would do harm.
    return _bound(both, *map(Tensor.detach, critic)).relu() + (learning.detach() - learning)


def _bound(both: Tensor, first: Tensor, biases: Tensor, last: Tensor) -> Tensor:
    joint, product = (last @ torch.baddbmm(biases, first, both).tanh())[:, 0].chunk(2, 1)
    return joint.mean(1) - product.logsumexp(1) + math.log(joint.shape[1])
