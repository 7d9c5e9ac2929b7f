"""Training a network on examples that each read a snapshot of one graph: links, labelled edges or nodes in time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo.automl.context.head import ExampleHead
from zoo.automl.context.loader import ExampleLoader
from zoo.datasets.custom.context.dataset import ContextDataset
from zoo.datasets.splits import Split
from zoo.datasets.tasks.base import Scores
from zoo.nn.model import Model
from zoo.runs.experiment import Experiment
from zoo.spectral.per_graph import Placement
from zoo.trainers.ranks import Ranks
from zoo.trainers.source import RunContext, Source, Step, score
from zoo.utils.errors import ZooError
from zoo.utils.paths import cache_folder

DEFAULT_EXAMPLES = 4096
DEFAULT_STEPS = 5
# Validating so many examples takes about as long as a step.
EXAMPLES_PER_STEP = 15_000


class ExampleSource(Source):
    """A step runs the network on one snapshot and learns some of its examples. Evaluation uses the training part."""

    assembles_on_host = False

    def __init__(self, context: RunContext[ExampleLoader], trains: bool) -> None:
        super().__init__(context)
        self._loader, self.steps_per_epoch = context.preprocessed, context.options.epoch_steps or DEFAULT_STEPS
        self._training_batches = self._loader.training_batches(context.split.train, context.seed) if trains else []

    def step(self, epoch: int, index: int) -> Step:
        rng, sizes = self.random(epoch, index), np.array([len(batch.positions) for batch in self._training_batches])
        batch = self._training_batches[rng.choice(len(sizes), p=sizes / sizes.sum())]
        count = min(len(batch.positions), self.context.options.batch_size or DEFAULT_EXAMPLES)
        chosen = rng.choice(len(batch.positions), count, replace=False)
        step = Step(None, {"rows": batch.rows(chosen)}, batch.targets[chosen]).to(self.context.device)
        return replace(step, graph=batch.graph, inputs=batch.inputs | step.inputs)

    def on_device(self, step: Step) -> Step:
        return step

    def forward(self, model: nn.Module, step: Step) -> Tensor:
        inputs, head = dict(step.inputs), model.get_submodule("row_head")
        examples = inputs.pop("rows")
        return self.outputs_of(lambda: head(model(step.graph, **inputs), examples))

    def evaluate(
        self, model: nn.Module, parts: Mapping[str, np.ndarray], check: Callable[[], None] = lambda: None
    ) -> dict[str, Scores]:
        found = self._of_parts(model, list(parts.values()), check)
        task, loss = self.context.dataset.task, self.context.loss
        return {name: score(task, loss, [own], Ranks()) for name, own in zip(parts, found, strict=True)}

    def predict(self, model: nn.Module, ids: np.ndarray) -> Iterator[tuple[Tensor, Any]]:
        return self._of_parts(model, [ids], lambda: None)

    def _of_parts(
        self, model: nn.Module, parts: Sequence[np.ndarray], check: Callable[[], None]
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each part's outputs and targets."""
        dataset, split = self.context.dataset, self.context.split
        items, val = np.unique(np.concatenate(parts)), np.sort(split.val)
        is_validation = bool(self._training_batches) and np.isin(items, val).all()
        batches = self._validation if is_validation else self._loader.batches(split.train, items)
        rows = dataset.label_rows(val if is_validation else items)
        outputs = self._outputs(model, batches, check)
        for own in map(dataset.label_rows, parts):
            yield outputs[np.searchsorted(rows, own)], dataset.as_tensor(dataset.labels[own])

    @cached_property
    def _validation(self) -> list[Any]:
        return list(self._loader.batches(self.context.split.train, np.sort(self.context.split.val)))

    @torch.no_grad()
    def _outputs(self, model: nn.Module, batches: Iterable[Any], check: Callable[[], None]) -> Tensor:
        head, graph = model.get_submodule("row_head"), None
        positions, outputs = [np.zeros(0, np.int64)], [torch.zeros(0, self.context.dataset.task.out_dim)]
        for batch in batches:
            check()
            if batch.graph is not graph:
                graph, states = batch.graph, self.outputs_of(model, batch.graph, **batch.inputs)
            positions.append(batch.positions)
            outputs.append(self.outputs_of(head, states, batch.rows(slice(None)).to(self.context.device)).cpu())
        return torch.cat(outputs)[np.argsort(np.concatenate(positions))]


class ContextExperiment(Experiment):
    def source(self, model: Model, split: Split, seed: int, trains: bool = True) -> Source:
        context = RunContext(self.dataset, split, self._loader, self.settings.train, self.device, seed)
        return ExampleSource(context, trains)

    def validation_cost(self, split: Split, source: Source) -> float:
        return len(self.dataset.label_rows(split.val)) / EXAMPLES_PER_STEP / source.steps_per_epoch

    @cached_property
    def _loader(self) -> ExampleLoader:
        assert isinstance(self.dataset, ContextDataset)
        return ExampleLoader(self.dataset, self.needs, Placement.of(self.blank, cache_folder()))

    def _fit_extra_features(self, model: Model, split: Split, seed: int) -> None:
        batches = self._loader.training_batches(split.train, seed)
        assert isinstance(model.row_head, ExampleHead)
        model.row_head.scaler.fit(batch.features for batch in batches)
        if batches[-1].structure is not None:
            model.encoder.fit_structure(batches[-1].structure)

    def _check_settings(self) -> None:
        if self.mode != "full" or self.settings.model.label_input:
            raise ZooError(
                "Links, labels of edges and nodes in time train in full mode, and take known labels through their "
                "head. Leave out --mode, model.label_input and a recipe for nodes."
            )
        super()._check_settings()
