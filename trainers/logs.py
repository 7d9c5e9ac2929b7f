"""Learning curves for TensorBoard."""

import time
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

from zoo.storage.files import writing_to
from zoo.trainers.callbacks import Callback
from zoo.trainers.state import State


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
