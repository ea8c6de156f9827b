"""What trained networks explain, and how much each input matters to that."""

from typing import NamedTuple

import torch
from torch import Tensor

from dicd_cli.learners.mlp.networks import TANH, Layers, first_sums, top_features
from dicd_cli.learners.mlp.refined.folds import collected, dealt, for_each_fold, own_fold
from dicd_cli.learners.mlp.refined.noise import (
    VARIANCE_FLOOR,
    Noise,
    change_cost,
    fit_noise,
    shape_credit,
    two_valued_loss,
)
from dicd_cli.learners.mlp.refined.regression import fit_linear, own_parts, regress, shared_weights
from dicd_cli.learners.mlp.refined.sample import Sample

# Where a linear fit leaves less than this share of the variance, a network learns what it leaves.
# Elsewhere a linear start would only be in the way of a function that levels off.
NEARLY_LINEAR = 0.02


class Assessment(NamedTuple):
    losses: Tensor  # (regressions,), −2 log-likelihood a row
    # (regressions, K − 1): the log of the factor by which the residual variance grows when an
    # input is replaced by its linear prediction from the others
    importances: Tensor


class Regressions:
    """Some channels with their inputs, and their linear fits."""

    def __init__(self, sample: Sample, children: Tensor, inputs: Tensor) -> None:
        self._sample, self._children, self._channels = sample, children, inputs
        self._where, self._values, self._centred = sample.where, sample.values, sample.centred
        self._varies = sample.varies[children]
        slopes, self._linear = fit_linear(
            self._centred[inputs[:, 1:]], self._centred[children], self._varies, self._where
        )
        weights = shared_weights(self._linear)
        weights = weights / weights.sum(1, True).clamp(min=VARIANCE_FLOOR)
        whole, left = (
            (weights * each.square()).sum(1) + VARIANCE_FLOOR
            for each in (self._centred[children], self._linear.residuals)
        )
        nearly_linear = left < NEARLY_LINEAR * whole
        self._start = slopes * nearly_linear[:, None, None]
        self._scales = torch.where(nearly_linear, left, whole).sqrt()

    def network_targets(self) -> Tensor:
        """(regressions, channels): what each network should predict, with variance 1."""
        targets = self._values.new_zeros(len(self._children), len(self._values))
        targets.scatter_(1, self._channels[:, 1:], -self._start[:, 0])
        targets.scatter_(1, self._children[:, None], 1.0)
        return targets / self._scales[:, None]

    def assess(
        self, layers: Layers, folds: int, curve_price: float, change_price: float
    ) -> Assessment:
        """`layers` has `folds` networks for each regression, and each is judged on its own fold.

        A linear path is fitted beside each network, which finds parents that the lasso pressed
        out. A network that does not gain `curve_price` over a linear fit gives way to that.
        """
        inputs = self._values[self._channels[:, 1:]]
        held_inputs = dealt(inputs, folds)
        sums = first_sums(layers.first, for_each_fold(self._values[self._channels], folds))
        last = layers.last * for_each_fold(self._scales, folds)[:, None, None]
        curves = last @ top_features(sums.clone(), layers.middle, TANH)
        paths, lines = self._slopes_beside(curves, folds)
        sums, curves = (own_fold(each, folds).flatten(0, 1).contiguous() for each in (sums, curves))

        curved = self._noise(collected(curves + paths @ held_inputs, folds))
        straight = self._noise(collected(lines @ held_inputs, folds))
        bends = for_each_fold(curved.loss + curve_price < straight.loss, folds)[:, None, None]
        last, curves, slopes = last * bends, curves * bends, torch.where(bends, paths, lines)
        noise = self._noise(collected(curves + slopes @ held_inputs, folds))

        parts = dealt(own_parts(self._centred[self._channels[:, 1:]]), folds)
        changes = slopes.mT * parts
        scratch = torch.empty_like(sums)
        for place in range(parts.shape[1]):
            weights = layers.first[:, :, place + 1, None]
            torch.addcmul(sums, weights, parts[:, place, None], value=-1, out=scratch)
            changes[:, place, None] += curves - last @ top_features(scratch, layers.middle, TANH)
        targeted = self._sample.targeted[self._children]
        losses = self._losses(noise) + change_cost(noise, self._where, change_price, targeted)
        return Assessment(losses, self._importances(noise, collected(changes, folds)))

    def _slopes_beside(self, curves: Tensor, folds: int) -> tuple[Tensor, Tensor]:
        """By fold, from its training rows: the slopes that go with the network, and without it."""
        inputs, targets, weights = (
            for_each_fold(each, folds)
            for each in (
                self._centred[self._channels[:, 1:]],
                self._centred[self._children],
                shared_weights(self._linear),
            )
        )
        if folds > 1:
            own_fold(weights[:, None], folds).zero_()
        both = torch.stack([targets - self._where.centred(curves[:, 0]), targets], 1)
        slopes = regress(inputs, both, weights)
        return slopes[:, :1], slopes[:, 1:]

    def _noise(self, predictions: Tensor) -> Noise:
        return fit_noise(self._values[self._children], predictions[:, 0], self._varies, self._where)

    def _losses(self, noise: Noise) -> Tensor:
        continuous = noise.loss - shape_credit(noise) * ~self._sample.coarse[self._children]
        two_valued = two_valued_loss(self._values[self._children], noise)
        return torch.where(self._sample.two_valued[self._children], two_valued, continuous)

    def _importances(self, noise: Noise, changes: Tensor) -> Tensor:
        """`changes`, (regressions, K − 1, B), is what each input adds to the predictions."""
        without = self._where.centred(changes).mul_(noise.gains[:, None])
        without += noise.residuals[:, None]
        precisions = noise.precisions[:, :, None]
        left, whole, grown = (
            (each.square() @ precisions)[:, :, 0] + VARIANCE_FLOOR
            for each in (noise.residuals[:, None], self._centred[self._children, None], without)
        )
        # A real fit without the input would do no worse than no fit.
        return (torch.minimum(grown, whole) / left).log()
