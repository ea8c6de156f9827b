"""A graph's fit to a table as plain text or as Markdown. The summary comes first."""

import textwrap
from collections.abc import Callable, Sequence

from dicd_cli.evaluation.on_data.result import DataEvaluation, Dependence, VariableFit
from dicd_cli.evaluation.rendering import code, escaped, join_blocks
from dicd_cli.wording import aligned, printable

MOST_DEPENDENCES_IN_TABLE = 20
MOST_ENVIRONMENTS_IN_CELL = 3

_WIDTH = 100
_NUMERIC = ("Predictors", "R²", "Left out", "Worst", "Correlation", "p")

Show = Callable[[str], str]
Cells = list[list[str]]  # the header first


def render_table(found: DataEvaluation) -> str:
    summary = [line for each in found.summary for line in textwrap.wrap(each, _WIDTH)]
    blocks = [summary, aligned(_variables(found.variables, printable), _NUMERIC)]
    if found.unexplained:
        shown = found.unexplained[:MOST_DEPENDENCES_IN_TABLE]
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
    if len(fit.differs_in) > MOST_ENVIRONMENTS_IN_CELL:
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
