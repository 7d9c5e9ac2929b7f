"""A dataset's graphs with their spectra and encodings, from which each step's graph is cut."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from zoo.graph.adjacency import Adjacency
from zoo.graph.matrices import Direction, directed, edge_averaging, entry_rows, induced, split_loops, with_data
from zoo.graph.operators import EDGES, EDGES_AND_LOOPS, Normalisation, Operator
from zoo.graph.packed import PackedGraphs
from zoo.graph.relations import Relations
from zoo.graph.spreading import LabelWalks
from zoo.graph.structure import structure_of
from zoo.nn.prepared.graph import Buckets, PreparedGraph
from zoo.nn.prepared.requirements import Requirements
from zoo.spectral.fractional import DatasetFactors
from zoo.spectral.jobs import walk_job
from zoo.spectral.per_graph import PerGraph, Placement
from zoo.spectral.spectrum import DatasetSpectra, Spectrum
from zoo.spectral.stacked import walk_stack
from zoo.utils.errors import ZooError

if TYPE_CHECKING:
    from zoo.graph.sampling import BlockSampler

ONLY_GRAPH = np.zeros(1, np.int64)

Matrices = dict[Direction | int | None, tuple[sparse.csr_array, bool]]
"""The adjacency of each direction or slot that is needed, and whether it is symmetric. None is the model's."""


class Preprocessed:
    """Decompositions are made here, once, and cached if `placement` names a folder. All results are on the host."""

    def __init__(
        self, graphs: PackedGraphs, needs: Requirements, placement: Placement, edge_values: np.ndarray | None = None
    ) -> None:
        if graphs.types is None and any(kind.slot is not None for kind in needs.normalisations):
            raise ZooError("This model reads several types of nodes. Give its tables or its graph to zoo.predict.")
        if needs.marked and graphs.marked is None:
            raise ZooError('This model needs ndata["marked"], a mask of the queried or configurable nodes.')
        if needs.edge_features and EDGES not in needs.normalisations:
            raise ZooError(
                "This model reads edge features, but none of its layers has a zoo.nn.Edges to use them with."
            )
        self.graphs, self.needs, self._dtype = graphs, needs, placement.dtype
        shared = needs.pe == needs.spectrum
        self._spectra = needs.spectrum and DatasetSpectra(graphs, needs.spectrum, placement, shared, needs.below)
        self._pe = self._spectra if shared else needs.pe and DatasetSpectra(graphs, needs.pe, placement, True)
        self._factors = needs.factors and DatasetFactors(graphs, needs.factors, placement)
        self.structure = structure_of(graphs, placement.cache) if needs.structure else None
        if needs.summaries:
            relations = Relations(graphs, directed=needs.summaries > 1)
            summaries = relations.summaries(edge_values, needs.edge_categories)
            self.structure = summaries if self.structure is None else np.hstack([self.structure, summaries])
        self._walks = None
        if needs.rwse_steps:
            steps, probes, dtype = key = needs.rwse_steps, needs.rwse_probes, self._dtype
            job, of_stack = (
                partial(walk_job, steps=steps, probes=probes, dtype=dtype),
                partial(walk_stack, steps=steps, dtype=dtype),
            )
            self._walks = PerGraph(graphs, job, "Random walks", key, placement, of_stack, {"returns": steps})

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the sampler, which holds DGL's objects. A spawned worker makes its own."""
        return {name: value for name, value in vars(self).items() if name != "_sampler"}

    def batch(self, ids: np.ndarray) -> PreparedGraph:
        """Prepare a batch of the whole graphs `ids`."""
        return self._batch(ids, self._spectra.batch(ids) if self._spectra else None)

    def flat(self) -> PreparedGraph:
        """Return all graphs, with their spectra as `DatasetSpectra.flat` has them. Batches are cut from it."""
        return self._batch(np.arange(len(self.graphs)), self._spectra.flat() if self._spectra else None)

    def _batch(self, ids: np.ndarray, spectrum: Spectrum | None) -> PreparedGraph:
        graphs, needs, dtype = self.graphs.take(ids), self.needs, self._dtype
        size, fields = graphs.num_nodes, self.encodings(slice(None), ids)
        if needs.normalisations or needs.dgl:
            matrices = self._matrices(graphs)
            fields |= self._connections(matrices, graphs.sizes)
            if needs.edge_features:
                fields["edge_averaging"] = Adjacency.of(self._averaging(graphs, matrices[None][0]))
        if graphs.marked is not None:
            fields["marked"] = Adjacency.of_segments(graphs.sizes, graphs.marked.astype(dtype))
            if needs.dgl == "plain":
                fields["dgl"].ndata["marked"] = torch.from_numpy(graphs.marked)
        return PreparedGraph(
            size,
            size,
            torch.from_numpy(graphs.sizes.astype(dtype)),
            Adjacency.of_segments(graphs.sizes, np.ones(size, dtype)),
            spectrum=spectrum,
            factors=self._factors.batch(ids) if self._factors else None,
            buckets=Buckets.of(graphs.sizes) if needs.all_pairs else None,
            num_edges=int(graphs.edge_counts.sum()),
            walk=LabelWalks(graphs) if needs.walk else None,
            **fields,
        )

    def part(self, nodes: np.ndarray, whole_degrees: bool, rescale: bool = False) -> PreparedGraph:
        """Return the subgraph that `nodes` of the only graph induce, with their rows of the whole graph's eigenvectors.

        `whole_degrees` keeps the whole graph's normalisation, which a layer of DGL's cannot be given. `rescale` gives
        the eigenvectors length 1 on these nodes.
        """
        if not self.needs.dgl and (whole_degrees or not self.needs.normalisations):
            fields = _adjacencies({kind: operator.restricted(nodes) for kind, operator in self.operators.items()})
        else:
            matrices = {way: (induced(whole, nodes), symmetric) for way, (whole, symmetric) in self._whole.items()}
            fields = self._connections(matrices, np.array([len(nodes)]))
        if self.needs.edge_features:
            matrix = self.operators[EDGES].neighbours
            fields |= self.edges_of(induced(with_data(matrix, self._entry_numbers), nodes).data)
        fields |= self.decompositions(nodes, rescale)
        return PreparedGraph(len(nodes), len(nodes), self.sizes, **fields, **self.encodings(nodes))

    def sample(
        self, seeds: np.ndarray, fanouts: Sequence[int], seed: int, rescale: bool = False
    ) -> tuple[np.ndarray, PreparedGraph]:
        """Sample neighbours. Return the input nodes, and the graph whose layers lead from them to `seeds`."""
        nodes, matrices, entries = self._sampler.sample(seeds, fanouts, seed)
        after, kinds = self.needs.spectrum_after, self.needs.normalisations
        bases: list[dict[str, Any]] = []
        for number, ids in enumerate(nodes):
            same = number and after is None and ids is nodes[number - 1]  # as in a model without message passing
            wanted = after is None or number in after
            bases.append(bases[-1] if same else self.decompositions(ids, rescale) if wanted else {})
        blocks = tuple(
            PreparedGraph(
                len(sources),
                len(targets),
                self.sizes,
                adjacencies={k: Adjacency.of(m, edgewise=k.edgewise) for k, m in zip(kinds, sampled, strict=True)},
                degrees=self.degrees(sources),
                **rows,
            )
            for sources, targets, sampled, rows in zip(nodes, nodes[1:], matrices, bases[1:], strict=False)
        )
        size, rows = len(nodes[0]), bases[0] or self.decompositions(seeds[:0])
        fields = self.encodings(nodes[0]) | (
            self.edges_of(entries[kinds.index(EDGES)]) if self.needs.edge_features else {}
        )
        return nodes[0], PreparedGraph(size, size, self.sizes, blocks=blocks, **rows, **fields)

    def edges_of(self, entries: np.ndarray | slice) -> dict[str, Any]:
        """Return the given edges that some entries of the only graph's adjacency stand for."""
        rows = self._whole_averaging[entries]
        ids, columns = np.unique(rows.indices, return_inverse=True)
        averaging = sparse.csr_array((rows.data, columns, rows.indptr), shape=(rows.shape[0], len(ids)))
        return {"edge_ids": ids, "num_edges": len(ids), "edge_averaging": Adjacency.of(averaging)}

    @cached_property
    def operators(self) -> dict[Normalisation, Operator]:
        """Those of the only graph."""
        if not self.needs.normalisations:
            return {}
        return self._operators(self._matrices(self.graphs))

    @cached_property
    def sizes(self) -> Tensor:
        return torch.from_numpy(self.graphs.sizes.astype(self._dtype))

    def degrees(self, nodes: np.ndarray | slice) -> Tensor | None:
        return torch.from_numpy(self._degrees[nodes]) if EDGES_AND_LOOPS in self.operators else None

    def decompositions(self, nodes: np.ndarray | slice, rescale: bool = False) -> dict[str, Any]:
        """Return these nodes' rows of the only graph's eigenvectors and singular vectors."""
        spectrum = self._spectra.rows(nodes, rescale) if self._spectra else None
        return {"spectrum": spectrum, "factors": self._factors.rows(nodes) if self._factors else None}

    def encodings(self, nodes: np.ndarray | slice, ids: np.ndarray = ONLY_GRAPH) -> dict[str, Any]:
        found = {"pe": self._pe.encoding(ids, nodes)} if self._pe else {}
        if self._walks:
            found["rwse"] = torch.from_numpy(np.concatenate([rows[nodes] for rows in self._walks.get("returns", ids)]))
        if self.structure is not None:
            found["structure"] = torch.from_numpy(self.structure[self.graphs.node_rows(ids)][nodes].astype(self._dtype))
        return found

    @cached_property
    def _degrees(self) -> np.ndarray:
        return self.operators[EDGES_AND_LOOPS].degrees()

    @cached_property
    def _sampler(self) -> "BlockSampler":
        from zoo.graph.sampling import BlockSampler  # DGL takes a second to import, and other modes do without

        return BlockSampler(list(self.operators.values()), nested=self.needs.edge_features)

    @cached_property
    def _whole_averaging(self) -> sparse.csr_array:
        return self._averaging(self.graphs, self.operators[EDGES].neighbours)

    @cached_property
    def _entry_numbers(self) -> np.ndarray:
        return np.arange(self.operators[EDGES].neighbours.nnz)

    @cached_property
    def _whole(self) -> Matrices:
        return self._matrices(self.graphs)

    def _matrices(self, graphs: PackedGraphs) -> Matrices:
        matrix, needs = graphs.matrix(self._dtype), self.needs
        ways = {kind.direction for kind in needs.normalisations} | ({None} if needs.dgl else set())
        matrices: Matrices = {way: directed(matrix, way or needs.direction, graphs.symmetric) for way in ways}
        if any(kind.slot is not None for kind in needs.normalisations):
            relations = Relations(graphs)
            for slot, found in enumerate(relations.by_slot()):
                matrices[slot] = relations.matrix(found).astype(self._dtype), False
        return matrices

    def _operators(self, matrices: Matrices) -> dict[Normalisation, Operator]:
        return {
            kind: Operator.of(*matrices[kind.direction if kind.slot is None else kind.slot], kind)
            for kind in self.needs.normalisations
        }

    def _averaging(self, graphs: PackedGraphs, matrix: sparse.csr_array) -> sparse.csr_array:
        return edge_averaging(matrix, *graphs.edges()[:: -1 if self.needs.direction == "reverse" else 1])

    def _connections(self, matrices: Matrices, sizes: np.ndarray) -> dict[str, Any]:
        fields = _adjacencies(self._operators(matrices))
        if self.needs.dgl:
            fields["dgl"] = _dgl_graph(matrices[None][0], sizes, self.needs.dgl == "self-loops")
        return fields


def summarised_values(graph: Any, needs: Requirements) -> np.ndarray | None:
    """Return the features of a DGL graph's edges, if a model reads their summaries."""
    if not needs.summaries:
        return None
    if "feat" not in graph.edata:
        raise ZooError('This model reads summaries of the features of the edges. Put them in edata["feat"].')
    values = graph.edata["feat"].detach().cpu().double()
    return (values[:, None] if values.dim() == 1 else values.flatten(1)).numpy()


def _adjacencies(operators: Mapping[Normalisation, Operator]) -> dict[str, Any]:
    adjacencies = {
        kind: Adjacency.of(op.rows(0, op.neighbours.shape[0]), symmetric=op.symmetric, edgewise=kind.edgewise)
        for kind, op in operators.items()
    }
    looped = operators.get(EDGES_AND_LOOPS)
    return {"adjacencies": adjacencies, "degrees": looped and torch.from_numpy(looped.degrees())}


def _dgl_graph(matrix: sparse.csr_array, sizes: np.ndarray, self_loops: bool) -> Any:
    """Return the DGL batch with this adjacency.

    Most ``dgl.nn`` layers need `self_loops` on nodes without neighbours.
    """
    if self_loops:
        neighbours, loops = split_loops(matrix)
        matrix = (neighbours + sparse.diags_array(loops)).tocsr()
    union = PackedGraphs.single(matrix.shape[0], matrix.indices, entry_rows(matrix))
    graph = replace(union, weights=matrix.data).to_dgl()
    graph.set_batch_num_nodes(torch.tensor(sizes))
    graph.set_batch_num_edges(torch.tensor(np.diff(matrix.indptr[np.cumsum(sizes)], prepend=0), dtype=torch.int64))
    return graph
