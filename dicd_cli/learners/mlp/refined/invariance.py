"""DICD's invariance penalty, for each edge of a fitted network.

A factor B multiplies what an input adds to the predictions. The paper's Σ_e (∂L_e/∂B)², with each
term divided by its information I_e, is Cochran's Q = Σ_e I_e (B_e − B̄)² of the environments' own
best factors. On that scale it compares with what the edge saves, B̄² Σ_e I_e.
"""

from torch import Tensor

from dicd_cli.learners.mlp.refined.sample import Environments

# Chance gives Q about 1 for each environment beyond the first. So much of it is not penalised.
ALLOWED_BY_CHANCE = 3.0


def penalised_savings(
    contributions: Tensor, errors: Tensor, gains: Tensor, envs: Environments, weight: float
) -> Tensor:
    """(N, K): what each input saves, less `weight` times its penalty.

    `contributions` is (N, K, B). `errors` and `gains` are those of `Derivatives`, and the weights
    of `envs` are its information.
    """
    centred = envs.centred(contributions)
    information = envs.sums(centred.square()).clamp(min=1e-12)
    scores = (centred * errors[:, None]) @ envs.membership.T
    factors = (scores + envs.sums(centred.square() * gains[:, None])) / information
    mean = (information * factors).sum(2, True) / information.sum(2, True)
    cochran = (information * (factors - mean).square()).sum(2)
    others = ((envs.counts > 0).sum(-1, True) - 1).clamp(min=0)
    excess = (cochran - ALLOWED_BY_CHANCE * others).clamp(min=0)
    return (information * mean.square()).sum(2) - weight * excess
