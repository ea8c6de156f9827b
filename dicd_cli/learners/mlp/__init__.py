"""MLP DICD: one small network for each variable, all trained as one batch."""
