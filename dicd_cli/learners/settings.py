"""Each learner's settings. A field is a flag of `dicd discover`, so this imports nothing heavy."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

from dicd_cli import choices
from dicd_cli.choices import Units, check_amount, check_count, check_share
from dicd_cli.data.pixels import Cell, parse_shape
from dicd_cli.data.selection import as_texts
from dicd_cli.errors import InputError
from dicd_cli.files import PathLike
from dicd_cli.graph.knowledge import (
    Arrows,
    Knowledge,
    KnowledgeSource,
    TargetSource,
    Tiers,
    gather_knowledge,
    parse_arrows,
    parse_targets,
    parse_tiers,
)
from dicd_cli.learners.devices import check_device
from dicd_cli.wording import counted, quoted

# Of the refined linear search.
USUAL_SPARSITY = 2.0  # An edge's penalty is twice the BIC's.
USUAL_RESTARTS = 64

# Of an image. Two latents need four pixels. At 64x64, the reader's sample already takes 330 MB.
PIXELS = range(4, 64 * 64 + 1)
MOST_IMAGE_LATENTS = 128  # in the lowest layer; the networks' hidden layers are not much wider

# A flag has the same range for every learner that takes it. None is never checked.
_RANGES: dict[str, Callable[[str, Any], None]] = {
    **dict.fromkeys(("seed", "bootstrap", "restarts"), partial(check_count, least=0)),
    **dict.fromkeys(("l1", "l2", "invariance", "threshold"), check_amount),
    **dict.fromkeys(("time_limit", "sparsity"), partial(check_amount, zero_allowed=False)),
    **dict.fromkeys(("min_strength", "min_support"), check_share),
    "units": partial(choices.check_choice, choices=Units),
}


class Usual(float):
    """A default that a learner may suit to the table, as it may not a user's value."""


@dataclass(frozen=True)
class Settings:
    """Making one checks it, so a bad flag fails before any data is read."""

    seed: int = choices.DEFAULT_SEED
    time_limit: float | None = None
    device: str = "auto"
    bootstrap: int = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in _RANGES and value is not None:
                _RANGES[name](name, value)
        check_device(self.device)

    def stated_knowledge(self) -> Knowledge:
        return Knowledge()

    def stated_targets(self) -> TargetSource:
        return "none"

    def stated_names(self) -> PathLike | None:
        return None

    def stated_image(self) -> Cell | None:
        return None


@dataclass(frozen=True)
class ColumnGraphSettings(Settings):
    """Of a learner whose edges join the table's own variables."""

    forbid: Arrows = ()
    require: Arrows = ()
    root: Sequence[str] = ()
    outcome: Sequence[str] = ()
    knowledge: KnowledgeSource | None = None
    min_support: float = 0.0
    tiers: Tiers = ()
    targets: TargetSource = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("forbid", "require"):
            object.__setattr__(self, name, parse_arrows(getattr(self, name), f"--{name}"))
        for name in ("root", "outcome"):
            object.__setattr__(self, name, list(map(str, as_texts(getattr(self, name)))))
        parse_tiers(self.tiers)
        object.__setattr__(self, "targets", parse_targets(self.targets))
        if isinstance(self.knowledge, str | os.PathLike):
            object.__setattr__(self, "knowledge", os.fspath(self.knowledge))
        elif not isinstance(self.knowledge, Mapping | None):
            raise InputError("`knowledge` takes a path or a mapping. Give edges to `require`.")
        if self.min_support and not self.bootstrap:
            raise InputError("--min-support needs resampled fits. Add --bootstrap 100.")

    def stated_knowledge(self) -> Knowledge:
        """This reads the file of `--knowledge`."""
        return gather_knowledge(
            self.forbid, self.require, self.root, self.outcome, self.tiers, self.knowledge
        )

    def stated_targets(self) -> TargetSource:
        return self.targets


@dataclass(frozen=True)
class RefinedSettings(ColumnGraphSettings):
    units: Units = "free"
    restarts: int | None = None  # None leaves it to `search.restarts_for`.
    sparsity: float | None = None  # in units of log N; None leaves it to `search.default_sparsity`
    # With enough rows, any slight misfit of the model would pass for an edge weaker than this.
    min_strength: float = Usual(0.05)
    confounders: choices.Confounders = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        text = str(self.confounders).strip()
        if not re.fullmatch("auto|none|[0-9]{1,9}", text):
            raise InputError(
                f"--confounders takes auto, none or their number, not {quoted(self.confounders)}."
            )
        object.__setattr__(self, "confounders", int(text) if text.isdigit() else text)

    @property
    def confounder_count(self) -> int | None:
        """None leaves it to the search."""
        if isinstance(self.confounders, int):
            return self.confounders
        return None if self.confounders == "auto" else 0


@dataclass(frozen=True)
class PublishedSettings(ColumnGraphSettings):
    targets: TargetSource = "none"
    l1: float = 0.01
    invariance: float = 1.0
    threshold: float = 0.3


@dataclass(frozen=True)
class MlpSettings(ColumnGraphSettings):
    hidden: tuple[int, ...] = ()  # the widths of the hidden layers
    invariance: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        meaning = "the width of each hidden layer"
        widths = choices.parse_sizes("hidden", self.hidden, meaning, "32 or 16,16")
        object.__setattr__(self, "hidden", widths)


@dataclass(frozen=True)
class RefinedMlpSettings(MlpSettings):
    hidden: tuple[int, ...] = (24,)
    min_strength: float = 0.0  # The edge penalties have floors of their own.


@dataclass(frozen=True)
class PublishedMlpSettings(MlpSettings):
    targets: TargetSource = "none"
    hidden: tuple[int, ...] = (10,)
    invariance: float = 0.1
    l1: float = 0.01
    l2: float = 0.01
    threshold: float = 0.3


@dataclass(frozen=True)
class LayerSettings(Settings):
    latents: tuple[int, ...] | None = None  # the layers' sizes, from the columns up

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.latents is None:
            return
        sizes = choices.parse_sizes("latents", self.latents, "the size of each layer", "5 or 4,2")
        object.__setattr__(self, "latents", sizes)
        for below, above in pairwise(sizes):
            if 2 * above > below:
                raise InputError(
                    f"--latents puts {above} above {below}, and each latent needs two children of"
                    " its own. Give the layer next to the columns first, as in 4,2."
                )


@dataclass(frozen=True)
class LatentSettings(LayerSettings):
    names: PathLike | None = None  # of a graph file, whose latents lend their names

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.names, str | os.PathLike | None):
            raise InputError("`names` takes the path of a lavaan model, or of another graph file.")

    def stated_names(self) -> PathLike | None:
        return self.names


@dataclass(frozen=True)
class PublishedLatentSettings(LatentSettings):
    restarts: int = 7  # beside the first fit
    l1: float = 0.01


@dataclass(frozen=True)
class ImageSettings(LayerSettings):
    image_shape: Cell = (0, 0)  # Its learner is chosen only when this is given.

    def __post_init__(self) -> None:
        super().__post_init__()
        height, width = parse_shape(self.image_shape)
        object.__setattr__(self, "image_shape", (height, width))
        if (pixels := height * width) not in PIXELS:
            raise InputError(
                f"--image-shape {height}x{width} has {counted(pixels, 'pixel')}, and a fit takes"
                f" from {PIXELS[0]} to {PIXELS[-1]:,}, as in 64x64."
                + " Scale the images down."
                * (pixels > PIXELS[-1])
            )
        if self.latents and self.latents[0] > (most := min(pixels // 2, MOST_IMAGE_LATENTS)):
            raise InputError(
                f"--latents asks for {self.latents[0]:,} latents above {pixels:,} pixels. Use"
                f" {most:,} or fewer."
            )

    def stated_image(self) -> Cell:
        return self.image_shape
