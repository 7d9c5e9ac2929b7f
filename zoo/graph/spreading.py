"""Known labels as features: their means among the nodes one hop away, two hops away, and farther.

A node's own label comes back to it over two hops. So whoever is scored on these features must not be shown.
"""

import numpy as np
from scipy import sparse

from zoo.graph.matrices import inverse_power, scaled, split_loops

SCALES = 3
DECAY = 0.85
TINY = 1e-30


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


def spread_labels(walk: sparse.csr_array, truth: np.ndarray, are_classes: bool, hops: int) -> np.ndarray:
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
