"""An adjacency on a device, the primitives of message passing, and sums over all nodes.

Features have the shape [nodes, ..., channels].
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from zoo.graph.kernels.block_diagonal import BlockDiagonal
from zoo.graph.kernels.sparse import CSR, SparseMatrix, gather, product, segment_sum
from zoo.graph.matrices import entry_rows, with_data


@dataclass(frozen=True, eq=False)
class Adjacency(SparseMatrix):
    """A weighted [targets, sources] matrix. An entry is an edge."""

    @classmethod
    def of(
        cls, matrix: sparse.csr_array, *, symmetric: bool = False, edgewise: bool = False, gradients: bool = True
    ) -> Self:
        """Convert a matrix. An `edgewise` adjacency also serves layers that compute a value per edge."""
        rows = CSR.of(matrix)
        targets = torch.from_numpy(entry_rows(matrix)) if edgewise else None
        if not gradients:
            return cls(rows, None, targets)
        if not edgewise:
            return cls(rows, rows if symmetric else CSR.of(matrix.T.tocsr()))
        positions = with_data(matrix, np.arange(matrix.nnz, dtype=matrix.indices.dtype)).T.tocsr()
        transpose = CSR.of(with_data(positions, matrix.data[positions.data]))
        return cls(rows, transpose, targets, torch.from_numpy(positions.data))

    @classmethod
    def of_segments(cls, sizes: np.ndarray, weights: np.ndarray) -> Self:
        """Make the matrix whose row g sums the g-th run of `sizes` consecutive items, each times its weight."""
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        matrix = sparse.csr_array((weights, np.arange(len(weights)), offsets), (len(sizes), len(weights)), copy=True)
        matrix.eliminate_zeros()
        return cls.of(matrix)

    @property
    def transposed(self) -> "Adjacency":
        assert self.transpose is not None
        return Adjacency(self.transpose, self.rows)

    @cached_property
    def without_empty_rows(self) -> tuple[Tensor, "Adjacency"]:
        """The numbers of the rows that have entries, and the matrix of those rows alone."""
        offsets = self.rows.offsets
        is_filled = offsets.diff() > 0
        numbers, kept = (is_filled.cumsum(0) - 1).to(offsets.dtype), is_filled.nonzero()[:, 0]
        rows = replace(self.rows, offsets=torch.cat([offsets[kept], offsets[-1:]]))
        transpose = self.transpose
        if transpose is not None:
            transpose = replace(transpose, columns=numbers[transpose.columns])
        targets = None if self.targets is None else numbers[self.targets]
        return kept, Adjacency(rows, transpose, targets, self.transposed_order)


def aggregate(adjacency: Adjacency, x: Tensor, weights: Tensor | None = None) -> Tensor:
    """y_v = Σ_u w_vu x_u. `weights`, one per edge, replace the matrix's own and need an edgewise adjacency."""
    if weights is None and adjacency.rows.weights.requires_grad:
        weights = adjacency.rows.weights
    return product(adjacency, x, weights)


def at_sources(adjacency: Adjacency, x: Tensor) -> Tensor:
    """Return for each edge its source's row of `x`."""
    offsets = None if adjacency.transpose is None else adjacency.transpose.offsets
    return gather(x, adjacency.rows.columns, offsets, adjacency.transposed_order)


def at_targets(adjacency: Adjacency, x: Tensor) -> Tensor:
    """Return for each edge its target's row of `x`."""
    assert adjacency.targets is not None
    return gather(x, adjacency.targets, adjacency.rows.offsets)


def sum_incoming(adjacency: Adjacency, on_edges: Tensor) -> Tensor:
    """Sum `on_edges` over the incoming edges of each target."""
    assert adjacency.targets is not None
    return segment_sum(on_edges, adjacency.targets, adjacency.rows.offsets)


class NodeSums:
    """Takes the sums over the nodes in hand, which is exact where those are all."""

    def project(self, basis: BlockDiagonal, z: Tensor) -> Tensor:
        """Bᵀ Z for the rows of a [nodes, columns] basis B and of Z, [nodes, ..., channels]."""
        return basis.transposed_times(z)

    def share(self, basis: BlockDiagonal, z: Tensor, first: bool) -> Tensor:
        """Return one chunk's term of `project` over a graph in chunks."""
        return basis.transposed_times(z)

    def total(self, z: Tensor, size: Tensor) -> Tensor:
        """[1, ..., channels]: the sum of Z over one graph of `size` nodes, from the rows in hand."""
        return z.mean(0, keepdim=True) * size


EXACT = NodeSums()
