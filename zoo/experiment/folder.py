"""The folder of one experiment: its settings, a subfolder per split and seed, and the result."""

from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from zoo.core.errors import ZooError
from zoo.core.files import read_json, write_json, writing_to
from zoo.datasets.metrics import LOWER_IS_BETTER
from zoo.experiment.plan import Settings

FOLDER_FORMAT = 1
RESULT_FORMAT = 1
SETTINGS_FILE = "settings.json"
RUN_FILE = "run.json"
RESULT_FILE = "result.json"
CHECKPOINT_FILE = "model.safetensors"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(path / ".lock")

    def claim(self, settings: Settings, data_digest: str | None) -> None:
        """Take the folder for this process, unless another has it or it holds a different experiment."""
        with writing_to(self.path, "Choose another --out."):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(timeout=0)
            except Timeout:
                raise ZooError(
                    f"Another process is training in {self.path}. Wait for it, or choose another --out."
                ) from None
        if (self.path / SETTINGS_FILE).exists() and any(self.path.glob("split*-seed*/*.safetensors")):
            self._check_same(settings, data_digest)
            return
        record = {"model": settings.model_name, "dataset": settings.dataset_name, "data_digest": data_digest}
        write_json(self.path / SETTINGS_FILE, {"format": FOLDER_FORMAT, **record, "settings": settings.groups()})

    def release(self) -> None:
        self._lock.release()

    def _check_same(self, settings: Settings, data_digest: str | None) -> None:
        stored = read_json(self.path / SETTINGS_FILE, FOLDER_FORMAT, "run folder")
        before = {"model": stored["model"], "dataset": stored["dataset"]}
        now = {"model": settings.model_name, "dataset": settings.dataset_name}
        if before == now:
            before = Settings.parse(stored["model"], stored["dataset"], stored["settings"]).deciding()
            now = settings.deciding()
        changes = [f"{key} was {before[key]} and is now {now[key]}" for key in now if before[key] != now[key]]
        if changes or stored["data_digest"] != data_digest:
            found = "; ".join(changes) or "its data differ"
            raise ZooError(f"{self.path} holds another experiment: {found}. Choose another --out.")

    def of_run(self, split: int, seed: int) -> Path:
        return self.path / f"split{split}-seed{seed}"

    def finished_run(self, split: int, seed: int) -> dict[str, Any] | None:
        path = self.of_run(split, seed) / RUN_FILE
        return read_json(path, FOLDER_FORMAT, "run record") if path.exists() else None

    def record_run(self, run: dict[str, Any]) -> None:
        write_json(self.of_run(run["split"], run["seed"]) / RUN_FILE, {"format": FOLDER_FORMAT, **run})


def best_checkpoint(folder: Path) -> Path:
    """That of the finished run with the best validation score, or else of the only run so far."""
    runs = {path: read_json(path, FOLDER_FORMAT, "run record") for path in sorted(folder.glob(f"*/{RUN_FILE}"))}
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
