"""What the published methods share: the λ schedule, the rounds of NOTEARS, and the final cut."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.graph.algorithms import edges_to_cut
from dicd_cli.graph.constraints import Constraints
from dicd_cli.notes import Note
from dicd_cli.wording import counted, listed

# K of section 5.1.2. ρ reaches its limit in about 20 rounds, so the graph is settled when λ
# starts to fall, as the paper intends.
ROUNDS = 30

# As in NOTEARS: ρ grows tenfold, up to its limit, in a round that does not quarter h.
STIFFENING = 10.0
MOST_STIFFNESS = 1e16
ENOUGH_PROGRESS = 0.25
ACYCLIC_ENOUGH = 1e-8

RAW_UNITS_NOTE = Note(
    "raw-units",
    "The published method works in the columns' raw units, and so does --threshold: rescaling a"
    " column changes the graph. The default method does not depend on units.",
)


def trapezoid(round_number: int, rounds: int) -> float:
    """λ as a share of its peak: it rises for a third of the rounds, holds, and falls to 0."""
    return min(3 * round_number / rounds, 1.0, 3 * (rounds - round_number) / rounds)


@dataclass
class Constraint:
    """The terms α h + ρ h² / 2 of the augmented Lagrangian."""

    multiplier: float = 0.0  # α
    stiffness: float = 1.0  # ρ
    earlier_cyclicity: float = math.inf

    def end_round(self, cyclicity: float) -> None:
        if cyclicity > ACYCLIC_ENOUGH:
            self.multiplier += self.stiffness * cyclicity
            if cyclicity > ENOUGH_PROGRESS * self.earlier_cyclicity:
                self.stiffness = min(self.stiffness * STIFFENING, MOST_STIFFNESS)
        self.earlier_cyclicity = cyclicity


class Outcome(NamedTuple):
    adjacency: Mask  # acyclic
    converged: bool
    details: dict[str, Any]
    warnings: tuple[str, ...]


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

    acyclic = cyclicity <= ACYCLIC_ENOUGH
    warnings = []
    if finished and not acyclic:
        warnings.append(
            f"The fit did not converge: h(A) is {cyclicity:.1e}, above {ACYCLIC_ENOUGH:g}."
            " Put the columns on like scales, or use --method refined."
        )
    if cut_edges:
        arrows = listed(f"{edge['source']} -> {edge['target']}" for edge in cut_edges)
        warnings.append(f"Cut {counted(len(cut_edges), 'edge')} to break cycles: {arrows}.")
    details = {"h": cyclicity, "edges_cut": cut_edges}
    return Outcome((sizes > 0) & ~cut, finished and acyclic, details, tuple(warnings))
