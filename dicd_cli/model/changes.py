"""What a fitted model says of a graph's edges, and of what changed in which environment."""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.data.dataset import Dataset
from dicd_cli.errors import FitError
from dicd_cli.graph.graph import LEAST_WEIGHT, Edge, Graph
from dicd_cli.model.coefficients import Estimate
from dicd_cli.model.fitted import FittedModel
from dicd_cli.model.gaps import seen_rows
from dicd_cli.model.shifts import CLEAR_LEVEL, LEVEL
from dicd_cli.notes import Note, note
from dicd_cli.wording import counted, listed, quoted

Table = dict[str, Sequence[object]]  # columns by name

# The chance that a table in which nothing differs gets a note that something does.
_NOTE_LEVEL = 0.02

# A note gives figures for at most so many edges, and for fewer environments of each.
_MOST_CASES = 3

# A coefficient under this share of the largest beside it is called about 0.
_NEARLY_NOTHING = 0.04


def with_weights(graph: Graph, model: FittedModel) -> Graph:
    """Each weight is the coefficient that the environments share. The links must be linear.

    Where some do not share it, the strength too is measured in those that do. An edge that does
    nothing there is measured where it acts. Where a link is not straight the weight is an average
    slope, and where an end is nominal it is the strength.
    """
    nominal = {each.name for each in model.schema if each.kind == "nominal"}

    def weighted(edge: Edge) -> Edge:
        if edge.source in nominal or edge.target in nominal:
            return replace(edge, weight=edge.strength or LEAST_WEIGHT)
        estimate, place = model.estimates[edge.target], _place(edge, model)
        weights, unit = estimate.weights, float(estimate.units[place])
        weight = float(weights.values[place]) * unit
        half_width = float(weights.half_widths[place]) * unit * _narrowing(estimate, place)
        if not math.isfinite(abs(weight) + half_width):
            raise FitError(
                "A coefficient is not finite: the columns' sizes are too far apart. Rescale them."
            )
        if estimate.regression and estimate.shifts.mechanism.departs.any():
            edge = replace(edge, strength=float(weights.strengths[place]))
        if half_width:
            edge = replace(edge, low=weight - half_width, high=weight + half_width)
        if 0 < (odds_ratio := float(estimate.odds_ratios[place])) < math.inf:
            edge = replace(edge, odds_ratio=odds_ratio)
        return replace(edge, weight=weight or LEAST_WEIGHT)

    return replace(graph, edges=tuple(map(weighted, graph.edges)))


def with_pooled_weights(
    graph: Graph, families: Mapping[str, Sequence[str]], dataset: Dataset
) -> Graph:
    """Where no model was fitted: least squares within environments, on all but nominal parents."""
    moments, places = dataset.moments, {name: x for x, name in enumerate(dataset.columns)}
    ordered = {each.name for each in dataset.schema if each.kind != "nominal"}
    weights: dict[tuple[str, str], float] = {}
    for child, own in families.items():
        if child in ordered and (parents := [name for name in own if name in ordered]):
            family = moments.reordered(np.array([places[name] for name in (*parents, child)]))
            slopes = family.pooled_slopes() * family.scales[-1] / family.scales[:-1]
            weights |= {(x, child): y for x, y in zip(parents, slopes.tolist(), strict=True)}
    edges = (
        replace(edge, weight=weights.get((edge.source, edge.target), edge.strength) or LEAST_WEIGHT)
        for edge in graph.edges
    )
    return replace(graph, edges=tuple(edges))


def _narrowing(estimate: Estimate, place: int) -> float:
    """The fit counts the rows of the parent that was least seen. This one may have had more."""
    share, own = estimate.share, estimate.shares[place]
    return math.sqrt(share.sum() / own[share > 0].sum()) if share.any() else 1.0


def with_hidden(
    model: FittedModel, dataset: Dataset, retained: Mapping[tuple[str, str], float]
) -> FittedModel:
    """From a model of the completed table, which took the hidden causes' draws for data.

    Each edge's errors grow by the share of its information that is not `retained`.
    """

    def widened(name: str) -> Estimate:
        own, parents = model.estimates[name], model.mechanisms[name].parents
        factors = np.array([retained.get((parent, name), 1) for parent in parents]) ** -0.5
        return replace(
            own,
            weights=own.weights._replace(half_widths=own.weights.half_widths * factors),
            effects=own.effects._replace(errors=own.effects.errors * factors[:, None]),
        )

    estimates = {name: widened(name) for name in dataset.variables}
    return replace(model, schema=dataset.schema, estimates=estimates)


def without_given(model: FittedModel, contrasts: tuple[str, ...]) -> FittedModel:
    """Earlier values and baselines are only parents, and their own distributions of no interest."""
    given = {each.name for each in model.schema if each.is_given}
    return replace(
        model,
        schema=tuple(each for each in model.schema if not each.baseline_of),
        mechanisms={name: own for name, own in model.mechanisms.items() if name not in given},
        estimates={name: own for name, own in model.estimates.items() if name not in given},
        contrasts=contrasts,
    )


def confounders_table(edges: Sequence[Edge]) -> Table:
    """Of the edges from hidden causes, with their weights."""
    fields = {
        "confounder": "source",
        "variable": "target",
        "weight": "weight",
        "strength": "strength",
    }
    return {column: [getattr(edge, x) for edge in edges] for column, x in fields.items()}


def describe_cause(model: FittedModel, name: str) -> dict[str, object]:
    """A hidden cause's distribution in each environment."""
    own = model.mechanisms[name]
    return {
        "mean": dict(zip(model.environments, own.intercepts.round(4).tolist(), strict=False)),
        "deviation": dict(zip(model.environments, own.deviations.round(4).tolist(), strict=False)),
    }


def with_invariance_tests(graph: Graph, model: FittedModel) -> Graph:
    def tested(edge: Edge) -> Edge:
        p = float(model.estimates[edge.target].effects.invariance_p[_place(edge, model)])
        return replace(edge, invariance_p=None if math.isnan(p) else p)

    return replace(graph, edges=tuple(map(tested, graph.edges)))


def effects_table(model: FittedModel, dataset: Dataset, graph: Graph) -> Table:
    """Each edge's coefficient in each environment, in the units of its weight."""
    figures = np.empty((3, len(graph.edges), len(model.environments)))
    for row, edge in enumerate(graph.edges):
        estimate, place = model.estimates[edge.target], _place(edge, model)
        for figure, values in zip(figures, estimate.effects[:3], strict=True):
            figure[row] = values[place]
        figures[:2, row] *= estimate.units[place]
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
    """Gives the figures of the edges that vary most."""
    tests = {name: each.shifts.mechanism for name, each in model.estimates.items()}
    if min(test.chance for test in tests.values()) * len(tests) >= _NOTE_LEVEL:
        return
    changed = [name for name, test in tests.items() if test.clearly.any()]
    measured = {each.name for each in model.schema}
    cases = sorted(
        (x for name in changed for x in _variations(model, name, measured)), reverse=True
    )
    figures = ": " * bool(cases) + "; ".join(text for _, text in cases[:_MOST_CASES])
    yield note(
        "changed-mechanisms",
        f"The direct effects on {listed(changed)} differ between environments{figures}."
        " Their weights and strengths describe only some of those, and a run's effects.csv has"
        " each one's own.",
        changed,
    )


def _variations(model: FittedModel, child: str, measured: Set[str]) -> Iterator[tuple[float, str]]:
    """Of each edge into `child` that varies: by how much in standard units, and in words."""
    estimate = model.estimates[child]
    departs, (coefficients, errors, p, least_gaps) = (
        estimate.shifts.mechanism.departs,
        estimate.effects,
    )
    for place, parent in enumerate(model.mechanisms[child].parents):
        values, own_errors = coefficients[place], errors[place]
        if parent not in measured or math.isnan(estimate.units[place]) or np.isnan(values).all():
            continue
        odd, usual = np.empty(0, np.intp), math.nan
        if (rest := np.isfinite(values) & ~departs).any():
            usual = np.average(
                values[rest], weights=(own_errors[rest].min() / own_errors[rest]) ** 2
            )
            odd = np.flatnonzero(departs & (np.abs(values - usual) > least_gaps[place]))
        if 0 < len(odd) < _MOST_CASES:
            shown = {f"in {quoted(model.environments[e])}": values[e] for e in odd}
            shown["elsewhere"], form = usual, "is {} and {}"
        elif len(odd) or p[place] < LEVEL:
            ends = np.nanargmin(values), np.nanargmax(values)
            shown = {f"in {quoted(model.environments[e])}": values[e] for e in ends}
            form = "runs from {} to {}"
        else:
            continue
        figures = _figures(np.array(list(shown.values())) * estimate.units[place])
        *parts, last = (f"{figure} {where}" for figure, where in zip(figures, shown, strict=True))
        text = f"{quoted(f'{parent}->{child}')} {form.format(', '.join(parts), last)}"
        yield max(shown.values()) - min(shown.values()), text


def _figures(values: Floats) -> list[str]:
    """Two digits of each."""
    least = _NEARLY_NOTHING * np.abs(values).max()
    return ["about 0" if abs(each) < least else f"{float(f'{each:.2g}'):g}" for each in values]


def shift_notes(model: FittedModel) -> Iterator[Note]:
    if len(model.environments) == 1:
        return
    shifts = {name: estimate.shifts for name, estimate in model.estimates.items()}
    chances = {name: min(test.chance for test in each.tests) for name, each in shifts.items()}
    shifted = [name for name in shifts if chances[name] < CLEAR_LEVEL]
    shifted.sort(key=lambda name: -shifts[name].any.sum())
    # Bonferroni's correction, for the note is a claim about the whole table.
    if min(chances.values()) * sum(len(each.tests) for each in shifts.values()) < _NOTE_LEVEL:
        yield note(
            "shifts",
            f"Given their parents, {len(shifted):,} of {counted(len(shifts), 'variable')} shift"
            f" between environments: {listed(shifted)}. A run's shifts.csv says where and how.",
            shifted,
        )
    elif any(_is_tested(model, name) for name in shifts):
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


def _is_tested(model: FittedModel, name: str) -> bool:
    """For more than its level, unless that is all that it has."""
    mechanism, shifts = model.mechanisms[name], model.estimates[name].shifts
    if mechanism.kind == "continuous":
        return bool(np.isfinite(shifts.noise.p).any())
    return bool(np.isfinite((shifts.mechanism if mechanism.parents else shifts.mean).p).any())


def _place(edge: Edge, model: FittedModel) -> int:
    """Of the edge's source among its target's parents."""
    return model.mechanisms[edge.target].parents.index(edge.source)


def _by_environment(dataset: Dataset, **labels: Sequence[str]) -> Table:
    """Each row of variables, once for every environment, with the rows in which all were seen."""
    environments, rows = dataset.environments, list(zip(*labels.values(), strict=True))
    return {
        **{key: [x for x in values for _ in environments] for key, values in labels.items()},
        "environment": [each.name for each in environments] * len(rows),
        "rows": [count for names in rows for count in seen_rows(dataset, names)],
    }
