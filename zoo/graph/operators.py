"""What a spatial layer gathers over: the whole graph, a sampled block or a chunk of rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from zoo.core.movable import Movable
from zoo.graph.adjacency import Adjacency
from zoo.graph.matrices import inverse_power, scaled


@dataclass(frozen=True, eq=False)
class Operator:
    """A normalised adjacency on the host. Self-loops stand apart so that sampling never loses them."""

    neighbours: sparse.csr_array
    loops: np.ndarray | None = None
    symmetric: bool = False

    def rows(self, start: int, stop: int) -> sparse.csr_array:
        """Rows `start` to `stop` with their loops."""
        rows = self.neighbours if stop - start == self.neighbours.shape[0] else self.neighbours[start:stop]
        return rows if self.loops is None else rows + loop_matrix(self.loops[start:stop], start, rows.shape[1])

    def restricted(self, nodes: np.ndarray) -> "Operator":
        """The entries among `nodes`. What is left of a row is scaled up to the row's whole sum."""
        rows = self.neighbours[nodes]
        kept = rows[:, nodes]
        boost = rows.sum(axis=1) * inverse_power(kept.sum(axis=1), 1)
        return Operator(scaled(kept, boost), None if self.loops is None else self.loops[nodes])

    def degrees(self) -> np.ndarray:
        return self.neighbours.sum(axis=1) + (0 if self.loops is None else self.loops)


def loop_matrix(weights: np.ndarray, first_column: int, width: int) -> sparse.csr_array:
    steps = np.arange(len(weights) + 1, dtype=np.int32)
    return sparse.csr_array((weights, steps[:-1] + first_column, steps), shape=(len(weights), width))


@dataclass(frozen=True, eq=False)
class Neighbourhood(Movable):
    """One adjacency per operator of a layer. In a block, the targets are the first of the sources."""

    adjacencies: tuple[Adjacency, ...]
    num_targets: int
    degrees: Tensor | None = None
    """The sources' degrees in the whole graph, for layers that compute on edges."""
    graph: Any = None
    """The DGL graph, for layers from ``dgl.nn``."""

    @classmethod
    def whole(cls, operators: tuple[Operator, ...], size: int, edgewise: bool) -> Self:
        adjacencies = tuple(
            Adjacency.of(op.rows(0, size), symmetric=op.symmetric, edgewise=edgewise) for op in operators
        )
        return cls(adjacencies, size, torch.from_numpy(operators[0].degrees()) if edgewise else None)
