"""`evaluate_on_data`: every check of one graph against one table."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple, Unpack, get_args

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.choices import CheckedModel, Links, check_choice, flag
from dicd_cli.data.baselines import adjust
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import (
    FEWEST_ROWS,
    TEXT_OPTIONS,
    EnvCol,
    TableOptions,
    TableSettings,
)
from dicd_cli.data.selection import parse_groups
from dicd_cli.errors import InputError
from dicd_cli.evaluation.mixed_graphs import covering_dag, unexplained_beyond
from dicd_cli.evaluation.placement import (
    Placed,
    among_contrasts,
    as_placed,
    factor_model,
    place_graph,
    with_hidden_causes,
)
from dicd_cli.evaluation.rendering import summarise_check
from dicd_cli.graph.baselines import without_baselines
from dicd_cli.graph.factors import in_terms_of, without_correlations
from dicd_cli.graph.graph import Graph, measured_nodes
from dicd_cli.graph.transposition import Transpose
from dicd_cli.io.graphs.json import Document
from dicd_cli.io.loading import GraphInput, GraphSource
from dicd_cli.io.run_folder import IMAGE_MODEL, SavedRun
from dicd_cli.io.tables.inherited import opened_like
from dicd_cli.io.tables.reader import as_dataset
from dicd_cli.io.tables.sources import TableSource
from dicd_cli.learners.registry import LEARNERS
from dicd_cli.model import independence
from dicd_cli.model.coefficients import Estimate, least_of
from dicd_cli.model.estimation import fit_regressions
from dicd_cli.model.factors import findings, tables
from dicd_cli.model.factors.measurement import Measurement
from dicd_cli.model.factors.pattern import Pattern
from dicd_cli.model.partial_correlations import (
    CurvedTest,
    CurveSample,
    DiscreteTest,
    IndependenceTest,
    LinearSample,
    LinearTest,
)
from dicd_cli.model.shifts import LEAST_SHIFT
from dicd_cli.notes import Note, messages, note, warning
from dicd_cli.wording import counted, pasteable

# The chance that a right graph fails any one family of tests.
_LEVEL = 0.01

# Only the run's time and cluster are taken. A warning names whichever of its flags are lacking.
_NOT_INHERITED = {"env_col", *asdict(TableSettings())} - {"time", "cluster"}


@dataclass(frozen=True)
class VariableFit:
    """A column's regression on its `predictors`: its parents and its latents' children.

    Each R² is of the variance within environments. `held_out` has one for each environment, with
    the slopes of the others, and `held_out_r2` sums their errors. `coefficients_hold` and
    `invariance_p` are None where there is nothing to test. They allow for hidden causes, which
    are no predictors and add nothing to an R².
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
class Loading:
    """Standardised. `by_environment` has those that are large enough for a fit of their own."""

    latent: str
    child: str
    loading: float
    standard_error: float | None
    by_environment: dict[str, float]


@dataclass(frozen=True)
class DataEvaluation(Document):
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
    unexplained: tuple[independence.Dependence, ...] | None
    unavailable: dict[str, str]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    confounders: tuple[str, ...] = ()  # the run's hidden common causes
    measurement: dict[str, Any] | None = None  # of a graph with latents, as in a run's report
    loadings: tuple[Loading, ...] = ()


def evaluate_on_data(
    graph: GraphSource,
    data: "TableSource | Dataset",
    env_col: EnvCol = None,
    *,
    model: CheckedModel | None = None,
    transpose: Transpose | None = None,
    min_strength: float | None = None,
    **table: Unpack[TableOptions],
) -> DataEvaluation:
    """Check a graph against a table, with no true graph.

    `graph`, `transpose` and `min_strength` are as in `evaluate`, and the rest as in `discover`.
    `model` is by default that of the run which made the graph, or else linear. Raises `InputError`
    if the graph has a node that is neither a column nor a latent. A run's hidden common causes are
    fitted afresh, and the tests allow for them, as they do for bidirected edges.
    """
    check_choice("model", model or "linear", CheckedModel)
    if parse_groups(table.get("group")) or (isinstance(data, Dataset) and data.groups):
        raise InputError("A graph is checked column by column. Read the table without groups.")
    given = GraphInput(graph, beside=data)
    run = given.run
    with opened_like(run, data, env_col, table, but=_NOT_INHERITED) as inherited:
        source, env_col, table, told = inherited
        graph = given.graph(table.get("encoding"), transpose, min_strength)
        if run and IMAGE_MODEL in run.files:
            raise InputError(
                "The graph of a run with --image-shape only summarises its decoder, so a table"
                " cannot test it. `dicd score` applies the run to other images."
            )
        header = (
            [*source.columns, *source.left_out] if isinstance(source, Dataset) else source.header
        )
        graph, renaming = in_terms_of(graph, header)
        # An edge list omits its isolated nodes, so it speaks of every column.
        only = measured_nodes(graph) if graph.lists_all_nodes else None
        lags = max((edge.lag or 0 for edge in graph.edges), default=0)
        if lags and not isinstance(source, Dataset) and table.get("lags") in (None, "auto"):
            table["lags"] = lags
        recorded = as_dataset(source, env_col, table, only=only, apart=graph.nodes)
    dataset = adjust(recorded).dataset
    graph, unchecked = among_contrasts(graph, recorded, dataset)
    model = model or next((m for m in get_args(CheckedModel) if run and m == run.model), "linear")
    placed, learner = place_graph(graph, dataset), LEARNERS[model, "refined"]

    fits = measured = _fit_columns(dataset, placed, learner.links)
    completed = dataset
    if hidden := run.hidden_edges(graph.nodes) if run else ():
        # Draws of hidden causes serve the tests. They have seen the row, so they predict nothing.
        completed, placed = with_hidden_causes(graph, hidden, dataset)
        fits = _fit_columns(completed, placed, learner.links)
    own = [name for name in dataset.columns if name not in dataset.given]
    baselines = {each.name for each in dataset.schema if each.baseline_of}
    variables = tuple(_variable_fit(measured[name], fits[name], dataset) for name in own)
    edges = tuple(
        edge
        for name in own
        if fits[name].is_causal
        for edge in _edge_fits(fits[name], completed)
        if edge.source in measured and edge.source not in baselines
    )
    held_out = [v.held_out_r2 for v in variables if v.predictors and v.held_out_r2 is not None]
    unavailable = {}
    if not held_out:
        lone = len(dataset.environments) == 1
        unavailable["held_out_r2"] = "there is only one" if lone else "the graph has no edges"
    measurement = factor_model(graph, placed, dataset) if placed.has_latents else None
    if isinstance(measurement, str):
        unavailable["measurement"], measurement = measurement, None
    unexplained = _unexplained(graph, placed, completed, fits, learner.links)
    if isinstance(unexplained, str):
        unavailable["unexplained"] = unexplained
    reader = LEARNERS["latent", "refined"] if placed.has_latents else learner
    notes = [
        *(each for each in told if not each.is_warning),
        *reader.interpret(dataset.note_records),
        *graph.notes,
        *renaming,
        *unchecked,
        *_notes(placed, run, dataset),
    ]
    notes += findings.describe(measurement) if measurement else ()
    found = DataEvaluation(
        summary=(),
        model=model,
        rows=int(dataset.moments.counts.sum()),
        environments=tuple(each.name for each in dataset.environments),
        held_out_r2=fmean(max(each, 0) for each in held_out) if held_out else None,
        variables=variables,
        edges=edges,
        unexplained=None if isinstance(unexplained, str) else tuple(unexplained),
        unavailable=unavailable,
        notes=messages(notes, warnings=False),
        warnings=messages(notes, warnings=True),
        confounders=tuple(name for name in fits if name not in measured),
        measurement=tables.summary(measurement) if measurement else None,
        loadings=tuple(_loadings(measurement)) if measurement else (),
    )
    count = len(without_correlations(without_baselines(graph, dataset)).edges)
    return replace(found, summary=tuple(summarise_check(found, count, measurement)))


def _unexplained(
    graph: Graph, placed: Placed, dataset: Dataset, fits: "Mapping[str, _ColumnFit]", links: Links
) -> Sequence[independence.Dependence] | str:
    """The dependences that the graph rules out, or else the reason why none can be sought."""
    if placed.obstacle:
        return f"the graph {placed.obstacle}"
    if placed.has_latents:
        if any(each.kind == "nominal" for each in dataset.schema):
            return "a model of latents takes no nominal variable"
        whole = Pattern.of(as_placed(graph, placed, dataset), with_isolated=True)
        return [*independence.unexplained_by_latents(dataset, whole.adjacency)]
    dag = arrows = placed.adjacency
    if placed.bidirected.any():
        dag = covering_dag(arrows, placed.bidirected)
        fits = _fit_columns(dataset, replace(placed, adjacency=dag), links)
    tests = [fit.test for fit in fits.values()]
    found = independence.unexplained_among_columns(dataset, dag, tests)
    return [*found, *unexplained_beyond(dataset, dag, arrows, placed.bidirected, tests, _LEVEL)]


def _loadings(found: Measurement) -> Iterator[Loading]:
    def known(value: float) -> float | None:
        return None if math.isnan(value) else round(value, 6)

    figures = (*found.loadings, found.own_loadings.values.T)
    for edge, value, error, own in zip(
        found.pattern.edges, *(x.tolist() for x in figures), strict=True
    ):
        by_environment = {
            x: round(y, 6)
            for x, y in zip(found.environments, own, strict=True)
            if not math.isnan(y)
        }
        yield Loading(edge.source, edge.target, round(value, 6), known(error), by_environment)


class _ColumnFit(NamedTuple):
    """One column's regression on its predictors."""

    child: int
    predictors: Places
    is_causal: bool  # They are just its parents. No other regression need be invariant.
    estimate: Estimate
    edge_invariance_p: Floats  # (predictors,), NaN for a curve
    test: IndependenceTest


def _fit_columns(dataset: Dataset, placed: Placed, links: Links) -> dict[str, _ColumnFit]:
    names, predictors = dataset.columns, list(map(np.flatnonzero, placed.predictors.T))
    inputs = {name: [names[p] for p in own] for name, own in zip(names, predictors, strict=True)}
    causal, fits = placed.causal, {}
    model, is_curved = fit_regressions(inputs, dataset, links), links == "curved"
    sample = (CurveSample if is_curved else LinearSample)(dataset)
    for child, (name, own) in enumerate(zip(names, predictors, strict=True)):
        estimate = model.estimates[name]
        test: IndependenceTest
        if isinstance(sample, CurveSample):
            test = CurvedTest(sample, child)
        elif estimate.regression:
            test = LinearTest(sample, child, estimate, estimate.regression)
        else:
            test = DiscreteTest(sample, child, estimate, model.mechanisms[name].configurations)
        p = np.full(len(own), np.nan) if is_curved else estimate.effects.invariance_p
        fits[name] = _ColumnFit(child, own, causal[child], estimate, p, test)
    return fits


def _variable_fit(fit: _ColumnFit, tested: _ColumnFit, dataset: Dataset) -> VariableFit:
    """`tested` is the same regression with any hidden causes."""
    names = [each.name for each in dataset.environments]
    counts = dataset.moments.counts * fit.estimate.share
    totals, errors, held_out_errors = fit.test.variances(fit.predictors)
    has_others, total = len(names) > 1, counts @ totals
    judged = (counts >= FEWEST_ROWS) & (dataset.moments.variances[:, fit.child] > 0)
    by_environment = map(_r2, held_out_errors, totals * judged)

    # Bonferroni's correction: for coefficients, columns, the two tests and environments.
    p_values, mechanism = tested.estimate.effects.invariance_p, tested.estimate.shifts.mechanism
    least = least_of(p_values) if fit.is_causal else math.nan
    p = None if math.isnan(least) else least
    level = _LEVEL / len(dataset.columns) / 2
    departs = mechanism.departs & (mechanism.p < level / len(names)) & fit.is_causal
    # Many small environments may differ clearly, though none does alone.
    large = bool((mechanism.size > LEAST_SHIFT).any())
    predictors = (dataset.schema[place] for place in fit.predictors)
    return VariableFit(
        name=dataset.columns[fit.child],
        predictors=tuple(x.name for x in predictors if not x.baseline_of),
        r2=_r2(counts @ errors, total) or 0.0,
        held_out_r2=_r2(counts @ held_out_errors, total) if has_others else None,
        held_out=dict(zip(names, by_environment, strict=True)) if has_others else {},
        coefficients_hold=None if p is None else not (departs.any() or (p < level and large)),
        invariance_p=p,
        differs_in=tuple(names[place] for place in np.flatnonzero(departs)),
    )


def _edge_fits(fit: _ColumnFit, dataset: Dataset) -> Iterator[EdgeFit]:
    for number, parent in enumerate(fit.predictors.tolist()):
        others = np.delete(fit.predictors, number)
        (correlation,), (p,) = fit.test.run(others, np.array([parent]))
        invariance_p = float(fit.edge_invariance_p[number])
        known = None if math.isnan(invariance_p) else invariance_p
        if known is not None and fit.estimate.shifts.mechanism.clearly.any():
            # A coefficient that differs between environments is not 0 in all of them.
            p = min(2 * min(p, known), 1)
            if math.isfinite(strength := fit.estimate.weights.strengths[number]):
                correlation = strength
        source, target = dataset.columns[parent], dataset.columns[fit.child]
        yield EdgeFit(source, target, abs(float(correlation)), float(p), known)


def _r2(error: float | Floats, total: float | Floats) -> float | None:
    return round(float(1 - error / total), 6) + 0.0 if total > 0 else None


def _notes(placed: Placed, run: SavedRun | None, dataset: Dataset) -> Iterator[Note]:
    if placed.undirected.any() and not placed.obstacle:
        yield note(
            "undirected-edges",
            f"Directed {counted(placed.undirected.sum() // 2, 'undirected edge')} with no new"
            " v-structure. Another such choice explains the same dependences with other"
            " coefficients, so those at their ends are not tested.",
        )
    if placed.bidirected.any():
        yield note(
            "bidirected-edges",
            "The tests of independence allow for a hidden cause behind"
            f" {counted(placed.bidirected.sum() // 2, 'bidirected edge')}. It may bias the"
            " coefficients at the two ends, so those are not tested.",
        )
    if run and (flags := _flags_left_out(run, dataset)):
        cause = "The run read its table in another way."
        yield warning("other-flags", f"{cause} To do the same, add {pasteable(flags)}", flag=flags)


def _flags_left_out(run: SavedRun, dataset: Dataset) -> list[str]:
    fitted = run.section("settings")
    usual = {"env_col": None, **asdict(TableSettings())}
    if not dataset.has_gaps:
        del usual["missing"]
    own = {"env_col": dataset.env_col, **asdict(dataset.settings)}
    lacking = [key for key in usual if own[key] == usual[key] != (fitted.get(key) or usual[key])]
    lacking = [key for key in lacking if key not in ("sample", "decimal", *TEXT_OPTIONS)]
    given = ((flag(key), np.ravel(fitted[key]).astype(str)) for key in lacking)
    return [word for name, values in given for value in values for word in (name, value)]
