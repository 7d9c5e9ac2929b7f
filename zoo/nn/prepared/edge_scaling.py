"""``eweight``: a factor for each edge's message, as DGL's layers take it. Degrees and the spectrum stay as they are."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from torch import Tensor

from zoo.graph.adjacency import Adjacency, aggregate
from zoo.graph.matrices import edge_averaging
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.prepared.requirements import Requirements
from zoo.utils.errors import ZooError


class _Scalable(NamedTuple):
    adjacency: Adjacency
    """Edgewise, so that its values can have a gradient."""
    averaging: Adjacency
    """From the given edges to its entries."""


class EdgeScaling:
    """Multiplies the entries of a prepared graph's adjacencies by the factors of the edges that they stand for."""

    def __init__(
        self, graph: PreparedGraph, needs: Requirements, ends: tuple[np.ndarray, np.ndarray], weights: np.ndarray | None
    ) -> None:
        if needs.dgl:
            raise ZooError(
                "A layer of DGL's inside a model gets no eweight. Use the zoo's layers, or call it yourself."
            )
        self._graph, self._edges, self._matrices = graph, len(ends[0]), {}
        for kind, adjacency in graph.adjacencies.items():
            rows = adjacency.rows.to("cpu")
            parts = rows.weights.detach().numpy(), rows.columns.numpy(), rows.offsets.numpy()
            matrix = sparse.csr_array(parts, shape=(graph.num_targets, graph.num_nodes))
            is_reversed = kind.reverse != ((kind.direction or needs.direction) == "reverse")
            sources, targets = ends[:: -1 if is_reversed else 1]
            averaging = edge_averaging(matrix, sources, targets, weights)
            found = Adjacency.of(matrix, edgewise=True), Adjacency.of(averaging)
            self._matrices[kind] = _Scalable(*(part.to(graph.sizes.device) for part in found))

    def __call__(self, factors: Tensor) -> PreparedGraph:
        if factors.shape not in ((self._edges,), (self._edges, 1)):
            raise ZooError(f"Give one weight for each of the {self._edges:,} edges, not {list(factors.shape)}.")
        changes, adjacencies = factors.reshape(-1, 1).to(self._graph.sizes) - 1, {}
        for kind, (matrix, averaging) in self._matrices.items():
            assert matrix.transpose is not None
            values = self._graph.adjacencies[kind].rows.weights * (1 + aggregate(averaging, changes)[:, 0])
            transpose = replace(matrix.transpose, weights=values.detach()[matrix.transposed_order])
            adjacencies[kind] = replace(matrix, rows=replace(matrix.rows, weights=values), transpose=transpose)
        return replace(self._graph, adjacencies=adjacencies, has_scaled_edges=True)
