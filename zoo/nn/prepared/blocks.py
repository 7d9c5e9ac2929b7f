"""The blocks of DGL's samplers, as the graph of a sampled step.

A block knows nothing of the graph that it was drawn from. So a transform stores each edge's entry of every normalised
adjacency as edge data, and each node's degree as node data, which the sampler carries into the blocks.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import dgl
import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from zoo.graph.adjacency import Adjacency, NodeSums
from zoo.graph.kernels.block_diagonal import BlockDiagonal
from zoo.graph.matrices import inverse_power
from zoo.graph.packed import PackedGraphs
from zoo.graph.sampling import sampled_matrix
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.prepared.preprocessing import Preprocessed
from zoo.nn.prepared.requirements import Requirements
from zoo.nn.prepared.stored import HASH, NUMBER, RECENT, Compute, as_array, field_name, unpadded
from zoo.spectral.per_graph import Placement
from zoo.utils.cache import Arrays, digest
from zoo.utils.errors import ZooError

# The columns of the stamp, after the graph's hash and the node's number.
SIZE, IN_DEGREE, GRAPHS, IS_SYMMETRIC, LACKS_EDGES = range(3, 8)

TRANSFORM_FIRST = "Call graph = model.transform(graph) before you sample from it."
CHANGED = (
    f"The graph of these blocks has changed since its transform, or is a part of a transformed one. {TRANSFORM_FIRST}"
)


def _name(needs: Requirements, dtype: str) -> str:
    return digest("blocks", needs.direction, needs.normalisations, needs.structure, needs.summaries, dtype)


def fields_for_blocks(data: Preprocessed, dtype: str) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return the node data and the edge data that `from_blocks` reads."""
    graphs, name, size = data.graphs, _name(data.needs, dtype), data.graphs.num_nodes
    sources, targets = graphs.edges()
    weights = np.ones(len(sources)) if graphs.weights is None else graphs.weights
    matrix = graphs.matrix()
    # Parallel edges share one entry, in proportion to their weights.
    shares = weights * inverse_power(_entries(matrix, targets, sources), 1)
    on_edges, on_nodes, lacks_edges = [weights], [], False
    for operator in data.operators.values():
        on_edges.append(_entries(operator.neighbours, targets, sources) * shares)
        on_nodes.append(np.zeros(size) if operator.loops is None else operator.loops)
        lacks_edges |= operator.neighbours.multiply(matrix).count_nonzero() < operator.neighbours.count_nonzero()
    degrees = data.degrees(slice(None))
    on_nodes.append(np.zeros(size) if degrees is None else degrees.numpy())
    stamp = np.empty((size, LACKS_EDGES + 1), np.int64)
    stamp[:, HASH] = np.frombuffer(graph_hash(graphs), np.int64)
    stamp[:, NUMBER], stamp[:, IN_DEGREE] = np.arange(size), np.bincount(targets, minlength=size)
    stamp[:, [SIZE, GRAPHS, IS_SYMMETRIC, LACKS_EDGES]] = size, len(graphs), graphs.symmetric, lacks_edges
    nodes = {"stamp": stamp, "loops": np.column_stack(on_nodes).astype(dtype)}
    if data.structure is not None:
        nodes["structure"] = data.structure.astype(dtype)
    # Numbers start at 1, as DGL fills the data of new edges with 0.
    edges = {"numbers": np.arange(1, len(sources) + 1), "entries": np.column_stack(on_edges).astype(dtype)}
    return _named(name, nodes), _named(name, edges)


def graph_hash(graphs: PackedGraphs) -> bytes:
    return graphs.hashes()[0] if len(graphs) == 1 else bytes.fromhex(digest(*graphs.content()))


def _named(name: str, arrays: Arrays) -> dict[str, Tensor]:
    return {field_name(name, matrix): torch.from_numpy(array) for matrix, array in arrays.items()}


def _entries(matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return matrix[rows, columns] if len(rows) else np.zeros(0)


def is_transformed(block: Any, needs: Requirements, dtype: str) -> bool:
    name = _name(needs, dtype)
    return field_name(name, "stamp") in block.srcdata and field_name(name, "entries") in block.edata


class Sample(NamedTuple):
    graph: PreparedGraph
    whole: bytes
    """The `graph_hash` of the graph that it was drawn from."""
    nodes: Tensor
    """The input nodes' numbers there."""


class ScaledSums(NodeSums):
    """Estimates a sum over all nodes as their number times the mean over the nodes in hand."""

    def __init__(self, size: int) -> None:
        self._size = size

    def project(self, basis: BlockDiagonal, z: Tensor) -> Tensor:
        return basis.transposed_times(z) * (self._size / len(z))


def from_blocks(blocks: Sequence[Any], needs: Requirements, placement: Placement, rounds: int) -> Sample:
    """Prepare the blocks of a model that passes messages `rounds` times."""
    _check_needs(blocks, needs, rounds)
    if not all(is_transformed(block, needs, placement.dtype) for block in blocks):
        raise ZooError(f"These blocks lack the degrees and the spectrum of their graph. {TRANSFORM_FIRST}")
    name, inputs = _name(needs, placement.dtype), blocks[0].srcdata
    stamp = as_array(inputs, name, "stamp")
    _check_nodes(blocks, stamp, needs)
    size, no_edges = int(stamp[0, SIZE]), np.zeros(0, np.int32)
    data = Preprocessed(
        PackedGraphs.single(size, no_edges, no_edges, symmetric=bool(stamp[0, IS_SYMMETRIC])),
        replace(needs, normalisations=(), structure=False, summaries=0, marked=False),
        replace(placement, known=_SampledResults(inputs, stamp)),
    )
    loops = as_array(inputs, name, "loops")

    def layer(block: Any) -> PreparedGraph:
        sources, targets = block.num_src_nodes(), block.num_dst_nodes()
        columns, rows = (end.cpu().numpy() for end in block.edges())
        entries, degrees, adjacencies = _checked_entries(block, name), stamp[:targets, IN_DEGREE], {}
        if (np.bincount(rows, minlength=targets) > 0)[degrees == 0].any():
            raise ZooError(CHANGED)
        for index, kind in enumerate(needs.normalisations):
            own = loops[:targets, index] if kind.self_loops == "add" else None
            matrix = sampled_matrix(rows, columns, entries[:, index], degrees, own, sources)
            matrix.eliminate_zeros()
            adjacencies[kind] = Adjacency.of(matrix, edgewise=kind.edgewise)
        looped_degrees, fields = torch.from_numpy(loops[:sources, -1]), data.decompositions(slice(targets))
        return PreparedGraph(sources, targets, data.sizes, adjacencies=adjacencies, degrees=looped_degrees, **fields)

    fields = data.decompositions(slice(None)) | data.encodings(slice(None))
    if needs.structure or needs.summaries:
        fields["structure"] = inputs[field_name(name, "structure")]
    layers = tuple(map(layer, blocks)) if needs.normalisations else ()
    graph = PreparedGraph(len(stamp), len(stamp), data.sizes, blocks=layers, **fields)
    graph = graph.to(placement.device).with_sums(ScaledSums(size))
    return Sample(graph, stamp[0, HASH].tobytes(), torch.from_numpy(stamp[:, NUMBER].copy()))


def _check_needs(blocks: Sequence[Any], needs: Requirements, rounds: int) -> None:
    if not all(getattr(block, "is_block", False) and len(block.canonical_etypes) == 1 for block in blocks):
        raise ZooError("Expected the blocks of a DGL sampler, from a graph with one type of node and edge.")
    if needs.all_pairs or needs.dgl:
        raise ZooError("This model has layers that need whole graphs. Give it subgraphs, such as ClusterGCNSampler's.")
    if needs.edge_features:
        raise ZooError(
            "The states of edges cannot pass from one block to the next, as each samples other edges. Use "
            'zoo.train with mode="neighbor", or give the model subgraphs, such as ShaDowKHopSampler\'s.'
        )
    if needs.normalisations and len(blocks) != rounds:
        raise ZooError(f"This model passes messages {rounds} times, so it takes {rounds} blocks and not {len(blocks)}.")


def _check_nodes(blocks: Sequence[Any], stamp: np.ndarray, needs: Requirements) -> None:
    numbers = stamp[:, NUMBER]
    if (stamp[:, HASH] != stamp[0, HASH]).any() or not np.array_equal(blocks[0].srcdata[dgl.NID].cpu(), numbers):
        raise ZooError(CHANGED)
    for block in blocks:
        if not np.array_equal(block.dstdata[dgl.NID].cpu(), numbers[: block.num_dst_nodes()]):
            raise ZooError(
                "Each block's destination nodes must be the first of its source nodes, as to_block has them."
            )
    if stamp[0, GRAPHS] > 1 and (needs.sums or needs.pe or needs.rwse_steps):
        raise ZooError("This model sums over a whole graph, so sample its blocks from one graph and not from a batch.")
    if stamp[0, LACKS_EDGES]:
        raise ZooError(
            "This model also reads the edges that leave a node, and a block has only those that enter it. Add the "
            'reverse edges with dgl.to_bidirected, choose a model that only follows direction="forward", or use '
            'zoo.train with mode="neighbor", which samples both ways.'
        )


def _checked_entries(block: Any, name: str) -> np.ndarray:
    """Return [edges, normalisations], if the block's edges have the numbers and the weights of their transform."""
    numbers, entries = as_array(block.edata, name, "numbers") - 1, as_array(block.edata, name, "entries")
    ids = block.edata[dgl.EID].cpu().numpy() if dgl.EID in block.edata else numbers
    counts_from_zero = np.array_equal(ids, np.arange(len(ids)))  # to_block alone numbers the edges anew
    weights = block.edata["weight"].detach().cpu().flatten().numpy() if "weight" in block.edata else 1
    has_other_weights = not np.allclose(entries[:, 0], weights, atol=0)
    if (numbers < 0).any() or has_other_weights or not (counts_from_zero or np.array_equal(ids, numbers)):
        raise ZooError(CHANGED)
    return entries[:, 1:]


class _SampledResults:
    """The `KnownResults` of a sample: the whole graph's matrices, with the rows of the input nodes alone."""

    def __init__(self, data: Mapping[str, Tensor], stamp: np.ndarray) -> None:
        self._data, self._stamp = data, stamp

    def results(self, name: str, widths: Mapping[str, int], compute: Compute) -> Sequence[Arrays]:
        if not widths and (whole := RECENT.get((name, self._stamp[0, HASH].tobytes()))):
            numbers = self._stamp[:, NUMBER]
            return [{key: matrix[:, numbers] if key.endswith("_rows") else matrix for key, matrix in whole.items()}]
        if not all(field_name(name, matrix) in self._data for matrix in ("stamp", *widths)):
            raise ZooError(f"These blocks lack the decomposition that this model reads. {TRANSFORM_FIRST}")
        stamp = as_array(self._data, name, "stamp")
        if (stamp[:, : NUMBER + 1] != self._stamp[:, : NUMBER + 1]).any():
            raise ZooError(CHANGED)
        tables = {matrix: as_array(self._data, name, matrix) for matrix in widths}
        return [unpadded(tables, stamp[0], slice(0, len(stamp)))]
