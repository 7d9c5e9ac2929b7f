"""Heterographs, PyG's graphs and bare lists of edges, as homogeneous DGL graphs.

PyG is known by its attributes, not imported.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from zoo.utils.errors import ZooError

FIELD_PREFIX = "zoo "
"""The start of the names of the node and edge data that a transform stores."""


def is_dgl(graph: Any) -> bool:
    return hasattr(graph, "canonical_etypes")


def is_foreign(graph: Any) -> bool:
    """Tell whether `graph` is a graph of DGL or PyG, or an ``edge_index``."""
    return isinstance(graph, Tensor) or is_dgl(graph) or hasattr(graph, "edge_index")


def has_types(graph: Any) -> bool:
    return is_dgl(graph) and not graph.is_block and not graph.is_homogeneous


def as_dgl(graph: Any, num_nodes: int | None = None, batch: Tensor | None = None, may_sort: bool = True) -> Any:
    """Convert a heterograph, a PyG ``Data`` or ``Batch``, or an ``edge_index``, and return anything else as it is.

    `batch` has each node's graph. A DGL batch lists its edges graph by graph, and `may_sort` allows putting them so.
    """
    if is_dgl(graph):
        return _with_one_type(_with_edge_list(graph))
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


def _with_edge_list(graph: Any) -> Any:
    """Allow the COO format in a graph that is restricted to CSR or CSC. The caller's graph stays as it is."""
    formats = graph.formats()
    if "coo" in formats["created"] + formats["not created"]:
        return graph
    converted = graph.formats(["coo", *formats["created"]])
    converted.set_batch_num_nodes({kind: graph.batch_num_nodes(kind) for kind in graph.ntypes})
    converted.set_batch_num_edges({kind: graph.batch_num_edges(kind) for kind in graph.canonical_etypes})
    return converted


def _with_one_type(graph: Any) -> Any:
    """Join a heterograph's types, graph by graph. It keeps the node data that all types share, and the weights."""
    if not has_types(graph):
        return graph
    import dgl

    parts = dgl.unbatch(graph) if graph.batch_size > 1 else [graph]
    plain = dgl.batch([dgl.to_homogeneous(part) for part in parts])
    for name in set.intersection(*(set(graph.nodes[kind].data) for kind in graph.ntypes)):
        if name == "marked" or name.startswith(FIELD_PREFIX):
            plain.ndata[name] = joined_nodes(
                graph, plain, {kind: graph.nodes[kind].data[name] for kind in graph.ntypes}
            )
    if any("weight" in graph.edges[kind].data for kind in graph.canonical_etypes):
        ones = {kind: torch.ones(graph.num_edges(kind), device=graph.device) for kind in graph.canonical_etypes}
        weights = {kind: graph.edges[kind].data.get("weight", ones[kind]).flatten() for kind in ones}
        plain.edata["weight"] = joined_edges(graph, plain, weights)
    return plain


def joined_nodes(graph: Any, plain: Any, tables: Mapping[str, Tensor]) -> Tensor:
    """Join a table for each node type of the heterograph `graph` into the rows of its homogeneous form `plain`."""
    counts = {kind: graph.num_nodes(kind) for kind in graph.ntypes}
    return _joined(tables, counts, plain.ndata["_TYPE"])


def joined_edges(graph: Any, plain: Any, tables: Mapping[Any, Tensor]) -> Tensor:
    """Do the same for each relation, which may be given by its short name."""
    counts = {kind: graph.num_edges(kind) for kind in graph.canonical_etypes}
    return _joined(
        {graph.to_canonical_etype(kind): rows for kind, rows in tables.items()}, counts, plain.edata["_TYPE"]
    )


def by_node_type(graph: Any, plain: Any, rows: Tensor) -> dict[str, Tensor]:
    """Invert `joined_nodes`."""
    types = plain.ndata["_TYPE"].to(rows.device)
    return {kind: rows[types == number] for number, kind in enumerate(graph.ntypes)}


def _joined(tables: Mapping[Any, Tensor], counts: Mapping[Any, int], types: Tensor) -> Tensor:
    for kind, count in counts.items():
        if kind not in tables or len(tables[kind]) != count:
            raise ZooError(f"On a heterograph, give a dictionary with {count:,} rows for {kind}.")
    if len(shapes := {tuple(tables[kind].shape[1:]) for kind in counts}) > 1:
        raise ZooError(
            f"The types have rows of the shapes {sorted(shapes)}. Map them to one width first, as with "
            "dgl.nn.HeteroLinear, or let zoo.train fit a model to the heterograph."
        )
    rows = torch.cat([tables[kind] for kind in counts])
    return rows[types.argsort(stable=True).argsort().to(rows.device)]
