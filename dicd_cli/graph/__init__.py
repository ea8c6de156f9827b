"""The graph value and its file formats."""
