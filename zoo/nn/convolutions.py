"""Spatial convolutions, from [nodes, ..., in_dim] to [targets, ..., out_dim]."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from zoo.graph.adjacency import at_sources, at_targets, sum_incoming
from zoo.graph.kernels.dense import linear
from zoo.graph.kernels.graph_attention import graph_attention
from zoo.graph.kernels.sparse import along
from zoo.graph.operators import EDGES, EDGES_AND_LOOPS
from zoo.nn.basics import ACTIVATIONS, BatchNorm, Dropout, Linear
from zoo.nn.layer import AdjacencyReader, Aggregate, Edges, Layer
from zoo.nn.prepared.graph import PreparedGraph, first
from zoo.nn.prepared.requirements import Requirements
from zoo.utils.errors import ZooError


def _zero_bias(width: int, wanted: bool) -> nn.Parameter | None:
    return nn.Parameter(torch.zeros(width)) if wanted else None


class Pointwise(Layer):
    """X W + b, without message passing: the layer of an MLP."""

    def __init__(self, in_dim: int, out_dim: int, bias: bool = True) -> None:
        super().__init__()
        self.linear = Linear(in_dim, out_dim, bias)

    def forward(self, graph: PreparedGraph, x: Tensor) -> Tensor:
        return self.linear(graph.targets(x))


class GCN(Layer):
    """D̃^{-1/2} (A + I) D̃^{-1/2} X W + b, Eq. 2 of Kipf and Welling 2017. It aggregates on the narrower side of W."""

    def __init__(self, in_dim: int, out_dim: int, bias: bool = True) -> None:
        super().__init__()
        self.aggregate = Aggregate("sym", self_loops="add")
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(out_dim, in_dim)))
        self.bias = _zero_bias(out_dim, bias)

    def forward(self, graph: PreparedGraph, x: Tensor) -> Tensor:
        if len(self.weight) >= x.shape[-1]:
            return linear(self.aggregate(graph, x), self.weight, self.bias)
        gathered = self.aggregate(graph, linear(x, self.weight))
        return gathered if self.bias is None else gathered + self.bias


class SAGE(GCN):
    """x_v W_own + mean(x_u) W + b, Algorithm 1 of Hamilton et al. 2017 with the mean aggregator."""

    def __init__(self, in_dim: int, out_dim: int, bias: bool = True) -> None:
        super().__init__(in_dim, out_dim, bias)
        self.aggregate, self.own = Aggregate("mean"), Linear(in_dim, out_dim, bias=False)

    def forward(self, graph: PreparedGraph, x: Tensor) -> Tensor:
        return super().forward(graph, x) + self.own(graph.targets(x))


class DirGCN(Layer):
    """A GCN over the successors and one over the predecessors, concatenated or averaged, as in Geisler et al. 2024."""

    def __init__(self, in_dim: int, out_dim: int, norm: str = "dir", join: str = "cat") -> None:
        super().__init__()
        widths = (out_dim // 2, out_dim - out_dim // 2) if join == "cat" else (out_dim, out_dim)
        self.successors = Aggregate("sym" if norm == "dir" else "out", "add", reverse=True)
        self.predecessors = Aggregate("sym" if norm == "dir" else "out", "add")
        self.from_successors, self.from_predecessors = (Linear(in_dim, w, bias=join != "cat") for w in widths)
        self.bias = _zero_bias(out_dim, join == "cat")

    def forward(self, graph: PreparedGraph, x: Tensor) -> Tensor:
        ahead = self.successors(graph, self.from_successors(x))
        behind = self.predecessors(graph, self.from_predecessors(x))
        return (ahead + behind) / 2 if self.bias is None else torch.cat([ahead, behind], -1) + self.bias


class GAT(AdjacencyReader, Layer):
    """Attention over the incoming edges and one self-loop, Eqs. 3 and 5 of Veličković et al. 2018."""

    def __init__(self, in_dim: int, out_dim: int, bias: bool, heads: int, dropout: float, degree_scaling: bool) -> None:
        super().__init__(EDGES_AND_LOOPS)
        if out_dim % heads:
            raise ZooError(
                f"A GAT layer of width {out_dim} cannot have {heads} heads: make hidden a multiple of heads."
            )
        self.heads, self.degree_scaling = heads, degree_scaling
        self.weight, self.source_attention, self.target_attention = (
            nn.Parameter(nn.init.xavier_normal_(torch.empty(shape), gain=2**0.5))
            for shape in [(out_dim, in_dim), (1, heads, out_dim // heads), (1, heads, out_dim // heads)]
        )
        self.bias = _zero_bias(out_dim, bias)
        self.dropout = Dropout(dropout)

    def forward(self, graph: PreparedGraph, x: Tensor) -> Tensor:
        z = linear(x, self.weight).unflatten(-1, (self.heads, -1)).to(self.weight.dtype)
        degrees = graph.degrees if self.degree_scaling else None
        as_target = _by_head((graph.targets(z) * self.target_attention).sum(-1).flatten(1))
        z = z if degrees is None else z * along(degrees.rsqrt(), z)
        sent = graph.sources(*_by_head(z.flatten(1, -2)), *_by_head((z * self.source_attention).sum(-1).flatten(1)))

        adjacency, dropout = graph.adjacency(self.kind), self.dropout if self.training and self.dropout.p else None
        by_head = zip(sent, sent[len(as_target) :], as_target, strict=False)
        heads = [graph_attention(adjacency, values, source, target, dropout) for values, source, target in by_head]
        out = torch.cat(heads, 1).view(graph.num_targets, *x.shape[1:-1], len(self.weight))
        out = out if degrees is None else out * along(graph.targets(degrees).sqrt(), out)
        return out if self.bias is None else out + self.bias


def _by_head(x: Tensor) -> tuple[Tensor, ...]:
    """[nodes, heads, ...] as one contiguous table per head. With several configurations, each has its own heads."""
    return x.transpose(0, 1).contiguous().unbind()


class GatedGCN(AdjacencyReader, Layer):
    """x_v A + Σ_u η_vu ⊙ x_u B / Σ_u η_vu, with η_vu = σ(x_v E + x_u D + e_vu C) (Bresson and Laurent 2017).

    It returns node and edge states. Those of the edges are [edges, edge_dim], or None if `edge_dim` is 0. With
    `updates_edges` they become e + Dropout(activation(BatchNorm(x_v E + x_u D + e C))), and else None.
    """

    reads_edges = True

    def __init__(
        self,
        in_dim: int,
        out_dim: int,
        edge_dim: int = 0,
        updates_edges: bool = False,
        dropout: float = 0.0,
        activation: str = "relu",
    ) -> None:
        super().__init__(EDGES)
        self.own, self.value, self.target_gate, self.source_gate = (Linear(in_dim, out_dim) for _ in range(4))
        self.edge_gate = Linear(edge_dim, out_dim) if edge_dim else None
        self.edge_update = None
        if edge_dim and updates_edges:
            self.edge_update = nn.Sequential(BatchNorm(out_dim), ACTIVATIONS[activation](), Dropout(dropout))

    def forward(self, graph: PreparedGraph, x: Tensor, edges: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        values, as_source = graph.sources(self.value(x), self.source_gate(x))
        adjacency, x = graph.adjacency(EDGES), graph.targets(x)
        scores = at_targets(adjacency, self.target_gate(x)) + at_sources(adjacency, as_source)
        if self.edge_gate is not None and edges is not None:
            scores = scores + self.edge_gate(edges := first(edges, scores.shape[0]))
        gates = scores.sigmoid() * along(adjacency.rows.weights, scores)
        gathered = sum_incoming(adjacency, gates * at_sources(adjacency, values))
        out = self.own(x) + gathered / (sum_incoming(adjacency, gates) + 1e-6)
        return out, None if self.edge_update is None else edges + self.edge_update(scores)


class DGLConvolution(Layer):
    """Any module that is called on a DGL graph as ``layer(graph, x)``. Its heads are averaged."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def require(self, needs: Requirements) -> Requirements:
        return replace(needs, dgl="self-loops")

    def forward(self, graph: PreparedGraph, x: Tensor) -> Tensor:
        out = self.layer(graph.dgl.local_var(), x)
        return out.mean(-2) if out.dim() > x.dim() else out


class GINE(Layer):
    """x_v ← MLP(x_v + Σ_{u→v} ReLU(x_u + e_uv)), from Hu et al., "Strategies for Pre-training GNNs", ICLR 2020.

    This is GIN-0 (Eq. 4.1 of Xu et al. 2019) with the edge's encoding e, [edges, edge_dim], added to each message.
    It has no normalisation by degree, so it can count neighbours.
    """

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
