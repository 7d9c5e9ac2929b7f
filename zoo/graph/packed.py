"""One graph or many, packed into a few arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xxhash
from scipy import sparse

from zoo.graph.matrices import is_symmetric, ranges, starts_of
from zoo.graph.schema import Types
from zoo.utils.errors import ZooError


@dataclass(frozen=True, eq=False)
class PackedGraphs:
    """Node ids count from 0 in each graph. Graphs may share their edges, as paths do."""

    sizes: np.ndarray
    edge_starts: np.ndarray
    edge_counts: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None = None
    marked: np.ndarray | None = None
    symmetric: bool = False
    """True promises that every edge has a reverse of equal weight, which saves transposing."""
    types: Types | None = None
    """Where the nodes come from several tables."""

    @classmethod
    def single(cls, size: int, sources: np.ndarray, targets: np.ndarray, symmetric: bool = False) -> Self:
        sources, targets = sources.astype(np.int32, copy=False), targets.astype(np.int32, copy=False)
        return cls(np.array([size]), np.array([0]), np.array([len(sources)]), sources, targets, symmetric=symmetric)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], symmetric: bool) -> Self:
        counts = arrays["edge_counts"]
        edges = arrays["sources"], arrays["targets"]
        return cls(arrays["sizes"], starts_of(counts), counts, *edges, None, arrays.get("marked"), symmetric)

    @classmethod
    def from_dgl(cls, graph: Any, weighted: bool = True) -> Self:
        """Read a DGL graph or batch, with ``edata["weight"]`` and ``ndata["marked"]`` if it has them."""
        check_homogeneous(graph)
        sizes, counts = (
            part.cpu().numpy().astype(np.int64) for part in (graph.batch_num_nodes(), graph.batch_num_edges())
        )
        sources, targets = (end.cpu().long().numpy() for end in graph.edges())
        shift, limit = np.repeat(starts_of(sizes), counts), np.repeat(sizes, counts)
        if len(shift) != len(sources) or any(
            ((end < shift) | (end >= shift + limit)).any() for end in (sources, targets)
        ):
            raise ZooError("The batch's edges are not grouped by graph. Transform each graph before dgl.batch.")
        weights = marked = None
        if weighted and "weight" in graph.edata:
            weights = graph.edata["weight"].detach().cpu().double().numpy().reshape(-1)
            if len(weights) != len(sources) or not (np.isfinite(weights) & (weights >= 0)).all():
                raise ZooError('edata["weight"] must hold one finite number per edge, none of them negative.')
        if "marked" in graph.ndata:
            marked = graph.ndata["marked"].cpu().numpy().reshape(-1).astype(bool)
        local = (sources - shift).astype(np.int32), (targets - shift).astype(np.int32)
        fields = sizes, starts_of(counts), counts, *local, weights, marked
        if weights is not None:
            return cls(*fields, symmetric=is_symmetric(cls(*fields).matrix()))
        size = sizes.sum()  # sorting the edges is quicker than transposing a matrix, above all for a small graph
        return cls(
            *fields, symmetric=np.array_equal(np.sort(sources * size + targets), np.sort(targets * size + sources))
        )

    def to_dgl(self) -> Any:
        import dgl
        import torch

        graph = dgl.graph(tuple(torch.from_numpy(end).long() for end in self.edges()), num_nodes=self.num_nodes)
        graph.set_batch_num_nodes(torch.tensor(self.sizes))
        graph.set_batch_num_edges(torch.tensor(self.edge_counts))
        if self.weights is not None:
            graph.edata["weight"] = torch.from_numpy(self.weights[self.edge_rows()]).float()
        if self.marked is not None:
            graph.ndata["marked"] = torch.from_numpy(self.marked)
        return graph

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def num_nodes(self) -> int:
        return int(self.sizes.sum())

    @cached_property
    def node_starts(self) -> np.ndarray:
        return starts_of(self.sizes)

    def node_rows(self, ids: np.ndarray) -> np.ndarray | slice:
        return _rows(self.node_starts[ids], self.sizes[ids])

    def edge_rows(self, ids: np.ndarray | slice = slice(None)) -> np.ndarray | slice:
        return _rows(self.edge_starts[ids], self.edge_counts[ids])

    def take(self, ids: np.ndarray) -> "PackedGraphs":
        edges, counts = self.edge_rows(ids), self.edge_counts[ids]
        weights = None if self.weights is None else self.weights[edges]
        marked = None if self.marked is None else self.marked[self.node_rows(ids)]
        ends = self.sources[edges], self.targets[edges]
        types = self.types and self.types.take(self.node_rows(ids), edges)
        return PackedGraphs(self.sizes[ids], starts_of(counts), counts, *ends, weights, marked, self.symmetric, types)

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the sources and the targets in the disjoint union of the graphs."""
        rows = self.edge_rows()
        if len(self) == 1:
            return self.sources[rows], self.targets[rows]
        shift = np.repeat(self.node_starts.astype(np.int32), self.edge_counts)
        return self.sources[rows] + shift, self.targets[rows] + shift

    def with_edges(
        self, sources: np.ndarray, targets: np.ndarray, rows: np.ndarray, nodes: np.ndarray | slice = slice(None)
    ) -> Self:
        """Replace the edges. The new ones are given in the disjoint union and in the order of their graphs.

        They have the weights and the relations of the present edges `rows`. `nodes` is a new order of the nodes.
        """
        graph_of_edge = np.repeat(np.arange(len(self)), self.sizes)[sources]
        counts = np.bincount(graph_of_edge, minlength=len(self))
        sources, targets = ((end - self.node_starts[graph_of_edge]).astype(np.int32) for end in (sources, targets))
        return replace(
            self,
            edge_starts=starts_of(counts),
            edge_counts=counts,
            sources=sources,
            targets=targets,
            weights=None if self.weights is None else self.weights[rows],
            types=self.types and self.types.take(nodes, rows),
        )

    def matrix(self, dtype: Any = np.float64) -> sparse.csr_array:
        """Return the union's adjacency, whose entry (v, u) is the weight of u→v. Repeated edges add up."""
        sources, targets = self.edges()
        weights = np.ones(len(sources), dtype) if self.weights is None else self.weights[self.edge_rows()].astype(dtype)
        matrix = sparse.csr_array((weights, (targets, sources)), shape=(self.num_nodes, self.num_nodes))
        if self.weights is not None:
            matrix.eliminate_zeros()
        return matrix

    def hashes(self) -> list[bytes]:
        """Hash each graph's size, edges and weights into 16 bytes."""
        columns = [column for column in (self.sources, self.targets, self.weights) if column is not None]
        graphs = zip(self.sizes.tolist(), self.edge_starts.tolist(), self.edge_counts.tolist(), strict=True)
        return [
            xxhash.xxh3_128_digest(b"".join([column[start : start + count].tobytes() for column in columns]), size)
            for size, start, count in graphs
        ]

    def content(self) -> tuple[np.ndarray | None, ...]:
        """Return all that decides the structure, for cache keys."""
        return self.sizes, self.edge_starts, self.edge_counts, self.sources, self.targets, self.weights


def check_homogeneous(graph: Any) -> None:
    if not getattr(graph, "is_homogeneous", False) or graph.is_block:
        raise ZooError(f"Expected a DGL graph with one type of node and edge, not {type(graph).__name__}.")


def _rows(starts: np.ndarray, counts: np.ndarray) -> np.ndarray | slice:
    """Index the rows of some graphs. One graph gets a slice, which spares a copy."""
    return slice(starts[0], starts[0] + counts[0]) if len(starts) == 1 else ranges(starts, counts)
