"""The graph that layers read."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from zoo.graph.adjacency import EXACT, Adjacency, NodeSums, aggregate
from zoo.graph.kernels.containers import TensorContainer
from zoo.graph.kernels.sparse import along
from zoo.graph.matrices import starts_of
from zoo.graph.operators import Normalisation
from zoo.spectral.fractional import Factors
from zoo.spectral.spectrum import Spectrum
from zoo.utils.devices import free_on
from zoo.utils.errors import ZooError
from zoo.utils.memory import require_memory

# The graphs of a bucket differ in size by less than this factor.
SPREAD = 1.25
# One layer's attention over this many nodes takes about 10¹² operations.
MOST_NODES = 50_000


def first(rows: Tensor, count: int) -> Tensor:
    """Return the first `count` rows. If that is all of them it makes no slice, whose backward pass would copy."""
    return rows if rows.shape[0] == count else rows[:count]


@dataclass(frozen=True, eq=False)
class Buckets(TensorContainer):
    nodes: tuple[Tensor, ...]
    """For each bucket, [graphs, its largest size]: the nodes, and −1 for padding."""
    positions: Tensor
    """[nodes]: each node's index in all the buckets, flattened and joined."""

    @classmethod
    def of(cls, sizes: np.ndarray) -> Self:
        starts, classes, tables = starts_of(sizes), np.log(sizes.clip(8)) // np.log(SPREAD), []
        for size_class in np.unique(classes[sizes > 0]):
            members = (classes == size_class) & (sizes > 0)
            steps = np.arange(sizes[members].max())
            tables.append(np.where(steps < sizes[members, None], starts[members, None] + steps, -1))
        joined = np.concatenate(tables, axis=None)
        return cls(tuple(map(torch.from_numpy, tables)), torch.from_numpy(np.argsort(joined)[(joined < 0).sum() :]))


def check_pairs_fit(sizes: np.ndarray, batch_size: int, pair_bytes: int, device: torch.device) -> None:
    """Refuse attention over graphs of these `sizes` that would not end, or whose training step would not fit."""
    remedy = "Choose a model without attention over all pairs of nodes, such as s2gcn."
    if sizes.max() > MOST_NODES:
        raise ZooError(f"Attention takes graphs of up to {MOST_NODES:,} nodes, not {sizes.max():,}. {remedy}")
    pairs = np.square(sizes.astype(float))
    in_step = pairs.max() + (min(batch_size, len(sizes)) - 1) * pairs.mean() * SPREAD
    remedy = "Set model.attention_dropout=0, which keeps no pairs" + ", or lower train.batch_size" * (len(sizes) > 1)
    require_memory(pair_bytes * in_step, "Attention with dropout", f"{remedy}.", free_on(device))


@dataclass(frozen=True, eq=False)
class PreparedGraph(TensorContainer):
    """A graph, a batch of graphs, or some nodes of one graph, with all that a model computes from structure alone.

    A layer gets states for `num_nodes` nodes and gives states for the first `num_targets` of them. The two differ
    only in a neighbor sample.
    """

    num_nodes: int
    num_targets: int
    sizes: Tensor
    """[graphs]: each whole graph's number of nodes."""
    members: Adjacency | None = None
    """[graphs, nodes]; None for some nodes of one graph."""
    marked: Adjacency | None = None
    """[graphs, nodes], with the marked nodes alone."""
    adjacencies: dict[Normalisation, Adjacency] = field(default_factory=dict)
    degrees: Tensor | None = None
    """[nodes]: in-degrees in the whole graph, with one self-loop each."""
    spectrum: Spectrum | None = None
    """With the targets' rows of the eigenvectors."""
    factors: Factors | None = None
    pe: Tensor | None = None
    rwse: Tensor | None = None
    structure: Tensor | None = None
    walk: Any = None
    """For whole graphs, their `zoo.graph.spreading.LabelWalks`. They stay on the host."""
    num_edges: int = 0
    edge_averaging: Adjacency | None = None
    """From the `num_edges` given edges to the adjacency's entries."""
    edge_ids: np.ndarray | None = None
    """In a part or a sample, which of the whole graph's edges those are."""
    buckets: Buckets | None = None
    node_types: Tensor | None = None
    dgl: Any = None
    blocks: tuple["PreparedGraph", ...] = ()
    """A neighbor sample's graph for each layer."""
    sums: NodeSums = EXACT
    has_scaled_edges: bool = False
    """Whether its adjacencies have been multiplied by a call's ``eweight``."""

    def layer(self, index: int) -> "PreparedGraph":
        """Return the graph for the round of message passing with this `index`, counted from 0."""
        return self.blocks[index] if self.blocks else self

    def with_sums(self, sums: NodeSums) -> Self:
        """Return this graph with another way to take sums over all nodes."""
        spectrum, factors = (part and replace(part, sums=sums) for part in (self.spectrum, self.factors))
        parts: dict[str, Any] = {"spectrum": spectrum, "factors": factors}
        return replace(self, sums=sums, members=None, blocks=tuple(b.with_sums(sums) for b in self.blocks), **parts)

    def targets(self, x: Tensor) -> Tensor:
        """Return the rows of `x` that get an output."""
        return first(x, self.num_targets)

    def sources(self, *tables: Tensor) -> tuple[Tensor, ...]:
        """Return tables with a row per node in the form that the adjacency's columns index."""
        if tables and tables[0].shape[0] != self.num_nodes and not self.blocks:
            raise ZooError(
                f"A layer passes messages from {len(tables[0]):,} rows, and its graph has {self.num_nodes:,} nodes. "
                "In a neighbor sample, graph.layer(i) serves one hop and leaves the rows of its targets. Give each hop "
                "a graph.layer of its own, and count it in model.layers."
            )
        return tables

    def adjacency(self, kind: Normalisation) -> Adjacency:
        if self.blocks:
            raise ZooError("A neighbor sample has a graph per layer. Pass messages on graph.layer(index).")
        if kind not in self.adjacencies:
            raise ZooError("This graph was prepared for another model. Call prepare on the model that reads it.")
        return self.adjacencies[kind]

    def on_entries(self, encode: Callable[[Tensor], Tensor], edge_features: Tensor) -> Tensor:
        """Return the encoded features of the given edges, as a row per entry of the adjacency."""
        assert self.edge_averaging is not None
        return aggregate(self.edge_averaging, encode(edge_features))

    def pool(self, x: Tensor, readout: str = "mean") -> Tensor:
        """[graphs, ..., channels]: the sum or the mean over each graph's nodes, or the sum over its marked nodes."""
        members = self.marked if readout == "marked" else self.members
        if members is None and readout == "marked":
            raise ZooError('model.readout=marked needs ndata["marked"], a mask of the nodes to read.')
        sums = self.sums.total(x, self.sizes) if members is None else aggregate(members, x)
        return sums / along(self.sizes.clamp_min(1), sums) if readout == "mean" else sums

    def broadcast(self, per_graph: Tensor) -> Tensor:
        """Return each graph's row for each of its nodes; for one graph, the single row."""
        return per_graph if self.members is None else aggregate(self.members.transposed, per_graph)
