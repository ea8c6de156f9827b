"""Learn causal graphs from tables whose rows come from several environments."""
