"""Improving the order by moves, whose families are fitted together and remembered."""

from collections.abc import Iterable

import networkx as nx
import numpy as np

from dicd_cli.learners.loop import Loop
from dicd_cli.learners.mlp.refined.families import Family, Trial, Verdict, judge
from dicd_cli.learners.mlp.refined.moves import Move, Parents, as_digraph, causal_order, moves_in
from dicd_cli.learners.mlp.refined.sample import Sample

MOST_ROUNDS = 16

# Both in edge prices. A move must gain the first. One that loses less than the second is fitted
# again without the candidates that it dropped, which were in the fit's way.
LEAST_GAIN = 0.5
NEAR_MISS = 5.0

# Where mechanisms are nearly linear, many graphs score alike and the way down leads through them.
# A move that loses less than this many edge prices is level.
LEVEL = 1.0
MOST_CROSSINGS = 3


class Search:
    def __init__(self, sample: Sample, trial: Trial, loop: Loop) -> None:
        self._sample, self._trial, self._loop = sample, trial, loop
        self._verdicts: dict[Family, Verdict] = {}
        self._families: dict[int, Family] = {}
        self._rng = np.random.default_rng(trial.plan.seed)
        self.rounds = 0

    @property
    def families_fitted(self) -> int:
        return len(self._verdicts)

    def verdicts(self) -> list[Verdict]:
        """Of the current graph, by child."""
        return [self._verdict(self._families[child]) for child in sorted(self._families)]

    def parents(self) -> list[set[int]]:
        return [each.parents_above(self._trial.edge_price) for each in self.verdicts()]

    def offer(self, candidates: Parents) -> bool:
        """Start from these parents, or add those that improve the graph. Say if any did."""
        if self._families:
            wider = enumerate(map(set.union, candidates, self.parents()))
            return self._take(self._promising([(Family.of(*each),) for each in wider]), LEAST_GAIN)
        families = [Family.of(*each) for each in enumerate(candidates)]
        self._fit(families)
        self._families = {family.child: family for family in families}
        return True

    def descend(self) -> None:
        """Move while that gains. Then try to cross level ground, and keep the best graph seen."""
        ranks = self._rng.random(len(self._families)).tolist()
        best, crossings = self._families, 0
        try:
            for _ in range(MOST_ROUNDS):
                self.rounds += 1
                parents = self.parents()
                moves = self._promising(
                    self._lawful(moves_in(parents, causal_order(parents, ranks)))
                )
                if self._take(moves, LEAST_GAIN):
                    if self._gain(tuple(best.values())) < -LEAST_GAIN:
                        best, crossings = self._families, 0
                    continue
                crossings += 1
                ranks = self._rng.random(len(ranks)).tolist()
                some = [move for move in moves if self._rng.random() < 0.5]
                if crossings > MOST_CROSSINGS or not self._take(some, -LEVEL):
                    return
        finally:
            self._families = best

    def _lawful(self, moves: Iterable[Move]) -> list[Move]:
        """Those that keep the required parents, less their forbidden candidates."""
        forbidden, required = self._sample.constraints.forbidden, self._sample.constraints.required
        return [
            tuple(
                Family.of(child, (p for p in own if not forbidden[p, child])) for child, own in move
            )
            for move in moves
            if all(required[own, child].sum() == required[:, child].sum() for child, own in move)
        ]

    def _promising(self, moves: list[Move]) -> list[Move]:
        """Fit the moves' families, and give those that gain or nearly do, the best first."""
        current = map(self._trimmed, self._families.values())
        self._fit([*current, *(family for move in moves for family in move)])
        moves = [move for move in moves if self._gain(move) > -NEAR_MISS]
        self._fit(self._trimmed(family) for move in moves for family in move)
        return sorted(moves, key=self._gain, reverse=True)

    def _take(self, moves: list[Move], least_gain: float) -> bool:
        """Make those that gain enough, touch different families, and close no cycle."""
        touched: set[int] = set()
        for move in moves:
            children = {family.child for family in move}
            if touched & children or self._gain(move) < least_gain:
                continue
            before = self._families
            self._families = before | {family.child: family for family in move}
            if nx.is_directed_acyclic_graph(as_digraph(self.parents())):
                touched |= children
            else:
                self._families = before
        return bool(touched)

    def _fit(self, families: Iterable[Family]) -> None:
        new = [family for family in families if family not in self._verdicts]
        stage = f"Searching, round {self.rounds}" if self.rounds else "Choosing parents"
        self._verdicts |= judge(self._sample, new, self._trial, self._loop, stage)

    def _gain(self, move: Move) -> float:
        """In edge prices."""
        gain = sum(
            self._verdict(self._families[family.child]).score - self._verdict(family).score
            for family in move
        )
        return gain / self._trial.edge_price

    def _trimmed(self, family: Family) -> Family:
        return Family.of(family.child, self._verdict(family).parents_above(self._trial.edge_price))

    def _verdict(self, family: Family) -> Verdict:
        """The best among the family and those within it that trimming has led to."""
        verdict = self._verdicts[family]
        trimmed = Family.of(family.child, verdict.parents_above(self._trial.edge_price))
        if trimmed == family or trimmed not in self._verdicts:
            return verdict
        return min(verdict, self._verdict(trimmed), key=lambda each: each.score)
