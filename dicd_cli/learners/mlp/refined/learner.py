"""From a dataset to a graph: an initial order, a search that improves it, and pruning.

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
from dicd_cli.learners.mlp.refined.selection import Selected, select
from dicd_cli.learners.mlp.refined.families import Family, FamilyFit, Parents, Scorer, ScoringConfig
from dicd_cli.learners.mlp.refined.sample import FOLDS, REFERENCE_ROWS, Sample, draw_sample
from dicd_cli.learners.mlp.refined.search import Search, initial_edge_sizes, screen
from dicd_cli.learners.mlp.refined.training import TrainingConfig
from dicd_cli.learners.settings import RefinedMlpSettings
from dicd_cli.notes import Note, note
from dicd_cli.wording import counted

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
PASSES = 2

IF_OUT_OF_MEMORY = (
    "Half the width with --hidden needs about half the memory, and half the variables with"
    " --columns need half or less. Fewer rows save little."
)
NOT_FINITE = "Lower --invariance, or look for extreme values in the table."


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
    hidden, invariance, seed = settings.hidden, settings.invariance, settings.seed
    growth = math.sqrt(min(rows, FULL_TRAINING_ROWS) / REFERENCE_ROWS)

    def training(blocks: int, rate: float, lasso: float) -> TrainingConfig:
        blocks, lasso = round(blocks * growth), lasso / min(growth, 1.0)
        return TrainingConfig(hidden, blocks, rate, lasso, invariance, seed)

    search_rows = min(rows, SEARCH_ROWS)
    search_bic, bic = (math.log(n) / (n * row_weight) for n in (search_rows, rows))
    search = ScoringConfig(
        training(blocks=20, rate=0.1, lasso=0.009)._replace(invariance=0.0),
        rows=search_rows,
        folds=1,
        edge_penalty=max(SEARCH_EDGE_PARAMETERS * search_bic, MIN_SEARCH_PENALTY),
        nonlinearity_penalty=NETWORK_PARAMETERS * search_bic,
        change_penalty=CHANGE_PENALTY,
    )
    screening = search._replace(training=training(blocks=50, rate=0.05, lasso=0.017))
    strengths = ScoringConfig(training(blocks=45, rate=0.08, lasso=0.008), rows, FOLDS)
    selection = strengths._replace(folds=1, nonlinearity_penalty=NETWORK_PARAMETERS * bic)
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
            parents, scorer = rounds[-1].parents, Scorer(sample, configs.strengths, loop)
            rounds.append(Selected(parents, scorer.fit(parents.families(), "Measuring strengths")))
        parents, fits = rounds[-1] if rounds else _unpruned(search, sizes)
        if settings.min_strength:
            least = edges.importance_of(settings.min_strength)
            parents = Parents(
                {parent for parent in own if fit.importances[parent] > least} | own & fit.required
                for own, fit in zip(parents, fits, strict=True)
            )
        conflicts = edges.constraint_conflicts(task, Scorer(sample, configs.search, loop), parents)

    return Fit(
        graph=edges.graph_of(task, sample, parents, fits),
        device=str(device),
        details={
            "rows_sampled": sample.rows,
            "environments_centred": sample is not drawn,
            "search_rounds": search.rounds,
            "families_fitted": len(search.scorer.fits),
        },
        notes=(*notes, *_notes(task.dataset, sample, is_centred=sample is not drawn)),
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
    config = config._replace(change_penalty=0.0)  # It would always favour centring.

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
    """Screen and search, twice, since a better order has other candidates."""
    sample, loop = search.scorer.sample, search.scorer.loop
    order = order_allowing(_acyclic(sizes), sample.given_first(range(len(sizes))))
    for _ in range(PASSES):
        screened = screen(Scorer(sample, configs.screening, loop), order, sizes + sizes.T)
        # Screening is lenient, since the search can drop a candidate but seldom finds one.
        candidates = Parents(fit.parents_above(configs.search.edge_penalty / 2) for fit in screened)
        if search.add_candidates(candidates):
            search.descend()
        order = order_allowing(search.parents().adjacency(), order)


def _unpruned(search: Search, sizes: Floats) -> tuple[Parents, list[FamilyFit]]:
    """The graph when the time runs out: the search's best, or else the largest initial edges."""
    largest = sizes * (sizes >= np.sort(sizes, axis=0)[-FALLBACK_PARENTS:][0])
    fits = search.fits() or edges.fit_graph(search.scorer, Parents.of(_acyclic(largest)))
    return Parents(fit.parents_above(search.scorer.config.edge_penalty) for fit in fits), fits


def _acyclic(sizes: Floats) -> Mask:
    return (sizes > 0) & ~edges_to_cut(sizes)


def _notes(dataset: Dataset, sample: Sample, is_centred: bool) -> Iterator[Note]:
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
