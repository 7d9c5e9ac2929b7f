"""The links that a node might form, and fair samples of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from zoo.graph.matrices import entry_rows
from zoo.graph.packed import PackedGraphs
from zoo.graph.proximity import Walks, largest_in_rows

# A node on no side may link to any other. One outside them is of a type that the links do not join.
NO_SIDE, OUTSIDE = -1, 2
CHUNK_PAIRS = 3_000_000
MOST_REDRAWS = 20


class Sampling(NamedTuple):
    """How a node's candidates are drawn. Walks from it list the nearest, and the others are far."""

    sure: int
    """So many of the nearest are always taken. The r-th nearest after them has the chance sure / r."""
    listed: int
    far: int


class Drawn(NamedTuple):
    owners: np.ndarray
    """The place of each candidate's source."""
    targets: np.ndarray
    stands_for: np.ndarray
    """One over its chance of being drawn. So a sum with these weights is right on average for all candidates."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """A node's candidates are the others, in a bipartite graph those of the other side, that are not yet its targets.

    With `may_repeat`, its targets are candidates too.
    """

    graphs: PackedGraphs
    directed: bool
    sides: np.ndarray
    may_repeat: bool
    sources: int
    """About how many nodes' candidates will be drawn."""
    is_link: np.ndarray | slice
    """The edges that are links. Those of other relations only say which nodes are near."""

    def are_edges(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        keys, wanted = self._edge_keys, self._keys(sources, targets)
        return keys[np.searchsorted(keys, wanted).clip(max=len(keys) - 1)] == wanted

    def pool(self, side: int) -> np.ndarray:
        """List the nodes that one of this side may link to."""
        return np.flatnonzero(((self.sides != side) | (self.sides == NO_SIDE)) & (self.sides != OUTSIDE))

    def draw(self, sources: np.ndarray, sampling: Sampling, rng: np.random.Generator) -> Drawn:
        """Draw candidates for each source. If `sampling.far` is as many as there are, they are all taken."""
        pieces = [Drawn(*np.zeros((3, 0), np.int64))]
        for side in np.unique(self.sides[sources]):
            pool, own = rng.permutation(self.pool(side)), np.flatnonzero(self.sides[sources] == side)
            own = own[np.argsort(sources[own], kind="stable")]  # so that a chunk walks from few distinct nodes
            step = 1 + CHUNK_PAIRS // max(self._walks.reach, min(sampling.listed + sampling.far, len(pool)))
            for places in np.split(own, range(step, len(own), step)):
                for drawn in self._draw_from(pool, sources[places], sampling, rng):
                    pieces.append(drawn._replace(owners=places[drawn.owners]))
        return Drawn(*map(np.concatenate, zip(*pieces, strict=True)))

    def random_pairs(self, sources: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw a pair of any node on each source's side and one of its candidates. Return the owners and the pairs."""
        pairs, missing = np.zeros((len(sources), 2), np.int64), np.arange(len(sources))
        for _ in range(MOST_REDRAWS):
            for side in np.unique(self.sides[sources[missing]]):
                places = missing[self.sides[sources[missing]] == side]
                pairs[places, 0] = rng.choice(np.flatnonzero(self.sides == side), len(places))
                pairs[places, 1] = rng.choice(self.pool(side), len(places))
            missing = missing[~self._are_open(*pairs[missing].T)]
        owners = np.setdiff1d(np.arange(len(sources)), missing)
        return owners, pairs[owners]

    def _draw_from(
        self, pool: np.ndarray, sources: np.ndarray, sampling: Sampling, rng: np.random.Generator
    ) -> Iterator[Drawn]:
        size, count = len(self.sides), min(sampling.far, len(pool))
        near = sparse.csr_array((len(sources), size))
        if count < len(pool):
            near = self._nearest(pool, sources, sampling.listed)
        owners = entry_rows(near).astype(np.int64)
        chances = np.minimum(1, sampling.sure / (1 + np.arange(len(owners)) - near.indptr[owners]))
        is_taken = rng.random(len(owners)) < chances
        yield Drawn(owners[is_taken], near.indices[is_taken], 1 / chances[is_taken])

        starts = rng.integers(len(pool), size=(len(sources), 1))
        far = pool[(starts + np.arange(count)) % len(pool)].ravel()
        far_owners = np.repeat(np.arange(len(sources)), count)
        is_far = ~np.isin(far_owners * size + far, owners * size + near.indices)
        is_far &= self._are_open(sources[far_owners], far)
        yield Drawn(far_owners[is_far], far[is_far], np.full(is_far.sum(), len(pool) / max(count, 1)))

    def _nearest(self, pool: np.ndarray, sources: np.ndarray, count: int) -> sparse.csr_array:
        distinct, places = np.unique(sources, return_inverse=True)
        visits = self._walks.visits(distinct, pool, count)
        visits.data[~self._are_open(distinct[entry_rows(visits)], visits.indices)] = 0
        visits.eliminate_zeros()
        return largest_in_rows(visits, count)[places]

    def _are_open(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        is_other = sources != targets
        return is_other if self.may_repeat else is_other & ~self.are_edges(sources, targets)

    def _keys(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return sources.astype(np.int64) * len(self.sides) + targets

    @cached_property
    def _edge_keys(self) -> np.ndarray:
        sources, targets = (end[self.is_link] for end in self.graphs.edges())
        keys = self._keys(sources, targets)
        return np.sort(keys if self.directed else np.concatenate([keys, self._keys(targets, sources)]))

    @cached_property
    def _walks(self) -> Walks:
        return Walks(self.graphs.matrix(np.float32), self.sources)
