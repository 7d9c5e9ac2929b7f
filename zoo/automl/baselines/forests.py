"""What the two kinds of trees share: their table of features, and forests that are kept as arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from zoo.automl.baselines.base import Baseline, moments
from zoo.automl.baselines.features import Fingerprints, conditions_of, feature_table
from zoo.automl.context.features import OWN, describe
from zoo.datasets.custom.context.dataset import ContextDataset
from zoo.datasets.dataset import Dataset
from zoo.graph.spreading import LABEL_HOPS, SCALES, directed_walks, spread_labels
from zoo.utils.cache import Arrays, digest, prefixed, under
from zoo.utils.deadline import check_deadline
from zoo.utils.errors import ZooError
from zoo.utils.options import Options

CHUNK_ROWS = 2000
# A training row's features hold the labels of all but one in so many rows.
LABEL_FOLDS = 10
WITHOUT_LABELS = "without-labels."


class ForestOptions(Options):
    label_input: bool | None = None
    """Read the known labels of other nodes; none means on the nodes of one graph of your own."""
    edges: bool = True
    """False reads each node's own features alone."""


class ForestBaseline(Baseline):
    """Reads Morgan counts and descriptors for molecules, and else `feature_table` and perhaps the spread labels.

    With labels it has a second, smaller forest, for the nodes that no known label reaches. Links, labelled edges and
    nodes in time have the features of `zoo.automl.context`.
    """

    chunk_rows = CHUNK_ROWS

    @classmethod
    def reads_labels(cls, options: ForestOptions, dataset: Dataset) -> bool:
        if isinstance(dataset, ContextDataset):
            return True
        is_wanted = dataset.is_custom if options.label_input is None else options.label_input
        return is_wanted and options.edges and dataset.is_one_graph and dataset.signature.label_paths > 0

    @classmethod
    def reads_edges(cls, options: ForestOptions) -> bool:
        return options.edges

    def grow(self, table: Any, rows: np.ndarray, truth: np.ndarray, options: Any, seed: int, is_small: bool) -> Arrays:
        """Fit forests to a `table` with a row for each of the labelled `rows`."""
        raise NotImplementedError

    def read_off(self, arrays: Arrays, table: np.ndarray) -> np.ndarray:
        """Return the predictions of what `grow` gave, [rows of the table, outputs]."""
        raise NotImplementedError

    def fit(self, rows: np.ndarray, truth: np.ndarray, options: ForestOptions, seed: int) -> Arrays:
        if isinstance(self.dataset, ContextDataset):
            return self._fit_described(self.dataset, rows, truth, options, seed)
        layout = self._layout(rows, options)
        table = self._table(layout)[rows]
        if not self.reads_labels(options, self.dataset):
            return {**layout, **self.grow(table, rows, truth, options, seed, is_small=False)}
        layout["label_moments"] = np.stack(moments(truth))
        spread = self._spread_apart(layout, rows, truth, seed)
        forest = self.grow(np.hstack([table, spread]), rows, truth, options, seed, is_small=False)
        second = self.grow(table, rows, truth, options, seed, is_small=True)
        return {**layout, **forest, **prefixed(WITHOUT_LABELS, second)}

    def predict(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        predictions = np.empty((len(rows), self.task.out_dim))
        if isinstance(self.dataset, ContextDataset):
            for positions, table in _described(self.dataset, rows, bool(arrays["edges"][0])):
                predictions[positions] = self._read_off_all(arrays, table)
            return predictions
        table = self._table(arrays)
        if "label_moments" not in arrays:
            return self._read_off_all(arrays, table[rows])
        spread = self._spread(arrays, self.task.truth(self.dataset.labels))[rows]
        is_reached = spread.any(1)
        predictions[is_reached] = self._read_off_all(arrays, np.hstack([table[rows[is_reached]], spread[is_reached]]))
        predictions[~is_reached] = self._read_off_all(under(WITHOUT_LABELS, arrays), table[rows[~is_reached]])
        return predictions

    def _read_off_all(self, arrays: Arrays, table: Any) -> np.ndarray:
        pieces, step = [np.zeros((0, self.task.out_dim))], CHUNK_ROWS if sparse.issparse(table) else self.chunk_rows
        for start in range(0, table.shape[0], step):
            check_deadline()
            chunk = table[start : start + step]
            pieces.append(self.read_off(arrays, chunk.toarray() if sparse.issparse(chunk) else chunk))
        return np.concatenate(pieces)

    def _fit_described(
        self, dataset: ContextDataset, rows: np.ndarray, truth: np.ndarray, options: ForestOptions, seed: int
    ) -> Arrays:
        if options.label_input is False:
            raise ZooError("model.label_input=false is for nodes without a time. Leave it out.")
        positions, tables = zip(*_described(dataset, rows, options.edges), strict=True)
        order = np.concatenate(positions)
        forest = self.grow(np.concatenate(tables), rows[order], truth[order], options, seed, is_small=False)
        return {**forest, "edges": np.array([options.edges])}

    def _spread_apart(self, layout: Arrays, rows: np.ndarray, truth: np.ndarray, seed: int) -> np.ndarray:
        """Give each of the labelled `rows` the spread labels of the folds that it is not in."""
        folds = self.dataset.assign_folds(rows, LABEL_FOLDS, np.random.default_rng(seed))
        order = np.argsort(folds, kind="stable")
        pieces = []
        for fold in np.unique(folds):
            check_deadline()
            observed = np.full((len(self.dataset.items), truth.shape[1]), np.nan)
            observed[rows[folds != fold]] = truth[folds != fold]
            pieces.append(self._spread(layout, observed)[rows[folds == fold]])
        return np.concatenate(pieces)[np.argsort(order)]

    def _spread(self, layout: Arrays, observed: np.ndarray) -> np.ndarray:
        """Spread the `observed` labels. On a directed graph, also one hop along the edges and one against them."""
        mean, deviation = layout["label_moments"]
        are_classes = self.task.has_classes
        truth = (observed if are_classes else (observed - mean) / deviation).astype(np.float32)
        columns = [self.dataset.walk.spread(truth, are_classes, LABEL_HOPS)]
        if layout["directed"][0] and self.dataset.graphs.types is None:
            graphs = self.dataset.graphs
            for walk in self.dataset.memo.get("directed walks", graphs, lambda: directed_walks(graphs.matrix())):
                columns.append(spread_labels(walk, truth, are_classes, 1)[:, : columns[0].shape[1] // SCALES])
        return np.hstack(columns)

    def _layout(self, rows: np.ndarray, options: ForestOptions) -> dict[str, np.ndarray]:
        """Return what decides the table. Offsets are taken off before the features lose their double precision."""
        dataset, signature = self.dataset, self.dataset.signature
        if dataset.smiles is not None:
            return {}
        offsets = np.zeros(signature.in_dim, np.float32)
        if signature.double:
            nodes = rows if self.task.level == "node" else dataset.graphs.node_rows(rows)
            offsets = dataset.node_values[nodes].mean(0)
            offsets[: len(signature.categories)] = 0
        flags = {"directed": not dataset.graphs.symmetric, "edges": options.edges, "structure": dataset.is_custom}
        return {"offsets": offsets} | {name: np.array([flag]) for name, flag in flags.items()}

    def _table(self, layout: Arrays) -> Any:
        dataset = self.dataset
        if "offsets" not in layout:
            found = Fingerprints.of(self.molecules, dataset.memo)
            dense = np.hstack([found.descriptors, conditions_of(dataset)])
            return sparse.hstack([found.morgan, sparse.csr_array(dense)], "csr", np.float32)
        offsets = layout["offsets"]
        flags = {name: bool(layout[name][0]) for name in ("directed", "edges", "structure") if name in layout}
        key = dataset.graphs, digest(dataset.node_values, dataset.edge_values, dataset.categories, offsets, flags)
        return dataset.memo.get("trees' table", key, lambda: feature_table(dataset, offsets, **flags))


def _described(dataset: ContextDataset, rows: np.ndarray, edges: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for positions, found in describe(dataset, rows):
        yield positions, found.table() if edges else found.features[OWN].astype(np.float32)


def commonest_columns(table: sparse.csr_array, count: int) -> np.ndarray:
    """Choose among a fingerprint's columns, as the rare fragments would take most of the time."""
    holders = np.bincount(table.indices, minlength=table.shape[1])
    return np.sort(np.argsort(-holders, kind="stable")[:count])


def leaf_values(forest: Arrays, table: np.ndarray) -> np.ndarray:
    """Return [rows, trees, ...]: the leaf that each row of `table` reaches in each tree.

    A forest has the first node of each tree in ``roots``, and for each node its ``columns``, ``thresholds`` and two
    ``children``. A negative child, −1 − i, stands for row i of ``leaves``.
    """
    children, roots, table = forest["children"].ravel(), forest["roots"], np.ascontiguousarray(table)
    nodes = np.tile(roots, len(table))  # where each walk, of one row down one tree, is now
    walks = np.arange(len(nodes))
    starts = np.repeat(np.arange(len(table)) * table.shape[1], len(roots))
    if forest["columns"].max() >= table.shape[1]:
        raise ValueError("a tree reads a column that there is not")
    leaves = np.empty(len(nodes), np.int64)
    while len(walks):
        goes_right = table.take(starts + forest["columns"].take(nodes)) > forest["thresholds"].take(nodes)
        following = children.take(np.where(goes_right, 2 * nodes + 1, 2 * nodes))
        leaves[walks] = -1 - following  # until a later step overwrites it
        going_on = np.flatnonzero(following >= 0)
        walks, starts, parents, nodes = (values.take(going_on) for values in (walks, starts, nodes, following))
        if (nodes <= parents).any():
            raise ValueError("a tree leads back to one of its nodes")
    return forest["leaves"][leaves].reshape(len(table), len(roots), *forest["leaves"].shape[1:])
