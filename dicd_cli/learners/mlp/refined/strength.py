"""An edge's strength: the root of the share of residual variance that its parent removes."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from dicd_cli.data.dataset import Dataset
from dicd_cli.graph.graph import Graph
from dicd_cli.learners.loop import Loop, OutOfTime
from dicd_cli.learners.mlp.refined.families import Family, Trial, Verdict, judge_in_order
from dicd_cli.learners.mlp.refined.moves import Parents
from dicd_cli.learners.mlp.refined.sample import Sample

# An edge that explains nothing still needs a weight, since 0 stands for no edge.
LEAST_STRENGTH = 0.001

HURRIED_ROWS = 1_000


def measure(sample: Sample, parents: Parents, trial: Trial, loop: Loop) -> list[Verdict]:
    """By child. Once the time is out, a linear fit stands in for the networks."""
    families = [Family.of(*each) for each in enumerate(parents)]
    with suppress(OutOfTime):
        loop.check_time()
        return judge_in_order(sample, families, trial, loop, "Measuring strengths")
    untrained = replace(trial.plan, hidden=(1,), blocks=0)
    linear = replace(trial, plan=untrained, rows=HURRIED_ROWS, folds=1, curve_price=math.inf)
    return judge_in_order(sample, families, linear, loop.without_limit(), "Measuring strengths")


def importance_of(strength: float) -> float:
    return -math.log1p(-(strength**2)) if strength < 1 else math.inf


def graph_of(dataset: Dataset, parents: Parents, verdicts: Sequence[Verdict]) -> Graph:
    """`parents` and `verdicts` know the variables in the order of their names."""
    places = [dataset.variables.index(name) for name in sorted(dataset.variables)]
    strengths = np.zeros((len(places), len(places)))
    for child, verdict in enumerate(verdicts):
        for parent in parents[child]:
            share = -math.expm1(-verdict.importances[parent])
            strengths[places[parent], places[child]] = math.sqrt(max(share, LEAST_STRENGTH**2))
    return Graph.from_weights(dataset.variables, strengths, strengths)
