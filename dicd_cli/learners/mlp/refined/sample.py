"""The rows and columns that the networks see: bounded in number, and standardised."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.clusters import independent_units
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.data.schema import Variable
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import Task
from dicd_cli.learners.mlp.refined.channels import channels_of, standardised

# More rows would only find edges that are too weak to be kept.
MAX_ROWS = 20_000

# The constants of training were tuned on tables of this many rows.
REFERENCE_ROWS = 2_000

FOLDS = 4  # of cross-validation. Row r is in fold r modulo this.

# Work grows with rows times environments. Smaller ones past this many only fill REFERENCE_ROWS.
MAX_ENVIRONMENTS = 200

# A column in which one value has this share of the rows is too discrete for a density estimate.
TIED_SHARE = 0.05

# A network overfits with fewer rows for each candidate parent, and is slow with more candidates.
ROWS_PER_CANDIDATE = 8
MAX_CANDIDATES = 100

# A discrete output's unit is at most so many logits, or its network would overfit rare events.
MAX_LOGIT_SCALE = 3.0


class Environments(NamedTuple):
    """Sums and means of (..., B) values within the environments of B rows.

    With `weights`, each of N regressions counts its own rows, and values are (N, B) or (N, K, B).
    """

    membership: Tensor  # (E, B), 1 where a row is in the environment
    counts: Tensor  # (E,), or (N, E) with weights
    weights: Tensor | None = None  # (N, B)

    @property
    def rows(self) -> Tensor:
        return self.counts.sum(-1).clamp(min=1)

    def weighted(self, weights: Tensor) -> Environments:
        """With these weights in place of its own."""
        return Environments(self.membership, weights @ self.membership.T, weights)

    def masked(self, values: Tensor) -> Tensor:
        return values if self.weights is None else values * _beside(self.weights, values)

    def sums(self, values: Tensor) -> Tensor:
        return self.masked(values) @ self.membership.T

    def means(self, values: Tensor) -> Tensor:
        return self.sums(values) / _beside(self.counts, values).clamp(min=1e-9)

    def by_row(self, values: Tensor) -> Tensor:
        """(..., B), from (..., E)."""
        return values @ self.membership

    def on_rows(self, values: Tensor) -> Tensor:
        """`by_row`, times the weights."""
        return self.masked(self.by_row(values))

    def centred(self, values: Tensor) -> Tensor:
        return values - self.by_row(self.means(values))

    def log_odds(self, successes: Tensor, trials: Tensor) -> Tensor:
        """(N, E), with half a success and half a failure added."""
        return ((self.sums(successes) + 0.5) / (self.sums(trials - successes) + 0.5)).log()


def _beside(by_regression: Tensor, values: Tensor) -> Tensor:
    return by_regression.unsqueeze(-2) if values.ndim == 3 else by_regression


@dataclass(frozen=True, eq=False)
class Sample:
    """Variables are in the order of their names. Rows are shuffled, so `head` is a random subset.

    A channel is a row of `values`: first the constant 1, then the variables' inputs, then each
    discrete output's successes and trials, and last the constant 0, which pads a network's inputs.
    """

    variables: tuple[Variable, ...]
    channels: tuple[tuple[int, ...], ...]  # each variable's inputs
    outputs: tuple[tuple[int, ...], ...]  # each variable's successes, or else its inputs
    values: Tensor  # (channels, rows), imputed in the gaps
    seen: Tensor  # (channels, rows), bool
    membership: Tensor  # (environments, rows)
    varies: Tensor  # (channels, environments), 0 where an output is constant
    targeted: Tensor  # (channels, environments), bool: where an intervention is known
    is_tied: Tensor  # (channels,), see TIED_SHARE
    logit_scales: Tensor  # (channels,): a discrete output's standard unit, and 0 for any other
    duplicates: int  # the number of rows that were left out for repeating another
    row_weight: float  # the dataset's
    constraints: Constraints

    @property
    def rows(self) -> int:
        return self.values.shape[1]

    @property
    def padding(self) -> int:
        return len(self.values) - 1

    @cached_property
    def has_gaps(self) -> bool:
        return not self.seen.all()

    @cached_property
    def continuous(self) -> list[int]:
        """The channels of the continuous variables."""
        pairs = zip(self.variables, self.channels, strict=True)
        return [each for variable, own in pairs if not variable.is_discrete for each in own]

    @cached_property
    def is_allowed(self) -> Mask:
        """By cause and effect: the edges that the constraints leave possible."""
        is_barred = self.constraints.forbidden | self.constraints.is_given
        return ~(is_barred | np.eye(len(is_barred), dtype=bool))

    @cached_property
    def leads(self) -> Tensor:
        """(channels,): a nominal variable's inputs act together, and its first stands for all."""
        leads = np.arange(len(self.values))
        for variable, own in zip(self.variables, self.channels, strict=True):
            leads[own[0] : own[0] + variable.width] = own[0]
        return self.indices(leads)

    @cached_property
    def environments(self) -> Environments:
        return Environments(self.membership, self.membership.sum(1))

    @cached_property
    def centred(self) -> Tensor:
        """`values`, less their means in each environment."""
        return self.environments.centred(self.values)

    @cached_property
    def associations(self) -> Floats:
        """Of the variables' first channels within environments, from 0 to 1.

        It is the geometric mean of the sizes of a pair's plain and partial correlations. Most pairs
        without an edge lack one of the two.
        """
        firsts = self.centred[[channels[0] for channels in self.channels]]
        covariance = firsts @ firsts.T / self.rows
        # A ridge of a row for each variable keeps the inverse stable, however few the rows.
        covariance.diagonal().add_(max(len(firsts) / self.rows, 0.01))
        plain, partial = (
            each.abs() * each.diagonal().rsqrt().outer(each.diagonal().rsqrt())
            for each in (covariance, torch.cholesky_inverse(torch.linalg.cholesky(covariance)))
        )
        return np.asarray((plain * partial).sqrt().fill_diagonal_(0).cpu().numpy())

    def shortlist(self, is_candidate: Mask, associations: Floats) -> Mask:
        """For each child, the most associated of its candidates that these rows can support."""
        count = min(MAX_CANDIDATES, max(1, self.rows // ROWS_PER_CANDIDATE))
        if count >= len(is_candidate):
            return is_candidate
        best = np.argpartition(np.where(is_candidate, -associations, np.inf), count, axis=0)[:count]
        is_best = np.zeros_like(is_candidate)
        np.put_along_axis(is_best, best, True, axis=0)
        return is_best & is_candidate

    def given_first(self, order: Iterable[int]) -> list[int]:
        return sorted(order, key=lambda place: not self.variables[place].is_given)

    def without_offsets(self) -> Sample:
        """With the continuous variables centred in each environment, and standardised again."""
        values, centred = self.values.clone(), self.centred[self.continuous]
        values[self.continuous] = self.floats(standardised(centred.double().cpu().numpy()))
        return replace(self, values=values)

    def head(self, rows: int) -> Sample:
        values, seen, membership = (
            each[:, :rows].contiguous() for each in (self.values, self.seen, self.membership)
        )
        return replace(self, values=values, seen=seen, membership=membership)

    def floats(self, values: object) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.values.device)

    def indices(self, values: object) -> Tensor:
        return torch.as_tensor(values, dtype=torch.int64, device=self.values.device)

    def padded(self, lists: Sequence[Sequence[int]]) -> Tensor:
        """Lists of channels, as the rows of a matrix."""
        matrix = np.full((len(lists), max(map(len, lists))), self.padding)
        for row, channels in zip(matrix, lists, strict=True):
            row[: len(channels)] = channels
        return self.indices(matrix)


def draw_sample(task: Task, seed: int, device: torch.device, as_numbers: bool = False) -> Sample:
    """`as_numbers` takes every variable for continuous."""
    dataset = task.dataset
    drawn = _choose_rows(dataset.environment_of_row, np.random.default_rng(seed))
    rows = _without_duplicates(dataset, drawn)
    if dataset.is_dependent:
        rows = rows[_in_folds(independent_units(dataset)[rows], np.random.default_rng(seed))]
    environments = np.unique(dataset.environment_of_row[rows])
    membership = np.equal.outer(environments, dataset.environment_of_row[rows])
    variables = sorted(dataset.schema, key=lambda each: each.name)
    if as_numbers:
        variables = [replace(each, kind="continuous") for each in variables]
    table, is_seen = dataset.values[rows], ~np.isnan(dataset.cells[rows])
    columns = [dataset.columns_of(each.name) for each in variables]
    coded = [
        channels_of(variable, table[:, own], dataset.moments.scales[own])
        for variable, own in zip(variables, columns, strict=True)
    ]
    blocks = [each.inputs for each in coded]
    blocks += [each.outcomes.reshape(-1, len(rows)) for each in coded]
    values = np.vstack([np.ones(len(rows)), *blocks, np.zeros(len(rows))]).astype(np.float32)
    sizes = [len(each) for each in blocks]
    spans = [tuple(range(*span)) for span in pairwise(np.cumsum([1, *sizes]).tolist())]
    channels, successes = spans[: len(variables)], [own[::2] for own in spans[len(variables) :]]

    def by_channel(by_variable: Mask, padding: bool) -> Tensor:
        repeated = np.repeat(np.tile(by_variable, (2, 1)), sizes, axis=0)
        padded = np.pad(repeated, ((1, 1), (0, 0)), constant_values=padding)
        return torch.as_tensor(padded, device=device)

    responses, logit_scales = _responses(values, [each for own in successes for each in own])
    parts = (responses[:, own] for own in membership)
    varies = np.column_stack([np.fmax.reduce(own, 1) > np.fmin.reduce(own, 1) for own in parts])
    frequencies = [np.unique(channel, return_counts=True)[1] for channel in values]
    is_tied = [bool(each.max() > max(1, TIED_SHARE * len(rows))) for each in frequencies]
    constraints = task.constraints.among([each.name for each in variables])
    return Sample(
        variables=tuple(variables),
        channels=tuple(channels),
        outputs=tuple(own or inputs for own, inputs in zip(successes, channels, strict=True)),
        values=torch.as_tensor(values, device=device),
        seen=by_channel(np.array([is_seen[:, own].any(1) for own in columns]), True),
        membership=torch.as_tensor(membership, dtype=torch.float32, device=device),
        varies=torch.as_tensor(varies, dtype=torch.float32, device=device),
        targeted=by_channel(constraints.targeted[:, environments], False),
        is_tied=torch.as_tensor(is_tied, device=device),
        logit_scales=torch.as_tensor(logit_scales, dtype=torch.float32, device=device),
        duplicates=len(drawn) - len(rows),
        row_weight=dataset.row_weight,
        constraints=constraints,
    )


def _responses(values: NDArray[np.float32], discrete: list[int]) -> tuple[Floats, Floats]:
    """The channels with each discrete output as a share of its trials, and `logit_scales`.

    In those units the score of a row has variance 1, as that of a standardised Gaussian does.
    """
    responses, scales = values.astype(float), np.zeros(len(values))
    for channel in discrete:
        successes, trials = values[channel : channel + 2]
        responses[channel] = successes / np.where(trials > 0, trials, np.nan)
        scores = (successes - trials * successes.sum() / trials.sum())[trials > 0]
        scales[channel] = 1 / max(scores.std(), 1 / MAX_LOGIT_SCALE)
    return responses, scales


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


def _in_folds(units: Places, rng: np.random.Generator) -> Places:
    """An order that puts a unit's rows in one fold, but for those at the ends of the folds."""
    order = rng.permutation(units.max() + 1)[units].argsort(kind="stable")
    places = np.empty(len(order), np.intp)
    for fold, rows in enumerate(np.array_split(order, FOLDS)):
        places[fold::FOLDS] = np.sort(rows)
    return places


def _without_duplicates(dataset: Dataset, rows: Places) -> Places:
    """A duplicate leaks between folds. Those that chance explains stay, as among ratings."""
    cells = np.nan_to_num(dataset.cells[rows], nan=np.inf)
    table = np.column_stack([dataset.environment_of_row[rows], cells])
    distinct, firsts = np.unique(table, axis=0, return_index=True)
    if len(firsts) == len(rows):
        return rows
    frequencies = [np.unique(column, return_counts=True)[1] for column in distinct.T[1:]]
    # A column counts as continuous with 20 values, and one for every fourth distinct row.
    any_continuous = max(map(len, frequencies)) >= max(20, len(firsts) / 4)
    match_chance = math.prod(np.square(each / len(firsts)).sum() for each in frequencies)
    return rows[np.sort(firsts)] if any_continuous and match_chance * len(rows) < 1 else rows
