"""The DGL transform of a model or a layer."""

from typing import Any

import dgl

from zoo.graph.foreign import as_dgl, by_node_type
from zoo.graph.packed import PackedGraphs
from zoo.nn.prepared.blocks import fields_for_blocks
from zoo.nn.prepared.preprocessing import Preprocessed, summarised_values
from zoo.nn.prepared.requirements import Requirements
from zoo.nn.prepared.stored import GraphResults
from zoo.spectral.per_graph import Placement
from zoo.utils.errors import ZooError


class Transform(dgl.BaseTransform):
    """Stores a model's decompositions and degrees as a graph's node and edge data, and returns that graph."""

    is_deterministic = True

    def __init__(self, needs: Requirements, dtype: str, for_blocks: bool) -> None:
        self._needs, self._dtype, self._for_blocks = needs, dtype, for_blocks

    def __call__(self, graph: Any) -> Any:
        if not isinstance(graph, dgl.DGLGraph) or graph.is_block:
            raise ZooError(f"A transform takes a whole DGL graph, not {type(graph).__name__}. For others, use prepare.")
        plain = as_dgl(graph)
        graphs = PackedGraphs.from_dgl(plain)
        known = GraphResults(graphs, plain.ndata)
        placement = Placement(graph.device, self._dtype, known=known)
        data = Preprocessed(graphs, self._needs, placement, summarised_values(plain, self._needs))
        nodes, edges = known.node_data(), dict[str, Any]()
        if self._for_blocks and graph.is_homogeneous:
            degrees, edges = fields_for_blocks(data, self._dtype)
            nodes |= degrees
        for name, values in nodes.items():
            parts = {graph.ntypes[0]: values} if graph.is_homogeneous else by_node_type(graph, plain, values)
            for kind, rows in parts.items():
                graph.nodes[kind].data[name] = rows.to(graph.device)
        for name, values in edges.items():
            graph.edata[name] = values.to(graph.device)
        return graph

    def __repr__(self) -> str:
        return "Transform()"
