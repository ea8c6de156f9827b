"""Rates of finding edges, all from one set of counts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rates:
    """`hits` of the `estimated` edges are among the `true` ones.

    A rate over no edges takes its best value: an empty estimate makes no false claim, and an
    empty truth leaves nothing to find.
    """

    hits: int
    estimated: int
    true: int

    @property
    def tpr(self) -> float:
        return self.hits / self.true if self.true else 1.0

    @property
    def precision(self) -> float:
        return self.hits / self.estimated if self.estimated else 1.0

    @property
    def fdr(self) -> float:
        return (self.estimated - self.hits) / self.estimated if self.estimated else 0.0

    @property
    def f1(self) -> float:
        total = self.estimated + self.true
        return 2 * self.hits / total if total else 1.0
