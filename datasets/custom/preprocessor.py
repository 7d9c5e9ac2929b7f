"""From a problem to the arrays that a model reads. All that is fitted comes from the training rows alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import Field, InstanceOf

from zoo.datasets.custom.bags import Side, bags_of
from zoo.datasets.custom.columns import Column, encode_columns, fit_columns, vocabulary_sizes
from zoo.datasets.custom.joined import JoinedTable
from zoo.datasets.custom.matrices import Projection
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.custom.times import Reading
from zoo.datasets.dataset import Dataset
from zoo.datasets.problem import Preprocessor, Problem
from zoo.graph.matrices import is_symmetric
from zoo.graph.packed import PackedGraphs
from zoo.utils.cache import digest
from zoo.utils.console import listed
from zoo.utils.errors import ZooError

# Single precision loses the differences among values whose size is more than this many times their deviation.
MOST_OFFSET = 1000


class CustomPreprocessor(Preprocessor):
    """The fitted preprocessing of one split or fold. A checkpoint carries it."""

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
    conditions: tuple[Column, ...] = ()
    """The columns beside the SMILES. Each atom gets those of its molecule."""
    tables: tuple[str, ...] = ()
    """The names of the types and the relations, if there are several."""
    reading: Reading = Reading()
    summaries: int = 0
    """The groups of each node's edges that models read a summary of."""
    projections: dict[str, InstanceOf[Projection]] = Field(default_factory=dict, exclude=True, repr=False)
    """Of each matrix and column of text, under a name such as ``nodes about``. A checkpoint holds their tensors."""

    @classmethod
    def fit(cls, problem: CustomProblem, train: np.ndarray) -> Self:
        """Fit to the items `train`: nodes of one graph, or graphs."""
        dataset = problem.dataset
        is_node, is_edge = dataset.training_masks(train)
        encoder = cls(left_out=problem.left_out)
        if problem.parents is not None:
            elements = tuple(np.unique(dataset.node_values[is_node, 0]).tolist())
            encoder = cls(elements=elements, conditions=_fit_conditions(problem, train))
        if problem.nodes and problem.edges:
            if not is_node.any():
                name = problem.nodes.table.name
                raise ZooError(f"{name} has no labelled row to train on. Check --label and the split column.")
            encoder = cls(
                nodes=fit_columns(*problem.nodes, is_node, problem.custom_options),
                edges=fit_columns(*problem.edges, is_edge, problem.custom_options),
                weighted=dataset.graphs.weights is not None,
                tables=_tables_of(dataset),
            )
            masks: dict[Side, np.ndarray] = {"nodes": is_node, "edges": is_edge}
            projections = {
                f"{side} {bag.name}": bag.fit(problem, is_training, side)
                for side, is_training in masks.items()
                for bag in bags_of(problem, side, getattr(encoder, side))
            }
            encoder = encoder.model_copy(update={"projections": projections})
        encoder = encoder.model_copy(
            update={"summaries": _count_summaries(problem, encoder), "reading": problem.reading}
        )
        dataset = encoder._with_features(problem)
        labels = dataset.labels_of(train)
        double = _has_large_offset(dataset.node_values, is_node) or _has_large_offset(dataset.edge_values, is_edge)
        if not dataset.task.is_continuous:
            return encoder.model_copy(update={"double": double})
        double = double or _has_large_offset(labels, np.ones(len(labels), bool))
        task = dataset.task.scaled_to(labels if double else labels.astype(np.float32))
        return encoder.model_copy(update={"double": double, "scales": getattr(task, "scales", ())})

    @classmethod
    def of(cls, preprocessor: Preprocessor) -> Self:
        """Return a checkpoint's preprocessor. A benchmark's becomes one that has fitted nothing."""
        return preprocessor if isinstance(preprocessor, cls) else cls()

    def tensors(self) -> dict[str, Any]:
        return {key: found for name, own in self.projections.items() for key, found in own.tensors(name).items()}

    def columns(self, side: str) -> Sequence[Column]:
        return getattr(self, side) or ()

    def reads_like(self, other: Preprocessor, side: str) -> bool:
        def meanings(own: Preprocessor) -> list[Any]:
            return [
                (column.name, column.categories, column.words, column.marks_missing, bool(column.dates))
                for column in own.columns(side)
            ]

        projections = [*self.projections.values(), *self.of(other).projections.values()]
        has_topics = side == "nodes" and any(len(found.words) for found in projections)
        return not has_topics and meanings(self) == meanings(other)

    def feature_sources(self, problem: CustomProblem) -> list[str]:
        """Name for each encoded feature of the nodes the column that it comes from. Degrees that stand in have none."""
        if self.nodes is None:
            return [str(index) for index in range(problem.dataset.node_values.shape[1]) if index not in self.left_out]
        return self._sources("nodes")

    @property
    def edge_sources(self) -> list[str]:
        """Name for each encoded feature of the edges the column that it comes from."""
        return self._sources("edges")

    @property
    def texts(self) -> list[str]:
        """The names of the columns of free text."""
        return [column.name for column in (*(self.nodes or ()), *self.edges) if column.words is not None]

    def projections_of(self, side: Side) -> dict[str, Projection]:
        """Return the projections of the nodes or the edges by their own names, in the order of their features."""
        keys = sorted(key for key in self.projections if key.startswith(f"{side} "))
        return {key.removeprefix(f"{side} "): self.projections[key] for key in keys}

    def _sources(self, side: Side) -> list[str]:
        """Name each feature's source, as ``matrix[3]``, ``about[great]`` for a word or ``about[]`` for a topic."""
        columns = getattr(self, side)
        names = [column.name for column in columns for _ in column.feature_names]
        words = {column.name: column.words for column in columns}
        for name, projection in self.projections_of(side).items():
            entries = words.get(name) or range(projection.width[0])
            names += [f"{name}[{'' if source is None else entries[source]}]" for source in projection.sources]
        return names

    def transform(self, problem: Problem) -> Dataset:
        """Encode the training data, or new data with the same columns."""
        return problem.dataset.memo.get("encoded", (self, problem), lambda: self._transform(CustomProblem.of(problem)))

    def digest(self, problem: CustomProblem) -> str:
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

    def _transform(self, problem: CustomProblem) -> Dataset:
        if not problem.dataset.is_custom:
            return problem.dataset
        dtype = np.float64 if self.double else np.float32
        dataset = self._with_features(problem, dtype)
        changes: dict[str, Any] = {"double": self.double, "summaries": self.summaries}
        if dataset.smiles is None:  # the features of atoms and bonds are small whole numbers
            changes["node_values"] = np.ascontiguousarray(dataset.node_values, dtype)
            if dataset.edge_values is not None:
                changes["edge_values"] = np.ascontiguousarray(dataset.edge_values, dtype)
        if dataset.labels.ndim == 2:
            changes["labels"] = dataset.labels.astype(dtype, copy=False)
        return replace(dataset, task=dataset.task.updated(scales=self.scales), **changes)

    def _with_features(self, problem: CustomProblem, dtype: type = np.float64) -> Dataset:
        """Fill in the features that come from tables."""
        dataset = problem.dataset
        if problem.nodes is None or problem.edges is None:
            return self._with_conditions(problem) if self.conditions else self._without_left_out(dataset)
        if self.nodes is None:
            raise ZooError("This checkpoint was not trained on tables of nodes. Fine-tune it on them with --init-from.")
        graphs = dataset.graphs
        if self.weighted and graphs.weights is None:
            problem.edges.table.column(getattr(problem.options, "weight", None) or "weight")
        if not self.weighted:
            graphs = without_weights(graphs)
        if _tables_of(dataset) != self.tables:
            had, has = (listed(names, 30) or "one table of each" for names in (self.tables, _tables_of(dataset)))
            raise ZooError(f"This model was trained on {had}, and this data has {has}. Give the same tables.")
        features, column_types = self._encoded(problem, "nodes", dtype), None
        if isinstance(problem.nodes.table, JoinedTable) and features.shape[1]:
            column_types = np.array(list(map(problem.nodes.table.kind_of, self._sources("nodes"))))
        return replace(
            dataset,
            graphs=graphs,
            node_values=features if features.shape[1] else dataset.stand_in_features(),
            categories=vocabulary_sizes(self.nodes),
            column_types=column_types,
            edge_values=self._encoded(problem, "edges", dtype) if self.edges else None,
            edge_categories=vocabulary_sizes(self.edges),
        )

    def _encoded(self, problem: CustomProblem, side: Side, dtype: type) -> np.ndarray:
        columns, projections = getattr(self, side), self.projections_of(side)
        features = encode_columns(getattr(problem, side).table, columns, dtype)
        bags = {bag.name: bag for bag in bags_of(problem, side, columns)}
        if set(bags) - set(projections):
            raise ZooError("This model was trained without such a matrix of features. Leave out --features.")
        if set(projections) - set(bags):
            raise ZooError("This model was trained with a matrix of features. Give that of this data with --features.")
        projected = [bags[name].part.spread(found(bags[name].matrix), 0) for name, found in projections.items()]
        return np.hstack([features, *projected]) if projected else features

    def _with_conditions(self, problem: CustomProblem) -> Dataset:
        dataset = problem.dataset
        if problem.conditions is None:
            raise ZooError(f"This model reads {listed([column.name for column in self.conditions])} beside a SMILES.")
        values = encode_columns(problem.conditions.table, self.conditions).repeat(dataset.graphs.sizes, 0)
        return replace(
            dataset,
            node_values=np.hstack([dataset.node_values, values], dtype=np.float32),
            categories=(*dataset.categories, *vocabulary_sizes(self.conditions)),
        )

    def _without_left_out(self, dataset: Dataset) -> Dataset:
        """Drop the unused columns of features that came as numbers. Without any features, the degrees stand in."""
        values = dataset.node_values
        if self.left_out:
            values = values[:, ~np.isin(np.arange(values.shape[1]), self.left_out)]
        return replace(dataset, node_values=values if values.shape[1] else dataset.stand_in_features())


def _tables_of(dataset: Dataset) -> tuple[str, ...]:
    types = dataset.graphs.types
    return () if types is None else (*types.schema.types, *(relation.name for relation in types.schema.relations))


def _count_summaries(problem: CustomProblem, encoder: CustomPreprocessor) -> int:
    dataset = problem.dataset
    if dataset.graphs.types is not None:
        return dataset.graphs.types.schema.slots
    has_columns = dataset.edge_values is not None or encoder.edges
    if dataset.smiles is not None or dataset.task.level == "edge" or not has_columns:  # an edge's row has its own
        return 0
    return 1 if getattr(problem.options, "directed", None) is False else 2


def _fit_conditions(problem: CustomProblem, train: np.ndarray) -> tuple[Column, ...]:
    """Fit the columns beside the SMILES. Models of molecules scale nothing, so the numbers are standardised here."""
    if problem.conditions is None:
        return ()
    table, columns = problem.conditions.table, []
    for column in fit_columns(*problem.conditions, np.isin(problem.dataset.items, train), problem.custom_options):
        deviation = None if column.categories else float(np.nanstd(column.values(table)[train])) or 1.0
        columns.append(column.model_copy(update={"deviation": deviation}))
    return tuple(columns)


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
    sample = np.ma.masked_invalid(table[rows[:: 1 + len(rows) // 100_000]].astype(np.float64, copy=False), copy=False)
    varies = sample.max(0) > sample.min(0)
    is_large = abs(sample.mean(0)) > MOST_OFFSET * sample.std(0)
    return bool((varies & is_large).filled(False).any())
