import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from dicd_cli.learners.loop import Loop

# These wait for the device, or copy from the host.
UNRECORDABLE = ("_local_scalar_dense", "nonzero", "lift_fresh", "linalg", "masked_select", "equal")


class Recording(TorchDispatchMode):
    """Replays operations on the memory that they first used, as a CUDA graph does."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert not any(name in function.__name__ for name in UNRECORDABLE)
        result = function(*args, **kwargs or {})
        if not function.is_view and function.__name__ != "_unsafe_view.default":
            self.calls.append((function, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for function, args, kwargs, result in self.calls:
            fresh = function(*args, **kwargs)
            for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                if old is not None:  # as is a gradient that nothing asked for
                    old.detach().copy_(new)


@pytest.fixture
def replay_blocks(monkeypatch):
    """Once called, a training block is recorded on its first row and replayed on the others."""

    def replayed(self, block, tables):
        first, *others = zip(*tables, strict=True)
        arguments = [each.clone() for each in first]
        with Recording() as recording:
            block(*arguments)
        for row in others:
            for argument, value in zip(arguments, row, strict=True):
                argument.copy_(value)
            recording.replay()

    return lambda: monkeypatch.setattr(Loop, "run", replayed)
