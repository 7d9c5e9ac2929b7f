"""Exact evaluation on one large graph, a layer at a time and a chunk of nodes at a time.

Between layers the states are tables, which stay on the host unless the device has room for them. Where a layer reads
other nodes, as its neighbours' messages or in a sum over all nodes, one pass over the chunks records what it reads,
and the next pass runs the layer further.
"""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from zoo.graph.adjacency import Adjacency, NodeSums, aggregate
from zoo.graph.kernels.block_diagonal import BlockDiagonal, dense_matrix
from zoo.graph.operators import EDGES, Normalisation
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.prepared.preprocessing import Preprocessed

CHUNK_NODES = 32_768
# Bounds a chunk's edges × channels, which is what a layer with edge gates holds.
CHUNK_EDGE_VALUES = 64_000_000
# A layer's input, its messages and its output, and the input of the block around it.
TABLES = 4


class _Recorded(Exception):
    """Ends a layer's call on a chunk that has given its share of what all chunks read."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ChunkedGraph(PreparedGraph):
    data: Preprocessed
    device: torch.device
    bounds: list[slice]
    resident: dict[int, Any] | None
    """Each chunk's adjacencies, if they and the tables stay on the device."""
    between_chunks: Callable[[], None] = lambda: None
    """May raise to stop the work."""
    norms: tuple[nn.BatchNorm1d, ...] = ()
    """Batch normalisations that take on the statistics of all nodes, as a pass reaches them."""

    @classmethod
    def of(cls, data: Preprocessed, device: torch.device, width: int, room: float = 0) -> Self:
        """`width` is that of the states, and `room` the bytes that may stay on the device."""
        size, bounds = data.graphs.num_nodes, [slice(0, 0)]
        entries = sum((op.neighbours.indptr for op in data.operators.values()), np.zeros(size + 1, np.int64))
        while (start := bounds[-1].stop) < size:
            fitting = int(entries.searchsorted(entries[start] + CHUNK_EDGE_VALUES // width, "right")) - 1
            bounds.append(slice(start, min(start + CHUNK_NODES, max(start + 1, fitting))))
        edge_states = entries[-1] * data.needs.edge_features
        fits = 4 * (TABLES * (size + edge_states) * width + 3 * entries[-1]) < room
        whole = PreparedGraph(size, size, data.sizes, **data.decompositions(bounds[0])).to(device)
        fields: dict[str, Any] = vars(whole) | {"num_edges": int(data.graphs.edge_counts.sum())}
        return cls(**fields, data=data, device=device, bounds=bounds[1:], resident={} if fits else None)

    @torch.no_grad()
    def run(self, layer: Callable[..., Any], tables: Mapping[str, Tensor], constants: Mapping[str, Any]) -> Any:
        """``layer(graph, **tables, **constants)``. A table has a row per node, or per edge if it is named edges."""
        recorded: list[Any] = []
        while True:
            current = _Pass(self, recorded, tables)
            with ExitStack() as hooks:
                for norm in self.norms:
                    hooks.enter_context(norm.register_forward_pre_hook(current.fit_norm))
                for rows in self.bounds:
                    self.between_chunks()
                    current.call(layer, rows, constants)
            if current.recording is None:
                return current.outputs
            recorded.append(current.recording)


class _Pass(NodeSums):
    """One pass over the chunks. It replays the first reads of other nodes from `recorded`, and records the next."""

    def __init__(self, graph: ChunkedGraph, recorded: list[Any], tables: Mapping[str, Tensor]) -> None:
        self.graph, self._recorded, self._tables = graph, recorded, tables
        self.recording: Any = None
        self.outputs: Any = None

    def call(self, layer: Callable[..., Any], rows: slice, constants: Mapping[str, Any]) -> None:
        graph, data, self.rows, self._replay = self.graph, self.graph.data, rows, iter(self._recorded)
        inputs = {name: table[self.rows_of(name == "edges")].to(graph.device) for name, table in self._tables.items()}
        self._origins = {id(inputs[name]): table for name, table in self._tables.items()}
        size, fields = rows.stop - rows.start, data.encodings(rows) | data.decompositions(rows)
        chunk = _Chunk(size, size, graph.sizes, degrees=data.degrees(rows), sums=self, **fields)
        try:
            found = layer(chunk.to(graph.device).with_sums(self), **inputs, **constants)
        except _Recorded:
            return
        if isinstance(found, Tensor):
            self.outputs = self._stored(found, self.outputs)
        else:
            nodes, edges = self.outputs or (None, None)
            self.outputs = (
                self._stored(found[0], nodes),
                None if found[1] is None else self._stored(found[1], edges, True),
            )

    def tables_of(self, parts: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """Return the tables over all nodes that this chunk's `parts` are rows of."""
        if all(id(part) in self._origins for part in parts):
            return tuple(self._origins[id(part)] for part in parts)
        return self._read(lambda tables: tuple(map(self._stored, parts, tables or [None] * len(parts))))

    def project(self, basis: BlockDiagonal, z: Tensor) -> Tensor:
        share = self.graph.sums.share
        return self._read(lambda total: share(basis, z, total is None) + (0 if total is None else total))

    def total(self, z: Tensor, size: Tensor) -> Tensor:
        return self.project(dense_matrix(size.new_ones(len(z), 1)), z)

    def fit_norm(self, norm: nn.BatchNorm1d, inputs: tuple[Tensor, ...]) -> None:
        """Give a batch normalisation the mean and the variance of its input over all chunks."""

        def add_share(moments: Tensor | None) -> Tensor:
            rows = inputs[0].flatten(0, -2).double()
            share = torch.stack([rows.new_full(rows.shape[1:], len(rows)), rows.sum(0), rows.square().sum(0)])
            return share if moments is None else moments + share

        chunks = len(self.graph.bounds)
        count, total, squares = add_share(None) if chunks == 1 else self._read(add_share)
        mean = total / count
        for kept, found in (norm.running_mean, mean), (norm.running_var, (squares / count - mean**2).clamp_min(0)):
            if kept is not None:  # one row for the whole graph, as a virtual node's, has no statistics
                kept.copy_(found.where(count > chunks, kept))

    def _read(self, add_share: Callable[[Any], Any]) -> Any:
        if (found := next(self._replay, None)) is not None:
            return found
        self.recording = add_share(self.recording)
        raise _Recorded

    def rows_of(self, edges: bool) -> slice:
        if not edges:
            return self.rows
        return slice(*self.graph.data.operators[EDGES].neighbours.indptr[[self.rows.start, self.rows.stop]])

    def _stored(self, part: Tensor, table: Tensor | None, edges: bool = False) -> Tensor:
        if id(part) in self._origins:
            return self._origins[id(part)]
        if table is None:
            size = self.graph.data.operators[EDGES].neighbours.nnz if edges else self.graph.num_nodes
            dtype, home = (
                torch.promote_types(part.dtype, torch.float32),
                "cpu" if self.graph.resident is None else part.device,
            )
            if len(part) == size:
                return part.to(home, dtype)
            table = torch.empty(size, *part.shape[1:], dtype=dtype, device=home)
        table[self.rows_of(edges)] = part
        return table


@dataclass(frozen=True, eq=False)
class _Chunk(PreparedGraph):
    """A run of nodes with all of their neighbours. Its columns index the whole tables, if those are on its device."""

    sums: _Pass = field(kw_only=True)

    def sources(self, *tables: Tensor) -> tuple[Tensor, ...]:
        whole = self.sums.tables_of(tables)
        used = self._matrices[1]
        return whole if used is None else tuple(table[used].to(self.sizes.device) for table in whole)

    def on_entries(self, encode: Callable[[Tensor], Tensor], edge_features: Tensor) -> Tensor:
        found, device = self.sums.graph.data.edges_of(self.sums.rows_of(edges=True)), self.sizes.device
        return aggregate(found["edge_averaging"].to(device), encode(edge_features[found["edge_ids"]].to(device)))

    def adjacency(self, kind: Normalisation) -> Adjacency:
        return self._matrices[0][kind]

    @cached_property
    def _matrices(self) -> tuple[dict[Normalisation, Adjacency], Tensor | None]:
        """Where the tables are on another device, on the columns that they use, which are given too."""
        graph, rows, used = self.sums.graph, self.sums.rows, None
        kept = {} if graph.resident is None else graph.resident
        if rows.start not in kept:
            matrices = {kind: op.rows(rows.start, rows.stop) for kind, op in graph.data.operators.items()}
            if graph.resident is None and graph.device.type != "cpu":
                used = np.unique(np.concatenate([matrix.indices for matrix in matrices.values()]))
                matrices = {kind: matrix[:, used] for kind, matrix in matrices.items()}
            kept[rows.start] = {
                kind: Adjacency.of(matrix, edgewise=kind.edgewise, gradients=False).to(graph.device)
                for kind, matrix in matrices.items()
            }
        return kept[rows.start], None if used is None else torch.from_numpy(used)
