"""Fitting and scoring many families at once. A family is a variable with candidate parents.

A parent's importance is the growth of the loss when its inputs are replaced by their linear
prediction from the other inputs. A family's score is its loss plus, for each parent, the lesser of
its importance and its edge's penalty. That approximates the penalised loss of the family without
its unimportant parents.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dicd_cli.arrays import Floats, Mask
from dicd_cli.learners.loop import Loop
from dicd_cli.learners.memory import batch_size
from dicd_cli.learners.mlp.refined import score_tests
from dicd_cli.learners.mlp.refined.likelihood import GaussianRegressions
from dicd_cli.learners.mlp.refined.logistic import CountRegressions, LogisticRegressions
from dicd_cli.learners.mlp.refined.regressions import Penalties, Regressions, repeat_folds
from dicd_cli.learners.mlp.refined.sample import ROWS_PER_CANDIDATE, Sample
from dicd_cli.learners.mlp.refined.training import (
    BATCH_ROWS,
    Design,
    Training,
    TrainingConfig,
    network_bytes,
)

# The most entries in a tensor of hidden units, in training and in scoring, by kind of device.
# A CPU works best on what fits its cache, and a GPU on far more. `batch_size` may allow fewer.
TRAINING_ENTRIES = {"cpu": 1 << 18, "cuda": 1 << 25}
SCORING_ENTRIES = {"cpu": 1 << 20, "cuda": 1 << 27}

# Each further parameter of an edge with a nominal end adds this share of the penalty. That is 2 to
# 4 in χ², which keeps the chance of a false edge about the same.
PARAMETER_SHARE = 0.1

# Tuned: a network trains on its family's complete rows if they are this share of those that the
# child has with its least seen parent. With fewer, imputed parents do less harm than the loss.
COMPLETE_SHARE = 0.3

_LIKELIHOODS: Mapping[str, type[Regressions]] = {
    "continuous": GaussianRegressions,
    "count": CountRegressions,
}


class Family(NamedTuple):
    child: int
    parents: tuple[int, ...]

    @classmethod
    def of(cls, child: int, parents: Iterable[int]) -> "Family":
        return cls(int(child), tuple(sorted(map(int, parents))))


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
    multiples: Mapping[int, float]  # by parent, of the edge penalty: for its gaps and its levels
    required: frozenset[int]  # the parents that stay, whatever their importance
    evidence: Mapping[int, float]  # −2 log p, by other variable that was tested as a parent
    unstable: frozenset[int]  # the parents that save less than their invariance penalty

    def parents_above(self, penalty: float) -> set[int]:
        passing = {p for p, own in self.importances.items() if own > penalty * self.multiples[p]}
        return passing | self.required


class ScoringConfig(NamedTuple):
    """Penalties are on the scale of the loss, −2 log-likelihood a row."""

    training: TrainingConfig
    rows: int  # the most that a fit is scored on
    folds: int  # of cross-validation; 1 scores a fit on its training rows
    edge_penalty: float = 0.0
    penalties: Penalties = Penalties()


class _Regression(NamedTuple):
    """Of one output of a child, on its parents' channels and then a group's own earlier ones.

    By the chain rule, the losses of a variable's outputs add up to their joint loss.
    """

    family: Family
    output: int
    inputs: tuple[int, ...]
    tested: tuple[int, ...]  # variables


class _Result(NamedTuple):
    """One regression's part of `regressions.Scores`."""

    loss: float
    importances: Floats
    shares: Floats
    savings: Floats
    statistics: Floats


class Scorer:
    """Fits families in batches, and caches the results in `fits`."""

    def __init__(self, sample: Sample, config: ScoringConfig, loop: Loop) -> None:
        self.sample, self.config, self.loop = sample, config, loop
        self._head = sample.head(min(sample.rows, config.rows) // config.folds * config.folds)
        self.fits: dict[Family, FamilyFit] = {}

    @property
    def rows(self) -> float:
        """The independent rows that a fit is scored on."""
        return self._head.rows * self.sample.row_weight

    def fit(self, families: Sequence[Family], stage: str) -> list[FamilyFit]:
        """In the order of `families`, or `OutOfTime`. `stage` names the work in the display."""
        self.test(dict.fromkeys(families, frozenset()), stage)
        return [self.fits[family] for family in families]

    def test(self, candidates: Mapping[Family, Set[int]], stage: str) -> list[FamilyFit]:
        """As `fit`, with the evidence that each family lacks each of its candidates."""
        sample, config, known = self.sample, self.config, self.fits
        regressions = []
        for family, tested in sorted(candidates.items()):
            if family in known and known[family].evidence.keys() >= tested:
                continue
            inputs = tuple(each for parent in family.parents for each in sample.channels[parent])
            is_discrete = sample.variables[family.child].is_discrete
            own = () if is_discrete else sample.channels[family.child]
            outputs = enumerate(sample.outputs[family.child])
            regressions += [
                _Regression(family, each, inputs + own[:i], tuple(sorted(tested)))
                for i, each in outputs
            ]
        regressions.sort(key=lambda each: len(each.inputs))  # Like sizes waste least on padding.
        widest = max((len(each.inputs) for each in regressions), default=0)
        batches = _batches(len(regressions), self._trained_at_once(widest))
        self.loop.begin(stage, len(batches) * config.training.blocks)
        results: dict[Family, list[_Result]] = {}
        for batch in batches:
            for regression, result in self._fit_batch(regressions[batch]):
                results.setdefault(regression.family, []).append(result)
        for family, parts in results.items():
            known[family] = self._combine(family, sorted(candidates[family]), parts)
        return [known[family] for family in candidates]

    def _trained_at_once(self, inputs: int) -> int:
        """The most regressions, of so many inputs."""
        sample, config, device = self.sample, self.config, self.sample.values.device
        entries = config.folds * max(config.training.hidden) * BATCH_ROWS
        size = config.folds * network_bytes(sample, config.training, 1 + inputs)
        return batch_size(device, TRAINING_ENTRIES[device.type] // entries, size)

    def _scored_at_once(self, inputs: int, candidates: int) -> int:
        """The factors in the size are measured, on counts, which take the most."""
        hidden, folds = self.config.training.hidden, self.config.folds
        rows, device = self._head.rows, self.sample.values.device
        terms = score_tests.TERMS * candidates
        entries = (folds * (max(hidden) + inputs) + terms) * rows
        size = 4 * rows * (folds * (4 * sum(hidden) + 4 * inputs) + 16 * inputs + 3 * terms + 24)
        return batch_size(device, SCORING_ENTRIES[device.type] // entries, size)

    def _combine(self, family: Family, tested: list[int], results: Sequence[_Result]) -> FamilyFit:
        """Importances add up over a chain. A group's is its largest, and each channel pays."""
        sample, child = self.sample, self.sample.variables[family.child]
        owners = np.array([p for p in family.parents for _ in sample.channels[p]], np.intp)
        widths = np.array([sample.variables[parent].width for parent in owners], np.intp)
        is_lead = (widths == 1) | (np.diff(owners, prepend=-1) != 0)
        places, owners = np.flatnonzero(is_lead), owners[is_lead]
        by_output = np.array([each.importances[places] for each in results])
        if child.is_discrete:
            by_output = by_output.sum(0, keepdims=True)
        shares = np.min([each.shares[places] for each in results], axis=0)
        multiples = 1 + PARAMETER_SHARE * (widths[places] * child.width - 1)
        multiples = multiples / np.maximum(shares, 1 / self._head.rows)
        penalties = np.minimum(by_output, self.config.edge_penalty * multiples)
        required = (p for p in family.parents if sample.constraints.required[p, family.child])
        savings = np.sum([each.savings[places] for each in results], axis=0)
        return FamilyFit(
            float(sum(each.loss for each in results) + penalties.sum()),
            {parent: float(by_output[:, owners == parent].max()) for parent in family.parents},
            dict(zip(owners.tolist(), multiples.tolist(), strict=True)),
            frozenset(required),
            self._evidence(family, tested, results),
            frozenset(p for p in family.parents if savings[owners == p].sum() < 0),
        )

    def _evidence(
        self, family: Family, tested: list[int], results: Sequence[_Result]
    ) -> dict[int, float]:
        """A variable's is that of its best channel, with Bonferroni's correction."""
        if not tested:
            return {}
        widths = np.array([len(self.sample.channels[each]) for each in tested])
        statistics = np.array([each.statistics[: widths.sum()] for each in results])
        statistics[..., :2] *= self.sample.row_weight
        evidence = score_tests.evidence(statistics, self.rows, len(family.parents))
        best = np.maximum.reduceat(evidence, widths.cumsum() - widths)
        return dict(zip(tested, (best - 2 * np.log(widths)).tolist(), strict=True))

    def _fit_batch(self, batch: Sequence[_Regression]) -> Iterator[tuple[_Regression, _Result]]:
        """They train together, and are scored in parts that share a likelihood."""
        self.loop.monitor.check_time()
        sample, head, config, folds = self.sample, self._head, self.config, self.config.folds
        batch = sorted(batch, key=lambda each: self._likelihood(each).__name__)
        widths = [max(1, len(each.inputs)) for each in batch]
        children = sample.indices([each.output for each in batch])
        inputs = sample.padded([(0, *(each.inputs or [sample.padding])) for each in batch])
        tested = [[c for other in each.tested for c in sample.channels[other]] for each in batch]
        parts, start, most = [], 0, self._scored_at_once(max(widths), max(map(len, tested)))
        for likelihood, alike in groupby(map(self._likelihood, batch)):
            count = len(list(alike))
            for span in _batches(count, most, start):
                own = inputs[span, : 1 + max(widths[span])]
                parts.append((span, likelihood(head, children[span], own, folds)))
            start += count
        rows = self._training_rows(children, inputs) if sample.has_gaps else None
        design = Design(
            inputs=repeat_folds(inputs, folds),
            mask=repeat_folds((inputs != sample.padding).float(), folds),
            children=repeat_folds(children, folds),
            targets=repeat_folds(torch.cat([part.network_targets() for _, part in parts]), folds),
            rows=None if rows is None else repeat_folds(rows, folds),
            folds=folds,
        )
        # The regulariser is lasso × log(1 + norm), which hardly shrinks a real parent's weights.
        lasso = config.training.lasso
        training = Training(sample, design, config.training, lambda norms, _: lasso / (1 + norms))
        training.run(self.loop)
        for span, part in parts:
            layers = training.layers.select(slice(span.start * folds, span.stop * folds))
            complete = None if rows is None else rows[span, : head.rows]
            scores = part.score(layers, complete, config.penalties, sample.padded(tested[span]))
            arrays = [each.cpu().double().numpy() for each in scores]
            self.loop.check_finite(sum(each.sum() for each in arrays))
            self.loop.monitor.check_time()
            yield from zip(batch[span], map(_Result, *arrays), strict=True)

    def _likelihood(self, regression: _Regression) -> type[Regressions]:
        kind = self.sample.variables[regression.family.child].kind
        return _LIKELIHOODS.get(kind, LogisticRegressions)

    def _training_rows(self, children: Tensor, inputs: Tensor) -> Tensor:
        """(N, rows): 1 where a family is complete or, if that is rare, where its child is seen."""
        seen = self.sample.seen[children]
        complete, fewest = seen, seen.sum(1)
        for channels in inputs.T:
            pairs = seen & self.sample.seen[channels]
            complete, fewest = complete & pairs, fewest.minimum(pairs.sum(1))
        parents = (inputs != self.sample.padding).sum(1)
        enough = complete.sum(1) >= (COMPLETE_SHARE * fewest).maximum(ROWS_PER_CANDIDATE * parents)
        return torch.where(enough[:, None], complete, seen).float()


def _batches(count: int, most: int, first: int = 0) -> list[slice]:
    """As few as hold at most `most` each, and of like size."""
    ends = np.linspace(0, count, -(-count // most) + 1).round().astype(int).tolist()
    return [slice(first + start, first + end) for start, end in pairwise(ends)]
