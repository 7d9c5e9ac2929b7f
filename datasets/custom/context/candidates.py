"""The links that a node might form, and samples of them as negatives."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from zoo.datasets.custom.context.proximity import Walks, largest_in_rows
from zoo.graph.matrices import entry_rows
from zoo.graph.packed import PackedGraphs

# A node on no side may link to any other. One outside them is of a type that the links do not join.
NO_SIDE, OUTSIDE = -1, 2
CHUNK_PAIRS = 3_000_000
MOST_REDRAWS = 20


class Sampling(NamedTuple):
    """How a node's hard negatives are drawn. Walks from it list the nearest candidates, and the others are far."""

    sure: int
    """So many of the nearest are always taken. The r-th nearest after them has the chance sure / r."""
    listed: int
    far: int


class Drawn(NamedTuple):
    item_index: np.ndarray
    """The index of each candidate's source."""
    targets: np.ndarray
    stands_for: np.ndarray
    """One over its chance of being drawn. So a sum with these weights is right on average for all candidates."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """A node's candidates are the others, in a bipartite graph those of the other side, that are not `closed` to it."""

    graphs: PackedGraphs
    """The edges that say which nodes are near."""
    sides: np.ndarray
    closed: np.ndarray
    """[pairs, 2]: the pairs that are no candidates."""
    is_ordered: bool
    """Whether the reverse of a closed pair is open."""
    sources: int
    """About how many nodes' nearest candidates will be listed."""

    def pool(self, side: int) -> np.ndarray:
        """List the nodes that one of this side may link to."""
        return np.flatnonzero(((self.sides != side) | (self.sides == NO_SIDE)) & (self.sides != OUTSIDE))

    def pool_sizes(self, sources: np.ndarray) -> np.ndarray:
        return np.array([len(self.pool(side)) for side in (0, 1, OUTSIDE, NO_SIDE)])[self.sides[sources]]

    def are_open(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        keys, wanted = self._closed_keys, self._keys(sources, targets)
        return (sources != targets) & (keys[np.searchsorted(keys, wanted)] != wanted)

    def all_of(self, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """List every candidate of each source. Return the indices of their sources, and the candidates."""
        pieces = [np.zeros((2, 0), np.int64)]
        for side in np.unique(self.sides[sources]):
            own, pool = np.flatnonzero(self.sides[sources] == side), self.pool(side)
            pieces.append(np.stack([own.repeat(len(pool)), np.tile(pool, len(own))]))
        item_index, targets = np.hstack(pieces)
        is_open = self.are_open(sources[item_index], targets)
        return item_index[is_open], targets[is_open]

    def random_targets(self, sources: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a node from each source's pool. It need not be open."""
        targets = np.zeros(len(sources), np.int64)
        for side in np.unique(self.sides[sources]):
            on_side = self.sides[sources] == side
            targets[on_side] = rng.choice(self.pool(side), on_side.sum())
        return targets

    def random_pairs(self, sources: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw for each source a random node of its side and a candidate. Return the sources' indices and the pairs."""
        pairs, missing = np.zeros((len(sources), 2), np.int64), np.arange(len(sources))
        for _ in range(MOST_REDRAWS):
            for side in np.unique(self.sides[sources[missing]]):
                positions = missing[self.sides[sources[missing]] == side]
                pairs[positions, 0] = rng.choice(np.flatnonzero(self.sides == side), len(positions))
                pairs[positions, 1] = rng.choice(self.pool(side), len(positions))
            missing = missing[~self.are_open(*pairs[missing].T)]
        item_index = np.setdiff1d(np.arange(len(sources)), missing)
        return item_index, pairs[item_index]

    def draw(self, sources: np.ndarray, sampling: Sampling, rng: np.random.Generator) -> Drawn:
        """Draw candidates for each source, of which the near ones are the likeliest."""
        pieces = [Drawn(*np.zeros((3, 0), np.int64))]
        for side in np.unique(self.sides[sources]):
            pool, own = rng.permutation(self.pool(side)), np.flatnonzero(self.sides[sources] == side)
            own = own[np.argsort(sources[own], kind="stable")]  # so that a chunk walks from few distinct nodes
            for positions in self._in_chunks(own, sampling.listed + sampling.far):
                for drawn in self._draw_from(pool, sources[positions], sampling, rng):
                    pieces.append(drawn._replace(item_index=positions[drawn.item_index]))
        return Drawn(*map(np.concatenate, zip(*pieces, strict=True)))

    def nearest(self, pool: np.ndarray, sources: np.ndarray, count: int) -> sparse.csr_array:
        """Return [sources, nodes]: for each source, the `count` candidates that walks visit most, the nearest first."""
        distinct, positions = np.unique(sources, return_inverse=True)
        pieces = []
        for chunk in self._in_chunks(distinct, count):
            visits = self._walks.visits(chunk, pool, count)
            visits.data[~self.are_open(chunk[entry_rows(visits)], visits.indices)] = 0
            visits.eliminate_zeros()
            pieces.append(largest_in_rows(visits, count))
        return sparse.vstack(pieces, "csr")[positions]

    def _in_chunks(self, items: np.ndarray, count: int) -> list[np.ndarray]:
        step = 1 + CHUNK_PAIRS // max(self._walks.reach, min(count, len(self.sides)))
        return np.split(items, range(step, len(items), step))

    def _draw_from(
        self, pool: np.ndarray, sources: np.ndarray, sampling: Sampling, rng: np.random.Generator
    ) -> Iterator[Drawn]:
        size, count = len(self.sides), min(sampling.far, len(pool))
        near = sparse.csr_array((len(sources), size))
        if count < len(pool):
            near = self.nearest(pool, sources, sampling.listed)
        item_index = entry_rows(near).astype(np.int64)
        chances = np.minimum(1, sampling.sure / (1 + np.arange(len(item_index)) - near.indptr[item_index]))
        is_taken = rng.random(len(item_index)) < chances
        yield Drawn(item_index[is_taken], near.indices[is_taken], 1 / chances[is_taken])

        starts = rng.integers(len(pool), size=(len(sources), 1))
        far = pool[(starts + np.arange(count)) % len(pool)].ravel()
        far_index = np.repeat(np.arange(len(sources)), count)
        is_far = ~np.isin(far_index * size + far, item_index * size + near.indices)
        is_far &= self.are_open(sources[far_index], far)
        yield Drawn(far_index[is_far], far[is_far], np.full(is_far.sum(), len(pool) / max(count, 1)))

    def _keys(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return sources.astype(np.int64) * len(self.sides) + targets

    @cached_property
    def _closed_keys(self) -> np.ndarray:
        """Sorted, and ending in one that no pair has."""
        pairs = self.closed if self.is_ordered else np.vstack([self.closed, self.closed[:, ::-1]])
        return np.append(np.sort(self._keys(*pairs.T)), len(self.sides) ** 2)

    @cached_property
    def _walks(self) -> Walks:
        return Walks(self.graphs.matrix(np.float32), self.sources)
