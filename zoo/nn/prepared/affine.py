"""Vᵀ x₀ for states x₀ = F Wᵀ + b that are affine in fixed features F, as FLODE's are by default.

Then Vᵀ x₀ = (Vᵀ F) Wᵀ + (Vᵀ 1) b. With the two brackets computed once, every step has the exact sum and gradient.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from zoo.graph.adjacency import NodeSums
from zoo.graph.kernels.block_diagonal import BlockDiagonal
from zoo.graph.kernels.modes import full_precision
from zoo.nn.prepared.chunks import CHUNK_NODES
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.prepared.preprocessing import Preprocessed


class AffineSums(NodeSums):
    """Holds [rank, features + 1] values. They follow from the data alone, so nothing is stored to resume."""

    def __init__(self, data: Preprocessed, x: Tensor, scaler: nn.Module, linear: nn.Linear) -> None:
        self._linear, like, shares = linear, linear.weight, []
        for start in range(0, len(x), CHUNK_NODES):
            rows = slice(start, start + CHUNK_NODES)
            features = scaler(x[rows].to(like.device)).to(like.dtype)
            basis = data.decompositions(rows)["factors"].right.to(like.device)
            shares.append(basis.transposed_times(torch.cat([features, torch.ones_like(features[:, :1])], 1)))
        self._totals = torch.stack(shares).sum(0)

    def project(self, basis: BlockDiagonal, z: Tensor) -> Tensor:
        with full_precision(z.device):
            weights = torch.cat([self._linear.weight, self._linear.bias[:, None]], 1)
            return (self._totals @ weights.T).unflatten(1, z.shape[1:])

    def estimating(self, graph: PreparedGraph, inputs: Mapping[str, Any]) -> PreparedGraph:
        return graph.with_sums(self)
