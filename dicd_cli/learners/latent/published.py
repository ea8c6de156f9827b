"""Equations 2 to 7 as written: a VAE that learns its own masks, from several starts at once.

    −E[ELBO] + λ₁ L_ind(ε) + λ₂ ‖σ(γ)‖₁ + λ₃ (Σᵢ max(0, ‖Mᵢ‖₁ (2 − ‖Mᵢ ⊙ Πⱼ≠ᵢ (1 − Mⱼ)‖₁)))²

The slides leave L_ind open. As in the authors' code it is the Donsker-Varadhan bound on the
divergence between the noise terms and the product of their marginals, which a critic tightens.
The masks are Gumbel samples at temperature 1 until the last stage, for which they are rounded,
repaired to obey Condition 1, and frozen. Shapes use the letters of `vae.py`.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.learners.adam import Adam
from dicd_cli.learners.contract import Fit, Monitor, OutOfTime, Task
from dicd_cli.learners.latent import training
from dicd_cli.learners.latent.dependence import find_dependent
from dicd_cli.learners.latent.estimates import estimate
from dicd_cli.learners.latent.hierarchy import Hierarchy, pure_children, summarise
from dicd_cli.learners.latent.ranks import check_size, rank_table, standardised
from dicd_cli.learners.latent.vae import Vae
from dicd_cli.learners.loop import working_on
from dicd_cli.learners.settings import PublishedLatentSettings
from dicd_cli.model.node_networks import split_views
from dicd_cli.notes import Note, note
from dicd_cli.wording import counted

# From the authors' code: λ₁, a node's hidden units, and masks frozen for the last tenth.
_INDEPENDENCE = 10.0
_HIDDEN = 32
_STAGES = 10

# Tuned for accuracy against time.
STEPS = 1000
_BATCH_ROWS = 128
_RATE = 0.01
_LOGIT_RATE = 0.1
_LAST_RATE_SHARE = 0.2
_CRITIC_UNITS = 32

# λ₃ rises geometrically, from where full masks have this penalty. Tuned: equation 7 is also met by
# emptying a latent's row, which a larger weight does before the latent has found its use.
_FIRST_PENALTY = 1e-3
_LAST_WEIGHT = 1.0

# γ on the edges of a restart's tree, and off them. Tuned: an edge that starts near 0 stays there.
_FIRST_LOGITS = (3.0, 1.0)

_DRAWS_FOR_EACH_TREE = 8


def learn(task: Task, settings: PublishedLatentSettings, monitor: Monitor) -> Fit:
    dataset = task.dataset
    check_size(dataset, settings.latents)
    columns = len(dataset.columns)
    sizes = settings.latents or tuple(filter(None, (columns // 2, columns // 4)))
    # On raw columns that saturate, a Gaussian likelihood is highest for copying one into a latent.
    ranked = rank_table(dataset)
    values = ranked.disattenuated()
    dependent = find_dependent(standardised(values[:, ranked.kept_rows]), ranked.free_rows)
    table = training.dequantise(values, ranked)
    advice = f"{training.IF_OUT_OF_MEMORY} Half the --restarts need about half."
    with working_on(settings.device, advice) as (device, device_notes):
        vae = Vae((columns, *sizes), 1 + settings.restarts, _HIDDEN)
        trainer = training.Trainer(vae, table, settings.seed, device, monitor)
        run = _Restarts(trainer, settings.l1, dependent)
        with contextlib.suppress(OutOfTime):
            run.train()
        probabilities, frozen = run.probabilities(), run.frozen_masks()
        graphs = list(map(repair, probabilities))
        # The objective of each final graph, less the critic's noisy estimate.
        losses = settings.l1 * np.array([sum(map(np.sum, each)) for each in graphs])
        losses -= trainer.mean_elbo(run.parts.vae, frozen, trainer.training)
        trainer.loop.check_finite(losses.min())
        best = int(losses.argmin())
        masks, used = compact(graphs[best])
        hierarchy = Hierarchy(dataset.columns, masks, task.latent_names)
        trained = training.Trained(trainer, run.parts.vae, frozen, best, used)
        estimates = estimate(trained, hierarchy) if masks else None

    layers = zip(probabilities[best], graphs[best], strict=True)
    repairs = sum(int(((learned > 0.5) != mask).sum()) for learned, mask in layers)
    agreeing = list(map(canonical_form, graphs)).count(canonical_form(graphs[best]))
    alone = note("restarts-disagree", f"Only the best of {len(graphs)} fits found this graph.")
    caveats = [alone] * (agreeing == 1 < len(graphs))
    fit = summarise(hierarchy, estimates, ranked, caveats)
    details = {
        **fit.details,
        "sizes_allowed": list(sizes),
        "repaired_edges": repairs,
        "restart_losses": sorted(round(float(loss), 4) for loss in losses),
        "restarts_agreeing": agreeing,
    }
    notes = [*device_notes, *_notes(settings, sizes, repairs), *fit.notes]
    return replace(fit, device=str(device), details=details, notes=notes)


def _notes(
    settings: PublishedLatentSettings, sizes: tuple[int, ...], repairs: int
) -> Iterator[Note]:
    if settings.latents is None:
        yield note(
            "default-layer-sizes",
            f"No --latents was given, so the layers may hold {' and '.join(map(str, sizes))}"
            " latents: a half and a quarter of the columns. This method is poor at finding"
            " their number, which --method refined does.",
            flag=("--method", "refined"),
        )
    if repairs:
        yield note(
            "masks-repaired",
            "The learned masks left a latent with under two pure children, and were repaired by"
            f" changing {counted(repairs, 'edge')}.",
        )


class Parts(NamedTuple):
    vae: Tensor
    logits: Tensor  # γ of all layers: (R, edges)
    critic_first: Tensor  # (R, H, L)
    critic_biases: Tensor  # (R, H, 1)
    critic_last: Tensor  # (R, 1, H)


class _Restarts:
    """All restarts as one batch. Each starts from the linear fit of a random tree.

    Only the columns marked `dependent` keep their parents when the masks are frozen.
    """

    def __init__(self, trainer: training.Trainer, l1: float, dependent: Mask) -> None:
        self._trainer, self._l1, self._dependent = trainer, l1, dependent
        vae, generator = trainer.vae, trainer.generator
        self._mask_shapes = [(p, n) for n, p in itertools.pairwise(vae.sizes)]
        self._edges, units = sum(map(math.prod, self._mask_shapes)), _CRITIC_UNITS
        shapes = [(self._edges,), (units, vae.latents), (units, 1), (1, units)]
        self._shapes = [(vae.size,), *((vae.restarts, *shape) for shape in shapes)]

        trees = random_trees(vae.sizes, vae.restarts, trainer.rng)
        own = vae.start(list(map(trainer.linear_fit, trees)), generator)
        flat = torch.cat([own, own.new_zeros(sum(map(math.prod, self._shapes[1:])))])
        parts = self._split(flat)
        in_tree = np.array([np.concatenate([mask.ravel() for mask in tree]) for tree in trees])
        parts.logits.copy_(torch.from_numpy(np.where(in_tree, *_FIRST_LOGITS)))
        parts.critic_first.normal_(0, vae.latents**-0.5, generator=generator)
        parts.critic_biases.normal_(generator=generator)
        self._flat = flat.to(trainer.device)
        self.parts = self._split(self._flat)

    def train(self) -> None:
        trainer, flat = self._trainer, self._flat
        speeds = torch.ones_like(flat)
        self._split(speeds).logits.fill_(_LOGIT_RATE / _RATE)
        adam = Adam(flat, speeds)
        schedule = training.learning_rates(_RATE, STEPS, _LAST_RATE_SHARE)
        *rates, last = trainer.tensor(schedule).chunk(_STAGES)
        first_weight = _FIRST_PENALTY / (2 * self._edges) ** 2
        weights = trainer.tensor(np.geomspace(first_weight, _LAST_WEIGHT, STEPS - len(last)))
        trainer.loop.begin("Fitting", STEPS // training.STEPS_IN_A_BLOCK)
        for own, weight in zip(rates, weights.chunk(len(rates)), strict=True):
            # The difference of two Gumbel draws is logistic.
            gumbels = trainer.tensor(trainer.rng.logistic(size=(len(own), self._edges)))
            tables = [own, self._shuffles(len(own)), gumbels, weight]
            trainer.train(flat, adam, self._loss, _BATCH_ROWS, tables)
        self._split(speeds).logits.zero_()
        masks = self.frozen_masks()

        def frozen_loss(tracked: Tensor, *batch: Tensor) -> Tensor:
            return self._masked_loss(self._split(tracked), masks, *batch)

        trainer.train(flat, adam, frozen_loss, _BATCH_ROWS, [last, self._shuffles(len(last))])

    def probabilities(self) -> list[list[Floats]]:
        """σ(γ), by restart and then by layer."""
        layers = self._masks(self.parts.logits.cpu().double().sigmoid())
        layers[0] *= torch.from_numpy(self._dependent)
        return [[layer.numpy() for layer in own] for own in zip(*layers, strict=True)]

    def frozen_masks(self) -> list[Tensor]:
        layers = zip(*map(repair, self.probabilities()), strict=True)
        return [self._trainer.tensor(np.array(layer, float)) for layer in layers]

    def _loss(
        self,
        flat: Tensor,
        rows: Tensor,
        draws: Tensor,
        shuffles: Tensor,
        gumbels: Tensor,
        constraint_weight: Tensor,
    ) -> Tensor:
        """Equations 6 and 7."""
        parts = self._split(flat)
        masks = self._masks((parts.logits + gumbels).sigmoid())
        sparsity = self._l1 * parts.logits.sigmoid().sum(1)
        penalties = sparsity + constraint_weight * pure_children_penalty(masks)
        return self._masked_loss(parts, masks, rows, draws, shuffles) + penalties.mean()

    def _masked_loss(
        self, parts: Parts, masks: Sequence[Tensor], rows: Tensor, draws: Tensor, shuffles: Tensor
    ) -> Tensor:
        result = self._trainer.vae.run(parts.vae, masks, rows, draws)
        dependence = independence_loss(parts, result.noise, shuffles)
        return (_INDEPENDENCE * dependence - result.elbo.mean(1)).mean()

    def _split(self, flat: Tensor) -> Parts:
        return Parts(*split_views(flat, self._shapes))

    def _masks(self, edges: Tensor) -> list[Tensor]:
        """(R, edges) as each layer's (R, P, N)."""
        shapes = self._mask_shapes
        layers = torch.split(edges, list(map(math.prod, shapes)), 1)
        return [torch.unflatten(each, 1, shape) for each, shape in zip(layers, shapes, strict=True)]

    def _shuffles(self, steps: int) -> Tensor:
        shape = (steps, self._trainer.vae.latents, _BATCH_ROWS)
        return torch.from_numpy(self._trainer.rng.random(shape).argsort()).to(self._trainer.device)


def pure_children_penalty(masks: Sequence[Tensor]) -> Tensor:
    """Equation 7 without its λ₃: (R,)."""
    shortfalls = []
    for mask in masks:
        # The product over the other parents, by logarithms. Their argument must stay above 0.
        absences = torch.log1p(-mask.clamp(max=1 - 1e-6))
        pure = (mask * (absences.sum(1, keepdim=True) - absences).exp()).sum(2)
        shortfalls.append((mask.sum(2) * (2 - pure)).relu().sum(1))
    return torch.stack(shortfalls).sum(0).square()


def independence_loss(parts: Parts, noise: Tensor, shuffles: Tensor) -> Tensor:
    """L_ind: (R,). `shuffles`, (L, B), permutes each term's rows to give the product."""
    both = torch.cat([noise, noise.gather(2, shuffles.expand_as(noise))], 2)
    critic = parts.critic_first, parts.critic_biases, parts.critic_last
    learning = _bound(both.detach(), *critic)
    # A critic that lags gives a bound below 0, and lowering that further would do harm.
    return _bound(both, *map(Tensor.detach, critic)).relu() + (learning.detach() - learning)


def _bound(both: Tensor, first: Tensor, biases: Tensor, last: Tensor) -> Tensor:
    joint, product = (last @ torch.baddbmm(biases, first, both).tanh())[:, 0].chunk(2, 1)
    return joint.mean(1) - product.logsumexp(1) + math.log(joint.shape[1])


def random_trees(sizes: Sequence[int], count: int, rng: np.random.Generator) -> list[list[Mask]]:
    """Each layer shared evenly among the one above. They differ, as far as the sizes allow."""
    drawn = (
        [rng.permutation(n) % p == np.arange(p)[:, None] for n, p in itertools.pairwise(sizes)]
        for _ in range(_DRAWS_FOR_EACH_TREE * count)
    )
    distinct = {canonical_form(tree): tree for tree in drawn}
    return list(itertools.islice(itertools.cycle(distinct.values()), count))


def repair(probabilities: Sequence[Floats]) -> list[Mask]:
    """Hard masks that obey Condition 1, from the columns up: a childless latent is no child."""
    masks: list[Mask] = []
    present = np.ones(probabilities[0].shape[1], bool)
    for layer in probabilities:
        masks.append(_repair_layer(layer * present))
        present = masks[-1].sum(1) > 0
    return masks


def _repair_layer(probabilities: Floats) -> Mask:
    """A latent keeps for itself the likeliest child that it shares, or else hands its child on."""
    mask: Mask = probabilities > 0.5
    while len(short := np.flatnonzero(mask.any(1) & (pure_children(mask).sum(1) < 2))):
        latent = short[pure_children(mask)[short].sum(1).argmax()]
        if mask[latent].sum() >= 2:
            shared = np.flatnonzero(mask[latent] & (mask.sum(0) > 1))
            mask[:, shared[probabilities[latent, shared].argmax()]] = np.arange(len(mask)) == latent
        else:
            orphans = np.flatnonzero(pure_children(mask)[latent])
            mask[latent] = False
            if len(left := np.flatnonzero(mask.any(1))):
                mask[left[probabilities[np.ix_(left, orphans)].argmax(0)], orphans] = True
    return mask


def compact(masks: Sequence[Mask]) -> tuple[tuple[Mask, ...], list[Places]]:
    """Only the latents that have children, in the order of their first pure child.

    The places say where those were, for the columns and then for each layer that is left.
    """
    kept, used = [], [np.arange(masks[0].shape[1])]
    for mask in filter(np.any, masks):
        mask = mask[:, used[-1]]
        latents = np.flatnonzero(mask.any(1))
        used.append(latents[pure_children(mask)[latents].argmax(1).argsort()])
        kept.append(mask[used[-1]])
    return tuple(kept), used


def canonical_form(masks: Sequence[Mask]) -> tuple[bytes, ...]:
    """The same for masks that differ only in the order of their latents."""
    return tuple(mask.tobytes() for mask in compact(masks)[0])
