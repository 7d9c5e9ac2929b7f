"""Positional encodings of the nodes of one graph."""

import numpy as np
from scipy import sparse, special

from zoo.core.errors import ZooError
from zoo.graph.matrices import inverse_power, pattern, scaled
from zoo.spectral.eigen import Pairs

TEMPERATURE = 1e-7
WALK_BLOCK_ENTRIES = 4_000_000
MOST_WALK_OPERATIONS = 2e12


def spectral_encoding(pairs: Pairs) -> np.ndarray:
    """P = (V ⊙ conj(S V)) R, [nodes, eigenpairs], where R averages over pairs of nearly equal eigenvalue.

    It does not depend on the eigenvectors' signs, phases or basis. Unlike the paper's code, R leaves padding out.
    """
    if not len(pairs.values):
        return pairs.vectors
    mixing = special.softmax(-np.square(pairs.values[:, None] - pairs.values) / TEMPERATURE, axis=1)
    mixing[mixing < 1e-30] = 0  # products with subnormal numbers are slow
    return (pairs.vectors * (pattern(pairs.links) @ pairs.vectors).conj()) @ mixing


def return_probabilities(matrix: sparse.csr_array, steps: int) -> np.ndarray:
    """RWSE, [nodes, steps]: the chance that a random walk is back at its start after 1, 2, … steps."""
    size = matrix.shape[0]
    if size * matrix.nnz * steps > MOST_WALK_OPERATIONS:
        raise ZooError(
            f"The random-walk encoding costs nodes × edges × steps, too much for a graph of {size:,} nodes. "
            "Set model.rwse_dim=0; model.pe=add is the encoding for large graphs."
        )
    walk = scaled(matrix, np.ones(size), inverse_power(matrix.sum(axis=0), 1))
    returns = np.empty((size, steps))
    width = max(1, WALK_BLOCK_ENTRIES // max(size, 1))
    for start in range(0, size, width):
        where = np.eye(size, min(width, size - start), -start)
        for step in range(steps):
            where = walk @ where
            returns[start : start + width, step] = where.diagonal(-start)
    return returns
