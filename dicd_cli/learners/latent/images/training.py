"""Training the image VAE and its masks. Shapes use the letters of `model/image_networks.py`.

    loss = cross-entropy / dispersion + Σᵢ max(KL(εᵢ), floor) + λ ‖σ(γ)‖₁

The ELBO alone leaves the upper layers idle, since the decoder can bend independent latents into any
shape. So for part of each batch only the upper layers are encoded, from a slightly distorted image,
and the noise below them is drawn from its prior. That is a looser bound on the same likelihood. The
top must then hold what matters most and survives a distortion, whatever the noise below it is.

The masks are Gumbel samples of their logits γ, as in `published.py`, until they are frozen.
"""

import contextlib
import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dicd_cli.arrays import Floats, Mask
from dicd_cli.learners.adam import Adam
from dicd_cli.learners.contract import Monitor, OutOfTime
from dicd_cli.learners.latent.images.effects import PROBE_ROWS, moved_shares
from dicd_cli.learners.latent.published import repair
from dicd_cli.learners.latent.training import STEPS_IN_A_BLOCK, learning_rates
from dicd_cli.learners.loop import Loop
from dicd_cli.model.image_networks import ImageVae, Networks
from dicd_cli.model.images import spans
from dicd_cli.model.node_networks import split_views

# Tuned for accuracy against time: so many passes over the images, within these numbers of steps.
# Past `_USUAL_PIXELS` the most steps fall, since each takes longer.
_EPOCHS = 100
STEPS = (1000, 5000)
_USUAL_PIXELS = 1024
_BATCH_ROWS = 64
_RATE = 0.003
_NODE_RATE = 0.012
_LOGIT_RATE = 0.03
_LAST_RATE_SHARE = 0.05

# Of a batch, the rows that only the upper layers encode. Tuned: with more the lower noise hardly
# shows in an image, and with fewer the top holds less.
_UPPER_ROWS = 24

# The logits start to move once the networks have found a use for the edges. They are frozen, and
# idle latents are cut off, while enough stages remain to mend the fit.
STAGES = 20
_FIRST_MASK_STAGE = 2
_FREEZING_STAGES = (10, 15)

# λ: an edge must gain this many nats an image. Tuned: a latent keeps about two parents.
_EDGE_PENALTY = 0.02
_FIRST_LOGIT = 2.0  # Every edge starts likely, for one that starts unlikely is never tried.
_CERTAIN_LOGIT = 30.0  # No Gumbel draw outweighs it.

# "Free bits", in nats. Tuned: at 1 a latent sometimes ends idle, and at 2 the top holds less.
_KL_FLOOR = 1.5

# The deviation of each entry of a distortion's affine map, where an image runs from −1 to 1: about
# 6° of rotation or shear, 10% of size, and a shift by 5% of a side. Tuned.
DISTORTION = 0.1

# Images without noise would otherwise leave the KL terms no weight at all.
_LEAST_DISPERSION = 0.01

# A latent that moves less of the pixels' variance shows no change in a picture.
_LEAST_MOVED_SHARE = 0.002

# Of the time left under `--time-limit`, the stages are planned to take this share.
_PLANNED_SHARE = 0.9


class Trainer:
    """All draws are made on the CPU, for any device. `images` is (rows, pixels), NaN in gaps."""

    def __init__(
        self,
        vae: ImageVae,
        images: Floats,
        mean_image: Floats,
        rng: np.random.Generator,
        device: torch.device,
    ) -> None:
        self._vae, self._mean_image, self._rng, self._device = vae, mean_image, rng, device
        self._probe, is_gap = images[:PROBE_ROWS], np.isnan(images)
        self._images = self._tensor(np.where(is_gap, mean_image, images)).view(-1, *vae.shape)
        self._seen = torch.from_numpy(~is_gap).to(device).view(-1, *vae.shape)
        self._centre = self._tensor(mean_image).view(vae.shape)
        self._encoded = self._tensor(is_encoded := _encoded_noise(vae.sizes))
        self._distorted = int((~is_encoded[:, 0]).sum())
        self._grid = self._tensor(_pixel_centres(vae.shape))

        logits = [_first_logits(p, n) for n, p in pairwise(vae.sizes)]
        self._shapes = [(vae.size,), *(each.shape for each in logits)]
        own = vae.start(torch.Generator().manual_seed(int(rng.integers(2**63))))
        vae.parts(own).decoder[-1].bias.fill_(math.log(mean_image.mean() / (1 - mean_image.mean())))
        self._flat = torch.cat([own.to(device), *(self._tensor(x).flatten() for x in logits)])
        self._speeds = torch.ones_like(self._flat)
        for nodes in vae.parts(self._speeds[: vae.size]).nodes:
            for speeds in nodes:
                speeds.fill_(_NODE_RATE / _RATE)
        self._adam = Adam(self._flat, self._speeds)

        self.steps = 0  # of the stages that were finished
        self.is_alive = np.ones(vae.sizes[0], bool)  # of the lowest latents

    def train(self, monitor: Monitor) -> Networks:
        """Where the time would not last, stages are skipped, so that the schedule still ends."""
        blocks = _blocks_in_a_stage(len(self._images), len(self._mean_image))
        schedule = learning_rates(_RATE, STAGES * blocks * STEPS_IN_A_BLOCK, _LAST_RATE_SHARE)
        rates, loop = schedule.reshape(STAGES, -1), Loop(monitor, "Try another --seed.")
        loop.begin("Fitting the image VAE", STAGES * blocks)
        stage, freezes = 0, list(_FREEZING_STAGES)
        with contextlib.suppress(OutOfTime):
            while stage < STAGES:
                monitor.check_time()
                if freezes and stage >= freezes[0]:
                    self._freeze()
                    freezes = [each for each in freezes if each > stage]
                is_learning = _FIRST_MASK_STAGE <= stage < _FREEZING_STAGES[0]
                self._speeds[self._vae.size :] = is_learning * _LOGIT_RATE / _RATE
                before = monitor.seconds_left
                self._run_stage(loop, rates[stage])
                # A GPU's first stage is mostly its libraries' start, and foretells nothing.
                is_start = self._device.type == "cuda" and not stage
                stage += (
                    1 if is_start else _stride(STAGES - 1 - stage, before, monitor.seconds_left)
                )
        monitor.timed_out |= self.steps < len(schedule)
        if len(freezes) == len(_FREEZING_STAGES):
            self._freeze()
        return self._networks()

    def _run_stage(self, loop: Loop, rates: Floats) -> None:
        def block(*parts: Tensor) -> Tensor:
            for rate, *batch in zip(*parts, strict=True):
                with torch.enable_grad():
                    tracked = self._flat.detach().requires_grad_()
                    loss = self._loss(tracked, *batch)
                    self._adam.step(torch.autograd.grad(loss, tracked)[0], rate)
            return loss.detach()

        rng, steps = self._rng, len(rates)
        picks = rng.integers(len(self._images), size=(steps, _BATCH_ROWS))
        tables = [
            self._tensor(rates),
            torch.from_numpy(picks).to(self._device),
            self._tensor(rng.normal(size=(steps, _BATCH_ROWS, self._vae.latents))),
            self._tensor(rng.normal(np.eye(3, 2), DISTORTION, (steps, self._distorted, 3, 2))),
            # The difference of two Gumbel draws is logistic.
            self._tensor(rng.logistic(size=(steps, len(self._flat) - self._vae.size))),
        ]
        blocks = (steps // STEPS_IN_A_BLOCK, STEPS_IN_A_BLOCK)
        loop.run(block, [torch.unflatten(each, 0, blocks) for each in tables])
        self.steps += steps

    def _loss(
        self, flat: Tensor, picks: Tensor, draws: Tensor, maps: Tensor, gumbels: Tensor
    ) -> Tensor:
        vae, images, seen = self._vae, self._images[picks], self._seen[picks]
        own, logits = torch.split(flat, [vae.size, len(gumbels)])
        parts, masks = vae.parts(own), split_views((logits + gumbels).sigmoid(), self._shapes[1:])
        posterior = vae.encode(parts, self._distort(images, maps) - self._centre)
        means, log_deviations = (each * self._encoded for each in posterior)  # or else the prior's
        noise = torch.addcmul(means, log_deviations.exp(), draws)
        decoded = vae.decode(parts, vae.propagate(parts, masks, noise))

        divergences = (means.square() + (2 * log_deviations).exp() - 1) / 2 - log_deviations
        divergence = divergences.mean(0).clamp(min=_KL_FLOOR).sum()
        return _misfit(decoded, images, seen) + divergence + _EDGE_PENALTY * logits.sigmoid().sum()

    def _distort(self, images: Tensor, maps: Tensor) -> Tensor:
        """The first images, each by its affine map, (3, 2). The rest stay as they are."""
        if not len(maps):
            return images
        places = (self._grid @ maps).view(-1, *self._vae.shape, 2)
        distorted = functional.grid_sample(
            images[: len(maps), None], places, padding_mode="border", align_corners=False
        )
        return torch.cat([distorted[:, 0], images[len(maps) :]])

    def _freeze(self) -> None:
        """Cut off the latents that move nothing, and round the masks. Condition 1 still holds."""
        vae, is_used = self._vae, np.ones(self._vae.latents, bool)
        shares = moved_shares(self._networks(), self._probe, range(vae.latents))
        for latent in np.flatnonzero(np.less(shares, _LEAST_MOVED_SHARE)).tolist():
            # Of several that stand in for one another, the last moves much once the others are cut.
            if moved_shares(self._networks(), self._probe, [latent])[0] < _LEAST_MOVED_SHARE:
                is_used[latent] = False
                self._cut(latent)
        self.is_alive = is_used[: vae.sizes[0]]
        layers = zip(self._probabilities(), spans(vae.sizes), strict=False)
        masks = repair([own * is_used[below] for own, below in layers]) if vae.sizes[1:] else []
        for logits, mask in zip(self._logits(), masks, strict=True):
            logits.copy_(self._tensor(np.where(mask, _CERTAIN_LOGIT, -_CERTAIN_LOGIT)))

    def _cut(self, latent: int) -> None:
        """From its children, for good. To the decoder, a lowest latent stays at its mean."""
        vae, networks = self._vae, self._networks()
        for logits, span in zip(self._logits(), spans(vae.sizes)[1:], strict=True):
            if span.start <= latent < span.stop:
                logits[latent - span.start] = -math.inf
        if latent < vae.sizes[0]:
            mean = networks.latents(networks.noise(self._probe))[:, latent].mean()
            first, speeds = (
                vae.parts(x[: vae.size]).decoder[0] for x in (self._flat, self._speeds)
            )
            first.bias.add_(first.weight[:, latent], alpha=float(mean))
            first.weight[:, latent] = speeds.weight[:, latent] = 0

    def _logits(self) -> list[Tensor]:
        return split_views(self._flat, self._shapes)[1:]

    def _probabilities(self) -> list[Floats]:
        return [each.cpu().double().sigmoid().numpy() for each in self._logits()]

    def _networks(self) -> Networks:
        masks = [each > 0.5 for each in self._probabilities()]
        parameters = self._flat[: self._vae.size].cpu().numpy().copy()
        return Networks(self._vae, parameters, masks, self._mean_image)

    def _tensor(self, values: Floats | Mask) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values, np.float32)).to(self._device)


def _misfit(logits: Tensor, images: Tensor, seen: Tensor) -> Tensor:
    """Minus the quasi-binomial log-likelihood of an image, in which Var(x) = φ μ (1 − μ).

    Estimating the dispersion φ suits the weight of the KL terms to the images' contrast and noise.
    """
    means = logits.detach().sigmoid()
    dispersion = ((images - means).square() * seen).sum() / (means * (1 - means) * seen).sum()
    entropies = functional.binary_cross_entropy_with_logits(logits, images, reduction="none")
    return (entropies * seen).sum() / len(images) / dispersion.clamp(min=_LEAST_DISPERSION)


def _first_logits(parents: int, children: int) -> Floats:
    """Each parent has two pure children for good, so Condition 1 needs no penalty.

    That loses no graph: the children are untrained, and so any two are as good as any others.
    """
    logits = np.full((parents, children), _FIRST_LOGIT)
    logits[:, : 2 * parents] = _CERTAIN_LOGIT * (2 * np.eye(parents).repeat(2, axis=1) - 1)
    return logits


def _encoded_noise(sizes: Sequence[int]) -> Mask:
    """(B, L). In the first rows of a batch, each upper layer in turn is the lowest one encoded."""
    lowest = np.zeros(_BATCH_ROWS, int)
    if len(sizes) > 1:
        lowest[:_UPPER_ROWS] = 1 + np.arange(_UPPER_ROWS) % (len(sizes) - 1)
    is_encoded: Mask = np.repeat(np.arange(len(sizes)), sizes) >= lowest[:, None]
    return is_encoded


def _pixel_centres(shape: tuple[int, int]) -> Floats:
    """(pixels, 3): x and y from −1 to 1, and a 1 for the shift."""
    down, across = ((2 * np.arange(side) + 1) / side - 1 for side in shape)
    return np.stack([*map(np.ravel, np.meshgrid(across, down)), np.ones(math.prod(shape))], 1)


def _blocks_in_a_stage(rows: int, pixels: int) -> int:
    least, most = STEPS
    steps = min(_EPOCHS * rows / _BATCH_ROWS, most * min(1, _USUAL_PIXELS / pixels))
    return math.ceil(max(steps, least) / (STAGES * STEPS_IN_A_BLOCK))


def _stride(stages: int, before: float, now: float) -> int:
    """To the next stage that is run, of so many more. The last took the seconds left to `now`."""
    if math.isinf(now) or now <= 0 or now == before:
        return 1
    affordable = max(int(_PLANNED_SHARE * now / (before - now)), 1)
    return max(math.ceil(stages / affordable), 1)
