"""Improving the order by moves, whose families are fitted together and remembered."""

from collections.abc import Iterable

import networkx as nx
import numpy as np

from dicd_cli.learners.mlp.loop import Loop
from dicd_cli.learners.mlp.refined.families import Family, Trial, Verdict, judge
from dicd_cli.learners.mlp.refined.moves import Move, Parents, as_digraph, causal_order, moves_in
from dicd_cli.learners.mlp.refined.sample import Sample

MOST_ROUNDS = 12

# Both in edge prices. A move must gain the first. One that loses less than the second is fitted
# again without the candidates that it dropped, which were in the fit's way.
LEAST_GAIN = 0.5
NEAR_MISS = 5.0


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
            return self._try([(Family.of(*each),) for each in wider])
        families = [Family.of(*each) for each in enumerate(candidates)]
        self._fit(families)
        self._families = {family.child: family for family in families}
        return True

    def descend(self) -> None:
        ranks = self._rng.random(len(self._families)).tolist()
        for _ in range(MOST_ROUNDS):
            self.rounds += 1
            parents = self.parents()
            if not self._try(list(moves_in(parents, causal_order(parents, ranks)))):
                return

    def _try(self, moves: list[Move]) -> bool:
        """Make the best moves that gain, touch different families, and close no cycle."""
        price = self._trial.edge_price
        current = map(self._trimmed, self._families.values())
        self._fit([*current, *(family for move in moves for family in move)])
        moves = [move for move in moves if self._gain(move) > -NEAR_MISS * price]
        self._fit(self._trimmed(family) for move in moves for family in move)
        touched: set[int] = set()
        for move in sorted(moves, key=self._gain, reverse=True):
            children = {family.child for family in move}
            if touched & children or self._gain(move) < LEAST_GAIN * price:
                continue
            before = dict(self._families)
            self._families |= {family.child: family for family in move}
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
        return sum(
            self._verdict(self._families[family.child]).score - self._verdict(family).score
            for family in move
        )

    def _trimmed(self, family: Family) -> Family:
        return Family.of(family.child, self._verdict(family).parents_above(self._trial.edge_price))

    def _verdict(self, family: Family) -> Verdict:
        """The best among the family and those within it that trimming has led to."""
        verdict = self._verdicts[family]
        trimmed = Family.of(family.child, verdict.parents_above(self._trial.edge_price))
        if trimmed == family or trimmed not in self._verdicts:
            return verdict
        return min(verdict, self._verdict(trimmed), key=lambda each: each.score)
