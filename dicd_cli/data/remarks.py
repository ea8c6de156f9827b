"""The notes and warnings that reading a table gathers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dicd_cli.wording import listed


@dataclass
class Remarks:
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)  # why a column was left out
    latent_wording: dict[str, str] = field(default_factory=dict)

    def by_model(self, usual: str, *, latent: str) -> str:
        """Return `usual`. The latent model has no arrows between columns, and is told `latent`."""
        self.latent_wording[usual] = latent
        return usual

    def leave_out(self, names: Sequence[str], reason: str) -> None:
        self.reasons |= dict.fromkeys(names, reason)
        if names:
            self.notes.append(f"Left out {listed(names)}: {reason}.")
