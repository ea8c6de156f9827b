"""The learners by model and method. A new one is a folder and a line here."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from dicd_cli.choices import Method, Model, check_choice, flag
from dicd_cli.errors import InputError
from dicd_cli.learners.contract import Fit, ProgressCallback, Task
from dicd_cli.learners.latent.settings import LatentSettings, PublishedLatentSettings
from dicd_cli.learners.linear.settings import PublishedSettings, RefinedSettings
from dicd_cli.learners.mlp.settings import PublishedMlpSettings, RefinedMlpSettings
from dicd_cli.learners.settings import Settings

Learn = Callable[[Task, Any, ProgressCallback], Fit]

# The settings, and the module whose `learn` takes them. It is imported only when it is chosen.
LEARNERS: dict[tuple[Model, Method], tuple[type[Settings], str]] = {
    ("linear", "refined"): (RefinedSettings, "dicd_cli.learners.linear.refined.learner"),
    ("linear", "published"): (PublishedSettings, "dicd_cli.learners.linear.published.learner"),
    ("mlp", "refined"): (RefinedMlpSettings, "dicd_cli.learners.mlp.refined.learner"),
    ("mlp", "published"): (PublishedMlpSettings, "dicd_cli.learners.mlp.published"),
    ("latent", "refined"): (LatentSettings, "dicd_cli.learners.latent.refined.learner"),
    ("latent", "published"): (
        PublishedLatentSettings,
        "dicd_cli.learners.latent.published.learner",
    ),
}


@dataclass(frozen=True)
class Learner:
    """A model and a method, with checked settings."""

    model: Model
    method: Method
    settings: Settings

    def check_takes_groups(self) -> None:
        _check_takes((self.model, self.method), "group")

    def check_takes_variables(self, count: int) -> None:
        if count > self.settings.most_variables:
            raise InputError(
                f"{_spelled((self.model, self.method))} takes at most"
                f" {self.settings.most_variables:,} variables, and the table has {count:,}. Choose"
                " some with --columns, or use the default model and method."
            )

    def load(self) -> Learn:
        learn: Learn = importlib.import_module(LEARNERS[self.model, self.method][1]).learn
        return learn


def fit_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those among a function's arguments that are a setting of some learner."""
    names = {field.name for settings, _ in LEARNERS.values() for field in fields(settings)}
    return {name: value for name, value in arguments.items() if name in names}


def choose_learner(model: Model, method: Method, arguments: Mapping[str, Any]) -> Learner:
    """None stands for an argument that was not given. One that has no meaning is an error."""
    check_choice("model", model, Model)
    check_choice("method", method, Method)
    given = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in arguments.items()
        if value is not None
    }
    for name in given:
        _check_takes((model, method), name)
    return Learner(model, method, LEARNERS[model, method][0](**given))


def _check_takes(key: tuple[Model, Method], argument: str) -> None:
    if not _takes(key, argument):
        takers = [other for other in LEARNERS if _takes(other, argument)]
        # Where changing one of the two flags is enough, only that one is named.
        near = [f"--model {model}" for model, method in takers if method == key[1]]
        near += [f"--method {method}" for model, method in takers if model == key[0]]
        owners = " or ".join(near or map(_spelled, takers))
        raise InputError(
            f"{flag(argument)} has no meaning for {_spelled(key)}. Drop it, or use {owners}."
        )


def _takes(key: tuple[Model, Method], argument: str) -> bool:
    settings = LEARNERS[key][0]
    if argument == "group":
        return settings.takes_groups
    return any(field.name == argument for field in fields(settings))


def _spelled(key: tuple[Model, Method]) -> str:
    return "--model {} --method {}".format(*key)
