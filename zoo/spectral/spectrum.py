"""Laplacian spectra of a dataset, and of one batch on a device."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from zoo.graph.adjacency import EXACT, Adjacency, NodeSums
from zoo.graph.kernels.block_diagonal import BlockDiagonal, dense_matrix
from zoo.graph.kernels.containers import TensorContainer
from zoo.graph.matrices import ranges
from zoo.graph.packed import PackedGraphs
from zoo.spectral.eigen import FALLBACK_NOTE
from zoo.spectral.jobs import laplacian_job
from zoo.spectral.options import SpectrumOptions
from zoo.spectral.per_graph import PerGraph, Placement
from zoo.spectral.stacked import laplacian_stack
from zoo.utils.console import note

# An eigenvector that barely touches the nodes in hand is not blown up beyond this.
SMALLEST_COLUMN_NORM = 0.01


@dataclass(frozen=True, eq=False)
class Spectrum(TensorContainer):
    """The eigenpairs of a batch's graphs, one graph's after another, without padding.

    Coefficients are [eigenpairs, parts, ..., channels]: one part on a real spectrum, and the real and the imaginary
    part on a magnetic one. All arithmetic is real.
    """

    basis: BlockDiagonal
    """V as [nodes, eigenpairs · parts]."""
    parts: int
    eigenvalues: Tensor
    """[eigenpairs]. In another band than the lowest, their offsets from the band's centre."""
    bounds: Tensor
    """[eigenpairs]: the eigenvalue at which the graph's window closes."""
    sizes: Tensor
    """[eigenpairs]: the graph's number of nodes."""
    graphs: Adjacency
    """[graphs, eigenpairs]: sums over each graph's eigenpairs."""
    positions: Tensor
    """[eigenpairs]: the index in a padded [graphs · k] layout."""
    sums: NodeSums = EXACT

    def transform(self, real: Tensor, imaginary: Tensor | None = None) -> Tensor:
        """Return the graph Fourier transform Vᴴ Z of Z = real + i · imaginary, each [nodes, ..., channels]."""
        a, *others = (
            self.sums.project(self.basis, z).unflatten(0, (self.positions.shape[0], self.parts))
            for z in (real, imaginary)
            if z is not None
        )
        if self.parts == 1:
            return a
        if not others:
            return torch.stack([a[:, 0], -a[:, 1]], 1)
        return torch.stack([a[:, 0] + others[0][:, 1], others[0][:, 0] - a[:, 1]], 1)

    def inverse(self, coefficients: Tensor) -> Tensor:
        """Re(V C), [nodes, ..., channels]."""
        if self.parts == 2:
            coefficients = torch.stack([coefficients[:, 0], -coefficients[:, 1]], 1)
        return self.basis.times(coefficients.flatten(0, 1))


class DatasetSpectra:
    """The spectra of `graphs`. Eigenpairs from the eigenvalue `below` on are left out of batches."""

    def __init__(
        self,
        graphs: PackedGraphs,
        options: SpectrumOptions,
        placement: Placement,
        encode: bool = False,
        below: float = np.inf,
    ) -> None:
        options = options.spectrum_options()
        self._options, self._placement, self._sizes, self._below = options, placement, graphs.sizes, below
        self._parts = 2 if options.q else 1
        job = partial(
            laplacian_job,
            options=options,
            encode=encode,
            dtype=placement.dtype,
            device=placement.solver_device(len(graphs)),
        )
        # Settings of later releases stay out of the key at their defaults, so that cached spectra are found.
        unchanged = {
            name for name in ("smallest_component", "regularisation", "tolerance") if not options.changed(name)
        }
        key = options.model_dump(exclude=unchanged), encode, placement.dtype
        of_stack = partial(laplacian_stack, options=options, encode=encode, dtype=placement.dtype)
        columns = options.k * self._parts
        widths = {"values": options.k, "facts": 3, "vectors": columns} | ({"encoding": columns} if encode else {})
        self._packed = PerGraph(graphs, job, "Spectra", key, placement, of_stack, widths)
        self._bounds, fell_back, counts = self._packed.table("facts").T
        if not self._packed.is_new:
            return
        if fell_back.any():
            note(FALLBACK_NOTE + (f" This concerns {int(fell_back.sum()):,} graphs." if len(graphs) > 1 else ""))
        zeros = int((self._packed.get("values", np.zeros(1, np.int64))[0] == 0).sum()) if len(graphs) == 1 else 0
        if placement.cache and zeros > max(1, options.k / 2):
            note(
                f"Warning: {zeros} of the {options.k} eigenpairs only tell components apart, so a new component "
                "changes the outputs on the others. Train with a larger model.k or model.smallest_component."
            )
        if empty := int(((counts == 0) & (graphs.sizes > 0)).sum()):
            note(f"{empty:,} of {len(graphs):,} graphs keep no eigenpair, as k cuts through a repeated eigenvalue.")

    def batch(self, ids: np.ndarray) -> Spectrum:
        return self._assemble(ids, self._packed.get("vectors", ids))

    def rows(self, nodes: np.ndarray | slice, rescale: bool) -> Spectrum:
        """Return some rows of the only graph's eigenvectors. `rescale` gives each column unit length again."""
        ids = np.zeros(1, np.int64)
        vectors = self._packed.get("vectors", ids)[0][nodes]
        if rescale:
            squares = np.einsum("ij,ij->j", vectors, vectors).reshape(-1, self._parts).sum(axis=1)
            vectors = vectors / np.repeat(np.sqrt(squares).clip(SMALLEST_COLUMN_NORM), self._parts)
        return self._assemble(ids, [vectors])

    def of_only_graph(self) -> tuple[np.ndarray, np.ndarray]:
        """Return its eigenvalues and its eigenvectors."""
        ids = np.zeros(1, np.int64)
        (values,) = self._values(ids)
        return values, self._packed.get("vectors", ids)[0][:, : len(values) * self._parts]

    def flat(self) -> Spectrum:
        """Return all spectra as one dense [nodes, k · parts] block, in which each graph fills the first columns."""
        ids, width = np.arange(len(self._sizes)), self._options.k * self._parts
        table, start = np.zeros((self._sizes.sum(), width), self._placement.dtype), 0
        values = self._values(ids)
        for block, row in zip(self._packed.get("vectors", ids), values, strict=True):
            table[start : start + len(block), : len(row) * self._parts] = block[:, : len(row) * self._parts]
            start += len(block)
        return self._with_basis(ids, values, dense_matrix(torch.from_numpy(table)))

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

    def _values(self, ids: np.ndarray) -> list[np.ndarray]:
        return [row[0, : row[0].searchsorted(self._below)] for row in self._packed.get("values", ids)]

    def _assemble(self, ids: np.ndarray, vectors: Sequence[np.ndarray]) -> Spectrum:
        values = self._values(ids)
        blocks = [block[:, : len(row) * self._parts] for block, row in zip(vectors, values, strict=True)]
        return self._with_basis(ids, values, BlockDiagonal.of(blocks, self._placement.device))

    def _with_basis(self, ids: np.ndarray, values: Sequence[np.ndarray], basis: BlockDiagonal) -> Spectrum:
        counts = np.array([len(row) for row in values])
        offsets = np.concatenate(values) - self._options.centre
        frequencies = -offsets if self._options.band == "highest" else offsets
        per_pair = frequencies, np.repeat(self._bounds[ids], counts), np.repeat(self._sizes[ids], counts)
        dtype = self._placement.dtype
        frequency, bound, size = (torch.from_numpy(column.astype(dtype)) for column in per_pair)
        graphs = Adjacency.of_segments(counts, np.ones(counts.sum(), dtype))
        positions = torch.from_numpy(ranges(np.arange(len(ids)) * self._options.k, counts))
        return Spectrum(basis, self._parts, frequency, bound, size, graphs, positions)
