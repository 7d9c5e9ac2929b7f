"""The adapter of a table of nodes and a table of edges."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.datasets.custom.adapters.base import Adapter, Purpose, open_table, with_given_split
from zoo.datasets.custom.adapters.matrix_market import is_matrix_market, read_matrix_market
from zoo.datasets.custom.ambiguities import check_cells, check_measurements
from zoo.datasets.custom.cells import SURELY_MISSING
from zoo.datasets.custom.edge_columns import GEPHI_TYPE, ask_about_shared_ids, stated_directions, without_non_links
from zoo.datasets.custom.files import Files, GraphTables, NetworkXTables
from zoo.datasets.custom.ids import find_ids, find_rows, headerless_edges, ids_of, without_decimals
from zoo.datasets.custom.labels import infer_task
from zoo.datasets.custom.matrices import MATRIX, MATRIX_COLUMN, Block, Matrix, matrix_columns, read_matrix
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.problem import CustomProblem, Features
from zoo.datasets.custom.rows import nodes_in_time
from zoo.datasets.custom.table import Table
from zoo.datasets.custom.times import ask_about_times, edge_times_of
from zoo.datasets.dataset import Dataset
from zoo.datasets.tasks.base import Level, Task, is_labelled
from zoo.graph.matrices import is_symmetric, starts_of
from zoo.graph.packed import PackedGraphs
from zoo.graph.schema import Types
from zoo.utils.errors import ZooError


class TablesAdapter(Adapter):
    """Nodes are kept in the order of their graphs, and `graph_of_node` has each one's graph."""

    nodes: Table
    edges: Table

    def __init__(self, files: Files, options: CustomOptions, labelled: bool, purpose: Purpose) -> None:
        super().__init__(options, labelled, purpose)
        self.lists_edges, self.states_direction = not isinstance(files, GraphTables), isinstance(files, NetworkXTables)
        self.matrix: Matrix | None = None
        self.blocks: tuple[Block, ...] = ()
        self.open(files)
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

    def open(self, files: Files) -> None:
        options = self.options
        if options.keys or options.relation:
            raise ZooError("--key and data.relation are for several tables. Name each one, with --nodes TYPE=FILE.")
        self.has_nodes = files.nodes is not None
        if self.has_nodes:
            (self.nodes,) = open_table(files.nodes, "id", options, self.diagnostics, self._node_columns)
        if is_matrix_market(files.edges):
            self.edges = read_matrix_market(
                Path(files.edges), self.nodes if self.has_nodes else None, options, self.diagnostics
            )
        else:
            may_be_empty = self.has_nodes and not self.purpose.trains
            (self.edges,) = open_table(
                files.edges, "source", options, self.diagnostics, self._edge_columns, may_be_empty=may_be_empty
            )
        if not self.has_nodes:
            columns = options.source, options.target
            for column in columns:
                self.edges.require(self.edges.names(column) != "", column, "is empty, but every edge needs two ends")
            self.nodes = nodes_named_in([(self.edges, column) for column in columns], options.id)
        self.edges = without_non_links(self.edges, options)
        if files.features is not None:
            self.matrix = read_matrix(files.features, len(self.nodes), self.nodes.name)
            self.blocks = (Block(MATRIX, 0, self.matrix.shape[1]),)

    def types(self, edges: Table) -> Types | None:
        """Return the types of the nodes and of some `edges`, if there are several tables."""
        return None

    @property
    def predicts_edges(self) -> bool:
        options = self.options
        has_labels = bool(options.label) and all(
            name in self.edges and name not in self.nodes for name in options.label
        )
        return options.finds_links or options.level == "edge" or (options.level == "auto" and has_labels)

    def check_roles(self) -> None:
        self.check_columns(self.nodes)

    def check_columns(self, labelled: Table) -> None:
        """Do what `check_roles` says, where the rows to predict are those of the `labelled` table."""
        for table in labelled, self.nodes:  # an edge without a time comes with its later end
            self.settle_time(table, is_stated=not self.lists_edges)
        self.settle_direction([self.edges])
        options = self.options
        if not self.has_nodes and self.lists_edges:
            ask_about_shared_ids(self.edges, options)
        if options.graph:
            self.nodes.column(options.graph)
        if options.time and options.time not in self.edges:
            self.nodes.column(options.time)
        for name in filter(None, (options.split, options.group)):
            labelled.column(name)
        if options.weight:
            self.edges.column(options.weight)
        for name in (*options.ignore, *options.categorical, *options.numeric, *options.text):
            if name not in self.edges and not (self.matrix is not None and MATRIX_COLUMN.fullmatch(name)):
                self.nodes.column(name)
        for table, columns in self._node_features(), self._edge_features(self.edges):
            labels = [name for name in options.label if name in table]
            may_be_time = table is self.nodes or table is labelled or options.time
            if may_be_time or self.lists_edges:
                ask_about_times(table, columns, options, "" if may_be_time else None)
            check_cells(table, [*columns, *labels], options)
            check_measurements(table, [*columns, *labels, *filter(None, [self.role(table, "weight")])], options)

    def settle_direction(self, tables: Sequence[Table]) -> None:
        """Follow Gephi's column ``Type`` in some tables of edges, unless the settings give the direction."""
        stated = set().union(*map(stated_directions, tables))
        if self.options.directed is not None or not stated:
            return
        if len(stated) > 1:
            table = next(filter(stated_directions, tables))
            table.ask(GEPHI_TYPE, "some edges are directed and some are not. Give --directed or --undirected")
        self.options, self.states_direction = self.options.model_copy(update={"directed": "directed" in stated}), True

    def node_times(self, graphs: PackedGraphs, times: np.ndarray) -> np.ndarray:
        """Complete the nodes' `times`, where they follow from those of other rows."""
        return times

    def has_labels(self) -> bool:
        return all(name in self.nodes for name in self.options.label)

    def infer_task(self) -> Task:
        return infer_task(self.nodes.predicted.table, self._infer_level(), self.options)

    def problem(self, task: Task) -> CustomProblem:
        nodes, options = self.nodes, self.options
        edges, graphs = self.connect()
        labels, values = self.given_labels(nodes, task)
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
            is_custom=True,
            diagnostics=self.diagnostics,
            groups=groups,
            row_ids=self._row_ids(task, graphs),
        )
        problem = self.problem_of(self._in_time(dataset, edges), edges)
        problem = replace(problem, item_names=names, item_keys=names, item_lines=lines, class_values=values)
        return with_given_split(problem, parts)

    def problem_of(self, dataset: Dataset, edges: Table) -> CustomProblem:
        return CustomProblem(
            dataset,
            options=self.options,
            nodes=self._node_features(),
            edges=self._edge_features(edges),
            matrix=self.matrix,
            blocks=self.blocks,
            left_out=matrix_columns(self.options.ignore, self.blocks),
            reading=self.reading,
            states_direction=self.states_direction,
            lists_edges=self.lists_edges,
        )

    def _in_time(self, dataset: Dataset, edges: Table) -> Dataset:
        """Add the times, if there are any. A whole graph has that of its latest node, which only a split needs."""
        nodes, options = self.nodes, self.options
        if options.known and not (options.time and dataset.is_one_graph):
            raise ZooError("--column known= is for the nodes or the edges of one graph that have a --column time=.")
        if not options.time or not (self.labelled or dataset.is_one_graph):
            return dataset
        nodes.column(options.time)
        times, edge_times, known = self.read_times((nodes, options.time), (edges, options.time), (nodes, options.known))
        assert times is not None
        times = self.node_times(dataset.graphs, times)
        if not dataset.is_one_graph:
            return replace(dataset, times=pd.Series(times).groupby(self.graph_of_node).max().to_numpy())
        has_label = is_labelled(dataset.labels)
        nodes.require(~np.isnan(times) | ~has_label, options.id, f"has a label, but no {options.time}")
        if edge_times is not None:
            edge_times = edge_times_of(edges, edge_times, options)
        return nodes_in_time(replace(dataset, times=times), edge_times, self.known_times(nodes, known, has_label))

    def _node_columns(self, first_row: list[str]) -> list[str] | None:
        """Name the columns of a file that starts with a number, its id. A lone second column is the label."""
        if not first_row[0].isdigit():
            return None
        if len(first_row) == 2 and len(self.options.label) == 1:
            return [self.options.id, *self.options.label]
        return [self.options.id, *map(str, range(2, len(first_row) + 1))]

    def _edge_columns(self, first_row: list[str]) -> list[str] | None:
        """Find the source and target columns. Without a table of nodes, only whole numbers are sure to be ids."""
        ids = self.nodes.names(self.options.id) if self.has_nodes else filter(str.isdigit, first_row)
        return headerless_edges(first_row, ids, self.options)

    def _node_features(self) -> Features:
        return self.features(self.nodes, {self.options.id, self.graph_column, *self.split_columns(self.nodes)})

    def _edge_features(self, edges: Table) -> Features:
        roles = {self.options.source, self.options.target, self.graph_column, self.role(edges, "weight")}
        return self.features(edges, roles)

    def _row_ids(self, task: Task, graphs: PackedGraphs) -> dict[str, np.ndarray]:
        ids = {"id": self.nodes.as_given(self.options.id)}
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
        table, in_table = self.nodes.predicted
        for column in self.options.label:
            values = table.column(column)
            if not table.is_typed(column):
                values = values.mask([name.lower() in SURELY_MISSING for name in table.names(column)])
            if values.groupby(self.graph_of_node[in_table]).nunique().max() > 1:
                return "node"
        return "graph"

    def connect(self, is_weighted: bool = True) -> tuple[Table, PackedGraphs]:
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
        weights = self._weights(edges) if is_weighted else None
        graphs = PackedGraphs(sizes, starts_of(counts), counts, sources, targets, weights, types=self.types(edges))
        return edges, replace(graphs, symmetric=is_symmetric(graphs.matrix()))

    def _weights(self, edges: Table) -> np.ndarray | None:
        column = self.role(edges, "weight")
        if column is None:
            return None
        weights = edges.numbers(column)
        edges.require(weights >= 0, column, f"is a negative weight. Correct it, or give --column ignore={column}")
        return weights

    def _ids(self, table: Table, column: str) -> pd.Index:
        """Return a column of node ids. If both tables name the graph, each id is paired with its graph."""
        return ids_of(
            table, [self.graph_column, column] if self.graph_column and self.graph_column in self.edges else [column]
        )

    def _find_nodes(self, column: str) -> np.ndarray:
        """Find the node at one end of each edge."""
        if self.graph_column and self.graph_column in self.edges:
            found = find_ids(self._ids(self.nodes, self.options.id), self._ids(self.edges, column))
        else:
            found = find_rows(self.nodes, self.options.id, self.edges, column)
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


def nodes_named_in(columns: Sequence[tuple[Table, str]], id_column: str) -> Table:
    """Make the table of the nodes that some columns of ids name."""
    ids = pd.concat([table.column(column).drop_duplicates() for table, column in columns], ignore_index=True)
    separator = columns[0][0].separator if all(table.is_file for table, _ in columns) else None
    nodes = replace(
        columns[0][0], frame=pd.DataFrame({id_column: ids}), separator=separator, titles={}, copied=frozenset()
    )
    is_repeated = pd.Index(map(without_decimals, nodes.names(id_column))).duplicated()
    return nodes.rows(np.flatnonzero(~is_repeated))
