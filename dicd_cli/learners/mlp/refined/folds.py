"""Cross-fitting. Row r is in fold r modulo the number of folds, and so is network r.

A network never trains on its own fold, except that with one fold it trains on every row.
"""

import torch
from torch import Tensor


def training_rows(networks: int, rows: Tensor, folds: int) -> Tensor:
    """(networks, rows): true where the network may train."""
    return ((torch.arange(networks, device=rows.device)[:, None] - rows) % folds != 0) | (
        folds == 1
    )


def for_each_fold(values: Tensor, folds: int) -> Tensor:
    return values if folds == 1 else values.repeat_interleave(folds, 0)


def dealt(values: Tensor, folds: int) -> Tensor:
    """(n × folds, K, B / folds), from (n, K, B)."""
    return torch.unflatten(values, 2, (-1, folds)).permute(0, 3, 1, 2).flatten(0, 1)


def collected(values: Tensor, folds: int) -> Tensor:
    """The inverse of `dealt`."""
    return torch.unflatten(values, 0, (-1, folds)).permute(0, 2, 3, 1).flatten(2)


def own_fold(values: Tensor, folds: int) -> Tensor:
    """(n, folds, K, B / folds), a view of (n × folds, K, B): each network's held-out rows."""
    own = torch.unflatten(torch.unflatten(values, 2, (-1, folds)), 0, (-1, folds)).diagonal(
        dim1=1, dim2=4
    )
    return own.permute(0, 3, 1, 2)
