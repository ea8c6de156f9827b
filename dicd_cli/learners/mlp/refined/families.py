"""Fitting many families at once. A family is a variable with a set of candidate parents."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dicd_cli.arrays import Floats
from dicd_cli.learners.loop import Loop
from dicd_cli.learners.mlp.networks import Layers
from dicd_cli.learners.mlp.refined.assessment import Regressions
from dicd_cli.learners.mlp.refined.folds import for_each_fold
from dicd_cli.learners.mlp.refined.sample import ONE, Sample
from dicd_cli.learners.mlp.refined.training import BATCH_ROWS, Plan, Training, Wiring

# The most entries in a tensor of hidden units, in training and in assessment, by kind of device.
# A CPU works best on what fits its cache, and a GPU on as much as its memory allows.
TRAINING_ENTRIES = {"cpu": 1 << 18, "cuda": 1 << 25}
ASSESSMENT_ENTRIES = {"cpu": 1 << 20, "cuda": 1 << 27}

# The lasso eases off an input whose weights pass this size, so real parents are hardly shrunk.
LASSO_KNEE = 1.0


class Family(NamedTuple):
    child: int
    parents: tuple[int, ...]

    @classmethod
    def of(cls, child: int, parents: Iterable[int]) -> "Family":
        return cls(int(child), tuple(sorted(map(int, parents))))

    def without(self, parent: int) -> "Family":
        return Family.of(self.child, set(self.parents) - {parent})


class Verdict(NamedTuple):
    score: float  # the loss of the family without its weak parents, with the others' prices
    importances: Mapping[int, float]  # by parent
    required: frozenset[int] = frozenset()  # the parents that stay, whatever their importance

    def parents_above(self, importance: float) -> set[int]:
        passing = {parent for parent, value in self.importances.items() if value > importance}
        return passing | self.required


@dataclass(frozen=True)
class Trial:
    """How families are fitted and judged."""

    plan: Plan
    rows: int  # the most that a fit is judged on
    folds: int  # 1 judges a fit on its own training rows
    edge_price: float
    curve_price: float
    change_price: float


class _Regression(NamedTuple):
    """One channel of a family's child. It also reads the child's earlier channels, so the losses
    of a group's channels add up to their joint likelihood."""

    family: Family
    channel: int
    inputs: tuple[int, ...]  # the parents' channels first


def judge(
    sample: Sample, families: Iterable[Family], trial: Trial, loop: Loop, stage: str
) -> dict[Family, Verdict]:
    regressions = [each for family in sorted(set(families)) for each in _split(sample, family)]
    regressions.sort(key=lambda each: len(each.inputs))  # Like sizes waste least on padding.
    entries = trial.folds * max(trial.plan.hidden) * BATCH_ROWS
    batches = _batches(len(regressions), TRAINING_ENTRIES[sample.values.device.type] // entries)
    loop.begin(stage, len(batches) * trial.plan.blocks)
    judged = sample.head(min(sample.rows, trial.rows) // trial.folds * trial.folds)
    verdicts: dict[Family, Verdict] = {}
    for batch in batches:
        losses, importances = _fit(sample, judged, regressions[batch], trial, loop)
        loop.check_finite(losses.sum() + importances.sum())
        for (family, _, _), loss, by_input in zip(
            regressions[batch], losses, importances, strict=True
        ):
            earlier = verdicts.get(family, Verdict(0.0, dict.fromkeys(family.parents, -np.inf)))
            ends = np.cumsum([0, *(len(sample.channels[parent]) for parent in family.parents)])
            prices = np.clip(by_input[: ends[-1]], None, trial.edge_price).sum()
            verdicts[family] = Verdict(
                earlier.score + float(loss + prices),
                {
                    parent: max(earlier.importances[parent], float(by_input[start:end].max()))
                    for parent, (start, end) in zip(family.parents, pairwise(ends), strict=True)
                },
                frozenset(
                    p for p in family.parents if sample.constraints.required[p, family.child]
                ),
            )
    return verdicts


def judge_in_order(
    sample: Sample, families: Sequence[Family], trial: Trial, loop: Loop, stage: str
) -> list[Verdict]:
    verdicts = judge(sample, families, trial, loop, stage)
    return [verdicts[family] for family in families]


def _split(sample: Sample, family: Family) -> list[_Regression]:
    inputs = tuple(channel for parent in family.parents for channel in sample.channels[parent])
    own = sample.channels[family.child]
    return [_Regression(family, each, inputs + own[:place]) for place, each in enumerate(own)]


def _fit(
    sample: Sample, judged: Sample, regressions: Sequence[_Regression], trial: Trial, loop: Loop
) -> tuple[Floats, Floats]:
    """The loss of each, and the importances of its inputs."""
    folds, width = trial.folds, max(1, *(len(each.inputs) for each in regressions))
    children = sample.places([each.channel for each in regressions])
    inputs = sample.places(
        [(ONE, *each.inputs, *[sample.zero] * (width - len(each.inputs))) for each in regressions]
    )
    entries = folds * (max(trial.plan.hidden) + width) * judged.rows
    batches = _batches(len(regressions), ASSESSMENT_ENTRIES[inputs.device.type] // entries)
    widths = [1 + max(1, len(regressions[each.stop - 1].inputs)) for each in batches]
    parts = [
        Regressions(judged, children[each], inputs[each, :used])
        for each, used in zip(batches, widths, strict=True)
    ]
    targets = torch.cat([part.network_targets() for part in parts])
    wiring = Wiring(
        inputs=for_each_fold(inputs, folds),
        open_inputs=for_each_fold(inputs != sample.zero, folds).float(),
        children=for_each_fold(children, folds),
        targets=for_each_fold(targets, folds),
        folds=folds,
    )

    def pressure(sizes: Tensor, _: Tensor) -> Tensor:
        return trial.plan.lasso / (1 + sizes / LASSO_KNEE)

    training = Training(sample, wiring, trial.plan, pressure)
    training.run(loop)
    losses, importances = np.zeros(len(regressions)), np.zeros((len(regressions), width))
    for part, each, used in zip(parts, batches, widths, strict=True):
        networks = slice(each.start * folds, each.stop * folds)
        found = part.assess(
            _some(training.layers, networks, used), folds, trial.curve_price, trial.change_price
        )
        losses[each] = found.losses.cpu().numpy()
        importances[each, : used - 1] = found.importances.cpu().numpy()
        loop.check_time()
    return losses, importances


def _some(layers: Layers, networks: slice, inputs: int) -> Layers:
    return Layers(
        layers.first[networks, :, :inputs].contiguous(),
        tuple((weights[networks], biases[networks]) for weights, biases in layers.middle),
        layers.last[networks],
        layers.intercepts[networks],
    )


def _batches(count: int, most: int) -> list[slice]:
    """As few as hold at most `most` each, or one, and of like size."""
    ends = np.linspace(0, count, -(-count // max(1, most)) + 1).round().astype(int).tolist()
    return [slice(start, end) for start, end in pairwise(ends)]
