"""The rows and columns that the networks see: bounded in number, and standardised."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import Task

# More rows would only find edges that are too weak to be kept.
MAX_ROWS = 20_000

# The constants of training were tuned on tables of this many rows.
REFERENCE_ROWS = 2_000

# Work grows with rows times environments. Smaller ones past this many only fill REFERENCE_ROWS.
MAX_ENVIRONMENTS = 200

# A group is replaced by its leading principal components, each of which costs a network.
MAX_COMPONENTS = 16

# Beyond this many standard deviations a value grows as its logarithm, to bound its leverage.
TAIL_START = 4.0

# A column in which one value has this share of the rows is too discrete for a density estimate.
TIED_SHARE = 0.05

# A network overfits with fewer rows for each candidate parent, and is slow with more candidates.
ROWS_PER_CANDIDATE = 8
MAX_CANDIDATES = 100


class Environments(NamedTuple):
    """Sums and means of (..., B) values within the environments of B rows."""

    membership: Tensor  # (E, B), 1 where a row is in the environment
    counts: Tensor  # (E,)

    def sums(self, values: Tensor) -> Tensor:
        return values @ self.membership.T

    def means(self, values: Tensor) -> Tensor:
        return self.sums(values) / self.counts.clamp(min=1)

    def by_row(self, values: Tensor) -> Tensor:
        """(..., B), from (..., E)."""
        return values @ self.membership

    def centred(self, values: Tensor) -> Tensor:
        return values - self.by_row(self.means(values))


@dataclass(frozen=True, eq=False)
class Sample:
    """Variables are in the order of their names. Rows are shuffled, so `head` is a random subset.

    A channel is a row of `values`: first the constant 1, then one for each standardised column or
    principal component of a group, and last the constant 0, which pads a network's inputs.
    """

    channels: tuple[tuple[int, ...], ...]  # of each variable
    values: Tensor  # (channels, rows)
    membership: Tensor  # (environments, rows)
    varies: Tensor  # (channels, environments), 0 where the channel is constant
    targeted: Tensor  # (channels, environments), bool: where an intervention is known
    is_binary: Tensor  # (channels,)
    is_tied: Tensor  # (channels,), see TIED_SHARE
    duplicates: int  # the number of rows that were left out for repeating another
    constraints: Constraints

    @property
    def rows(self) -> int:
        return self.values.shape[1]

    @property
    def padding(self) -> int:
        return len(self.values) - 1

    @cached_property
    def environments(self) -> Environments:
        return Environments(self.membership, self.membership.sum(1))

    @cached_property
    def centred(self) -> Tensor:
        """`values`, less their means in each environment."""
        return self.environments.centred(self.values)

    def associations(self) -> Floats:
        """The sizes of the within-environment cross-products of the variables' first channels."""
        firsts = self.centred[[channels[0] for channels in self.channels]]
        return np.asarray((firsts @ firsts.T).abs().cpu().numpy())

    def shortlist(self, candidates: Iterable[int], associations: Floats) -> list[int]:
        """The most associated candidate parents, as many as these rows can support."""
        count = min(MAX_CANDIDATES, max(1, self.rows // ROWS_PER_CANDIDATE))
        return sorted(candidates, key=associations.__getitem__, reverse=True)[:count]

    def without_offsets(self) -> Sample:
        """With each environment centred, and standardised again."""
        values = self.values.clone()
        values[1:] = self.floats(_standardised(self.centred[1:].double().cpu().numpy()))
        return replace(self, values=values)

    def head(self, rows: int) -> Sample:
        values, membership = self.values[:, :rows], self.membership[:, :rows]
        return replace(self, values=values.contiguous(), membership=membership.contiguous())

    def floats(self, values: object) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.values.device)

    def indices(self, values: object) -> Tensor:
        return torch.as_tensor(values, dtype=torch.int64, device=self.values.device)


def draw_sample(task: Task, seed: int, device: torch.device) -> Sample:
    dataset = task.dataset
    drawn = _choose_rows(dataset.environment_of_row, np.random.default_rng(seed))
    rows = _without_duplicates(dataset, drawn)
    environments = np.unique(dataset.environment_of_row[rows])
    membership = np.equal.outer(environments, dataset.environment_of_row[rows])
    table = dataset.values[rows] / dataset.moments.scales
    names = sorted(dataset.variables)
    blocks = [_channels_of(table[:, dataset.columns_of(name)]) for name in names]
    values = np.vstack([np.ones(len(rows)), *blocks, np.zeros(len(rows))]).astype(np.float32)
    ends = np.cumsum([1, *map(len, blocks)]).tolist()
    varies = np.column_stack([np.ptp(values[:, own], axis=1) > 0 for own in membership])
    frequencies = [np.unique(channel, return_counts=True)[1] for channel in values]
    is_tied = [bool(each.max() > max(1, TIED_SHARE * len(rows))) for each in frequencies]
    constraints = task.constraints.among(names)
    targeted = np.repeat(constraints.targeted[:, environments], np.diff(ends), axis=0)
    return Sample(
        channels=tuple(tuple(range(*span)) for span in pairwise(ends)),
        values=torch.as_tensor(values, device=device),
        membership=torch.as_tensor(membership, dtype=torch.float32, device=device),
        varies=torch.as_tensor(varies, dtype=torch.float32, device=device),
        targeted=torch.as_tensor(np.pad(targeted, ((1, 1), (0, 0))), device=device),
        is_binary=torch.as_tensor([len(each) == 2 for each in frequencies], device=device),
        is_tied=torch.as_tensor(is_tied, device=device),
        duplicates=len(drawn) - len(rows),
        constraints=constraints,
    )


def _choose_rows(environment_of_row: Places, rng: np.random.Generator) -> Places:
    """Environments take turns to give a row, so the small ones are kept whole."""
    counts = np.bincount(environment_of_row)
    ranked = np.lexsort((rng.random(len(counts)), -counts))
    enough = int(np.searchsorted(counts[ranked].cumsum(), REFERENCE_ROWS)) + 1
    members = rows_by_environment(environment_of_row)
    drawn = [
        rng.choice(members[each], min(counts[each], MAX_ROWS), replace=False)
        for each in ranked[: max(MAX_ENVIRONMENTS, enough)]
    ]
    turns = np.concatenate([np.arange(len(rows)) for rows in drawn])
    return rng.permutation(np.concatenate(drawn)[np.argsort(turns, kind="stable")[:MAX_ROWS]])


def _without_duplicates(dataset: Dataset, rows: Places) -> Places:
    """A duplicate leaks between folds. Those that chance explains stay, as among ratings."""
    table = np.column_stack([dataset.environment_of_row[rows], dataset.values[rows]])
    distinct, firsts = np.unique(table, axis=0, return_index=True)
    if len(firsts) == len(rows):
        return rows
    frequencies = [np.unique(column, return_counts=True)[1] for column in distinct.T[1:]]
    # A column counts as continuous with 20 values, and one for every fourth distinct row.
    any_continuous = max(map(len, frequencies)) >= max(20, len(firsts) / 4)
    match_chance = math.prod(np.square(each / len(firsts)).sum() for each in frequencies)
    return rows[np.sort(firsts)] if any_continuous and match_chance * len(rows) < 1 else rows


def _channels_of(columns: Floats) -> Floats:
    """(channels, rows), from a variable's (rows, columns)."""
    channels = _standardised(columns.T)
    if len(channels) == 1:
        return channels
    variances, axes = np.linalg.eigh(channels @ channels.T / len(columns))
    rank = (variances > 1e-9).sum()
    return _standardised(axes[:, ::-1][:, : np.clip(rank, 1, MAX_COMPONENTS)].T @ channels)


def _standardised(channels: Floats) -> Floats:
    """Mean 0 and variance 1, with the tails compressed beyond TAIL_START.

    Outliers inflate the scale that defines the tails, so it is found by fixed-point iteration.
    """
    centred = channels - np.median(channels, axis=1, keepdims=True)
    sizes = np.abs(centred) / _root_mean_square(centred)
    for _ in range(30):
        compressed = np.minimum(sizes, TAIL_START) + np.log1p(np.maximum(sizes - TAIL_START, 0))
        scales = _root_mean_square(compressed)
        if (scales > 0.99).all():
            break
        sizes /= scales
    values = np.sign(centred) * compressed
    values = values - values.mean(axis=1, keepdims=True)
    return np.asarray(values / _root_mean_square(values))


def _root_mean_square(channels: Floats) -> Floats:
    """(channels, 1), with 1 for a channel of zeros."""
    roots = np.sqrt(np.square(channels).mean(axis=1, keepdims=True))
    return np.where(roots > 0, roots, 1)
