"""Learn causal graphs from tables whose rows come from several environments.

Each name is imported when it is first used, so that the command starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

from dicd_cli.version import __version__ as __version__

if TYPE_CHECKING:
    from dicd_cli.api import discover as discover
    from dicd_cli.data.dataset import Dataset as Dataset
    from dicd_cli.discovery import Discovery as Discovery
    from dicd_cli.discovery import load_run as load_run
    from dicd_cli.errors import DicdError as DicdError
    from dicd_cli.errors import FitError as FitError
    from dicd_cli.errors import InputError as InputError
    from dicd_cli.evaluation.data_check import DataEvaluation as DataEvaluation
    from dicd_cli.evaluation.data_check import evaluate_on_data as evaluate_on_data
    from dicd_cli.evaluation.scoring import Evaluation as Evaluation
    from dicd_cli.evaluation.scoring import evaluate as evaluate
    from dicd_cli.graph.graph import Edge as Edge
    from dicd_cli.graph.graph import Graph as Graph
    from dicd_cli.io.loading import load_graph as load_graph
    from dicd_cli.io.tables.reader import read_table as read_table
    from dicd_cli.learners.contract import Progress as Progress
    from dicd_cli.model.fitted import FittedModel as FittedModel
    from dicd_cli.notes import Note as Note
    from dicd_cli.plotting import plot as plot
    from dicd_cli.queries.effect_result import Effect as Effect
    from dicd_cli.queries.new_scores import Scores as Scores
    from dicd_cli.queries.new_scores import score as score
    from dicd_cli.queries.root_cause import RootCause as RootCause
    from dicd_cli.queries.root_cause import root_cause as root_cause
    from dicd_cli.queries.total_effect import effect as effect
    from dicd_cli.simulation.sampling import Simulation as Simulation
    from dicd_cli.simulation.sampling import simulate as simulate

_NAMES = {
    "api": ["discover"],
    "data.dataset": ["Dataset"],
    "discovery": ["Discovery", "load_run"],
    "errors": ["DicdError", "FitError", "InputError"],
    "evaluation.data_check": ["DataEvaluation", "evaluate_on_data"],
    "evaluation.scoring": ["Evaluation", "evaluate"],
    "graph.graph": ["Edge", "Graph"],
    "io.loading": ["load_graph"],
    "io.tables.reader": ["read_table"],
    "learners.contract": ["Progress"],
    "model.fitted": ["FittedModel"],
    "notes": ["Note"],
    "plotting": ["plot"],
    "queries.effect_result": ["Effect"],
    "queries.new_scores": ["Scores", "score"],
    "queries.root_cause": ["RootCause", "root_cause"],
    "queries.total_effect": ["effect"],
    "simulation.sampling": ["Simulation", "simulate"],
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
