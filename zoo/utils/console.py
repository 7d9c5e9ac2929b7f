"""Notes and progress bars on standard error, and plain tables."""

import multiprocessing
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta
from typing import Self, TypeVar

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as RichProgress

from zoo.utils.deadline import check_deadline

Item = TypeVar("Item")

SECONDS_BETWEEN_LOG_LINES = 15.0


def _speaks() -> bool:
    return os.environ.get("RANK", "0") == "0"


def note(text: str) -> None:
    if _speaks():
        print(printable(text), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def warn(text: str) -> None:
    note(f"Warning: {text}")


def listed(names: Sequence[str], most: int = 12) -> str:
    """Join the first `most` names with commas, and count the others."""
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most:,} more"


def counted(count: float, noun: str) -> str:
    """Return a count with its noun, as in "1 run" and "2 runs"."""
    return f"1 {noun}" if count == 1 else f"{count:,.10g} {noun}s"


def format_score(score: float) -> str:
    """Give a score four decimals, or more where those would make a small error look like none."""
    return f"{score:.4f}" if not score or abs(score) >= 0.001 else f"{score:.3g}"


def aligned(rows: Iterable[Sequence[str]]) -> str:
    """Lay out plain columns. No line is wrapped, so each stays whole in a pipe."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(set_cell_size, row, widths)).rstrip() for row in cells)


@contextmanager
def silenced() -> Iterator[None]:
    """Drop what a library prints, and what its native code logs."""
    sys.stderr.flush()
    with open(os.devnull, "w") as sink, redirect_stdout(sink), open(os.dup(2)) as original:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)


class Progress:
    """A bar with the time left in a terminal; an occasional plain line in a log."""

    def __init__(self, label: str, total: int, done: int = 0) -> None:
        self._label, self._total, self._done, self._done_at_start = label, total, done, done
        self._status = ""
        self._started = self._logged = time.monotonic()
        self._bar: RichProgress | None = None
        if _speaks() and sys.stderr.isatty() and multiprocessing.parent_process() is None:  # workers' bars would clash
            self._bar = RichProgress(
                TextColumn("{task.description}", markup=False),
                BarColumn(bar_width=20),
                MofNCompleteColumn(),
                TimeRemainingColumn(),
                TextColumn("{task.fields[status]}", markup=False),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                refresh_per_second=2,
                speed_estimate_period=600,
            )
            self._task = self._bar.add_task(label, total=total, completed=done, status="")

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def advance(self, amount: int = 1, status: str | None = None) -> None:
        check_deadline()
        self._done += amount
        self._status = self._status if status is None else status
        now = time.monotonic()
        if self._bar:
            self._bar.update(self._task, completed=self._done, status=self._status)
        elif now - self._logged > SECONDS_BETWEEN_LOG_LINES:
            self._logged = now
            pace = (now - self._started) / max(self._done - self._done_at_start, 1)
            left = timedelta(seconds=round(pace * max(self._total - self._done, 0)))
            note(f"{self._label}: {self._done:,}/{self._total:,}, about {left} left. {self._status}".rstrip())


def track(items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    with Progress(label, total) as progress:
        for item in items:
            yield item
            progress.advance()
