"""The linear model: the paper's gradient fit, and the refined search over orders."""
