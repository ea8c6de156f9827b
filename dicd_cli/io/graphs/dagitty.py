"""DAGitty's model code: `dag { a -> b <- {c d}; u [latent] }`.

It resembles DOT, but Graphviz cannot read it: it has other edge operators and bare attributes.
"""

import re
from itertools import product

from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph, named_latents
from dicd_cli.io.graphs.fields import (
    SHORT_MARKS,
    UNDIRECTED,
    assemble_with_latents,
    check_names,
    mark_of,
    parse_edge,
)
from dicd_cli.wording import quoted

# Perhaps within R's call of `dagitty`, as the website offers it.
START = re.compile(
    r"""(\s | \#.*)*+ (?P<call> (?s:.*?) dagitty \s* \( \s* (?P<quote>['"]) \s* )?
        (dag|pdag|mag|pag) (\s+[\w.]+)? \s* \{""",
    re.VERBOSE | re.IGNORECASE,
)

_TOKEN = re.compile(
    r"""[\s;,]*+ (?: "(?P<quoted> (?:\\"|[^"])*+ )"
        | (?P<name> (?<==) -?[\d.]+[eE][-+]\d+ | (?<==) -[\w.]+ | [\w.]+ )
        | (?P<sign> [{}\[\]=] ) | (?P<mark> [^\s\w.;,"{}\[\]]+ ) | (?P<end> . | \Z ))""",
    re.VERBOSE,
)
_BARE_NAME = re.compile(r"[\w.]+", re.ASCII)
_UNFIT = re.compile(r"\A(graph|node)\Z|[\x00-\x1f\x7f]|\\\Z")
_RULE = "none may be graph or node, end in a backslash, or have a control character"

_LATENT = {"latent", "l", "unobserved", "u"}


def render(graph: Graph) -> str:
    """With no weights, since DAGitty's `beta` is a standardised coefficient."""
    check_names(graph, _UNFIT, "DAGitty", _RULE)
    ids = {
        name: name if _BARE_NAME.fullmatch(name) else '"' + name.replace('"', '\\"') + '"'
        for name in graph.nodes
    }
    latents, marks = set(named_latents(graph)), list(map(mark_of, graph.edges))
    kind = "pag" if "o" in "".join(marks) else "pdag" if UNDIRECTED in marks else "dag"
    lines = [ids[name] + " [latent]" * (name in latents) for name in graph.nodes]
    lines += [
        f"{ids[edge.source]} {SHORT_MARKS.get(mark, mark.replace('o', '@'))} {ids[edge.target]}"
        for edge, mark in zip(graph.edges, marks, strict=True)
    ]
    return "".join(f"{line}\n" for line in (f"{kind} {{", *lines, "}"))


def parse(text: str, label: str) -> Graph:
    parser = _Parser(text, label)
    try:
        nodes = parser.model()
    except RecursionError as error:
        raise InputError(f"Cannot read {label}: its braces are nested too deeply.") from error
    return assemble_with_latents(nodes, parser.edges, parser.latents, label)


class _Parser:
    """A statement is a chain of operands and operators. An operand is a name or a group."""

    def __init__(self, text: str, label: str) -> None:
        start = START.match(text)
        assert start
        self._text, self._label, self._is_in_script = text, label, bool(start["call"])
        self._tokens = _TOKEN.finditer(text, start.end())
        self._token = next(self._tokens)
        self.edges: list[Edge] = []
        self.latents: set[str] = set()

    def model(self) -> tuple[str, ...]:
        nodes = self._group()
        if self._token["end"] != "" and not self._is_in_script:
            raise self._unexpected()
        return tuple(nodes)

    def _group(self) -> dict[str, None]:
        """The nodes up to the closing brace."""
        nodes: dict[str, None] = {}
        while not self._skip("}"):
            nodes |= self._statement()
        return nodes

    def _statement(self) -> dict[str, None]:
        nodes = dict(left := self._operand())
        if self._skip("="):  # a setting of the picture, such as bb
            self._name()
            return {}
        links: list[tuple[str, str, str]] = []
        while mark := self._token["mark"]:
            self._token = next(self._tokens)
            right = self._operand()
            links += product(left, right, [mark])
            nodes |= right
            left = right
        attributes = self._attributes()
        fields = {"weight": attributes.get("beta")}
        self.edges += (parse_edge(a, b, fields, mark, self._label) for a, b, mark in links)
        if not links and nodes.keys() == {"graph"}:
            return {}
        if not links and _LATENT & attributes.keys():
            self.latents.update(nodes)
        return nodes

    def _operand(self) -> dict[str, None]:
        return self._group() if self._skip("{") else {self._name(): None}

    def _attributes(self) -> dict[str, str]:
        found = {}
        while self._skip("["):
            while not self._skip("]"):
                key = self._name()
                found[key] = self._name() if self._skip("=") else ""
        return found

    def _name(self) -> str:
        name = self._token["name"] or self._token["quoted"]
        if name is None:
            raise self._unexpected()
        self._token = next(self._tokens)
        return re.sub(r"\\\r?\n", "", name).replace('\\"', '"')

    def _skip(self, sign: str) -> bool:
        if is_there := self._token["sign"] == sign:
            self._token = next(self._tokens)
        return is_there

    def _unexpected(self) -> InputError:
        line, found = self._text.count("\n", 0, self._token.end()) + 1, self._token[0].strip()
        fault = f"has a stray {quoted(found)} on line {line}" if found else "lacks its last }"
        return InputError(
            f"Cannot read {self._label}: its DAGitty code {fault}. Mend it; a name that is not a"
            " plain word goes in double quotes."
        )
