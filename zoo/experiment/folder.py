"""The folder of one experiment: its settings, a subfolder per split and seed, and the result."""

from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from zoo.core.errors import ZooError
from zoo.datasets.tasks.metrics import LOWER_IS_BETTER
from zoo.experiment.plan import Plan, Settings
from zoo.storage.files import read_json, write_record, writing_to
from zoo.storage.formats import upgraded_settings
from zoo.system.console import note

SETTINGS_FILE = "settings.json"
RUN_FILE = "run.json"
RESULT_FILE = "result.json"
COMPARISON_FILE = "comparison.json"
SPLIT_FILE = "split.csv"
CHECKPOINT_FILE = "model.safetensors"


def identity(plan: Plan, data_digest: str | None) -> dict[str, Any]:
    """What a folder belongs to."""
    names = {"model": plan.settings.model_name, "dataset": plan.settings.dataset_name}
    return {**names, "data_digest": data_digest, "start_digest": plan.start_digest, "settings": plan.settings.groups()}


def differences(stored: dict[str, Any], plan: Plan, data_digest: str | None) -> list[str]:
    """How this experiment differs from the one that a folder belongs to."""
    settings = plan.settings
    before = {"model": stored["model"], "dataset": stored["dataset"]}
    now = {"model": settings.model_name, "dataset": settings.dataset_name}
    if before == now:
        before = Settings.parse(stored["model"], stored["dataset"], upgraded_settings(stored)).deciding()
        now = settings.deciding()
    changes = [f"{key} was {before.get(key)} and is now {now[key]}" for key in now if before.get(key) != now[key]]
    changes = changes or ["its data differ"] * (stored["data_digest"] != data_digest)
    return changes or ["it began from other weights"] * (stored["start_digest"] != plan.start_digest)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(path / ".lock")
        self._experiment: str | None = None
        """Stamped on each run's record; the first release had no stamp."""

    def lock(self) -> None:
        with writing_to(self.path, "Choose another --out."):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(timeout=0)
            except Timeout:
                raise ZooError(
                    f"Another process is training in {self.path}. Wait for it, or choose another --out."
                ) from None

    def release(self) -> None:
        self._lock.release()

    def claim(self, plan: Plan, data_digest: str | None, ranks: int) -> int:
        """Take the folder for this process, unless another has it or it holds a different experiment.

        Returns the number of ranks that the experiment began on.
        """
        self.lock()
        used = [
            *self.path.glob("split*-seed*/*.safetensors"),
            *self.path.glob(f"split*-seed*/{RUN_FILE}"),
            *self.path.glob(RESULT_FILE),
        ]
        if used and not (self.path / SETTINGS_FILE).exists():
            raise ZooError(
                f"{self.path} holds {used[0].relative_to(self.path)} of an unknown experiment. Choose another --out."
            )
        if used:
            stored = read_json(self.path / SETTINGS_FILE, "run folder")
            self.check_same(stored, plan, data_digest)
        else:
            stored = {**identity(plan, data_digest), "ranks": ranks, "experiment": plan.folder_name(data_digest)}
            write_record(self.path / SETTINGS_FILE, "run folder", stored)
        self._experiment = stored.get("experiment")
        return stored["ranks"]

    def check_same(self, stored: dict[str, Any], plan: Plan, data_digest: str | None) -> None:
        if changes := differences(stored, plan, data_digest):
            raise ZooError(f"{self.path} holds another experiment: {'; '.join(changes)}. Choose another --out.")

    def of_run(self, split: int, seed: int) -> Path:
        return self.path / f"split{split}-seed{seed}"

    def finished_run(self, split: int, seed: int) -> dict[str, Any] | None:
        """A run that failed, or has lost its weights, is not finished."""
        if not (path := self.of_run(split, seed) / RUN_FILE).exists():
            return None
        run = read_json(path, "run record")
        if (run.get("split"), run.get("seed"), run.get("experiment")) != (split, seed, self._experiment):
            raise ZooError(f"{path} is the record of another run. Remove its folder, or choose another --out.")
        if run["status"] == "finished" and path.with_name(CHECKPOINT_FILE).exists():
            return run
        reason = "failed before" if run["status"] == "failed" else "has lost its weights"
        note(f"Split {split}, seed {seed} {reason}, and trains again.")
        return None

    def record_run(self, run: dict[str, Any]) -> None:
        path = self.of_run(run["split"], run["seed"]) / RUN_FILE
        write_record(path, "run record", {**run, "experiment": self._experiment})


def selection_score(run: dict[str, Any]) -> float:
    """The validation score by which runs compare. Several targets count alike in it."""
    return run["scores"]["val"].get(f"scaled-{run['metric']}", run["val"])


def best_checkpoint(folder: Path) -> Path:
    """That of the finished run with the best validation score, or else of the only run so far."""
    runs = {path: read_json(path, "run record") for path in sorted(folder.glob(f"*/{RUN_FILE}"))}
    merits = {
        path.with_name(CHECKPOINT_FILE): (
            run["status"] == "finished",
            selection_score(run) * (-1 if run["metric"] in LOWER_IS_BETTER else 1),
        )
        for path, run in runs.items()
        if run["val"] is not None and path.with_name(CHECKPOINT_FILE).exists()
    }
    if merits:
        return max(merits, key=merits.__getitem__)
    for path in sorted(folder.glob(f"split*-seed*/{CHECKPOINT_FILE}")):
        return path
    raise ZooError(f"{folder} holds no checkpoint. Give the folder of one experiment, the one with {RESULT_FILE}.")
