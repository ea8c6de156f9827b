"""A graph with hidden common causes, and the table that it completes.

The completed table has one more column for each cause, drawn from its posterior given the row. So
whatever works on measured columns allows for the hidden ones too. Where moments suffice they are
the expected ones, and no result depends on the draws.

Hidden causes are fitted as if every input were Gaussian: a count's logarithm, or an indicator.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.contrasts import less_baselines
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.moments import Moments
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.data.schema import Variable
from dicd_cli.graph.constraints import Constraints
from dicd_cli.graph.graph import hidden_causes
from dicd_cli.model.districts import District, Posterior, districts_of
from dicd_cli.model.groups import Groups
from dicd_cli.model.persistence import posterior_with_past
from dicd_cli.model.states import with_states

CONFOUNDED_KINDS = ("continuous", "count")


@dataclass(frozen=True, eq=False)
class ConfoundedGraph:
    """Its nodes are the inputs, and then the hidden causes."""

    groups: Groups
    adjacency: Mask
    districts: tuple[District, ...] = ()  # fitted; those with a hidden cause

    @classmethod
    def fit(
        cls,
        groups: Groups,
        adjacency: Mask,
        posterior: Posterior,
        known: Iterable[District] = (),
        *,
        states: bool = True,
    ) -> ConfoundedGraph:
        """From a posterior of these hidden causes. One with fewer than two children is dropped.

        A district among the `known` is not fitted again.
        """
        observed = len(groups.targeted)
        hidden = np.flatnonzero(adjacency[observed:].sum(axis=1) > 1)
        nodes = np.append(np.arange(observed), observed + hidden)
        adjacency, posterior = adjacency[np.ix_(nodes, nodes)], posterior.among(hidden)

        def key(district: District) -> tuple[bytes, bytes]:
            return district.columns.tobytes(), district.sem.structure.adjacency.tobytes()

        fits = {key(each): each for each in known}

        def fitted(members: Places) -> District:
            start = District.start(groups, adjacency, members, posterior)
            if (own := fits.get(key(start))) is None:
                return with_states(start.fitted()) if states else start.fitted()
            return own if (own.nodes == start.nodes).all() else replace(own, nodes=start.nodes)

        return cls(groups, adjacency, tuple(map(fitted, districts_of(adjacency, observed))))

    @property
    def observed(self) -> int:
        return len(self.groups.targeted)

    @property
    def edges(self) -> Mask:
        return self.adjacency[: self.observed, : self.observed]

    @property
    def loadings(self) -> Mask:
        """(hidden, observed)"""
        return self.adjacency[self.observed :, : self.observed]

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior.of(self.groups, self.districts, len(self.loadings))

    def score(self, variables: Mask) -> float:
        """Of the districts, and of those of these variables that are in none. Edges are free."""
        rest = np.flatnonzero(variables & ~self.loadings.any(axis=0))
        if len(rest) and (key := rest.tobytes()) not in self._scores:
            start = District.start(self.groups, self.adjacency, rest, self.posterior)
            self._scores[key] = with_states(start.fitted()).score
        return sum(each.score for each in self.districts) + self._scores.get(rest.tobytes(), 0)

    @cached_property
    def _scores(self) -> dict[bytes, float]:
        return {}

    def with_roots(self, children: Sequence[Places], near: Places | None = None) -> District:
        """The fitted district of these new hidden causes, any `near` them, and all they touch."""
        new = np.concatenate(children if near is None else [*children, near])
        touched = (x for x in districts_of(self.adjacency, self.observed) if np.isin(x, new).any())
        members = np.unique(np.concatenate([new, *touched]))
        district = District.start(self.groups, self.adjacency, members, self.posterior)
        for node, own in enumerate(children, len(self.adjacency)):
            district = district.with_root(node, own).fitted()
        return district

    def retained(self) -> Floats:
        """(nodes, nodes): see `District.retained`."""
        shares = np.ones(self.adjacency.shape)
        for each in self.districts:
            shares[np.ix_(each.nodes, each.members)] = each.retained()[:, each.is_member]
        return shares

    def standard_posterior(self) -> Posterior:
        """Each cause has variance 1 within environments, and mostly rises with its children."""
        signs = np.ones(len(self.adjacency))
        for each in self.districts:
            loadings = each.sem.weights[:, each.sem.observed :]
            signs[each.hidden] = np.where(loadings.sum(axis=(0, 2)) < 0, -1, 1)
        variances = self.posterior.moments(self.groups.moments, self.groups).pooled().diagonal()
        return self.posterior.rescaled((signs / np.sqrt(variances))[self.observed :])


@dataclass(frozen=True, eq=False)
class Inputs:
    """The numbers through which a dataset's variables act, taken in some order."""

    dataset: Dataset
    order: Places

    @cached_property
    def owners(self) -> Places:
        """(inputs,): their variables, as the dataset numbers them."""
        return self.order.repeat([self.dataset.schema[place].width for place in self.order])

    @cached_property
    def is_count(self) -> Mask:
        return np.array([self.dataset.schema[place].kind == "count" for place in self.owners])

    @cached_property
    def moments(self) -> Moments:
        if self.dataset.is_plain:
            return self.dataset.moments.reordered(self.order)
        return Moments.from_copies(self._copies, self.dataset.environment_of_row)

    @cached_property
    def seen_moments(self) -> Moments:
        """Imputed cells are no evidence, so the rows count as far as a usual pair was seen."""
        dataset = self.dataset
        share = np.median(dataset.seen_together) / len(dataset.cells) if dataset.has_gaps else 1
        return self.moments.tempered(float(share) * dataset.row_weight)

    @cached_property
    def _copies(self) -> Floats:
        """(copies, rows, inputs)"""
        schema, cells = self.dataset.schema, self.dataset.completions

        def of(place: int) -> Floats:
            column = cells[..., place].ravel()
            inputs = schema[place].commonest_first(column).inputs(column)
            inputs = inputs.reshape(*cells.shape[:2], -1)
            if not schema[place].is_discrete:
                return inputs
            return less_baselines(inputs, schema[place].name, self.dataset)

        return np.dstack(list(map(of, self.order.tolist())))

    def completed(
        self, groups: Groups, posterior: Posterior, names: Sequence[str], seed: int
    ) -> Dataset:
        """With a column of each name, for the hidden causes."""
        dataset = self.dataset
        # Without the jump, a table simulated from the same seed has these numbers as its noise.
        rng = np.random.Generator(np.random.PCG64(seed).jumped())
        draws = rng.standard_normal((*self._copies.shape[:2], len(names)))
        for environment, rows in enumerate(rows_by_environment(dataset.environment_of_row)):
            group, block = groups.of_environment[environment], self._copies[:, rows]
            block = (block - block.mean(axis=(0, 1))) / self.moments.scales
            draws[:, rows] = (
                posterior.means[environment]
                + block @ posterior.weights[group]
                + draws[:, rows] @ np.linalg.cholesky(posterior.covariances[group]).T
            )
        moments = None
        if dataset.is_plain:
            places = np.append(self.order.argsort(), len(self.order) + np.arange(len(names)))
            moments = posterior.moments(self.moments, groups).reordered(places)
        return replace(
            dataset,
            schema=(*dataset.schema, *(Variable(x, "continuous", (), (x,)) for x in names)),
            columns=(*dataset.columns, *names),
            cells=np.vstack([dataset.cells.T, draws[0].T]).T,
            known_moments=moments,
            known_completions=np.dstack([dataset.completions, draws]) if dataset.has_gaps else None,
            narrowed=None,
        )


def may_be_confounded(dataset: Dataset, constraints: Constraints) -> Mask:
    """(variables,): those that a hidden cause may act on."""
    kinds = np.isin([each.kind for each in dataset.schema], CONFOUNDED_KINDS)
    return kinds & ~constraints.exogenous


def as_gaussian(dataset: Dataset, names: Collection[str]) -> Dataset:
    """The counts among these become their inputs, since hidden causes are fitted on those.

    In a count's own likelihood, the draws would leave dependences of their own making.
    """
    counts = [x for x in dataset.schema if x.kind == "count" and x.name in names]
    if not counts:
        return dataset
    copies, schema = dataset.completions.copy(), list(dataset.schema)
    for each in counts:
        place = schema.index(each)
        copies[..., place] = each.inputs(copies[..., place].ravel()).reshape(len(copies), -1)
        schema[place] = Variable(each.name, "continuous", (), each.columns)
    cells = np.asfortranarray(np.where(np.isnan(dataset.cells), np.nan, copies[0]))
    return replace(
        dataset, schema=tuple(schema), cells=cells, known_moments=None, known_completions=copies
    )


def with_confounders(dataset: Dataset, parents: Mapping[str, Sequence[str]]) -> Dataset:
    """The completed table of a given graph, whose nodes include its hidden causes."""
    if not (names := hidden_causes(parents, dataset.variables)):
        return dataset
    inputs = Inputs(dataset, np.arange(len(dataset.variables)))
    nodes, observed = (*dataset.variables, *names), len(inputs.owners)
    owners = np.append(inputs.owners, len(dataset.variables) + np.arange(len(names)))
    adjacency = np.array([[x in parents.get(child, ()) for child in nodes] for x in nodes])
    adjacency = adjacency[np.ix_(owners, owners)]
    groups = Groups(inputs.moments, np.zeros((observed, len(dataset.environments)), bool))
    measured = ConfoundedGraph(groups, adjacency[:observed, :observed])
    start = measured.with_roots(list(map(np.flatnonzero, adjacency[observed:])))
    graph = ConfoundedGraph(groups, adjacency, (with_states(start),))
    return inputs.completed(groups, posterior_with_past(graph, inputs, groups.penalty), names, 0)
