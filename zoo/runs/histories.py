"""The epochs of an experiment's runs, finished or not."""

from pathlib import Path
from typing import Any, NamedTuple

from zoo.core.errors import ZooError
from zoo.storage.files import read_record
from zoo.storage.layout import RUN_FILE, STATE_FILE
from zoo.storage.tensors import read_tensors
from zoo.trainers import state


class History(NamedTuple):
    epochs: list[dict[str, Any]]
    best_epoch: int | None


def histories(folder: Path) -> list[History]:
    """Read the history of each run. `folder` is an experiment's, or that of one of its runs."""
    found = []
    for place in (folder, *sorted(folder.glob("split*-seed*"))):
        if (place / RUN_FILE).is_file():
            found.append(read_record(place / RUN_FILE, "run record"))
        elif (place / STATE_FILE).is_file():
            found.append(read_tensors(place / STATE_FILE, state.KIND)[1]["position"])
    if not any(record["history"] for record in found):
        raise ZooError(f"{folder} holds no finished epoch. Learning curves need a run's folder.")
    return [History(record["history"], record["best_epoch"]) for record in found]
