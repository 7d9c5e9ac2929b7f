"""Learning curves for TensorBoard."""

from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from zoo.core.files import writing_to


class Logs:
    """Without a folder nothing is written. Epochs from `first_epoch` on replace those of an interrupted run."""

    def __init__(self, folder: Path | None, first_epoch: int) -> None:
        self._writer = None
        if folder is not None:
            with writing_to(folder, "Free some space or choose another --out."):
                self._writer = SummaryWriter(folder, purge_step=first_epoch, max_queue=1000, flush_secs=10)

    def add(self, entry: dict[str, Any]) -> None:
        if self._writer is None:
            return
        values = {"train/loss": entry["loss"], "train/lr": entry["lr"]}
        values |= {f"val/{name}": value for name, value in (entry["val"] or {}).items() if value is not None}
        for tag, value in values.items():
            self._writer.add_scalar(tag, value, entry["epoch"])

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
