"""The choices that a simulated world is made from, and what the presets leave open."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from dicd_cli.choices import (
    Mechanism,
    Model,
    Noise,
    Preset,
    Shift,
    Topology,
    check_amount,
    check_choice,
    check_count,
    flag,
)
from dicd_cli.errors import InputError
from dicd_cli.simulation.hierarchy import Hierarchy

PAPER_DEGREE = 4.0

# Skewed, so that neither the mechanisms nor the noise are what a learner assumes.
SUMS_NOISE: Noise = "gumbel"


@dataclass(frozen=True)
class Recipe:
    model: Model = "linear"
    mechanism: Mechanism = "network"
    variables: int = 10
    degree: float = 2.0
    graph: Topology = "er"
    environments: int = 5
    default_rows: int = 200
    noise: Noise = "gaussian"
    shift: Shift = "variance"
    shifted: float = 0.5
    hierarchy: Hierarchy = field(default_factory=Hierarchy)

    def __post_init__(self) -> None:
        check_choice("model", self.model, Model)
        check_choice("mechanism", self.mechanism, Mechanism)
        check_count("variables", self.variables, 2)
        check_amount("degree", self.degree)
        check_choice("graph", self.graph, Topology)
        check_count("environments", self.environments, 1)
        check_choice("noise", self.noise, Noise)
        check_choice("shift", self.shift, Shift)
        if not 0 <= self.shifted <= 1:
            raise InputError(f"--shifted is a share from 0 to 1, not {self.shifted}.")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"x{number}" for number in range(1, self.variables + 1))


PRESETS: dict[Preset, Recipe] = {
    "paper-linear": Recipe(degree=PAPER_DEGREE),
    "paper-mlp": Recipe(model="mlp", degree=PAPER_DEGREE, environments=2, default_rows=1000),
    "toy": Recipe(),
    "colored-mnist": Recipe(model="mlp"),
}

# Its environments differ only when --shift asks.
LATENT = Recipe(model="latent", environments=2, default_rows=1000, noise="uniform", shifted=0.0)

_HIERARCHY_ARGUMENTS = tuple(choice.name for choice in fields(Hierarchy))
_NOT_FOR_LATENT = ("variables", "degree", "graph", "mechanism")

# The presets that draw a random graph, and what they leave open. The others fix everything.
_PROTOCOLS = ("paper-linear", "paper-mlp")
_PROTOCOL_ARGUMENTS = ("variables", "degree", "graph", "environments")


def is_open(preset: Preset | None, argument: str) -> bool:
    return preset is None or (preset in _PROTOCOLS and argument in _PROTOCOL_ARGUMENTS)


def make_recipe(model: Model | None, preset: Preset | None, given: dict[str, Any]) -> Recipe:
    if model is not None:
        check_choice("model", model, Model)
    if preset is not None:
        return _preset_recipe(model, preset, given)
    if model == "latent":
        return _latent_recipe(given)
    if misplaced := [flag(name) for name in given if name in _HIERARCHY_ARGUMENTS]:
        raise InputError(
            f"--model {model or Recipe.model} has no use for {', '.join(misplaced)}."
            " Use --model latent."
        )
    recipe = Recipe(model or Recipe.model, **given)
    if "mechanism" in given and recipe.model != "mlp":
        raise InputError(f"--mechanism has no meaning in a {recipe.model} world. Use --model mlp.")
    if recipe.mechanism == "sums" and "noise" not in given:
        recipe = replace(recipe, noise=SUMS_NOISE)
    if recipe.graph == "er" and "degree" not in given:
        # A very small graph has no room for the usual number of edges.
        recipe = replace(recipe, degree=min(recipe.degree, (recipe.variables - 1) / 2))
    return recipe


def _latent_recipe(given: dict[str, Any]) -> Recipe:
    if misplaced := [flag(name) for name in given if name in _NOT_FOR_LATENT]:
        raise InputError(
            f"--model latent has no use for {', '.join(misplaced)}. Its graph comes from --shape,"
            " --roots and --unrelated, and its functions from --link."
        )
    own = {name: value for name, value in given.items() if name in _HIERARCHY_ARGUMENTS}
    common = {name: value for name, value in given.items() if name not in own}
    recipe = replace(LATENT, hierarchy=Hierarchy(**own), **common)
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


def _preset_recipe(model: Model | None, preset: Preset, given: dict[str, Any]) -> Recipe:
    check_choice("preset", preset, Preset)
    recipe = PRESETS[preset]
    if model not in (None, recipe.model):
        raise InputError(
            f"--preset {preset} implies --model {recipe.model}, not {model}. Drop one or the other."
        )
    if fixed := [flag(name) for name in given if not is_open(preset, name)]:
        raise InputError(f"--preset {preset} fixes {', '.join(fixed)}. Drop one or the other.")
    return replace(recipe, **given)
