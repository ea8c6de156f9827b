"""A graph, or the run that made it, from wherever the caller has one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, Protocol, TypeGuard, runtime_checkable

from dicd_cli.choices import check_choice, check_share
from dicd_cli.errors import InputError
from dicd_cli.files import STANDARD_STREAM, PathLike, check_encoding, describe, is_stdin, read_bytes
from dicd_cli.graph.factors import correlation
from dicd_cli.graph.graph import Graph
from dicd_cli.graph.lags import assemble_with_lags, is_lagged, with_named_lags
from dicd_cli.graph.strength_cut import cut_at_strength
from dicd_cli.graph.transposition import Transpose, is_transposed, transposed
from dicd_cli.io.graphs import bnlearn, parse_graph
from dicd_cli.io.run_folder import SavedRun, belongs_to_run, open_run
from dicd_cli.notes import note
from dicd_cli.wording import counted, quoted


class HasGraph(Protocol):
    """The result of a fit, or a simulation."""

    @property
    def graph(self) -> Graph: ...


@runtime_checkable
class Result(Protocol):
    """The result of a fit."""

    @property
    def report(self) -> Mapping[str, Any]: ...

    def files(self) -> Mapping[str, bytes]: ...


@dataclass(frozen=True)
class Piped:
    """A graph file that has been read from stdin."""

    data: bytes


GraphSource = Graph | PathLike | HasGraph | Piped | SavedRun


def load_graph(
    source: GraphSource,
    *,
    encoding: str | None = None,
    transpose: bool = False,
    min_strength: float | None = None,
) -> Graph:
    """A path names a run folder or a graph file of any format, and `-` is stdin.

    `encoding` is that of a file. A run folder is always UTF-8. Only a file takes lags from its
    nodes' names: a run that has none may have a column named `x[t-1]`.

    `transpose` reverses every arrow, for a matrix whose row is the effect. `min_strength` leaves
    out the weaker edges, as in `discover`. The graph's `notes` tell of what was left out.
    """
    check_share("min_strength", min_strength or 0)
    encoding, source = check_encoding(encoding), opened_once(source)
    graph = _as_given(source, encoding, min_strength)
    graph = transposed(graph) if transpose else graph
    if isinstance(source, str | os.PathLike | Piped):
        graph = with_named_lags(graph)
    if min_strength is None or any(each.code == bnlearn.CUT_CODE for each in graph.notes):
        return graph
    if isinstance(source, SavedRun | Result):
        run = SavedRun(source.report, {})  # A result's files need not be rendered for this.
        return cut_at_strength(
            graph, min_strength, run.section("settings"), run.section("knowledge")
        )
    return cut_at_strength(graph, min_strength)


def _as_given(source: GraphSource, encoding: str, min_strength: float | None) -> Graph:
    if isinstance(source, SavedRun):
        return source.graph()
    if isinstance(source, Piped):
        return parse_graph(source.data, describe(STANDARD_STREAM), None, min_strength)
    if isinstance(source, str | os.PathLike):
        return parse_graph(read_bytes(source), describe(source), encoding, min_strength)
    graph = getattr(source, "graph", source)
    if not isinstance(graph, Graph):
        raise InputError(
            f"Cannot take a graph from a {type(source).__name__}. Give a Graph, the result of"
            " `discover` or `simulate`, or the path of a graph file or a run folder."
        )
    if is_lagged(graph):  # One built in Python may give a lag to a plain name, as a file may.
        whole = graph.lists_all_nodes
        return assemble_with_lags(graph.nodes, graph.edges, "the graph", lists_all_nodes=whole)
    return replace(graph, notes=())


def load_pair(
    estimate: GraphSource,
    truth: GraphSource,
    encoding: str | None = None,
    transpose: Transpose | None = None,
    min_strength: float | None = None,
) -> tuple[Graph, Graph]:
    """Stdin is read first: the command that feeds it may still be writing the other file.

    `min_strength` cuts only the estimate. Beside a truth with bidirected edges, a run's hidden
    causes become such edges too.
    """
    check_choice("transpose", transpose or "both", Transpose)
    if is_stdin(truth) and is_stdin(estimate):
        raise InputError("Only one graph can come from stdin. Give --truth a file.")
    load_truth = partial(
        load_graph, truth, encoding=encoding, transpose=is_transposed("truth", transpose)
    )
    piped = load_truth() if is_stdin(truth) else None
    graph = load_graph(
        estimate := opened_once(estimate),
        # An estimate on stdin is taken to come from `dicd discover`, which writes UTF-8.
        encoding=None if is_stdin(estimate) else encoding,
        transpose=is_transposed("graph", transpose),
        min_strength=min_strength,
    )
    true_graph = piped or load_truth()
    if any(edge.bidirected for edge in true_graph.edges) and (run := saved_run(estimate)):
        graph = _with_bidirected(graph, run)
    return graph, true_graph


def _with_bidirected(graph: Graph, run: SavedRun) -> Graph:
    """With one for each pair that shares one of the run's hidden causes."""
    children: dict[str, list[str]] = {}
    for edge in run.hidden_edges(graph.nodes):
        children.setdefault(edge.source, []).append(edge.target)
    pairs = dict.fromkeys(x for own in children.values() for x in combinations(sorted(own), 2))
    message = (
        f"The truth has bidirected edges, so the run's {counted(len(children), 'hidden cause')}"
        f" count{'s' * (len(children) == 1)} as {counted(len(pairs), 'such edge')}."
    )
    notes = [note("hidden-as-bidirected", message)] * bool(pairs)
    edges = (*graph.edges, *(correlation(*pair) for pair in pairs))
    return replace(graph, edges=edges, notes=(*graph.notes, *notes))


def transposes_alone(transpose: Transpose | None) -> bool:
    """Whether a graph that has no truth beside it is to be transposed."""
    check_choice("transpose", transpose or "both", Transpose)
    if is_transposed("truth", transpose):
        raise InputError(f"--transpose {transpose} goes only with --truth. Give --transpose graph.")
    return transpose is not None


def stdin_first(graph: GraphSource, data: object) -> GraphSource:
    """Read a graph on stdin at once: the command that feeds it may still be writing the table."""
    if not is_stdin(graph):
        return graph
    if any(map(is_stdin, data if isinstance(data, list) else [data])):
        raise InputError("The graph and the table cannot both come from stdin. Give one as a file.")
    return Piped(read_bytes(STANDARD_STREAM))


def check_spares_inputs(out: PathLike, *inputs: PathLike, flag: str = "--out") -> None:
    """Refuse an output file that is one of the inputs, or one of any run's own files.

    This may open a run's report, so call it after stdin has been read.
    """
    target = Path(os.path.realpath(out))  # Writing makes the folders of a path such as new/../in.
    files = (source for source in inputs if not is_stdin(source) and os.path.lexists(source))
    if target.is_file() and any(Path(file).exists() and target.samefile(file) for file in files):
        raise InputError(f"{quoted(out)} is one of the inputs. Choose another {flag}.")
    if belongs_to_run(target):
        raise InputError(f"{quoted(out)} is one of a run's own files. Choose another {flag}.")


def opened_once(source: GraphSource) -> GraphSource:
    """A folder as it is now, so that its graph and report are of one run, whoever writes next."""
    return open_run(source) if _is_folder(source) else source


def saved_run(source: GraphSource) -> SavedRun | None:
    """None for a bare graph."""
    if isinstance(source := opened_once(source), SavedRun):
        return source
    return SavedRun(source.report, source.files()) if isinstance(source, Result) else None


def _is_folder(source: object) -> TypeGuard[PathLike]:
    # Unlike `Path.is_dir`, this leaves a path that the system refuses to `read_bytes`.
    return isinstance(source, str | os.PathLike) and not is_stdin(source) and os.path.isdir(source)  # noqa: PTH112
