"""Fit the slides' objective from several starts, and keep the graph of the best."""

from dicd_cli.learners.contract import Fit, ProgressCallback, Task
from dicd_cli.learners.devices import working_on
from dicd_cli.learners.latent.advice import IF_NOT_FINITE, SMALLER
from dicd_cli.learners.latent.blurring import blur
from dicd_cli.learners.latent.columns import check_size, standardised
from dicd_cli.learners.latent.dependence import find_dependent
from dicd_cli.learners.latent.hierarchy import Hierarchy
from dicd_cli.learners.latent.posterior import Trained
from dicd_cli.learners.latent.published.masks import compact, fingerprint
from dicd_cli.learners.latent.published.objective import Objective
from dicd_cli.learners.latent.published.restarts import Restarts
from dicd_cli.learners.latent.readout import Readout, read_out
from dicd_cli.learners.latent.settings import PublishedLatentSettings
from dicd_cli.learners.latent.summary import summarise
from dicd_cli.learners.latent.ties import rank_table
from dicd_cli.learners.latent.training import Trainer
from dicd_cli.learners.latent.vae import Vae
from dicd_cli.learners.loop import Loop
from dicd_cli.wording import counted

_HIDDEN = 32


def learn(task: Task, settings: PublishedLatentSettings, progress: ProgressCallback) -> Fit:
    dataset = task.dataset
    check_size(dataset, settings.latents)
    columns = len(dataset.columns)
    sizes = settings.latents or tuple(filter(None, (columns // 2, columns // 4)))
    loop = Loop(settings.time_limit, progress, IF_NOT_FINITE)
    # On raw columns that saturate, a Gaussian likelihood pays most for copying one into a latent.
    ranked = rank_table(dataset)
    values = ranked.evened()
    dependent = find_dependent(standardised(values[:, ranked.kept_rows]), ranked.free_rows)
    table = blur(values, dataset.environment_of_row, ranked.kept_rows)
    smaller = f"{SMALLER}, smaller layers with --latents or fewer --restarts"
    with working_on(settings.torch_device(), smaller) as device:
        vae = Vae((columns, *sizes), 1 + settings.restarts, _HIDDEN)
        trainer = Trainer(vae, table, settings.seed, device)
        run = Restarts(trainer, Objective(vae, settings.l1), dependent, loop)
        run.train()
        losses = run.losses(settings.l1)
        loop.check_finite(losses.min())
        best = int(losses.argmin())
        masks, used = compact(run.repaired()[best])
        hierarchy = Hierarchy(dataset.columns, masks)
        readout = Readout.without_latents(len(dataset.values))
        if hierarchy.masks:
            trained = Trained(run.parameters, run.frozen(), best, used)
            readout = read_out(trainer, trained, hierarchy, table.values)

    repairs = run.count_repairs(best)
    graphs = list(map(fingerprint, run.repaired()))
    agreeing = graphs.count(graphs[best])
    graph = hierarchy.graph(readout.strengths)
    doubts = [*_doubts(agreeing, vae.restarts), *ranked.doubts(hierarchy)]
    summary = summarise(hierarchy, graph, doubts, readout.falling, ranked.free_rows)
    details = {
        "sizes_allowed": list(sizes),
        "repaired_edges": repairs,
        "restart_losses": sorted(round(float(loss), 4) for loss in losses),
        "restarts_agreeing": agreeing,
    }
    return Fit(
        graph,
        converged=not loop.timed_out,
        timed_out=loop.timed_out,
        device=str(device),
        details={**summary.details, **details, **readout.details},
        notes=(*_notes(settings, sizes, repairs), *ranked.notes(), *summary.notes),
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
