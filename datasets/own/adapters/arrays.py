"""Arrays of NumPy, SciPy and PyTorch, and PyG's graphs, as DGL graphs. PyG is known by its attributes, not imported."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from zoo.core.errors import ZooError

MASKS = ("train_mask", "val_mask", "test_mask")
ARRAYS = ("adjacency", "x", "y", *MASKS)


class Graphs(NamedTuple):
    """DGL data, and the names of its classes if the labels were text."""

    data: Any
    class_names: Sequence[str] = ()


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | torch.Tensor) or sparse.issparse(value)


def from_arrays(adjacency: Any, x: Any = None, y: Any = None, **masks: Any) -> Graphs:
    """`adjacency` is [nodes, nodes] with the weight of u→v at (u, v), or lists edges as [2, edges] or [edges, 2]."""
    shape = tuple(getattr(adjacency, "shape", ()))
    weights = None
    if len(shape) == 2 and shape[0] == shape[1]:
        entries = sparse.coo_array(adjacency if sparse.issparse(adjacency) else np.asarray(adjacency))
        ends = np.stack([entries.row, entries.col])
        size = shape[0]
        if (entries.data != 1).any():
            weights = entries.data.astype(np.float64)
    elif len(shape) == 2 and 2 in shape:
        ends = np.asarray(adjacency) if shape[0] == 2 else np.asarray(adjacency).T
        size = next((np.shape(values)[0] for values in (x, y) if values is not None), int(ends.max()) + 1)
    else:
        raise ZooError(
            f"Expected (adjacency, x, y), where the first is square or lists edges, not of the shape {shape}."
        )
    class_names: Sequence[str] = ()
    if y is not None and not isinstance(y, torch.Tensor) and np.asarray(y).dtype.kind in "OUS":
        y, classes = pd.factorize(np.ravel(y), sort=True)
        class_names = list(map(str, classes))
    return Graphs(_graph(ends, size, {"feat": x, "label": y, **masks}, {"weight": weights}), class_names)


def from_pyg(items: Sequence[Any]) -> Graphs:
    """``y`` belongs to the nodes if every graph has a row of it for each node."""
    labels_nodes = all(item.y is None or _tensor(item.y).shape[:1] == (item.num_nodes,) for item in items)
    graphs = []
    for item in items:
        masks = {key: getattr(item, key, None) for key in MASKS}
        node_fields = {"feat": item.x, "label": item.y if labels_nodes else None, **masks}
        edge_fields = {"feat": item.edge_attr, "weight": getattr(item, "edge_weight", None)}
        graph = _graph(item.edge_index, item.num_nodes, node_fields, edge_fields)
        graphs.append(graph if labels_nodes else (graph, item.y))
    return Graphs(graphs)


def _tensor(values: Any) -> torch.Tensor:
    if isinstance(values, torch.Tensor):
        return values.cpu()
    try:
        return torch.as_tensor(np.array(values.toarray() if sparse.issparse(values) else values))
    except TypeError as error:
        raise ZooError("An array of features holds text. Give numbers, or pandas tables.") from error


def _graph(ends: Any, size: int, node_fields: Mapping[str, Any], edge_fields: Mapping[str, Any]) -> Any:
    """Make a DGL graph with the fields that are not None. Without features, the degrees stand in."""
    import dgl

    ends = _tensor(ends).long()
    if ends.numel() and not 0 <= ends.min() <= ends.max() < size:
        raise ZooError(f"An edge names a node outside 0 to {size - 1}.")
    graph = dgl.graph(tuple(ends), num_nodes=size)
    graph.ndata["feat"] = torch.stack([graph.out_degrees(), graph.in_degrees()], 1).log1p()
    graph.ndata.update(_checked(node_fields, size, "nodes"))
    graph.edata.update(_checked(edge_fields, graph.num_edges(), "edges"))
    return graph


def _checked(fields: Mapping[str, Any], count: int, noun: str) -> dict[str, torch.Tensor]:
    tensors = {key: _tensor(values) for key, values in fields.items() if values is not None}
    for key, tensor in tensors.items():
        if len(tensor) != count:
            raise ZooError(f"The graph has {count:,} {noun}, but their {key} has {len(tensor):,} rows.")
    return tensors
