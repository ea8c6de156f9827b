"""Training the VAE: what both methods share, and the whole fit for a graph that is fixed.

A column of few levels is dequantised: the VAE sees it with noise that fills the gaps between them.
A Gaussian likelihood would otherwise be highest for a latent that copies one two-valued column.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.learners.adam import Adam
from dicd_cli.learners.contract import Monitor, OutOfTime
from dicd_cli.learners.latent.hierarchy import Hierarchy, adjacency_of
from dicd_cli.learners.latent.ranks import RankedTable, row_groups
from dicd_cli.learners.latent.vae import LEAST_DEVIATION, Vae
from dicd_cli.learners.loop import Loop
from dicd_cli.learners.memory import batch_size
from dicd_cli.model.latent import fit_latent_model
from dicd_cli.model.sem import Sem

IF_OUT_OF_MEMORY = "Half the columns with --columns need half the memory, or less."

STEPS_IN_A_BLOCK = 10

# The dequantisation noise's deviation over the gap. At 0.5 two levels just merge into one mode;
# under 0.35 a latent still gains by telling them apart.
_SHARE_OF_GAP = 0.4

_HELD_OUT_SHARE = 0.2

# These bound time and memory. A fit's steps would not draw more training rows in any case.
_MOST_TRAINING_ROWS = 200_000
_MOST_EVALUATED_ROWS = 2000
_ROWS_AT_ONCE = 1000

# The linear start. Its noise is clear of the VAE's floor, so that the excess has a logarithm.
_EM_ROUNDS = 100
_LEAST_NOISE = (2 * LEAST_DEVIATION) ** 2

# Adam's averages start at 0, which makes its first steps too long.
_WARM_UP_STEPS = 30

# The fit of a fixed graph, tuned for accuracy against time. The held-out rows choose among
# the start and the ends of the stages.
STEPS = 240
_STAGES = 4
_HIDDEN = 8
_BATCH_ROWS = 256
_RATE = 0.02
_LAST_RATE_SHARE = 0.05

# Takes the parameters, a minibatch (D, B), its draws (L, B), and one row of each further table.
Loss = Callable[..., Tensor]


class Dequantised(NamedTuple):
    """Over the rows that are fitted, a column and its noise together have variance 1."""

    values: Floats  # (columns, rows), without the noise
    seen: Mask  # (columns, rows); the other values are imputed
    deviations: Floats  # (columns,), of the noise; 0 where the levels are close
    fitted_rows: Places


def dequantise(values: Floats, table: RankedTable) -> Dequantised:
    environment_of_row, fitted_rows = table.dataset.environment_of_row, table.kept_rows
    fitted, squares = values[:, fitted_rows], np.zeros(len(values))
    seen = table.seen[:, fitted_rows]
    for rows in row_groups(environment_of_row[fitted_rows]):
        pairs = zip(fitted[:, rows], seen[:, rows], strict=True)
        squares += [_squared_gaps(column[is_seen]) for column, is_seen in pairs]
    deviations = _SHARE_OF_GAP * np.sqrt(squares / np.maximum(seen.sum(1), 1))
    deviations[deviations < LEAST_DEVIATION] = 0
    scales = np.sqrt(fitted.var(1) + deviations**2)
    scales[scales == 0] = 1
    return Dequantised(values / scales[:, None], table.seen, deviations / scales, fitted_rows)


def _squared_gaps(column: Floats) -> float:
    """The sum over the rows, each to the nearest other level."""
    levels, counts = np.unique(column, return_counts=True)
    gaps = np.pad(np.diff(levels), 1, constant_values=np.inf)
    return float(counts @ np.minimum(gaps[:-1], gaps[1:]) ** 2) if len(levels) > 1 else 0.0


class Trainer:
    """The split of the rows, the loop, and all draws, which are made on the CPU for any device."""

    def __init__(
        self, vae: Vae, table: Dequantised, seed: int, device: torch.device, monitor: Monitor
    ) -> None:
        self.vae, self.table, self.device = vae, table, device
        self.loop = Loop(monitor, "Try another --seed.")
        self.rng = np.random.default_rng(seed)
        self.generator = torch.Generator().manual_seed(int(self.rng.integers(2**63)))
        values, order = table.values, self.rng.permutation(table.fitted_rows)
        held = min(int(_HELD_OUT_SHARE * len(order)), _MOST_EVALUATED_ROWS)
        self.held_out = self.tensor(values[:, order[:held]])
        self.held_out_seen = table.seen[:, order[:held]]
        self.training = self.tensor(values[:, order[held:][:_MOST_TRAINING_ROWS]])
        self._evaluation_draws = self.draws(vae.latents, _MOST_EVALUATED_ROWS)
        self._evaluation_jitter = self.jitter(1, _MOST_EVALUATED_ROWS)[0]

    def tensor(self, values: Floats) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values, np.float32)).to(self.device)

    def draws(self, *shape: int) -> Tensor:
        return torch.from_numpy(self.rng.standard_normal(shape, np.float32)).to(self.device)

    def jitter(self, batches: int, rows: int) -> Tensor:
        """Fresh dequantisation noise: (batches, D, rows), or 1 for D if there is none."""
        if not self.table.deviations.any():
            return self.tensor(np.zeros((batches, 1, rows)))
        deviations = self.tensor(self.table.deviations[:, None])
        return deviations * self.draws(batches, len(deviations), rows)

    def for_evaluation(self, rows: Tensor) -> Tensor:
        """The first rows, with the same jitter at every call."""
        return rows[:, :_MOST_EVALUATED_ROWS] + self._evaluation_jitter[:, : rows.shape[1]]

    def linear_fit(self, masks: Sequence[Mask]) -> Sem:
        """The hierarchy with linear links, fitted to the training rows with their jitter."""
        rows = self.training.cpu().numpy().astype(float)
        covariance = rows @ rows.T / rows.shape[1] + np.diag(self.table.deviations**2)
        adjacency = adjacency_of(masks, len(rows))
        return fit_latent_model(covariance, adjacency, rounds=_EM_ROUNDS, least_noise=_LEAST_NOISE)

    def train(
        self, flat: Tensor, adam: Adam, loss: Loss, rows: int, tables: Sequence[Tensor]
    ) -> None:
        """One step for each row of the tables. The first table holds the learning rates."""
        steps = len(tables[0])
        picks = torch.from_numpy(self.rng.integers(self.training.shape[1], size=(steps, rows)))

        def block(*parts: Tensor) -> Tensor:
            for pick, jitter, draws, rates, *others in zip(*parts, strict=True):
                with torch.enable_grad():
                    tracked = flat.detach().requires_grad_()
                    value = loss(tracked, self.training[:, pick] + jitter, draws, *others)
                    adam.step(torch.autograd.grad(value, tracked)[0], rates)
            return value.detach()

        noises = self.jitter(steps, rows), self.draws(steps, self.vae.latents, rows)
        parts = [picks.to(self.device), *noises, *tables]
        self.loop.run(block, [torch.unflatten(part, 0, (-1, STEPS_IN_A_BLOCK)) for part in parts])

    def chunks(self, rows: Tensor, draws: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        size = batch_size(self.device, _ROWS_AT_ONCE, self.vae.bytes_a_row)
        return zip(torch.split(rows, size, 1), torch.split(draws, size, 1), strict=True)

    def mean_elbo(self, flat: Tensor, masks: Sequence[Tensor], rows: Tensor) -> Floats:
        """Each restart's, by the same draws at every call."""
        rows = self.for_evaluation(rows)
        chunks = self.chunks(rows, self._evaluation_draws[:, : rows.shape[1]])
        elbo = torch.cat([self.vae.run(flat, masks, *chunk).elbo for chunk in chunks], 1)
        return elbo.double().mean(1).cpu().numpy()


class Trained(NamedTuple):
    """One restart of a trained VAE."""

    trainer: Trainer
    flat: Tensor
    masks: Sequence[Tensor]  # (R, P, N)
    restart: int
    used: Sequence[Places]  # for each layer, the VAE's nodes that are the hierarchy's, in its order

    def nodes(self, rows: Tensor, draws: Tensor | None = None) -> tuple[list[Floats], list[Floats]]:
        """By layer: the nodes' values given these rows, and what their parents predict of them.

        Without `draws`, the noise terms are at the mean of q(ε | x).
        """
        vae = self.trainer.vae
        if draws is None:
            draws = rows.new_zeros(vae.latents, rows.shape[1])
        chunks = self.trainer.chunks(rows, draws)
        passes = [vae.run(self.flat, self.masks, *chunk, predict_all=True) for chunk in chunks]

        def joined(parts: Sequence[list[Tensor]]) -> list[Floats]:
            return [
                torch.cat([part[layer][self.restart] for part in parts], 1).cpu().numpy()[used]
                for layer, used in enumerate(self.used)
            ]

        return joined([one.values for one in passes]), joined([one.predictions for one in passes])


def learning_rates(peak: float, steps: int, last_share: float) -> Floats:
    """A linear warm-up, and cosine decay to a share of the peak."""
    step = np.arange(steps)
    decay = last_share + (1 - last_share) * (1 + np.cos(np.pi * step / steps)) / 2
    rates: Floats = peak * np.minimum((step + 1) / _WARM_UP_STEPS, 1) * decay
    return rates


def fit_fixed_graph(
    hierarchy: Hierarchy, table: Dequantised, seed: int, device: torch.device, monitor: Monitor
) -> Trained:
    vae = Vae((len(table.values), *hierarchy.sizes), 1, _HIDDEN)
    trainer = Trainer(vae, table, seed, device, monitor)
    flat = vae.start([trainer.linear_fit(hierarchy.masks)], trainer.generator).to(device)
    masks = [trainer.tensor(mask[None].astype(float)) for mask in hierarchy.masks]

    def loss(tracked: Tensor, rows: Tensor, draws: Tensor) -> Tensor:
        return -vae.run(tracked, masks, rows, draws).elbo.mean()

    def checkpoint() -> tuple[float, Tensor]:
        return trainer.mean_elbo(flat, masks, trainer.held_out)[0], flat.clone()

    adam, checkpoints = Adam(flat), [checkpoint()]
    trainer.loop.begin("Fitting the VAE", STEPS // STEPS_IN_A_BLOCK)
    with contextlib.suppress(OutOfTime):
        for rates in np.split(learning_rates(_RATE, STEPS, _LAST_RATE_SHARE), _STAGES):
            monitor.check_time()
            trainer.train(flat, adam, loss, _BATCH_ROWS, [trainer.tensor(rates)])
            checkpoints.append(checkpoint())
    best = max(checkpoints, key=lambda each: each[0])[1]
    return Trained(trainer, best, masks, 0, [np.arange(size) for size in vae.sizes])
