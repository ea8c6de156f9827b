"""Learn causal graphs from tables whose rows come from several environments.

Each name is imported when it is first used, so that the command starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

from dicd_cli.version import __version__ as __version__

if TYPE_CHECKING:
    from dicd_cli.discovery import discover as discover
    from dicd_cli.drawing import plot as plot
    from dicd_cli.errors import DicdError as DicdError
    from dicd_cli.errors import FitError as FitError
    from dicd_cli.errors import InputError as InputError
    from dicd_cli.evaluation import Evaluation as Evaluation
    from dicd_cli.evaluation import evaluate as evaluate
    from dicd_cli.evaluation.on_data.checking import evaluate_on_data as evaluate_on_data
    from dicd_cli.evaluation.on_data.result import DataEvaluation as DataEvaluation
    from dicd_cli.graphs.graph import Edge as Edge
    from dicd_cli.graphs.graph import Graph as Graph
    from dicd_cli.graphs.loading import load_graph as load_graph
    from dicd_cli.learners.result import Progress as Progress
    from dicd_cli.outcome import Discovery as Discovery
    from dicd_cli.simulation.sampling import Simulation as Simulation
    from dicd_cli.simulation.sampling import simulate as simulate
    from dicd_cli.tables.dataset import Dataset as Dataset
    from dicd_cli.tables.reader import read_table as read_table

_MODULES = {
    "DataEvaluation": "evaluation.on_data.result",
    "Dataset": "tables.dataset",
    "DicdError": "errors",
    "Discovery": "outcome",
    "Edge": "graphs.graph",
    "Evaluation": "evaluation",
    "FitError": "errors",
    "Graph": "graphs.graph",
    "InputError": "errors",
    "Progress": "learners.result",
    "Simulation": "simulation.sampling",
    "discover": "discovery",
    "evaluate": "evaluation",
    "evaluate_on_data": "evaluation.on_data.checking",
    "load_graph": "graphs.loading",
    "plot": "drawing",
    "read_table": "tables.reader",
    "simulate": "simulation.sampling",
}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
