"""The folder of one experiment: its settings, a subfolder for each split and seed, and the result."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from zoo.core.errors import ZooError
from zoo.recipes.settings import Plan, Settings
from zoo.runs.result import Run
from zoo.storage.files import read_record, write_record, writing_to
from zoo.storage.layout import CHECKPOINT_FILE, RESULT_FILE, RUN_FILE, SETTINGS_FILE
from zoo.system.console import counted, note

DEFAULT_PARENT = Path("runs")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make a folder and take it for this process, unless another has it."""
    lock = FileLock(folder / ".lock")
    with writing_to(folder, "Choose another --out."):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise ZooError(f"Another process is training in {folder}. Wait for it, or choose another --out.") from None
    try:
        yield
    finally:
        lock.release()


def identity(plan: Plan, data_digest: str | None) -> dict[str, Any]:
    """Return all that decides the outcome of a run, beside its split and its seed."""
    return {
        "model": plan.settings.model_name,
        "dataset": plan.settings.dataset_name,
        "data_digest": data_digest,
        "start_digest": plan.start_digest,
        "starts_at_random": plan.starts_at_random,
        "code_digest": plan.code_digest,
        "settings": plan.settings.groups(),
        "earlier_stages": [stage.groups() for stage in plan.earlier_stages],
    }


def differences(stored: dict[str, Any], plan: Plan, data_digest: str | None) -> list[str]:
    """Say how this experiment differs from the one with the `stored` identity."""
    settings = plan.settings
    names = {"model": settings.model_name, "dataset": settings.dataset_name}
    if changes := _changes(stored, names):
        return changes
    stages = [*stored.get("earlier_stages", ()), stored["settings"]]
    before = [Settings.parse(stored["model"], stored["dataset"], stage).deciding() for stage in stages]
    if changes := _changes(before[-1], settings.deciding()):
        return changes
    if len(before) != len(plan.earlier_stages) + 1:
        return [f"it had {counted(len(before), 'stage')} and now has {len(plan.earlier_stages) + 1}"]
    for number, (old, stage) in enumerate(zip(before, plan.earlier_stages, strict=False), 1):
        if changes := _changes(old, stage.deciding()):
            return [f"in stage {number}, {change}" for change in changes]
    if stored["data_digest"] != data_digest:
        data = stored["settings"]["data"]
        if data.get("task") == "links" and "ranked" not in data:
            return ["an earlier release scored its links against other negatives"]
        return ["its data differ"]
    if stored["start_digest"] != plan.start_digest and not (plan.starts_at_random and stored.get("starts_at_random")):
        return ["it began from other weights"]
    if stored["code_digest"] != plan.code_digest and "earlier" not in stored:  # earlier releases kept no such hash
        return [
            "the code of its model, its loss or its metric has changed"
            if plan.own_code.deciding
            else "the code of its model has changed"
        ]
    return []


def _changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return [f"{key} was {before.get(key)} and is now {now[key]}" for key in now if before.get(key) != now[key]]


def check_same(folder: Path, stored: dict[str, Any], plan: Plan, data_digest: str | None) -> None:
    if changes := differences(stored, plan, data_digest):
        raise ZooError(f"{folder} holds another experiment: {'; '.join(changes)}. Choose another --out.")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._stamp: str | None = None
        """It is written into each run's record, which so cannot be taken for one of another experiment."""

    def claim(self, plan: Plan, data_digest: str | None, ranks: int) -> int:
        """Take the folder for an experiment, unless it holds another. Return the number of ranks that it began on."""
        path = self.path
        used = [
            *path.glob("split*-seed*/**/*.safetensors"),
            *path.glob(f"split*-seed*/{RUN_FILE}"),
            *path.glob(RESULT_FILE),
        ]
        if used and not (path / SETTINGS_FILE).exists():
            raise ZooError(f"{path} holds {used[0].relative_to(path)} of an unknown experiment. Choose another --out.")
        if used:
            stored = read_record(path / SETTINGS_FILE, "run folder")
            check_same(path, stored, plan, data_digest)
        else:
            stored = {**identity(plan, data_digest), "ranks": ranks, "experiment": plan.folder_name(data_digest)}
            write_record(path / SETTINGS_FILE, "run folder", stored)
        self._stamp = stored.get("experiment")
        return stored["ranks"]

    def of_run(self, split: int, seed: int) -> Path:
        return self.path / f"split{split}-seed{seed}"

    def finished_run(self, split: int, seed: int) -> Run | None:
        """Return a run's record if it has finished. One that failed, or has lost its weights, has not."""
        path = self.of_run(split, seed) / RUN_FILE
        if not path.exists():
            return None
        record = read_record(path, "run record")
        if (record.get("split"), record.get("seed"), record.get("experiment")) != (split, seed, self._stamp):
            raise ZooError(f"{path} is the record of another run. Remove its folder, or choose another --out.")
        if record["status"] == "finished" and path.with_name(CHECKPOINT_FILE).exists():
            return Run.model_validate(record)
        reason = "failed before" if record["status"] == "failed" else "has lost its weights"
        note(f"Split {split}, seed {seed} {reason}, and trains again.")
        return None

    def record_run(self, run: Run, metric: str, history: list[dict[str, Any]]) -> None:
        record = run.model_dump(mode="json") | {"metric": metric, "history": history, "experiment": self._stamp}
        write_record(self.of_run(run.split, run.seed) / RUN_FILE, "run record", record)
