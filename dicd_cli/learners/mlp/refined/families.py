"""Fitting and scoring many families at once. A family is a variable with candidate parents.

A parent's importance is the log of the factor by which the residual variance grows when its input
is replaced by the linear prediction from the other inputs. A family's score is its loss plus, for
each input, the lesser of its importance and the edge penalty. That approximates the penalised loss
of the family without its unimportant parents.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dicd_cli.arrays import Floats, Mask
from dicd_cli.learners.loop import Loop
from dicd_cli.learners.mlp.networks import TANH, Layers, last_hidden_layer, preactivations
from dicd_cli.learners.mlp.refined import likelihood
from dicd_cli.learners.mlp.refined.likelihood import VARIANCE_FLOOR, Noise
from dicd_cli.learners.mlp.refined.sample import Sample
from dicd_cli.learners.mlp.refined.training import BATCH_ROWS, Design, Training, TrainingConfig

# The most entries in a tensor of hidden units, in training and in scoring, by kind of device.
# A CPU works best on what fits its cache, and a GPU on as much as its memory allows.
TRAINING_ENTRIES = {"cpu": 1 << 18, "cuda": 1 << 25}
SCORING_ENTRIES = {"cpu": 1 << 20, "cuda": 1 << 27}

# Where a linear fit leaves less than this share of the variance, a network learns its residuals.
# Tuned: elsewhere a linear start hinders the fit of a function that saturates.
NEARLY_LINEAR = 0.02


class Family(NamedTuple):
    child: int
    parents: tuple[int, ...]

    @classmethod
    def of(cls, child: int, parents: Iterable[int]) -> "Family":
        return cls(int(child), tuple(sorted(map(int, parents))))

    def without(self, parent: int) -> "Family":
        return Family.of(self.child, set(self.parents) - {parent})


class Parents(list[set[int]]):
    """A graph, as each variable's parents. In its matrix, row is cause and column is effect."""

    @classmethod
    def of(cls, adjacency: Mask) -> "Parents":
        return cls(set(np.flatnonzero(column).tolist()) for column in adjacency.T)

    def adjacency(self) -> Mask:
        adjacency = np.zeros((len(self), len(self)), bool)
        for child, own in enumerate(self):
            adjacency[list(own), child] = True
        return adjacency

    def families(self) -> list[Family]:
        return [Family.of(child, own) for child, own in enumerate(self)]


class FamilyFit(NamedTuple):
    score: float
    importances: Mapping[int, float]  # by parent
    required: frozenset[int]  # the parents that stay, whatever their importance

    def parents_above(self, importance: float) -> set[int]:
        passing = {parent for parent, value in self.importances.items() if value > importance}
        return passing | self.required


class ScoringConfig(NamedTuple):
    """Penalties are on the scale of the loss, −2 log-likelihood a row."""

    training: TrainingConfig
    rows: int  # the most that a fit is scored on
    folds: int  # of cross-validation; 1 scores a fit on its training rows
    edge_penalty: float
    nonlinearity_penalty: float = 0.0  # for a network in place of a linear fit
    change_penalty: float = 0.0  # the cap of `likelihood.change_penalty`


class _Regression(NamedTuple):
    """Of one channel of a child, on its parents' channels and then its own earlier ones.

    By the chain rule, the losses of a group's channels add up to their joint loss.
    """

    family: Family
    channel: int
    inputs: tuple[int, ...]


class Scorer:
    """Fits families in batches, and caches the results in `fits`."""

    def __init__(self, sample: Sample, config: ScoringConfig, loop: Loop) -> None:
        self.sample, self.config, self.loop = sample, config, loop
        self._head = sample.head(min(sample.rows, config.rows) // config.folds * config.folds)
        self.fits: dict[Family, FamilyFit] = {}

    def fit(self, families: Sequence[Family], stage: str) -> list[FamilyFit]:
        """In the order of `families`, or `OutOfTime`. `stage` names the work in the display."""
        sample, config = self.sample, self.config
        regressions = []
        for family in sorted(set(families) - self.fits.keys()):
            inputs = tuple(each for parent in family.parents for each in sample.channels[parent])
            own = sample.channels[family.child]
            regressions += [_Regression(family, c, inputs + own[:i]) for i, c in enumerate(own)]
        regressions.sort(key=lambda each: len(each.inputs))  # Like sizes waste least on padding.
        entries = config.folds * max(config.training.hidden) * BATCH_ROWS
        batches = _batches(len(regressions), TRAINING_ENTRIES[sample.values.device.type] // entries)
        self.loop.begin(stage, len(batches) * config.training.blocks)
        results = [result for batch in batches for result in self._fit_batch(regressions[batch])]
        for regression, (loss, importances) in zip(regressions, results, strict=True):
            self._record(regression.family, loss, importances)
        return [self.fits[family] for family in families]

    def _record(self, family: Family, loss: float, by_input: Floats) -> None:
        """Scores add up over a group's channels, and a parent's importance is its largest."""
        owners = [parent for parent in family.parents for _ in self.sample.channels[parent]]
        by_input = by_input[: len(owners)]
        earlier = self.fits.get(family, FamilyFit(0.0, {}, frozenset()))
        importances = dict(earlier.importances)
        for parent, importance in zip(owners, by_input.tolist(), strict=True):
            importances[parent] = max(importances.get(parent, -np.inf), importance)
        score = earlier.score + float(loss + np.minimum(by_input, self.config.edge_penalty).sum())
        required = (p for p in family.parents if self.sample.constraints.required[p, family.child])
        self.fits[family] = FamilyFit(score, importances, frozenset(required))

    def _fit_batch(self, regressions: Sequence[_Regression]) -> list[tuple[float, Floats]]:
        """The loss of each, and its inputs' importances. They train together and score in parts."""
        self.loop.monitor.check_time()
        sample, config, folds = self.sample, self.config, self.config.folds
        widths = [max(1, len(each.inputs)) for each in regressions]  # ascending
        children = sample.indices([each.channel for each in regressions])
        padding = (sample.padding,) * widths[-1]
        inputs = sample.indices([(0, *(e.inputs + padding)[: widths[-1]]) for e in regressions])
        entries = folds * (max(config.training.hidden) + widths[-1]) * self._head.rows
        spans = _batches(len(regressions), SCORING_ENTRIES[inputs.device.type] // entries)
        parts = [
            _Regressions(self._head, children[span], inputs[span, : 1 + max(widths[span])], config)
            for span in spans
        ]
        targets = torch.cat([part.network_targets() for part in parts])
        mask = (inputs != sample.padding).float()
        design = Design(
            inputs=repeat_folds(inputs, folds),
            mask=repeat_folds(mask, folds),
            children=repeat_folds(children, folds),
            targets=repeat_folds(targets, folds),
            folds=folds,
        )
        # The regulariser is lasso × log(1 + norm), which hardly shrinks a real parent's weights.
        lasso = config.training.lasso
        training = Training(sample, design, config.training, lambda norms, _: lasso / (1 + norms))
        training.run(self.loop)
        results: list[tuple[float, Floats]] = []
        for part, span in zip(parts, spans, strict=True):
            layers = training.layers.select(slice(span.start * folds, span.stop * folds))
            losses, importances = (each.cpu().double().numpy() for each in part.score(layers))
            self.loop.check_finite(losses.sum() + importances.sum())
            self.loop.monitor.check_time()
            results += zip(losses, importances, strict=True)
        return results


class _Regressions:
    """N channels with their K inputs: linear fits at first, and then the networks' scores."""

    def __init__(
        self, sample: Sample, children: Tensor, inputs: Tensor, config: ScoringConfig
    ) -> None:
        self._sample, self._children, self._inputs, self._config = sample, children, inputs, config
        self._envs, self._values, self._centred = sample.environments, sample.values, sample.centred
        self._targets, self._varies = sample.values[children], sample.varies[children]
        slopes, linear = likelihood.fit_linear(
            self._centred[inputs[:, 1:]], self._centred[children], self._varies, self._envs
        )
        self._weights = linear.regression_weights()
        shares = self._weights / self._weights.sum(1, True).clamp(min=VARIANCE_FLOOR)
        total, residual = (
            (shares * each.square()).sum(1) + VARIANCE_FLOOR
            for each in (self._centred[children], linear.residuals)
        )
        nearly_linear = residual < NEARLY_LINEAR * total
        self._linear_part = slopes * nearly_linear[:, None, None]
        self._scales = torch.where(nearly_linear, residual, total).sqrt()

    def network_targets(self) -> Tensor:
        """(N, channels): what each network should predict, with variance 1."""
        targets = self._values.new_zeros(len(self._children), len(self._values))
        targets.scatter_(1, self._inputs[:, 1:], -self._linear_part[:, 0])
        targets.scatter_(1, self._children[:, None], 1.0)
        return targets / self._scales[:, None]

    def score(self, layers: Layers) -> tuple[Tensor, Tensor]:
        """Losses (N,) and importances (N, K − 1). `layers` has a network for each fold of each.

        A linear skip connection is fitted beside each network, to recover parents that the lasso
        removed. A linear fit replaces a network that does not save the nonlinearity penalty.
        """
        folds, penalty = self._config.folds, self._config.nonlinearity_penalty
        first = layers.first[:, :, : self._inputs.shape[1]].contiguous()
        inputs = split_folds(self._values[self._inputs[:, 1:]], folds)
        sums = preactivations(first, repeat_folds(self._values[self._inputs], folds))
        last = layers.last * repeat_folds(self._scales, folds)[:, None, None]
        outputs = last @ last_hidden_layer(sums.clone(), layers.middle, TANH)
        skip_slopes, linear_slopes = self._slopes(outputs)
        sums, outputs = (held_out(x, folds).flatten(0, 1).contiguous() for x in (sums, outputs))

        curved = self._noise(outputs + skip_slopes @ inputs)
        linear = self._noise(linear_slopes @ inputs)
        is_curved = repeat_folds(curved.loss + penalty < linear.loss, folds)[:, None, None]
        last, outputs = last * is_curved, outputs * is_curved
        slopes = torch.where(is_curved, skip_slopes, linear_slopes)
        noise = self._noise(outputs + slopes @ inputs)

        unique = split_folds(likelihood.residualise(self._centred[self._inputs[:, 1:]]), folds)
        contributions = slopes.mT * unique
        scratch = torch.empty_like(sums)
        for k in range(unique.shape[1]):
            torch.addcmul(sums, first[:, :, k + 1, None], unique[:, k, None], value=-1, out=scratch)
            without = last @ last_hidden_layer(scratch, layers.middle, TANH)
            contributions[:, k, None] += outputs - without
        return self._losses(noise), self._importances(noise, join_folds(contributions, folds))

    def _slopes(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """By fold, from its training rows: the slopes beside the network, and without it."""
        folds = self._config.folds
        inputs = repeat_folds(self._centred[self._inputs[:, 1:]], folds)
        targets = repeat_folds(self._centred[self._children], folds)
        weights = repeat_folds(self._weights, folds)
        if folds > 1:
            held_out(weights[:, None], folds).zero_()
        both = torch.stack([targets - self._envs.centred(outputs[:, 0]), targets], 1)
        slopes = likelihood.regress(inputs, both, weights)
        return slopes[:, :1], slopes[:, 1:]

    def _noise(self, predictions_by_fold: Tensor) -> Noise:
        predictions = join_folds(predictions_by_fold, self._config.folds)[:, 0]
        return likelihood.fit_noise(self._targets, predictions, self._varies, self._envs)

    def _losses(self, noise: Noise) -> Tensor:
        sample, children, cap = self._sample, self._children, self._config.change_penalty
        continuous = noise.loss - 2 * likelihood.negentropy(noise) * ~sample.is_tied[children]
        binary = likelihood.bernoulli_loss(self._targets, noise)
        changes = likelihood.change_penalty(noise, self._envs, cap, sample.targeted[children])
        return torch.where(sample.is_binary[children], binary, continuous) + changes

    def _importances(self, noise: Noise, contributions: Tensor) -> Tensor:
        """`contributions`, (N, K − 1, B), is what each input adds to the predictions."""
        without = self._envs.centred(contributions).mul_(noise.gains[:, None])
        without += noise.residuals[:, None]
        precisions = noise.precisions[:, :, None]
        residual, total, grown = (
            (each.square() @ precisions)[:, :, 0] + VARIANCE_FLOOR
            for each in (noise.residuals[:, None], self._centred[self._children, None], without)
        )
        # A refit without the input would do no worse than the intercepts alone.
        return (torch.minimum(grown, total) / residual).log()


def _batches(count: int, most: int) -> list[slice]:
    """As few as hold at most `most` each, or one, and of like size."""
    ends = np.linspace(0, count, -(-count // max(1, most)) + 1).round().astype(int).tolist()
    return [slice(start, end) for start, end in pairwise(ends)]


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
