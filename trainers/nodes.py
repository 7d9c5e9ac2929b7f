"""Training on the nodes of one graph, and its full mode."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from zoo.datasets.tasks.base import Scores
from zoo.trainers.ranks import Ranks
from zoo.trainers.source import RunContext, Source, Step, score

# An epoch hides one in so many training labels, and learns those.
HIDDEN_FOLDS = 4
# This share of the epochs hides them all, so that the network also serves a graph without known labels.
EPOCHS_WITHOUT_LABELS = 0.15

Inputs = dict[str, Tensor]
CachedForward = tuple[Callable[..., Tensor], Callable[[Any, Tensor], Tensor]]
"""A forward pass in two parts, of which the first is the same in training and in evaluation."""
LabelInput = Callable[[np.ndarray], Tensor]
"""Maps the mask of the nodes whose labels are observed to the features that all nodes get from them."""


class ObservedLabels(NamedTuple):
    """The labels that one epoch takes as input, and those that it learns. No node is among both."""

    epoch: int | None
    learned: np.ndarray
    """A mask of the nodes."""
    features: Tensor | None

    def inputs(self, nodes: np.ndarray | slice = slice(None)) -> Inputs:
        return {} if self.features is None else {"label_features": self.features[nodes]}


class NodeSource(Source):
    """With `label_input`, an epoch observes most training labels and learns the others. Evaluation observes all."""

    def __init__(self, context: RunContext, label_input: LabelInput | None) -> None:
        super().__init__(context)
        self._label_input = label_input
        self._labels = context.dataset.y
        self._trains = np.zeros(len(self._labels), bool)
        self._trains[context.split.train] = True
        self._in_evaluation = ObservedLabels(None, self._trains, label_input(self._trains) if label_input else None)
        self._in_training = self._in_evaluation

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
        """Return the outputs of all nodes, on any device."""
        raise NotImplementedError

    def _observed(self, epoch: int) -> ObservedLabels:
        """Draw the labels that an epoch hides, alike on all ranks. A group is hidden whole, as it is tested whole."""
        if self._label_input is None or self._in_training.epoch == epoch:
            return self._in_training
        train, rng = self.context.split.train, np.random.default_rng((self.context.seed, epoch, 3))
        is_hidden = np.zeros_like(self._trains)
        if rng.random() < EPOCHS_WITHOUT_LABELS:
            is_hidden[train] = True
        else:
            is_hidden[train] = self.context.dataset.assign_folds(train, HIDDEN_FOLDS, rng) == 0
        self._in_training = ObservedLabels(epoch, is_hidden, self._label_input(self._trains & ~is_hidden))
        return self._in_training

    def _supervised(self, graph: Any, inputs: Inputs, nodes: np.ndarray, scored: int, epoch: int) -> Step:
        """Make a step on the input `nodes`, of which the first `scored` get outputs."""
        observed = self._observed(epoch)
        rows = np.flatnonzero(observed.learned[nodes[:scored]])
        return Step(graph, inputs | observed.inputs(nodes), self._labels[nodes[rows]], torch.from_numpy(rows))


def _versions(model: nn.Module) -> list[int]:
    """Return counters that change whenever the weights are overwritten."""
    return [parameter._version for parameter in model.parameters()]


class FullSource(NodeSource):
    """With `cached`, the first half of a validation pass also serves the next training pass."""

    steps_per_epoch = 1
    assembles_on_host = False

    def __init__(
        self, context: RunContext, label_input: LabelInput | None, whole: Step, cached: CachedForward | None
    ) -> None:
        super().__init__(context, label_input)
        self._whole, self._cached = whole, cached
        self._kept: Tensor | None = None
        self._kept_for: list[int] = []
        self._constant: Step | None = None

    def step(self, epoch: int, index: int) -> Step:
        if self._constant is None or self._label_input:
            nodes = np.arange(len(self._trains))
            drawn = self._supervised(None, {}, nodes, len(nodes), epoch)
            self._constant = self._on_whole(drawn)
        return self._constant

    def on_device(self, step: Step) -> Step:
        return step

    def forward(self, model: nn.Module, step: Step) -> Tensor:
        kept, self._kept = self._kept, None
        if self._cached is None or kept is None or self._kept_for != _versions(model):
            return super().forward(model, step)
        return self.outputs_of(self._cached[1], step.graph, kept)

    def _all_outputs(self, model: nn.Module, check: Callable[[], None]) -> Tensor:
        step = self._on_whole(Step(None, self._in_evaluation.inputs(), None))
        with torch.no_grad():
            if self._cached is None:
                return super().forward(model, step)
            with torch.enable_grad(), self.autocast():
                self._kept, self._kept_for = self._cached[0](step.graph, **step.inputs), _versions(model)
            return self.outputs_of(self._cached[1], step.graph, self._kept).detach()

    def _on_whole(self, step: Step) -> Step:
        step = step.to(self.context.device)
        return replace(step, graph=self._whole.graph, inputs=self._whole.inputs | step.inputs)
