"""What a fit needs on custom data or in a comparison: baselines, a record of the seen items, and cross-fitting.

The best of many epochs is partly the luckiest, so its validation score is biased upwards. With cross-fitting, each of
two folds of the validation part selects an epoch too, and is scored with the weights that the other fold has selected.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from zoo.automl.predictors.models import BaselinePredictor
from zoo.automl.predictors.seen_items import SeenItems
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.dataset import Dataset
from zoo.datasets.problem import Preprocessor
from zoo.datasets.splits import Split
from zoo.datasets.tasks.base import Scores, is_labelled
from zoo.models.registry import baseline_entry
from zoo.recipes.settings import Plan
from zoo.runs.experiment import Devices
from zoo.runs.fit import Fitting
from zoo.runs.learners import Fit, Folds, Learner
from zoo.runs.predictors.card import Card
from zoo.trainers.callbacks import Callback
from zoo.trainers.ranks import Ranks
from zoo.trainers.source import score
from zoo.trainers.state import Position
from zoo.utils.cache import digest
from zoo.utils.devices import memory_advice
from zoo.utils.errors import ZooError

VAL_FOLDS = ("val-first-half", "val-second-half")


@dataclass(frozen=True)
class CustomFitting(Fitting):
    cross_fits: bool = True
    whole: Split | None = None
    """The split whose items the model records as seen; by default `split`."""

    def validation_scores(self, fitted: Fit) -> Scores:
        outputs = self.cross_fitted_outputs(fitted)
        if outputs is None or fitted.state is None:
            return super().validation_scores(fitted)
        context = fitted.state.source.context
        targets = context.dataset.as_tensor(context.dataset.labels_of(self.split.val))
        return score(context.dataset.task, context.loss, [(outputs, targets)], Ranks())

    def scores(self, fitted: Fit, parts: Mapping[str, np.ndarray]) -> dict[str, Scores]:
        """Also fit the decision threshold to the validation part, if the task has one. Then score the `parts`."""
        predictor, dataset, val = fitted.predictor, self.problem.dataset, self.split.val
        val_scores, offsets = self.validation_scores(fitted), dataset.task.offsets
        if getattr(dataset.task, "shares", ()):
            predictions = predictor.predict_parts(self.problem, self.split, {"val": val})["val"]
            offsets = dataset.task.fitted_to(predictions, dataset.labels_of(val)).offsets
        is_cross_fitted = bool(offsets or (fitted.state and fitted.state.fold_weights))
        predictor.card = predictor.card.updated(offsets=offsets, val_is_held_out=is_cross_fitted)
        return {"val": val_scores, **predictor.scores(self.problem, self.split, parts, self.devices.ranks)}

    def cross_fitted_outputs(self, fitted: Fit) -> Tensor | None:
        """Return a network's outputs for the validation part, each fold's with the other fold's best weights."""
        state = fitted.state
        if state is None or len(state.fold_weights) < len(VAL_FOLDS):
            return None
        dataset, outputs = state.source.context.dataset, []
        folds = self._val_folds(dataset)
        for items, other in zip(folds.values(), reversed(VAL_FOLDS), strict=True):
            state.model.load_state_dict(state.fold_weights[other])
            outputs += [batch.cpu() for batch, _ in state.source.predict(state.model, items)]
        state.model.load_state_dict(state.best_weights)
        rows = dataset.label_rows(np.concatenate(list(folds.values())))
        return torch.cat(outputs)[pd.Index(rows).get_indexer(dataset.label_rows(self.split.val))]

    def _card(self, preprocessor: Preprocessor, learner: Learner) -> Card:
        card, problem = super()._card(preprocessor, learner), CustomProblem.of(self.problem)
        dataset, split = preprocessor.transform(problem), self.whole or self.split
        if not dataset.is_custom:
            return card
        seen = dataset.memo.get("seen items", (dataset, digest(*split)), lambda: SeenItems.of(problem, dataset, split))
        if learner.reads_labels and not dataset.task.finds_links:
            seen = seen.with_labels(dataset, split)
        if learner.start and learner.start.card.seen:
            seen = seen.after(learner.start.card.seen)
        return card.updated(seen=seen, reads_labels=learner.reads_labels)

    def _val_folds(self, dataset: Dataset) -> Folds:
        return two_folds(dataset, self.split.val) if self.cross_fits else {}


def two_folds(dataset: Dataset, val: np.ndarray) -> dict[str, np.ndarray]:
    """Halve a validation part, with each class in both folds and each group in one. One item gives no folds."""
    groups = val if dataset.groups is None else dataset.groups[val]
    labels = dataset.labels_of(val)
    has_classes = labels.shape == val.shape
    order = np.argsort(labels, kind="stable") if has_classes else np.arange(len(val))
    is_first = np.empty(len(val), bool)
    is_first[order] = pd.factorize(groups[order])[0] % 2 == 0
    if is_first.all():  # one group
        is_first[order[1::2]] = False
    return {} if is_first.all() else dict(zip(VAL_FOLDS, (val[is_first], val[~is_first]), strict=True))


class BaselineLearner(Learner):
    def __init__(self, plan: Plan, dataset: Dataset, devices: Devices) -> None:
        settings = plan.settings
        self._settings, self._dataset = settings, dataset
        name = settings.model_name
        self._baseline = baseline_entry(name).baseline
        if not dataset.task.has_table:
            raise ZooError(f"This dataset ranks links or configurations, which {name} does not. Use a network.")
        if reason := self._baseline.unsupported_reason(dataset):
            raise ZooError(f"{name} {reason}. Choose another model.")
        if plan.user_code.loss or plan.user_code.callbacks:
            raise ZooError(f"{name} is no network, so it takes neither a loss nor callbacks.")
        if settings.train.init_from or devices.ranks.count > 1:
            raise ZooError(f"{name} is no network, so it takes neither --init-from nor several ranks.")
        self.reads_labels = self._baseline.reads_labels(settings.model, dataset)
        dataset.check()

    def describe(self) -> list[str]:
        unused = [f"train.{key}" for key in self._settings.train.model_dump(exclude_defaults=True)]
        return [f"{self._settings.model_name} is no network, so it ignores {', '.join(unused)}."] if unused else []

    def fit(self, split: Split, card: Card, folder: Path, callbacks: Sequence[Callback], val_folds: Folds) -> Fit:
        started, dataset = time.monotonic(), self._dataset.for_training(split.train, card.seed)
        rows = dataset.label_rows(split.train)
        rows = rows[is_labelled(dataset.labels[rows])]
        truth = dataset.task.truth(dataset.labels[rows])
        with memory_advice("Choose another model."):
            arrays = self._baseline(dataset).fit(rows, truth, self._settings.model, card.seed)
        predictor = BaselinePredictor(card=card, device=self.device, arrays=arrays)
        return Fit(predictor, Position(seconds=time.monotonic() - started))
