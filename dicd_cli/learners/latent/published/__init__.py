"""Equations 2 to 7 as written: a VAE that learns its own masks."""
