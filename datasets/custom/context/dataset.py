"""One graph whose examples each read only a snapshot of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from zoo.datasets.dataset import Dataset
from zoo.datasets.splits import Split
from zoo.utils import extensions
from zoo.utils.cache import digest
from zoo.utils.console import counted
from zoo.utils.signature import Signature


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ContextDataset(Dataset):
    """Its items are edges, or nodes that have a time. `graphs` lists each edge once, and no model reads it whole.

    `zoo.automl.context` says which edges and labels describe a row. `groups` holds 64-bit hashes.
    """

    directed: bool
    ends: np.ndarray
    """[rows of labels, 2]: the two nodes that each row is about. A node's row names it twice."""
    edge_times: np.ndarray | None = None
    """Each edge describes the rows that are later than this."""
    is_untimed: np.ndarray | None = None
    """Marks the edges that have no time of their own, nor from the row that holds them as a key."""
    node_times: np.ndarray | None = None
    """Where the items are edges: when each node came to be, or NaN."""
    known: np.ndarray | None = None
    """When each item's label became known, if the data says so."""
    eigenpairs: int = 0
    """Of the spectrum that describes a pair."""
    observed: np.ndarray | None = None
    """Marks the items that a model may observe: their labels, or for links the edges themselves."""

    has_context = True

    @property
    def model_signature(self) -> Signature:
        count = self.memo.get("example features", self.signature, lambda: extensions.count_example_features(self))
        return self.signature.model_copy(update={"row_dim": count})

    def __repr__(self) -> str:
        return f"1 graph, {counted(self.graphs.num_nodes, 'node')}, {counted(len(self.graphs.sources), 'edge')}"

    @property
    def is_one_graph(self) -> bool:
        return False

    @property
    def items(self) -> np.ndarray:
        return np.arange(len(self.ends))

    @property
    def item_name(self) -> str:
        return self.task.level

    @cached_property
    def item_index(self) -> np.ndarray:
        return self.items

    def ids(self) -> dict[str, np.ndarray]:
        return dict(self.row_ids or {"id": self.items})

    def label_rows(self, part: np.ndarray) -> np.ndarray:
        return part

    def nodes_of(self, part: np.ndarray) -> np.ndarray:
        if self.task.level == "node":
            return part
        return np.unique([end[part] for end in self.graphs.edges()])

    def training_masks(self, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_node = np.isin(np.arange(self.graphs.num_nodes), self.nodes_of(train))
        end = np.inf if self.times is None else self.times[train].max(initial=-np.inf)
        is_early = np.ones(len(self.graphs.sources), bool) if self.edge_times is None else self.edge_times < end
        if self.task.level == "edge":
            is_context = is_early & ~self.is_predicted
            is_node[np.stack(self.graphs.edges())[:, is_context]] = True
            return is_node, np.isin(self.items, train) | is_context
        is_linked = np.isin(self.items, np.stack(self.graphs.edges())[:, is_early])
        return is_node | (is_linked & ~self.is_predicted), is_early

    def training_rows(self, split: Split, whole_graph: bool) -> dict[str, Iterable[np.ndarray]]:
        return self._masked_rows(*self.training_masks(split.train))

    def stand_in_features(self) -> np.ndarray:
        """Return a constant feature, as degrees would count edges that an example must not observe."""
        return np.ones((self.graphs.num_nodes, 1), np.float32)

    def observing(self, items: np.ndarray) -> Self:
        return replace(self, observed=np.isin(self.items, items, kind="table"))

    def for_training(self, train: np.ndarray, seed: int) -> Self:
        return self.observing(train)

    def digest(self) -> str:
        return digest(super().digest(), self.directed, self.edge_times, self.known, self.eigenpairs)
