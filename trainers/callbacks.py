"""What may watch the training loop."""

from collections.abc import Callable
from typing import Any

from zoo.core.errors import ZooError
from zoo.trainers.state import State


class Callback:
    """Watches a network's training. A subclass overrides what it needs. Under torchrun, the first rank calls it.

    - ``on_start(state)`` comes before the first step, also of a run that resumes. The state has the ``model``, the
      ``optimizer`` and the run's ``split`` and ``seed``. After ``state.stop()``, the run ends once it
      has been validated again.
    - ``on_epoch(entry)`` gets a dictionary with the ``epoch``, its ``loss`` and ``lr``, the ``split`` and ``seed``, and
      under ``val`` the validation scores, or None if it has none.
    - ``on_save(state)`` comes after the state was saved for resuming.
    - ``on_end(run)`` gets a finished run as ``result.json`` lists it, with its ``val`` and ``test`` score.
    """

    def on_start(self, state: State) -> None: ...

    def on_epoch(self, entry: dict[str, Any]) -> None: ...

    def on_save(self, state: State) -> None: ...

    def on_end(self, run: dict[str, Any]) -> None: ...


class _EachEpoch(Callback):
    def __init__(self, function: Callable[[dict[str, Any]], Any]) -> None:
        self._function = function

    def on_epoch(self, entry: dict[str, Any]) -> None:
        self._function(entry)


def as_callback(given: Any) -> Callback:
    """A plain function stands for ``on_epoch``."""
    if isinstance(given, type) or not (isinstance(given, Callback) or callable(given)):
        raise ZooError(f"A callback is a function of an epoch's entry, or an object of zoo.Callback, not {given!r}.")
    return given if isinstance(given, Callback) else _EachEpoch(given)
