"""What the width of a line, or the area of a marker, stands for."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dicd_cli.graph.graph import Edge

LEGEND_STRENGTHS = (0.1, 0.5, 0.9)


@dataclass(frozen=True)
class Scale:
    """`size` runs from 0 to 1, and is None for an edge with no value.

    `samples` maps the legend's labels to their sizes.
    """

    caption: str
    samples: dict[str, float]
    size: Callable[[Edge], float | None]


def scale_of(edges: Sequence[Edge], owner: str = "graph") -> Scale:
    if not edges:
        return Scale(f"The {owner} has no edges", {}, lambda edge: None)
    if any(edge.strength is not None for edge in edges):
        return Scale("Strength", {f"{value:g}": value for value in LEGEND_STRENGTHS}, _strength)
    magnitudes = sorted(abs(edge.weight) for edge in edges if edge.weight is not None)
    if len(set(magnitudes)) > 1:
        return _by_rank(magnitudes)
    return Scale("No strengths given: one size for all", {}, lambda edge: None)


def _strength(edge: Edge) -> float | None:
    # Another tool's `strength` need not lie between 0 and 1.
    return None if edge.strength is None else min(abs(edge.strength), 1.0)


def _by_rank(magnitudes: list[float]) -> Scale:
    """Weights in unlike units can lie decades apart, and in proportion only one would show."""

    def rank(value: float) -> float:
        first, last = bisect_left(magnitudes, value), bisect_right(magnitudes, value) - 1
        return (first + last) / 2 / (len(magnitudes) - 1)

    shown = (magnitudes[0], magnitudes[len(magnitudes) // 2], magnitudes[-1])
    return Scale(
        "Rank of |weight|, which depends on units (no strengths given)",
        {f"{value:.3g}": rank(value) for value in shown},
        lambda edge: None if edge.weight is None else rank(abs(edge.weight)),
    )
