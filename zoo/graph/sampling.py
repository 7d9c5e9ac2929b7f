"""Neighbor sampling and partitioning, on DGL."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import dgl
import numpy as np
import torch
from scipy import sparse

from zoo.core.compat import kept_dgl_random_state
from zoo.graph.matrices import pattern, split_loops
from zoo.graph.operators import Operator
from zoo.system.console import silenced


def _compressed_graph(matrix: sparse.csr_array, dtype: torch.dtype) -> Any:
    """A DGL graph on the matrix's own arrays. An edge's id is the position of its entry."""
    offsets, sources = torch.from_numpy(matrix.indptr).to(dtype), torch.from_numpy(matrix.indices).to(dtype)
    return dgl.graph(("csc", (offsets, sources, sources[:0])), num_nodes=matrix.shape[0])


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """DGL draws and orders samples differently from run to run unless it has a single thread."""
    threads = dgl.utils.get_num_threads()
    dgl.utils.set_num_threads(1)
    try:
        with kept_dgl_random_state():
            dgl.seed(seed)
            yield
    finally:
        dgl.utils.set_num_threads(threads)


class BlockSampler:
    """Samples rows of a layer's operators. A sampled sum is scaled by degree over count, so it is unbiased."""

    def __init__(self, operators: Sequence[Operator]) -> None:
        self._operators = operators
        self._dtype = torch.int32 if all(op.neighbours.nnz < 2**31 for op in operators) else torch.int64
        self._graphs = [_compressed_graph(op.neighbours, self._dtype) for op in operators]

    def sample(
        self, seeds: np.ndarray, fanouts: Sequence[int], seed: int
    ) -> tuple[list[np.ndarray], list[list[sparse.csr_array]]]:
        """The nodes before the first layer and after each, and each layer's [targets, sources] matrices.

        A layer's targets are the first of its sources.
        """
        nodes, blocks = [seeds], []
        with _seeded(seed):
            for fanout in reversed(fanouts):
                sources, matrices = self._block(nodes[-1], fanout)
                nodes.append(sources)
                blocks.append(matrices)
        return nodes[::-1], blocks[::-1]

    def _block(self, targets: np.ndarray, fanout: int) -> tuple[np.ndarray, list[sparse.csr_array]]:
        if not self._operators:
            return targets, []
        seeds = torch.from_numpy(targets).to(self._dtype)
        frontiers = [dgl.sampling.sample_neighbors(graph, seeds, fanout, copy_ndata=False) for graph in self._graphs]
        ends = tuple(torch.cat(parts) for parts in zip(*(frontier.edges() for frontier in frontiers), strict=True))
        block = dgl.to_block(dgl.graph(ends, num_nodes=self._graphs[0].num_nodes()), seeds)
        sources = block.srcdata[dgl.NID].numpy()
        columns, rows = (end.split([frontier.num_edges() for frontier in frontiers]) for end in block.edges())
        return sources, [
            _sampled_rows(op, targets, len(sources), row.numpy(), column.numpy(), frontier.edata[dgl.EID].numpy())
            for op, frontier, row, column in zip(self._operators, frontiers, rows, columns, strict=True)
        ]


def _sampled_rows(
    operator: Operator, targets: np.ndarray, width: int, rows: np.ndarray, columns: np.ndarray, entries: np.ndarray
) -> sparse.csr_array:
    whole = operator.neighbours
    degrees = whole.indptr[targets + 1] - whole.indptr[targets]
    boost = (degrees / np.bincount(rows, minlength=len(targets)).clip(1)).astype(whole.dtype)
    weights = whole.data[entries] * boost[rows]
    if operator.loops is not None:
        own = np.arange(len(targets), dtype=rows.dtype)
        rows, columns = np.concatenate([rows, own]), np.concatenate([columns, own])
        weights = np.concatenate([weights, operator.loops[targets]])
    return sparse.csr_array((weights, (rows, columns)), shape=(len(targets), width))


def metis_parts(matrix: sparse.csr_array, parts: int) -> np.ndarray:
    """Each node's part, cutting few edges."""
    if parts == 1:
        return np.zeros(matrix.shape[0], np.int64)
    ones = pattern(split_loops(matrix)[0])
    graph = _compressed_graph((ones + ones.T).tocsr(), torch.int64)
    with silenced():  # DGL prints its timings
        return dgl.metis_partition_assignment(graph, parts).numpy()
