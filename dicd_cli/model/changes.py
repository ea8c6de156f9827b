"""What changed where, for a learned graph: the sheets of shifts and effects, and a note."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dicd_cli.arrays import Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.model.effects import Effects, estimate_effects
from dicd_cli.model.regressions import Regression, curved_regressions, linear_regressions
from dicd_cli.model.shifts import LEVEL, Shifts
from dicd_cli.wording import counted, listed

Sheet = dict[str, Sequence[object]]


@dataclass(frozen=True, eq=False)
class Changes:
    graph: Graph  # a linear one has gained its tests of invariance
    shifts: Sheet
    effects: Sheet | None
    notes: tuple[str, ...]


def find_changes(dataset: Dataset, graph: Graph, *, linear: bool) -> Changes:
    """The graph's nodes are the dataset's variables."""
    parents = [np.flatnonzero(column) for column in graph.weights().T]
    regressions = list((linear_regressions if linear else curved_regressions)(dataset, parents))
    shifts = [each.shifts for each in regressions]
    changes = Changes(graph, _shifts_sheet(dataset, shifts), None, _notes(dataset, shifts))
    if not linear:
        return changes
    effects = _effects_of(graph.edges, dataset, parents, regressions)
    edges = (
        replace(edge, invariance_p=None if np.isnan(p) else float(p))
        for edge, p in zip(graph.edges, effects.invariance_p, strict=True)
    )
    graph = replace(graph, edges=tuple(edges))
    return replace(changes, graph=graph, effects=_effects_sheet(dataset, graph.edges, effects))


def _effects_of(
    edges: Sequence[Edge],
    dataset: Dataset,
    parents: Sequence[Places],
    regressions: Sequence[Regression],
) -> Effects:
    """A row for each edge, in the data's own units."""
    rows = {(edge.source, edge.target): row for row, edge in enumerate(edges)}
    shape, names, scales = (
        (len(edges), len(dataset.environments)),
        dataset.columns,
        dataset.moments.scales,
    )
    effects = Effects(np.empty(shape), np.empty(shape), np.empty(len(edges)))
    for child, (own, (family, _)) in enumerate(zip(parents, regressions, strict=True)):
        if len(own):
            found, units = estimate_effects(family), scales[child] / scales[own, None]
            places = [rows[names[parent], names[child]] for parent in own]
            effects.coefficients[places] = found.coefficients * units
            effects.errors[places] = found.errors * units
            effects.invariance_p[places] = found.invariance_p
    return effects


def _by_environment(dataset: Dataset, **labels: Sequence[object]) -> Sheet:
    """Each label's row, once for every environment."""
    environments, repeats = dataset.environments, len(next(iter(labels.values())))
    return {
        **{key: [x for x in values for _ in environments] for key, values in labels.items()},
        "environment": [each.name for each in environments] * repeats,
        "rows": [each.rows_used for each in environments] * repeats,
    }


def _shifts_sheet(dataset: Dataset, shifts: Sequence[Shifts]) -> Sheet:
    def column(kind: str, part: str) -> list[object]:
        return list(np.concatenate([getattr(getattr(s, kind), part) for s in shifts]).tolist())

    sizes = {"mean": "mean_shift", "noise": "noise_ratio", "mechanism": "mechanism_shift"}
    return {
        **_by_environment(dataset, variable=dataset.variables),
        "shifted": np.concatenate([each.any for each in shifts]).tolist(),
        **{kind: column(kind, "departs") for kind in sizes},
        **{name: column(kind, "size") for kind, name in sizes.items()},
        **{f"{kind}_p": column(kind, "p") for kind in sizes},
    }


def _effects_sheet(dataset: Dataset, edges: Sequence[Edge], effects: Effects) -> Sheet:
    sources, targets = [edge.source for edge in edges], [edge.target for edge in edges]
    return {
        **_by_environment(dataset, source=sources, target=targets),
        "coefficient": effects.coefficients.ravel().tolist(),
        "standard_error": effects.errors.ravel().tolist(),
        "invariance_p": effects.invariance_p.repeat(len(dataset.environments)).tolist(),
    }


def _notes(dataset: Dataset, shifts: Sequence[Shifts]) -> tuple[str, ...]:
    if len(dataset.environments) == 1:
        return ()
    counts = np.array([each.any.sum() for each in shifts])
    # One pair in the table may be flagged by chance, or twice as many as the tests' level gives.
    p_values = np.array([test.p for each in shifts for test in each])
    chance = 2 * LEVEL * np.isfinite(p_values).sum()
    if not counts.any() or (counts.sum() <= max(1, chance) and np.nanmin(p_values) > LEVEL**2):
        if not any(np.isfinite(each.noise.p).any() for each in shifts):
            return ("The environments have too few rows to tell whether more than levels differ.",)
        return (
            "The environments hardly differ, given each variable's parents. They add little to"
            " what one pooled table would show, and direct few arrows.",
        )
    names = [dataset.variables[place] for place in np.argsort(-counts, kind="stable")]
    shifted = names[: np.count_nonzero(counts)]
    return (
        f"Given their parents, {len(shifted):,} of {counted(len(names), 'variable')} shift between"
        f" environments: {listed(shifted)}. A run's shifts.csv says where and how.",
    )
