"""Claiming and resuming the folder of a run, a sweep or a comparison, and the layout of a run's folder."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import ValidationError

from zoo.datasets.problem import Problem
from zoo.recipes.settings import Plan, Settings
from zoo.runs.result import Run
from zoo.utils import extensions
from zoo.utils.console import counted, note
from zoo.utils.errors import ZooError
from zoo.utils.files import read_record, write_bytes, write_record, writing_to
from zoo.utils.formats import UNKNOWN_CODE, Record
from zoo.utils.paths import (
    CHECKPOINT_FILE,
    COMPARISON_FILE,
    RESULT_FILE,
    RUN_FILE,
    SETTINGS_FILE,
    SPLIT_FILE,
    SWEEP_FILE,
)
from zoo.utils.tables import csv_bytes

DEFAULT_PARENT = Path("runs")

RECORD_FILES = {"run folder": SETTINGS_FILE, "sweep": SWEEP_FILE, "comparison": COMPARISON_FILE}
# These settings only say how custom data is read, and its digest has all that they change.
READING_KEYS = ("data.numeric", "data.bipartite", "data.directed", "data.id", "data.split_by")

DATA_DIFFER = "its data differ, or an earlier release read them otherwise"


@contextmanager
def claimed(
    folder: Path, kind: str, new: Record, differences: Callable[[Record], list[str]], work: Sequence[str]
) -> Iterator[Record]:
    """Lock a folder for one experiment, and yield its record: the stored one to resume, or else `new`, once written.

    `differences` says how a stored record differs from this experiment, which is then refused. The folder counts as
    unused if none of the patterns `work` matches a file in it.
    """
    path, lock = folder / RECORD_FILES[kind], FileLock(folder / ".lock")
    with writing_to(folder, "Choose another --out."):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise ZooError(f"Another process is training in {folder}. Wait for it, or choose another --out.") from None
    try:
        found = next((file for pattern in work for file in folder.glob(pattern)), None)
        if found is None:
            write_record(path, kind, new)
        elif not path.exists():
            raise ZooError(
                f"{folder} holds {found.relative_to(folder)} of an unknown experiment. Choose another --out."
            )
        yield new if found is None else _checked(path, kind, differences)
    finally:
        lock.release()


def _checked(path: Path, kind: str, differences: Callable[[Record], list[str]]) -> Record:
    stored = read_record(path, kind)
    try:
        changes = differences(stored)
    except (AttributeError, KeyError, TypeError, ValidationError) as error:
        raise ZooError(f"{path} is damaged. Remove its folder, or choose another --out.") from error
    if changes:
        has_weights = any(path.parent.glob(f"split*-seed*/{CHECKPOINT_FILE}"))
        remedy = f", with --init-from {path.parent} to start from its weights" if has_weights else ""
        raise ZooError(f"{path.parent} holds another experiment: {'; '.join(changes)}. Choose another --out{remedy}.")
    return {key: value for key, value in stored.items() if key != "format"}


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


def plan_differences(plan: Plan, problem: Problem, stored: Record) -> list[str]:
    """Say how a plan and its data differ from a `stored` `identity`."""
    if changes := _changes(stored, {"model": plan.settings.model_name, "dataset": plan.settings.dataset_name}):
        return changes
    has_same_data = problem.has_digest(stored["data_digest"])
    ignored = READING_KEYS if has_same_data and stored["data_digest"] else ()
    before, now = [*stored["earlier_stages"], stored["settings"]], [*plan.earlier_stages, plan.settings]
    if len(before) != len(now):
        return [f"it had {counted(len(before), 'stage')} and now has {len(now)}"]
    for number in reversed(range(len(now))):
        old = Settings.parse(stored["model"], stored["dataset"], before[number]).deciding()
        new = {key: value for key, value in now[number].deciding().items() if key not in ignored}
        if changes := _changes(old, new):
            stage = f"in stage {number + 1}, " * (number < len(now) - 1)
            return [stage + change for change in changes] + [DATA_DIFFER] * (not has_same_data)
    if not has_same_data:
        return [DATA_DIFFER]
    if stored["start_digest"] != plan.start_digest and not (plan.starts_at_random and stored.get("starts_at_random")):
        return ["it began from other weights"]
    if stored["code_digest"] not in (plan.code_digest, UNKNOWN_CODE):
        return [f"the code of its model{', its loss or its metric' * bool(plan.user_code.deciding)} has changed"]
    return []


def _changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return [f"{key} was {before.get(key)} and is now {now[key]}" for key in now if before.get(key) != now[key]]


class RunFolder:
    """Holds the settings, a subfolder for each split and seed, and the result."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stamp: str | None = None
        """Each run's record has it, so that a record of another experiment is noticed."""

    @contextmanager
    def claimed(self, plan: Plan, problem: Problem, ranks: int) -> Iterator[int]:
        """Take the folder for a plan. Yield the number of ranks that the experiment began on."""
        name = plan.folder_name(problem.custom_digest)
        new = identity(plan, problem.custom_digest) | {"ranks": ranks, "experiment": name}
        work = "split*-seed*/**/*.safetensors", f"split*-seed*/{RUN_FILE}", RESULT_FILE
        with claimed(self.path, "run folder", new, partial(plan_differences, plan, problem), work) as record:
            self._stamp = record.get("experiment")
            if record is new and problem.custom_digest and len(problem.dataset.splits) == 1:
                table = extensions.split_table(problem, problem.dataset.splits[0])
                write_bytes(self.path / SPLIT_FILE, csv_bytes(table))
            yield record["ranks"]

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
