"""From a file or a DataFrame to a checked dataset and its per-environment moments."""
