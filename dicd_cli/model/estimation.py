"""Fitting the model of a graph to a dataset.

Each variable is regressed on its parents, or on a curve of them, in each environment: by least
squares here, or by `discrete` if it is discrete. The shift tests then say which environments agree,
and those share their coefficients and their noise.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.choices import Links
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.moments import Moments
from dicd_cli.data.sampling import even_sample
from dicd_cli.data.schema import Variable
from dicd_cli.deadlines import paced
from dicd_cli.graph.graph import Graph, named_latents
from dicd_cli.model.coefficients import (
    Effects,
    Estimate,
    Weights,
    edge_weights,
    find_effects,
    least_of,
    unit_steps,
    weights_in,
)
from dicd_cli.model.curves import Smoother, mean_and_scale
from dicd_cli.model.design_effects import DesignEffects, Efficiency
from dicd_cli.model.discrete import Family, fit_discrete
from dicd_cli.model.fitted import (
    FittedModel,
    Mechanism,
    Projection,
    Values,
    inputs_of,
    node_values,
    rescaling_of,
)
from dicd_cli.model.gaps import evidence_shares, seen
from dicd_cli.model.latent import fit_latent_model
from dicd_cli.model.regression import Regression
from dicd_cli.model.residuals import Blocks, Residuals
from dicd_cli.model.shifts import find_shifts

# Curves are fitted, and the noise's tails are measured, on so many rows. That puts the standard
# error of a correlation under 0.01.
SAMPLE_ROWS = 20_000

# No moments suffice for a discrete variable, or for a nominal or count parent. Those regressions
# take so many rows, which bounds their time.
_MOST_ROWS = 100_000

# Imputations follow straight lines, so a curve is fitted on complete rows if there are so many.
_FEWEST_COMPLETE = 50

# A group of columns acts through so many principal components, which bounds the size of a basis.
_MOST_COMPONENTS = 8


def fit_model(graph: Graph, dataset: Dataset, links: Links) -> FittedModel:
    """The graph is acyclic, over the dataset's variables and any latents.

    With latents the links are linear, and the environments differ only in their means.
    """
    parents = parents_in(graph)
    if latents := named_latents(graph):
        return _fit_with_latents(parents, dataset, latents)
    return fit_regressions(parents, dataset, links)


def parents_in(graph: Graph) -> dict[str, tuple[str, ...]]:
    """Each node's, in the order of the nodes."""
    places = {name: place for place, name in enumerate(graph.nodes)}
    found: dict[str, list[str]] = {name: [] for name in graph.nodes}
    for edge in sorted(graph.edges, key=lambda each: places[each.source]):
        found[edge.target].append(edge.source)
    return {name: tuple(own) for name, own in found.items()}


def fit_regressions(
    parents: Mapping[str, Sequence[str]], dataset: Dataset, links: Links
) -> FittedModel:
    """Each variable on its `parents`, which may form cycles. Linear links take no groups."""
    sample = _Sample(dataset)
    fits = {name: sample.fit(name, tuple(own), links) for name, own in paced(parents.items())}
    model = _model(dataset, {name: each[0] for name, each in fits.items()}, sample.projections)
    return replace(model, estimates={name: each[1] for name, each in fits.items()})


class _Sample:
    """A dataset's moments, and some of its rows for all that moments cannot show."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._rows = dataset, even_sample(dataset.environment_of_row, SAMPLE_ROWS)
        self._environments = dataset.environment_of_row[self._rows]
        self._blocks = Blocks(self._environments)
        self._means = _means_of(dataset.completions, dataset.environment_of_row, dataset.moments)
        self._places = {name: place for place, name in enumerate(dataset.columns)}
        self._variables = {each.name: each for each in dataset.schema}
        columns = dict(zip(dataset.columns, dataset.values[self._rows].T, strict=True))
        self.projections = tuple(_principal_components(dataset, columns))
        self._values = node_values(columns, self._environments, self.projections)
        self._design = DesignEffects(dataset)

    def fit(self, name: str, own: tuple[str, ...], links: Links) -> tuple[Mechanism, Estimate]:
        child, parents = self._variables[name], [self._variables[each] for each in own]
        shares = evidence_shares(self._dataset, name, own)
        efficiency = self._design.efficiency(name, own)
        shares = efficiency.applied_to(shares, child.is_discrete)
        if links == "curved":
            return self._fit_curve(child, parents, shares, efficiency)
        if child.is_discrete:
            return fit_discrete(
                imputed_family(self._dataset, child, parents, shares), shares, False
            )
        return self._fit_line(child, parents, shares, efficiency)

    def _fit_line(
        self, child: Variable, parents: Sequence[Variable], shares: Floats, efficiency: Efficiency
    ) -> tuple[Mechanism, Estimate]:
        members = (*parents, child)
        if any(each.kind in ("nominal", "count") for each in parents):
            rows = imputed_family(self._dataset, child, parents, shares)
            table = inputs_of(members, rows.values, len(rows.weights))
            copies = table.reshape(len(self._dataset.completions), -1, table.shape[1])
            environments = rows.environments[: copies.shape[1]]
            moments = Moments.from_copies(copies, environments)
            means = _means_of(copies, environments, moments)
        else:
            places = np.array([self._places[each.name] for each in members])
            moments, means = self._dataset.moments.reordered(places), self._means[:, places]
        table = inputs_of(members, self._values, len(self._rows))
        fit, shared, estimate = _regress(moments, shares, self._blocks, table, efficiency)
        mechanism = _mechanism(parents, fit, moments.scales[-1], means, shared, estimate)
        return mechanism, _by_parent(estimate, parents, self._values)

    def _fit_curve(
        self, child: Variable, parents: Sequence[Variable], shares: Floats, efficiency: Efficiency
    ) -> tuple[Mechanism, Estimate]:
        """The one input of a continuous child is the curve, whose shared coefficient is 1."""
        names, environments = [each.name for each in (*parents, child)], self._environments
        values, blocks, worth = self._values, self._blocks, shares.min(axis=0, keepdims=True)
        is_seen = seen(self._dataset, names)[self._rows]
        if parents and _FEWEST_COMPLETE <= is_seen.sum() < len(is_seen):
            complete = np.bincount(environments, is_seen)
            worth = efficiency.slopes.min() * np.sign(complete)[None]
            shares = worth * complete / blocks.counts
            # An environment that has none keeps one row, which counts for nothing.
            is_seen[np.unique(environments, return_index=True)[1][complete == 0]] = True
            values = {name: values[name][is_seen] for name in names}
            blocks = Blocks(environments := environments[is_seen])
        if child.is_discrete:
            family = Family(child, parents, values, environments, _weights(worth, environments))
            return fit_discrete(family, shares, True)
        curve, table = None, values[child.name][:, :1]
        if parents:
            inputs = inputs_of(parents, values, len(table))
            curve, predicted = Smoother(inputs, environments).fit(table)
            table = np.hstack([predicted, table])
        moments = Moments.from_rows(table, environments)
        fit, _, estimate = _regress(moments, worth, blocks, table, efficiency)
        means, unit = _means_of(table[None], environments, moments), moments.scales[-1]
        mechanism = _mechanism(parents, fit, unit, means, moments.scales[:-1] / unit, estimate)
        return replace(mechanism, curve=curve), replace(estimate, shares=shares)


def imputed_family(
    dataset: Dataset,
    child: Variable,
    parents: Sequence[Variable],
    shares: Floats,
    most_rows: int = _MOST_ROWS,
) -> Family:
    """The copies one below the other. An environment's weights add up to the rows that count."""
    rows, copies = even_sample(dataset.environment_of_row, most_rows), dataset.completions
    values = {
        each.name: copies[:, rows, dataset.columns.index(each.name)].reshape(-1, 1)
        for each in (*parents, child)
    }
    environments = np.tile(dataset.environment_of_row[rows], len(copies))
    weights = _weights(shares, environments) / len(copies)
    return Family(child, parents, values, environments, weights)


def _weights(shares: Floats, environments: Places) -> Floats:
    """If no environment has the whole family, the imputations count as one row in all."""
    weights = np.asarray(shares.min(axis=0)[environments])
    return weights if weights.any() else weights + 1 / len(weights)


def _regress(
    moments: Moments, shares: Floats, blocks: Blocks, table: Floats, efficiency: Efficiency
) -> tuple[Regression, Floats, Estimate]:
    """Of the last column on the others, and the coefficients of the reference environments."""
    if (share := shares.min(axis=0)).min() < 1:
        counts = np.maximum(moments.counts * share, 1)
        distinct, points = (np.minimum(x.T, counts).T for x in (moments.distinct, moments.points))
        moments = replace(moments, counts=counts, distinct=distinct, points=points)
    fit = Regression.of(moments)
    residuals = Residuals(fit, blocks, (table - table[0]) / moments.scales)
    shifts = find_shifts(fit, residuals, share > 0, *efficiency.beyond_slopes)
    effects = find_effects(fit, residuals, shifts.precisions)
    with np.errstate(over="ignore"):
        units = moments.scales[-1] / moments.scales[:-1]
    shared = weights_in(fit, residuals, shifts, shifts.reference)
    weights = edge_weights(fit, residuals, shifts, effects, shared)
    return (
        fit,
        shared.values,
        Estimate(shifts, effects, weights, units, units * np.nan, shares, fit),
    )


def _by_parent(estimate: Estimate, parents: Sequence[Variable], values: Values) -> Estimate:
    """From an estimate by input."""
    if not any(each.is_discrete for each in parents):
        return estimate
    widths = np.array([each.width for each in parents])
    firsts, factors = widths.cumsum() - widths, np.ones(len(parents))
    for place, parent in enumerate(parents):
        if parent.kind == "nominal":
            factors[place] = np.nan
        elif parent.kind == "count":
            low, high = map(parent.inputs, unit_steps(parent, values[parent.name][:, 0]))
            factors[place] = (high - low).mean()
    coefficients, errors, p_values, least_gaps = estimate.effects
    p_values = np.array(list(map(least_of, np.split(p_values, firsts[1:]))))
    return replace(
        estimate,
        effects=Effects(coefficients[firsts], errors[firsts], p_values, least_gaps[firsts]),
        weights=Weights(
            *(np.where(np.isnan(factors), np.nan, x[firsts]) for x in estimate.weights)
        ),
        units=estimate.units[firsts] * factors,
        odds_ratios=estimate.odds_ratios[firsts],
    )


def _mechanism(
    parents: Sequence[Variable],
    fit: Regression,
    unit: float,
    means: Floats,
    shared: Floats,
    estimate: Estimate,
) -> Mechanism:
    """Of the last column, whose standard unit is `unit`. `shared` and `means` are in such units."""
    shifts, names = estimate.shifts, tuple(each.name for each in parents)
    coefficients = np.where(shifts.reference[:, None], shared, fit.coefficients(fit.own_changes))
    intercepts = means[:, -1] - (coefficients * means[:, :-1]).sum(axis=1)
    shared_intercept = np.average(intercepts, weights=fit.counts * shifts.reference)
    deviations = np.sqrt(shifts.variances)
    with np.errstate(over="ignore", invalid="ignore"):
        coefficients = np.vstack([coefficients, shared]) * estimate.units
    return Mechanism(
        names, np.append(intercepts, shared_intercept) * unit, coefficients, deviations * unit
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
    (scores,), (covariance,) = fit.posterior
    (weights,), (variances,) = fit.weights, fit.variances
    units = np.append(moments.scales, np.ones(len(latents)))
    means = _means_of(dataset.completions, dataset.environment_of_row, moments)
    means = np.vstack([means, np.average(means, 0, moments.counts)])
    node_means = np.pad(means, ((0, 0), (0, len(latents))))
    intercepts = (node_means - node_means @ weights) * units

    def mechanism(name: str) -> Mechanism:
        child, own = places[name], [places[parent] for parent in parents[name]]
        coefficients = weights[own, child] * units[child] / units[own]
        deviation = np.sqrt(variances[child]) * units[child]
        by_environment = np.tile(coefficients, (len(means), 1)), np.full(len(means), deviation)
        return Mechanism(parents[name], intercepts[:, child], *by_environment)

    errors = np.linalg.cholesky(covariance).diagonal().astype(float)
    scores = scores / units[:width, None]
    projection = Projection(latents, dataset.columns, means * moments.scales, scores, errors)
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


def _means_of(copies: Floats, environment_of_row: Places, moments: Moments) -> Floats:
    """(environments, columns), in standard units. Moments alone do not say where 0 lies."""
    rows = len(environment_of_row)
    shares = np.bincount(environment_of_row) / rows
    overall = (np.full(rows, 1 / rows) @ copies / moments.scales).mean(axis=0)
    return np.asarray(moments.means + overall - shares @ moments.means)


def _model(
    dataset: Dataset, mechanisms: Mapping[str, Mechanism], projections: tuple[Projection, ...]
) -> FittedModel:
    environments = tuple(each.name for each in dataset.environments)
    return FittedModel(dataset.schema, environments, mechanisms, projections, rescaling_of(dataset))
