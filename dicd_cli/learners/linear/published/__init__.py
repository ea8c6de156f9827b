"""Linear DICD as published: equation 14 of Wang et al., minimised in torch."""
