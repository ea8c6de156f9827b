"""What both methods' training shares: the split of the rows, minibatches, and Adam's steps."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from dicd_cli.arrays import Floats
from dicd_cli.learners.adam import Adam
from dicd_cli.learners.latent.blurring import Blurred
from dicd_cli.learners.latent.vae import Vae
from dicd_cli.learners.loop import Loop

STEPS_IN_A_BLOCK = 10

_HELD_OUT_SHARE = 0.2
_MOST_JUDGED_ROWS = 2000

# More rows than this would not be drawn in a fit's steps in any case.
_MOST_TRAINING_ROWS = 200_000

# Adam's averages start at 0, which makes its first steps too long.
_WARM_UP_STEPS = 30

# Bounds the memory of a pass outside training.
ROWS_AT_ONCE = 1000

# Takes the parameters, a minibatch (D, B), its draws (L, B), and one row of each further table.
Loss = Callable[..., Tensor]


class Trainer:
    """All draws are made on the CPU, so that every device gets the same."""

    def __init__(self, vae: Vae, table: Blurred, seed: int, device: torch.device) -> None:
        self.vae, self.device = vae, device
        self.rng = np.random.default_rng(seed)
        self.generator = torch.Generator().manual_seed(int(self.rng.integers(2**63)))
        values, order = table.values, self.rng.permutation(table.fitted_rows)
        held = min(int(_HELD_OUT_SHARE * len(order)), _MOST_JUDGED_ROWS)
        self.held_out = self.tensor(values[:, order[:held]])
        self.training = self.tensor(values[:, order[held:][:_MOST_TRAINING_ROWS]])
        self._judging_draws = self.draws(vae.latents, _MOST_JUDGED_ROWS)
        self.blur_deviations = table.deviations
        self._judging_blur = self.blur(1, _MOST_JUDGED_ROWS)[0]

    def tensor(self, values: Floats) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values, np.float32)).to(self.device)

    def draws(self, *shape: int) -> Tensor:
        return torch.from_numpy(self.rng.standard_normal(shape, np.float32)).to(self.device)

    def blur(self, batches: int, rows: int) -> Tensor:
        """Fresh noise to add to each batch of rows: (batches, D, rows), or 1 for D if it is 0."""
        if not self.blur_deviations.any():
            return self.tensor(np.zeros((batches, 1, rows)))
        deviations = self.tensor(self.blur_deviations[:, None])
        return deviations * self.draws(batches, len(deviations), rows)

    def as_judged(self, rows: Tensor) -> Tensor:
        """The first rows, with the same blur at every call."""
        return rows[:, :_MOST_JUDGED_ROWS] + self._judging_blur[:, : rows.shape[1]]

    def correlations(self) -> Floats:
        """Of the training rows, on average over their blur."""
        rows: Floats = self.training.cpu().numpy().astype(float)
        products: Floats = rows @ rows.T / rows.shape[1]
        products[np.diag_indices_from(products)] += self.blur_deviations**2
        return products

    def train(
        self, loop: Loop, flat: Tensor, adam: Adam, loss: Loss, rows: int, tables: Sequence[Tensor]
    ) -> None:
        """One step for each row of the tables. The first table holds the learning rates."""
        steps = len(tables[0])
        picks = torch.from_numpy(self.rng.integers(self.training.shape[1], size=(steps, rows)))

        def block(*parts: Tensor) -> Tensor:
            for pick, blur, draws, rates, *others in zip(*parts, strict=True):
                with torch.enable_grad():
                    tracked = flat.detach().requires_grad_()
                    value = loss(tracked, self.training[:, pick] + blur, draws, *others)
                    adam.step(torch.autograd.grad(value, tracked)[0], rates)
            return value.detach()

        noises = self.blur(steps, rows), self.draws(steps, self.vae.latents, rows)
        parts = [picks.to(self.device), *noises, *tables]
        loop.run(block, [torch.unflatten(part, 0, (-1, STEPS_IN_A_BLOCK)) for part in parts])

    def mean_elbo(self, flat: Tensor, masks: Sequence[Tensor], rows: Tensor) -> Floats:
        """Each restart's, by the same draws at every call."""
        rows = self.as_judged(rows)
        draws = self._judging_draws[:, : rows.shape[1]]
        chunks = zip(*(torch.split(each, ROWS_AT_ONCE, 1) for each in (rows, draws)), strict=True)
        elbo = torch.cat([self.vae.run(flat, masks, *chunk).elbo for chunk in chunks], 1)
        return elbo.double().mean(1).cpu().numpy()


def learning_rates(peak: float, steps: int, last_share: float) -> Floats:
    """A short rise, and then half a cosine down to a share of the peak."""
    step = np.arange(steps)
    fall = last_share + (1 - last_share) * (1 + np.cos(np.pi * step / steps)) / 2
    rates: Floats = peak * np.minimum((step + 1) / _WARM_UP_STEPS, 1) * fall
    return rates
