"""A dataset as DGL's own are laid out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from dgl.data import DGLDataset, Subset
from torch import Tensor

from zoo.datasets.splits import Split, parts_of
from zoo.utils.paths import cache_folder


class ZooDataset(DGLDataset):
    """Graphs have ``ndata["feat"]``, and ``edata["feat"]`` if their edges have features.

    Where nodes are labelled, an item is a graph with ``ndata["label"]``, and else a pair of a graph and its label. One
    graph has ``train_mask``, ``val_mask`` and ``test_mask``, with a column for each split if there are several.
    ``train_idx``, ``val_idx`` and ``test_idx`` are the nodes or the graphs of the first split.
    """

    def __init__(self, data: Any, transform: Callable[[Any], Any] | None) -> None:
        self._data, self._kept = data, dict[int, Any]()
        folder = str(cache_folder())  # DGL would else make a folder of its own
        super().__init__("zoo", raw_dir=folder, save_dir=folder, transform=transform)

    def _load(self) -> None:
        """Read and write no files, as the data is in hand."""
        self.num_classes = self.num_tasks = self._data.task.out_dim
        self.train_idx, self.val_idx, self.test_idx = self.get_idx_split().values()

    def process(self) -> None:
        self._load()

    def get_idx_split(self, split: int = 0) -> dict[str, Tensor]:
        """Return the nodes or graphs of a split, as OGB's datasets do."""
        parts = (torch.tensor(part, dtype=torch.int64) for part in self._data.split(split))
        return dict(zip(("train", "valid", "test"), parts, strict=True))

    def configs(self, index: int) -> Tensor:
        """For TPUGraphs, return [configurable nodes, configurations, features] of a graph, as a model takes them."""
        configs = torch.tensor(self._data.configs(int(index))).transpose(0, 1)
        return configs.expand(int(self[index][0].ndata["marked"].sum()), -1, -1)

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, index: Any) -> Any:
        if np.ndim(index):
            return Subset(self, torch.as_tensor(index))
        number = range(len(self))[int(index)]
        item = self._kept.get(number) or self._item(number)
        # The one graph keeps the fields that a user adds, and a model's transform has the same result every time.
        if getattr(self._transform, "is_deterministic", self._transform is None and len(self) == 1):
            self._kept[number] = item
        return item[0] if self._data.task.level == "node" else item

    def _item(self, number: int) -> tuple[Any, Any]:
        data = self._data
        graph, label = data[number]
        if data.task.level == "node":
            graph.ndata["label"] = label.clone()
        elif data.task.level == "link":
            label = torch.stack([label.heads, label.tails], 1)
        if data.is_one_graph:
            parts = torch.from_numpy(np.column_stack([parts_of(split, graph.num_nodes()) for split in data.splits]))
            for part, name in enumerate(Split._fields):
                graph.ndata[f"{name}_mask"] = (parts == part).squeeze(1)
        return graph if self._transform is None else self._transform(graph), label
