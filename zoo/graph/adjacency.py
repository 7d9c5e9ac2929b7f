"""Sparse operators on any device, and the primitives of message passing.

None of them builds an edges × channels tensor. Features have the shape [nodes, ..., channels].
"""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from zoo.core.movable import Movable
from zoo.graph.matrices import entry_rows, with_data


@dataclass(frozen=True, eq=False)
class Rows(Movable):
    """A sparse matrix in compressed rows."""

    offsets: Tensor
    columns: Tensor
    weights: Tensor

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> Self:
        index = np.int32 if matrix.nnz < 2**31 else np.int64
        offsets, columns = (
            torch.from_numpy(part.astype(index, copy=False)) for part in (matrix.indptr, matrix.indices)
        )
        return cls(offsets, columns, torch.from_numpy(matrix.data))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def times(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        """The product with `x`, without gradients, optionally with other `weights` in the same entries."""
        weights = self.weights if weights is None else weights
        if not (len(weights) and x.numel()):
            return weights.new_zeros(len(self), *x.shape[1:])
        table = x.detach().flatten(1).to(weights.dtype).contiguous()
        sums = functional.embedding_bag(
            self.columns, table, self.offsets, mode="sum", per_sample_weights=weights.detach(), include_last_offset=True
        )
        return sums.view(len(self), *x.shape[1:])


@dataclass(frozen=True, eq=False)
class Adjacency(Movable):
    """A weighted [targets, sources] matrix with its transpose, which the backward pass multiplies by."""

    rows: Rows
    transpose: Rows | None
    targets: Tensor | None = None
    """The target of each entry; kept for layers that compute on edges."""
    transposed_order: Tensor | None = None
    """For each entry of the transpose, its position in `rows`."""

    @classmethod
    def of(
        cls, matrix: sparse.csr_array, *, symmetric: bool = False, edgewise: bool = False, gradients: bool = True
    ) -> Self:
        rows = Rows.of(matrix)
        targets = torch.from_numpy(entry_rows(matrix)) if edgewise else None
        if not gradients:
            return cls(rows, None, targets)
        if not edgewise:
            return cls(rows, rows if symmetric else Rows.of(matrix.T.tocsr()))
        positions = with_data(matrix, np.arange(matrix.nnz, dtype=matrix.indices.dtype)).T.tocsr()
        transpose = Rows.of(with_data(positions, matrix.data[positions.data]))
        return cls(rows, transpose, targets, torch.from_numpy(positions.data))

    @classmethod
    def of_segments(cls, sizes: np.ndarray, weights: np.ndarray) -> Self:
        """Row g sums the g-th run of `sizes` consecutive items, each times its weight."""
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        matrix = sparse.csr_array((weights, np.arange(len(weights)), offsets), (len(sizes), len(weights)), copy=True)
        matrix.eliminate_zeros()
        return cls.of(matrix)

    @property
    def transposed(self) -> "Adjacency":
        assert self.transpose is not None
        return Adjacency(self.transpose, self.rows)

    def __len__(self) -> int:
        return len(self.rows)


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, adjacency: Adjacency, x: Tensor, weights: Tensor | None) -> Tensor:
        ctx.adjacency = adjacency
        ctx.save_for_backward(x if ctx.needs_input_grad[2] else None, weights)
        return adjacency.rows.times(x, weights).detach()  # not a view, so callers may work in place

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        adjacency, (x, weights) = ctx.adjacency, ctx.saved_tensors
        x_gradient = weights_gradient = None
        if ctx.needs_input_grad[1]:
            reordered = None if weights is None else weights.index_select(0, adjacency.transposed_order)
            x_gradient = adjacency.transpose.times(gradient, reordered)
        if ctx.needs_input_grad[2]:
            weights_gradient = _edge_dots(adjacency.rows, gradient.flatten(1), x.flatten(1).to(gradient.dtype))
        return None, x_gradient, weights_gradient


def _edge_dots(rows: Rows, at_targets: Tensor, at_sources: Tensor) -> Tensor:
    if not len(rows.columns):
        return torch.zeros_like(rows.weights)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Sparse")  # PyTorch calls its CSR tensors a beta
        size = len(at_targets), len(at_sources)
        entries = torch.sparse_csr_tensor(rows.offsets, rows.columns, rows.weights, size, check_invariants=False)
    return torch.sparse.sampled_addmm(entries, at_targets.contiguous(), at_sources.contiguous().T, beta=0).values()


def aggregate(adjacency: Adjacency, x: Tensor, weights: Tensor | None = None) -> Tensor:
    """y_v = Σ_u w_vu x_u. `weights`, one per entry, replace the matrix's own and need an edgewise adjacency."""
    return _Aggregate.apply(adjacency, x, weights)


def _segment_sums(values: Tensor, offsets: Tensor, order: Tensor | None = None) -> Tensor:
    """Sums of runs of `values`, taken in `order`. Unlike scattering, this is parallel and repeatable."""
    if not values.numel():
        return values.new_zeros(len(offsets) - 1, *values.shape[1:])
    order = torch.arange(len(values), dtype=offsets.dtype, device=offsets.device) if order is None else order
    table = values.reshape(len(values), -1).contiguous()
    sums = functional.embedding_bag(order, table, offsets, mode="sum", include_last_offset=True)
    return sums.view(len(sums), *values.shape[1:]).detach()


class _ToEdges(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, ends: Tensor, offsets: Tensor | None, order: Tensor | None) -> Tensor:
        ctx.segments = offsets, order
        return x.index_select(0, ends)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return _segment_sums(gradient, *ctx.segments), None, None, None


class _FromEdges(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, on_edges: Tensor, offsets: Tensor, targets: Tensor) -> Tensor:
        ctx.targets = targets
        return _segment_sums(on_edges.detach(), offsets)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.index_select(0, ctx.targets), None, None


def at_sources(adjacency: Adjacency, x: Tensor) -> Tensor:
    """For each entry, its source's row of `x`."""
    offsets = None if adjacency.transpose is None else adjacency.transpose.offsets
    return _ToEdges.apply(x, adjacency.rows.columns, offsets, adjacency.transposed_order)


def at_targets(adjacency: Adjacency, x: Tensor) -> Tensor:
    return _ToEdges.apply(x, adjacency.targets, adjacency.rows.offsets, None)


def sum_incoming(adjacency: Adjacency, on_edges: Tensor) -> Tensor:
    """For each target, the sum over its entries of `on_edges`."""
    return _FromEdges.apply(on_edges, adjacency.rows.offsets, adjacency.targets)


def edge_shares(adjacency: Adjacency, scores: Tensor) -> Tensor:
    """The numerators of a softmax over each target's entries, where an entry of weight w counts w times.

    Dividing what they gather by their `sum_incoming` costs less than dividing each of them.
    """
    assert adjacency.targets is not None
    peaks = scores.new_zeros(len(adjacency))
    peaks.scatter_reduce_(0, adjacency.targets.long(), scores.detach(), "amax", include_self=False)
    return (scores - at_targets(adjacency, peaks)).exp_() * adjacency.rows.weights
