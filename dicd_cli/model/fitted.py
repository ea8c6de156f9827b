"""The fitted model: a mechanism for each node of a graph.

In environment e, a mechanism says that

    variable = intercepts[e] + coefficients[e] · inputs + Gaussian noise of size deviations[e]

The inputs are the parents, or else one curve of them. All is in the dataset's own units. An array
by environment has one more row, the last, which serves any environment that the fit did not see.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, is_dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.schema import Variable
from dicd_cli.errors import InputError
from dicd_cli.model.curves import Curve
from dicd_cli.wording import listed, quoted, suggestion

if TYPE_CHECKING:
    import pandas as pd

    from dicd_cli.model.estimation import Estimate

_LOG_ROOT_TAU = math.log(math.tau) / 2

# By node, its (rows, channels). A group has several channels, and any other node one.
Values = Mapping[str, Floats]


@dataclass(frozen=True, eq=False)
class Mechanism:
    parents: tuple[str, ...]
    intercepts: Floats  # (environments + 1,)
    coefficients: Floats  # (environments + 1, inputs); the last row has the shared ones
    deviations: Floats  # (environments + 1,)
    curve: Curve | None = None

    def predict(self, values: Values, environments: Places) -> Floats:
        """`environments` has each row's place."""
        inputs = np.hstack([np.empty((len(environments), 0)), *(values[n] for n in self.parents)])
        inputs = inputs if self.curve is None else self.curve(inputs)[:, None]
        effects = (self.coefficients[environments] * inputs).sum(axis=1)
        return np.asarray(self.intercepts[environments] + effects)


@dataclass(frozen=True, eq=False)
class Projection:
    """Nodes that are no single column: a group's principal components, or the latents' means."""

    nodes: tuple[str, ...]  # the node of each channel
    columns: tuple[str, ...]
    centres: Floats  # (environments + 1, columns)
    weights: Floats  # (columns, channels)
    errors: Floats  # (channels,): a latent's posterior deviation given the earlier ones, or 0


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A mechanism for each node. Its methods take a `Dataset`, and give a column for each node.

    Their rows are labelled by position in the table that was read. A group stands for its first
    principal component, and a latent for its posterior mean given the row.
    """

    schema: tuple[Variable, ...]
    environments: tuple[str, ...]
    mechanisms: Mapping[str, Mechanism]
    projections: tuple[Projection, ...]
    rescaling: tuple[str, ...]  # the flags that changed the table's units
    # The regressions and tests behind the mechanisms. A run's result has its tables instead.
    estimates: Mapping[str, Estimate] = field(default_factory=dict, repr=False)

    def predict(self, data: Dataset) -> pd.DataFrame:
        """Each node's mean, given its parents and the row's environment."""
        return _frame(data, {name: mean for name, _, mean, _ in self._apply(data)})

    def residuals(self, data: Dataset) -> pd.DataFrame:
        return _frame(data, {name: value - mean for name, value, mean, _ in self._apply(data)})

    def log_likelihood(self, data: Dataset) -> pd.DataFrame:
        """Each node's log density given its parents. A row's sum is the log density of the row."""
        terms = {
            name: -(((value - mean) / deviation) ** 2) / 2 - np.log(deviation) - _LOG_ROOT_TAU
            for name, value, mean, deviation in self._apply(data)
        }
        # p(x) = p(x, z) / p(z | x) for any latents z, and so at their posterior mean.
        for projection in self.projections:
            for name, error in zip(projection.nodes, projection.errors, strict=True):
                terms[name] += math.log(error) + _LOG_ROOT_TAU if error else 0
        return _frame(data, terms)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        return {name: _plain(value) for name, value in vars(self).items() if name != "estimates"}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> FittedModel:
        return cls(
            tuple(Variable(**_restored(each)) for each in saved["schema"]),
            tuple(saved["environments"]),
            {name: Mechanism(**_restored(each)) for name, each in saved["mechanisms"].items()},
            tuple(Projection(**_restored(each)) for each in saved["projections"]),
            tuple(saved["rescaling"]),
        )

    def _apply(self, data: Dataset) -> Iterator[tuple[str, Floats, Floats, Floats]]:
        """Each node's name, and by row its value, its mean and its noise's deviation."""
        self._check_suits(data)
        places = {name: place for place, name in enumerate(self.environments)}
        known = np.array([places.get(each.name, -1) for each in data.environments])
        environments = known[data.environment_of_row]
        columns = dict(zip(data.columns, data.values.T, strict=True))
        values = node_values(columns, environments, self.projections)
        for name, mechanism in self.mechanisms.items():
            mean = mechanism.predict(values, environments)
            yield name, values[name][:, 0], mean, mechanism.deviations[environments]

    def _check_suits(self, data: Dataset) -> None:
        if not isinstance(data, Dataset):
            raise InputError(
                f"A model takes a Dataset, not {type(data).__name__}. Make one with read_table,"
                " given the same arguments as discover."
            )
        present = set(data.columns)
        for name in (name for each in self.schema for name in each.columns if name not in present):
            reason = data.left_out.get(name)
            remedy = f"It is left out: {reason}." if reason else suggestion(name, data.columns)
            raise InputError(f"The model needs {quoted(name)}, which the dataset lacks. {remedy}")
        if rescaling_of(data) != self.rescaling:
            own = listed(self.rescaling) or "no transform and a shared site scale"
            raise InputError(f"The model's table was read with {own}. Read this one likewise.")
        words = {each.name: _words(each) for each in data.schema}
        for each in self.schema:
            if words.get(each.name, ()) != _words(each):
                raise InputError(
                    f"{quoted(each.name)} holds {listed(words[each.name]) or 'numbers'}, and the"
                    f" model was fitted on {listed(_words(each)) or 'numbers'}. Recode it."
                )


def node_values(
    columns: Mapping[str, Floats], environments: Places, projections: tuple[Projection, ...]
) -> Values:
    values = {name: column[:, None] for name, column in columns.items()}
    for each in projections:
        block = np.column_stack([columns[name] for name in each.columns])
        channels, nodes = (block - each.centres[environments]) @ each.weights, np.array(each.nodes)
        values |= {name: channels[:, nodes == name] for name in each.nodes}
    return values


def rescaling_of(dataset: Dataset) -> tuple[str, ...]:
    transforms = tuple(f"--transform {each}" for each in dataset.settings.transform)
    return transforms + ("--site-scale free",) * (dataset.settings.site_scale == "free")


def _words(variable: Variable) -> tuple[str, ...]:
    """The words that its 0 and 1 stand for. Numbers and truth values stand for themselves."""
    words = tuple(level.casefold() for level in variable.levels)
    try:
        list(map(float, words))
    except ValueError:
        return () if words == ("false", "true") else words
    return ()


def _frame(data: Dataset, columns: Mapping[str, Floats]) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(columns, index=data.places)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, tuple):
        return list(map(_plain, value))
    value = vars(value) if is_dataclass(value) else value
    return {k: _plain(v) for k, v in value.items()} if isinstance(value, Mapping) else value


def _restored(saved: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a dataclass that `_plain` wrote."""

    def restore(name: str, value: Any) -> Any:
        if name == "curve":
            return value and Curve(**_restored(value))
        if name in ("parents", "nodes", "columns", "levels", "codes", "pooled", "indicators"):
            return tuple(value)
        return np.array(value, float) if isinstance(value, list) else value

    return {name: restore(name, value) for name, value in saved.items()}
