"""Letting a change of level direct the arrows that the healthy table could not.

Where an arrow is drawn the wrong way, one shift shows at both of its ends. If the two have the same
other parents, the reverse arrow fits the healthy rows just as well, and its standardised residuals
are a rotation of the drawn ones. With ρ the edge's partial correlation and σ = √(1 − ρ²):

    cause' = σ cause − ρ effect        effect' = ρ cause + σ effect

The direction is taken that needs less change in all, since mechanisms rarely change together.
"""

import math
from collections.abc import Mapping, Sequence

from dicd_cli.choices import is_unknown
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.model.fitted import FittedModel

# The two shifts must shrink to this share, which a rotation by chance seldom makes them.
_SPARSER = 0.95


def reversible_edges(graph: Graph, model: FittedModel) -> list[Edge]:
    """The open arrows between linear mechanisms of measured parents."""
    measured = {each.name for each in model.schema}
    linear = {
        name
        for name, own in model.mechanisms.items()
        if own.kind == "continuous" and own.curve is None and measured.issuperset(own.parents)
    }
    edges = (x for x in graph.edges if is_unknown(x.direction) and x.weight and x.strength)
    return [edge for edge in edges if {edge.source, edge.target} <= linear]


def sparsest(
    shifts: Mapping[str, float], edges: Sequence[Edge], model: FittedModel
) -> dict[str, float]:
    """The shifts of the edges' ends, in deviations, once the arrows are turned that it pays to."""
    found, turned = dict(shifts), True
    parents = {name: set(model.mechanisms[name].parents) for name in shifts}
    waiting = list(edges)
    while turned:
        turned = False
        for edge in waiting:
            cause, effect = edge.source, edge.target
            if parents[effect] != parents[cause] | {cause}:
                continue
            rho = math.copysign(min(edge.strength or 0, 1), edge.weight or 0)
            sigma, old = math.sqrt(1 - rho**2), (found[cause], found[effect])
            new = sigma * old[0] - rho * old[1], rho * old[0] + sigma * old[1]
            if sum(map(abs, new)) < _SPARSER * sum(map(abs, old)):
                found[cause], found[effect] = new
                parents[effect].remove(cause)
                parents[cause].add(effect)
                # The strengths of the edges into these two were given their former parents.
                waiting, turned = [x for x in waiting if x.target not in (cause, effect)], True
                break
    return found
