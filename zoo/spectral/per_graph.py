"""Matrices computed once per distinct graph structure, packed and cached."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import nn

from zoo.graph.matrices import starts_of
from zoo.graph.packed import PackedGraphs
from zoo.spectral.solvers import DENSE_NODES
from zoo.utils.cache import Arrays, cached, concatenate, digest
from zoo.utils.pool import FEWEST_ITEMS_FOR_WORKERS, parallel_map

SPECTRA_FORMAT = 1


# Graphs go to a worker in chunks of about this many entries of their dense adjacencies.
CHUNK_ENTRIES = 400_000

Job = Callable[[PackedGraphs], Arrays]
StackJob = Callable[[PackedGraphs], Sequence[Arrays | None]]


def _compute_chunk(compute: Job, of_stack: StackJob | None, graphs: PackedGraphs) -> Arrays:
    found: list[Any] = [None] * len(graphs)
    if of_stack:
        for size in np.unique(graphs.sizes[graphs.sizes <= DENSE_NODES]):
            ids = np.flatnonzero(graphs.sizes == size)
            for index, matrices in zip(ids.tolist(), of_stack(graphs.take(ids)), strict=True):
                found[index] = matrices
    found = [matrices or compute(graphs.take(np.array([index]))) for index, matrices in enumerate(found)]
    return _packed(found)


def _packed(found: Sequence[Arrays]) -> Arrays:
    """Join each graph's matrices, name by name, into a flat array and a table of their shapes."""
    packed = {
        name: np.concatenate([m[name] for m in found], axis=None) if len(found) > 1 else found[0][name].ravel()
        for name in found[0]
    }
    return packed | {f"{name}_shape": np.array([m[name].shape for m in found], np.int64) for name in found[0]}


class KnownResults(Protocol):
    """Supplies the matrices of graphs that have been decomposed before."""

    def results(
        self, name: str, widths: Mapping[str, int], compute: Callable[[np.ndarray], Sequence[Arrays]]
    ) -> Sequence[Arrays]:
        """Return each graph's matrices of the computation `name`. `compute` gives those of some of the graphs."""


@dataclass(frozen=True)
class Placement:
    device: torch.device
    """The device that the results will be used on, and that the block solver computes on."""
    dtype: str = "float32"
    cache: Path | None = None
    known: KnownResults | None = None

    @classmethod
    def of(cls, module: nn.Module, cache: Path | None = None) -> Self:
        weight = next(module.parameters(), torch.zeros(0))
        return cls(weight.device, "float64" if weight.dtype == torch.float64 else "float32", cache)

    def solver_device(self, graphs: int) -> str:
        """Name the device for so many graphs. Workers solve on the CPU, as each would open a CUDA context."""
        return str(self.device) if self.device.type == "cuda" and graphs < FEWEST_ITEMS_FOR_WORKERS else "cpu"


class PerGraph:
    """`compute` maps one graph to named matrices; `key` is all else that decides them.

    `of_stack` does the same for small graphs of one size together. `widths` has each matrix's greatest number of
    columns, if that is the same for all graphs.
    """

    def __init__(
        self,
        graphs: PackedGraphs,
        compute: Job,
        label: str,
        key: Any,
        placement: Placement,
        of_stack: StackJob | None = None,
        widths: Mapping[str, int] | None = None,
    ) -> None:
        def build() -> Iterator[Arrays]:
            firsts, structures = _distinct(graphs)
            yield {"structure": structures}
            filled = np.cumsum(np.square(graphs.sizes[firsts].astype(np.int64))) // CHUNK_ENTRIES
            chunks = np.split(np.array(firsts), np.flatnonzero(np.diff(filled)) + 1)
            job, per_chunk = partial(_compute_chunk, compute, of_stack), len(firsts) / len(chunks)
            yield from parallel_map(job, map(graphs.take, chunks), len(chunks), label, per_chunk)

        def compute_some(ids: np.ndarray) -> list[Arrays]:
            self.is_new = True
            return PerGraph(graphs.take(ids), compute, label, key, replace(placement, known=None), of_stack).each()

        self.is_new = placement.known is None
        """False if all matrices were known, so that the user has seen the notes about them."""
        self._arrays: Arrays
        if placement.known is not None:
            found = placement.known.results(digest(SPECTRA_FORMAT, label, key), widths or {}, compute_some)
            self._arrays = {"structure": np.arange(len(graphs)), **_packed(found)}
        elif placement.cache is None:
            self._arrays = concatenate(build())
        else:
            self._arrays = cached(placement.cache, "spectra", (SPECTRA_FORMAT, label, key, *graphs.content()), build)
        self._structure = self._arrays["structure"]
        self._shapes = {name: self._arrays[f"{name}_shape"] for name in self._arrays if f"{name}_shape" in self._arrays}
        self._starts = {name: starts_of(shapes.prod(axis=1)) for name, shapes in self._shapes.items()}

    def __contains__(self, name: str) -> bool:
        return name in self._shapes

    def get(self, name: str, ids: np.ndarray) -> list[np.ndarray]:
        flat, structures = self._arrays[name], self._structure[ids]
        positions = zip(self._starts[name][structures].tolist(), self._shapes[name][structures].tolist(), strict=True)
        return [flat[start : start + height * width].reshape(height, width) for start, (height, width) in positions]

    def each(self) -> list[Arrays]:
        """List each graph's matrices."""
        columns = [self.get(name, np.arange(len(self._structure))) for name in self._shapes]
        return [dict(zip(self._shapes, matrices, strict=True)) for matrices in zip(*columns, strict=True)]

    def table(self, name: str) -> np.ndarray:
        """[graphs, columns], for a matrix that is one row of fixed width."""
        return self._arrays[name].reshape(len(self._shapes[name]), -1)[self._structure]


def _distinct(graphs: PackedGraphs) -> tuple[list[int], np.ndarray]:
    """Return the first graph of each structure, and each graph's structure."""
    if len(graphs) == 1:
        return [0], np.zeros(1, np.int64)
    numbers: dict[bytes, int] = {}
    structures = np.array([numbers.setdefault(key, len(numbers)) for key in graphs.hashes()], np.int64)
    return np.unique(structures, return_index=True)[1].tolist(), structures
