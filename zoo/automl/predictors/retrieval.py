"""Choosing the candidates that ``--top`` scores, where all pairs would cost too much.

Several retrievers each list a source's likeliest targets: by walks, by the spectral embedding, by features, and by what
the model itself prefers for other sources. Some sources are scored against all of their candidates. The retrievers are
then widened until they find enough of those sources' true best.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from zoo.automl.context.snapshot import snapshot_of
from zoo.datasets.custom.context.candidates import Candidates
from zoo.datasets.custom.context.links import MissingLinksDataset
from zoo.graph.matrices import entry_rows, inverse_power, scaled
from zoo.graph.relations import one_hot

RECALL = 0.95
# The sources that are scored exactly have about so many candidates together. A third of them are anchors.
SAMPLED_PAIRS, FEWEST_SAMPLED, MOST_SAMPLED = 3_000_000, 30, 300
SIMILARITIES = 20_000_000

Score = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""The model's scores of some sources, each with one target."""
Retriever = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]
"""Lists about so many targets for each of some sources. Returns the indices of their sources, and the targets."""


class Search(NamedTuple):
    """Retrievers, the number of targets that each lists, and the share of the true best that they find together."""

    retrievers: list[tuple[Retriever, int]]
    recall: float
    sampled: int
    """The number of sources on which the recall was measured."""

    @property
    def width(self) -> int:
        return sum(width for _, width in self.retrievers)

    def candidates_of(self, sources: np.ndarray, candidates: Candidates) -> tuple[np.ndarray, np.ndarray]:
        size = len(candidates.sides)
        found = [retriever(sources, width) for retriever, width in self.retrievers]
        item_index, targets = np.divmod(np.unique(np.concatenate([own * size + listed for own, listed in found])), size)
        is_open = candidates.are_open(sources[item_index], targets)
        return item_index[is_open], targets[is_open]


@dataclass(frozen=True, eq=False)
class _InnerProduct:
    """Retrieves the nodes of the `pool` whose `keys` have the largest product with a source's query."""

    queries: Callable[[np.ndarray], np.ndarray]
    keys: np.ndarray
    pool: np.ndarray

    def __call__(self, sources: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        width, keys = min(width, len(self.pool)), torch.tensor(self.keys, dtype=torch.float32)
        found = [
            (torch.tensor(self.queries(chunk), dtype=torch.float32) @ keys.T).topk(width, sorted=False).indices.numpy()
            for chunk in np.array_split(sources, 1 + len(sources) * len(self.pool) // SIMILARITIES)
        ]
        return np.arange(len(sources)).repeat(width), self.pool[np.concatenate(found, axis=None)]


def plan_search(
    dataset: MissingLinksDataset, candidates: Candidates, sources: np.ndarray, score: Score, count: int, fewest: int
) -> Search | None:
    """Find a cheap search for the `count` best targets of `sources`, which are of one side. None means all pairs.

    `dataset` is encoded. The search lists at least the `fewest` targets for each source.
    """
    pool = candidates.pool(candidates.sides[sources[0]])
    sampled = int(np.clip(SAMPLED_PAIRS // len(pool), FEWEST_SAMPLED, MOST_SAMPLED))
    if len(sources) <= 2 * sampled:
        return None
    chosen = np.random.default_rng(0).choice(sources, sampled, replace=False)
    anchors, sample = np.split(chosen, [sampled // 3])
    of_anchors, exact = np.split(_all_scores(candidates, chosen, score)[:, pool], [len(anchors)])

    # Any candidate that ties with the last of the true best is as good as that one.
    wanted = np.isfinite(exact).sum(1).clip(max=count)
    last = np.take_along_axis(-np.sort(-exact, 1), (wanted[:, None] - 1).clip(0), 1)
    item_index, positions = np.nonzero((exact >= last) & np.isfinite(exact))
    best = item_index * len(candidates.sides) + pool[positions]

    def recalls(is_found: np.ndarray) -> np.ndarray:
        return (np.bincount(item_index, is_found, len(sample)) / wanted.clip(1)).clip(max=1)[wanted > 0]

    retrievers = list(_retrievers(dataset, candidates, pool, anchors, of_anchors))
    first = max(2 * count, 16)
    widths = first * 2 ** np.arange(int(np.log2(max(1, len(pool) / first))))
    finds = {}
    for number, retriever in enumerate(retrievers):
        for width in widths.tolist():
            own, targets = retriever(sample, width)
            finds[number, width] = np.isin(best, own * len(candidates.sides) + targets)

    taken = [max(first, fewest), *[0] * (len(retrievers) - 1)]
    is_found = finds.get((0, first), np.zeros(len(best), bool))
    # The retrievers are chosen on this very sample, so its recall must pass by a standard error.
    while (found := recalls(is_found)).mean() - found.std() / len(found) ** 0.5 < RECALL:
        gains = {
            (number, width): (recalls(is_found | more).mean() - found.mean()) / (width - taken[number])
            for (number, width), more in finds.items()
            if width > taken[number]
        }
        if not gains or max(gains.values()) <= 0:
            return None
        number, taken[number] = max(gains, key=gains.__getitem__)
        is_found = is_found | finds[number, taken[number]]
    search = Search([pair for pair in zip(retrievers, taken, strict=True) if pair[1]], found.mean(), len(sample))
    return search if 2 * search.width < len(pool) else None


def _all_scores(candidates: Candidates, sources: np.ndarray, score: Score) -> np.ndarray:
    """Return [sources, nodes], with −∞ where a node is no candidate."""
    item_index, targets = candidates.all_of(sources)
    scores = np.full((len(sources), len(candidates.sides)), -np.inf)
    scores[item_index, targets] = score(sources[item_index], targets)
    return scores


def _retrievers(
    dataset: MissingLinksDataset, candidates: Candidates, pool: np.ndarray, anchors: np.ndarray, of_anchors: np.ndarray
) -> Iterator[Retriever]:
    """`of_anchors` is [anchors, pool]: the exact scores of a few sources."""

    def by_walks(sources: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        nearest = candidates.nearest(pool, sources, width)
        return entry_rows(nearest).astype(np.int64), nearest.indices

    yield by_walks
    preferred = of_anchors.clip(0).T
    yield _InnerProduct(lambda sources: np.ones((len(sources), 1)), preferred.mean(1, keepdims=True), pool)

    spaces = [_standardised(one_hot(dataset.node_values, dataset.categories))]
    if dataset.eigenpairs:
        snapshot = snapshot_of(dataset, np.arange(len(dataset.graphs.sources)))
        spaces.append(snapshot.spectral_embedding(dataset.eigenpairs)[snapshot.positions])
    links = candidates.graphs.matrix(np.float32)
    links = sparse.csr_array(links + links.T)[:, pool]
    averaging = scaled(links, inverse_power(links.sum(axis=1), 1))
    for points in (points for points in spaces if points.any()):
        near = partial(_by_distance, points[pool], pool)
        yield near(points.__getitem__)
        yield near(partial(lambda among, sources: averaging[sources] @ among, points[pool]))
        yield _InnerProduct(partial(_nearest_anchors, points, anchors), preferred, pool)


def _standardised(features: np.ndarray) -> np.ndarray:
    deviations = features.std(0)
    return ((features - features.mean(0))[:, deviations > 0] / deviations[deviations > 0]).astype(np.float32)


def _by_distance(points: np.ndarray, pool: np.ndarray, queries: Callable[[np.ndarray], np.ndarray]) -> Retriever:
    """Retrieve the nearest `points`, which have the largest q · y − ‖y‖² / 2."""
    keys = np.column_stack([points, -np.square(points).sum(1) / 2])
    return _InnerProduct(lambda sources: np.column_stack([queries(sources), np.ones(len(sources))]), keys, pool)


def _nearest_anchors(points: np.ndarray, anchors: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Return [sources, anchors], with a 1 at each source's nearest anchor."""
    closeness = points[sources] @ points[anchors].T - np.square(points[anchors]).sum(1) / 2
    return np.eye(len(anchors))[closeness.argmax(1)]
