"""A table of nodes and a table of edges as a dataset."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from zoo.core.errors import ZooError
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.columns import Column, describe_columns, encode, feature_names, fit_columns, vocabulary_sizes
from zoo.datasets.own.files import Files
from zoo.datasets.own.labels import Level, is_labelled
from zoo.datasets.own.reading import (
    Schema,
    TableDataset,
    Trained,
    column_for,
    deal,
    finished,
    groups_in_column,
    open_table,
    read_labels,
    typed_classes,
)
from zoo.datasets.own.splits import parts_in_column, parts_of, strata_of
from zoo.graph.matrices import is_symmetric
from zoo.graph.packed import PackedGraphs
from zoo.ops.indices import starts_of
from zoo.storage.cells import SURE_GAPS
from zoo.storage.tables import Remarks, Table

SPREADSHEET_DECIMALS = re.compile(r"^(-?\d+)[.,]00?$")


def from_tables(files: Files, options: OwnOptions, trained: Trained | None) -> TableDataset:
    remarks = Remarks()
    nodes = open_table(files.nodes, options, "id", remarks, lambda cells: _node_columns(cells, options))
    edges = open_table(files.edges, options, "source", remarks, lambda cells: _edge_columns(cells, nodes, options))
    if options.split_by == "scaffold":
        raise ZooError("data.split_by=scaffold is for molecules. For nodes or graphs, give --column group=NAME.")
    graph_column, split_column, group_column = (
        column_for(nodes, options, role, not trained) for role in ("graph", "split", "group")
    )
    nodes, members, graph_names = _grouped(nodes, graph_column)
    weight_column = _weight_column(edges, options, trained)
    edges, graphs = _structure(nodes, edges, members, options, graph_column, weight_column)

    level = _level(nodes, members, options, trained)
    task, labels = read_labels(nodes, level, options, trained)
    ids, of_graphs = nodes.text(options.id), level == "graph" or len(graphs) > 1
    labelled, given = is_labelled(labels), parts_in_column(nodes, split_column) if split_column else None
    groups, classes = (
        groups_in_column(nodes, group_column),
        () if trained else typed_classes(nodes, task, labels, options),
    )
    if of_graphs:
        if groups is not None:
            groups = groups[_one_per_graph(nodes, str(group_column), members, pd.factorize(groups)[0], groups != "")]
        if given is not None:
            given = given[_one_per_graph(nodes, str(split_column), members, given, given >= 0)]
        if level == "graph":
            labels = labels[_one_per_graph(nodes, next(iter(options.label), ""), members, labels, labelled)]
        labelled = np.bincount(members, labelled) > 0
    keys = graph_names if of_graphs else ids
    splits, fingerprint = deal(given, keys, strata_of(labels, labelled), groups, options, trained, remarks)

    if trained and trained.schema:
        schema = trained.schema
    else:
        parts = parts_of(splits[0], len(keys))
        trains = (parts[members] if of_graphs else parts) == 0
        roles = [
            {options.id, graph_column, split_column, group_column},
            {options.source, options.target, graph_column, weight_column},
        ]
        roles = roles if options.rules > 1 else [roles[0] | roles[1]] * 2
        columns = _fit(nodes, edges, trains, trains[graphs.edges()[0]], roles, options)
        schema = Schema(
            nodes=columns[0], edges=columns[1], weighted=bool(weight_column), fingerprint=fingerprint, classes=classes
        )
    by_node = {"id": nodes.typed(options.id)} | ({"graph": nodes.typed(graph_column)} if graph_column else {})
    by_graph = {"id": by_node["graph"][graphs.node_starts] if graph_column else graph_names}
    dataset = TableDataset(
        graphs,
        encode(nodes, schema.nodes) if schema.nodes else _degrees(graphs),
        labels,
        splits,
        task,
        categories=vocabulary_sizes(schema.nodes),
        edge_values=encode(edges, schema.edges) if schema.edges else None,
        edge_categories=vocabulary_sizes(schema.edges),
        schema=schema,
        row_names=by_graph if level == "graph" else by_node,
        split_names=keys,
        groups=groups,
        remarks=remarks,
    )
    return finished(dataset, options, trained, feature_names(schema.nodes), "Leave it out with --column ignore={}.")


def _node_columns(cells: list[str], options: OwnOptions) -> list[str] | None:
    """Without a header, a number is the id. A lone second column is the label, and others go by their places."""
    if not cells[0].isdigit():
        return None
    return [
        options.id,
        *(options.label if len(cells) == 2 and len(options.label) == 1 else map(str, range(2, len(cells) + 1))),
    ]


def _edge_columns(cells: list[str], nodes: Table, options: OwnOptions) -> list[str] | None:
    """Without a header, the first two columns are known ids. The others go by their places."""
    if len(cells) < 2 or not {_whole(cell) for cell in cells[:2]} <= set(map(_whole, nodes.text(options.id))):
        return None
    return [options.source, options.target, *map(str, range(3, len(cells) + 1))]


def _whole(text: str) -> str:
    """An id as it was before a spreadsheet gave it decimals."""
    return SPREADSHEET_DECIMALS.sub(r"\1", text)


def _grouped(nodes: Table, column: str | None) -> tuple[Table, np.ndarray, np.ndarray]:
    """The nodes in the order of their graphs, each one's graph, and the graphs' names."""
    if column is None:
        return nodes, np.zeros(len(nodes), np.int64), np.array(["graph"], object)
    nodes.require(nodes.text(column) != "", column, "is empty, but every node needs a graph")
    members, names = pd.factorize(nodes.text(column))
    order = np.argsort(members, kind="stable")
    return nodes.rows(order), members[order], names


def _weight_column(edges: Table, options: OwnOptions, trained: Trained | None) -> str | None:
    if trained is None or trained.schema is None:
        return column_for(edges, options, "weight")
    return (options.weight or "weight") if trained.schema.weighted else None


def _structure(
    nodes: Table, edges: Table, members: np.ndarray, options: OwnOptions, graph: str | None, weight: str | None
) -> tuple[Table, PackedGraphs]:
    """The edges in the order of their graphs, and the graphs. If both tables name the graph, ids count within it."""

    def keys(table: Table, column: str, whole: bool = False) -> pd.Index:
        names = (graph, column) if graph and graph in edges else (column,)
        parts = [list(map(_whole, table.text(name))) if whole else table.text(name) for name in names]
        return pd.MultiIndex.from_arrays(parts) if len(parts) > 1 else pd.Index(parts[0])

    def find(column: str) -> np.ndarray:
        """22.0 is node 22, and 22 is node 22.0, unless a node has the very name."""
        found = index.get_indexer(keys(edges, column))
        if (found < 0).any():
            unique = np.flatnonzero(~(whole := keys(nodes, options.id, True)).duplicated(keep=False))
            found = np.where(
                found < 0, np.append(unique, -1)[whole[unique].get_indexer(keys(edges, column, True))], found
            )
        return found

    index, hint = keys(nodes, options.id), f". If ids count within each graph, {edges.path} needs the column {graph}"
    nodes.require(nodes.text(options.id) != "", options.id, "is empty, but every node needs an id")
    nodes.require(~index.duplicated(), options.id, "is there twice" + hint * bool(graph and graph not in edges))
    sources, targets = find(options.source), find(options.target)
    for column, found in (options.source, sources), (options.target, targets):
        edges.require(found >= 0, column, f"is no id {'of its graph ' * (graph in edges)}in {nodes.path}")
    edges.require(members[sources] == members[targets], options.target, "is in another graph than the edge's source")

    order = np.argsort(members[sources], kind="stable")
    edges, sizes = edges.rows(order), np.bincount(members)
    counts, weights = np.bincount(members[sources], minlength=len(sizes)), None
    if weight:
        weights = edges.numbers(weight)
        edges.require(weights >= 0, weight, f"is a negative weight. Correct it, or give --column ignore={weight}")
    ends = ((end[order] - starts_of(sizes)[members[end[order]]]).astype(np.int32) for end in (sources, targets))
    graphs = PackedGraphs(sizes, starts_of(counts), counts, next(ends), next(ends), weights)
    return edges, replace(graphs, symmetric=is_symmetric(graphs.matrix()))


def _level(nodes: Table, members: np.ndarray, options: OwnOptions, trained: Trained | None) -> Level:
    """Labels belong to the graphs if there are several, and none has two different ones."""
    if trained or options.level != "auto":
        return "graph" if (trained.task.level if trained else options.level) == "graph" else "node"
    pairs = (
        {pair for pair in zip(members, nodes.text(name), strict=True) if pair[1].lower() not in SURE_GAPS}
        for name in options.label
    )
    return "graph" if members[-1] and all(len(found) == len(dict(found)) for found in pairs) else "node"


def _one_per_graph(nodes: Table, column: str, members: np.ndarray, values: np.ndarray, has: np.ndarray) -> np.ndarray:
    """Each graph's first row that `has` a value, with which its others must agree."""
    rows = starts_of(np.bincount(members))
    rows[members[has][::-1]] = np.flatnonzero(has)[::-1]
    same = np.isclose(values, values[rows[members]], rtol=0, atol=0, equal_nan=True).reshape(len(values), -1).all(1)
    nodes.require(same | ~has, column, "differs from an earlier row of the same graph")
    return rows


def _fit(
    nodes: Table,
    edges: Table,
    trains: np.ndarray,
    edge_trains: np.ndarray,
    roles: list[set[str | None]],
    options: OwnOptions,
) -> list[tuple[Column, ...]]:
    if not trains.any():
        raise ZooError(f"{nodes.path} has no labelled row to train on. Check --label and the split column.")
    for name in (*options.ignore, *options.categorical, *options.numeric):
        (edges if name in edges else nodes).text(name)
    unused = {*options.label, *options.ignore}
    columns = [
        fit_columns(table, [name for name in table.cells if name not in unused | taken], rows, options)
        for table, rows, taken in zip((nodes, edges), (trains, edge_trains), roles, strict=True)
    ]
    no_features = "none, so the degrees stand in; --set model.label_input=true may help"
    nodes.remarks.notes.append(f"Node features: {describe_columns(columns[0]) or no_features}")
    if columns[1]:
        nodes.remarks.notes.append(
            f"Edge features, which GatedGCN and GINE layers read: {describe_columns(columns[1])}"
        )
    return columns


def _degrees(graphs: PackedGraphs) -> np.ndarray:
    counts = [np.bincount(end, minlength=graphs.num_nodes) for end in graphs.edges()]
    return np.log1p(np.column_stack(counts)).astype(np.float32)
