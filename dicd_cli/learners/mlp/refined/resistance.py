"""The forbidden and required edges that the data resist, by rival fits of the families."""

from collections.abc import Iterator
from contextlib import suppress

import networkx as nx
import numpy as np

from dicd_cli.learners.contract import Resisted
from dicd_cli.learners.loop import Loop, OutOfTime
from dicd_cli.learners.mlp.refined.families import Family, Trial, judge
from dicd_cli.learners.mlp.refined.moves import Move, Parents, as_digraph
from dicd_cli.learners.mlp.refined.sample import Sample
from dicd_cli.learners.mlp.refined.screening import most_inputs

# In edge prices. What breaking a rule must gain is well past the luck of two quick fits, and a
# required parent that gains under the second has no effect to speak of.
CLEAR_GAIN = 3.0
NO_EFFECT = 0.05


def weigh_knowledge(sample: Sample, parents: Parents, trial: Trial, loop: Loop) -> list[Resisted]:
    if sample.constraints.binds_edges:
        with suppress(OutOfTime):
            loop.check_time()
            return list(_resisted(sample, parents, trial, loop))
    return []


def _resisted(sample: Sample, parents: Parents, trial: Trial, loop: Loop) -> Iterator[Resisted]:
    names, required = sample.constraints.variables, sample.constraints.required
    digraph, price = as_digraph(parents), trial.edge_price
    descendants = [nx.descendants(digraph, variable) for variable in range(len(parents))]
    wider = [_wider(sample, child, parents, descendants[child]) for child in range(len(parents))]
    flips = {
        (cause, effect): _both_ways(cause, effect, parents)
        for cause, effect in digraph.edges
        if sample.constraints.forbidden[effect, cause] and not parents[effect] & descendants[cause]
    }
    rivals = (family for ways in flips.values() for move in ways for family in move)
    verdicts = judge(sample, [*wider, *rivals], trial, loop, "Weighing the knowledge")

    def resisted(cause: int, effect: int, gain: float) -> Resisted:
        cost = gain * min(sample.rows, trial.rows)
        return Resisted(names[cause], names[effect], bool(required[cause, effect]), cost)

    for family in wider:
        for parent, gain in verdicts[family].importances.items():
            if parent not in parents[family.child] and gain > CLEAR_GAIN * price:
                yield resisted(parent, family.child, gain - price)
            elif required[parent, family.child] and gain < NO_EFFECT * price:
                yield resisted(parent, family.child, price - gain)
    for (cause, effect), ways in flips.items():
        forward, backward = (sum(verdicts[family].score for family in move) for move in ways)
        if forward - backward > CLEAR_GAIN * price:
            ends = (cause, effect) if required[cause, effect] else (effect, cause)
            yield resisted(*ends, forward - backward)


def _wider(sample: Sample, child: int, parents: Parents, descendants: set[int]) -> Family:
    """With the forbidden parents that would close no cycle, the most correlated first."""
    banned = set(np.flatnonzero(sample.constraints.forbidden[:, child]).tolist()) - descendants
    firsts = sample.centred[[channels[0] for channels in sample.channels]]
    closeness = (firsts @ firsts[child]).abs().tolist()
    closest = sorted(banned, key=closeness.__getitem__, reverse=True)[: most_inputs(sample)]
    return Family.of(child, parents[child].union(closest))


def _both_ways(cause: int, effect: int, parents: Parents) -> tuple[Move, Move]:
    """Both ends may take the other's parents, so that only the arrow differs."""
    shared = (parents[cause] | parents[effect]) - {cause}
    return (
        (Family.of(cause, shared), Family.of(effect, shared | {cause})),
        (Family.of(effect, shared), Family.of(cause, shared | {effect})),
    )
