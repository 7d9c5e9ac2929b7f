"""``zoo sweep``: a study of one model, whose trials never see a test part, and then the winner's run."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from zoo.assembly import Devices
from zoo.core.errors import ZooError
from zoo.datasets.tasks.metrics import oriented
from zoo.recipes.settings import distinct_runs, flattened
from zoo.runs.earlier import resume_earlier
from zoo.runs.folder import DEFAULT_PARENT, check_same, identity, locked
from zoo.runs.jobs import Jobs, check_jobs
from zoo.runs.request import Request
from zoo.runs.result import Result
from zoo.runs.train import has_same_plan, run_plan
from zoo.runs.workers import Workers
from zoo.search.budgets import TrialBudget
from zoo.search.protocol import Protocol
from zoo.search.spaces import RANDOM_TRIALS, SearchSpace, Trial
from zoo.search.study import Study
from zoo.search.trials import Bench
from zoo.storage.cache import digest
from zoo.storage.files import read_record, write_bytes, write_record
from zoo.storage.layout import RECIPE_FILE, SETTINGS_FILE, SWEEP_FILE
from zoo.system.console import counted, format_score, note
from zoo.system.devices import choose_device

DEFAULT_SPLITS = 3


def run_sweep(
    request: Request,
    search: Mapping[str, str | Sequence[Any]] | None,
    count: int,
    splits: Sequence[int] | str | None,
    device: str,
    out: Path | None,
    jobs: int | None = None,
) -> tuple[Result, Path]:
    """Make `count` trials on `splits`, and run the best on all splits. Return its result and the folder of that."""
    if count < 1:
        raise ZooError("A sweep needs at least one trial.")
    check_jobs(jobs)
    devices = Devices(choose_device(device))
    seed = request.plan().seeds[0]
    design = {
        "search": SearchSpace(request, search).describe(),
        "splits": _split_numbers(splits, request),
        "seed": seed,
    }

    def is_same(request: Request, stored: dict[str, Any]) -> bool:
        return design.items() <= stored.items() and has_same_plan(request, stored)

    request, out = resume_earlier(request, out, f"sweep-{request.model}-*", (SWEEP_FILE, "sweep"), is_same)
    base, problem = request.plan(), request.problem
    request.introduce()
    folder = out or DEFAULT_PARENT / f"sweep-{base.folder_name(digest(problem.users_digest, design))}"
    with locked(folder):
        record = _stored_sweep(folder, request, design)
        trials = [Trial.model_validate(trial) for trial in record["trials"]]

        def save() -> None:
            write_record(folder / SWEEP_FILE, "sweep", record | {"trials": list(map(_entry, trials))})

        space, protocol = SearchSpace(request, search), Protocol.of_splits(problem, design["splits"], [seed])
        most = min(count, RANDOM_TRIALS) * len(protocol.folds)
        place = device if base.settings.is_network else "cpu"
        chosen_jobs = Jobs.choose(jobs, place, problem, most, base.code_digest is not None, repeatable=True)
        with Workers(chosen_jobs, protocol, devices, folder) as workers:
            study = Study([space], {space.name: trials}, Bench(protocol, workers, folder, save, keeps_models=False))
            TrialBudget(study, count, stops_early=False).spend()
        save()
        for number in range(len(trials)):
            shutil.rmtree(study.models[0].folder(number), ignore_errors=True)
        best = _best_trial(trials, protocol)
        winner = space.plan(trials[best].settings or {})
        winner = replace(winner, recipe=RECIPE_FILE, modified=(), splits="all", trials=len(trials))
        write_bytes(folder / RECIPE_FILE, winner.as_toml().encode())
        note(f"Its recipe is {folder / RECIPE_FILE}")
        return run_plan(winner, problem, device, folder / f"trial{best + 1}", jobs, repeatable=True)


def _split_numbers(splits: Sequence[int] | str | None, request: Request) -> Any:
    every = list(range(len(request.problem.dataset.splits)))
    if splits is None:
        return every[:DEFAULT_SPLITS]
    given = distinct_runs(splits, [0])[0]
    if given == "all":
        return every
    for number in given:
        request.problem.dataset.split(number)
    return list(given)


def _stored_sweep(folder: Path, request: Request, design: dict[str, Any]) -> dict[str, Any]:
    """Return the record of the sweep that the folder holds, if it is this one, or that of a new sweep."""
    plan, data_digest = request.plan(), request.problem.users_digest
    if not (folder / SWEEP_FILE).exists():
        return {**identity(plan, data_digest), **design, "trials": []}
    stored = read_record(folder / SWEEP_FILE, "sweep")
    check_same(folder, stored, plan, data_digest)
    if changed := [key for key in design if stored[key] != design[key]]:
        raise ZooError(f"{folder} holds a sweep that differs in its {changed[0]}. Choose another --out.")
    note(f"Resuming after {counted(sum(trial['status'] != 'running' for trial in stored['trials']), 'trial')}.")
    # Earlier releases kept the settings of the running trial in its own folder.
    running = folder / f".trial{len(stored['trials']) + 1}" / SETTINGS_FILE
    if running.exists():
        settings = flattened(read_record(running, "run folder")["settings"])
        stored["trials"].append({"settings": {key: settings[key] for key in design["search"]}})
    del stored["format"]
    return stored


def _entry(trial: Trial) -> dict[str, Any]:
    """Describe a trial as ``sweep.json`` lists it. One that is running has all that it needs to go on."""
    if trial.error:
        return {"settings": trial.settings, "status": "failed", "val": None, "error": trial.error}
    if trial.val is not None:
        return {"settings": trial.settings, "status": "finished", "val": trial.val}
    return {"status": "running", **trial.model_dump(mode="json")}


def _best_trial(trials: Sequence[Trial], protocol: Protocol) -> int:
    scores = {number: trial.val for number, trial in enumerate(trials) if trial.val is not None}
    if not scores:
        raise ZooError(f"Every trial failed. The first: {trials[0].error}")
    task = protocol.dataset.task
    best = max(scores, key=lambda number: oriented(task.metric, scores[number]))
    changes = [
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={json.dumps(value)}"
        for key, value in (trials[best].settings or {}).items()
    ]
    score = f"validation {task.selection_metric} {format_score(scores[best])}"
    note(f"Trial {best + 1} wins with {score}: {', '.join(changes) or 'the recipe as it is'}")
    return best
