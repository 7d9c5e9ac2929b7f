"""Arrays of NumPy, SciPy and PyTorch, and PyG's graphs, as DGL graphs. PyG is known by its attributes, not imported."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from zoo.datasets.custom.adapters.heterographs import ALREADY_SPLIT
from zoo.utils.errors import ZooError

MASKS = ("train_mask", "val_mask", "test_mask")
ARRAYS = ("adjacency", "x", "y", *MASKS)


class Graphs(NamedTuple):
    """DGL data, and what is known of it from the form in which it came."""

    data: Any
    class_names: Sequence[str] = ()
    """The names of its classes, if the labels were text."""
    lists_edges: bool = False
    """Whether the edges came as a mere list."""
    official_split: Mapping[str, Any] | None = None
    """What a dataset's ``get_idx_split`` gives."""


def official_split_of(data: Any) -> Mapping[str, Any] | None:
    """Return the split of a dataset that gives it as OGB's do, or as DGL's do in ``train_idx`` and the like."""
    if callable(getattr(data, "get_idx_split", None)):
        return data.get_idx_split()
    parts = {part: getattr(data, f"{part}_idx", None) for part in ("train", "val", "valid", "test")}
    return None if parts["train"] is None else {part: items for part, items in parts.items() if items is not None}


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | torch.Tensor) or sparse.issparse(value)


def from_arrays(adjacency: Any, x: Any = None, y: Any = None, **masks: Any) -> Graphs:
    """`adjacency` is [nodes, nodes] with the weight of u→v at (u, v), or lists edges as [2, edges] or [edges, 2]."""
    shape = tuple(getattr(adjacency, "shape", ()))
    is_square = len(shape) == 2 and shape[0] == shape[1]
    weights = None
    tables = [adjacency if is_square else None, x, y, *masks.values()]
    names = next((table.index for table in tables if isinstance(table, pd.DataFrame | pd.Series)), None)
    x, y = _in_order_of(names, x, "x"), _in_order_of(names, y, "y")
    masks = {key: _in_order_of(names, mask, key) for key, mask in masks.items()}
    if is_square:
        entries = _entries(adjacency)
        ends = np.stack([entries.row, entries.col])
        size = shape[0]
        if (entries.data != 1).any():
            weights = entries.data.astype(np.float64)
    elif len(shape) == 2 and 2 in shape:
        ends = _tensor(adjacency).numpy() if shape[0] == 2 else _tensor(adjacency).numpy().T
        size = next((np.shape(values)[0] for values in (x, y) if values is not None), int(ends.max()) + 1)
    else:
        raise ZooError(
            f"Expected (adjacency, x, y), where the first is square or lists edges, not of the shape {shape}."
        )
    class_names: Sequence[str] = ()
    if y is not None and not isinstance(y, torch.Tensor) and np.asarray(y).dtype.kind in "OUS":
        y, classes = pd.factorize(np.ravel(y), sort=True)
        class_names = list(map(str, classes))
    graph = _graph(ends, size, {"feat": x, "label": y, **masks}, {"weight": weights})
    return Graphs(graph, class_names, lists_edges=not is_square)


def _entries(adjacency: Any) -> sparse.coo_array:
    """Return the entries of a square matrix that are not 0, each once and row by row."""
    if isinstance(adjacency, pd.DataFrame):
        adjacency = _in_order_of(adjacency.index, adjacency.T, "the adjacency's columns").T
    if isinstance(adjacency, torch.Tensor):
        coo = adjacency.detach().cpu().to_sparse_coo().coalesce()
        adjacency = sparse.coo_array((coo.values().double().numpy(), tuple(coo.indices().numpy())), shape=coo.shape)
    try:
        matrix = sparse.csr_array(
            adjacency if sparse.issparse(adjacency) else np.asarray(adjacency), dtype=float, copy=True
        )
    except (TypeError, ValueError) as error:
        raise ZooError("The adjacency holds text. Give numbers, with the nodes' names as its index.") from error
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix.tocoo()


def _in_order_of(names: pd.Index | None, values: Any, what: str) -> Any:
    """Match the rows of a pandas object with the nodes' `names`, or by position if either only counts from 0."""
    if names is None or not isinstance(values, pd.DataFrame | pd.Series) or values.index.equals(names):
        return values
    own, wanted = values.index.astype(str), names.astype(str)
    if own.is_unique and len(own) == len(wanted) and set(own) == set(wanted):
        return values.iloc[own.get_indexer(wanted)]
    if any(index.equals(pd.RangeIndex(len(index))) for index in (values.index, names)):
        return values
    raise ZooError(f"The names in {what} are not those of the nodes. Give both the same index.")


def from_pyg(items: Sequence[Any], official_split: Mapping[str, Any] | None = None) -> Graphs:
    """``y`` belongs to the nodes if every graph has a row of it for each node."""
    labels_nodes = all(item.y is None or _tensor(item.y).shape[:1] == (item.num_nodes,) for item in items)
    graphs = []
    for item in items:
        if "edge_label_index" in item and item.y is None:
            raise ZooError(ALREADY_SPLIT.format("this graph"))
        masks = {key: getattr(item, key, None) for key in MASKS}
        node_fields = {"feat": item.x, "label": item.y if labels_nodes else None, **masks}
        edge_fields = {"feat": item.edge_attr, "weight": getattr(item, "edge_weight", None)}
        if "edge_label_index" not in item and getattr(item, "edge_label", None) is not None:
            edge_fields["label"] = item.edge_label
        for name in (name for name in ("time", "timestamp", "node_time", "edge_time") if name in item):
            if item.is_edge_attr(name) or item.is_node_attr(name):
                (edge_fields if item.is_edge_attr(name) else node_fields)["time"] = item[name]
        graph = _graph(item.edge_index, item.num_nodes, node_fields, edge_fields)
        graphs.append(graph if labels_nodes else (graph, item.y))
    return Graphs(graphs, official_split=official_split)


def _tensor(values: Any) -> torch.Tensor:
    if isinstance(values, torch.Tensor):
        return values.detach().cpu().to_dense()
    try:
        return torch.as_tensor(np.array(values.toarray() if sparse.issparse(values) else values))
    except TypeError as error:
        raise ZooError("An array of features holds text. Give numbers, or pandas tables.") from error


def _graph(ends: Any, size: int, node_fields: Mapping[str, Any], edge_fields: Mapping[str, Any]) -> Any:
    """Make a DGL graph with the fields that are not None. Its features may have no columns."""
    import dgl

    ends = _tensor(ends).long()
    if ends.numel() and not 0 <= ends.min() <= ends.max() < size:
        raise ZooError(f"An edge names a node outside 0 to {size - 1}.")
    graph = dgl.graph(tuple(ends), num_nodes=size)
    graph.ndata["feat"] = torch.zeros(size, 0)
    graph.ndata.update(_checked(node_fields, size, "nodes"))
    graph.edata.update(_checked(edge_fields, graph.num_edges(), "edges"))
    return graph


def _checked(fields: Mapping[str, Any], count: int, noun: str) -> dict[str, torch.Tensor]:
    tensors = {key: _tensor(values) for key, values in fields.items() if values is not None}
    for key, tensor in tensors.items():
        if len(tensor) != count:
            raise ZooError(f"The graph has {count:,} {noun}, but their {key} has {len(tensor):,} rows.")
    return tensors
