"""The rows of each step: all of them while they are few, and otherwise a fresh draw."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dicd_cli.arrays import Mask
from dicd_cli.data.dataset import Dataset
from dicd_cli.learners.mlp.environment_rows import draw_from_environments, rows_at
from dicd_cli.learners.mlp.penalty import PenaltyBatch

# In raw units the penalty's gradient is so noisy that a batch must be large.
BATCH_ROWS = 2048
DRAWN_ENVIRONMENTS = 8

# All rows are used while, with each environment padded to the largest, they are at most this many.
MOST_WHOLE_ROWS = 4096

# Draws come from a sample of about this many rows, so that the device need not hold the table.
MOST_ROWS = 500_000


class Batches:
    """Each batch's weights make Σ weights × residuals² / 2 an estimate of Σ_e L_e."""

    def __init__(
        self,
        dataset: Dataset,
        columns: list[NDArray[np.intp]],
        targeted: Mask,
        seed: int,
        device: torch.device,
    ) -> None:
        """`columns` lists the places of each network's outputs. Inputs come in the same order.

        A network's loss leaves out the environments where it is `targeted`.
        """
        self._rng = np.random.default_rng(seed)
        counts = np.bincount(dataset.environment_of_row)
        chances = MOST_ROWS / len(counts) / counts[dataset.environment_of_row]
        kept = self._rng.random(len(chances)) < chances
        kept[np.unique(dataset.environment_of_row, return_index=True)[1]] = True  # one of each
        self._environment_of_row = dataset.environment_of_row[kept]
        self._counts = np.bincount(self._environment_of_row)
        self._is_whole = len(counts) * counts.max() <= MOST_WHOLE_ROWS

        # The biases are free, so centring changes no optimum.
        table = dataset.values[kept][:, np.concatenate(columns)]
        table = table - table.mean(axis=0)
        values = np.vstack([np.ones(len(table)), table.T])
        self._values = torch.as_tensor(values, device=device).float()
        self._counted = torch.as_tensor(~targeted[:, None, self._environment_of_row], device=device)

        widths = np.array([len(each) for each in columns])
        places = np.arange(widths.max())
        real = places < widths[:, None]  # (N, O): narrower variables are padded
        self._outputs = torch.as_tensor(
            (1 + (widths.cumsum() - widths)[:, None] + places) * real, device=device
        )
        self._real = torch.as_tensor(real[:, :, None], device=device).float()

        if self._is_whole:
            self.environments, self._parts, size = len(counts), 1, int(counts.max())
            shares = (np.arange(size) < counts[:, None]) / counts[:, None]
        else:
            self.environments, self._parts = min(len(counts), DRAWN_ENVIRONMENTS), 2
            size = BATCH_ROWS // self.environments // 2
            shares = np.full((self.environments, 2 * size), 1 / size)
        self._weights = self._real * torch.as_tensor(shares.ravel(), device=device).float()
        self.rows = shares.size
        self.rows_sampled = len(table)
        # From sums over a batch's environments, and over their parts, to sums over all.
        self.penalty_factor = len(counts) / self.environments
        self.loss_factor = self.penalty_factor / self._parts

    def input_scales(self) -> Tensor:
        """(K,)"""
        scales = self._values.double().square().mean(1).sqrt().float()
        return torch.where(scales > 0, scales, 1.0)

    def output_scales(self) -> Tensor:
        """(N, O, 1)"""
        return self.input_scales()[self._outputs][:, :, None] * self._real

    def draw(self, blocks: int, steps: int) -> Tensor:
        """(blocks, steps, B): rows' places."""
        counts, device = self._counts, self._values.device
        if self._is_whole:
            places = np.minimum(np.arange(counts.max()), counts[:, None] - 1)
            rows = rows_at(self._environment_of_row, np.arange(len(counts)), places)
            return torch.as_tensor(rows.ravel(), device=device).expand(blocks, steps, -1)
        drawn = [
            self._rng.choice(len(counts), self.environments, replace=False)
            for _ in range(blocks * steps)
        ]
        size = self.rows // self.environments
        rows = draw_from_environments(self._environment_of_row, np.array(drawn), size, self._rng)
        return torch.as_tensor(rows.reshape(blocks, steps, -1), device=device)

    def batch(self, rows: Tensor) -> PenaltyBatch:
        values = self._values.index_select(1, rows)
        return PenaltyBatch(
            inputs=values[None],
            membership=values[:1],  # The paper's environments share one intercept.
            targets=values[self._outputs],
            weights=self._weights * self._counted.index_select(2, rows),
            environments=self.environments,
            parts=self._parts,
        )
