"""Known labels as features: their means among the nodes one hop away, two hops away, and farther.

A node's own label comes back to it over two hops. So whoever is scored on these features must not be observed.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from zoo.graph.matrices import inverse_power, scaled, split_loops
from zoo.graph.packed import PackedGraphs
from zoo.graph.relations import Relations

SCALES = 3
LABEL_HOPS = 10
DECAY = 0.85
TINY = 1e-30


class Chain:
    """The product of some matrices. It is never formed, as a hub would make it dense."""

    def __init__(self, matrices: Sequence[sparse.csr_array]) -> None:
        self.matrices = matrices

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        for matrix in reversed(self.matrices):
            values = matrix @ values
        return values


class LabelWalks:
    """The walks that lead from labelled nodes to others: along the edges, or along each path of a schema.

    In one joined walk, a type with few large nodes would drown the other relations.
    """

    def __init__(self, graphs: PackedGraphs) -> None:
        relations = Relations(graphs)
        self._nodes = relations.nodes_of(relations.schema.predicted)
        if graphs.types is None:
            self._chains = [Chain([random_walk(graphs.matrix())])]
            return
        paths = relations.schema.label_paths
        matrices = {step: relations.averaging(step) for step in {step for path in paths for step in path}}
        self._chains = [Chain([matrices[step] for step in path]) for path in paths]

    def spread(self, truth: np.ndarray, are_classes: bool, hops: int) -> np.ndarray:
        """Return the `spread_labels` of each walk side by side. Nodes of other types than the labelled have zeros."""
        width = spread_width(truth.shape[1], are_classes)
        spread = np.zeros((len(truth), len(self._chains), width), np.float32)
        for number, chain in enumerate(self._chains):
            rounds = min(hops, max(2, hops // len(chain.matrices)))
            spread[self._nodes, number] = spread_labels(chain, truth[self._nodes], are_classes, rounds)
        return spread.reshape(len(truth), len(self._chains) * width)

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        """Take one round of each walk, and return their mean."""
        result = np.zeros(values.shape)
        for chain in self._chains:
            result[self._nodes] += chain @ values[self._nodes] / len(self._chains)
        return result


def random_walk(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return W = D⁻¹ A of the undirected graph without its self-loops."""
    return _averaging(matrix + matrix.T)


def directed_walks(matrix: sparse.csr_array) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return the same for the means over each node's predecessors, and over its successors."""
    return _averaging(matrix), _averaging(matrix.T)


def _averaging(matrix: sparse.sparray) -> sparse.csr_array:
    links = split_loops(matrix.tocsr())[0].astype(np.float64)
    return scaled(links, inverse_power(links.sum(axis=1), 1))


def spread_width(outputs: int, are_classes: bool) -> int:
    """Count the columns that `spread_labels` gives."""
    return SCALES * (outputs + 1 if are_classes else 2 * outputs)


def spread_labels(walk: Any, truth: np.ndarray, are_classes: bool, hops: int) -> np.ndarray:
    """Spread `truth`, [nodes, outputs], which has one-hot classes or values of about mean 0, and NaN for none.

    With M for the mask of the known labels, each of P = W, W² and Σₕ 0.85ʰ Wʰ up to `hops` gives two groups of
    columns. The first is the mean label P Y / P M, or 0 where none arrives. The second says how many arrive: from 0
    for none, over ½ for as many as anywhere, towards 1.
    """
    is_known = ~np.isnan(truth[:, :1] if are_classes else truth)
    reached = np.hstack([np.nan_to_num(truth), is_known], dtype=np.float64)
    decays = DECAY ** np.arange(hops) / (DECAY ** np.arange(hops)).sum()
    near, far = [np.zeros_like(reached)] * 2, np.zeros_like(reached)
    for hop, decay in enumerate(decays.tolist()):
        reached = walk @ reached
        far += decay * reached
        if hop < len(near):
            near[hop] = reached
    # Nodes that no label reaches do not count, so that a new component without labels changes nothing.
    usual = is_known.sum(0) / np.count_nonzero(is_known | (far[:, truth.shape[1] :] > 0), axis=0).clip(1)
    columns = []
    for found in *near, far:
        sums, weights = np.hsplit(found, [truth.shape[1]])
        columns += [sums / weights.clip(TINY), weights / (weights + usual).clip(TINY)]
    return np.hstack(columns, dtype=np.float32)  # rounded only now, so that the nodes' order has no effect
