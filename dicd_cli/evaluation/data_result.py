"""What `evaluate_on_data` finds: as values, in plain sentences, and as a table or Markdown."""

import json
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from dicd_cli.choices import CheckedModel
from dicd_cli.evaluation.rendering import code, escaped, join_blocks
from dicd_cli.io.graphs.json import FORMAT_VERSION
from dicd_cli.model.independence import Dependence
from dicd_cli.wording import aligned, counted, listed, printable, quoted

# The data gives no sign of an edge whose p-value is above this.
_NO_SIGN_P = 0.05

# A column predicts a left-out environment poorly if its R² there is so far below its usual one.
_POOR_DROP = 0.2

_MOST_DEPENDENCES_IN_TABLE = 20
_MOST_ENVIRONMENTS_IN_CELL = 3

_WIDTH = 100
_NUMERIC = ("Predictors", "R²", "Left out", "Worst", "Correlation", "p")

Show = Callable[[str], str]
Cells = list[list[str]]  # the header first


@dataclass(frozen=True)
class VariableFit:
    """A column's regression on its `predictors`: its parents and its latents' children.

    Each R² is of the variance within environments. `held_out` has one for each environment, with
    the slopes of the others, and `held_out_r2` sums their errors. `coefficients_hold` and
    `invariance_p` are None where there is nothing to test.
    """

    name: str
    predictors: tuple[str, ...]
    r2: float
    held_out_r2: float | None
    held_out: dict[str, float | None]
    coefficients_hold: bool | None
    invariance_p: float | None
    differs_in: tuple[str, ...]


@dataclass(frozen=True)
class EdgeFit:
    """`strength` is the size of the partial correlation given the other parents; `p` tests it."""

    source: str
    target: str
    strength: float
    p: float
    invariance_p: float | None


@dataclass(frozen=True)
class DataEvaluation:
    """`held_out_r2` is the mean over the columns that have predictors, each taken as 0 or more.

    A result that this graph or table does not have is None, and `unavailable` gives the reason by
    its name. The notes and warnings include those of the dataset.
    """

    summary: tuple[str, ...]
    model: CheckedModel
    rows: int
    environments: tuple[str, ...]
    held_out_r2: float | None
    variables: tuple[VariableFit, ...]
    edges: tuple[EdgeFit, ...]
    unexplained: tuple[Dependence, ...] | None
    unavailable: dict[str, str]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `dicd evaluate --data FILE --format json` prints."""
        return {"format_version": FORMAT_VERSION, **json.loads(json.dumps(asdict(self)))}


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
        yield _independence(found.unexplained)
    if unsupported := [edge for edge in found.edges if edge.p > _NO_SIGN_P]:
        yield (
            f"The data gives no sign of {counted(len(unsupported), 'edge')}:"
            f" {listed(f'{edge.source}->{edge.target}' for edge in unsupported)}."
        )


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
    poor = [each.name for each in predicted if (each.held_out_r2 or 0) < each.r2 - _POOR_DROP]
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


def _independence(unexplained: Sequence[Dependence]) -> str:
    if not unexplained:
        return "No dependence is left unexplained."
    worst, which = unexplained[0], ", above all" if len(unexplained) > 1 else ":"
    return (
        f"The graph fails to explain {counted(len(unexplained), 'dependence')}{which} that of"
        f" {quoted(worst.first)} and {quoted(worst.second)}. An edge or a common cause may be"
        " missing, or an arrow wrong."
    )


def render_table(found: DataEvaluation) -> str:
    summary = [line for each in found.summary for line in textwrap.wrap(each, _WIDTH)]
    blocks = [summary, aligned(_variables(found.variables, printable), _NUMERIC)]
    if found.unexplained:
        shown = found.unexplained[:_MOST_DEPENDENCES_IN_TABLE]
        blocks.append(aligned(_dependences(shown, printable), _NUMERIC))
        if rest := len(found.unexplained) - len(shown):
            blocks[-1].append(f"and {rest:,} more, which --format json or markdown lists")
    return join_blocks(blocks)


def render_markdown(found: DataEvaluation) -> str:
    def in_cell(name: str) -> str:
        return code(name).replace("|", "\\|")

    verdict, *details = map(escaped, found.summary)
    blocks = [[verdict], [f"- {each}" for each in details]]
    blocks.append(_piped(_variables(found.variables, in_cell)))
    if found.unexplained:
        blocks.append(_piped(_dependences(found.unexplained, in_cell)))
    return join_blocks(blocks)


def _variables(variables: Sequence[VariableFit], show: Show) -> Cells:
    def row(fit: VariableFit) -> list[str]:
        if not fit.predictors:
            return [show(fit.name), "0", "", "", "", "", ""]
        scored = ((r2, show(name)) for name, r2 in fit.held_out.items() if r2 is not None)
        worst, where = min(scored, default=(None, ""))
        figures = ("" if r2 is None else f"{r2:.2f}" for r2 in (fit.r2, fit.held_out_r2, worst))
        return [show(fit.name), str(len(fit.predictors)), *figures, where, _holding(fit, show)]

    header = ["Column", "Predictors", "R²", "Left out", "Worst", "at", "Coefficients"]
    rows = [header, *map(row, variables)]
    used = [place for place in range(len(header)) if any(each[place] for each in rows[1:])]
    return [[each[place] for place in used] for each in rows]


def _holding(fit: VariableFit, show: Show) -> str:
    if not fit.differs_in:
        return {True: "hold", False: "differ", None: ""}[fit.coefficients_hold]
    if len(fit.differs_in) > _MOST_ENVIRONMENTS_IN_CELL:
        return f"differ in {len(fit.differs_in):,} environments"
    return f"differ in {', '.join(map(show, fit.differs_in))}"


def _dependences(unexplained: Sequence[Dependence], show: Show) -> Cells:
    rows = (
        [
            *(show(each.first), show(each.second)),
            *(f"{each.correlation:.2f}", f"{each.p:.1g}" if each.p > 1e-99 else "<1e-99"),
            ", ".join(map(show, each.given)),
        ]
        for each in unexplained
    )
    return [["Unexplained", "with", "Correlation", "p", "Given"], *rows]


def _piped(rows: Cells) -> list[str]:
    rule = ["--:" if name in _NUMERIC else "---" for name in rows[0]]
    return [f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:])]
