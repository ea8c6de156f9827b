"""The DICD paper's tables and its three studies, beside the peers on the same data."""

from collections.abc import Iterator, Mapping
from typing import Any

from benchmarks import peers, simulations
from benchmarks.methods import Method, Score, ours, peer, score
from benchmarks.tables import Rows

# A method whose name ends so gets the paper's raw units. The others get random ones.
RAW = ", raw"

Methods = Mapping[str, Method]
Points = Mapping[str, dict[str, Any]]

LINEAR: Methods = {
    "dicd": ours(),
    "FLOP": peer(peers.flop),
    "GnIES": peer(peers.gnies),
    "CD-NOD": peer(peers.cdnod),
    "dagma": peer(peers.dagma),
    f"dagma{RAW}": peer(peers.dagma),
    f"dicd `--units shared`{RAW}": ours(units="shared"),
}
DAGMA_MLP = peer(peers.dagma_mlp, limit=180, **peers.DAGMA_SHORT_STEPS)
NONLINEAR: Methods = {
    "dicd `--model mlp`": ours(model="mlp"),
    "FLOP": peer(peers.flop),
    "CD-NOD": peer(peers.cdnod),
    "dagma's MLP": DAGMA_MLP,
    f"dagma's MLP{RAW}": DAGMA_MLP,
}


def linear() -> Rows:
    return _table(LINEAR, _sizes(10, 20, 50, 100), seeds=3, preset="paper-linear")


def nonlinear() -> Rows:
    return _table(NONLINEAR, _sizes(10, 20), seeds=1, preset="paper-mlp")


def linear_studies() -> Rows:
    methods = {name: LINEAR[name] for name in LINEAR if name not in ("GnIES", "CD-NOD", "dagma")}
    methods[f"Published{RAW}"] = ours(method="published")
    points = _studies(1000, (1, 2, 4, 7, 10), (50, 70, 90, 99), (2, 4, 6, 8))
    return _table(methods, points, seeds=3, preset="paper-linear")


def nonlinear_studies() -> Rows:
    methods = {name: NONLINEAR[name] for name in list(NONLINEAR)[:2]}
    methods[f"Published{RAW}"] = ours(model="mlp", method="published")
    return _table(methods, _studies(2000, (1, 10), (50, 90), (2, 8)), seeds=2, preset="paper-mlp")


def _sizes(*sizes: int) -> Points:
    return {
        f"{graph.upper()}4, d={size}": {"graph": graph, "variables": size}
        for size in sizes
        for graph in ("er", "sf")
    }


def _studies(
    rows: int, environments: tuple[int, ...], shares: tuple[int, ...], degrees: tuple[int, ...]
) -> Points:
    """Sections 5.3.1 to 5.3.3."""
    points: dict[str, dict[str, Any]] = {}
    for count in environments:
        points[f"Environments: {count}"] = {"environments": count, "rows": 1000 // count}
    for share in shares:
        sizes = [rows * share // 100, rows * (100 - share) // 100]
        points[f"First environment, %: {share}"] = {"variables": 20, "rows": sizes}
    for degree in degrees:
        points[f"Edges a variable: {degree}"] = {"variables": 20, "graph": "sf", "degree": degree}
    return points


def _table(methods: Methods, points: Points, seeds: int, **shared: Any) -> Rows:
    """A peer that has run out of time on two successive rows is not tried on the later ones."""
    timeouts = dict.fromkeys(methods, 0)

    def cells(recipe: dict[str, Any]) -> Iterator[Score | str]:
        for name, method in methods.items():
            if timeouts[name] >= 2:
                yield "not run"
                continue
            sample = simulations.draw(seeds, rescale=not name.endswith(RAW), **shared, **recipe)
            found = score(method, sample)
            timeouts[name] = timeouts[name] + 1 if str(found).startswith("over") else 0
            yield found

    yield ["Errors / seconds", *methods]
    for label, recipe in points.items():
        yield [label, *cells(recipe)]
