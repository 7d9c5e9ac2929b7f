"""The adapter of a table of nodes and a table of edges."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.adapters.base import Adapter, open_table, with_given_split
from zoo.datasets.own.adapters.matrix_market import is_matrix_market, read_matrix_market
from zoo.datasets.own.ambiguities import check_cells, check_measurements
from zoo.datasets.own.cells import SURELY_MISSING
from zoo.datasets.own.files import Files, GraphTables
from zoo.datasets.own.labels import Level, class_values, encode_labels, infer_task, label_columns
from zoo.datasets.own.matrices import MATRIX_COLUMN, read_matrix
from zoo.datasets.own.table import Table
from zoo.datasets.problem import Features, Problem
from zoo.datasets.tasks.base import Task, is_labelled
from zoo.graph.matrices import is_symmetric
from zoo.graph.packed import PackedGraphs
from zoo.ops.indices import starts_of

SPREADSHEET_DECIMALS = re.compile(r"^(-?\d+)[.,]00?$")


class TablesAdapter(Adapter):
    """Nodes are kept in the order of their graphs, and `graph_of_node` has each one's graph."""

    def __init__(self, files: Files, options: OwnOptions, labelled: bool) -> None:
        super().__init__(options, labelled)
        (self.nodes,) = open_table(files.nodes, "id", options, self.diagnostics, self._node_columns)
        if is_matrix_market(files.edges):
            self.edges = read_matrix_market(Path(files.edges), self.nodes, options)
        else:
            (self.edges,) = open_table(files.edges, "source", options, self.diagnostics, self._edge_columns)
        self.matrix = None
        if files.features is not None:
            self.matrix = read_matrix(files.features, len(self.nodes), self.nodes.name)
        self.lists_edges = not isinstance(files, GraphTables)
        if options.split_by == "scaffold":
            raise ZooError("data.split_by=scaffold is for molecules. For nodes or graphs, give --column group=NAME.")
        self.graph_column = self.role(self.nodes, "graph")
        self.graph_of_node = np.zeros(len(self.nodes), np.int64)
        self.graph_names = np.array(["graph"], object)
        if self.graph_column:
            is_named = self.nodes.names(self.graph_column) != ""
            self.nodes.require(is_named, self.graph_column, "is empty, but every node needs a graph")
            codes, self.graph_names = self.nodes.distinct(self.graph_column)
            order = np.argsort(codes, kind="stable")
            self.nodes = self.nodes.rows(order)
            self.matrix = None if self.matrix is None else self.matrix[order]
            self.graph_of_node = codes[order]

    def check_roles(self) -> None:
        options = self.options
        for name in filter(None, (options.graph, options.split, options.group)):
            self.nodes.column(name)
        if options.weight:
            self.edges.column(options.weight)
        for name in (*options.ignore, *options.categorical, *options.numeric):
            if name not in self.edges and not (self.matrix is not None and MATRIX_COLUMN.fullmatch(name)):
                self.nodes.column(name)
        for table, columns in self._node_features(), self._edge_features(self.edges):
            labels = [name for name in options.label if name in table]
            check_cells(table, [*columns, *labels], options)
            check_measurements(table, [*columns, *labels, *filter(None, [self.role(table, "weight")])], options)

    def has_labels(self) -> bool:
        return all(name in self.nodes for name in self.options.label)

    def infer_task(self) -> Task:
        return infer_task(self.nodes, self._infer_level(), self.options)

    def problem(self, task: Task) -> Problem:
        nodes, options = self.nodes, self.options
        edges, graphs = self._connect()
        labels = task.no_labels(len(nodes))
        values: tuple[object, ...] = ()
        if self.labelled:
            labels = encode_labels(nodes, label_columns(nodes, options), task)
            values = class_values(nodes, options.label[0], task, labels)
        parts, groups = self.given_parts(nodes), self.given_groups(nodes)
        names, lines = nodes.names(options.id), nodes.lines
        if task.level == "graph" or len(graphs) > 1:
            names, lines = self.graph_names, lines[graphs.node_starts]
            if parts is not None:
                column = self.role(nodes, "split") or next(iter(self.mask_columns(nodes).values()))
                parts = parts[self._row_per_graph(column, parts, parts >= 0)]
            if groups is not None:
                groups = groups[self._row_per_graph(options.group, pd.factorize(groups)[0], groups != "")]
        if task.level == "graph":
            labels = labels[self._row_per_graph(next(iter(options.label), None), labels, is_labelled(labels))]
        dataset = Dataset(
            graphs,
            np.zeros((graphs.num_nodes, 0), np.float32),
            labels,
            (),
            task,
            is_own=True,
            diagnostics=self.diagnostics,
            groups=groups,
            row_ids=self._row_ids(task, graphs),
        )
        problem = Problem(
            dataset,
            options=options,
            nodes=self._node_features(),
            edges=self._edge_features(edges),
            matrix=self.matrix,
            left_out=self._ignored_in_matrix(),
            item_names=names,
            item_keys=names,
            item_lines=lines,
            lists_edges=self.lists_edges,
            class_values=values,
        )
        return with_given_split(problem, parts)

    def _ignored_in_matrix(self) -> tuple[int, ...]:
        names = () if self.matrix is None else self.options.ignore
        return tuple(int(found[1]) for found in map(MATRIX_COLUMN.fullmatch, names) if found)

    def _node_columns(self, first_row: list[str]) -> list[str] | None:
        """Name the columns of a file that starts with a number, its id. A lone second column is the label."""
        if not first_row[0].isdigit():
            return None
        if len(first_row) == 2 and len(self.options.label) == 1:
            return [self.options.id, *self.options.label]
        return [self.options.id, *map(str, range(2, len(first_row) + 1))]

    def _edge_columns(self, first_row: list[str]) -> list[str] | None:
        """Name the columns of a file that starts with two known ids. The others go by their places."""
        ids = set(map(_without_decimals, self.nodes.names(self.options.id)))
        if len(first_row) < 2 or not ids.issuperset(map(_without_decimals, first_row[:2])):
            return None
        return [self.options.source, self.options.target, *map(str, range(3, len(first_row) + 1))]

    def _node_features(self) -> Features:
        nodes = self.nodes
        roles = {self.options.id, self.graph_column, self.role(nodes, "split"), self.role(nodes, "group")}
        return self._features(nodes, roles | set(self.mask_columns(nodes).values()))

    def _edge_features(self, edges: Table) -> Features:
        return self._features(
            edges, {self.options.source, self.options.target, self.graph_column, self.role(edges, "weight")}
        )

    def _features(self, table: Table, roles: set[str | None]) -> Features:
        ignored = tuple(f"{name}[" for name in self.options.ignore)  # the entries of a column of vectors
        entries = [name for name in table.frame if name.startswith(ignored)]
        taken = {*roles, *self.options.label, *self.options.ignore, *table.copied, *entries}
        return Features(table, tuple(name for name in table.frame if name not in taken))

    def _row_ids(self, task: Task, graphs: PackedGraphs) -> dict[str, np.ndarray]:
        ids = {"id": self.nodes.column(self.options.id).to_numpy()}
        if self.graph_column is None:
            return {"id": self.graph_names} if task.level == "graph" else ids
        graph_ids = self.nodes.column(self.graph_column).to_numpy()
        return {"id": graph_ids[graphs.node_starts]} if task.level == "graph" else ids | {"graph": graph_ids}

    def _infer_level(self) -> Level:
        """Give the labels to the graphs if there are several, and none has two different ones."""
        if self.options.level != "auto":
            return self.options.level
        if len(self.graph_names) == 1:
            return "node"
        for column in self.options.label:
            values = self.nodes.column(column)
            if not self.nodes.is_typed(column):
                values = values.mask([name.lower() in SURELY_MISSING for name in self.nodes.names(column)])
            if values.groupby(self.graph_of_node).nunique().max() > 1:
                return "node"
        return "graph"

    def _connect(self) -> tuple[Table, PackedGraphs]:
        """Find each edge's two nodes. Return the edges in the order of their graphs, and the graphs."""
        nodes, options, graph_of_node = self.nodes, self.options, self.graph_of_node
        nodes.require(nodes.names(options.id) != "", options.id, "is empty, but every node needs an id")
        reason = "is there twice"
        if self.graph_column and self.graph_column not in self.edges:
            reason += f". If ids count within each graph, {self.edges.name} needs the column {self.graph_column}"
        nodes.require(~self._ids(nodes, options.id).duplicated(), options.id, reason)
        sources, targets = self._find_nodes(options.source), self._find_nodes(options.target)
        graph_of_edge = graph_of_node[sources]
        is_inside = graph_of_edge == graph_of_node[targets]
        self.edges.require(is_inside, options.target, "is in another graph than the edge's source")

        order = np.argsort(graph_of_edge, kind="stable")
        edges = self.edges.rows(order)
        sizes = np.bincount(graph_of_node)
        counts = np.bincount(graph_of_edge, minlength=len(sizes))
        first_node = np.repeat(starts_of(sizes), counts)
        sources, targets = ((end[order] - first_node).astype(np.int32) for end in (sources, targets))
        graphs = PackedGraphs(sizes, starts_of(counts), counts, sources, targets, self._weights(edges))
        return edges, replace(graphs, symmetric=is_symmetric(graphs.matrix()))

    def _weights(self, edges: Table) -> np.ndarray | None:
        column = self.role(edges, "weight")
        if column is None:
            return None
        weights = edges.numbers(column)
        edges.require(weights >= 0, column, f"is a negative weight. Correct it, or give --column ignore={column}")
        return weights

    def _ids(self, table: Table, column: str, without_decimals: bool = False) -> pd.Index:
        """Return a column of node ids. If both tables name the graph, each id is paired with its graph."""
        columns = [self.graph_column, column] if self.graph_column and self.graph_column in self.edges else [column]
        levels = []
        for name in columns:
            codes, names = table.distinct(name)
            if without_decimals:
                names = np.array(list(map(_without_decimals, names)), object)
            levels.append(names[codes])
        return pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else pd.Index(levels[0], dtype=object)

    def _find_nodes(self, column: str) -> np.ndarray:
        """Find the node at one end of each edge. 22.0 and 22 are the same node, unless a node has the very name."""
        found = self._ids(self.nodes, self.options.id).get_indexer(self._ids(self.edges, column))
        if (found < 0).any():
            ids = self._ids(self.nodes, self.options.id, without_decimals=True)
            unique = np.flatnonzero(~ids.duplicated(keep=False))
            places = ids[unique].get_indexer(self._ids(self.edges, column, without_decimals=True))
            found = np.where(found < 0, np.append(unique, -1)[places], found)
        where = "of its graph in" if self.graph_column in self.edges else "in"
        self.edges.require(found >= 0, column, f"is no id {where} {self.nodes.name}")
        return found

    def _row_per_graph(self, column: str | None, values: np.ndarray, has_value: np.ndarray) -> np.ndarray:
        """Find each graph's first row that has a value in `column`, and refuse later rows that differ from it."""
        rows = starts_of(np.bincount(self.graph_of_node))
        rows[self.graph_of_node[has_value][::-1]] = np.flatnonzero(has_value)[::-1]
        is_equal = np.isclose(values, values[rows[self.graph_of_node]], rtol=0, atol=0, equal_nan=True)
        agrees = is_equal.reshape(len(values), -1).all(1) | ~has_value
        self.nodes.require(agrees, str(column), "differs from an earlier row of the same graph")
        return rows


def _without_decimals(text: str) -> str:
    """Return an id as it was before a spreadsheet gave it decimals."""
    return SPREADSHEET_DECIMALS.sub(r"\1", text)
