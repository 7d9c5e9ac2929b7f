"""Batches for a user's own training loop."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from zoo.datasets.dataset import Dataset
from zoo.graph.foreign import as_dgl, is_dgl
from zoo.graph.packed import PackedGraphs
from zoo.nn.model import Model
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.prepared.preprocessing import Preprocessed
from zoo.spectral.per_graph import Placement
from zoo.utils.cache import Memo
from zoo.utils.errors import ZooError
from zoo.utils.paths import cache_folder


class Batch(NamedTuple):
    graph: PreparedGraph
    x: Tensor
    y: Any
    edge_features: Tensor | None


class GraphList:
    """A user's DGL graphs, with the part of a `Dataset` that batches are cut from."""

    def __init__(self, items: Iterable[Any]) -> None:
        pairs = [item if isinstance(item, tuple | list) and len(item) == 2 else (item, None) for item in items]
        if not pairs or not all(is_dgl(graph) and "feat" in graph.ndata for graph, _ in pairs):
            raise ZooError(
                'zoo.batches takes a collection from zoo.load_dataset, or a list of DGL graphs with ndata["feat"], '
                "each alone or in a pair with its label."
            )
        import dgl

        self._graphs = [as_dgl(graph) for graph, _ in pairs]
        self._labels = [label if label is None else torch.as_tensor(label) for _, label in pairs]
        if len({label is None for label in self._labels}) > 1:
            raise ZooError("Some of these graphs come with a label and some without. Give one for each, or none.")
        on_nodes = sorted({name for graph in self._graphs for name in graph.ndata} & {"feat", "marked"})
        on_edges = sorted({name for graph in self._graphs for name in graph.edata} & {"feat", "weight"})
        try:
            union = dgl.batch(self._graphs, on_nodes, on_edges or None)
        except (dgl.DGLError, KeyError) as error:
            raise ZooError(f"These graphs have different fields, so they cannot be batched. {error}") from error
        self.graphs, self.memo = PackedGraphs.from_dgl(union), Memo()
        self.edge_values = union.edata["feat"].detach().cpu().numpy() if "feat" in union.edata else None

    def __len__(self) -> int:
        return len(self._graphs)

    def inputs(self, ids: np.ndarray) -> dict[str, Tensor]:
        inputs = {"x": torch.cat([self._graphs[index].ndata["feat"] for index in ids])}
        if self.edge_values is not None:
            inputs["edge_features"] = torch.cat([self._graphs[index].edata["feat"] for index in ids])
        return inputs

    def targets(self, ids: np.ndarray) -> Tensor | None:
        """Stack the graphs' labels, or else join their ``ndata["label"]``."""
        if labels := [label for index in ids if (label := self._labels[index]) is not None]:
            return torch.stack(labels)
        has_labels = "label" in self._graphs[0].ndata
        return torch.cat([self._graphs[index].ndata["label"] for index in ids]) if has_labels else None


@dataclass(frozen=True, eq=False)
class Batches:
    model: Model
    data: Dataset | GraphList
    ids: np.ndarray
    batch_size: int
    shuffle: bool

    def __len__(self) -> int:
        return -(-len(self.ids) // self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        data, placement = self.data, Placement.of(self.model, cache_folder())  # the model may have moved
        needs = self.model.requirements()
        summarised = data.edge_values if needs.summaries else None
        key = data.graphs, needs, placement
        preprocessed = data.memo.get("for batches", key, lambda: Preprocessed(*key, summarised), keeps=2)
        ordered = self.ids[torch.randperm(len(self.ids)).numpy()] if self.shuffle else self.ids
        for start in range(0, len(ordered), self.batch_size):
            ids = ordered[start : start + self.batch_size]
            inputs = data.inputs(ids)
            parts = preprocessed.batch(ids), inputs["x"], data.targets(ids), inputs.get("edge_features")
            yield Batch._make(part if part is None else part.to(placement.device) for part in parts)


def batches(
    model: Model, data: Any, ids: Iterable[int] | None = None, batch_size: int = 32, shuffle: bool = False
) -> Batches:
    """Make batches of a collection's graphs, for a training loop of your own. Spectra are computed once and cached.

    Args:
        model: The network that the batches are prepared for. They are put on its device.
        data: A collection of graphs from `load_dataset`, or a list of DGL graphs with ``ndata["feat"]``. Each of those
            has ``ndata["label"]``, or comes in a pair with its label, or has none.
        ids: The graphs to take, such as ``data.splits[0].train``; by default all.
        batch_size: The number of graphs in a batch.
        shuffle: Draw a new order from PyTorch's generator for every pass.

    Returns:
        A loader with a length, which can be iterated in every epoch. Each batch has ``graph``, ``x``, ``y`` and
        ``edge_features``.
    """
    if not isinstance(data, Dataset):
        data = GraphList(data if hasattr(data, "__len__") and not is_dgl(data) else ())
    elif data.item_name != "graph" or data.signature.config_dim:
        raise ZooError(
            "zoo.batches takes a collection of labelled graphs. For one graph, call model(data.graph, data.x)."
        )
    chosen = np.arange(len(data)) if ids is None else np.fromiter(ids, np.int64)
    if batch_size < 1 or ((chosen < 0) | (chosen >= len(data))).any():
        raise ZooError(f"zoo.batches takes a batch_size of 1 or more, and ids from 0 to {len(data) - 1}.")
    return Batches(model, data, chosen, batch_size, shuffle)
