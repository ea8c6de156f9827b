"""Whether the tests keep their level where nothing differs, and the intervals hold the weights."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from benchmarks import simulations
from benchmarks.tables import Rows
from dicd_cli import Edge, Graph, discover, evaluate_on_data, read_table
from dicd_cli.choices import CheckedModel
from dicd_cli.model import changes
from dicd_cli.model.estimation import fit_model
from dicd_cli.model.shifts import LEVEL

REPLICATES = 100
SPREAD = 3

Draw = Callable[[np.random.Generator, int], np.ndarray]

# Each has mean 0 and variance 1.
NOISES: dict[str, Draw] = {
    "Gaussian": lambda rng, rows: rng.normal(size=rows),
    "exponential": lambda rng, rows: rng.exponential(size=rows) - 1,
    "log-normal": lambda rng, rows: (rng.lognormal(size=rows) - 1.6487) / 2.1612,
    "t(3)": lambda rng, rows: rng.standard_t(3, rows) / 3**0.5,
}
SITES: dict[str, list[int]] = {
    "5 of 500": [500] * 5,
    "3 of 20": [20] * 3,
    "40 of 30": [30] * 40,
    "300 of 3 to 10": [3 + site % 8 for site in range(300)],
    "8 of 6 to 2,000": [6, 10, 15, 30, 60, 150, 400, 2000],
}
# `rare` and `yes` are binary. The true graph has one edge more, a -> yes, which is not linear.
WEIGHTS = {("a", "b"): 0.8, ("a", "c"): -0.6, ("b", "d"): 0.7, ("c", "d"): 0.5, ("rare", "e"): 1.5}
GRAPH = Graph(
    ("a", "b", "c", "d", "rare", "e", "yes"),
    tuple(Edge(*ends) for ends in (*WEIGHTS, ("a", "yes"))),
)
IDLE = (("b", "c"), ("a", "e"))


def identical_sites(
    sizes: list[int], noise: Draw, uneven: bool, seed: int, spread: float = 1
) -> pd.DataFrame:
    """If `uneven`, noise grows with a parent. Sites scale it by up to `spread`, either way."""
    rng, site = np.random.default_rng(seed), np.arange(len(sizes)).repeat(sizes)
    rows = len(site)
    table = {"a": noise(rng, rows), "rare": 1.0 * (rng.random(rows) < 0.15)}
    for child in "bcde":
        parents = {cause: weight for (cause, effect), weight in WEIGHTS.items() if effect == child}
        size = 0.3 + np.abs(table[next(iter(parents))]) if uneven else 1
        size *= spread ** rng.uniform(-1, 1, len(sizes))[site]
        signal = sum(weight * table[cause] for cause, weight in parents.items())
        table[child] = signal + size * noise(rng, rows)
    return pd.DataFrame({"site": site, **table, "yes": table["a"] + rng.logistic(size=rows) > 1})


def _worlds() -> Iterator[tuple[list[str], list[int], Draw, bool]]:
    for (sites, sizes), (name, noise) in product(SITES.items(), NOISES.items()):
        yield [sites, name], sizes, noise, False
        yield [sites, f"{name}, uneven"], sizes, noise, True


def _rate(found: Sequence[float], digits: int = 1) -> str:
    return f"{np.mean(found):.{digits}%}" if len(found) else ""


def of_discover() -> Rows:
    """On the true graph. The three tests of shifts.csv have the level 0.1%."""
    yield ["Sites", "Noise", "Mean", "Noise", "Mechanism", "`invariance_p` < 5%", "A note"]
    for labels, sizes, noise, uneven in _worlds():
        rejected: dict[int, list[bool]] = defaultdict(list)
        varying, notes = [], []
        for seed in simulations.scope.seeds(REPLICATES):
            dataset = read_table(identical_sites(sizes, noise, uneven, seed), "site")
            model = fit_model(GRAPH, dataset, "linear")
            for estimate in model.estimates.values():
                for kind, test in enumerate(estimate.shifts.tests):
                    rejected[kind] += list(test.p[np.isfinite(test.p)] < LEVEL)
                varying += [p < 0.05 for p in estimate.effects.invariance_p if np.isfinite(p)]
            codes = {
                each.code for each in (*changes.shift_notes(model), *changes.weight_notes(model))
            }
            notes.append(bool(codes & {"shifts", "changed-mechanisms"}))
        yield [
            *labels,
            *(_rate(each, 2) for each in rejected.values()),
            _rate(varying),
            _rate(notes, 0),
        ]


def of_evaluate(model: CheckedModel = "linear") -> Rows:
    """The true graph with idle edges. Its first two findings each have the level 1%."""
    yield ["Sites", "Noise", "Coefficients differ", "Unexplained", "An idle edge's `p` < 5%"]
    graph = replace(GRAPH, edges=(*GRAPH.edges, *(Edge(*ends) for ends in IDLE)))
    for labels, sizes, noise, uneven in _worlds():
        differing, unexplained, idle = [], [], []
        for seed in simulations.scope.seeds(REPLICATES if model == "linear" else REPLICATES // 4):
            table = identical_sites(sizes, noise, uneven, seed)
            found = evaluate_on_data(graph, table, "site", model=model)
            differing.append(any(each.coefficients_hold is False for each in found.variables))
            unexplained.append(bool(found.unexplained))
            idle += [edge.p < 0.05 for edge in found.edges if (edge.source, edge.target) in IDLE]
        yield [*labels, *map(_rate, (differing, unexplained, idle))]


def of_evaluate_mlp() -> Rows:
    return of_evaluate("mlp")


def coverage() -> Rows:
    """Of the learned graphs, the right edges whose target has just its true parents."""
    yield ["Sites", "Noise", "True graph", "Sites' noise differs", "Learned graph"]
    for labels, sizes, noise, uneven in _worlds():
        held: dict[str, list[bool]] = defaultdict(list)
        for seed in simulations.scope.seeds(REPLICATES):
            for name, spread in (("even", 1), ("spread", SPREAD)):
                dataset = read_table(identical_sites(sizes, noise, uneven, seed, spread), "site")
                held[name] += holds(
                    changes.with_weights(GRAPH, fit_model(GRAPH, dataset, "linear"))
                )
            held["learned"] += holds(discover(dataset).graph)
        yield [*labels, *map(_rate, held.values())]


def holds(graph: Graph) -> list[bool]:
    """Whether the interval holds the weight, for each edge whose target has its true parents."""
    ends = {(edge.source, edge.target) for edge in graph.edges}
    wrong = {target for _, target in ends ^ WEIGHTS.keys()}
    right = (edge for edge in graph.edges if edge.target not in wrong)
    return [e.low <= WEIGHTS[e.source, e.target] <= e.high for e in right]
