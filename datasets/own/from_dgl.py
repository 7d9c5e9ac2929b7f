"""A user's DGL graphs as a dataset."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import dgl
import numpy as np
import torch

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset, Split
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.labels import Level, is_labelled, make_task
from zoo.datasets.own.reading import Trained, finished
from zoo.datasets.own.splits import new_splits, strata_of
from zoo.datasets.tasks.base import Task
from zoo.datasets.tasks.classification import Classification
from zoo.graph.packed import PackedGraphs
from zoo.storage.tables import Remarks
from zoo.system.console import listed

EXPECTED = (
    'a dataset\'s name, zoo.Files, a DGL graph with ndata["feat"] and ndata["label"], '
    "a sequence of graphs or of (graph, label), pandas tables, a NetworkX graph, PyG data, or (adjacency, x, y)"
)
MOST_CLASSES = 100_000


def from_dgl(data: Any, options: OwnOptions, trained: Trained | None = None, classes: Sequence[str] = ()) -> Dataset:
    """Integer labels are classes (−1 for none), a matrix of integers is several labels, and floats are regressed.

    `classes` names the numbers, if they stand for text.
    """
    if unused := options.changed("split_by", "group"):
        raise ZooError(f"data.{unused[0]} is for tables. Give such graphs a train_mask and a val_mask instead.")
    try:
        items = [data] if isinstance(data, dgl.DGLGraph) else [data[index] for index in range(len(data))]
    except (TypeError, KeyError) as error:
        raise ZooError(f"Expected {EXPECTED}, not {type(data).__name__}.") from error
    paired = bool(items) and all(isinstance(item, tuple | list) and len(item) == 2 for item in items)
    members = [item[0] for item in items] if paired else items
    if not members or not all(isinstance(member, dgl.DGLGraph) and member.is_homogeneous for member in members):
        raise ZooError(f"Expected {EXPECTED}, each with one type of node and edge.")
    graphs, remarks = PackedGraphs.from_dgl(_joined(members)), Remarks()
    features = _field(members, "ndata", "feat")

    if trained and not trained.reads_labels:
        task = trained.task
        labels = task.no_labels(len(graphs) if task.level == "graph" else graphs.num_nodes)
    else:
        level, given = _paired_labels(items) if paired else ("node", _field(members, "ndata", "label"))
        task = trained.task if trained else _task(level, given, options)
        if task.level != level:
            raise ZooError(f"The model predicts {task.level}s, but these labels belong to {level}s.")
        if classes:
            task = task if trained else replace(task, names=tuple(classes))
            if unseen := sorted(set(classes) - set(task.names)):
                raise ZooError(f"The label {unseen[0]} is none of the model's classes, {listed(task.names)}.")
        labels = (
            np.array([*map(task.names.index, classes), -1])[given[:, 0]] if classes else _encoded(given, task, remarks)
        )
    is_one_graph = len(graphs) == 1 and task.level == "node"
    if is_one_graph and "train_mask" in members[0].ndata:
        splits = _masked_splits(members[0])
    else:
        labelled = is_labelled(labels) if is_one_graph or task.level == "graph" else np.ones(len(graphs), bool)
        splits = new_splits(np.arange(len(labelled)), strata_of(labels, labelled), None, options)
    edge_values = _field(members, "edata", "feat") if any("feat" in member.edata for member in members) else None
    dataset = Dataset(graphs, features, labels, splits, task, edge_values=edge_values, remarks=remarks)
    names = [f"in column {index}" for index in range(features.shape[1])]
    return finished(dataset, options, trained, names, 'Remove it from ndata["feat"].')


def _joined(members: Sequence[Any]) -> Any:
    """One batch with only the fields that decide the structure. dgl.batch would want all fields and types alike."""
    if len(members) == 1:
        return members[0]
    starts = np.cumsum([0, *(member.num_nodes() for member in members)]).tolist()
    ends = torch.cat(
        [torch.stack(m.edges()).cpu().long() + start for m, start in zip(members, starts, strict=False)], 1
    )
    graph = dgl.graph(tuple(ends), num_nodes=starts[-1])
    graph.set_batch_num_nodes(torch.cat([member.batch_num_nodes().cpu().long() for member in members]))
    graph.set_batch_num_edges(torch.cat([member.batch_num_edges().cpu().long() for member in members]))
    for side, key in ("edata", "weight"), ("ndata", "marked"):
        if any(key in getattr(member, side) for member in members):
            getattr(graph, side)[key] = torch.from_numpy(_field(members, side, key))
    return graph


def _table(values: Any) -> np.ndarray:
    values = values.detach().cpu()
    values = values.to_dense() if values.is_sparse else values
    values = values.float() if values.dtype in (torch.bfloat16, torch.float16) else values
    return (values[:, None] if values.dim() == 1 else values.flatten(1)).numpy()


def _field(members: Sequence[Any], side: str, key: str) -> np.ndarray:
    """[nodes or edges of all graphs, width]. A graph without edges needs no field for them."""
    tables = {}
    for index, member in enumerate(members):
        if key in (fields := getattr(member, side)):
            tables[index] = _table(fields[key])
        elif side == "ndata" or member.num_edges():
            name = "The graph" if len(members) == 1 else f"Graph {index}"
            raise ZooError(f'{name} has no {side}["{key}"]; it has {list(fields)}.')
    return _stacked({index: table for index, table in tables.items() if len(table)} or tables, f'{side}["{key}"]')


def _stacked(tables: dict[int, np.ndarray], name: str) -> np.ndarray:
    width = int(np.bincount([table.shape[1] for table in tables.values()]).argmax())
    for index, table in tables.items():
        if table.shape[1] != width or table.dtype.kind == "c":
            found = (
                "is complex" if table.dtype.kind == "c" else f"has width {table.shape[1]}, and the others have {width}"
            )
            raise ZooError(f"Graph {index}: its {name} {found}. Give all graphs real values of one width.")
    return np.concatenate(list(tables.values())) if len(tables) > 1 else next(iter(tables.values()))


def _paired_labels(items: Sequence[Any]) -> tuple[Level, np.ndarray]:
    """The labels beside the graphs belong to the nodes if the graphs differ in size and each has one per node."""
    try:
        labels = [
            torch.as_tensor(np.asarray(label) if isinstance(label, float | list) else label) for _, label in items
        ]
    except (TypeError, RuntimeError, ValueError) as error:
        raise ZooError("A graph's label must be a number or a tensor. Number the classes from 0.") from error
    sizes = [graph.num_nodes() for graph, _ in items]
    by_node = len(set(sizes)) > 1 and [label.shape[:1] for label in labels] == [(size,) for size in sizes]
    tables = {index: _table(label if by_node else label.reshape(1, -1)) for index, label in enumerate(labels)}
    return "node" if by_node else "graph", _stacked(tables, "label")


def _task(level: Level, labels: np.ndarray, options: OwnOptions) -> Task:
    inferred = "regression" if labels.dtype.kind == "f" else "multilabel" if labels.shape[1] > 1 else "classification"
    if (kind := inferred if options.task == "auto" else options.task) != "classification":
        return make_task(kind, level, labels.shape[1], options.metric)
    distinct = np.unique(labels[np.isfinite(labels)]).tolist()
    if distinct == [-1, 1]:  # −1 cannot mean "no label" here, as one class would be left
        return make_task(kind, level, 2, options.metric, ("-1", "1"))
    if max(distinct, default=0) >= MOST_CLASSES:
        raise ZooError(
            f"Classes are numbered from 0, and the largest is {distinct[-1]:,}. Renumber them, or give floats."
        )
    return make_task(kind, level, max(int(max(distinct, default=0)) + 1, 2), options.metric)


def _encoded(labels: np.ndarray, task: Task, remarks: Remarks) -> np.ndarray:
    values = labels.astype(np.float64)
    known = values[~np.isnan(values)]
    if np.isinf(known).any():
        raise ZooError("A label is infinite. Replace it, or make it NaN for a missing one.")
    if not isinstance(task, Classification):
        if values.shape[1] != task.out_dim:
            raise ZooError(f"The model has {task.out_dim} targets, but these labels have {values.shape[1]}.")
        if task.kind == "multilabel" and not np.isin(known, (0, 1)).all():
            raise ZooError("Several integer labels per item must each be 0 or 1. Give floats for regression.")
        return values
    if labels.shape[1] > 1 or (known % 1).any():
        raise ZooError("Classification takes one whole number per item as its label.")
    numbered = all(name.removeprefix("-").isdigit() for name in task.class_names)
    classes = {float(name if numbered else number): number for number, name in enumerate(task.class_names)}
    others = [int(value) for value in np.unique(known) if value not in classes]
    if others and others[-1] >= 0:
        raise ZooError(f"The label {others[-1]} is none of the model's classes, {listed(task.class_names)}.")
    if others and (others != [-1] or task.level == "graph"):
        remarks.warnings.append(
            f"{np.isin(known, others).sum():,} {task.level}s have the label {listed(list(map(str, others)))}, which "
            "means none. If that is a class, number the classes from 0."
        )
    distinct, places = np.unique(values[:, 0], return_inverse=True)
    return np.array([classes.get(value, -1) for value in distinct], np.int64)[places]


def _masked_splits(graph: Any) -> tuple[Split, ...]:
    """Masks are [nodes], or [nodes, splits]."""
    if "val_mask" not in graph.ndata:
        raise ZooError('The graph has ndata["train_mask"] but no ndata["val_mask"], which picks the best epoch.')
    train, val = (_table(graph.ndata[f"{part}_mask"]).astype(bool) for part in ("train", "val"))
    test = _table(graph.ndata["test_mask"]).astype(bool) if "test_mask" in graph.ndata else np.zeros_like(train)
    if (train & val | train & test | val & test).any():
        raise ZooError("A node is in more than one of train_mask, val_mask and test_mask.")
    return tuple(Split(*map(np.flatnonzero, masks)) for masks in zip(train.T, val.T, test.T, strict=True))
