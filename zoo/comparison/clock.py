"""The time that a comparison has left, and stopping a fit that overruns its share."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class OutOfTime(BaseException):
    """No Exception, so that no library takes it for a fault of its own."""


class Clock:
    def __init__(self, seconds: float | None, started: float) -> None:
        """`started` is a reading of ``time.monotonic``."""
        self.total, self.started = math.inf if seconds is None else seconds, started

    @property
    def spent(self) -> float:
        return time.monotonic() - self.started

    @property
    def left(self) -> float:
        return self.total - self.spent


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raises `OutOfTime`. It needs an alarm signal, so on Windows and in a thread the work runs to its end."""
    if seconds <= 0:
        raise OutOfTime
    if (
        math.isinf(seconds)
        or not hasattr(signal, "setitimer")
        or threading.current_thread() is not threading.main_thread()
    ):
        yield
        return

    def ring(*_: Any) -> None:
        raise OutOfTime

    earlier = signal.signal(signal.SIGALRM, ring)
    timer, since = signal.setitimer(signal.ITIMER_REAL, seconds, 1), time.monotonic()
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
        if timer[0]:  # the caller's own
            signal.setitimer(signal.ITIMER_REAL, max(timer[0] - (time.monotonic() - since), 1e-3), timer[1])
