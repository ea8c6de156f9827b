"""The search for hidden common causes, on top of the refined linear search."""
