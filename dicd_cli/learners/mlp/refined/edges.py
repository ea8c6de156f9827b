"""Assessing a graph's edges by refits: pruning, strengths, and conflicts with the constraints."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np

from dicd_cli.graph.algorithms import descendants
from dicd_cli.graph.graph import Graph
from dicd_cli.learners.contract import Conflict, OutOfTime, Task
from dicd_cli.learners.mlp.refined.families import Family, FamilyFit, Parents, Scorer, ScoringConfig
from dicd_cli.learners.mlp.refined.sample import Sample

# Tuned for time: the rounds of pruning, and the parents of a family that a round refits without.
PRUNING_ROUNDS = 5
REFITS = 3

# The three shares are tuned for missed edges against false ones.
# Cross-validation understates a weak parent, since the error of its weights counts against it. So
# one that the search has selected need only reach this share of the edge penalty.
SELECTED_SHARE = 0.1

# A parent stays if the refit without it is worse by this share of its importance, or the penalty.
CONFIRMED_SHARE = 0.2

# Each parent of a hub explains little, and less than two fits differ by. With this many from the
# search, they have a share of the penalty and no refits.
HUB_PARENTS = 16
HUB_SHARE = 0.25

# An edge that explains nothing still needs a weight, since 0 stands for no edge.
MIN_STRENGTH = 0.001

# In edge penalties, tuned to the noise of short fits. A constraint is in conflict with the data if
# breaking it saves the first, or if it requires a parent whose importance is below the second.
CONFLICT_SAVING = 3.0
NO_EFFECT = 0.05


def prune(
    scorer: Scorer, selected: Parents, screened: Parents
) -> Iterator[tuple[Parents, list[FamilyFit]]]:
    """Backward elimination on held-out rows. Yields the graph and its fits after each round.

    A parent must be important enough. A weak one must also be missed by a refit without it, since
    a network puts weight on a mere correlate of a true parent too.
    """
    parents = Parents(map(set.union, selected, screened))
    fits: list[FamilyFit] = []
    for number in range(1, PRUNING_ROUNDS + 1):
        families = parents.families()
        refits = [
            family.without(parent)
            for family, earlier in zip(families, fits, strict=False)  # none in the first round
            if len(selected[family.child]) < HUB_PARENTS
            for parent in _weakest(family, earlier)
        ]
        fits = scorer.fit(families + refits, f"Pruning, round {number}")[: len(families)]
        parents = Parents(
            _kept(family, own, scorer.fits, pruning_penalty(own, scorer.config))
            for family, own in zip(families, selected, strict=True)
        )
        yield parents, fits


def pruning_penalty(selected: set[int], config: ScoringConfig) -> float:
    return config.edge_penalty * (HUB_SHARE if len(selected) >= HUB_PARENTS else 1)


def _weakest(family: Family, fit: FamilyFit) -> list[int]:
    """Never the strongest, which has no other to stand in for it."""
    others = sorted(family.parents, key=fit.importances.__getitem__)[:-1]
    return [parent for parent in others if parent not in fit.required][:REFITS]


def _kept(
    family: Family, selected: set[int], fits: Mapping[Family, FamilyFit], penalty: float
) -> set[int]:
    fit = fits[family]
    kept = fit.parents_above(penalty) | fit.parents_above(SELECTED_SHARE * penalty) & selected
    if len(kept) < len(family.parents):
        return kept

    def margin(parent: int) -> float:
        importance, own = fit.importances[parent], penalty * fit.multiples[parent]
        worsening = fits[family.without(parent)].score - fit.score + min(importance, own)
        return worsening - min(CONFIRMED_SHARE * importance, own)

    # Of two parents that can stand in for each other, only one may go.
    refitted = [p for p in family.parents if p not in fit.required and family.without(p) in fits]
    worst = min(refitted, key=margin, default=None)
    return kept if worst is None or margin(worst) > 0 else kept - {worst}


def fit_graph(scorer: Scorer, parents: Parents) -> list[FamilyFit]:
    """By child. Once the time is out, linear fits on 1,000 rows stand in for the networks."""
    families, stage = parents.families(), "Measuring strengths"
    with suppress(OutOfTime):
        return scorer.fit(families, stage)
    untrained = scorer.config.training._replace(hidden=(1,), blocks=0)
    linear = ScoringConfig(untrained, 1_000, folds=1, edge_penalty=0, nonlinearity_penalty=math.inf)
    return Scorer(scorer.sample, linear, scorer.loop.without_limit()).fit(families, stage)


def graph_of(task: Task, sample: Sample, parents: Parents, fits: Sequence[FamilyFit]) -> Graph:
    """An edge's strength is the root of the share of residual variance that its parent removes."""
    places = [task.dataset.variables.index(name) for name in sample.constraints.variables]
    strengths = np.zeros((len(places), len(places)))
    for child, fit in enumerate(fits):
        for parent in parents[child]:
            share = -math.expm1(-fit.importances[parent])
            strengths[places[parent], places[child]] = math.sqrt(max(share, MIN_STRENGTH**2))
    return Graph.from_weights(task.dataset.variables, strengths, strengths)


def importance_of(strength: float) -> float:
    return -math.log1p(-(strength**2)) if strength < 1 else math.inf


def constraint_conflicts(task: Task, scorer: Scorer, parents: Parents) -> list[Conflict]:
    """The forbidden and required edges that the data speak against. Empty if the time runs out."""
    if task.wants_conflicts:
        with suppress(OutOfTime):
            return list(_conflicts(scorer, parents))
    return []


def _conflicts(scorer: Scorer, parents: Parents) -> Iterator[Conflict]:
    """Refit with the forbidden parents, and with the forbidden reversals, that close no cycle."""
    sample, penalty = scorer.sample, scorer.config.edge_penalty
    is_own = ~sample.constraints.is_given
    forbidden, required = (
        each & is_own & is_own[:, None]
        for each in (sample.constraints.forbidden, sample.constraints.required)
    )
    adjacency, associations = parents.adjacency(), sample.associations()
    reaches = descendants(adjacency)
    wider = [
        Family.of(child, parents[child].union(sample.shortlist(extra, associations[child])))
        for child, extra in enumerate(Parents.of(forbidden & ~reaches.T))
    ]
    reversals = {
        (cause, effect): _both_directions(cause, effect, parents)
        for cause, effect in np.argwhere(adjacency & forbidden.T & ~(reaches @ adjacency)).tolist()
    }
    scorer.fit([*wider, *chain(*reversals.values())], "Testing the constraints")

    def conflict(cause: int, effect: int, saving: float) -> Conflict:
        names, cost = sample.constraints.variables, saving * min(sample.rows, scorer.config.rows)
        return Conflict(names[cause], names[effect], bool(required[cause, effect]), cost)

    for child, family in enumerate(wider):
        fit = scorer.fits[family]
        for parent in family.parents:
            importance = fit.importances[parent] / fit.multiples[parent]
            if parent not in parents[child] and importance > CONFLICT_SAVING * penalty:
                yield conflict(parent, child, importance - penalty)
            elif required[parent, child] and importance < NO_EFFECT * penalty:
                yield conflict(parent, child, penalty - importance)
    for (cause, effect), families in reversals.items():
        scores = [scorer.fits[family].score for family in families]
        forward, backward = sum(scores[:2]), sum(scores[2:])
        if forward - backward > CONFLICT_SAVING * penalty:
            ends = (cause, effect) if required[cause, effect] else (effect, cause)
            yield conflict(*ends, forward - backward)


def _both_directions(cause: int, effect: int, parents: Parents) -> list[Family]:
    """The ends' families with the edge, and then with its reverse. They share all other parents."""
    shared = (parents[cause] | parents[effect]) - {cause}
    forward = [Family.of(cause, shared), Family.of(effect, shared | {cause})]
    return [*forward, Family.of(effect, shared), Family.of(cause, shared | {effect})]
