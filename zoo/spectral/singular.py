"""The singular value decomposition behind fractional powers of the normalised adjacency."""

import math

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from zoo.graph.matrices import Direction, directed, normalised, scaled, split_loops
from zoo.spectral.eigen import whole_count
from zoo.utils.errors import ZooError
from zoo.utils.memory import free_memory, require_memory

FALLBACK_NOTE = (
    "The singular value 1 is repeated more often than the rank allows, once per component, "
    "so only the largest component is decomposed. A larger model.rank avoids this."
)

# Smaller singular values are rounding noise in single precision, and σ^α misbehaves at 0.
NEGLIGIBLE = 1e-5
DENSE_NODES = 2000
# Where LᵀL would have more entries than this, its norm is estimated from random probes.
MOST_GRAM_ENTRIES, PROBES = 20_000_000, 16


def normalised_adjacency(
    matrix: sparse.csr_array, symmetric: bool, direction: Direction, self_loops: bool
) -> tuple[sparse.csr_array, bool]:
    """L = D_in^{-1/2} A D_out^{-1/2}, and whether it is known to be symmetric."""
    matrix, symmetric = directed(matrix, direction, symmetric)
    if self_loops:
        neighbours, loops = split_loops(matrix)
        matrix = (neighbours + sparse.diags_array(loops)).tocsr()
    return normalised(matrix), symmetric


def decompose(operator: sparse.csr_array, symmetric: bool, rank: int | float, device: str) -> dict[str, np.ndarray]:
    """``values``, ``right`` (V), and for a directed graph ``left`` (U) and ``coupling`` (VᵀU).

    A symmetric operator's values are its eigenvalues, with their signs. `rank` is a count or a share of the nodes.
    Twins share one row of V or U: ``right_rows`` and ``left_rows`` give each node's row.
    """
    size = operator.shape[0]
    count = min(size, rank if isinstance(rank, int) else max(1, math.floor(rank * size + 1e-9)))
    whole, total = operator, np.square(operator.data).sum()
    operator, fell_back = _within_rank(operator, symmetric, count)
    firsts, groups = _twins(operator)
    if size <= DENSE_NODES or count > size // 8:
        values, right = _dense(operator, symmetric, groups)
    else:
        values, right = _truncated(operator, count + 1, device)
    significant = np.abs(values[np.abs(values) > NEGLIGIBLE])
    kept = whole_count(-significant, count)
    if len(significant) and not kept:
        raise ZooError(f"Rank {count} would cut through the graph's largest singular value. Raise model.rank.")
    values, right = values[:kept], right[:, :kept]
    if symmetric and (values > 0).all() and kept:  # singular vectors: rotate them into eigenvectors to get the signs
        values, rotation = np.linalg.eigh(right.T @ (operator @ right))
        values, right = values[::-1], right @ rotation[:, ::-1]
    explained = np.square(values).sum() / total if total else 1.0
    typical = _typical_dropped_value(whole, values, right) if count < size else 1.0
    factors = {"values": values[None], "facts": np.array([[explained, fell_back, typical]])}
    factors |= {"right": right[firsts], "right_rows": groups[None]}
    if not symmetric:
        left, (firsts, groups) = operator @ right / values, _twins(operator.T.tocsr())
        factors |= {"left": left[firsts], "left_rows": groups[None], "coupling": right.T @ left}
    return factors


def _typical_dropped_value(operator: sparse.csr_array, values: np.ndarray, right: np.ndarray) -> float:
    """√(Σσ⁴ / Σσ²) over the singular values beyond the kept `values`, or 1 if there are none."""
    total = np.square(operator.data).sum()
    squares = total - np.square(values).sum()
    if squares <= 1e-6 * total:
        return 1.0
    if np.square(np.diff(operator.indptr), dtype=float).sum() <= MOST_GRAM_ENTRIES or operator.shape[0] <= DENSE_NODES:
        fourths = np.square((operator.T @ operator).data).sum() - np.sum(values**4)
    else:
        probes = np.random.default_rng(0).standard_normal((operator.shape[0], PROBES))
        probes -= right @ (right.T @ probes.astype(right.dtype))
        fourths = np.square(operator.T @ (operator @ probes)).sum() / PROBES
    return float(np.sqrt(np.clip(fourths / squares, NEGLIGIBLE, 1)))


def _within_rank(operator: sparse.csr_array, symmetric: bool, count: int) -> tuple[sparse.csr_array, bool]:
    """Limit the singular values 1, of which each component of senders and receivers has one, to one if too many."""
    size = operator.shape[0]
    if count >= size:
        return operator, False
    joined = operator if symmetric else sparse.block_array([[None, operator], [sparse.csr_array((size, size)), None]])
    labels = csgraph.connected_components(joined, directed=False)[1][:size]
    entries = np.bincount(labels, np.diff(operator.indptr))
    if np.count_nonzero(entries) <= count:
        return operator, False
    return scaled(operator, (labels == entries.argmax()).astype(float)), True


def _dense(operator: sparse.csr_array, symmetric: bool, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return all singular pairs by falling magnitude.

    The eigenvectors of LᵀL cost a third of an SVD. In double precision they resolve every singular value that is kept.
    """
    size, counts = operator.shape[0], np.bincount(groups)
    twins = sparse.csr_array((counts[groups] ** -0.5, groups, np.arange(size + 1)), (size, len(counts)))
    fitting = min(size // 8, max(1, free_memory() // (60 * size))) if size > DENSE_NODES else size
    remedy = f"Set model.rank to a count of at most {fitting:,}, or to 0, which needs no decomposition."
    require_memory(40 * size * twins.shape[1], f"A dense decomposition of {size:,} nodes", remedy)
    columns = operator @ twins
    values, vectors = np.linalg.eigh(((twins if symmetric else columns).T @ columns).toarray())
    values = values if symmetric else np.sqrt(values.clip(0))
    order = np.argsort(-np.abs(values), kind="stable")
    return values[order], twins @ vectors.take(order, axis=1)


def _twins(operator: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Group the nodes whose columns of L are equal. Return each group's first node, ascending, and each node's group.

    Differences between such twins lie in L's null space, so the decomposition and the products can leave them out.
    """
    fingerprints = operator.T @ np.random.default_rng(0).random((operator.shape[0], 2))
    _, firsts, groups = np.unique(fingerprints, axis=0, return_index=True, return_inverse=True)
    return np.unique(firsts[groups.ravel()], return_inverse=True)


def _truncated(operator: sparse.csr_array, count: int, device: str) -> tuple[np.ndarray, np.ndarray]:
    from zoo.spectral.subspace import largest_pairs, product_with  # imports PyTorch, which small graphs do without

    forward, backward = product_with(operator, device), product_with(operator.T.tocsr(), device)
    size = operator.shape[0]
    squares, right = largest_pairs(lambda x: backward(forward(x)), size, count, (0, 1), False, device, "model.rank")
    return np.sqrt(squares.clip(0)), right
