"""Assessing a graph's edges by refits: their strengths, and conflicts with the constraints."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np

from dicd_cli.graph.algorithms import descendants
from dicd_cli.graph.graph import Graph
from dicd_cli.learners.contract import Conflict, OutOfTime, Task
from dicd_cli.learners.mlp.refined.families import Family, FamilyFit, Parents, Scorer, ScoringConfig
from dicd_cli.learners.mlp.refined.regressions import Penalties
from dicd_cli.learners.mlp.refined.sample import Sample

# An edge that explains nothing still needs a weight, since 0 stands for no edge.
MIN_STRENGTH = 0.001

# In edge penalties, tuned to the noise of short fits. A constraint is in conflict with the data if
# breaking it saves the first, or if it requires a parent whose importance is below the second.
CONFLICT_SAVING = 3.0
NO_EFFECT = 0.05


def fit_graph(scorer: Scorer, parents: Parents) -> list[FamilyFit]:
    """By child. Once the time is out, linear fits on 1,000 rows stand in for the networks."""
    families, stage = parents.families(), "Measuring strengths"
    with suppress(OutOfTime):
        return scorer.fit(families, stage)
    untrained = scorer.config.training._replace(hidden=(1,), blocks=0)
    linear = ScoringConfig(untrained, 1_000, folds=1, penalties=Penalties(nonlinearity=math.inf))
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
    adjacency = parents.adjacency()
    reaches = descendants(adjacency)
    extra = sample.shortlist(forbidden & ~reaches.T, sample.associations)
    wider = Parents.of(adjacency | extra).families()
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
