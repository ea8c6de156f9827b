"""The refined linear method: a penalised likelihood, minimised over orders of the variables.

`learner` runs the `search` and measures the arrows' `margins`, and settles `ties` by a rule or
by the noise's `shape`. The search's threads make `moves`, after each of which some variables choose
their `parents` again by the `score`. Those three are compiled `kernels`. The environments' `levels`
tell how far their evidence can be trusted.
"""
