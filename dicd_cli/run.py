"""One run of a learner: the fit, all that is then asked of its graph, and the report."""

import math
import platform
import time
from dataclasses import asdict
from importlib import metadata
from typing import TYPE_CHECKING, Any

import numpy as np

from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import EnvCol, TableOptions
from dicd_cli.graph.constraints import refuse_left_out, resolve
from dicd_cli.graph.latents import named_latents
from dicd_cli.io.run_folder import EFFECTS, SCORES, SHARED_PARENTS, SHIFTS
from dicd_cli.io.sheet import Sheet
from dicd_cli.io.tables.reader import as_dataset
from dicd_cli.io.tables.sources import OpenTable
from dicd_cli.learners.bootstrap import assess_stability
from dicd_cli.learners.contract import Fit, Progress, ProgressCallback, Stage, Task
from dicd_cli.learners.evidence import (
    describe_directions,
    describe_knowledge,
    directions_note,
    mark_directions,
    resistance_warnings,
)
from dicd_cli.learners.registry import Learner
from dicd_cli.model.changes import find_changes
from dicd_cli.notes import messages, note, warning
from dicd_cli.outcome import Discovery
from dicd_cli.version import __version__

if TYPE_CHECKING:
    import pandas as pd

_LIBRARIES = ("numba", "numpy", "pandas", "pyarrow", "scipy", "torch")

TIME_LIMIT_WARNING = "--time-limit stopped the fit. This is the best graph so far."


def files_beside_the_graph(learner: Learner) -> list[str]:
    if learner.model == "latent":
        return [SCORES, *[SHARED_PARENTS] * bool(learner.settings.bootstrap)]
    return [SHIFTS, *[EFFECTS] * (learner.model == "linear")]


def read_for_run(
    table: OpenTable | Dataset,
    env_col: EnvCol,
    options: TableOptions,
    progress: ProgressCallback,
) -> Dataset:
    def tell(done: int, total: int) -> None:
        if total > 1:
            progress(Progress("Reading", done, total))

    return as_dataset(table, env_col, options, progress=tell)


def set_task(learner: Learner, dataset: Dataset) -> Task:
    """Raises `InputError` for knowledge that does not suit the dataset, or contradicts itself."""
    learner.check_takes_variables(len(dataset.variables))
    environments = [each.name for each in dataset.environments]
    knowledge = learner.settings.stated_knowledge()
    refuse_left_out(knowledge, dataset.variables, dataset.left_out)
    return Task(dataset, resolve(knowledge, dataset.variables, environments))


class Run:
    """What the stages have gathered so far."""

    def __init__(self, learner: Learner, task: Task, progress: ProgressCallback) -> None:
        self._learner, self._task, self._progress = learner, task, progress
        self._notes = list(task.dataset.notes_for(learner.model))
        self._warnings = list(task.dataset.warnings_for(learner.model, learner.method))
        self._stages = {"read": Stage("cpu", task.dataset.seconds_to_read)}
        self._sheets: dict[str, Sheet] = {}
        self._details: dict[str, Any] = {}

    def finish(self) -> Discovery:
        fit, deadline = self._fit()
        self._graph, self._converged = mark_directions(fit, self._task), fit.converged
        if self._learner.settings.bootstrap:
            self._resample(fit, deadline)
        if self._learner.model != "latent":
            self._notes += [directions_note(self._graph, fit, self._task)] * bool(self._graph.edges)
            self._compare_environments()
        return Discovery(
            self._graph,
            self._converged,
            tuple(self._notes),
            tuple(self._warnings),
            self._report(fit),
            _scores(self._task.dataset, fit),
            self._sheets,
        )

    def _fit(self) -> tuple[Fit, float]:
        """With the `time.time` at which the time limit ends."""
        settings, started = self._learner.settings, time.perf_counter()
        learn = self._learner.load()
        loaded = time.perf_counter()
        fit = learn(self._task, settings, self._progress)
        working = time.perf_counter() - loaded - fit.setup_seconds
        later = sum(stage.seconds for stage in fit.later_stages.values())
        self._setup_seconds = loaded - started + fit.setup_seconds
        self._stages |= {
            "fit": Stage(fit.device, working - later),
            **fit.stages,
            **fit.later_stages,
        }
        said = [note("fit", each) if isinstance(each, str) else each for each in fit.notes]
        said += [warning("fit", each) if isinstance(each, str) else each for each in fit.warnings]
        self._notes += messages(said, warnings=False)
        self._warnings += [TIME_LIMIT_WARNING] * fit.timed_out
        self._warnings += [*messages(said, warnings=True), *resistance_warnings(fit.resisted)]
        return fit, time.time() + (settings.time_limit or math.inf) - working

    def _resample(self, fit: Fit, deadline: float) -> None:
        started, on_gpu = time.perf_counter(), fit.device != "cpu"
        found = assess_stability(
            self._learner, self._task, self._graph, on_gpu, deadline, self._progress
        )
        self._graph, self._details["bootstrap"] = found.graph, found.details
        self._converged &= not found.warnings
        self._notes += found.notes
        self._warnings += found.warnings
        if found.shared_parents is not None:
            columns, shares = self._task.dataset.columns, found.shared_parents.tolist()
            self._sheets[SHARED_PARENTS] = {"": columns, **dict(zip(columns, shares, strict=True))}
        self._stages["bootstrap"] = Stage(fit.device, time.perf_counter() - started)

    def _compare_environments(self) -> None:
        started, linear = time.perf_counter(), self._learner.model == "linear"
        changes = find_changes(self._task.dataset, self._graph, linear=linear)
        self._graph, self._sheets[SHIFTS] = changes.graph, changes.shifts
        if changes.effects is not None:
            self._sheets[EFFECTS] = changes.effects
        self._notes += changes.notes
        self._stages["shifts"] = Stage("cpu", time.perf_counter() - started)

    def _report(self, fit: Fit) -> dict[str, Any]:
        seconds = {name: stage.seconds for name, stage in self._stages.items()}
        return {
            **_describe(self._learner, self._task.dataset),
            "edges": len(self._graph.edges),
            "fit": dict(fit.details),
            "directions": describe_directions(self._graph, fit, self._task),
            "knowledge": describe_knowledge(self._task.constraints, fit.resisted),
            **self._details,
            "devices": {name: stage.device for name, stage in self._stages.items()},
            "notes": list(self._notes),
            "warnings": list(self._warnings),
            "converged": self._converged,
            "seconds": {
                name: round(value, 4)
                for name, value in {"setup": self._setup_seconds, **seconds}.items()
            },
        }


def _scores(dataset: Dataset, fit: Fit) -> "pd.DataFrame | None":
    if fit.scores is None:
        return None
    import pandas as pd

    scores = np.full((dataset.source_rows, fit.scores.shape[1]), np.nan)
    scores[dataset.places] = fit.scores
    return pd.DataFrame(scores, columns=list(named_latents(fit.graph)))


def _describe(learner: Learner, dataset: Dataset) -> dict[str, Any]:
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
        "rows_used": dataset.rows_used,
        "rows_sampled": len(dataset.values),
        "rows_dropped": dataset.rows_dropped,
        "environments": [asdict(each) for each in dataset.environments + dataset.lost_environments],
    }
