"""The refined linear method: a penalised likelihood, minimised over orders of the variables.

`learner` runs the `search` and then tests the `directions`. The search's threads make compiled
`moves`, after each of which some variables choose their `parents` again by the `score`. The
environments' `levels` tell how far their evidence can be trusted.
"""
