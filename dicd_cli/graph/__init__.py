"""The graph of named variables, algorithms on it, and prior knowledge of it."""
