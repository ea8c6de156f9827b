"""A graph, or the run that made it, from wherever the caller has one."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, TypeGuard, runtime_checkable

from dicd_cli.errors import InputError
from dicd_cli.files import PathLike, check_encoding, describe, is_stdin, read_bytes
from dicd_cli.graph.graph import Graph
from dicd_cli.graph.lags import assemble_with_lags, is_lagged, with_named_lags
from dicd_cli.io.graphs import parse_graph
from dicd_cli.io.run_folder import SavedRun, belongs_to_run, open_run
from dicd_cli.wording import quoted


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


def load_graph(source: GraphSource, *, encoding: str | None = None) -> Graph:
    """A path names a run folder or a graph file of any format, and `-` is stdin.

    `encoding` is that of a file. A run folder is always UTF-8. Only a file takes lags from its
    nodes' names: a run that has none may have a column named `x[t-1]`.
    """
    encoding = check_encoding(encoding)
    if _is_folder(source):
        return open_run(source).graph()
    if isinstance(source, str | os.PathLike):
        return with_named_lags(parse_graph(read_bytes(source), describe(source), encoding))
    graph = getattr(source, "graph", source)
    if not isinstance(graph, Graph):
        raise InputError(
            f"Cannot take a graph from a {type(source).__name__}. Give a Graph, the result of"
            " `discover` or `simulate`, or the path of a graph file or a run folder."
        )
    if is_lagged(graph):  # One built in Python may give a lag to a plain name, as a file may.
        whole = graph.lists_all_nodes
        return assemble_with_lags(graph.nodes, graph.edges, "the graph", lists_all_nodes=whole)
    return graph


def load_pair(
    estimate: GraphSource, truth: GraphSource, encoding: str | None = None
) -> tuple[Graph, Graph]:
    """Stdin is read first: the command that feeds it may still be writing the other file."""
    if is_stdin(truth):
        if is_stdin(estimate):
            raise InputError("Only one graph can come from stdin. Give --truth a file.")
        truth = load_graph(truth, encoding=encoding)
    # An estimate on stdin is taken to come from `dicd discover`, which writes UTF-8.
    estimate = load_graph(estimate, encoding=None if is_stdin(estimate) else encoding)
    return estimate, load_graph(truth, encoding=encoding)


def stdin_first(graph: GraphSource, data: object) -> GraphSource:
    """Read a graph on stdin at once: the command that feeds it may still be writing the table."""
    if not is_stdin(graph):
        return graph
    if any(map(is_stdin, data if isinstance(data, list) else [data])):
        raise InputError("The graph and the table cannot both come from stdin. Give one as a file.")
    return load_graph(graph)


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


def saved_run(source: GraphSource) -> SavedRun | None:
    """None for a bare graph."""
    if isinstance(source, Result):
        return SavedRun(source.report, source.files())
    return open_run(source) if _is_folder(source) else None


def _is_folder(source: object) -> TypeGuard[PathLike]:
    # Unlike `Path.is_dir`, this leaves a path that the system refuses to `read_bytes`.
    return isinstance(source, str | os.PathLike) and not is_stdin(source) and os.path.isdir(source)  # noqa: PTH112
