"""What the published methods share: the λ schedule, the rounds of NOTEARS, and the final cut."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.graph.algorithms import edges_to_cut
from dicd_cli.graph.constraints import Constraints
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import counted, listed

# K of section 5.1.2. ρ reaches its limit in about 20 rounds, so the graph is settled when λ
# starts to fall, as the paper intends.
ROUNDS = 30

# As in NOTEARS: ρ grows tenfold, up to its limit, in a round that does not quarter h.
RHO_GROWTH = 10.0
RHO_MAX = 1e16
PROGRESS_RATE = 0.25
H_TOLERANCE = 1e-8

RAW_UNITS_NOTE = note(
    "raw-units",
    "The published method works in the columns' raw units, and so does --threshold: rescaling a"
    " column changes the graph. The default method does not depend on units.",
)


def trapezoid(round_number: int, rounds: int) -> float:
    """λ as a share of its peak: it rises for a third of the rounds, holds, and falls to 0."""
    return min(3 * round_number / rounds, 1.0, 3 * (rounds - round_number) / rounds)


def multipliers(
    rounds: int, invariance: float, cyclicity: Callable[[], float]
) -> Iterator[tuple[float, float, float]]:
    """λ, α and ρ for each of rounds 0 to `rounds`, in λ × penalty + α h + ρ h² / 2.

    `invariance` is the peak of λ. `cyclicity` is called after each round, for the h that it left.
    """
    alpha, rho, previous = 0.0, 1.0, math.inf
    for number in range(rounds + 1):
        yield invariance * trapezoid(number, rounds), alpha, rho
        if (h := cyclicity()) > H_TOLERANCE:
            alpha += rho * h
            if h > PROGRESS_RATE * previous:
                rho = min(rho * RHO_GROWTH, RHO_MAX)
        previous = h


class Outcome(NamedTuple):
    adjacency: Mask  # acyclic
    converged: bool
    details: dict[str, Any]
    notes: list[Note]  # with the warnings


def conclude(
    weights: Floats, constraints: Constraints, threshold: float, cyclicity: float, finished: bool
) -> Outcome:
    """Drop the weights below the threshold, and then cut any cycles that are left.

    A required edge stays, whatever its weight.
    """
    names = constraints.variables
    sizes = np.where(np.abs(weights) < threshold, 0.0, np.abs(weights))
    sizes[constraints.required] = np.inf
    cut = edges_to_cut(sizes)
    cut_edges = [
        {"source": names[cause], "target": names[effect], "weight": float(weights[cause, effect])}
        for cause, effect in np.argwhere(cut)
    ]

    acyclic = cyclicity <= H_TOLERANCE
    notes = [RAW_UNITS_NOTE]
    if finished and not acyclic:
        message = (
            f"The fit did not converge: h(A) is {cyclicity:.1e}, above {H_TOLERANCE:g}."
            " Put the columns on like scales, or use --method refined."
        )
        notes.append(warning("not-converged", message, flag=("--method", "refined")))
    if cut_edges:
        arrows = listed(f"{edge['source']} -> {edge['target']}" for edge in cut_edges)
        message = f"Cut {counted(len(cut_edges), 'edge')} to break cycles: {arrows}."
        ends = np.flatnonzero(cut.any(axis=0) | cut.any(axis=1))
        notes.append(warning("cycles-cut", message, (names[end] for end in ends)))
    details = {"h": cyclicity, "edges_cut": cut_edges}
    return Outcome((sizes > 0) & ~cut, finished and acyclic, details, notes)
