"""A fitted network."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from zoo.assembly import Devices, Experiment
from zoo.core.errors import ZooError
from zoo.datasets.dataset import Split
from zoo.datasets.own.adapters.base import LabelUse
from zoo.datasets.problem import Problem
from zoo.datasets.tasks.base import Scores
from zoo.datasets.tasks.ranking import ConfigRanking, RankingDataset
from zoo.nn.model import Model, head_inputs
from zoo.nn.weights import tie, weights_digest
from zoo.predictors.card import Card
from zoo.predictors.known_labels import in_order, passes, shown_to
from zoo.predictors.parts import split_number
from zoo.predictors.predictor import Predictor, Query
from zoo.predictors.shapes import check_depths, shape_mismatch
from zoo.recipes.settings import Settings
from zoo.registry import build_model
from zoo.storage.cache import concatenate
from zoo.system.console import track
from zoo.system.devices import memory_advice, usable_device
from zoo.trainers.options import TrainOptions
from zoo.trainers.ranks import Ranks
from zoo.trainers.scoring import score


@dataclass(eq=False, repr=False, kw_only=True)
class NetworkPredictor(Predictor):
    """`model` moves to the device when it is first used."""

    model: Model
    settings: Settings

    @classmethod
    def restore(cls, card: Card, weights: Mapping[str, Tensor], device: torch.device, path: Path) -> Self:
        """Build the network of a checkpoint, once its settings are known to describe its weights."""
        check_depths(card.settings["model"], path)
        try:
            settings = Settings.parse(card.model, card.dataset, card.settings)
        except ZooError as error:
            hint = "If you registered it yourself, register it first, or pass --plugin."
            raise ZooError(f"{path}: {error} {hint}") from None
        if fault := shape_mismatch(settings, card.signature, weights):
            raise ZooError(f"The record of the checkpoint {path} does not fit its weights: {fault}.")
        with torch.random.fork_rng([]):
            model = build_model(card.model, settings.model, card.signature)
        tie(model, card.tied)
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            raise ZooError(f"The weights in {path} do not fit its model. {error}") from error
        device = usable_device(device, model.requirements().dgl is not None)
        return cls(card=card, device=device, model=model.eval(), settings=settings)

    @property
    def is_untrained(self) -> bool:
        """Whether it is a user's module that is as `zoo.create_model` made it."""
        return self.model.card is None and not self.card.tied and weights_digest(self.model) == self.model.given_digest

    @property
    def label_use(self) -> LabelUse:
        if self.reads_labels:
            return "optional"
        return "required" if self.settings.model.label_input else "ignored"

    def predictions(self, problem: Problem, split: Split, items: np.ndarray) -> np.ndarray:
        experiment = self._experiment(problem)
        return experiment.dataset.task.predictions(self._outputs(experiment, split, items)[0])

    def scores(
        self, problem: Problem, split: Split, parts: Mapping[str, np.ndarray], ranks: Ranks | None = None
    ) -> dict[str, Scores]:
        experiment = self._experiment(problem, ranks)
        dataset = experiment.dataset

        def score_part(name: str) -> Scores:
            outputs = self._outputs(experiment, shown_to(name, split), parts[name])[0]
            loss = dataset.task.chosen_loss(experiment.settings.train.loss)
            return score(dataset.task, loss, [(outputs, dataset.as_tensor(dataset.labels_of(parts[name])))], Ranks())

        if self.reads_labels:
            return experiment.ranks.from_leader(lambda: {name: score_part(name) for name in parts})
        with memory_advice(experiment.memory_advice):
            return experiment.source(self.model, split, 0, trains=False).evaluate(self.model, parts)

    def embeddings(self, problem: Problem, split: Split) -> np.ndarray | None:
        """Return the states that the head reads, for all nodes or graphs."""
        return self._outputs(self._experiment(problem), split, problem.dataset.items, embeddings=True)[1]

    def single_network(self) -> Self:
        return self

    def configured(self, changes: Mapping[str, Mapping[str, Any]]) -> Self:
        if changes["model"]:
            raise ZooError("A checkpoint's model is fixed. Only data.* and train.* settings can change.")
        if not changes["train"]:
            return self
        train = TrainOptions.parse(self.settings.groups()["train"] | dict(changes["train"]), "train.")
        return replace(self, settings=replace(self.settings, train=train))

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors, record = super().stored()
        return tensors | {name: weight.clone() for name, weight in self.model.state_dict().items()}, record

    def _experiment(self, problem: Problem, ranks: Ranks | None = None) -> Experiment:
        """Join the network with this data. A loss or a mode that was meant for other data gives way."""
        dataset, train = self.card.encode(problem), self.settings.train
        if train.loss not in dataset.task.losses or problem.name != self.card.dataset:
            train = train.model_copy(update={"loss": "auto"})
        if not dataset.is_one_graph or train.mode == "batch":
            train = train.model_copy(update={"mode": "auto"})
        if train.precision == "auto":  # so that a checkpoint predicts the same on every machine
            train = train.model_copy(update={"precision": "float32"})
        settings = replace(self.settings, dataset_name=problem.name, data=problem.options, train=train)
        self.model.to(self.device)
        ranks = ranks or Ranks()
        return Experiment(settings, dataset, Devices(self.device, ranks, ranks.count))

    def _whole_tables(self, data: Any, query: Query) -> Iterator[pd.DataFrame]:
        if self.card.signature.row_dim:
            yield from super()._whole_tables(data, query)
            return
        problem = self.read(data, query.data_settings, query.data_dir, self.label_use)
        dataset = problem.dataset
        if dataset.task.level == "link":
            raise ZooError("A link model gives node embeddings, not a table. Get them from zoo.load_pretrained.")
        if isinstance(dataset, RankingDataset):
            if query.embeddings:
                raise ZooError("A submission has no place for embeddings. Leave out --embeddings.")
            yield self._submission(problem, dataset)
            return
        labelled, split = self._with_labels(problem)
        experiment = self._experiment(labelled)
        outputs, states = self._outputs(experiment, split, dataset.items, query.embeddings)
        yield self.whole_table(problem, experiment.dataset.task.predictions(outputs), query, states)

    def _outputs(
        self, experiment: Experiment, split: Split, items: np.ndarray, embeddings: bool = False
    ) -> tuple[Tensor, np.ndarray | None]:
        """Return the network's outputs for some items, and with `embeddings` the states that its head read."""

        def one_pass(split: Split, items: np.ndarray) -> tuple[Tensor, np.ndarray | None]:
            outputs = [torch.zeros(0, experiment.dataset.task.out_dim)]
            with memory_advice(experiment.memory_advice), head_inputs(self.model, embeddings) as states:
                source = experiment.source(self.model, split, 0, trains=False)
                outputs += [batch.cpu() for batch, _ in source.predict(self.model, items)]
            return torch.cat(outputs), torch.cat(states).numpy() if states else None

        if not (self.reads_labels and len(items)):
            return one_pass(split, items)
        outputs, states = [], []
        for shown, places in passes(experiment.dataset, split, items):
            own_outputs, all_states = one_pass(split._replace(train=shown), items[places])
            outputs.append((places, own_outputs.numpy()))
            states += [] if all_states is None else [(places, all_states[items[places]])]
        return torch.from_numpy(in_order(outputs, 0)), in_order(states, 0) if states else None

    def _submission(self, problem: Problem, dataset: RankingDataset) -> pd.DataFrame:
        """Rank the configurations of each test graph, as the TPUGraphs competition asks."""
        task, split = dataset.task, dataset.split(split_number(self.card, problem))
        assert isinstance(task, ConfigRanking)
        if not len(split.test):
            raise ZooError("There are no test files to predict. Put them in the collection's test folder.")
        experiment = self._experiment(problem)
        rows = []
        with memory_advice(experiment.memory_advice):
            source = experiment.source(self.model, split, 0, trains=False)
            for ids in track(split.test[:, None], "Ranking", len(split.test)):
                collected = concatenate(task.collect(*found) for found in source.predict(self.model, ids))
                for graph, scores, _, _ in task.by_graph(collected):
                    fastest = np.argsort(scores, kind="stable")[: dataset.submitted]
                    rows.append((dataset.names[graph], ";".join(map(str, fastest))))
        return pd.DataFrame(rows, columns=["ID", "TopConfigs"])
