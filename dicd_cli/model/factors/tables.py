"""A factor model's figures as the tables and the report of a run hold them."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from dicd_cli.graph.graph import LEAST_WEIGHT, Edge, Graph
from dicd_cli.model.changes import Table
from dicd_cli.model.coefficients import NORMAL_ERRORS
from dicd_cli.model.factors.measurement import Measurement

LOADINGS_COLUMNS = ("latent", "child", "loading", "standard_error")


def with_loadings(graph: Graph, found: Measurement) -> Graph:
    """With each loading as its edge's weight."""

    def weigh(edge: Edge, value: float, error: float, p: float) -> Edge:
        reach = NORMAL_ERRORS * error
        low, high, test = map(_known, (value - reach, value + reach, p))
        return replace(edge, weight=value or LEAST_WEIGHT, low=low, high=high, invariance_p=test)

    figures = np.array([*found.loadings, found.invariance_p]).tolist()
    return replace(graph, edges=tuple(map(weigh, graph.edges, *figures)))


def loadings_table(found: Measurement) -> Table:
    edges = found.pattern.edges
    ends = [edge.source for edge in edges], [edge.target for edge in edges]
    figures = (each.tolist() for each in found.loadings)
    return dict(zip(LOADINGS_COLUMNS, (*ends, *figures), strict=True))


def effects_table(found: Measurement) -> Table:
    """Each edge's standardised loading in each environment."""
    edges, count = found.pattern.edges, len(found.environments)
    rows = found.items.rows[:, None].repeat(len(found.pattern.adjacency), 1)
    rows[:, : len(found.pattern.items)] = found.items.margins.rows
    return {
        "source": [edge.source for edge in edges for _ in range(count)],
        "target": [edge.target for edge in edges for _ in range(count)],
        "environment": found.environments * len(edges),
        "rows": _flat(rows[:, found.pattern.ends[1]]),
        "coefficient": _flat(found.own_loadings.values),
        "standard_error": _flat(found.own_loadings.errors),
        "invariance_p": found.invariance_p.repeat(count).tolist(),
    }


def shifts_table(found: Measurement) -> Table:
    """With the columns of the other models' table, and then two of its own."""
    means, loadings, noises, *_ = found.invariance
    deviations, is_reversed = np.sqrt(found.shared.uniquenesses), found.items.is_reversed
    main, usual = np.full(means.sizes.shape, np.nan), np.zeros(len(deviations))
    for item, edge in found.main_edges.items():
        main[:, item], usual[item] = (
            found.own_loadings.values[:, edge],
            found.loadings.values[edge],
        )
    changes = np.where(
        is_reversed, 2 * np.abs(usual), found.by_item(np.abs(loadings.sizes), np.fmax)
    )
    departs = {
        "mean": means.departs,
        "noise": noises.departs,
        "mechanism": found.differs_in_loading,
    }
    intercepts = np.where(is_reversed, np.nan, means.sizes)
    figures = {
        "rows": found.items.margins.rows.astype(int),
        "shifted": np.any(list(departs.values()), axis=0),
        **departs,
        "mean_shift": intercepts / deviations,
        "noise_ratio": np.exp(noises.sizes),
        "mechanism_shift": changes / deviations,
        "mean_p": means.p,
        "noise_p": noises.p,
        "mechanism_p": found.by_item(found.loading_p, np.fmin),
        "loading": main,
        "intercept_shift": intercepts,
    }
    return {
        "variable": [name for name in found.pattern.items for _ in found.environments],
        "environment": found.environments * len(found.pattern.items),
        **{name: _flat(figure) for name, figure in figures.items()},
    }


def summary(found: Measurement) -> dict[str, Any]:
    """As plain JSON values."""
    pattern, is_cut = found.pattern, found.items.is_cut
    latents = slice(len(pattern.items), len(pattern.items) + len(pattern.latents))
    correlations = found.correlations[latents, latents].tolist()
    means, errors = (each.T.tolist() for each in found.invariance.latent_means)
    figures = {
        "correlation_type": "polychoric"
        if is_cut.all()
        else "mixed"
        if is_cut.any()
        else "pearson",
        "fit": asdict(found.indices),
        "correlated_fit": asdict(found.indices_as_fitted) if found.whole else None,
        "omega": found.omegas(),
        "correlations": {
            name: dict(zip(pattern.latents, row, strict=True))
            for name, row in zip(pattern.latents, correlations, strict=True)
        },
        "strongest": found.strongest,
        "second_loadings": [each._asdict() for each in found.second_loadings],
        "weak_items": found.weak_items(),
        "differences": found.differences(),
        "means": {
            pattern.name(latent): {
                name: {"mean": mean, "standard_error": math.nan if math.isnan(mean) else error}
                for name, mean, error in zip(found.environments, *own, strict=True)
            }
            for latent, *own in zip(pattern.factors, means, errors, strict=True)
        },
    }
    return dict(_rounded(figures))


def _flat(by_environment: Any) -> list[object]:
    return list(by_environment.T.ravel().tolist())


def _known(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _rounded(value: Any) -> Any:
    """To six digits, and with None for NaN."""
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    return _known(float(f"{value:.6g}")) if isinstance(value, float) else value
