"""Transforms of sparse adjacency matrices, whose entry (v, u) is the weight of the edge u→v."""

from typing import Literal

import numpy as np
from scipy import sparse

Direction = Literal["forward", "reverse", "undirected", "sum"]


def with_data(matrix: sparse.csr_array, data: np.ndarray) -> sparse.csr_array:
    """Return the same entries with other values."""
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def pattern(matrix: sparse.csr_array) -> sparse.csr_array:
    return with_data(matrix, np.ones_like(matrix.data))


def entry_rows(matrix: sparse.csr_array) -> np.ndarray:
    return np.repeat(np.arange(matrix.shape[0], dtype=matrix.indices.dtype), np.diff(matrix.indptr))


def is_symmetric(matrix: sparse.csr_array) -> bool:
    return (matrix != matrix.T).nnz == 0


def symmetrised(matrix: sparse.csr_array) -> sparse.csr_array:
    """Add each edge's reverse. Its weight is the mean over the directions that exist."""
    total, ones = (matrix + matrix.T).tocsr(), pattern(matrix)
    return with_data(total, total.data / (ones + ones.T).tocsr().data)


def directed(matrix: sparse.csr_array, direction: Direction, symmetric: bool) -> tuple[sparse.csr_array, bool]:
    """Return the adjacency that a model's `direction` asks for, and whether it is known to be symmetric."""
    if direction == "sum":
        return (matrix + matrix.T).tocsr(), True
    if symmetric or direction == "forward":
        return matrix, symmetric
    return (symmetrised(matrix), True) if direction == "undirected" else (matrix.T.tocsr(), False)


def split_loops(matrix: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the matrix without self-loops, and their weights with 1 for every node that has none."""
    diagonal = matrix.diagonal()
    if diagonal.any():
        matrix = (matrix - sparse.diags_array(diagonal)).tocsr()
    return matrix, np.where(diagonal > 0, diagonal, 1).astype(matrix.dtype)


def inverse_power(degrees: np.ndarray, power: float = 0.5) -> np.ndarray:
    """``degrees ** -power``, and 0 where the degree is 0."""
    return np.power(degrees, -power, out=np.zeros_like(degrees), where=degrees > 0)


def scaled(matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray | None = None) -> sparse.csr_array:
    """diag(rows) · matrix · diag(columns)."""
    data = np.repeat(rows, np.diff(matrix.indptr))
    if columns is not None:
        data *= columns[matrix.indices]
    data *= matrix.data
    return with_data(matrix, data)


def normalised(matrix: sparse.csr_array) -> sparse.csr_array:
    """D_in^{-1/2} A D_out^{-1/2}."""
    return scaled(matrix, inverse_power(matrix.sum(axis=1)), inverse_power(matrix.sum(axis=0)))


def induced(matrix: sparse.csr_array, nodes: np.ndarray) -> sparse.csr_array:
    return matrix[nodes][:, nodes]


def edge_averaging(
    matrix: sparse.csr_array, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None
) -> sparse.csr_array:
    """[entries, given edges]: each entry takes the mean of the edges that it stands for, or else of their reverses.

    The mean has the edges' `weights`. The row of an entry without any edge, such as an added self-loop, is empty.
    """
    size, count = max(matrix.shape), len(sources)
    wanted = entry_rows(matrix).astype(np.int64) * size + matrix.indices
    keys, key_of_edge = np.unique(targets.astype(np.int64) * size + sources, return_inverse=True)
    wanted = np.where(np.isin(wanted, keys), wanted, wanted % size * size + wanted // size)
    weights = np.ones(count, matrix.dtype) if weights is None else weights.astype(matrix.dtype)
    members = sparse.csr_array((weights, (key_of_edge, np.arange(count))), shape=(len(keys) + 1, count))
    rows = np.where(np.isin(wanted, keys), np.searchsorted(keys, wanted), len(keys))
    return scaled(members, inverse_power(members.sum(axis=1), 1))[rows]


def starts_of(counts: np.ndarray) -> np.ndarray:
    """Return where each run of consecutive items starts, from the runs' lengths."""
    return np.cumsum(counts, dtype=np.int64) - counts


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the concatenation of ``arange(start, start + count)``."""
    return np.repeat(starts - starts_of(counts), counts) + np.arange(counts.sum())
