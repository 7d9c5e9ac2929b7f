"""The adapter of DGL graphs, which arrays and PyG's graphs are turned into as well."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import dgl
import numpy as np
import pandas as pd
import torch

from zoo.datasets.custom.adapters.arrays import Graphs, official_split_of
from zoo.datasets.custom.adapters.base import PART_WORDS, Adapter, Purpose, parts_from_masks
from zoo.datasets.custom.adapters.heterographs import OTHER_NAMES, edge_table, field_columns, usual_fields
from zoo.datasets.custom.files import Files, GraphTables
from zoo.datasets.custom.labels import MOST_NUMBERED_CLASSES
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.dataset import Dataset
from zoo.datasets.splits import Split, split_of
from zoo.datasets.tasks.base import Level, Task
from zoo.datasets.tasks.kinds import task_class
from zoo.graph.packed import PackedGraphs
from zoo.utils.console import listed
from zoo.utils.errors import ZooError

EXPECTED = (
    'a dataset\'s name, zoo.Files, a DGL graph with ndata["feat"] and ndata["label"], '
    "a sequence of graphs or of (graph, label), pandas tables, a NetworkX graph, PyG data, or (adjacency, x, y)"
)
MASK_NAMES = (("train_mask",), ("val_mask", "valid_mask"), ("test_mask",))
# The second is PyTorch's own mark for a label to ignore.
NO_LABEL = (-1, -100)


class DGLAdapter(Adapter):
    """Integer labels are classes (−1 for none), a matrix of integers is several labels, and floats are regressed."""

    def __init__(self, given: Graphs, options: CustomOptions, labelled: bool, purpose: Purpose) -> None:
        super().__init__(options, labelled, purpose)
        data, class_names, self.lists_edges, official_split = given
        self.official_split = official_split or official_split_of(data)
        if options.group or options.split_by == "scaffold":
            unused = "group" if options.group else "split_by"
            raise ZooError(f"data.{unused} is for tables. Give such graphs a train_mask and a val_mask instead.")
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

    @property
    def needs_tables(self) -> bool:
        """Whether it is for links, or is one graph whose nodes have times. Only tables are read so."""
        options, names = self.options, ("time", *OTHER_NAMES["time"])
        if options.finds_links or options.time:
            return True
        is_one_graph = len(self.graphs) == self.graphs[0].batch_size == 1 and self.paired_labels is None
        has_time = is_one_graph and any(name in self.graphs[0].ndata for name in names)
        return self.purpose.trains and has_time and "time" not in options.ignore

    def as_tables(self) -> Files:
        """Return the one graph as tables, with its nodes' numbers for their ids and their features as a matrix."""
        if len(self.graphs) > 1 or self.graphs[0].batch_size > 1:
            raise ZooError(
                "Links and times are for one graph. Join these with dgl.merge, or give one of them. In place of the "
                "parts from RandomLinkSplit, give the whole graph."
            )
        graph, options = self.graphs[0].cpu(), self.options
        of_nodes = usual_fields(graph.ndata, "the nodes", graph.num_nodes())
        of_edges = usual_fields(graph.edata, "the edges", graph.num_edges())
        trained = self.purpose.encoder
        has_features = "feat" in of_nodes and (trained is None or bool(trained.projections))
        features = _matrix(of_nodes["feat"].float()) if has_features else None
        if options.finds_links:
            of_nodes = {name: values for name, values in of_nodes.items() if name == "time"}
        nodes = pd.DataFrame({options.id: np.arange(graph.num_nodes()), **field_columns(of_nodes, "the nodes")})
        edges = edge_table(graph.edges(), of_edges, "the edges")
        edges = edges.rename(columns={"source": options.source, "target": options.target})
        return (Files if self.lists_edges else GraphTables)(nodes, edges, features=features)

    def has_labels(self) -> bool:
        return self.paired_labels is not None or all("label" in graph.ndata for graph in self.graphs)

    def infer_task(self) -> Task:
        level, labels = self._given_labels
        kind: str = self.options.task
        if kind == "auto" and labels.dtype.kind == "f":
            kind = "regression"
        elif kind == "auto":
            kind = "multilabel" if labels.shape[1] > 1 else "classification"
        if not task_class(kind).has_classes:
            return task_class(kind).of(level, labels.shape[1], self.options.metric)
        distinct = np.unique(labels[np.isfinite(labels)]).tolist()
        if distinct == [-1, 1] and not self.class_names:  # −1 cannot mean "no label" here, as one class would be left
            return task_class(kind).of(level, 2, self.options.metric, ("-1", "1"))
        classes = [int(value) for value in distinct if value >= 0]
        if len(classes) > max(MOST_NUMBERED_CLASSES, len(labels) / 2):
            raise ZooError(f"{len(classes):,} distinct labels cannot be learned as classes. For values, give floats.")
        count = max(classes, default=0) + 1
        counts_from_zero = 0 in classes and count <= 2 * len(classes)
        if len(classes) > 1 and not counts_from_zero:
            return task_class(kind).of(level, len(classes), self.options.metric, list(map(str, classes)))
        if count > 2 * MOST_NUMBERED_CLASSES and not counts_from_zero:
            raise ZooError(f"Every label is {count - 1:,}, so there is nothing to learn.")
        return task_class(kind).of(level, max(count, 2), self.options.metric, self.class_names)

    def problem(self, task: Task) -> CustomProblem:
        graphs = PackedGraphs.from_dgl(_joined(self.graphs))
        features = _field(self.graphs, "ndata", "feat")
        if self.labelled:
            labels = self._encode_labels(task)
        else:
            labels = task.no_labels(len(graphs) if task.level == "graph" else graphs.num_nodes)
        has_edge_features = any("feat" in graph.edata for graph in self.graphs)
        dataset = Dataset(
            graphs,
            features,
            labels,
            (),
            task,
            edge_values=_field(self.graphs, "edata", "feat") if has_edge_features else None,
            is_custom=True,
            diagnostics=self.diagnostics,
        )
        are_numbers = task.has_classes and not self.class_names
        values = tuple(int(name) for name in task.names if are_numbers and name.removeprefix("-").isdigit())
        problem = CustomProblem(dataset, options=self.options, class_values=values, lists_edges=self.lists_edges)
        return problem.with_splits(self._given_splits(dataset)) if self.labelled else problem

    def _given_splits(self, dataset: Dataset) -> tuple[Split, ...]:
        """Read the split that the dataset gives as OGB's do, or else those of the masks."""
        if self.official_split is not None:
            return (_listed_split(self.official_split, len(dataset.items)),)
        masks = {
            part: _field(self.graphs, "ndata", key)
            for part, keys in enumerate(MASK_NAMES)
            for key in keys
            if any(key in graph.ndata for graph in self.graphs)
        }
        return _masked_splits(masks, dataset) if masks else ()

    @cached_property
    def _given_labels(self) -> tuple[Level, np.ndarray]:
        """What the labels belong to, and their values as [nodes or graphs, targets].

        Labels beside the graphs belong to the nodes if there is one for each node, and several graphs differ in size.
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
        could_be_targets = len(sizes) > 1 and len(set(sizes)) == 1
        if not could_be_targets and [label.shape[:1] for label in labels] == [(size,) for size in sizes]:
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
        if task.has_classes:
            if values.shape[1] > 1 or (known % 1).any():
                raise ZooError("Classification takes one whole number per item as its label.")
            return self._encode_classes(values[:, 0], task)
        if values.shape[1] != task.out_dim:
            raise ZooError(f"The model has {task.out_dim} targets, but these labels have {values.shape[1]}.")
        if not task.is_continuous and not np.isin(known, (0, 1)).all():
            raise ZooError("Several integer labels per item must each be 0 or 1. Give floats for regression.")
        return values

    def _encode_classes(self, values: np.ndarray, task: Task) -> np.ndarray:
        are_numbers = all(name.removeprefix("-").isdigit() for name in task.class_names)
        classes = {float(name if are_numbers else number): number for number, name in enumerate(task.class_names)}
        distinct, positions = np.unique(values, return_inverse=True)
        others = [int(value) for value in distinct[~np.isnan(distinct)] if value not in classes]
        if others and others[-1] >= 0:
            raise ZooError(f"The label {others[-1]} is none of the model's classes, {listed(task.class_names)}.")
        if doubtful := [value for value in others if value not in NO_LABEL]:
            raise ZooError(
                f"The label {doubtful[0]} may be a class or none. Number the classes from 0, with −1 for none."
            )
        if others and (others != [-1] or task.level == "graph"):
            self.diagnostics.warn(
                f"{np.isin(values, others).sum():,} {task.level}s have the label {listed(list(map(str, others)))}, "
                "which means none. If that is a class, number the classes from 0."
            )
        return np.array([classes.get(value, -1) for value in distinct], np.int64)[positions]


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


def _masked_splits(masks: Mapping[int, np.ndarray], dataset: Dataset) -> tuple[Split, ...]:
    """Read the splits from the parts' masks, [nodes, splits]. A mask of one column holds for all splits."""
    count = max(mask.shape[1] for mask in masks.values())
    if any(mask.shape[1] not in (1, count) or not np.isin(mask, (0, 1)).all() for mask in masks.values()):
        raise ZooError("A mask holds true or false for each node, and all masks do so for the same number of splits.")
    splits = []
    for number in range(count):
        own = {part: mask[:, number % mask.shape[1]].astype(bool) for part, mask in masks.items()}
        if (np.count_nonzero(list(own.values()), axis=0) > 1).any():
            raise ZooError("A node is in more than one of train_mask, val_mask and test_mask.")
        parts = parts_from_masks(own)
        of_items = parts if dataset.is_one_graph else _parts_of_graphs(parts, dataset)
        if of_items is None:
            dataset.diagnostics.note(
                "The masks divide the nodes of a graph, so they are no split of the graphs' labels"
            )
            return ()
        splits.append(split_of(of_items))
    return tuple(splits)


def _parts_of_graphs(parts: np.ndarray, dataset: Dataset) -> np.ndarray | None:
    """Give each graph the part that its nodes are in. Masks that divide a graph say nothing of the graphs' labels."""
    graphs = dataset.graphs
    graph_of_node = np.repeat(np.arange(len(graphs)), graphs.sizes)
    of_graph = np.full(len(graphs), -1)
    np.maximum.at(of_graph, graph_of_node, parts)
    is_mixed = parts != of_graph[graph_of_node]
    if is_mixed.any() and dataset.task.level == "node":
        raise ZooError(
            f"Graph {graph_of_node[is_mixed.argmax()]}: its masks divide its nodes, but of several graphs, whole ones "
            "are split. Mask all of a graph's nodes alike, or join the graphs into one."
        )
    return None if is_mixed.any() else of_graph


def _listed_split(official: Any, count: int) -> Split:
    """Read what ``get_idx_split`` gives: the numbers of the nodes or graphs under each part's name."""
    parts = np.full(count, -1)
    part_of = {word: part for part, words in enumerate(PART_WORDS) for word in words}
    if not isinstance(official, Mapping) or "train" not in official:
        raise ZooError("get_idx_split must give a dictionary with the keys train, valid and test.")
    for name in (name for name in official if name in part_of):
        items = torch.as_tensor(official[name]).cpu().numpy().reshape(-1)
        items = np.flatnonzero(items) if items.dtype == bool else items.astype(np.int64)
        if ((items < 0) | (items >= count)).any() or (parts[items] >= 0).any():
            raise ZooError(
                f"get_idx_split lists under {name} a number outside 0 to {count - 1}, or one of another part."
            )
        parts[items] = part_of[name]
    return split_of(parts)
