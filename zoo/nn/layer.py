"""The base of modules that read a graph, and the two ways to pass messages."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import torch
from torch import Tensor, nn

from zoo.graph.adjacency import aggregate, at_sources, at_targets, sum_incoming
from zoo.graph.foreign import as_dgl
from zoo.graph.kernels.modes import as_activation, untransformed
from zoo.graph.kernels.sparse import along
from zoo.graph.operators import EDGES, Loops, Norm, Normalisation
from zoo.graph.packed import PackedGraphs
from zoo.nn.prepared.chunks import ChunkedGraph
from zoo.nn.prepared.edge_weights import prepare_with_gradient
from zoo.nn.prepared.graph import PreparedGraph, check_pairs_fit, first
from zoo.nn.prepared.preprocessing import Preprocessed, summarised_values
from zoo.nn.prepared.requirements import Requirements
from zoo.spectral.per_graph import Placement
from zoo.utils.errors import unknown


class GraphModule(nn.Module):
    """A module that says what it needs of a graph."""

    def require(self, needs: Requirements) -> Requirements:
        """`needs` with this module's own added. Its children add theirs."""
        return needs

    def requirements(self) -> Requirements:
        needs = Requirements()
        for module in self.modules():
            needs = module.require(needs) if isinstance(module, GraphModule) else needs
        return needs

    def prepare(self, graph: Any, num_nodes: int | None = None, batch: Tensor | None = None) -> Any:
        """Make the operators and spectra of a graph on this module's device, once for any number of calls.

        It is a DGL graph or batch, a PyG ``Data`` or ``Batch``, or an ``edge_index``. That last one may come with the
        `num_nodes`, and if it holds several graphs, needs each node's graph in `batch`.
        """
        needs, placement = self.requirements(), Placement.of(self)
        graph = as_dgl(graph, num_nodes, batch, may_sort=not needs.edge_features)
        weights = getattr(graph, "edata", {}).get("weight")
        if isinstance(weights, Tensor) and weights.requires_grad and torch.is_grad_enabled():
            return prepare_with_gradient(graph, needs, placement)
        with untransformed():
            graphs = PackedGraphs.from_dgl(graph)
            if needs.all_pairs:
                check_pairs_fit(graphs.sizes, len(graphs), needs.pair_bytes * self.training, placement.device)
            edge_values = summarised_values(graph, needs)
            return (
                Preprocessed(graphs, needs, placement, edge_values).batch(np.arange(len(graphs))).to(placement.device)
            )


class Layer(GraphModule):
    """A module that is called as ``layer(graph, x, ...)`` and gives the states of ``graph.targets(x)``.

    On a large graph, evaluation runs each outermost layer in chunks of nodes. For that, a tensor that is passed by
    position has a row per node, one named ``edges`` a row per edge, and other keywords reach every chunk unchanged.
    A layer returns node states, or a pair of node and edge states.
    """

    reads_edges = False
    """As a registered spatial layer, whether it is built with ``edge_dim`` and called with ``edges``."""
    delegates = False
    """Whether its forward computes only by calling other layers, which are then run in chunks in its place."""
    keeps_precision = False
    """Whether its outputs stay as they are under autocast. Otherwise they are rounded to bfloat16."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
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
        return self.linear(torch.cat([aggregate(graph.adjacency(kind), x) for kind in self.kinds], -1))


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
        return first(edges, len(graph.adjacency(EDGES).rows.columns))

    def sum(self, graph: PreparedGraph, messages: Tensor) -> Tensor:
        """[targets, ..., channels]: the sum of each target's incoming messages, each times its edge's weight."""
        adjacency = graph.adjacency(EDGES)
        return sum_incoming(adjacency, messages * along(adjacency.rows.weights, messages))
