"""The linear factor model of a graph with latents: loadings, fit, invariance and scores."""
