"""Finding a causal order: a continuous relaxation, screening for parents, and a local search.

A move takes one variable past some of its parents or children. It lists the families that it would
change, each with generous candidates: the fit then drops those that it does not need.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from dicd_cli.arrays import Floats
from dicd_cli.graph.algorithms import find_cycle, order_allowing
from dicd_cli.learners.contract import OutOfTime
from dicd_cli.learners.loop import Loop
from dicd_cli.learners.mlp.networks import matrix_expm1
from dicd_cli.learners.mlp.refined.families import Family, FamilyFit, Parents, Scorer
from dicd_cli.learners.mlp.refined.sample import Sample
from dicd_cli.learners.mlp.refined.training import Design, Training, TrainingConfig

# The weight of h rises geometrically between these. Tuned, so that the fit comes before the order.
ACYCLICITY_WEIGHTS = (0.003, 1.0)

# h then counts cycles of up to 2³ + 1 edges. The greedy cut afterwards breaks any longer ones.
SQUARINGS = 3

# With more variables, each network of the ordering reads a shortlist, so time grows as d, not d².
MOST_SHARED_INPUTS = 250

# Tuned for time against accuracy: the most neighbours that a move passes, and the most rounds.
MAX_PASSED = 4
MAX_ROUNDS = 16

# In edge penalties, tuned to the noise of short fits. A move must improve the score by the first.
# One that loses less than the second is refitted without the candidates that it dropped.
MIN_IMPROVEMENT = 0.5
REFIT_MARGIN = 5.0

# With nearly linear mechanisms, equivalent graphs form a plateau. The search crosses it by up to
# this many rounds of sideways moves, which lose less than one edge penalty each.
MAX_SIDEWAYS = 3

Move = tuple[Family, ...]


def initial_edge_sizes(sample: Sample, config: TrainingConfig, loop: Loop) -> Floats:
    """From 0 to 1, by cause and effect. Few cycles are left, unless the time ran out.

    Each network reads the other variables, under a group lasso and a growing weight on h.
    """
    variables = np.arange(len(sample.channels))
    owners = np.repeat(variables, [len(each) for each in sample.channels])
    predicted = np.repeat(variables, [len(each) for each in sample.outputs])
    children = np.concatenate(sample.outputs)
    is_continuous = np.isin(children, sample.continuous)[:, None]
    # An output reads the other variables, and in a group the earlier channels of its own.
    is_earlier = is_continuous & np.greater.outer(children, 1 + np.arange(len(owners)))
    reads = np.not_equal.outer(predicted, owners) | is_earlier
    reads &= ~sample.constraints.forbidden.T[np.ix_(predicted, owners)]
    columns = np.arange(len(owners))[None]  # Networks that share their inputs are the quickest.
    if len(variables) > MOST_SHARED_INPUTS:
        shortlist = sample.shortlist(sample.is_allowed, sample.associations) | np.eye(
            len(variables), dtype=bool
        )
        reads &= shortlist.T[np.ix_(predicted, owners)]
        columns = np.argsort(~reads, axis=1, kind="stable")[:, : reads.sum(1).max(initial=1)]
    places = sample.indices(columns).expand(len(children), -1)
    design = Design(
        inputs=sample.indices(np.pad(1 + columns, ((0, 0), (1, 0)))),
        mask=sample.floats(
            np.column_stack([np.ones(len(children)), np.take_along_axis(reads, columns, 1)])
        ),
        children=sample.indices(children),
        targets=sample.floats(np.eye(len(sample.values))[children] * is_continuous),
        rows=sample.seen[sample.indices(children)].float() if sample.has_gaps else None,
    )
    off_diagonal = sample.floats(1 - np.eye(len(sample.channels)))

    predicts, belongs = (
        None if len(each) == len(variables) else sample.floats(np.equal.outer(variables, each))
        for each in (predicted, owners)
    )
    effects, causes = sample.indices(predicted[:, None]), sample.indices(owners[columns])

    def edges(norms: Tensor) -> tuple[Tensor, Tensor]:
        """By effect and cause: the norm W of the weights between two variables, and W / (1 + W).

        The bound keeps a strong cycle from counting far more in h than the fit that it brings.
        """
        squares = norms.new_zeros(len(children), len(owners)).scatter_(1, places, norms.square())
        joint = _by_variable(_by_variable(squares, predicts).T, belongs).T.sqrt().clamp(min=1e-9)
        return joint, off_diagonal * joint / (1 + joint)

    def regulariser(norms: Tensor, share: Tensor) -> Tensor:
        joint, sizes = edges(norms)
        dh_dsizes = matrix_expm1(sizes, SQUARINGS).T * off_diagonal
        dh_dnorms = norms * (dh_dsizes / (1 + joint).square() / joint)[effects, causes]
        first, last = ACYCLICITY_WEIGHTS
        return config.lasso + first * torch.exp(share * np.log(last / first)) * dh_dnorms

    training = Training(sample, design, config, regulariser)
    loop.begin("Ordering", config.blocks)
    with suppress(OutOfTime):
        training.run(loop)
    sizes = np.asarray(edges(training.input_norms())[1].T.cpu().numpy(), float)
    if loop.monitor.timed_out:  # The weights may still be as random as they began.
        sizes *= sample.associations
    return np.where(sample.constraints.required, 1.0, sizes * ~sample.constraints.forbidden)


def _by_variable(rows: Tensor, members: Tensor | None) -> Tensor:
    """The sums of each variable's rows. None stands for one row each."""
    return rows if members is None else members @ rows


def screen(scorer: Scorer, order: Sequence[int], associations: Floats) -> list[FamilyFit]:
    """By child: its fit on a shortlist of the variables before it, and on its required parents."""
    sample, places = scorer.sample, np.argsort(order)
    is_earlier = np.less.outer(places, places) & sample.is_allowed
    candidates = (
        sample.shortlist(is_earlier, associations) | is_earlier & sample.constraints.required
    )
    return scorer.fit(Parents.of(candidates).families(), "Screening")


class Search:
    """Hill climbing on the score. In a round, the families of all moves are fitted together."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer, self._penalty = scorer, scorer.config.edge_penalty
        self._families: dict[int, Family] = {}  # the current graph, by child
        self._rng = np.random.default_rng(scorer.config.training.seed)
        self.rounds = 0

    def fits(self) -> list[FamilyFit]:
        """Of the current graph, by child."""
        return [self._best_fit(self._families[child]) for child in sorted(self._families)]

    def parents(self) -> Parents:
        return Parents(fit.parents_above(self._penalty) for fit in self.fits())

    def start(self, candidates: Parents) -> None:
        self._fit(candidates.families())
        self._families = dict(enumerate(candidates.families()))

    def descend(self) -> None:
        """Move while that improves the score, then try sideways moves. Keep the best graph seen."""
        tie_break = self._rng.random(len(self._families)).argsort().tolist()
        best, sideways = self._families, 0
        try:
            for _ in range(MAX_ROUNDS):
                self.rounds += 1
                parents = self.parents()
                order = order_allowing(
                    parents.adjacency(), self.scorer.sample.given_first(tie_break)
                )
                moves = self._rank(self._allowed(moves_in(parents, order)))
                if self._apply(moves, MIN_IMPROVEMENT):
                    if self._improvement(tuple(best.values())) < -MIN_IMPROVEMENT:
                        best, sideways = self._families, 0
                    continue
                sideways += 1
                tie_break = self._rng.random(len(self._families)).argsort().tolist()
                half = [move for move in moves if self._rng.random() < 0.5]
                if sideways > MAX_SIDEWAYS or not self._apply(half, -1.0):
                    return
        finally:
            self._families = best

    def _allowed(self, moves: Iterable[Move]) -> list[Move]:
        """Those that keep the required parents, less their forbidden candidates."""
        constraints = self.scorer.sample.constraints
        forbidden, required, is_given = (
            constraints.forbidden,
            constraints.required,
            constraints.is_given,
        )
        return [
            tuple(Family.of(c, (p for p in own if not forbidden[p, c])) for c, own in move)
            for move in moves
            if all(
                required[own, c].sum() == required[:, c].sum() and not is_given[c]
                for c, own in move
            )
        ]

    def _rank(self, moves: list[Move]) -> list[Move]:
        """Fit the moves' families, and give the moves within REFIT_MARGIN, the best first."""
        current = map(self._trimmed, self._families.values())
        self._fit([*current, *(family for move in moves for family in move)])
        moves = [move for move in moves if self._improvement(move) > -REFIT_MARGIN]
        self._fit([self._trimmed(family) for move in moves for family in move])
        return sorted(moves, key=self._improvement, reverse=True)

    def _apply(self, moves: list[Move], min_improvement: float) -> bool:
        """Make those that improve enough, change different families, and close no cycle."""
        changed: set[int] = set()
        for move in moves:
            children = {family.child for family in move}
            if changed & children or self._improvement(move) < min_improvement:
                continue
            before = self._families
            self._families = before | {family.child: family for family in move}
            if find_cycle(self.parents().adjacency()):
                self._families = before
            else:
                changed |= children
        return bool(changed)

    def _fit(self, families: Sequence[Family]) -> None:
        stage = f"Searching, round {self.rounds}" if self.rounds else "Choosing parents"
        self.scorer.fit(families, stage)

    def _improvement(self, move: Move) -> float:
        """In edge penalties."""
        fit = self._best_fit
        saving = sum(fit(self._families[new.child]).score - fit(new).score for new in move)
        return saving / self._penalty

    def _trimmed(self, family: Family) -> Family:
        return Family.of(family.child, self._best_fit(family).parents_above(self._penalty))

    def _best_fit(self, family: Family) -> FamilyFit:
        """The best among the family and the fitted subsets that trimming it leads to."""
        fit = self.scorer.fits[family]
        trimmed = Family.of(family.child, fit.parents_above(self._penalty))
        if trimmed == family or trimmed not in self.scorer.fits:
            return fit
        return min(fit, self._best_fit(trimmed), key=lambda each: each.score)


def moves_in(parents: Parents, order: Sequence[int]) -> Iterator[Move]:
    for place, variable in enumerate(order):
        yield from _past_children(parents, variable, order[place + 1 :])
        yield from _past_parents(parents, variable, order[:place])


def _past_children(parents: Parents, variable: int, later: Sequence[int]) -> Iterator[Move]:
    """Each child that is passed becomes a parent, and may take over the variable's parents."""
    changed: list[Family] = []
    candidates = set(parents[variable])
    for child in [each for each in later if variable in parents[each]][:MAX_PASSED]:
        others = parents[child] - {variable}
        changed.append(Family.of(child, others | parents[variable]))
        candidates |= {child, *others}
        yield (*changed, Family.of(variable, candidates))


def _past_parents(parents: Parents, variable: int, earlier: Sequence[int]) -> Iterator[Move]:
    """Each parent that is passed becomes a child, and may hand its own parents over."""
    changed: list[Family] = []
    candidates = set(parents[variable])
    for parent in [each for each in reversed(earlier) if each in parents[variable]][:MAX_PASSED]:
        before = set(earlier[: earlier.index(parent)])
        changed.append(Family.of(parent, {variable} | parents[parent] | parents[variable] & before))
        candidates = (candidates | parents[parent]) & before
        yield (*changed, Family.of(variable, candidates))
