"""The refined linear method: a search over variable orders with the four-state score.

From the top down: `learner` calls `search`, whose threads run the compiled `descent`. That is
made of `kicks` and `moves`, which choose `parents` again. The `scorer` gives a set of parents its
score, by `regression`, `states` and `mechanisms`, and `hints` on what to try next.
"""
