"""A table as lines of text for a terminal."""

from collections.abc import Collection, Sequence

from rich.cells import cell_len


def aligned(rows: Sequence[Sequence[str]], numeric: Collection[str]) -> list[str]:
    """The first row has the names. The columns named in `numeric` are flush right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(text: str, name: str, width: int) -> str:
        gap = " " * (width - cell_len(text))
        return gap + text if name in numeric else text + gap

    return ["  ".join(map(padded, row, rows[0], widths)).rstrip() for row in rows]
