"""How close a graph is to the true one, and how well it fits a table."""
