"""A dataset, the functions from one dataset to another, and the checks of what it holds."""
