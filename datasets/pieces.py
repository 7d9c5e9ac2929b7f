"""One graph's share of a packed dataset. Worker processes make these, so this module does not import PyTorch."""

import numpy as np
from scipy import sparse

from zoo.graph.matrices import entry_rows

Piece = dict[str, np.ndarray]


def piece(size: int, sources: np.ndarray, targets: np.ndarray, **values: np.ndarray) -> Piece:
    if len(sources) and (min(sources.min(), targets.min()) < 0 or max(sources.max(), targets.max()) >= size):
        raise ValueError(f"an edge names a node outside 0 to {size - 1}")
    return {
        "sizes": np.array([size], np.int64),
        "edge_counts": np.array([len(sources)], np.int64),
        "sources": sources.astype(np.int32, copy=False),
        "targets": targets.astype(np.int32, copy=False),
        **values,
    }


def distinct_edges(
    sources: np.ndarray, targets: np.ndarray, size: int, both_ways: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each edge once, sorted by target. It goes through the compressed form, which takes little memory."""
    matrix = sparse.csr_array((np.ones(len(sources), bool), (targets, sources)), shape=(size, size))
    if both_ways:
        matrix = (matrix + matrix.T).tocsr()
    return matrix.indices, entry_rows(matrix)
