"""`score`: the latents' scores in a new table."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

from dicd_cli.data.options import NOT_FOR_SCORES, EnvCol, Scope, TableOptions
from dicd_cli.data.selection import as_texts
from dicd_cli.discovery import saved_image_model, saved_scorer
from dicd_cli.errors import InputError
from dicd_cli.evaluation.placement import factor_model, place_graph
from dicd_cli.graph.factors import in_terms_of
from dicd_cli.graph.graph import Graph, measured_nodes, named_latents
from dicd_cli.io.graphs.json import FORMAT_VERSION
from dicd_cli.io.loading import GraphInput, GraphSource
from dicd_cli.io.tables.inherited import Inherited, opened_like
from dicd_cli.io.tables.reader import as_dataset
from dicd_cli.io.tables.sources import OpenTable, TableSource
from dicd_cli.model.factors import findings
from dicd_cli.model.factors.scores import Scorer
from dicd_cli.model.images import ImageModel
from dicd_cli.notes import Note, messages, note
from dicd_cli.queries.new_table import FIXED, OF_OLD_ROWS, check_fixed
from dicd_cli.row_scores import score_table

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Scores:
    """`table` has `row`, any identifier, `environment`, and then a column for each latent."""

    table: pd.DataFrame
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `dicd score --format json` prints."""
        rows = json.loads(self.table.to_json(orient="records"))
        told = {"notes": list(self.notes), "warnings": list(self.warnings)}
        return {"format_version": FORMAT_VERSION, "scores": rows, **told}


def score(
    run: GraphSource, data: TableSource, env_col: EnvCol = None, **table: Unpack[TableOptions]
) -> Scores:
    """Give each row of a table its score on each latent.

    `run` is a latent run, as a folder or as the result of `discover`, and the scores are on its
    scale. Its table flags are the defaults. Any other graph with latents, such as a lavaan model,
    is first fitted to this table. Raises `InputError` if there is no latent to score.
    """
    for name in (name for name in NOT_FOR_SCORES if table.get(name) is not None):
        raise InputError(f"score takes no `{name}`: every row is scored, on the model's columns.")
    given = GraphInput(run, beside=data)
    saved, identifier = given.run, None
    model = saved and (saved_scorer(saved) or saved_image_model(saved))
    if model and not model.latents:
        raise InputError("The run found no latent to score.")
    if isinstance(model, ImageModel):
        Scope(image_shape=model.shape).check(table)
    if saved and model:
        check_fixed(saved, table)
        identifier = saved.report.get("identifier")
    own: Any = {key: value for key, value in table.items() if not (model and key in FIXED)}
    with opened_like(
        saved, data, env_col, own, (*OF_OLD_ROWS, *NOT_FOR_SCORES, *(FIXED if model else ()))
    ) as source:
        if not isinstance(source.table, OpenTable):
            raise InputError("Give score the table itself, not the result of read_table.")
        notes = list(source.notes)
        if not model:
            graph = given.graph(table.get("encoding"))
            model = _fitted(graph, source, source.table, notes, is_run=saved is not None)
        env_col = None if source.env_col is None else ",".join(as_texts(source.env_col))
        found = score_table(model, source.table, env_col, source.options, identifier)
    notes += [*source.table.notes, *found.notes]
    return Scores(
        found.labels.join(found.scores),
        messages(notes, warnings=False),
        messages(notes, warnings=True),
    )


def _fitted(
    graph: Graph, source: Inherited, table: OpenTable, notes: list[Note], is_run: bool
) -> Scorer:
    graph, told = in_terms_of(graph, table.header)
    notes += graph.notes
    if not named_latents(graph):
        raise InputError(
            "The graph has no latent to score. Use a run of `dicd discover --model latent` that"
            " found some, or a lavaan model."
        )
    dataset = as_dataset(
        table, source.env_col, source.options, measured_nodes(graph), apart=graph.nodes
    )
    if isinstance(found := factor_model(graph, place_graph(graph, dataset), dataset), str):
        raise InputError(f"No scores can be given: {found}.")
    message = "The graph was fitted to this table. " + (
        "The run holds no scale of its own: for one, run `dicd discover` again with enough time."
        if is_run
        else "For a run's own scale, give its folder."
    )
    fit = note("fitted-afresh", f"{message} {findings.fit_sentences(found.indices)}")
    notes += [
        *told,
        *(x for x in dataset.note_records if x.is_warning),
        fit,
        *findings.describe(found),
    ]
    return found.scorer
