"""Prior knowledge as learners take it: masks over a dataset's variables.

`resolve` makes them from what the user stated, and refuses knowledge that contradicts itself.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Mask
from dicd_cli.data.selection import Patterns, matching, named_outright
from dicd_cli.errors import InputError
from dicd_cli.graph.algorithms import descendants, find_cycle, order_allowing
from dicd_cli.graph.graph import Graph
from dicd_cli.graph.knowledge import ARROW, Knowledge, Rule, Tier
from dicd_cli.notes import Note, warning
from dicd_cli.wording import listed, printable, quoted, split_lag, suggestion

_REST = ("*",)


@dataclass(frozen=True, eq=False)
class Constraints:
    """Row is cause, column is effect. The required edges are acyclic, and none is forbidden.

    An edge that would close a cycle with the required ones is among the forbidden.
    """

    variables: tuple[str, ...]
    forbidden: Mask  # (variables, variables), false on the diagonal
    required: Mask  # (variables, variables)
    targeted: Mask  # (variables, environments), where the variable is intervened on
    # (variables,), where every cause is forbidden, hidden ones too. If left out, true for none.
    exogenous: Mask = field(default_factory=lambda: np.zeros(0, bool))
    hidden: tuple[str, ...] = ()  # those of the variables that are hidden common causes
    given: tuple[str, ...] = ()  # those that are only parents, such as earlier values

    def __post_init__(self) -> None:
        if not self.exogenous.size:
            object.__setattr__(self, "exogenous", np.zeros(len(self.forbidden), bool))

    @classmethod
    def none(cls, variables: Sequence[str], environments: int) -> Constraints:
        edges = np.zeros((len(variables), len(variables)), bool)
        return cls(tuple(variables), edges, edges, np.zeros((len(variables), environments), bool))

    @property
    def binds_edges(self) -> bool:
        """Among the table's own variables."""
        return bool(((self.forbidden | self.required) & ~self._at_added).any())

    @property
    def is_given(self) -> Mask:
        given = set(self.given)
        return np.array([name in given for name in self.variables], bool)

    @property
    def _at_added(self) -> Mask:
        is_added = self.is_given | [name in self.hidden for name in self.variables]
        return np.asarray(is_added | is_added[:, None])

    @property
    def allowed(self) -> Mask:
        return ~(self.forbidden | np.eye(len(self.variables), dtype=bool))

    def among(self, variables: Sequence[str]) -> Constraints:
        """For these variables alone, in this order."""
        place_of = {name: place for place, name in enumerate(self.variables)}
        places = [place_of[name] for name in variables]
        cells = np.ix_(places, places)
        return Constraints(
            tuple(variables),
            self.forbidden[cells],
            self.required[cells],
            self.targeted[places],
            self.exogenous[places],
            self.hidden,
            self.given,
        )

    def with_roots(self, names: Sequence[str]) -> Constraints:
        """With these hidden causes after the variables. Nothing causes them."""
        count, size = len(names), len(self.variables)
        forbidden = np.pad(self.forbidden, (0, count), constant_values=True)
        forbidden[size:, :size] = self.exogenous
        np.fill_diagonal(forbidden, False)
        return Constraints(
            (*self.variables, *names),
            forbidden,
            np.pad(self.required, (0, count)),
            np.pad(self.targeted, ((0, count), (0, 0))),
            np.append(self.exogenous, np.ones(count, bool)),
            tuple(names),
            self.given,
        )

    def with_given(self, names: Sequence[str], forbidden: Mask, required: Mask) -> Constraints:
        """With these further parents. The masks are (names, variables)."""
        found, size = self.with_roots(names), len(self.variables)
        found.forbidden[size:, :size], found.required[size:, :size] = forbidden, required
        return replace(found, hidden=self.hidden, given=(*self.given, *names))

    def without_edges(self) -> Constraints:
        """The targets alone, and the rules of the hidden causes and the given variables."""
        kept = self._at_added
        return replace(self, forbidden=self.forbidden & kept, required=self.required & kept)

    def broken_by(self, adjacency: Mask) -> Mask:
        broken: Mask = adjacency & self.forbidden | ~adjacency & self.required
        return broken

    def suited(self, order: Sequence[int]) -> list[int]:
        """The order, changed so that it allows the required edges and respects any tiers."""
        if not (self.binds_edges or self.given):
            return list(order)
        # In tiers, the earlier a variable is, the more causes are forbidden to it.
        lateness = self.forbidden.sum(axis=1) - self.forbidden.sum(axis=0)
        return order_allowing(self.required, sorted(order, key=lateness.__getitem__))


class _Block(NamedTuple):
    """The edges that one statement speaks of."""

    causes: list[int]
    effects: list[int]
    statement: str


_Order = Mapping[Tier, list[int]]  # each tier's variables, the earliest tier first


def resolve(
    knowledge: Knowledge, variables: Sequence[str], environments: Sequence[str]
) -> Constraints:
    orders = [_members(tiers, variables) for tiers in knowledge.orders]
    bans = [
        *(_block(rule, variables) for rule in knowledge.forbidden),
        *_against_orders(orders, variables),
        *itertools.chain(*map(_against_settings, orders)),
    ]
    demands = [_block(rule, variables) for rule in knowledge.required]
    for causes, effects, statement in demands:
        if causes == effects and len(causes) == 1:
            raise InputError(f"{statement} makes a variable its own cause. Drop it.")
    forbidden, required = _mask(bans, len(variables)), _mask(demands, len(variables))
    for cause, effect in np.argwhere(forbidden & required):
        demand, ban = (_stating(blocks, cause, effect) for blocks in (demands, bans))
        raise InputError(
            f"The edge {quoted(variables[cause])} {ARROW} {quoted(variables[effect])} is both"
            f" required ({demand}) and forbidden ({ban}). Drop or narrow one of them."
        )
    if required.any():
        if cycle := [printable(variables[place]) for place in find_cycle(required)]:
            path = f" {ARROW} ".join(cycle)
            raise InputError(f"The required edges form a cycle: {path}. Drop one of them.")
        forbidden |= descendants(required).T
    targeted = _targeted(knowledge, variables, environments)
    exogenous = np.zeros(len(variables), bool)
    for rule, block in zip(knowledge.forbidden, bans, strict=False):
        exogenous[block.effects] |= rule.causes == _REST
    return Constraints(tuple(variables), forbidden, required, targeted, exogenous)


def split_by_lag(
    knowledge: Knowledge, variables: Sequence[str], earlier: Collection[str]
) -> tuple[Knowledge, Knowledge]:
    """What is said of the variables themselves, and the rules that name an earlier value."""

    def chosen(rules: Sequence[Rule], wanted: bool) -> tuple[Rule, ...]:
        named = (named_outright([*variables, *earlier], rule.causes) for rule in rules)
        return tuple(
            x for x, y in zip(rules, named, strict=True) if y.isdisjoint(earlier) != wanted
        )

    bans, demands = knowledge.forbidden, knowledge.required
    own = replace(knowledge, forbidden=chosen(bans, False), required=chosen(demands, False))
    return own, Knowledge(chosen(bans, True), chosen(demands, True))


def with_earlier(
    constraints: Constraints, general: Knowledge, named: Knowledge, earlier: Sequence[str]
) -> Constraints:
    """A variable's bans cover its earlier values, but for their effect on itself.

    Tiers and required edges speak of one time. The `named` rules override all others.
    """
    variables, size = constraints.variables, len(constraints.variables)
    banned = _mask([_block(rule, variables) for rule in general.forbidden], size)
    banned = banned[[variables.index(split_lag(name)[0]) for name in earlier]]
    own = resolve(named, (*variables, *earlier), ("",))
    if own.required[:size, :size].any() or own.forbidden[:size, :size].any():
        raise InputError("Give the rules on earlier values apart from those on present ones.")
    required = own.required[size:, :size]
    return constraints.with_given(
        earlier, own.forbidden[size:, :size] | banned & ~required, required
    )


def paths_against_tiers(
    knowledge: Knowledge, graph: Graph, variables: Sequence[str]
) -> Iterator[Note]:
    """Tiers forbid edges, so a path back may still lead through variables that are in none."""
    if not any(knowledge.orders):
        return
    graph = Graph(tuple(variables), tuple(edge for edge in graph.edges if not edge.lag))
    orders = [_members(tiers, variables) for tiers in knowledge.orders]
    follows = _mask(_against_orders(orders, variables), len(variables))
    leads_to = descendants(graph.weights() != 0)
    if (backward := leads_to & follows).any():
        late, early = np.argwhere(backward)[0]
        between = list(itertools.compress(graph.nodes, leads_to[late] & leads_to[:, early]))
        yield warning(
            "path-against-tiers",
            f"The graph leads from {quoted(graph.nodes[late])} back to {quoted(graph.nodes[early])}"
            f" through {listed(between)}, against the tiers, which bind only direct edges. Give"
            f" {'them' if between[1:] else 'it'} a tier too.",
            between,
        )


def refuse_left_out(
    knowledge: Knowledge, variables: Sequence[str], reasons: Mapping[str, str]
) -> None:
    """`reasons` say why a column of the table is no variable."""
    for patterns, place in knowledge.names:
        for name in sorted(named_outright([*variables, *reasons], patterns) & reasons.keys()):
            raise InputError(f"{place} names {quoted(name)}, which is left out: {reasons[name]}.")


def _places(patterns: Patterns, variables: Sequence[str], place: str) -> list[int]:
    found = matching(variables, patterns, place, {})
    return [number for number, name in enumerate(variables) if name in found]


def _block(rule: Rule, variables: Sequence[str]) -> _Block:
    causes, effects = (_places(ends, variables, rule.place) for ends in (rule.causes, rule.effects))
    return _Block(causes, effects, str(rule))


def _against_orders(orders: Sequence[_Order], variables: Sequence[str]) -> list[_Block]:
    """Orders join up: with a before b in one and b before c in another, a is before c."""
    blocks = [block for tiers in orders for block in _against_tiers(tiers, variables)]
    if sum(map(bool, orders)) < 2:
        return blocks
    follows = _mask(blocks, len(variables))
    if cycle := [printable(variables[place]) for place in find_cycle(follows.T)]:
        raise InputError(f"The tiers contradict each other: {' < '.join(cycle)}. Drop one of them.")
    earlier = (np.flatnonzero(row).tolist() for row in descendants(follows))
    return blocks + [_Block([late], own, "the tiers together") for late, own in enumerate(earlier)]


def _members(tiers: Sequence[Tier], variables: Sequence[str]) -> _Order:
    """A tier that is just * holds all that the others do not."""
    members = {tier: _places(tier.patterns, variables, f"{tier.place}:") for tier in tiers}
    named = {place for tier in tiers if tier.patterns != _REST for place in members[tier]}
    rest = sorted(set(range(len(variables))) - named)
    return {tier: rest if tier.patterns == _REST else own for tier, own in members.items()}


def _against_settings(order: _Order) -> Iterator[_Block]:
    for number, (tier, own) in enumerate(order.items()):
        if tier.forbids_within:
            yield _Block(own, own, f"{tier.place} has no edges within it")
        if tier.causes_only_next:
            beyond = list(itertools.chain(*list(order.values())[number + 2 :]))
            yield _Block(own, beyond, f"{tier.place} causes only the next")


def _against_tiers(order: _Order, variables: Sequence[str]) -> Iterator[_Block]:
    for (first, early), (second, late) in itertools.combinations(enumerate(order, 1), 2):
        if both := sorted({*order[early]} & {*order[late]}):
            raise InputError(
                f"{early.place} and tier {second} both hold"
                f" {listed(variables[place] for place in both)}. Keep a variable in one tier."
            )
        yield _Block(order[late], order[early], f"{late.place} comes after tier {first}")


def _mask(blocks: Sequence[_Block], size: int) -> Mask:
    mask = np.zeros((size, size), bool)
    for causes, effects, _ in blocks:
        mask[np.ix_(causes, effects)] = True
    np.fill_diagonal(mask, False)
    return mask


def _stating(blocks: Sequence[_Block], cause: int, effect: int) -> str:
    return next(b.statement for b in blocks if cause in b.causes and effect in b.effects)


def _targeted(knowledge: Knowledge, variables: Sequence[str], environments: Sequence[str]) -> Mask:
    targeted = np.zeros((len(variables), len(environments)), bool)
    for pattern, names in knowledge.targets:
        exact = pattern in environments
        chosen = [name == pattern if exact else fnmatchcase(name, pattern) for name in environments]
        if not any(chosen):
            remedy = suggestion(pattern, environments) if len(chosen) > 1 else "Give --env-col."
            raise InputError(f"{names.place}s name no environment by {quoted(pattern)}. {remedy}")
        targeted[_places(names.patterns, variables, names.place)] |= chosen
    check_targets(targeted, variables, "The targets of --knowledge have")
    return targeted


def check_targets(targeted: Mask, variables: Sequence[str], subject: str) -> None:
    if always := list(itertools.compress(variables, targeted.all(axis=1).ravel())):
        raise InputError(
            f"{subject} {listed(always)} in every environment, so no row shows the usual mechanism."
            " For a variable that is always set from outside, use --root."
        )
