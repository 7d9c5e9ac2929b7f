"""The modes that train on the nodes of one graph: full, neighbor and partition."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo.datasets.tasks import Scores
from zoo.trainers.ranks import Ranks
from zoo.trainers.scoring import score
from zoo.trainers.source import Setting, Source, Step

DEFAULT_SEEDS = 1024
SHOWN_LABELS = 0.5

Inputs = dict[str, Tensor]
Layerwise = Callable[[Callable[[slice], Inputs], Callable[[], None]], Tensor]
"""All nodes' outputs, from a function that gives the inputs of a run of nodes and one that may stop the work."""
Halves = tuple[Callable[..., Tensor], Callable[[Any, Tensor], Tensor]]
"""A pass in two: what training and evaluation make alike of a graph and its inputs, and from that the outputs."""


class NodeSource(Source):
    """With `label_input`, a step shows half of the training labels and learns the others; evaluation shows all."""

    def __init__(self, setting: Setting, label_input: bool) -> None:
        super().__init__(setting)
        self._label_input = label_input
        self._labels = setting.dataset.y
        self._trains = np.zeros(len(self._labels), bool)
        self._trains[setting.split.train] = True

    def evaluate(
        self, model: nn.Module, parts: Mapping[str, np.ndarray], check: Callable[[], None] = lambda: None
    ) -> dict[str, Scores]:
        def work() -> dict[str, Scores]:
            outputs, task, loss = self._all_outputs(model, check), self.setting.dataset.task, self.setting.loss
            return {
                name: score(task, loss, [(outputs[ids], self._labels[ids])], Ranks()) for name, ids in parts.items()
            }

        return self.setting.ranks.from_leader(work)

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

    def __init__(self, setting: Setting, label_input: bool, whole: Step, halves: Halves | None) -> None:
        super().__init__(setting, label_input)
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
        step = step.to(self.setting.device)
        return replace(step, graph=self._whole.graph, inputs=self._whole.inputs | step.inputs)


class SampledSource(NodeSource):
    """Trains on some nodes at a time and evaluates exactly. The features stay on a GPU if they fit."""

    def __init__(self, setting: Setting, label_input: bool, layerwise: Layerwise) -> None:
        super().__init__(setting, label_input)
        self._layerwise, dataset = layerwise, setting.dataset
        fits = setting.device.type != "cpu" and 4 * len(self._labels) * dataset.signature.in_dim < setting.room()
        self._resident = dataset.x.to(setting.device) if fits else None

    def on_device(self, step: Step) -> Step:
        step = super().on_device(step)
        return (
            step
            if self._resident is None
            else replace(step, inputs=step.inputs | {"x": self._resident[step.inputs["x"]]})
        )

    def _sampled(self, graph: Any, nodes: np.ndarray, scored: int, rng: np.random.Generator, counts: bool) -> Step:
        x = self.setting.dataset.features(nodes) if self._resident is None else torch.from_numpy(nodes)
        return replace(self._supervised(graph, {"x": x}, nodes, scored, rng), counts=counts)

    def _all_outputs(self, model: nn.Module, check: Callable[[], None]) -> Tensor:
        def inputs(rows: slice) -> Inputs:
            x = self.setting.dataset.features(rows) if self._resident is None else self._resident[rows]
            found = {"x": x} | self._label_inputs(rows, self._trains[rows])
            return {name: value.to(self.setting.device) for name, value in found.items()}

        with self.autocast():
            return self._layerwise(inputs, check)


class NeighborSource(SampledSource):
    def __init__(self, setting: Setting, label_input: bool, layerwise: Layerwise, fanouts: Sequence[int]) -> None:
        super().__init__(setting, label_input, layerwise)
        self._fanouts, self._size = fanouts, setting.options.batch_size or DEFAULT_SEEDS
        self.steps_per_epoch = self.count_steps(len(setting.split.train), self._size)

    def step(self, epoch: int, index: int) -> Step:
        seeds, counts = self.share(self.setting.split.train, self._size, epoch, index)
        rng = self.random(epoch, index)
        nodes, graph = self.setting.structures.sample(seeds, self._fanouts, int(rng.integers(2**31)))
        return self._sampled(graph, nodes, len(seeds), rng, counts)


class PartitionSource(SampledSource):
    """Every epoch deals the clusters out into new parts. Without `clusters`, each node's own, it deals out nodes.

    One cluster alone is too unlike the whole graph to learn from, so a part has many (Chiang et al. 2019).
    """

    def __init__(
        self, setting: Setting, label_input: bool, layerwise: Layerwise, parts: int, clusters: np.ndarray | None
    ) -> None:
        super().__init__(setting, label_input, layerwise)
        self._clusters = clusters
        self._items = np.arange(len(self._trains)) if clusters is None else np.unique(clusters)
        self._per_step = -(-len(self._items) // parts)
        self.steps_per_epoch = self.count_steps(len(self._items), self._per_step)

    def step(self, epoch: int, index: int) -> Step:
        items, counts = self.share(self._items, self._per_step, epoch, index)
        nodes = np.sort(items) if self._clusters is None else np.flatnonzero(np.isin(self._clusters, items))
        # Random parts are normalised as graphs of their own, as in the S²GNN paper.
        graph = self.setting.structures.part(nodes, whole_degrees=self._clusters is not None)
        return self._sampled(graph, nodes, len(nodes), self.random(epoch, index), counts)
