"""Decompositions that travel with a DGL graph as its node data, and the recent ones in memory.

A computation's fields are named ``zoo <hash of its settings> <matrix>``. Its field ``stamp`` holds a hash of the edges
that they were computed from, so data of a graph that has changed since is never used.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from zoo.graph.foreign import FIELD_PREFIX
from zoo.graph.matrices import ranges
from zoo.graph.packed import PackedGraphs
from zoo.utils.cache import Arrays

# These matrices have one row for a whole graph, which each of its nodes repeats. The others have a row per node.
ONE_ROW = ("values", "facts")
MOST_RECENT_BYTES = 2**29
# The columns of a stamp. The numbers of columns that its matrices fill come after these.
HASH, NUMBER, WIDTHS = slice(0, 2), 2, slice(3, None)

Compute = Callable[[np.ndarray], Sequence[Arrays]]


class _Recent:
    """The matrices of the graphs that were used last. The latest graph's are kept whatever their size."""

    def __init__(self) -> None:
        self._entries: OrderedDict[tuple[str, bytes], Arrays] = OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()

    def get(self, key: tuple[str, bytes]) -> Arrays | None:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def add(self, key: tuple[str, bytes], matrices: Arrays) -> None:
        with self._lock:
            self._bytes += _size(matrices) - _size(self._entries.pop(key, {}))
            self._entries[key] = matrices
            while self._bytes > MOST_RECENT_BYTES and len(self._entries) > 1:
                self._bytes -= _size(self._entries.popitem(last=False)[1])


def _size(matrices: Arrays) -> int:
    """Count the bytes of some arrays, with an allowance for each one's Python objects."""
    return sum(matrix.nbytes + 256 for matrix in matrices.values())


RECENT = _Recent()


def field_name(computation: str, matrix: str) -> str:
    return f"{FIELD_PREFIX}{computation[:8]} {matrix}"


def as_array(data: Mapping[str, Tensor], computation: str, matrix: str) -> np.ndarray:
    return data[field_name(computation, matrix)].cpu().numpy()


def unpadded(tables: Mapping[str, np.ndarray], stamp: np.ndarray, rows: slice) -> Arrays:
    """Cut one graph's matrices out of the padded `tables`. `stamp` is that of one of its nodes."""
    first = slice(rows.start, rows.start + 1)
    sized = zip(tables.items(), stamp[WIDTHS].tolist(), strict=True)
    return {name: table[first if name in ONE_ROW else rows, :width] for (name, table), width in sized}


class GraphResults:
    """The `KnownResults` of whole `graphs`: from their node `data` if it is theirs, or from memory, or computed."""

    def __init__(self, graphs: PackedGraphs, data: Mapping[str, Tensor]) -> None:
        self._graphs, self._data = graphs, data
        self._found: dict[str, tuple[Mapping[str, int], Sequence[Arrays]]] = {}

    def results(self, name: str, widths: Mapping[str, int], compute: Compute) -> Sequence[Arrays]:
        keys = [(name, found) for found in self._hashes]
        found: list[Any] = self._stored(name, widths)
        found = [matrices or RECENT.get(key) for matrices, key in zip(found, keys, strict=True)]
        missing = [index for index, matrices in enumerate(found) if matrices is None]
        for index, matrices in zip(missing, compute(np.array(missing)) if missing else (), strict=True):
            # A view would keep the arrays of its whole batch alive.
            found[index] = {key: matrix.copy() for key, matrix in matrices.items()} if len(missing) > 1 else matrices
            RECENT.add(keys[index], found[index])
        self._found[name] = widths, found
        return found

    def node_data(self) -> dict[str, Tensor]:
        """Return the fields that hold all results so far, apart from those whose width depends on the graph."""
        fields, sizes = {}, self._graphs.sizes
        for name, (widths, found) in self._found.items():
            if not widths:
                continue
            filled = np.array([[matrices[matrix].shape[1] for matrix in widths] for matrices in found])
            stamp = np.column_stack([self._stamps, np.repeat(filled, sizes, 0)])
            fields[field_name(name, "stamp")] = torch.from_numpy(stamp)
            for matrix, width in widths.items():
                blocks = [_padded(own[matrix], size, width) for own, size in zip(found, sizes.tolist(), strict=True)]
                fields[field_name(name, matrix)] = blocks[0] if len(blocks) == 1 else torch.cat(blocks)
        return fields

    def _stored(self, name: str, widths: Mapping[str, int]) -> list[Arrays | None]:
        graphs = self._graphs
        if not all(field_name(name, matrix) in self._data for matrix in ("stamp", *widths)):
            return [None] * len(graphs)
        stamp = as_array(self._data, name, "stamp")
        tables = {matrix: as_array(self._data, name, matrix) for matrix in widths}
        is_stale = (stamp[:, : NUMBER + 1] != self._stamps).any(1)
        spans = map(slice, graphs.node_starts.tolist(), np.cumsum(graphs.sizes).tolist())
        return [
            unpadded(tables, stamp[rows.start], rows) if rows.start < rows.stop and not is_stale[rows].any() else None
            for rows in spans
        ]

    @cached_property
    def _hashes(self) -> list[bytes]:
        return self._graphs.hashes()

    @cached_property
    def _stamps(self) -> np.ndarray:
        """[nodes, 3]: the hash of each node's graph, and its number there."""
        sizes = self._graphs.sizes
        hashes = np.frombuffer(b"".join(self._hashes), np.int64).reshape(-1, 2)
        return np.column_stack([np.repeat(hashes, sizes, 0), ranges(np.zeros_like(sizes), sizes)])


def _padded(matrix: np.ndarray, nodes: int, width: int) -> Tensor:
    """Return [nodes, width]. A single row is repeated without a copy."""
    table = torch.from_numpy(matrix)
    table = table if table.shape[1] == width else functional.pad(table, (0, width - table.shape[1]))
    return table.expand(nodes, width)
