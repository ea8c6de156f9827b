"""DoWhy on the same graphs and tables as `effect` and `root-cause`."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import networkx as nx
import numpy as np
import pandas as pd

from dicd_cli import Graph
from dicd_cli.wording import split_lag

LINEAR, WEIGHTING = "backdoor.linear_regression", "backdoor.propensity_score_weighting"


@contextmanager
def _quiet() -> Iterator[None]:
    logging.getLogger("dowhy").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def effect(
    graph: Graph, table: pd.DataFrame, cause: str, on: str, method: str, treated: bool = False
) -> tuple[float, tuple[float, float] | None]:
    """The estimate, and for least squares its interval. Weighting gets standardised covariates."""
    from dowhy import CausalModel

    table = table[list(graph.nodes)].astype(float)
    if method == WEIGHTING:
        others = table.columns.difference([cause, on])
        table[others] = (table[others] - table[others].mean()) / table[others].std()
        table[cause] = table[cause] == 1
    with _quiet():
        model = CausalModel(table, cause, on, graph=_digraph(graph), effect_modifiers=[])
        estimand = model.identify_effect(method_name="maximal-adjustment")
        units = "att" if treated else "ate"
        found = model.estimate_effect(estimand, method, target_units=units, effect_modifiers=[])
        interval = found.get_confidence_intervals().ravel() if method == LINEAR else None
    return float(found.value), None if interval is None else (*map(float, interval),)


def anomaly_scores(
    graph: Graph, healthy: pd.DataFrame, new: pd.DataFrame, *, by_row: bool = False
) -> pd.Series:
    """The mean of each variable's, under linear mechanisms with additive noise.

    `gcm.anomaly_scores` draws each row's distribution `by_row`. With additive noise its scorer
    can take the mechanisms' noise instead, for all rows at once.
    """
    from dowhy import gcm

    gcm.config.disable_progress_bars()
    model = gcm.InvertibleStructuralCausalModel(digraph := _digraph(graph))
    for node, parents in digraph.in_degree:
        linear = gcm.AdditiveNoiseModel(gcm.ml.create_linear_regressor())
        model.set_causal_mechanism(node, linear if parents else gcm.EmpiricalDistribution())
    tables = [_with_lags(each, graph) for each in (healthy, new)]

    def noise(node: str, table: pd.DataFrame) -> np.ndarray:
        if not (parents := sorted(digraph.predecessors(node))):
            return table[node].to_numpy()
        own = model.causal_mechanism(node)
        return own.estimate_noise(table[node].to_numpy(), table[parents].to_numpy())

    def scores_of(node: str) -> np.ndarray:
        scorer = gcm.RescaledMedianCDFQuantileScorer()
        scorer.fit(noise(node, tables[0]))
        return scorer.score(noise(node, tables[1]))

    with _quiet():
        gcm.fit(model, tables[0])
        scores = (
            gcm.anomaly_scores(model, tables[1]) if by_row else {x: scores_of(x) for x in healthy}
        )
    return pd.Series({name: scores[name].mean() for name in healthy})


def _digraph(graph: Graph) -> nx.DiGraph:
    digraph = nx.DiGraph((edge.source, edge.target) for edge in graph.edges)
    digraph.add_nodes_from(graph.nodes)
    return digraph


def _with_lags(table: pd.DataFrame, graph: Graph) -> pd.DataFrame:
    parts = {name: split_lag(name) for name in graph.nodes}
    return pd.DataFrame({x: table[name].shift(lag) for x, (name, lag) in parts.items()}).dropna()
