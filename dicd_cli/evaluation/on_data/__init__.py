"""How well a graph describes a table, where the true graph is not known."""
