"""A sweep: trials that never see a test set, and the winner's run."""

import json
import shutil
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset
from zoo.experiment.folder import RunFolder, identity, selection_score
from zoo.experiment.plan import Plan
from zoo.experiment.request import Request
from zoo.experiment.runner import digest_of, load_for, run_plan
from zoo.experiment.start import as_begun
from zoo.recipes.book import Recipe
from zoo.storage.cache import digest
from zoo.storage.files import read_json, write_bytes, write_record
from zoo.sweeps.space import DEFAULT_SEARCH, Space
from zoo.system.console import note
from zoo.system.devices import choose_device

SWEEP_FILE = "sweep.json"
RECIPE_FILE = "best.toml"
DEFAULT_SPLITS = 3

Trial = dict[str, Any]


def run_sweep(
    request: Request,
    search: Mapping[str, str | Sequence[Any]] | None,
    count: int,
    splits: Sequence[int] | str | None,
    device: str,
    out: Path | None,
    data_dir: Path | None,
) -> tuple[dict[str, Any], Path]:
    """The winner's result and its folder. The first of the `count` trials is the recipe itself."""
    if count < 1:
        raise ZooError("A sweep needs at least one trial.")
    choose_device(device)
    base = request.plan()
    space, dataset = Space(search or DEFAULT_SEARCH, base.settings), request.own_data or load_for(base, data_dir)
    numbers = _split_numbers(splits, dataset)
    design = {"search": space.describe(), "splits": list(numbers), "seed": base.seeds[0]}
    request, out = as_begun(
        request, out, data_dir, SWEEP_FILE, "sweep-", lambda stored: design.items() <= stored.items()
    )
    base, dataset = request.plan(), request.own_data or dataset
    data_digest = digest_of(base, dataset)
    request.introduce()
    folder = RunFolder(out or Path("runs", f"sweep-{base.folder_name(digest(data_digest, design))}"))
    unseen = replace(dataset, splits=tuple(split._replace(test=split.test[:0]) for split in dataset.splits))
    sign = -1 if dataset.task.lower_is_better else 1

    def attempt(number: int, settings: dict[str, Any]) -> Trial:
        note(f"Trial {number + 1} of {count}: {_shown(settings)}")
        try:
            plan = replace(request.plan(settings), splits=numbers, seeds=base.seeds[:1])
            runs = run_plan(plan, device, folder.path / f".trial{number + 1}", None, unseen)[0]["runs"]
            if any(run["status"] == "failed" or run["val"] is None for run in runs):
                raise ZooError("It has no validation score.")
            scores = (selection_score({**run, "metric": dataset.metric}) for run in runs)
            return {"settings": settings, "status": "finished", "val": statistics.fmean(scores)}
        except Exception as error:  # whatever one corner of the space does, the search goes on
            note(f"Trial {number + 1} failed. {error}")
            return {"settings": settings, "status": "failed", "val": None, "error": str(error)}

    folder.lock()
    try:
        record = _stored_sweep(folder, base, data_digest, design)
        trials: list[Trial] = record["trials"]
        while len(trials) < count:
            settings = space.suggest(trials, dataset.task.lower_is_better) if trials else {}
            repeated = [trial for trial in trials if trial["settings"] == settings]
            trials.append(repeated[0] if repeated else attempt(len(trials), settings))
            write_record(folder.path / SWEEP_FILE, "sweep", record)
            shutil.rmtree(folder.path / f".trial{len(trials)}", ignore_errors=True)
        merits = {number: sign * trial["val"] for number, trial in enumerate(trials) if trial["val"] is not None}
        if not merits:
            raise ZooError(f"Every trial failed. The first: {trials[0]['error']} Mend that, and choose another --out.")
        best = max(merits, key=merits.__getitem__)
        score = f"validation {dataset.task.selection_metric} {trials[best]['val']:.4f}"
        note(f"Trial {best + 1} wins with {score}: {_shown(trials[best]['settings'])}")
        winner = request.plan(trials[best]["settings"])
        winner = replace(winner, recipe=RECIPE_FILE, modified=(), splits="all", trials=len(trials))
        write_bytes(folder.path / RECIPE_FILE, winner.as_toml().encode())
        note(f"Its recipe is {folder.path / RECIPE_FILE}")
        return run_plan(winner, device, folder.path / f"trial{best + 1}", None, dataset)
    finally:
        folder.release()


def _split_numbers(splits: Sequence[int] | str | None, dataset: Dataset) -> tuple[int, ...]:
    given = Recipe.parse({"splits": "all" if splits is None else splits}).splits
    if given == "all":
        return tuple(range(len(dataset.splits)))[: DEFAULT_SPLITS if splits is None else None]
    for number in given:
        dataset.split(number)
    return tuple(dict.fromkeys(given))


def _stored_sweep(folder: RunFolder, base: Plan, data_digest: str | None, design: dict[str, Any]) -> dict[str, Any]:
    if not (path := folder.path / SWEEP_FILE).exists():
        return {**identity(base, data_digest), **design, "trials": []}
    stored = read_json(path, "sweep")
    folder.check_same(stored, base, data_digest)
    if changed := [key for key in design if stored[key] != design[key]]:
        raise ZooError(f"{folder.path} holds a sweep that differs in its {changed[0]}. Choose another --out.")
    note(f"Resuming after {len(stored['trials'])} trials.")
    return stored


def _shown(settings: Mapping[str, Any]) -> str:
    texts = {key: f"{value:.3g}" if isinstance(value, float) else json.dumps(value) for key, value in settings.items()}
    return ", ".join(f"{key}={text}" for key, text in texts.items()) or "the recipe as it is"
