"""Other tools on our tables. Each takes the numbers and the rows' environments."""

import importlib
import os
from dataclasses import replace

import numpy as np
import pandas as pd

from dicd_cli import Edge, Graph
from dicd_cli.learners.settings import USUAL_RESTARTS
from dicd_cli.wording import lagged_name

FLOP_PENALTY = 2.0
DAGMA_HIDDEN = 10

# A sixteenth of dagma's own, with which its MLP takes over ten minutes on 10 variables.
DAGMA_SHORT_STEPS = {"warm_iter": 3000, "max_iter": 5000}

# Each of its thousands of kernel tests takes time with the square of the rows.
RCD_ROWS = 500

PCMCI_ALPHA = 0.01  # tigramite's default for PCMCI+

_MODULES = (
    "flopsearch",
    "gnies",
    "dagma.linear",
    "dagma.nonlinear",
    "causallearn.search.ConstraintBased.CDNOD",
    "causallearn.search.ConstraintBased.FCI",
    "lingam",
    "tigramite.pcmci",
    "tigramite.independence_tests.parcorr",
    "causallearn.search.HiddenCausal.RLCD",
    "causallearn.search.HiddenCausal.GIN.GIN",
)


def load() -> None:
    """In a process of their own, which prints nothing."""
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    for name in _MODULES:
        importlib.import_module(name)


def standardised(table: pd.DataFrame) -> np.ndarray:
    return ((table - table.mean()) / table.std()).to_numpy()


def flop(table: pd.DataFrame, sites: pd.Series, restarts: int = USUAL_RESTARTS) -> Graph:
    import flopsearch

    return _graph(table, flopsearch.flop(standardised(table), FLOP_PENALTY, restarts=restarts))


def dagma(table: pd.DataFrame, sites: pd.Series) -> Graph:
    from dagma.linear import DagmaLinear

    values = table.to_numpy(float, copy=True)  # dagma centres its input in place
    return _graph(table, DagmaLinear(loss_type="l2").fit(values))


def dagma_mlp(table: pd.DataFrame, sites: pd.Series, **steps: int) -> Graph:
    from dagma.nonlinear import DagmaMLP, DagmaNonlinear

    networks = DagmaMLP(dims=[table.shape[1], DAGMA_HIDDEN, 1])
    return _graph(table, DagmaNonlinear(networks).fit(table.to_numpy(float, copy=True), **steps))


def gnies(table: pd.DataFrame, sites: pd.Series) -> Graph:
    """By ranking the targets, the quicker of its two searches."""
    from gnies import fit

    values = standardised(table)
    return _graph(
        table, fit([values[sites == site] for site in sites.unique()], approach="rank")[1]
    )


def cdnod(table: pd.DataFrame, sites: pd.Series) -> Graph:
    """With Fisher's z. A mark of -1 at [a, b] is a tail at a, and the last node is the site."""
    from causallearn.search.ConstraintBased.CDNOD import cdnod

    marks = cdnod(standardised(table), sites.factorize()[0][:, None]).G.graph[:-1, :-1]
    return _graph(table, (marks != 0) & (marks <= marks.T))


def pc(table: pd.DataFrame, sites: pd.Series) -> Graph:
    """With Fisher's z. An arrow has -1 at its tail and 1 at its head."""
    from causallearn.search.ConstraintBased.PC import pc

    marks = pc(_centred(table, sites), show_progress=False).G.graph
    return _graph(table, (marks == -1) & (marks.T == 1))


def fci(table: pd.DataFrame, sites: pd.Series) -> Graph:
    """Its edges with one arrowhead, whose other end is a tail or a circle."""
    from causallearn.search.ConstraintBased.FCI import fci

    marks = fci(_centred(table, sites), show_progress=False)[0].graph
    return _graph(table, np.isin(marks, (-1, 2)) & (marks.T == 1))


def fci_causes(table: pd.DataFrame, sites: pd.Series) -> Graph:
    """Its whole answer as a graph of causes.

    One arrowhead is an arrow, and none an undirected edge. Two say that neither end causes the
    other, and so are no edge.
    """
    from causallearn.search.ConstraintBased.FCI import fci

    marks = fci(_centred(table, sites), show_progress=False)[0].graph
    return _graph(table, np.isin(marks, (-1, 2)))


def rcd(table: pd.DataFrame, sites: pd.Series) -> Graph:
    """In its matrix, row is effect. NaN marks a pair with a hidden cause, which is no edge."""
    from lingam import RCD

    rows = np.random.default_rng(0).permutation(len(table))[:RCD_ROWS]
    return _graph(table, np.nan_to_num(RCD().fit(_centred(table, sites)[rows]).adjacency_matrix_.T))


def direct_lingam(table: pd.DataFrame, sites: pd.Series) -> Graph:
    """In its matrix, row is effect."""
    from lingam import DirectLiNGAM

    return _graph(table, DirectLiNGAM().fit(_centred(table, sites)).adjacency_matrix_.T)


def pcmci_plus(table: pd.DataFrame, sites: pd.Series, lags: int) -> Graph:
    """With ParCorr, and each site as a data set of its own. Its marks are [cause, effect, lag].

    An unoriented `o-o` and a conflicting `x-x` fill both cells, and so are undirected.
    """
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    values = _centred(table, sites)
    series = {place: values[sites == site] for place, site in enumerate(sites.unique())}
    search = PCMCI(DataFrame(series, analysis_mode="multiple"), ParCorr())
    marks = search.run_pcmciplus(tau_max=lags, pc_alpha=PCMCI_ALPHA)["graph"]
    return _lagged_graph(table, np.isin(marks, ("-->", "o-o", "x-x")).transpose(2, 0, 1))


def var_lingam(table: pd.DataFrame, sites: pd.Series, lags: int) -> Graph:
    """It takes one series, so the sites are joined end to end. BIC picks up to so many lags.

    Its matrices are [lag, effect, cause], pruned by an adaptive lasso.
    """
    from lingam import VARLiNGAM

    matrices = VARLiNGAM(lags).fit(_centred(table, sites)).adjacency_matrices_
    return _lagged_graph(table, matrices.transpose(0, 2, 1))


def _lagged_graph(table: pd.DataFrame, matrices: np.ndarray) -> Graph:
    """From [lag, cause, effect]."""
    names = tuple(table.columns)
    nodes = tuple(lagged_name(name, lag) for lag in range(len(matrices)) for name in names)
    lagged = (
        Edge(lagged_name(names[cause], lag + 1), names[effect], lag=lag + 1)
        for lag, cause, effect in np.argwhere(matrices[1:]).tolist()
    )
    return Graph(
        nodes, (*(replace(edge, lag=0) for edge in _graph(table, matrices[0]).edges), *lagged)
    )


def _centred(table: pd.DataFrame, sites: pd.Series) -> np.ndarray:
    """For a method that knows no environments, which would be a hidden common cause."""
    return standardised(table - table.groupby(sites).transform("mean"))


def _graph(table: pd.DataFrame, matrix: np.ndarray) -> Graph:
    """An edge in both of its cells is undirected."""
    names = tuple(table.columns)
    pairs = ((a, b) for a, b in np.argwhere(matrix) if a < b or not matrix[b, a])
    return Graph(
        names, tuple(Edge(names[a], names[b], directed=not matrix[b, a]) for a, b in pairs)
    )
