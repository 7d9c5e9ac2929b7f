"""The modes that train on some nodes of one graph at a time: neighbor and partition."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from zoo.trainers.nodes import LabelInput, NodeSource, ObservedLabels
from zoo.trainers.source import GraphLoader, RunContext, Step

DEFAULT_SEEDS = 1024
# Within so few steps the control variates do not go stale.
STEPS_BETWEEN_PASSES = 8

ExactGraph = Callable[[Callable[[], None]], Any]
"""Gives the whole graph in a form that fits the device, from a function that it calls whenever the work may stop."""


class Estimator(Protocol):
    """Gives a step its sums over all nodes."""

    def estimating(self, graph: Any, inputs: Mapping[str, Any]) -> Any: ...


@runtime_checkable
class RecordingEstimator(Estimator, Protocol):
    """An estimator that works from each epoch's exact pass."""

    def recording(self, graph: Any) -> tuple[Any, list[Tensor]]: ...

    def set_exact_sums(self, totals: Iterable[Tensor]) -> None: ...

    def state_dict(self) -> dict[str, Tensor]: ...

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None: ...


class SampledSource(NodeSource):
    """Trains on some nodes at a time and evaluates exactly. The features stay on a GPU if they fit."""

    def __init__(
        self,
        context: RunContext[GraphLoader],
        label_input: LabelInput | None,
        exact_graph: ExactGraph,
        estimator: Estimator | None,
    ) -> None:
        super().__init__(context, label_input)
        self._exact_graph, dataset = exact_graph, context.dataset
        self._estimator, self._rescale = estimator, context.options.estimator == "rescaled"
        self._recording = estimator if isinstance(estimator, RecordingEstimator) else None
        self._recorded: list[Tensor] | None = None
        """The sums of the last exact pass, until the weights change."""
        fits = context.device.type != "cpu" and 4 * len(self._labels) * dataset.signature.in_dim < context.room()
        self._resident = dataset.x.to(context.device) if fits else None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the model and what lies on the device, as a spawned worker only makes steps."""
        on_device = None if self._resident is None else torch.empty(0)
        return (
            vars(self)
            | dict.fromkeys(["_exact_graph", "_estimator", "_remembering", "_recorded"])
            | {"_resident": on_device}
        )

    def before_update(self, model: nn.Module, epoch: int, index: int) -> None:
        """Refresh the control variates at each epoch's start, and in a run of few epochs also in between.

        The first rank's exact pass serves all ranks. A validation is such a pass, unless it observed the labels that
        this epoch learns.
        """
        options = self.context.options
        passes = min(math.ceil(options.exact_passes / options.epochs), self.steps_per_epoch // STEPS_BETWEEN_PASSES)
        if index % math.ceil(self.steps_per_epoch / max(1, passes)) >= options.accumulate:
            return

        def totals() -> list[Tensor]:
            if self._recorded is None or self._label_input:
                self._exact_pass(model.eval(), lambda: None, self._observed(epoch))
            return [total.cpu() if self.context.ranks.count > 1 else total for total in self._recorded or ()]

        if self._recording is not None:
            self._recording.set_exact_sums(self.context.ranks.from_leader(totals))

    def forward(self, model: nn.Module, step: Step) -> Tensor:
        self.forget_pass()
        if self._estimator is not None:
            with self.autocast():
                step = replace(step, graph=self._estimator.estimating(step.graph, step.inputs))
        return super().forward(model, step)

    def forget_pass(self) -> None:
        self._recorded = None

    def state_dict(self) -> dict[str, Tensor]:
        return {} if self._recording is None else self._recording.state_dict()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        if self._recording is not None:
            self._recording.load_state_dict(state)

    def on_device(self, step: Step) -> Step:
        step = super().on_device(step)
        return (
            step
            if self._resident is None
            else replace(step, inputs=step.inputs | {"x": self._resident[step.inputs["x"]]})
        )

    def _sampled(self, graph: Any, nodes: np.ndarray, scored: int, epoch: int, counts: bool) -> Step:
        x = self.context.dataset.features(nodes) if self._resident is None else torch.from_numpy(nodes)
        edges = {} if graph.edge_ids is None else {"edge_features": self.context.dataset.edge_rows(graph.edge_ids)}
        return replace(self._supervised(graph, {"x": x} | edges, nodes, scored, epoch), counts=counts)

    def _all_outputs(self, model: nn.Module, check: Callable[[], None]) -> Tensor:
        return self._exact_pass(model, check, self._in_evaluation)

    @torch.no_grad()
    def _exact_pass(self, model: nn.Module, check: Callable[[], None], observed: ObservedLabels) -> Tensor:
        graph, x = self._exact_graph(check), self.context.dataset.x if self._resident is None else self._resident
        edges = self.context.dataset.edge_features
        step = Step(None, {"x": x, "edge_features": edges} | observed.inputs(), None)
        step = step if graph.dgl is None else step.to(self.context.device)  # a graph in chunks moves its own rows
        graph, totals = (graph, None) if self._recording is None else self._recording.recording(graph)
        outputs, self._recorded = self.outputs_of(model, graph, **step.inputs), totals
        return outputs


class NeighborSource(SampledSource):
    def __init__(
        self,
        context: RunContext[GraphLoader],
        label_input: LabelInput | None,
        exact_graph: ExactGraph,
        estimator: Estimator | None,
        fanouts: Sequence[int],
    ) -> None:
        super().__init__(context, label_input, exact_graph, estimator)
        self._fanouts, self._size = fanouts, context.options.batch_size or DEFAULT_SEEDS
        self.steps_per_epoch = self.count_steps(len(context.split.train), self._size)

    def step(self, epoch: int, index: int) -> Step:
        train = self.context.split.train
        if self._label_input:  # the epoch goes over its hidden nodes several times
            train = np.resize(np.flatnonzero(self._observed(epoch).learned), len(train))
        seeds, counts = self.share(train, self._size, epoch, index)
        seeds = pd.unique(seeds)
        rng = self.random(epoch, index)
        nodes, graph = self.context.preprocessed.sample(seeds, self._fanouts, int(rng.integers(2**31)), self._rescale)
        return self._sampled(graph, nodes, len(seeds), epoch, counts)


class PartitionSource(SampledSource):
    """Every epoch groups the `clusters` into new partitions, or without any the single nodes.

    One cluster alone is too unlike the whole graph to learn from, so a partition has many (Chiang et al. 2019).
    """

    def __init__(
        self,
        context: RunContext[GraphLoader],
        label_input: LabelInput | None,
        exact_graph: ExactGraph,
        estimator: Estimator | None,
        parts: int,
        clusters: np.ndarray | None,
    ) -> None:
        super().__init__(context, label_input, exact_graph, estimator)
        self._clusters = clusters
        self._items = np.arange(len(self._trains)) if clusters is None else np.unique(clusters)
        self._per_step = -(-len(self._items) // parts)
        self.steps_per_epoch = self.count_steps(len(self._items), self._per_step)

    def step(self, epoch: int, index: int) -> Step:
        items, counts = self.share(self._items, self._per_step, epoch, index)
        nodes = np.sort(items) if self._clusters is None else np.flatnonzero(np.isin(self._clusters, items))
        # Random parts are normalised as graphs of their own, as in the S²GNN paper.
        graph = self.context.preprocessed.part(nodes, self._clusters is not None, self._rescale)
        return self._sampled(graph, nodes, len(nodes), epoch, counts)
