"""NetworkX graphs and their files as tables of nodes and edges."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from zoo.datasets.custom.files import Files, NetworkXTables
from zoo.datasets.custom.options import CustomOptions
from zoo.utils.errors import ZooError

READERS = {".graphml": "read_graphml", ".gexf": "read_gexf", ".gml": "read_gml"}


def graph_file_ending(source: Any) -> str | None:
    endings = Path(source).suffixes[-2:] if isinstance(source, str | Path) else []
    return next((ending for ending in map(str.lower, endings) if ending in READERS), None)


def from_graph_file(files: Files, options: CustomOptions) -> NetworkXTables:
    """Read the GraphML, GEXF or GML file of the edges. It has the nodes too, unless a table of them is given."""
    import networkx

    ending = graph_file_ending(files.edges) or ""
    try:
        graph = getattr(networkx, READERS[ending])(files.edges)
    except (OSError, SyntaxError, ValueError, KeyError, RecursionError, networkx.NetworkXException) as error:
        raise ZooError(f"Cannot read {files.edges} as {ending[1:].upper()}: {error}.") from error
    tables = from_networkx([(graph, None)], options)
    if files.nodes is None or graph_file_ending(files.nodes):
        return replace(tables, features=files.features)
    return replace(tables, nodes=files.nodes, features=files.features)


def is_networkx(value: Any) -> bool:
    return hasattr(value, "is_multigraph") and hasattr(value, "adjacency")


def from_networkx(pairs: Sequence[Any], options: CustomOptions) -> NetworkXTables:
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
    return NetworkXTables(node_table, edge_table.fillna({"weight": 1}))


def _column(values: Sequence[Any]) -> pd.Series:
    """Keep each id as one value, a tuple too."""
    return pd.Series(values, dtype=object).infer_objects()
