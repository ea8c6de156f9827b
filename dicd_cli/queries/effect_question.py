"""The question that `effect` is asked: its graph, its two ends, and the columns that it needs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import networkx as nx
import numpy as np

from dicd_cli.data.dataset import Dataset
from dicd_cli.data.indicators import indicators_of
from dicd_cli.data.options import Scope
from dicd_cli.data.schema import Variable
from dicd_cli.data.selection import named_outright
from dicd_cli.data.steps import CONSTANT, CONSTANT_IN_SAMPLE, CONSTANT_WITHIN
from dicd_cli.errors import InputError
from dicd_cli.files import PathLike
from dicd_cli.graph.adjustment import Orientations, find_orientations
from dicd_cli.graph.graph import Edge, Graph, named_latents
from dicd_cli.graph.lags import folded, is_lagged, unrolled, variables_of
from dicd_cli.io.run_folder import SavedRun, belongs_to_run, open_run
from dicd_cli.io.tables.inherited import Inherited
from dicd_cli.io.tables.reader import as_dataset
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import lagged_name, listed, pasteable, quoted, split_lag, suggestion

# The reader's notes that bear only on the search for a graph, or that `effect` puts in its words.
_IGNORED_NOTES = (
    *("one-environment", "some-small-environments", "small-environments", "held-constant"),
    *("kinds", "coded-words", "recoded", "gaps", "seldom-together", "lags", "few-rows"),
    *("skew", "piled-values", "computed-column", "no-effect", "sampled"),
)

_OFTEN_SEEN = 0.7  # A variable that fewer rows have is adjusted for only if it must be.


@dataclass(frozen=True, eq=False)
class Question:
    dataset: Dataset
    cause: Variable
    outcome: Variable
    orientations: Orientations
    notes: list[Note]

    def usable(self, names: Sequence[str]) -> list[str]:
        """Less those that are constant, which are adjusted for as they are."""
        return [name for name in names if name in self.dataset.variables]


def read_question(
    graph: Graph, run: SavedRun | None, table: Inherited, cause: str, on: str
) -> Question:
    """Reads the table. A node that it lacks is an unmeasured variable."""
    source, cause, on = table.table, cause.strip(), on.strip()
    header = [*source.variables, *source.left_out] if isinstance(source, Dataset) else source.header
    graph, notes = _with_ends(graph, run, header, cause, on)
    context = _Context(graph, run, table, cause, on)
    absent = _absent(graph, run, header)
    for end in {context.variable(cause), on}.intersection(absent):
        raise InputError(f"The table has no column {quoted(end)}. {suggestion(end, header)}")
    if lacking := [name for name in absent if name not in named_latents(graph)]:
        message = f"The table has no column {listed(lacking)}, so the graph's node is unmeasured."
        notes.append(warning("unmeasured", f"{message} {suggestion(lacking[0], header)}", lacking))

    dataset = context.read(orientations := context.orientations(absent))
    avoided: list[str] = []
    for name in _seldom_seen(dataset, {*map(context.variable, orientations.first.variables)}):
        other = context.orientations([*absent, *avoided, name])
        if name not in (context.variable(cause), on) and _are_as_good(other, orientations):
            avoided, orientations = [*avoided, name], other
    if avoided:
        dataset = context.read(orientations)
        message = f"The adjustment does without {listed(avoided)}, which many rows lack."
        notes.append(note("avoided", message, avoided))

    _check_keys(graph, dataset, context.variable(cause))
    needed = context.needed(orientations)
    for name in sorted(needed.difference(dataset.variables)):
        _check_left_out(name, context.variable(name), dataset, is_end=name in (cause, on))
    ends = [dataset.schema[dataset.variables.index(name)] for name in (cause, on)]
    for name in (each.name for each in ends if each.is_group):
        raise InputError(f"{quoted(name)} is a group of columns, which has no one unit.")
    notes += [*_of_table(dataset, {*map(context.variable, needed)}), *_of_delays(graph, cause, on)]
    return Question(dataset, ends[0], ends[1], orientations, [*table.notes, *notes])


class _Context:
    def __init__(
        self, graph: Graph, run: SavedRun | None, table: Inherited, cause: str, on: str
    ) -> None:
        self._graph, self._table, self._ends = graph, table, (cause, on)
        self._groups = run.section("groups") if run else {}
        # A latent's arrows point down by the model's assumption, and so are not in doubt.
        latents, hidden = set(named_latents(graph)), run.hidden_edges(graph.nodes) if run else ()
        edges = tuple(
            Edge(x.source, x.target) if x.directed and x.source in latents else x
            for x in graph.edges
        )
        self._whole = replace(graph, edges=(*edges, *hidden))
        self._is_lagged = is_lagged(graph)
        if self._is_lagged:
            self._whole = unrolled(self._whole, split_lag(cause)[1])

    def variable(self, node: str) -> str:
        return split_lag(node)[0] if self._is_lagged else node

    def orientations(self, absent: Collection[str]) -> Orientations:
        unmeasured = {node for node in self._whole.nodes if self.variable(node) in absent}
        return find_orientations(self._whole, *self._ends, unmeasured)

    def needed(self, orientations: Orientations) -> set[str]:
        return {*self._ends}.union(*(each.variables for each in orientations.distinct))

    def read(self, orientations: Orientations) -> Dataset:
        """With the neighbours of the two ends, which may tell why a row has a gap."""
        (source, env_col, options, _), needed = self._table, self.needed(orientations)
        pairs = ({edge.source, edge.target} for edge in self._graph.edges)
        near = needed.union(*(pair for pair in pairs if not pair.isdisjoint(self._ends)))
        wanted, options, groups = {*map(self.variable, near)}, options.copy(), self._groups
        if not isinstance(source, Dataset):
            lags = max(split_lag(name)[1] for name in needed) if self._is_lagged else 0
            options["lags"] = lags or None
            options["group"] = {name: groups[name] for name in groups if name in wanted}
            wanted = wanted.union(*(groups.get(name, ()) for name in wanted))
        scope = Scope(takes_computed=True)
        return as_dataset(source, env_col, options, wanted, scope=scope, apart=self._graph.nodes)


def _absent(graph: Graph, run: SavedRun | None, header: Sequence[str]) -> list[str]:
    present = {*header, *(run.section("groups") if run else ())}
    merged = {x["name"]: x.get("indicators") for x in run.entries("variables")} if run else {}
    names = (name for name in variables_of(graph) if name not in present)
    return [name for name in names if not _is_merged(name, header, merged.get(name))]


def _seldom_seen(dataset: Dataset, names: Collection[str]) -> Iterator[str]:
    """Those that many rows lack, or a whole environment."""
    for name, cells in dataset.by_column().items():
        if name in names and name in dataset.gaps:
            seen = np.bincount(dataset.environment_of_row, ~np.isnan(cells))
            if not seen.all() or seen.sum() < _OFTEN_SEEN * len(cells):
                yield name


def _are_as_good(orientations: Orientations, former: Orientations) -> bool:
    """Whether they open no back door, and leave no more in doubt."""
    pairs = zip(orientations.adjustments.values(), former.adjustments.values(), strict=True)
    are_alike = all((x.back_doors, x.doubts) == (y.back_doors, y.doubts) for x, y in pairs)
    return are_alike and len(orientations.distinct) <= len(former.distinct)


def _is_merged(name: str, header: Sequence[str], indicators: Sequence[str] | None) -> bool:
    """Whether the table holds it as indicator columns. A graph file does not say which they are."""
    if indicators is not None:
        return bool(indicators) and set(indicators) <= set(header)
    return len([x for x in indicators_of(name, header) if not x[len(name) :].isdigit()]) > 1


def _with_ends(
    graph: Graph, run: SavedRun | None, header: Sequence[str], cause: str, on: str
) -> tuple[Graph, list[Note]]:
    """An edge list may lack one of the two, for it omits isolated nodes."""
    variable = split_lag(cause)[0] if is_lagged(graph) else cause
    if cause == on:
        raise InputError(f"--cause and --on are both {quoted(on)}. Name two variables.")
    known, notes = variables_of(graph), []
    for flag, name in (("--cause", variable), ("--on", on)):
        if name in known:
            continue
        if graph.lists_all_nodes or name not in header:
            twins: Mapping[str, list[str]] = run.section("computed") if run else {}
            advice = suggestion(name, known)
            if name in header:
                advice = "The table has it, but the graph was made without it as a variable."
            if name in twins:
                advice = f"It is computed from {listed(twins[name])}, so ask about those."
            for group, columns in run.section("groups").items() if run else ():
                advice = f"It is part of the group {quoted(group)}." if name in columns else advice
            raise InputError(f"{flag} {quoted(name)} is no variable of the graph. {advice}")
        graph = replace(graph, nodes=(*graph.nodes, name))
        message = f"The graph has no edge at {quoted(name)}, so it is taken to have no causes."
        notes.append(note("isolated", message, [name]))
    return graph, notes


def _check_keys(graph: Graph, dataset: Dataset, cause: str) -> None:
    """Rows are compared within environments and clusters, so those are adjusted for too."""
    later = nx.descendants(_lags_by_arrow(graph), cause)
    for flag, keys in (("--env-col", dataset.env_col), ("--cluster", dataset.settings.cluster)):
        for name in sorted(named_outright(sorted(later), keys or ())):
            raise InputError(
                f"The graph has {quoted(name)} as an effect of {quoted(cause)}, so adjusting for it"
                f" as the {flag} would bias the estimate. Add {flag} ''"
            )


def _lags_by_arrow(graph: Graph) -> nx.DiGraph:
    """Among the variables. Each arrow has its shortest `lag`."""
    arrows = nx.DiGraph()
    arrows.add_nodes_from(variables_of(graph))
    for edge in sorted(map(folded, graph.edges), key=lambda edge: -(edge.lag or 0)):
        if edge.directed:
            arrows.add_edge(edge.source, edge.target, lag=edge.lag or 0)
    return arrows


def _check_left_out(node: str, name: str, dataset: Dataset, is_end: bool) -> None:
    """What is constant, or places the rows, is adjusted for as it is."""
    reason, settings = dataset.left_out.get(name, ""), dataset.settings
    keys = dataset.env_col, settings.time, settings.cluster
    is_key = [name in named_outright(list(dataset.left_out), each or ()) for each in keys]
    is_constant = reason in (CONSTANT, CONSTANT_IN_SAMPLE, CONSTANT_WITHIN)
    if not is_end and (any(is_key) or is_constant or name in dataset.constants):
        return
    if name in dataset.variables:
        raise InputError(f"The effect needs {quoted(node)}. Read the table with more lags.")
    if is_key[0] or reason == CONSTANT_WITHIN:
        remedy = " To compare across environments, add --env-col ''"
    else:
        flags = (x.flag for x in dataset.note_records if x.code == "left-out" and name in x.columns)
        remedy = "".join(f" To use it, add {pasteable(flag)}" for flag in flags if flag)
    raise InputError(f"The effect needs {quoted(name)}, which is left out: {reason}.{remedy}")


def _of_table(dataset: Dataset, used: set[str]) -> Iterator[Note]:
    if dataset.is_sampled:
        sample = f"a seeded sample of {len(dataset.cells):,} of the {dataset.rows_used:,} rows"
        yield note("sampled", f"The estimate uses {sample}. --sample N keeps more.")
    others = set(dataset.columns) - used
    for each in dataset.note_records:
        if each.code not in _IGNORED_NOTES and not (each.columns and {*each.columns} <= others):
            yield each


def _of_delays(graph: Graph, cause: str, on: str) -> Iterator[Note]:
    if not is_lagged(graph) or cause not in (arrows := _lags_by_arrow(graph)):
        return
    if (delay := nx.shortest_path_length(arrows, cause, weight="lag").get(on)) is not None:
        flag = ("--cause", lagged_name(cause, max(delay, 1)))
        message = f"This is the effect on {quoted(on)} at the same step. For a later one, give"
        yield note("same-step", f"{message} {pasteable(flag)}", [cause], flag)


def source_warnings(path: PathLike | None, graph: Graph) -> Iterator[Note]:
    """Of what a graph file has lost: its run's hidden causes, or which arrows are identified."""
    if path and Path(path).is_file() and belongs_to_run(path):
        with suppress(InputError):  # The file was edited, and so is the user's own graph.
            if open_run(Path(path).parent).section("confounders").get("count"):
                message = "This file lacks the hidden causes that its run found."
                yield warning("hidden-causes-lost", f"{message} Name the run's folder.")
    is_learned = graph.lists_all_nodes and any(
        edge.weight not in (None, 1.0) for edge in graph.edges
    )
    if is_learned and not any(edge.direction for edge in graph.edges):
        yield warning(
            "directions-unstated",
            "The graph does not say which arrows are identified, so all are taken as known. If it"
            " was learned, give the run's folder, or pipe `dicd discover --format edges`.",
        )
