"""How near two nodes are, without a table of all pairs."""

import numpy as np
from scipy import sparse

from zoo.graph.matrices import entry_rows, inverse_power, ranges, scaled, split_loops
from zoo.utils.deadline import check_deadline

HOPS, MOST_NEIGHBOURS = 6, 10_000
# The walks from all sources follow about so many edges in each of their first three hops. Each goes on from the nodes
# where it is likeliest, but from no fewer than the fewest.
FOLLOWED_EDGES, FEWEST_PUSHED = 200_000_000, 32
SCRATCH_ENTRIES, MOST_GATHERED = 4_000_000, 2_000_000
# A walk ends at a node of more neighbours than this, each of which it would visit too rarely to matter.
HUB_NEIGHBOURS = 2000


def largest_in_rows(matrix: sparse.csr_array, count: int) -> sparse.csr_array:
    """Keep the `count` largest entries of each row, the largest first. The entries must be positive."""
    rows = entry_rows(matrix)
    order = np.argsort(rows + 1 / (2 + matrix.data.astype(np.float64)))
    kept = order[np.arange(len(rows)) - matrix.indptr[rows] < count]
    starts = np.concatenate([[0], np.cumsum(np.diff(matrix.indptr).clip(max=count))]).astype(matrix.indptr.dtype)
    return sparse.csr_array((matrix.data[kept], matrix.indices[kept], starts), shape=matrix.shape)


class Walks:
    """Random walks on a graph, whatever its edges' direction. The fewer `sources`, the more exact they are."""

    def __init__(self, matrix: sparse.csr_array, sources: int) -> None:
        links = split_loops((matrix + matrix.T).tocsr())[0].astype(np.float32)
        self._degrees = links.sum(axis=1)
        self._step = scaled(links, inverse_power(self._degrees, 1))
        if np.diff(links.indptr).max() > MOST_NEIGHBOURS:
            self._step = largest_in_rows(self._step, MOST_NEIGHBOURS)
        self._onward = scaled(self._step, (np.diff(links.indptr) <= HUB_NEIGHBOURS).astype(np.float32)).copy()
        self._onward.eliminate_zeros()
        fanout = 1 + np.diff(self._onward.indptr)[self._step.indices].sum() // max(1, self._step.nnz)
        self._pushed = max(FEWEST_PUSHED, FOLLOWED_EDGES // (max(1, sources) * fanout))
        self.reach = min(len(self._degrees), self._pushed * fanout)
        """About the most nodes that one walk visits."""

    def visits(self, sources: np.ndarray, pool: np.ndarray, count: int) -> sparse.csr_array:
        """Return [sources, nodes]: about how often short walks from each source visit the nodes in `pool`.

        An endless walk visits a node by its degree. That is added for the `count` nodes where it is largest.
        """
        hubs = np.sort(pool[np.argsort(-self._degrees[pool], kind="stable")[:count]])
        shares = (1 + self._degrees[hubs]) / (1 + self._degrees.sum())
        entries = np.tile(shares, len(sources)), np.tile(hubs, len(sources)), len(hubs) * np.arange(len(sources) + 1)
        reached = self._step[sources]
        total = reached + sparse.csr_array(entries, shape=reached.shape)
        for hop in range(2, HOPS + 1):
            check_deadline()
            reached = largest_in_rows(reached, self._pushed if hop <= 3 else FEWEST_PUSHED) @ self._onward
            total += reached
        total.data[~np.isin(total.indices, pool, kind="table")] = 0
        total.eliminate_zeros()
        return total


def path_sums(
    steps: list[sparse.csr_array], lasts: list[sparse.csr_array], sources: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Return [pairs, lasts]: the entry (source, target) of steps[0] · steps[1] · … · lastᵀ, for each of the `lasts`.

    The `lasts` have the same entries, with other values. The paths that end in a hub or pass through one are summed
    for all pairs at once, as each pair would otherwise walk the hub's neighbours anew.
    """
    size, steps, sums = steps[0].shape[1], list(steps), np.zeros((len(sources), len(lasts)))
    sweep = len(sources) + sum(matrix.nnz for matrix in (*steps, *lasts))  # the cost of one hub

    def leading_to(vector: np.ndarray, matrices: list[sparse.csr_array]) -> np.ndarray:
        for matrix in reversed(matrices):
            vector = matrix @ vector
        return vector

    is_hub = np.bincount(targets, minlength=lasts[0].shape[0]) * np.diff(lasts[0].indptr) > sweep
    for hub in np.flatnonzero(is_hub):
        pairs, rows = targets == hub, sparse.vstack([last[[hub]] for last in lasts]).toarray()
        sums[pairs] = leading_to(rows.T, steps)[sources[pairs]]
    others = np.flatnonzero(~is_hub[targets])
    sources, targets = sources[others], targets[others]
    for position in range(1, len(steps)):
        step, visitors = steps[position], np.bincount(steps[position - 1].indices, minlength=size)
        is_hub = np.diff(step.indptr) * visitors * min(1.0, len(sources) / size) > sweep
        for hub in np.flatnonzero(is_hub):
            before, after = leading_to(np.arange(size) == hub, steps[:position]), step[[hub]].toarray()[0]
            for later in steps[position + 1 :]:
                after = after @ later
            sums[others] += before[sources, None] * np.column_stack([(last @ after)[targets] for last in lasts])
        if is_hub.any():
            steps[position] = scaled(step, (~is_hub).astype(step.dtype)).copy()
            steps[position].eliminate_zeros()
    sums[others] += _walked_sums(steps, lasts, sources, targets)
    return sums


def _walked_sums(
    steps: list[sparse.csr_array], lasts: list[sparse.csr_array], sources: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Compute `path_sums` by walking from each source. Pairs of one source share the product of the `steps`."""
    size, pattern = steps[0].shape[1], lasts[0]
    order = np.argsort(sources, kind="stable")
    distinct, numbers = np.unique(sources[order], return_inverse=True)
    counts = np.diff(pattern.indptr)[targets[order]]
    height = max(1, min(len(distinct), SCRATCH_ENTRIES // size))
    is_new_block = np.diff(numbers // height) + np.diff(np.cumsum(counts) // MOST_GATHERED) > 0
    scratch, sums = np.zeros(height * size, np.float32), np.zeros((len(sources), len(lasts)))
    for block in np.split(np.arange(len(order)), 1 + np.flatnonzero(is_new_block)) if len(order) else ():
        check_deadline()
        first = numbers[block[0]]
        reached = steps[0][distinct[first : numbers[block[-1]] + 1]]
        for step in steps[1:]:
            reached = reached @ step
        filled = entry_rows(reached).astype(np.int64) * size + reached.indices
        scratch[filled] = reached.data
        entries = ranges(pattern.indptr[targets[order[block]]], counts[block])
        item_index = np.repeat(np.arange(len(block)), counts[block])
        found = scratch[np.repeat((numbers[block] - first) * size, counts[block]) + pattern.indices[entries]]
        hits = np.flatnonzero(found)
        for place, last in enumerate(lasts):
            sums[order[block], place] = np.bincount(
                item_index[hits], found[hits] * last.data[entries[hits]], len(block)
            )
        scratch[filled] = 0
    return sums
