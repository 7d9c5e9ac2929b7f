"""Batches for a user's own training loop."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset
from zoo.nn.model import Model
from zoo.prepared.graph import PreparedGraph
from zoo.prepared.preprocessing import Preprocessed
from zoo.spectral.placement import Placement
from zoo.storage.folders import cache_folder


class Batch(NamedTuple):
    graph: PreparedGraph
    x: Tensor
    y: Any
    edge_features: Tensor | None


# A loop asks again in every epoch, and opening a cache entry reads all of it.
_preprocessed = functools.lru_cache(maxsize=2)(Preprocessed)


def batches(
    model: Model, data: Dataset, ids: Iterable[int] | None = None, batch_size: int = 32, shuffle: bool = False
) -> Iterator[Batch]:
    """Make batches of a collection's graphs, for a training loop of your own. Spectra are computed once and cached.

    Args:
        model: The network that the batches are prepared for. They are put on its device.
        data: A collection of graphs from `load_dataset`.
        ids: The graphs to take, such as ``data.splits[0].train``; by default all.
        batch_size: The number of graphs in a batch.
        shuffle: Draw a new order from PyTorch's generator.

    Returns:
        An iterator of batches, each with ``graph``, ``x``, ``y`` and ``edge_features``.
    """
    if not isinstance(data, Dataset) or data.item_name != "graph" or data.signature.config_dim:
        raise ZooError(
            "zoo.batches takes a collection of labelled graphs from zoo.load_dataset. For one graph, use "
            "model.prepare(data.graph); your own graphs become a dataset with zoo.register_dataset."
        )
    chosen = np.arange(len(data)) if ids is None else np.fromiter(ids, np.int64)
    if batch_size < 1 or ((chosen < 0) | (chosen >= len(data))).any():
        raise ZooError(f"zoo.batches takes a batch_size of 1 or more, and ids from 0 to {len(data) - 1}.")
    placement = Placement.of(model, cache_folder())
    preprocessed = _preprocessed(data.graphs, model.requirements(), placement)
    chosen = chosen[torch.randperm(len(chosen)).numpy()] if shuffle else chosen

    def batch(ids: np.ndarray) -> Batch:
        inputs = data.inputs(ids)
        parts = preprocessed.batch(ids), inputs["x"], data.targets(ids), inputs.get("edge_features")
        return Batch._make(part if part is None else part.to(placement.device) for part in parts)

    return (batch(chosen[start : start + batch_size]) for start in range(0, len(chosen), batch_size))
