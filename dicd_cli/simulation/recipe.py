"""The choices that a simulated world is made from, and what the presets leave open."""

from dataclasses import dataclass, replace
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
    recipe = Recipe(model or Recipe.model, **given)
    if "mechanism" in given and recipe.model != "mlp":
        raise InputError(f"--mechanism has no meaning in a {recipe.model} world. Use --model mlp.")
    if recipe.mechanism == "sums" and "noise" not in given:
        recipe = replace(recipe, noise=SUMS_NOISE)
    if recipe.graph == "er" and "degree" not in given:
        # A very small graph has no room for the usual number of edges.
        recipe = replace(recipe, degree=min(recipe.degree, (recipe.variables - 1) / 2))
    return recipe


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
