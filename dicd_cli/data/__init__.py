"""A dataset, and the functions from one dataset to another."""
