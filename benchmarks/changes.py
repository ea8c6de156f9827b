"""Whether `shifts.csv` finds what changed, and whether the test of invariance keeps its level."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import simulations
from benchmarks.tables import Rows, share
from dicd_cli import discover
from dicd_cli.choices import Noise
from dicd_cli.evaluation.scoring import Scores
from dicd_cli.simulation.recipe import make_recipe
from dicd_cli.simulation.scm import MEAN_SHIFT_RANGE, linear_scm, signed

REPLICATES = 20
VARIABLES, SITES, ROWS = 10, 5, 1000
PLANTED = 6  # of the 50 pairs of a variable and a site

NOISE_FACTORS = (1.5, 2.5)  # or their inverses
LEVEL = 0.05

Pairs = set[tuple[str, str]]


def planted_shifts() -> Rows:
    yield ["What shifts", "F1", "Shifted pairs found", "Other pairs flagged", "Kind named"]
    for kind in ("mean", "noise", "mechanism", "hard"):
        yield [kind.capitalize(), *_scores(kind, "gaussian")]
    yield ["Noise, which is exponential", *_scores("noise", "exponential")]
    for noise in ("gaussian", "exponential"):
        yield [f"Nothing; {noise} noise", *_scores(None, noise)]


def _scores(kind: str | None, noise: Noise) -> list[object]:
    tally: Counter[str] = Counter()
    for seed in simulations.scope.seeds(REPLICATES):
        table, truth = _planted(kind, noise, np.random.default_rng(seed))
        shifts = discover(table, "site").shifts
        found = _flagged(shifts, "shifted")
        named = _flagged(shifts, kind) if kind in shifts else found
        tally.update(
            true=len(truth),
            others=len(shifts) - len(truth),
            found=len(found),
            right=len(found & truth),
            named=len(named & truth),
        )
    false = share(tally["found"] - tally["right"], tally["others"])
    if kind is None:
        return ["", "", false, ""]
    f1 = Scores.of(tally["right"], tally["found"], tally["true"]).f1
    named = "" if kind == "hard" else share(tally["named"], tally["right"])
    return [f"{f1:.2f}", share(tally["right"], tally["true"]), false, named]


def _planted(
    kind: str | None, noise: Noise, rng: np.random.Generator
) -> tuple[pd.DataFrame, Pairs]:
    """The linear simulator, with each of a few variables changed at one site."""
    sizes = {"variables": VARIABLES, "environments": SITES, "shifted": 0}
    scm = linear_scm(make_recipe(None, None, sizes), rng)
    weights = np.repeat(scm.weights[None], SITES, axis=0)
    able = scm.weights.any(axis=0) | (kind != "mechanism")
    children = rng.permutation(np.flatnonzero(able))[: PLANTED * (kind is not None)]
    pairs = list(zip(rng.integers(SITES, size=len(children)), children, strict=True))
    for site, child in pairs:
        deviation = scm.noise_scales[site, child]
        if kind in ("mean", "hard"):
            scm.noise_means[site, child] = deviation * signed(MEAN_SHIFT_RANGE, (1,), rng)[0]
        if kind == "noise":
            scm.noise_scales[site, child] *= rng.uniform(*NOISE_FACTORS) ** rng.choice([-1, 1])
        if kind == "mechanism":
            weights[site, rng.choice(np.flatnonzero(scm.weights[:, child])), child] *= 2
        scm.intervened[site, child] = kind == "hard"
    blocks = [
        replace(scm, weights=own).sample(site, ROWS, noise, rng) for site, own in enumerate(weights)
    ]
    table = pd.DataFrame(np.concatenate(blocks), columns=list(scm.names))
    truth = {(scm.names[child], str(site)) for site, child in pairs}
    return table.assign(site=np.arange(SITES).repeat(ROWS)), truth


def _flagged(shifts: pd.DataFrame, column: str) -> Pairs:
    rows = shifts[shifts[column]]
    return set(zip(rows["variable"], rows["environment"], strict=True))


def chamber_targets(folder: Path) -> Rows:
    yield ["Data", "F1", "Targets found", "Other pairs flagged"]
    shifts = discover(folder / "chamber_lt" / "data.parquet", "experiment", targets="none").shifts
    targets = pd.read_csv(folder / "chamber_lt" / "targets.csv").dropna()
    truth = set(zip(targets["target"], targets["experiment"], strict=True))
    found = _flagged(shifts, "shifted")
    right = len(found & truth)
    yield [
        "`chamber_lt`",
        f"{Scores.of(right, len(found), len(truth)).f1:.2f}",
        share(right, len(truth)),
        share(len(found) - right, len(shifts) - len(truth)),
    ]


def invariance_level() -> Rows:
    yield ["Data", f"True edges rejected at {LEVEL:.0%}"]
    cases: dict[str, dict[str, Any]] = {
        "Half of the variances shift": {},
        "The same, with exponential noise": {"noise": "exponential"},
        "The same, with 30 sites of 20 rows": {"environments": 30, "rows": 20},
        "Half of the means shift": {"shift": "mean"},
        "The paper's ER4": {"preset": "paper-linear"},
    }
    for name, arguments in cases.items():
        p_values = []
        for simulation in simulations.draw(REPLICATES, variables=20, **arguments):
            truth = {(edge.source, edge.target) for edge in simulation.graph.edges}
            edges = discover(simulation.data, "site").graph.edges
            p_values += [e.invariance_p for e in edges if (e.source, e.target) in truth]
        yield [name, share(sum(p < LEVEL for p in p_values), len(p_values))]
