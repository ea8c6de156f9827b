"""The choices that a simulated world is made from, and what the presets leave open."""

from dataclasses import dataclass, replace
from typing import Any

from dicd_cli.choices import (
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

DEFAULT_ROWS = 200
PAPER_DEGREE = 4.0

_PRESET_ARGUMENTS: dict[Preset, set[str]] = {
    "paper-linear": {"variables", "degree", "graph", "environments"},
    "toy": set(),
}


@dataclass(frozen=True)
class Recipe:
    variables: int = 10
    degree: float = 2.0
    graph: Topology = "er"
    environments: int = 5
    noise: Noise = "gaussian"
    shift: Shift = "variance"
    shifted: float = 0.5

    def __post_init__(self) -> None:
        check_count("variables", self.variables, 2)
        check_amount("degree", self.degree)
        check_choice("graph", self.graph, Topology)
        check_count("environments", self.environments, 1)
        check_choice("noise", self.noise, Noise)
        check_choice("shift", self.shift, Shift)
        if not 0 <= self.shifted <= 1:
            raise InputError(f"--shifted is a share from 0 to 1, not {self.shifted}.")


def make_recipe(preset: Preset | None, given: dict[str, Any]) -> Recipe:
    if preset is not None:
        check_choice("preset", preset, Preset)
        fixed = [flag(name) for name in given if name not in _PRESET_ARGUMENTS[preset]]
        if fixed:
            raise InputError(f"--preset {preset} fixes {', '.join(fixed)}. Drop one or the other.")
    recipe = Recipe(**given)
    if "degree" in given:
        return recipe
    if preset == "paper-linear":
        return replace(recipe, degree=PAPER_DEGREE)
    if recipe.graph == "er":  # A very small graph has no room for the usual number of edges.
        return replace(recipe, degree=min(recipe.degree, (recipe.variables - 1) / 2))
    return recipe
