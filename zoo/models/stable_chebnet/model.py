"""Stable-ChebNet: Hariri et al., "Return of ChebNet", 2025, arXiv 2506.07624.

A layer is one Euler step of a Chebyshev filter whose weights are antisymmetric, which keeps a signal's size over long
distances. With X of the shape [nodes, ..., hidden] and U_k strictly upper triangular:

    X ← X + ε (Σ_{k<K} T_k(L̃) X (U_k − U_kᵀ − γ I) + b)

    L̃ = −D^{-1/2} A D^{-1/2},   T₀ = I,   T₁ = L̃,   T_k = 2 L̃ T_{k−1} − T_{k−2}

An activation and dropout follow. A layer reaches K − 1 hops.
"""

import torch
from torch import Tensor, nn

from zoo.models.stable_chebnet.options import ChebOptions
from zoo.nn import Aggregate, Body, Dims, Dropout, Layer, PreparedGraph, VirtualNode, activation


class StableChebNet(Body):
    def __init__(self, options: ChebOptions, dims: Dims) -> None:
        super().__init__(options, dims)
        self.out_dim = dims.nodes
        self.blocks = nn.ModuleList(StableChebBlock(dims.nodes, options) for _ in range(options.layers))

    def forward(self, graph: PreparedGraph, x: Tensor, edges: Tensor | None) -> Tensor:
        for block in self.blocks:
            x = block(graph, x)
        return x


class StableChebBlock(Layer):
    above_diagonal: Tensor

    def __init__(self, width: int, options: ChebOptions) -> None:
        super().__init__()
        self.epsilon, self.gamma = options.epsilon, options.gamma
        self.aggregate = Aggregate("sym", self_loops="remove")
        rows, columns = torch.triu_indices(width, width, 1)
        self.register_buffer("above_diagonal", rows * width + columns, persistent=False)
        glorot = (3 / width) ** 0.5
        self.upper = nn.Parameter(torch.empty(options.order, len(rows)).uniform_(-glorot, glorot))
        self.bias = nn.Parameter(torch.zeros(width))
        self.finish = nn.Sequential(activation(options.activation), Dropout(options.dropout))
        self.virtual_node = VirtualNode(width, options) if options.virtual_node else None

    def forward(self, graph: PreparedGraph, x: Tensor) -> Tensor:
        first, *later = self.weights()
        change, previous, current = x @ first + self.bias, None, x
        for weight in later:
            moved = -self.aggregate(graph, current)  # L̃ T_{k−1} X
            previous, current = current, moved if previous is None else 2 * moved - previous
            change = change + current @ weight
        x = self.finish(x + self.epsilon * change)
        return self.virtual_node(graph, x) if self.virtual_node else x

    def weights(self) -> Tensor:
        """U_k − U_kᵀ − γ I, [K, width, width]."""
        width = len(self.bias)
        upper = self.upper.new_zeros(len(self.upper), width**2).index_copy(1, self.above_diagonal, self.upper)
        upper = upper.view(-1, width, width)
        return upper - upper.mT - self.gamma * torch.eye(width, dtype=upper.dtype, device=upper.device)
