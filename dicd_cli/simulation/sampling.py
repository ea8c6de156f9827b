"""From the user's choices to a table and its true graph."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dicd_cli.arrays import Floats
from dicd_cli.choices import (
    DEFAULT_SEED,
    Link,
    Mechanism,
    Model,
    Noise,
    NoiseAt,
    Preset,
    Shift,
    Topology,
    check_count,
)
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Graph
from dicd_cli.io.tables.sources import TableSource
from dicd_cli.simulation import colored_mnist, latent_worlds, mlp_worlds, worlds
from dicd_cli.simulation.digits import read_digits
from dicd_cli.simulation.recipe import Recipe, is_open, make_recipe
from dicd_cli.simulation.shapes import Shape
from dicd_cli.simulation.tails import check_tails
from dicd_cli.simulation.world import World

ENV_COL = "site"

# A random unit is 10 to a power drawn uniformly from this range.
UNIT_EXPONENTS = (-2.0, 2.0)


@dataclass(frozen=True, eq=False)
class Simulation:
    """`data` has the environment in its `site` column. `graph` is the truth, in its units."""

    data: pd.DataFrame
    graph: Graph
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def simulate(
    *,
    model: Model | None = None,
    preset: Preset | None = None,
    digits: "TableSource | None" = None,
    mechanism: Mechanism | None = None,
    variables: int | None = None,
    degree: float | None = None,
    graph: Topology | None = None,
    shape: Shape | None = None,
    roots: int | None = None,
    unrelated: int | None = None,
    link: Link | None = None,
    noise_at: NoiseAt | None = None,
    noise_size: float | None = None,
    uneven_noise: bool = False,
    environments: int | None = None,
    rows: int | Sequence[int] | None = None,
    noise: Noise | None = None,
    shift: Shift | None = None,
    shifted: float | None = None,
    rescale: bool | None = None,
    seed: int = DEFAULT_SEED,
) -> Simulation:
    """Draw a world, and rows from each of its environments.

    The arguments are the flags of `dicd simulate`. One left at None takes the default of the
    preset, and one that the preset fixes is an `InputError`. `digits` may be a DataFrame,
    and `shape` a sequence such as `(4, 3)`.
    """
    check_count("seed", seed, 0)
    sizes = [] if rows is None else _checked_sizes(rows)
    if environments is None and len(sizes) > 1 and is_open(preset, "environments"):
        environments = len(sizes)
    arguments = {
        "mechanism": mechanism,
        "variables": variables,
        "degree": degree,
        "graph": graph,
        "shape": shape,
        "roots": roots,
        "unrelated": unrelated,
        "link": link,
        "noise_at": noise_at,
        "noise_size": noise_size,
        "uneven_noise": uneven_noise or None,
        "environments": environments,
        "noise": noise,
        "shift": shift,
        "shifted": shifted,
    }
    given = {name: value for name, value in arguments.items() if value is not None}

    # With a stream each, more rows or other units leave the world as it was.
    world_rng, unit_rng, row_rng = np.random.default_rng(seed).spawn(3)
    recipe = make_recipe(model, preset, given)
    if preset == "colored-mnist":
        return _colour_digits(digits, sizes, unit_rng if rescale else None, row_rng)
    if digits is not None:
        raise InputError("--digits is for --preset colored-mnist. Add that, or drop --digits.")
    sizes = sizes or [recipe.default_rows]
    if recipe.model == "latent":
        recipe.hierarchy.check_rows(sum(sizes) * (recipe.environments if len(sizes) == 1 else 1))
    world = _make_world(preset, recipe, world_rng)
    if rescale or (rescale is None and preset is None):
        world = world.in_units(_random_units(len(world.names), unit_rng))
    data = _draw_table(world, sizes, recipe.noise, row_rng)
    warnings = check_tails(data.drop(columns=ENV_COL)) if recipe.mechanism == "sums" else ()
    return Simulation(data, world.graph(), warnings=warnings)


def _checked_sizes(rows: int | Sequence[int]) -> list[int]:
    sizes: list[int] = np.atleast_1d(rows).tolist()
    for size in sizes or [0]:
        check_count("rows", size, 1)
    return sizes


def _make_world(preset: Preset | None, recipe: Recipe, rng: np.random.Generator) -> World:
    if preset == "toy":
        return worlds.toy_world()
    if recipe.model == "latent":
        return latent_worlds.default_world(recipe, rng)
    if recipe.model == "mlp":
        return (mlp_worlds.paper_world if preset else mlp_worlds.default_world)(recipe, rng)
    return (worlds.paper_world if preset else worlds.default_world)(recipe, rng)


def _draw_table(
    world: World, sizes: list[int], noise: Noise, rng: np.random.Generator
) -> pd.DataFrame:
    sizes = _size_of_each(sizes, len(world.noise_scales))
    with np.errstate(over="ignore", invalid="ignore"):  # `check_tails` names the cause
        blocks = [world.sample(place, size, noise, rng) for place, size in enumerate(sizes)]
    data = pd.DataFrame(np.concatenate(blocks), columns=list(world.names), copy=False)
    return _with_sites(data, sizes)


def _colour_digits(
    source: "TableSource | None",
    sizes: list[int],
    unit_rng: np.random.Generator | None,
    row_rng: np.random.Generator,
) -> Simulation:
    if source is None:
        raise InputError("--preset colored-mnist needs a table of digits. Add --digits FILE.")
    digits = read_digits(source)
    sizes = _size_of_each(sizes or [colored_mnist.default_rows(digits)], colored_mnist.ENVIRONMENTS)
    data = colored_mnist.draw_images(digits, sizes, row_rng)
    if unit_rng is not None:
        data = data * _random_units(len(data.columns), unit_rng)
    return Simulation(_with_sites(data, sizes), colored_mnist.TRUTH, (colored_mnist.GROUPS_NOTE,))


def _random_units(columns: int, rng: np.random.Generator) -> Floats:
    return 10 ** rng.uniform(*UNIT_EXPONENTS, columns)


def _size_of_each(sizes: list[int], environments: int) -> list[int]:
    if len(sizes) not in (1, environments):
        raise InputError(
            f"--rows lists {len(sizes)} sizes, but there are {environments} environments. Give"
            " one size, or one for each."
        )
    return sizes * environments if len(sizes) == 1 else sizes


def _with_sites(data: pd.DataFrame, sizes: list[int]) -> pd.DataFrame:
    labels = [f"{ENV_COL}{number}" for number in range(1, len(sizes) + 1)]
    data.insert(0, ENV_COL, np.repeat(labels, sizes))
    return data
