"""The stages of a run, from a table that is read to the result."""
