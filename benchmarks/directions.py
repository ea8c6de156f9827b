"""How often `direction` and `support` are right, and how long they take."""

import time
from collections import Counter
from typing import Any

import numpy as np

from benchmarks import peers, simulations
from benchmarks.tables import Rows, share
from dicd_cli import Simulation, discover
from dicd_cli.graph.algorithms import ARROW, cpdag
from dicd_cli.learners.bootstrap import STABLE
from dicd_cli.learners.settings import USUAL_RESTARTS

REPLICATES = 20
FITS = 100

SCENARIOS: dict[str, dict[str, Any]] = {
    "d=20, 20 edges, a fifth of the variances shift": {"degree": 1, "shifted": 0.2},
    "d=20, 40 edges, a fifth of the variances shift": {"shifted": 0.2},
    "d=20, 30 edges, a fifth of the means shift": {"degree": 1.5, "shifted": 0.2, "shift": "mean"},
    "d=20, 30 edges, 4 hard interventions": {"degree": 1.5, "shifted": 0.2, "shift": "hard"},
    "d=20, 30 edges, one site of 1,000 rows": {"degree": 1.5, "environments": 1, "rows": 1000},
    "d=20, 30 edges, 5 sites of 40 rows": {"degree": 1.5, "shifted": 0.2, "rows": 40},
    "d=50, 75 edges, a tenth of the variances shift": {
        "variables": 50,
        "degree": 1.5,
        "shifted": 0.1,
    },
    "d=10, 40 edges, a fifth of the variances shift": {
        "variables": 10,
        "degree": 4,
        "shifted": 0.2,
    },
}


def directions() -> Rows:
    yield ["Data", "Identified, right", "Ambiguous, right", "Compelled arrows identified"]
    for name, arguments in SCENARIOS.items():
        sample = simulations.draw(REPLICATES, **{"variables": 20, **arguments})
        tally = sum(map(_tally_directions, sample), Counter())
        yield [
            name,
            *(share(tally[kind, True], tally[kind]) for kind in ("identified", "ambiguous")),
            share(tally["compelled and identified"], tally["compelled"]),
        ]


def _tally_directions(simulation: Simulation) -> Counter[Any]:
    names, truth = simulation.graph.nodes, simulation.graph.weights() != 0
    compelled = cpdag(truth.astype(np.int8)) == ARROW
    tally: Counter[Any] = Counter(compelled=int(compelled.sum()))
    for edge in discover(simulation.data, "site").graph.edges:
        a, b = names.index(edge.source), names.index(edge.target)
        if truth[a, b] or truth[b, a]:
            tally[edge.direction] += 1
            tally[edge.direction, bool(truth[a, b])] += 1
            tally["compelled and identified"] += compelled[a, b] and edge.direction == "identified"
    return tally


def support() -> Rows:
    yield ["Data", "Stable edges that are true", "and point the right way", "True edges stable"]
    for graph in ("er", "sf"):
        tally: Counter[str] = Counter()
        for simulation in simulations.paper_linear(graph, 20, rescale=False, most=5):
            truth = {(edge.source, edge.target) for edge in simulation.graph.edges}
            edges = discover(simulation.data, "site", bootstrap=FITS).graph.edges
            stable = {(edge.source, edge.target) for edge in edges if edge.support >= STABLE}
            joined = sum(ends in truth or ends[::-1] in truth for ends in stable)
            right = len(stable & truth)
            tally.update(true=len(truth), stable=len(stable), joined=joined, right=right)
        yield [
            f"{graph.upper()}4, d=20",
            share(tally["joined"], tally["stable"]),
            share(tally["right"], tally["stable"]),
            share(tally["joined"], tally["true"]),
        ]


def speed() -> Rows:
    yield ["Data", "Fit, s", "Directions, s", f"{FITS} resamples, s", f"FLOP on {FITS}, s"]
    samples = {
        "Default, d=20": simulations.draw(1, variables=20)[0],
        "ER4, d=20": simulations.paper_linear("er", 20, rescale=False, most=1)[0],
        "SF4, d=20": simulations.paper_linear("sf", 20, rescale=False, most=1)[0],
    }
    for name, simulation in samples.items():
        seconds = discover(simulation.data, "site", bootstrap=FITS).report["seconds"]
        started, numbers = time.perf_counter(), simulation.data.drop(columns="site")
        for seed in range(FITS):
            rows = numbers.sample(frac=1, replace=True, random_state=seed)
            peers.flop(rows, simulation.data["site"], USUAL_RESTARTS // 4)
        stages = (seconds[stage] for stage in ("fit", "direction", "bootstrap"))
        yield [name, *(f"{each:.2f}" for each in (*stages, time.perf_counter() - started))]
