"""Latent hierarchies: layers of hidden variables above the columns (Prashant et al., ICLR 2025)."""
