"""A learned graph as a table for people to read."""

from rich.cells import cell_len

from dicd_cli.graphs.graph import Graph
from dicd_cli.wording import printable

_HEADER = ("source", "  ", "target", "weight", "strength")
_NAME_COLUMNS = 3


def render_edge_table(graph: Graph) -> str:
    """The strongest edge first, and then the variables that have none."""
    edges = sorted(graph.edges, key=lambda edge: -(edge.strength or 0))
    rows = [
        (printable(e.source), "->", printable(e.target), f"{e.weight:.4g}", f"{e.strength:.2f}")
        for e in edges
    ]
    lines = _aligned([_HEADER, *rows]) if rows else []
    joined = {name for edge in edges for name in (edge.source, edge.target)}
    isolated = [printable(name) for name in graph.nodes if name not in joined]
    if isolated:
        lines.append(f"No edges: {', '.join(isolated)}")
    return "".join(f"{line}\n" for line in lines)


def _aligned(rows: list[tuple[str, str, str, str, str]]) -> list[str]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(place: int, cell: str) -> str:
        gap = " " * (widths[place] - cell_len(cell))
        return cell + gap if place < _NAME_COLUMNS else gap + cell

    return ["  ".join(padded(place, cell) for place, cell in enumerate(row)) for row in rows]
