"""Factorised normalised adjacencies of a dataset, and of one batch on a device."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from zoo.core.console import note
from zoo.core.movable import Movable
from zoo.graph.blocks import BlockDiagonal, with_shared_rows
from zoo.graph.graphs import Graphs
from zoo.graph.matrices import Direction
from zoo.spectral.jobs import singular_job
from zoo.spectral.packed import PerGraph
from zoo.spectral.placement import Placement
from zoo.spectral.singular import FALLBACK_NOTE

FACTORS_FORMAT = 2


@dataclass(frozen=True, eq=False)
class Factors(Movable):
    """L = U diag(values) Vᵀ for each graph of a batch. On undirected graphs U = V, and the values have signs."""

    values: Tensor
    left: BlockDiagonal
    right: BlockDiagonal
    coupling: BlockDiagonal | None
    """VᵀU, or None where it is the identity."""

    def power(self, exponent: Tensor) -> Tensor:
        """The values of L^α."""
        return self.values.sign() * self.values.abs().pow(exponent)


class Factorisations:
    def __init__(
        self, graphs: Graphs, direction: Direction, self_loops: bool, rank: int | float, placement: Placement
    ) -> None:
        self._device = placement.device
        job = partial(
            singular_job,
            direction=direction,
            self_loops=self_loops,
            rank=rank,
            dtype=placement.dtype,
            device=placement.solver_device,
        )
        key = FACTORS_FORMAT, direction, self_loops, rank, placement.dtype, graphs.symmetric
        self._packed = PerGraph(graphs, job, "Singular values", key, placement.cache)
        explained, fell_back = self._packed.table("facts").T
        if fell_back.any():
            note(FALLBACK_NOTE)
        if placement.cache is not None and explained.mean() < 0.9995:
            note(f"This rank explains {explained.mean():.1%} of the operator's variance.")

    def batch(self, ids: np.ndarray) -> Factors:
        def vectors(name: str) -> BlockDiagonal:
            return with_shared_rows(self._packed.get(name, ids), self._packed.get(f"{name}_rows", ids), self._device)

        values = torch.from_numpy(np.concatenate(self._packed.get("values", ids), axis=None))
        right = vectors("right")
        if "left" in self._packed:
            return Factors(
                values, vectors("left"), right, BlockDiagonal.of(self._packed.get("coupling", ids), self._device)
            )
        return Factors(values, right, right, None)
