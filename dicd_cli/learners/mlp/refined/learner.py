"""From a dataset to a graph: an initial order, a search that improves it, and selection.

docs/methods-mlp.md gives the method. Its constants were tuned on simulations with seeds below 100.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.dataset import Dataset
from dicd_cli.graph.algorithms import edges_to_cut, order_allowing
from dicd_cli.learners.contract import OFFSETS_NOTE, Fit, Monitor, OutOfTime, Task
from dicd_cli.learners.loop import Loop, working_on
from dicd_cli.learners.mlp.refined import edges
from dicd_cli.learners.mlp.refined.families import Family, Parents, Scorer, ScoringConfig
from dicd_cli.learners.mlp.refined.regressions import Penalties
from dicd_cli.learners.mlp.refined.sample import FOLDS, REFERENCE_ROWS, Sample, draw_sample
from dicd_cli.learners.mlp.refined.search import Search, initial_edge_sizes, screen
from dicd_cli.learners.mlp.refined.selection import Selected, select
from dicd_cli.learners.mlp.refined.training import TrainingConfig
from dicd_cli.learners.settings import RefinedMlpSettings
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import abridged, counted, listed, quoted

# Both bound the time.
FULL_TRAINING_ROWS = 4_500  # Training is longest from this many rows on.
SEARCH_ROWS = 4_000  # The search scores its hundreds of fits on at most this many.

# In units of log(N) / N, the BIC's penalty for one parameter. Tuned for false edges against missed.
SEARCH_EDGE_PARAMETERS = 4.5
NETWORK_PARAMETERS = 15.0

# The floor of the edge penalty. Two short fits of one family differ by about this.
MIN_SEARCH_PENALTY = 0.015

# Tuned, far above the BIC's, to outweigh the noise of a fit and a slightly wrong model.
CHANGE_PENALTY = 0.06

# Batch offsets are tested for if the environments' means explain the first share of some variance.
# Real shifts help to direct edges, so centring must explain more by the second share. Both tuned.
MIN_OFFSET_SHARE = 0.05
CENTRING_MARGIN = 0.03

# A variable's candidates, by initial edge size, if the time runs out before the search starts.
FALLBACK_PARENTS = 8

# With so many parents that only just passed, others most likely just failed.
MANY_MARGINAL = 3

IF_OUT_OF_MEMORY = (
    "Half the width with --hidden needs about half the memory, and half the variables with"
    " --columns need half or less. Fewer rows save little."
)
NOT_FINITE = "Look for extreme values in the table."

_UNPENALISED = warning(
    "invariance-not-applied", "--invariance was not applied, since the time ran out before it."
)


class StageConfigs(NamedTuple):
    ordering: TrainingConfig
    screening: ScoringConfig
    search: ScoringConfig
    selection: ScoringConfig
    strengths: ScoringConfig


def stage_configs(rows: int, settings: RefinedMlpSettings, row_weight: float = 1.0) -> StageConfigs:
    """The numbers of blocks, learning rates and lassos are tuned at REFERENCE_ROWS.

    Early stopping is the main guard against overfitting, so training grows as √N. The lasso falls
    as 1/√N, the noise of a gradient, down to a level that covers the noise of the minibatches.
    """
    growth = math.sqrt(min(rows, FULL_TRAINING_ROWS) / REFERENCE_ROWS)

    def training(blocks: int, rate: float, lasso: float) -> TrainingConfig:
        blocks, lasso = round(blocks * growth), lasso / min(growth, 1.0)
        return TrainingConfig(settings.hidden, blocks, rate, lasso, settings.seed)

    search_rows = min(rows, SEARCH_ROWS)
    search_bic, bic = (math.log(n) / (n * row_weight) for n in (search_rows, rows))
    search = ScoringConfig(
        training(blocks=20, rate=0.1, lasso=0.009),
        rows=search_rows,
        folds=1,
        edge_penalty=max(SEARCH_EDGE_PARAMETERS * search_bic, MIN_SEARCH_PENALTY),
        penalties=Penalties(NETWORK_PARAMETERS * search_bic, CHANGE_PENALTY),
    )
    screening = search._replace(training=training(blocks=50, rate=0.05, lasso=0.017))
    longer = training(blocks=45, rate=0.08, lasso=0.008)
    selection = ScoringConfig(longer, rows, 1, penalties=Penalties(NETWORK_PARAMETERS * bic))
    strengths = ScoringConfig(
        longer, rows, FOLDS, penalties=Penalties(invariance=settings.invariance)
    )
    ordering = training(blocks=220, rate=0.025, lasso=0.007)
    return StageConfigs(ordering, screening, search, selection, strengths)


def learn(task: Task, settings: RefinedMlpSettings, monitor: Monitor) -> Fit:
    loop = Loop(monitor, NOT_FINITE)
    with working_on(settings.device, IF_OUT_OF_MEMORY) as (device, notes):
        sample = drawn = draw_sample(task, settings.seed, device)
        configs = stage_configs(sample.rows, settings, task.dataset.row_weight)
        with suppress(OutOfTime):
            sample = _without_batch_offsets(drawn, configs.search, loop)
        sizes = initial_edge_sizes(sample, configs.ordering, loop)
        loop.check_finite(sizes.sum())
        search = Search(Scorer(sample, configs.search, loop))
        rounds: list[Selected] = []  # those that ended in time
        with suppress(OutOfTime):
            _search(search, sizes, configs)
            rounds += select(Scorer(sample, configs.selection, loop), search.parents())
            scorer = Scorer(sample, configs.strengths, loop)
            fits = scorer.fit(rounds[-1].parents.families(), "Measuring strengths")
            rounds.append(rounds[-1]._replace(fits=fits))
        if settings.invariance and monitor.timed_out:
            notes = (*notes, _UNPENALISED)
        selected = rounds[-1] if rounds else _unselected(search, sizes)
        parents = _kept(selected, settings.min_strength)
        conflicts = edges.constraint_conflicts(task, Scorer(sample, configs.search, loop), parents)

    return Fit(
        graph=edges.graph_of(task, sample, parents, selected.fits),
        device=str(device),
        details={
            "rows_sampled": sample.rows,
            "environments_centred": sample is not drawn,
            "search_rounds": search.rounds,
            "families_fitted": len(search.scorer.fits),
        },
        notes=(*notes, *_notes(task.dataset, sample, selected, is_centred=sample is not drawn)),
        conflicts=conflicts,
    )


def _without_batch_offsets(sample: Sample, config: ScoringConfig, loop: Loop) -> Sample:
    """With each environment centred, if the variables then predict one another clearly better.

    A real shift of a cause passes through its effects' mechanisms. A batch offset does not, and
    would slide each environment along a curve that they should share.
    """
    by_chance = len(sample.membership) / sample.rows
    between = (sample.values - sample.centred)[sample.continuous].square().mean(1)
    if not (between >= MIN_OFFSET_SHARE + 2 * by_chance).any():
        return sample
    # The penalty on changes would always favour centring.
    config = config._replace(penalties=config.penalties._replace(change=0.0))

    def explained(version: Sample) -> float:
        others = version.shortlist(~np.eye(len(sample.channels), dtype=bool), version.associations)
        full = [x for x in Parents.of(others).families() if not sample.variables[x.child].is_given]
        empty = [Family(each.child, ()) for each in full]
        fits = Scorer(version, config, loop).fit(empty + full, "Checking for batch offsets")
        return sum(fits[x].score - fits[len(empty) + x].score for x in range(len(empty)))

    centred = sample.without_offsets()
    bar = (1 + CENTRING_MARGIN) * explained(sample) + config.edge_penalty * len(sample.channels)
    return centred if explained(centred) > bar else sample


def _search(search: Search, sizes: Floats, configs: StageConfigs) -> None:
    sample, loop = search.scorer.sample, search.scorer.loop
    loop.monitor.check_time()
    order = order_allowing(_acyclic(sizes), sample.given_first(range(len(sizes))))
    screened = screen(Scorer(sample, configs.screening, loop), order, sizes + sizes.T)
    # Screening is lenient, since the search can drop a candidate but seldom finds one.
    search.start(Parents(fit.parents_above(configs.search.edge_penalty / 2) for fit in screened))
    search.descend()


def _unselected(search: Search, sizes: Floats) -> Selected:
    """The graph when the time runs out: the search's best, or else the largest initial edges."""
    largest = sizes * (sizes >= np.sort(sizes, axis=0)[-FALLBACK_PARENTS:][0])
    fits = search.fits() or edges.fit_graph(search.scorer, Parents.of(_acyclic(largest)))
    penalty = search.scorer.config.edge_penalty
    return Selected(Parents(fit.parents_above(penalty) for fit in fits), fits)


def _kept(selected: Selected, min_strength: float) -> Parents:
    """Those that are required, or else stable and strong enough."""
    least = edges.importance_of(min_strength) if min_strength else -math.inf
    return Parents(
        {p for p in own - fit.unstable if fit.importances[p] > least} | own & fit.required
        for own, fit in zip(selected.parents, selected.fits, strict=True)
    )


def _acyclic(sizes: Floats) -> Mask:
    return (sizes > 0) & ~edges_to_cut(sizes)


def _notes(
    dataset: Dataset, sample: Sample, selected: Selected, is_centred: bool
) -> Iterator[Note]:
    if sample.rows + sample.duplicates < dataset.rows_used:
        yield note(
            "rows-sampled",
            f"The networks were fitted on {sample.rows:,} of the {dataset.rows_used:,} rows,"
            f" drawn evenly from {counted(len(sample.membership), 'environment')}.",
        )
    if sample.duplicates:
        left_out = counted(sample.duplicates, "repeated row")
        yield note("duplicates-left-out", f"The networks were fitted without {left_out}.")
    if is_centred:
        yield OFFSETS_NOTE
    names = sample.constraints.variables
    crowded = [x for x, n in zip(names, selected.marginal, strict=False) if n >= MANY_MARGINAL]
    if crowded:
        yield note(
            "weak-parents",
            f"Several parents only just passed their tests at {listed(crowded)}, so weaker ones are"
            " likely missing there. More rows would find them.",
            crowded,
        )
    unstable = [
        f"{quoted(names[parent])} -> {quoted(child)}"
        for child, own, fit in zip(names, selected.parents, selected.fits, strict=True)
        for parent in sorted(own & fit.unstable - fit.required)
    ]
    if unstable:
        yield note(
            "unstable-edges",
            f"The invariance penalty removed {counted(len(unstable), 'edge')} whose effect differs"
            f" between environments: {abridged(unstable)}. A real effect can differ too.",
        )
