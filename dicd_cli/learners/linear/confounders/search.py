"""The search for hidden roots, which are added, redrawn and removed while that lowers the score.

A graph without them joins a hidden cause's children in a clique. A proposal puts a new root in
place of a clique's edges, and of any hidden cause that lies within it. The edges near it are chosen
again by the likelihood of the measured columns. Then the order search runs with the hidden causes
as parents, on their expected moments, as in structural EM.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Mask, Places
from dicd_cli.graph.algorithms import order_allowing
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import Progress
from dicd_cli.learners.linear.confounders.selection import select
from dicd_cli.learners.linear.confounders.symptoms import Symptoms
from dicd_cli.learners.linear.refined.moves import new_solution
from dicd_cli.learners.linear.refined.score import new_problem
from dicd_cli.learners.linear.refined.search import Search
from dicd_cli.model.confounders import ConfoundedGraph
from dicd_cli.model.districts import District, Posterior
from dicd_cli.model.groups import Groups

# In penalties of an edge. A hidden cause of two pays this and one edge, so an edge wins a tie.
ROOT_PENALTY = 0.5

# In penalties of an edge. A proposal needs so much from its symptoms, and the order search runs on
# it unless it loses more than so much.
_LEAST_SYMPTOM, _MOST_LOSS = 0.25, 6

# The search ends after so many failures running, and so many more for each hidden cause.
_PATIENCE, _PATIENCE_PER_CAUSE = 3, 4

_RESTARTS, _MOST_REORDERINGS = 2, 8
_LEAST_GAIN = 1.0
MOST_CAUSES = 50


class _Proposal(NamedTuple):
    children: Places
    replaced: Mask  # (hidden,)


class HiddenSearch:
    """Among the inputs. No hidden cause acts on one that is `exogenous`."""

    def __init__(
        self, search: Search, groups: Groups, constraints: Constraints, penalty: float
    ) -> None:
        self._search, self._groups, self._constraints = search, groups, constraints
        self._penalty, self._eligible = penalty, ~constraints.exogenous
        self._root = ROOT_PENALTY * penalty
        self._tried: set[tuple[bytes, bytes, int]] = set()
        self._is_pervasive = True  # until a cause of all columns has failed

    def run(self, edges: Mask, count: int | None) -> ConfoundedGraph:
        """From the best graph with no hidden cause, to one with `count` if that is given."""
        graph, joined = ConfoundedGraph(self._groups, edges), (edges | edges.T).astype(float)
        # Any triangle may happen to look confounded, so it takes more where there are more.
        self._root += 2 * math.log(max((joined @ joined * joined).sum() / 6, 1))
        while not self._search.stopped:
            better = self._grown(graph, count or MOST_CAUSES) or self._shrunk(graph)
            if better is None:
                break
            graph = better
        while len(graph.loadings) < (count or 0) and not self._search.stopped:
            graph = self._forced(graph)
        return graph

    def _grown(self, graph: ConfoundedGraph, most: int) -> ConfoundedGraph | None:
        hidden = len(graph.loadings)
        patience = _PATIENCE + _PATIENCE_PER_CAUSE * hidden
        for proposal in self._proposals(graph, screened=True):
            children, replaced = proposal
            key = children.tobytes(), graph.edges[:, children].tobytes(), int(replaced.sum())
            if key in self._tried or (hidden >= most and not replaced.any()):
                continue
            if self._search.stopped or not patience:
                break
            self._tried.add(key)
            patience -= 1
            trial = self._propose(graph, proposal)
            if self._gain(graph, trial) > -_MOST_LOSS * self._penalty:
                trial = self._reordered(trial)
            if self._is_pervasive and hidden < most and self._is_dense(graph):
                rival = self._propose_for_all(graph)
                self._is_pervasive = min(self._gain(x, rival) for x in (graph, trial)) > 0
                trial = rival if self._is_pervasive else trial
            if self._gain(graph, trial) > _LEAST_GAIN:
                return trial
        return None

    def _shrunk(self, graph: ConfoundedGraph) -> ConfoundedGraph | None:
        for hidden in graph.loadings.sum(axis=1).argsort(kind="stable"):
            if self._search.stopped:
                break
            adjacency = graph.adjacency.copy()
            adjacency[graph.observed + hidden] = False
            kept = np.delete(np.arange(len(adjacency)), graph.observed + hidden)
            posterior = graph.posterior.among(kept[graph.observed :] - graph.observed)
            trial = self._searched(graph.adjacency[np.ix_(kept, kept)], posterior, graph)
            if self._gain(graph, trial) > -_MOST_LOSS * self._penalty:
                trial = self._reordered(trial)
            if self._gain(graph, trial) > _LEAST_GAIN:
                return trial
        return None

    def _forced(self, graph: ConfoundedGraph) -> ConfoundedGraph:
        """With the one more hidden cause that costs least."""
        new = (x for x in self._proposals(graph, screened=False) if not x.replaced.any())
        proposals = [x for x, _ in zip(new, range(_PATIENCE), strict=False)]
        proposals.append(
            _Proposal(np.flatnonzero(self._eligible), np.zeros(len(graph.loadings), bool))
        )
        return max((self._propose(graph, x) for x in proposals), key=lambda x: self._gain(graph, x))

    def _joined(self, graph: ConfoundedGraph) -> Mask:
        """By an edge or a hidden cause. One of nearly all columns would join every pair."""
        loadings = graph.loadings[2 * graph.loadings.sum(axis=1) <= max(self._eligible.sum(), 16)]
        joined = (graph.edges | graph.edges.T | loadings.T @ loadings) & ~np.eye(
            graph.observed, dtype=bool
        )
        return np.asarray(joined & self._eligible & self._eligible[:, None])

    def _is_dense(self, graph: ConfoundedGraph) -> bool:
        """Whether most columns are in several triangles."""
        joined = ((graph.edges | graph.edges.T) & self._eligible).astype(float)
        return bool(np.median((joined @ joined * joined).sum(axis=1)[self._eligible]) / 2 >= 3)

    def _proposals(self, graph: ConfoundedGraph, screened: bool) -> Iterator[_Proposal]:
        """Cliques with the most edges first, and then pairs with the clearest symptoms."""
        joined, symptoms = self._joined(graph), Symptoms(graph, self._penalty)
        loadings, sizes = graph.loadings, graph.loadings.sum(axis=1)
        cliques, pairs = set(), []
        for cause, effect in np.argwhere(graph.edges & joined).tolist():
            gain = symptoms.gain(cause, effect) / self._penalty
            if is_clear := gain > _LEAST_SYMPTOM or not screened:
                pairs.append((-gain, sorted((cause, effect))))
            if is_clear or loadings[:, [cause, effect]].any():
                cliques.add(_clique_around(joined, [cause, effect]))
        for clique in sorted(cliques, key=lambda x: (-graph.edges[np.ix_(x, x)].sum() - len(x), x)):
            if len(clique) == 2:
                continue
            inside = loadings[:, clique].sum(axis=1)
            within = (inside >= 2) & (inside >= sizes - 1)
            if within.any():
                yield _Proposal(np.union1d(clique, np.nonzero(loadings[within])[1]), within)
            if not within.any() or graph.edges[np.ix_(clique, clique)].sum() >= 3:
                yield _Proposal(np.array(clique), np.zeros_like(within))
        for _, pair in sorted(pairs):
            yield _Proposal(np.array(pair), np.zeros(len(loadings), bool))

    def _start(
        self, graph: ConfoundedGraph, proposal: _Proposal
    ) -> tuple[Mask, District, Posterior]:
        """The proposal's graph, the fit of its new district, and the posterior of its causes."""
        adjacency, children = graph.adjacency.copy(), proposal.children
        cells = np.ix_(children, children)
        adjacency[cells] = self._constraints.required[cells]
        adjacency[graph.observed :][proposal.replaced] = False
        district = replace(graph, adjacency=adjacency).with_roots([children])
        adjacency = np.pad(adjacency, (0, 1))
        adjacency[-1, children] = True
        return adjacency, district, self._posterior(graph, district)

    def _posterior(self, graph: ConfoundedGraph, new: District) -> Posterior:
        others = [x for x in graph.districts if not np.isin(x.members, new.members).any()]
        return Posterior.of(self._groups, [*others, new], len(graph.loadings) + 1)

    def _propose(self, graph: ConfoundedGraph, proposal: _Proposal) -> ConfoundedGraph:
        adjacency, district, _ = self._start(graph, proposal)
        district = self._select(district, adjacency)
        posterior = self._posterior(graph, district)
        return ConfoundedGraph.fit(self._groups, adjacency, posterior, graph.districts)

    def _propose_for_all(self, graph: ConfoundedGraph) -> ConfoundedGraph:
        """Its edges are too many to choose stepwise, so the order search comes first."""
        proposal = _Proposal(np.flatnonzero(self._eligible), np.zeros(len(graph.loadings), bool))
        adjacency, _, posterior = self._start(graph, proposal)
        return self._reordered(self._searched(adjacency, posterior, graph))

    def _select(self, district: District, adjacency: Mask) -> District:
        """Changes `adjacency` too."""
        rules = self._constraints.with_roots([""] * (len(adjacency) - len(self._eligible)))
        district = select(district, adjacency, rules.allowed & ~rules.required, self._penalty)
        chosen = district.sem.structure.adjacency[:, district.is_member]
        adjacency[np.ix_(district.nodes, district.members)] = chosen
        return district

    def _searched(
        self, start: Mask, posterior: Posterior, known: ConfoundedGraph
    ) -> ConfoundedGraph:
        """By the order search on the expected moments, and then by selection where that changed."""
        observed, count = known.observed, posterior.means.shape[1]
        rules = self._constraints.with_roots([""] * count)
        problem = new_problem(
            posterior.moments(self._groups.moments, self._groups), self._penalty, None, rules
        )
        status = Progress("Seeking hidden causes", 0, 0, f"{len(known.loadings):,} so far")
        order = order_allowing(start, [*range(observed, len(start)), *range(observed)])
        best = self._search.descend(problem, new_solution(start, order), status)
        adjacency = self._search.restart(problem, best, range(_RESTARTS), status).adjacency()
        if self._search.stopped or np.array_equal(adjacency, known.adjacency):
            return known
        found = ConfoundedGraph.fit(
            self._groups, adjacency, posterior, known.districts, states=False
        )
        adjacency, old = found.adjacency.copy(), {id(each.sem) for each in known.districts}
        districts = [x if id(x.sem) in old else self._select(x, adjacency) for x in found.districts]
        posterior = Posterior.of(self._groups, districts, len(found.loadings))
        return ConfoundedGraph.fit(self._groups, adjacency, posterior, known.districts)

    def _reordered(self, graph: ConfoundedGraph) -> ConfoundedGraph:
        for _ in range(_MOST_REORDERINGS):
            if not len(graph.loadings):
                break
            trial = self._searched(graph.adjacency, graph.posterior, graph)
            if self._gain(graph, trial) <= _LEAST_GAIN:
                break
            graph = trial
        return graph

    def _gain(self, old: ConfoundedGraph, new: ConfoundedGraph) -> float:
        changed = (old.edges != new.edges).any(axis=0)
        changed |= old.loadings.any(axis=0) != new.loadings.any(axis=0)
        sizes = [each.loadings.sum(axis=1) for each in (old, new)]
        # The two loadings of a pair's cause show only as their product.
        edges = [x.adjacency.sum() - (y == 2).sum() for x, y in zip((old, new), sizes, strict=True)]
        penalties = self._penalty * (edges[0] - edges[1]) + self._root * (
            len(sizes[0]) - len(sizes[1])
        )
        return float(old.score(changed) - new.score(changed) + penalties)


def _clique_around(joined: Mask, members: list[int]) -> tuple[int, ...]:
    """Grown by the common neighbour that is joined to most of the others."""
    while len(common := np.flatnonzero(joined[members].all(axis=0))):
        members.append(int(common[joined[np.ix_(common, common)].sum(axis=1).argmax()]))
    return tuple(sorted(members))
