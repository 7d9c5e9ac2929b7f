"""The base of layers, and the two ways to pass messages."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, get_args

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.graph.adjacency import aggregate, at_sources, at_targets, sum_incoming
from zoo.graph.foreign import is_foreign
from zoo.graph.kernels.modes import as_activation
from zoo.graph.kernels.sparse import along
from zoo.graph.operators import EDGES, Loops, Norm, Normalisation
from zoo.nn.half_precision import with_half_weights
from zoo.nn.layer_calls import layer_call
from zoo.nn.module import GraphModule
from zoo.nn.prepared.chunks import ChunkedGraph
from zoo.nn.prepared.graph import PreparedGraph, first
from zoo.nn.prepared.requirements import Requirements
from zoo.utils.errors import unknown


class Layer(GraphModule):
    """A module that is called as ``layer(graph, x, ...)`` and gives the states of ``graph.targets(x)``.

    On a large graph, evaluation runs each outermost layer in chunks of nodes. For that, a tensor that is passed by
    position has a row per node, one named ``edges`` a row per edge, and other keywords reach every chunk unchanged.
    A layer returns node states, or a pair of node and edge states.

    It can also be called as DGL's layers are: on a DGL graph, a block or a bipartite graph, with a pair of source and
    destination features, and with ``edge_weight``. Its `forward` then gets the prepared graph.
    """

    reads_edges = False
    """As a registered spatial layer, whether it is built with ``edge_dim`` and called with ``edges``."""
    delegates = False
    """Whether its forward computes only by calling other layers, which are then run in chunks in its place."""
    keeps_precision = False
    """Whether its outputs stay as they are under autocast. Otherwise they are rounded to bfloat16."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        is_plain = len(arguments) > 1 and not isinstance(arguments[1], tuple) and "edge_weight" not in keywords
        if is_plain and (isinstance(arguments[0], PreparedGraph) or not is_foreign(arguments[0])):
            return self._call_prepared(*arguments, **keywords)
        return self._call_as_in_dgl(*arguments, **keywords)

    @with_half_weights
    def _call_as_in_dgl(self, graph: Any, *others: Any, edge_weight: Tensor | None = None, **keywords: Any) -> Any:
        named = [keywords.pop(name) for name in ("x", "feat") if name in keywords]
        if not (named or others):
            return self._call_prepared(graph, **keywords)
        x, *others = *named, *others  # type: ignore[assignment]
        edges = keywords.pop("edges", None)
        if self.reads_edges and others:
            edges, *others = others  # type: ignore[assignment]
        needs = replace(self.requirements(edge_weight is not None), edge_features=edges is not None)
        call = layer_call(self, needs, graph, x, edge_weight)
        if edges is not None:
            keywords["edges"] = call.to_entries(edges)
        return call.finish(self._call_prepared(call.graph, call.x, *others, **keywords))

    def _call_prepared(self, *arguments: Any, **keywords: Any) -> Any:
        if self.delegates or not (arguments and isinstance(arguments[0], ChunkedGraph)):
            outputs = super().__call__(*arguments, **keywords)
            return outputs if self.keeps_precision else _as_activations(outputs)
        graph, *placed = arguments
        names = list(inspect.signature(self.forward).parameters)[1 : len(arguments)]
        given = dict(zip(names, placed, strict=True)) | keywords
        tables = {name: given.pop(name) for name in (*names, "edges") if isinstance(given.get(name), Tensor)}
        call = super().__call__
        return graph.run(lambda chunk, **values: call(chunk, *map(values.pop, names), **values), tables, given)


def _as_activations(outputs: Any) -> Any:
    """Round a layer's node states, or its pair of node and edge states."""
    if type(outputs) is tuple:
        return tuple(map(_as_activations, outputs))
    return as_activation(outputs) if isinstance(outputs, Tensor) else outputs


class Rows(Layer):
    """Calls ``work(graph, x, *others)`` as a layer, so that on a large graph it sees one chunk at a time."""

    keeps_precision = True

    def forward(
        self,
        graph: Any,
        x: Tensor,
        second: Tensor | None = None,
        third: Tensor | None = None,
        fourth: Tensor | None = None,
        *,
        work: Callable[..., Tensor],
    ) -> Tensor:
        return work(graph, x, *(table for table in (second, third, fourth) if table is not None))


class AdjacencyReader(GraphModule):
    """A module that reads one normalised adjacency."""

    def __init__(self, kind: Normalisation) -> None:
        super().__init__()
        self.kind = kind

    def require(self, needs: Requirements) -> Requirements:
        return replace(needs, normalisations=tuple(dict.fromkeys([*needs.normalisations, self.kind])))


class Aggregate(AdjacencyReader, Layer):
    """Â X, from [nodes, ..., channels] to [targets, ..., channels]. It has no weights.

    Entry (v, u) of A is the weight of the edge u→v; with `reverse`, of v→u. `norm` is none for A, sym for
    D_in^{-1/2} A D_out^{-1/2}, mean for D_in^{-1} A, or out for D_out^{-1/2} A D_out^{-1/2}. `self_loops` is keep,
    add (where a node has none) or remove. Degrees are always those of the whole graph.
    """

    def __init__(self, norm: Norm = "none", self_loops: Loops = "keep", reverse: bool = False) -> None:
        for name, value, choices in ("norm", norm, get_args(Norm)), ("self_loops", self_loops, get_args(Loops)):
            if value not in choices:
                raise unknown(name, str(value), choices)
        super().__init__(Normalisation(norm, self_loops, reverse))

    def forward(self, graph: PreparedGraph, x: Tensor) -> Tensor:
        (x,) = graph.sources(x)
        return aggregate(graph.adjacency(self.kind), x)


class ByRelation(Layer):
    """Σᵣ meanᵣ(X) Wᵣ over each node's relations r, as in R-GCN (Schlichtkrull et al. 2018), for several types of nodes.

    `slots` is ``dims.slots``. The types share their weights: Wᵣ serves the r-th relation of each.
    """

    def __init__(self, in_dim: int, out_dim: int, slots: int) -> None:
        super().__init__()
        self.kinds = tuple(Normalisation("mean", slot=slot) for slot in range(slots))
        self.linear = nn.Linear(slots * in_dim, out_dim, bias=False)

    def require(self, needs: Requirements) -> Requirements:
        return replace(needs, normalisations=tuple(dict.fromkeys([*needs.normalisations, *self.kinds])))

    def forward(self, graph: PreparedGraph, x: Tensor) -> Tensor:
        (x,) = graph.sources(x)
        rows, messages = [], []
        for kind, weight in zip(self.kinds, self.linear.weight.chunk(len(self.kinds), 1), strict=True):
            targets, adjacency = graph.adjacency(kind).without_empty_rows  # most nodes have few of the relations
            rows.append(targets)
            messages.append(functional.linear(aggregate(adjacency, x), weight))
        joined = torch.cat(messages)
        return joined.new_zeros(graph.num_targets, *joined.shape[1:]).index_add(0, torch.cat(rows), joined)


class Edges(AdjacencyReader):
    """For a `Layer` that computes a message per edge. Each method takes the graph first. It has no weights."""

    def __init__(self) -> None:
        super().__init__(EDGES)

    def sources(self, graph: PreparedGraph, x: Tensor) -> Tensor:
        """[edges, ..., channels]: each edge's source's row of `x`."""
        (x,) = graph.sources(x)
        return at_sources(graph.adjacency(EDGES), x)

    def targets(self, graph: PreparedGraph, x: Tensor) -> Tensor:
        """[edges, ..., channels]: each edge's target's row of `x`."""
        return at_targets(graph.adjacency(EDGES), graph.targets(x))

    def states(self, graph: PreparedGraph, edges: Tensor) -> Tensor:
        """Return the rows of the edge states that this layer's graph has."""
        return first(edges, graph.adjacency(EDGES).rows.columns.shape[0])

    def sum(self, graph: PreparedGraph, messages: Tensor) -> Tensor:
        """[targets, ..., channels]: the sum of each target's incoming messages, each times its edge's weight."""
        adjacency = graph.adjacency(EDGES)
        return sum_incoming(adjacency, messages * along(adjacency.rows.weights, messages))
