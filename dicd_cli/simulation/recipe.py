"""The choices that an SCM is drawn from, their defaults, and what the presets leave open.

`--help` shows these defaults, so this module imports no numpy.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from dicd_cli import choices
from dicd_cli.choices import check_amount, check_choice, check_count, check_share, flag
from dicd_cli.errors import InputError
from dicd_cli.wording import quoted

Shape = str | int | Sequence[int | str]

PAPER_DEGREE = 4.0  # edges for each variable, as in the paper's ER4 and SF4 graphs

# Skewed, so that neither the mechanisms nor the noise are what a learner assumes.
SUMS_NOISE: choices.Noise = "gumbel"

# Sizes multiply from layer to layer, so a slip in --shape can ask for more than any machine holds.
MOST_NODES = 5000  # their pilot sample takes up to 400 MB
MOST_VALUES = 2 * 10**9  # 16 GB

# Far past where the noise drowns every edge, and far short of where its square overflows.
MOST_NOISE = 10**6

USUAL_CONFOUNDED = 5  # children of each hidden cause

CLUSTER_ROWS = 10  # of each subject, unless --rows says

# The burn-in grows as 1 / (1 − autocorrelation), and a random walk has no stationary state.
MOST_AUTOCORRELATION = 0.99
MOST_EARLIER_VALUES = 2000  # the check for stability takes time with their cube

SCREEN_CONTROLS = 3000  # cells

FEWEST_PURE_CHILDREN = 2  # Condition 1 of the latent paper's slides

_NUMBER = r"\s*([0-9]{1,18})\s*"
_ENTRY = re.compile(rf"{_NUMBER}(?:-{_NUMBER})?(?:\+{_NUMBER})?")


@dataclass(frozen=True)
class Layer:
    """Each latent above has `fewest` to `most` pure children here. `shared` have two parents."""

    fewest: int
    most: int
    shared: int = 0


def _parse_entry(entry: str, text: str) -> Layer:
    match = _ENTRY.fullmatch(entry)
    if match is None:
        raise InputError(
            "--shape takes the pure children of each latent from the top down, such as 4,3 or"
            f" 3,2-5 or 3,3+2, not {quoted(text)}."
        )
    layer = Layer(int(match[1]), int(match[2] or match[1]), int(match[3] or 0))
    if layer.fewest > layer.most:
        raise InputError(
            f"--shape has a range that runs backwards. Write {layer.most}-{layer.fewest}, not"
            f" {layer.fewest}-{layer.most}."
        )
    if layer.fewest < FEWEST_PURE_CHILDREN:
        raise InputError(
            f"--shape has the entry {quoted(entry.strip())}, but a latent needs at least"
            f" {FEWEST_PURE_CHILDREN} pure children to be identified."
        )
    return layer


@dataclass(frozen=True)
class LatentRecipe:
    """The choices that only --model latent has."""

    shape: Shape = "3,3"
    roots: int = 1
    unrelated: int = 0
    link: choices.Link = "leaky-relu"
    noise_at: choices.NoiseAt = "after"
    noise_size: float = 1.0
    uneven_noise: bool = False

    def __post_init__(self) -> None:
        check_count("roots", self.roots, 1)
        check_count("unrelated", self.unrelated, 0)
        check_choice("link", self.link, choices.Link)
        check_choice("noise_at", self.noise_at, choices.NoiseAt)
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
        """Those below the roots, from the top down. The last holds the columns."""
        shape = self.shape
        entries = shape if isinstance(shape, Iterable) and not isinstance(shape, str) else [shape]
        text = ",".join(map(str, entries))
        return tuple(_parse_entry(entry, text) for entry in text.split(","))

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


@dataclass(frozen=True)
class Dependence:
    """The choices by which rows depend on one another. Sizes are in deviations of the noise."""

    lags: int = 0
    autocorrelation: float = 0.5
    trend: float = 0.0
    cycle: int = 0
    clusters: int = 0
    spread: float = 1.0
    traits: int = 0
    treatments: int = 0

    def __post_init__(self) -> None:
        for name in ("lags", "cycle", "clusters", "traits", "treatments"):
            check_count(name, getattr(self, name), 0)
        if self.cycle:
            check_count("cycle", self.cycle, 2)
        for name in ("autocorrelation", "trend", "spread"):
            check_amount(name, getattr(self, name))
        for name, most in _DEPENDENCE_LIMITS.items():
            if getattr(self, name) > most:
                raise InputError(f"{flag(name)} is at most {most:,}, not {getattr(self, name)}.")
        if self.traits and not self.spread:
            raise InputError("--traits move the subjects' levels, so --spread must be above 0.")

    @property
    def timed(self) -> bool:
        return bool(self.lags or self.trend or self.cycle)


_DEPENDENCE_LIMITS = {
    "autocorrelation": MOST_AUTOCORRELATION,
    "trend": MOST_NOISE,
    "spread": MOST_NOISE,
    "traits": MOST_NODES,
    "treatments": MOST_NODES,
}
_NEEDS = {"autocorrelation": "lags"} | dict.fromkeys(("spread", "traits", "treatments"), "clusters")


@dataclass(frozen=True)
class Recipe:
    model: choices.Model = "linear"
    mechanism: choices.Mechanism = "network"
    kinds: choices.Kinds = "continuous"
    variables: int = 10
    degree: float = 2.0
    graph: choices.Topology = "er"
    environments: int = 5
    default_rows: int = 200
    noise: choices.Noise = "gaussian"
    shift: choices.Shift = "variance"
    shifted: float = 0.5
    latent: LatentRecipe = field(default_factory=LatentRecipe)
    confounders: int = 0
    confounded: int | Literal["all"] | None = None
    dependence: Dependence = field(default_factory=Dependence)

    def __post_init__(self) -> None:
        check_choice("model", self.model, choices.Model)
        check_choice("mechanism", self.mechanism, choices.Mechanism)
        check_choice("kinds", self.kinds, choices.Kinds)
        check_count("variables", self.variables, 2)
        check_amount("degree", self.degree)
        check_choice("graph", self.graph, choices.Topology)
        check_count("environments", self.environments, 1)
        check_choice("noise", self.noise, choices.Noise)
        check_choice("shift", self.shift, choices.Shift)
        check_share("shifted", self.shifted)
        check_count("confounders", self.confounders, 0)
        if self.confounders > MOST_NODES:
            raise InputError(f"--confounders is at most {MOST_NODES:,}, not {self.confounders}.")
        if self.confounded not in (None, "all"):
            check_count("confounded", self.confounded, 2)
        if self.confounded is not None and not self.confounders:
            raise InputError("--confounded needs hidden causes. Add --confounders 1 or more.")
        if (earlier := self.dependence.lags * self.all_variables) > MOST_EARLIER_VALUES:
            raise InputError(
                f"--lags {self.dependence.lags} makes {earlier:,} earlier values, and the limit is"
                f" {MOST_EARLIER_VALUES:,}. Lower --lags or --variables."
            )

    @property
    def all_variables(self) -> int:
        return self.confounders + self.variables

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"x{number}" for number in range(1, self.variables + 1))


PRESETS: dict[choices.Preset, Recipe] = {
    "paper-linear": Recipe(degree=PAPER_DEGREE),
    "paper-mlp": Recipe(model="mlp", degree=PAPER_DEGREE, environments=2, default_rows=1000),
    "toy": Recipe(),
    "colored-mnist": Recipe(model="mlp"),
    "screen": Recipe(variables=40, degree=1.5, default_rows=150, shifted=0.0),
}

# Its environments differ only when --shift asks.
LATENT = Recipe(model="latent", environments=2, default_rows=1000, noise="uniform", shifted=0.0)

# A discrete variable has no variance of its own to shift, so it is the intercepts that do.
MIXED = Recipe(kinds="mixed", shift="mean", shifted=1 / 3)

DEFAULT_GAPS_BY: choices.GapsBy = "chance"

_LATENT_ARGUMENTS = tuple(choice.name for choice in fields(LatentRecipe))
_DEPENDENCE_ARGUMENTS = tuple(choice.name for choice in fields(Dependence))
_NOT_FOR_LATENT = ("variables", "degree", "graph", "mechanism")

# The presets that draw a random graph, and what they leave open. The others fix everything.
_OPEN: dict[choices.Preset, tuple[str, ...]] = {
    "paper-linear": ("variables", "degree", "graph", "environments"),
    "paper-mlp": ("variables", "degree", "graph", "environments"),
    "screen": ("variables", "degree", "graph", "confounders", "confounded"),
}


def is_open(preset: choices.Preset | None, argument: str) -> bool:
    return preset is None or argument in _OPEN.get(preset, ())


def make_recipe(
    model: choices.Model | None, preset: choices.Preset | None, given: dict[str, Any]
) -> Recipe:
    """`given` holds the fields of any recipe that the user set."""
    if model is not None:
        check_choice("model", model, choices.Model)
    if preset is not None:
        return _preset_recipe(model, preset, given)
    hidden = [flag(name) for name in ("confounders", "confounded") if name in given]
    if hidden and model not in (None, "linear"):
        raise InputError(f"--model {model} has no use for {', '.join(hidden)}. Use --model linear.")
    mixed = given.get("kinds") == MIXED.kinds
    if mixed and model not in (None, MIXED.model):
        raise InputError(f"--kinds mixed has no meaning for --model {model}. Use --model linear.")
    if mixed and given.get("shift", MIXED.shift) != MIXED.shift:
        raise InputError(
            f"--kinds mixed shifts intercepts alone, so --shift {given['shift']} has no meaning."
            " Use --shift mean."
        )
    given = _with_dependence(model, given)
    if model == "latent":
        return _latent_recipe(given)
    if misplaced := [flag(name) for name in given if name in _LATENT_ARGUMENTS]:
        raise InputError(
            f"--model {model or Recipe.model} has no use for {', '.join(misplaced)}."
            " Use --model latent."
        )
    recipe = replace(MIXED if mixed else Recipe(model or Recipe.model), **given)
    if "mechanism" in given and recipe.model != "mlp":
        raise InputError(f"--mechanism has no meaning for --model {recipe.model}. Use --model mlp.")
    if recipe.mechanism == "sums" and "noise" not in given:
        recipe = replace(recipe, noise=SUMS_NOISE)
    return recipe if "degree" in given else _with_possible_degree(recipe)


def _with_dependence(model: choices.Model | None, given: dict[str, Any]) -> dict[str, Any]:
    """With the choices of `Dependence` gathered into one."""
    own = {name: value for name, value in given.items() if name in _DEPENDENCE_ARGUMENTS}
    if own and model == "latent":
        raise InputError(
            f"--model latent has no use for {', '.join(map(flag, own))}: its rows are independent."
            " Use --model linear or --model mlp."
        )
    for name, needed in _NEEDS.items():
        if name in own and not own.get(needed):
            raise InputError(f"{flag(name)} needs {needed}. Add {flag(needed)} 1 or more.")
    others = {name: value for name, value in given.items() if name not in own}
    rows = {"default_rows": CLUSTER_ROWS} if own.get("clusters") else {}
    return others | rows | {"dependence": Dependence(**own)}


def _with_possible_degree(recipe: Recipe) -> Recipe:
    """A scale-free graph needs a whole degree, and a very small one has no room for the usual."""
    if recipe.graph == "sf":
        return replace(recipe, degree=round(recipe.degree))
    return replace(recipe, degree=min(recipe.degree, (recipe.variables - 1) / 2))


def _latent_recipe(given: dict[str, Any]) -> Recipe:
    if misplaced := [flag(name) for name in given if name in _NOT_FOR_LATENT]:
        raise InputError(
            f"--model latent has no use for {', '.join(misplaced)}. Its graph comes from --shape,"
            " --roots and --unrelated, and its functions from --link."
        )
    own = {name: value for name, value in given.items() if name in _LATENT_ARGUMENTS}
    common = {name: value for name, value in given.items() if name not in own}
    recipe = replace(LATENT, latent=LatentRecipe(**own), **common)
    if "shift" not in given:
        if "shifted" in given:
            raise InputError(
                "--shifted needs --shift mean or --shift variance: without one, the environments"
                " of --model latent do not differ."
            )
        return recipe
    if recipe.shift == "hard":
        raise InputError(
            "--shift hard has no meaning for --model latent, whose graph is the same in every"
            " environment. Use --shift mean or --shift variance."
        )
    if recipe.environments == 1:
        raise InputError("--shift has no meaning in one environment. Use --environments 2 or more.")
    return replace(recipe, shifted=given.get("shifted", Recipe.shifted))


def _preset_recipe(
    model: choices.Model | None, preset: choices.Preset, given: dict[str, Any]
) -> Recipe:
    check_choice("preset", preset, choices.Preset)
    recipe = PRESETS[preset]
    if model not in (None, recipe.model):
        raise InputError(
            f"--preset {preset} implies --model {recipe.model}, not {model}. Drop one or the other."
        )
    if fixed := [flag(name) for name in given if not is_open(preset, name)]:
        raise InputError(f"--preset {preset} fixes {', '.join(fixed)}. Drop one or the other.")
    recipe = replace(recipe, **given)
    return _with_possible_degree(recipe) if preset == "screen" and "degree" not in given else recipe
