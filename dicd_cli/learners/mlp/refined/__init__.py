"""MLP DICD with a likelihood, an order search and cross-validated pruning."""
