"""Laplacian spectra of a dataset, and of one batch on a device."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from zoo.core.console import note
from zoo.core.movable import Movable
from zoo.graph.adjacency import Adjacency
from zoo.graph.blocks import BlockDiagonal
from zoo.graph.graphs import Graphs, ranges
from zoo.spectral.eigen import FALLBACK_NOTE
from zoo.spectral.jobs import laplacian_job
from zoo.spectral.options import SpectrumOptions
from zoo.spectral.packed import PerGraph
from zoo.spectral.placement import Placement

# An eigenvector that barely touches the nodes in hand is not blown up beyond this.
SMALLEST_COLUMN_NORM = 0.01


@dataclass(frozen=True, eq=False)
class Spectrum(Movable):
    """The slots (eigenpairs) of a batch's graphs, one graph's after another, without padding."""

    basis: BlockDiagonal
    """[nodes, slots], or [nodes, 2 · slots] with the real and imaginary part of each eigenvector side by side."""
    frequencies: Tensor
    """Per slot: the eigenvalue, or in another band than the lowest its offset from the band's centre."""
    bounds: Tensor
    """Per slot: the frequency at which its graph's window closes."""
    sizes: Tensor
    """Per slot: its graph's number of nodes."""
    graphs: Adjacency
    """[graphs, slots]: sums over each graph's slots."""
    places: Tensor
    """Per slot: its place in a padded [graphs · k] layout."""


class Spectra:
    """The spectra of `graphs`. Slots of eigenvalue `below` or more are left out of batches."""

    def __init__(
        self,
        graphs: Graphs,
        options: SpectrumOptions,
        placement: Placement,
        encode: bool = False,
        below: float = np.inf,
    ) -> None:
        options = options.spectrum_options()
        self._options, self._placement, self._sizes, self._below = options, placement, graphs.sizes, below
        self._parts = 2 if options.q else 1
        job = partial(
            laplacian_job, options=options, encode=encode, dtype=placement.dtype, device=placement.solver_device
        )
        key = options.model_dump(), encode, placement.dtype
        self._packed = PerGraph(graphs, job, "Spectra", key, placement.cache)
        self._bounds, fell_back, slots = self._packed.table("facts").T
        if fell_back.any():
            note(FALLBACK_NOTE + (f" This concerns {int(fell_back.sum()):,} graphs." if len(graphs) > 1 else ""))
        if empty := int(((slots == 0) & (graphs.sizes > 0)).sum()):
            note(f"{empty:,} of {len(graphs):,} graphs keep no eigenpair, as k cuts through a repeated eigenvalue.")

    def batch(self, ids: np.ndarray) -> Spectrum:
        return self._assemble(ids, self._packed.get("vectors", ids))

    def rows(self, nodes: np.ndarray | slice, rescale: bool) -> Spectrum:
        """Some rows of the only graph's eigenvectors. `rescale` gives each column unit length again."""
        ids = np.zeros(1, np.int64)
        vectors = self._packed.get("vectors", ids)[0][nodes]
        if rescale:
            squares = np.einsum("ij,ij->j", vectors, vectors).reshape(-1, self._parts).sum(axis=1)
            vectors = vectors / np.repeat(np.sqrt(squares).clip(SMALLEST_COLUMN_NORM), self._parts)
        return self._assemble(ids, [vectors])

    def encoding(self, ids: np.ndarray, nodes: np.ndarray | slice = slice(None)) -> Tensor:
        """[nodes, k], or Re P ‖ Im P for the magnetic Laplacian, padded with zeros."""
        blocks = [block[nodes] for block in self._packed.get("encoding", ids)]
        padded = np.zeros((sum(map(len, blocks)), self._parts, self._options.k), self._placement.dtype)
        start = 0
        for block in blocks:
            for part in range(self._parts):
                padded[start : start + len(block), part, : block.shape[1] // self._parts] = block[
                    :, part :: self._parts
                ]
            start += len(block)
        return torch.from_numpy(padded).flatten(1)

    def _assemble(self, ids: np.ndarray, vectors: Sequence[np.ndarray]) -> Spectrum:
        values = [row[0, : row[0].searchsorted(self._below)] for row in self._packed.get("values", ids)]
        counts = np.array([len(row) for row in values])
        blocks = [block[:, : count * self._parts] for block, count in zip(vectors, counts, strict=True)]
        offsets = np.concatenate(values) - self._options.centre
        frequencies = -offsets if self._options.band == "highest" else offsets
        per_slot = frequencies, np.repeat(self._bounds[ids], counts), np.repeat(self._sizes[ids], counts)
        dtype = self._placement.dtype
        frequency, bound, size = (torch.from_numpy(column.astype(dtype)) for column in per_slot)
        graphs = Adjacency.of_segments(counts, np.ones(counts.sum(), dtype))
        places = torch.from_numpy(ranges(np.arange(len(ids)) * self._options.k, counts))
        return Spectrum(BlockDiagonal.of(blocks, self._placement.device), frequency, bound, size, graphs, places)
