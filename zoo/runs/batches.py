"""Batches for a user's own training loop."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from zoo.datasets.dataset import Dataset
from zoo.nn.model import Model
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.prepared.preprocessing import Preprocessed
from zoo.spectral.per_graph import Placement
from zoo.utils.errors import ZooError
from zoo.utils.paths import cache_folder


class Batch(NamedTuple):
    graph: PreparedGraph
    x: Tensor
    y: Any
    edge_features: Tensor | None


@dataclass(frozen=True, eq=False)
class Batches:
    model: Model
    data: Dataset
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
    model: Model, data: Dataset, ids: Iterable[int] | None = None, batch_size: int = 32, shuffle: bool = False
) -> Batches:
    """Make batches of a collection's graphs, for a training loop of your own. Spectra are computed once and cached.

    Args:
        model: The network that the batches are prepared for. They are put on its device.
        data: A collection of graphs from `load_dataset`.
        ids: The graphs to take, such as ``data.splits[0].train``; by default all.
        batch_size: The number of graphs in a batch.
        shuffle: Draw a new order from PyTorch's generator for every pass.

    Returns:
        A loader with a length, which can be iterated in every epoch. Each batch has ``graph``, ``x``, ``y`` and
        ``edge_features``.
    """
    if not isinstance(data, Dataset) or data.item_name != "graph" or data.signature.config_dim:
        raise ZooError(
            "zoo.batches takes a collection of labelled graphs from zoo.load_dataset. For one graph, use "
            "model.prepare(data.graph); your own graphs become a dataset with zoo.register_dataset."
        )
    chosen = np.arange(len(data)) if ids is None else np.fromiter(ids, np.int64)
    if batch_size < 1 or ((chosen < 0) | (chosen >= len(data))).any():
        raise ZooError(f"zoo.batches takes a batch_size of 1 or more, and ids from 0 to {len(data) - 1}.")
    return Batches(model, data, chosen, batch_size, shuffle)
