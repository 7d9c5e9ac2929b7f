"""Spectra and encodings of many small graphs of one size, as stacks of dense matrices.

Each function gives what its counterpart in jobs.py gives for one graph, or None for a graph that it leaves to that.
"""

import numpy as np
from scipy import special

from zoo.graph.matrices import inverse_power
from zoo.graph.packed import PackedGraphs
from zoo.spectral.eigen import NULL, repeats
from zoo.spectral.encodings import TEMPERATURE
from zoo.spectral.options import SpectrumOptions

Matrices = dict[str, np.ndarray]
# Dense walks on more nodes cost more than sparse ones.
DENSE_WALK_NODES = 100


def _adjacencies(graphs: PackedGraphs) -> np.ndarray:
    """[graphs, nodes, nodes], as `PackedGraphs.matrix` has them."""
    count, size, rows = len(graphs), int(graphs.sizes[0]), graphs.edge_rows()
    positions = (np.repeat(np.arange(count), graphs.edge_counts) * size + graphs.targets[rows]) * size + graphs.sources[
        rows
    ]
    weights = None if graphs.weights is None else graphs.weights[rows]
    return np.bincount(positions, weights, count * size * size).reshape(count, size, size).astype(np.float64)


def _blocks(links: np.ndarray) -> np.ndarray:
    """[graphs]: the number of blocks on each matrix's diagonal."""
    nodes = np.arange(links.shape[1])
    return (np.maximum.accumulate(((links > 0) * nodes).max(2), 1) <= nodes).sum(1)


def laplacian_stack(graphs: PackedGraphs, options: SpectrumOptions, encode: bool, dtype: str) -> list[Matrices | None]:
    """Solve for the lowest band of the symmetric Laplacian, on graphs with edges both ways.

    Each component's nodes must follow one another, as in a salt's SMILES, so that no eigenvector spans two.
    """
    size, k = int(graphs.sizes[0]), options.k
    is_usual = not options.changed("q", "laplacian", "regularisation", "band", "solver") and (
        options.whole_eigenspaces or size <= k
    )
    if not (graphs.symmetric and is_usual and size > 1):
        return [None] * len(graphs)
    links = _adjacencies(graphs) * (1 - np.eye(size))
    root = inverse_power(links.sum(2))
    couplings, vectors = np.linalg.eigh(root[:, :, None] * links * root[:, None])
    values, vectors = (1 - couplings[:, ::-1][:, : k + 1]).clip(0, 2), vectors[:, :, ::-1][:, :, :k]
    values[values < NULL], values[values > 2 - NULL] = 0, 2
    counts, bounds = np.full(len(graphs), size), 1 + values[:, -1]
    if size > k:
        counts, bounds = (~repeats(values) * np.arange(1, k + 1)).max(1), values[:, k]
    tables = {"vectors": vectors.astype(dtype)}
    if encode:
        exponents = -np.square(values[:, :k, None] - values[:, None, :k]) / TEMPERATURE
        exponents[
            np.broadcast_to(np.arange(exponents.shape[2]) >= counts[:, None, None].clip(1), exponents.shape)
        ] = -np.inf
        mixing = special.softmax(exponents, axis=2)
        mixing[mixing < 1e-30] = 0
        mixing *= np.arange(mixing.shape[1])[:, None] < counts[:, None, None]
        tables["encoding"] = ((vectors * ((links > 0) @ vectors)) @ mixing).astype(dtype)
    facts = np.column_stack([bounds, np.zeros(len(graphs)), counts])
    components = (couplings > 1 - 1e-9).sum(1) + (root == 0).sum(1)
    allowed = 1 if options.largest_component or options.smallest_component else _blocks(links)
    solved = (components == allowed) & (counts > 0)
    return [
        {"values": values[i : i + 1, :count], "facts": facts[i : i + 1]}
        | {name: t[i, :, :count] for name, t in tables.items()}
        if solved[i]
        else None
        for i, count in enumerate(counts.tolist())
    ]


def walk_stack(graphs: PackedGraphs, steps: int, dtype: str) -> list[Matrices | None]:
    if not 0 < graphs.sizes[0] <= DENSE_WALK_NODES:
        return [None] * len(graphs)
    matrices = _adjacencies(graphs)
    where = walk = matrices * inverse_power(matrices.sum(1), 1)[:, None]
    returns = np.empty((*walk.shape[:2], steps), dtype)
    for step in range(steps):
        returns[:, :, step], where = np.einsum("gii->gi", where), walk @ where
    return [{"returns": table} for table in returns]
