"""How a graph's mechanisms hold across the environments of a table."""
