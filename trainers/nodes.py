"""Training on the nodes of one graph, and its full mode."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo.datasets.tasks.base import Scores
from zoo.trainers.ranks import Ranks
from zoo.trainers.scoring import score
from zoo.trainers.source import RunContext, Source, Step

SHOWN_LABELS = 0.5

Inputs = dict[str, Tensor]
SplitPass = tuple[Callable[..., Tensor], Callable[[Any, Tensor], Tensor]]
"""A forward pass in two parts, of which the first is the same in training and in evaluation."""


class NodeSource(Source):
    """With `label_input`, a step shows half of the training labels and learns the others; evaluation shows all."""

    def __init__(self, context: RunContext, label_input: bool) -> None:
        super().__init__(context)
        self._label_input = label_input
        self._labels = context.dataset.y
        self._trains = np.zeros(len(self._labels), bool)
        self._trains[context.split.train] = True

    def evaluate(
        self, model: nn.Module, parts: Mapping[str, np.ndarray], check: Callable[[], None] = lambda: None
    ) -> dict[str, Scores]:
        def work() -> dict[str, Scores]:
            outputs, task, loss = self._all_outputs(model, check).cpu(), self.context.dataset.task, self.context.loss
            return {
                name: score(task, loss, [(outputs[ids], self._labels[ids])], Ranks()) for name, ids in parts.items()
            }

        return self.context.ranks.from_leader(work)

    def predict(self, model: nn.Module, ids: np.ndarray) -> Iterator[tuple[Tensor, Any]]:
        yield self._all_outputs(model, lambda: None).cpu()[ids], self._labels[ids]

    def _all_outputs(self, model: nn.Module, check: Callable[[], None]) -> Tensor:
        """On any device."""
        raise NotImplementedError

    def _label_inputs(self, nodes: np.ndarray | slice, shown: np.ndarray) -> Inputs:
        if not self._label_input:
            return {}
        return {"known_labels": torch.where(torch.from_numpy(shown), self._labels[nodes], -1)}

    def _supervised(self, graph: Any, inputs: Inputs, nodes: np.ndarray, scored: int, rng: np.random.Generator) -> Step:
        """A step on the input `nodes`, of which the first `scored` get outputs."""
        trains = self._trains[nodes]
        shown = trains & (self._label_input and rng.random(len(nodes)) < SHOWN_LABELS)
        rows = np.flatnonzero((trains & ~shown)[:scored])
        inputs = inputs | self._label_inputs(nodes, shown)
        return Step(graph, inputs, self._labels[nodes[rows]], torch.from_numpy(rows))


def _versions(model: nn.Module) -> list[int]:
    """Changes whenever the weights are overwritten."""
    return [parameter._version for parameter in model.parameters()]


class FullSource(NodeSource):
    """With `halves`, the first half of a validation pass also serves the next training pass."""

    steps_per_epoch = 1
    assembles_on_host = False

    def __init__(self, context: RunContext, label_input: bool, whole: Step, halves: SplitPass | None) -> None:
        super().__init__(context, label_input)
        self._whole, self._halves = whole, halves
        self._kept: Tensor | None = None
        self._kept_for: list[int] = []
        self._constant: Step | None = None

    def step(self, epoch: int, index: int) -> Step:
        if self._constant is None or self._label_input:
            nodes = np.arange(len(self._trains))
            drawn = self._supervised(None, {}, nodes, len(nodes), self.random(epoch, index))
            self._constant = self._on_whole(drawn)
        return self._constant

    def on_device(self, step: Step) -> Step:
        return step

    def forward(self, model: nn.Module, step: Step) -> Tensor:
        kept, self._kept = self._kept, None
        if self._halves is None or kept is None or self._kept_for != _versions(model):
            return super().forward(model, step)
        return self.outputs_of(self._halves[1], step.graph, kept)

    def _all_outputs(self, model: nn.Module, check: Callable[[], None]) -> Tensor:
        step = self._on_whole(Step(None, self._label_inputs(slice(None), self._trains), None))
        with torch.no_grad():
            if self._halves is None:
                return super().forward(model, step)
            with torch.enable_grad(), self.autocast():
                self._kept, self._kept_for = self._halves[0](step.graph, **step.inputs), _versions(model)
            return self.outputs_of(self._halves[1], step.graph, self._kept).detach()

    def _on_whole(self, step: Step) -> Step:
        step = step.to(self.context.device)
        return replace(step, graph=self._whole.graph, inputs=self._whole.inputs | step.inputs)
