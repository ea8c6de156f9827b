"""Work that may be given up: a caller sets a deadline, and the loops below it keep to that.

With no deadline set, nothing here has any effect.
"""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic
from typing import TypeVar

Item = TypeVar("Item")

_SECONDS_TO_JUDGE = 0.1  # A loop's pace is judged only after so long.
_SECONDS_TO_REFINE = 0.7  # An iteration may always take so long.


class OutOfTime(Exception):
    """The time limit has passed, or would before the work is done."""


@dataclass
class Deadline:
    end: float = math.inf
    has_cut: bool = False  # whether some iteration stopped early for it


_deadline = ContextVar[Deadline | None]("deadline", default=None)


@contextmanager
def within(seconds: float) -> Iterator[Deadline]:
    """Rather than take longer, the body may raise `OutOfTime` or cut its `refinements`."""
    earlier = _deadline.set(deadline := Deadline(monotonic() + seconds))
    try:
        yield deadline
    finally:
        _deadline.reset(earlier)


def check_deadline(needed: float = 0.0) -> None:
    """`needed` are the fewest seconds that the work ahead can take."""
    if (deadline := _deadline.get()) and monotonic() + needed > deadline.end:
        raise OutOfTime


def refinements(most: int, least: int = 0) -> Iterator[int]:
    """The rounds of an iteration that has a result after any, for as long as there is time."""
    deadline, started = _deadline.get() or Deadline(), monotonic()
    for done in range(most):
        is_late = deadline.has_cut or monotonic() > max(deadline.end, started + _SECONDS_TO_REFINE)
        if is_late and done >= least:
            deadline.has_cut = True
            return
        yield done


def paced(items: Collection[Item]) -> Iterator[Item]:
    """For a loop of like steps. It gives up as soon as their pace shows that it would end late.

    The slowest step is left out of that pace, since it may have loaded a library.
    """
    started = last = monotonic()
    slowest = 0.0
    for done, item in enumerate(items):
        now = monotonic()
        slowest, last = max(slowest, now - last), now
        spent = now - started - slowest
        pace = spent / (done - 1) if done > 1 and spent > _SECONDS_TO_JUDGE else 0
        check_deadline(pace * (len(items) - done))
        yield item
