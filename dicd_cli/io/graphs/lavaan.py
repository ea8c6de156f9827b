"""lavaan's syntax: `f =~ x1 + x2` for loadings, `y ~ x` for effects, `a ~~ b` for correlations.

A file is read as lavaan's `cfa` would read it, so latents that have no cause correlate unless it
says otherwise. A graph holds no numbers, so of the constraints only 0 and those that merely scale a
latent are taken. lavaan cannot quote a name. One that R would change is written as R's `read.csv`
gives it, below a comment that restores it.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, count
from typing import NamedTuple

from dicd_cli.errors import InputError
from dicd_cli.graph.factors import correlation, r_name
from dicd_cli.graph.graph import (
    Edge,
    Graph,
    assemble,
    edge_ends,
    joined_nodes,
    named_latents,
    renamed,
)
from dicd_cli.wording import LATENT_PREFIX, quoted

_NAME = r"(?:[^\W\d_]|\.(?!\d))[\w.]*"
_OPERATOR = r"=~|~\*~|~~|<~|:=|==|~|\||<|>"

# A first line that is a formula, and so no CSV header. Or an R script that assigns a factor model.
START = re.compile(
    r"""(\s | [#!].*)*+ ([^,;"'\n=]++ =\s?~ | [\w.+ \t]++ ~~? \s* [\w.]++ [ \t\r]* ([+*(#!\n]|$))
        | (?s:.*?) (<-|=) \s* ['"] (\s | [#!].*)*+ [\w.]+ \s* =~""",
    re.VERBOSE,
)

_IN_SCRIPT = re.compile(rf"""{_NAME}\s*(?:<-|=)\s*(['"])((?:(?!\1).)*~(?:(?!\1).)*)\1""", re.DOTALL)
_SPELLING = re.compile(rf'^# ({_NAME}) is (".*")\r?$', re.MULTILINE)
_FORMULA = re.compile(rf"(.+?)({_OPERATOR})(.+)")
_TERM = re.compile(rf"(?:(.+)\*)?({_NAME}|1)")
_NUMBER = re.compile(r"\(?[+-]?(\d+\.?\d*|\.\d+)\)?")

# These leave a parameter free: NA, a starting value, and a label.
_FREE = re.compile(rf"start\(.*\)|{_NAME}")

# `latent:1` is written as `latent_1`.
_NUMBERED = "latent_"


class _Term(NamedTuple):
    left: str
    operator: str
    right: str
    modifier: str = ""
    formula: str = ""

    @property
    def value(self) -> float | None:
        """That to which it is fixed."""
        return float(self.modifier.strip("()")) if _NUMBER.fullmatch(self.modifier) else None


def render(graph: Graph) -> str:
    """A column that has no edge is no part of the model."""
    if undirected := next((x for x in graph.edges if not (x.directed or x.bidirected)), None):
        raise InputError(
            f"lavaan's syntax cannot hold the undirected edge between {quoted(undirected.source)}"
            f" and {quoted(undirected.target)}. Choose another --format."
        )
    latents, names = named_latents(graph), _r_names(graph)
    # lavaan fixes a latent's first loading at 1, and may not converge if that is a weak one.
    by_weight = sorted(graph.edges, key=lambda edge: edge.weight or 0, reverse=True)
    markers = {edge.source: edge.target for edge in reversed(by_weight) if edge.directed}
    terms = [
        _Term(edge.target, "~", edge.source)
        if edge.directed and edge.source not in latents
        else _Term(edge.source, "=~" if edge.directed else "~~", edge.target)
        for edge in graph.edges
    ]
    stated = {edge_ends(edge) for edge in graph.edges if edge.bidirected}
    pairs = _usually_correlated(graph.nodes, terms, latents) if latents else ()
    terms += [_Term(x, "~~", y, "0*") for x, y in pairs if frozenset((x, y)) not in stated]
    formulas: dict[tuple[str, str], list[str]] = defaultdict(list)
    for left, operator, right, modifier, _ in terms:
        own, is_marker = formulas[left, operator], operator == "=~" and right == markers[left]
        own.insert(0 if is_marker else len(own), modifier + names[right])
    lines = [
        f"# {own} is {json.dumps(name)}"
        for name, own in names.items()
        if name != (_latent(own) if name in latents else own)
    ]
    lines += [
        f"{names[x]} {operator} {' + '.join(terms)}" for (x, operator), terms in formulas.items()
    ]
    return "".join(f"{line}\n" for line in lines or ["# The graph has no edges."])


def _usually_correlated(
    names: Collection[str], terms: Sequence[_Term], latents: Collection[str]
) -> Iterator[tuple[str, str]]:
    """The pairs of root latents, of covariates, and of outcomes that predict nothing."""
    regressions = [term for term in terms if term.operator == "~"]
    outcomes, predictors = {x.left for x in regressions}, {x.right for x in regressions}
    indicators = {term.right for term in terms if term.operator == "=~"}
    for group in ({*latents} - outcomes, predictors - outcomes - {*latents}, outcomes - predictors):
        yield from combinations((x for x in names if x in group and x not in indicators), 2)


def _r_names(graph: Graph) -> dict[str, str]:
    """Of the nodes that have an edge. Each is distinct, and a valid name is kept."""
    joined = joined_nodes(graph)
    taken, names = {name for name in graph.nodes if name == r_name(name)}, {}
    for name in (name for name in graph.nodes if name in joined):
        own = name.removeprefix(LATENT_PREFIX)
        own = r_name(_NUMBERED + own if own != name and own[:1].isdigit() else own)
        if own != name:
            choices = (own + f".{number}" * bool(number) for number in count())
            taken.add(own := next(each for each in choices if each not in taken))
        names[name] = own
    return names


def _latent(name: str) -> str:
    return LATENT_PREFIX + re.sub(rf"^{_NUMBERED}(?=\d)", "", name)


def parse(text: str, label: str) -> Graph:
    terms = list(_terms(_model(text, label), label))
    latents = dict.fromkeys(x.left for x in terms if x.operator == "=~")
    _check_constraints(terms, latents, label)
    terms = [term for term in terms if term.right not in ("1", term.left)]

    ends = {"=~": lambda x: Edge(x.left, x.right), "~": lambda x: Edge(x.right, x.left)}
    edges = [ends[x.operator](x) for x in terms if x.operator in ends and x.value != 0]
    stated = {frozenset((x.left, x.right)): x for x in terms if x.operator == "~~"}
    edges += [correlation(x.left, x.right) for x in stated.values() if x.value != 0]
    names = dict.fromkeys(name for term in terms for name in (term.left, term.right))
    if latents:
        pairs = _usually_correlated(names, terms, latents)
        edges += [correlation(*pair) for pair in pairs if frozenset(pair) not in stated]

    graph = Graph((*(name for name in names if name not in latents), *latents), tuple(edges))
    graph = renamed(graph, {name: _latent(name) for name in latents} | _spellings(text, label))
    return assemble(graph.nodes, graph.edges, label)


def _spellings(text: str, label: str) -> dict[str, str]:
    try:
        return {name: json.loads(own) for name, own in _SPELLING.findall(text)}
    except ValueError as error:
        raise InputError(f"Cannot read {label}: a comment's quoted name is damaged.") from error


def _model(text: str, label: str) -> str:
    """Without comments, and without any R script around it."""
    text = re.sub(r"[#!].*", "", text)
    if len(quoted_models := _IN_SCRIPT.findall(text)) > 1:
        raise InputError(f"Cannot read {label}: it defines several models. Keep one in the file.")
    return str(quoted_models[0][1]) if quoted_models else text


def _terms(model: str, label: str) -> Iterator[_Term]:
    # A formula may go on in the next line, before or after a sign.
    model = re.sub(r"\s*(\+|\*|=\s?~|~)\s*", lambda sign: sign[1].replace(" ", ""), model)
    for formula in filter(None, map(str.strip, re.split(r"[;\n]", model))):
        parts = _FORMULA.fullmatch(formula)
        if parts and parts[2] == ":=":  # It defines a further figure, and changes no fit.
            continue
        if parts and parts[2] not in ("=~", "~", "~~"):
            raise _unsupported(label, formula, f"the operator {parts[2]}")
        lefts = parts[1].split("+") if parts else [""]
        rights = [_TERM.fullmatch(each) for each in parts[3].split("+")] if parts else []
        if not (parts and all(rights) and all(re.fullmatch(_NAME, each) for each in lefts)):
            raise InputError(
                f"Cannot read {label}: {quoted(formula)} is no formula such as f =~ x1 + x2."
                " Write a name as R does, with a dot for each space or sign."
            )
        for left in lefts:
            for right in filter(None, rights):
                yield _Term(left, parts[2], right[2], right[1] or "", formula)


def _check_constraints(terms: list[_Term], latents: dict[str, None], label: str) -> None:
    """Each latent may have one number, which only gives it a unit.

    Unless its first loading is freed or given a number, lavaan has fixed that one already.
    """
    labels = Counter(term.modifier for term in terms)
    firsts = {term.left: term for term in reversed(terms) if term.operator == "=~"}
    scaled = {x for x, term in firsts.items() if term.modifier != "NA" and term.value is None}
    for term in (term for term in terms if term.modifier not in ("", "NA")):
        if term.value is None:
            if not _FREE.fullmatch(term.modifier):
                raise _unsupported(label, term.formula, f"the modifier {quoted(term.modifier)}")
            if labels[term.modifier] > 1 and "(" not in term.modifier:
                raise _unsupported(label, term.formula, "parameters that must be equal")
        elif (term.left in latents and term.right == "1") or (
            term.value == 0 and term.right not in ("1", term.left)
        ):
            continue
        elif term.left in latents.keys() - scaled and (
            term.operator == "=~" or term.left == term.right
        ):
            scaled.add(term.left)
        else:
            also = ", beside the first loading, which only NA* frees" * (term.left in scaled)
            raise _unsupported(label, term.formula, f"a parameter fixed at {term.modifier}{also}")


def _unsupported(label: str, formula: str, what: str) -> InputError:
    return InputError(
        f"Cannot read {label}: {quoted(formula)} has {what}. dicd fits each parameter freely, or"
        " holds it at 0. Remove the constraint."
    )
