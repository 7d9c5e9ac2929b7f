"""Hashes of what nodes and graphs hold, which neither their ids nor their order change.

Checkpoints store such hashes, so the formulas are fixed.
"""

import numpy as np

from zoo.datasets.dataset import CHUNK_ROWS, Dataset
from zoo.graph.packed import PackedGraphs

ROUNDS = 3


def mix(keys: np.ndarray) -> np.ndarray:
    """Scramble 64-bit numbers, as SplitMix64 does (Steele et al. 2014)."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))


def hash_rows(values: np.ndarray) -> np.ndarray:
    """Hash each row of [rows] or [rows, columns] numbers, as single precision holds them."""
    values = values[:, None] if values.ndim == 1 else values
    factors = mix(np.arange(values.shape[1], dtype=np.uint64)) | np.uint64(1)
    sums = np.empty(len(values), np.uint64)
    for start in range(0, len(values), CHUNK_ROWS):
        chunk = np.nan_to_num(values[start : start + CHUNK_ROWS].astype(np.float32), nan=np.inf) + 0  # −0 becomes 0
        sums[start : start + CHUNK_ROWS] = chunk.view(np.uint32).astype(np.uint64) @ factors
    return mix(sums)


def hash_edges(graphs: PackedGraphs, features: np.ndarray | None) -> np.ndarray:
    """Hash each edge's weight, its relation and its row of `features`."""
    keys = np.zeros(len(graphs.sources), np.uint64)
    for values in graphs.weights, features, graphs.types and graphs.types.of_edges:
        if values is not None:
            keys = mix(keys + hash_rows(values))
    return keys


def edge_order(sources: np.ndarray, targets: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Sort edges by their source, their target, and then their hash."""
    ends = sources.astype(np.int64) << 32 | targets
    return np.lexsort((keys, ends)) if keys.any() else np.argsort(ends)


def refine(dataset: Dataset, colours: np.ndarray, rounds: int = ROUNDS) -> np.ndarray:
    """Mix each node's hash with those of its edges and neighbours, as the Weisfeiler-Leman test does."""
    if not rounds:
        return colours
    sources, targets = dataset.graphs.edges()
    edges = hash_edges(dataset.graphs, dataset.edge_values)
    for _ in range(rounds):
        sums = mix(mix(colours))  # twice, or a node would count as one of its own neighbours
        np.add.at(sums, targets, mix(colours[sources] ^ edges))
        if not dataset.graphs.symmetric:
            np.add.at(sums, sources, mix(colours[targets] ^ ~edges))
        colours = mix(sums)
    return colours


def by_item(dataset: Dataset, keys: np.ndarray) -> np.ndarray:
    """Add up the nodes' hashes for each graph of a collection. Hashes of the items themselves stay as they are."""
    if len(keys) == len(dataset.items):
        return keys
    sums = np.zeros(len(dataset), np.uint64)
    np.add.at(sums, np.repeat(dataset.items, dataset.graphs.sizes), keys)
    return sums
