"""`evaluate_on_data`: every check of one graph against one table."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import chain
from statistics import fmean
from typing import Unpack

import numpy as np

from dicd_cli.choices import CheckedModel, Model, check_choice, flag
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import EnvCol, TableOptions, TableSettings, check_option_names
from dicd_cli.data.selection import parse_groups
from dicd_cli.errors import InputError
from dicd_cli.evaluation.on_data.fits import ColumnFit, curved_fits, linear_fits
from dicd_cli.evaluation.on_data.placing import Placed, measured_nodes, place_graph
from dicd_cli.evaluation.on_data.result import DataEvaluation, Dependence
from dicd_cli.evaluation.on_data.summary import summarise
from dicd_cli.evaluation.on_data.unexplained import (
    LEAST_CORRELATION,
    LEAST_IF_APPROXIMATE,
    among_columns,
    under_latents,
)
from dicd_cli.files import is_stdin
from dicd_cli.graph.graph import Graph
from dicd_cli.io.loading import GraphSource, SavedRun, load_graph, load_run
from dicd_cli.io.tables.reader import as_dataset, opened
from dicd_cli.io.tables.sources import TableSource
from dicd_cli.wording import counted, pasteable


def evaluate_on_data(
    graph: GraphSource,
    data: "TableSource | Dataset",
    env_col: EnvCol = None,
    *,
    model: CheckedModel | None = None,
    **table: Unpack[TableOptions],
) -> DataEvaluation:
    """Check a graph against a table, with no true graph.

    `graph` is as in `evaluate`, and the rest as in `discover`. `model` is by default that of the
    run which made the graph, or else linear. Raises `InputError` if the graph has a node
    that is neither a column nor a latent.
    """
    check_option_names(table, "evaluate_on_data")
    check_choice("model", model or "linear", CheckedModel)
    if parse_groups(table.get("group")) or (isinstance(data, Dataset) and data.groups):
        raise InputError("A graph is checked column by column. Read the table without groups.")
    if is_stdin(graph) and any(map(is_stdin, data if isinstance(data, list) else [data])):
        raise InputError("The graph and the table cannot both come from stdin. Give one as a file.")
    # Stdin comes first: the command that feeds it may still be writing the other file.
    graph = load_graph(graph) if is_stdin(graph) else graph
    with opened(data, table) as source:
        run, graph = load_run(graph), load_graph(graph, encoding=table.get("encoding"))
        dataset = as_dataset(source, env_col, table, only=_wanted_columns(graph))
    model = model or ("mlp" if run and run.model == "mlp" else "linear")
    placed = place_graph(graph, dataset)

    linear, causal = model == "linear", placed.causal
    predictors = [np.flatnonzero(column) for column in placed.predictors.T]
    fits = list((linear_fits if linear else curved_fits)(dataset, predictors))
    variables = tuple(fit.variable(dataset, causal=causal[fit.child]) for fit in fits)
    edges = (fit.edges(dataset.columns, linear=linear) for fit in fits if causal[fit.child])
    held_out = [v.held_out_r2 for v in variables if v.predictors and v.held_out_r2 is not None]
    unavailable = {}
    if not held_out:
        lone = len(dataset.environments) == 1
        unavailable["held_out_r2"] = "there is only one" if lone else "the graph has no edges"
    if placed.obstacle:
        unavailable["unexplained"] = f"the graph {placed.obstacle}"
    reader: Model = "latent" if placed.has_latents else model
    found = DataEvaluation(
        summary=(),
        model=model,
        rows=int(dataset.moments.counts.sum()),
        environments=tuple(each.name for each in dataset.environments),
        held_out_r2=fmean(max(each, 0) for each in held_out) if held_out else None,
        variables=variables,
        edges=tuple(chain.from_iterable(edges)),
        unexplained=_unexplained(dataset, placed, fits, linear),
        unavailable=unavailable,
        notes=(*dataset.notes_for(reader), *_notes(placed)),
        warnings=(*dataset.warnings_for(reader, "refined"), *_flags_left_out(run, dataset)),
    )
    return replace(found, summary=tuple(summarise(found, len(graph.edges))))


def _wanted_columns(graph: Graph) -> list[str] | None:
    """An edge list omits its isolated nodes, so it speaks of every column."""
    return measured_nodes(graph) if graph.lists_all_nodes else None


def _flags_left_out(run: SavedRun | None, dataset: Dataset) -> Iterator[str]:
    fitted = run.section("settings") if run else {}
    usual = {"env_col": None, **asdict(TableSettings())}
    own = {"env_col": dataset.env_col, **asdict(dataset.settings)}
    lacking = [key for key in usual if own[key] == usual[key] != (fitted.get(key) or usual[key])]
    given = ((flag(key), np.ravel(fitted[key]).astype(str)) for key in lacking if key != "sample")
    if flags := [word for name, values in given for value in values for word in (name, value)]:
        yield f"The run read its table in another way. To do the same, add {pasteable(flags)}"


def _unexplained(
    dataset: Dataset, placed: Placed, fits: list[ColumnFit], linear: bool
) -> tuple[Dependence, ...] | None:
    if placed.obstacle:
        return None
    if placed.has_latents:
        return tuple(under_latents(dataset, placed.adjacency))
    conditioners = [fit.conditioner for fit in fits]
    least = LEAST_CORRELATION if linear else LEAST_IF_APPROXIMATE
    return tuple(among_columns(dataset.columns, placed.adjacency, conditioners, least))


def _notes(placed: Placed) -> Iterator[str]:
    if placed.undirected.any() and not placed.obstacle:
        yield (
            f"Directed {counted(placed.undirected.sum() // 2, 'undirected edge')} with no new"
            " v-structure. Another such choice explains the same dependences with other"
            " coefficients, so those at their ends are not tested."
        )
    if placed.has_latents:
        yield (
            "A latent's child is predicted from its other children. Those coefficients need not be"
            " invariant, so they are not tested."
        )
