"""Dir-GNN: Rossi et al., "Edge Directionality Improves Learning on Heterophilic Graphs", LoG 2023.

With A_uv the weight of u→v, S = D_out^{-1/2} A D_in^{-1/2}, and X of the shape [nodes, ..., channels], a layer is

    X ← α (S X W_→ + b_→) + (1 − α) (Sᵀ X W_← + b_←)

followed by the activation, dropout and, optionally, scaling each node's state to length 1. S aggregates a node's
successors and Sᵀ its predecessors. The head reads all layers' outputs, joined as in jumping knowledge networks.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.models.dir_gnn.options import DirGNNOptions
from zoo.nn import Aggregate, Body, ByRelation, Dims, Dropout, Layer, Linear, PreparedGraph, VirtualNode, activation


class DirGNN(Body):
    def __init__(self, options: DirGNNOptions, dims: Dims) -> None:
        super().__init__(options, dims)
        widths = [dims.nodes, *[options.hidden] * (options.layers - 1)]
        self.blocks = nn.ModuleList(DirGNNBlock(width, options, dims.slots) for width in widths)
        self.out_dim = options.hidden * (options.layers if options.join == "cat" else 1)

    def forward(self, graph: PreparedGraph, x: Tensor, edges: Tensor | None) -> Tensor:
        outputs = [x := block(graph.layer(index), x) for index, block in enumerate(self.blocks)]
        outputs = [graph.layer(-1).targets(output) for output in outputs]
        return torch.cat(outputs, -1) if self.options.join == "cat" else torch.stack(outputs).amax(0)


class DirGNNBlock(Layer):
    def __init__(self, in_dim: int, options: DirGNNOptions, slots: int) -> None:
        super().__init__()
        shares = {"successors": options.alpha, "predecessors": 1 - options.alpha}
        self.shares, self.normalize = {side: share for side, share in shares.items() if share}, options.normalize
        self.sides = nn.ModuleDict({side: OneWay(in_dim, options.hidden, side == "successors") for side in self.shares})
        self.relations = ByRelation(in_dim, options.hidden, slots) if slots else None
        self.finish = nn.Sequential(activation(options.activation), Dropout(options.dropout))
        self.virtual_node = VirtualNode(options.hidden, options) if options.virtual_node else None

    def forward(self, graph: PreparedGraph, x: Tensor) -> Tensor:
        messages = sum(share * self.sides[side](graph, x) for side, share in self.shares.items())
        x = self.finish(messages if self.relations is None else messages + self.relations(graph, x))
        x = functional.normalize(x, dim=-1) if self.normalize else x
        return self.virtual_node(graph, x) if self.virtual_node else x


class OneWay(Layer):
    """S X W + b, or Sᵀ X W + b. Multiplying by W first spares aggregating wide input features."""

    def __init__(self, in_dim: int, out_dim: int, from_successors: bool) -> None:
        super().__init__()
        self.aggregate = Aggregate("sym", reverse=from_successors)
        self.linear = Linear(in_dim, out_dim, bias=False)
        self.bias = nn.Parameter(torch.empty(out_dim).uniform_(-(in_dim**-0.5), in_dim**-0.5))

    def forward(self, graph: PreparedGraph, x: Tensor) -> Tensor:
        return self.aggregate(graph, self.linear(x)) + self.bias
