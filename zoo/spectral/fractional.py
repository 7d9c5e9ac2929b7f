"""Factorised normalised adjacencies of a dataset, and of one batch on a device."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from zoo.graph.adjacency import EXACT, NodeSums
from zoo.graph.kernels.block_diagonal import BlockDiagonal, with_shared_rows
from zoo.graph.kernels.containers import TensorContainer
from zoo.graph.matrices import Direction
from zoo.graph.packed import PackedGraphs
from zoo.spectral.jobs import singular_job
from zoo.spectral.per_graph import PerGraph, Placement
from zoo.spectral.singular import FALLBACK_NOTE
from zoo.utils.console import note
from zoo.utils.errors import ZooError

FACTORS_FORMAT = 3


@dataclass(frozen=True, eq=False)
class Factors(TensorContainer):
    """L = U diag(values) Vᵀ for each graph of a batch. On undirected graphs U = V, and the values have signs."""

    values: Tensor
    left: BlockDiagonal
    right: BlockDiagonal
    coupling: BlockDiagonal | None
    """VᵀU, or None where it is the identity."""
    typical_by_value: Tensor
    typical_by_node: Tensor
    """The typical singular value beyond the rank, of each value's and each node's graph. One graph has one entry."""
    sums: NodeSums = EXACT

    def project(self, x: Tensor) -> Tensor:
        """Vᵀ x."""
        return self.sums.project(self.right, x)

    def power(self, exponent: Tensor) -> Tensor:
        """Return the values of L^α."""
        return self.values.sign() * self.values.abs().pow(exponent)


class Factorisation(NamedTuple):
    """Which operator is factorised, and how many singular values are kept."""

    direction: Direction
    self_loops: bool
    rank: int | float
    needs_symmetry: bool = False
    keeps_residual: bool = False


class DatasetFactors:
    """The factors of every graph of a dataset."""

    def __init__(self, graphs: PackedGraphs, wanted: Factorisation, placement: Placement) -> None:
        direction, self_loops, rank, needs_symmetry, keeps_residual = wanted
        if needs_symmetry and not graphs.symmetric and direction in ("forward", "reverse"):
            raise ZooError(
                "The exact solver needs an undirected graph. Set direction=undirected or sum, or solver=euler."
            )
        self._device = placement.device
        job = partial(
            singular_job,
            direction=direction,
            self_loops=self_loops,
            rank=rank,
            dtype=placement.dtype,
            device=placement.solver_device(len(graphs)),
        )
        key = FACTORS_FORMAT, direction, self_loops, rank, placement.dtype, graphs.symmetric
        self._packed = PerGraph(graphs, job, "Singular values", key, placement)
        explained, fell_back, self._typical = self._packed.table("facts").T
        self._sizes = graphs.sizes
        if fell_back.any() and self._packed.is_new:
            note(FALLBACK_NOTE)
        if placement.cache is not None and explained.mean() < 0.9995:
            rest = "Sparse products approximate the residual operator" if keeps_residual else "The residual is dropped"
            note(f"This rank explains {explained.mean():.1%} of the operator's variance. {rest}.")

    def batch(self, ids: np.ndarray) -> Factors:
        def vectors(name: str) -> BlockDiagonal:
            return with_shared_rows(self._packed.get(name, ids), self._packed.get(f"{name}_rows", ids), self._device)

        each = self._packed.get("values", ids)
        values, right = torch.from_numpy(np.concatenate(each, axis=None)), vectors("right")
        counts = ([own.size for own in each], self._sizes[ids]) if len(ids) > 1 else (1, 1)
        typical = [torch.from_numpy(np.repeat(self._typical[ids], count)) for count in counts]
        if "left" in self._packed:
            coupling = BlockDiagonal.of(self._packed.get("coupling", ids), self._device)
            return Factors(values, vectors("left"), right, coupling, typical[0], typical[1])
        return Factors(values, right, right, None, typical[0], typical[1])

    def rows(self, nodes: np.ndarray | slice) -> Factors:
        """Return some rows of the only graph's U and V."""

        def only(name: str) -> np.ndarray:
            return self._packed.get(name, np.zeros(1, np.int64))[0]

        def vectors(name: str) -> BlockDiagonal:
            return BlockDiagonal.of([only(name)[only(f"{name}_rows")[0, nodes]]], self._device)

        values, right = torch.from_numpy(only("values")[0]), vectors("right")
        typical = torch.tensor(self._typical)
        if "left" in self._packed:
            coupling = BlockDiagonal.of([only("coupling")], self._device)
            return Factors(values, vectors("left"), right, coupling, typical, typical)
        return Factors(values, right, right, None, typical, typical)
