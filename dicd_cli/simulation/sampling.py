"""From the user's choices to a table and its true graph."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from dicd_cli import choices
from dicd_cli.arrays import Floats
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Graph, hidden_name
from dicd_cli.io.tables.sources import TableSource
from dicd_cli.simulation import colored_mnist
from dicd_cli.simulation.gaps import Gaps
from dicd_cli.simulation.latent import latent_scm
from dicd_cli.simulation.mixed import mixed_scm
from dicd_cli.simulation.nonlinear import nonlinear_scm, paper_mlp_scm
from dicd_cli.simulation.panels import random_panel
from dicd_cli.simulation.recipe import (
    DEFAULT_GAPS_BY,
    SCREEN_CONTROLS,
    Recipe,
    Shape,
    is_open,
    make_recipe,
)
from dicd_cli.simulation.scm import (
    SCM,
    DrivenSCM,
    linear_scm,
    paper_linear_scm,
    site_names,
    toy_scm,
)
from dicd_cli.simulation.screen import screen_scm
from dicd_cli.wording import listed

ENV_COL = "site"

# The other arguments of `simulate` go to `make_recipe` as the fields that the user set.
_NOT_IN_RECIPE = ("model", "preset", "digits", "rows", "rescale", "gaps", "gaps_by", "seed")

# A random unit is 10 to a power drawn uniformly from this range.
UNIT_EXPONENTS = (-2.0, 2.0)

# In multiples of a column's median size. One such row outweighs the squares of a million others.
EXTREME_SIZE = 1000


@dataclass(frozen=True, eq=False)
class Simulation:
    """`data` has the environment in its `site` column. `graph` is the truth, in its units.

    Clusters add the column `subject`, and lags, a trend or a cycle the column `time`.

    `confounders` has the rest of the truth: a `confounder`, a `variable` and a `weight` for each
    effect of a hidden common cause, the weight being that of one deviation.
    """

    data: pd.DataFrame
    graph: Graph
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    confounders: pd.DataFrame = field(default_factory=lambda: _confounders(np.zeros((0, 0)), ()))


def simulate(
    *,
    model: choices.Model | None = None,
    preset: choices.Preset | None = None,
    digits: "TableSource | None" = None,
    mechanism: choices.Mechanism | None = None,
    kinds: choices.Kinds | None = None,
    variables: int | None = None,
    degree: float | None = None,
    graph: choices.Topology | None = None,
    confounders: int | None = None,
    confounded: int | Literal["all"] | None = None,
    shape: Shape | None = None,
    roots: int | None = None,
    unrelated: int | None = None,
    link: choices.Link | None = None,
    noise_at: choices.NoiseAt | None = None,
    noise_size: float | None = None,
    uneven_noise: bool = False,
    lags: int | None = None,
    autocorrelation: float | None = None,
    trend: float | None = None,
    cycle: int | None = None,
    clusters: int | None = None,
    spread: float | None = None,
    traits: int | None = None,
    treatments: int | None = None,
    environments: int | None = None,
    rows: int | Sequence[int] | None = None,
    noise: choices.Noise | None = None,
    shift: choices.Shift | None = None,
    shifted: float | None = None,
    rescale: bool | None = None,
    gaps: float | None = None,
    gaps_by: choices.GapsBy | None = None,
    seed: int = choices.DEFAULT_SEED,
) -> Simulation:
    """Draw a structural causal model, and rows from each of its environments.

    The arguments are the flags of `dicd simulate`. One left at None takes the default of the
    preset, and one that the preset fixes is an `InputError`. `digits` may be a DataFrame,
    and `shape` a sequence such as `(4, 3)`. A seed draws the same table with and without `gaps`.

    With `kinds="mixed"`, one deviation of a parent moves its child's linear predictor by 0.4 to 1
    deviation of the noise on the child's latent scale, which in log odds is π / √3.

    With `clusters`, `rows` counts those of each subject. With `lags`, the graph has the earlier
    values too, under names such as `x1[t-1]`.
    """
    arguments = {**locals(), "uneven_noise": uneven_noise or None}
    given = {k: v for k, v in arguments.items() if v is not None and k not in _NOT_IN_RECIPE}
    choices.check_count("seed", seed, 0)
    sizes = [] if rows is None else _checked_sizes(rows)
    if environments is None and len(sizes) > 1 and is_open(preset, "environments"):
        given["environments"] = len(sizes)
    if gaps is None and gaps_by is not None:
        raise InputError("--gaps-by needs a share to leave empty. Add --gaps, such as --gaps 0.15.")
    missing = Gaps(0 if gaps is None else gaps, gaps_by or DEFAULT_GAPS_BY)

    # With a stream each, more rows, other units or gaps leave the SCM as it was.
    scm_rng, unit_rng, row_rng, gap_rng, panel_rng = np.random.default_rng(seed).spawn(5)
    recipe = make_recipe(model, preset, given)
    if preset == "colored-mnist":
        data, sizes = _colour_digits(digits, sizes, unit_rng if rescale else None, row_rng)
        data = _with_sites(missing.applied(data, sizes, gap_rng), site_names(len(sizes)), sizes)
        return Simulation(data, colored_mnist.TRUTH, (colored_mnist.GROUPS_NOTE,))
    if digits is not None:
        raise InputError("--digits is for --preset colored-mnist. Add that, or drop --digits.")
    if preset == "screen":
        if rescale:
            raise InputError("--preset screen draws counts, which have no unit. Drop --rescale.")
        sizes = sizes or [SCREEN_CONTROLS, recipe.default_rows]
        sizes += sizes[1:] * (recipe.variables - 1) if len(sizes) == 2 else []
    sizes = sizes or [recipe.default_rows]
    if recipe.model == "latent":
        recipe.latent.check_rows(sum(sizes) * (recipe.environments if len(sizes) == 1 else 1))
    scm = _draw_scm(preset, recipe, scm_rng)
    if rescale or (rescale is None and preset is None):
        scm = scm.in_units(_random_units(len(scm.names), unit_rng))
    sizes = _size_of_each(sizes, len(scm.noise_scales))
    with np.errstate(over="ignore", invalid="ignore"):  # `check_tails` names the cause
        if isinstance(scm, DrivenSCM) and (recipe.dependence.timed or recipe.dependence.clusters):
            panel = random_panel(scm, recipe, panel_rng)
            data, loadings = panel.draw(sizes, recipe.noise, row_rng)
            keys, truth = panel.keys(sizes), panel.graph()
            sizes = [size * panel.series for size in sizes]
        else:
            data = _draw_table(scm, sizes, recipe.noise, row_rng)
            keys, truth, loadings = {}, scm.graph(), scm.loadings(sizes)
    warnings = check_tails(data[list(scm.names)]) if recipe.mechanism == "sums" else ()
    data = _with_sites(missing.applied(data, sizes, gap_rng), scm.environments, sizes, **keys)
    return Simulation(data, truth, (), warnings, _confounders(loadings, scm.names))


def _confounders(loadings: Floats, names: tuple[str, ...]) -> pd.DataFrame:
    rows = [(hidden_name(h + 1), names[v], loadings[h, v]) for h, v in np.argwhere(loadings)]
    return pd.DataFrame(rows, columns=["confounder", "variable", "weight"])


def _checked_sizes(rows: int | Sequence[int]) -> list[int]:
    sizes: list[int] = np.atleast_1d(rows).tolist()
    for size in sizes or [0]:
        choices.check_count("rows", size, 1)
    return sizes


def _draw_scm(preset: choices.Preset | None, recipe: Recipe, rng: np.random.Generator) -> SCM:
    if preset == "toy":
        return toy_scm()
    if preset == "screen":
        return screen_scm(recipe, rng)
    if recipe.model == "latent":
        return latent_scm(recipe, rng)
    if recipe.kinds == "mixed":
        return mixed_scm(recipe, rng)
    if recipe.model == "mlp":
        return (paper_mlp_scm if preset else nonlinear_scm)(recipe, rng)
    return (paper_linear_scm if preset else linear_scm)(recipe, rng)


def _draw_table(
    scm: SCM, sizes: list[int], noise: choices.Noise, rng: np.random.Generator
) -> pd.DataFrame:
    blocks = [scm.sample(place, size, noise, rng) for place, size in enumerate(sizes)]
    return scm.table(np.concatenate(blocks))


def _colour_digits(
    source: "TableSource | None",
    sizes: list[int],
    unit_rng: np.random.Generator | None,
    row_rng: np.random.Generator,
) -> tuple[pd.DataFrame, list[int]]:
    """The table, and the rows of each environment."""
    if source is None:
        raise InputError("--preset colored-mnist needs a table of digits. Add --digits FILE.")
    digits = colored_mnist.read_digits(source)
    sizes = _size_of_each(sizes or [colored_mnist.default_rows(digits)], colored_mnist.ENVIRONMENTS)
    data = colored_mnist.draw_images(digits, sizes, row_rng)
    if unit_rng is not None:
        data = data * _random_units(len(data.columns), unit_rng)
    return data, sizes


def _random_units(columns: int, rng: np.random.Generator) -> Floats:
    return 10 ** rng.uniform(*UNIT_EXPONENTS, columns)


def _size_of_each(sizes: list[int], environments: int) -> list[int]:
    if len(sizes) not in (1, environments):
        raise InputError(
            f"--rows lists {len(sizes)} sizes, but there are {environments} environments. Give"
            " one size, or one for each."
        )
    return sizes * environments if len(sizes) == 1 else sizes


def _with_sites(
    data: pd.DataFrame, labels: list[str], sizes: list[int], **keys: object
) -> pd.DataFrame:
    return pd.concat([pd.DataFrame({ENV_COL: np.repeat(labels, sizes), **keys}), data], axis=1)


def check_tails(values: pd.DataFrame) -> tuple[str, ...]:
    """Refuse columns that overflowed, and return a warning for those with extreme rows.

    Along a chain of squares, one unusual row grows without bound.
    """
    remedy = "Use a lower --degree or another --seed."
    if overflowed := [name for name in values if not np.isfinite(values[name]).all()]:
        raise InputError(f"Squares of squares overflow in {listed(overflowed)}. {remedy}")
    extreme = [
        name
        for name, column in values.items()
        if column.abs().max() > EXTREME_SIZE * column.abs().median()
    ]
    if not extreme:
        return ()
    return (
        f"Squares of squares take some rows of {listed(extreme)} to over {EXTREME_SIZE:,} times"
        f" the usual size. {remedy}",
    )
