"""Tables whose rows depend on one another, with known answers."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def noise(rows, columns, seed=0):
    values = np.random.default_rng(seed).standard_normal((rows, columns))
    return pd.DataFrame(values, columns=[f"v{number}" for number in range(columns)])


def persistent(table, weight):
    return table.apply(lambda column: lfilter([1], [1, -weight], column))


def tank(rows=400, seed=0):
    """valve -> flow at lag 1, and flow -> level at lag 2."""
    valve, flow, level = noise(rows, 3, seed).to_numpy().T.copy()
    flow[1:] += 0.9 * valve[:-1]
    level[2:] -= 0.7 * flow[:-2]
    return pd.DataFrame({"time": np.arange(rows), "valve": valve, "flow": flow, "level": level})


TANK = {("valve[t-1]", "flow"), ("flow[t-2]", "level")}


def panel(subjects, visits, columns, seed=0, spread=2.0):
    """Independent columns, whose levels all follow one trait of the subject."""
    rng = np.random.default_rng(seed + 1000)
    levels = rng.standard_normal((subjects, 1)) + 0.5 * rng.standard_normal((subjects, columns))
    table = noise(subjects * visits, columns, seed) + spread * levels.repeat(visits, axis=0)
    return table.assign(subject=np.repeat([f"s{x}" for x in range(subjects)], visits))


def by_subject(table, values):
    """One of the values for each subject, in all of its rows."""
    return np.asarray(values)[pd.factorize(table["subject"])[0]]


def arrows(result):
    return {(edge.source, edge.target) for edge in result.graph.edges}


def between_variables(result):
    return {(a, b) for a, b in arrows(result) if a.split("[")[0] != b}


def pairs(result):
    return set(map(frozenset, arrows(result)))


def edge_of(result, source, target):
    return next(x for x in result.graph.edges if (x.source, x.target) == (source, target))


def codes(result):
    return {each.code for each in result.note_records}
