"""The choices that a latent world is made from."""

from dataclasses import dataclass

from dicd_cli.choices import Link, NoiseAt, check_amount, check_choice, check_count
from dicd_cli.errors import InputError
from dicd_cli.simulation.shapes import Layer, Shape, parse_shape

# Sizes multiply from layer to layer, so a slip in --shape can ask for more than any machine holds.
MOST_NODES = 5000  # their pilot sample takes up to 400 MB
MOST_VALUES = 2 * 10**9  # 16 GB

# Far past where the noise drowns every edge, and far short of where its square overflows.
MOST_NOISE = 10**6


@dataclass(frozen=True)
class Hierarchy:
    shape: Shape = "3,3"
    roots: int = 1
    unrelated: int = 0
    link: Link = "leaky-relu"
    noise_at: NoiseAt = "after"
    noise_size: float = 1.0
    uneven_noise: bool = False

    def __post_init__(self) -> None:
        check_count("roots", self.roots, 1)
        check_count("unrelated", self.unrelated, 0)
        check_choice("link", self.link, Link)
        check_choice("noise_at", self.noise_at, NoiseAt)
        check_amount("noise_size", self.noise_size, zero_allowed=False)
        if self.noise_size > MOST_NOISE:
            raise InputError(f"--noise-size is at most {MOST_NOISE:,}, not {self.noise_size}.")
        # Every lower layer has two latents or more.
        if self.layers[0].shared and self.roots == 1:
            raise InputError(
                f"The +{self.layers[0].shared} in the first entry of --shape asks for two parents,"
                " but the layer above is a single root. Use --roots 2 or more, or move it to a"
                " later entry."
            )
        if self.most_nodes > MOST_NODES:
            raise InputError(
                f"--shape, --roots and --unrelated ask for a graph that could have over"
                f" {MOST_NODES:,} nodes, which is the limit. Lower one of them."
            )

    @property
    def layers(self) -> tuple[Layer, ...]:
        return parse_shape(self.shape)

    @property
    def most_nodes(self) -> int:
        """Latents and columns, if every range draws its largest value."""
        width = int(self.roots)
        total = width + int(self.unrelated)
        for layer in self.layers:
            width = width * layer.most + layer.shared
            total += width
        return total

    def check_rows(self, rows: int) -> None:
        if int(rows) * self.most_nodes > MOST_VALUES:
            raise InputError(
                f"{rows:,} rows of up to {self.most_nodes:,} nodes are over the limit of"
                f" {MOST_VALUES:,} values. Lower --rows or --environments."
            )
