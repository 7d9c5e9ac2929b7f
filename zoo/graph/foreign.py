"""PyG's graphs and bare lists of edges, as DGL graphs. PyG is known by its attributes, not imported."""

from typing import Any

import torch
from torch import Tensor

from zoo.utils.errors import ZooError


def as_dgl(graph: Any, num_nodes: int | None = None, batch: Tensor | None = None, may_sort: bool = True) -> Any:
    """Convert a PyG ``Data`` or ``Batch``, or an ``edge_index``, and return anything else as it is.

    `batch` has each node's graph. A DGL batch lists its edges graph by graph, and `may_sort` allows putting them so.
    """
    fields = {}
    if isinstance(getattr(graph, "edge_index", None), Tensor):
        fields = {"weight": getattr(graph, "edge_weight", None), "feat": getattr(graph, "edge_attr", None)}
        graph, num_nodes, batch = graph.edge_index, graph.num_nodes, getattr(graph, "batch", None)
    if not isinstance(graph, Tensor):
        return graph
    import dgl

    if graph.dim() != 2 or len(graph) != 2 or graph.is_floating_point():
        raise ZooError(f"An edge_index has whole numbers in the shape [2, edges], not {list(graph.shape)}.")
    ends = graph.as_subclass(Tensor).cpu().long()
    least = int(ends.max()) + 1 if ends.numel() else 0
    size = len(batch) if batch is not None else least if num_nodes is None else num_nodes
    if least > size or (ends < 0).any():
        raise ZooError(f"The edge_index names a node outside 0 to {size - 1}.")
    graph_of_node = torch.zeros(size, dtype=torch.int64) if batch is None else batch.cpu()
    graph_of_edge = graph_of_node[ends[0]]
    if (graph_of_node.diff() < 0).any() or (graph_of_edge != graph_of_node[ends[1]]).any():
        raise ZooError("In a batch, each graph's nodes follow each other, and no edge joins two graphs.")
    order = graph_of_edge.argsort(stable=True) if may_sort else torch.arange(len(graph_of_edge))
    converted, sizes = dgl.graph(tuple(ends[:, order]), num_nodes=size), graph_of_node.bincount(minlength=1)
    converted.set_batch_num_nodes(sizes)
    converted.set_batch_num_edges(graph_of_edge.bincount(minlength=len(sizes)))
    converted.edata.update({key: values.cpu()[order] for key, values in fields.items() if values is not None})
    return converted
