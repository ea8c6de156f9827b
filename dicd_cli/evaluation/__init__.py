"""How close an estimated graph is to the true one."""

from dicd_cli.evaluation.scoring import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
