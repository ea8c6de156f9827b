"""Fit the slides' objective from several starts, and keep the graph of the best."""

import numpy as np

from dicd_cli.learners.devices import working_on
from dicd_cli.learners.latent.advice import IF_NOT_FINITE, SMALLER
from dicd_cli.learners.latent.columns import check_size, quantiles, standardised
from dicd_cli.learners.latent.dependence import find_dependent
from dicd_cli.learners.latent.hierarchy import Hierarchy
from dicd_cli.learners.latent.published.masks import compact, fingerprint
from dicd_cli.learners.latent.published.objective import Objective
from dicd_cli.learners.latent.published.restarts import Restarts
from dicd_cli.learners.latent.readout import Readout, Trained, read_out
from dicd_cli.learners.latent.settings import PublishedLatentSettings
from dicd_cli.learners.latent.summary import summarise
from dicd_cli.learners.latent.training import Trainer
from dicd_cli.learners.latent.vae import Vae
from dicd_cli.learners.loop import Loop
from dicd_cli.learners.result import Fit, ProgressCallback
from dicd_cli.learners.task import Task
from dicd_cli.wording import counted

_HIDDEN = 32


def learn(task: Task, settings: PublishedLatentSettings, progress: ProgressCallback) -> Fit:
    dataset = task.dataset
    check_size(dataset, settings.latents)
    columns = len(dataset.columns)
    sizes = settings.latents or tuple(filter(None, (columns // 2, columns // 4)))
    loop = Loop(settings.time_limit, progress, IF_NOT_FINITE)
    # On raw columns that saturate, a Gaussian likelihood pays most for copying one into a latent.
    ranks = quantiles(dataset.values.T, dataset.environment_of_row)
    values = standardised(ranks, dataset.environment_of_row)
    dependent = find_dependent(values, int(dataset.moments.free_rows))
    smaller = f"{SMALLER}, smaller layers with --latents or fewer --restarts"
    with working_on(settings.torch_device(), smaller) as device:
        vae = Vae((columns, *sizes), 1 + settings.restarts, _HIDDEN)
        trainer = Trainer(vae, values, settings.seed, device)
        run = Restarts(trainer, Objective(vae, settings.l1), dependent, loop)
        run.train()
        losses = run.losses(settings.l1)
        loop.check_finite(losses.min())
        best = int(losses.argmin())
        masks, used = compact(run.repaired()[best])
        hierarchy = Hierarchy(dataset.columns, masks)
        readout = Readout([], np.empty((values.shape[1], 0)), {})
        if hierarchy.masks:
            trained = Trained(run.parameters, run.frozen(), best, used)
            readout = read_out(trainer, trained, hierarchy, values)

    repairs = run.count_repairs(best)
    graphs = list(map(fingerprint, run.repaired()))
    agreeing = graphs.count(graphs[best])
    summary = summarise(hierarchy, _doubts(agreeing, vae.restarts))
    details = {
        "sizes_allowed": list(sizes),
        "repaired_edges": repairs,
        "restart_losses": sorted(round(float(loss), 4) for loss in losses),
        "restarts_agreeing": agreeing,
    }
    return Fit(
        hierarchy.graph(readout.strengths),
        converged=not loop.timed_out,
        timed_out=loop.timed_out,
        device=str(device),
        details={**summary.details, **details, **readout.details},
        notes=(*_notes(settings, sizes, repairs), *summary.notes),
        scores=readout.scores,
    )


def _doubts(agreeing: int, fits: int) -> list[str]:
    return [f"Only the best of {fits} fits found this graph."] * (agreeing == 1 < fits)


def _notes(settings: PublishedLatentSettings, sizes: tuple[int, ...], repairs: int) -> list[str]:
    notes = []
    if settings.latents is None:
        notes.append(
            f"No --latents was given, so the layers may hold {' and '.join(map(str, sizes))}"
            " latents: a half and a quarter of the columns. This method is poor at finding"
            " their number, which --method refined does."
        )
    if repairs:
        notes.append(
            "The learned masks left a latent with under two pure children, and were repaired by"
            f" changing {counted(repairs, 'edge')}."
        )
    return notes
