"""The features of rows, from what they may see."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from zoo.automl.context.contexts import Context, contexts, empty_context
from zoo.automl.context.history import Timeline
from zoo.automl.context.snapshot import Snapshot
from zoo.datasets.custom.context.dataset import ContextDataset
from zoo.datasets.custom.context.links import MissingLinksDataset
from zoo.graph.matrices import inverse_power, scaled
from zoo.graph.relations import Incidence, Relations, one_hot, summary
from zoo.graph.schema import Hop
from zoo.graph.spreading import LABEL_HOPS, spread_labels
from zoo.utils.cache import Same
from zoo.utils.deadline import check_deadline

CHUNK_ROWS = 65_536
# Links have hundreds of rows for each edge, which hold only the first so many of their nodes' features.
MOST_LINK_FEATURES = 32
OWN = "own"
"""The features that owe nothing to the edges."""


class Description(NamedTuple):
    snapshot: Snapshot
    features: dict[str, np.ndarray]
    """Named groups of columns. Stored models read them in this order."""
    left: sparse.csr_array
    right: sparse.csr_array
    """[examples, the snapshot's nodes]: the two averages over nodes that a network reads. A pair's pick its ends."""

    def table(self) -> np.ndarray:
        return np.concatenate([np.atleast_2d(group.T).T for group in self.features.values()], 1, dtype=np.float32)


def describe(dataset: ContextDataset, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Description]]:
    """Compute the features of some `rows` of the labels in chunks. Yield each chunk's indices and its features."""
    for context, positions in contexts(dataset, rows):
        describer = _describer(context)
        for chunk in np.array_split(positions, -(-len(positions) // CHUNK_ROWS)):
            check_deadline()
            yield chunk, describer(rows[chunk])


def count_example_features(dataset: ContextDataset) -> int:
    """Count the feature columns that `describe` gives an example."""
    return _describer(empty_context(dataset))(np.zeros(0, np.int64)).table().shape[1]


def _describer(context: Context) -> "_Nodes | _Pairs":
    return _Nodes(context) if context.dataset.task.level == "node" else _Pairs(context)


class _Pairs:
    """Without a direction, the end of lower degree comes first, so that the order of the two makes no difference."""

    def __init__(self, context: Context) -> None:
        self._context, self._dataset, self._snapshot = context, context.dataset, context.snapshot
        self._finds_links = isinstance(context.dataset, MissingLinksDataset)
        schema = Relations(context.dataset.graphs).schema
        self._kinds = schema.relations[schema.predicted][1:3]

    def __call__(self, rows: np.ndarray) -> Description:
        dataset, snapshot = self._dataset, self._snapshot
        items, ends = dataset.item_index[rows], dataset.ends[rows]
        drawn = ends = self._by_type(ends)
        if not dataset.directed and len(set(self._kinds)) == 1:
            ends = self._in_order(ends)
        sources, targets = snapshot.positions[ends.T]
        features = {OWN: self._own(ends, items), "ends": np.hstack(snapshot.node_features[snapshot.positions[ends.T]])}
        features |= snapshot.pair_features(*snapshot.positions[drawn.T])  # as drawn, many rows share their source
        if dataset.summaries:
            features["summaries"] = np.hstack(self._summaries[snapshot.positions[ends.T]])
        if dataset.eigenpairs:
            features["spectrum"] = snapshot.spectral_features(sources, targets, dataset.eigenpairs)
        if dataset.times is not None:
            found = [timeline.activity(keys, dataset.times[items]) for timeline, keys in self._asked(self._edges, ends)]
            features |= {"repeats": found[0], "history": np.hstack(found[1:])}
        if not self._finds_links:
            times, are_in_order = self._context.horizons(items), dataset.times is not None
            asked = self._asked(self._labels, ends)
            features["labels"] = np.hstack([timeline.labels(keys, times, are_in_order) for timeline, keys in asked])
        return Description(snapshot, features, _picking(sources, snapshot), _picking(targets, snapshot))

    def _by_type(self, ends: np.ndarray) -> np.ndarray:
        """Put the end of the relation's source type first."""
        types = self._dataset.graphs.types
        return ends if types is None else np.where(types.of_nodes[ends[:, :1]] == self._kinds[0], ends, ends[:, ::-1])

    @cached_property
    def _summaries(self) -> np.ndarray:
        dataset, snapshot = self._dataset, self._snapshot
        values = None if dataset.edge_values is None else dataset.edge_values[snapshot.edges]
        return Relations(snapshot.graphs, dataset.directed).summaries(values, dataset.edge_categories)

    def _in_order(self, ends: np.ndarray) -> np.ndarray:
        """Order each pair by the degrees, then by the other features of its ends, and last by their numbers."""
        positions, own = self._snapshot.positions[ends], self._dataset.node_values[:, :MOST_LINK_FEATURES][ends]
        structure = self._snapshot.node_features[positions]
        signs = np.sign(ends[:, 0] - ends[:, 1])
        for key in structure.sum(2), own.sum(2), structure[:, :, 0]:
            signs = np.where(key[:, 0] == key[:, 1], signs, np.sign(key[:, 0] - key[:, 1]))
        return np.where(signs[:, None] > 0, ends[:, ::-1], ends)

    def _own(self, ends: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Join both ends' features, how alike they are, and an edge's own."""
        dataset, most = self._dataset, MOST_LINK_FEATURES if self._finds_links else None
        (left_columns, categories), (right_columns, right_categories) = map(dataset.columns_of, self._kinds)
        left, right = dataset.node_values[ends[:, :1], left_columns], dataset.node_values[ends[:, 1:], right_columns]
        groups = [one_hot(left, categories)[:, :most], one_hot(right, right_categories)[:, :most]]
        if len(set(self._kinds)) == 1:
            count = len(categories)
            lengths = np.linalg.norm(left[:, count:], axis=1) * np.linalg.norm(right[:, count:], axis=1)
            groups += [
                (left[:, :count] == right[:, :count]) & (left[:, :count] > 0),
                np.abs(left[:, count:][:, :MOST_LINK_FEATURES] - right[:, count:][:, :MOST_LINK_FEATURES]),
                np.einsum("ij,ij->i", left[:, count:], right[:, count:]) / lengths.clip(1e-30),
            ]
        else:
            groups.append(np.ones(len(ends)))  # so that there is a column, if neither table has any
        if dataset.edge_values is not None and not self._finds_links:
            groups.append(one_hot(dataset.edge_values[items], dataset.edge_categories))
        return np.column_stack(groups)

    def _asked(self, timelines: list[Timeline], ends: np.ndarray) -> list[tuple[Timeline, np.ndarray]]:
        """List what is asked of `_timelines`: about the pair, with a direction its reverse, and about each end."""
        of_pairs, *of_nodes = timelines
        ways = [ends, ends[:, ::-1]] if self._dataset.directed else [ends]
        pairs = [(of_pairs, self._pair_keys(way)) for way in ways]
        return pairs + [(timeline, end) for timeline in of_nodes for end in ends.T]

    @property
    def _edges(self) -> list[Timeline]:
        dataset = self._dataset

        def build() -> list[Timeline]:
            assert dataset.edge_times is not None
            own = dataset.is_predicted[: len(dataset.edge_times)]
            return self._timelines(np.column_stack(dataset.graphs.edges())[own], dataset.edge_times[own], None)

        return dataset.memo.get("timelines", dataset.graphs, build)

    @cached_property
    def _labels(self) -> list[Timeline]:
        dataset, items = self._dataset, self._context.labelled
        return self._timelines(
            dataset.ends[items], self._context.label_times, dataset.task.truth(dataset.labels[items])
        )

    def _timelines(self, ends: np.ndarray, times: np.ndarray, truth: np.ndarray | None) -> list[Timeline]:
        """Make the timelines of some edges: by their pairs, and by their sources and their targets, or by both."""
        of_pairs = Timeline(self._pair_keys(ends), times, truth)
        if self._dataset.directed:
            return [of_pairs, *(Timeline(end, times, truth) for end in ends.T)]
        return [of_pairs, Timeline(ends.ravel(), times.repeat(2), None if truth is None else truth.repeat(2, 0))]

    def _pair_keys(self, ends: np.ndarray) -> np.ndarray:
        sources, targets = (ends if self._dataset.directed else np.sort(ends, 1)).T
        return sources.astype(np.int64) * self._dataset.graphs.num_nodes + targets


class _Nodes:
    """A node is mostly newer than its snapshot. It is described by its neighbours at its own time, and by theirs."""

    def __init__(self, context: Context) -> None:
        self._context, self._dataset, self._snapshot = context, context.dataset, context.snapshot
        dataset = context.dataset
        self._relations = Relations(dataset.graphs, dataset.directed, listed_once=True)
        self._truth = np.full((len(dataset.items), dataset.task.out_dim), np.nan)
        self._truth[context.labelled] = self._dataset.task.truth(self._dataset.labels[context.labelled])
        self._label_times = np.full(len(dataset.items), np.inf)
        self._label_times[context.labelled] = context.label_times

    def __call__(self, nodes: np.ndarray) -> Description:
        dataset, snapshot, schema = self._dataset, self._snapshot, self._relations.schema
        features = {OWN: self._columns(schema.predicted)[nodes]}
        means = []
        for way, step in enumerate(schema.steps_from(schema.predicted)):
            found, matrix = self._earlier_edges[way]
            links = matrix[nodes]
            degrees = links.sum(axis=1)
            averaging = scaled(links, inverse_power(degrees, 1))
            means.append(averaging @ _picking(snapshot.positions, snapshot))
            of_neighbours = [
                averaging @ self._columns(step.end),
                self._labels(links, nodes),
                means[-1] @ self._in_snapshot,
            ]
            features[f"neighbours {way}"] = np.column_stack([np.log1p(degrees), *of_neighbours])
            if dataset.edge_values is not None:
                positions = pd.Index(nodes).get_indexer(found.nodes)
                own = found._replace(nodes=positions).take(positions >= 0)
                features[f"edges {way}"] = summary(own, len(nodes), dataset.edge_values, dataset.edge_categories)
        if len(means) == 1:
            means.insert(0, _picking(snapshot.positions[nodes], snapshot))
        right = sum(means[2:], means[1]) / len(means[1:])
        return Description(snapshot, features, means[0].astype(np.float32), right.astype(np.float32))

    def _columns(self, kind: int | None) -> np.ndarray:
        """Return for all nodes the one-hot features of one type, or with None of all types."""
        dataset = self._dataset

        def build() -> np.ndarray:
            columns, categories = (slice(None), dataset.categories) if kind is None else dataset.columns_of(kind)
            found = one_hot(dataset.node_values[:, columns], categories)
            return found if found.shape[1] else np.ones((len(found), 1), np.float32)

        return dataset.memo.get(f"one-hot {kind}", Same(dataset.node_values), build)

    def _labels(self, links: sparse.csr_array, nodes: np.ndarray) -> np.ndarray:
        """Return the number and the mean of the labels that each node's neighbours are known to have."""
        known = links.copy()
        known.data[self._label_times[links.indices] >= self._context.horizons(nodes).repeat(np.diff(links.indptr))] = 0
        counts = known @ np.where(np.isnan(self._truth), 0.0, 1.0)
        return np.column_stack([np.log1p(known.sum(axis=1)), known @ np.nan_to_num(self._truth) / counts.clip(1e-30)])

    @cached_property
    def _in_snapshot(self) -> np.ndarray:
        """For each node of the snapshot: its structure, its neighbours' mean features, and the labels around it."""
        snapshot, is_known = self._snapshot, self._label_times <= self._context.last_time
        truth = np.where(snapshot.rows_of(is_known[:, None]), snapshot.rows_of(self._truth), np.nan)
        spread = spread_labels(snapshot.walk, truth, self._dataset.task.has_classes, LABEL_HOPS)
        return np.hstack([snapshot.node_features, snapshot.walk @ snapshot.rows_of(self._columns(None)), spread])

    @property
    def _earlier_edges(self) -> list[tuple[Incidence, sparse.csr_array]]:
        """For each step from a labelled node, its edges before its own time, and those as a [nodes, nodes] matrix."""
        dataset, relations = self._dataset, self._relations

        def of_step(step: Hop) -> tuple[Incidence, sparse.csr_array]:
            assert dataset.edge_times is not None and dataset.times is not None
            found = relations.of_steps([step])
            is_earlier = dataset.edge_times[found.edges] < dataset.times[found.nodes]
            found = found.take(is_earlier & (found.nodes != found.neighbours))
            return found, relations.matrix(found)

        steps = relations.schema.steps_from(relations.schema.predicted)
        return dataset.memo.get("earlier edges", dataset.graphs, lambda: list(map(of_step, steps)))


def _picking(positions: np.ndarray, snapshot: Snapshot) -> sparse.csr_array:
    """Return the matrix whose rows each pick one node of the snapshot."""
    entries = np.ones(len(positions), np.float32), positions, np.arange(len(positions) + 1)
    return sparse.csr_array(entries, shape=(len(positions), snapshot.graphs.num_nodes))
