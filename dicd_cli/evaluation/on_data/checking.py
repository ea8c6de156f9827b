"""`evaluate_on_data`: every check of one graph against one table."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean
from typing import Unpack

import numpy as np

from dicd_cli.choices import Model
from dicd_cli.diagnostics.regressions import linear_regressions
from dicd_cli.errors import InputError
from dicd_cli.evaluation.on_data.fits import ColumnFit
from dicd_cli.evaluation.on_data.placing import Placed, measured_nodes, place_graph
from dicd_cli.evaluation.on_data.result import DataEvaluation, Dependence
from dicd_cli.evaluation.on_data.summary import summarise
from dicd_cli.evaluation.on_data.unexplained import among_columns, under_latents
from dicd_cli.files import STANDARD_STREAM, is_stdin
from dicd_cli.graphs.graph import Graph
from dicd_cli.graphs.loading import GraphSource, load_graph
from dicd_cli.tables.dataset import Dataset
from dicd_cli.tables.groups import parse_groups
from dicd_cli.tables.options import TableOptions, check_option_names
from dicd_cli.tables.reader import as_dataset
from dicd_cli.tables.sources import TableSource, load_rows
from dicd_cli.wording import counted


def evaluate_on_data(
    graph: GraphSource,
    data: "TableSource | Dataset",
    env_col: str | None = None,
    **table: Unpack[TableOptions],
) -> DataEvaluation:
    """Check a graph against a table, by linear regressions, with no true graph.

    `graph` is as in `evaluate`, and the rest as in `discover`. Raises `InputError` if the graph
    has a node that is neither a column nor a latent.
    """
    check_option_names(table, "evaluate_on_data")
    if parse_groups(table.get("group")) or (isinstance(data, Dataset) and data.groups):
        raise InputError("A graph is checked column by column. Read the table without groups.")
    if is_stdin(graph) and is_stdin(data):
        raise InputError("The graph and the table cannot both come from stdin. Give one as a file.")
    # The command that feeds stdin may still be writing the graph's file.
    source = load_rows(STANDARD_STREAM) if is_stdin(data) else data
    graph = load_graph(graph)
    dataset = as_dataset(source, env_col, table, only=_wanted_columns(graph))
    placed = place_graph(graph, dataset)

    fits = _fit_columns(dataset, placed)
    variables = tuple(fit.variable() for fit in fits)
    held_out = [v.held_out_r2 for v in variables if v.predictors and v.held_out_r2 is not None]
    unavailable = {}
    if not held_out:
        lone = len(dataset.environments) == 1
        unavailable["held_out_r2"] = "there is only one" if lone else "the graph has no edges"
    if placed.obstacle:
        unavailable["unexplained"] = f"the graph {placed.obstacle}"
    model: Model = "latent" if placed.has_latents else "linear"
    found = DataEvaluation(
        summary=(),
        rows=int(dataset.moments.counts.sum()),
        environments=tuple(each.name for each in dataset.environments),
        held_out_r2=fmean(held_out) if held_out else None,
        variables=variables,
        edges=tuple(edge for fit in fits for edge in fit.edges()),
        unexplained=None if placed.obstacle else tuple(_unexplained(dataset, placed, fits)),
        unavailable=unavailable,
        notes=(*dataset.notes_for(model), *_notes(placed)),
        warnings=dataset.warnings_for(model, "refined"),
    )
    return replace(found, summary=tuple(summarise(found, len(graph.edges))))


def _wanted_columns(graph: Graph) -> list[str] | None:
    """An edge list omits its isolated nodes, so it speaks of every column."""
    return measured_nodes(graph) if graph.lists_all_nodes else None


def _fit_columns(dataset: Dataset, placed: Placed) -> list[ColumnFit]:
    predictors = [np.flatnonzero(column) for column in placed.predictors.T]
    has_latent_parent = placed.adjacency[placed.columns :].sum(axis=0) > 0
    return [
        ColumnFit(dataset, child, predictors[child], regression, not has_latent_parent[child])
        for child, regression in enumerate(linear_regressions(dataset, predictors))
    ]


def _unexplained(dataset: Dataset, placed: Placed, fits: list[ColumnFit]) -> Iterator[Dependence]:
    if placed.has_latents:
        return under_latents(dataset, placed.adjacency)
    return among_columns(dataset.columns, placed.adjacency, [fit.conditioner for fit in fits])


def _notes(placed: Placed) -> Iterator[str]:
    if placed.undirected and not placed.obstacle:
        yield (
            f"Directed {counted(placed.undirected, 'undirected edge')} with no new v-structure."
            " Another such choice explains the same dependences, but its coefficients may differ."
        )
    if placed.has_latents:
        yield (
            "A latent's child is predicted from its other children. Those coefficients need not be"
            " invariant, so they are not tested."
        )
