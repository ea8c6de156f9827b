"""A small world with every kind of variable, whose true average slopes are known."""

import numpy as np
import pandas as pd
from scipy.special import expit

from dicd_cli import Edge, Graph, read_table
from dicd_cli.model.estimation import fit_model

TYPES = ["o=ordinal", "k=count"]
CUTPOINTS = np.array([-1, 0.5, 2])


def graph_of(edges, nodes):
    """As in "ab bc"."""
    return Graph(tuple(nodes), tuple(Edge(*each, strength=0.5) for each in edges.split()))


GRAPH = graph_of("ab ay dy yo bo an yk bk kw ow nw", "abdyonkw")


def world(sizes=(400,) * 4, seed=0):
    """The table, and each weight. d and y are binary, o ordinal, n nominal and k a count."""
    rng, site = np.random.default_rng(seed), np.arange(len(sizes)).repeat(sizes)
    rows = len(site)
    a, d = rng.normal(size=rows), 1 * (rng.random(rows) < 0.3)
    b, y = 0.8 * a + rng.normal(size=rows), 1 * (a + d - 1 + rng.logistic(size=rows) > 0)
    o = np.digitize(y + 0.8 * b + rng.logistic(size=rows), CUTPOINTS)
    n = (np.outer(a, [0, 1, -1]) + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    means = np.exp(0.8 + 0.5 * y + 0.3 * b)
    k = rng.negative_binomial(3, 3 / (3 + means))
    w = np.log1p(k) + 0.5 * o + np.array([0, 1, -1])[n] + rng.normal(size=rows)
    above = 0.8 * b[:, None] - CUTPOINTS
    slopes = {
        "ab": 0.8,
        "ay": expit(a + d - 1) * expit(1 - a - d),
        "dy": expit(a) - expit(a - 1),
        "yo": (expit(above + 1) - expit(above)).sum(axis=1),
        "bo": 0.8 * (expit(above + y[:, None]) * expit(-above - y[:, None])).sum(axis=1),
        "yk": np.exp(0.8 + 0.3 * b) * np.expm1(0.5),
        "bk": 0.3 * means,
        "kw": np.log((k + 2) / (k + 1)),
        "ow": 0.5,
    }
    columns = {"a": a, "b": b, "d": d, "y": y, "o": o, "n": np.array([*"pqr"])[n], "k": k, "w": w}
    return pd.DataFrame({"site": site, **columns}), {x: np.mean(v) for x, v in slopes.items()}


def with_gaps(table, share, seed=0):
    is_gap = np.random.default_rng([seed, 1]).random(table.shape) < share
    return table.mask(is_gap & (table.columns != "site"))


def fitted(table, graph=GRAPH, links="linear"):
    types = [each for each in TYPES if each[0] in table]
    dataset = read_table(table, "site", type=types)
    return fit_model(graph, dataset, links), dataset
