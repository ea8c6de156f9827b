"""The smooth measure of cycles, h = tr exp(S) − d, for a matrix S of edge sizes."""

import torch
from torch import Tensor


def walks(sizes: Tensor, squarings: int) -> Tensor:
    """(I + S/m)^m − I for m = 2^squarings, which tends to exp(S) − I.

    Its trace is h, and its transpose plus I is h's gradient. Leaving I out keeps the digits of a
    tiny h. `torch.linalg.matrix_exp` waits for the device, so a CUDA graph cannot hold it.
    """
    total: Tensor = sizes / 2**squarings
    for _ in range(squarings):
        total = torch.addmm(total, total, total, beta=2)
    return total
