"""The forbidden and required edges that the data resist."""

from collections.abc import Iterator

import numpy as np

from dicd_cli.data.moments import Moments
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import Progress, Resisted
from dicd_cli.learners.linear.refined.challenges import Challenge, Challenger
from dicd_cli.learners.linear.refined.margins import identifying_margin
from dicd_cli.learners.linear.refined.optimum import find_optimum
from dicd_cli.learners.linear.refined.problem import FORBIDDEN, REQUIRED
from dicd_cli.learners.linear.refined.rearranging import Rearranger
from dicd_cli.learners.linear.refined.search import Search
from dicd_cli.learners.linear.settings import RefinedSettings


def weigh_knowledge(
    search: Search, moments: Moments, constraints: Constraints, settings: RefinedSettings
) -> list[Resisted]:
    """Search again with no rules, and then impose the broken ones, one on top of the other.

    A rule is resisted if it costs as much as would identify an arrow. Two rules may cost nothing
    alone, as when they forbid an edge each way round: the second of them is then named.
    """
    problem, free, *_ = find_optimum(search, moments, constraints.without_edges(), settings)
    names = constraints.variables

    def impose_all() -> Iterator[Resisted]:
        challenger, best = Challenger(problem, search.stop_flag), free
        while len(broken := np.argwhere(constraints.broken_by(best.adjacency()))):
            (cause, effect), near = broken[0].tolist(), Rearranger(best)
            if constraints.required[cause, effect]:
                rule, starts = REQUIRED, list(near.starts(cause, effect))
            else:
                rule, starts = FORBIDDEN, [best.copy(), *near.starts(effect, cause)]
            other = challenger.impose(Challenge(cause, effect, rule), starts)
            cost, best = other.score() - best.score(), other
            if search.stopped or cost > problem.prices.broken_rule / 2:
                return
            if cost > identifying_margin(problem):
                yield Resisted(names[cause], names[effect], rule == REQUIRED, cost)

    if search.stopped:
        return []
    status = Progress("Weighing the knowledge")
    return search.share_out(lambda _: list(impose_all()), [None], status)[0]
