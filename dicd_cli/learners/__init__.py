"""Learners turn a dataset and settings into a graph. They neither print nor touch files."""
