"""Find the hierarchy by rank tests on the CPU, from the columns up, and then fit the VAE on it."""

import math
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.deadlines import check_deadline
from dicd_cli.learners.contract import Fit, Monitor, Task
from dicd_cli.learners.devices import Device
from dicd_cli.learners.latent import polychoric, ranks
from dicd_cli.learners.latent.dependence import are_correlated, find_dependent
from dicd_cli.learners.latent.hierarchy import Estimates, Hierarchy, linear_estimates, summarise
from dicd_cli.learners.latent.refined.clustering import factor_scores
from dicd_cli.learners.latent.refined.layer import Layer, find_caveats, find_layer
from dicd_cli.learners.latent.refined.rank_tests import Nodes
from dicd_cli.learners.settings import LatentSettings
from dicd_cli.model.torch_setup import why_no_torch
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import listed

# Past this many rows the curve's error sets the critical values, and more would add only time.
_MOST_ROWS = 10_000

# Every pair of columns is tested, and no machine takes less. It saves starting what cannot end.
_LEAST_SECONDS_A_PAIR = 1e-5

# The chance that a node with no parent is placed on its second test, against the scores.
_WEAK_NODE_LEVEL = 0.005

# With fewer rows the tests may pass for want of power, so the search is repeated on this part of
# them: a few times if all agree, and otherwise more. On real items their agreement with the whole
# is close to the whole's with the truth.
_ROWS_TO_TRUST = 1000
_PART = 0.8
_FEWEST_PARTS, _MOST_PARTS = 2, 6
_STABLE = 0.88


def learn(task: Task, settings: LatentSettings, monitor: Monitor) -> Fit:
    ranks.check_size(task.dataset, settings.latents)

    def search() -> tuple[ranks.RankedTable, Hierarchy, list[Layer], list[Note]]:
        check_deadline(math.comb(len(task.dataset.columns), 2) * _LEAST_SECONDS_A_PAIR)
        ranked = ranks.rank_table(task.dataset)
        return ranked, *_search(ranked, settings, monitor, task.latent_names)

    if not (found := monitor.attempt("structure", search)):
        from dicd_cli.learners.latent.refined.sketch import sketch

        monitor.timed_out = True
        return sketch(task.dataset, task.latent_names)
    ranked, hierarchy, layers, caveats = found
    if task.is_resample:  # The VAE changes no edge, so this does without it, and without torch.
        return Fit(hierarchy.graph([mask.astype(float) for mask in hierarchy.masks]))

    with monitor.stage("structure"):
        # Where --latents divides what the data would not, more rows would be no help.
        is_divided = bool(layers) and (layers[0].unforced or np.inf) < len(layers[0].clusters)
        stability = None if is_divided else _stability(ranked, hierarchy, settings, monitor)
    estimates, device = _estimate(hierarchy, ranked, settings, monitor)
    fit = summarise(hierarchy, estimates, ranked, caveats)
    rows, exact = len(ranked.kept_rows), all(layer.exact for layer in layers)
    is_stable = stability is None or stability >= _STABLE
    details = {
        **fit.details,
        "rows_searched": min(rows, _MOST_ROWS),
        "exact": exact and is_stable,
        "stability": stability,
        "cut_scales": [round(layer.inflation, 2) for layer in layers],
    }
    notes = [*device.notes, *fit.notes, *_notes(exact or not is_stable, rows, settings)]
    if stability is not None and not is_stable:
        notes = [x for x in notes if x.code != "few-rows-for-latents"]
        notes.append(_too_few_rows(rows, stability))
    return replace(fit, device=device.name, details=details, notes=notes)


def _estimate(
    hierarchy: Hierarchy, ranked: ranks.RankedTable, settings: LatentSettings, monitor: Monitor
) -> tuple[Estimates | None, Device]:
    with monitor.setup():
        cause = why_no_torch()
    if cause and not hierarchy.masks:
        return None, Device("cpu")
    if cause:
        message = f"The strengths are those of linear links. The VAE needs torch, {cause}"
        return linear_estimates(hierarchy, ranked), Device("cpu", (note("no-vae", message),))
    with monitor.setup():
        from dicd_cli.learners.latent import training
        from dicd_cli.learners.latent.estimates import estimate
        from dicd_cli.learners.loop import working_on
    with (
        working_on(settings.device, training.IF_OUT_OF_MEMORY) as (device, notes),
        monitor.stage("vae", str(device)),
    ):
        estimates = None
        if hierarchy.masks:
            table = training.dequantise(ranked.normal_scores(), ranked)
            trained = training.fit_fixed_graph(hierarchy, table, settings.seed, device, monitor)
            estimates = estimate(trained, hierarchy)
    return estimates, Device(str(device), notes)


def _stability(
    table: ranks.RankedTable, found: Hierarchy, settings: LatentSettings, monitor: Monitor
) -> float | None:
    """How far searches on parts of the rows agree on the pairs of siblings: their mean F1 score."""
    rows = table.kept_rows
    if len(rows) >= _ROWS_TO_TRUST or not found.masks:
        return None
    rng, scores, siblings = np.random.default_rng(settings.seed), list[float](), _siblings(found)
    while (
        len(scores) < (_FEWEST_PARTS if min(scores, default=1) == 1 else _MOST_PARTS)
        and monitor.has_time()
    ):
        part = rng.choice(rows, round(_PART * len(rows)), replace=False)
        with monitor.until_limit():
            own = _siblings(_search(table, settings, monitor, {}, part)[0])
            scores.append(2 * (own & siblings).sum() / (own.sum() + siblings.sum()))
    return round(float(np.mean(scores)), 3) if scores and not monitor.timed_out else None


def _siblings(hierarchy: Hierarchy) -> Mask:
    mask = hierarchy.masks[0] if hierarchy.masks else np.zeros((1, len(hierarchy.columns)), bool)
    return np.triu(mask.T @ mask, 1)


def _too_few_rows(rows: int, stability: float) -> Note:
    return warning(
        "few-rows-for-latents",
        f"The {rows:,} rows are too few to tell which columns belong together. With a fifth of"
        f" them left out, only {stability:.0%} of the pairs of siblings stay the same. Add rows, or"
        " test a model of your own with `dicd evaluate --data`.",
    )


def _notes(exact: bool, rows: int, settings: LatentSettings) -> Iterator[Note]:
    if not exact:
        yield note(
            "approximate-hierarchy",
            "The hierarchy with these --latents does not fit the columns exactly."
            if settings.latents
            else "No hierarchy fits these columns exactly, as is usual for real measurements. This"
            " one is an approximation, which leaves out finer splits and small second parents."
            " --latents sets another number of latents.",
        )
    if rows > _MOST_ROWS:
        message = f"The search for the structure used a sample of {_MOST_ROWS:,} rows."
        yield note("rows-sampled", message)


def _search(
    table: ranks.RankedTable,
    settings: LatentSettings,
    monitor: Monitor,
    known: Mapping[str, Set[str]],
    rows: Places | None = None,
) -> tuple[Hierarchy, list[Layer], list[Note]]:
    """One layer after another, each on the factor scores of the last, until none is dependent."""
    sample = np.random.default_rng(settings.seed).permutation(
        table.kept_rows if rows is None else rows
    )[:_MOST_ROWS]
    free_rows = table.free_rows * len(sample) // len(table.kept_rows)
    values = ranks.standardised(table.disattenuated()[:, sample])
    seen = table.seen[:, sample].astype(float)
    every = Nodes.of(values, ranks.effective_rows(seen, free_rows))
    every = replace(every, linearised=_linearised(table, every, sample))
    if table.dataset.has_gaps:
        every = replace(every, seen=table.seen[:, sample])
    sizes = iter(settings.latents or ())
    hierarchy, caveats = Hierarchy(table.dataset.columns, known=known), []
    layers: list[Layer] = []
    while len(every) > 1:
        names, size = hierarchy.names(len(layers)), next(sizes, None)
        below = layers[-1] if layers else Layer([])
        places = dependent = np.flatnonzero(find_dependent(every.values, every.rows))
        if size is not None and 2 * size > len(dependent):
            unrelated = [name for place, name in enumerate(names) if place not in dependent]
            message = f"Only --latents gives a parent to {listed(unrelated)}."
            caveats.append(note("parent-forced", message, unrelated))
            places = np.arange(len(every))
        if not len(places):
            break
        nodes = every.only(places)
        layer = find_layer(nodes, size, below, monitor)
        if len(places) > len(dependent):
            unforced = (
                find_layer(every.only(dependent), None, below, monitor).clusters
                if len(dependent)
                else ()
            )
            layer = replace(layer, unforced=len(unforced))
        scores = factor_scores(nodes, layer.clusters)
        mask = _mask(layer, places, len(every))
        seen = _seen_of_scores(nodes, layer, seen[places])
        _place_weak_nodes(mask, every, scores)

        hierarchy = replace(hierarchy, masks=(*hierarchy.masks, mask))
        layers.append(layer)
        latents = hierarchy.names(len(layers))
        caveats += find_caveats(nodes, layer, [names[place] for place in places], latents)
        values = ranks.standardised(ranks.quantiles(scores))
        every = Nodes.of(values, ranks.effective_rows(seen, free_rows))
    return hierarchy, layers, caveats


def _linearised(table: ranks.RankedTable, nodes: Nodes, sample: Places) -> Floats | None:
    """The columns' correlations without the effect of thresholds, if most are discrete."""
    if 2 * sum(each.is_discrete for each in table.dataset.schema) <= len(nodes):
        return None
    seen, sums = table.seen[:, sample], []
    for rows in ranks.row_groups(table.dataset.environment_of_row[sample]):
        columns = map(np.compress, seen[:, rows], nodes.values[:, rows])
        coefficients = np.array(list(map(polychoric.hermite_coefficients, columns)))
        sums.append(coefficients * seen[:, rows].sum(1, keepdims=True))
    means = np.sum(sums, axis=0) / np.maximum(seen.sum(1, keepdims=True), 1)
    return polychoric.first_terms(nodes.correlations, means)


def _seen_of_scores(nodes: Nodes, layer: Layer, seen: Floats) -> Floats:
    """(latents, rows): a score's reliability from the children seen, over that from all."""
    signals = _mask(layer, np.arange(len(nodes)), len(nodes)) * nodes.signals
    some, every = signals @ seen, signals @ np.ones(seen.shape)
    return np.asarray(some / (1 + some) / (every / (1 + every)))


def _mask(layer: Layer, places: Places, nodes: int) -> Mask:
    mask = np.zeros((len(layer.clusters), nodes), bool)
    for row, cluster in zip(mask, layer.clusters, strict=True):
        row[places[list(cluster)]] = True
    for node, found in layer.shared.items():
        mask[found.parents, places[node]] = True
    return mask


def _place_weak_nodes(mask: Mask, nodes: Nodes, scores: Floats) -> None:
    """A node may correlate clearly with no single other, and yet with a latent's score."""
    weak, values = np.flatnonzero(~mask.any(0)), nodes.values
    if len(weak):
        rows = nodes.rows[weak].mean(1, keepdims=True)
        found = weak[are_correlated(values[weak], scores, rows, _WEAK_NODE_LEVEL).any(1)]
        mask[np.abs(scores @ values[found].T).argmax(0), found] = True
