"""Tables drawn from worlds whose causal graph is known."""
