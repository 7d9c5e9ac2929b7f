"""Spatial convolutions.

Each is split into `send`, which works on single nodes, and `receive`, which gathers. So one layer serves whole
graphs, sampled blocks and layer-wise evaluation, and its normalisation is always that of the whole graph.
"""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from zoo.core.dense import linear
from zoo.core.errors import ZooError
from zoo.graph.adjacency import aggregate, at_sources, at_targets, edge_shares, sum_incoming
from zoo.graph.matrices import inverse_power, scaled, split_loops
from zoo.graph.operators import Neighbourhood, Operator
from zoo.nn.basics import BatchNorm, Dropout, Linear, along

Messages = tuple[Tensor, ...]


class Targets(NamedTuple):
    """What the receiving nodes have of their own."""

    x: Tensor
    messages: Messages
    degrees: Tensor | None


class Convolution(nn.Module):
    edgewise: ClassVar[bool] = False

    def operators(self, matrix: sparse.csr_array, symmetric: bool) -> tuple[Operator, ...]:
        """The matrices that this layer gathers with, from the graph's adjacency."""
        return ()

    def send(self, x: Tensor, degrees: Tensor | None) -> Messages:
        return (x,)

    def receive(self, hood: Neighbourhood, messages: Messages, targets: Targets) -> Tensor:
        raise NotImplementedError


def _zero_bias(width: int, wanted: bool) -> nn.Parameter | None:
    return nn.Parameter(torch.zeros(width)) if wanted else None


class Pointwise(Convolution):
    """No message passing: the layer of an MLP."""

    def __init__(self, in_dim: int, out_dim: int, bias: bool) -> None:
        super().__init__()
        self.linear = Linear(in_dim, out_dim, bias)

    def receive(self, hood: Neighbourhood, messages: Messages, targets: Targets) -> Tensor:
        return self.linear(targets.messages[0])


class _LinearGather(Convolution):
    """A X W + b, which gathers on the narrower side of W."""

    def __init__(self, in_dim: int, out_dim: int, bias: bool) -> None:
        super().__init__()
        self.narrows = out_dim < in_dim
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(out_dim, in_dim)))
        self.bias = _zero_bias(out_dim, bias)

    def send(self, x: Tensor, degrees: Tensor | None) -> Messages:
        return (linear(x, self.weight) if self.narrows else x,)

    def receive(self, hood: Neighbourhood, messages: Messages, targets: Targets) -> Tensor:
        gathered = aggregate(hood.adjacencies[0], messages[0])
        if not self.narrows:
            return linear(gathered, self.weight, self.bias)
        return gathered if self.bias is None else gathered + self.bias


class GCN(_LinearGather):
    """D̃^{-1/2} (A + I) D̃^{-1/2} X W + b (Kipf and Welling 2017)."""

    def operators(self, matrix: sparse.csr_array, symmetric: bool) -> tuple[Operator, ...]:
        neighbours, loops = split_loops(matrix)
        into = inverse_power(neighbours.sum(axis=1) + loops)
        out_of = into if symmetric else inverse_power(neighbours.sum(axis=0) + loops)
        return (Operator(scaled(neighbours, into, out_of), loops * into * out_of, symmetric),)


class SAGE(_LinearGather):
    """X_v W_self + mean(X_u) W + b (Hamilton et al. 2017)."""

    def __init__(self, in_dim: int, out_dim: int, bias: bool) -> None:
        super().__init__(in_dim, out_dim, bias)
        self.own = Linear(in_dim, out_dim, bias=False)

    def operators(self, matrix: sparse.csr_array, symmetric: bool) -> tuple[Operator, ...]:
        return (Operator(scaled(matrix, inverse_power(matrix.sum(axis=1), 1))),)

    def receive(self, hood: Neighbourhood, messages: Messages, targets: Targets) -> Tensor:
        return super().receive(hood, messages, targets) + self.own(targets.x)


class DirGCN(Convolution):
    """Gathers from successors and from predecessors with separate weights (Rossi et al. 2023)."""

    def __init__(self, in_dim: int, out_dim: int, norm: str, join: str) -> None:
        super().__init__()
        self.norm, self.concatenates = norm, join == "cat"
        widths = (out_dim // 2, out_dim - out_dim // 2) if self.concatenates else (out_dim, out_dim)
        self.from_successors, self.from_predecessors = (Linear(in_dim, w, bias=not self.concatenates) for w in widths)
        self.bias = _zero_bias(out_dim, self.concatenates)

    def operators(self, matrix: sparse.csr_array, symmetric: bool) -> tuple[Operator, ...]:
        predecessors, loops = split_loops(matrix)
        successors = predecessors if symmetric else predecessors.T.tocsr()
        into, out_of = (inverse_power(side.sum(axis=1) + loops) for side in (predecessors, successors))
        scales = [(out_of, into), (into, out_of)] if self.norm == "dir" else [(into, into), (out_of, out_of)]
        return tuple(
            Operator(scaled(side, rows, columns), loops * rows * columns, symmetric)
            for side, (rows, columns) in zip((successors, predecessors), scales, strict=True)
        )

    def send(self, x: Tensor, degrees: Tensor | None) -> Messages:
        return self.from_successors(x), self.from_predecessors(x)

    def receive(self, hood: Neighbourhood, messages: Messages, targets: Targets) -> Tensor:
        ahead, behind = map(aggregate, hood.adjacencies, messages)
        return (ahead + behind) / 2 if self.bias is None else torch.cat([ahead, behind], -1).add_(self.bias)


class GAT(Convolution):
    """Attention over the incoming edges and one self-loop, with concatenated heads (Veličković et al. 2018)."""

    edgewise = True

    def __init__(self, in_dim: int, out_dim: int, bias: bool, heads: int, dropout: float, degree_scaling: bool) -> None:
        super().__init__()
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

    def operators(self, matrix: sparse.csr_array, symmetric: bool) -> tuple[Operator, ...]:
        return (Operator(*split_loops(matrix), symmetric),)

    def send(self, x: Tensor, degrees: Tensor | None) -> Messages:
        """Three tensors per head, and per configuration if there are several: values, source and target scores."""
        z = linear(x, self.weight).unflatten(-1, (self.heads, -1)).to(self.weight.dtype)
        as_target = (z * self.target_attention).sum(-1)
        if self.degree_scaling:
            assert degrees is not None
            z = z * along(degrees.rsqrt(), z)
        as_source = (z * self.source_attention).sum(-1)
        parts = z.flatten(1, -2), as_source.flatten(1), as_target.flatten(1)
        return tuple(head for part in parts for head in part.transpose(0, 1).contiguous())

    def receive(self, hood: Neighbourhood, messages: Messages, targets: Targets) -> Tensor:
        (adjacency,), count = hood.adjacencies, len(messages) // 3
        heads = []
        for z, as_source, as_target in zip(messages, messages[count:], targets.messages[2 * count :], strict=False):
            scores = functional.leaky_relu(at_sources(adjacency, as_source) + at_targets(adjacency, as_target), 0.2)
            shares = edge_shares(adjacency, scores)
            heads.append(aggregate(adjacency, z, self.dropout(shares)) / sum_incoming(adjacency, shares)[:, None])
        out = torch.cat(heads, 1).view(*targets.x.shape[:-1], len(self.weight))
        if self.degree_scaling:
            assert targets.degrees is not None
            out = out * along(targets.degrees.sqrt(), out)
        return out if self.bias is None else out + self.bias


class GatedGCN(Convolution):
    """A gate per edge and channel (Bresson and Laurent 2017). With edge features it also carries edge states."""

    edgewise = True

    def __init__(self, in_dim: int, out_dim: int, reads_edges: bool, updates_edges: bool, dropout: float) -> None:
        super().__init__()
        self.own, self.value, self.target_gate, self.source_gate = (Linear(in_dim, out_dim) for _ in range(4))
        self.edge_gate = Linear(out_dim, out_dim) if reads_edges else None
        self.edge_update = nn.Sequential(BatchNorm(out_dim), nn.ReLU(), Dropout(dropout)) if updates_edges else None

    def operators(self, matrix: sparse.csr_array, symmetric: bool) -> tuple[Operator, ...]:
        return (Operator(matrix, None, symmetric),)

    def send(self, x: Tensor, degrees: Tensor | None) -> Messages:
        return self.value(x), self.source_gate(x)

    def receive(self, hood: Neighbourhood, messages: Messages, targets: Targets) -> Tensor:
        return self.receive_with_edges(hood, messages, targets, None)[0]

    def receive_with_edges(
        self, hood: Neighbourhood, messages: Messages, targets: Targets, edges: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        (adjacency,), (values, as_source) = hood.adjacencies, messages
        scores = at_targets(adjacency, self.target_gate(targets.x)) + at_sources(adjacency, as_source)
        if self.edge_gate is not None:
            scores = scores + self.edge_gate(edges)
        gates = scores.sigmoid() * along(adjacency.rows.weights, scores)
        gathered = sum_incoming(adjacency, gates * at_sources(adjacency, values)) / (
            sum_incoming(adjacency, gates) + 1e-6
        )
        return self.own(targets.x) + gathered, None if self.edge_update is None else edges + self.edge_update(scores)


class External(Convolution):
    """Any module that is called as ``layer(graph, x)``, such as those of ``dgl.nn``. Its heads are averaged."""

    def __init__(self, factory: Callable[[int, int], nn.Module], in_dim: int, out_dim: int) -> None:
        super().__init__()
        self.layer = factory(in_dim, out_dim)

    def receive(self, hood: Neighbourhood, messages: Messages, targets: Targets) -> Tensor:
        out = self.layer(hood.graph.local_var(), messages[0])
        return out.mean(-2) if out.dim() > targets.x.dim() else out
