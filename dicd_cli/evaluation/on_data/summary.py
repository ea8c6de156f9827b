"""A graph's fit to a table, in plain sentences."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from dicd_cli.evaluation.on_data.result import DataEvaluation, Dependence, EdgeFit, VariableFit
from dicd_cli.wording import counted, listed, quoted

# The data gives no sign of an edge whose p-value is above this.
IDLE_P = 0.05

# A column predicts a left-out environment poorly if its R² there is so far below its usual one.
POOR_DROP = 0.2


def summarise(found: DataEvaluation, edges: int) -> Iterator[str]:
    predicted = [each for each in found.variables if each.predictors]
    yield _verdict(found)
    yield (
        f"{counted(len(found.variables), 'column')} and {counted(edges, 'edge')}, checked with"
        f" {'straight lines' if found.model == 'linear' else 'smooth curves'} on"
        f" {counted(found.rows, 'row')} in"
        f" {counted(len(found.environments), 'environment')}."
    )
    if predicted:
        yield _prediction(predicted, found)
    if tested := [each for each in predicted if each.coefficients_hold is not None]:
        yield _invariance(tested)
    elif found.edges and len(found.environments) > 1:
        yield "No coefficient could be tested across environments."
    if found.unexplained is None:
        yield f"Dependences were not checked: {found.unavailable['unexplained']}."
    else:
        yield _dependences(found.unexplained)
    if idle := idle_edges(found.edges):
        yield (
            f"The data gives no sign of {counted(len(idle), 'edge')}:"
            f" {listed(f'{edge.source}->{edge.target}' for edge in idle)}."
        )


def idle_edges(edges: Sequence[EdgeFit]) -> list[EdgeFit]:
    return [edge for edge in edges if edge.p > IDLE_P]


def _verdict(found: DataEvaluation) -> str:
    if found.unexplained or any(each.coefficients_hold is False for each in found.variables):
        curves = " If its effects may be curved, add --model mlp."
        is_straight = found.model == "linear" and bool(found.edges)
        return f"The data contradicts part of this graph.{curves * is_straight}"
    if found.unexplained is None:
        return "This graph could be checked only in part."
    return "Nothing here contradicts this graph. That is no proof: others may fit as well."


def _prediction(predicted: Sequence[VariableFit], found: DataEvaluation) -> str:
    columns = f"{counted(len(predicted), 'column')} with a cause"
    usual = f"{fmean(max(each.r2, 0) for each in predicted):.0%}"
    if found.held_out_r2 is None:
        return (
            f"The graph explains {usual} of the variance, on average over its {columns}. No"
            f" environment could be left out: {found.unavailable['held_out_r2']}."
        )
    sentence = (
        f"In a left-out environment the graph explains {found.held_out_r2:.0%} of the variance, on"
        f" average over its {columns}, against {usual} when fitted to all."
    )
    poor = [each.name for each in predicted if (each.held_out_r2 or 0) < each.r2 - POOR_DROP]
    return f"{sentence} It does much worse for {listed(poor)}." if poor else sentence


def _invariance(tested: Sequence[VariableFit]) -> str:
    broken = [each.name for each in tested if not each.coefficients_hold]
    if not broken:
        return "The coefficients hold across environments."
    return (
        f"The coefficients of {len(broken):,} of {counted(len(tested), 'column')} differ between"
        f" environments: {listed(broken)}. An intervention does that, and so does a wrong or"
        " missing arrow."
    )


def _dependences(unexplained: Sequence[Dependence]) -> str:
    if not unexplained:
        return "No dependence is left unexplained."
    worst, which = unexplained[0], ", above all" if len(unexplained) > 1 else ":"
    return (
        f"The graph fails to explain {counted(len(unexplained), 'dependence')}{which} that of"
        f" {quoted(worst.first)} and {quoted(worst.second)}. An edge or a common cause may be"
        " missing, or an arrow wrong."
    )
