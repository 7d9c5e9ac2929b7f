"""Train every split and seed of a plan, and skip those that are finished."""

from collections.abc import Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.datasets.catalog import OWN_DATA, dataset_entry, load_dataset
from zoo.datasets.dataset import Dataset, Split
from zoo.datasets.own.reading import split_table
from zoo.datasets.tasks.base import Scores
from zoo.datasets.tasks.classification import Classification
from zoo.experiment.assembly import Experiment
from zoo.experiment.checkpoint import Checkpoint, write_checkpoint
from zoo.experiment.folder import CHECKPOINT_FILE, RESULT_FILE, RUN_FILE, SPLIT_FILE, RunFolder
from zoo.experiment.origin import describe_data
from zoo.experiment.plan import Plan
from zoo.experiment.results import constant_scores, summarise
from zoo.experiment.transfer import Transfer
from zoo.nn.model import count_parameters
from zoo.storage.files import write_bytes, write_json
from zoo.storage.tables import csv_bytes
from zoo.system.console import listed, note, shown
from zoo.system.devices import choose_device, memory_advice
from zoo.trainers.loop import STATE_FILE, Trainer
from zoo.trainers.ranks import join_ranks
from zoo.trainers.scoring import diverged
from zoo.trainers.state import Position


def load_for(plan: Plan, data_dir: Path | None) -> Dataset:
    return load_dataset(plan.settings.dataset_name, data_dir=data_dir, **plan.settings.data.model_dump())


def digest_of(plan: Plan, dataset: Dataset) -> str | None:
    """A built-in dataset is known by its name and settings, and a user's by its content."""
    name = plan.settings.dataset_name
    return dataset.digest() if name == OWN_DATA or dataset_entry(name).kind is None else None


def run_plan(
    plan: Plan, device: str, out: Path | None, data_dir: Path | None, dataset: Dataset | None = None
) -> tuple[dict[str, Any], Path]:
    """The result, and the folder that holds it. Without a `dataset`, the plan's is loaded."""
    settings, chosen = plan.settings, choose_device(device)
    ranks = join_ranks(chosen)
    dataset = dataset or load_for(plan, data_dir)
    data_digest = digest_of(plan, dataset)
    folder = RunFolder(out or Path("runs", plan.folder_name(data_digest)))
    experiment = Experiment(settings, dataset, chosen, ranks)
    splits = range(len(dataset.splits)) if plan.splits == "all" else plan.splits
    if not all(len(dataset.split(number).train) and len(dataset.split(number).val) for number in splits):
        raise ZooError("A split has nothing to train or to validate on. Check the labels and the split.")
    start = Transfer(Checkpoint.open(name), experiment) if (name := settings.train.init_from) else None
    try:
        experiment.keep_steps_of(ranks.from_leader(partial(folder.claim, plan, data_digest, ranks.count)))
        if data_digest and len(dataset.splits) == 1:
            ranks.from_leader(partial(_save_split, folder, dataset))
        _introduce(plan, experiment, folder, start)
        runs, earlier = [], {}
        for key in product(splits, plan.seeds):
            earlier[key] = ranks.from_leader(partial(folder.finished_run, *key))
        for (split, seed), run in earlier.items():
            with memory_advice(experiment.memory_advice):
                runs.append(run or _train(plan, experiment, folder, start, split, seed))
            note(_describe(runs[-1], was_finished=run is not None))
            result = summarise(
                plan, experiment, [*runs, *filter(None, list(earlier.values())[len(runs) :])], data_digest
            )
            ranks.from_leader(partial(write_json, folder.path / RESULT_FILE, result))
    finally:
        folder.release()
    for warning in result["warnings"][len(dataset.warnings) :]:
        note(f"Warning: {warning}")
    return result, folder.path


def _save_split(folder: RunFolder, dataset: Dataset) -> None:
    path = folder.path / SPLIT_FILE
    if not any(folder.path.glob("split*-seed*/*.safetensors")):
        write_bytes(path, csv_bytes(split_table(dataset)))


def _introduce(plan: Plan, experiment: Experiment, folder: RunFolder, start: Transfer | None) -> None:
    settings, ranks = plan.settings, f" × {experiment.ranks.count} ranks" if experiment.ranks.count > 1 else ""
    recipe = f"recipe {plan.recipe}" if plan.recipe else "default settings"
    changed = f" with {', '.join(plan.modified)} changed" if plan.modified else ""
    note(f"{settings.dataset_name}: {experiment.dataset}")
    note(f"{settings.model_name}: {count_parameters(experiment.blank):,} parameters, {recipe}{changed}")
    if start:
        note(str(start))
    for warning in experiment.dataset.warnings:
        note(f"Warning: {warning}")
    note(f"Training in {experiment.mode} mode on {experiment.device}{ranks}, in {folder.path}")
    if experiment.first_ranks != experiment.ranks.count:
        note(f"It began with {experiment.first_ranks} × train.batch_size per step, which the ranks now share.")


def _train(
    plan: Plan, experiment: Experiment, folder: RunFolder, start: Transfer | None, number: int, seed: int
) -> dict[str, Any]:
    split, metric, place = experiment.dataset.split(number), experiment.dataset.metric, folder.of_run(number, seed)
    _note_unseen_classes(experiment.dataset, split)
    if experiment.ranks.leads:
        (place / RUN_FILE).unlink(missing_ok=True)  # that of a run that failed or lost its weights
    model = experiment.new_model(split, seed)
    if start:
        start.apply(model)
    source = experiment.source(model, split, seed)

    def facts(position: Position, scores: Mapping[str, Scores]) -> dict[str, Any]:
        scores = {"val": position.best_scores or {}, **scores}
        official = {part: scores.get(part, {}).get(metric) for part in ("val", "test")}
        run = {"split": number, "seed": seed, "metric": metric, "best_epoch": position.best_epoch}
        return {**run, **official, "scores": scores}

    def keep(weights: dict[str, Tensor], position: Position, scores: Mapping[str, Scores] | None = None) -> None:
        run = facts(position, scores or {}) | describe_data(experiment.dataset)
        write_checkpoint(place / CHECKPOINT_FILE, weights, plan, model.signature, run)

    trainer = Trainer(model, source, place, keep)
    position = trainer.fit(f"Split {number}, seed {seed}")
    parts = experiment.dataset.test_parts(split) | ({"train": split.train} if plan.settings.train.score_train else {})
    scores = source.evaluate(model, parts) if position.best_epoch else {}
    run: dict[str, Any] = facts(position, {part: found for part, found in scores.items() if not diverged(found)}) | {
        "status": "failed" if trainer.failed or any(map(diverged, scores.values())) else "finished",
        "epochs": position.epochs,
        "seconds": round(position.seconds, 2),
        "checkpoint": f"{place.name}/{CHECKPOINT_FILE}" if position.best_epoch else None,
        "ranks": experiment.first_ranks,
        "constant": constant_scores(experiment.dataset, split),
        "history": position.history,
    }

    def store() -> None:
        if position.best_epoch:
            keep(trainer.state.best_weights, position, run["scores"])
        folder.record_run(run)
        (place / STATE_FILE).unlink(missing_ok=True)

    experiment.ranks.from_leader(store)
    return run


def _note_unseen_classes(dataset: Dataset, split: Split) -> None:
    if isinstance(dataset.task, Classification):
        train, *others = (np.unique(dataset.labels[dataset.label_rows(part)]) for part in split)
        if unseen := [
            dataset.task.class_names[label] for label in np.setdiff1d(np.concatenate(others), train) if label >= 0
        ]:
            note(f"No training label has class {listed(unseen)}, which validation or test labels have.")


def _describe(run: Mapping[str, Any], was_finished: bool) -> str:
    label = f"Split {run['split']}, seed {run['seed']}"
    found = {part: scores.get(run["metric"]) for part, scores in run["scores"].items()}
    constants = {part: f" (constant {shown(c)})" for part, c in (run.get("constant") or {}).items() if c is not None}
    scores = (
        ", ".join(
            f"{part} {shown(value)}{constants.get(part, '')}" for part, value in found.items() if value is not None
        )
        or "no score"
    )
    if run["status"] == "failed":
        return (
            f"{label}: failed, as the outputs stopped being finite by epoch {run['epochs']} ({scores}). Lower train.lr."
        )
    when = "finished earlier" if was_finished else f"{run['seconds']:,.0f} s"
    return f"{label}: {scores} at epoch {run['best_epoch']} of {run['epochs']} ({when})"
