"""`effect`: from the graph's adjustment sets to one answer, and to what casts doubt on it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Unpack

import numpy as np

from dicd_cli.choices import DEFAULT_SEED, check_count
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import EnvCol, TableOptions
from dicd_cli.data.schema import Variable
from dicd_cli.errors import InputError
from dicd_cli.graph.adjustment import MOST_ORIENTATIONS, Adjustment, Changes
from dicd_cli.graph.graph import Edge
from dicd_cli.graph.knowledge import ARROW
from dicd_cli.graph.transposition import Transpose
from dicd_cli.io.loading import GraphInput, GraphSource
from dicd_cli.io.run_folder import IMAGE_MODEL
from dicd_cli.io.tables.inherited import opened_like
from dicd_cli.io.tables.sources import TableSource
from dicd_cli.model import treatment
from dicd_cli.model.studies import Design
from dicd_cli.model.treatment import Estimate, Estimates, Findings
from dicd_cli.notes import Note, messages, note, warning
from dicd_cli.queries.effect_question import Question, read_question, source_warnings
from dicd_cli.queries.effect_result import (
    Alternative,
    Contrast,
    Effect,
    EnvironmentEffect,
    Status,
    summarise,
)
from dicd_cli.wording import counted, listed, quoted, suggestion

# So many adjustment sets are estimated in full, or the second number in a table of more rows.
_MOST_SETS, _MOST_SETS_IF_LONG, _LONG = 5, 3, 20_000

# Overlap is poor if this share of the rows hardly ever gets some level, or has none to compare
# with, or if the covariates explain the second share of a numeric cause.
_POOR_SHARE, _EXPLAINED = 0.1, 0.95

_FEWEST_EVENTS = 5  # for a normal interval, by the usual rule


def effect(
    graph: GraphSource,
    data: "TableSource | Dataset",
    env_col: EnvCol = None,
    *,
    cause: str,
    on: str,
    reference: str | float | None = None,
    treated: bool = False,
    seed: int = DEFAULT_SEED,
    transpose: Transpose | None = None,
    **table: Unpack[TableOptions],
) -> Effect:
    """Estimate what changing `cause` does to the variable `on`, through all paths.

    `graph` is as in `evaluate`, and says what to adjust for. The estimate comes from the rows of
    `data`. The other arguments are the flags of `dicd effect`. Those of the table are by default
    the run's, if `graph` is one. Raises `InputError` for a bad graph, table or argument.
    """
    check_count("seed", seed, 0)
    if table.get("group"):
        raise InputError("An effect takes its groups from the run. Leave --group out.")
    given = GraphInput(graph, beside=data)
    if given.run and IMAGE_MODEL in given.run.files:
        raise InputError(
            "In a run with --image-shape no pixel causes another, and the graph omits most of their"
            " common causes. To see what a latent does, use `dicd plot`."
        )
    with opened_like(given.run, data, env_col, table) as source:
        loaded = given.graph(table.get("encoding"), transpose)
        notes = [*source_warnings(given.path, loaded), *loaded.notes]
        question = read_question(loaded, given.run, source, str(cause), str(on))
    levels = _levels(question.cause, reference, treated)
    if treated and reference is None and question.cause.is_worded:
        first = quoted(question.cause.levels[0])
        message = f"The rows with {first} count as untreated. If they are not, give --reference."
        notes.append(note("untreated", message))
    design = Design(question.dataset, question.cause, question.outcome, levels, seed)
    return _Answer(question, design, treated).result([*notes, *question.notes])


def _levels(cause: Variable, reference: str | float | None, treated: bool) -> list[int]:
    """Their places, the reference first. Ratings in numbers are numbers, unless one is named."""
    is_number = cause.kind == "ordinal" and not cause.is_worded and reference is None
    if is_number or not cause.levels:
        if treated or reference is not None:
            raise InputError(
                f"{'--treated' if treated else '--reference'} is for a cause with levels, and"
                f" {quoted(cause.name)} is a number. Leave it out, or give --type"
                f" {quoted(cause.name + '=nominal')}."
            )
        return []
    names = [level.casefold() for level in cause.levels]
    wanted = cause.levels[0] if reference is None else str(reference).strip().removesuffix(".0")
    if wanted.casefold() not in names:
        problem = f"--reference {quoted(reference)} is no level of {quoted(cause.name)}."
        raise InputError(f"{problem} {suggestion(wanted, cause.levels)}")
    first = cause.levels.index(wanted) if wanted in cause.levels else names.index(wanted.casefold())
    return [first, *(place for place in range(len(names)) if place != first)]


class _Answer:
    def __init__(self, question: Question, design: Design, treated: bool) -> None:
        self._question, self._design, self._treated = question, design, treated
        self._first, self._changes = question.orientations.first, question.orientations.distinct
        self._blanks = list(self._contrasts())
        fewest = design.fewest_events(question.usable(self._first.variables))
        self._has_few_events = fewest is not None and fewest < _FEWEST_EVENTS
        self._findings = {own: self._estimate(own) for own in self._chosen()}

    def _contrasts(self) -> Iterator[Contrast]:
        """In the order of `Estimates`, with no figures."""
        cause, outcome = self._design.cause, self._design.outcome
        names: list[str | None] = [cause.levels[x] for x in self._design.levels]
        reference, *levels = names or [None, None]
        chances = {"nominal": outcome.levels, "binary": outcome.levels[1:]}.get(outcome.kind)
        for level, chance in product(levels, chances or [None]):
            name = "per unit" if level is None else f"{level} vs {reference}"
            name += f", on {chance}" * (outcome.kind == "nominal")
            yield Contrast(name, None, None, None, level, reference, chance)

    def _chosen(self) -> list[Adjustment]:
        """The graph's own set, and of too many others those that least squares finds extreme."""
        if self._first.back_doors:
            return [self._first]
        others = [x for x in self._changes if x != self._first and not x.back_doors]
        zero, sets = [x for x in others if x.is_zero], [x for x in others if not x.is_zero]
        most = _MOST_SETS if len(self._design.dataset.cells) < _LONG else _MOST_SETS_IF_LONG
        if len(sets) >= most:
            slopes = np.array([self._design.plain_slopes(x.variables) for x in sets])
            ranks = slopes.argsort(axis=0, kind="stable")
            extremes = np.stack([ranks, ranks[::-1]], axis=-1).ravel().tolist()
            sets = [sets[place] for place in list(dict.fromkeys(extremes))[: most - 1]]
        return [self._first, *sets, *zero]

    def _estimate(self, adjustment: Adjustment) -> Findings:
        environments = range(len(self._design.dataset.environments))
        if adjustment.is_zero:
            zero: Estimates = [Estimate(0, 0, 1, 0, np.nan, 0)] * len(self._blanks)
            return Findings(zero, [zero for _ in environments], False, np.zeros(0), 0, 0)
        studies = self._design.studies(self._question.usable(adjustment.variables))
        seeds = np.random.default_rng(self._design.seed).integers(2**31, size=len(studies)).tolist()
        copies = [
            treatment.estimate(x, self._treated, y) for x, y in zip(studies, seeds, strict=True)
        ]

        def pooled(parts: Sequence[Estimates]) -> Estimates:
            return list(map(treatment.pooled, zip(*parts, strict=True))) or [None] * len(
                self._blanks
            )

        by_environment = [
            pooled([x.by_environment[place] for x in copies if place < len(x.by_environment)])
            for place in environments
        ]
        overall = pooled([each.overall for each in copies])
        return copies[0]._replace(overall=overall, by_environment=by_environment)

    def result(self, notes: list[Note]) -> Effect:
        design, first, findings = self._design, self._first, list(self._findings.values())
        dataset, adjusted = design.dataset, self._question.usable(first.variables)
        if not any(findings[0].overall):
            raise self._no_comparison(adjusted)
        status: Status = "ambiguous" if len(self._changes) > 1 or first.doubts else "identified"
        status = "confounded" if first.back_doors else status
        is_open, overlap = status == "ambiguous", list(self._overlap(findings[0]))
        notes += [*self._gaps(adjusted), *overlap, *self._few_events()]
        if is_open and not self._question.orientations.are_all:
            message = f"The range is over {MOST_ORIENTATIONS:,} ways to direct the open arrows."
            notes.append(warning("range-incomplete", f"{message} Others could widen it."))
        used = int(design.rows(adjusted).sum())
        further = {
            "environment": len(dataset.environments) > 1,
            "cluster": design.is_within_clusters,
            "time": dataset.times is not None and bool(dataset.settings.time or dataset.lags),
        }
        environments = (
            EnvironmentEffect(x.name, self._spanning([y.by_environment[place] for y in findings]))
            for place, x in enumerate(dataset.environments)
        )
        found = Effect(
            summary=(),
            cause=design.cause.name,
            outcome=design.outcome.name,
            status=status,
            estimand="treated" if self._treated else "all",
            adjusted_for=first.variables,
            also_adjusted_for=tuple(x for x in further if further[x] and not first.is_zero),
            effects=self._spanning([each.overall for each in findings]),
            environments=tuple(environments),
            differs_by_environment=findings[0].differs,
            unmeasured=first.back_doors,
            arrows=tuple(map(_arrow, self._question.orientations.deciding)) * is_open,
            alternatives=tuple(self._alternatives()) * is_open,
            rows=0
            if first.is_zero
            else used - (findings[0].uncompared if len(design.levels) == 2 else 0),
            poor_overlap=bool(overlap),
            notes=messages(notes, warnings=False),
            warnings=messages(notes, warnings=True),
        )
        return replace(found, summary=tuple(summarise(found, design, bool(first.doubts))))

    def _spanning(self, orientations: Sequence[Estimates]) -> tuple[Contrast, ...]:
        """The first orientation's contrasts, with the ranges and intervals of all."""
        found = []
        for blank, (first, *others) in zip(
            self._blanks, zip(*orientations, strict=True), strict=True
        ):
            contrast = _filled(blank, first)
            contrast = replace(contrast, e_value=None) if self._has_few_events else contrast
            if first and (known := [first, *filter(None, others)])[1:]:
                values = [each.value for each in known]
                low = min(each.value - each.half_width for each in known)
                high = max(each.value + each.half_width for each in known)
                contrast = replace(contrast, low=low, high=high, range=(min(values), max(values)))
            found.append(contrast)
        return tuple(found)

    def _alternatives(self) -> Iterator[Alternative]:
        """Those that were estimated, and the simplest of those that no adjustment could be."""
        confounded = [each for each in self._changes if each.back_doors][:1]
        for each in (*list(self._findings)[1:], *confounded):
            own = self._findings.get(each)
            effects = self._spanning([own.overall]) if own else ()
            turned, hidden = (_arrows(self._changes[each], x) for x in ("reversed", "confounded"))
            yield Alternative(turned, hidden, each.variables, each.back_doors, effects)

    def _no_comparison(self, adjusted: Sequence[str]) -> InputError:
        design = self._design
        within = "cluster" if design.is_within_clusters else "environment"
        alike = f" that are alike in {listed(adjusted)}" * bool(adjusted)
        message = (
            f"{quoted(design.cause.name)} hardly differs among the rows of one {within}{alike}"
        )
        remedy = " To compare across environments, add --env-col ''"
        remedy *= len(design.dataset.environments) > 1 and not design.is_within_clusters
        return InputError(f"{message}, so the table cannot show its effect.{remedy}")

    def _gaps(self, adjusted: Sequence[str]) -> Iterator[Note]:
        design = self._design
        used, total = int(design.rows(adjusted).sum()), len(design.dataset.cells)
        if self._first.is_zero:
            return
        if used < total:
            message = (
                f"{total - used:,} of {counted(total, 'row')} lack a value that the effect needs."
                " Like rows of the same environment are weighted to stand for them, which assumes"
                " that the complete columns explain the gaps."
            )
            yield (warning if 2 * used < total else note)("gaps", message)
        if design.is_imputed(adjusted):
            yield warning(
                "imputed",
                "Most rows lack a value of the adjustment set, so those are imputed along straight"
                " lines. Curved confounding can then bias the estimate.",
            )

    def _few_events(self) -> Iterator[Note]:
        if self._has_few_events and not self._first.is_zero:
            cause, outcome = quoted(self._design.cause.name), quoted(self._design.outcome.name)
            yield warning(
                "few-events",
                f"At some level of {cause}, under {_FEWEST_EVENTS} rows have some level of"
                f" {outcome}. The interval may then be too narrow, and no ratio of risks is given.",
            )

    def _overlap(self, findings: Findings) -> Iterator[Note]:
        design, cause = self._design, self._design.cause
        name, rows = quoted(cause.name), len(design.dataset.cells)
        facts = []
        if findings.explained > _EXPLAINED:
            facts.append(f"the covariates explain {findings.explained:.0%} of {name}")
        for place in np.flatnonzero(findings.poor_overlap > _POOR_SHARE).tolist():
            level, share = quoted(cause.levels[design.levels[place]]), findings.poor_overlap[place]
            facts.append(
                f"{share:.0%} of the rows are of a kind that hardly ever has {name} {level}"
            )
        if findings.uncompared > _POOR_SHARE * rows:
            groups = "clusters" if design.is_within_clusters else "environments"
            lacking = f"{counted(findings.uncompared, 'row')} are in {groups} that lack a level"
            facts.append(f"{lacking} of {name}, and do not count")
        if facts:
            remedy = " --treated asks less of the data." * bool(design.levels and not self._treated)
            message = (
                f"Poor overlap: {'; '.join(facts)}. The estimate rests on few comparable rows, or"
                f" on extrapolation, and its interval may be too narrow.{remedy}"
            )
            yield warning("poor-overlap", message, [cause.name])


def _filled(contrast: Contrast, estimate: Estimate | None) -> Contrast:
    if not estimate:
        return contrast
    value, half, base = estimate.value, estimate.half_width, estimate.reference
    contrast = replace(contrast, estimate=value, low=value - half, high=value + half)
    if not estimate.rows:  # The graph rules the effect out.
        return contrast
    has_risks = contrast.level is not None and contrast.outcome_level is not None
    return replace(
        contrast,
        rows=estimate.rows,
        reference_mean=None if contrast.level is None else base,
        robustness=treatment.robustness(abs(value), estimate.bias_scale),
        robustness_of_interval=treatment.robustness(abs(value) - half, estimate.bias_scale),
        e_value=treatment.e_value(base, base + value) if has_risks else None,
    )


def _arrow(edge: Edge) -> str:
    return f"{edge.source}{ARROW}{edge.target}"


def _arrows(changes: Changes, how: str) -> tuple[str, ...]:
    return tuple(sorted(_arrow(edge) for edge, change in changes if change == how))
