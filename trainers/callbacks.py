"""What may watch the training loop."""

import time
from collections.abc import Callable
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

from zoo.trainers.state import State
from zoo.utils.errors import ZooError
from zoo.utils.files import writing_to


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
    """Return a `Callback`. A plain function stands for ``on_epoch``."""
    if isinstance(given, type) or not (isinstance(given, Callback) or callable(given)):
        raise ZooError(f"A callback is a function of an epoch's entry, or an object of zoo.Callback, not {given!r}.")
    return given if isinstance(given, Callback) else _EachEpoch(given)


class TensorBoardLog(Callback):
    """Writes each epoch's loss, rate and scores. The epochs of a resumed run replace those that were lost.

    SummaryWriter would write in a thread, where a full disk ends in a traceback.
    """

    def on_start(self, state: State) -> None:
        self._path = state.folder / f"events.out.tfevents.{time.time_ns()}"
        self._write(file_version="brain.Event:2")
        self._write(step=state.position.epochs + 1, session_log={"status": SessionLog.START})

    def on_epoch(self, entry: dict[str, Any]) -> None:
        values = {"train/loss": entry["loss"], "train/lr": entry["lr"]}
        values |= {f"val/{name}": value for name, value in (entry["val"] or {}).items() if value is not None}
        self._write(step=entry["epoch"], summary={"value": [{"tag": t, "simple_value": v} for t, v in values.items()]})

    def _write(self, **event: Any) -> None:
        with writing_to(self._path, "Free some space or choose another --out; what was saved before is intact."):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                RecordWriter(file).write(Event(wall_time=time.time(), **event).SerializeToString())
