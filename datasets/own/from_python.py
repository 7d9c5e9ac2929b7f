"""What lies in a notebook, as tables or as DGL graphs. NetworkX and PyG are known by their attributes, not imported."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from zoo.core.errors import ZooError
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.files import Files

MASKS = ("train_mask", "val_mask", "test_mask")
ARRAYS = ("adjacency", "x", "y", *MASKS)


class Graphs(NamedTuple):
    data: Any
    classes: Sequence[str] = ()


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | torch.Tensor) or sparse.issparse(value)


def converted(data: Any, options: OwnOptions) -> Files | Graphs | list[str]:
    """Tables, DGL data, or a list of SMILES."""
    if isinstance(data, Files):
        return data
    if isinstance(data, pd.DataFrame):
        if options.smiles not in (str(name).strip().lower() for name in data):
            raise ZooError(
                f"One table is read as molecules, and needs a column named {options.smiles}. For a graph, give the "
                "pair (nodes, edges)."
            )
        return Files(smiles=data)
    if isinstance(data, Mapping):
        if "adjacency" in data and set(data) <= set(ARRAYS):
            return _from_arrays(**data)
        if data and set(data) <= {"nodes", "edges", "smiles"}:
            return Files(**data)
        raise ZooError(f"A dictionary has the keys nodes and edges, or smiles, or {', '.join(ARRAYS)}.")
    if hasattr(data, "is_multigraph") and hasattr(data, "adjacency"):
        return _from_networkx([(data, None)], options)
    if hasattr(data, "edge_index") and hasattr(data, "edge_attr") and not hasattr(data, "num_classes"):
        return _from_pyg(data.to_data_list() if hasattr(data, "num_graphs") else [data])
    items = (
        list(data)
        if isinstance(data, list | tuple | np.ndarray | pd.Series) or hasattr(data, "num_edge_features")
        else []
    )
    if not items:
        return Graphs(data)
    if all(isinstance(item, str) for item in items):
        return items
    if isinstance(data, pd.Series):  # with gaps
        return Files(smiles=pd.DataFrame({options.smiles: data.to_numpy()}))
    if len(items) == 2 and all(isinstance(item, pd.DataFrame) for item in items):
        return Files(*items)
    if isinstance(data, tuple) and len(items) <= 3 and _is_array(items[0]):
        return _from_arrays(*items)
    if all(hasattr(item, "edge_index") for item in items):
        return _from_pyg(items)
    pairs = [item if isinstance(item, tuple | list) and len(item) == 2 else (item, None) for item in items]
    if all(hasattr(graph, "is_multigraph") and hasattr(graph, "adjacency") for graph, _ in pairs):
        return _from_networkx(pairs, options)
    return Graphs(data)


def _objects(values: Sequence[Any]) -> pd.Series:
    return pd.Series(values, dtype=object).infer_objects()


def _from_networkx(pairs: Sequence[Any], options: OwnOptions) -> Files:
    """Attributes are columns. Of several graphs, each has its label beside it or among its own attributes."""
    nodes, edges, ids, ends = [], [], [], []
    for number, (graph, label) in enumerate(pairs):
        own = {"graph": number} if len(pairs) > 1 else {}
        labels = {key: value for key, value in graph.graph.items() if str(key).lower() in options.label}
        labels |= {} if label is None else {next(iter(options.label), "label"): label}
        for node, attributes in graph.nodes(data=True):
            ids.append(node)
            nodes.append({**attributes, **labels, **own})
        for source, target, attributes in graph.edges(data=True):
            for pair in dict.fromkeys([(source, target), *[(target, source)] * (not graph.is_directed())]):
                ends.append(pair)
                edges.append({**attributes, **own})
    if not edges:
        raise ZooError("The NetworkX graph has no edges.")
    sources, targets = map(_objects, zip(*ends, strict=True))
    node_table = pd.DataFrame(nodes, range(len(nodes))).assign(**{options.id: _objects(ids)})
    edge_table = pd.DataFrame(edges, range(len(edges))).assign(**{options.source: sources, options.target: targets})
    return Files(node_table, edge_table.fillna({"weight": 1}))


def _tensor(values: Any) -> torch.Tensor:
    try:
        return torch.as_tensor(
            values
            if isinstance(values, torch.Tensor)
            else np.array(values.toarray() if sparse.issparse(values) else values)
        )
    except TypeError as error:
        raise ZooError("An array of features holds text. Give numbers, or pandas tables.") from error


def _graph(ends: Any, size: int, node_fields: Mapping[str, Any], edge_fields: Mapping[str, Any]) -> Any:
    import dgl

    ends = _tensor(ends).long().cpu()
    if ends.numel() and not 0 <= ends.min() <= ends.max() < size:
        raise ZooError(f"An edge names a node outside 0 to {size - 1}.")
    graph = dgl.graph(tuple(ends), num_nodes=size)
    degrees = torch.stack([graph.out_degrees(), graph.in_degrees()], 1).log1p()
    for store, fields, count in (graph.ndata, node_fields, size), (graph.edata, edge_fields, graph.num_edges()):
        for key, values in fields.items():
            if values is not None and len(values := _tensor(values).cpu()) != count:
                what = "nodes" if fields is node_fields else "edges"
                raise ZooError(f"The graph has {count:,} {what}, but their {key} has {len(values):,} rows.")
            if values is not None:
                store[key] = values
    graph.ndata.setdefault("feat", degrees)
    return graph


def _from_pyg(items: Sequence[Any]) -> Graphs:
    """``y`` belongs to the nodes if every graph has a row of it per node."""
    by_node = all(item.y is None or _tensor(item.y).shape[:1] == (item.num_nodes,) for item in items)
    graphs = []
    for item in items:
        fields = {"feat": item.x, "label": item.y if by_node else None} | {
            key: getattr(item, key, None) for key in MASKS
        }
        weights = getattr(item, "edge_weight", None)
        graphs.append(_graph(item.edge_index, item.num_nodes, fields, {"feat": item.edge_attr, "weight": weights}))
    return Graphs(graphs if by_node else [(graph, item.y) for graph, item in zip(graphs, items, strict=True)])


def _from_arrays(adjacency: Any, x: Any = None, y: Any = None, **masks: Any) -> Graphs:
    """`adjacency` is [nodes, nodes] with the weight of u→v at (u, v), or the edges as [2, edges] or [edges, 2]."""
    shape, weights = tuple(getattr(adjacency, "shape", ())), None
    if len(shape) == 2 and shape[0] == shape[1]:
        entries = sparse.coo_array(adjacency if sparse.issparse(adjacency) else np.asarray(adjacency))
        ends, size = np.stack([entries.row, entries.col]), shape[0]
        weights = None if (entries.data == 1).all() else entries.data.astype(np.float64)
    elif len(shape) == 2 and 2 in shape:
        ends = np.asarray(adjacency) if shape[0] == 2 else np.asarray(adjacency).T
        size = next((np.shape(values)[0] for values in (x, y) if values is not None), int(ends.max()) + 1)
    else:
        raise ZooError(
            f"Expected (adjacency, x, y), where the first is square or lists edges, not of the shape {shape}."
        )
    classes: Sequence[str] = ()
    if y is not None and not isinstance(y, torch.Tensor) and (y := np.asarray(y)).dtype.kind in "OUS":
        y, found = pd.factorize(y.ravel(), sort=True)
        classes = list(map(str, found))
    return Graphs(_graph(ends, size, {"feat": x, "label": y, **masks}, {"weight": weights}), classes)
