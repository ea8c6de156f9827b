"""The page's sentences on how the rows depend on each other: through time, or within clusters."""

from collections.abc import Iterator, Mapping
from typing import Any

from dicd_cli.wording import abridged, counted


def dependence_summary(facts: Mapping[str, Any]) -> Iterator[str]:
    """From the report's `dependence`, in which any key may be absent or odd."""
    if time := facts.get("time"):
        step = f", in steps of {step}" if (step := facts.get("step")) else ""
        yield f"The rows are ordered by “{time}”{step}."
    if isinstance(lags := facts.get("lags"), int) and lags:
        yield f"Causes were sought up to {counted(lags, 'step')} back."
    if cluster := facts.get("cluster"):
        count = facts.get("clusters")
        groups = counted(count, "cluster") if isinstance(count, int) else "clusters"
        yield f"The rows fall into {groups}, by “{cluster}”."
    if constant := _texts(facts.get("constant_within_clusters")):
        yield f"Constant within each cluster: {abridged([f'“{name}”' for name in constant])}."
    if facts.get("trend") is True:
        yield "The fit allows for a trend over time."
    if cycles := _texts(facts.get("cycles")):
        yield f"The fit allows for cycles: {abridged(cycles)}."


def _texts(value: object) -> list[str]:
    return list(map(str, value)) if isinstance(value, list | tuple) else []
