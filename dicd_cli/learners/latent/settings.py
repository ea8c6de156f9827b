"""The settings of the two latent methods. Each field is a flag of `dicd discover`."""

import itertools
from dataclasses import dataclass

from dicd_cli.choices import check_amount, check_count, parse_sizes
from dicd_cli.errors import InputError
from dicd_cli.learners.settings import Settings


@dataclass(frozen=True)
class LatentSettings(Settings):
    latents: tuple[int, ...] | None = None  # the layers' sizes, from the columns up

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.latents is None:
            return
        sizes = parse_sizes("latents", self.latents, "the size of each layer", "5 or 4,2")
        object.__setattr__(self, "latents", sizes)
        for below, above in itertools.pairwise(sizes):
            if 2 * above > below:
                raise InputError(
                    f"--latents puts {above} above {below}, and each latent needs two children of"
                    " its own. Give the layer next to the columns first, as in 4,2."
                )


@dataclass(frozen=True)
class PublishedLatentSettings(LatentSettings):
    restarts: int = 7  # beside the first fit
    l1: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("restarts", self.restarts, 0)
        check_amount("l1", self.l1)
