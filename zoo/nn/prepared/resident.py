"""A collection's operators, spectra and encodings on the device, where each batch is cut from them.

The host works on one number per graph and never waits for the device.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.graph.adjacency import Adjacency
from zoo.graph.kernels.block_diagonal import padded_matrix
from zoo.graph.kernels.sparse import CSR
from zoo.graph.matrices import starts_of
from zoo.graph.operators import EDGES
from zoo.graph.packed import PackedGraphs
from zoo.nn.prepared.graph import Buckets, PreparedGraph
from zoo.nn.prepared.preprocessing import Preprocessed
from zoo.nn.prepared.requirements import Requirements
from zoo.spectral.spectrum import Spectrum

# An entry's column and weight in a matrix and in its transpose, its row, and its place.
ENTRY_BYTES = 24


def resident_bytes(graphs: PackedGraphs, needs: Requirements) -> float:
    """Estimate the bytes that `ResidentGraphs` takes; infinite for what it cannot hold."""
    if needs.dgl or needs.factors:
        return np.inf
    columns = sum(options.k * (2 if options.q else 1) for options in (needs.spectrum, needs.pe) if options)
    entries = int(graphs.edge_counts.sum()) * (1 if graphs.symmetric else 2) + graphs.num_nodes
    return 4 * graphs.num_nodes * (columns + needs.rwse_steps + 8) + ENTRY_BYTES * entries * (
        len(needs.normalisations) + 1
    )


class _Runs:
    """The batch's share of items, such as nodes, that are stored graph by graph."""

    def __init__(self, counts: np.ndarray, starts: np.ndarray, device: torch.device) -> None:
        self.counts, self.total, new_starts = counts, int(counts.sum()), starts_of(counts)
        table = torch.from_numpy(np.stack([counts, new_starts - starts, new_starts]))
        self._counts, self.shifts, self._starts = table.to(device, non_blocking=True)

    @cached_property
    def item_index(self) -> Tensor:
        """Each item's graph in the batch."""
        return torch.repeat_interleave(self._counts, output_size=self.total)

    @cached_property
    def stored(self) -> Tensor:
        """Each item's index in the whole collection."""
        return self._numbers - self.shifts[self.item_index]

    def padded(self, width: int) -> Tensor:
        """Return each item's index in a layout where each graph is padded to `width` items."""
        return self._numbers - self._starts[self.item_index] + width * self.item_index

    def of(self, table: Tensor | None) -> Any:
        return None if table is None else table.index_select(0, self.stored)

    def numbers_of(self, numbers: Tensor | None, items: "_Runs") -> Any:
        """Take these items' entries of `numbers`, which are indices of `items`, and renumber them for the batch."""
        return None if numbers is None else (self.of(numbers) + items.shifts[self.item_index]).to(numbers.dtype)

    @cached_property
    def _numbers(self) -> Tensor:
        return torch.arange(self.total, device=self.shifts.device)


class ResidentGraphs:
    def __init__(self, preprocessed: Preprocessed, device: torch.device) -> None:
        graphs, whole = preprocessed.graphs, preprocessed.flat()
        self._device, self._needs = device, preprocessed.needs
        counts: dict[Any, np.ndarray] = {
            "graphs": np.ones(len(graphs), np.int64),
            "nodes": graphs.sizes,
            "edges": graphs.edge_counts,
        }

        def count_entries(name: Any, matrix: Adjacency | None, rows: Any) -> None:
            if matrix is not None:
                counts[name] = np.diff(matrix.rows.offsets.numpy()[np.cumsum(counts[rows])], prepend=0)

        for kind, adjacency in whole.adjacencies.items():
            count_entries(kind, adjacency, "nodes")
        count_entries("marked", whole.marked, "graphs")
        count_entries("averaged", whole.edge_averaging, EDGES)
        count_entries("pairs", whole.spectrum.graphs if whole.spectrum else None, "graphs")
        if whole.spectrum:
            counts["columns"] = counts["pairs"] * whole.spectrum.parts
        self._layout = {name: (own.astype(np.int64), starts_of(own)) for name, own in counts.items()}
        self._whole = replace(whole, buckets=None).to(device)

    def batch(self, ids: np.ndarray) -> PreparedGraph:
        runs = {name: _Runs(counts[ids], starts[ids], self._device) for name, (counts, starts) in self._layout.items()}
        whole, graphs, nodes = self._whole, runs["graphs"], runs["nodes"]

        def matrix(adjacency: Adjacency | None, rows: Any, columns: Any, entries: Any) -> Any:
            return None if adjacency is None else _cut(adjacency, runs[rows], runs[columns], runs[entries])

        return PreparedGraph(
            nodes.total,
            nodes.total,
            graphs.of(whole.sizes),
            matrix(whole.members, "graphs", "nodes", "nodes"),
            matrix(whole.marked, "graphs", "nodes", "marked"),
            {kind: matrix(adjacency, "nodes", "nodes", kind) for kind, adjacency in whole.adjacencies.items()},
            nodes.of(whole.degrees),
            whole.spectrum and self._spectrum(whole.spectrum, runs),
            pe=nodes.of(whole.pe),
            rwse=nodes.of(whole.rwse),
            structure=nodes.of(whole.structure),
            num_edges=runs["edges"].total,
            edge_averaging=matrix(whole.edge_averaging, EDGES, "edges", "averaged"),
            buckets=Buckets.of(nodes.counts).to(self._device) if self._needs.all_pairs else None,
        )

    def _spectrum(self, whole: Spectrum, runs: dict[Any, _Runs]) -> Spectrum:
        nodes, pairs, columns, table = runs["nodes"], runs["pairs"], runs["columns"], whole.basis.dense()
        count, height, width = len(nodes.counts), int(nodes.counts.max()), int(columns.counts.max())
        positions = nodes.padded(height)
        blocks = table.new_zeros(count * height, width).index_copy_(0, positions, nodes.of(table[:, :width]))
        return Spectrum(
            padded_matrix(blocks.view(count, height, width), positions, columns.padded(width)),
            whole.parts,
            pairs.of(whole.eigenvalues),
            pairs.of(whole.bounds),
            pairs.of(whole.sizes),
            _cut(whole.graphs, runs["graphs"], pairs, pairs),
            pairs.padded(table.shape[1] // whole.parts),
        )


def _cut(matrix: Adjacency, rows: _Runs, columns: _Runs, entries: _Runs) -> Adjacency:
    """Return the batch's blocks of a block-diagonal matrix."""

    def cut(csr: CSR, rows: _Runs, columns: _Runs) -> CSR:
        offsets = torch.nn.functional.pad(rows.numbers_of(csr.offsets, entries), (0, 1), value=entries.total)
        return CSR(offsets, entries.numbers_of(csr.columns, columns), entries.of(csr.weights))

    own, transpose = cut(matrix.rows, rows, columns), matrix.transpose
    transpose = own if transpose is matrix.rows else None if transpose is None else cut(transpose, columns, rows)
    return Adjacency(
        own, transpose, entries.numbers_of(matrix.targets, rows), entries.numbers_of(matrix.transposed_order, entries)
    )
