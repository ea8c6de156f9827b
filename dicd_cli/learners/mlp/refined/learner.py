"""From a dataset to a graph: a first order, a search that improves it, and held-out pruning."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.data.dataset import Dataset
from dicd_cli.graph.algorithms import edges_to_cut
from dicd_cli.learners.contract import OFFSETS_NOTE, Fit, ProgressCallback, Task
from dicd_cli.learners.devices import working_on
from dicd_cli.learners.loop import Loop, OutOfTime
from dicd_cli.learners.mlp.refined.effort import Effort, choose_effort
from dicd_cli.learners.mlp.refined.families import Verdict
from dicd_cli.learners.mlp.refined.moves import Parents, causal_order, parents_in
from dicd_cli.learners.mlp.refined.offsets import are_offsets
from dicd_cli.learners.mlp.refined.ordering import edge_sizes
from dicd_cli.learners.mlp.refined.pruning import price_for, prune
from dicd_cli.learners.mlp.refined.resistance import weigh_knowledge
from dicd_cli.learners.mlp.refined.sample import Sample, draw_sample
from dicd_cli.learners.mlp.refined.screening import screen
from dicd_cli.learners.mlp.refined.search import Search
from dicd_cli.learners.mlp.refined.strength import graph_of, importance_of, measure
from dicd_cli.learners.mlp.settings import SMALLER, RefinedMlpSettings
from dicd_cli.notes import Note
from dicd_cli.wording import counted

# A better order has other candidates, so screening and the search take turns.
TURNS = 2

# The share of the search's edge price at which screening passes a candidate on.
SCREENING_SHARE = 0.5

# If the time runs out before any family is judged, a variable's largest edges are its candidates.
HURRIED_PARENTS = 8

NOT_FINITE = "Lower --invariance, or look for extreme values in the table."

Stage = tuple[Parents, Sequence[Verdict]]


def learn(task: Task, settings: RefinedMlpSettings, progress: ProgressCallback) -> Fit:
    dataset = task.dataset
    loop = Loop(settings.time_limit, progress, NOT_FINITE)
    with working_on(settings.torch_device(), SMALLER) as device:
        sample = draw_sample(task, settings.seed, device)
        effort = choose_effort(sample, settings)
        levelled = False
        with suppress(OutOfTime):
            levelled = are_offsets(sample, effort.search, loop)
        if levelled:
            sample = sample.levelled()
        sizes = edge_sizes(sample, effort.ordering, loop)
        loop.check_finite(sizes.sum())
        search = Search(sample, effort.search, loop)
        stages: list[Stage] = []
        with suppress(OutOfTime):
            loop.check_time()
            stages.extend(_stages(sample, sizes, search, effort, loop))
        if stages:
            parents, verdicts = stages[-1]
        elif search.verdicts():
            parents, verdicts = search.parents(), search.verdicts()
        else:
            parents, verdicts = _hurried(sample, sizes, effort, loop)
        if settings.min_strength:
            least = importance_of(settings.min_strength)
            parents = [
                own & v.parents_above(least) for own, v in zip(parents, verdicts, strict=True)
            ]
        resisted = (
            weigh_knowledge(sample, parents, effort.search, loop) if task.wants_evidence else []
        )

    return Fit(
        graph=graph_of(dataset, parents, verdicts),
        converged=not loop.timed_out,
        timed_out=loop.timed_out,
        device=str(device),
        details={
            "rows_sampled": sample.rows,
            "environments_centred": levelled,
            "search_rounds": search.rounds,
            "families_fitted": search.families_fitted,
        },
        notes=tuple(_notes(dataset, sample, levelled)),
        resisted=resisted,
    )


def _stages(
    sample: Sample, sizes: Floats, search: Search, effort: Effort, loop: Loop
) -> Iterator[Stage]:
    """Search, and then yield the graph after each round of pruning."""
    order = causal_order(_acyclic_parents(sizes), range(len(sizes)))
    for _ in range(TURNS):
        screened = screen(sample, order, sizes + sizes.T, effort.screening, loop)
        cut = SCREENING_SHARE * effort.search.edge_price
        improved = search.offer([each.parents_above(cut) for each in screened])
        if improved:
            search.descend()
        order = causal_order(search.parents(), np.argsort(order).tolist())
        if not improved:
            break
    proven = search.parents()
    suggested = [
        verdict.parents_above(price_for(own, effort.pruning)) & set(order[: order.index(child)])
        for child, (verdict, own) in enumerate(zip(screened, proven, strict=True))
    ]
    yield from prune(sample, proven, suggested, effort.pruning, loop)


def _hurried(sample: Sample, sizes: Floats, effort: Effort, loop: Loop) -> Stage:
    largest = np.sort(sizes, axis=0)[-HURRIED_PARENTS:][0]
    verdicts = measure(sample, _acyclic_parents(sizes * (sizes >= largest)), effort.search, loop)
    return [each.parents_above(effort.search.edge_price) for each in verdicts], verdicts


def _acyclic_parents(sizes: Floats) -> Parents:
    return parents_in((sizes > 0) & ~edges_to_cut(sizes))


def _notes(dataset: Dataset, sample: Sample, levelled: bool) -> Iterator[Note | str]:
    if sample.rows + sample.copies < dataset.rows_used:
        yield (
            f"The networks were fitted on {sample.rows:,} of the {dataset.rows_used:,} rows,"
            f" drawn evenly from {counted(len(sample.membership), 'environment')}."
        )
    if sample.copies:
        yield f"The networks were fitted without {counted(sample.copies, 'repeated row')}."
    if levelled:
        yield OFFSETS_NOTE
