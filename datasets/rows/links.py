"""A graph whose edges are to be told from other pairs of nodes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from zoo.datasets.dataset import Split
from zoo.datasets.own.identity import mix
from zoo.datasets.rows.candidates import NO_SIDE, OUTSIDE, Candidates, Sampling
from zoo.datasets.rows.dataset import RowDataset
from zoo.datasets.tasks.new_links import LOSS_WEIGHT
from zoo.graph.packed import PackedGraphs
from zoo.ops.indices import ranges, starts_of
from zoo.storage.cache import digest

PASSES = 10
"""Rows that may be shown are described in so many passes, each of which hides its own."""
# A held-out part has about this many rivals in all, for at most so many of its edges.
RIVALS, MOST_RANKED = 250_000, 1500
MOST_SCORED = 50_000
# Training takes whole passes until it has so many edges, and no more than the most.
ENOUGH_TRAINED, MOST_TRAINED = 15_000, 25_000
# Of edges that have a time, training takes this share, the latest. The earliest have next to no past.
LATEST_SHARE = 0.7
IN_TRAINING, RANDOM_PAIRS = Sampling(sure=1, listed=128, far=2), 6
# In the loss, the non-edges together weigh so many times as much as the edges.
NON_EDGES_WEIGHT = 5.0


def passes_of(groups: np.ndarray) -> np.ndarray:
    return (mix(groups) % np.uint64(PASSES)).astype(np.int64)


def pair_hashes(names: np.ndarray, sources: np.ndarray, targets: np.ndarray, is_ordered: bool) -> np.ndarray:
    """Hash pairs of nodes by the hashes of their `names`."""
    return mix(mix(names[sources]) + (names[targets] if is_ordered else mix(names[targets])))


class _Rows(NamedTuple):
    owners: np.ndarray
    ends: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, owners: np.ndarray, ends: np.ndarray, *columns: float | np.ndarray) -> Self:
        return cls(owners, ends, np.column_stack([np.broadcast_to(column, len(owners)) for column in columns]))

    @classmethod
    def joined(cls, pieces: Iterable["_Rows"]) -> Self:
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinksDataset(RowDataset):
    """Its items are the edges. An item's rows are drawn when it is needed: the edge itself, and some non-edges."""

    row_counts: np.ndarray
    names: np.ndarray
    """A hash of each node's id."""
    sides: np.ndarray
    """Each node's side of a bipartite graph, 0 or 1, or else `NO_SIDE` or `OUTSIDE`."""
    seed: int = 0
    rivals: int | None = None
    """The setting ``data.rivals``."""

    @property
    def items(self) -> np.ndarray:
        return np.arange(len(self.row_counts))

    @cached_property
    def owners(self) -> np.ndarray:
        return np.repeat(self.items, self.row_counts)

    @property
    def is_bipartite(self) -> bool:
        return bool((self.sides == 0).any())

    def label_rows(self, part: np.ndarray) -> np.ndarray:
        return ranges(starts_of(self.row_counts)[part], self.row_counts[part])

    def without_labels_outside(self, items: np.ndarray) -> Self:
        """Keep the rows. It is `showing` that hides an edge."""
        return self

    def weights_of(self, rows: np.ndarray) -> np.ndarray:
        return self.labels[rows, LOSS_WEIGHT]

    def chance(self, rows: np.ndarray) -> np.ndarray:
        """Return [rows, 1] random scores. They stand for a constant answer, whose ties would rank worse than chance."""
        hashes = pair_hashes(mix(self.names), self.ends[rows, 0], self.ends[rows, 1], self.directed)
        return hashes[:, None] / 2.0**64

    def constant_score(self, split: Split, part: np.ndarray) -> float | None:
        rows = self.label_rows(part)
        return self.task.score_predictions(self.chance(rows), self.labels[rows])[self.metric]

    def candidates(
        self, sources: int, edges: np.ndarray | slice = slice(None), may_repeat: bool | None = None
    ) -> Candidates:
        """Return those that some `edges` leave, for so many `sources`. By default a link with a time may repeat.

        Without times, a link is hidden in both directions. No model can then judge the reverse of an edge.
        """
        starts, ends = self.graphs.edges()
        is_link = self.is_predicted[: len(starts)]
        edges = np.union1d(np.arange(len(starts))[edges], np.flatnonzero(~is_link))
        graphs = PackedGraphs.single(self.graphs.num_nodes, starts[edges], ends[edges])
        repeats = self.times is not None if may_repeat is None else may_repeat
        return Candidates(
            graphs, self.directed and self.times is not None, self.sides, repeats, sources, is_link[edges]
        )

    def for_scoring(self, parts: Iterable[np.ndarray]) -> Self:
        """Draw the rows of the edges in these parts. A part gets the same ones whichever others there are."""
        candidates, pieces = self.candidates(MOST_RANKED), [_Rows(self.owners[:0], self.ends[:0], self.labels[:0])]
        for part in {digest(np.sort(part)): np.sort(part) for part in parts if len(part)}.values():
            rng = np.random.default_rng((self.seed, part[0], len(part)))
            part = rng.permutation(part)[:MOST_SCORED]
            ranked = len(part) if self.rivals else min(len(part), MOST_RANKED)
            size = self.rivals or RIVALS // ranked
            sampling = Sampling(size // 4, 2 * size, size if size >= self.graphs.num_nodes else 1 + size // 4)
            pieces.append(self._draw(part, ranked, candidates, sampling, 1, rng))
        return self._with_rows(_Rows.joined(pieces))

    def for_training(self, train: np.ndarray, seed: int) -> Self:
        """Draw the rows of some training edges. Their non-edges know nothing of the other parts."""

        def draw() -> _Rows:
            rng = np.random.default_rng(seed)
            edges = rng.permutation(self._trained(train, rng))[:MOST_TRAINED]
            return self._draw(edges, len(edges), self.candidates(len(edges), train), IN_TRAINING, RANDOM_PAIRS, rng)

        rows = self.memo.get("training rows", (self.graphs, digest(train), seed), draw)
        return self._with_rows(rows).showing(train)

    def asking(self, ends: np.ndarray, times: np.ndarray | None = None) -> tuple[Self, np.ndarray]:
        """Add an item for each of some pairs, by default later than all edges. Return the dataset and those items."""
        assert self.groups is not None
        count, added = len(self.row_counts), len(ends)
        changes = {
            "groups": np.concatenate([self.groups, pair_hashes(self.names, ends[:, 0], ends[:, 1], is_ordered=False)])
        }
        if self.times is not None:
            later = np.full(added, np.nextafter(self.times.max(), np.inf))
            changes["times"] = np.concatenate([self.times, later if times is None else times])
        counts = np.concatenate([np.zeros(count, np.int64), np.ones(added, np.int64)])
        asked = replace(self, row_counts=counts, ends=ends, labels=self.task.no_labels(added), **changes)  # type: ignore[arg-type]
        return asked, count + np.arange(added)

    def _trained(self, train: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.times is not None:
            return train[self.times[train] >= np.quantile(self.times[train], 1 - LATEST_SHARE)]
        assert self.groups is not None
        count = -(-ENOUGH_TRAINED * PASSES // len(train))
        return train[np.isin(passes_of(self.groups[train]), rng.permutation(PASSES)[:count])]

    def _draw(
        self,
        edges: np.ndarray,
        ranked: int,
        candidates: Candidates,
        sampling: Sampling,
        random_pairs: int,
        rng: np.random.Generator,
    ) -> _Rows:
        """Draw so many `random_pairs` for each of the `edges`, and rivals for the first `ranked` ones."""
        size = self.graphs.num_nodes
        ends = np.column_stack(self.graphs.edges())[edges]
        if not self.directed:
            ends = rng.permuted(ends, axis=1)
        sources = ends[:, 0]
        drawn = candidates.draw(sources[:ranked], sampling, rng)
        owners, targets, stands_for = (values[drawn.targets != ends[drawn.owners, 1]] for values in drawn)
        random_owners, random_ends = candidates.random_pairs(np.tile(sources, random_pairs), rng)
        pools = np.array([len(candidates.pool(side)) for side in (0, 1, OUTSIDE, NO_SIDE)])[self.sides]

        # The weights make all non-edges count alike, however often their nodes were drawn from.
        non_edges = np.concatenate([random_ends, np.column_stack([sources[owners], targets])])
        on_side = np.bincount(self.sides[sources] + 1, minlength=4) / np.bincount(self.sides + 1, minlength=4).clip(1)
        draws = np.bincount(sources[:ranked], minlength=size) + random_pairs * on_side[self.sides + 1]
        covered = draws[non_edges[:, 0]] if self.directed else draws[non_edges].sum(1)
        weights = np.concatenate([pools[random_ends[:, 0]], stands_for]) / covered
        weights *= NON_EDGES_WEIGHT * len(edges) / max(weights.sum(), 1)
        counts = np.concatenate([np.zeros(len(random_ends)), stands_for])
        non_edges_owners = edges[np.concatenate([random_owners % len(edges), owners])]
        is_ranked = np.arange(len(edges)) < ranked
        return _Rows.joined(
            [_Rows.of(edges, ends, 1.0, 1.0, is_ranked), _Rows.of(non_edges_owners, non_edges, 0.0, weights, counts)]
        )

    def _with_rows(self, rows: _Rows) -> Self:
        order = np.argsort(rows.owners, kind="stable")
        counts = np.bincount(rows.owners, minlength=len(self.row_counts))
        return replace(self, row_counts=counts, ends=rows.ends[order], labels=rows.labels[order].astype(np.float32))

    def digest(self) -> str:
        return digest(super().digest(), self.sides)
