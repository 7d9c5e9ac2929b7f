"""The adapter of DGL graphs, which arrays and PyG's graphs are turned into as well."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import dgl
import numpy as np
import torch

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset, Split
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.adapters.base import Adapter
from zoo.datasets.own.labels import Level, make_task
from zoo.datasets.problem import Problem
from zoo.datasets.tasks.base import Task
from zoo.datasets.tasks.classification import Classification
from zoo.graph.packed import PackedGraphs
from zoo.system.console import listed

EXPECTED = (
    'a dataset\'s name, zoo.Files, a DGL graph with ndata["feat"] and ndata["label"], '
    "a sequence of graphs or of (graph, label), pandas tables, a NetworkX graph, PyG data, or (adjacency, x, y)"
)
MOST_CLASSES = 100_000


class DGLAdapter(Adapter):
    """Integer labels are classes (−1 for none), a matrix of integers is several labels, and floats are regressed.

    `class_names` names the numbers, if they stand for text.
    """

    def __init__(self, data: Any, class_names: Sequence[str], options: OwnOptions, labelled: bool) -> None:
        super().__init__(options, labelled)
        if unused := options.changed("split_by", "group"):
            raise ZooError(f"data.{unused[0]} is for tables. Give such graphs a train_mask and a val_mask instead.")
        try:
            items = [data] if isinstance(data, dgl.DGLGraph) else [data[index] for index in range(len(data))]
        except (TypeError, KeyError) as error:
            raise ZooError(f"Expected {EXPECTED}, not {type(data).__name__}.") from error
        are_pairs = all(isinstance(item, tuple | list) and len(item) == 2 for item in items)
        self.graphs = [item[0] for item in items] if are_pairs else items
        self.paired_labels = [item[1] for item in items] if are_pairs else None
        self.class_names = tuple(class_names)
        if not items or not all(isinstance(graph, dgl.DGLGraph) and graph.is_homogeneous for graph in self.graphs):
            raise ZooError(f"Expected {EXPECTED}, each with one type of node and edge.")

    def infer_task(self) -> Task:
        level, labels = self._given_labels
        kind: str = self.options.task
        if kind == "auto" and labels.dtype.kind == "f":
            kind = "regression"
        elif kind == "auto":
            kind = "multilabel" if labels.shape[1] > 1 else "classification"
        if kind != "classification":
            return make_task(kind, level, labels.shape[1], self.options.metric)
        distinct = np.unique(labels[np.isfinite(labels)]).tolist()
        if distinct == [-1, 1] and not self.class_names:  # −1 cannot mean "no label" here, as one class would be left
            return make_task(kind, level, 2, self.options.metric, ("-1", "1"))
        largest = int(max(distinct, default=0))
        if largest >= MOST_CLASSES:
            raise ZooError(
                f"Classes are numbered from 0, and the largest is {largest:,}. Renumber them, or give floats."
            )
        return replace(make_task(kind, level, max(largest + 1, 2), self.options.metric), names=self.class_names)

    def problem(self, task: Task) -> Problem:
        graphs = PackedGraphs.from_dgl(_joined(self.graphs))
        features = _field(self.graphs, "ndata", "feat")
        if self.labelled:
            labels = self._encode_labels(task)
        else:
            labels = task.no_labels(len(graphs) if task.level == "graph" else graphs.num_nodes)
        has_masks = len(graphs) == 1 and task.level == "node" and "train_mask" in self.graphs[0].ndata
        has_edge_features = any("feat" in graph.edata for graph in self.graphs)
        dataset = Dataset(
            graphs,
            features,
            labels,
            _masked_splits(self.graphs[0]) if has_masks else (),
            task,
            edge_values=_field(self.graphs, "edata", "feat") if has_edge_features else None,
            is_own=True,
            diagnostics=self.diagnostics,
        )
        return Problem(dataset, options=self.options)

    @cached_property
    def _given_labels(self) -> tuple[Level, np.ndarray]:
        """What the labels belong to, and their values as [nodes or graphs, targets].

        Labels beside the graphs belong to the nodes if the graphs differ in size and each has one label per node.
        """
        if self.paired_labels is None:
            return "node", _field(self.graphs, "ndata", "label")
        try:
            labels = [
                torch.as_tensor(np.asarray(label) if isinstance(label, float | list) else label)
                for label in self.paired_labels
            ]
        except (TypeError, RuntimeError, ValueError) as error:
            raise ZooError("A graph's label must be a number or a tensor. Number the classes from 0.") from error
        sizes = [graph.num_nodes() for graph in self.graphs]
        if len(set(sizes)) > 1 and [label.shape[:1] for label in labels] == [(size,) for size in sizes]:
            return "node", _stacked(dict(enumerate(map(_matrix, labels))), "label")
        return "graph", _stacked({index: _matrix(label.reshape(1, -1)) for index, label in enumerate(labels)}, "label")

    def _encode_labels(self, task: Task) -> np.ndarray:
        level, given = self._given_labels
        if task.level != level:
            raise ZooError(f"The model predicts {task.level}s, but these labels belong to {level}s.")
        if self.class_names:
            if unseen := sorted(set(self.class_names) - set(task.names)):
                raise ZooError(f"The label {unseen[0]} is none of the model's classes, {listed(task.names)}.")
            return np.array([*map(task.names.index, self.class_names), -1])[given[:, 0]]
        values = given.astype(np.float64)
        known = values[~np.isnan(values)]
        if np.isinf(known).any():
            raise ZooError("A label is infinite. Replace it, or make it NaN for a missing one.")
        if isinstance(task, Classification):
            if values.shape[1] > 1 or (known % 1).any():
                raise ZooError("Classification takes one whole number per item as its label.")
            return self._encode_classes(values[:, 0], task)
        if values.shape[1] != task.out_dim:
            raise ZooError(f"The model has {task.out_dim} targets, but these labels have {values.shape[1]}.")
        if task.kind == "multilabel" and not np.isin(known, (0, 1)).all():
            raise ZooError("Several integer labels per item must each be 0 or 1. Give floats for regression.")
        return values

    def _encode_classes(self, values: np.ndarray, task: Classification) -> np.ndarray:
        are_numbers = all(name.removeprefix("-").isdigit() for name in task.class_names)
        classes = {float(name if are_numbers else number): number for number, name in enumerate(task.class_names)}
        distinct, places = np.unique(values, return_inverse=True)
        others = [int(value) for value in distinct[~np.isnan(distinct)] if value not in classes]
        if others and others[-1] >= 0:
            raise ZooError(f"The label {others[-1]} is none of the model's classes, {listed(task.class_names)}.")
        if others and (others != [-1] or task.level == "graph"):
            self.diagnostics.warn(
                f"{np.isin(values, others).sum():,} {task.level}s have the label {listed(list(map(str, others)))}, "
                "which means none. If that is a class, number the classes from 0."
            )
        return np.array([classes.get(value, -1) for value in distinct], np.int64)[places]


def _joined(graphs: Sequence[Any]) -> Any:
    """Batch graphs with only the fields that decide the structure. dgl.batch would want all fields and types alike."""
    if len(graphs) == 1:
        return graphs[0]
    starts = np.cumsum([0, *(graph.num_nodes() for graph in graphs)]).tolist()
    ends = [torch.stack(graph.edges()).cpu().long() + start for graph, start in zip(graphs, starts[:-1], strict=True)]
    batch = dgl.graph(tuple(torch.cat(ends, 1)), num_nodes=starts[-1])
    batch.set_batch_num_nodes(torch.cat([graph.batch_num_nodes().cpu().long() for graph in graphs]))
    batch.set_batch_num_edges(torch.cat([graph.batch_num_edges().cpu().long() for graph in graphs]))
    for side, key in ("edata", "weight"), ("ndata", "marked"):
        if any(key in getattr(graph, side) for graph in graphs):
            getattr(batch, side)[key] = torch.from_numpy(_field(graphs, side, key))
    return batch


def _matrix(values: torch.Tensor) -> np.ndarray:
    """Return a tensor of any layout and device as an array of [rows, width]."""
    values = values.detach().cpu().to_dense()
    if values.dtype in (torch.bfloat16, torch.float16):
        values = values.float()
    return (values[:, None] if values.dim() == 1 else values.flatten(1)).numpy()


def _field(graphs: Sequence[Any], side: str, key: str) -> np.ndarray:
    """Join a field of all graphs, [nodes or edges, width]. A graph without edges needs no field for them."""
    matrices = {}
    for index, graph in enumerate(graphs):
        fields = getattr(graph, side)
        if key in fields:
            matrices[index] = _matrix(fields[key])
        elif side == "ndata" or graph.num_edges():
            name = "The graph" if len(graphs) == 1 else f"Graph {index}"
            raise ZooError(f'{name} has no {side}["{key}"]; it has {list(fields)}.')
    filled = {index: matrix for index, matrix in matrices.items() if len(matrix)}
    return _stacked(filled or matrices, f'{side}["{key}"]')


def _stacked(matrices: dict[int, np.ndarray], name: str) -> np.ndarray:
    """Join the graphs' matrices, and name the first graph whose matrix does not fit the others."""
    width = int(np.bincount([matrix.shape[1] for matrix in matrices.values()]).argmax())
    hint = "Give all graphs real values of one width."
    for index, matrix in matrices.items():
        if matrix.dtype.kind == "c":
            raise ZooError(f"Graph {index}: its {name} is complex. {hint}")
        if matrix.shape[1] != width:
            raise ZooError(
                f"Graph {index}: its {name} has width {matrix.shape[1]}, and the others have {width}. {hint}"
            )
    return np.concatenate(list(matrices.values())) if len(matrices) > 1 else next(iter(matrices.values()))


def _masked_splits(graph: Any) -> tuple[Split, ...]:
    """Read the splits from masks of the shape [nodes] or [nodes, splits]."""
    if "val_mask" not in graph.ndata:
        raise ZooError('The graph has ndata["train_mask"] but no ndata["val_mask"], which picks the best epoch.')
    train, val = (_matrix(graph.ndata[f"{part}_mask"]).astype(bool) for part in ("train", "val"))
    test = _matrix(graph.ndata["test_mask"]).astype(bool) if "test_mask" in graph.ndata else np.zeros_like(train)
    if (train & val | train & test | val & test).any():
        raise ZooError("A node is in more than one of train_mask, val_mask and test_mask.")
    return tuple(Split(*map(np.flatnonzero, masks)) for masks in zip(train.T, val.T, test.T, strict=True))
