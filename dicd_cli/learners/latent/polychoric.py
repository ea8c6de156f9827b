"""Correlations of discrete items, without the part that their thresholds alone would give.

Items cut from correlated normal variables correlate more where their thresholds are alike, which
looks like a latent of the easy items and one of the hard. By Mehler's formula their correlation is
Σ_k a_k b_k ρ^k, with ρ the polychoric correlation and a and b their Hermite coefficients. The first
term alone has the rank of the latents.
"""

import numpy as np
from scipy.special import ndtri

from dicd_cli.arrays import Floats

# The series is then within 0.01 of its limit up to this ρ, which is found by so many bisections.
_TERMS = 20
_MOST_CORRELATION = 0.9
_BISECTIONS = 16


def hermite_coefficients(column: Floats, terms: int = _TERMS) -> Floats:
    """(terms,): its covariances with the orthonormal polynomials of a normal of the same ranks."""
    levels, counts = np.unique(column, return_counts=True)
    thresholds = ndtri(counts.cumsum()[:-1] / len(column))
    steps = np.diff(levels) * np.exp(-(thresholds**2) / 2) / np.sqrt(2 * np.pi)
    before, polynomial, coefficients = 0 * steps, np.ones(len(steps)), np.empty(terms)
    for k in range(terms):
        coefficients[k] = steps @ polynomial / np.sqrt(k + 1)
        before, polynomial = (
            polynomial,
            (thresholds * polynomial - k**0.5 * before) / (k + 1) ** 0.5,
        )
    return coefficients


def first_terms(correlations: Floats, coefficients: Floats) -> Floats:
    """a₁ b₁ ρ for each pair of standardised nodes, from their (nodes, terms) coefficients."""
    polychoric, step = np.zeros(correlations.shape), _MOST_CORRELATION / 2
    for _ in range(_BISECTIONS):
        implied = np.zeros(correlations.shape)
        for term in coefficients.T[::-1]:
            implied = (implied + np.outer(term, term)) * polychoric
        polychoric += step * np.sign(correlations - implied)
        step /= 2
    terms = np.outer(coefficients[:, 0], coefficients[:, 0]) * polychoric
    np.fill_diagonal(terms, 1)
    return terms
