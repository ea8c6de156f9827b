"""The refined linear method: a search over variable orders with the four-state score.

From the top down, `learner` calls `search`, which runs the compiled `descent`. That is made of
`moves`, which re-choose `parents`, which are scored by `regression` and `states` and guided by
`hints`.
"""
