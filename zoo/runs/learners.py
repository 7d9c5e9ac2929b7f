"""The two kinds of model that can be fitted: networks and baselines."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from zoo.assembly import Devices, Experiment
from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset, Split
from zoo.datasets.own.encoder import Encoder
from zoo.datasets.tasks.base import Scores, is_labelled
from zoo.nn.model import Model, count_parameters
from zoo.nn.weights import ties_of
from zoo.predictors.baseline import BaselinePredictor
from zoo.predictors.card import Card
from zoo.predictors.loading import load_network
from zoo.predictors.network import NetworkPredictor
from zoo.predictors.predictor import Predictor
from zoo.recipes.settings import Plan, Settings
from zoo.registry import baseline_entry
from zoo.runs.transfer import Transfer
from zoo.storage.layout import CHECKPOINT_FILE
from zoo.storage.tensors import write_checkpoint
from zoo.system.console import counted
from zoo.system.deadline import check_deadline
from zoo.system.devices import memory_advice
from zoo.trainers.callbacks import Callback
from zoo.trainers.feed import feed
from zoo.trainers.halves import halves_of
from zoo.trainers.loop import Trainer
from zoo.trainers.state import Position, State

# A fit without a validation part checks on this many training items that its outputs are finite.
CHECKED_ITEMS = 32
MOST_TIMED_STEPS = 7
# Validating so many links or edges takes about as long as a step.
ROWS_PER_STEP = 15_000


class HeldOut(NamedTuple):
    """A network's predictions for the validation part and their scores, from epochs that other rows have picked."""

    predictions: np.ndarray
    scores: Scores


@dataclass(frozen=True)
class Fit:
    """A fitted model, and how its training went."""

    predictor: Predictor
    position: Position = field(default_factory=Position)
    """The epochs, the best of them and its validation scores. A baseline has only its seconds."""
    parameters: int | None = None
    failed: bool = False
    """Whether the outputs stopped being finite."""
    held_out: HeldOut | None = None

    @property
    def is_usable(self) -> bool:
        """Whether there is a model, which a network that failed before its first validation lacks."""
        return not self.failed or self.position.best_epoch is not None


class Learner:
    """A model with its settings, on one encoded dataset. Making one refuses what cannot work."""

    parameters: int | None = None
    device = torch.device("cpu")
    """Where it computes."""
    reads_labels = False
    """Whether known labels are among its inputs."""

    def describe(self) -> list[str]:
        """Return the lines that a run prints before it starts."""
        raise NotImplementedError

    def fit(self, split: Split, card: Card, folder: Path, callbacks: Sequence[Callback], holds_out: bool) -> Fit:
        """Fit on the training part with the card's seed. `folder` may hold the state that a stopped fit resumes.

        With `holds_out`, a fit that picks an epoch gets `Fit.held_out`.
        """
        raise NotImplementedError


def make_learner(plan: Plan, dataset: Dataset, encoder: Encoder, devices: Devices) -> Learner:
    if plan.settings.is_network:
        return NetworkLearner(plan, dataset, encoder, devices)
    if plan.own_code.loss or plan.own_code.callbacks:
        raise ZooError(f"{plan.settings.model_name} is no network, so it takes neither a loss nor callbacks.")
    return BaselineLearner(plan.settings, dataset, devices)


class BaselineLearner(Learner):
    def __init__(self, settings: Settings, dataset: Dataset, devices: Devices) -> None:
        self._settings, self._dataset = settings, dataset
        name = settings.model_name
        self._baseline = baseline_entry(name).baseline
        if dataset.ranks:
            raise ZooError(f"This dataset ranks links or configurations, which {name} does not. Use a network.")
        if reason := self._baseline.unsupported_reason(dataset):
            raise ZooError(f"{name} {reason}. Choose another model.")
        if settings.train.init_from or devices.ranks.count > 1:
            raise ZooError(f"{name} is no network, so it takes neither --init-from nor several ranks.")
        self.reads_labels = self._baseline.reads_labels(settings.model, dataset)
        dataset.check()

    def describe(self) -> list[str]:
        unused = [f"train.{key}" for key in self._settings.train.model_dump(exclude_defaults=True)]
        return [f"{self._settings.model_name} is no network, so it ignores {', '.join(unused)}."] if unused else []

    def fit(self, split: Split, card: Card, folder: Path, callbacks: Sequence[Callback], holds_out: bool) -> Fit:
        started, dataset = time.monotonic(), self._dataset.for_training(split.train, card.seed)
        rows = dataset.label_rows(split.train)
        rows = rows[is_labelled(dataset.labels[rows])]
        truth = dataset.task.truth(dataset.labels[rows])
        with memory_advice("Choose another model."):
            arrays = self._baseline(dataset).fit(rows, truth, self._settings.model, card.seed)
        predictor = BaselinePredictor(card=card, device=self.device, arrays=arrays)
        return Fit(predictor, Position(seconds=time.monotonic() - started))


class NetworkLearner(Learner):
    def __init__(self, plan: Plan, dataset: Dataset, encoder: Encoder, devices: Devices) -> None:
        settings = plan.settings
        self._experiment = experiment = Experiment(settings, dataset, devices)
        self.parameters, self.device = count_parameters(experiment.blank), experiment.device
        self.reads_labels = settings.model.label_input or experiment.has_rows
        start = plan.start or (load_network(settings.train.init_from) if settings.train.init_from else None)
        self._transfer = start and Transfer(start, experiment, encoder)
        self._earlier_rows = start and start.card.rows

    def describe(self) -> list[str]:
        experiment, devices = self._experiment, self._experiment.devices
        lines = [] if self._transfer is None else [str(self._transfer)]
        ranks = f" × {devices.ranks.count} ranks" if devices.ranks.count > 1 else ""
        lines.append(f"Training in {experiment.mode} mode on {self.device}{ranks}")
        if self.device != devices.device:
            lines.append(
                f"Its layers compute with DGL's own kernels, which need a CUDA build of DGL for {devices.device}."
            )
        if devices.first_ranks != devices.ranks.count:
            lines.append(f"It began on {counted(devices.first_ranks, 'rank')}, whose steps the ranks now share.")
        return lines

    def fit(self, split: Split, card: Card, folder: Path, callbacks: Sequence[Callback], holds_out: bool) -> Fit:
        experiment = self._experiment
        halves = halves_of(experiment.dataset, split.val) if holds_out else {}
        if card.rows and self._earlier_rows:
            card = card.updated(rows=card.rows.after(self._earlier_rows))
        if not len(split.val):
            split = split._replace(val=split.train[:CHECKED_ITEMS])
        with memory_advice(experiment.memory_advice):
            model = self._new_model(split, card.seed)
            card = card.updated(tied=ties_of(model))
            source = experiment.source(model, split, card.seed)
            trainer = Trainer(model, source, folder, [*callbacks, _KeepBest(card, folder / CHECKPOINT_FILE)], halves)
            trainer.state.split = card.split
            position = trainer.fit(f"{card.model}, split {card.split}, seed {card.seed}")
            found = trainer.held_out()
        held_out = found and HeldOut(experiment.dataset.task.predictions(found[0]), found[1])
        predictor = NetworkPredictor(card=card, device=experiment.device, model=model, settings=experiment.settings)
        return Fit(predictor, position, count_parameters(model), trainer.failed, held_out)

    def seconds_per_epoch(self, split: Split, patience: float) -> float:
        """Estimate the time of an epoch with its validation, from a few steps that take about `patience` seconds."""
        experiment = self._experiment
        times: list[float] = []
        with torch.random.fork_rng([]), memory_advice(experiment.memory_advice):
            model = self._new_model(split, 0)
            source = experiment.source(model, split, 0)
            trainer = Trainer(model, source, Path())
            with closing(feed(source, 0)) as steps:
                for _ in range(min(MOST_TIMED_STEPS, experiment.settings.train.epochs * source.steps_per_epoch)):
                    check_deadline()
                    started = time.monotonic()
                    trainer.update(steps)
                    float(trainer.state.loss_sums[0])  # waits for the device
                    times.append(time.monotonic() - started)
                    if len(times) > 1 and sum(times) > patience:
                        break
        validation = 0.5 if experiment.dataset.is_one_graph else 0.8 * len(split.val) / len(split.train)
        if experiment.has_rows:
            validation = len(experiment.dataset.label_rows(split.val)) / ROWS_PER_STEP / source.steps_per_epoch
        validation /= experiment.settings.train.eval_every
        return float(np.mean(times[1:] or times)) * source.steps_per_epoch * (1 + validation)

    def _new_model(self, split: Split, seed: int) -> Model:
        model = self._experiment.new_model(split, seed)
        if self._transfer:
            self._transfer.apply(model)
        return model


class _KeepBest(Callback):
    """Stores the best weights so far whenever the state is saved, so that an unfinished run can predict."""

    def __init__(self, card: Card, path: Path) -> None:
        self._card, self._path = card, path

    def on_save(self, state: State) -> None:
        position = state.position
        if position.best_scores is not None:
            card = self._card.with_scores(position.best_epoch, {"val": position.best_scores})
            tensors, record = card.stored()
            write_checkpoint(self._path, tensors | state.best_weights, record)
