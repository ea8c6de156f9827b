"""The refined linear method: a search over variable orders with the four-state score.

From the top down: `learner` asks for the `optimum` of a `search`, whose threads run the compiled
`descent`. That is made of `kicks` and `moves`, which choose `parents` again. The `scorer` gives a
set of parents its score, by `regression`, `states`, `mechanisms` and `rules`, and `hints` on what
to try next. The arrows' `margins` and the data's `resistance` to prior knowledge both come from
`challenges`: short descents under one more rule, from starts that `rearranging` makes.
"""
