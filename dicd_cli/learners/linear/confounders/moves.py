"""The moves from one graph with hidden causes to another, and the score that compares them.

Two searches take turns. Stepwise selection has the exact likelihood, but turns no arrow round. The
order search does, on the expected moments with the hidden causes as parents, as in structural EM.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.graph.algorithms import descendants, order_allowing
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import Progress
from dicd_cli.learners.linear.confounders.low_rank import low_rank_posterior
from dicd_cli.learners.linear.confounders.proposals import Pairs, Proposal, is_wide, proposals
from dicd_cli.learners.linear.confounders.selection import select
from dicd_cli.learners.linear.confounders.symptoms import Symptoms
from dicd_cli.learners.linear.refined.moves import new_solution
from dicd_cli.learners.linear.refined.score import new_problem
from dicd_cli.learners.linear.refined.search import Search
from dicd_cli.model.confounders import ConfoundedGraph
from dicd_cli.model.districts import District, Posterior
from dicd_cli.model.sem import solve

STATUS = Progress("Seeking hidden causes", total=0)

# Fits stop short of their optimum by a fraction of this.
LEAST_GAIN = 1.0

# Tuned, in penalties of an edge. Free lagged edges direct no arrow, so a small gain may be a tie.
_CLEAR_GAIN = 1.5

# Depth starts with this share of the greatest variance that would fit.
_DEPTH_SHARE = 0.9

# Tuned: more restarts or rounds found the same graphs.
_RESTARTS, _MOST_ROUNDS = 2, 8


@dataclass(frozen=True, eq=False)
class Moves:
    search: Search
    constraints: Constraints  # among the inputs; no hidden cause acts on an `exogenous` one
    is_count: Mask  # (inputs,)
    edge_penalty: float  # a loading's too
    wide_penalty: float  # of a loading of a cause of most columns
    cause_penalty: float  # of one that is not wide

    @property
    def eligible(self) -> Mask:
        """(inputs,): those that a hidden cause may act on."""
        return ~self.constraints.exogenous

    def gain(self, old: ConfoundedGraph, new: ConfoundedGraph) -> float:
        changed = (old.edges != new.edges).any(axis=0)
        changed |= old.loadings.any(axis=0) != new.loadings.any(axis=0)

        def score(graph: ConfoundedGraph) -> float:
            # The two loadings of a pair's cause show only as their product.
            pairs, adjacency = (graph.loadings.sum(axis=1) == 2).sum(), graph.adjacency
            edges = self._penalties(adjacency)[adjacency].sum() - pairs * self.edge_penalty
            causes = self.cause_penalty * (~self._is_wide(adjacency)[graph.observed :]).sum()
            return float(graph.score(changed) + edges + causes)

        return score(old) - score(new)

    def is_significant(self, old: ConfoundedGraph, new: ConfoundedGraph) -> bool:
        """Whether it gains with no least strength, which in a long table forgives a worse fit.

        It must gain on the old graph's equivalents too, whose scores differ a little by chance.
        """
        share = min(old.groups.penalty / self.edge_penalty, 1)
        edge, cause = share * self.edge_penalty, share * self.cause_penalty
        strict = replace(self, edge_penalty=edge, cause_penalty=cause)
        rivals = [old]
        is_near = (old.edges != new.edges).any(axis=0) | new.loadings.any(axis=0)
        may_turn = old.edges & self.constraints.allowed.T & ~self.constraints.required
        for a, b in np.argwhere(may_turn & (is_near | is_near[:, None])):
            if (old.edges[:, a] != old.edges[:, b]).sum() == 1:  # The edge is covered.
                turned = old.adjacency.copy()
                turned[a, b], turned[b, a] = False, True
                rivals.append(ConfoundedGraph(old.groups, turned))
        return all(strict.gain(each, new) > LEAST_GAIN for each in rivals)

    def proposals(self, symptoms: Symptoms, screened: bool = True) -> Iterator[Proposal]:
        edges = symptoms.graph.edges
        causes, effects = np.nonzero(edges & self.eligible & self.eligible[:, None])
        gains = symptoms.gains_in_edges(causes, effects)
        # An arrow from the cause to another parent of the effect may be a mere tie-break, if the
        # cause has all the other parents of that one.
        has_no_more = (edges.T[effects] > edges.T[causes]).sum(axis=1) == 1
        may_turn = np.zeros_like(edges)
        may_turn[causes, effects] = has_no_more & ~self.constraints.forbidden[effects, causes]
        turned = may_turn[causes] & edges.T[effects]
        some = np.flatnonzero(turned.any(axis=1))
        if_turned = symptoms.gains_in_edges(causes[some], effects[some], turned[some])
        turned[some[if_turned < gains[some]]] = False
        gains[some] = np.maximum(gains[some], if_turned)
        # The logarithm of a count is not quite linear, so its slopes and levels change anyway.
        is_linear = ~(self.is_count[causes] | self.is_count[effects])
        gains += is_linear * symptoms.gains_in_changes(causes, effects)
        pairs = Pairs(causes, effects, gains / self.edge_penalty, turned)
        return proposals(symptoms.graph, self.eligible, pairs, screened)

    def added(self, graph: ConfoundedGraph, proposal: Proposal) -> ConfoundedGraph:
        adjacency, district = self._start(graph, proposal)
        return _with_district(graph, self._select(district, adjacency), adjacency)

    def added_if_near(
        self, graph: ConfoundedGraph, proposal: Proposal, most_loss: float
    ) -> ConfoundedGraph | None:
        """It gives up early on a loss of more than so many penalties of an edge."""
        adjacency, district = self._start(graph, proposal)
        old = District.start(graph.groups, graph.adjacency, district.members, graph.posterior)
        # One more, since the two loadings of a pair are yet to count as one.
        needed = old.fitted().score + (most_loss + 1) * self.edge_penalty
        needed += self._edges_penalty(old, graph.adjacency)
        district = self._select(district, adjacency, needed)
        if district.sem.deviance + self._edges_penalty(district, adjacency) > needed:
            return None
        return _with_district(graph, district, adjacency)

    def with_low_rank(self, graph: ConfoundedGraph) -> ConfoundedGraph:
        """From no hidden cause."""
        posterior = low_rank_posterior(graph.groups, self.edge_penalty)
        return self._afresh(graph, posterior, self.eligible)

    def with_depth(self, graph: ConfoundedGraph) -> ConfoundedGraph:
        """From no hidden cause to one that multiplies all counts alike, as sequencing depth does.

        Its total effects are known up to their size, so its start needs no graph.
        """
        groups, is_child = graph.groups, self.is_count & self.eligible
        totals = is_child / groups.moments.scales
        weights = solve(groups.sample.covariances, totals[None, :, None])
        shares = totals @ weights  # (groups, 1); no variance over its inverse would fit
        variance = _DEPTH_SHARE / shares.max()
        means = np.zeros((len(groups.of_environment), 1))
        posterior = Posterior(weights * variance**0.5, 1 - variance * shares[..., None], means)
        return self.reordered(self._afresh(graph, posterior, is_child))

    def _afresh(
        self, old: ConfoundedGraph, posterior: Posterior, children: Mask
    ) -> ConfoundedGraph:
        """From just these hidden causes."""
        if not (count := posterior.means.shape[1]):
            return old
        start = np.pad(self.constraints.required, (0, count))
        start[old.observed :, : old.observed] = children
        return self._searched(old, start, posterior)

    def removed(self, graph: ConfoundedGraph, hidden: int) -> ConfoundedGraph:
        kept = np.delete(np.arange(len(graph.adjacency)), graph.observed + hidden)
        posterior = graph.posterior.among(kept[graph.observed :] - graph.observed)
        return self._searched(graph, graph.adjacency[np.ix_(kept, kept)], posterior)

    def widened(self, graph: ConfoundedGraph) -> ConfoundedGraph:
        """Causes of most columns start again from all, which frees them from a wrong rotation."""
        causes = 2 * graph.loadings.sum(axis=1) > self.eligible.sum()
        if (wide := self.with_all_loadings(graph, causes, states=False)) is graph:
            return graph
        return self.reordered(self._searched(graph, wide.adjacency, wide.posterior))

    def with_all_loadings(
        self, graph: ConfoundedGraph, causes: Mask, *, states: bool = True
    ) -> ConfoundedGraph:
        adjacency = graph.adjacency.copy()
        adjacency[graph.observed :, : graph.observed] |= causes[:, None] & self.eligible
        if np.array_equal(adjacency, graph.adjacency):
            return graph
        return ConfoundedGraph.fit(
            graph.groups, adjacency, graph.posterior, graph.districts, states=states
        )

    def with_free_past(self, graph: ConfoundedGraph, traces: Mask) -> ConfoundedGraph:
        """Each cause is drawn again, with its traces as free parents of its children.

        A cause that persists needs them all. Where each costs an edge, one child stands in for it.
        """
        free = traces.T @ graph.loadings & self.constraints.allowed
        if self.search.stopped or not free.any():
            return graph
        required = self.constraints.required | free
        moves = replace(self, constraints=replace(self.constraints, required=required))
        adjacency = graph.adjacency | np.pad(free, (0, len(traces)))
        best = start = ConfoundedGraph.fit(graph.groups, adjacency, graph.posterior)
        for children in map(np.flatnonzero, graph.loadings[traces.any(axis=1)]):
            replaced = (int(best.loadings[:, children].sum(axis=1).argmax()),)
            trial = moves.added(best, Proposal(children, replaced))
            is_clear = moves.gain(best, trial) > _CLEAR_GAIN * self.edge_penalty
            best = trial if is_clear and len(trial.loadings) == len(traces) else best
        return graph if best is start else best

    def reordered(self, graph: ConfoundedGraph) -> ConfoundedGraph:
        for _ in range(_MOST_ROUNDS if len(graph.loadings) else 0):
            trial = self._searched(graph, graph.adjacency, graph.posterior)
            if self.gain(graph, trial) <= LEAST_GAIN:
                break
            graph = trial
        return graph

    def _start(self, graph: ConfoundedGraph, proposal: Proposal) -> tuple[Mask, District]:
        """With a root in place of the edges among its children. Their neighbours may join them."""
        adjacency, children = graph.adjacency.copy(), proposal.children
        cells = np.ix_(children, children)
        adjacency[cells] = self.constraints.required[cells]
        for cause, effect in proposal.turned:
            adjacency[cause, effect] = False
            adjacency[effect, cause] = not descendants(adjacency)[cause, effect]
        adjacency[graph.observed :][list(proposal.replaced)] = False
        is_near = (graph.edges | graph.edges.T)[children].any(axis=0) & ~graph.loadings.any(axis=0)
        near: Places = np.flatnonzero(is_near & self.eligible)
        district = replace(graph, adjacency=adjacency).with_roots([children], near)
        adjacency = np.pad(adjacency, (0, 1))
        adjacency[-1, children] = True
        return adjacency, district

    def _is_wide(self, adjacency: Mask) -> Mask:
        """(nodes,): the hidden causes of most columns."""
        eligible = self.eligible
        return np.pad(is_wide(adjacency[len(eligible) :], eligible), (len(eligible), 0))

    def _penalties(self, adjacency: Mask) -> Floats:
        by_cause = np.where(self._is_wide(adjacency), self.wide_penalty, self.edge_penalty)
        return np.broadcast_to(by_cause[:, None], adjacency.shape)

    def _edges_penalty(self, district: District, adjacency: Mask) -> float:
        penalties = self._penalties(adjacency)[np.ix_(district.nodes, district.nodes)]
        return float(penalties[district.sem.structure.adjacency].sum())

    def _rules(self, adjacency: Mask) -> Constraints:
        return self.constraints.with_roots([""] * (len(adjacency) - len(self.constraints.required)))

    def _select(self, district: District, adjacency: Mask, needed: float = np.inf) -> District:
        """Changes `adjacency` too."""
        rules = self._rules(adjacency)
        penalties = self._penalties(adjacency)
        district = select(district, adjacency, rules.allowed & ~rules.required, penalties, needed)
        chosen = district.sem.structure.adjacency[:, district.is_member]
        adjacency[np.ix_(district.nodes, district.members)] = chosen
        return district

    def _searched(self, old: ConfoundedGraph, start: Mask, posterior: Posterior) -> ConfoundedGraph:
        """By the order search, and then by selection in the districts that it changed."""
        groups, search, size = old.groups, self.search, len(start)
        moments, common = posterior.moments(groups.moments, groups), groups.common_variance
        common = None if common is None else np.pad(common, (0, size - old.observed))
        rules, kept = self._rules(start), self._penalties(start) < self.edge_penalty
        rules = replace(rules, required=rules.required | (start & kept))
        problem = new_problem(moments, self.edge_penalty, common, rules)
        status = replace(STATUS, detail=f"{len(old.loadings):,} so far")
        order = order_allowing(start, [*range(old.observed, size), *range(old.observed)])
        best = search.descend(problem, new_solution(start, order), status)
        adjacency = search.restart(problem, best, range(_RESTARTS), status).adjacency()
        if search.stopped or np.array_equal(adjacency, old.adjacency):
            return old
        found = ConfoundedGraph.fit(groups, adjacency, posterior, old.districts, states=False)
        adjacency, settled = found.adjacency.copy(), {each.sem for each in old.districts}
        districts = [x if x.sem in settled else self._select(x, adjacency) for x in found.districts]
        posterior = Posterior.of(groups, districts, len(found.loadings), means=False)
        return ConfoundedGraph.fit(groups, adjacency, posterior, old.districts)


def _with_district(graph: ConfoundedGraph, new: District, adjacency: Mask) -> ConfoundedGraph:
    """With the district of one more hidden cause."""
    others = [each for each in graph.districts if not np.isin(each.members, new.members).any()]
    posterior = Posterior.of(graph.groups, [*others, new], len(graph.loadings) + 1, means=False)
    return ConfoundedGraph.fit(graph.groups, adjacency, posterior, graph.districts)
