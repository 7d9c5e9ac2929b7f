"""From a problem to the arrays that a model reads. All that is fitted comes from the training rows alone."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import Field, InstanceOf

from zoo.core.errors import ZooError
from zoo.core.options import Options
from zoo.datasets.dataset import Dataset
from zoo.datasets.own.columns import Column, encode_columns, fit_columns, vocabulary_sizes
from zoo.datasets.own.matrices import MATRIX, Projection
from zoo.datasets.problem import Problem
from zoo.datasets.tasks.regression import Regression
from zoo.graph.matrices import is_symmetric
from zoo.graph.packed import PackedGraphs
from zoo.storage.cache import digest

# Single precision loses the differences among values whose size is more than this many times their deviation.
MOST_OFFSET = 1000
# Those of a comparison's folds, of its last fit and of its split.
KEPT_ENCODERS = 7


class Encoder(Options):
    """The fitted preprocessing of one split or fold. It travels in the checkpoint. A benchmark's does nothing."""

    nodes: tuple[Column, ...] | None = None
    """The columns of the table of nodes; None if the features did not come in tables."""
    edges: tuple[Column, ...] = ()
    weighted: bool = False
    """Whether the table of edges gives weights."""
    double: bool = False
    """Whether features or targets have so large an offset that they stay in double precision until they are scaled."""
    scales: tuple[float, ...] = ()
    """Each regression target's deviation."""
    left_out: tuple[int, ...] = ()
    """The columns of features that came as numbers and are not used."""
    elements: tuple[int, ...] = ()
    """The codes of the elements that the training molecules have."""
    projection: InstanceOf[Projection] | None = Field(default=None, exclude=True, repr=False)
    """Of the matrix beside the table of nodes. A checkpoint holds it as tensors."""

    @classmethod
    def fit(cls, problem: Problem, train: np.ndarray) -> Self:
        """Fit to the items `train`: nodes of one graph, or graphs."""
        dataset = problem.dataset
        if not dataset.is_own:
            return cls()
        is_node, is_edge = dataset.training_masks(train)
        encoder = cls(left_out=problem.left_out)
        if problem.parents is not None:
            encoder = cls(elements=tuple(np.unique(dataset.node_values[is_node, 0]).tolist()))
        if problem.nodes and problem.edges:
            if not is_node.any():
                name = problem.nodes.table.name
                raise ZooError(f"{name} has no labelled row to train on. Check --label and the split column.")
            encoder = cls(
                nodes=fit_columns(*problem.nodes, is_node, problem.own_options),
                edges=fit_columns(*problem.edges, is_edge, problem.own_options),
                weighted=dataset.graphs.weights is not None,
                projection=_fit_projection(problem, is_node),
            )
        dataset = encoder._with_features(problem)
        labels = dataset.labels_of(train)
        double = _has_large_offset(dataset.node_values, is_node) or _has_large_offset(dataset.edge_values, is_edge)
        if not isinstance(dataset.task, Regression):
            return encoder.model_copy(update={"double": double})
        double = double or _has_large_offset(labels, np.ones(len(labels), bool))
        task = dataset.task.scaled_to(labels if double else labels.astype(np.float32))
        return encoder.model_copy(update={"double": double, "scales": task.scales})

    def feature_sources(self, problem: Problem) -> list[str]:
        """Name for each encoded feature of the nodes the column that it comes from. Degrees that stand in have none."""
        if self.nodes is None:
            return [str(index) for index in range(problem.dataset.node_values.shape[1]) if index not in self.left_out]
        names = [column.name for column in self.nodes for _ in column.feature_names]
        sources = self.projection.sources if self.projection else []
        return names + [MATRIX if source is None else f"{MATRIX}[{source}]" for source in sources]

    @property
    def edge_sources(self) -> list[str]:
        """Name for each encoded feature of the edges the column that it comes from."""
        return [column.name for column in self.edges for _ in column.feature_names]

    def transform(self, problem: Problem) -> Dataset:
        """Encode the training data, or new data with the same columns."""
        return problem.dataset.memo.get("encoded", (self, problem), lambda: self._transform(problem))

    def digest(self, problem: Problem) -> str:
        """Hash a problem as this encoder encodes it. Stored files hold such hashes, so the formula is fixed."""
        dataset = self.transform(problem)
        if problem.item_keys is None:
            return dataset.digest()
        described = {
            "nodes": [_described(column) for column in self.nodes or ()],
            "edges": [_described(column) for column in self.edges],
            "weighted": self.weighted,
            "fingerprint": problem.fingerprint,
        }
        return digest(dataset.digest(), described, dataset.task.names)

    def _transform(self, problem: Problem) -> Dataset:
        if not problem.dataset.is_own:
            return problem.dataset
        dataset = self._with_features(problem)
        dtype = np.float64 if self.double else np.float32
        changes: dict[str, Any] = {"double": self.double}
        if dataset.smiles is None:  # the features of atoms and bonds are small whole numbers
            changes["node_values"] = dataset.node_values.astype(dtype, copy=False)
            if dataset.edge_values is not None:
                changes["edge_values"] = dataset.edge_values.astype(dtype, copy=False)
        if dataset.labels.ndim == 2:
            changes["labels"] = dataset.labels.astype(dtype, copy=False)
        if isinstance(dataset.task, Regression):
            changes["task"] = replace(dataset.task, scales=self.scales)
        return replace(dataset, **changes)

    def _with_features(self, problem: Problem) -> Dataset:
        """Fill in the features that come from tables."""
        dataset = problem.dataset
        if problem.nodes is None or problem.edges is None:
            return self._without_left_out(dataset)
        if self.nodes is None:
            raise ZooError("This checkpoint was not trained on tables of nodes. Fine-tune it on them with --init-from.")
        graphs = dataset.graphs
        if self.weighted and graphs.weights is None:
            problem.edges.table.column(getattr(problem.options, "weight", None) or "weight")
        if not self.weighted:
            graphs = without_weights(graphs)
        if problem.matrix is not None and self.projection is None:
            raise ZooError("This model was trained without a matrix of features. Leave out --features.")
        features = encode_columns(problem.nodes.table, self.nodes) if self.nodes else np.zeros((graphs.num_nodes, 0))
        if self.projection is not None:
            features = np.hstack([features, self.projection(problem.matrix)])
        return replace(
            dataset,
            graphs=graphs,
            node_values=features if features.shape[1] else dataset.stand_in_features(),
            categories=vocabulary_sizes(self.nodes),
            edge_values=encode_columns(problem.edges.table, self.edges) if self.edges else None,
            edge_categories=vocabulary_sizes(self.edges),
        )

    def _without_left_out(self, dataset: Dataset) -> Dataset:
        """Drop the unused columns of features that came as numbers. Without any features, the degrees stand in."""
        values = dataset.node_values
        if self.left_out:
            values = values[:, ~np.isin(np.arange(values.shape[1]), self.left_out)]
        return replace(dataset, node_values=values if values.shape[1] else dataset.stand_in_features())


def encode(problem: Problem, train: np.ndarray | None = None) -> tuple[Encoder, Dataset]:
    """Fit an encoder to the items `train`, by default those of the first split, and apply it."""
    items = problem.dataset.splits[0].train if train is None else train
    encoder = problem.stored_encoder or problem.dataset.memo.get(
        "encoder", (problem, digest(items)), lambda: Encoder.fit(problem, items), keeps=KEPT_ENCODERS
    )
    return encoder, encoder.transform(problem)


def _fit_projection(problem: Problem, is_training: np.ndarray) -> Projection | None:
    if problem.matrix is None:
        return None
    dataset = problem.dataset
    if dataset.task.level == "edge":  # whose labels say nothing of one node's words
        return Projection.fit(problem.matrix[is_training], np.zeros((is_training.sum(), 0)), problem.left_out)
    labels = dataset.labels if dataset.task.level == "node" else np.repeat(dataset.labels, dataset.graphs.sizes, 0)
    return Projection.fit(problem.matrix[is_training], dataset.task.truth(labels[is_training]), problem.left_out)


def _described(column: Column) -> dict[str, Any]:
    described = column.model_dump(mode="json", include={"name", "categories", "fill"})
    return described | {"marks_gaps": column.marks_missing}


def without_weights(graphs: PackedGraphs) -> PackedGraphs:
    if graphs.weights is None:
        return graphs
    graphs = replace(graphs, weights=None)
    return replace(graphs, symmetric=is_symmetric(graphs.matrix()))


def _has_large_offset(table: np.ndarray | None, is_training: np.ndarray) -> bool:
    if table is None or table.dtype.itemsize < 4 or table.dtype == np.float32 or not is_training.any():
        return False
    rows = np.flatnonzero(is_training)
    sample = np.ma.masked_invalid(table[rows[:: 1 + len(rows) // 100_000]].astype(np.float64))
    varies = sample.max(0) > sample.min(0)
    is_large = abs(sample.mean(0)) > MOST_OFFSET * sample.std(0)
    return bool((varies & is_large).filled(False).any())
