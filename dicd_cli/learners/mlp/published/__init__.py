"""MLP DICD as published: equation 19 of Wang et al., minimised by Adam."""
