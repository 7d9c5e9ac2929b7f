"""Batches of examples with their contexts, as a network reads them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from zoo.automl.context.features import describe
from zoo.automl.context.head import ExampleInputs
from zoo.automl.context.snapshot import Snapshot
from zoo.datasets.custom.context.dataset import ContextDataset
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.prepared.preprocessing import ONLY_GRAPH, Preprocessed
from zoo.nn.prepared.requirements import Requirements
from zoo.spectral.per_graph import Placement
from zoo.utils.cache import Memo, digest


@dataclass(frozen=True, eq=False)
class ExampleBatch:
    """Some examples that share a snapshot."""

    snapshot: Snapshot
    graph: PreparedGraph
    inputs: dict[str, Any]
    """The model's arguments after the graph. They are on its device, as the graph is."""
    structure: np.ndarray | None
    """The graph's, on the host."""
    positions: np.ndarray
    """Among the rows that were asked for."""
    targets: Tensor
    left: sparse.csr_array
    right: sparse.csr_array
    features: np.ndarray

    def rows(self, chosen: np.ndarray | slice) -> ExampleInputs:
        return ExampleInputs.of(self.left[chosen], self.right[chosen], self.features[chosen])


class ExampleLoader:
    def __init__(self, dataset: ContextDataset, needs: Requirements, placement: Placement) -> None:
        self._dataset, self._needs, self._placement = dataset, needs, placement
        self._memo = Memo()

    def training_batches(self, train: np.ndarray, seed: int) -> list[ExampleBatch]:
        """Return the examples to train on, with one batch for each snapshot."""

        def build() -> list[ExampleBatch]:
            dataset = self._dataset.for_training(train, seed)
            by_graph = groupby(self._batches(dataset, train), lambda batch: batch.graph)
            return [_joined(list(batches)) for _, batches in by_graph]

        return self._memo.get("lessons", (digest(train), seed), build)

    def batches(self, observed: np.ndarray, items: np.ndarray) -> Iterator[ExampleBatch]:
        """Yield the rows of some `items`, in chunks."""
        return self._batches(self._dataset.observing(observed), items)

    def _batches(self, dataset: ContextDataset, items: np.ndarray) -> Iterator[ExampleBatch]:
        rows, last_snapshot = dataset.label_rows(items), None
        for positions, found in describe(dataset, rows):
            if found.snapshot is not last_snapshot:
                last_snapshot, (graph, structure), inputs = (
                    found.snapshot,
                    self._graph(found.snapshot),
                    self._inputs(found.snapshot),
                )
            targets = dataset.as_tensor(dataset.labels[rows[positions]])
            yield ExampleBatch(
                found.snapshot, graph, inputs, structure, positions, targets, found.left, found.right, found.table()
            )

    def _graph(self, snapshot: Snapshot) -> tuple[PreparedGraph, np.ndarray | None]:
        def build() -> tuple[PreparedGraph, np.ndarray | None]:
            preprocessed = Preprocessed(snapshot.graphs, self._needs, self._placement, summarised)
            return preprocessed.batch(ONLY_GRAPH).to(self._placement.device), preprocessed.structure

        values = self._dataset.edge_values
        summarised = values[snapshot.edges] if self._needs.summaries and values is not None else None
        return snapshot.memo.get("prepared", (self._needs, self._placement, digest(summarised)), build)

    def _inputs(self, snapshot: Snapshot) -> dict[str, Tensor]:
        dataset = self._dataset
        arrays = {"x": snapshot.rows_of(dataset.node_values)}
        if dataset.edge_values is not None and self._needs.edge_features:
            arrays["edge_features"] = dataset.edge_values[snapshot.edges]
        return {name: dataset.as_tensor(array).to(self._placement.device) for name, array in arrays.items()}


def _joined(batches: list[ExampleBatch]) -> ExampleBatch:
    return ExampleBatch(
        batches[0].snapshot,
        batches[0].graph,
        batches[0].inputs,
        batches[0].structure,
        np.concatenate([batch.positions for batch in batches]),
        torch.cat([batch.targets for batch in batches]),
        sparse.vstack([batch.left for batch in batches], "csr"),
        sparse.vstack([batch.right for batch in batches], "csr"),
        np.concatenate([batch.features for batch in batches]),
    )
