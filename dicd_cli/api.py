"""`discover`, and the one pipeline behind it and its command.

    read the table -> learn a graph -> fit the model -> judge the arrows -> resample -> report

The stages after reading are in `stages/`. They know a learner only by its entry in the registry.
"""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, Unpack

from dicd_cli.choices import DEFAULT_SEED, Confounders, Method, Model, Units
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import EnvCol, TableOptions
from dicd_cli.data.pixels import ImageShape
from dicd_cli.data.selection import Patterns, parse_groups
from dicd_cli.deadlines import within
from dicd_cli.discovery import Discovery
from dicd_cli.errors import InputError
from dicd_cli.files import PathLike, is_stdin
from dicd_cli.graph.factors import in_terms_of
from dicd_cli.graph.graph import distances_to_columns, named_latents
from dicd_cli.graph.knowledge import Arrows, KnowledgeSource, TargetSource, Tiers
from dicd_cli.io.loading import load_graph
from dicd_cli.io.run_folder import (
    IMAGE_MODEL,
    LABELLED_SCORES,
    LAVAAN,
    MODEL,
    NORMS,
    SCORER,
    SCORES,
)
from dicd_cli.io.sheet import CONFOUNDERS, EFFECTS, LOADINGS, SHARED_PARENTS, SHIFTS
from dicd_cli.io.tables.reader import as_dataset, opened
from dicd_cli.io.tables.sources import OpenTable, TableSource
from dicd_cli.io.targets import read_targets
from dicd_cli.learners.bootstrap import check_worker
from dicd_cli.learners.contract import Monitor, Progress, ProgressCallback
from dicd_cli.learners.registry import Learner, choose_learner
from dicd_cli.learners.settings import Settings
from dicd_cli.learners.tasks import Tasks
from dicd_cli.notes import Note
from dicd_cli.parallel import on_cluster
from dicd_cli.row_scores import score_dataset, score_table
from dicd_cli.stages.edges import EdgeRun
from dicd_cli.stages.latents import LatentRun
from dicd_cli.wording import abridged, printable, quoted

# Reading is outside the time limit, but stops refining its imputations after this share of it.
_SHARE_FOR_GAPS = 0.5


def discover(
    data: "TableSource | Dataset",
    env_col: EnvCol = None,
    *,
    model: Model = "linear",
    method: Method = "refined",
    units: Units | None = None,
    restarts: int | None = None,
    sparsity: float | None = None,
    hidden: int | Sequence[int] | None = None,
    latents: int | Sequence[int] | None = None,
    names: PathLike | None = None,
    image_shape: ImageShape | None = None,
    l1: float | None = None,
    l2: float | None = None,
    invariance: float | None = None,
    threshold: float | None = None,
    min_strength: float | None = None,
    confounders: Confounders | None = None,
    forbid: Arrows | None = None,
    require: Arrows | None = None,
    root: Patterns | None = None,
    outcome: Patterns | None = None,
    tiers: Tiers | None = None,
    knowledge: KnowledgeSource | None = None,
    targets: TargetSource | None = None,
    bootstrap: int | None = None,
    min_support: float | None = None,
    time_limit: float | None = None,
    device: str = "auto",
    seed: int = DEFAULT_SEED,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
    **table: Unpack[TableOptions],
) -> Discovery:
    """Learn a causal graph from a DataFrame, files or a folder, or the result of `read_table`.

    The arguments are the flags of `dicd discover`, and None takes the method's default.
    `table` holds the keyword arguments of `read_table`. `progress` is called now and then during
    the fit. Raises `InputError` for a bad table or argument, and `FitError` if the fit fails.
    """
    return run_pipeline(locals(), table, progress or (lambda _: None))


class Observer(Protocol):
    """Hears of the early stages, and may end the run by raising an error."""

    def opened(self, files: Sequence[str]) -> None:
        """The table is open. A run folder would get these files beside the graph's."""

    def read(self, dataset: Dataset, notes: Sequence[Note]) -> None: ...


def run_pipeline(
    arguments: Mapping[str, Any],
    table: TableOptions,
    progress: ProgressCallback,
    observer: Observer | None = None,
) -> Discovery:
    """`arguments` are those of `discover`, by name."""
    data, for_images = arguments["data"], arguments["image_shape"] is not None
    learner = choose_learner(arguments["model"], arguments["method"], for_images)
    settings = learner.configure(arguments)
    if parse_groups(table.get("group")) or (isinstance(data, Dataset) and data.groups):
        learner.check_takes("group")
    scope = replace(learner.scope, image_shape=settings.stated_image())
    scope.check(table)

    def reading(done: int, total: int) -> None:
        if total > 1:
            progress(Progress("Reading", done, total))

    with on_cluster(arguments["scheduler"]) as cluster, ExitStack() as while_open:
        if cluster and settings.bootstrap:
            cluster.check_workers(partial(check_worker, learner, settings))
        source = while_open.enter_context(opened(data, table))
        if observer:
            observer.opened(_files_of(learner, settings))
        knowledge = settings.stated_knowledge()
        targets = read_targets(settings.stated_targets(), arguments["env_col"])
        latent_names = _latent_names(settings.stated_names(), source, table.get("encoding"))
        known = tuple(pattern for names in knowledge.names for pattern in names.patterns)
        scope = replace(scope, known=known)
        with within(_SHARE_FOR_GAPS * (settings.time_limit or math.inf)) as imputing:
            dataset = as_dataset(source, arguments["env_col"], table, None, reading, scope)
        if not learner.finds_latents:  # Scores take a second pass, over every row.
            while_open.close()
        dataset = replace(dataset, narrowed=None)  # or each resample would be sent the table too
        learner.check_size(len(dataset.variables))
        monitor = Monitor(settings.time_limit, progress)
        monitor.skipped += ["gaps"] * imputing.has_cut
        with monitor.stage("read"):
            tasks = Tasks.of(dataset, knowledge, targets, latent_names)
        monitor.seconds["read"] += dataset.seconds_to_read
        run = (LatentRun if learner.finds_latents else EdgeRun)(
            learner, settings, tasks, monitor, _name_of(data)
        )
        if observer:
            observer.read(dataset, run.notes)
        if not isinstance(run, LatentRun):
            return run.finish()
        if isinstance(source, Dataset):
            return run.finish(lambda model: score_dataset(model, dataset))
        return run.finish(lambda model: score_table(model, source, dataset.env_col, table))


def _name_of(data: "TableSource | Dataset") -> str | None:
    """Enough to tell the table by, in a report that is handed on: not the whole path."""
    given = data if isinstance(data, list | tuple) else [data]
    files = (x for x in given if isinstance(x, str | os.PathLike) and not is_stdin(x))
    paths = [path for path in map(Path, files) if path.name and not path.is_fifo()]
    ends = [[x for x in path.parts[-2:] if x not in (path.anchor, "..")] for path in paths]
    return printable(abridged(list(map("/".join, ends)), most=2)) or None


def _latent_names(
    path: PathLike | None, source: OpenTable | Dataset, encoding: str | None
) -> dict[str, set[str]]:
    """The latents of the file of `--names`, each with the columns below it."""
    if path is None:
        return {}
    header = source.columns if isinstance(source, Dataset) else source.header
    graph = in_terms_of(load_graph(path, encoding=encoding), header)[0]
    below = distances_to_columns(graph, named_latents(graph))
    if {column for own in below.values() for column in own}.isdisjoint(header):
        raise InputError(
            f"--names {quoted(path)} has no latent above any of the table's columns. It takes a"
            " lavaan model, with lines such as f =~ x1 + x2 + x3."
        )
    return {name: set(own) for name, own in below.items()}


def _files_of(learner: Learner, settings: Settings) -> list[str]:
    if learner.gives_image_model:
        return [IMAGE_MODEL, SCORES, LABELLED_SCORES]
    if learner.finds_latents:
        own = [SCORES, LABELLED_SCORES, SCORER, LAVAAN, LOADINGS, SHIFTS, EFFECTS]
        return [MODEL, NORMS, *own, *[SHARED_PARENTS] * bool(settings.bootstrap)]
    effects = [EFFECTS] * (learner.links == "linear")
    return [MODEL, NORMS, SHIFTS, *effects, *[CONFOUNDERS] * learner.takes("confounders")]
