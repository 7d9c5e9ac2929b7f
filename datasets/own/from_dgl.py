"""A user's DGL graphs as a dataset."""

from typing import Any

import dgl
import numpy as np
import torch

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset, Split
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.labels import Level, is_labelled, make_task
from zoo.datasets.own.reading import Trained
from zoo.datasets.own.splits import seeded_parts, split_of, strata_of
from zoo.datasets.tasks.base import Task
from zoo.graph.packed import PackedGraphs

EXPECTED = (
    'a dataset\'s name, zoo.Files, a DGL graph with ndata["feat"] and ndata["label"], '
    "or a sequence of graphs or of (graph, label)"
)


def from_dgl(data: Any, options: OwnOptions, trained: Trained | None = None) -> Dataset:
    """Integer labels are classes (−1 for none), a matrix of integers is several labels, and floats are regressed."""
    try:
        items = [data] if isinstance(data, dgl.DGLGraph) else [data[index] for index in range(len(data))]
    except (TypeError, KeyError) as error:
        raise ZooError(f"Expected {EXPECTED}, not {type(data).__name__}.") from error
    by_graph = bool(items) and all(isinstance(item, tuple | list) and len(item) == 2 for item in items)
    members = [item[0] for item in items] if by_graph else items
    if not members or not all(isinstance(member, dgl.DGLGraph) for member in members):
        raise ZooError(f"Expected {EXPECTED}.")
    graph = members[0] if len(members) == 1 else dgl.batch(members)
    graphs = PackedGraphs.from_dgl(graph)

    def field(key: str) -> np.ndarray:
        if key not in graph.ndata:
            raise ZooError(f'The graph has no ndata["{key}"]; it has {list(graph.ndata)}.')
        return _table(graph.ndata[key])

    features = field("feat").astype(np.float32)
    if trained and not trained.reads_labels:
        task = trained.task
        labels = task.no_labels(len(graphs) if task.level == "graph" else graphs.num_nodes)
    elif by_graph:
        task, labels = _task("graph", _table(torch.stack([torch.as_tensor(i[1]).flatten() for i in items])), options)
    else:
        task, labels = _task("node", field("label"), options)
    is_one_graph = len(graphs) == 1 and task.level == "node"
    if is_one_graph and "train_mask" in graph.ndata:
        splits = _masked_splits(graph)
    else:
        labelled = is_labelled(labels) if is_one_graph or by_graph else np.ones(len(graphs), bool)
        splits = (split_of(seeded_parts(np.arange(len(labelled)), strata_of(labels, labelled), options.seed)),)
    edge_values = _table(graph.edata["feat"]).astype(np.float32) if "feat" in graph.edata else None
    return Dataset(graphs, features, labels, splits, trained.task if trained else task, edge_values=edge_values)


def _table(values: torch.Tensor) -> np.ndarray:
    values = values.detach().cpu()
    return (values[:, None] if values.dim() == 1 else values.flatten(1)).numpy()


def _task(level: Level, labels: np.ndarray, options: OwnOptions) -> tuple[Task, np.ndarray]:
    inferred = "regression" if labels.dtype.kind == "f" else "multilabel" if labels.shape[1] > 1 else "classification"
    kind, values = inferred if options.task == "auto" else options.task, labels.astype(np.float32)
    known = values[~np.isnan(values)]
    if np.isinf(known).any():
        raise ZooError("A label is infinite. Replace it, or make it NaN for a missing one.")
    if kind == "multilabel" and not np.isin(known, (0, 1)).all():
        raise ZooError("Several integer labels per item must each be 0 or 1. Give floats for regression.")
    if kind != "classification":
        return make_task(kind, level, labels.shape[1], options.metric), values
    if labels.shape[1] > 1 or (known % 1).any():
        raise ZooError("Classification takes one whole number per item as its label.")
    classes = np.nan_to_num(labels[:, 0], nan=-1).astype(np.int64).clip(-1)
    return make_task(kind, level, max(int(classes.max()) + 1, 2), options.metric), classes


def _masked_splits(graph: Any) -> tuple[Split, ...]:
    """Masks are [nodes], or [nodes, splits]."""
    if "val_mask" not in graph.ndata:
        raise ZooError('The graph has ndata["train_mask"] but no ndata["val_mask"], which picks the best epoch.')
    train, val = (_table(graph.ndata[f"{part}_mask"]).astype(bool) for part in ("train", "val"))
    test = _table(graph.ndata["test_mask"]).astype(bool) if "test_mask" in graph.ndata else np.zeros_like(train)
    if (train & val | train & test | val & test).any():
        raise ZooError("A node is in more than one of train_mask, val_mask and test_mask.")
    return tuple(Split(*map(np.flatnonzero, masks)) for masks in zip(train.T, val.T, test.T, strict=True))
