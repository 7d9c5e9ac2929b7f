"""A user's DGL graphs as a dataset."""

from typing import Any, Literal

import dgl
import numpy as np
import torch

from zoo.core.console import note
from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset, Split
from zoo.datasets.tasks import Classification, Task, Values
from zoo.graph.graphs import Graphs

EXPECTED = (
    'a dataset\'s name, a DGL graph with ndata["feat"] and ndata["label"], or a sequence of graphs or of (graph, label)'
)


def from_dgl(data: Any) -> Dataset:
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
    graphs = Graphs.from_dgl(graph)
    for key in ["feat"] if by_graph else ["feat", "label"]:
        if key not in graph.ndata:
            raise ZooError(f'The graph has no ndata["{key}"]; it has {list(graph.ndata)}.')

    labels = torch.stack([torch.as_tensor(item[1]).flatten() for item in items]) if by_graph else graph.ndata["label"]
    task, targets = _task("graph" if by_graph else "node", _table(labels))
    if len(graphs) == 1 and not by_graph and "train_mask" in graph.ndata:
        splits = _masked_splits(graph)
    elif len(graphs) == 1 and not by_graph:
        labelled = targets >= 0 if isinstance(task, Classification) else ~np.isnan(targets).all(axis=1)
        splits = (_random_split(np.flatnonzero(labelled)),)
    else:
        splits = (_random_split(np.arange(len(graphs))),)
    edge_values = _table(graph.edata["feat"]).astype(np.float32) if "feat" in graph.edata else None
    return Dataset(
        graphs, _table(graph.ndata["feat"]).astype(np.float32), targets, splits, task, edge_values=edge_values
    )


def _table(values: torch.Tensor) -> np.ndarray:
    values = values.detach().cpu()
    return (values[:, None] if values.dim() == 1 else values.flatten(1)).numpy()


def _task(level: Literal["node", "graph"], labels: np.ndarray) -> tuple[Task, np.ndarray]:
    if labels.dtype.kind == "f":
        return Values(level, labels.shape[1], "mae", "l1"), labels.astype(np.float32)
    if labels.shape[1] > 1:
        if not np.isin(labels, (0, 1)).all():
            raise ZooError("Several integer labels per item must each be 0 or 1. Give floats for regression.")
        return Values(level, labels.shape[1], "ap", "bce"), labels.astype(np.float32)
    classes = labels[:, 0].astype(np.int64).clip(-1)
    return Classification(level, max(int(classes.max()) + 1, 2), "accuracy", "ce"), classes


def _masked_splits(graph: Any) -> tuple[Split, ...]:
    """Masks are [nodes], or [nodes, splits]."""
    if "val_mask" not in graph.ndata:
        raise ZooError('The graph has ndata["train_mask"] but no ndata["val_mask"], which picks the best epoch.')
    train, val = (_table(graph.ndata[f"{part}_mask"]).astype(bool) for part in ("train", "val"))
    test = _table(graph.ndata["test_mask"]).astype(bool) if "test_mask" in graph.ndata else np.zeros_like(train)
    if (train & val | train & test | val & test).any():
        raise ZooError("A node is in more than one of train_mask, val_mask and test_mask.")
    return tuple(Split(*map(np.flatnonzero, masks)) for masks in zip(train.T, val.T, test.T, strict=True))


def _random_split(ids: np.ndarray) -> Split:
    note("The data has no split, so a seeded random one gives 60% to training, 20% to validation and 20% to testing.")
    shuffled = np.random.default_rng(0).permutation(ids)
    return Split(*map(np.sort, np.split(shuffled, [round(0.6 * len(ids)), round(0.8 * len(ids))])))
