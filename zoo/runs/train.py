"""``zoo run``: a fit for each split and seed of a plan. Those that have finished are skipped."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch

from zoo.datasets.dataset import Dataset
from zoo.datasets.problem import Problem, encode
from zoo.datasets.splits import Split
from zoo.datasets.tasks.base import UserMetric
from zoo.recipes.settings import Plan, UserCode
from zoo.runs.experiment import Devices
from zoo.runs.fit import Fitting
from zoo.runs.folder import DEFAULT_PARENT, RunFolder
from zoo.runs.jobs import Jobs, check_jobs
from zoo.runs.learners import Learner, make_learner
from zoo.runs.predictors.evaluation import constant_scores, constant_warnings
from zoo.runs.provenance import hardware, versions
from zoo.runs.request import Request
from zoo.runs.result import Result, Run
from zoo.runs.workers import Workers
from zoo.trainers.callbacks import TensorBoardLog, as_callback
from zoo.trainers.ranks import join_ranks
from zoo.trainers.source import diverged
from zoo.utils import extensions
from zoo.utils.console import format_score, listed, note, warn
from zoo.utils.devices import choose_device
from zoo.utils.errors import ZooError
from zoo.utils.paths import CHECKPOINT_FILE, RUN_FILE, STATE_FILE


def run_request(request: Request, device: str, out: Path | None, jobs: int | None = None) -> tuple[Result, Path]:
    """Train or resume. Return the result and its folder."""
    choose_device(device)
    check_jobs(jobs)
    plan = request.plan()
    request.introduce()
    return run_plan(plan, with_user_code(request.problem, plan.user_code), device, out, jobs)


def run_plan(
    plan: Plan, problem: Problem, device: str, out: Path | None, jobs: int | None, repeatable: bool = False
) -> tuple[Result, Path]:
    """Fit every split and seed of `plan` that its folder lacks. Return the result and the folder."""
    dataset, chosen = problem.dataset, choose_device(device)
    ranks = join_ranks(chosen)
    devices = Devices(chosen, ranks, ranks.count)
    splits = range(len(dataset.splits)) if plan.splits == "all" else plan.splits
    if not all(len(dataset.split(number).train) and len(dataset.split(number).val) for number in splits):
        causes = " ".join(dataset.warnings)
        raise ZooError(
            f"A split has nothing to train or to validate on. Check the labels and the split. {causes}".strip()
        )
    learner = _learner(plan, problem, splits[0], devices)
    folder = RunFolder(out or DEFAULT_PARENT / plan.folder_name(problem.custom_digest))
    with ExitStack() as stack:
        stack.callback(dataset.memo.clear)
        first_ranks = ranks.from_leader(lambda: stack.enter_context(folder.claimed(plan, problem, ranks.count)))
        if first_ranks != ranks.count:
            devices = replace(devices, first_ranks=first_ranks)
            learner = _learner(plan, problem, splits[0], devices)
        _introduce(plan, dataset, learner, folder.path)
        runs = {key: ranks.from_leader(partial(folder.finished_run, *key)) for key in product(splits, plan.seeds)}
        missing = [key for key, finished in runs.items() if finished is None]
        chosen_jobs = _jobs(plan, problem, len(missing), device, devices, jobs, repeatable)
        workers = stack.enter_context(Workers(chosen_jobs, (plan, problem, folder), devices, folder.path))
        pending = {key: workers.submit(_run, *key) for key in missing}
        for key, finished in runs.items():
            run = runs[key] = finished or workers.result(pending[key])
            note(_describe(run, dataset.task.official_metric, was_finished=finished is not None))
            result = _result(plan, problem, list(filter(None, runs.values())), learner)
            ranks.from_leader(partial(result.write, folder.path))
    for warning in result.warnings[len(dataset.warnings) :]:
        warn(warning)
    return result, folder.path


def _jobs(
    plan: Plan, problem: Problem, runs: int, device: str, devices: Devices, asked: int | None, repeatable: bool
) -> Jobs:
    has_ranks = devices.ranks.count > 1 or devices.first_ranks > 1
    if has_ranks or plan.user_code.callbacks:
        if (asked or 1) > 1:
            reason = "Ranks share each fit" if has_ranks else "A callback lives in this process"
            raise ZooError(f"{reason}, so the runs come one after another. Leave out --jobs.")
        return Jobs((device,), torch.get_num_threads())
    device = device if plan.settings.is_network else "cpu"
    return Jobs.choose(asked, device, problem, runs, plan.code_digest is not None, repeatable)


def _learner(plan: Plan, problem: Problem, split: int, devices: Devices) -> Learner:
    """Make the learner of one split, which refuses what cannot work before a folder is made."""
    encoder, dataset = encode(problem, problem.dataset.split(split).train)
    return make_learner(plan, dataset, encoder, devices)


def _run(shared: tuple[Plan, Problem, RunFolder], devices: Devices, number: int, seed: int) -> Run:
    """Fit and score one split with one seed, and store its checkpoint and its record."""
    plan, problem, folder = shared
    dataset, ranks = problem.dataset, devices.ranks
    split, place = dataset.split(number), folder.of_run(number, seed)
    _note_unseen_classes(dataset, split)
    if ranks.leads:
        (place / RUN_FILE).unlink(missing_ok=True)  # that of a run that failed or lost its weights
    callbacks = list(map(as_callback, plan.user_code.callbacks))
    kind = extensions.CustomFitting if dataset.is_custom else Fitting
    fitting = kind(plan, problem, split, number, seed, devices, place, [TensorBoardLog(), *callbacks])
    fitted, parts = fitting.run(), dataset.test_parts(split)
    if plan.settings.train.score_train:
        parts["train"] = split.train
    scores = fitting.scores(fitted, parts) if fitted.is_usable else {"val": {}}
    finite = {part: found for part, found in scores.items() if not diverged(found)}
    predictor, position = fitted.predictor, fitted.position
    predictor.card = predictor.card.with_scores(position.best_epoch, finite)
    metric = dataset.task.official_metric
    run = Run(
        split=number,
        seed=seed,
        status="failed" if fitted.failed or len(finite) < len(scores) else "finished",
        val=finite.get("val", {}).get(metric),
        test=finite.get("test", {}).get(metric),
        best_epoch=position.best_epoch,
        epochs=position.epochs,
        seconds=round(position.seconds, 2),
        checkpoint=f"{place.name}/{CHECKPOINT_FILE}" if fitted.is_usable else None,
        scores=finite,
        ranks=devices.first_ranks,
        constant=None if dataset.task.user_metric else constant_scores(predictor.card.encode(problem), split),
    )

    def store() -> None:
        if fitted.is_usable:
            predictor.store(place / CHECKPOINT_FILE)
        folder.record_run(run, dataset.metric, position.history)
        (place / STATE_FILE).unlink(missing_ok=True)
        for callback in callbacks:
            callback.on_end(run.model_dump(mode="json"))

    ranks.from_leader(store)
    return run


def _result(plan: Plan, problem: Problem, runs: list[Run], learner: Learner) -> Result:
    dataset = problem.dataset
    scores = [({"val": run.val, "test": run.test}, run.constant or {}) for run in runs if run.status == "finished"]
    return Result(
        model=plan.settings.model_name,
        dataset=plan.settings.dataset_name,
        recipe=plan.recipe,
        modified=plan.modified,
        trials=plan.trials,
        files=dict(problem.files),
        plugins=plan.plugins,
        own_code=plan.user_code.names,
        metric=dataset.task.official_metric,
        parameters=learner.parameters,
        runs=tuple(runs),
        warnings=(*dataset.warnings, *constant_warnings(dataset.metric, scores)),
        official_splits=len(dataset.splits),
        protocol_changes=dataset.protocol_changes,
        data_digest=problem.custom_digest,
        settings=plan.settings.groups(),
        earlier_stages=tuple(stage.groups() for stage in plan.earlier_stages),
        versions=versions(has_molecules=dataset.smiles is not None),
        hardware=hardware(learner.device),
    )


def _introduce(plan: Plan, dataset: Dataset, learner: Learner, folder: Path) -> None:
    settings = plan.settings
    size = "" if learner.parameters is None else f"{learner.parameters:,} parameters, "
    recipe = f"recipe {plan.recipe}" if plan.recipe else "default settings"
    changed = f" with {', '.join(plan.modified)} changed" if plan.modified else ""
    note(f"{settings.dataset_name}: {dataset}")
    note(f"{settings.model_name}: {size}{recipe}{changed}, in {folder}")
    for warning in dataset.warnings:
        warn(warning)
    for line in learner.describe():
        note(line)


def _note_unseen_classes(dataset: Dataset, split: Split) -> None:
    if dataset.task.has_classes:
        train, val, test = (np.unique(dataset.labels_of(part)) for part in split)
        unseen = np.setdiff1d(np.union1d(val, test), [*train, -1])
        if len(unseen):
            names = [dataset.task.class_names[label] for label in unseen]
            note(f"No training label has class {listed(names)}, which validation or test labels have.")


def _describe(run: Run, metric: str, was_finished: bool) -> str:
    texts = []
    for part, scores in run.scores.items():
        score, constant = scores.get(metric), (run.constant or {}).get(part)
        if score is not None:
            beside = "" if constant is None else f" (constant {format_score(constant)})"
            texts.append(f"{part} {format_score(score)}{beside}")
    label, found = f"Split {run.split}, seed {run.seed}", ", ".join(texts) or "no score"
    if run.status == "failed":
        return f"{label}: failed, as the outputs stopped being finite by epoch {run.epochs} ({found}). Lower train.lr."
    epoch = f" at epoch {run.best_epoch} of {run.epochs}" if run.best_epoch else ""
    return f"{label}: {found}{epoch} ({'finished earlier' if was_finished else f'{run.seconds:,.0f} s'})"


def with_user_code(problem: Problem, code: UserCode) -> Problem:
    if not code.deciding:
        return problem
    metric = None if code.metric is None else _user_metric(code, problem.dataset)
    return problem.with_dataset(task=replace(problem.dataset.task, user_loss=code.loss, user_metric=metric))


def _user_metric(code: UserCode, dataset: Dataset) -> UserMetric:
    """Wrap the user's metric. Unless it says whether higher is better, try it on right and on wrong answers."""
    assert code.metric is not None
    if not dataset.task.has_table:
        raise ZooError("This dataset ranks links or configurations, and keeps its own metric. Leave out metric.")
    task, name = dataset.task, code.names["metric"]
    metric = UserMetric(f"own-{name}" if name in ("loss", task.metric) else name, code.metric)
    if (said := getattr(code.metric, "higher_is_better", None)) is not None:
        return metric._replace(higher_is_better=bool(said))
    labels = dataset.labels_of(dataset.splits[0].val)
    truth = np.nan_to_num(task.truth(labels))
    answers: tuple[np.ndarray, ...] = (
        truth,
        np.random.default_rng(0).permutation(truth),
        np.tile(truth.mean(0), (len(truth), 1)),
    )
    if not task.is_continuous:
        answers = tuple(0.01 + 0.98 * answer for answer in answers)
    logits = (torch.from_numpy(answer).logit() if task.finds_links else task.outputs_for(answer) for answer in answers)
    right, *wrong = (metric(*task.for_user_code(found.float(), dataset.as_tensor(labels))) for found in logits)
    signs = {np.sign(right - score) for score in wrong if right is not None and score is not None} - {0}
    if len(signs) != 1:
        raise ZooError(f"It is unclear whether a higher {name} is better. Set {name}.higher_is_better = True or False.")
    return metric._replace(higher_is_better=signs == {1})
