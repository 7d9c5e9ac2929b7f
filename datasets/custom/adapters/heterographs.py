"""DGL's heterographs and PyG's ``HeteroData``, as several tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from zoo.datasets.custom.files import GraphTables
from zoo.graph.foreign import FIELD_PREFIX
from zoo.utils.console import listed, note
from zoo.utils.errors import ZooError

MASKS = ("train_mask", "val_mask", "valid_mask", "test_mask")
NAMES_OF_PYG = {"x": "feat", "y": "label", "edge_attr": "feat", "edge_weight": "weight", "edge_label": "label"}
ALREADY_SPLIT = (
    "The edge_label of {} belongs to an edge_label_index, as in a part from RandomLinkSplit. Give the whole graph, "
    "which the zoo splits itself, with any labels of edges in the order of its edge_index."
)
# The other names under which a graph holds its features and its times.
OTHER_NAMES = {"feat": ("h", "x", "feature", "features"), "time": ("timestamp", "edge_time", "node_time")}
Fields = Mapping[str, Any]


def is_heterograph(data: Any) -> bool:
    if hasattr(data, "canonical_etypes"):
        return not data.is_homogeneous
    return hasattr(data, "node_stores") and hasattr(data, "edge_types")


def from_heterographs(items: Sequence[Sequence[Any]]) -> GraphTables:
    """Read graphs, each with its own label or None. A node's id is its number among those of its type."""
    node_tables: dict[str, list[pd.DataFrame]] = {}
    edge_tables: dict[Any, list[pd.DataFrame]] = {}
    features: dict[str, list[np.ndarray]] = {}
    for number, (graph, label) in enumerate(items):
        nodes, edges = _of_dgl(graph) if hasattr(graph, "canonical_etypes") else _of_pyg(graph)
        starts = {kind: sum(map(len, node_tables.get(kind, ()))) for kind in nodes}
        label = getattr(graph, "y", None) if label is None and len(items) > 1 else label
        for kind, (count, given) in nodes.items():
            fields = usual_fields(given, kind, count)
            table = pd.DataFrame({"id": starts[kind] + np.arange(count), **field_columns(fields, kind)})
            if label is not None and kind == next(iter(nodes)):
                table = table.assign(
                    **field_columns({"label": torch.as_tensor(label).reshape(1, -1).expand(count, -1)}, kind)
                )
            node_tables.setdefault(kind, []).append(table.assign(graph=number) if len(items) > 1 else table)
            if "feat" in fields:
                features.setdefault(kind, []).append(_matrix(fields["feat"]))
        for relation, (ends, given) in edges.items():
            fields = usual_fields(given, relation[1], len(ends[0]))
            table = edge_table(ends, fields, relation[1], (starts[relation[0]], starts[relation[2]]))
            edge_tables.setdefault(relation, []).append(table)
    matrices = {kind: np.concatenate(pieces) for kind, pieces in features.items() if sum(map(len, pieces))}
    return GraphTables(_joined(node_tables), _joined(edge_tables), features=matrices or None)


def usual_fields(fields: Fields, owner: str, rows: int) -> dict[str, Any]:
    """Give the features and the times of some nodes or edges their usual names, and name the fields that are unread."""
    if "edge_label_index" in fields:
        raise ZooError(ALREADY_SPLIT.format(owner))
    found = dict(fields)
    for usual, others in OTHER_NAMES.items():
        if usual not in found and (other := next((name for name in others if name in found), None)):
            found[usual] = found.pop(other)
    known = {name: found.pop(name) for name in ("feat", "label", "weight", "time", *MASKS) if name in found}
    for name, values in known.items():
        if len(values) != rows:
            raise ZooError(f"{owner} has {rows:,} rows, but its {name} has {len(values):,}.")
    found = {name: values for name, values in found.items() if not name.startswith(FIELD_PREFIX)}
    if unread := [name for name, values in found.items() if torch.is_tensor(values) and values.is_floating_point()]:
        note(f"{owner}: no model reads {listed(unread)}. Features are read from feat, or PyG's x and edge_attr.")
    return known


def from_events(data: Any) -> GraphTables:
    """Read PyG's ``TemporalData`` as a table of edges in time."""
    given = {"time": data.t, "label": getattr(data, "y", None), "feat": getattr(data, "msg", None)}
    fields = {name: values for name, values in given.items() if values is not None}
    return GraphTables(edges=edge_table((data.src, data.dst), fields, "the events"))


def edge_table(ends: Any, fields: Fields, owner: str, starts: tuple[int, int] = (0, 0)) -> pd.DataFrame:
    """Lay out some edges with their fields. `starts` are the first ids of their sources and of their targets."""
    columns = {role: starts[end] + _matrix(ends[end])[:, 0] for end, role in enumerate(("source", "target"))}
    columns |= _named("feat", _matrix(fields["feat"]).astype(float)) if "feat" in fields else {}
    return pd.DataFrame(columns | field_columns(fields, owner))


def _of_dgl(graph: Any) -> tuple[dict[str, tuple[int, Fields]], dict[Any, tuple[Any, Fields]]]:
    if graph.batch_size > 1:
        raise ZooError("Give the heterographs of a batch as a list, which dgl.unbatch returns.")
    nodes = {kind: (graph.num_nodes(kind), graph.nodes[kind].data) for kind in graph.ntypes}
    return nodes, {kind: (graph.edges(etype=kind), graph.edges[kind].data) for kind in graph.canonical_etypes}


def _of_pyg(graph: Any) -> tuple[dict[str, tuple[int, Fields]], dict[Any, tuple[Any, Fields]]]:
    def fields(kind: Any) -> Fields:
        return {NAMES_OF_PYG.get(name, name): value for name, value in graph[kind].items()}

    if unknown := [kind for kind in graph.node_types if graph[kind].num_nodes is None]:
        raise ZooError(f"The number of the nodes {unknown[0]} is not known. Give them x or num_nodes.")
    nodes = {kind: (graph[kind].num_nodes, fields(kind)) for kind in graph.node_types}
    return nodes, {kind: (graph[kind].edge_index, fields(kind)) for kind in graph.edge_types}


def field_columns(fields: Fields, owner: str) -> dict[str, Any]:
    """Return the labels, masks, weights and times among some fields. Whole numbers from 0 on are classes."""
    columns: dict[str, Any] = {}
    for name in (name for name in (*MASKS, "weight", "time") if name in fields):
        if _matrix(fields[name]).shape[1] != 1:
            raise ZooError(f"The {name} of {owner} has several columns. Give one.")
        columns[name] = _matrix(fields[name])[:, 0]
    if "label" not in fields:
        return columns
    labels = _matrix(fields["label"])
    if labels.shape[1] == 1 and labels.dtype.kind in "iu":
        return columns | {"label": pd.Series(labels[:, 0], dtype="Int64").mask(labels[:, 0] < 0)}
    return columns | _named("label", labels)


def _named(name: str, matrix: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{name}[{index}]" if matrix.shape[1] > 1 else name: column for index, column in enumerate(matrix.T)}


def _matrix(values: Any) -> np.ndarray:
    values = torch.as_tensor(values).detach().cpu().to_dense()
    values = values.float() if values.dtype in (torch.bfloat16, torch.float16) else values
    return (values[:, None] if values.dim() == 1 else values.flatten(1)).numpy()


def _joined(tables: Mapping[Any, list[pd.DataFrame]]) -> dict[Any, pd.DataFrame]:
    joined = {name: pd.concat(pieces, ignore_index=True) for name, pieces in tables.items()}
    for table in (table for table in joined.values() if "label" in table and table["label"].dtype == "Int64"):
        table["label"] = table["label"].astype("category")
    return joined
