"""Graphs, features, labels and splits as arrays, ready for a model."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from zoo.datasets.diagnostics import Diagnostics
from zoo.datasets.splits import Split
from zoo.datasets.tasks.base import Task
from zoo.graph.kernels.containers import TensorContainer
from zoo.graph.matrices import ranges
from zoo.graph.packed import PackedGraphs
from zoo.graph.spreading import LabelWalks
from zoo.utils.cache import Arrays, Memo, digest
from zoo.utils.console import counted
from zoo.utils.errors import ZooError
from zoo.utils.signature import Signature

CHUNK_ROWS = 65_536


class Examples(NamedTuple):
    inputs: dict[str, Tensor]
    """The model's arguments after the graph."""
    targets: Any


class GraphBatch(NamedTuple):
    graph: Any
    x: Tensor
    y: Any
    edge_features: Tensor | None


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(torch.utils.data.Dataset):
    """Users read ``graph``, ``x``, ``y``, ``edge_features``, ``splits`` and ``metric``, and call ``batch(ids)``.

    ``data[i]`` is graph i, with ``ndata["feat"]`` and perhaps ``edata["feat"]``, and its labels.
    """

    graphs: PackedGraphs
    node_values: np.ndarray
    labels: np.ndarray
    splits: tuple[Split, ...]
    task: Task
    categories: tuple[int, ...] = ()
    edge_values: np.ndarray | None = None
    edge_categories: tuple[int, ...] = ()
    column_types: np.ndarray | None = None
    """Where the nodes have several types, the one that each column of `node_values` describes, or −1 for all."""
    summaries: int = 0
    """The groups of each node's edges that models read a summary of."""
    symbols: int = 0
    """If not 0, `node_values` holds one symbol per node, and the features are its one-hot form."""
    protocol_changes: tuple[str, ...] = ()
    """How this data differs from the official benchmark, which makes its scores incomparable."""
    is_custom: bool = False
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    double: bool = False
    """Whether features or targets have so large an offset that they stay in double precision until they are scaled."""
    smiles: np.ndarray | None = None
    """Each graph's SMILES, if the graphs are molecules."""
    groups: np.ndarray | None = None
    """For each node or graph that is split, a number that it shares with those that must be in its part."""
    times: np.ndarray | None = None
    """For each item that is split, when it came to be."""
    subsets: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Named nodes or graphs, of which those in a test part get a score of their own."""
    official_validation: bool = True
    """False if the validation part did not come with the data but was drawn here, so that folds may replace it."""
    row_ids: Mapping[str, np.ndarray] | None = None
    """The user's own columns that name each row of `labels`."""
    memo: Memo = field(default_factory=Memo)
    """Spectra, fingerprints and the like, which the copies of this dataset for different splits share."""

    has_context: ClassVar[bool] = False
    """Whether each example may read only a part of the graph, as a held-out link or a node in time does."""

    @classmethod
    def packed(cls, arrays: Arrays, /, splits: tuple[Split, ...], task: Task, symmetric: bool, **fields: Any) -> Self:
        graphs = PackedGraphs.from_arrays(arrays, symmetric)
        return cls(
            graphs,
            arrays["node_values"],
            arrays["labels"],
            splits,
            task,
            edge_values=arrays.get("edge_values"),
            **fields,
        )

    def as_tensor(self, array: np.ndarray) -> Tensor:
        """Convert a compactly stored array to the floats or int64 that models and losses take."""
        floats = np.float64 if self.double else np.float32
        return torch.from_numpy(array.astype(floats if array.dtype.kind == "f" else np.int64, copy=False))

    @property
    def warnings(self) -> list[str]:
        return list(self.diagnostics.warnings)

    def constant_score(self, split: Split, part: np.ndarray) -> float | None:
        """Score the best constant answer on a `part`.

        It is fitted to the training labels, or without any to its own.
        """
        labels = self.labels_of(part)
        known = self.labels_of(split.train) if len(split.train) else labels
        if not len(labels):
            return None
        outputs = np.repeat(self.task.constant_answer(known)[None], len(labels), 0)
        return self.task.scores({"labels": labels, "outputs": outputs})[self.metric]

    def with_protocol_changes(self, *changes: str) -> Self:
        return replace(self, protocol_changes=tuple(dict.fromkeys([*self.protocol_changes, *changes])))

    def without_labels_outside(self, items: np.ndarray) -> Self:
        """Return a copy in which only these nodes or graphs have labels."""
        rows = self.label_rows(items)
        missing = -1 if self.labels.ndim == 1 else np.nan
        labels = np.full(self.labels.shape, missing, np.result_type(self.labels.dtype, np.int8, missing))
        labels[rows] = self.labels[rows]
        return replace(self, labels=labels)

    def observing(self, items: np.ndarray) -> Self:
        """Return the data for a model that reads labels and may observe only these items."""
        return self.without_labels_outside(items)

    def for_training(self, train: np.ndarray, seed: int) -> Self:
        """Return what a baseline learns the items `train` from."""
        return self

    def for_scoring(self, splits: Sequence[Split]) -> Self:
        """Return what the held-out parts of these splits are scored on."""
        return self

    def weights_of(self, rows: np.ndarray) -> np.ndarray | None:
        """Return the weights of some rows of `labels` in the loss, or None if they all count alike."""
        return None

    def __len__(self) -> int:
        return len(self.graphs)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        graph, x, y, edge_features = self.batch([range(len(self))[index]])
        graph.ndata["feat"] = x.clone()
        if edge_features is not None:
            graph.edata["feat"] = edge_features.clone()
        return graph, y if self.task.level == "node" or isinstance(y, TensorContainer) else y[0]

    def __repr__(self) -> str:
        return (
            f"{counted(len(self), 'graph')}, {self.graphs.num_nodes:,} nodes, {self.graphs.edge_counts.sum():,} edges"
        )

    @property
    def is_one_graph(self) -> bool:
        return len(self) == 1 and self.task.level == "node"

    @property
    def items(self) -> np.ndarray:
        """The numbers of all that a split divides: the nodes of one graph, or else the graphs."""
        return np.arange(self.graphs.num_nodes if self.is_one_graph else len(self))

    @property
    def item_name(self) -> str:
        return "node" if self.is_one_graph else "graph"

    @property
    def item_index(self) -> np.ndarray:
        """The item that each row of `labels` belongs to."""
        by_node = self.task.level == "node" and not self.is_one_graph
        return np.repeat(self.items, self.graphs.sizes) if by_node else self.items

    @property
    def metric(self) -> str:
        return self.task.metric

    @property
    def signature(self) -> Signature:
        types = self.graphs.types
        return Signature(
            in_dim=self.symbols or self.node_values.shape[1],
            out_dim=self.task.out_dim,
            level=self.task.level,
            categories=self.categories,
            edge_dim=0 if self.edge_values is None else self.edge_values.shape[1],
            edge_categories=self.edge_categories,
            slots=types.schema.slots if types else 0,
            label_paths=len(types.schema.label_paths) if types and self.is_one_graph else 1,
            summaries=self.summaries,
            marked=self.graphs.marked is not None,
            signed=not self.task.has_classes,
            any_units=self.task.any_units,
            double=self.double,
        )

    @property
    def model_signature(self) -> Signature:
        """The `signature` that a model is built for. It differs where examples have features from their context."""
        return self.signature

    @cached_property
    def graph(self) -> Any:
        """The DGL graph; for a collection, the batch of all its graphs."""
        return self.graphs.to_dgl()

    @property
    def x(self) -> Tensor:
        return self.features(slice(None))

    @property
    def y(self) -> Any:
        return self.targets(np.arange(len(self)))

    @property
    def edge_features(self) -> Tensor | None:
        return None if self.edge_values is None else self.as_tensor(self.edge_values)

    def batch(self, ids: Iterable[int]) -> GraphBatch:
        """Join some graphs of a collection into one DGL batch, with their features and labels."""
        chosen = np.fromiter(ids, np.int64)
        inputs = self.inputs(chosen)
        return GraphBatch(
            self.graphs.take(chosen).to_dgl(), inputs["x"], self.targets(chosen), inputs.get("edge_features")
        )

    def to_dgl(self, transform: Callable[[Any], Any] | None = None) -> Any:
        """Return it as a ``DGLDataset`` with DGL's usual fields. `transform` is applied to each graph that is taken."""
        from zoo.datasets.dgl_dataset import ZooDataset  # imports DGL

        if self.has_context:
            raise ZooError(
                "Links, labels of edges and nodes in time have no DGLDataset, as each reads its own snapshot."
            )
        return ZooDataset(self, transform)

    def ids(self) -> dict[str, np.ndarray]:
        """Return the columns that name each node or graph that gets a prediction."""
        if self.row_ids is not None:
            return dict(self.row_ids)
        return {"id": np.arange(self.graphs.num_nodes if self.task.level == "node" else len(self))}

    def features(self, rows: np.ndarray | slice) -> Tensor:
        values = self.node_values[rows]
        return self.as_tensor(np.eye(self.symbols, dtype=np.float32)[values] if self.symbols else values)

    def edge_rows(self, rows: np.ndarray | slice) -> Tensor:
        assert self.edge_values is not None
        return self.as_tensor(self.edge_values[rows])

    def inputs(self, ids: np.ndarray) -> dict[str, Tensor]:
        inputs = {"x": self.features(self.graphs.node_rows(ids))}
        if self.edge_values is not None:
            inputs["edge_features"] = self.edge_rows(self.graphs.edge_rows(ids))
        return inputs

    def targets(self, ids: np.ndarray) -> Any:
        return self.as_tensor(self.labels[self.graphs.node_rows(ids) if self.task.level == "node" else ids])

    def training_examples(self, ids: np.ndarray, rng: np.random.Generator) -> Examples:
        return Examples(self.inputs(ids), self.targets(ids))

    def evaluation_batches(self, ids: np.ndarray, batch_size: int) -> list[np.ndarray]:
        return [ids[start : start + batch_size] for start in range(0, len(ids), batch_size)]

    def evaluation_examples(self, ids: np.ndarray) -> list[Examples]:
        """List the inputs and targets of the forward passes that score the graphs `ids`."""
        return [Examples(self.inputs(ids), self.targets(ids))]

    def training_rows(self, split: Split, whole_graph: bool) -> dict[str, Iterable[np.ndarray]]:
        """Return lazy chunks of the rows that feature scaling is fitted to.

        `whole_graph` takes all nodes of one graph.
        """
        if self.column_types is not None:
            return self._masked_rows(*self.training_masks(split.train))
        if self.is_one_graph:
            nodes = np.arange(self.graphs.num_nodes) if whole_graph else split.train
            features = (
                self.features(nodes[start : start + CHUNK_ROWS]).numpy() for start in range(0, len(nodes), CHUNK_ROWS)
            )
            return {"features": features, "edges": [] if self.edge_values is None else [self.edge_values]}

        def chunks(name: str) -> Iterator[np.ndarray]:
            step = max(1, CHUNK_ROWS // int(self.graphs.sizes.max()))
            for start in range(0, len(split.train), step):
                yield self.inputs(split.train[start : start + step])[name].numpy()

        return {"features": chunks("x"), "edges": chunks("edge_features")}

    def _masked_rows(self, is_node: np.ndarray, is_edge: np.ndarray) -> dict[str, Iterable[np.ndarray]]:
        """Return the `training_rows` of these masks. A column of one type has values of that type's nodes alone."""
        edges = [] if self.edge_values is None else [self.edge_values[is_edge]]
        if self.graphs.types is None or self.column_types is None:
            return {"features": [self.node_values[is_node]], "edges": edges}
        types, count = self.graphs.types.of_nodes, min(CHUNK_ROWS, is_node.sum())
        features = np.zeros((count, len(self.column_types)), self.node_values.dtype)
        for kind in np.unique(types[is_node]):
            rows, columns = np.flatnonzero(is_node & (types == kind)), np.flatnonzero(self.column_types == kind)
            features[:, columns] = self.node_values[np.ix_(rows[np.arange(count) * len(rows) // count], columns)]
        return {"features": [features], "edges": edges}

    def columns_of(self, kind: int) -> tuple[np.ndarray, tuple[int, ...]]:
        """Return the columns of `node_values` that describe the nodes of one type, and their `categories`."""
        columns = np.arange(self.node_values.shape[1])
        if self.column_types is not None:
            columns = columns[self.column_types == kind]
        return columns, tuple(self.categories[column] for column in columns if column < len(self.categories))

    @property
    def is_predicted(self) -> np.ndarray:
        """Marks the items of the type or the relation that is predicted. The others only describe those."""
        types = self.graphs.types
        if types is None or self.item_name == "graph":
            return np.ones(len(self.items), bool)
        return (types.of_nodes if self.item_name == "node" else types.of_edges) == types.schema.predicted

    def split(self, number: int) -> Split:
        if not 0 <= number < len(self.splits):
            choices = f"the splits 0 to {len(self.splits) - 1}" if len(self.splits) > 1 else "only split 0"
            raise ZooError(f"There is no split {number}: this dataset has {choices}.")
        return self.splits[number]

    def test_parts(self, split: Split) -> dict[str, np.ndarray]:
        return {"test": split.test} | {
            f"test-{name}": part for name, ids in self.subsets.items() if len(part := np.intersect1d(ids, split.test))
        }

    def label_rows(self, part: np.ndarray) -> np.ndarray:
        """Return the rows of `labels` that belong to a part of a split."""
        by_node = self.task.level == "node" and not self.is_one_graph
        return ranges(self.graphs.node_starts[part], self.graphs.sizes[part]) if by_node else part

    def nodes_of(self, part: np.ndarray) -> np.ndarray | slice:
        """Return the nodes that belong to a part of a split."""
        return part if self.is_one_graph else self.graphs.node_rows(part)

    def training_masks(self, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mark the nodes of the items `train` and of the types without labels, and the edges that leave them."""
        is_node = ~self.is_predicted
        is_node[train] = True
        if not self.is_one_graph:
            is_node = np.repeat(is_node, self.graphs.sizes)
        return is_node, is_node[self.graphs.edges()[0]]

    def stand_in_features(self) -> np.ndarray:
        """Return log(1 + out-degree) and log(1 + in-degree), for nodes that have no features."""
        counts = [np.bincount(end, minlength=self.graphs.num_nodes) for end in self.graphs.edges()]
        return np.log1p(np.column_stack(counts)).astype(np.float32)

    def assign_folds(self, rows: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
        """Draw a fold for each of these rows of `labels`. The rows of a graph or a group share theirs."""
        items = self.item_index[rows]
        codes, distinct = pd.factorize(items if self.groups is None else self.groups[items])
        return rng.permutation(len(distinct))[codes] % folds

    @property
    def walk(self) -> LabelWalks:
        return self.memo.get("walk", self.graphs, lambda: LabelWalks(self.graphs))

    def labels_of(self, part: np.ndarray) -> np.ndarray:
        return self.labels[self.label_rows(part)]

    def digest(self) -> str:
        """Hash the graphs, the features, the labels and the splits."""
        splits = (part for split in self.splits for part in split)
        values = self.node_values, self.edge_values, self.labels, self.graphs.marked
        types = (repr(self.graphs.types.schema), *self.graphs.types[1:]) if self.graphs.types else ()
        return digest(*self.graphs.content(), *values, *splits, self.metric, *types)

    def check(self) -> None:
        """Name what would otherwise turn into a NaN loss or an index error, far from its cause."""
        for name, values in (("node features", self.node_values), ("edge features", self.edge_values)):
            if values is None or values.dtype.kind != "f":
                continue
            for start in range(0, len(values), CHUNK_ROWS):
                if not (finite := np.isfinite(values[start : start + CHUNK_ROWS])).all():
                    row, column = np.argwhere(~finite)[0]
                    found = f"{values[start + row, column]} in row {start + row}, column {column}"
                    raise ZooError(f"The {name} hold {found}. Replace or remove such values.")
