"""The modes that train on the nodes of one graph: full, neighbor and partition."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo.datasets.tasks.base import Scores
from zoo.trainers.ranks import Ranks
from zoo.trainers.scoring import score
from zoo.trainers.source import RunContext, Source, Step

DEFAULT_SEEDS = 1024
SHOWN_LABELS = 0.5

Inputs = dict[str, Tensor]
ExactGraph = Callable[[Callable[[], None]], Any]
"""Gives the whole graph in a form that fits the device, from a function that it calls whenever the work may stop."""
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
            outputs, task, loss = self._all_outputs(model, check), self.context.dataset.task, self.context.loss
            return {
                name: score(task, loss, [(outputs[ids], self._labels[ids])], Ranks()) for name, ids in parts.items()
            }

        return self.context.ranks.from_leader(work)

    def predict(self, model: nn.Module, ids: np.ndarray) -> Iterator[tuple[Tensor, Any]]:
        yield self._all_outputs(model, lambda: None)[ids], self._labels[ids]

    def _all_outputs(self, model: nn.Module, check: Callable[[], None]) -> Tensor:
        """On the host."""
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
                return super().forward(model, step).cpu()
            with torch.enable_grad(), self.autocast():
                self._kept, self._kept_for = self._halves[0](step.graph, **step.inputs), _versions(model)
            return self.outputs_of(self._halves[1], step.graph, self._kept).detach().cpu()

    def _on_whole(self, step: Step) -> Step:
        step = step.to(self.context.device)
        return replace(step, graph=self._whole.graph, inputs=self._whole.inputs | step.inputs)


class SampledSource(NodeSource):
    """Trains on some nodes at a time and evaluates exactly. The features stay on a GPU if they fit."""

    def __init__(self, context: RunContext, label_input: bool, exact_graph: ExactGraph) -> None:
        super().__init__(context, label_input)
        self._exact_graph, dataset = exact_graph, context.dataset
        fits = context.device.type != "cpu" and 4 * len(self._labels) * dataset.signature.in_dim < context.room()
        self._resident = dataset.x.to(context.device) if fits else None

    def on_device(self, step: Step) -> Step:
        step = super().on_device(step)
        return (
            step
            if self._resident is None
            else replace(step, inputs=step.inputs | {"x": self._resident[step.inputs["x"]]})
        )

    def _sampled(self, graph: Any, nodes: np.ndarray, scored: int, rng: np.random.Generator, counts: bool) -> Step:
        x = self.context.dataset.features(nodes) if self._resident is None else torch.from_numpy(nodes)
        edges = {} if graph.edge_ids is None else {"edge_features": self.context.dataset.edge_rows(graph.edge_ids)}
        return replace(self._supervised(graph, {"x": x} | edges, nodes, scored, rng), counts=counts)

    @torch.no_grad()
    def _all_outputs(self, model: nn.Module, check: Callable[[], None]) -> Tensor:
        graph, x = self._exact_graph(check), self.context.dataset.x if self._resident is None else self._resident
        edges = self.context.dataset.edge_features
        step = Step(None, {"x": x, "edge_features": edges} | self._label_inputs(slice(None), self._trains), None)
        step = step if graph.dgl is None else step.to(self.context.device)  # a graph in chunks moves its own rows
        return self.outputs_of(model, graph, **step.inputs).cpu()


class NeighborSource(SampledSource):
    def __init__(self, context: RunContext, label_input: bool, exact_graph: ExactGraph, fanouts: Sequence[int]) -> None:
        super().__init__(context, label_input, exact_graph)
        self._fanouts, self._size = fanouts, context.options.batch_size or DEFAULT_SEEDS
        self.steps_per_epoch = self.count_steps(len(context.split.train), self._size)

    def step(self, epoch: int, index: int) -> Step:
        seeds, counts = self.share(self.context.split.train, self._size, epoch, index)
        rng = self.random(epoch, index)
        nodes, graph = self.context.preprocessed.sample(seeds, self._fanouts, int(rng.integers(2**31)))
        return self._sampled(graph, nodes, len(seeds), rng, counts)


class PartitionSource(SampledSource):
    """Every epoch deals the clusters out into new parts. Without `clusters`, each node's own, it deals out nodes.

    One cluster alone is too unlike the whole graph to learn from, so a part has many (Chiang et al. 2019).
    """

    def __init__(
        self, context: RunContext, label_input: bool, exact_graph: ExactGraph, parts: int, clusters: np.ndarray | None
    ) -> None:
        super().__init__(context, label_input, exact_graph)
        self._clusters = clusters
        self._items = np.arange(len(self._trains)) if clusters is None else np.unique(clusters)
        self._per_step = -(-len(self._items) // parts)
        self.steps_per_epoch = self.count_steps(len(self._items), self._per_step)

    def step(self, epoch: int, index: int) -> Step:
        items, counts = self.share(self._items, self._per_step, epoch, index)
        nodes = np.sort(items) if self._clusters is None else np.flatnonzero(np.isin(self._clusters, items))
        # Random parts are normalised as graphs of their own, as in the S²GNN paper.
        graph = self.context.preprocessed.part(nodes, whole_degrees=self._clusters is not None)
        return self._sampled(graph, nodes, len(nodes), self.random(epoch, index), counts)
