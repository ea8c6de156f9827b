"""Scoring N regressions on B rows, each of one output on K inputs, by a network or a linear fit.

Imputations are linear. They keep a linear fit true, so that is made on all rows, and reversing a
linear edge changes no score, whichever end has more gaps. They would flatten a curve, so a network
and the shape of the noise are judged on complete rows. An input's importance is measured only where
it was seen together with the output.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from dicd_cli.learners.mlp.networks import TANH, Layers, last_hidden_layer, preactivations
from dicd_cli.learners.mlp.refined.invariance import penalised_savings
from dicd_cli.learners.mlp.refined.sample import Environments, Sample
from dicd_cli.learners.mlp.refined.score_tests import score_statistics


class Scores(NamedTuple):
    """On the scale of −2 log-likelihood a row."""

    losses: Tensor  # (N,)
    importances: Tensor  # (N, K − 1); a nominal parent's is at its first input
    shares: Tensor  # (N, K − 1), of the rows: those on which the importance was measured
    savings: Tensor  # (N, K − 1), see `invariance.penalised_savings`; 0 with no penalty
    statistics: Tensor  # (N, C, 4), see `score_tests.score_statistics`


class Penalties(NamedTuple):
    nonlinearity: float = 0.0  # for a network in place of a linear fit
    change: float = 0.0  # the cap of `likelihood.change_penalty`
    invariance: float = 0.0  # the weight of the DICD penalty


class Derivatives(NamedTuple):
    """Of the log-likelihood, in the predictions times their gains. Each is (N, B)."""

    errors: Tensor
    information: Tensor
    gains: Tensor  # the factor on the predictions in each row's environment


class Regressions(ABC):
    """A subclass gives the likelihood. Its methods count the rows that `envs` counts."""

    scales: Tensor  # (N,), from a network's output to the prediction

    def __init__(self, sample: Sample, children: Tensor, inputs: Tensor, folds: int) -> None:
        """`inputs` begins with the constant channel."""
        self._sample, self._children, self._inputs, self._folds = sample, children, inputs, folds

    @abstractmethod
    def network_targets(self) -> Tensor:
        """(N, channels): `Design.targets`."""

    @abstractmethod
    def _slopes(self, outputs: Tensor, envs: Environments) -> Tensor:
        """(N × folds, 1, K − 1), beside the networks' outputs and from their training rows."""

    @abstractmethod
    def _loss(self, predictions: Tensor, envs: Environments) -> Tensor:
        """(N,), with the best intercepts and dispersion."""

    @abstractmethod
    def _corrections(self, predictions: Tensor, envs: Environments, cap: float) -> Tensor:
        """(N,): what the noise's shape and `likelihood.change_penalty` add to the loss."""

    @abstractmethod
    def _unique(self, predictions: Tensor, envs: Environments, same: Tensor) -> Tensor:
        """(N, K − 1, B): `likelihood.residualise` of the inputs."""

    @abstractmethod
    def _importances(
        self, predictions: Tensor, envs: Environments, contributions: Tensor, seen: Tensor
    ) -> Tensor:
        """(N, K − 1), from what each input adds to the predictions, on the rows `seen` for it."""

    @abstractmethod
    def _derivatives(self, predictions: Tensor, envs: Environments) -> Derivatives: ...

    def score(
        self, layers: Layers, complete: Tensor | None, penalties: Penalties, candidates: Tensor
    ) -> Scores:
        """`layers` has a network for each fold of each, trained on the `complete` rows, (N, B).

        A linear skip connection is fitted beside each network, to recover parents that the lasso
        removed. A linear fit replaces a network that does not save its penalty.
        The channels in `candidates`, (N, C), are tested as further inputs, which needs one fold.
        """
        sample, folds, every = self._sample, self._folds, self._sample.environments
        envs = every if complete is None else every.weighted(complete)
        first = layers.first[:, :, : self._inputs.shape[1]].contiguous()
        inputs = split_folds(sample.values[self._inputs[:, 1:]], folds)
        sums = preactivations(first, repeat_folds(sample.values[self._inputs], folds))
        last = layers.last * repeat_folds(self.scales, folds)[:, None, None]
        units = last_hidden_layer(sums.clone(), layers.middle, TANH)
        outputs = last @ units
        skip_slopes = self._slopes(outputs[:, 0], envs)
        linear_slopes = self._slopes(torch.zeros_like(outputs[:, 0]), every)
        sums, outputs = (held_out(x, folds).flatten(0, 1).contiguous() for x in (sums, outputs))

        curved = join_folds(outputs + skip_slopes @ inputs, folds)[:, 0]
        linear = join_folds(linear_slopes @ inputs, folds)[:, 0]
        linear_loss = self._loss(linear, envs)
        saving = linear_loss - self._loss(curved, envs)
        is_curved = saving * envs.rows / sample.rows > penalties.nonlinearity
        predictions = torch.where(is_curved[:, None], curved, linear)
        losses = linear_loss if complete is None else self._loss(linear, every)
        losses = (
            losses - saving * is_curved + self._corrections(predictions, envs, penalties.change)
        )

        seen = inputs.new_ones(1, 1, sample.rows)
        if complete is not None:
            rows = torch.where(is_curved[:, None], complete, sample.seen[self._children])
            envs, seen = every.weighted(rows), sample.seen[self._inputs[:, 1:]] * rows[:, None]
        by_fold = repeat_folds(is_curved, folds)[:, None, None]
        network = Layers(first[:, :, 1:], layers.middle, last * by_fold, layers.intercepts)
        leads = sample.leads[self._inputs[:, 1:]]
        is_same = (leads[:, :, None] == leads[:, None]) & (leads != sample.padding)[:, None]
        same = is_same.to(inputs.dtype)
        same.diagonal(dim1=1, dim2=2).fill_(1)
        unique = split_folds(self._unique(predictions, envs, same), folds)
        slopes = torch.where(by_fold, skip_slopes, linear_slopes)
        contributions = _contributions(
            network, sums, outputs * by_fold, slopes, unique, repeat_folds(same, folds)
        )
        contributions = join_folds(contributions, folds)
        importances = self._importances(predictions, envs, contributions, seen)
        savings, statistics = torch.zeros_like(importances), inputs.new_empty(len(losses), 0, 4)
        if penalties.invariance:
            errors, information, gains = self._derivatives(predictions, envs)
            # A known intervention may change any edge.
            kept = envs.by_row((~sample.targeted[self._children]).float())
            untargeted = envs.weighted(information * kept)
            savings = penalised_savings(
                contributions, errors * kept, gains, untargeted, penalties.invariance
            )
        if candidates.shape[1]:
            errors, information, gains = self._derivatives(predictions, envs)
            statistics = score_statistics(
                errors * gains,
                envs.weighted(information * gains.square()),
                basis=torch.cat([inputs, units], 1),
                slopes=(1 - units.square()) * layers.last.mT,
                candidates=sample.values[candidates],
                seen=sample.seen[candidates],
            )
        return Scores(losses, importances, seen.mean(2).expand_as(importances), savings, statistics)

    def _training_weights(self, weights: Tensor) -> Tensor:
        """(N × folds, B), from (N, B): 0 on each fold's own rows."""
        weights = repeat_folds(weights, self._folds)
        if self._folds > 1:
            held_out(weights[:, None], self._folds).zero_()
        return weights


def _contributions(
    network: Layers, sums: Tensor, outputs: Tensor, slopes: Tensor, unique: Tensor, same: Tensor
) -> Tensor:
    """What the predictions lose without the `unique` parts of an input and of the `same` ones."""
    width = int(same.sum(2).max())
    contributions = slopes.mT * unique if width == 1 else (slopes * same) @ unique
    scratch = torch.empty_like(sums)
    for k in range(unique.shape[1]):
        own = slice(k, k + width)
        weights = network.first[:, :, own] * same[:, k, None, own]
        if width == 1:
            torch.addcmul(sums, weights, unique[:, own], value=-1, out=scratch)
        else:
            torch.baddbmm(sums, weights, unique[:, own], alpha=-1, out=scratch)
        without = network.last @ last_hidden_layer(scratch, network.middle, TANH)
        contributions[:, k, None] += outputs - without
    return contributions


def repeat_folds(values: Tensor, folds: int) -> Tensor:
    """(N × folds, ...), from (N, ...): a copy for each fold's network."""
    return values if folds == 1 else values.repeat_interleave(folds, 0)


def split_folds(values: Tensor, folds: int) -> Tensor:
    """(N × folds, K, B / folds), from (N, K, B). Row r is in fold r modulo `folds`."""
    return torch.unflatten(values, 2, (-1, folds)).permute(0, 3, 1, 2).flatten(0, 1)


def join_folds(values: Tensor, folds: int) -> Tensor:
    """The inverse of `split_folds`."""
    return torch.unflatten(values, 0, (-1, folds)).permute(0, 2, 3, 1).flatten(2)


def held_out(values: Tensor, folds: int) -> Tensor:
    """(N, folds, K, B / folds), a view of (N × folds, K, B): each network's held-out rows."""
    by_fold = torch.unflatten(torch.unflatten(values, 2, (-1, folds)), 0, (-1, folds))
    return by_fold.diagonal(dim1=1, dim2=4).permute(0, 3, 1, 2)
