"""The rows and columns that the networks see: bounded in number, and free of units."""

from __future__ import annotations

import math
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
MOST_ROWS = 20_000

# Work grows with rows times environments. Past this many, smaller ones are used only to reach
# ENOUGH_ROWS.
MOST_ENVIRONMENTS = 200
ENOUGH_ROWS = 2_000

# A group is replaced by its leading principal components, each with a network of its own.
MOST_COMPONENTS = 16
_NULL_VARIANCE = 1e-9

# Beyond this many deviations a value grows only as its logarithm, so no row rules a fit.
TAIL_START = 4.0
_TAIL_ROUNDS = 30

# A column in which one value has this share of the rows has no density to speak of.
COARSE_SHARE = 0.05

# A measured column has this many values, and one for every few distinct rows.
_MEASURED_VALUES = 20
_ROWS_A_VALUE = 4

ONE = 0  # the place of the constant 1 in `Sample.values`


class Environments(NamedTuple):
    """The environments of some rows."""

    membership: Tensor  # (E, B)
    counts: Tensor  # (E,)

    def sums(self, values: Tensor) -> Tensor:
        return values @ self.membership.T

    def means(self, values: Tensor) -> Tensor:
        return self.sums(values) / self.counts.clamp(min=1)

    def spread(self, values: Tensor) -> Tensor:
        """(..., B), from (..., E)."""
        return values @ self.membership

    def centred(self, values: Tensor) -> Tensor:
        return values - self.spread(self.means(values))


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows are in random order, so the first n of them are a random subsample.

    A channel is a row of `values`: the constant 1, then a standardised column or a group's
    component each, and last the constant 0, which fills a network's unused inputs.
    """

    channels: tuple[tuple[int, ...], ...]  # of each variable, in the order of their names
    values: Tensor  # (channels, rows)
    membership: Tensor  # (environments, rows), 1 where a row is in the environment
    varies: Tensor  # (channels, environments), 0 where the channel is constant
    targeted: Tensor  # (channels, environments), bool: where an intervention is known
    two_valued: Tensor  # (channels,), bool
    coarse: Tensor  # (channels,), bool
    copies: int  # the rows that were left out for repeating another
    constraints: Constraints  # in the order of the names

    @property
    def rows(self) -> int:
        return self.values.shape[1]

    @property
    def zero(self) -> int:
        return len(self.values) - 1

    @cached_property
    def where(self) -> Environments:
        return Environments(self.membership, self.membership.sum(1))

    @cached_property
    def centred(self) -> Tensor:
        """`values`, less their means in each environment."""
        return self.where.centred(self.values)

    def levelled(self) -> Sample:
        """With each environment centred, and standardised again."""
        values = self.values.clone()
        values[1:] = self.tensor(_tamed(self.centred[1:].double().cpu().numpy()))
        return replace(self, values=values)

    def head(self, rows: int) -> Sample:
        values, membership = self.values[:, :rows], self.membership[:, :rows]
        return replace(self, values=values.contiguous(), membership=membership.contiguous())

    def tensor(self, values: object) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.values.device)

    def places(self, values: object) -> Tensor:
        return torch.as_tensor(values, dtype=torch.int64, device=self.values.device)


def draw_sample(task: Task, seed: int, device: torch.device) -> Sample:
    dataset = task.dataset
    rows = _choose_rows(dataset.environment_of_row, np.random.default_rng(seed))
    drawn = len(rows)
    rows = _without_copies(dataset, rows)
    environments, environment_of_row = np.unique(
        dataset.environment_of_row[rows], return_inverse=True
    )
    table = dataset.values[rows] / dataset.moments.scales
    names = sorted(dataset.variables)
    blocks = [_channels_of(table[:, dataset.columns_of(name)]) for name in names]
    values = np.vstack([np.ones(len(rows)), *blocks, np.zeros(len(rows))]).astype(np.float32)
    ends = np.cumsum([1, *map(len, blocks)]).tolist()
    membership = np.equal.outer(np.arange(environment_of_row.max() + 1), environment_of_row)
    varies = np.column_stack([np.ptp(values[:, own], axis=1) > 0 for own in membership])
    repeats = [np.unique(channel, return_counts=True)[1] for channel in values]
    constraints = task.constraints.among(names)
    targeted = np.repeat(constraints.targeted[:, environments], np.diff(ends), axis=0)
    return Sample(
        constraints=constraints,
        targeted=torch.as_tensor(np.pad(targeted, ((1, 1), (0, 0))), device=device),
        copies=drawn - len(rows),
        channels=tuple(tuple(range(*span)) for span in pairwise(ends)),
        values=torch.as_tensor(values, device=device),
        membership=torch.as_tensor(membership, dtype=torch.float32, device=device),
        varies=torch.as_tensor(varies, dtype=torch.float32, device=device),
        two_valued=torch.as_tensor([len(each) == 2 for each in repeats], device=device),
        coarse=torch.as_tensor(
            [bool(each.max() > max(1, COARSE_SHARE * len(rows))) for each in repeats], device=device
        ),
    )


def _choose_rows(environment_of_row: Places, rng: np.random.Generator) -> Places:
    """Environments take turns to give a row, so the small ones are kept whole."""
    counts = np.bincount(environment_of_row)
    ranked = np.lexsort((rng.random(len(counts)), -counts))
    enough = int(np.searchsorted(counts[ranked].cumsum(), ENOUGH_ROWS)) + 1
    members = rows_by_environment(environment_of_row)
    drawn = [
        rng.choice(members[each], min(counts[each], MOST_ROWS), replace=False)
        for each in ranked[: max(MOST_ENVIRONMENTS, enough)]
    ]
    turns = np.concatenate([np.arange(len(rows)) for rows in drawn])
    return rng.permutation(np.concatenate(drawn)[np.argsort(turns, kind="stable")[:MOST_ROWS]])


def _without_copies(dataset: Dataset, rows: Places) -> Places:
    """A held-out row proves nothing if its copy was trained on.

    Repeats stay where chance explains them, as it does among ratings and counts.
    """
    table = np.column_stack([dataset.environment_of_row[rows], dataset.values[rows]])
    distinct, firsts = np.unique(table, axis=0, return_index=True)
    if len(firsts) == len(rows):
        return rows
    repeats = [np.unique(column, return_counts=True)[1] for column in distinct.T[1:]]
    measured = max(map(len, repeats)) >= max(_MEASURED_VALUES, len(firsts) / _ROWS_A_VALUE)
    agreement = math.prod(np.square(each / len(firsts)).sum() for each in repeats)
    return rows[np.sort(firsts)] if measured and agreement * len(rows) < 1 else rows


def _channels_of(columns: Floats) -> Floats:
    """(channels, rows), from a variable's (rows, columns)."""
    channels = _tamed(columns.T)
    if len(channels) == 1:
        return channels
    variances, axes = np.linalg.eigh(channels @ channels.T / len(columns))
    count = np.clip((variances > _NULL_VARIANCE).sum(), 1, MOST_COMPONENTS)
    return _tamed(axes[:, ::-1][:, :count].T @ channels)


def _tamed(channels: Floats) -> Floats:
    """Standardised, with long tails drawn in. The scale is that of the values once they are."""
    centred = channels - np.median(channels, axis=1, keepdims=True)
    sizes = _standardised(np.abs(centred), centre=False)
    for _ in range(_TAIL_ROUNDS):
        tamed = np.minimum(sizes, TAIL_START) + np.log1p(np.maximum(sizes - TAIL_START, 0))
        spread = np.sqrt(np.square(tamed).mean(axis=1, keepdims=True))
        if ((spread > 0.99) | (spread == 0)).all():
            break
        sizes /= np.where(spread > 0, spread, 1)
    return _standardised(np.sign(centred) * tamed, centre=True)


def _standardised(channels: Floats, centre: bool) -> Floats:
    if centre:
        channels = channels - channels.mean(axis=1, keepdims=True)
    spread = np.sqrt(np.square(channels).mean(axis=1, keepdims=True))
    return np.asarray(channels / np.where(spread > 0, spread, 1))
