"""Whether the tests keep their level where nothing differs, and the intervals hold the weights."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, product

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
Table = Callable[..., pd.DataFrame]
# Gives, for each column of figures, whether each test rejects or each interval holds.
Trial = Callable[[Table], list[Sequence[bool]]]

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


def _by_sites(
    header: list[str], trial: Trial, worst: Callable[[np.ndarray], float], count: int = REPLICATES
) -> Rows:
    """Each cell is a rate over the eight kinds of noise, and in brackets the worst kind's."""
    yield ["Sites and rows", *header]
    for name, sizes in SITES.items():
        rates = []
        for noise, uneven in product(NOISES.values(), (False, True)):
            draw = partial(identical_sites, sizes, noise, uneven)
            trials = [trial(partial(draw, seed)) for seed in simulations.scope.seeds(count)]
            rates.append([100 * np.mean([*chain(*each)]) for each in zip(*trials, strict=True)])
        digits = [1 + (each.mean() < 0.2 and worst(each) < 0.5) for each in np.transpose(rates)]
        cells = zip(np.transpose(rates), digits, strict=True)
        yield [name, *(f"{each.mean():.{n}f} ({worst(each):.{n}f})" for each, n in cells)]


def of_discover() -> Rows:
    def trial(draw: Table) -> list[Sequence[bool]]:
        model = fit_model(GRAPH, read_table(draw(), "site"), "linear")
        estimates = model.estimates.values()
        tests = zip(*(each.shifts.tests for each in estimates), strict=True)
        p_values = [np.concatenate([test.p for test in kind]) for kind in tests]
        varying = np.concatenate([each.effects.invariance_p for each in estimates])
        codes = {each.code for each in (*changes.shift_notes(model), *changes.weight_notes(model))}
        return [
            *(p[np.isfinite(p)] < LEVEL for p in p_values),
            varying[np.isfinite(varying)] < 0.05,
            [bool(codes & {"shifts", "changed-mechanisms"})],
        ]

    tests = [f"`{name}`, {LEVEL:.1%}" for name in ("mean", "noise", "mechanism")]
    return _by_sites([*tests, "`invariance_p`, 5%", "A note of either, 4%"], trial, np.max)


def of_evaluate(model: CheckedModel = "linear") -> Rows:
    """Of the true graph with idle edges."""
    graph = replace(GRAPH, edges=(*GRAPH.edges, *(Edge(*ends) for ends in IDLE)))

    def trial(draw: Table) -> list[Sequence[bool]]:
        found = evaluate_on_data(graph, draw(), "site", model=model)
        return [
            [any(each.coefficients_hold is False for each in found.variables)],
            [bool(found.unexplained)],
            [edge.p < 0.05 for edge in found.edges if (edge.source, edge.target) in IDLE],
        ]

    header = ["Coefficients differ, 1%", "A dependence is unexplained, 1%", "An edge's `p`, 5%"]
    return _by_sites(header, trial, np.max, REPLICATES // (1 if model == "linear" else 4))


def coverage() -> Rows:
    def trial(draw: Table) -> list[Sequence[bool]]:
        datasets = [read_table(draw(spread), "site") for spread in (1, SPREAD)]
        models = (fit_model(GRAPH, each, "linear") for each in datasets)
        graphs = [*(changes.with_weights(GRAPH, x) for x in models), discover(datasets[0]).graph]
        return [holds(each) for each in graphs]

    return _by_sites(["True graph", "and sites' noise differs", "Learned graph"], trial, np.min)


def holds(graph: Graph) -> list[bool]:
    """Whether the interval holds the weight, for each edge whose target has its true parents."""
    ends = {(edge.source, edge.target) for edge in graph.edges}
    wrong = {target for _, target in ends ^ WEIGHTS.keys()}
    right = (edge for edge in graph.edges if edge.target not in wrong)
    return [e.low <= WEIGHTS[e.source, e.target] <= e.high for e in right]
