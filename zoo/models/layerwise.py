"""Exact evaluation of a network on one large graph, a layer at a time.

The host holds the node states of two layers. The device only ever holds one chunk of nodes and its neighbours.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from zoo.graph.adjacency import Adjacency
from zoo.graph.operators import Neighbourhood
from zoo.models.base import Inputs
from zoo.models.blocks import Block
from zoo.models.network import Network
from zoo.models.structures import ONLY_GRAPH, Structures
from zoo.nn.convolutions import Targets
from zoo.nn.spatial import SpatialLayer

CHUNK_NODES = 32_768
# Bounds a chunk's edges × channels, which is what a layer with edge gates holds.
CHUNK_EDGE_VALUES = 64_000_000


class Layerwise:
    """`inputs` gives a slice of the nodes' inputs on the device. `between_chunks` may raise to stop the work."""

    def __init__(
        self,
        model: Network,
        structures: Structures,
        inputs: Callable[[slice], dict[str, Tensor]],
        between_chunks: Callable[[], None] = lambda: None,
        chunk_nodes: int = CHUNK_NODES,
    ) -> None:
        self._model, self._structures, self._inputs, self._between_chunks = model, structures, inputs, between_chunks
        self._device = next(model.parameters()).device
        self._size, self._chunk_nodes = structures.graphs.num_nodes, chunk_nodes

    @torch.no_grad()
    def scores(self) -> Tensor:
        """[nodes, outputs], on the host."""
        model, structures = self._model, self._structures
        if model.options.is_external:  # such a layer cannot be split, so it takes the whole graph at once
            return model(structures.batch(ONLY_GRAPH).to(self._device), **self._inputs(slice(None))).cpu()
        membership = structures.membership.to(self._device)

        def encode(rows: slice) -> Tensor:
            pe, rwse = (None if part is None else part.to(self._device) for part in structures.encodings(rows))
            return model.encode(Inputs(**self._inputs(rows)), pe, rwse, membership)

        (x,) = self._table((encode(rows),) for rows in self._chunks())
        for block in model.body.blocks:
            local = x if block.spatial is None else self._spatial(block.spatial, x)
            if block.spectral is not None:
                self._spectral(block, x, local)
            x = local
        return self._table((model.head(x[rows].to(self._device), membership),) for rows in self._chunks())[0]

    def _chunks(self, entries: np.ndarray | None = None, most_entries: int = 0) -> Iterator[slice]:
        """Runs of nodes; with the cumulative `entries` per node, runs of at most `most_entries` too."""
        start = 0
        while start < self._size:
            self._between_chunks()
            stop = min(start + self._chunk_nodes, self._size)
            if entries is not None:
                stop = min(stop, max(start + 1, int(entries.searchsorted(entries[start] + most_entries, "right")) - 1))
            yield slice(start, stop)
            start = stop

    def _table(self, chunks: Iterable[tuple[Tensor, ...]]) -> tuple[Tensor, ...]:
        """Join chunks of rows on the host without holding them twice."""
        tables: tuple[Tensor, ...] = ()
        start, dtype = 0, next(self._model.parameters()).dtype
        for parts in chunks:
            tables = tables or tuple(torch.empty(self._size, *part.shape[1:], dtype=dtype) for part in parts)
            for table, part in zip(tables, parts, strict=True):
                table[start : start + len(part)] = part
            start += len(parts[0])
        return tables

    def _spatial(self, layer: SpatialLayer, x: Tensor) -> Tensor:
        device, operators, edgewise = self._device, self._structures.operators, layer.convolution.edgewise
        degrees = torch.from_numpy(operators[0].degrees()).to(device) if edgewise else None

        def degrees_of(rows: slice) -> Tensor | None:
            return None if degrees is None else degrees[rows]

        probe = x[:1].to(device)
        if layer.send(probe, degrees_of(slice(1)))[0] is probe:  # the states themselves are the messages
            messages: tuple[Tensor, ...] = (x,)
        else:
            messages = self._table(layer.send(x[rows].to(device), degrees_of(rows)) for rows in self._chunks())

        def receive(rows: slice) -> tuple[Tensor]:
            matrices, sent = [operator.rows(rows.start, rows.stop) for operator in operators], messages
            if device.type != "cpu":
                matrices, sources = _compacted(matrices)
                sent = tuple(message[sources].to(device) for message in messages)
            adjacencies = tuple(Adjacency.of(matrix, edgewise=edgewise, gradients=False) for matrix in matrices)
            targets = Targets(
                x[rows].to(device), tuple(message[rows].to(device) for message in messages), degrees_of(rows)
            )
            return layer.receive(Neighbourhood(adjacencies, len(targets.x)).to(device), sent, targets)[:1]

        entries = np.sum([operator.neighbours.indptr for operator in operators], axis=0) if operators else None
        return self._table(map(receive, self._chunks(entries, CHUNK_EDGE_VALUES // self._model.options.hidden)))[0]

    def _spectral(self, block: Block, x: Tensor, local: Tensor) -> None:
        """Sum Vᴴ Z over the chunks, filter once, and write the block's output over `local`."""
        model, device = self._model, self._device
        assert block.spectral is not None and model.body.slots is not None
        source, coefficients = block.spectral_input(x, local), torch.zeros((), device=device)
        for rows in self._chunks():
            spectrum = self._structures.spectrum(rows, rescale=False).to(device)
            types = model.node_types(Inputs(**self._inputs(rows))) if block.spectral.type_gates is not None else None
            coefficients = coefficients + block.spectral.analyse(spectrum, source[rows].to(device), types)
        coefficients = block.spectral.shape(spectrum, model.body.slots(spectrum), coefficients)
        for rows in self._chunks():
            spectrum = self._structures.spectrum(rows, rescale=False).to(device)
            local[rows] = block.join(local[rows].to(device), block.spectral.synthesise(spectrum, coefficients))


def _compacted(matrices: list[sparse.csr_array]) -> tuple[list[sparse.csr_array], Tensor]:
    """The matrices on the columns that they use, and those columns."""
    used = np.unique(np.concatenate([np.zeros(0, np.int64), *(matrix.indices for matrix in matrices)]))
    return [matrix[:, used] for matrix in matrices], torch.from_numpy(used)
