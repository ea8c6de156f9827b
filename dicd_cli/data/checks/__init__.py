"""Checks for data that would mislead a fit. Each gives a finding that names its remedy."""
