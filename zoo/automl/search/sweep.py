"""``zoo sweep``: trials of one model, which never see a test part, and then the winner's run."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from zoo.automl.search.budgets import judge_trials
from zoo.automl.search.protocol import EvaluationProtocol
from zoo.automl.search.spaces import RANDOM_TRIALS, SearchSpace, Trial
from zoo.automl.search.trials import Trials
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.tasks.metrics import oriented
from zoo.recipes.settings import distinct_runs
from zoo.runs.experiment import Devices
from zoo.runs.folder import DEFAULT_PARENT, claimed, identity, plan_differences
from zoo.runs.jobs import Jobs, check_jobs
from zoo.runs.request import Request
from zoo.runs.result import Result
from zoo.runs.train import run_plan
from zoo.runs.workers import Workers
from zoo.utils.cache import digest
from zoo.utils.console import counted, format_score, note
from zoo.utils.devices import choose_device
from zoo.utils.errors import ZooError
from zoo.utils.files import write_bytes, write_record
from zoo.utils.formats import Record
from zoo.utils.paths import RECIPE_FILE, SWEEP_FILE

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
    base, problem, space = request.plan(), CustomProblem.of(request.problem), SearchSpace(request, search)
    design = {"search": space.describe(), "splits": _split_numbers(splits, request), "seed": base.seeds[0]}
    request.introduce()

    def differences(stored: Record) -> list[str]:
        changed = [f"it differs in its {key}" for key in design if stored[key] != design[key]]
        return plan_differences(base, problem, stored) or changed

    folder = out or DEFAULT_PARENT / f"sweep-{base.folder_name(digest(problem.custom_digest, design))}"
    new: Record = identity(base, problem.custom_digest) | design | {"trials": []}
    with claimed(folder, "sweep", new, differences, ["trial*", ".trial*", SWEEP_FILE]) as record:
        if record is not new:
            note(f"Resuming after {counted(sum(trial['status'] != 'running' for trial in record['trials']), 'trial')}.")
        trials = [Trial.model_validate(trial) for trial in record["trials"]]

        def save() -> None:
            write_record(folder / SWEEP_FILE, "sweep", record | {"trials": list(map(_entry, trials))})

        protocol = EvaluationProtocol.of_splits(problem, design["splits"], base.seeds[:1])
        most = min(count, RANDOM_TRIALS) * len(protocol.folds)
        place = device if base.settings.is_network else "cpu"
        chosen_jobs = Jobs.choose(jobs, place, problem, most, base.code_digest is not None, repeatable=True)
        with Workers(chosen_jobs, protocol, devices, folder) as workers:
            model = Trials(space, trials, protocol, workers, folder, save)
            judge_trials([model], count)
        save()
        for number in range(len(trials)):
            shutil.rmtree(model.folder(number), ignore_errors=True)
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


def _entry(trial: Trial) -> dict[str, Any]:
    """Describe a trial as ``sweep.json`` lists it. One that is running has all that it needs to go on."""
    if trial.error:
        return {"settings": trial.settings, "status": "failed", "val": None, "error": trial.error}
    if trial.val is not None:
        return {"settings": trial.settings, "status": "finished", "val": trial.val}
    return {"status": "running", **trial.model_dump(mode="json")}


def _best_trial(trials: Sequence[Trial], protocol: EvaluationProtocol) -> int:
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
