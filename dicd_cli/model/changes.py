"""What a fitted model says of a graph's edges, and of what changed in which environment."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dicd_cli.data.dataset import Dataset
from dicd_cli.errors import FitError
from dicd_cli.graph.graph import LEAST_WEIGHT, Edge, Graph
from dicd_cli.model.fitted import FittedModel
from dicd_cli.model.shifts import LEVEL
from dicd_cli.notes import Note, note
from dicd_cli.wording import counted, listed

Table = dict[str, Sequence[object]]  # columns by name


def with_weights(graph: Graph, model: FittedModel) -> Graph:
    """Each weight is the coefficient that the environments share. The links must be linear.

    Where some do not share it, the strength too is measured in those that do.
    """
    changed = changed_mechanisms(model)

    def weighted(edge: Edge) -> Edge:
        weight = float(model.mechanisms[edge.target].coefficients[-1, _place(edge, model)])
        if not math.isfinite(weight):
            raise FitError(
                "A coefficient is not finite: the columns' sizes are too far apart. Rescale them."
            )
        if edge.target in changed:
            _, strengths = model.estimates[edge.target].shared
            edge = replace(edge, strength=float(strengths[_place(edge, model)]))
        return replace(edge, weight=weight or LEAST_WEIGHT)

    return replace(graph, edges=tuple(map(weighted, graph.edges)))


def with_invariance_tests(graph: Graph, model: FittedModel) -> Graph:
    def tested(edge: Edge) -> Edge:
        p = float(model.estimates[edge.target].effects.invariance_p[_place(edge, model)])
        return replace(edge, invariance_p=None if math.isnan(p) else p)

    return replace(graph, edges=tuple(map(tested, graph.edges)))


def effects_table(model: FittedModel, dataset: Dataset, graph: Graph) -> Table:
    """Each edge's coefficient in each environment, in the data's own units."""
    scales = dict(zip(dataset.columns, dataset.moments.scales.tolist(), strict=True))
    figures = np.empty((3, len(graph.edges), len(model.environments)))
    for row, edge in enumerate(graph.edges):
        effects, place = model.estimates[edge.target].effects, _place(edge, model)
        for figure, values in zip(figures, effects, strict=True):
            figure[row] = values[place]
        figures[:2, row] *= scales[edge.target] / scales[edge.source]
    sources, targets = [e.source for e in graph.edges], [e.target for e in graph.edges]
    names = ("coefficient", "standard_error", "invariance_p")
    return {
        **_by_environment(dataset, source=sources, target=targets),
        **{name: figure.ravel().tolist() for name, figure in zip(names, figures, strict=True)},
    }


def shifts_table(model: FittedModel, dataset: Dataset) -> Table:
    shifts = [each.shifts for each in model.estimates.values()]

    def column(kind: str, part: str) -> list[object]:
        return list(np.concatenate([getattr(getattr(s, kind), part) for s in shifts]).tolist())

    sizes = {"mean": "mean_shift", "noise": "noise_ratio", "mechanism": "mechanism_shift"}
    return {
        **_by_environment(dataset, variable=list(model.estimates)),
        "shifted": np.concatenate([each.any for each in shifts]).tolist(),
        **{kind: column(kind, "departs") for kind in sizes},
        **{name: column(kind, "size") for kind, name in sizes.items()},
        **{f"{kind}_p": column(kind, "p") for kind in sizes},
    }


def changed_mechanisms(model: FittedModel) -> dict[str, list[str]]:
    """By variable, the environments in which its coefficients depart from the rest."""
    return {
        name: [model.environments[place] for place in np.flatnonzero(departs)]
        for name, estimate in model.estimates.items()
        if (departs := estimate.shifts.mechanism.departs).any()
    }


def weight_notes(model: FittedModel) -> Iterator[Note]:
    if changed := changed_mechanisms(model):
        yield note(
            "changed-mechanisms",
            f"The effects on {listed(changed)} differ between environments. Their weights and"
            " strengths describe only some of those, and a run's effects.csv has each one's own.",
            changed,
        )


def shift_notes(model: FittedModel) -> Iterator[Note]:
    if len(model.environments) == 1:
        return
    shifts = {name: estimate.shifts for name, estimate in model.estimates.items()}
    counts = {name: int(each.any.sum()) for name, each in shifts.items()}
    shifted = sorted(filter(counts.get, counts), key=lambda name: -counts[name])
    # One pair in the table may be flagged by chance, or twice as many as the tests' level gives.
    p_values = np.array([test.p for each in shifts.values() for test in each.tests])
    by_chance = max(1, 2 * LEVEL * np.isfinite(p_values).sum())
    if shifted and (sum(counts.values()) > by_chance or np.nanmin(p_values) <= LEVEL**2):
        yield note(
            "shifts",
            f"Given their parents, {len(shifted):,} of {counted(len(shifts), 'variable')} shift"
            f" between environments: {listed(shifted)}. A run's shifts.csv says where and how.",
            shifted,
        )
    elif any(np.isfinite(each.noise.p).any() for each in shifts.values()):
        yield note(
            "no-shifts",
            "The environments hardly differ, given each variable's parents. They add little to"
            " what one pooled table would show, and direct few arrows.",
        )
    else:
        yield note(
            "shifts-untested",
            "The environments have too few rows to tell whether more than levels differ.",
        )


def _place(edge: Edge, model: FittedModel) -> int:
    """Of the edge's source among its target's parents."""
    return model.mechanisms[edge.target].parents.index(edge.source)


def _by_environment(dataset: Dataset, **labels: Sequence[object]) -> Table:
    """Each label's row, once for every environment."""
    environments, repeats = dataset.environments, len(next(iter(labels.values())))
    return {
        **{key: [x for x in values for _ in environments] for key, values in labels.items()},
        "environment": [each.name for each in environments] * repeats,
        "rows": [each.rows_used for each in environments] * repeats,
    }
