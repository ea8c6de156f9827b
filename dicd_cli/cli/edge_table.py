"""A learned graph as a table for people to read."""

from collections.abc import Callable

from dicd_cli.graph.graph import Edge, Graph, named_latents
from dicd_cli.wording import aligned, printable

_NUMERIC = ("weight", "strength", "support", "this way")


def render_edge_table(graph: Graph) -> str:
    """The strongest edge first, latent by latent in a hierarchy, then the isolated variables."""
    latents = {name: place for place, name in enumerate(named_latents(graph))}
    edges = sorted(graph.edges, key=lambda e: (latents.get(e.source, 0), -(e.strength or 0)))
    cells: dict[str, Callable[[Edge], str]] = {
        "source": lambda edge: printable(edge.source),
        "": lambda edge: "->" if latents or edge.direction == "identified" else "?>",
        "target": lambda edge: printable(edge.target),
        "weight": lambda edge: f"{edge.weight:.4g}",
        "strength": lambda edge: _share(edge.strength),
        "direction": _direction,
        "support": lambda edge: _share(edge.support),
        "this way": lambda edge: _share(edge.direction_support),
    }
    if latents:
        del cells["direction"]
    if all(edge.weight == edge.strength for edge in edges):  # It would pass for a coefficient.
        del cells["weight"]
    columns = [[name, *map(cell, edges)] for name, cell in cells.items()]
    shown = (column for column in columns if any(column[1:]))
    lines = aligned(list(zip(*shown, strict=True)), _NUMERIC)
    joined = {name for edge in edges for name in (edge.source, edge.target)}
    isolated = [printable(name) for name in graph.nodes if name not in joined]
    if isolated:
        lines.append(f"No edges: {', '.join(isolated)}")
    return "".join(f"{line}\n" for line in lines)


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _direction(edge: Edge) -> str:
    if edge.margin is not None:
        return f"{edge.direction} (margin {edge.margin:.1f})"
    return f"{edge.direction} ({edge.evidence})" if edge.evidence else edge.direction or ""
