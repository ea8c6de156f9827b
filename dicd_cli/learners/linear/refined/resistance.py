"""The forbidden and required edges that the data resist."""

from collections.abc import Sequence

import numpy as np

from dicd_cli.graphs.constraints import Constraints
from dicd_cli.learners.linear.refined.challenges import Challenge, Challenger
from dicd_cli.learners.linear.refined.margins import identifying_margin
from dicd_cli.learners.linear.refined.optimum import find_optimum
from dicd_cli.learners.linear.refined.problem import FORBIDDEN, REQUIRED
from dicd_cli.learners.linear.refined.rearranging import Rearranger
from dicd_cli.learners.linear.refined.search import Search
from dicd_cli.learners.linear.settings import RefinedSettings
from dicd_cli.learners.result import Progress, Resisted
from dicd_cli.tables.moments import Moments


def weigh_knowledge(
    search: Search, moments: Moments, constraints: Constraints, settings: RefinedSettings
) -> list[Resisted]:
    """Search again with no rules, and impose on that graph each rule that it breaks, alone.

    A rule is resisted if it costs as much as would identify an arrow.
    """
    problem, free, _ = find_optimum(search, moments, constraints.without_edges(), settings)
    if search.stopped:
        return []
    home, names = Rearranger(free), constraints.variables

    def costs_of(edges: Sequence[list[int]]) -> list[Resisted]:
        challenger, found = Challenger(problem, search.stop_flag), []
        for cause, effect in edges:
            if constraints.required[cause, effect]:
                rule, starts = REQUIRED, list(home.starts(cause, effect))
            else:
                rule, starts = FORBIDDEN, [free.copy(), *home.starts(effect, cause)]
            cost = challenger.best(Challenge(cause, effect, rule), starts).score() - free.score()
            if cost > identifying_margin(problem) and not search.stopped:
                found.append(Resisted(names[cause], names[effect], rule == REQUIRED, cost))
            search.count_done()
        return found

    broken = np.argwhere(constraints.broken_by(home.adjacency)).tolist()
    parts = search.share_out(costs_of, broken, Progress("Weighing the knowledge", 0, len(broken)))
    return [each for part in parts for each in part]
