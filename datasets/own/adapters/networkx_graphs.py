"""NetworkX graphs as tables of nodes and edges. NetworkX is known by its attributes, not imported."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from zoo.core.errors import ZooError
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.files import GraphTables


def is_networkx(value: Any) -> bool:
    return hasattr(value, "is_multigraph") and hasattr(value, "adjacency")


def from_networkx(pairs: Sequence[Any], options: OwnOptions) -> GraphTables:
    """Make the attributes of (graph, label) pairs columns. A graph's label may also be among its own attributes."""
    nodes, edges, ids, ends = [], [], [], []
    for number, (graph, label) in enumerate(pairs):
        membership = {"graph": number} if len(pairs) > 1 else {}
        labels = {key: value for key, value in graph.graph.items() if str(key).lower() in options.label}
        if label is not None:
            labels[next(iter(options.label), "label")] = label
        for node, attributes in graph.nodes(data=True):
            ids.append(node)
            nodes.append({**attributes, **labels, **membership})
        for source, target, attributes in graph.edges(data=True):
            ends.append((source, target))
            edges.append({**attributes, **membership})
            if not graph.is_directed() and source != target:
                ends.append((target, source))
                edges.append(edges[-1])
    if not edges:
        raise ZooError("The NetworkX graph has no edges.")
    sources, targets = map(_column, zip(*ends, strict=True))
    node_table = pd.DataFrame(nodes, range(len(nodes))).assign(**{options.id: _column(ids)})
    edge_table = pd.DataFrame(edges, range(len(edges))).assign(**{options.source: sources, options.target: targets})
    return GraphTables(node_table, edge_table.fillna({"weight": 1}))


def _column(values: Sequence[Any]) -> pd.Series:
    """Keep each id as one value, a tuple too."""
    return pd.Series(values, dtype=object).infer_objects()
