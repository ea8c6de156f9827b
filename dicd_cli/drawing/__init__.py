"""Pictures of a graph, alone or against the truth."""
