"""GraphGPS: Rampášek et al., "Recipe for a General, Powerful, Scalable Graph Transformer", NeurIPS 2022.

A block runs message passing and attention side by side on the same X, of the shape [nodes, ..., hidden]:

    X_M, E = MPNN(X, E, A)        Eq. 2, here GatedGCN
    X_T = GlobalAttn(X)           Eq. 3
    X = MLP(X_M + X_T)            Eq. 4

Each of the three has dropout, a residual and batch normalisation.
"""

from torch import Tensor, nn

from zoo.models.gps.options import GPSOptions
from zoo.nn import (
    BatchNorm,
    Body,
    ByRelation,
    Dims,
    Dropout,
    FeedForward,
    GatedGCN,
    GlobalAttention,
    Layer,
    PreparedGraph,
    VirtualNode,
    activation,
)


class GPS(Body):
    reads_edges = True

    def __init__(self, options: GPSOptions, dims: Dims) -> None:
        super().__init__(options, dims)
        numbers = range(1, options.layers + 1)
        self.blocks = nn.ModuleList(GPSBlock(options, dims, number < options.layers) for number in numbers)

    def forward(self, graph: PreparedGraph, x: Tensor, edges: Tensor | None) -> Tensor:
        for block in self.blocks:
            x, edges = block(graph, x, edges)
        return x


class GPSBlock(Layer):
    def __init__(self, options: GPSOptions, dims: Dims, updates_edges: bool) -> None:
        super().__init__()
        width, dropout = options.hidden, options.dropout
        self.convolution = GatedGCN(width, width, dims.edges, updates_edges, dropout, options.activation)
        self.relations = ByRelation(width, width, dims.slots) if dims.slots else None
        self.finish = nn.Sequential(BatchNorm(width), activation(options.activation))
        self.attention = GlobalAttention(width, options.heads, options.attention_dropout)
        self.mlp = FeedForward(width, options.activation, dropout)
        self.local_norm, self.global_norm, self.norm = (BatchNorm(width) for _ in range(3))
        self.dropout = Dropout(dropout)
        self.virtual_node = VirtualNode(width, options) if options.virtual_node else None

    def forward(self, graph: PreparedGraph, x: Tensor, edges: Tensor | None) -> tuple[Tensor, Tensor | None]:
        messages, edges = self.convolution(graph, x, edges)
        messages = messages if self.relations is None else messages + self.relations(graph, x)
        local = self.local_norm(x + self.dropout(self.finish(messages)))
        x = local + self.global_norm(x + self.dropout(self.attention(graph, x)))
        x = self.norm(x + self.dropout(self.mlp(x)))
        return self.virtual_node(graph, x) if self.virtual_node else x, edges
