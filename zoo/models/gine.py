"""GINE, the convolution of gine and s2gine: Hu et al., "Strategies for Pre-training Graph Neural Networks", ICLR 2020.

    x_v ← MLP(x_v + Σ_{u→v} ReLU(x_u + e_uv))

This is GIN-0, Eq. 4.1 of Xu et al. 2019, with the edge's encoding e added to each message. It has no normalisation
by degree, so it can count neighbours. x is [nodes, ..., in_dim] and e is [edges, edge_dim].
"""

from torch import Tensor, nn

from zoo.nn import Edges, Layer, Linear, PreparedGraph


class GINE(Layer):
    reads_edges = True

    def __init__(self, in_dim: int, out_dim: int, edge_dim: int = 0) -> None:
        super().__init__()
        self.edges = Edges()
        self.fit_edges = nn.Identity() if edge_dim in (0, in_dim) else Linear(edge_dim, in_dim)
        self.mlp = nn.Sequential(Linear(in_dim, out_dim), nn.ReLU(), Linear(out_dim, out_dim))

    def forward(self, graph: PreparedGraph, x: Tensor, edges: Tensor | None = None) -> Tensor:
        messages = self.edges.sources(graph, x)
        if edges is not None:
            messages = messages + self.fit_edges(self.edges.states(graph, edges))
        return self.mlp(graph.targets(x) + self.edges.sum(graph, messages.relu()))
