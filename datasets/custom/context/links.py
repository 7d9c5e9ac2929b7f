"""A graph whose edges are to be told from other pairs of nodes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from zoo.datasets.custom.context.candidates import MOST_REDRAWS, Candidates, Sampling
from zoo.datasets.custom.context.dataset import ContextDataset
from zoo.datasets.custom.context.link_task import LOSS_WEIGHT
from zoo.datasets.custom.identity import mix
from zoo.datasets.custom.keys import joined_pairs
from zoo.datasets.splits import Split
from zoo.graph.matrices import ranges, starts_of
from zoo.graph.packed import PackedGraphs
from zoo.utils.cache import digest
from zoo.utils.errors import ZooError

PASSES = 10
"""Observed items get their features in so many passes, each of which hides its own items."""
# A held-out part ranks as many of its edges as have about this many candidates together, and no fewer than the fewest.
RANKED_PAIRS, FEWEST_RANKED = 1_000_000, 10
MOST_SCORED = 50_000
# Training takes whole passes until it has so many edges, and no more than the most.
ENOUGH_TRAINED, MOST_TRAINED = 15_000, 25_000
# Of edges that have a time, training takes this share, the latest. The earliest have next to no past.
LATEST_SHARE = 0.7
IN_TRAINING, RANDOM_PAIRS = Sampling(sure=1, listed=128, far=2), 6
# In the loss, the non-edges together weigh so many times as much as the edges.
NON_EDGES_WEIGHT = 5.0
NO_KNOWN_NODES = (
    "No {} link joins nodes that the other links make known, so none can be predicted. To predict from the nodes' "
    "features, give --nodes with all nodes, also those that have no link."
)

Exists = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Tells for some nodes whether each is known to exist when its edge, of as many edges, is predicted."""


def passes_of(groups: np.ndarray) -> np.ndarray:
    return (mix(groups) % np.uint64(PASSES)).astype(np.int64)


def pair_hashes(names: np.ndarray, sources: np.ndarray, targets: np.ndarray, is_ordered: bool) -> np.ndarray:
    """Hash pairs of nodes by the hashes of their `names`."""
    return mix(mix(names[sources]) + (names[targets] if is_ordered else mix(names[targets])))


class _Rows(NamedTuple):
    item_index: np.ndarray
    ends: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, item_index: np.ndarray, ends: np.ndarray, *columns: float | np.ndarray) -> Self:
        return cls(item_index, ends, np.column_stack([np.broadcast_to(column, len(item_index)) for column in columns]))

    @classmethod
    def joined(cls, pieces: Iterable["_Rows"]) -> Self:
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MissingLinksDataset(ContextDataset):
    """Its items are the edges. An item's rows are drawn when it is needed: the edge itself, and some non-edges."""

    row_counts: np.ndarray
    names: np.ndarray
    """A hash of each node's id."""
    sides: np.ndarray
    """Each node's side of a bipartite graph, 0 or 1, or else `NO_SIDE` or `OUTSIDE`."""
    seed: int = 0
    rivals: int | None = None
    ranked: int | None = None
    """The settings ``data.rivals`` and ``data.ranked``."""

    @property
    def items(self) -> np.ndarray:
        return np.arange(len(self.row_counts))

    @cached_property
    def item_index(self) -> np.ndarray:
        return np.repeat(self.items, self.row_counts)

    @property
    def is_bipartite(self) -> bool:
        return bool((self.sides == 0).any())

    def label_rows(self, part: np.ndarray) -> np.ndarray:
        return ranges(starts_of(self.row_counts)[part], self.row_counts[part])

    def without_labels_outside(self, items: np.ndarray) -> Self:
        """Keep the rows. It is `observing` that hides an edge."""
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

    def visible_edges(self, is_observed: np.ndarray) -> np.ndarray:
        """List the edges of a graph that has only the links which `is_observed` marks.

        A hidden link takes with it every edge of another relation that joins the same two nodes.
        """
        is_link, (others, pairs) = self._is_link, self._joined_pairs
        is_visible = is_observed[: len(is_link)] | ~is_link
        if len(others):
            hidden = self._edge_ends[is_link & ~is_visible]
            is_visible[others[np.isin(self._pair_keys(pairs), self._pair_keys(hidden))]] = False
        return np.flatnonzero(is_visible)

    def following_links(self) -> Self:
        """Give an edge without a time that joins two nodes as a link would the time of their first link, if any.

        Otherwise it could spell out the links to come.
        """
        others, pairs = self._joined_pairs
        if self.edge_times is None or self.is_untimed is None or not self.is_untimed[others].any():
            return self
        others, pairs, is_link = others[self.is_untimed[others]], pairs[self.is_untimed[others]], self._is_link
        firsts = pd.Series(self.edge_times[is_link]).groupby(self._pair_keys(self._edge_ends[is_link])).min()
        edge_times = self.edge_times.copy()
        np.maximum.at(edge_times, others, firsts.reindex(self._pair_keys(pairs), fill_value=np.inf).to_numpy())
        self.diagnostics.note(
            f"{len(np.unique(others)):,} edges of other relations have no time and join two nodes as a link would, so "
            "each counts only from the first link between them. Give them a time if they were known before"
        )
        return replace(self, edge_times=edge_times)

    def candidates(self, sources: int, observed: np.ndarray, are_new: bool = False) -> Candidates:
        """Return the negatives that the `observed` links leave for so many `sources`, or the proposals that `are_new`.

        With times, a pair may be linked again. Without, a hidden link is gone in both directions and from all
        relations. So a pair that a visible edge joins in any such way could be told from it, and is no negative.
        """
        visible = self.visible_edges(np.isin(self.items, observed))
        graphs = PackedGraphs.single(self.graphs.num_nodes, *self._edge_ends[visible].T)
        closed, (others, pairs) = self._edge_ends[visible[self._is_link[visible]]], self._joined_pairs
        if not are_new:
            closed = closed[:0] if self.times is not None else np.vstack([closed, pairs[np.isin(others, visible)]])
        is_ordered = self.directed and self.times is not None
        return Candidates(graphs, self.sides, closed, is_ordered, sources)

    def for_scoring(self, splits: Sequence[Split]) -> Self:
        """Draw the rows of the edges in the held-out parts. A part that two splits share has one set of rows."""
        parts: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        for train, val, test in splits:
            for part, observed in (np.sort(val), train), (np.sort(test), np.union1d(train, val)):
                parts[digest(part)] = part, np.intersect1d(observed, parts.get(digest(part), (part, observed))[1])
        candidates = self.candidates(0, self.items)
        pieces = [self._scored_rows(part, observed, candidates) for part, observed in parts.values() if len(part)]
        return self._with_rows(_Rows.joined([_Rows(self.item_index[:0], self.ends[:0], self.labels[:0]), *pieces]))

    def for_training(self, train: np.ndarray, seed: int) -> Self:
        """Draw the rows of some training edges. Their non-edges know nothing of the other parts."""
        key = self.graphs, digest(train), seed
        rows = self.memo.get("training rows", key, lambda: self._training_rows(train, np.random.default_rng(seed)))
        return self._with_rows(rows).observing(train)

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

    def _scored_rows(self, part: np.ndarray, observed: np.ndarray, candidates: Candidates) -> _Rows:
        """Give each edge of a part one random candidate of its source, and some of the edges all of them."""
        rng, exists = np.random.default_rng((self.seed, part[0], len(part))), self._existence(observed)
        edges, ends = self._oriented(rng.permutation(part)[:MOST_SCORED], exists, rng)
        sources = ends[:, 0]

        def are_negatives(item_index: np.ndarray, targets: np.ndarray) -> np.ndarray:
            is_other = (targets != ends[item_index, 1]) & candidates.are_open(sources[item_index], targets)
            return is_other & exists(targets, edges[item_index])

        drawn, missing = np.zeros(len(edges), np.int64), np.arange(len(edges))
        for _ in range(MOST_REDRAWS):
            drawn[missing] = candidates.random_targets(sources[missing], rng)
            missing = missing[~are_negatives(missing, drawn[missing])]
        has_drawn = np.setdiff1d(np.arange(len(edges)), missing)

        ranked = self._count_ranked(candidates.pool_sizes(sources))
        item_index, targets = candidates.all_of(sources[:ranked])
        is_negative = are_negatives(item_index, targets)
        item_index, targets = (
            np.append(has_drawn, item_index[is_negative]),
            np.append(drawn[has_drawn], targets[is_negative]),
        )
        weight = NON_EDGES_WEIGHT * len(edges) / max(len(item_index), 1)
        is_ranked = np.arange(len(item_index)) >= len(has_drawn)
        negatives = _Rows.of(edges[item_index], np.column_stack([sources[item_index], targets]), 0.0, weight, is_ranked)
        return _Rows.joined([_Rows.of(edges, ends, 1.0, 1.0, np.arange(len(edges)) < ranked), negatives])

    def _count_ranked(self, pool_sizes: np.ndarray) -> int:
        if (self.rivals or 0) >= self.graphs.num_nodes:
            return len(pool_sizes)
        return self.ranked or max(FEWEST_RANKED, RANKED_PAIRS // int(pool_sizes.max(initial=1)))

    def _training_rows(self, train: np.ndarray, rng: np.random.Generator) -> _Rows:
        """Give each of some training edges a few random pairs, and a few candidates of its source."""
        exists = self._existence(train)
        edges, ends = self._oriented(rng.permutation(self._trained(train, rng))[:MOST_TRAINED], exists, rng)
        if not len(edges):
            raise ZooError(NO_KNOWN_NODES.format("training"))
        sources, candidates = ends[:, 0], self.candidates(len(edges), train)
        drawn = candidates.draw(sources, IN_TRAINING, rng)
        item_index, targets, stands_for = (values[drawn.targets != ends[drawn.item_index, 1]] for values in drawn)
        random_index, random_ends = candidates.random_pairs(np.tile(sources, RANDOM_PAIRS), rng)
        non_edges = np.concatenate([random_ends, np.column_stack([sources[item_index], targets])])
        item_index = edges[np.concatenate([random_index % len(edges), item_index])]

        # The weights make all non-edges count alike, however often their nodes were drawn from.
        on_side = np.bincount(self.sides[sources] + 1, minlength=4) / np.bincount(self.sides + 1, minlength=4).clip(1)
        draws = np.bincount(sources, minlength=len(self.sides)) + RANDOM_PAIRS * on_side[self.sides + 1]
        covered = draws[non_edges[:, 0]] if self.directed else draws[non_edges].sum(1)
        weights = np.concatenate([candidates.pool_sizes(random_ends[:, 0]), stands_for]) / covered
        kept = exists(non_edges[:, 0], item_index) & exists(non_edges[:, 1], item_index)
        kept[len(random_ends) :] = exists(targets, item_index[len(random_ends) :])
        weights = weights[kept] * NON_EDGES_WEIGHT * len(edges) / max(weights[kept].sum(), 1)
        negatives = _Rows.of(item_index[kept], non_edges[kept], 0.0, weights, 0.0)
        return _Rows.joined([_Rows.of(edges, ends, 1.0, 1.0, 0.0), negatives])

    def _oriented(self, edges: np.ndarray, exists: Exists, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return those of some edges that can be predicted, and [edges, 2] the source and the target of each.

        The target must exist. So must the source, unless it is in time, where a new node may ask for its first link.
        """
        ends = self._edge_ends[edges]
        if not self.directed:
            ends = rng.permuted(ends, axis=1)
            ends = np.where(exists(ends[:, 1], edges)[:, None], ends, ends[:, ::-1])
        kept = exists(ends[:, 1], edges) & (exists(ends[:, 0], edges) | (self.times is not None))
        return edges[kept], ends[kept]

    def _existence(self, observed: np.ndarray) -> Exists:
        """Say which nodes a model knows of, if it observes these links.

        Where the data lists few nodes that have no link, as a list of edges does, a node without a visible link must
        have a hidden one. That alone would mark the hidden links out. So such a node counts as not there yet.
        """
        size, ends = self.graphs.num_nodes, self._edge_ends
        has_link, has_observed = (np.isin(np.arange(size), ends[links]) for links in (self._is_link, observed))
        unlinked, lost = (np.bincount(self.sides + 1, mask) for mask in (~has_link, has_link & ~has_observed))
        is_listed = (unlinked > lost)[self.sides + 1]
        if self.times is not None:
            times, first_link = self.times, np.full(size, np.inf)
            np.minimum.at(first_link, ends[self._is_link], times[: len(ends)][self._is_link, None])
            own = np.full(size, np.nan) if self.node_times is None else np.nextafter(self.node_times, -np.inf)
            arrivals = np.fmax(own, np.where(is_listed, -np.inf, first_link))
            return lambda nodes, edges: arrivals[nodes] < times[edges]
        assert self.groups is not None
        passes = np.where(np.isin(self.items, observed), 1 << passes_of(self.groups), 0)  # a bit for each
        in_passes = np.zeros(size, np.int64)
        np.bitwise_or.at(in_passes, ends[observed], passes[observed, None])
        return lambda nodes, edges: is_listed[nodes] | (in_passes[nodes] & ~passes[edges] > 0)

    @property
    def _edge_ends(self) -> np.ndarray:
        return self.memo.get("ends of the edges", self.graphs, lambda: np.column_stack(self.graphs.edges()))

    @property
    def _is_link(self) -> np.ndarray:
        return self.is_predicted[: len(self.graphs.sources)]

    @property
    def _joined_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        return self.memo.get("joined pairs", self.graphs, lambda: joined_pairs(self.graphs))

    def _pair_keys(self, ends: np.ndarray) -> np.ndarray:
        return ends.min(1).astype(np.int64) * self.graphs.num_nodes + ends.max(1)

    def _with_rows(self, rows: _Rows) -> Self:
        order = np.argsort(rows.item_index, kind="stable")
        counts = np.bincount(rows.item_index, minlength=len(self.row_counts))
        return replace(self, row_counts=counts, ends=rows.ends[order], labels=rows.labels[order].astype(np.float32))

    def digest(self) -> str:
        return digest(super().digest(), self.sides)
