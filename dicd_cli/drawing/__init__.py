"""Pictures of a graph, alone or against the truth."""

from dicd_cli.drawing.picture import plot

__all__ = ["plot"]
