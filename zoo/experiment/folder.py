"""The folder of one experiment: its settings, a subfolder per split and seed, and the result."""

from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from zoo.core.errors import ZooError
from zoo.datasets.tasks.metrics import LOWER_IS_BETTER
from zoo.experiment.plan import Plan, Settings
from zoo.storage.files import read_json, write_record, writing_to
from zoo.storage.formats import upgraded_settings

SETTINGS_FILE = "settings.json"
RUN_FILE = "run.json"
RESULT_FILE = "result.json"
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
        if (self.path / SETTINGS_FILE).exists() and any(self.path.glob("split*-seed*/*.safetensors")):
            stored = read_json(self.path / SETTINGS_FILE, "run folder")
            self.check_same(stored, plan, data_digest)
            return stored["ranks"]
        write_record(self.path / SETTINGS_FILE, "run folder", {**identity(plan, data_digest), "ranks": ranks})
        return ranks

    def check_same(self, stored: dict[str, Any], plan: Plan, data_digest: str | None) -> None:
        if changes := differences(stored, plan, data_digest):
            raise ZooError(f"{self.path} holds another experiment: {'; '.join(changes)}. Choose another --out.")

    def of_run(self, split: int, seed: int) -> Path:
        return self.path / f"split{split}-seed{seed}"

    def finished_run(self, split: int, seed: int) -> dict[str, Any] | None:
        path = self.of_run(split, seed) / RUN_FILE
        return read_json(path, "run record") if path.exists() else None

    def record_run(self, run: dict[str, Any]) -> None:
        write_record(self.of_run(run["split"], run["seed"]) / RUN_FILE, "run record", run)


def best_checkpoint(folder: Path) -> Path:
    """That of the finished run with the best validation score, or else of the only run so far."""
    runs = {path: read_json(path, "run record") for path in sorted(folder.glob(f"*/{RUN_FILE}"))}
    merits = {
        path.with_name(CHECKPOINT_FILE): -run["val"] if run["metric"] in LOWER_IS_BETTER else run["val"]
        for path, run in runs.items()
        if run["val"] is not None
    }
    if merits:
        return max(merits, key=merits.__getitem__)
    for path in sorted(folder.glob(f"split*-seed*/{CHECKPOINT_FILE}")):
        return path
    raise ZooError(f"{folder} holds no checkpoint. Give the folder of one experiment, the one with {RESULT_FILE}.")
