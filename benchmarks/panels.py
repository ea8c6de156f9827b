"""Subjects with several rows each, and a cohort that has every difficulty at once."""

from typing import Any

from benchmarks import simulations
from benchmarks.dependent import arrows, compare, fit, warm_up
from benchmarks.methods import Run
from benchmarks.tables import Rows, mean, share
from dicd_cli import Simulation

# 750 subjects in all, who differ by twice the noise.
VISITS = {
    "variables": 12,
    "degree": 1.5,
    "environments": 3,
    "clusters": 250,
    "rows": 7,
    "spread": 2,
}
REPLICATED = {"variables": 20, "degree": 0, "environments": 1, "clusters": 70, "rows": 12}

WORLDS: dict[str, dict[str, Any]] = {
    "20 independent variables, 70 subjects of 12 rows": VISITS | REPLICATED,
    "18 edges among 12 variables, 750 subjects of 7 rows": VISITS,
    "The same, with 3 hidden traits": VISITS | {"traits": 3},
    "The same, with a treatment of each subject": VISITS | {"treatments": 1},
    "The same, with the traits and the treatment": VISITS | {"traits": 3, "treatments": 1},
    "The same, as 7 visits with effects at lag 1": VISITS | {"lags": 1},
}

# Each difficulty, as the arguments that it adds. Without clusters, a site is one long series.
COHORT_SIZE = {"variables": 12, "degree": 1.5, "environments": 3, "rows": 2000}
DIFFICULTIES: dict[str, dict[str, Any]] = {
    "lags": {"lags": 1},
    "clusters": {"clusters": 200, "rows": 10, "traits": 2, "treatments": 1},
    "mixed kinds": {"kinds": "mixed"},
    "gaps": {"gaps": 0.1},
    "hidden causes": {"confounders": 1, "confounded": 4},
}
REPLICATES, COHORT_REPLICATES = 10, 5


def cohort_world(without: str | None = None) -> dict[str, Any]:
    """Every world shifts the same share of its means, as one of mixed kinds does."""
    kept = (own for name, own in DIFFICULTIES.items() if name != without)
    shifts = {"shift": "mean", "shifted": 1 / 3}
    return COHORT_SIZE | shifts | {key: value for own in kept for key, value in own.items()}


def accuracy() -> Rows:
    """With the clusters ignored, a lagged panel is fitted without its lags too."""
    yield [
        "Table",
        "SHD, clusters ignored",
        "SHD",
        "False edges",
        "Treatment's edges, found / false",
        "95% intervals that cover",
        "Seconds",
    ]
    warm_up()
    for name, world in WORLDS.items():
        sample = simulations.draw(REPLICATES, **world)
        plain = (each.data.drop(columns=["subject", "time"], errors="ignore") for each in sample)
        ignored = [compare(fit(x).graph, each.graph) for x, each in zip(plain, sample, strict=True)]
        pairs = [(fit(each.data), each) for each in sample]
        found = [compare(run.graph, each.graph) for run, each in pairs]
        yield [
            name,
            *(mean(each.shd for each in own) for own in (ignored, found)),
            mean(each.false_edges for each in found),
            _treatment(pairs) if "treatments" in world else "",
            _coverage(pairs),
            mean(run.seconds for run, _ in pairs),
        ]


def cohort() -> Rows:
    yield ["Cohort", "SHD", "F1", "Seconds"]
    warm_up()
    for without in (None, *DIFFICULTIES):
        sample = simulations.draw(COHORT_REPLICATES, **cohort_world(without))
        runs = [fit(each.data) for each in sample]
        found = [compare(run.graph, each.graph) for run, each in zip(runs, sample, strict=True)]
        yield [
            f"Without {without}" if without else "Everything",
            mean(each.shd for each in found),
            mean((each.f1 for each in found), 2),
            mean(run.seconds for run in runs),
        ]


def _treatment(pairs: list[tuple[Run, Simulation]]) -> str:
    """Over all tables. A reversed edge is false."""
    right = wrong = total = 0
    for run, each in pairs:
        found, true = ({x for x in arrows(g) if "treatment1" in x} for g in (run.graph, each.graph))
        right, wrong, total = (
            right + len(found & true),
            wrong + len(found - true),
            total + len(true),
        )
    return f"{right} of {total} / {wrong}"


def _coverage(pairs: list[tuple[Run, Simulation]]) -> str:
    """Among the true edges that were found, those from a variable's own past included."""
    covered = []
    for run, each in pairs:
        weights = {(edge.source, edge.target): edge.weight for edge in each.graph.edges}
        covered += [
            edge.low <= weights[edge.source, edge.target] <= edge.high
            for edge in run.graph.edges
            if (edge.source, edge.target) in weights and edge.low is not None
        ]
    return share(sum(covered), len(covered))
