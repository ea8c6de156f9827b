"""Tables drawn from structural causal models (SCMs), so that the true graph is known."""
