"""Block-diagonal matrices of dense blocks, one block per graph of a batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from zoo.graph.kernels.containers import TensorContainer
from zoo.graph.kernels.dense import inner, linear
from zoo.graph.kernels.modes import full_precision, product_dtype, transforming
from zoo.graph.matrices import ranges, starts_of

# On the CPU, blocks with fewer entries than this cost more in calls than in arithmetic.
SMALL_BLOCK = 1024
# In bfloat16 the CPU compiles a kernel for each new shape. So blocks of like size are multiplied together, in this many
# groups, padded to a multiple of so many rows and columns.
SIZE_GROUPS = 8
PADDING = 16


@dataclass(frozen=True, eq=False)
class BlockDiagonal(TensorContainer):
    """A [rows, columns] matrix. Its products run in its own precision, also under autocast.

    A batch's products with bfloat16 states are the exception. One graph may be too large for sums in bfloat16.
    """

    @staticmethod
    def of(blocks: Sequence[np.ndarray], device: torch.device) -> "BlockDiagonal":
        """Choose the layout for `device`: a product per block on the CPU, one padded product on a GPU."""
        if len(blocks) == 1:
            return _Single(torch.from_numpy(np.ascontiguousarray(blocks[0])))
        padded_size = max(len(block) for block in blocks) * max(block.shape[1] for block in blocks)
        pad = device.type != "cpu" or padded_size < SMALL_BLOCK
        return _Padded.pack(blocks) if pad else _Ragged.pack(blocks)

    def times(self, x: Tensor) -> Tensor:
        return _product(self, x, False) if transforming() else _Product.apply(self, x, False)

    def transposed_times(self, x: Tensor) -> Tensor:
        return _product(self, x, True) if transforming() else _Product.apply(self, x, True)

    def dense(self) -> Tensor:
        """Return the matrix, if it is one block."""
        raise NotImplementedError

    def multiply(self, x: Tensor, transposed: bool) -> Tensor:
        raise NotImplementedError


def dense_matrix(block: Tensor) -> BlockDiagonal:
    return _Single(block)


def padded_matrix(blocks: Tensor, row_places: Tensor, column_places: Tensor) -> BlockDiagonal:
    """Wrap `blocks`, [graphs, height, width], with the indices of the rows and columns that are no padding."""
    return _Padded((blocks,), row_places, column_places)


def with_shared_rows(blocks: Sequence[np.ndarray], rows: Sequence[np.ndarray], device: torch.device) -> BlockDiagonal:
    """Return the matrix of the blocks `blocks[i][rows[i]]`, whose products work on each distinct row once."""
    distinct, heights = BlockDiagonal.of(blocks, device), np.array([len(block) for block in blocks])
    positions = np.concatenate([own + start for own, start in zip(rows, starts_of(heights), strict=True)], axis=None)
    if np.array_equal(positions, np.arange(heights.sum())):
        return distinct
    return _SharedRows(distinct, torch.from_numpy(positions), int(heights.sum()))


def _product(matrix: BlockDiagonal, x: Tensor, transposed: bool) -> Tensor:
    with full_precision(x.device):
        product = matrix.multiply(x.flatten(1), transposed)
    return product.view(product.shape[0], *x.shape[1:])


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: BlockDiagonal, x: Tensor, transposed: bool) -> Tensor:
        ctx.matrix, ctx.transposed = matrix, transposed
        return _product(matrix, x, transposed).detach()  # not a view, so callers may work in place

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, None]:
        return None, _Product.apply(ctx.matrix, gradient, not ctx.transposed), None


@dataclass(frozen=True, eq=False)
class _Single(BlockDiagonal):
    block: Tensor

    def dense(self) -> Tensor:
        return self.block

    def multiply(self, x: Tensor, transposed: bool) -> Tensor:
        x = x.to(self.block.dtype)
        return inner(self.block, x) if transposed else linear(self.block, x.T)


@dataclass(frozen=True, eq=False)
class _SharedRows(BlockDiagonal):
    distinct: BlockDiagonal
    positions: Tensor
    height: int

    def dense(self) -> Tensor:
        return self.distinct.dense()[self.positions]

    def multiply(self, x: Tensor, transposed: bool) -> Tensor:
        if transposed:
            return self.distinct.multiply(x.new_zeros(self.height, x.shape[1]).index_add(0, self.positions, x), True)
        return self.distinct.multiply(x, False).index_select(0, self.positions)


@dataclass(frozen=True, eq=False)
class _Ragged(BlockDiagonal):
    entries: Tensor
    heights: list[int]
    widths: list[int]

    @classmethod
    def pack(cls, blocks: Sequence[np.ndarray]) -> Self:
        entries = np.concatenate(blocks, axis=None)
        return cls(torch.from_numpy(entries), [len(block) for block in blocks], [block.shape[1] for block in blocks])

    @cached_property
    def _blocks(self) -> dict[bool, list[Tensor]]:
        shapes = list(zip(self.heights, self.widths, strict=True))
        pieces = self.entries.split([height * width for height, width in shapes])
        blocks = [piece.view(shape) for piece, shape in zip(pieces, shapes, strict=True)]
        return {False: blocks, True: [block.T for block in blocks]}

    @cached_property
    def _in_groups(self) -> "_Padded":
        return _Padded.pack([block.numpy() for block in self._blocks[False]], SIZE_GROUPS, PADDING)

    def multiply(self, x: Tensor, transposed: bool) -> Tensor:
        if x.dtype == torch.bfloat16 and not transforming():
            return self._in_groups.multiply(x, transposed)
        sizes_in, sizes_out = (self.heights, self.widths) if transposed else (self.widths, self.heights)
        x = x.to(self.entries.dtype).contiguous()
        if transforming():
            return torch.cat(list(map(torch.mm, self._blocks[transposed], x.split(sizes_in))))
        product = x.new_empty(sum(sizes_out), x.shape[1])
        for block, part, out in zip(self._blocks[transposed], x.split(sizes_in), product.split(sizes_out), strict=True):
            torch.mm(block, part, out=out)
        return product


@dataclass(frozen=True, eq=False)
class _Padded(BlockDiagonal):
    groups: tuple[Tensor, ...]
    """Each is [graphs, height, width]."""
    row_places: Tensor
    column_places: Tensor

    @classmethod
    def pack(cls, blocks: Sequence[np.ndarray], count: int = 1, multiple: int = 1) -> Self:
        """Sort the blocks into `count` groups by height, and pad each group's sides to a `multiple`."""
        shapes = np.array([block.shape for block in blocks])
        starts, filled, groups = np.empty_like(shapes), np.zeros(2, np.int64), []
        for ids in np.array_split(np.argsort(shapes[:, 0], kind="stable"), min(count, len(blocks))):
            sides = -(-shapes[ids].max(axis=0) // multiple) * multiple
            padded = np.zeros((len(ids), *sides), blocks[0].dtype)
            for slab, index in zip(padded, ids, strict=True):
                slab[: shapes[index, 0], : shapes[index, 1]] = blocks[index]
            starts[ids] = filled + np.outer(np.arange(len(ids)), sides)
            filled += len(ids) * sides
            groups.append(torch.from_numpy(padded))
        positions = (ranges(starts[:, axis], shapes[:, axis]) for axis in (0, 1))
        return cls(tuple(groups), *map(torch.from_numpy, positions))

    @cached_property
    def _rounded(self) -> tuple[Tensor, ...]:
        return tuple(group.bfloat16() for group in self.groups)

    def multiply(self, x: Tensor, transposed: bool) -> Tensor:
        x = x.to(product_dtype(self.groups[0], x))
        groups = self._rounded if x.dtype == torch.bfloat16 else self.groups
        positions_in, places_out = self.column_places, self.row_places
        if transposed:
            groups, positions_in, places_out = tuple(group.mT for group in groups), places_out, positions_in
        lengths, channels = [len(group) * group.shape[2] for group in groups], x.shape[1]
        padded = x.new_zeros(sum(lengths), channels).index_copy(0, positions_in, x)
        products = [
            group.bmm(rows.view(len(group), group.shape[2], channels)).flatten(0, 1)
            for group, rows in zip(groups, padded.split(lengths), strict=True)
        ]
        return (products[0] if len(products) == 1 else torch.cat(products)).index_select(0, places_out)
