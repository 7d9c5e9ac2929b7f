"""Sparse products, gathers and sums on any device. Features have the shape [rows, ..., channels].

The products build no entries × channels tensor. Each backward pass is made of these same functions, so derivatives
of every order are right.
"""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from zoo.graph.kernels.containers import TensorContainer
from zoo.graph.kernels.modes import product_dtype, transforming


@dataclass(frozen=True, eq=False)
class CSR(TensorContainer):
    """A sparse matrix in compressed rows."""

    offsets: Tensor
    columns: Tensor
    weights: Tensor

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> Self:
        index = np.int32 if matrix.nnz < 2**31 else np.int64
        offsets, columns = (part.astype(index, copy=False) for part in (matrix.indptr, matrix.indices))
        return cls(*map(torch.from_numpy, (offsets, columns, matrix.data)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def times(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        """Return the product with `x`, without gradients, optionally with other `weights` in the same entries."""
        weights = self.weights if weights is None else weights
        weights = weights.to(product_dtype(weights, x))
        if not (len(weights) and x.numel()):
            return weights.new_zeros(len(self), *x.shape[1:])
        table = x.detach().flatten(1).to(weights.dtype).contiguous()
        sums = functional.embedding_bag(
            self.columns, table, self.offsets, mode="sum", per_sample_weights=weights.detach(), include_last_offset=True
        )
        return sums.view(len(self), *x.shape[1:])


@dataclass(frozen=True, eq=False)
class SparseMatrix(TensorContainer):
    """A matrix with its transpose, which the backward pass multiplies by."""

    rows: CSR
    transpose: CSR | None
    targets: Tensor | None = None
    """The row of each entry; kept for computing on entries."""
    transposed_order: Tensor | None = None
    """For each entry of the transpose, its position in `rows`."""

    def __len__(self) -> int:
        return len(self.rows)


def along(values: Tensor, like: Tensor) -> Tensor:
    """Reshape [rows] or [rows, channels] to broadcast against [rows, ..., channels], and keep bfloat16 states so."""
    values = values.to(product_dtype(values, like))
    return values.view(values.shape[0], *[1] * (like.dim() - values.dim()), *values.shape[1:])


def product(matrix: SparseMatrix, x: Tensor, weights: Tensor | None = None) -> Tensor:
    """y_v = Σ_u w_vu x_u. `weights`, one per entry, replace the matrix's own."""
    if not transforming():
        return _Product.apply(matrix, x, weights, False)
    rows, weights = matrix.rows, matrix.rows.weights if weights is None else weights
    targets = matrix.targets
    if targets is None:
        targets = torch.repeat_interleave(rows.offsets.diff(), output_size=len(rows.columns))
    return segment_sum(along(weights, x) * gather(x, rows.columns, None), targets, rows.offsets)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Any, x: Tensor, weights: Tensor | None, transposed: bool) -> Tensor:
        ctx.matrix, ctx.transposed = matrix, transposed
        ctx.save_for_backward(x if ctx.needs_input_grad[2] else None, weights)
        if transposed and weights is not None:
            weights = weights.index_select(0, matrix.transposed_order)
        rows = matrix.transpose if transposed else matrix.rows
        return rows.times(x, weights).detach()  # not a view, so callers may work in place

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor | None, Tensor | None, None]:
        (x, weights), needs = ctx.saved_tensors, ctx.needs_input_grad
        sides = (x, gradient) if ctx.transposed else (gradient, x)
        of_x = _Product.apply(ctx.matrix, gradient, weights, not ctx.transposed) if needs[1] else None
        return None, of_x, _EntryDots.apply(ctx.matrix, *sides) if needs[2] else None, None


class _EntryDots(torch.autograd.Function):
    """For each entry (v, u), the dot product of a_v and b_u."""

    @staticmethod
    def forward(ctx: Any, matrix: SparseMatrix, a: Tensor, b: Tensor) -> Tensor:
        ctx.matrix, dtype = matrix, matrix.rows.weights.dtype
        ctx.save_for_backward(a, b)
        return _entry_dots(matrix.rows, a.flatten(1).to(dtype), b.flatten(1).to(dtype))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        a, b = ctx.saved_tensors
        return None, _Product.apply(ctx.matrix, b, gradient, False), _Product.apply(ctx.matrix, a, gradient, True)


def _entry_dots(rows: CSR, a: Tensor, b: Tensor) -> Tensor:
    if not len(rows.columns):
        return torch.zeros_like(rows.weights)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Sparse")  # PyTorch calls its CSR tensors a beta
        size = len(a), len(b)
        entries = torch.sparse_csr_tensor(rows.offsets, rows.columns, rows.weights, size, check_invariants=False)
    return torch.sparse.sampled_addmm(entries, a.contiguous(), b.contiguous().T, beta=0).values().detach()


def gather(x: Tensor, index: Tensor, offsets: Tensor | None, order: Tensor | None = None) -> Tensor:
    """x[index]. `order` sorts `index`, and `offsets` bound its runs of equal values; only gradients need them."""
    return x.index_select(0, index.long()) if transforming() else _Gather.apply(x, index, offsets, order)


def segment_sum(values: Tensor, index: Tensor, offsets: Tensor, order: Tensor | None = None) -> Tensor:
    """y_v = Σ values[index == v], the adjoint of `gather`. Unlike scattering, it is parallel and repeatable."""
    if transforming():
        rows = index.long().view(-1, *[1] * (values.dim() - 1)).expand_as(values)
        # Unlike index_add, this adds up repeated rows in ONNX too.
        return values.new_zeros(offsets.shape[0] - 1, *values.shape[1:]).scatter_add(0, rows, values)
    return _SegmentSum.apply(values, index, offsets, order)


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, index: Tensor, offsets: Tensor | None, order: Tensor | None) -> Tensor:
        ctx.segments = index, offsets, order
        return x.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return segment_sum(gradient, *ctx.segments), None, None, None


class _SegmentSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, index: Tensor, offsets: Tensor, order: Tensor | None) -> Tensor:
        ctx.segments = index, offsets, order
        if not values.numel():
            return values.new_zeros(len(offsets) - 1, *values.shape[1:])
        if values.dim() == 1:  # a bag of scalars would keep one thread of a GPU's warp busy
            ordered = values.detach() if order is None else values.detach().index_select(0, order)
            return torch.segment_reduce(ordered, "sum", offsets=offsets, unsafe=True)
        order = torch.arange(len(values), dtype=offsets.dtype, device=offsets.device) if order is None else order
        table = values.detach().reshape(len(values), -1).contiguous()
        sums = functional.embedding_bag(order, table, offsets, mode="sum", include_last_offset=True)
        return sums.view(len(sums), *values.shape[1:]).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return gather(gradient, *ctx.segments), None, None, None
