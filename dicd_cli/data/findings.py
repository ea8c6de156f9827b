"""Signs that a table will mislead a fit, and which models each kind of sign concerns."""

from dataclasses import dataclass
from typing import Literal

from dicd_cli.choices import Method, Model

Kind = Literal["missing-code", "outliers", "skew", "time", "site-coding", "left-out-text"]

_TAILS: tuple[Kind, ...] = ("outliers", "skew")


@dataclass(frozen=True)
class Finding:
    kind: Kind
    columns: tuple[str, ...]
    remedy: tuple[str, ...]  # the command-line arguments that the message suggests
    message: str

    def concerns(self, model: Model, method: Method) -> bool:
        """The latent model works on ranks, and the refined MLP draws in long tails itself."""
        handles_tails = model == "latent" or (model, method) == ("mlp", "refined")
        return not (handles_tails and self.kind in _TAILS)
