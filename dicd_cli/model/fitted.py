"""The fitted model: a mechanism for each node of a graph.

In environment e, a mechanism has the linear predictor

    η = intercepts[e] + coefficients[e] · inputs

A continuous variable is η plus Gaussian noise of size deviations[e], and a discrete one has the
distribution that `likelihoods` gives. The inputs are those of the parents and of some of their
configurations, or else a curve of them. All is in the dataset's own units. An array by environment
has one more row, the last, which serves any environment that the fit did not see.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.choices import Kind
from dicd_cli.data.contrasts import Splitter
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.levels import in_codes_of
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.data.schema import Variable
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import hidden_causes
from dicd_cli.model.curves import Curve
from dicd_cli.model.likelihoods import Multinomial, likelihood_of
from dicd_cli.model.posterior import Child, posterior
from dicd_cli.model.saving import plain, restored
from dicd_cli.wording import listed, quoted, suggestion

if TYPE_CHECKING:
    import pandas as pd

    from dicd_cli.model.coefficients import Estimate

_LOG_ROOT_TAU = math.log(math.tau) / 2

# By node, its (rows, channels). A group has several channels, and any other node one.
Values = Mapping[str, Floats]

# Some parents' codes, by name. As an input it is 1 in the rows that have all of them.
Configuration = Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Mechanism:
    """For a nominal variable the first two arrays have a further axis: each level but the first."""

    parents: tuple[str, ...]
    intercepts: Floats  # (environments + 1,)
    coefficients: Floats  # (environments + 1, inputs); the last row has the shared ones
    deviations: Floats  # (environments + 1,), or empty if it is discrete
    curve: Curve | None = None
    kind: Kind = "continuous"  # of its likelihood. A factor model takes every column as continuous.
    shape: Floats = field(default_factory=lambda: np.empty(0))
    configurations: tuple[Configuration, ...] = ()

    def everywhere(self, environments: int) -> Mechanism:
        """Its shared parameters, in so many environments."""
        arrays = ("intercepts", "coefficients", "deviations")
        shared: dict[str, Any] = {
            x: getattr(self, x)[-1:].repeat(environments + 1, 0) for x in arrays
        }
        return replace(self, **shared)

    def predictors(self, inputs: Floats, environments: Places) -> Floats:
        """(rows, 1), or a column for each level but the first. `environments` has rows' places."""
        inputs = inputs if self.curve is None else self.curve(inputs)
        intercepts = self.intercepts.reshape(len(self.intercepts), -1)
        coefficients = self.coefficients.reshape(len(intercepts), -1, intercepts.shape[1])
        found = intercepts[environments]
        for place, rows in enumerate(rows_by_environment(environments % len(intercepts))):
            found[rows] += inputs[rows] @ coefficients[place]
        return found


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
    principal component, and a latent or a hidden cause for its posterior mean given the row. A
    result is NaN where it needs a cell that is a gap. A hidden cause needs none. Where the fit
    took out trends or the levels of clusters, the given table's are part of each prediction.
    """

    schema: tuple[Variable, ...]
    environments: tuple[str, ...]
    mechanisms: Mapping[str, Mechanism]
    projections: tuple[Projection, ...]
    rescaling: tuple[str, ...]  # the flags that changed the table's units
    # The regressions and tests behind the mechanisms. A run's result has its tables instead.
    estimates: Mapping[str, Estimate] = field(default_factory=dict, repr=False)
    contrasts: tuple[str, ...] = ()  # the variables that were fitted without their baselines

    def predict(self, data: Dataset) -> pd.DataFrame:
        """Each node's mean, given its parents and the row's environment.

        It is that of the codes, if there are levels. A nominal node gets its likeliest level's.
        """
        return _frame(data, {each.name: each.prediction for each in self._apply(data)})

    def residuals(self, data: Dataset) -> pd.DataFrame:
        """The value less its mean. For a nominal node, 1 less the probability of its level."""
        return _frame(data, {each.name: each.residual for each in self._apply(data)})

    def log_likelihood(self, data: Dataset) -> pd.DataFrame:
        """Each node's log density or log probability, given its parents. They sum to the row's."""
        return _frame(data, {each.name: each.log_likelihood for each in self._apply(data)})

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        names = (each.name for each in fields(self) if each.name != "estimates")
        return {name: plain(getattr(self, name)) for name in names}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> FittedModel:
        def mechanism(own: Mapping[str, Any]) -> Mechanism:
            curve = own["curve"] and Curve(**restored(own["curve"]))
            return replace(Mechanism(**restored(own)), curve=curve)

        return cls(
            tuple(Variable(**restored(each)) for each in saved["schema"]),
            tuple(saved["environments"]),
            {name: mechanism(each) for name, each in saved["mechanisms"].items()},
            tuple(Projection(**restored(each)) for each in saved["projections"]),
            tuple(saved["rescaling"]),
            contrasts=tuple(saved.get("contrasts", ())),
        )

    def predictors(self, name: str, values: Values, environments: Places) -> Floats:
        """Those of a node's mechanism."""
        mechanism, parents = self.mechanisms[name], self._parents(name)
        inputs = inputs_of(parents, values, len(environments), mechanism.configurations)
        return mechanism.predictors(inputs, environments)

    def places_of(self, data: Dataset) -> Places:
        """Of its environments among the model's, and -1 for one that the fit did not see."""
        places = {name: place for place, name in enumerate(self.environments)}
        return np.array([places.get(each.name, -1) for each in data.environments])

    def complete(
        self, columns: Mapping[str, Floats], environments: Places
    ) -> tuple[Values, dict[str, Floats]]:
        """Every node's values, from columns in the model's codes, and the inferred ones' errors."""
        values = dict(node_values(columns, environments, self.projections))
        channels = (zip(x.nodes, x.errors, strict=True) for x in self.projections)
        errors = {name: error for each in channels for name, error in each if error}
        for name, means, error in self._infer(values, environments):
            values[name], errors[name] = means[:, None], error
        return values, errors

    @cached_property
    def _variables(self) -> dict[str, Variable]:
        return {each.name: each for each in self.schema}

    def _parents(self, name: str) -> list[Variable]:
        names = self.mechanisms[name].parents
        return [self._variables.get(x) or Variable(x, "continuous", (), ()) for x in names]

    def _infer(self, values: Values, environments: Places) -> Iterator[tuple[str, Floats, Floats]]:
        """Each hidden cause's name, and its posterior mean and error in each row."""
        if not (hidden := hidden_causes(self.mechanisms, self._variables)):
            return
        at_zero = {**values, **dict.fromkeys(hidden, np.zeros((len(environments), 1)))}

        def child(name: str) -> Child:
            own, variable = self.mechanisms[name], self._variables[name]
            owners = np.repeat(own.parents, [each.width for each in self._parents(name)])
            loadings = own.coefficients[:, : len(owners)] @ (owners[:, None] == hidden)
            cells, offsets = values[name][:, 0], self.predictors(name, at_zero, environments)[:, 0]
            likelihood = None if own.kind == "continuous" else likelihood_of(variable)
            return Child(cells, offsets, loadings, own.deviations, likelihood, own.shape)

        children = [child(x) for x, own in self.mechanisms.items() if {*own.parents} & {*hidden}]
        priors = [(x.intercepts, x.deviations) for x in map(self.mechanisms.__getitem__, hidden)]
        means, deviations = np.transpose(priors, (1, 2, 0))[:, environments]
        found = posterior(means, deviations, children, environments)
        yield from zip(hidden, found.means.T, found.errors.T, strict=True)

    def _apply(self, data: Dataset) -> Iterator[_Applied]:
        self._check_suits(data)
        environments, columns = (
            self.places_of(data)[data.environment_of_row],
            dict(data.by_column()),
        )
        columns = dict.fromkeys(data.left_out, np.full(len(environments), np.nan)) | columns
        variables, theirs = self._variables, {each.name: each for each in data.schema}
        for own in (each for each in self.schema if not each.is_group):
            columns[own.name] = _recoded(columns[own.name], theirs.get(own.name, own), own)
        recorded, columns = columns, columns | self._contrasts(data, columns)
        values, errors = self.complete(columns, environments)
        for name, mechanism in self.mechanisms.items():
            cells, predictors = values[name][:, 0], self.predictors(name, values, environments)
            if mechanism.kind == "continuous":
                residuals, deviations = cells - predictors[:, 0], mechanism.deviations[environments]
                logs = -((residuals / deviations) ** 2) / 2 - np.log(deviations) - _LOG_ROOT_TAU
                if name in errors:  # p(x) = p(x, z) / p(z | x) for any z, and so at its mean.
                    logs += np.log(errors[name]) + _LOG_ROOT_TAU
                is_shifted = name in self.contrasts and name in recorded
                means = recorded[name] - residuals if is_shifted else predictors[:, 0]
                yield _Applied(name, means, residuals, logs)
            else:
                yield _discrete(variables[name], cells, predictors, mechanism.shape)

    def _contrasts(self, data: Dataset, columns: Mapping[str, Floats]) -> dict[str, Floats]:
        """With the baselines of the discrete ones. `columns` are in the model's codes."""
        if not self.contrasts:
            return {}
        constants = tuple(name for name in self._variables if name not in self.contrasts)
        schema = tuple(self._variables[name] for name in (*constants, *self.contrasts))
        names = tuple(name for each in schema for name in each.columns)
        cells = np.array([columns[name] for name in names]).T
        own = replace(data, schema=schema, columns=names, cells=cells, constants=constants)
        own = replace(own, known_moments=None, known_completions=None)
        return dict(Splitter(own).adjusted.by_column())

    def _check_suits(self, data: Dataset) -> None:
        if not isinstance(data, Dataset):
            raise InputError(
                f"A model takes a Dataset, not {type(data).__name__}. Make one with read_table,"
                " given the same arguments as discover."
            )
        if (lags := max(each.lag for each in self.schema)) > data.lags:
            raise InputError(f"The model needs earlier values. Read the table with lags={lags}.")
        if self.contrasts and not data.is_dependent:
            raise InputError("The model needs the run's time or cluster. Give that to read_table.")
        present = {*data.columns, *(name for name, why in data.left_out.items() if why == "empty")}
        for name in (name for each in self.schema for name in each.columns if name not in present):
            reason = data.left_out.get(name)
            remedy = f"It is left out: {reason}." if reason else suggestion(name, data.columns)
            raise InputError(f"The model needs {quoted(name)}, which the dataset lacks. {remedy}")
        if rescaling_of(data) != self.rescaling:
            own = listed(self.rescaling) or "no transform, no clusters and a shared site scale"
            raise InputError(f"The model's table was read with {own}. Read this one likewise.")


class _Applied(NamedTuple):
    """A node's figures in each row."""

    name: str
    prediction: Floats
    residual: Floats
    log_likelihood: Floats


def _discrete(variable: Variable, cells: Floats, predictors: Floats, shape: Floats) -> _Applied:
    likelihood, has_parents = likelihood_of(variable), ~np.isnan(predictors).any(axis=1)
    means, logs = np.full((2, len(cells)), np.nan)
    rows = has_parents & ~np.isnan(cells)
    logs[rows] = likelihood.log_probabilities(cells[rows], predictors[rows], shape)
    if isinstance(likelihood, Multinomial):
        likeliest = likelihood.of_levels(predictors[has_parents]).argmax(axis=1)
        means[has_parents] = np.take(variable.codes, likeliest)
        return _Applied(variable.name, means, -np.expm1(logs), logs)
    means = likelihood.means(predictors, shape)[:, 0]
    return _Applied(variable.name, means, cells - means, logs)


def inputs_of(
    parents: Sequence[Variable],
    values: Values,
    rows: int,
    configurations: Sequence[Configuration] = (),
) -> Floats:
    """(rows, inputs): each parent's, and then an indicator of each configuration."""
    own = (x.inputs(values[x.name][:, 0]) if x.is_discrete else values[x.name] for x in parents)
    joint = (
        np.logical_and.reduce([values[name][:, 0] == code for name, code in each.items()])
        for each in configurations
    )
    return np.vstack([np.empty((0, rows)), *(each.T for each in own), *joint]).T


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
    transforms += ("--cluster",) * (dataset.clusters is not None)
    return transforms + ("--site-scale free",) * (dataset.settings.site_scale == "free")


def _recoded(cells: Floats, theirs: Variable, own: Variable) -> Floats:
    recoded, unknown = in_codes_of(own, cells, theirs)
    if unknown:
        fitted = listed(own.levels) or ("counts" if own.is_discrete else "numbers")
        raise InputError(
            f"{quoted(own.name)} holds {listed(unknown)}, and the model was fitted on {fitted}."
            " Recode it, or mark those cells as missing with --na."
        )
    return recoded


def _frame(data: Dataset, columns: Mapping[str, Floats]) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(columns, index=data.places).sort_index()
