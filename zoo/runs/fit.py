"""Fitting one model on one split. Runs, sweeps and comparisons all fit through here."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.assembly import Devices
from zoo.datasets.dataset import Split
from zoo.datasets.own.encoder import encode
from zoo.datasets.own.read import read_problem
from zoo.datasets.problem import Problem
from zoo.datasets.tasks.base import Scores
from zoo.datasets.tasks.classification import Classification
from zoo.predictors.card import Card
from zoo.predictors.rows import KnownRows
from zoo.recipes.settings import Plan
from zoo.runs.learners import Fit, make_learner
from zoo.runs.stages import fit_in_stages
from zoo.storage.cache import digest
from zoo.trainers.callbacks import Callback


def fit(
    plan: Plan,
    problem: Problem,
    split: Split,
    number: int,
    seed: int,
    devices: Devices,
    folder: Path,
    callbacks: Sequence[Callback] = (),
    holds_out: bool = False,
    whole: Split | None = None,
) -> Fit:
    """Fit an encoder and then a model to the training part of `split`, which is split `number` or a fold of it.

    The learner gets no label outside the training and the validation part. A network keeps its state in `folder`.
    On a user's own data, or with `holds_out`, its validation score is apart from the choice of its epoch. The model
    records the parts of `whole`, by default those of `split`, as the rows that it knows.
    """

    def fit_stage(stage: Plan, place: Path) -> Fit:
        if stage.settings.data == plan.settings.data:
            return _fit_one_stage(stage, problem, split, number, seed, devices, place, callbacks, holds_out, whole)
        other = read_problem(stage.settings.dataset_name, stage.settings.data, stage.data_dir)
        return _fit_one_stage(stage, other, other.dataset.split(number), number, seed, devices, place, callbacks)

    return fit_in_stages(plan, fit_stage, folder, devices.ranks)


def _fit_one_stage(
    plan: Plan,
    problem: Problem,
    split: Split,
    number: int,
    seed: int,
    devices: Devices,
    folder: Path,
    callbacks: Sequence[Callback],
    holds_out: bool = False,
    whole: Split | None = None,
) -> Fit:
    encoder, dataset = encode(problem, split.train)
    visible = dataset.without_labels_outside(np.concatenate([split.train, split.val]))
    learner = make_learner(plan, visible, encoder, devices)
    card = Card.describe(plan, problem, encoder, number, seed)
    if dataset.is_own:
        known = whole or split
        card = card.updated(
            rows=dataset.memo.get("rows", (dataset, digest(*known)), lambda: KnownRows.of(problem, dataset, known))
        )
    if card.rows is not None and learner.reads_labels and not problem.was_begun_earlier:
        rows = card.rows if dataset.task.kind == "links" else card.rows.with_labels(dataset, whole or split)
        card = card.updated(reads_labels=True, rows=rows)
    holds_out = (holds_out or dataset.is_own) and not problem.was_begun_earlier
    return learner.fit(split._replace(test=split.test[:0]), card, folder, callbacks, holds_out)


def validation_scores(fitted: Fit, problem: Problem, split: Split) -> Scores:
    """Score a fit on the validation part. A network has these scores from training."""
    if not fitted.is_usable:
        return {}
    if fitted.held_out:
        return fitted.held_out.scores
    return fitted.position.best_scores or fitted.predictor.scores(problem, split, {"val": split.val})["val"]


def fit_choice(fitted: Fit, problem: Problem, split: Split) -> None:
    """Fit how the model chooses a class to its predictions for the validation part, if the task asks for that."""
    predictor, dataset = fitted.predictor, problem.dataset
    offsets: tuple[float, ...] = ()
    if isinstance(dataset.task, Classification) and dataset.task.shares:
        predictions = predictor.predict_parts(problem, split, {"val": split.val})["val"]
        offsets = dataset.task.fitted_to(predictions, dataset.labels_of(split.val)).offsets
    predictor.card = predictor.card.updated(offsets=offsets, val_is_held_out=bool(offsets or fitted.held_out))
