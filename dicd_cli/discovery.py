"""From a table to a graph and the report of how it was found."""

import platform
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib import metadata
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from dicd_cli.choices import DEFAULT_SEED, Method, Model, Units
from dicd_cli.errors import InputError
from dicd_cli.files import PathLike
from dicd_cli.graphs.constraints import Constraints
from dicd_cli.graphs.graph import Graph
from dicd_cli.graphs.layers import named_latents
from dicd_cli.graphs.run_folder import SCORES, write_run
from dicd_cli.learners.registry import Learner, choose_learner
from dicd_cli.learners.result import Fit, ProgressCallback
from dicd_cli.learners.task import Task
from dicd_cli.tables.dataset import Dataset
from dicd_cli.tables.groups import parse_groups
from dicd_cli.tables.options import TableOptions, given_options
from dicd_cli.tables.reader import read_table
from dicd_cli.tables.sources import TableSource
from dicd_cli.version import __version__

if TYPE_CHECKING:
    import pandas as pd

_LIBRARIES = ("numba", "numpy", "pandas", "pyarrow", "scipy", "torch")

TIME_LIMIT_WARNING = "--time-limit stopped the fit. This is the best graph so far."


@dataclass(frozen=True, eq=False)
class Discovery:
    """An acyclic graph. The notes and warnings include those of the dataset."""

    graph: Graph
    converged: bool
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    report: dict[str, Any]  # what report.json holds, less its version and its list of files
    latent_scores: "pd.DataFrame | None" = None  # a row for each of the table's, NaN if dropped

    def save(self, folder: PathLike) -> None:
        """Write a run folder, as `dicd discover --out` does."""
        others = {}
        if (scores := self.latent_scores) is not None:
            # A Parquet file without any column would have no rows either.
            others[SCORES] = scores.to_parquet(index=scores.columns.empty)
        write_run(folder, self.graph, self.report, others)


def discover(
    data: "TableSource | Dataset",
    env_col: str | None = None,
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
    time_limit: float | None = None,
    device: str = "auto",
    seed: int = DEFAULT_SEED,
    progress: ProgressCallback | None = None,
    **table: Unpack[TableOptions],
) -> Discovery:
    """Learn a causal graph from a DataFrame, a CSV or Parquet file, or the result of `read_table`.

    The arguments are the flags of `dicd discover`, and None takes the method's default.
    `table` holds the keyword arguments of `read_table`. `progress` is called now and then during
    the fit. Raises `InputError` for a bad table or argument, and `FitError` if the fit fails.
    """
    arguments = {
        "units": units,
        "restarts": restarts,
        "sparsity": sparsity,
        "hidden": hidden,
        "latents": latents,
        "l1": l1,
        "l2": l2,
        "invariance": invariance,
        "threshold": threshold,
        "time_limit": time_limit,
        "device": device,
        "seed": seed,
    }
    learner = choose_learner(model, method, arguments)
    given = given_options(table, "discover")
    if parse_groups(table.get("group")) or (isinstance(data, Dataset) and data.groups):
        learner.check_takes_groups()
    if not isinstance(data, Dataset):
        data = read_table(data, env_col, **table)
    elif env_col not in (None, data.env_col) or given:
        names = ", ".join(given) or "env_col"
        raise InputError(f"A Dataset is already read. Give {names} to read_table.")
    return run_learner(learner, data, progress or (lambda _: None))


def run_learner(learner: Learner, dataset: Dataset, progress: ProgressCallback) -> Discovery:
    started = time.perf_counter()
    learn = learner.load()
    loaded = time.perf_counter()
    constraints = Constraints.none(dataset.variables, len(dataset.environments))
    fit = learn(Task(dataset, constraints), learner.settings, progress)
    seconds = {
        "read": dataset.seconds_to_read,
        "setup": loaded - started + fit.setup_seconds,
        "fit": time.perf_counter() - loaded - fit.setup_seconds,
        **{name: stage.seconds for name, stage in fit.stages.items()},
    }
    notes = (*dataset.notes, *fit.notes)
    of_table = dataset.warnings_for(learner.model, learner.method)
    warnings = (*of_table, *[TIME_LIMIT_WARNING] * fit.timed_out, *fit.warnings)
    report = {
        **_describe(learner, dataset, fit),
        "notes": list(notes),
        "warnings": list(warnings),
        "converged": fit.converged,
        "seconds": {stage: round(value, 4) for stage, value in seconds.items()},
    }
    return Discovery(fit.graph, fit.converged, notes, warnings, report, _scores(dataset, fit))


def _scores(dataset: Dataset, fit: Fit) -> "pd.DataFrame | None":
    if fit.scores is None:
        return None
    import pandas as pd

    scores = np.full((len(dataset.is_used), fit.scores.shape[1]), np.nan)
    scores[dataset.is_used] = fit.scores
    return pd.DataFrame(scores, columns=list(named_latents(fit.graph)))


def _describe(learner: Learner, dataset: Dataset, fit: Fit) -> dict[str, Any]:
    return {
        "settings": {
            "model": learner.model,
            "method": learner.method,
            "env_col": dataset.env_col,
            **asdict(dataset.settings),
            **asdict(learner.settings),
        },
        "versions": {
            "dicd": __version__,
            "python": platform.python_version(),
            **{library: metadata.version(library) for library in _LIBRARIES},
        },
        "columns": list(dataset.columns),
        "groups": {name: list(columns) for name, columns in dataset.groups.items()},
        "rows_used": len(dataset.values),
        "rows_dropped": dataset.rows_dropped,
        "environments": [asdict(each) for each in dataset.environments + dataset.lost_environments],
        "edges": len(fit.graph.edges),
        "fit": dict(fit.details),
        "devices": {
            "read": "cpu",
            "fit": fit.device,
            **{name: stage.device for name, stage in fit.stages.items()},
        },
    }
