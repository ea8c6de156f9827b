"""The model fitted on a graph and a dataset, and the tests that ask it."""
