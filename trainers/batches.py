"""Batch mode: a step is some graphs of a collection."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo.datasets.tasks.base import Scores
from zoo.graph.kernels.containers import TensorContainer
from zoo.trainers.source import GraphLoader, RunContext, Source, Step, score

DEFAULT_GRAPHS = 32


class BatchSource(Source):
    """`resident` cuts batches from graphs that are on the device already."""

    def __init__(
        self, context: RunContext[GraphLoader], resident: Callable[[np.ndarray], TensorContainer] | None = None
    ) -> None:
        super().__init__(context)
        self._batch, self.assembles_on_host = resident or context.preprocessed.batch, resident is None
        self._size = context.options.batch_size or DEFAULT_GRAPHS
        self.steps_per_epoch = self.count_steps(len(context.split.train), self._size)
        self._resident: dict[bytes, TensorContainer] = {}
        self._room = context.room()

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what lies on the device, as a spawned worker only makes steps."""
        return vars(self) | {"_resident": {}}

    def step(self, epoch: int, index: int) -> Step:
        context = self.context
        ids, counts = self.share(context.split.train, self._size, epoch, index)
        examples = context.dataset.training_examples(ids, self.random(epoch, index))
        return Step(self._batch(ids), *examples, counts=counts)

    def assign_to_ranks(self, items: np.ndarray) -> list[np.ndarray]:
        """Give the ranks graphs in turn, in order of size, since all wait for the slowest."""
        ordered = items[np.argsort(self.context.dataset.graphs.sizes[items], kind="stable")]
        return [ordered[index :: self.context.ranks.count] for index in range(self.context.ranks.count)]

    def evaluate(
        self, model: nn.Module, parts: Mapping[str, np.ndarray], check: Callable[[], None] = lambda: None
    ) -> dict[str, Scores]:
        context, ranks, scores = self.context, self.context.ranks, {}
        for name, ids in parts.items():
            batches = context.dataset.evaluation_batches(ids, self._size)[ranks.index :: ranks.count]
            passes = self._passes(model, batches, check, recurring=name.startswith("val"))
            scores[name] = score(context.dataset.task, context.loss, passes, ranks)
        return scores

    def predict(self, model: nn.Module, ids: np.ndarray) -> Iterator[tuple[Tensor, Any]]:
        return self._passes(model, self.context.dataset.evaluation_batches(ids, self._size), lambda: None, False)

    @torch.no_grad()
    def _passes(
        self, model: nn.Module, batches: Iterable[np.ndarray], check: Callable[[], None], recurring: bool
    ) -> Iterator[tuple[Tensor, Any]]:
        for ids in batches:
            graph = self._graph(ids, recurring)
            for examples in self.context.dataset.evaluation_examples(ids):
                check()
                moved = Step(None, *examples).to(self.context.device)
                yield self.forward(model, Step(graph, moved.inputs, moved.targets)), moved.targets

    def _graph(self, ids: np.ndarray, recurring: bool) -> TensorContainer:
        if (key := ids.tobytes()) in self._resident:
            return self._resident[key]
        graph = self._batch(ids).to(self.context.device)
        if recurring and (size := graph.size_in_bytes()) < self._room:
            self._resident[key], self._room = graph, self._room - size
        return graph
