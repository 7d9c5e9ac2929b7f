"""Link prediction inside each graph of a collection."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from zoo.datasets.dataset import Dataset, Examples
from zoo.datasets.tasks.base import Scores, Task, masked_mean
from zoo.datasets.tasks.metrics import mean_or_none
from zoo.ops.containers import TensorContainer
from zoo.ops.indices import ranges, starts_of
from zoo.storage.cache import Arrays

NEGATIVES_PER_POSITIVE = 2
VARIANTS = ("mrr-raw", "mrr-filtered", "mrr-extended")


@dataclass(frozen=True, eq=False)
class Pairs(TensorContainer):
    """Node pairs of a batch whose graphs have `sizes` nodes."""

    heads: Tensor
    tails: Tensor
    labels: Tensor
    sizes: list[int]


def reciprocal_ranks(scores: np.ndarray, heads: np.ndarray, tails: np.ndarray) -> list[float]:
    """One graph's mean 1/rank: among all nodes, without the head's other true tails, and without the head too.

    A tie counts as half a loss, so a model with constant scores gains nothing from the order of the nodes.
    """
    rows, own = scores[heads], scores[heads, tails][:, None]
    losses = (rows > own) + 0.5 * (rows == own)
    true_tails = np.zeros(scores.shape, bool)
    true_tails[heads, tails] = True
    nodes = np.arange(len(scores))
    rivals = nodes != tails[:, None], ~true_tails[heads], ~true_tails[heads] & (nodes != heads[:, None])
    return [float(np.mean(1 / (1 + (losses * rival).sum(axis=1)))) for rival in rivals]


@dataclass(frozen=True)
class LinkRanking(Task):
    kind = "links"
    losses = ("bce",)

    def loss(self, outputs: Tensor, targets: Pairs, kind: str) -> tuple[Tensor, Tensor]:
        scores = (outputs.index_select(0, targets.heads) * outputs.index_select(0, targets.tails)).sum(1)
        terms = functional.binary_cross_entropy_with_logits(scores, targets.labels.to(scores.dtype), reduction="none")
        ones = torch.ones_like(terms)
        return masked_mean(terms, ones), ones.sum()

    def collect(self, outputs: Tensor, targets: Pairs) -> dict[str, np.ndarray]:
        embeddings, heads, tails = (part.cpu().numpy() for part in (outputs, targets.heads, targets.tails))
        ranks = []
        for start, size in zip(starts_of(np.array(targets.sizes)), targets.sizes, strict=True):
            nodes, inside = embeddings[start : start + size], (heads >= start) & (heads < start + size)
            if inside.any():
                ranks.append(reciprocal_ranks(nodes @ nodes.T, heads[inside] - start, tails[inside] - start))
        return {"ranks": np.reshape(ranks, (-1, len(VARIANTS)))}

    def scores(self, collected: Arrays) -> Scores:
        return {name: mean_or_none(ranks) for name, ranks in zip(VARIANTS, collected["ranks"].T, strict=True)}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinkDataset(Dataset):
    """`labels` holds the directed positive pairs of one graph after another."""

    pair_counts: np.ndarray

    @cached_property
    def _pair_starts(self) -> np.ndarray:
        return starts_of(self.pair_counts)

    def without_labels_outside(self, items: np.ndarray) -> Self:
        """Keep the pairs. They have no mark for a missing one, and a step reads those of its own graphs alone."""
        return self

    def targets(self, ids: np.ndarray) -> Pairs:
        sizes, counts = self.graphs.sizes[ids], self.pair_counts[ids]
        pairs = self.labels[ranges(self._pair_starts[ids], counts)] + np.repeat(starts_of(sizes), counts)[:, None]
        heads, tails = torch.from_numpy(pairs.T.copy())
        return Pairs(heads, tails, torch.ones(len(pairs)), sizes.tolist())

    def training_examples(self, ids: np.ndarray, rng: np.random.Generator) -> Examples:
        """Adds negatives: for each positive's head, other nodes of its graph that are not among its true tails."""
        positives, sizes = self.targets(ids), self.graphs.sizes[ids]
        heads, tails = positives.heads.numpy(), positives.tails.numpy()
        first, size = (np.repeat(column, self.pair_counts[ids])[:, None] for column in (starts_of(sizes), sizes))
        candidates, total = first + np.arange(sizes.max()), sizes.sum()
        allowed = (candidates < first + size) & (candidates != heads[:, None])
        allowed &= ~np.isin(heads[:, None] * total + candidates, heads * total + tails)
        order = np.argsort(rng.random(allowed.shape) - allowed, axis=1)[:, :NEGATIVES_PER_POSITIVE]
        rows, places = np.nonzero(np.take_along_axis(allowed, order, 1))
        all_heads = torch.from_numpy(np.concatenate([heads, heads[rows]]))
        all_tails = torch.from_numpy(np.concatenate([tails, candidates[rows, order[rows, places]]]))
        labels = torch.cat([positives.labels, torch.zeros(len(rows))])
        return Examples(self.inputs(ids), Pairs(all_heads, all_tails, labels, positives.sizes))
