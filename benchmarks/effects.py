"""`dicd effect` on trials with known answers and on curved confounding, beside DoWhy."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import dowhy_peer, simulations
from benchmarks.dowhy_peer import LINEAR, WEIGHTING
from benchmarks.tables import Rows, mean
from dicd_cli import Edge, Graph, effect

CURVES: Sequence[Callable[[np.ndarray], np.ndarray]] = (
    lambda z: z**2,
    lambda z: 1.5 * np.sin(2 * z),
    lambda z: 1.7 * np.abs(z),
    lambda z: 2.0 * (z > 0.5),
    lambda z: np.exp(z / 1.5),
    lambda z: 1.5 * np.cos(1.5 * z),
)
TRUE_EFFECT = 1.0
TABLES = 100


def all_confound(covariates: Sequence[str], cause: str, on: str) -> Graph:
    edges = [Edge(name, end) for name in covariates for end in (cause, on)]
    return Graph((*covariates, cause, on), (*edges, Edge(cause, on)))


def curved_confounding(
    seed: int, rows: int, covariates: int, is_binary: bool, gaps: float = 0, cluster: int = 1
) -> tuple[Graph, pd.DataFrame]:
    """Three random curves and a product act on both `x` and `y`, and all covariates on `y`.

    The effect of a two-valued `x` varies with a covariate. A cluster's level acts on both ends.
    """
    rng = np.random.default_rng(seed)
    z = (rng.normal(size=(rows, covariates)) + 0.4 * rng.normal(size=(rows, 1))) / np.hypot(1, 0.4)
    curves = [CURVES[rng.integers(len(CURVES))](own) for own in z.T[:3]]
    terms = np.column_stack([*curves, z[:, 0] * z[:, 1]])
    subjects = np.arange(rows) // cluster
    levels = rng.normal(size=rows)[subjects] * (cluster > 1)
    push = (terms - terms.mean(axis=0)) @ rng.uniform(0.3, 0.6, 4) + 0.5 * levels
    x = 1.0 * (rng.logistic(size=rows) < push) if is_binary else push + rng.normal(size=rows)
    y = x * (TRUE_EFFECT + 0.5 * z[:, 2] * is_binary) + terms @ rng.uniform(0.7, 1.3, 4)
    y += z @ rng.normal(0, 0.3, covariates) + 2 * levels + rng.normal(size=rows)
    z[:, :2][rng.random((rows, 2)) < gaps] = np.nan
    table = pd.DataFrame(z).add_prefix("z")
    return all_confound(list(table), "x", "y"), table.assign(x=x, y=y, subject=subjects)


def coverage() -> Rows:
    yield [
        "Bias / intervals that hold the truth",
        "dicd",
        "DoWhy, least squares",
        "DoWhy, weighting",
    ]
    settings = {
        "2,000 rows, 5 covariates": {"rows": 2000, "covariates": 5},
        "1,000 rows, 20 covariates": {"rows": 1000, "covariates": 20},
        "300 rows, 5 covariates": {"rows": 300, "covariates": 5},
        "2,000 rows, 20% gaps in two confounders": {"rows": 2000, "covariates": 5, "gaps": 0.2},
        "250 clusters of 8 rows": {"rows": 2000, "covariates": 5, "cluster": 8},
    }
    for name, setting in settings.items():
        for is_binary in (True, False):
            found: list[list[tuple[float, tuple[float, float] | None]]] = [[], [], []]
            for seed in simulations.scope.seeds(TABLES):
                graph, table = curved_confounding(seed, is_binary=is_binary, **setting)
                cluster = "subject" if "cluster" in setting else None
                (own,) = effect(graph, table, cause="x", on="y", cluster=cluster).effects
                found[0].append((own.estimate, (own.low, own.high)))
                for results, method in zip(
                    found[1:], (LINEAR, WEIGHTING)[: 1 + is_binary], strict=False
                ):
                    results.append(dowhy_peer.effect(graph, table.dropna(), "x", "y", method))
            yield [f"{name}; {'two-valued' if is_binary else 'numeric'} cause", *map(_cell, found)]


def _cell(results: Sequence[tuple[float, tuple[float, float] | None]]) -> str:
    if not results:
        return ""
    bias = f"{np.mean([value for value, _ in results]) - TRUE_EFFECT:+.2f}"
    held = [own[0] <= TRUE_EFFECT <= own[1] for _, own in results if own]
    return f"{bias} / {np.mean(held):.0%}" if held else bias


def public_data(folder: Path) -> Rows:
    yield ["Table", "Known answer", "dicd", "DoWhy, least squares", "DoWhy, weighting"]
    folder /= "effects"
    table = pd.read_parquet(folder / "ihdp/data.parquet")
    graph = all_confound(list(table.filter(regex="^x")), "treatment", "y")
    errors: list[list[float]] = []
    for name, truth in pd.read_csv(folder / "ihdp/truth.csv", index_col="replicate")["ate"].items():
        own = table[table["replicate"] == name]
        values = [effect(graph, own, cause="treatment", on="y").effects[0].estimate]
        values += [
            dowhy_peer.effect(graph, own, "treatment", "y", x)[0] for x in (LINEAR, WEIGHTING)
        ]
        errors.append([abs(value - truth) for value in values])
    yield ["IHDP, mean absolute error", 0, *(mean(own, 2) for own in zip(*errors, strict=True))]

    table = pd.read_csv(folder / "indomethacin/data.csv")
    table = table.assign(**{x: table[x].str[0] == "1" for x in ("rx", "outcome", "gender", "sod")})
    known = np.diff(table.groupby("rx")["outcome"].mean())[0]
    graph = all_confound(["age", "risk", "gender", "sod"], "rx", "outcome")
    yield [
        "Indomethacin",
        f"{known:.3f}",
        *_three(graph, table, "rx", "outcome", 3, env_col="site"),
    ]

    table = pd.read_parquet(folder / "lalonde/data.parquet")
    known = pd.read_csv(folder / "lalonde/truth.csv")["effect"][0]
    graph = all_confound(list(table.columns.drop(["treat", "re78", "sample"])), "treat", "re78")
    for controls in ("nsw", "cps", "psid"):
        own = table[(table["sample"] == controls) | (table["treat"] == 1)]
        figures = _three(graph, own, "treat", "re78", 0, treated=True)
        yield [f"LaLonde, on the treated, controls of `{controls}`", f"{known:,}", *figures]


def _three(
    graph: Graph, table: pd.DataFrame, cause: str, on: str, decimals: int, **flags: object
) -> list[str]:
    def cell(value: float, interval: tuple[float, float] | None) -> str:
        value, *ends = (f"{each:,.{decimals}f}" for each in (value, *(interval or ())))
        return f"{value} ({ends[0]} to {ends[1]})" if ends else value

    found, treated = effect(graph, table, cause=cause, on=on, **flags), "treated" in flags
    (own,) = found.effects
    ours = cell(own.estimate, (own.low, own.high)) + ", poor overlap" * found.poor_overlap
    theirs = (dowhy_peer.effect(graph, table, cause, on, x, treated) for x in (LINEAR, WEIGHTING))
    return [ours, *(cell(*each) for each in theirs)]
