"""The adapter of tables whose rows to predict are the edges: their labels, or the links that are missing."""

from dataclasses import replace

import numpy as np

from zoo.datasets.custom.adapters.base import Adapter, with_given_split
from zoo.datasets.custom.adapters.tables import TablesAdapter
from zoo.datasets.custom.context.dataset import ContextDataset
from zoo.datasets.custom.context.link_task import MissingLinks
from zoo.datasets.custom.labels import infer_task
from zoo.datasets.custom.problem import CustomProblem, Features
from zoo.datasets.custom.table import Table
from zoo.datasets.splits import TRAIN
from zoo.datasets.tasks.base import Task, is_labelled
from zoo.graph.packed import PackedGraphs
from zoo.utils.console import listed
from zoo.utils.errors import ZooError


class EdgesAdapter(Adapter):
    """Gives each row of the table of edges an item. `zoo.datasets.custom.rows` then finds those that are one edge."""

    def __init__(self, tables: TablesAdapter) -> None:
        super().__init__(tables.options.model_copy(update={"level": "edge"}), tables.labelled, tables.purpose)
        self._tables, self.edges = tables, tables.edges
        tables.options = self.options
        if len(tables.graph_names) > 1:
            raise ZooError(
                f"Links and labels of edges are for one graph. To take all as one, with ids that are distinct, give "
                f"--column ignore={tables.graph_column}."
            )

    def check_roles(self) -> None:
        self._tables.check_columns(self.edges)
        self.options = self._tables.options
        if self.options.finds_links and (unused := self._of_predicted()):
            self.diagnostics.note(
                f"{self.edges.predicted.table.name}: a missing link has no {listed(unused)}, so no model reads that"
            )

    def has_labels(self) -> bool:
        return all(name in self.edges for name in self.options.label)

    def infer_task(self) -> Task:
        if self.options.finds_links:
            return MissingLinks.of("edge", 1, self.options.metric)
        return infer_task(self.edges.predicted.table, "edge", self.options)

    def problem(self, task: Task) -> CustomProblem:
        tables, options, finds_links = self._tables, self.options, task.finds_links
        edges, graphs = tables.connect(is_weighted=False)
        labels, values = self.given_labels(edges, task)
        ends = np.column_stack(graphs.edges())
        node_times, times, known = tables.read_times(
            (tables.nodes, options.time), (edges, options.time), (edges, options.known)
        )
        edge_times = is_untimed = None
        if options.time:
            is_untimed = self._untimed(edges, graphs, node_times)
            node_times = None if node_times is None else tables.node_times(graphs, node_times)
            of_ends = np.full(len(ends), np.nan) if node_times is None else np.fmax(*node_times[ends.T])
            if times is None and node_times is None:
                edges.column(options.time)
            times = of_ends if times is None else np.where(edges.has_column(options.time), times, of_ends)
            may_lack = ~(edges.predicted.in_table | edges.has_column(options.time))
            edges.require(~np.isnan(times) | may_lack, options.source, f"starts an edge that has no {options.time}")
            times = np.where(np.isnan(times), -np.inf, times)
            edge_times = np.fmax(times, of_ends)
        dataset = ContextDataset(
            graphs,
            np.zeros((graphs.num_nodes, 0), np.float32),
            labels,
            (),
            task,
            is_custom=True,
            diagnostics=self.diagnostics,
            groups=self.given_groups(edges),
            times=times,
            directed=True,
            ends=ends,
            edge_times=edge_times,
            is_untimed=is_untimed,
            node_times=node_times,
            known=self.known_times(edges, known, is_labelled(labels)),
            eigenpairs=options.pair_eigenpairs,
        )
        unused = self._of_predicted() if finds_links else ()
        problem = replace(
            tables.problem_of(dataset, edges),
            edges=Features(edges, tuple(name for name in self._columns() if name not in unused)),
            item_lines=edges.lines,
            class_values=values,
        )
        parts = self.given_parts(edges)
        return with_given_split(problem, np.maximum(parts, TRAIN) if finds_links and parts is not None else parts)

    def _untimed(self, edges: Table, graphs: PackedGraphs, node_times: np.ndarray | None) -> np.ndarray:
        """Mark the edges whose time is at best that of the nodes which the predicted relation joins."""
        is_untimed, types = ~edges.has_column(self.options.time or ""), graphs.types
        if node_times is None or types is None:
            return is_untimed
        is_end = np.isin(types.of_nodes, types.schema.relations[types.schema.predicted][1:3])
        of_events = self._tables.node_times(graphs, np.where(is_end, np.nan, node_times))
        return is_untimed & (np.isnan(of_events) | is_end)[np.stack(graphs.edges())].all(0)

    def _of_predicted(self) -> tuple[str, ...]:
        return tuple(name for name in self._columns() if name in self.edges.predicted.table)

    def _columns(self) -> tuple[str, ...]:
        """List the columns of the edges that have no role. A weight is one like any other."""
        options, edges = self.options, self.edges
        roles = {options.source, options.target, self._tables.graph_column, *self.split_columns(edges)}
        return self.features(edges, roles).columns
