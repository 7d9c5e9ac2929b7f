"""A call of a layer in DGL's manner, as a call on a prepared graph."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from zoo.graph.adjacency import Adjacency, aggregate
from zoo.graph.foreign import as_dgl, is_dgl, is_foreign
from zoo.graph.kernels.modes import untransformed
from zoo.nn.half_precision import HALF, cast
from zoo.nn.module import GraphModule
from zoo.nn.prepared.graph import first
from zoo.nn.prepared.requirements import Requirements
from zoo.spectral.per_graph import Placement
from zoo.utils.errors import ZooError


class LayerCall(NamedTuple):
    graph: Any
    x: Tensor
    rows: int | None = None
    """How many of the first rows of the output belong to the destination nodes; None means all."""
    orders_edges: bool = False
    """Whether the caller's edge states are in the order of the given edges, and not in that of the entries."""

    def to_entries(self, edges: Tensor) -> Tensor:
        return self.graph.on_entries(lambda given: given, edges) if self.orders_edges else edges

    def finish(self, outputs: Any) -> Any:
        """Bring node states, or a pair of node and edge states, into the caller's rows and precision."""
        nodes, *edges = outputs if type(outputs) is tuple else (outputs,)
        nodes = nodes if self.rows is None else first(nodes, self.rows)
        if edges and edges[0] is not None and self.orders_edges:
            members = self.graph.edge_averaging.transposed
            ones = replace(members.rows, weights=torch.ones_like(members.rows.weights))
            back = replace(members.transpose, weights=torch.ones_like(ones.weights))
            edges[0] = aggregate(Adjacency(ones, back), edges[0])
        found = (nodes, *edges) if type(outputs) is tuple else nodes
        return cast(found, [torch.float32], self.x.dtype) if self.x.dtype in HALF else found


def layer_call(layer: GraphModule, needs: Requirements, graph: Any, x: Any, edge_weight: Tensor | None) -> LayerCall:
    """Prepare `graph` for `layer`. `x` is a tensor, or a pair of the sources' and the destinations' features."""
    of_sources, of_targets = x if isinstance(x, tuple) else (x, x)
    is_one_table = not isinstance(x, tuple) or _starts_with(of_sources, of_targets)
    if not is_foreign(graph):
        if edge_weight is not None or not is_one_table:
            raise ZooError("With edge_weight or a pair of features, pass the graph itself, and not a prepared one.")
        return LayerCall(graph, of_sources)
    is_block = is_dgl(graph) and graph.is_block
    if is_dgl(graph) and len(graph.canonical_etypes) > 1:
        raise ZooError("A layer takes one relation. For a heterograph, put it in dgl.nn.HeteroGraphConv.")
    is_bipartite = is_dgl(graph) and graph.canonical_etypes[0][0] != graph.canonical_etypes[0][2]
    if is_bipartite and not isinstance(x, tuple):
        raise ZooError("Between two types of nodes, a layer takes the pair (source features, destination features).")
    if is_block and is_one_table and not is_bipartite:
        return _on_block(layer, needs, graph, of_sources, edge_weight)
    if not (is_block or is_bipartite):
        graph = as_dgl(graph, len(of_sources), may_sort=edge_weight is None and not needs.edge_features)
        if is_one_table:
            return LayerCall(layer._prepare(graph, needs, edge_weight), of_sources, orders_edges=True)
    if of_sources.shape[1:] != of_targets.shape[1:]:
        raise ZooError("The source and the destination features must have one width. Map them to it first.")
    if needs.sums and (is_block or not is_bipartite):
        raise ZooError("This layer sums over a whole graph, so its destination features must be its source features.")
    joined = _as_one_graph(graph, shift=len(of_targets))
    states = torch.cat([of_targets, of_sources])
    return LayerCall(layer._prepare(joined, needs, edge_weight), states, len(of_targets), orders_edges=True)


def _starts_with(table: Tensor, rows: Tensor) -> bool:
    """Tell whether `rows` is `table` or a view of its first rows, as DGL passes the features of a block."""
    if table is rows:
        return True
    is_view = table.data_ptr() == rows.data_ptr() and table.stride() == rows.stride()
    is_constant_copy = not (table.requires_grad or rows.requires_grad) and torch.equal(table[: len(rows)], rows)
    return table.shape[1:] == rows.shape[1:] and (is_view or is_constant_copy)


def _on_block(layer: GraphModule, needs: Requirements, block: Any, x: Tensor, edge_weight: Tensor | None) -> LayerCall:
    """Use the whole graph's degrees if a transform has stored them, and else the block's own, as DGL's layers do."""
    from zoo.nn.prepared.blocks import from_blocks, is_transformed  # imports DGL

    placement, rows = Placement.of(layer), block.num_dst_nodes()
    reads_successors = any(kind.reverse for kind in needs.normalisations)
    needs_whole_graph = needs.sums or needs.all_pairs or reads_successors
    if needs_whole_graph or (is_transformed(block, needs, placement.dtype) and not needs.edge_features):
        with untransformed():
            graph = from_blocks([block], needs, placement, rounds=1).graph.layer(0)
        return LayerCall(layer._scaled(graph, block, needs, edge_weight), x, rows)
    return LayerCall(layer._prepare(_as_one_graph(block, shift=0), needs, edge_weight), x, rows, orders_edges=True)


def _as_one_graph(relation: Any, shift: int) -> Any:
    """Make a homogeneous graph of a relation's edges. The destinations come first, and the sources from `shift` on."""
    import dgl

    sources, targets = relation.edges()
    graph = dgl.graph((sources + shift, targets), num_nodes=shift + relation.num_src_nodes())
    if "weight" in relation.edata:
        graph.edata["weight"] = relation.edata["weight"]
    return graph
