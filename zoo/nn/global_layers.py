"""Layers through which every node of a graph reaches every other: attention, and the virtual node."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from zoo.graph.kernels.attention import attention
from zoo.nn.basics import FeedForward, Linear
from zoo.nn.layer import Layer
from zoo.nn.options import GNNOptions
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.prepared.requirements import Requirements
from zoo.utils.errors import ZooError

# Per head and pair of nodes, attention with dropout keeps its weights, their mask and their product.
KEPT_BYTES = 12


class GlobalAttention(Layer):
    """Multi-head softmax attention over all nodes of each graph, on [nodes, ..., channels].

    Its time grows with the square of a graph's size, and with `dropout` on the attention weights its memory does too.
    It needs whole graphs, so a model with this layer has no sampled mode.
    """

    def __init__(self, channels: int, heads: int, dropout: float = 0.0) -> None:
        super().__init__()
        if channels % heads:
            raise ZooError(f"Attention of width {channels} cannot have {heads} heads: make hidden a multiple of heads.")
        self.heads, self.dropout = heads, nn.Dropout(dropout)
        self.project, self.merge = Linear(channels, 3 * channels), Linear(channels, channels)

    def require(self, needs: Requirements) -> Requirements:
        return replace(
            needs, all_pairs=True, pair_bytes=needs.pair_bytes + KEPT_BYTES * self.heads * (self.dropout.p > 0)
        )

    def forward(self, graph: PreparedGraph, x: Tensor) -> Tensor:
        assert graph.buckets is not None
        # [nodes, heads, 3, channels]; with several configurations, each has its own heads.
        projected, attended = self.project(x).unflatten(-1, (self.heads, 3, -1)).flatten(1, -3), []
        for nodes in graph.buckets.nodes:
            padded = projected.index_select(0, nodes.flatten().clamp_min(0)).unflatten(0, nodes.shape)
            queries, keys, values = padded.permute(3, 0, 2, 1, 4)
            out = attention(queries, keys, values, (nodes >= 0)[:, None, None], self.dropout.p * self.training)
            attended.append(out.transpose(1, 2).flatten(0, 1))
        return self.merge(torch.cat(attended).index_select(0, graph.buckets.positions).view(x.shape))


class VirtualNode(Layer):
    """X + LayerNorm(FFN(pool(X))), on [nodes, ..., channels]: the virtual node of Rosenbluth et al. 2024.

    No node is added to the graph, so degrees, spectra and encodings stay as they are.
    """

    def __init__(self, channels: int, options: GNNOptions) -> None:
        super().__init__()
        self.pooling = options.virtual_pooling
        self.update = nn.Sequential(FeedForward(channels, options.activation, options.dropout), nn.LayerNorm(channels))

    def require(self, needs: Requirements) -> Requirements:
        return replace(needs, sums=True)

    def forward(self, graph: PreparedGraph, x: Tensor) -> Tensor:
        x = graph.targets(x)
        return x + graph.broadcast(self.update(graph.pool(x, self.pooling)))
