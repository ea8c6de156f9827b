"""The questions that a graph is learned for: an effect, and the root cause of a change."""
