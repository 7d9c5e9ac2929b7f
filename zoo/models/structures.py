"""The operators, spectra and encodings of a message-passing network, for whole graphs, parts and sampled blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from zoo.core.movable import Movable
from zoo.core.signature import Signature
from zoo.graph.adjacency import Adjacency
from zoo.graph.graphs import Graphs
from zoo.graph.matrices import directed, edge_averaging, entry_rows, induced, split_loops
from zoo.graph.operators import Neighbourhood, Operator
from zoo.models.options import NetworkOptions, S2Options
from zoo.models.prepared import Membership, Prepared, prepared_batch
from zoo.nn.convolutions import Convolution
from zoo.spectral.jobs import walk_job
from zoo.spectral.packed import PerGraph
from zoo.spectral.placement import Placement
from zoo.spectral.spectrum import Spectra, Spectrum

if TYPE_CHECKING:
    from zoo.graph.sampling import BlockSampler

ONLY_GRAPH = np.zeros(1, np.int64)


@dataclass(frozen=True, eq=False)
class Structure(Movable):
    """One neighbourhood and one spectrum per block. Unless they are sampled, all blocks share the same."""

    hoods: tuple[Neighbourhood, ...]
    spectra: tuple[Spectrum | None, ...]
    pe: Tensor | None
    rwse: Tensor | None
    edge_averaging: Adjacency | None = None
    """From the given edges to the operator's entries."""


def dgl_graph(matrix: sparse.csr_array, sizes: np.ndarray, self_loops: bool) -> Any:
    """The DGL batch with this adjacency. Most ``dgl.nn`` layers need `self_loops` on nodes without neighbours."""
    if self_loops:
        neighbours, loops = split_loops(matrix)
        matrix = (neighbours + sparse.diags_array(loops)).tocsr()
    union = Graphs.single(matrix.shape[0], matrix.indices, entry_rows(matrix))
    graph = replace(union, weights=matrix.data).to_dgl()
    graph.set_batch_num_nodes(torch.tensor(sizes))
    graph.set_batch_num_edges(torch.tensor(np.diff(matrix.indptr[np.cumsum(sizes)], prepend=0), dtype=torch.int64))
    return graph


class Structures:
    def __init__(
        self,
        graphs: Graphs,
        options: NetworkOptions,
        signature: Signature,
        convolution: Convolution,
        placement: Placement,
    ) -> None:
        self.graphs, self._options, self._signature = graphs, options, signature
        self._convolution, self._dtype = convolution, placement.dtype
        self._spectral_blocks = options.spectral_blocks if isinstance(options, S2Options) else ()
        self._spectra = self._walks = None
        if options.needs_spectrum:
            below = (
                options.useful_below() if isinstance(options, S2Options) and not options.spectral_readout else np.inf
            )
            self._spectra = Spectra(graphs, options, placement, options.pe != "none", below)
        if options.rwse_dim:
            job = partial(walk_job, steps=options.rwse_steps, dtype=self._dtype)
            self._walks = PerGraph(graphs, job, "Random walks", (options.rwse_steps, self._dtype), placement.cache)

    def batch(self, ids: np.ndarray) -> Prepared:
        graphs, options = self.graphs.take(ids), self._options
        matrix, symmetric = directed(graphs.matrix(self._dtype), options.direction, graphs.symmetric)
        spectrum = self._spectra.batch(ids) if self._spectra and self._spectral_blocks else None
        averaging = None
        if options.spatial == "gatedgcn" and self._signature.edge_dim:
            ends = graphs.edges()[::-1] if options.direction == "reverse" else graphs.edges()
            averaging = Adjacency.of(edge_averaging(matrix, *ends))
        hoods = (self._neighbourhood(matrix, symmetric, graphs.sizes),) * options.layers
        structure = Structure(hoods, (spectrum,) * options.layers, *self.encodings(slice(None), ids), averaging)
        return prepared_batch(graphs, self._signature, self._dtype, structure)

    def part(self, nodes: np.ndarray, whole_degrees: bool) -> Prepared:
        """The subgraph that `nodes` induce, with their rows of the whole graph's eigenvectors.

        `whole_degrees` keeps the whole graph's normalisation, which an external layer cannot be given.
        """
        if whole_degrees and not self._options.is_external:
            operators = tuple(operator.restricted(nodes) for operator in self.operators)
            hood = Neighbourhood.whole(operators, len(nodes), self._convolution.edgewise)
        else:
            matrix, symmetric = self._whole_matrix
            hood = self._neighbourhood(induced(matrix, nodes), symmetric, np.array([len(nodes)]))
        spectrum = self.spectrum(nodes, rescale=True) if self._spectral_blocks else None
        layers = self._options.layers
        return self._of_nodes(nodes, (hood,) * layers, (spectrum,) * layers)

    def sample(self, seeds: np.ndarray, fanouts: Sequence[int], seed: int) -> tuple[np.ndarray, Prepared]:
        """The input nodes and the blocks that lead from them to `seeds`."""
        nodes, hoods = self.sampler.sample(seeds, fanouts, seed)
        spectra = (
            self.spectrum(nodes[number], rescale=True) if number in self._spectral_blocks else None
            for number in range(1, len(nodes))
        )
        return nodes[0], self._of_nodes(nodes[0], tuple(hoods), tuple(spectra))

    @cached_property
    def sampler(self) -> "BlockSampler":
        from zoo.graph.sampling import BlockSampler  # DGL takes a second to import, and other modes do without

        return BlockSampler(self.operators, self._convolution.edgewise)

    @cached_property
    def operators(self) -> tuple[Operator, ...]:
        """Those of the only graph."""
        matrix = self.graphs.matrix(self._dtype)
        return self._convolution.operators(*directed(matrix, self._options.direction, self.graphs.symmetric))

    @cached_property
    def _whole_matrix(self) -> tuple[sparse.csr_array, bool]:
        return directed(self.graphs.matrix(self._dtype), self._options.direction, self.graphs.symmetric)

    @cached_property
    def membership(self) -> Membership:
        """For some nodes of the only graph."""
        return Membership(torch.from_numpy(self.graphs.sizes.astype(self._dtype)))

    def spectrum(self, nodes: np.ndarray | slice, rescale: bool) -> Spectrum:
        assert self._spectra is not None
        return self._spectra.rows(nodes, rescale)

    def encodings(self, nodes: np.ndarray | slice, ids: np.ndarray = ONLY_GRAPH) -> tuple[Tensor | None, Tensor | None]:
        pe = self._spectra.encoding(ids, nodes) if self._spectra and self._options.pe != "none" else None
        if self._walks is None:
            return pe, None
        return pe, torch.from_numpy(np.concatenate([block[nodes] for block in self._walks.get("returns", ids)]))

    def _neighbourhood(self, matrix: sparse.csr_array, symmetric: bool, sizes: np.ndarray) -> Neighbourhood:
        if self._options.is_external:
            return Neighbourhood((), matrix.shape[0], graph=dgl_graph(matrix, sizes, self_loops=True))
        operators = self._convolution.operators(matrix, symmetric)
        return Neighbourhood.whole(operators, matrix.shape[0], self._convolution.edgewise)

    def _of_nodes(
        self, nodes: np.ndarray, hoods: tuple[Neighbourhood, ...], spectra: tuple[Spectrum | None, ...]
    ) -> Prepared:
        return Prepared(len(nodes), 0, self.membership, Structure(hoods, spectra, *self.encodings(nodes)))
