"""The question that `effect` is asked: its graph, its two ends, and the columns that it needs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dicd_cli.data.dataset import Dataset
from dicd_cli.data.indicators import indicators_of
from dicd_cli.data.options import Scope
from dicd_cli.data.schema import Variable
from dicd_cli.errors import InputError
from dicd_cli.graph.adjustment import Readings, find_readings
from dicd_cli.graph.graph import Edge, Graph, named_latents
from dicd_cli.graph.lags import is_lagged, unrolled, variables_of
from dicd_cli.io.loading import GraphSource, saved_run
from dicd_cli.io.run_folder import SavedRun, belongs_to_run
from dicd_cli.io.tables.inherited import Inherited
from dicd_cli.io.tables.reader import as_dataset
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import lagged_name, listed, pasteable, quoted, split_lag, suggestion

# The reader's notes that bear only on the search for a graph, or that `effect` puts in its words.
_BESIDE_THE_POINT = (
    *("one-environment", "some-small-environments", "small-environments", "held-constant"),
    *("kinds", "coded-words", "recoded", "gaps", "seldom-together", "lags", "few-rows"),
    *("skew", "piled-values", "computed-column", "no-effect"),
)

_CONSTANT = "constant"  # how the reason starts for which such a column is left out


@dataclass(frozen=True, eq=False)
class Question:
    dataset: Dataset
    cause: Variable
    outcome: Variable
    readings: Readings
    notes: list[Note]

    def usable(self, names: Sequence[str]) -> list[str]:
        """Less those that are constant, which are adjusted for as they are."""
        return [name for name in names if name in self.dataset.variables]


def pose(graph: Graph, run: SavedRun | None, table: Inherited, cause: str, on: str) -> Question:
    """Reads the table. A node that it lacks is an unmeasured variable."""
    source, groups = table.table, run.section("groups") if run else {}
    header = source.variables if isinstance(source, Dataset) else source.header
    header = [*header, *(source.left_out if isinstance(source, Dataset) else ())]
    whole, notes = _with_ends(graph, run, header, cause.strip(), on.strip())
    cause, on = cause.strip(), on.strip()

    def variable(node: str) -> str:
        return split_lag(node)[0] if is_lagged(graph) else node

    merged = {x["name"]: x.get("indicators") for x in run.entries("variables")} if run else {}
    absent = [
        name
        for name in variables_of(graph)
        if name not in (*header, *groups) and not _is_merged(name, header, merged.get(name))
    ]
    unmeasured = {node for node in whole.nodes if variable(node) in absent}
    for end in {cause, on} & unmeasured:
        raise InputError(f"The table has no column {quoted(end)}. {suggestion(end, header)}")
    if lacking := [name for name in absent if name not in named_latents(graph)]:
        message = f"The table has no column {listed(lacking)}, so the graph's node is unmeasured."
        notes.append(warning("unmeasured", f"{message} {suggestion(lacking[0], header)}", lacking))

    readings = find_readings(whole, cause, on, unmeasured)
    needed = {cause, on}.union(*(each.variables for each in readings.distinct))
    # The neighbours of the two ends may tell why a row has a gap.
    near = {
        x for e in whole.edges for x in (e.source, e.target) if {cause, on} & {e.source, e.target}
    }
    wanted = {variable(name) for name in needed | (near & {*whole.nodes} - unmeasured)}
    options = table.options.copy()
    if not isinstance(source, Dataset):
        lags = max(split_lag(name)[1] for name in needed) if is_lagged(graph) else 0
        if str(options.get("lags")) in ("None", "auto") or int(options["lags"] or 0) < lags:
            options["lags"] = lags or None
        options["group"] = {name: groups[name] for name in groups if name in wanted}
        wanted = wanted.union(*(groups.get(name, ()) for name in wanted))
    scope = Scope(takes_computed=True)
    dataset = as_dataset(source, table.env_col, options, wanted, scope=scope, apart=graph.nodes)

    for name in sorted(needed.difference(dataset.variables)):
        _check_left_out(name, variable(name), dataset, is_end=name in (cause, on))
    ends = [dataset.schema[dataset.variables.index(name)] for name in (cause, on)]
    for name in (each.name for each in ends if each.is_group):
        raise InputError(f"{quoted(name)} is a group of columns, which has no one unit.")
    notes += _of_table(dataset, {variable(name) for name in needed})
    notes += _of_delays(graph, cause, on)
    return Question(dataset, ends[0], ends[1], readings, [*table.notes, *notes])


def _is_merged(name: str, header: Sequence[str], indicators: Sequence[str] | None) -> bool:
    """Whether the table holds it as indicator columns. A graph file does not say which they are."""
    if indicators is not None:
        return bool(indicators) and set(indicators) <= set(header)
    return len([x for x in indicators_of(name, header) if not x[len(name) :].isdigit()]) > 1


def _with_ends(
    graph: Graph, run: SavedRun | None, header: Sequence[str], cause: str, on: str
) -> tuple[Graph, list[Note]]:
    """With the run's hidden causes, and with all steps back to that of the cause."""
    variable, lag = split_lag(cause) if is_lagged(graph) else (cause, 0)
    if cause == on:
        raise InputError(f"--cause and --on are both {quoted(on)}. Name two variables.")
    known, notes = variables_of(graph), []
    for flag, name in (("--cause", variable), ("--on", on)):
        if name in known:
            continue
        if graph.lists_all_nodes or name not in header:
            twins: Mapping[str, list[str]] = run.section("computed") if run else {}
            advice = suggestion(name, known)
            if name in twins:
                advice = f"It is computed from {listed(twins[name])}, so ask about those."
            raise InputError(f"{flag} {quoted(name)} is no variable of the graph. {advice}")
        graph = replace(graph, nodes=(*graph.nodes, name))
        message = f"The graph has no edge at {quoted(name)}, so it is taken to have no causes."
        notes.append(note("isolated", message, [name]))
    hidden = run.hidden_edges(graph.nodes) if run else ()
    # A latent's arrows point down by the model's assumption, and so are not in doubt.
    latents = set(named_latents(graph))
    edges = tuple(Edge(x.source, x.target) if x.source in latents else x for x in graph.edges)
    whole = replace(graph, edges=(*edges, *hidden))
    return unrolled(whole, lag) if is_lagged(graph) else whole, notes


def _check_left_out(node: str, name: str, dataset: Dataset, is_end: bool) -> None:
    reason = dataset.left_out.get(name, "")
    if not is_end and (reason.startswith(_CONSTANT) or "it tells" in reason):
        return
    if name in dataset.constants and not is_end:  # Its earlier values are its present one.
        return
    if name in dataset.variables:
        raise InputError(f"The effect needs {quoted(node)}. Read the table with more lags.")
    remedy = " To compare across environments, add --env-col ''" * ("environment" in reason)
    raise InputError(f"The effect needs {quoted(name)}, which is left out: {reason}.{remedy}")


def _of_table(dataset: Dataset, used: set[str]) -> Iterator[Note]:
    others = set(dataset.columns) - used
    for each in dataset.note_records:
        if each.code not in _BESIDE_THE_POINT and not (each.columns and {*each.columns} <= others):
            yield each


def _of_delays(graph: Graph, cause: str, on: str) -> Iterator[Note]:
    lags = [x.lag for x in graph.edges if x.lag and split_lag(x.source)[0] == cause != x.target]
    if lags:
        flag = ("--cause", lagged_name(cause, min(lags)))
        message = f"This is the effect on {quoted(on)} at the same step. For a later one, give"
        yield note("same-step", f"{message} {pasteable(flag)}", [cause], flag)


def without_hidden_causes(source: GraphSource) -> Iterator[Note]:
    """A warning if it is one file of a run that found some."""
    if isinstance(source, str | Path) and Path(source).is_file() and belongs_to_run(source):
        try:
            run = saved_run(Path(source).parent)
        except InputError:  # The file was edited, and so is the user's own graph.
            return
        if run and run.section("confounders").get("count"):
            message = "This file lacks the hidden causes that its run found. Name the run's folder."
            yield warning("hidden-causes-lost", message)
