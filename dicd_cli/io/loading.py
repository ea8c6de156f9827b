"""A graph, or the run that made it, from wherever the caller has one."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from dicd_cli.choices import check_choice, check_share
from dicd_cli.errors import InputError
from dicd_cli.files import (
    PathLike,
    check_encoding,
    describe,
    is_stdin,
    read_bytes,
)
from dicd_cli.graph.factors import correlation
from dicd_cli.graph.graph import Graph
from dicd_cli.graph.lags import assemble_with_lags, is_lagged, with_named_lags
from dicd_cli.graph.strength_cut import cut_at_strength
from dicd_cli.graph.transposition import Transpose, transposed
from dicd_cli.io.graphs import parse_graph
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


GraphSource = Graph | PathLike | HasGraph


class GraphInput:
    """A command's graph, and its run if it has one.

    Stdin is read at once, and a file or a folder only when it is needed: the command that feeds
    stdin may still be writing it. A folder is opened once, so that its graph and its report are of
    one run, whoever writes next. `beside` is the command's table or true graph.
    """

    def __init__(self, source: GraphSource, beside: object = None) -> None:
        if is_stdin(source) and any(
            map(is_stdin, beside if isinstance(beside, list) else [beside])
        ):
            raise InputError("Only one input can come from stdin. Give the other as a file.")
        self._source = source
        self.path = source if isinstance(source, str | os.PathLike) else None
        self._piped = read_bytes(self.path) if self.path and is_stdin(source) else None
        # `--encoding` is then the other input's: `dicd discover` writes UTF-8.
        self._is_utf8 = is_stdin(source) and beside is not None

    @cached_property
    def _folder(self) -> SavedRun | None:
        # Unlike `Path.is_dir`, this leaves a path that the system refuses to `read_bytes`.
        is_folder = self._piped is None and os.path.isdir(self.path or "")  # noqa: PTH112
        return open_run(self.path) if self.path and is_folder else None

    @cached_property
    def run(self) -> SavedRun | None:
        """None for a bare graph."""
        if isinstance(self._source, Result):
            return SavedRun(self._source.report, self._source.files())
        return self._folder

    def graph(
        self,
        encoding: str | None = None,
        transpose: Transpose | None = None,
        min_strength: float | None = None,
    ) -> Graph:
        """The arguments are the flags of a command that has no true graph."""
        check_choice("transpose", transpose or "both", Transpose)
        if transpose in ("truth", "both"):
            raise InputError(
                f"--transpose {transpose} goes only with --truth. Give --transpose graph."
            )
        check_share("min_strength", min_strength or 0)
        graph = self._as_given(check_encoding(encoding), cuts=min_strength is None)
        graph = transposed(graph) if transpose else graph
        if self.path and not self._folder:
            graph = with_named_lags(graph)
        if min_strength is None:
            return graph
        # A result's files need not be rendered for this.
        run = (
            SavedRun(self._source.report, {}) if isinstance(self._source, Result) else self._folder
        )
        sections = (run.section("settings"), run.section("knowledge")) if run else ()
        return cut_at_strength(graph, min_strength, *sections)

    def _as_given(self, encoding: str, cuts: bool) -> Graph:
        if self._folder:
            return self._folder.graph()
        if self.path is not None:
            data = read_bytes(self.path) if self._piped is None else self._piped
            return parse_graph(data, describe(self.path), None if self._is_utf8 else encoding, cuts)
        graph = getattr(self._source, "graph", self._source)
        if not isinstance(graph, Graph):
            raise InputError(
                f"Cannot take a graph from a {type(self._source).__name__}. Give a Graph, the"
                " result of `discover` or `simulate`, or the path of a graph file or a run folder."
            )
        if is_lagged(graph):  # One built in Python may give a lag to a plain name, as a file may.
            whole = graph.lists_all_nodes
            return assemble_with_lags(graph.nodes, graph.edges, "the graph", lists_all_nodes=whole)
        return replace(graph, notes=())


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
    return GraphInput(source).graph(encoding, "graph" if transpose else None, min_strength)


def load_pair(
    estimate: GraphInput,
    truth: GraphSource,
    encoding: str | None = None,
    transpose: Transpose | None = None,
    min_strength: float | None = None,
) -> tuple[Graph, Graph]:
    """`min_strength` cuts only the estimate.

    Beside a truth with bidirected edges, a run's hidden causes become such edges too.
    """
    check_choice("transpose", transpose or "both", Transpose)
    true_graph = load_graph(truth, encoding=encoding, transpose=transpose in ("truth", "both"))
    graph = estimate.graph(
        encoding, "graph" if transpose in ("graph", "both") else None, min_strength
    )
    if any(edge.bidirected for edge in true_graph.edges) and estimate.run:
        graph = _with_bidirected(graph, estimate.run)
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


def check_spares_inputs(out: PathLike, *inputs: object, flag: str = "--out") -> None:
    """Refuse an output file that is one of the inputs, or one of any run's own files.

    This may open a run's report, so call it after stdin has been read.
    """
    target = Path(os.path.realpath(out))  # Writing makes the folders of a path such as new/../in.
    paths = (x for x in inputs if isinstance(x, str | os.PathLike) and not is_stdin(x))
    files = (x for x in paths if os.path.exists(x))  # noqa: PTH110
    if target.is_file() and any(map(target.samefile, files)):
        raise InputError(f"{quoted(out)} is one of the inputs. Choose another {flag}.")
    if belongs_to_run(target):
        raise InputError(f"{quoted(out)} is one of a run's own files. Choose another {flag}.")
