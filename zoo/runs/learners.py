"""Learners, which fit one model to one dataset. The AutoML layer adds one for baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from zoo.datasets.dataset import Dataset
from zoo.datasets.problem import Preprocessor
from zoo.datasets.splits import Split
from zoo.nn.model import Model, count_parameters
from zoo.nn.weights import ties_of
from zoo.recipes.settings import Plan
from zoo.runs.experiment import Devices, make_experiment
from zoo.runs.predictors.card import Card
from zoo.runs.predictors.loading import load_network
from zoo.runs.predictors.network import NetworkPredictor
from zoo.runs.predictors.predictor import Predictor
from zoo.runs.transfer import Transfer
from zoo.trainers.callbacks import Callback
from zoo.trainers.loop import Trainer
from zoo.trainers.state import Position, State
from zoo.utils import extensions
from zoo.utils.console import counted
from zoo.utils.devices import memory_advice
from zoo.utils.paths import CHECKPOINT_FILE
from zoo.utils.tensors import write_checkpoint

# A fit without a validation part checks on this many training items that its outputs are finite.
CHECKED_ITEMS = 32

Folds = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Fit:
    """A fitted model, and how its training went."""

    predictor: Predictor
    position: Position = field(default_factory=Position)
    """The epochs, the best of them and its validation scores. A baseline has only its seconds."""
    parameters: int | None = None
    failed: bool = False
    """Whether the outputs stopped being finite."""
    state: State | None = None
    """A network's final training state."""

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
    start: NetworkPredictor | None = None
    """The checkpoint that it starts from."""

    def describe(self) -> list[str]:
        """Return the lines that a run prints before it starts."""
        raise NotImplementedError

    def fit(self, split: Split, card: Card, folder: Path, callbacks: Sequence[Callback], val_folds: Folds) -> Fit:
        """Fit on the training part with the card's seed. `folder` may hold the state that a stopped fit resumes.

        A network also keeps the best weights for each of the `val_folds`, which divide the validation part.
        """
        raise NotImplementedError


def make_learner(plan: Plan, dataset: Dataset, encoder: Preprocessor, devices: Devices) -> Learner:
    if plan.settings.is_network:
        return NetworkLearner(plan, dataset, encoder, devices)
    return extensions.BaselineLearner(plan, dataset, devices)


class NetworkLearner(Learner):
    def __init__(self, plan: Plan, dataset: Dataset, encoder: Preprocessor, devices: Devices) -> None:
        settings = plan.settings
        self.experiment = experiment = make_experiment(settings, dataset, devices)
        self.parameters, self.device = count_parameters(experiment.blank), experiment.device
        self.reads_labels = settings.model.label_input or dataset.has_context
        self.start = plan.start or (load_network(settings.train.init_from) if settings.train.init_from else None)
        self._transfer = self.start and Transfer(self.start, experiment, encoder)

    def describe(self) -> list[str]:
        experiment, devices = self.experiment, self.experiment.devices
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

    def fit(self, split: Split, card: Card, folder: Path, callbacks: Sequence[Callback], val_folds: Folds) -> Fit:
        experiment = self.experiment
        if not len(split.val):
            split = split._replace(val=split.train[:CHECKED_ITEMS])
        with memory_advice(experiment.memory_advice):
            model = self.new_model(split, card.seed)
            card = card.updated(tied=ties_of(model))
            source = experiment.source(model, split, card.seed)
            trainer = Trainer(model, source, folder, [*callbacks, _KeepBest(card, folder / CHECKPOINT_FILE)], val_folds)
            trainer.state.split = card.split
            position = trainer.fit(f"{card.model}, split {card.split}, seed {card.seed}")
        predictor = NetworkPredictor(card=card, device=experiment.device, model=model, settings=experiment.settings)
        return Fit(predictor, position, count_parameters(model), trainer.failed, trainer.state)

    def new_model(self, split: Split, seed: int) -> Model:
        model = self.experiment.new_model(split, seed)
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
