"""A batch of graphs with all that a model computes from structure alone."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.core.movable import Movable
from zoo.core.signature import Signature
from zoo.graph.adjacency import Adjacency, aggregate
from zoo.graph.graphs import Graphs
from zoo.nn.basics import along


@dataclass(frozen=True, eq=False)
class Membership(Movable):
    """Which graph each node belongs to."""

    sizes: Tensor
    nodes: Adjacency | None = None
    """[graphs, nodes]; None where all nodes in hand are of one graph and none is pooled."""
    marked: Adjacency | None = None

    @classmethod
    def of(cls, graphs: Graphs, signature: Signature, dtype: str) -> Self:
        if signature.marked and graphs.marked is None:
            raise ZooError('This model needs ndata["marked"], a mask of the queried or configurable nodes.')
        nodes = Adjacency.of_segments(graphs.sizes, np.ones(graphs.num_nodes, dtype))
        marked = None if graphs.marked is None else Adjacency.of_segments(graphs.sizes, graphs.marked.astype(dtype))
        return cls(torch.from_numpy(graphs.sizes.astype(dtype)), nodes, marked)

    @property
    def marked_nodes(self) -> Tensor | None:
        return None if self.marked is None else self.marked.rows.columns.long()

    def sizes_by_node(self) -> Tensor:
        """[nodes, 1], or [1, 1] for nodes of one graph."""
        return self.sizes[:, None] if self.nodes is None else aggregate(self.nodes.transposed, self.sizes[:, None])

    def pool(self, x: Tensor, readout: str) -> Tensor:
        """`readout` is sum, mean, or marked for the sum over the marked nodes."""
        members = self.marked if readout == "marked" else self.nodes
        if members is None:
            raise ZooError('model.readout=marked needs ndata["marked"], a mask of the nodes to read.')
        sums = aggregate(members, x)
        return sums / along(self.sizes.clamp_min(1), sums) if readout == "mean" else sums


@dataclass(frozen=True, eq=False)
class Prepared(Movable):
    num_nodes: int
    num_edges: int
    membership: Membership
    structure: Any
    """What the model's body reads: operators and spectra, factors, or a DGL graph."""


class Preprocessed(Protocol):
    """The costly part of preparation, done once for a whole dataset."""

    def batch(self, ids: np.ndarray) -> Prepared: ...


def prepared_batch(graphs: Graphs, signature: Signature, dtype: str, structure: Any) -> Prepared:
    return Prepared(graphs.num_nodes, int(graphs.edge_counts.sum()), Membership.of(graphs, signature, dtype), structure)
