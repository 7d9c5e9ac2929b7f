"""Positional encodings of the nodes of one graph."""

from collections.abc import Callable

import numpy as np
from scipy import sparse, special

from zoo.graph.matrices import inverse_power, pattern, scaled
from zoo.spectral.eigen import Pairs
from zoo.utils.deadline import check_deadline
from zoo.utils.errors import ZooError

TEMPERATURE = 1e-7
WALK_BLOCK_ENTRIES = 4_000_000
# Up to this many nodes per probe, the encoding is exact.
EXACT_PER_PROBE = 4
PROBE_BLOCK = 32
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


def return_probabilities(matrix: sparse.csr_array, steps: int, probes: int | None = None) -> np.ndarray:
    """RWSE, [nodes, steps]: the chance that a random walk is back at its start after 1, 2, … steps.

    Each walk has a column. On a large graph the walks share `probes` columns, each with a random sign (Bekas et al.
    2007). The others in its column then add noise of mean 0 and a deviation of at most 1/√probes.
    """
    size, rng = matrix.shape[0], np.random.default_rng(0)
    width = probes if probes and size > EXACT_PER_PROBE * probes else size
    if width * matrix.nnz * steps > MOST_WALK_OPERATIONS:
        raise ZooError(
            f"The random-walk encoding costs edges × steps × {width:,}, too much for a graph of {size:,} nodes. "
            "Lower model.rwse_probes, or set model.rwse_dim=0; model.pe=add is the encoding for large graphs."
        )
    columns, signs, dtype = np.arange(size), np.ones(size), "float64"
    if width < size:
        columns, signs, dtype = rng.permutation(size) % width, rng.choice([-1.0, 1.0], size), "float32"
    # Its rows add up to 1, which bounds the noise, and its powers have the same diagonal as the walk's.
    walk = scaled(matrix, np.ones(size), inverse_power(matrix.sum(axis=0), 1)).T.tocsr().astype(dtype)
    returns, block = np.empty((size, steps)), max(16, WALK_BLOCK_ENTRIES // max(size, 1))
    times = walk.dot
    if width < size:
        times, block = _prefetching_product(walk), PROBE_BLOCK
    for start in range(0, width, block):
        check_deadline()
        nodes = np.flatnonzero((columns >= start) & (columns < start + block))
        where = np.zeros((size, min(block, width - start)), dtype)
        where[nodes, columns[nodes] - start] = signs[nodes]
        for step in range(steps):
            where = times(where)
            returns[nodes, step] = where[nodes, columns[nodes] - start] * signs[nodes]
    return returns


def _prefetching_product(matrix: sparse.csr_array) -> Callable[[np.ndarray], np.ndarray]:
    """Return a sparse product that prefetches rows, for large graphs. SciPy's waits for each once the cache is full."""
    import torch

    from zoo.graph.kernels.sparse import CSR

    rows = CSR.of(matrix)
    return lambda table: rows.times(torch.from_numpy(table)).numpy()
