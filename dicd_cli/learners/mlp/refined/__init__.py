"""MLP DICD with a likelihood, an order search and held-out pruning. See docs/methods.md."""
