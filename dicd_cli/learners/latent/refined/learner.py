"""Find the hierarchy by rank tests on the CPU, and then fit the VAE on it."""

import math
import time
from collections.abc import Callable

import numpy as np

from dicd_cli.data.dataset import Dataset
from dicd_cli.learners.contract import Fit, Progress, ProgressCallback, Stage, Task
from dicd_cli.learners.latent.advice import IF_NOT_FINITE, SMALLER
from dicd_cli.learners.latent.columns import check_size
from dicd_cli.learners.latent.refined.search import MOST_ROWS, Structure, search
from dicd_cli.learners.latent.settings import LatentSettings
from dicd_cli.learners.latent.summary import summarise
from dicd_cli.learners.latent.ties import Ranked, rank_table

_APPROXIMATE = (
    "No hierarchy fits these columns exactly, as is usual for real measurements. This one is an"
    " approximation, which leaves out finer splits and small second parents. --latents sets"
    " another number of latents."
)
_APPROXIMATE_AS_TOLD = "The hierarchy with these --latents does not fit the columns exactly."


def learn(task: Task, settings: LatentSettings, progress: ProgressCallback) -> Fit:
    check_size(task.dataset, settings.latents)
    return (_edges_alone if task.is_resample else _whole_fit)(task.dataset, settings, progress)


def _edges_alone(dataset: Dataset, settings: LatentSettings, progress: ProgressCallback) -> Fit:
    """The VAE changes no edge, so a resample does without it, and without torch."""
    deadline = time.monotonic() + (settings.time_limit or math.inf)
    timed_out = False

    def has_time() -> bool:
        nonlocal timed_out
        timed_out = time.monotonic() > deadline
        return not timed_out

    hierarchy = _search(rank_table(dataset), settings, progress, has_time).hierarchy
    graph = hierarchy.graph([mask.astype(float) for mask in hierarchy.masks])
    return Fit(graph, converged=not timed_out, timed_out=timed_out, device="cpu")


def _whole_fit(dataset: Dataset, settings: LatentSettings, progress: ProgressCallback) -> Fit:
    loading = time.perf_counter()
    from dicd_cli.learners.devices import working_on
    from dicd_cli.learners.latent.blurring import blur
    from dicd_cli.learners.latent.readout import Readout
    from dicd_cli.learners.latent.refined.fitting import fit_vae
    from dicd_cli.learners.loop import Loop

    started = time.perf_counter()
    loop = Loop(settings.time_limit, progress, IF_NOT_FINITE)
    ranked = rank_table(dataset)
    found = _search(ranked, settings, progress, loop.has_time)
    searched = time.perf_counter()

    with working_on(settings.torch_device(), SMALLER) as device:
        readout = Readout.without_latents(len(dataset.values))
        if found.layers:
            table = blur(ranked.normal_scores(), dataset.environment_of_row, ranked.kept_rows)
            readout = fit_vae(found.hierarchy, table, settings.seed, device, loop)
    graph = found.hierarchy.graph(readout.strengths)
    doubts = [*ranked.doubts(found.hierarchy), *found.doubts]
    summary = summarise(found.hierarchy, graph, doubts, readout.falling, ranked.free_rows)
    calibration = _calibration(found, min(len(ranked.kept_rows), MOST_ROWS))
    return Fit(
        graph,
        converged=not loop.timed_out,
        timed_out=loop.timed_out,
        device=str(device),
        details={**summary.details, **calibration, **readout.details},
        setup_seconds=started - loading,
        notes=(*ranked.notes(), *summary.notes, *_notes(found, ranked, settings)),
        scores=readout.scores,
        stages={
            "structure": Stage("cpu", searched - started),
            "vae": Stage(str(device), time.perf_counter() - searched),
        },
    )


def _search(
    ranked: Ranked,
    settings: LatentSettings,
    progress: ProgressCallback,
    has_time: Callable[[], bool],
) -> Structure:
    def tick(done: int, total: int) -> bool:
        progress(Progress("Testing ranks", done, total))
        return has_time()

    rows = ranked.kept_rows
    sample = np.random.default_rng(settings.seed).permutation(rows)[:MOST_ROWS]
    free_rows = ranked.free_rows * len(sample) // len(rows)
    ranks = ranked.evened()[:, sample]
    return search(ranked.dataset.columns, ranks, free_rows, settings.latents or (), tick)


def _calibration(found: Structure, rows: int) -> dict[str, object]:
    return {
        "rows_searched": rows,
        "exact": all(layer.exact for layer in found.layers),
        "cut_scales": [round(layer.scale, 2) for layer in found.layers],
    }


def _notes(found: Structure, ranked: Ranked, settings: LatentSettings) -> list[str]:
    approximate = _APPROXIMATE_AS_TOLD if settings.latents else _APPROXIMATE
    notes = [approximate] * (not all(layer.exact for layer in found.layers))
    if len(ranked.kept_rows) > MOST_ROWS:
        notes.append(f"The search for the structure used a sample of {MOST_ROWS:,} rows.")
    return notes
