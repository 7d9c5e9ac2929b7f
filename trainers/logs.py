"""Learning curves for TensorBoard."""

import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

from zoo.storage.files import writing_to


class Logs:
    """Without a folder nothing is written. Epochs from `first_epoch` on replace those of an interrupted run.

    SummaryWriter would write in a thread, where a full disk ends in a traceback.
    """

    def __init__(self, folder: Path | None, first_epoch: int) -> None:
        self._path = folder and folder / f"events.out.tfevents.{time.time_ns()}"
        self._write(file_version="brain.Event:2")
        self._write(step=first_epoch, session_log={"status": SessionLog.START})

    def add(self, entry: dict[str, Any]) -> None:
        values = {"train/loss": entry["loss"], "train/lr": entry["lr"]}
        values |= {f"val/{name}": value for name, value in (entry["val"] or {}).items() if value is not None}
        self._write(step=entry["epoch"], summary={"value": [{"tag": t, "simple_value": v} for t, v in values.items()]})

    def _write(self, **event: Any) -> None:
        if self._path is not None:
            with writing_to(self._path, "Free some space or choose another --out; what was saved before is intact."):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with self._path.open("ab") as file:
                    RecordWriter(file).write(Event(wall_time=time.time(), **event).SerializeToString())
