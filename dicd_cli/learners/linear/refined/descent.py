"""Iterated local search: kick the order, descend to a local optimum, keep it unless it is worse."""

from dicd_cli.arrays import Floats
from dicd_cli.learners.linear.refined.compilation import entry, inlined, kernel
from dicd_cli.learners.linear.refined.kicks import kick
from dicd_cli.learners.linear.refined.moves import Solution, Workbench, fit_order, reinsert
from dicd_cli.learners.linear.refined.parents import copy_family


@entry
def explore(
    bench: Workbench, solution: Solution, trial: Solution, draws: Floats, patience: float
) -> None:
    """Improve `solution` with one kick for each row of `draws`. `trial` is working memory.

    With no draws it descends from the solution as it stands, whose families may be unscored.
    """
    kicks = len(draws)
    for turn in range(max(kicks, 1)):
        _copy_solution(solution, trial)
        if kicks:
            kick(trial.order, trial.families.rows, draws[turn], bench.spare)
        _descend(bench, trial, patience)
        if kicks and bench.stop[0]:
            return  # The families may not fit the kicked order yet.
        change = 0.0
        for x in range(len(trial.order)):
            change += trial.families.scores[x] - solution.families.scores[x]
        # Taking ties lets the search drift among equivalent graphs.
        if not kicks or change < bench.scorer.problem.prices.tolerance:
            _copy_solution(trial, solution)


@inlined
def _descend(bench: Workbench, solution: Solution, patience: float) -> None:
    """Reinsert variables until none is left whose surroundings changed since its last turn."""
    for x in range(len(solution.order)):
        bench.unsettled[x] = False
    fit_order(bench, solution)
    busy = True
    while busy:
        busy = False
        for place in range(len(solution.order)):
            mover = solution.order[place]
            if bench.unsettled[mover] and not bench.stop[0]:
                reinsert(bench, solution, place, patience)
                bench.unsettled[mover] = False
                busy = True


@kernel
def _copy_solution(source: Solution, target: Solution) -> None:
    for x in range(len(source.order)):
        target.order[x] = source.order[x]
        copy_family(source.families, x, target.families, x)
