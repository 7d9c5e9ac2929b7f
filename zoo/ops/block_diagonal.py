"""Block-diagonal matrices of dense blocks, one block per graph of a batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from zoo.ops.containers import TensorContainer
from zoo.ops.dense import inner, linear
from zoo.ops.indices import ranges, starts_of
from zoo.ops.modes import full_precision, transforming

# On the CPU, blocks with fewer entries than this cost more in calls than in arithmetic.
SMALL_BLOCK = 1024


@dataclass(frozen=True, eq=False)
class BlockDiagonal(TensorContainer):
    """A [rows, columns] matrix. Its products run in its own precision, also under autocast."""

    @staticmethod
    def of(blocks: Sequence[np.ndarray], device: torch.device) -> "BlockDiagonal":
        """The layout that suits `device`: a product per block on the CPU, one padded product on a GPU."""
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
        """The matrix, if it is one block."""
        raise NotImplementedError

    def multiply(self, x: Tensor, transposed: bool) -> Tensor:
        raise NotImplementedError


def dense_matrix(block: Tensor) -> BlockDiagonal:
    return _Single(block)


def padded_matrix(blocks: Tensor, row_places: Tensor, column_places: Tensor) -> BlockDiagonal:
    """`blocks` is [graphs, height, width], and the places are those of the real rows and columns in all its slabs."""
    return _Padded(blocks, row_places, column_places)


def with_shared_rows(blocks: Sequence[np.ndarray], rows: Sequence[np.ndarray], device: torch.device) -> BlockDiagonal:
    """The matrix of the blocks `blocks[i][rows[i]]`, whose products work on each distinct row once."""
    distinct, heights = BlockDiagonal.of(blocks, device), np.array([len(block) for block in blocks])
    places = np.concatenate([own + start for own, start in zip(rows, starts_of(heights), strict=True)], axis=None)
    if np.array_equal(places, np.arange(heights.sum())):
        return distinct
    return _SharedRows(distinct, torch.from_numpy(places), int(heights.sum()))


def _product(matrix: BlockDiagonal, x: Tensor, transposed: bool) -> Tensor:
    with full_precision(x.device):
        product = matrix.multiply(x.flatten(1), transposed)
    return product.view(len(product), *x.shape[1:])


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
    places: Tensor
    height: int

    def dense(self) -> Tensor:
        return self.distinct.dense()[self.places]

    def multiply(self, x: Tensor, transposed: bool) -> Tensor:
        if transposed:
            return self.distinct.multiply(x.new_zeros(self.height, x.shape[1]).index_add(0, self.places, x), True)
        return self.distinct.multiply(x, False).index_select(0, self.places)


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

    def multiply(self, x: Tensor, transposed: bool) -> Tensor:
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
    blocks: Tensor
    row_places: Tensor
    column_places: Tensor

    @classmethod
    def pack(cls, blocks: Sequence[np.ndarray]) -> Self:
        heights, widths = np.array([block.shape for block in blocks]).T
        padded = np.zeros((len(blocks), heights.max(), widths.max()), blocks[0].dtype)
        for slab, block in zip(padded, blocks, strict=True):
            slab[: block.shape[0], : block.shape[1]] = block
        places = (ranges(np.arange(len(blocks)) * sizes.max(), sizes) for sizes in (heights, widths))
        return cls(torch.from_numpy(padded), *map(torch.from_numpy, places))

    def multiply(self, x: Tensor, transposed: bool) -> Tensor:
        blocks, places_in, places_out = self.blocks, self.column_places, self.row_places
        if transposed:
            blocks, places_in, places_out = blocks.mT, places_out, places_in
        count, _, width = blocks.shape
        padded = blocks.new_zeros(count * width, x.shape[1]).index_copy(0, places_in, x.to(blocks.dtype))
        return blocks.bmm(padded.view(count, width, x.shape[1])).flatten(0, 1).index_select(0, places_out)
