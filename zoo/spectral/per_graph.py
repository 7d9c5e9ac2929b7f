"""Matrices computed once per distinct graph structure, packed and cached."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from zoo.graph.packed import PackedGraphs
from zoo.ops.indices import starts_of
from zoo.storage.cache import Arrays, cached, concatenate, digest
from zoo.system.parallel import parallel_map

SPECTRA_FORMAT = 1


class PerGraph:
    """`compute` maps one graph to named matrices; `key` is all else that decides them."""

    def __init__(
        self, graphs: PackedGraphs, compute: Callable[[PackedGraphs], Arrays], label: str, key: Any, cache: Path | None
    ) -> None:
        def build() -> Iterator[Arrays]:
            firsts, structures = _distinct(graphs)
            yield {"structure": structures}
            singles = (graphs.take(np.array([index])) for index in firsts)
            for matrices in parallel_map(compute, singles, len(firsts), label):
                yield {name: matrix.ravel() for name, matrix in matrices.items()}
                yield {f"{name}_shape": np.array([matrix.shape], np.int64) for name, matrix in matrices.items()}

        if cache is None:
            self._arrays: Arrays = concatenate(build())
        else:
            self._arrays = cached(cache, "spectra", (SPECTRA_FORMAT, label, key, *graphs.content()), build)
        self._structure = self._arrays["structure"]
        self._shapes = {name: self._arrays[f"{name}_shape"] for name in self._arrays if f"{name}_shape" in self._arrays}
        self._starts = {name: starts_of(shapes.prod(axis=1)) for name, shapes in self._shapes.items()}

    def __contains__(self, name: str) -> bool:
        return name in self._shapes

    def get(self, name: str, ids: np.ndarray) -> list[np.ndarray]:
        flat, structures = self._arrays[name], self._structure[ids]
        places = zip(self._starts[name][structures].tolist(), self._shapes[name][structures].tolist(), strict=True)
        return [flat[start : start + height * width].reshape(height, width) for start, (height, width) in places]

    def table(self, name: str) -> np.ndarray:
        """[graphs, columns], for a matrix that is one row of fixed width."""
        return self._arrays[name].reshape(len(self._shapes[name]), -1)[self._structure]


def _distinct(graphs: PackedGraphs) -> tuple[list[int], np.ndarray]:
    """The first graph of each structure, and each graph's structure."""
    if len(graphs) == 1:
        return [0], np.zeros(1, np.int64)
    numbers: dict[str, int] = {}
    firsts: list[int] = []
    structures = np.empty(len(graphs), np.int64)
    columns = [column for column in (graphs.sources, graphs.targets, graphs.weights) if column is not None]
    for index, (size, start, count) in enumerate(
        zip(graphs.sizes, graphs.edge_starts, graphs.edge_counts, strict=True)
    ):
        key = digest(int(size), *(column[start : start + count] for column in columns))
        structures[index] = numbers.setdefault(key, len(numbers))
        if len(numbers) > len(firsts):
            firsts.append(index)
    return firsts, structures
