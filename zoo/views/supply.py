"""Views and descriptions, as a network reads them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from zoo.core.memo import Memo
from zoo.datasets.rows.dataset import RowDataset
from zoo.prepared.graph import PreparedGraph
from zoo.prepared.preprocessing import ONLY_GRAPH, Preprocessed
from zoo.prepared.requirements import Requirements
from zoo.prepared.rows import PreparedRows
from zoo.spectral.placement import Placement
from zoo.storage.cache import digest
from zoo.views.descriptions import describe
from zoo.views.view import View


@dataclass(frozen=True, eq=False)
class Sheet:
    """Some rows that share a view."""

    view: View
    graph: PreparedGraph
    inputs: dict[str, Any]
    """The model's arguments after the graph. They are on its device, as the graph is."""
    structure: np.ndarray | None
    """The graph's, on the host."""
    places: np.ndarray
    """Among the rows that were asked for."""
    targets: Tensor
    left: sparse.csr_array
    right: sparse.csr_array
    features: np.ndarray

    def rows(self, chosen: np.ndarray | slice) -> PreparedRows:
        return PreparedRows.of(self.left[chosen], self.right[chosen], self.features[chosen])


class RowSupply:
    def __init__(self, dataset: RowDataset, needs: Requirements, placement: Placement) -> None:
        self._dataset, self._needs, self._placement = dataset, needs, placement
        self._memo = Memo()

    def lessons(self, train: np.ndarray, seed: int) -> list[Sheet]:
        """Return the rows to train on, with one sheet for each view."""

        def build() -> list[Sheet]:
            dataset = self._dataset.for_training(train, seed)
            by_graph = groupby(self._sheets(dataset, train), lambda sheet: sheet.graph)
            return [_joined(list(sheets)) for _, sheets in by_graph]

        return self._memo.get("lessons", (digest(train), seed), build)

    def sheets(self, shown: np.ndarray, items: np.ndarray) -> Iterator[Sheet]:
        """Yield the rows of some `items`, in chunks."""
        return self._sheets(self._dataset.showing(shown), items)

    def _sheets(self, dataset: RowDataset, items: np.ndarray) -> Iterator[Sheet]:
        rows, last_view = dataset.label_rows(items), None
        for places, found in describe(dataset, rows):
            if found.view is not last_view:
                last_view, (graph, structure), inputs = found.view, self._graph(found.view), self._inputs(found.view)
            targets = dataset.as_tensor(dataset.labels[rows[places]])
            yield Sheet(found.view, graph, inputs, structure, places, targets, found.left, found.right, found.table())

    def _graph(self, view: View) -> tuple[PreparedGraph, np.ndarray | None]:
        def build() -> tuple[PreparedGraph, np.ndarray | None]:
            preprocessed = Preprocessed(view.graphs, self._needs, self._placement, summarised)
            return preprocessed.batch(ONLY_GRAPH).to(self._placement.device), preprocessed.structure

        values = self._dataset.edge_values
        summarised = values[view.edges] if self._needs.summaries and values is not None else None
        return view.memo.get("prepared", (self._needs, self._placement, digest(summarised)), build)

    def _inputs(self, view: View) -> dict[str, Tensor]:
        dataset = self._dataset
        arrays = {"x": view.rows_of(dataset.node_values)}
        if dataset.edge_values is not None and self._needs.edge_features:
            arrays["edge_features"] = dataset.edge_values[view.edges]
        return {name: dataset.as_tensor(array).to(self._placement.device) for name, array in arrays.items()}


def _joined(sheets: list[Sheet]) -> Sheet:
    return Sheet(
        sheets[0].view,
        sheets[0].graph,
        sheets[0].inputs,
        sheets[0].structure,
        np.concatenate([sheet.places for sheet in sheets]),
        torch.cat([sheet.targets for sheet in sheets]),
        sparse.vstack([sheet.left for sheet in sheets], "csr"),
        sparse.vstack([sheet.right for sheet in sheets], "csr"),
        np.concatenate([sheet.features for sheet in sheets]),
    )
