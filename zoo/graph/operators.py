"""Normalised adjacency matrices on the host, from which a whole graph, a part, a sample or a chunk is cut."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy import sparse

from zoo.graph.matrices import Direction, inverse_power, scaled, split_loops

Norm = Literal["none", "sym", "mean", "out"]
Loops = Literal["keep", "add", "remove"]


class Normalisation(NamedTuple):
    """Which matrix a layer aggregates with. Entry (v, u) of A is the weight of the edge u→v."""

    norm: Norm = "none"
    """A, D_in^{-1/2} A D_out^{-1/2}, D_in^{-1} A, or D_out^{-1/2} A D_out^{-1/2}."""
    self_loops: Loops = "keep"
    reverse: bool = False
    """Take Aᵀ for A, so that a node aggregates its successors."""
    edgewise: bool = False
    direction: Direction | None = None
    """How A is made from the edges, if not as the model says."""
    slot: int | None = None
    """Take each node's edges of one relation alone; see `zoo.graph.schema.Schema`."""


EDGES = Normalisation(edgewise=True)
"""The edges that edge features belong to."""
EDGES_AND_LOOPS = Normalisation(self_loops="add", edgewise=True)


@dataclass(frozen=True, eq=False)
class Operator:
    """A normalised adjacency. Added self-loops stand apart so that sampling never loses them."""

    neighbours: sparse.csr_array
    loops: np.ndarray | None = None
    symmetric: bool = False

    @classmethod
    def of(cls, matrix: sparse.csr_array, symmetric: bool, kind: Normalisation) -> Self:
        matrix, loops = (matrix, None) if kind.self_loops == "keep" else split_loops(matrix)
        loops = loops if kind.self_loops == "add" else None
        matrix = matrix.T.tocsr() if kind.reverse and not symmetric else matrix
        if kind.norm == "none":
            return cls(matrix, loops, symmetric)
        own = 0 if loops is None else loops
        rows = inverse_power(matrix.sum(axis=1) + own, 1 if kind.norm == "mean" else 0.5)
        if kind.norm == "mean":
            return cls(scaled(matrix, rows), None if loops is None else loops * rows)
        columns = rows if symmetric else inverse_power(matrix.sum(axis=0) + own)
        rows = columns if kind.norm == "out" else rows
        return cls(scaled(matrix, rows, columns), None if loops is None else loops * rows * columns, symmetric)

    def rows(self, start: int, stop: int) -> sparse.csr_array:
        """Return the rows `start` to `stop`, with their self-loops."""
        rows = self.neighbours if stop - start == self.neighbours.shape[0] else self.neighbours[start:stop]
        if self.loops is None:
            return rows
        steps = np.arange(stop - start + 1, dtype=np.int32)
        return rows + sparse.csr_array((self.loops[start:stop], steps[:-1] + start, steps), shape=rows.shape)

    def restricted(self, nodes: np.ndarray) -> "Operator":
        """Restrict it to `nodes`, with each row rescaled to its original sum."""
        rows = self.neighbours[nodes]
        kept = rows[:, nodes]
        boost = rows.sum(axis=1) * inverse_power(kept.sum(axis=1), 1)
        return Operator(scaled(kept, boost), None if self.loops is None else self.loops[nodes])

    def degrees(self) -> np.ndarray:
        return self.neighbours.sum(axis=1) + (0 if self.loops is None else self.loops)
