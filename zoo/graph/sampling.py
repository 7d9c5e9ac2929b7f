"""Neighbor sampling and partitioning, on DGL."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import dgl
import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from zoo.graph.matrices import pattern, split_loops
from zoo.graph.operators import Operator
from zoo.utils.compat import kept_dgl_random_state
from zoo.utils.console import silenced


class NeighborSample(NamedTuple):
    nodes: list[np.ndarray]
    """Before the first layer and after each. A layer's targets are the first of its sources."""
    matrices: list[list[sparse.csr_array]]
    """For each layer and operator, [targets, sources]."""
    entries: list[np.ndarray]
    """In a nested sample, for each operator: where the first layer's entries stand in the whole matrix."""


def _compressed_graph(matrix: sparse.csr_array, dtype: torch.dtype) -> Any:
    """Return a DGL graph on the matrix's own arrays. An edge's id is the position of its entry."""
    offsets, sources = torch.from_numpy(matrix.indptr).to(dtype), torch.from_numpy(matrix.indices).to(dtype)
    return dgl.graph(("csc", (offsets, sources, sources[:0])), num_nodes=matrix.shape[0])


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed DGL inside the block, and give it one thread, without which its samples differ from run to run."""
    threads = dgl.utils.get_num_threads()
    dgl.utils.set_num_threads(1)
    try:
        with kept_dgl_random_state():
            dgl.seed(seed)
            yield
    finally:
        dgl.utils.set_num_threads(threads)


class BlockSampler:
    """Samples rows of a layer's operators. A sampled sum is scaled by degree over count, so it is unbiased.

    In a `nested` sample a node keeps its neighbours in all earlier layers, so an edge's state can pass through them.
    """

    def __init__(self, operators: Sequence[Operator], nested: bool = False) -> None:
        self._operators, self._nested = operators, nested
        self._dtype = torch.int32 if all(op.neighbours.nnz < 2**31 for op in operators) else torch.int64
        self._graphs = [_compressed_graph(op.neighbours, self._dtype) for op in operators]

    def sample(self, seeds: np.ndarray, fanouts: Sequence[int], seed: int) -> NeighborSample:
        if not self._operators:
            return NeighborSample([seeds] * (len(fanouts) + 1), [[]] * len(fanouts), [])
        nodes, blocks, drawn, done = [seeds], [], list[Tensor](), 0
        with _seeded(seed):
            for fanout in reversed(fanouts):
                new = [self._draw(graph, nodes[-1][done:], fanout) for graph in self._graphs]
                drawn = [torch.cat(pair, 1) for pair in zip(drawn, new, strict=True)] if done else new
                sources, edges = self._relabelled(nodes[-1], drawn)
                done = len(nodes[-1]) * self._nested
                pairs = zip(self._operators, edges, strict=True)
                blocks.append([_sampled_rows(op, nodes[-1], len(sources), *found) for op, found in pairs])
                nodes.append(sources)
        entries = [ids[np.lexsort((columns, rows))] for rows, columns, ids in edges] if self._nested else []
        return NeighborSample(nodes[::-1], blocks[::-1], entries)

    def _draw(self, graph: Any, targets: np.ndarray, fanout: int) -> Tensor:
        """[3, edges]: sources, targets and entries."""
        seeds = torch.from_numpy(targets).to(self._dtype)
        frontier = dgl.sampling.sample_neighbors(graph, seeds, fanout, copy_ndata=False)
        return torch.stack([*frontier.edges(), frontier.edata[dgl.EID]])

    def _relabelled(self, targets: np.ndarray, drawn: list[Tensor]) -> tuple[np.ndarray, list[tuple[np.ndarray, ...]]]:
        """Return the sources, and each operator's edges as their rows, columns and entries."""
        graph = dgl.graph(tuple(torch.cat(drawn, 1)[:2]), num_nodes=self._graphs[0].num_nodes())
        block = dgl.to_block(graph, torch.from_numpy(targets).to(self._dtype))
        columns, rows = (end.split([edges.shape[1] for edges in drawn]) for end in block.edges())
        found = zip(rows, columns, (edges[2] for edges in drawn), strict=True)
        return block.srcdata[dgl.NID].numpy(), [tuple(part.numpy() for part in edges) for edges in found]


def _sampled_rows(
    operator: Operator, targets: np.ndarray, width: int, rows: np.ndarray, columns: np.ndarray, entries: np.ndarray
) -> sparse.csr_array:
    whole = operator.neighbours
    degrees = whole.indptr[targets + 1] - whole.indptr[targets]
    loops = None if operator.loops is None else operator.loops[targets]
    return sampled_matrix(rows, columns, whole.data[entries], degrees, loops, width)


def sampled_matrix(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, degrees: np.ndarray, loops: np.ndarray | None, width: int
) -> sparse.csr_array:
    """Return [targets, `width`] from sampled entries. Each target has its whole degree, and perhaps a self-loop."""
    boost = (degrees / np.bincount(rows, minlength=len(degrees)).clip(1)).astype(values.dtype)
    values = values * boost[rows]
    if loops is not None:
        own = np.arange(len(degrees), dtype=rows.dtype)
        rows, columns = np.concatenate([rows, own]), np.concatenate([columns, own])
        values = np.concatenate([values, loops])
    return sparse.csr_array((values, (rows, columns)), shape=(len(degrees), width))


def metis_parts(matrix: sparse.csr_array, parts: int) -> np.ndarray:
    """Return each node's METIS partition."""
    if parts == 1:
        return np.zeros(matrix.shape[0], np.int64)
    ones = pattern(split_loops(matrix)[0])
    graph = _compressed_graph((ones + ones.T).tocsr(), torch.int64)
    with silenced():  # DGL prints its timings
        return dgl.metis_partition_assignment(graph, parts).numpy()
