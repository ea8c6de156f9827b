"""`discover`: from a table to a graph and the report of how it was found."""

from collections.abc import Sequence
from typing import Unpack

from dicd_cli.choices import DEFAULT_SEED, Method, Model, Units
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import EnvCol, TableOptions, check_option_names
from dicd_cli.data.selection import Patterns, parse_groups
from dicd_cli.graph.knowledge import Arrows, KnowledgeSource
from dicd_cli.io.tables.reader import opened
from dicd_cli.io.tables.sources import TableSource
from dicd_cli.learners.contract import ProgressCallback
from dicd_cli.learners.registry import choose_learner, fit_arguments
from dicd_cli.outcome import Discovery
from dicd_cli.parallel import on_cluster
from dicd_cli.run import Run, read_for_run, set_task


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
    l1: float | None = None,
    l2: float | None = None,
    invariance: float | None = None,
    threshold: float | None = None,
    min_strength: float | None = None,
    forbid: Arrows | None = None,
    require: Arrows | None = None,
    root: Patterns | None = None,
    outcome: Patterns | None = None,
    knowledge: KnowledgeSource | None = None,
    bootstrap: int | None = None,
    min_support: float | None = None,
    time_limit: float | None = None,
    device: str = "auto",
    seed: int = DEFAULT_SEED,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
    **table: Unpack[TableOptions],
) -> Discovery:
    """Learn a causal graph from a DataFrame, CSV or Parquet files, or the result of `read_table`.

    The arguments are the flags of `dicd discover`, and None takes the method's default.
    `table` holds the keyword arguments of `read_table`. `progress` is called now and then during
    the fit. Raises `InputError` for a bad table or argument, and `FitError` if the fit fails.
    """
    learner = choose_learner(model, method, fit_arguments(locals()))
    check_option_names(table, "discover")
    if parse_groups(table.get("group")) or (isinstance(data, Dataset) and data.groups):
        learner.check_takes_groups()
    progress = progress or (lambda _: None)
    with on_cluster(scheduler):
        with opened(data, table) as source:
            task = set_task(learner, read_for_run(source, env_col, table, progress))
        return Run(learner, task, progress).finish()
