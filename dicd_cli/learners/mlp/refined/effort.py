"""How each stage trains and judges its networks, from the size of the sample."""

import math
from dataclasses import replace
from typing import NamedTuple

from dicd_cli.learners.mlp.refined.families import Trial
from dicd_cli.learners.mlp.refined.sample import Sample
from dicd_cli.learners.mlp.refined.training import Plan
from dicd_cli.learners.mlp.settings import RefinedMlpSettings

# The plans below suit this many rows. Steps grow as the root of the rows, up to a limit, since
# stopping early is what keeps a network from learning a few rows by heart. Below USUAL_ROWS the
# lasso grows likewise. Above, it stays to hold down the noise of the minibatches.
USUAL_ROWS = 2_000
MOST_GROWTH = 1.5
FEWEST_BLOCKS = 4

# The search judges hundreds of fits, so on no more rows than this.
SEARCH_ROWS = 4_000

FOLDS = 4

# Prices on the loss a row, in units of log(rows) / rows, where the BIC charges 1 a parameter.
SEARCH_EDGE_PRICE = 4.5
SEARCH_CURVE_PRICE = 15.0
HELD_OUT_EDGE_PRICE = 3.0

# Two quick fits of one family differ by about the first, so a lower price would be lost in that.
# The second is a strength of 0.05: with enough rows, any slight misfit would pass for an edge.
LEAST_SEARCH_PRICE = 0.015
LEAST_HELD_OUT_PRICE = 0.0025

# The most that a variable pays, on the loss a row, for a change in one environment. It is far above
# the BIC's price, so that it outweighs the luck of a fit and a slightly wrong model.
CHANGE_PRICE = 0.06


class Effort(NamedTuple):
    ordering: Plan
    screening: Trial
    search: Trial
    pruning: Trial


def choose_effort(sample: Sample, settings: RefinedMlpSettings) -> Effort:
    growth = math.sqrt(sample.rows / USUAL_ROWS)

    def plan(blocks: int, rate: float, lasso: float) -> Plan:
        return Plan(
            hidden=settings.hidden,
            blocks=max(FEWEST_BLOCKS, round(blocks * min(growth, MOST_GROWTH))),
            rate=rate,
            invariance=settings.invariance,
            lasso=lasso / min(growth, 1.0),
            seed=settings.seed,
        )

    search_rows = min(sample.rows, SEARCH_ROWS)
    search = Trial(
        plan=replace(plan(blocks=20, rate=0.1, lasso=0.009), invariance=0.0),
        rows=search_rows,
        folds=1,
        edge_price=max(SEARCH_EDGE_PRICE * _unit(search_rows), LEAST_SEARCH_PRICE),
        curve_price=SEARCH_CURVE_PRICE * _unit(search_rows),
        change_price=CHANGE_PRICE,
    )
    return Effort(
        ordering=plan(blocks=220, rate=0.025, lasso=0.007),
        screening=replace(search, plan=plan(blocks=50, rate=0.05, lasso=0.017)),
        search=search,
        pruning=Trial(
            plan=plan(blocks=45, rate=0.08, lasso=0.008),
            rows=sample.rows,
            folds=FOLDS,
            edge_price=max(HELD_OUT_EDGE_PRICE * _unit(sample.rows), LEAST_HELD_OUT_PRICE),
            curve_price=0.0,
            change_price=0.0,
        ),
    )


def _unit(rows: int) -> float:
    return math.log(rows) / rows
