"""Fitting again on resampled rows, as joblib tasks."""

import time
from contextlib import closing
from dataclasses import replace

import numpy as np

from dicd_cli.errors import DicdError
from dicd_cli.graphs.graph import Graph
from dicd_cli.learners.registry import Learner
from dicd_cli.learners.result import Progress, ProgressCallback
from dicd_cli.learners.task import Task
from dicd_cli.parallel import run_tasks
from dicd_cli.tables.resampling import resample


def fit_resamples(
    learner: Learner, task: Task, on_gpu: bool, deadline: float, progress: ProgressCallback
) -> list[Graph]:
    """Those that end before `deadline`, a `time.time`. Each is seeded by its number."""
    count = learner.settings.bootstrap
    jobs = [(learner, task, number, deadline) for number in range(count)]
    graphs: list[Graph] = []
    progress(Progress("Resampling", 0, count))
    # Fits that share one GPU would only queue for it, and each would take its memory.
    with closing(run_tasks(_fit_one, jobs, 1 if on_gpu else count)) as results:
        for graph in filter(None, results):
            graphs.append(graph)
            progress(Progress("Resampling", len(graphs), count))
    return graphs


def _fit_one(learner: Learner, task: Task, number: int, deadline: float) -> Graph | None:
    """None if the time runs out."""
    if time.time() >= deadline:
        return None
    learn, settings = learner.load(), learner.settings
    rng = np.random.default_rng([settings.seed, number])
    dataset = resample(task.dataset, rng, repeats=settings.takes_repeated_rows)
    if len(dataset.variables) < 2:
        return Graph(dataset.variables, ())
    if (seconds_left := deadline - time.time()) <= 0:
        return None
    settings = replace(
        settings,
        seed=int(rng.integers(2**31)),
        time_limit=None if settings.time_limit is None else seconds_left,
    )
    resampled = Task(dataset, task.constraints.among(dataset.variables), is_resample=True)
    try:
        fit = learn(resampled, settings, lambda _: None)
    except DicdError as error:
        rows = len(dataset.values)
        raise type(error)(f"--bootstrap failed on a resample of {rows:,} rows. {error}") from error
    return None if fit.timed_out else fit.graph
