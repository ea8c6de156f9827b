"""What hidden causes, found or possible, take from the evidence for each arrow."""

from dataclasses import replace

import numpy as np

from dicd_cli.arrays import Mask
from dicd_cli.learners.contract import OFFSETS_NOTE, POOLED_NOTE, Confounding, Directions, Fit
from dicd_cli.learners.linear.confounders.symptoms import Symptoms
from dicd_cli.model.confounders import ConfoundedGraph, Inputs, may_be_confounded
from dicd_cli.model.groups import Groups


def with_confounding(
    fit: Fit, known: Confounding, inputs: Inputs, replaceable: Mask, penalty: float
) -> Fit:
    """The fit and the inputs are of the completed table, and the new directions of the measured.

    `replaceable` has the edges that the search found a hidden cause to explain as well.
    """
    assert fit.directions
    (margins, cut, _), task, adjacency = fit.directions, known.task, fit.graph.weights() != 0
    places = {name: place for place, name in enumerate(task.dataset.variables)}
    margins, measured = margins.copy(), len(places) - len(task.constraints.hidden)
    for (source, target), share in known.retained.items():
        margins[places[source], places[target]] *= share

    # Any edge from a source that never shifts has a twin in a hidden cause. The edge is believed
    # only where the source has other edges, a margin directs it, and nothing else is hidden.
    joined = adjacency | adjacency.T
    is_alone = joined.sum(axis=1) == 1
    doubted = adjacency & (is_alone[:, None] | (margins <= cut) | bool(task.constraints.hidden))
    eligible = may_be_confounded(task.dataset, task.constraints)
    doubted &= eligible & eligible[:, None] & ~task.constraints.required

    moments, owners = inputs.seen_moments, inputs.owners
    targeted = task.constraints.targeted[owners]
    if POOLED_NOTE in fit.notes:
        moments = moments.merged(np.ones((1, len(moments.counts)), bool))
        targeted = np.zeros((len(owners), 1), bool)
    groups = Groups(moments.centred() if OFFSETS_NOTE in fit.notes else moments, targeted)
    symptoms = Symptoms(ConfoundedGraph(groups, adjacency[np.ix_(owners, owners)]), penalty)
    causes, effects = np.nonzero(doubted[np.ix_(owners, owners)])
    doubted[owners[causes], owners[effects]] = symptoms.costs_of_replacing(causes, effects) <= cut
    # No hidden cause acts on a category, so one that it does act on passes for a cause of the rest.
    is_discrete = np.array([each.is_discrete for each in task.dataset.schema]) & ~eligible
    for children in adjacency[measured:]:
        ends = joined & children
        is_proxy = is_discrete & (ends.sum(axis=1) >= max(children.sum() / 2, 2))
        at_proxy = ends & is_proxy[:, None]
        doubted |= adjacency & (at_proxy | at_proxy.T)
    cells = np.s_[:measured, :measured]
    confounded = doubted[cells] | (replaceable & adjacency[cells])
    return replace(fit, directions=Directions(margins[cells], cut, confounded))


def with_least_margins(fit: Fit, rival: Fit) -> Fit:
    """An arrow must also stand in the rival, which has no hidden causes."""
    assert fit.directions
    margins, size = fit.directions.margins.copy(), len(rival.graph.nodes)
    bounds = rival.directions.margins if rival.directions else 0
    bounds = np.where(rival.graph.weights() != 0, bounds, 0)
    margins[:size, :size] = np.minimum(margins[:size, :size], bounds)
    return replace(fit, directions=fit.directions._replace(margins=margins))
