"""How each stage trains and judges its networks, from the size of the sample."""

import math
from dataclasses import replace
from typing import NamedTuple

from dicd_cli.learners.mlp.refined.families import Trial
from dicd_cli.learners.mlp.refined.sample import Sample
from dicd_cli.learners.mlp.refined.training import Plan
from dicd_cli.learners.mlp.settings import RefinedMlpSettings

# The lassos below suit this many rows. Fewer need more, and more rows would not change the noise
# of a minibatch, which then is what the lasso has to hold down.
USUAL_ROWS = 2_000
LASSO_GROWTH = 0.75

# The search judges hundreds of fits, so on no more rows than this.
SEARCH_ROWS = 4_000

FOLDS = 4

# Prices on the loss a row, in units of log(rows) / rows, where the BIC charges 1 a parameter.
SEARCH_EDGE_PRICE = 5.0
SEARCH_CURVE_PRICE = 15.0
HELD_OUT_EDGE_PRICE = 3.0

# Two quick fits of one family differ by about the first, so a lower price would be lost in that.
# The second is a strength of 0.05: with enough rows, any slight misfit would pass for an edge.
LEAST_SEARCH_PRICE = 0.015
LEAST_HELD_OUT_PRICE = 0.0025
K = dict(aT=200, qT=20, gT=50, fT=50, al=0.007, ql=0.01, gl=0.02, fl=0.008, qf=1)


class Effort(NamedTuple):
    ordering: Plan
    screening: Trial
    search: Trial
    pruning: Trial


def choose_effort(sample: Sample, settings: RefinedMlpSettings) -> Effort:
    scarcity = max(1.0, USUAL_ROWS / sample.rows) ** LASSO_GROWTH

    def plan(blocks: int, rate: float, lasso: float) -> Plan:
        return Plan(
            settings.hidden, blocks, rate, settings.invariance, lasso * scarcity, settings.seed
        )

    search_rows = min(sample.rows, SEARCH_ROWS)
    search = Trial(
        plan=replace(plan(blocks=K["qT"], rate=0.1, lasso=K["ql"]), invariance=0.0),
        rows=search_rows,
        folds=K["qf"],
        edge_price=max(SEARCH_EDGE_PRICE * _unit(search_rows), LEAST_SEARCH_PRICE),
        curve_price=SEARCH_CURVE_PRICE * _unit(search_rows),
    )
    return Effort(
        ordering=plan(blocks=K["aT"], rate=0.025, lasso=K["al"]),
        screening=replace(search, plan=plan(blocks=K["gT"], rate=0.05, lasso=K["gl"])),
        search=search,
        pruning=Trial(
            plan=plan(blocks=K["fT"], rate=0.08, lasso=K["fl"]),
            rows=sample.rows,
            folds=FOLDS,
            edge_price=max(HELD_OUT_EDGE_PRICE * _unit(sample.rows), LEAST_HELD_OUT_PRICE),
            curve_price=0.0,
        ),
    )


def _unit(rows: int) -> float:
    return math.log(rows) / rows
