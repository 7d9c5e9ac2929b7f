"""What a model's layers need of a graph."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from zoo.graph.matrices import Direction
from zoo.graph.operators import Normalisation
from zoo.spectral.fractional import Factorisation
from zoo.spectral.options import SpectrumOptions


@dataclass(frozen=True)
class Requirements:
    """Each layer adds its own needs, and the graph is prepared once for all of them."""

    direction: Direction = "forward"
    normalisations: tuple[Normalisation, ...] = ()
    products_per_layer: int = 1
    """The rounds of message passing in each of the model's layers."""
    edge_features: bool = False
    scales_edges: bool = False
    """Whether the call brings ``eweight``, a factor for each edge's message."""
    marked: bool = False
    spectrum: SpectrumOptions | None = None
    below: float = np.inf
    """Eigenpairs from this eigenvalue on are never read."""
    spectrum_after: tuple[int, ...] | None = None
    """In a sample, the layers after which the spectrum is read, counted from 1; None means anywhere."""
    factors: Factorisation | None = None
    pe: SpectrumOptions | None = None
    rwse_steps: int = 0
    rwse_probes: int | None = None
    structure: bool = False
    """The features of `zoo.graph.structure`."""
    summaries: int = 0
    """Summaries of so many groups of each node's edges. They are appended to the structure."""
    edge_categories: tuple[int, ...] = ()
    """Those of the edge features that are summarised."""
    walk: bool = False
    """The walks that spread known labels."""
    node_types: bool = False
    dgl: Literal["plain", "self-loops"] | None = None
    """A DGL graph, for layers that compute with DGL's own kernels."""
    all_pairs: bool = False
    """Whole graphs, for layers that compute on all pairs of nodes."""
    pair_bytes: int = 0
    """The memory that a training step keeps for each such pair."""
    sums: bool = False
    """Sums over all nodes, which a sampled step must estimate."""
