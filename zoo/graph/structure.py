"""Structural features of each node. They ignore directions, weights and self-loops."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse

from zoo.graph.matrices import inverse_power, pattern, scaled, split_loops
from zoo.graph.packed import PackedGraphs
from zoo.utils.cache import Arrays, cached
from zoo.utils.deadline import check_deadline

STRUCTURE = ("log degree", "log PageRank", "clustering coefficient", "log triangles", "neighbours' mean log degree")
DAMPING = 0.85
PAGERANK_STEPS = 30
# The rows whose paths of two edges are listed at once have about this many edges.
CHUNK_EDGES = 200_000


def structure_of(graphs: PackedGraphs, cache: Path | None) -> np.ndarray:
    """Return the `structural_features` of all nodes, from the `cache` if there is one."""

    def build() -> Iterator[Arrays]:
        yield {"features": structural_features(graphs.matrix()).astype(np.float32)}

    arrays = cached(cache, "structure", graphs.content(), build) if cache else next(build())
    return arrays["features"]


def structural_features(matrix: sparse.csr_array) -> np.ndarray:
    """Return [nodes, 5], the features that `STRUCTURE` names. Those of one component depend on no other."""
    links = pattern(split_loops((matrix + matrix.T).tocsr())[0]).astype(np.float64)
    degrees = links.sum(axis=1)
    counts = triangles(links)
    clustering = counts * inverse_power(degrees * (degrees - 1) / 2, 1)
    neighbours = (links @ np.log1p(degrees)) * inverse_power(degrees, 1)
    return np.column_stack([np.log1p(degrees), np.log(pagerank(links)), clustering, np.log1p(counts), neighbours])


def pagerank(links: sparse.csr_array) -> np.ndarray:
    """Return PageRank times the number of nodes, for a symmetric matrix."""
    walk = scaled(links, np.ones(links.shape[0]), inverse_power(links.sum(axis=0), 1))
    ranks = np.ones(links.shape[0])
    for _ in range(PAGERANK_STEPS):
        ranks = DAMPING * (walk @ ranks) + (1 - DAMPING)
    return ranks


def triangles(links: sparse.csr_array) -> np.ndarray:
    """Count each node's triangles, for a symmetric matrix of ones without a diagonal.

    Each edge points to its end of higher degree. Then no hub has many paths through it, and each triangle has a first,
    a middle and a last node.
    """
    order = np.argsort(np.diff(links.indptr), kind="stable")
    upward = sparse.triu(links[order][:, order], 1, "csr").astype(np.float32)
    downward = upward.T.tocsr()
    counts = np.zeros(len(order))
    for rows in np.array_split(np.arange(len(order)), 1 + upward.nnz // CHUNK_EDGES):
        check_deadline()
        edges = upward[rows]
        first_to_last = (edges @ upward).multiply(edges).astype(np.float64)
        middle_to_last = (downward[rows] @ upward).multiply(edges).astype(np.float64)
        counts[rows] += first_to_last.sum(axis=1) + middle_to_last.sum(axis=1)
        counts += first_to_last.sum(axis=0)
    return counts[np.argsort(order)]
