"""Fitting the model of a graph to a dataset.

Each variable is regressed on its parents, or on a curve of them, in each environment. The shift
tests then say which environments agree, and those share their coefficients and their noise.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.choices import Links
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.moments import Moments
from dicd_cli.data.sampling import even_sample
from dicd_cli.graph.graph import Graph, named_latents
from dicd_cli.model.coefficients import Effects, Weights, edge_weights, find_effects, weights_in
from dicd_cli.model.curves import Smoother, mean_and_scale
from dicd_cli.model.fitted import FittedModel, Mechanism, Projection, node_values, rescaling_of
from dicd_cli.model.latent import fit_latent_model
from dicd_cli.model.regression import Regression
from dicd_cli.model.residuals import Blocks, Residuals
from dicd_cli.model.shifts import Shifts, find_shifts

# Curves are fitted, and the noise's tails are measured, on so many rows. That puts the standard
# error of a correlation under 0.01.
SAMPLE_ROWS = 20_000

# A group of columns acts through so many principal components, which bounds the size of a basis.
_MOST_COMPONENTS = 8


@dataclass(frozen=True, eq=False)
class Estimate:
    """What the rows show of one variable, in standard units."""

    regression: Regression
    shifts: Shifts
    effects: Effects
    shared: Floats  # (inputs,), the coefficients of the reference environments
    weights: Weights  # of the edges
    units: Floats  # (inputs,), which turn a coefficient into the data's own units


def fit_model(graph: Graph, dataset: Dataset, links: Links) -> FittedModel:
    """The graph is acyclic, over the dataset's variables and any latents.

    With latents the links are linear, and the environments differ only in their means.
    """
    adjacency = graph.weights() != 0
    names = np.array(graph.nodes, object)
    parents = {name: tuple(names[own]) for name, own in zip(graph.nodes, adjacency.T, strict=True)}
    if latents := named_latents(graph):
        return _fit_with_latents(parents, dataset, latents)
    return fit_regressions(parents, dataset, links)


def fit_regressions(
    parents: Mapping[str, Sequence[str]], dataset: Dataset, links: Links
) -> FittedModel:
    """Each variable on its `parents`, which may form cycles. Linear links take no groups."""
    sample = _Sample(dataset)
    fit = sample.fit_line if links == "linear" else sample.fit_curve
    fits = {name: fit(name, tuple(own)) for name, own in parents.items()}
    model = _model(dataset, {name: each[0] for name, each in fits.items()}, sample.projections)
    return replace(model, estimates={name: each[1] for name, each in fits.items()})


class _Sample:
    """A dataset's moments, and some of its rows for all that moments cannot show."""

    def __init__(self, dataset: Dataset) -> None:
        rows = even_sample(dataset.environment_of_row, SAMPLE_ROWS)
        self._environments, table = dataset.environment_of_row[rows], dataset.values[rows]
        self._moments, self._blocks = dataset.moments, Blocks(self._environments)
        self._means = _means_of(dataset.values, dataset.environment_of_row, dataset.moments)
        self._places = {name: place for place, name in enumerate(dataset.columns)}
        columns = dict(zip(dataset.columns, table.T, strict=True))
        self.projections = tuple(_principal_components(dataset, columns))
        self._values = node_values(columns, self._environments, self.projections)

    def fit_line(self, name: str, parents: tuple[str, ...]) -> tuple[Mechanism, Estimate]:
        members = np.array([self._places[each] for each in (*parents, name)])
        moments = self._moments.reordered(members)
        # A line's slope through a binary variable depends on where its parents lie.
        needs_curve = moments.two_valued[-1] and parents
        curved = self.fit_curve(name, parents)[1].shifts if needs_curve else None
        estimate = self._estimate(moments, self._rows(*parents, name), curved)
        return _mechanism(
            parents, moments, self._means[:, members], estimate.shared, estimate
        ), estimate

    def fit_curve(self, name: str, parents: tuple[str, ...]) -> tuple[Mechanism, Estimate]:
        """The one input is the curve, whose shared coefficient is 1."""
        curve, table = None, self._values[name][:, :1]
        if parents:
            curve, predicted = Smoother(self._rows(*parents), self._environments).fit(table)
            table = np.hstack([predicted, table])
        moments = Moments.from_rows(table, self._environments)
        estimate = self._estimate(moments, table)
        means = _means_of(table, self._environments, moments)
        coefficients = moments.scales[:-1] / moments.scales[-1]
        mechanism = _mechanism(parents, moments, means, coefficients, estimate)
        return replace(mechanism, curve=curve), estimate

    def _rows(self, *names: str) -> Floats:
        return np.vstack([self._values[name].T for name in names]).T

    def _estimate(self, moments: Moments, table: Floats, tested: Shifts | None = None) -> Estimate:
        """Of the last column on the others. `tested` has the tests, if another fit gave them."""
        fit = Regression.of(moments)
        residuals = Residuals(fit, self._blocks, (table - table[0]) / moments.scales)
        if tested is None:
            shifts = find_shifts(fit, residuals)
        else:
            variances = np.full(len(fit.counts) + 1, fit.pooled_noise)
            shifts = tested._replace(variances=variances, precisions=1 / variances[:-1])
        effects = find_effects(fit, residuals, shifts.precisions)
        with np.errstate(over="ignore"):
            units = moments.scales[-1] / moments.scales[:-1]
        shared = weights_in(fit, residuals, shifts, shifts.reference)
        weights = edge_weights(fit, residuals, shifts, effects, shared)
        return Estimate(fit, shifts, effects, shared.values, weights, units)


def _mechanism(
    parents: tuple[str, ...], moments: Moments, means: Floats, shared: Floats, estimate: Estimate
) -> Mechanism:
    """Of the last column. `shared` and `means` are in standard units."""
    regression, shifts, counts = estimate.regression, estimate.shifts, moments.counts
    own = regression.coefficients(regression.own_changes)
    coefficients = np.where(shifts.reference[:, None], shared, own)
    intercepts = means[:, -1] - (coefficients * means[:, :-1]).sum(axis=1)
    shared_intercept = np.average(intercepts, weights=counts * shifts.reference)
    deviations = np.sqrt(shifts.variances)
    unit = moments.scales[-1]
    with np.errstate(over="ignore", invalid="ignore"):
        coefficients = np.vstack([coefficients, shared]) * estimate.units
    return Mechanism(
        parents, np.append(intercepts, shared_intercept) * unit, coefficients, deviations * unit
    )


def _fit_with_latents(
    parents: Mapping[str, tuple[str, ...]], dataset: Dataset, latents: tuple[str, ...]
) -> FittedModel:
    """Each latent has mean 0 and variance 1 in every environment."""
    moments, width = dataset.moments, len(dataset.columns)
    places = {name: place for place, name in enumerate((*dataset.columns, *latents))}
    adjacency = np.zeros((len(places), len(places)), bool)
    for name, own in parents.items():
        adjacency[[places[parent] for parent in own], places[name]] = True
    fit = fit_latent_model(moments.pooled(), adjacency)
    scores, covariance = fit.posterior()
    # A latent's sign is free. It is turned so as to rise with its columns, on the whole.
    signs = np.where(scores.sum(axis=1) < 0, -1, 1)
    units = np.append(moments.scales, signs)
    means = _means_of(dataset.values, dataset.environment_of_row, moments)
    means = np.vstack([means, np.average(means, 0, moments.counts)])
    node_means = np.pad(means, ((0, 0), (0, len(latents))))
    intercepts = (node_means - node_means @ fit.weights) * units

    def mechanism(name: str) -> Mechanism:
        child, own = places[name], [places[parent] for parent in parents[name]]
        coefficients = fit.weights[own, child] * units[child] / units[own]
        deviation = np.sqrt(fit.variances[child]) * abs(units[child])
        by_environment = np.tile(coefficients, (len(means), 1)), np.full(len(means), deviation)
        return Mechanism(parents[name], intercepts[:, child], *by_environment)

    errors = np.linalg.cholesky(covariance).diagonal().astype(float)
    weights = scores.T * signs / units[:width, None]
    projection = Projection(latents, dataset.columns, means * moments.scales, weights, errors)
    return _model(dataset, {name: mechanism(name) for name in parents}, (projection,))


def _principal_components(dataset: Dataset, columns: Mapping[str, Floats]) -> Iterator[Projection]:
    """Of each group's standardised columns, with variance 1."""
    for group, names in dataset.groups.items():
        block = np.column_stack([columns[name] for name in names])
        means, scales = mean_and_scale(block)
        block = (block - means) / scales
        variances, axes = np.linalg.eigh(block.T @ block / len(block))
        count = min(np.linalg.matrix_rank(np.diag(variances)), _MOST_COMPONENTS)
        weights = (axes / np.sqrt(variances.clip(1e-300)))[:, ::-1][:, :count] / scales[:, None]
        centres = np.tile(means, (len(dataset.environments) + 1, 1))
        yield Projection((group,) * count, names, centres, weights, np.zeros(count))


def _means_of(rows: Floats, environment_of_row: Places, moments: Moments) -> Floats:
    """(environments, columns), in standard units. Moments alone do not say where 0 lies."""
    shares = np.bincount(environment_of_row) / len(rows)
    overall = np.full(len(rows), 1 / len(rows)) @ rows / moments.scales
    return np.asarray(moments.means + overall - shares @ moments.means)


def _model(
    dataset: Dataset, mechanisms: Mapping[str, Mechanism], projections: tuple[Projection, ...]
) -> FittedModel:
    environments = tuple(each.name for each in dataset.environments)
    return FittedModel(dataset.schema, environments, mechanisms, projections, rescaling_of(dataset))
