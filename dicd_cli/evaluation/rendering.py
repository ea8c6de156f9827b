"""What `dicd evaluate` prints: scores against the truth, or a check against a table.

Each is a plain table, Markdown or JSON. Users' names stay text in all three.
"""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from dicd_cli.io.graphs.fields import BIDIRECTED, DIRECTED, SHORT_MARKS
from dicd_cli.io.graphs.json import dump_versioned
from dicd_cli.model.factors.findings import fit_sentences, is_rejected
from dicd_cli.wording import aligned, counted, listed, printable, quoted

if TYPE_CHECKING:
    from dicd_cli.evaluation.data_check import DataEvaluation, VariableFit
    from dicd_cli.evaluation.scoring import Evaluation
    from dicd_cli.model.factors.measurement import Measurement
    from dicd_cli.model.independence import Dependence

Show = Callable[[str], str]  # makes a user's name safe to print
Blocks = list[list[str]]  # paragraphs, tables and lists, each as its lines
Cells = list[list[str]]  # the header first

# A longer list in a plain table would push the main results off the screen.
_MOST_LISTED = 20
_MOST_ENVIRONMENTS_IN_CELL = 3
_MOST_ENVIRONMENTS_SHOWN, _MOST_LATENTS_SHOWN = 4, 6  # each with a column of its own
_WIDTH = 100

# The data gives no sign of an edge whose p-value is above this.
_NO_SIGN_P = 0.05

# A column predicts a left-out environment poorly if its R² there is so far below its usual one.
_POOR_DROP = 0.2

_SCORES = {"shd": "SHD", "tpr": "TPR", "fdr": "FDR", "precision": "Precision", "f1": "F1"}
_PLACEMENT = {"placed_right": "Placed right"}
_DISTANCES = {"cpdag_shd": "CPDAG SHD", "sid": "SID", "ancestor_aid": "Ancestor AID"}
_EDGE_LISTS = {
    "missing": "Missing",
    "extra": "Extra",
    "reversed": "Reversed, shown as estimated",
    "undirected": "Undirected in one graph only",
}
_TIMINGS = {
    "lagged": "An edge is right only at the right lag. Summary ignores both lags and self-lags.",
    "summary": "These are summary graphs: lags are ignored, and a two-way pair is two edges.",
}
_NUMERIC = ("Predictors", "R²", "Left out", "Worst", "Correlation", "p", "Loading", "SE", "Omega")

# What Markdown could take for markup or for a link.
_SPECIAL = re.compile(r"[\\`*_\[\]<>&~$#@:|!]|(?<=www)\.")


def render_scores(evaluation: Evaluation, format: str | None) -> str:
    if format == "json":
        return dump_versioned(evaluation.to_dict())
    return _joined((_scores_markdown if format == "markdown" else _scores_table)(evaluation))


def _scores_table(evaluation: Evaluation) -> Blocks:
    cells = _metrics(evaluation)
    widths = [max(len(heading) + 2, 9) for heading in cells[0][1:]]
    rows = [f"{name:<13}{''.join(map(str.rjust, row, widths))}" for name, *row in cells]
    blocks = [
        _counts(evaluation),
        [row.rstrip() for row in rows],
        [f"No {names}: {why}." for names, why in _unavailable(evaluation)],
    ]
    for title, items in _lists(evaluation, printable).items():
        lines = [*items[:_MOST_LISTED], *_the_rest(len(items))]
        blocks.append([f"{title}:", *(f"  {line}" for line in lines)])
    return blocks


def _scores_markdown(evaluation: Evaluation) -> Blocks:
    cells = _metrics(evaluation)
    header, *rows = (f"| {' | '.join(row)} |" for row in cells)
    blocks = [
        _counts(evaluation),
        [header, "|---|" + "--:|" * (len(cells[0]) - 1), *rows],
        [f"- No {names}: {_code(why)}" for names, why in _unavailable(evaluation)],
    ]
    for title, items in _lists(evaluation, _code).items():
        blocks += [[f"### {title}"], [f"- {item}" for item in items]]
    return blocks


def _counts(evaluation: Evaluation) -> list[str]:
    counts = evaluation.counts
    edges = (
        f"{counted(counts.nodes, 'node')}, {counted(counts.true_edges, 'true edge')},"
        f" {counts.estimated_edges:,} estimated: {counts.right:,} right,"
        f" {counts.reversed:,} reversed, {counts.undirected:,} undirected,"
        f" {counts.extra:,} extra, {counts.missing:,} missing."
    )
    latents = (
        f"{counted(counts.true_latents, 'true latent')}, {counts.estimated_latents:,} estimated:"
        f" {len(evaluation.matches):,} matched."
    )
    lines = [edges] if evaluation.placed_right is None else [edges, latents]
    return [*lines, _TIMINGS[evaluation.compared_as]] if evaluation.compared_as else lines


def _metrics(evaluation: Evaluation) -> Cells:
    variants = {
        "Skeleton": evaluation.skeleton,
        "No self-lags": evaluation.between_variables,
        "Summary": evaluation.summary,
    }
    columns = {"Graph": evaluation} | {name: each for name, each in variants.items() if each}
    others = _DISTANCES if evaluation.placed_right is None else _PLACEMENT | _DISTANCES
    return [
        ["Metric", *columns],
        *([name, *(_cell(x, key) for x in columns.values())] for key, name in _SCORES.items()),
        *(
            [name, _cell(evaluation, key), *[""] * (len(columns) - 1)]
            for key, name in others.items()
        ),
    ]


def _unavailable(evaluation: Evaluation) -> list[tuple[str, str]]:
    """Each reason once, after the distances that it rules out."""
    names: dict[str, list[str]] = {}
    for key, why in evaluation.unavailable.items():
        names.setdefault(why, []).append(_DISTANCES[key])
    return [(" or ".join(each), why) for why, each in names.items()]


def _cell(scores: object, key: str) -> str:
    value = getattr(scores, key)
    if value is None:
        return "n/a"
    return f"{value:.3f}" if isinstance(value, float) else f"{value:,}"


def _lists(evaluation: Evaluation, show: Show) -> dict[str, list[str]]:
    """The items of each list that has any, by its title. Latents come first: edges name them."""
    lists = {
        "Matched latents, estimated = true": [
            f"{show(name)} = {show(true)}" for name, true in evaluation.matches.items()
        ],
        "Missing latents": [
            show(name) if name == true else f"{show(name)}, which the truth calls {show(true)}"
            for name, true in evaluation.missing_latents.items()
        ],
        "Extra latents": [show(name) for name in evaluation.extra_latents],
    }
    for key, title in _EDGE_LISTS.items():
        pairs = getattr(evaluation, key)
        marks = evaluation.marks.get(key, [DIRECTED] * len(pairs))
        if BIDIRECTED in marks:
            title = title.replace("Undirected", "Undirected or bidirected")
        lists[title] = [
            f"{show(a)} {SHORT_MARKS.get(mark, mark)} {show(b)}"
            for (a, b), mark in zip(pairs, marks, strict=True)
        ]
    return {title: items for title, items in lists.items() if items}


def render_check(found: DataEvaluation, format: str | None) -> str:
    if format == "json":
        return dump_versioned(found.to_dict())
    return _joined((_check_markdown if format == "markdown" else _check_table)(found))


def _check_table(found: DataEvaluation) -> Blocks:
    summary = [line for each in found.summary for line in textwrap.wrap(each, _WIDTH)]
    tables = [*_factor_tables(found, printable), _variables(found.variables, printable)]
    blocks = [summary, *(aligned(each, _numeric(each)) for each in tables)]
    if found.unexplained:
        shown = _dependences(found.unexplained[:_MOST_LISTED], printable)
        blocks.append([*aligned(shown, _NUMERIC), *_the_rest(len(found.unexplained))])
    return blocks


def _check_markdown(found: DataEvaluation) -> Blocks:
    def in_cell(name: str) -> str:
        return _code(name).replace("|", "\\|")

    verdict, *details = map(_escaped, found.summary)
    blocks = [[verdict], [f"- {each}" for each in details]]
    blocks += map(_piped, _factor_tables(found, in_cell))
    blocks.append(_piped(_variables(found.variables, in_cell)))
    if found.unexplained:
        blocks.append(_piped(_dependences(found.unexplained, in_cell)))
    return blocks


def _factor_tables(found: DataEvaluation, show: Show) -> list[Cells]:
    """The loadings, and then each latent's reliability and correlations."""
    if not found.measurement:
        return []

    def figure(value: float | None) -> str:
        return "" if value is None else f"{value:.3f}"

    sites = list(dict.fromkeys(name for each in found.loadings for name in each.by_environment))
    sites *= 1 < len(sites) <= _MOST_ENVIRONMENTS_SHOWN
    loadings = [["Latent", "Child", "Loading", "SE", *(f"in {show(name)}" for name in sites)]]
    for each in found.loadings:
        figures = (each.loading, each.standard_error, *map(each.by_environment.get, sites))
        loadings.append([show(each.latent), show(each.child), *map(figure, figures)])
    omegas, correlations = found.measurement["omega"], found.measurement["correlations"]
    others = list(correlations) * (1 < len(correlations) <= _MOST_LATENTS_SHOWN)
    latents = [["Latent", "Omega", *(f"with {show(name)}" for name in others)]]
    for name, own in correlations.items():
        latents.append([show(name), *map(figure, (omegas.get(name), *map(own.get, others)))])
    return [loadings, latents]


def _numeric(cells: Cells) -> list[str]:
    """The headings of the columns that are flush right."""
    return [x for x in cells[0] if x in _NUMERIC or x.startswith(("in ", "with "))]


def _variables(variables: Sequence[VariableFit], show: Show) -> Cells:
    def row(fit: VariableFit) -> list[str]:
        if not fit.predictors:
            return [show(fit.name), "0", "", "", "", "", _holding(fit, show)]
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


def summarise_check(
    found: DataEvaluation, edges: int, factors: Measurement | None
) -> Iterator[str]:
    """The verdict, and then the findings. `edges` counts those of the graph as it was given."""
    predicted = [each for each in found.variables if each.predictors]
    yield _verdict(found, factors)
    yield (
        f"{counted(len(found.variables), 'column')} and {counted(edges, 'edge')}, checked with"
        f" {'straight lines' if found.model == 'linear' else 'smooth curves'} on"
        f" {counted(found.rows, 'row')} in"
        f" {counted(len(found.environments), 'environment')}."
    )
    if factors:
        yield from _factor_model(factors)
    elif why := found.unavailable.get("measurement"):
        yield f"No factor model was fitted: {why}."
    if found.confounders:
        yield (
            f"The tests allow for the run's {counted(len(found.confounders), 'hidden cause')},"
            " fitted afresh on this table. Each R² is that of the measured causes alone."
        )
    if predicted:
        yield _prediction(predicted, found)
    if tested := [each for each in found.variables if each.coefficients_hold is not None]:
        yield _invariance(tested)
    elif found.edges and len(found.environments) > 1:
        yield "No coefficient could be tested across environments."
    if found.unexplained is None:
        yield f"Dependences were not checked: {found.unavailable['unexplained']}."
    elif found.unexplained or not (factors and is_rejected(factors.indices)):
        yield _independence(found.unexplained)
    if unsupported := [edge for edge in found.edges if edge.p > _NO_SIGN_P]:
        yield (
            f"The data gives no sign of {counted(len(unsupported), 'edge')}:"
            f" {listed(f'{edge.source}->{edge.target}' for edge in unsupported)}."
        )


def _factor_model(factors: Measurement) -> Iterator[str]:
    yield fit_sentences(factors.indices)
    if differences := factors.differences():
        yield f"The loadings or intercepts of {listed(differences)} differ between environments."


def _verdict(found: DataEvaluation, factors: Measurement | None) -> str:
    if factors and (is_rejected(factors.indices) or factors.differences()):
        curves = " If its links are curved, the fault may lie only with the straight lines."
        return (
            f"The data contradicts part of this graph.{curves * (not factors.items.is_cut.any())}"
        )
    if found.unexplained or any(each.coefficients_hold is False for each in found.variables):
        curves = " If its effects may be curved, add --model mlp."
        is_straight = found.model == "linear" and bool(found.edges)
        return f"The data contradicts part of this graph.{curves * is_straight}"
    if found.unexplained is None or (factors and math.isnan(factors.indices.p)):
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


def _the_rest(count: int) -> list[str]:
    """The line that ends a shortened list of so many items, if it is shortened."""
    rest = count - _MOST_LISTED
    return [f"and {rest:,} more, which --format json or markdown lists"] if rest > 0 else []


def _piped(rows: Cells) -> list[str]:
    numeric = _numeric(rows)
    rule = ["--:" if name in numeric else "---" for name in rows[0]]
    return [f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:])]


def _code(text: str) -> str:
    """A code span, where nothing is markup or a link. Its fence outruns any backticks inside."""
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _escaped(sentence: str) -> str:
    """A sentence that quotes users' names. A backslash makes any ASCII punctuation literal."""
    return _SPECIAL.sub(r"\\\g<0>", sentence)


def _joined(blocks: Blocks) -> str:
    return "\n\n".join("\n".join(lines) for lines in blocks if lines) + "\n"
