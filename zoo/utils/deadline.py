"""A time limit that long loops check between their steps. It needs no signal, so it works in any thread."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_DEADLINE: ContextVar[float] = ContextVar("deadline", default=math.inf)


class OutOfTime(BaseException):
    """The time limit has passed. This is no Exception, so that no library takes it for a fault of its own."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Make `check_deadline` raise inside the block once `seconds` have passed."""
    token = _DEADLINE.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def check_deadline() -> None:
    """Raise `OutOfTime` if a time limit has passed. Progress bars call this whenever they advance."""
    if time.monotonic() >= _DEADLINE.get():
        raise OutOfTime
