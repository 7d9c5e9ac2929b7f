"""Fitting one model on one split. Runs, sweeps and comparisons all fit through here.

In a recipe with stages, each stage starts from the best weights of the one before. The last trains in the run's own
folder. Each earlier one has a subfolder, such as ``stage1``, so that a stopped run resumes in the stage where it was.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from zoo.datasets.dataset import Dataset
from zoo.datasets.problem import Preprocessor, Problem, encode, load_problem
from zoo.datasets.splits import Split
from zoo.datasets.tasks.base import Scores
from zoo.nn.weights import frozen_in
from zoo.recipes.settings import Plan, Settings
from zoo.runs.experiment import Devices
from zoo.runs.learners import Fit, Folds, Learner, make_learner
from zoo.runs.predictors.card import Card
from zoo.runs.predictors.loading import load_network
from zoo.runs.predictors.network import NetworkPredictor
from zoo.trainers.callbacks import Callback
from zoo.utils.console import format_score, note
from zoo.utils.files import read_record, write_record
from zoo.utils.paths import CHECKPOINT_FILE, RUN_FILE, STATE_FILE


@dataclass(frozen=True)
class Fitting:
    """One fit of a `plan` to the training part of `split`, which is split `number` of the problem or a fold of it."""

    plan: Plan
    problem: Problem
    split: Split
    number: int
    seed: int
    devices: Devices
    folder: Path
    """Where a network keeps its training state."""
    callbacks: Sequence[Callback] = ()

    def run(self) -> Fit:
        """Return the fit of the last stage, or of the first that fails. Its seconds are those of all stages."""
        plan, ranks = self.plan, self.devices.ranks
        start, seconds = plan.start, 0.0
        for number, settings in enumerate(plan.earlier_stages, 1):
            place = self.folder / f"stage{number}"
            finished = ranks.from_leader(partial(_finished_stage, place))
            if finished is None:
                fitted = self._of_stage(settings, start, place)._fit()
                ranks.from_leader(partial(_close_stage, place, fitted))
                if fitted.failed:
                    return fitted
                assert isinstance(fitted.predictor, NetworkPredictor)
                finished = fitted.predictor, fitted.position.seconds
            start, stage_seconds = finished
            seconds += stage_seconds
            if plan.start is not None:  # a checkpoint does not say which weights the user has frozen
                _freeze_like(start, plan.start)
            score = "no score" if start.card.val is None else f"val {format_score(start.card.val)}"
            note(f"Stage {number} of {len(plan.earlier_stages) + 1}: {score} ({stage_seconds:,.0f} s)")
        fitted = self._of_stage(plan.settings, start, self.folder)._fit()
        fitted.position.seconds += seconds
        return fitted

    def validation_scores(self, fitted: Fit) -> Scores:
        """Score a usable fit on the validation part. A network has these scores from training."""
        parts = {"val": self.split.val}
        return fitted.position.best_scores or fitted.predictor.scores(self.problem, self.split, parts)["val"]

    def scores(self, fitted: Fit, parts: Mapping[str, np.ndarray]) -> dict[str, Scores]:
        """Score a usable fit on the validation part and on the named `parts`."""
        found = fitted.predictor.scores(self.problem, self.split, parts, self.devices.ranks)
        return {"val": self.validation_scores(fitted), **found}

    def _of_stage(self, settings: Settings, start: NetworkPredictor | None, folder: Path) -> Self:
        stage = replace(self, plan=replace(self.plan, settings=settings, start=start), folder=folder)
        if settings.data == self.plan.settings.data:
            return stage
        problem = load_problem(settings.dataset_name, settings.data, self.plan.data_dir)
        return replace(stage, problem=problem, split=problem.dataset.split(self.number))

    def _fit(self) -> Fit:
        """Fit the preprocessing and then the model, which gets no label outside the training and validation parts."""
        train, val, test = self.split
        preprocessor, dataset = encode(self.problem, train)
        visible = dataset.without_labels_outside(np.concatenate([train, val]))
        learner = make_learner(self.plan, visible, preprocessor, self.devices)
        card = self._card(preprocessor, learner)
        return learner.fit(Split(train, val, test[:0]), card, self.folder, self.callbacks, self._val_folds(visible))

    def _card(self, preprocessor: Preprocessor, learner: Learner) -> Card:
        return Card.describe(self.plan, self.problem, preprocessor, self.number, self.seed)

    def _val_folds(self, dataset: Dataset) -> Folds:
        return {}


def _finished_stage(place: Path) -> tuple[NetworkPredictor, float] | None:
    """Return the network that a stage has left and the seconds that it took, if it has finished."""
    if not ((place / RUN_FILE).exists() and (place / CHECKPOINT_FILE).exists()):
        return None
    return load_network(place / CHECKPOINT_FILE), read_record(place / RUN_FILE, "run record")["seconds"]


def _close_stage(place: Path, fitted: Fit) -> None:
    """Store a stage's checkpoint, and then the record that marks it as finished. A failed stage starts anew."""
    predictor, position = fitted.predictor, fitted.position
    if not fitted.failed:
        predictor.card = predictor.card.with_scores(position.best_epoch, {"val": position.best_scores or {}})
        predictor.store(place / CHECKPOINT_FILE)
        record = {"seconds": position.seconds, "best_epoch": position.best_epoch, "history": position.history}
        write_record(place / RUN_FILE, "run record", record)
    (place / STATE_FILE).unlink(missing_ok=True)


def _freeze_like(network: NetworkPredictor, first: NetworkPredictor) -> None:
    frozen = set(frozen_in(first.model))
    for name, parameter in network.model.named_parameters():
        parameter.requires_grad_(name not in frozen)
